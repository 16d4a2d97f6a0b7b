//! Float arithmetic. Floats of 16 bits are computed as `f32`, and rounded once.

use std::f64::consts::TAU;

use naga::MathFunction;

use super::Emitter;
use super::compare::is_nan;
use super::rounding::{Rounding, widen};
use super::values::{field, join};
use crate::shader::ir::{Approximation, Type, Unary};
use crate::shader::lift::refusal::Outcome;
use crate::shader::lift::syntax::{Kind, Modifiers, Operand, Scalar};
use crate::shader::lower::liberties::approximated;
use crate::shader::lower::{Number, elementary};

/// Makes a subnormal a zero of its sign.
pub(super) fn flush(value: Number) -> Number {
    let (exponent, sign) = (value.like(f64::INFINITY).bits(), value.like(-0.0).bits());
    flush_bits(value.bits(), exponent, sign).read_as(value.ty)
}

fn flush_bits<'a>(bits: Number<'a>, exponent: Number<'a>, sign: Number<'a>) -> Number<'a> {
    (bits & exponent).equals(0).select(bits & sign, bits)
}

pub(super) fn flush_half(bits: Number, scalar: Scalar) -> Number {
    let exponent = if scalar.kind == Kind::Brain {
        0x7f80
    } else {
        0x7c00
    };
    flush_bits(bits, bits.like(exponent), bits.like(0x8000))
}

/// The one or two numbers in an operand, with halves widened.
pub(super) fn lanes(value: Number, scalar: Scalar, ftz: bool) -> Vec<Number> {
    if !scalar.is_half() {
        return vec![if ftz && value.ty == Type::F32 {
            flush(value)
        } else {
            value
        }];
    }
    let halves = (0..scalar.bits / 16).map(|at| field(value, at, 16, Type::U32));
    halves
        .map(|it| widen(if ftz { flush_half(it, scalar) } else { it }, scalar))
        .collect()
}

/// An `f32` has over twice the digits of a half, so rounding a sum twice gives what rounding once would.
pub(super) fn half_sum<'a>(scalar: Scalar, a: Number<'a>, b: Number<'a>) -> Number<'a> {
    let pairs = lanes(a, scalar, false)
        .into_iter()
        .zip(lanes(b, scalar, false));
    join(
        &Vec::from_iter(pairs.map(|(a, b)| Rounding::Nearest.narrow(a + b, scalar))),
        16,
        Type::U32,
    )
}

/// From 0 to 1, and 0 for a NaN.
pub(super) fn saturate(value: Number) -> Number {
    value.above(0).select(value.min(1), 0)
}

/// No less than 0. A NaN stays.
pub(super) fn rectify(value: Number) -> Number {
    value.at_most(0).select(value.like(0), value)
}

/// The sine of so many turns, to about 2^-22.
fn sine_of_turns(turns: Number) -> Number {
    let within = turns - turns.unary(Unary::Round);
    let mirrored = within.above(0).select(within.like(0.5), -0.5) - within;
    let angle = within.abs().above(0.25).select(mirrored, within) * TAU;
    let square = angle * angle;
    let term = |rest, n: i64| (square * (-1.0 / (2 * n * (2 * n + 1)) as f64)).fused(rest, 1.0);
    angle * (1..=6).rev().fold(angle.like(1), term)
}

