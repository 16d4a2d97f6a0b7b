//! Integer arithmetic.

use super::Emitter;
use super::values::{extend, field, join, resize};
use crate::shader::ir::{Binary, Type};
use crate::shader::lift::refusal::Outcome;
use crate::shader::lift::syntax::{Kind, Modifiers, Scalar};
use crate::shader::lower::Number;

/// The same value in 64 bits.
fn widen(value: Number) -> Number {
    value.convert(if value.ty.is_signed_integer() {
        Type::I64
    } else {
        Type::U64
    })
}

/// The upper half of a product of two numbers of `bits` bits.
fn high_product<'a>(a: Number<'a>, b: Number<'a>, bits: u32) -> Number<'a> {
    let (x, y) = (a.bits(), b.bits());
    let unsigned = match bits {
        ..32 => return (a * b) >> i64::from(bits),
        32 => x.binary(Binary::MultiplyHigh, y),
        _ => {
            let halves = |it: Number<'a>| (it & 0xffff_ffff_i64, it >> 32);
            let ((x0, x1), (y0, y1)) = (halves(x), halves(y));
            let first = x1 * y0 + ((x0 * y0) >> 32);
            let second = x0 * y1 + halves(first).0;
            x1 * y1 + (first >> 32) + (second >> 32)
        }
    };
    match a.ty.is_signed_integer() {
        true => (unsigned - a.below(0).select(y, 0) - b.below(0).select(x, 0)).read_as(a.ty),
        false => unsigned,
    }
}

/// NVIDIA's cards give all ones for a division by zero, and wrap the least integer over -1.
fn divide<'a>(op: Binary, a: Number<'a>, b: Number<'a>) -> Number<'a> {
    let is_zero = b.equals(0);
    let overflows = match a.ty.is_signed_integer() {
        true => b.equals(-1) & a.equals(1i64 << (a.ty.bits() - 1)),
        false => is_zero,
    };
    let divisor = (is_zero | overflows).select(b.like(1), b);
    is_zero.select(a.like(-1), a.binary(op, divisor))
}

fn saturated_sum<'a>(a: Number<'a>, b: Number<'a>) -> Number<'a> {
    (a + b)
        .clamp(i64::from(i32::MIN), i64::from(i32::MAX))
        .convert(Type::I32)
}

