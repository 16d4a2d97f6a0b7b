//! The built-in functions that only compute a value.

use naga::{
    Expression, MathFunction as M, PredeclaredType, RelationalFunction, Scalar, ScalarKind, Span,
    VectorSize,
};

use super::bit_functions::Expansion;
use super::{Builder, Form, Stage, Value, latest};
use crate::shader::wgsl::constant::{self, Constant};
use crate::shader::wgsl::refusal::{Checked, refuse};
use crate::shader::wgsl::types::{self, Shape, Type};

/// The scalars that a function takes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Class {
    Number,
    Signed,
    Float,
    /// An `f64` only as a constant.
    Elementary,
    Integer,
    Only(Scalar),
}

impl Class {
    /// The member of the class that `scalar` is, or converts to.
    pub fn admit(self, scalar: Scalar) -> Option<Scalar> {
        match self {
            Self::Number => (scalar != Scalar::BOOL).then_some(scalar),
            Self::Signed => {
                (!matches!(scalar.kind, ScalarKind::Bool | ScalarKind::Uint)).then_some(scalar)
            }
            Self::Float | Self::Elementary => {
                types::common([scalar, Scalar::ABSTRACT_FLOAT].map(Some))
            }
            Self::Integer => constant::is_integer(scalar).then(|| types::concrete(scalar)),
            Self::Only(only) => types::converts(scalar, only).then_some(only),
        }
    }
}

/// The shapes that a function's first argument can have.
#[derive(Clone, Copy)]
enum Shapes {
    ScalarOrVector,
    Vector,
    Matrix,
    Square,
    Only(Shape),
}

/// The type of a parameter or a result, in terms of the first argument's.
#[derive(Clone, Copy, PartialEq)]
enum Like {
    Same,
    Element,
    SameOrElement,
    /// As many `i32`.
    Exponent,
    Fixed(Shape, Scalar),
    Transposed,
    /// The struct of `frexp` or `modf`.
    Split,
}

struct Overloads {
    function: M,
    class: Class,
    shapes: Shapes,
    parameters: &'static [Like],
    result: Like,
}

