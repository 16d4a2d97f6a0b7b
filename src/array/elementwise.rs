//! Element-wise functions, and the types that each takes and gives.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::graph::{Arg, Expr, Node};
use super::kernel::Engine;
use super::layout::{self, Shape};
use super::op::Op;
use super::types::{self, Category};
use super::{Array, Input, Operand, Scalar};
use crate::device::blame_caller;
use crate::{DType, Error, Result};

/// How an operation's type follows from the common type of its operands.
#[derive(Clone, Copy, PartialEq)]
enum Rule {
    /// It stays.
    Any,
    /// It stays, and is no `bool`.
    Numbers,
    /// It stays, and is not complex.
    Ordered,
    /// It stays, and is an integer or a `bool`.
    Bits,
    /// A `bool` counts as an `i8`. It is at most of this category.
    Counted(Category),
    /// An integer becomes the narrowest float that holds it. It is at most of this category.
    Inexact(Category),
    /// An integer becomes the default float.
    Quotient,
}

const ANALYTIC: Rule = Rule::Inexact(Category::Complex);
const REAL: Rule = Rule::Inexact(Category::Float);

impl Rule {
    fn dtype(self, op: Op, engine: &Engine, inputs: &[Input]) -> Result<DType> {
        let common = types::common(&engine.gpu, inputs);
        let (dtype, highest) = match self {
            Self::Numbers if common == DType::Bool => return Err(types::refuse(op.name(), common)),
            Self::Any | Self::Numbers => (common, Category::Complex),
            Self::Ordered => (common, Category::Float),
            Self::Bits => (common, Category::Integer),
            Self::Counted(highest) if common == DType::Bool => (DType::I8, highest),
            Self::Counted(highest) => (common, highest),
            Self::Inexact(highest) => (types::inexact(&engine.gpu, common), highest),
            Self::Quotient => (types::fractional(&engine.gpu, common), Category::Complex),
        };
        match types::category(dtype) <= highest {
            true => Ok(dtype),
            false => Err(types::refuse(op.name(), common)),
        }
    }
}

/// The engine and the shape of an operation on `inputs`, of which one at least is an array.
fn meet<'a>(own: &'a Array, inputs: &'a [Input]) -> Result<(&'a Arc<Engine>, Shape)> {
    let (mut engine, mut shape) = (own.engine(), own.layout.shape.clone());
    for array in inputs.iter().filter_map(Input::array) {
        engine = engine.join(array.engine())?;
        if array.shape() != &shape[..] {
            shape = layout::broadcast(&shape, array.shape())?;
        }
    }
    Ok((engine, shape))
}

impl Input {
    #[track_caller]
    pub(super) fn argument(&self, engine: &Engine, shape: &Shape, dtype: DType) -> Result<Arg> {
        let node = match self {
            Self::Scalar(scalar) => return Ok(Arg::Constant(dtype, scalar.bits(dtype)?)),
            Self::Array(array) => array.node_as(shape)?,
        };
        if node.dtype == dtype {
            return Ok(Arg::Node(node));
        }
        let cast = Expr::Apply(Op::Cast, smallvec![Arg::Node(node)]);
        Node::lazy(engine, dtype, shape.clone(), cast).map(Arg::Node)
    }
}

macro_rules! unary {
    ($($(#[$doc:meta])* $name:ident: $op:ident, $rule:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self) -> Result<Self> {
            self.by_rule(Op::$op, $rule, &[Input::Array(self.clone())])
        }
    )*};
}

macro_rules! binary {
    ($($(#[$doc:meta])* $name:ident: $op:ident, $rule:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self, other: impl Into<Operand>) -> Result<Self> {
            self.by_rule(Op::$op, $rule, &self.and(other)?)
        }
    )*};
}

