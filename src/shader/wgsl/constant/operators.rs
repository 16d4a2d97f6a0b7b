//! Operators on constants.

use naga::{BinaryOperator as B, Scalar, UnaryOperator};

use super::{Constant, Evaluated, bounds, exact, float, is_integer, name, width, wrapped, zip};

pub fn unary(operator: UnaryOperator, scalar: Scalar, operand: &Constant) -> Evaluated {
    zip([operand], &|[operand]| match (operator, operand) {
        (UnaryOperator::Negate, Constant::Float(value)) => Ok(Constant::Float(-value)),
        // The most negative integer is its own negative, even if it is abstract.
        (UnaryOperator::Negate, _) if operand.int() == i128::from(i64::MIN) => Ok(operand.clone()),
        (UnaryOperator::Negate, _) => wrapped(scalar, -operand.int()),
        (UnaryOperator::BitwiseNot, _) => wrapped(scalar, !operand.int()),
        (UnaryOperator::LogicalNot, _) => Ok(Constant::Bool(!operand.is_true())),
    })
}

/// What is an error in a constant right operand, whatever the left one, whose scalars are `scalar`.
pub fn check_right_operand(operator: B, scalar: Scalar, right: &Constant) -> Result<(), String> {
    let mut values = right.parts().iter().map(Constant::int);
    match operator {
        B::Divide | B::Modulo if is_integer(scalar) && values.any(|it| it == 0) => {
            Err("the divisor is zero".to_owned())
        }
        B::ShiftLeft | B::ShiftRight if !scalar.is_abstract() => {
            match values.find(|&count| count >= width(scalar).into()) {
                Some(count) => Err(format!("`{}` cannot be shifted by {count}", name(scalar))),
                None => Ok(()),
            }
        }
        _ => Ok(()),
    }
}

/// An operator that works component by component.
pub fn binary(operator: B, scalar: Scalar, left: &Constant, right: &Constant) -> Evaluated {
    check_right_operand(operator, scalar, right)?;
    zip([left, right], &|[a, b]| {
        let order = match a {
            Constant::Float(a) => a.partial_cmp(&b.float()),
            _ => Some(a.int().cmp(&b.int())),
        };
        let holds = |test: fn(_) -> bool| Ok(Constant::Bool(order.is_some_and(test)));
        match (operator, a) {
            (B::Equal, _) => holds(std::cmp::Ordering::is_eq),
            (B::NotEqual, _) => holds(std::cmp::Ordering::is_ne),
            (B::Less, _) => holds(std::cmp::Ordering::is_lt),
            (B::LessEqual, _) => holds(std::cmp::Ordering::is_le),
            (B::Greater, _) => holds(std::cmp::Ordering::is_gt),
            (B::GreaterEqual, _) => holds(std::cmp::Ordering::is_ge),
            (B::And | B::LogicalAnd, Constant::Bool(a)) => Ok(Constant::Bool(a & b.is_true())),
            (B::ExclusiveOr, Constant::Bool(a)) => Ok(Constant::Bool(a ^ b.is_true())),
            (_, Constant::Bool(a)) => Ok(Constant::Bool(a | b.is_true())),
            (_, Constant::Float(a)) => float(scalar, on_floats(operator, *a, b.float())),
            _ => on_integers(operator, scalar, a.int(), b.int()),
        }
    })
}

fn on_floats(operator: B, a: f64, b: f64) -> f64 {
    match operator {
        B::Add => a + b,
        B::Subtract => a - b,
        B::Multiply => a * b,
        B::Divide => a / b,
        _ => a % b,
    }
}

fn on_integers(operator: B, scalar: Scalar, a: i128, b: i128) -> Evaluated {
    match operator {
        B::Add => wrapped(scalar, a + b),
        B::Subtract => wrapped(scalar, a - b),
        B::Multiply => wrapped(scalar, a.wrapping_mul(b)),
        B::Divide => exact(scalar, a / b),
        B::Modulo if a == bounds(scalar).0 && b == -1 => exact(scalar, a / b),
        B::Modulo => exact(scalar, a % b),
        B::And => exact(scalar, a & b),
        B::ExclusiveOr => exact(scalar, a ^ b),
        B::ShiftLeft => exact(scalar, a << b.min(64))
            .map_err(|_| format!("{a} << {b} does not fit in `{}`", name(scalar))),
        B::ShiftRight => exact(scalar, a >> b.min(64)),
        _ => exact(scalar, a | b),
    }
}

pub(super) fn dot(scalar: Scalar, a: &Constant, b: &Constant) -> Evaluated {
    let products = binary(B::Multiply, scalar, a, b)?;
    let add = |sum, term| binary(B::Add, scalar, &sum, term);
    let terms = products.parts();
    terms[1..].iter().try_fold(terms[0].clone(), add)
}

pub(super) fn transpose(matrix: &Constant) -> Constant {
    let columns = matrix.parts();
    let row = |at: usize| columns.iter().map(|it| it.parts()[at].clone()).collect();
    (0..columns[0].parts().len()).map(row).collect()
}

/// The product of two matrices, or of a matrix and a vector in either order.
pub fn product(scalar: Scalar, left: &Constant, right: &Constant) -> Evaluated {
    let is_matrix = matches!(right.parts()[0], Constant::Parts(_));
    match (&left.parts()[0], right.parts().iter()) {
        (Constant::Parts(_), columns) if is_matrix => {
            columns.map(|it| product(scalar, left, it)).collect()
        }
        (Constant::Parts(_), _) => product(scalar, right, &transpose(left)),
        (_, columns) => columns.map(|it| dot(scalar, left, it)).collect(),
    }
}
