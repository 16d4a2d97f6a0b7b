//! Comparisons and selections.

use super::Emitter;
use super::float::{flush, lanes};
use super::values::join;
use crate::shader::ir::Type;
use crate::shader::lift::refusal::Outcome;
use crate::shader::lift::syntax::{Kind, Modifiers, Scalar};
use crate::shader::lower::Number;

const OF_INTEGERS: [&str; 10] = ["eq", "ne", "lt", "le", "gt", "ge", "lo", "ls", "hi", "hs"];
const OF_FLOATS: [&str; 14] = [
    "eq", "ne", "lt", "le", "gt", "ge", "equ", "neu", "ltu", "leu", "gtu", "geu", "num", "nan",
];

pub(super) fn is_nan(value: Number) -> Number {
    value.differs(value)
}

/// A test that ends in `u` also holds for a NaN.
pub(super) fn compare<'a>(test: &str, a: Number<'a>, b: Number<'a>) -> Number<'a> {
    match test {
        "eq" => a.equals(b),
        "ne" if a.ty.is_float() => a.below(b) | b.below(a),
        "ne" | "neu" => a.differs(b),
        "lt" => a.below(b),
        "le" => a.at_most(b),
        "gt" => a.above(b),
        "ge" => a.at_least(b),
        "lo" => a.bits().below(b.bits()),
        "ls" => a.bits().at_most(b.bits()),
        "hi" => a.bits().above(b.bits()),
        "hs" => a.bits().at_least(b.bits()),
        "equ" => !compare("ne", a, b),
        "ltu" => !a.at_least(b),
        "leu" => !a.above(b),
        "gtu" => !a.at_most(b),
        "geu" => !a.below(b),
        "num" => !compare("nan", a, b),
        _ => is_nan(a) | is_nan(b),
    }
}

impl<'a> Emitter<'a> {
    /// `setp` and `set`.
    pub(super) fn comparison(&mut self, m: &mut Modifiers) -> Outcome<()> {
        let is_number = |it: Scalar| it.bits >= 16 && (it.is_float() || !it.is_pair);
        let result = match m.instruction.name() {
            "set" => Some(m.scalar(|it| is_number(it) && it.bits < 64)?),
            _ => None,
        };
        let (scalar, ftz) = (m.scalar(is_number)?, m.take("ftz"));
        let test = m.one_of(if scalar.is_float() {
            &OF_FLOATS
        } else {
            &OF_INTEGERS
        })?;
        let combining = m
            .take_any(&["and", "or", "xor"])
            .and_then(super::atomics::binary);
        let (operands, other) = match combining {
            Some(op) => self
                .sources_as(m, [scalar, scalar, Scalar::PREDICATE])
                .map(|[a, b, c]| ([a, b], Some((op, c))))?,
            None => (self.sources(m, scalar)?, None),
        };
        let [a, b] = operands.map(|it| lanes(it, scalar, ftz));
        let mut holds = Vec::from_iter(a.into_iter().zip(b).map(|(a, b)| compare(test, a, b)));
        let count = holds.len();
        holds.push(!holds[0]);
        if let Some((op, c)) = other {
            holds.iter_mut().for_each(|it| *it = it.binary(op, c));
        }
        let Some(result) = result else {
            return self.give_both(m, Scalar::PREDICATE, holds[0], holds[1]);
        };
        let yes = match (result.kind, result.lane().bits) {
            (Kind::Float, 16) => 0x3c00,
            (Kind::Brain, _) => 0x3f80,
            (Kind::Float, _) => 1f32.to_bits(),
            _ => u32::MAX,
        };
        let words = Vec::from_iter(
            holds[..count]
                .iter()
                .map(|it| it.select(self.code.word(yes), 0)),
        );
        self.give(m, result, join(&words, 32 / count as u32, Type::U32))
    }

    /// `selp` and `slct`.
    pub(super) fn selection(&mut self, m: &mut Modifiers) -> Outcome<()> {
        let scalar = m.scalar(|it| it.bits >= 16)?;
        let decider = match m.instruction.name() {
            "selp" => Scalar::PREDICATE,
            _ => m.scalar(|it| it == Scalar::F32 || it == Scalar::new(Kind::Signed, 32))?,
        };
        let [a, b, c] = self.sources_as(m, [scalar, scalar, decider])?;
        let condition = match c.ty {
            Type::Bool => c,
            Type::F32 if m.take("ftz") => flush(c).at_least(0),
            _ => c.at_least(0),
        };
        self.give(m, scalar, condition.select(a, b))
    }

    pub(super) fn classify(&mut self, m: &mut Modifiers) -> Outcome<()> {
        let class = m.one_of(&[
            "finite",
            "infinite",
            "number",
            "notanumber",
            "normal",
            "subnormal",
        ])?;
        let scalar = m.scalar(|it| it.is_float() && !it.is_half())?;
        let [value] = self.sources(m, scalar)?;
        let (size, infinity) = (
            value.bits() & (value.ty.ones() >> 1) as i64,
            value.like(f64::INFINITY).bits(),
        );
        let is_subnormal = size.differs(0) & (size & infinity).equals(0);
        let holds = match class {
            "finite" => size.below(infinity),
            "infinite" => size.equals(infinity),
            "number" => size.at_most(infinity),
            "notanumber" => size.above(infinity),
            // PTX counts zero as normal.
            "normal" => size.below(infinity) & !is_subnormal,
            _ => is_subnormal,
        };
        self.give(m, Scalar::PREDICATE, holds)
    }
}
