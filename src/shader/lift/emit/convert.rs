//! `cvt`.

use super::Emitter;
use super::compare::is_nan;
use super::float::{flush, lanes, rectify, saturate};
use super::formats::{Quarter, within};
use super::rounding::Rounding;
use super::values::join;
use crate::shader::ir::{Type, Unary};
use crate::shader::lift::refusal::Outcome;
use crate::shader::lift::syntax::{Kind, Modifiers, Scalar};
use crate::shader::lower::Number;

fn to_whole(modifier: &str) -> Option<Unary> {
    Some(match modifier {
        "rni" => Unary::Round,
        "rzi" => Unary::Trunc,
        "rmi" => Unary::Floor,
        "rpi" => Unary::Ceil,
        _ => return None,
    })
}

/// Holds an integer to the range of `to`.
fn clamp(mut value: Number, to: Scalar) -> Number {
    let (own_least, own_most) = value.ty.range();
    let least = if to.kind == Kind::Signed {
        -(1i128 << (to.bits - 1))
    } else {
        0
    };
    let most = least + (1 << to.bits) - 1;
    if least > own_least {
        value = value.max(least as i64);
    }
    if most < own_most {
        value.min(most as i64)
    } else {
        value
    }
}

fn float_to_integer(value: Number, whole: Unary, to: Scalar) -> Number {
    let whole = if whole == Unary::Trunc {
        value
    } else {
        value.unary(whole)
    };
    let integer = clamp(whole.convert(to.held_as()), to);
    match value.ty == Type::F64 || to.bits == 64 {
        true => is_nan(value).select(integer.like(1i64 << (to.bits - 1)), integer),
        false => integer,
    }
}

impl<'a> Emitter<'a> {
    pub(super) fn convert(&mut self, m: &mut Modifiers) -> Outcome<()> {
        if let Some(format) = m.take_with(Quarter::parse) {
            return self.convert_quarters(m, format);
        } else if m.take("tf32") {
            return self.convert_to_tf32(m);
        } else if m.take("pack") {
            return self.pack(m);
        }
        let to = m.scalar(|it| it.is_float() || it.is_integer())?;
        let from = m.scalar(|it| !it.is_pair && it.bits >= 8)?;
        let (ftz, saturates) = (m.take("ftz"), m.take("sat"));
        let mut values = match to.is_pair {
            true => self.sources(m, from).map(|[high, low]| vec![low, high])?,
            false => self.sources::<1>(m, from)?.to_vec(),
        };
        values
            .iter_mut()
            .for_each(|it| *it = lanes(*it, from, ftz && from == Scalar::F32)[0]);
        let whole = if from.is_float() {
            m.take_with(to_whole)
        } else {
            None
        };
        if to.is_integer() {
            let value = match (values[0], whole) {
                (value, Some(whole)) => float_to_integer(value, whole, to),
                _ if from.is_float() => return Err(m.unknown()),
                (value, _) => {
                    if saturates { clamp(value, to) } else { value }.convert(to.held_as())
                }
            };
            return self.give(m, to, value);
        }
        let (stated, rectifies) = (m.take_with(Rounding::parse), m.take("relu"));
        if stated.is_none() && (from.is_integer() || from.bits > to.lane().bits) {
            return Err(m.unknown());
        }
        let rounding = stated.unwrap_or(Rounding::Nearest);
        let greatest = (to.is_half() && m.take("satfinite")).then(|| match to.kind {
            Kind::Brain => half::bf16::MAX.to_f64(),
            _ => half::f16::MAX.to_f64(),
        });
        for value in &mut values {
            let rounded = whole.map_or(*value, |it| value.unary(it));
            let mut float = match to.is_half() {
                // Every integer that a half can come near to is an `f32`.
                true if to.kind == Kind::Float && from.is_integer() => rounded.convert(Type::F32),
                true => Rounding::Odd.convert(rounded, Type::F32),
                false => rounding.convert(rounded, to.held_as()),
            };
            float = if ftz && to == Scalar::F32 {
                flush(float)
            } else {
                float
            };
            float = if saturates { saturate(float) } else { float };
            float = if rectifies { rectify(float) } else { float };
            float = greatest.map_or(float, |it| within(float, it));
            *value = if to.is_half() {
                rounding.narrow(float, to)
            } else {
                float
            };
        }
        self.give(
            m,
            to,
            if to.is_pair {
                join(&values, 16, Type::U32)
            } else {
                values[0]
            },
        )
    }
}