/// Functions that an integer passes through, or that say something of it as of a float.
macro_rules! of_floats {
    ($method:ident: $($(#[$doc:meta])* $name:ident: $op:ident, $highest:ident;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self) -> Result<Self> {
            match types::category(self.dtype()) <= Category::$highest {
                true => self.$method(Op::$op),
                false => Err(types::refuse(Op::$op.name(), self.dtype())),
            }
        }
    )*};
}

/// Element-wise functions. Their operands broadcast, and are [promoted](super::promote_types) to one type.
impl Array {
    binary! {
        /// `self + other`. Integers wrap.
        add: Add, Rule::Any;
        /// `self - other`.
        subtract: Subtract, Rule::Numbers;
        /// `self * other`.
        multiply: Multiply, Rule::Any;
        /// `self / other`, which for integers is a float.
        divide: Divide, Rule::Quotient;
        /// The quotient, rounded down. An integer over 0 is 0.
        floor_divide: FloorDivide, Rule::Counted(Category::Float);
        /// `self % other`, with the sign of `other`, as in Python. An integer modulo 0 is 0.
        remainder: Remainder, Rule::Counted(Category::Float);
        /// The greater, or a NaN if either is one.
        maximum: Maximum, Rule::Ordered;
        /// The lesser, or a NaN if either is one.
        minimum: Minimum, Rule::Ordered;
        /// The angle of the point whose `y` is `self` and whose `x` is `other`.
        atan2: Atan2, REAL;
        /// `sqrt(self² + other²)`, with no needless overflow.
        hypot: Hypot, REAL;
        /// `log(exp(self) + exp(other))`, with no needless overflow.
        logaddexp: LogAddExp, REAL;
        /// The size of `self`, with the sign of `other`.
        copysign: CopySign, REAL;
        /// The next float in the direction of `other`.
        nextafter: NextAfter, REAL;
        /// `self & other`.
        bitwise_and: And, Rule::Bits;
        /// `self | other`.
        bitwise_or: Or, Rule::Bits;
        /// `self ^ other`.
        bitwise_xor: Xor, Rule::Bits;
        /// `self << other`. A shift by the width or more gives 0.
        bitwise_left_shift: ShiftLeft, Rule::Counted(Category::Integer);
        /// `self >> other`, which keeps the sign.
        bitwise_right_shift: ShiftRight, Rule::Counted(Category::Integer);
    }

    unary! {
        /// `-self`.
        negative: Negative, Rule::Numbers;
        /// `!self`.
        bitwise_invert: Invert, Rule::Bits;
        /// −1, 0 or 1, or a complex number over its size.
        sign: Sign, Rule::Numbers;
        /// `self * self`.
        square: Square, Rule::Counted(Category::Complex);
        /// The square root.
        sqrt: Sqrt, ANALYTIC;
        /// `e` to the power.
        exp: Exp, ANALYTIC;
        /// `exp(self) - 1`, accurate near 0.
        expm1: Expm1, ANALYTIC;
        /// The natural logarithm.
        log: Log, ANALYTIC;
        /// `log(1 + self)`, accurate near 0.
        log1p: Log1p, ANALYTIC;
        /// The logarithm to base 2.
        log2: Log2, ANALYTIC;
        /// The logarithm to base 10.
        log10: Log10, ANALYTIC;
        /// The sine, of radians.
        sin: Sin, ANALYTIC;
        /// The cosine, of radians.
        cos: Cos, ANALYTIC;
        /// The tangent, of radians.
        tan: Tan, ANALYTIC;
        /// The inverse sine.
        asin: Asin, ANALYTIC;
        /// The inverse cosine.
        acos: Acos, ANALYTIC;
        /// The inverse tangent.
        atan: Atan, ANALYTIC;
        /// The hyperbolic sine.
        sinh: Sinh, ANALYTIC;
        /// The hyperbolic cosine.
        cosh: Cosh, ANALYTIC;
        /// The hyperbolic tangent.
        tanh: Tanh, ANALYTIC;
        /// The inverse hyperbolic sine.
        asinh: Asinh, ANALYTIC;
        /// The inverse hyperbolic cosine.
        acosh: Acosh, ANALYTIC;
        /// The inverse hyperbolic tangent.
        atanh: Atanh, ANALYTIC;
    }

