//! Kernels that try to make the range analysis drop a check that is needed.
//!
//! Their indices are wild, and are compared, clamped and changed under every shape of control flow, often with a
//! limit that is off by one. The CPU executor checks every address, so it sees an access that has no guard.

use super::Random;

pub const THREADS: u32 = 64;
/// Of each array.
pub const LENGTH: u32 = 8;
/// Marks the end of each index, where [`with_every_check`] hides its range.
const END_OF_INDEX: &str = "/**/";

/// A kernel with the same results, in which no index can be proved in range.
pub fn with_every_check(source: &str) -> String {
    source.replace(END_OF_INDEX, " ^ hidden_zero")
}

pub fn kernel(seed: u64) -> String {
    let mut writer = Writer {
        random: Random(seed),
        values: ["a", "b", "c", "local", "pair.y"]
            .map(str::to_owned)
            .to_vec(),
        names: 0,
    };
    let body = writer.block(3, Exits::FUNCTION);
    format!(
        "@group(0) @binding(0) var<storage> inputs: array<u32>;
@group(0) @binding(1) var<storage> table: array<u32>;
@group(0) @binding(2) var<storage, read_write> hashes: array<u32, {THREADS}>;
var<private> own: array<u32, {LENGTH}>;
var<private> hash: u32;
var<private> hidden_zero: u32;
fn change(p: ptr<function, u32>) -> u32 {{ *p += 5u; return 1u; }}
fn read(p: ptr<storage, u32>) -> u32 {{ return *p; }}
fn attack(local: u32) {{
var a = inputs[local]; var b = inputs[local + 1u]; var c = inputs[local + 2u] & 15u;
var pair = vec2(a, c); var stack = array(1u, 2, 3, 4, 5, 6, 7, 8);
{body}}}
@compute @workgroup_size({THREADS}) fn main(@builtin(local_invocation_index) local: u32) {{
hidden_zero = arrayLength(&table) - {LENGTH}u;
attack(local);
hashes[local] = hash;
}}"
    )
}

/// The statements that can leave a block.
#[derive(Clone, Copy)]
struct Exits(&'static [&'static str]);

impl Exits {
    const NONE: Self = Self(&["hash++;"]);
    const FUNCTION: Self = Self(&["return;"]);
    const LOOP: Self = Self(&["break;", "continue;", "continue;", "return;"]);
    const SWITCH: Self = Self(&["break;"]);
}

struct Writer {
    random: Random,
    /// The `u32` values in scope.
    values: Vec<String>,
    names: u32,
}

impl Writer {
    fn name(&mut self) -> String {
        self.names += 1;
        format!("v{}", self.names)
    }

    /// Mostly a recent one, so that what is compared is also what indexes.
    fn value(&mut self) -> String {
        match self.random.below(4) {
            0 => self.random.pick(&self.values),
            1 => self.values[self.values.len() - 1].clone(),
            _ => "a".to_owned(),
        }
    }

    fn limit(&mut self) -> String {
        let limits = [
            "7u",
            "8u",
            "8u",
            "8u",
            "9u",
            "4u",
            "arrayLength(&table)",
            "arrayLength(&inputs)",
        ];
        self.random.pick(&limits).to_owned()
    }

    fn number(&mut self) -> String {
        let (x, y, limit) = (self.value(), self.value(), self.limit());
        match self.random.below(24) {
            0 => format!("({x} + 1u)"),
            1 => format!("({x} - 1u)"),
            2 => format!("({x} % {limit})"),
            3 => format!("({x} & {limit})"),
            4 => format!("min({x}, {limit})"),
            5 => format!("u32(i32({x}) % 8)"),
            6 => format!("u32(min(i32({x}), 7))"),
            7 => format!("u32(clamp(i32({x}), {}, 7))", self.random.pick(&[-1, 0])),
            8 => format!("({x} >> {})", self.random.pick(&["28u", "29u", &y])),
            9 => format!(
                "(({x} & 3u) {} ({y} & 3u))",
                self.random.pick(&["*", "+", "-", "<<", "|", "^"])
            ),
            10 => format!("(({x} & 15u) / ({y} & 3u))"),
            11 => format!("select({x}, {y} & 7u, {})", self.condition()),
            12 => format!("({x} * 0x80000000u + {y})"),
            _ => x,
        }
    }

