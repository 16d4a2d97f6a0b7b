//! Writes a random valid kernel that always ends, has no race, and has only one right result.
//!
//! Each thread derives its operands from its id, so nothing folds. It mixes what it computes into a
//! hash, which it stores in `hashes`, and works on an element of `cells`, whose bytes test the layout.

use std::rc::Rc;

use super::types::{Scalar, Type};

const WORKGROUP_SIZE: u32 = 48;
pub const THREADS: u32 = 3 * WORKGROUP_SIZE;
/// How many words a thread draws its operands from.
pub const WORDS: u32 = 8;
/// The most that one element of `cells` can take.
pub const MAX_CELL_BYTES: u32 = MAX_SCALARS * 64;
const MAX_SCALARS: u32 = 24;

/// What a kernel may use.
#[derive(Clone, Debug)]
pub struct Dialect {
    pub scalars: Vec<Scalar>,
    /// Any float arithmetic, compared bit for bit. Otherwise every float is a multiple of a half from
    /// -8 to 8, on which each operation that is used is exact however a device rounds or contracts it.
    pub strict_float: bool,
    pub subgroups: bool,
    /// Whether threads may leave a loop at different rounds through a `break if`.
    pub uneven_break_if: bool,
    /// Whether an index may be out of bounds.
    pub wild_indices: bool,
}

/// SplitMix64, so that a seed names the same kernel everywhere.
pub struct Random(pub u64);

impl Random {
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let bits = (self.0 ^ self.0 >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        bits ^ bits >> 31
    }

    pub fn below(&mut self, end: u32) -> u32 {
        (self.bits() % u64::from(end)) as u32
    }

    pub fn between(&mut self, low: u32, high: u32) -> u32 {
        low + self.below(high - low + 1)
    }

    pub fn one_in(&mut self, odds: u32) -> bool {
        self.below(odds) == 0
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u32) as usize].clone()
    }
}

#[derive(Clone)]
pub struct Variable {
    /// An expression for it: `v3`, `(*p4)`.
    pub text: String,
    pub ty: Type,
    pub access: Access,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Value,
    /// A variable in the `function` space, to which a pointer can be passed.
    Local,
    Global,
}

#[derive(Clone)]
pub struct Function {
    pub name: String,
    /// What its first parameter points to, if it takes a pointer.
    pub pointee: Option<Type>,
    pub parameters: Vec<Type>,
    pub result: Option<Type>,
    /// The length of its text with every call inlined.
    pub size: usize,
}

pub struct Generator {
    pub random: Random,
    pub dialect: Dialect,
    pub structs: Vec<Type>,
    pub functions: Vec<Function>,
    pub scope: Vec<Variable>,
    /// How much the calls in the current function have added to its size.
    pub inlined: usize,
    /// The vector types that need a `tame` function.
    pub tamed: Vec<Type>,
    names: usize,
}

pub fn kernel(seed: u64, dialect: &Dialect) -> String {
    let mut generator = Generator {
        random: Random(seed),
        dialect: dialect.clone(),
        structs: Vec::new(),
        functions: Vec::new(),
        scope: Vec::new(),
        inlined: 0,
        tamed: Vec::new(),
        names: 0,
    };
    // A few types that meet often find more than many that never do.
    let is_basic = |scalar: &Scalar| matches!(scalar, Scalar::I32 | Scalar::U32 | Scalar::F32);
    let (scalars, random) = (&mut generator.dialect.scalars, &mut generator.random);
    scalars.retain(|scalar| is_basic(scalar) || random.one_in(3));
    generator.module()
}

impl Generator {
    pub fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    pub fn declare(&mut self, text: &str, ty: &Type, access: Access) {
        let (text, ty) = (text.to_owned(), ty.clone());
        self.scope.push(Variable { text, ty, access });
    }

    pub fn numeric_vector(&mut self) -> Type {
        let scalar = self.random.pick(&self.dialect.scalars);
        Type::Vector(scalar, self.random.pick(&[1, 1, 1, 2, 3, 4]))
    }