    of_floats! { rounded:
        /// Rounds down.
        floor: Floor, Float;
        /// Rounds up.
        ceil: Ceil, Float;
        /// Rounds towards 0.
        trunc: Trunc, Float;
        /// Rounds to the nearest whole number, and a tie to the even one.
        round: Round, Complex;
    }

    of_floats! { classified:
        /// Whether it is a NaN, or has one.
        isnan: IsNan, Complex;
        /// Whether it is infinite, or has an infinite part.
        isinf: IsInf, Complex;
        /// Whether it is neither infinite nor a NaN.
        isfinite: IsFinite, Complex;
        /// Whether its sign bit is set, as that of −0 is.
        signbit: SignBit, Float;
    }

    /// `self` to the power `other`. For integers, a negative scalar is an error, and a negative element gives the true
    /// power, truncated.
    #[track_caller]
    pub fn pow(&self, other: impl Into<Operand>) -> Result<Self> {
        let (rule, inputs) = (Rule::Counted(Category::Complex), self.and(other)?);
        match inputs[1] {
            Input::Scalar(Scalar::Int(power @ ..0)) if self.dtype().is_integer() => {
                Err(Error::invalid_argument(format!(
                    "an array of {} cannot have the negative power {power}",
                    self.dtype()
                )))
            }
            Input::Scalar(Scalar::Int(2) | Scalar::Float(2.0)) => {
                let dtype = rule.dtype(Op::Pow, self.engine(), &inputs)?;
                self.apply(Op::Square, &inputs[..1], &[dtype], dtype)
            }
            _ => self.by_rule(Op::Pow, rule, &inputs),
        }
    }

    /// The size, which for a complex number is real.
    #[track_caller]
    pub fn abs(&self) -> Result<Self> {
        self.unary(Op::Abs, self.dtype().real())
    }

    /// `+self`: a copy.
    #[track_caller]
    pub fn positive(&self) -> Result<Self> {
        match self.dtype() {
            DType::Bool => Err(types::refuse("positive", DType::Bool)),
            _ => self.copy(),
        }
    }

    /// `1 / self`.
    #[track_caller]
    pub fn reciprocal(&self) -> Result<Self> {
        let inputs = [Input::Scalar(Scalar::Int(1)), Input::Array(self.clone())];
        self.by_rule(Op::Divide, Rule::Quotient, &inputs)
    }

    /// The real part, as a new array.
    #[track_caller]
    pub fn real(&self) -> Result<Self> {
        self.unary(
            if self.dtype().is_complex() {
                Op::Real
            } else {
                Op::Cast
            },
            self.dtype().real(),
        )
    }

    /// The imaginary part, as a new array.
    #[track_caller]
    pub fn imag(&self) -> Result<Self> {
        match self.dtype().is_complex() {
            true => self.unary(Op::Imag, self.dtype().real()),
            false => Self::constant(self.engine(), self.shape(), Scalar::Int(0), self.dtype()),
        }
    }

    /// The complex conjugate.
    #[track_caller]
    pub fn conj(&self) -> Result<Self> {
        self.unary(
            if self.dtype().is_complex() {
                Op::Conj
            } else {
                Op::Cast
            },
            self.dtype(),
        )
    }

    /// The complex numbers `self + i * imaginary`.
    #[track_caller]
    pub fn complex(&self, imaginary: impl Into<Operand>) -> Result<Self> {
        let inputs = self.and(imaginary)?;
        let dtype = types::complex_of(REAL.dtype(Op::Pair, self.engine(), &inputs)?);
        self.apply(Op::Pair, &inputs, &[dtype.real(); 2], dtype)
    }

