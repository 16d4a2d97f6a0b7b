//! The values of constant and override expressions, and arithmetic on them.
//!
//! A value does not know its type: whoever holds it does. Integers are exact, and floats are computed as
//! `f64` and rounded to their type once for each operator or built-in function.

mod bits;
mod functions;
mod operators;

use std::rc::Rc;

use naga::{Literal, Scalar, ScalarKind};

pub(super) use bits::bitcast;
pub(super) use functions::call;
pub(super) use operators::{binary, check_right_operand, product, unary};

#[derive(Clone, Debug)]
pub enum Constant {
    Bool(bool),
    Int(i128),
    Float(f64),
    /// Components, columns, elements or members. Copies share them.
    Parts(Rc<[Constant]>),
    /// An array or struct of zeros, which may be too large to spell out.
    Zeros,
}

/// A value, or why the specification makes it an error.
pub(super) type Evaluated = Result<Constant, String>;

impl Constant {
    pub(super) fn zero(scalar: Scalar) -> Self {
        match scalar.kind {
            ScalarKind::Bool => Self::Bool(false),
            _ if is_float(scalar) => Self::Float(0.0),
            _ => Self::Int(0),
        }
    }

    pub(super) fn int(&self) -> i128 {
        match *self {
            Self::Bool(value) => value.into(),
            Self::Int(value) => value,
            _ => 0,
        }
    }

    pub(super) fn float(&self) -> f64 {
        match *self {
            Self::Float(value) => value,
            _ => self.int() as f64,
        }
    }

    pub(super) fn is_true(&self) -> bool {
        self.float() != 0.0
    }

    /// A scalar is its own only part.
    pub(super) fn parts(&self) -> &[Self] {
        match self {
            Self::Parts(parts) => parts,
            scalar => std::slice::from_ref(scalar),
        }
    }

    pub(super) fn literal(&self, scalar: Scalar) -> Literal {
        match scalar {
            Scalar::BOOL => Literal::Bool(self.is_true()),
            Scalar::I16 => Literal::I16(self.int() as i16),
            Scalar::U16 => Literal::U16(self.int() as u16),
            Scalar::I32 => Literal::I32(self.int() as i32),
            Scalar::U32 => Literal::U32(self.int() as u32),
            Scalar::I64 | Scalar::ABSTRACT_INT => Literal::I64(self.int() as i64),
            Scalar::U64 => Literal::U64(self.int() as u64),
            Scalar::F16 => Literal::F16(half::f16::from_f64(self.float())),
            Scalar::F32 => Literal::F32(self.float() as f32),
            _ => Literal::F64(self.float()),
        }
    }
}

impl FromIterator<Constant> for Constant {
    fn from_iter<I: IntoIterator<Item = Constant>>(parts: I) -> Self {
        Self::Parts(parts.into_iter().collect())
    }
}

pub(super) fn is_float(scalar: Scalar) -> bool {
    matches!(scalar.kind, ScalarKind::Float | ScalarKind::AbstractFloat)
}

pub(super) fn is_integer(scalar: Scalar) -> bool {
    !is_float(scalar) && scalar != Scalar::BOOL
}

pub(super) fn name(scalar: Scalar) -> &'static str {
    match scalar.kind {
        ScalarKind::AbstractInt => "abstract-int",
        ScalarKind::AbstractFloat => "abstract-float",
        ScalarKind::Bool => "bool",
        _ => crate::shader::layout::dtype_of(scalar).name(),
    }
}

fn width(scalar: Scalar) -> u32 {
    8 * u32::from(scalar.width)
}

/// The least and the greatest value of an integer type.
fn bounds(scalar: Scalar) -> (i128, i128) {
    let count = 1 << width(scalar);
    match scalar.kind {
        ScalarKind::Uint => (0, count - 1),
        _ => (-count / 2, count / 2 - 1),
    }
}

/// An integer that must fit its type.
pub(super) fn exact(scalar: Scalar, value: i128) -> Evaluated {
    let (least, greatest) = bounds(scalar);
    match (least..=greatest).contains(&value) {
        true => Ok(Constant::Int(value)),
        false => Err(format!("{value} does not fit in `{}`", name(scalar))),
    }
}

/// The low bits of `value`. Only an abstract integer cannot wrap around.
fn wrapped(scalar: Scalar, value: i128) -> Evaluated {
    if scalar.is_abstract() {
        return exact(scalar, value);
    }
    let (least, mask) = (bounds(scalar).0, (1 << width(scalar)) - 1);
    Ok(Constant::Int((value.wrapping_sub(least) & mask) + least))
}

/// `value`, rounded to a float type in which it must be finite.
pub(super) fn float(scalar: Scalar, value: f64) -> Evaluated {
    let rounded = match scalar {
        Scalar::F32 => f64::from(value as f32),
        // `half` would round twice, by way of `f32`.
        Scalar::F16 => {
            let step = libm::ldexp(1.0, libm::frexp(value).1.clamp(-13, 17) - 11);
            let rounded = (value / step).round_ties_even() * step;
            half::f16::from_f64(rounded).to_f64()
        }
        _ => value,
    };
    match (rounded.is_finite(), value.is_finite()) {
        (true, _) => Ok(Constant::Float(rounded)),
        (_, true) => Err(format!("{value:e} does not fit in `{}`", name(scalar))),
        _ => Err(format!(
            "the result is {value}, and a constant must be finite"
        )),
    }
}

/// A scalar as another type, by the rules of `u32(x)` and the like.
pub(super) fn convert(value: &Constant, from: Scalar, to: Scalar) -> Evaluated {
    match *value {
        _ if to == Scalar::BOOL => Ok(Constant::Bool(value.is_true())),
        Constant::Int(value) if to == Scalar::F32 => float(to, f64::from(value as f32)),
        _ if is_float(to) => float(to, value.float()),
        Constant::Float(value) => {
            // It saturates at the last integer that the float's own type has too.
            let digits = match from.width {
                2 => 11,
                4 => 24,
                _ => 53,
            };
            let (least, greatest) = bounds(to);
            let spare = (greatest.ilog2() + 1).saturating_sub(digits);
            let greatest = greatest >> spare << spare;
            Ok(Constant::Int((value as i128).clamp(least, greatest)))
        }
        _ if from.is_abstract() => exact(to, value.int()),
        _ => wrapped(to, value.int()),
    }
}

/// Applies `operation` to each scalar of vectors or matrices. A scalar among them goes with every part.
pub(super) fn zip<const N: usize>(
    operands: [&Constant; N],
    operation: &impl Fn([&Constant; N]) -> Evaluated,
) -> Evaluated {
    let Some(composite) = operands.iter().find(|it| matches!(it, Constant::Parts(_))) else {
        return operation(operands);
    };
    let part = |at: usize| operands.map(|it| it.parts().get(at).unwrap_or(it));
    let parts = 0..composite.parts().len();
    parts.map(|at| zip(part(at), operation)).collect()
}
