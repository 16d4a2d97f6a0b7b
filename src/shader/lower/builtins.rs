//! WGSL's numeric built-ins, in terms of the IR's few operations.

use std::f64::consts::PI;
use std::sync::LazyLock;

use naga::{MathFunction, Scalar, TypeInner};

use super::elementary::{self, Angle};
use super::number::Number;
use super::operators::dot;
use super::{Lowerer, bits, unexpected};
use crate::error::Result;
use crate::shader::ir::{Fusion, Type, Unary};

static LONG_ANGLE_TABLE: LazyLock<Vec<u8>> = LazyLock::new(elementary::long_angle_table);

type Numbers<'a> = Vec<Number<'a>>;

/// A built-in's arguments, widened.
pub(super) struct Call<'a> {
    pub arguments: Vec<Numbers<'a>>,
    /// Of the first argument.
    pub scalar: Scalar,
    pub ty: &'a TypeInner,
}

impl<'a> Call<'a> {
    /// Applies `function` to each component. A scalar argument serves every one.
    fn each<const N: usize>(
        &self,
        function: impl Fn([Number<'a>; N]) -> Number<'a>,
    ) -> Numbers<'a> {
        let components = self.arguments.iter().map(Vec::len).max().unwrap_or(0);
        let component =
            |at: usize| std::array::from_fn(|it| self.arguments[it][at % self.arguments[it].len()]);
        (0..components).map(component).map(function).collect()
    }

    fn map(&self, function: impl Fn(Number<'a>) -> Number<'a>) -> Numbers<'a> {
        self.each(|[x]| function(x))
    }
}

impl<'a> Lowerer<'a> {
    /// The scalars of the result, yet to be narrowed.
    pub(super) fn built_in(
        &mut self,
        function: MathFunction,
        call: &Call<'a>,
    ) -> Result<Numbers<'a>> {
        let result = (arithmetic(function, call))
            .or_else(|| geometric(function, call))
            .or_else(|| bitwise(function, call))
            .or_else(|| packing(function, call))
            .or_else(|| self.elementary(function, call));
        result.ok_or_else(|| unexpected((function, call.scalar)))
    }

    fn elementary(&mut self, function: MathFunction, call: &Call<'a>) -> Option<Numbers<'a>> {
        use MathFunction::*;
        if call.arguments[0][0].ty != Type::F32 {
            return None;
        }
        let mut circular = |function: fn(&Angle<'a>) -> Number<'a>| {
            let table = self.table(LONG_ANGLE_TABLE.clone());
            call.map(|x| function(&Angle::new(x, &table)))
        };
        Some(match function {
            Sin => circular(Angle::sin),
            Cos => circular(Angle::cos),
            Tan => circular(Angle::tan),
            Asin => call.map(elementary::asin),
            Acos => call.map(elementary::acos),
            Atan => call.map(|x| elementary::atan2(x, x.like(1))),
            Atan2 => call.each(|[y, x]| elementary::atan2(y, x)),
            Sinh => call.map(elementary::sinh),
            Cosh => call.map(elementary::cosh),
            Tanh => call.map(elementary::tanh),
            Asinh => call.map(elementary::asinh),
            Acosh => call.map(elementary::acosh),
            Atanh => call.map(elementary::atanh),
            Exp => call.map(elementary::exp),
            Exp2 => call.map(elementary::exp2),
            Log => call.map(elementary::log),
            Log2 => call.map(elementary::log2),
            Pow => call.each(|[x, y]| elementary::pow(x, y)),
            _ => return None,
        })
    }
}

fn arithmetic<'a>(function: MathFunction, call: &Call<'a>) -> Option<Numbers<'a>> {
    use MathFunction::*;
    let unary = |op| call.map(|x| x.unary(op));
    Some(match function {
        Abs => call.map(Number::abs),
        Min => call.each(|[a, b]| a.min(b)),
        Max => call.each(|[a, b]| a.max(b)),
        Clamp => call.each(|[x, low, high]| x.clamp(low, high)),
        Saturate => call.map(|x| x.clamp(0, 1)),
        Radians => call.map(|x| x * (PI / 180.0)),
        Degrees => call.map(|x| x * (180.0 / PI)),
        Ceil => unary(Unary::Ceil),
        Floor => unary(Unary::Floor),
        Round => unary(Unary::Round),
        Trunc => unary(Unary::Trunc),
        Sqrt => unary(Unary::Sqrt),
        InverseSqrt => call.map(elementary::inverse_sqrt),
        Fract => call.map(|x| x - x.unary(Unary::Floor)),
        Modf => [call.map(|x| x - x.unary(Unary::Trunc)), unary(Unary::Trunc)].concat(),
        Frexp => {
            let exponents = call.map(|x| bits::frexp(x).1.convert(Type::I32));
            [call.map(|x| bits::frexp(x).0), exponents].concat()
        }
        Ldexp => call.each(|[x, exponent]| bits::ldexp(x, exponent)),
        Sign => call.map(|x| (x.above(0)).select(x.like(1), x.below(0).select(x.like(-1), x))),
        Fma => call.each(|[a, b, c]| a.multiply_add(Fusion::Asked, b, c)),
        Mix => call.each(|[a, b, t]| (a * (t.like(1) - t)).plus(b * t)),
        Step => call.each(|[edge, x]| edge.at_most(x).convert(x.ty)),
        SmoothStep => call.each(|[low, high, x]| {
            let t = ((x - low) / (high - low)).clamp(0, 1);
            t * t * t.like(3).minus(t * 2)
        }),
        QuantizeToF16 => call.map(|x| x.unary(Unary::ToHalf).unary(Unary::FromHalf)),
        _ => return None,
    })
}