#[rustfmt::skip]
fn overloads(name: &str) -> Option<Overloads> {
    use Class::{Elementary, Float, Integer, Number, Signed};
    use Like::{Element, Same};
    use {Shapes::Vector, VectorSize::{Bi, Quad, Tri}};
    const WORD: Like = Like::Fixed(Shape::Scalar, Scalar::U32);
    const ANY: Shapes = Shapes::ScalarOrVector;
    let one = |class, shapes, result| (class, shapes, &[Same][..], result);
    let two = |class, shapes, result| (class, shapes, &[Same, Same][..], result);
    let three = |class, shapes| (class, shapes, &[Same, Same, Same][..], Same);
    let (float, elementary, integer) = (one(Float, ANY, Same), one(Elementary, ANY, Same), one(Integer, ANY, Same));
    let (word, scalar) = (Class::Only(Scalar::U32), Shapes::Only(Shape::Scalar));
    let pack = |size, of| one(Class::Only(of), Shapes::Only(Shape::Vector(size)), WORD);
    let unpack = |size, to| one(word, scalar, Like::Fixed(Shape::Vector(size), to));

    let (function, (class, shapes, parameters, result)) = match name {
        "abs" => (M::Abs, one(Number, ANY, Same)),
        "acos" => (M::Acos, elementary),
        "acosh" => (M::Acosh, elementary),
        "asin" => (M::Asin, elementary),
        "asinh" => (M::Asinh, elementary),
        "atan" => (M::Atan, elementary),
        "atan2" => (M::Atan2, two(Elementary, ANY, Same)),
        "atanh" => (M::Atanh, elementary),
        "ceil" => (M::Ceil, float),
        "clamp" => (M::Clamp, three(Number, ANY)),
        "cos" => (M::Cos, elementary),
        "cosh" => (M::Cosh, elementary),
        "countLeadingZeros" => (M::CountLeadingZeros, integer),
        "countOneBits" => (M::CountOneBits, integer),
        "countTrailingZeros" => (M::CountTrailingZeros, integer),
        "cross" => (M::Cross, two(Float, Shapes::Only(Shape::Vector(Tri)), Same)),
        "degrees" => (M::Degrees, elementary),
        "determinant" => (M::Determinant, one(Float, Shapes::Square, Element)),
        "distance" => (M::Distance, two(Float, ANY, Element)),
        "dot" => (M::Dot, two(Number, Vector, Element)),
        "dot4I8Packed" => (M::Dot4I8Packed, two(word, scalar, Like::Fixed(Shape::Scalar, Scalar::I32))),
        "dot4U8Packed" => (M::Dot4U8Packed, two(word, scalar, Same)),
        "exp" => (M::Exp, elementary),
        "exp2" => (M::Exp2, elementary),
        "extractBits" => (M::ExtractBits, (Integer, ANY, &[Same, WORD, WORD][..], Same)),
        "faceForward" => (M::FaceForward, three(Float, Vector)),
        "firstLeadingBit" => (M::FirstLeadingBit, integer),
        "firstTrailingBit" => (M::FirstTrailingBit, integer),
        "floor" => (M::Floor, float),
        "fma" => (M::Fma, three(Float, ANY)),
        "fract" => (M::Fract, float),
        "frexp" => (M::Frexp, one(Float, ANY, Like::Split)),
        "insertBits" => (M::InsertBits, (Integer, ANY, &[Same, Same, WORD, WORD][..], Same)),
        "inverseSqrt" => (M::InverseSqrt, float),
        "ldexp" => (M::Ldexp, (Float, ANY, &[Same, Like::Exponent][..], Same)),
        "length" => (M::Length, one(Float, ANY, Element)),
        "log" => (M::Log, elementary),
        "log2" => (M::Log2, elementary),
        "max" => (M::Max, two(Number, ANY, Same)),
        "min" => (M::Min, two(Number, ANY, Same)),
        "mix" => (M::Mix, (Float, ANY, &[Same, Same, Like::SameOrElement][..], Same)),
        "modf" => (M::Modf, one(Float, ANY, Like::Split)),
        "normalize" => (M::Normalize, one(Float, Vector, Same)),
        "pack2x16float" => (M::Pack2x16float, pack(Bi, Scalar::F32)),
        "pack2x16snorm" => (M::Pack2x16snorm, pack(Bi, Scalar::F32)),
        "pack2x16unorm" => (M::Pack2x16unorm, pack(Bi, Scalar::F32)),
        "pack4x8snorm" => (M::Pack4x8snorm, pack(Quad, Scalar::F32)),
        "pack4x8unorm" => (M::Pack4x8unorm, pack(Quad, Scalar::F32)),
        "pack4xI8" => (M::Pack4xI8, pack(Quad, Scalar::I32)),
        "pack4xI8Clamp" => (M::Pack4xI8Clamp, pack(Quad, Scalar::I32)),
        "pack4xU8" => (M::Pack4xU8, pack(Quad, Scalar::U32)),
        "pack4xU8Clamp" => (M::Pack4xU8Clamp, pack(Quad, Scalar::U32)),
        "pow" => (M::Pow, two(Elementary, ANY, Same)),
        "quantizeToF16" => (M::QuantizeToF16, one(Class::Only(Scalar::F32), ANY, Same)),
        "radians" => (M::Radians, elementary),
        "reflect" => (M::Reflect, two(Float, Vector, Same)),
        "refract" => (M::Refract, (Float, Vector, &[Same, Same, Element][..], Same)),
        "reverseBits" => (M::ReverseBits, integer),
        "round" => (M::Round, float),
        "saturate" => (M::Saturate, float),
        "sign" => (M::Sign, one(Signed, ANY, Same)),
        "sin" => (M::Sin, elementary),
        "sinh" => (M::Sinh, elementary),
        "smoothstep" => (M::SmoothStep, three(Float, ANY)),
        "sqrt" => (M::Sqrt, float),
        "step" => (M::Step, two(Float, ANY, Same)),
        "tan" => (M::Tan, elementary),
        "tanh" => (M::Tanh, elementary),
        "transpose" => (M::Transpose, one(Float, Shapes::Matrix, Like::Transposed)),
        "trunc" => (M::Trunc, float),
        "unpack2x16float" => (M::Unpack2x16float, unpack(Bi, Scalar::F32)),
        "unpack2x16snorm" => (M::Unpack2x16snorm, unpack(Bi, Scalar::F32)),
        "unpack2x16unorm" => (M::Unpack2x16unorm, unpack(Bi, Scalar::F32)),
        "unpack4x8snorm" => (M::Unpack4x8snorm, unpack(Quad, Scalar::F32)),
        "unpack4x8unorm" => (M::Unpack4x8unorm, unpack(Quad, Scalar::F32)),
        "unpack4xI8" => (M::Unpack4xI8, unpack(Quad, Scalar::I32)),
        "unpack4xU8" => (M::Unpack4xU8, unpack(Quad, Scalar::U32)),
        _ => return None,
    };
    Some(Overloads { function, class, shapes, parameters, result })
}

