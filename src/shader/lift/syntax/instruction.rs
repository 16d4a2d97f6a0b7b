//! An instruction, with its names resolved.

use smallvec::SmallVec;

use crate::shader::ir::Type;
use crate::shader::lift::refusal::{Outcome, Refusal};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::shader::lift) enum Kind {
    Predicate,
    Bits,
    Unsigned,
    Signed,
    Float,
    /// `bf16`.
    Brain,
}

/// A type of PTX.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::shader::lift) struct Scalar {
    pub kind: Kind,
    pub bits: u32,
    /// It is two values of 16 bits.
    pub is_pair: bool,
}

impl Scalar {
    pub const PREDICATE: Self = Self::new(Kind::Predicate, 1);
    pub const U32: Self = Self::new(Kind::Unsigned, 32);
    pub const U64: Self = Self::new(Kind::Unsigned, 64);
    pub const F32: Self = Self::new(Kind::Float, 32);

    pub const fn new(kind: Kind, bits: u32) -> Self {
        let is_pair = false;
        Self {
            kind,
            bits,
            is_pair,
        }
    }

    /// From its name, with no dot.
    pub fn parse(name: &str) -> Option<Self> {
        if let Some(half) = name.strip_suffix("16x2") {
            let half = Self::parse(&name[..half.len() + 2]).filter(|it| it.bits == 16)?;
            let (bits, is_pair) = (32, true);
            return Some(Self {
                bits,
                is_pair,
                ..half
            });
        }
        let (letter, digits) = name.split_at_checked(1)?;
        let kind = match (letter, digits) {
            ("p", "red") => return Some(Self::PREDICATE),
            ("b", "f16") => return Some(Self::new(Kind::Brain, 16)),
            ("b", _) => Kind::Bits,
            ("u", _) => Kind::Unsigned,
            ("s", _) => Kind::Signed,
            ("f", "16" | "32" | "64") => Kind::Float,
            _ => return None,
        };
        let at = ["8", "16", "32", "64"]
            .iter()
            .position(|&it| it == digits)?;
        Some(Self::new(kind, 8 << at))
    }

    pub fn bytes(self) -> u32 {
        self.bits / 8
    }

    pub fn is_float(self) -> bool {
        matches!(self.kind, Kind::Float | Kind::Brain)
    }

    pub fn is_integer(self) -> bool {
        !self.is_pair && matches!(self.kind, Kind::Bits | Kind::Unsigned | Kind::Signed)
    }

    /// Whether it is one or two floats of 16 bits.
    pub fn is_half(self) -> bool {
        self.is_float() && (self.bits == 16 || self.is_pair)
    }

    /// The type of each of a pair; any other itself.
    pub fn lane(self) -> Self {
        Self::new(self.kind, if self.is_pair { 16 } else { self.bits })
    }

    /// The IR's type that holds it. Narrow integers are extended, and halves are bits.
    pub fn held_as(self) -> Type {
        match (self.kind, self.bits) {
            (Kind::Predicate, _) => Type::Bool,
            _ if self.is_pair => Type::U32,
            (Kind::Float, 32) => Type::F32,
            (Kind::Float, 64) => Type::F64,
            (Kind::Signed, 64) => Type::I64,
            (Kind::Signed, _) => Type::I32,
            (_, 64) => Type::U64,
            _ => Type::U32,
        }
    }
}

/// An index into [`Body::registers`](super::Body::registers).
pub(in crate::shader::lift) type Reg = usize;

