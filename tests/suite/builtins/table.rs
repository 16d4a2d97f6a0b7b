//! Runs a table of WGSL expressions and their answers.
//!
//! A row is `expression => answer`, or `expression ~> answer` where rounding may differ. An answer is a
//! literal, or several for a vector. Each literal that has a suffix (`3u`, `-1.5f`, `inf_lf`, `true`)
//! reaches the kernel through a buffer, so that nothing folds. Lines that start with `#` are comments,
//! and lines that start with `|` are WGSL for the rows to use.

use std::fmt::Write;

use half::f16;
use isogpu::{Device, DeviceKind, Feature, Result};

use super::deviations;
use crate::common::skip;

/// Enough to fill the CPU's vectors, with some left over.
const THREADS: usize = 19;
/// A software driver's time to compile grows much faster than the kernel.
const ROWS_IN_A_KERNEL: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Literal {
    Bool(bool),
    /// The type's name, and the bits.
    Integer(&'static str, u64),
    Float(&'static str, f64),
}

impl Literal {
    fn parse(word: &str) -> Option<Self> {
        if let Ok(truth) = word.parse() {
            return Some(Self::Bool(truth));
        }
        let integers = [
            ("li", "i64", 64),
            ("lu", "u64", 64),
            ("si", "i16", 32),
            ("su", "u16", 32),
            ("i", "i32", 32),
            ("u", "u32", 32),
        ];
        let integer = integers.into_iter().find_map(|(suffix, name, bits)| {
            let digits = word.strip_suffix(suffix)?;
            let value = match digits.strip_prefix("0x") {
                Some(digits) => i128::from_str_radix(digits, 16).ok()?,
                None => digits.parse().ok()?,
            };
            Some(Self::Integer(
                name,
                value as u64 & (u64::MAX >> (64 - bits)),
            ))
        });
        let floats = [("lf", "f64"), ("f", "f32"), ("h", "f16")];
        integer.or_else(|| {
            floats.into_iter().find_map(|(suffix, name)| {
                let digits = word.strip_suffix(suffix)?.trim_end_matches('_');
                let value = match name {
                    "f64" => digits.parse().ok()?,
                    "f32" => digits.parse::<f32>().ok()?.into(),
                    _ => f16::from_f64(digits.parse().ok()?).into(),
                };
                Some(Self::Float(name, value))
            })
        })
    }

    fn type_name(self) -> &'static str {
        match self {
            Self::Bool(_) => "bool",
            Self::Integer(name, _) | Self::Float(name, _) => name,
        }
    }

    /// As it lies in a buffer.
    fn bits(self) -> u64 {
        match self {
            Self::Bool(truth) => truth.into(),
            Self::Integer(_, bits) => bits,
            Self::Float("f64", value) => value.to_bits(),
            Self::Float(_, value) => (value as f32).to_bits().into(),
        }
    }

    fn with_bits(self, bits: u64) -> Self {
        match self {
            Self::Bool(_) => Self::Bool(bits != 0),
            Self::Integer(name, _) => Self::Integer(name, bits),
            Self::Float("f64", _) => Self::Float("f64", f64::from_bits(bits)),
            Self::Float(name, _) => Self::Float(name, f32::from_bits(bits as u32).into()),
        }
    }

    /// WGSL that makes a value of this type from a `vec2u`.
    fn read(self, pair: &str) -> String {
        let wide = format!("(u64({pair}.x) | (u64({pair}.y) << 32u))");
        match self.type_name() {
            "bool" => format!("({pair}.x != 0u)"),
            "u64" => wide,
            name @ ("i64" | "f64") => format!("bitcast<{name}>({wide})"),
            "f16" => format!("f16(bitcast<f32>({pair}.x))"),
            "i16" => format!("i16(bitcast<i32>({pair}.x))"),
            "u16" => format!("u16({pair}.x)"),
            name => format!("bitcast<{name}>({pair}.x)"),
        }
    }

    /// WGSL that makes a `vec2u` from a value of this type.
    fn write(self, value: &str) -> String {
        match self.type_name() {
            "u64" | "i64" | "f64" => {
                format!("vec2u(u32(bitcast<u64>({value})), u32(bitcast<u64>({value}) >> 32u))")
            }
            "f16" | "f32" => format!("vec2u(bitcast<u32>(f32({value})), 0u)"),
            "i16" => format!("vec2u(u32(i32({value})), 0u)"),
            _ => format!("vec2u(u32({value}), 0u)"),
        }
    }

    fn accepts(self, found: Self, exact: bool, strict: bool) -> bool {
        let (Self::Float(name, expected), Self::Float(_, found)) = (self, found) else {
            return self == found;
        };
        let tolerance = match name {
            _ if exact => 0.0,
            "f16" => 4.0 * f16::EPSILON.to_f64(),
            "f32" => 8.0 * f64::from(f32::EPSILON),
            _ => 8.0 * f64::EPSILON,
        };
        match expected {
            _ if expected.is_nan() => found.is_nan(),
            // WGSL lets a device ignore the sign of zero.
            _ if strict && exact => expected.to_bits() == found.to_bits(),
            _ if expected.is_infinite() => expected == found,
            _ => (expected - found).abs() <= tolerance * expected.abs().max(1.0),
        }
    }
}

struct Row<'a> {
    text: &'a str,
    answer: Vec<Literal>,
    exact: bool,
}

