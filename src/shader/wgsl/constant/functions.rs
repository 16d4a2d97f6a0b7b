//! The numeric built-in functions, on constants. `libm` gives the same bits on every host.

use naga::{BinaryOperator as B, MathFunction as M, Scalar};

use super::operators::{binary, dot, transpose};
use super::{Constant, Evaluated, bits, float, is_float, wrapped, zip};

/// `scalar` is the type of the first argument's scalars. The arguments must match an overload.
pub fn call(function: M, scalar: Scalar, arguments: &[&Constant]) -> Evaluated {
    if let Some(result) = bits::call(function, scalar, arguments) {
        return result;
    }
    let argument = |at: usize| arguments[at.min(arguments.len() - 1)];
    let all @ [a, b, c] = [0, 1, 2].map(argument);
    let each = |of: &dyn Fn(f64) -> f64| zip([a], &|[it]| float(scalar, of(it.float())));
    let both = |first: Evaluated, second: Evaluated| [first, second].into_iter().collect();
    let scaled = |vector, by: f64| binary(B::Multiply, scalar, vector, &Constant::Float(by));
    match function {
        M::Dot => dot(scalar, a, b),
        M::Length => float(scalar, length(a)),
        M::Distance => float(scalar, length(&binary(B::Subtract, scalar, a, b)?)),
        M::Normalize => each(&|x| x / length(a)),
        M::Cross => {
            let term = |i: usize, j: usize| a.parts()[i % 3].float() * b.parts()[j % 3].float();
            let component = |at: usize| float(scalar, term(at + 1, at + 2) - term(at + 2, at + 1));
            (0..3).map(component).collect()
        }
        M::FaceForward => scaled(
            a,
            if dot(scalar, b, c)?.float() < 0.0 {
                1.0
            } else {
                -1.0
            },
        ),
        M::Reflect => {
            let twice = scaled(b, 2.0 * dot(scalar, b, a)?.float())?;
            binary(B::Subtract, scalar, a, &twice)
        }
        M::Refract => {
            let (cosine, ratio) = (dot(scalar, b, a)?.float(), c.float());
            let k = 1.0 - ratio * ratio * (1.0 - cosine * cosine);
            if k < 0.0 {
                return each(&|_| 0.0);
            }
            let bent = scaled(b, ratio * cosine + k.sqrt())?;
            binary(B::Subtract, scalar, &scaled(a, ratio)?, &bent)
        }
        M::Transpose => Ok(transpose(a)),
        M::Determinant => float(
            scalar,
            determinant(a.parts(), &[0, 1, 2, 3][..a.parts().len()]),
        ),
        M::Modf => both(each(&|x| x - x.trunc()), each(&f64::trunc)),
        M::Frexp => {
            let exponent = |it: &Constant| Ok(Constant::Int(libm::frexp(it.float()).1.into()));
            both(each(&|x| libm::frexp(x).0), zip([a], &|[it]| exponent(it)))
        }
        M::QuantizeToF16 => zip([a], &|[it]| float(Scalar::F16, it.float())),
        _ if is_float(scalar) => zip(all, &|all| {
            float(scalar, on_floats(function, all.map(Constant::float))?)
        }),
        _ => zip(all, &|all| {
            wrapped(scalar, on_integers(function, all.map(Constant::int))?)
        }),
    }
}

fn length(vector: &Constant) -> f64 {
    (vector.parts().iter().map(Constant::float)).fold(0.0, libm::hypot)
}

/// By expansion along the first column.
fn determinant(columns: &[Constant], rows: &[usize]) -> f64 {
    let [first, others @ ..] = columns else {
        return 1.0;
    };
    let terms = rows.iter().zip([1.0, -1.0, 1.0, -1.0]).map(|(&row, sign)| {
        let rest: Vec<_> = rows.iter().copied().filter(|&it| it != row).collect();
        sign * first.parts()[row].float() * determinant(others, &rest)
    });
    terms.sum()
}

const CROSSED_LIMITS: &str = "the low limit of `clamp` is above the high one";

fn on_integers(function: M, [a, b, c]: [i128; 3]) -> Result<i128, String> {
    Ok(match function {
        // The most negative integer is its own magnitude, even if it is abstract.
        M::Abs if a == i64::MIN.into() => a,
        M::Abs => a.abs(),
        M::Sign => a.signum(),
        M::Min => a.min(b),
        M::Max => a.max(b),
        _ if b > c => return Err(CROSSED_LIMITS.to_owned()),
        _ => a.clamp(b, c),
    })
}

fn on_floats(function: M, [a, b, c]: [f64; 3]) -> Result<f64, String> {
    Ok(match function {
        M::Abs => a.abs(),
        M::Sign if a == 0.0 => 0.0,
        M::Sign => a.signum(),
        M::Min => a.min(b),
        M::Max => a.max(b),
        M::Clamp if b > c => return Err(CROSSED_LIMITS.to_owned()),
        M::Clamp => a.clamp(b, c),
        M::Saturate => a.clamp(0.0, 1.0),
        M::Ceil => a.ceil(),
        M::Floor => a.floor(),
        M::Round => a.round_ties_even(),
        M::Trunc => a.trunc(),
        M::Fract => a - a.floor(),
        M::Sqrt => a.sqrt(),
        M::InverseSqrt => 1.0 / a.sqrt(),
        M::Sin => libm::sin(a),
        M::Cos => libm::cos(a),
        M::Tan => libm::tan(a),
        M::Asin => libm::asin(a),
        M::Acos => libm::acos(a),
        M::Atan => libm::atan(a),
        M::Atan2 => libm::atan2(a, b),
        M::Sinh => libm::sinh(a),
        M::Cosh => libm::cosh(a),
        M::Tanh => libm::tanh(a),
        M::Asinh => libm::asinh(a),
        M::Acosh => libm::acosh(a),
        M::Atanh => libm::atanh(a),
        M::Radians => a.to_radians(),
        M::Degrees => a.to_degrees(),
        M::Exp => libm::exp(a),
        M::Exp2 => libm::exp2(a),
        M::Log => libm::log(a),
        M::Log2 => libm::log2(a),
        M::Pow => libm::pow(a, b),
        M::Ldexp => libm::ldexp(a, b as i32),
        M::Fma => libm::fma(a, b, c),
        M::Mix => a * (1.0 - c) + b * c,
        M::Step => f64::from(a <= b),
        M::SmoothStep if a == b => return Err("the edges of `smoothstep` are equal".to_owned()),
        M::SmoothStep => {
            let t = ((c - a) / (b - a)).clamp(0.0, 1.0);
            t * t * (3.0 - 2.0 * t)
        }
        _ => return Err("this function cannot be in a constant expression".to_owned()),
    })
}
