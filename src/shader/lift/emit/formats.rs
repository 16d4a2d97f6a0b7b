//! `cvt` to and from the formats that only feed tensor cores: floats of 8 bits, `tf32`, and packed integers.

use super::Emitter;
use super::compare::is_nan;
use super::float::{lanes, rectify};
use super::values::{field, join};
use crate::shader::ir::{Type, Unary};
use crate::shader::lift::refusal::Outcome;
use crate::shader::lift::syntax::{Kind, Modifiers, Scalar};
use crate::shader::lower::Number;

const PAIR: Scalar = Scalar::new(Kind::Bits, 16);

/// A float of 8 bits.
#[derive(Clone, Copy)]
pub(super) struct Quarter {
    /// The digits after the point.
    fraction: i64,
    greatest: f64,
    /// The greatest magnitude that is not a NaN, as bits.
    last: i64,
}

impl Quarter {
    pub fn parse(name: &str) -> Option<Self> {
        let (fraction, greatest, last) = match name {
            "e4m3x2" => (3, 448.0, 0x7e),
            "e5m2x2" => (2, 57_344.0, 0x7c),
            _ => return None,
        };
        Some(Self {
            fraction,
            greatest,
            last,
        })
    }

    fn bias(self) -> i64 {
        (1 << (6 - self.fraction)) - 1
    }

    /// The nearest finite one.
    fn narrow(self, value: Number) -> Number {
        let (size, dropped) = (value.abs().min(self.greatest), 23 - self.fraction);
        let normal =
            (to_even(size.bits(), dropped) >> dropped) - ((127 - self.bias()) << self.fraction);
        let units = size * 2f64.powi((self.bias() - 1 + self.fraction) as i32);
        let subnormal = units.unary(Unary::Round).convert(Type::U32);
        let bits = units.below(1i64 << self.fraction).select(subnormal, normal);
        is_nan(value).select(bits.like(0x7f), bits | value.bits() >> 31 << 7)
    }

    /// As an `F32`, by way of the half that has the same digits.
    fn widen(self, bits: Number) -> Number {
        let half = (bits & 0x80) << 8 | (bits & 0x7f) << (10 - self.fraction);
        let value = half.unary(Unary::FromHalf) * 2f64.powi(15 - self.bias() as i32);
        (bits & 0x7f).at_most(self.last).select(value, f64::NAN)
    }
}

/// Adds what makes dropping the low bits round to nearest, with ties to even.
fn to_even(bits: Number, dropped: i64) -> Number {
    bits + ((1 << (dropped - 1)) - 1) + (bits >> dropped & 1)
}

impl<'a> Emitter<'a> {
    pub(super) fn convert_quarters(&mut self, m: &mut Modifiers, format: Quarter) -> Outcome<()> {
        let other = m.scalar(|it| it == Scalar::F32 || it.is_pair && it.kind == Kind::Float)?;
        let (_, rectifies) = (m.one_of(&["rn"])?, m.take("relu"));
        let settle = |it| if rectifies { rectify(it) } else { it };
        let is_source = m
            .instruction
            .words()
            .next_back()
            .and_then(Quarter::parse)
            .is_some();
        if is_source && other.is_pair {
            let [pair] = self.sources(m, PAIR)?;
            let halves = [0, 1]
                .map(|at| settle(format.widen(field(pair, at, 8, Type::U32))).unary(Unary::ToHalf));
            return self.give(m, other, join(&halves, 16, Type::U32));
        }
        if is_source || !m.take("satfinite") {
            return Err(m.unknown());
        }
        let values = match other.is_pair {
            true => lanes(self.sources::<1>(m, other)?[0], other, false),
            false => self.sources(m, other).map(|[high, low]| vec![low, high])?,
        };
        let bytes = Vec::from_iter(values.into_iter().map(|it| format.narrow(settle(it))));
        self.give(m, PAIR, join(&bytes, 8, Type::U32))
    }

    pub(super) fn convert_to_tf32(&mut self, m: &mut Modifiers) -> Outcome<()> {
        const DROPPED: i64 = 13;
        let scalar = m.scalar(|it| it == Scalar::F32)?;
        let [mut value] = self.sources(m, scalar)?;
        if m.take("relu") {
            value = rectify(value);
        }
        if m.take("satfinite") {
            value = within(value, f32::from_bits(0x7f7f_e000).into());
        }
        let bits = match m.one_of(&["rna", "rn", "rz"])? {
            "rna" => value.bits() + (1 << (DROPPED - 1)),
            "rn" => to_even(value.bits(), DROPPED),
            _ => value.bits(),
        };
        let bits = is_nan(value).select(bits.like(0x7fff_ffff), bits);
        self.give(m, Scalar::U32, bits & (-1 << DROPPED))
    }

    /// `cvt.pack`.
    pub(super) fn pack(&mut self, m: &mut Modifiers) -> Outcome<()> {
        let to = m.one_of(&["u16", "s16", "u8", "s8", "u4", "s4", "u2", "s2"])?;
        let (bits, word) = (
            to[1..].parse().unwrap_or(16u32),
            Scalar::new(Kind::Signed, 32),
        );
        m.one_of(&["sat"])?;
        m.one_of(&["s32"])?;
        let [a, b, rest] = match bits < 16 && m.take("b32") {
            true => self
                .sources(m, word)
                .map(|[a, b, c]| [a, b, c << i64::from(2 * bits)])?,
            false => self.sources(m, word).map(|[a, b]| [a, b, a.like(0)])?,
        };
        let least = if to.starts_with('s') {
            -1i64 << (bits - 1)
        } else {
            0
        };
        let parts = [b, a].map(|it| it.clamp(least, least + (1 << bits) - 1));
        self.give(m, Scalar::U32, join(&parts, bits, Type::U32) | rest.bits())
    }
}

/// No larger in size than `greatest`. A NaN stays.
pub(super) fn within(value: Number, greatest: f64) -> Number {
    is_nan(value).select(value, value.clamp(-greatest, greatest))
}