    /// `self == other`.
    #[track_caller]
    pub fn equal(&self, other: impl Into<Operand>) -> Result<Self> {
        self.compare(Op::Equal, self.and(other)?)
    }

    /// `self != other`.
    #[track_caller]
    pub fn not_equal(&self, other: impl Into<Operand>) -> Result<Self> {
        self.compare(Op::NotEqual, self.and(other)?)
    }

    /// `self < other`.
    #[track_caller]
    pub fn less(&self, other: impl Into<Operand>) -> Result<Self> {
        self.compare(Op::Less, self.and(other)?)
    }

    /// `self <= other`.
    #[track_caller]
    pub fn less_equal(&self, other: impl Into<Operand>) -> Result<Self> {
        self.compare(Op::LessEqual, self.and(other)?)
    }

    /// `self > other`.
    #[track_caller]
    pub fn greater(&self, other: impl Into<Operand>) -> Result<Self> {
        self.compare(Op::Less, [Input::of(other)?, Input::Array(self.clone())])
    }

    /// `self >= other`.
    #[track_caller]
    pub fn greater_equal(&self, other: impl Into<Operand>) -> Result<Self> {
        self.compare(
            Op::LessEqual,
            [Input::of(other)?, Input::Array(self.clone())],
        )
    }

    /// Whether both are not zero.
    #[track_caller]
    pub fn logical_and(&self, other: impl Into<Operand>) -> Result<Self> {
        self.apply(Op::And, &self.and(other)?, &[DType::Bool; 2], DType::Bool)
    }

    /// Whether either is not zero.
    #[track_caller]
    pub fn logical_or(&self, other: impl Into<Operand>) -> Result<Self> {
        self.apply(Op::Or, &self.and(other)?, &[DType::Bool; 2], DType::Bool)
    }

    /// Whether just one is not zero.
    #[track_caller]
    pub fn logical_xor(&self, other: impl Into<Operand>) -> Result<Self> {
        self.apply(Op::Xor, &self.and(other)?, &[DType::Bool; 2], DType::Bool)
    }

    /// Whether it is zero.
    #[track_caller]
    pub fn logical_not(&self) -> Result<Self> {
        self.logical_xor(true)
    }

    /// NumPy's `where`: `if_true` where `self` is not zero, and `if_false` elsewhere.
    #[track_caller]
    pub fn select(
        &self,
        if_true: impl Into<Operand>,
        if_false: impl Into<Operand>,
    ) -> Result<Self> {
        let inputs = [
            Input::Array(self.clone()),
            Input::of(if_true)?,
            Input::of(if_false)?,
        ];
        let dtype = types::common(self.device(), &inputs[1..]);
        self.apply(Op::Select, &inputs, &[DType::Bool, dtype, dtype], dtype)
    }

    /// At least `min` and at most `max`. A scalar beyond the range of an integer type is no limit.
    #[track_caller]
    pub fn clip(&self, min: impl Into<Operand>, max: impl Into<Operand>) -> Result<Self> {
        let limit = |bound: Operand| match Input::of(bound) {
            Ok(Input::Scalar(Scalar::Int(bound)))
                if types::category(self.dtype()) == Category::Integer =>
            {
                let range = types::range(self.dtype());
                Scalar::Int(bound.clamp(*range.start(), *range.end())).into()
            }
            other => Operand(other),
        };
        self.maximum(limit(min.into()))?.minimum(limit(max.into()))
    }

    /// A copy in another type. Integers wrap. A float is truncated to an integer, saturating at 32 or 64 bits, and a NaN
    /// becomes 0. A complex number can become only another, or a `bool`.
    #[track_caller]
    pub fn astype(&self, dtype: DType) -> Result<Self> {
        types::require(self.device(), dtype)?;
        if self.dtype().is_complex() && !dtype.is_complex() && dtype != DType::Bool {
            let message = format!(
                "{} cannot become {dtype}; `real` or `abs` gives a real number",
                self.dtype()
            );
            return Err(Error::invalid_argument(message).with("dtype", self.dtype().name()));
        }
        self.unary(Op::Cast, dtype)
    }

