//! Rounding for lavapipe, whose own depends on the host's processor.
//!
//! lavapipe holds a value of every thread of a subgroup in one vector. Where the processor cannot round a vector of
//! that size, as with eight `f64` and no AVX-512, it goes through an integer (`lp_build_round` and `lp_build_trunc`
//! in Mesa 22.3), with constants that suit only `f32`: `round(1.5)` is 1, and anything over 2^24 stays as it is. Its
//! `floor` and `ceil` are right, so `round`, `trunc` and `%` are made of those. So is the first half of `f64(i32(x))`,
//! which Mesa turns into a `trunc`.

use naga::{
    BinaryOperator, Expression, Function, FunctionResult, Handle, Literal, MathFunction, Module,
    Scalar, ScalarKind, Span, Statement, Type, TypeInner,
};

use super::builder::{Builder, Value};
use super::helpers::replace_with_calls;
use crate::shader::{parse, reflect};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Rounding {
    Round,
    Trunc,
    Remainder,
    ToInteger(Scalar),
}

/// Replaces each rounding that lavapipe may get wrong with a call to a function that gives the same value.
pub(crate) fn round_by_floor_and_ceil(module: &mut Module) {
    let Ok(info) = parse::validate(module) else {
        return;
    };
    let infos = (module.functions.iter().map(|(handle, _)| &info[handle]))
        .chain((0..module.entry_points.len()).map(|at| info.get_entry_point(at)));
    let found = reflect::functions(module)
        .zip(infos)
        .map(|(function, info)| {
            let roundings = function
                .expressions
                .iter()
                .filter_map(|(value, expression)| {
                    let (rounding, operands) = rounding_in(expression)?;
                    let ty = info[operands[0]].ty.inner_with(&module.types);
                    let is_doubtful = ty.scalar()? == Scalar::F64
                        || ty.scalar()? == Scalar::F32 && rounding == Rounding::Round;
                    is_doubtful.then(|| (value, (rounding, ty.clone()), operands))
                });
            roundings.collect::<Vec<_>>()
        });
    let found: Vec<_> = found.collect();
    replace_with_calls(module, found, |module, (rounding, ty)| {
        helper(module, *rounding, ty)
    });
}

/// The rounding that `expression` makes if its operands are floats, and those operands.
fn rounding_in(expression: &Expression) -> Option<(Rounding, Vec<Value>)> {
    match *expression {
        Expression::Math { fun, arg, .. } => match fun {
            MathFunction::Round => Some((Rounding::Round, vec![arg])),
            MathFunction::Trunc => Some((Rounding::Trunc, vec![arg])),
            _ => None,
        },
        Expression::Binary {
            op: BinaryOperator::Modulo,
            left,
            right,
        } => Some((Rounding::Remainder, vec![left, right])),
        Expression::As { expr, target } if target.kind == ScalarKind::Sint => {
            Some((Rounding::ToInteger(target), vec![expr]))
        }
        _ => None,
    }
}

fn helper(module: &mut Module, rounding: Rounding, inner: &TypeInner) -> Function {
    use BinaryOperator::{Add, Divide, Equal, Greater, Multiply, Subtract};
    let result = match (rounding, inner) {
        (Rounding::ToInteger(to), &TypeInner::Vector { size, .. }) => to.to_inner_vector(size),
        (Rounding::ToInteger(to), _) => to.to_inner_scalar(),
        _ => inner.clone(),
    };
    let [ty, result] = [inner.clone(), result].map(|inner| {
        module
            .types
            .insert(Type { name: None, inner }, Span::UNDEFINED)
    });
    let mut code = Builder::default();
    code.function.result = Some(FunctionResult {
        ty: result,
        binding: None,
    });
    let x = code.parameter("x", ty, None);
    let value = match rounding {
        Rounding::Trunc => trunc(&mut code, x, ty),
        Rounding::ToInteger(target) => {
            let whole = trunc(&mut code, x, ty);
            code.convert(whole, target)
        }
        Rounding::Remainder => {
            let y = code.parameter("y", ty, None);
            let quotient = code.binary(Divide, x, y);
            let times = trunc(&mut code, quotient, ty);
            let whole = code.binary(Multiply, y, times);
            code.binary(Subtract, x, whole)
        }
        Rounding::Round => {
            let mut half = code.value(Expression::Literal(match inner.scalar() {
                Some(Scalar::F64) => Literal::F64(0.5),
                _ => Literal::F32(0.5),
            }));
            if let TypeInner::Vector { size, .. } = *inner {
                half = code.value(Expression::Splat { size, value: half });
            }
            let (below, above) = neighbours(&mut code, x);
            let halved = code.binary(Multiply, above, half);
            let (whole_half, _) = neighbours(&mut code, halved);
            let is_even = code.binary(Equal, halved, whole_half);
            let even = code.select(is_even, above, below);

            // Where the sum is not exact, `x` is whole and both neighbours are `x`.
            let middle = code.binary(Add, below, half);
            let is_over = code.binary(Greater, x, middle);
            let nearer = code.select(is_over, above, below);
            let is_tie = code.binary(Equal, x, middle);
            code.select(is_tie, even, nearer)
        }
    };
    code.push(Statement::Return { value: Some(value) });
    code.function
}

fn trunc(code: &mut Builder, x: Value, ty: Handle<Type>) -> Value {
    let (below, above) = neighbours(code, x);
    let zero = code.value(Expression::ZeroValue(ty));
    let is_negative = code.binary(BinaryOperator::Less, x, zero);
    code.select(is_negative, above, below)
}

/// `floor(arg)` and `ceil(arg)`.
fn neighbours(code: &mut Builder, arg: Value) -> (Value, Value) {
    let both = [MathFunction::Floor, MathFunction::Ceil].map(|fun| {
        code.value(Expression::Math {
            fun,
            arg,
            arg1: None,
            arg2: None,
            arg3: None,
        })
    });
    both.into()
}
