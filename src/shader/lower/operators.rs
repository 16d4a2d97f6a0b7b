//! WGSL's operators and conversions, with the edges that its specification defines.

use naga::{BinaryOperator, Scalar, ScalarKind, TypeInner};

use super::number::Number;
use super::types::computed_as;
use crate::shader::ir::{Binary, Type, Unary};

/// An operand's scalars, and its type.
type Side<'a, 'b> = (&'b [Number<'a>], &'b TypeInner);

pub(super) fn binary<'a>(
    op: BinaryOperator,
    (a, left): Side<'a, '_>,
    (b, right): Side<'a, '_>,
) -> Vec<Number<'a>> {
    use TypeInner::{Matrix, Vector};
    match (op, left, right) {
        (
            BinaryOperator::Multiply,
            &Matrix { rows, columns, .. },
            Matrix { .. } | Vector { .. },
        ) => {
            let (rows, columns) = (rows as usize, b.chunks(columns as usize));
            let row = move |at: usize| a[at..].iter().step_by(rows);
            (columns.flat_map(|column| (0..rows).map(move |at| dot(row(at), column)))).collect()
        }
        (BinaryOperator::Multiply, Vector { .. }, Matrix { .. }) => {
            b.chunks(a.len()).map(|column| dot(a, column)).collect()
        }
        _ => (0..a.len().max(b.len()))
            .map(|at| scalar_binary(op, a[at % a.len()], b[at % b.len()]))
            .collect(),
    }
}

pub(super) fn dot<'a: 'b, 'b>(
    a: impl IntoIterator<Item = &'b Number<'a>>,
    b: &[Number<'a>],
) -> Number<'a> {
    let products = a.into_iter().zip(b).map(|(&a, &b)| a * b);
    products.reduce(Number::plus).unwrap_or(b[0].like(0))
}

fn scalar_binary<'a>(op: BinaryOperator, a: Number<'a>, b: Number<'a>) -> Number<'a> {
    use BinaryOperator::*;
    if let Some(varied) = super::liberties::binary(op, a, b) {
        return varied;
    }
    match op {
        Add => a.plus(b),
        Subtract => a.minus(b),
        Multiply => a * b,
        Divide if a.ty.is_float() => a / b,
        Modulo if a.ty.is_float() => a - b * (a / b).unary(Unary::Trunc),
        Divide => a / safe_divisor(a, b),
        Modulo => a.binary(Binary::Remainder, safe_divisor(a, b)),
        Equal => a.equals(b),
        NotEqual => a.differs(b),
        Less => a.below(b),
        LessEqual => a.at_most(b),
        Greater => a.above(b),
        GreaterEqual => a.at_least(b),
        And | LogicalAnd => a & b,
        InclusiveOr | LogicalOr => a | b,
        ExclusiveOr => a ^ b,
        // The passes have wrapped the count.
        ShiftLeft => a << b,
        ShiftRight => a >> b,
    }
}

/// Where a quotient does not exist, WGSL's results are those of a division by 1.
fn safe_divisor<'a>(dividend: Number<'a>, divisor: Number<'a>) -> Number<'a> {
    if divisor.is_subgroup_size() {
        return divisor;
    }
    if !divisor.ty.is_signed_integer() {
        return divisor.max(1);
    }
    let overflows = dividend.equals(dividend.ty.range().0 as i64) & divisor.equals(-1);
    (divisor.equals(0) | overflows).select(divisor.like(1), divisor)
}

/// A float becomes the nearest integer, towards zero, that both types hold. A NaN becomes 0.
pub(super) fn convert(value: Number, from: Scalar, to: Scalar) -> Number {
    let target = computed_as(to);
    if !value.ty.is_float() || target.is_float() || target == Type::Bool {
        return value.convert(target);
    }
    let (digits, largest) = match from.width {
        2 => (11, half::f16::MAX.to_f64()),
        4 => (f32::MANTISSA_DIGITS, f64::INFINITY),
        _ => (f64::MANTISSA_DIGITS, f64::INFINITY),
    };
    let signed = to.kind == ScalarKind::Sint;
    let bits = 8 * u32::from(to.width) - u32::from(signed);
    let greatest = ((1u128 << bits) - (1 << bits.saturating_sub(digits))) as f64;
    let mut converted = super::liberties::before_conversion(value)
        .convert(target)
        .min(greatest.min(largest) as u64 as i64);
    if signed && (from.width == 2 || to.width == 2) {
        converted = converted.max((-(2f64.powi(bits as i32))).max(-largest) as i64);
    }
    converted
}