impl<'a> Emitter<'a> {
    /// `a + b` or `a - b`, with the carry that the instruction takes or leaves.
    fn carried(
        &mut self,
        m: &mut Modifiers,
        subtracts: bool,
        a: Number<'a>,
        b: Number<'a>,
    ) -> Number<'a> {
        let (code, a, b) = (self.code, a.bits(), b.bits());
        let carry = match m.instruction.name().ends_with('c') {
            true => code.read(self.carry).convert(a.ty),
            false => a.like(0),
        };
        let first = if subtracts { a - b } else { a + b };
        let result = if subtracts {
            first - carry
        } else {
            first + carry
        };
        if m.take("cc") {
            let carries = match subtracts {
                true => a.below(b) | first.below(carry),
                false => first.below(a) | result.below(first),
            };
            code.write(self.carry, carries);
        }
        result
    }

    fn product(&mut self, m: &mut Modifiers, scalar: Scalar) -> Outcome<()> {
        let (name, part) = (m.instruction.name(), m.one_of(&["lo", "hi", "wide"])?);
        let result = Scalar::new(scalar.kind, scalar.bits << u32::from(part == "wide"));
        if result.bits > 64 || name.ends_with("24") && (scalar.bits, result.bits) != (32, 32) {
            return Err(m.unknown());
        }
        let ([a, b], addend) = match name.starts_with("mad") {
            true => self
                .sources_as(m, [scalar, scalar, result])
                .map(|[a, b, c]| ([a, b], Some(c)))?,
            false => (self.sources(m, scalar)?, None),
        };
        let product = match (part, name.ends_with("24")) {
            ("lo", true) => extend(a, 24) * extend(b, 24),
            (_, true) => resize((widen(extend(a, 24)) * widen(extend(b, 24))) >> 16, a.ty),
            ("hi", _) => high_product(a, b, scalar.bits),
            _ if result.bits == 64 => widen(a) * widen(b),
            _ => a * b,
        };
        let value = match addend {
            Some(c) if c.ty == Type::I32 && m.take("sat") => {
                saturated_sum(widen(product), widen(c))
            }
            Some(c) => self.carried(m, false, product, c),
            None => product,
        };
        self.give(m, result, value)
    }

    pub(super) fn integer(&mut self, m: &mut Modifiers) -> Outcome<()> {
        let (name, scalar) = (
            m.instruction.name(),
            m.scalar(|it| it.bits >= 16 && !it.is_float())?,
        );
        let value = match name {
            "min" | "max" | "add" if scalar.is_pair || m.instruction.has("relu") => {
                let (lane, [a, b], relu) =
                    (scalar.lane(), self.sources(m, scalar)?, m.take("relu"));
                let op = super::atomics::binary(name).ok_or_else(|| m.unknown())?;
                let lanes = Vec::from_iter((0..scalar.bits / lane.bits).map(|at| {
                    let [a, b] = [a, b].map(|it| field(it, at, lane.bits, lane.held_as()));
                    if relu {
                        a.binary(op, b).max(0)
                    } else {
                        a.binary(op, b)
                    }
                }));
                join(&lanes, lane.bits, a.ty)
            }
            _ if scalar.is_pair => return Err(m.unknown()),
            "mul" | "mad" | "madc" | "mul24" | "mad24" => return self.product(m, scalar),
            "abs" => self.sources::<1>(m, scalar)?[0].abs(),
            "neg" => -self.sources::<1>(m, scalar)?[0],
            "sad" => self
                .sources(m, scalar)
                .map(|[a, b, c]| c + a.below(b).select(b - a, a - b))?,
            _ => {
                let ([a, b], subtracts) = (self.sources(m, scalar)?, name.starts_with("sub"));
                match name {
                    "div" => divide(Binary::Divide, a, b),
                    "rem" => divide(Binary::Remainder, a, b),
                    "min" => a.min(b),
                    "max" => a.max(b),
                    _ if a.ty == Type::I32 && m.take("sat") => {
                        saturated_sum(widen(a), if subtracts { -widen(b) } else { widen(b) })
                    }
                    _ => self.carried(m, subtracts, a, b),
                }
            }
        };
        self.give(m, scalar, value)
    }

    fn word_type(m: &mut Modifiers) -> Outcome<Type> {
        let is_word = |it: Scalar| it.bits == 32 && it.is_integer() && it.kind != Kind::Bits;
        m.scalar(is_word).map(Scalar::held_as)
    }

    /// `dp4a` and `dp2a`.
    pub(super) fn dot_product(&mut self, m: &mut Modifiers) -> Outcome<()> {
        let (types, [a, b, c]) = (
            [Self::word_type(m)?, Self::word_type(m)?],
            self.sources(m, Scalar::U32)?,
        );
        let (count, first) = match m.instruction.name() {
            "dp4a" => (4, 0),
            _ => (2, 2 * u32::from(m.one_of(&["lo", "hi"])? == "hi")),
        };
        let product = |at| {
            field(a, at, 32 / count, types[0]).bits() * field(b, first + at, 8, types[1]).bits()
        };
        self.give(
            m,
            Scalar::U32,
            (0..count).fold(c, |sum, at| sum + product(at)),
        )
    }

    /// The video instructions on two or four lanes, with no selectors.
    pub(super) fn packed(&mut self, m: &mut Modifiers) -> Outcome<()> {
        let (name, count) = m
            .instruction
            .name()
            .split_at(m.instruction.name().len() - 1);
        let (count, bits) = if count == "2" { (2, 16) } else { (4, 8) };
        let result = if name == "vset" {
            Type::U32
        } else {
            Self::word_type(m)?
        };
        let (types, [a, b, c]) = (
            [Self::word_type(m)?, Self::word_type(m)?],
            self.sources(m, Scalar::U32)?,
        );
        let (saturates, sums) = (m.take("sat"), m.take("add"));
        let test = if name == "vset" {
            m.one_of(&["eq", "ne", "lt", "le", "gt", "ge"])?
        } else {
            ""
        };
        let least = if result == Type::I32 {
            -(1i64 << (bits - 1))
        } else {
            0
        };
        let lanes = Vec::from_iter((0..count).map(|at| {
            let [a, b] = [(a, types[0]), (b, types[1])]
                .map(|(it, ty)| field(it, at, bits, ty).read_as(Type::I32));
            let value = match name {
                "vadd" => a + b,
                "vsub" => a - b,
                "vabsdiff" => (a - b).abs(),
                "vavrg" => (a + b + (a + b).at_least(0).convert(Type::I32)) >> 1,
                "vmin" => a.min(b),
                "vmax" => a.max(b),
                _ => super::compare::compare(test, a, b).convert(Type::I32),
            };
            if saturates {
                value.clamp(least, least + (1 << bits) - 1)
            } else {
                value
            }
        }));
        let value = match sums {
            true => lanes.iter().fold(c, |sum, it| sum + it.bits()),
            false => join(&lanes, bits, Type::U32),
        };
        self.give(m, Scalar::U32, value)
    }
}