/// A table as a kernel's parts.
#[derive(Default)]
struct Table<'a> {
    rows: Vec<Row<'a>>,
    operands: Vec<u64>,
    answers: usize,
    declarations: String,
    statements: String,
    source: Operands,
}

/// Where a row's operands come from.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Operands {
    #[default]
    Buffer,
    Constants,
    Overrides,
}

impl<'a> Table<'a> {
    /// The rows of `text`, a few to a table.
    fn parse(text: &'a str, source: Operands, rows_in_each: usize) -> Vec<Self> {
        let lines = text
            .lines()
            .filter(|line| !line.is_empty() && !line.starts_with('#'));
        let (declarations, rows): (Vec<_>, Vec<_>) = lines.partition(|line| line.starts_with('|'));
        let tables = rows.chunks(rows_in_each).map(|rows| {
            let mut table = Self {
                source,
                ..Self::default()
            };
            for line in &declarations {
                writeln!(table.declarations, "{}", &line[1..]).unwrap();
            }
            rows.iter().for_each(|row| table.add_row(row));
            table
        });
        tables.collect()
    }

    fn add_row(&mut self, line: &'a str) {
        let exact = line.contains(" => ");
        let parts = line.split_once(if exact { " => " } else { " ~> " });
        let (text, answer) = parts.unwrap_or_else(|| panic!("no answer in `{line}`"));
        let literal = |word| Literal::parse(word).unwrap_or_else(|| panic!("`{word}` in `{line}`"));
        let answer: Vec<_> = answer.split_whitespace().map(literal).collect();

        let (expression, scalar) = (self.read_operands(text), answer[0].type_name());
        let declaration = match answer.len() {
            1 => format!("let value: {scalar} = {expression}; let parts = vec2(value);"),
            size => format!("let parts: vec{size}<{scalar}> = {expression};"),
        };
        write!(self.statements, "{{ {declaration}").unwrap();
        for (part, literal) in answer.iter().enumerate() {
            let (at, pair) = (self.answers, literal.write(&format!("parts[{part}]")));
            write!(self.statements, " answers[id * ANSWERS + {at}] = {pair};").unwrap();
            self.answers += 1;
        }
        self.statements += " }\n";
        let text = text.trim();
        self.rows.push(Row {
            text,
            answer,
            exact,
        });
    }

    fn read_operands(&mut self, expression: &str) -> String {
        let is_separator = |letter: char| !(letter.is_alphanumeric() || "._-".contains(letter));
        let pieces = expression.split_inclusive(is_separator).map(|piece| {
            let word = piece.trim_end_matches(is_separator);
            let Some(literal) = Literal::parse(word) else {
                return piece.to_owned();
            };
            let (low, high) = (literal.bits() as u32, literal.bits() >> 32);
            let pair = match self.source {
                Operands::Buffer => format!("operands[first + {}]", self.operands.len()),
                Operands::Constants => format!("vec2u({low}, {high})"),
                Operands::Overrides => format!("vec2u({low} + ZERO, {high})"),
            };
            self.operands.push(literal.bits());
            literal.read(&pair) + &piece[word.len()..]
        });
        pieces.collect()
    }