#[derive(Clone, Debug, PartialEq)]
pub(in crate::shader::lift) enum Operand<'a> {
    Register(Reg),
    /// `!p`.
    Not(Reg),
    Integer(u64),
    /// `0f3F800000`.
    Single(u32),
    /// The bits of any other float constant.
    Double(u64),
    /// `%tid.x`.
    Special(&'a str),
    /// An address: an index into [`Body::variables`](super::Body::variables), and an offset.
    Variable(usize, u64),
    /// `[base + offset]`.
    Address(Box<Operand<'a>>, u64),
    /// `{a, b}`.
    Vector(Vec<Operand<'a>>),
    /// `a|b`.
    Both(Box<[Operand<'a>; 2]>),
    /// `_`.
    Sink,
    /// An index into [`Body::labels`](super::Body::labels).
    Label(usize),
    /// Stands in for a modifier, in an instruction that inlining adds.
    Type(Scalar),
}

impl Operand<'_> {
    /// Visits the operands in it that have no parts.
    pub fn leaves(&self, visit: &mut impl FnMut(&Self)) {
        match self {
            Self::Address(base, _) => base.leaves(visit),
            Self::Vector(parts) => parts.iter().for_each(|it| it.leaves(visit)),
            Self::Both(parts) => parts.iter().for_each(|it| it.leaves(visit)),
            leaf => visit(leaf),
        }
    }

    pub fn registers(&self, visit: &mut impl FnMut(Reg)) {
        self.leaves(&mut |leaf| {
            if let Self::Register(register) | Self::Not(register) = *leaf {
                visit(register);
            }
        });
    }

    /// A vector's parts, or else itself.
    pub fn parts(&self) -> &[Self] {
        match self {
            Self::Vector(parts) => parts,
            single => std::slice::from_ref(single),
        }
    }
}

/// Inlining leaves no `call` or `ret`, and adds `$insert`, `$extract`, `$printf` and `$assert`.
#[derive(Clone, Debug)]
pub(in crate::shader::lift) struct Instruction<'a> {
    /// With its modifiers: `ld.global.f32`.
    pub opcode: &'a str,
    /// It runs only where this predicate has this value.
    pub guard: Option<(Reg, bool)>,
    pub operands: Vec<Operand<'a>>,
    /// In the PTX.
    pub line: u32,
    /// See [`Lines`](crate::shader::lift::lines::Lines).
    pub place: u32,
    /// The length of the opcode's first word, and whether the first operand is a result.
    name_bytes: u32,
    has_result: bool,
}

impl<'a> Instruction<'a> {
    pub fn new(opcode: &'a str, operands: Vec<Operand<'a>>, line: u32, place: u32) -> Self {
        let name = opcode.split('.').next().unwrap_or_default();
        let has_result = match name {
            "bra" | "nanosleep" | "pmevent" | "cp" | "$assert" => false,
            "bar" | "barrier" => opcode.contains(".red"),
            _ => !matches!(operands.first(), None | Some(Operand::Address(..))),
        };
        Self {
            opcode,
            guard: None,
            operands,
            line,
            place,
            name_bytes: name.len() as u32,
            has_result,
        }
    }

    pub fn name(&self) -> &'a str {
        &self.opcode[..self.name_bytes as usize]
    }

    pub fn words(&self) -> impl DoubleEndedIterator<Item = &'a str> + use<'a> {
        let modifiers = self.opcode.get(self.name_bytes as usize + 1..);
        modifiers.into_iter().flat_map(|it| it.split('.'))
    }

    pub fn has(&self, modifier: &str) -> bool {
        self.words().any(|it| it == modifier)
    }

    /// The last type among the modifiers.
    pub fn scalar(&self) -> Option<Scalar> {
        self.words().rev().find_map(Scalar::parse)
    }

    pub fn result(&self) -> Option<&Operand<'a>> {
        self.operands.first().filter(|_| self.has_result)
    }

    pub fn sources(&self) -> &[Operand<'a>] {
        &self.operands[usize::from(self.has_result)..]
    }

    pub fn writes(&self, mut visit: impl FnMut(Reg)) {
        self.result()
            .into_iter()
            .for_each(|it| it.registers(&mut visit));
    }

    pub fn reads(&self, mut visit: impl FnMut(Reg)) {
        self.guard.iter().for_each(|it| visit(it.0));
        self.sources()
            .iter()
            .for_each(|it| it.registers(&mut visit));
    }

    /// Whether it needs other threads to be there too.
    pub fn is_collective(&self) -> bool {
        matches!(
            self.name(),
            "bar" | "barrier" | "shfl" | "vote" | "match" | "redux" | "activemask" | "elect"
        )
    }

    /// Whether it is an atomic that can take a lock.
    pub fn exchanges(&self) -> bool {
        self.name() == "atom" && (self.has("cas") || self.has("exch"))
    }

    pub fn damaged(&self, problem: impl std::fmt::Display) -> Refusal {
        Refusal::damaged(self.line, format!("`{}` {problem}", self.opcode))
    }

    pub fn unsupported(&self, what: impl std::fmt::Display) -> Refusal {
        Refusal::unsupported(self.line, what).at(self.place)
    }

    pub fn modifiers(&self) -> Modifiers<'_, 'a> {
        Modifiers {
            instruction: self,
            left: self.words().collect(),
        }
    }
}

/// The modifiers of an instruction that have not been understood yet. Any that is left has it refused.
pub(in crate::shader::lift) struct Modifiers<'i, 'a> {
    pub instruction: &'i Instruction<'a>,
    left: SmallVec<[&'a str; 6]>,
}

impl<'i, 'a> Modifiers<'i, 'a> {
    pub fn take_with<T>(&mut self, parse: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let (at, found) =
            (self.left.iter().enumerate()).find_map(|(at, it)| Some((at, parse(it)?)))?;
        self.left.remove(at);
        Some(found)
    }

    pub fn take_any(&mut self, choices: &[&str]) -> Option<&'a str> {
        self.take_with(|it| choices.contains(&it).then_some(it))
    }

    pub fn take(&mut self, word: &str) -> bool {
        self.take_any(&[word]).is_some()
    }

    pub fn one_of(&mut self, choices: &[&str]) -> Outcome<&'a str> {
        let needs = || format!("needs one of {}", crate::shader::quoted_list(choices));
        (self.take_any(choices)).ok_or_else(|| self.instruction.damaged(needs()))
    }

    /// Passes over those that `is_hint` says change nothing.
    pub fn ignore(&mut self, is_hint: impl Fn(&str) -> bool) {
        self.left.retain(|it| !is_hint(it));
    }

    /// The next type, which must be one that `is_allowed`.
    pub fn scalar(&mut self, is_allowed: impl Fn(Scalar) -> bool) -> Outcome<Scalar> {
        let found = self.take_with(Scalar::parse);
        found
            .filter(|&it| is_allowed(it))
            .ok_or_else(|| self.unknown())
    }

    pub fn unknown(&self) -> Refusal {
        let opcode = self.instruction.opcode;
        let what = format_args!("the instruction `{opcode}`");
        Refusal::unsupported(self.instruction.line, what).at(self.instruction.place)
    }

    pub fn operands<const N: usize>(&self) -> Outcome<&'i [Operand<'a>; N]> {
        let (instruction, given) = (self.instruction, self.instruction.operands.len());
        let problem = || instruction.damaged(format_args!("takes {N} operands, not {given}"));
        instruction.operands[..].try_into().map_err(|_| problem())
    }

    pub fn finish(&self) -> Outcome<()> {
        match self.left.is_empty() {
            true => Ok(()),
            false => Err(self.unknown()),
        }
    }
}