    /// A type that a buffer can hold.
    fn shareable_type(&mut self) -> Type {
        let ty = match self.random.below(10) {
            0 => Type::Matrix(self.random.between(2, 4), self.random.between(2, 4)),
            1 | 2 => Type::Array(Rc::new(self.shareable_type()), self.random.between(1, 5)),
            3 if !self.structs.is_empty() => self.random.pick(&self.structs),
            _ => self.numeric_vector(),
        };
        match ty.count_scalars() <= MAX_SCALARS {
            true => ty,
            false => self.numeric_vector(),
        }
    }

    pub fn any_type(&mut self) -> Type {
        match self.random.one_in(10) {
            true => Type::Vector(Scalar::Bool, self.random.between(1, 4)),
            false => self.shareable_type(),
        }
    }

    fn module(&mut self) -> String {
        let mut text = String::new();
        if self.dialect.scalars.contains(&Scalar::F16) {
            text += "enable f16;\n";
        }
        for _ in 0..self.random.between(1, 2) {
            text += &self.structure();
        }
        let (cell, private) = (self.random.pick(&self.structs), self.any_type());
        let shared = self.shareable_type();
        text += &format!(
            "@group(0) @binding(0) var<storage, read_write> hashes: array<u32>;\n\
            @group(0) @binding(1) var<storage, read_write> cells: array<{cell}, {THREADS}>;\n\
            @group(0) @binding(2) var<storage, read_write> totals: array<atomic<u32>, 3>;\n\
            var<workgroup> tile: array<{shared}, {WORKGROUP_SIZE}>;\n\
            var<workgroup> counter: atomic<i32>;\n\
            var<private> own: {private};\n\
            var<private> words: array<u32, {WORDS}>;\n{PRELUDE}"
        );
        self.declare("cells[thread]", &cell, Access::Global);
        self.declare("own", &private, Access::Global);
        for _ in 0..self.random.between(1, 2) {
            text += &self.function();
        }
        text += &self.entry_point(&shared);
        for ty in &self.tamed {
            text += &format!(
                "fn {}(x: {ty}) -> {ty} {{ return floor(2 * (x - 16 * floor(x * 0.0625 + 0.5))) * 0.5; }}\n",
                tame_function(ty)
            );
        }
        text
    }

    fn structure(&mut self) -> String {
        let count = self.random.between(1, 4);
        let members: Rc<[Type]> = (0..count).map(|_| self.shareable_type()).collect();
        let ty = Type::Struct(self.structs.len(), members.clone());
        if ty.count_scalars() > MAX_SCALARS {
            return self.structure();
        }
        let members = members.iter().enumerate().map(|(at, member)| {
            let align = if self.random.one_in(8) {
                "@align(32) "
            } else {
                ""
            };
            format!("{align}m{at}: {member}")
        });
        let text = format!("struct {ty} {{ {} }}\n", list(members));
        self.structs.push(ty);
        text
    }

    fn function(&mut self) -> String {
        let globals = self.scope.len();
        let name = self.name("do");
        let pointee = self.random.one_in(2).then(|| self.any_type());
        let count = self.random.below(3);
        let parameters: Vec<_> = (0..count).map(|_| self.any_type()).collect();
        let result = (!self.random.one_in(4)).then(|| self.any_type());

        let mut declared = Vec::new();
        if let Some(ty) = &pointee {
            declared.push(format!("lent: ptr<function, {ty}>"));
            self.declare("(*lent)", ty, Access::Local);
        }
        for (at, ty) in parameters.iter().enumerate() {
            declared.push(format!("a{at}: {ty}"));
            self.declare(&format!("a{at}"), ty, Access::Value);
        }
        let arrow = result.as_ref().map(|ty| format!(" -> {ty}"));
        let body = self.function_body(result.as_ref());
        self.scope.truncate(globals);

        let text = format!(
            "fn {name}({}){} {{\n{body}}}\n",
            list(declared),
            arrow.unwrap_or_default()
        );
        let size = body.len() + std::mem::take(&mut self.inlined);
        self.functions.push(Function {
            name,
            pointee,
            parameters,
            result,
            size,
        });
        text
    }