    fn condition(&mut self) -> String {
        let (x, limit) = (self.number(), self.limit());
        let operator = self.random.pick(&["<", "<", "<", "<=", ">", ">=", ">="]);
        match self.random.below(10) {
            0 => format!("(i32({x}) {operator} 8)"),
            1 => format!("({limit} {operator} {x})"),
            2 => format!(
                "({} {} {})",
                self.condition(),
                self.random.pick(&["&&", "||", "&", "|"]),
                self.condition()
            ),
            3 => format!("!{}", self.condition()),
            4 => format!("({x} {operator} {limit} * change(&a))"),
            _ => format!("({x} {operator} {limit})"),
        }
    }

    fn access(&mut self) -> String {
        let index = format!("{}{END_OF_INDEX}", self.number());
        let array = self.random.pick(&["own", "stack"]);
        match self.random.below(5) {
            0 => format!("{array}[{index}] += hash;"),
            1 => format!("hash = hash * 31u + {array}[{index}];"),
            2 => format!("hash = hash * 31u + read(&table[{index}]);"),
            _ => format!("hash = hash * 31u + table[{index}];"),
        }
    }

    fn block(&mut self, depth: u32, exits: Exits) -> String {
        let known = self.values.len();
        let statements =
            (0..self.random.between(1, 2 + depth)).map(|_| self.statement(depth, exits) + "\n");
        let text = statements.collect::<String>() + &self.access() + "\n";
        self.values.truncate(known);
        text
    }

    fn statement(&mut self, depth: u32, exits: Exits) -> String {
        let variable = self.random.pick(&["a", "a", "b", "c", "pair.y"]);
        match self.random.below(if depth == 0 { 7 } else { 14 }) {
            0 => format!("{variable} = {};", self.number()),
            1 => self
                .random
                .pick(&[
                    "hash += change(&a);",
                    "{ let p = &a; *p += 3u; }",
                    "pair = pair.yx;",
                    "a++;",
                ])
                .to_owned(),
            2 => {
                let (name, value) = (self.name(), self.number());
                self.values.push(name.clone());
                format!("let {name} = {value};")
            }
            3 | 4 => format!(
                "if {} {{ {} }}",
                self.condition(),
                self.random.pick(exits.0)
            ),
            5 | 6 => self.access(),
            7 | 8 => format!(
                "if {} {{\n{}}}",
                self.condition(),
                self.block(depth - 1, exits)
            ),
            9 => {
                let (condition, exit) = (self.condition(), self.random.pick(exits.0));
                let [first, second] = [(); 2].map(|()| self.block(depth - 1, exits));
                format!("if {condition} {{\n{first}}} else {{\n{second}{exit} }}")
            }
            10 => {
                let selector = self.number();
                let [first, second] = [(); 2].map(|()| self.block(depth - 1, Exits::SWITCH));
                format!("switch {selector} {{ case 0u, 8u {{\n{first}}} default {{\n{second}}} }}")
            }
            _ => self.repeat(depth - 1),
        }
    }

    fn repeat(&mut self, depth: u32) -> String {
        let (round, known, condition) = (self.name(), self.values.len(), self.condition());
        self.values.push(round.clone());
        let text = match self.random.below(3) {
            0 => {
                let (end, body) = (
                    self.random.pick(&["< 8u", "<= 8u"]),
                    self.block(depth, Exits::LOOP),
                );
                format!("for (var {round} = 5u; {round} {end}; {round}++) {{\n{body}}}")
            }
            1 => {
                let body = self.block(depth, Exits::LOOP);
                format!(
                    "var {round} = 0u; while {condition} {{ {round}++; if {round} > 3u {{ break; }}\n{body}}}"
                )
            }
            _ => {
                let (early, value) = (self.name(), self.number());
                self.values.push(early.clone());
                let (body, tail) = (
                    self.block(depth, Exits::LOOP),
                    self.block(depth.min(1), Exits::NONE),
                );
                // A loop inside `continuing` cannot return either.
                let tail = tail.replace("return;", "hash++;");
                format!(
                    "var {round} = 6u; loop {{ let {early} = {value};\n{body}continuing {{\n{tail}{round}++; break if {round} > 8u; }} }}"
                )
            }
        };
        self.values.truncate(known);
        text
    }
}