impl<'a> Emitter<'a> {
    fn approximate(&self, function: Approximation, x: Number<'a>, ftz: bool) -> Number<'a> {
        if !self.code.strict {
            let kind = match function {
                Approximation::Reciprocal | Approximation::Sqrt => MathFunction::Sqrt,
                Approximation::InverseSqrt => MathFunction::InverseSqrt,
                Approximation::Exp2 => MathFunction::Exp2,
                Approximation::Log2 => MathFunction::Log2,
                Approximation::Sin => MathFunction::Sin,
                Approximation::Cos => MathFunction::Cos,
            };
            return approximated(
                kind,
                x,
                x.unary(Unary::Approximate {
                    function,
                    flushes: ftz,
                }),
            );
        }
        let settle = |it| if ftz { flush(it) } else { it };
        let x = settle(x);
        settle(match function {
            Approximation::Reciprocal => x.like(1) / x,
            Approximation::Sqrt => x.sqrt(),
            Approximation::InverseSqrt => x.like(1) / x.sqrt(),
            Approximation::Exp2 => elementary::exp2(x),
            Approximation::Log2 => elementary::log2(x),
            Approximation::Sin => sine_of_turns(x * (1.0 / TAU)),
            Approximation::Cos => sine_of_turns(x * (1.0 / TAU) + 0.25),
        })
    }

    /// The instructions with `.approx`, which flush by themselves.
    fn approximation(
        &mut self,
        m: &mut Modifiers,
        scalar: Scalar,
        ftz: bool,
    ) -> Outcome<Vec<Number<'a>>> {
        let (name, is_wide) = (m.instruction.name(), scalar.bits == 64);
        if name == "div" && scalar == Scalar::F32 {
            let [a, b] = self.sources(m, scalar)?;
            let quotient =
                lanes(a, scalar, ftz)[0] * self.approximate(Approximation::Reciprocal, b, ftz);
            return Ok(lanes(quotient, scalar, ftz));
        }
        let function = match name {
            "rcp" if ftz || !is_wide => Some(Approximation::Reciprocal),
            "rsqrt" => Some(Approximation::InverseSqrt),
            _ if is_wide => return Err(m.unknown()),
            "sqrt" => Some(Approximation::Sqrt),
            "ex2" => Some(Approximation::Exp2),
            "lg2" => Some(Approximation::Log2),
            "sin" => Some(Approximation::Sin),
            "cos" => Some(Approximation::Cos),
            "tanh" => None,
            _ => return Err(m.unknown()),
        };
        let [x] = self.sources(m, scalar)?;
        let apply = |x| {
            function.map_or_else(
                || approximated(MathFunction::Tanh, x, elementary::tanh(x)),
                |it| self.approximate(it, x, ftz),
            )
        };
        Ok(lanes(x, scalar, false).into_iter().map(apply).collect())
    }