    fn entry_point(&mut self, shared: &Type) -> String {
        let mut body = String::new();
        for _ in 0..self.random.between(1, 2) {
            body += &self.converging_statements();
            body += &self.exchange(shared);
        }
        for function in self.functions.clone() {
            body += &self.call_statement(&function);
        }
        body += &self.note_variables(1);
        format!(
            "@compute @workgroup_size({WORKGROUP_SIZE})\n\
            fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) local: u32) {{\n\
            start(id.x);\n\
            for (var k = 0u; k < {WORDS}u; k++) {{ words[k] = word(id.x * {WORDS}u + k + {}u); }}\n\
            {body}\
            hashes[id.x] = hash;\n}}\n",
            self.random.bits() as u32
        )
    }

    /// Statements by which the threads of a workgroup or a subgroup trade values.
    fn exchange(&mut self, shared: &Type) -> String {
        let name = self.name("got");
        let (ty, text) = match self.random.below(3) {
            0 if self.dialect.subgroups => {
                let operation = self.random.pick(SUBGROUP_OPERATIONS);
                let value = self.fill(operation, &Type::U32, 2);
                (Type::U32, format!("let {name} = {value};\n"))
            }
            1 => {
                let added = self.expression(&Type::I32, 2);
                let text = format!(
                    "atomicAdd(&counter, {added});\nworkgroupBarrier();\n\
                    let {name} = atomicLoad(&counter);\nworkgroupBarrier();\n"
                );
                (Type::I32, text)
            }
            _ => {
                let (value, from) = (self.expression(shared, 2), self.expression(&Type::U32, 1));
                let text = format!(
                    "if local % 5u != 3u {{ tile[local] = {value}; }}\nworkgroupBarrier();\n\
                    let {name} = tile[{from} % {WORKGROUP_SIZE}u];\nworkgroupBarrier();\n"
                );
                (shared.clone(), text)
            }
        };
        self.declare(&name, &ty, Access::Value);
        text
    }
}

pub fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

/// The function that brings an exact float result back among the multiples of a half from -8 to 8.
pub fn tame_function(ty: &Type) -> String {
    format!("tame_{ty}").replace('<', "_").replace('>', "")
}

/// A workgroup's last subgroup may have as few as 16 threads.
const SUBGROUP_OPERATIONS: &[&str] = &[
    "subgroupAdd($T)",
    "subgroupMul($T | 1u)",
    "subgroupExclusiveAdd($T)",
    "subgroupInclusiveAdd($T)",
    "subgroupMin($T)",
    "u32(subgroupMax($i))",
    "subgroupXor($T)",
    "subgroupBallot($b).x",
    "u32(subgroupAny($b))",
    "subgroupBroadcastFirst($T)",
    "subgroupShuffle($T, $T % 16u)",
    "subgroupShuffleXor($T, 5u)",
    "quadSwapY($T)",
];

/// A third of the words are on an edge of the integers or the floats, and a third are small.
const PRELUDE: &str = "var<private> thread: u32;
var<private> hash: u32;
const EDGES = array(0u, 1u, 31u, 32u, 64u, 0xffffffffu, 0x80000000u, 0x7fffffffu, \
    0x7f800000u, 0xff800000u, 0x7f7fffffu, 0x00800000u, 0x3f800000u, 0xbf000000u, 0x4f000000u, 0x4f800000u);
fn start(id: u32) { thread = id; }
fn note(x: u32) { hash = (hash ^ x ^ (hash >> 15u)) * 0x2c1b3c6du + 1u; }
fn word(n: u32) -> u32 { let a = n * 0x9e3779b9u; let b = (a ^ (a >> 16u)) * 0x85ebca6bu; let c = b ^ (b >> 13u); \
    return select(select(c, (c >> 26u) - 20u, c % 3u == 1u), EDGES[c >> 28u], c % 3u == 0u); }
";