fn length<'a>(vector: &[Number<'a>]) -> Number<'a> {
    match vector {
        [only] => only.abs(),
        _ => dot(vector, vector).sqrt(),
    }
}

fn geometric<'a>(function: MathFunction, call: &Call<'a>) -> Option<Numbers<'a>> {
    use MathFunction::*;
    Some(match (function, &call.arguments[..]) {
        (Dot, [a, b]) => vec![dot(a, b)],
        (Cross, [a, b]) => {
            let component = |(i, j): (usize, usize)| (a[i] * b[j]).minus(a[j] * b[i]);
            [(1, 2), (2, 0), (0, 1)].map(component).into()
        }
        (Length, [a]) => vec![length(a)],
        (Distance, _) => vec![length(&call.each(|[a, b]| a.minus(b)))],
        (Normalize, [a]) => call.map(|x| x / length(a)),
        (FaceForward, [_, b, c]) => call.map(|x| dot(b, c).below(0).select(x, -x)),
        (Reflect, [a, b]) => call.each(|[ray, normal]| ray.minus(dot(b, a) * 2 * normal)),
        (Refract, [a, b, _]) => call.each(|[ray, normal, ratio]| {
            let (cosine, one) = (dot(b, a), ratio.like(1));
            let k = one.minus(ratio * ratio * one.minus(cosine * cosine));
            let bent = (ratio * ray).minus((ratio * cosine).plus(k.sqrt()) * normal);
            k.below(0).select(ray.like(0), bent)
        }),
        (Transpose | Determinant, [a]) => {
            let TypeInner::Matrix { rows, .. } = *call.ty else {
                return None;
            };
            let rows = rows as usize;
            match function {
                Determinant => vec![determinant(
                    &a.chunks(rows).map(Vec::from).collect::<Vec<_>>(),
                )],
                _ => ((0..rows)
                    .flat_map(|row| a[row..].iter().step_by(rows))
                    .copied())
                .collect(),
            }
        }
        _ => return None,
    })
}

/// Expands along the first column. Minors that come up twice are computed once.
fn determinant<'a>(columns: &[Numbers<'a>]) -> Number<'a> {
    let (first, others) = (&columns[0], &columns[1..]);
    if others.is_empty() {
        return first[0];
    }
    let term = |row: usize| {
        let without_row = |column: &Numbers<'a>| [&column[..row], &column[row + 1..]].concat();
        first[row] * determinant(&others.iter().map(without_row).collect::<Vec<_>>())
    };
    (1..first.len()).fold(term(0), |sum, row| match row % 2 {
        0 => sum.plus(term(row)),
        _ => sum.minus(term(row)),
    })
}

fn bitwise<'a>(function: MathFunction, call: &Call<'a>) -> Option<Numbers<'a>> {
    use MathFunction::*;
    let function = match function {
        CountTrailingZeros => bits::trailing_zeros,
        CountLeadingZeros => bits::leading_zeros,
        CountOneBits => bits::count_ones,
        ReverseBits => bits::reverse,
        FirstTrailingBit => bits::first_trailing,
        FirstLeadingBit => bits::first_leading,
        ExtractBits => return Some(call.each(bits::extract)),
        InsertBits => return Some(call.each(bits::insert)),
        _ => return None,
    };
    Some(call.map(function))
}

fn packing<'a>(function: MathFunction, call: &Call<'a>) -> Option<Numbers<'a>> {
    use MathFunction::*;
    let pack = |field: &dyn Fn(Number<'a>) -> Number<'a>| {
        let fields = call.map(field);
        vec![bits::join(&fields, 32 / fields.len() as i64, Type::U32)]
    };
    let pack_normalised = |low: i64, most: i64| {
        pack(&|x| ((x.clamp(low, 1) * most + 0.5).unary(Unary::Floor)).convert(Type::I32))
    };
    let fields = |argument: usize, bits, ty| bits::split(call.arguments[argument][0], bits, ty);
    let unpack_normalised = |bits, ty: Type| {
        let most = (1i64 << (bits - i64::from(ty.is_signed_integer()))) - 1;
        let fields = fields(0, bits, ty).into_iter();
        (fields.map(|it| (it.convert(Type::F32) / most).max(-1))).collect()
    };
    let dot_bytes = |ty| vec![dot(&fields(0, 8, ty), &fields(1, 8, ty))];
    Some(match function {
        Pack4x8snorm => pack_normalised(-1, 127),
        Pack4x8unorm => pack_normalised(0, 255),
        Pack2x16snorm => pack_normalised(-1, 32767),
        Pack2x16unorm => pack_normalised(0, 65535),
        Pack2x16float => pack(&|x| x.unary(Unary::ToHalf)),
        Pack4xI8 | Pack4xU8 => pack(&|x| x),
        Pack4xI8Clamp => pack(&|x| x.clamp(-128, 127)),
        Pack4xU8Clamp => pack(&|x| x.min(255)),
        Unpack4x8snorm => unpack_normalised(8, Type::I32),
        Unpack4x8unorm => unpack_normalised(8, Type::U32),
        Unpack2x16snorm => unpack_normalised(16, Type::I32),
        Unpack2x16unorm => unpack_normalised(16, Type::U32),
        Unpack2x16float => {
            let halves = fields(0, 16, Type::U32).into_iter();
            halves.map(|it| it.unary(Unary::FromHalf)).collect()
        }
        Unpack4xI8 => fields(0, 8, Type::I32),
        Unpack4xU8 => fields(0, 8, Type::U32),
        Dot4I8Packed => dot_bytes(Type::I32),
        Dot4U8Packed => dot_bytes(Type::U32),
        _ => return None,
    })
}