pub(super) fn is_numeric(name: &str) -> bool {
    matches!(name, "select" | "all" | "any") || overloads(name).is_some()
}

impl Builder<'_> {
    /// `None` if no overload takes the arguments.
    pub(super) fn numeric(
        &mut self,
        name: &str,
        arguments: &[Value],
        span: Span,
    ) -> Checked<Option<Value>> {
        match (name, arguments, overloads(name)) {
            (.., Some(overloads)) => self.math(name, &overloads, arguments, span),
            ("select", [_, _, _], _) => self.select(arguments, span),
            ("all", [only], _) => Ok(self.all_or_any(RelationalFunction::All, only, span)),
            ("any", [only], _) => Ok(self.all_or_any(RelationalFunction::Any, only, span)),
            _ => Ok(None),
        }
    }

    /// The first argument's shape and scalar in the overload that may fit.
    fn choose(&self, overloads: &Overloads, arguments: &[Value]) -> Option<(Shape, Scalar)> {
        let shape = self.types.shape(arguments.first()?.ty)?.0;
        let fits = match (overloads.shapes, shape) {
            (Shapes::ScalarOrVector, Shape::Scalar | Shape::Vector(_))
            | (Shapes::Vector, Shape::Vector(_))
            | (Shapes::Matrix, Shape::Matrix(..)) => true,
            (Shapes::Square, Shape::Matrix(columns, rows)) => columns == rows,
            (Shapes::Only(only), _) => only == shape,
            _ => false,
        };
        let pairs = arguments.iter().zip(overloads.parameters);
        let alike = pairs.filter(|it| !matches!(it.1, Like::Exponent | Like::Fixed(..)));
        let scalar = overloads
            .class
            .admit(self.common_leaf(alike.map(|it| it.0))?)?;
        let stays_abstract = arguments
            .iter()
            .all(|it| self.leaf(it).is_some_and(Scalar::is_abstract));
        fits.then(|| {
            (
                shape,
                if stays_abstract {
                    scalar
                } else {
                    types::concrete(scalar)
                },
            )
        })
    }

    fn like(&mut self, like: Like, function: M, shape: Shape, scalar: Scalar) -> Checked<Type> {
        let (shape, scalar) = match (like, shape) {
            (Like::Element, _) => (Shape::Scalar, scalar),
            (Like::Exponent, _) => (shape, Scalar::I32),
            (Like::Fixed(shape, scalar), _) => (shape, scalar),
            (Like::Transposed, Shape::Matrix(columns, rows)) => {
                (Shape::Matrix(rows, columns), scalar)
            }
            (Like::Split, _) => {
                let size = if let Shape::Vector(size) = shape {
                    Some(size)
                } else {
                    None
                };
                return self.types.result(match function {
                    M::Frexp => PredeclaredType::FrexpResult { size, scalar },
                    _ => PredeclaredType::ModfResult { size, scalar },
                });
            }
            _ => (shape, scalar),
        };
        Ok(self.types.shaped(shape, scalar))
    }

    fn math(
        &mut self,
        name: &str,
        overloads: &Overloads,
        arguments: &[Value],
        span: Span,
    ) -> Checked<Option<Value>> {
        let Some((shape, scalar)) = self.choose(overloads, arguments) else {
            return Ok(None);
        };
        let fun = overloads.function;
        let ends_in_scalar = matches!(
            arguments.last().and_then(|it| self.types.shape(it.ty)),
            Some((Shape::Scalar, _))
        );
        let wanted = overloads.parameters.iter().map(|&like| match like {
            Like::SameOrElement if ends_in_scalar => self.like(Like::Element, fun, shape, scalar),
            _ => self.like(like, fun, shape, scalar),
        });
        let wanted = wanted.collect::<Checked<Vec<_>>>()?;
        let Some(arguments) = self.try_all_as(arguments, &wanted, span)? else {
            return Ok(None);
        };
        let ty = self.like(overloads.result, fun, shape, scalar)?;

        if let Some(known) = arguments
            .iter()
            .map(Value::constant)
            .collect::<Option<Vec<_>>>()
        {
            let result = constant::call(fun, scalar, &known);
            // Like `bitcast`, these are ways to spell an infinity.
            let makes_bits = matches!(fun, M::Ldexp | M::Pack2x16float | M::Unpack2x16float);
            let defers = self.defers(scalar)
                || (makes_bits && !scalar.is_abstract() && !self.frame.needs_constant);
            if result.is_ok() || !defers {
                return self
                    .evaluated(ty, result, latest(&arguments), span)
                    .map(Some);
            }
        }
        if overloads.class == Class::Elementary && scalar == Scalar::F64 {
            return refuse(
                span,
                format!("`{name}` takes no `f64`; convert its arguments to `f32`"),
            );
        }
        if overloads.class == Class::Integer && scalar.width != 4 {
            let mut expansion = Expansion {
                builder: self,
                shape,
                scalar,
                span,
            };
            return expansion.call(fun, &arguments).map(Some);
        }
        self.register_result(ty);
        let codes = self.codes(&arguments, span);
        let [arg1, arg2, arg3] = [1, 2, 3].map(|at| codes.get(at).copied());
        let call = Expression::Math {
            fun,
            arg: codes[0],
            arg1,
            arg2,
            arg3,
        };
        Ok(Some(self.compute(ty, call, span)))
    }

    fn select(&mut self, arguments: &[Value], span: Span) -> Checked<Option<Value>> {
        let [first, condition] = [0, 2].map(|at| self.types.shape(arguments[at].ty).map(|it| it.0));
        let (Some(shape @ (Shape::Scalar | Shape::Vector(_))), Some(mut scalar)) =
            (first, self.common_leaf(&arguments[..2]))
        else {
            return Ok(None);
        };
        let stage = latest(arguments);
        if stage > Stage::Const {
            scalar = types::concrete(scalar);
        }
        let ty = self.types.shaped(shape, scalar);
        let condition = condition.filter(|&it| it == shape).unwrap_or(Shape::Scalar);
        let wanted = [ty, ty, self.types.shaped(condition, Scalar::BOOL)];
        let Some(arguments) = self.try_all_as(arguments, &wanted, span)? else {
            return Ok(None);
        };
        if let [Some(a), Some(b), Some(c)] = [0, 1, 2].map(|at| arguments[at].constant()) {
            let chosen = constant::zip([a, b, c], &|[a, b, c]| {
                Ok(if c.is_true() { b } else { a }.clone())
            });
            return self.evaluated(ty, chosen, stage, span).map(Some);
        }
        let [reject, accept, condition] = [0, 1, 2].map(|at| self.code(&arguments[at], span));
        let select = Expression::Select {
            condition,
            accept,
            reject,
        };
        Ok(Some(self.compute(ty, select, span)))
    }

    fn all_or_any(&mut self, fun: RelationalFunction, value: &Value, span: Span) -> Option<Value> {
        let (shape, _) = self
            .types
            .shape(value.ty)
            .filter(|it| it.1 == Scalar::BOOL)?;
        let ty = self.types.scalar(Scalar::BOOL);
        Some(match value.form {
            _ if shape == Shape::Scalar => value.clone(),
            Form::Known(ref vector, stage) => {
                let mut parts = vector.parts().iter();
                let holds = match fun {
                    RelationalFunction::All => parts.all(Constant::is_true),
                    _ => parts.any(Constant::is_true),
                };
                Value::known(ty, Constant::Bool(holds), stage)
            }
            Form::Computed(argument) => {
                self.compute(ty, Expression::Relational { fun, argument }, span)
            }
        })
    }
}