    /// The type in which it would be added to `other`.
    pub fn result_type(&self, other: impl Into<Operand>) -> Result<DType> {
        Ok(types::common(self.device(), &self.and(other)?))
    }

    /// As [`astype`](Self::astype), but the array itself if it has that type.
    #[track_caller]
    pub(super) fn converted(&self, dtype: DType) -> Result<Self> {
        if self.dtype() == dtype {
            Ok(self.clone())
        } else {
            self.astype(dtype)
        }
    }

    pub(super) fn and(&self, other: impl Into<Operand>) -> Result<[Input; 2]> {
        Ok([Input::Array(self.clone()), Input::of(other)?])
    }

    #[track_caller]
    pub(super) fn unary(&self, op: Op, result: DType) -> Result<Self> {
        self.apply(op, &[Input::Array(self.clone())], &[self.dtype()], result)
    }

    #[track_caller]
    fn rounded(&self, op: Op) -> Result<Self> {
        self.unary(
            if self.dtype().is_integer() {
                Op::Cast
            } else {
                op
            },
            self.dtype(),
        )
    }

    #[track_caller]
    fn classified(&self, op: Op) -> Result<Self> {
        let float = if self.dtype().is_integer() {
            DType::F32
        } else {
            self.dtype()
        };
        self.converted(float)?.unary(op, DType::Bool)
    }

    #[track_caller]
    fn by_rule(&self, op: Op, rule: Rule, inputs: &[Input]) -> Result<Self> {
        let dtype = rule.dtype(op, self.engine(), inputs)?;
        self.apply(op, inputs, &[dtype; 2], dtype)
    }

    /// Integers are compared exactly, even where no type holds both.
    #[track_caller]
    fn compare(&self, op: Op, inputs: [Input; 2]) -> Result<Self> {
        let rule = if matches!(op, Op::Less | Op::LessEqual) {
            Rule::Ordered
        } else {
            Rule::Any
        };
        let dtype = rule.dtype(op, self.engine(), &inputs)?;
        // The answer where the operand `at` is below any value of the other, or else above.
        let answer = |at: usize, is_below: bool| match op {
            Op::Equal | Op::NotEqual => op == Op::NotEqual,
            _ => is_below == (at == 0),
        };
        for (at, input) in inputs.iter().enumerate() {
            let is_other_unsigned = inputs[1 - at]
                .array()
                .is_some_and(|it| it.dtype() == DType::U64);
            match input {
                Input::Scalar(Scalar::Int(value))
                    if dtype.is_integer() && !types::range(dtype).contains(value) =>
                {
                    let answer = Scalar::Bool(answer(at, *value < 0));
                    return Self::constant(self.engine(), self.shape(), answer, DType::Bool);
                }
                Input::Array(signed) if types::is_signed(signed.dtype()) && is_other_unsigned => {
                    let unsigned = self.apply(op, &inputs, &[DType::U64; 2], DType::Bool);
                    return signed.less(0)?.select(answer(at, true), unsigned);
                }
                _ => {}
            }
        }
        self.apply(op, &inputs, &[dtype; 2], DType::Bool)
    }

    /// `op` of `inputs`, each converted to its type. `self` must be among them.
    #[track_caller]
    pub(super) fn apply(
        &self,
        op: Op,
        inputs: &[Input],
        types: &[DType],
        result: DType,
    ) -> Result<Self> {
        let _blame = blame_caller();
        let (engine, shape) = meet(self, inputs)?;
        let mut arguments = SmallVec::new();
        for (input, &dtype) in inputs.iter().zip(types) {
            arguments.push(input.argument(engine, &shape, dtype)?);
        }
        Self::of_expr(engine, result, &shape, Expr::Apply(op, arguments))
    }
}