    /// Each thread's answers. `shared` makes all threads read the same operands, for which a compiler
    /// has other instructions, and which a software driver compiles far sooner.
    fn run(&self, gpu: &Device, strict: bool, shared: bool) -> Result<Vec<u64>> {
        let source = format!(
            "{}
            const ANSWERS = {};
            override ZERO = 0u;
            @group(0) @binding(0) var<storage, read> operands: array<vec2u>;
            @group(0) @binding(1) var<storage, read_write> answers: array<vec2u>;
            @compute @workgroup_size({THREADS}) fn main(@builtin(local_invocation_index) id: u32) {{
                let first = {};\n{}}}",
            self.declarations,
            self.answers,
            match shared {
                true => "0u".to_owned(),
                false => format!("id * {}", self.operands.len()),
            },
            self.statements,
        );
        let builder = gpu.kernel_builder(&source).ignore_out_of_bounds();
        let kernel = builder.strict_float(strict).build()?;
        let operands = self.operands.repeat(THREADS);
        let operands = gpu.upload::<u32>(bytemuck::cast_slice(&operands)).unwrap();
        let mut answers = gpu.alloc::<u32>(2 * THREADS * self.answers).unwrap();
        let call = kernel.call().bind("operands", &operands);
        let call = call.bind_mut("answers", &mut answers);
        call.workgroups(1).launch().unwrap();
        Ok(bytemuck::pod_collect_to_vec(&answers.download().unwrap()))
    }

    /// What is wrong with each row's `answers`.
    fn mistakes(&self, answers: &[u64], strict: bool) -> Vec<String> {
        let mut wrong = Vec::new();
        let mut at = 0;
        for row in &self.rows {
            let each_thread = answers.chunks(self.answers).map(|answers| {
                let parts = row.answer.iter().zip(&answers[at..]);
                parts.map(|(part, &bits)| part.with_bits(bits)).collect()
            });
            let mistake = each_thread.into_iter().find(|found: &Vec<Literal>| {
                let mut pairs = row.answer.iter().zip(found);
                !pairs.all(|(expected, &found)| expected.accepts(found, row.exact, strict))
            });
            if let Some(found) = mistake {
                wrong.push(format!(
                    "{} gives {found:?}, not {:?}",
                    row.text, row.answer
                ));
            }
            at += row.answer.len();
        }
        wrong
    }
}

/// Checks every row on `gpu`, and fails with all that are wrong. With `StrictFloat` among `features`,
/// the kernel is strict.
pub fn check(gpu: &Device, text: &str, features: &[Feature]) {
    if let Some(feature) = features.iter().find(|&&feature| !gpu.info().has(feature)) {
        return skip(format_args!("{} lacks {feature}", gpu.info().id));
    }
    let (tables, strict) = (
        Table::parse(text, Operands::Buffer, ROWS_IN_A_KERNEL),
        features.contains(&Feature::StrictFloat),
    );
    if strict && !crate::common::affords_long_strict_kernels(gpu) {
        return;
    }
    let ways: &[_] = match gpu.info().kind {
        DeviceKind::Software => &[true],
        _ => &[true, false],
    };
    let mut wrong = Vec::new();
    for (table, &shared) in ways
        .iter()
        .flat_map(|way| tables.iter().map(move |table| (table, way)))
    {
        wrong.extend(table.mistakes(&table.run(gpu, strict, shared).unwrap(), strict));
    }
    wrong.sort();
    wrong.dedup();
    deviations::assert_only_known(gpu, &wrong);
}

/// Checks every row as a constant or an override expression. Returns the share of them that the specification
/// makes errors, as it does a division by zero.
pub fn check_before_run_time(text: &str, source: Operands) -> f64 {
    const ERRORS: [&str; 6] = [
        "does not fit",
        "divisor is zero",
        "cannot be shifted",
        "must be finite",
        "more than the value has",
        "limit of `clamp`",
    ];
    let (cpu, tables) = (Device::open("cpu").unwrap(), Table::parse(text, source, 1));
    let (mut wrong, mut refused) = (Vec::new(), 0);
    for table in &tables {
        match table.run(&cpu, false, true) {
            Ok(answers) => wrong.extend(table.mistakes(&answers, false)),
            Err(error) if ERRORS.iter().any(|it| error.message().contains(it)) => refused += 1,
            Err(error) => wrong.push(error.to_string()),
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    f64::from(refused) / tables.len() as f64
}