    /// `abs`, `neg` and `copysign`, which only move bits.
    fn change_sign(&mut self, m: &Modifiers, scalar: Scalar, ftz: bool) -> Outcome<Number<'a>> {
        let name = m.instruction.name();
        let sign = match scalar.is_pair {
            true => 0x8000_8000,
            false => 1i64 << (scalar.bits - 1),
        };
        if name == "copysign" {
            return self
                .sources(m, scalar)
                .map(|[a, b]| a.bits() & sign | b.bits() & !sign);
        }
        let [mut value] = self.sources(m, scalar)?;
        if !scalar.is_half() {
            value = lanes(value, scalar, ftz)[0];
            return Ok(if name == "abs" { value.abs() } else { -value });
        }
        if ftz {
            value = join(
                &[0, 1].map(|at| flush_half(field(value, at, 16, Type::U32), scalar)),
                16,
                Type::U32,
            );
        }
        Ok(if name == "abs" {
            value & !sign
        } else {
            value ^ sign
        })
    }

    /// With no rounding modifier, NVIDIA's assembler fuses a product with the sum that reads it.
    fn contracted(&mut self, m: &Modifiers, operands: &[Number<'a>]) -> Option<Number<'a>> {
        let (instruction, &[a, b]) = (m.instruction, operands) else {
            return None;
        };
        let factors = |at: usize| match instruction.operands[at] {
            Operand::Register(register) => self
                .products
                .get(&register)
                .copied()
                .filter(|it| it[0].ty == a.ty),
            _ => None,
        };
        let signed = |it: Number<'a>| if instruction.name() == "sub" { -it } else { it };
        match (instruction.name(), &instruction.operands[0]) {
            ("add" | "sub", _) => match (factors(1), factors(2)) {
                (Some([x, y]), _) => Some(x.fused(y, signed(b))),
                (_, Some([x, y])) => Some(signed(x).fused(y, a)),
                _ => None,
            },
            ("mul", &Operand::Register(product)) => {
                let usage = &self.kernel.registers.usages[product];
                if usage.is_value
                    && matches!(usage.reads[..], [only] if only.block == usage.writes[0].block)
                {
                    self.products.insert(product, [a, b]);
                }
                None
            }
            _ => None,
        }
    }

    /// The instructions that are rounded correctly.
    fn exact(&mut self, m: &mut Modifiers, scalar: Scalar, ftz: bool) -> Outcome<Vec<Number<'a>>> {
        let (name, stated) = (m.instruction.name(), m.take_with(Rounding::parse));
        let is_full = name == "div" && m.take("full");
        let needs_rounding = matches!(name, "mad" | "fma" | "div" | "rcp" | "sqrt") && !is_full;
        if needs_rounding && stated.is_none()
            || scalar.is_half() && stated.is_some_and(|it| it != Rounding::Nearest)
        {
            return Err(m.unknown());
        }
        let operands = match name {
            "rcp" | "sqrt" => self.sources::<1>(m, scalar)?.to_vec(),
            "mad" | "fma" => self.sources::<3>(m, scalar)?.to_vec(),
            "add" | "sub" | "mul" | "div" | "min" | "max" => self.sources::<2>(m, scalar)?.to_vec(),
            _ => return Err(m.unknown()),
        };
        let operands = Vec::from_iter(operands.into_iter().map(|it| lanes(it, scalar, ftz)));
        let keeps_nan = matches!(name, "min" | "max") && m.take("NaN");
        let by_size = matches!(name, "min" | "max") && m.take("xorsign") && m.take("abs");
        let may_contract = stated.is_none()
            && !self.code.strict
            && self.code.variation.is_none_or(|it| !it.rounding)
            && !scalar.is_half()
            && !(name == "mul" && m.instruction.has("sat"));
        let rounding = stated.unwrap_or(Rounding::Nearest);
        let results = (0..operands[0].len()).map(|lane| {
            let x = Vec::from_iter(operands.iter().map(|it| it[lane]));
            let contracted = if may_contract {
                self.contracted(m, &x)
            } else {
                None
            };
            let result = contracted.unwrap_or_else(|| match name {
                "add" => rounding.add(x[0], x[1]),
                "sub" if rounding == Rounding::Nearest => x[0] - x[1],
                "sub" => rounding.add(x[0], -x[1]),
                "mul" => rounding.multiply(x[0], x[1]),
                "div" if is_full => approximated(MathFunction::Sqrt, x[1], x[0] / x[1]),
                "div" => rounding.divide(x[0], x[1]),
                "rcp" => rounding.divide(x[0].like(1), x[0]),
                "sqrt" => rounding.sqrt(x[0]),
                "min" | "max" if by_size => {
                    let [a, b] = [x[0].abs(), x[1].abs()];
                    let size = if name == "min" { a.min(b) } else { a.max(b) };
                    (size.bits() | (x[0].bits() ^ x[1].bits()) & a.like(-0.0).bits()).read_as(a.ty)
                }
                "min" => x[0].min(x[1]),
                "max" => x[0].max(x[1]),
                _ if scalar.kind == Kind::Brain => Rounding::Odd.fused(x[0], x[1], x[2]),
                // The product of two halves is exact.
                _ if scalar.is_half() => Rounding::Odd.add(x[0] * x[1], x[2]),
                _ => rounding.fused(x[0], x[1], x[2]),
            });
            match (keeps_nan, ftz && scalar == Scalar::F32) {
                (true, _) => (is_nan(x[0]) | is_nan(x[1])).select(result.like(f64::NAN), result),
                (_, true) => flush(result),
                _ => result,
            }
        });
        Ok(results.collect())
    }

    pub(super) fn float(&mut self, m: &mut Modifiers) -> Outcome<()> {
        let (scalar, ftz) = (m.scalar(Scalar::is_float)?, m.take("ftz"));
        if matches!(m.instruction.name(), "abs" | "neg" | "copysign") {
            let value = self.change_sign(m, scalar, ftz)?;
            return self.give(m, scalar, value);
        }
        let mut results = match m.take("approx") {
            true => self.approximation(m, scalar, ftz)?,
            false => self.exact(m, scalar, ftz)?,
        };
        let (saturates, rectifies) = (m.take("sat"), m.take("relu"));
        for result in &mut results {
            *result = if saturates {
                saturate(*result)
            } else {
                *result
            };
            *result = if rectifies { rectify(*result) } else { *result };
            if scalar.is_half() {
                let half = Rounding::Nearest.narrow(*result, scalar);
                *result = if ftz { flush_half(half, scalar) } else { half };
            }
        }
        let value = if scalar.is_pair {
            join(&results, 16, Type::U32)
        } else {
            results[0]
        };
        self.give(m, scalar, value)
    }
}
