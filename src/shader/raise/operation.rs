//! The expressions for each [`Operation`]. What WGSL defines more loosely than the IR comes from the library.

use naga::{BinaryOperator, Expression, MathFunction, UnaryOperator};

use super::{Value, Writer};
use crate::shader::ir::{
    Approximation, Binary, Compare, Operand, Operation, Register, Type, Unary, Width,
};

/// The float arithmetic that a device does itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    MultiplyAdd,
    Divide,
    Sqrt,
}

impl Arithmetic {
    pub fn of(operation: Operation) -> Option<(Self, Type)> {
        let (op, ty) = match operation {
            Operation::Binary(Binary::Add, ty, ..) => (Self::Add, ty),
            Operation::Binary(Binary::Subtract, ty, ..) => (Self::Subtract, ty),
            Operation::Binary(Binary::Multiply, ty, ..) => (Self::Multiply, ty),
            Operation::Binary(Binary::Divide, ty, ..) => (Self::Divide, ty),
            Operation::MultiplyAdd(_, ty, _) => (Self::MultiplyAdd, ty),
            Operation::Unary(Unary::Sqrt, ty, _) => (Self::Sqrt, ty),
            _ => return None,
        };
        ty.is_float().then_some((op, ty))
    }
}

/// Each operand with its width, where the result has `width`.
pub(super) fn operands(operation: Operation, width: Width) -> Vec<(Operand, Width)> {
    match operation {
        Operation::Input(_) => vec![],
        Operation::Copy(a) => vec![(a, width)],
        Operation::Unary(_, ty, a)
        | Operation::Convert {
            from: ty, value: a, ..
        } => vec![(a, ty.width())],
        Operation::Binary(Binary::ShiftLeft | Binary::ShiftRight, ty, a, b) => {
            vec![(a, ty.width()), (b, Width::Bits32)]
        }
        Operation::Binary(_, ty, a, b) | Operation::Compare(_, ty, a, b) => {
            vec![(a, ty.width()), (b, ty.width())]
        }
        Operation::MultiplyAdd(_, ty, all) => all.map(|it| (it, ty.width())).into(),
        Operation::Select {
            condition,
            accept,
            reject,
        } => {
            vec![(condition, Width::Bool), (accept, width), (reject, width)]
        }
    }
}

/// For an operation that naga has an operator for.
fn operator(op: Binary) -> BinaryOperator {
    match op {
        Binary::Add => BinaryOperator::Add,
        Binary::Subtract => BinaryOperator::Subtract,
        Binary::Multiply => BinaryOperator::Multiply,
        Binary::And => BinaryOperator::And,
        Binary::Or => BinaryOperator::InclusiveOr,
        Binary::Xor => BinaryOperator::ExclusiveOr,
        Binary::ShiftLeft => BinaryOperator::ShiftLeft,
        Binary::ShiftRight => BinaryOperator::ShiftRight,
        _ => BinaryOperator::Divide,
    }
}

impl Writer<'_> {
    pub(super) fn assign(&mut self, result: Register, operation: Operation) {
        let operands = operands(operation, self.width(result)).into_iter();
        let values: Vec<_> = operands
            .map(|(it, width)| self.operand(it, width))
            .collect();
        let value = self.operation(operation, &values);
        self.write(result, value);
    }

    /// `values` stand for the [`operands`].
    pub(super) fn operation(&mut self, operation: Operation, values: &[Value]) -> Value {
        if let Some((op, ty)) = Arithmetic::of(operation) {
            if self.kernel.strict_float || self.target.hardware(ty).is_none() {
                return self.strict_alone(operation, ty, values);
            }
            let floats: Vec<_> = values.iter().map(|&it| self.typed(ty, it)).collect();
            let result = self.arithmetic(op, &floats);
            return self.bits(ty, result);
        }
        match operation {
            Operation::Input(input) => self.input(input),
            Operation::Unary(op, ty, _) => self.unary(op, ty, values[0]),
            Operation::Binary(op, ty, ..) => self.binary(op, ty, values[0], values[1]),
            Operation::Compare(op, ty, ..) => self.compare(op, ty, values[0], values[1]),
            Operation::Select { .. } => self.code.select(values[0], values[1], values[2]),
            Operation::Convert { from, to, .. } => self.convert(from, to, values[0]),
            Operation::Copy(_) | Operation::MultiplyAdd(..) => values[0],
        }
    }

    /// The device's own instruction, on typed values.
    pub(super) fn arithmetic(&mut self, op: Arithmetic, floats: &[Value]) -> Value {
        let op = match op {
            Arithmetic::Add => BinaryOperator::Add,
            Arithmetic::Subtract => BinaryOperator::Subtract,
            Arithmetic::Multiply => BinaryOperator::Multiply,
            Arithmetic::Divide => BinaryOperator::Divide,
            Arithmetic::MultiplyAdd => return self.math(MathFunction::Fma, floats),
            Arithmetic::Sqrt => return self.math(MathFunction::Sqrt, floats),
        };
        self.code.binary(op, floats[0], floats[1])
    }

    fn typed_math(&mut self, fun: MathFunction, ty: Type, arguments: &[Value]) -> Value {
        let arguments: Vec<_> = arguments.iter().map(|&it| self.typed(ty, it)).collect();
        let result = self.math(fun, &arguments);
        self.bits(ty, result)
    }

    fn unary(&mut self, op: Unary, ty: Type, a: Value) -> Value {
        let magnitude = ty.ones() >> 1;
        let function = match op {
            Unary::Not if ty == Type::Bool => return self.not(a),
            Unary::Not => {
                let op = UnaryOperator::BitwiseNot;
                return self.code.value(Expression::Unary { op, expr: a });
            }
            Unary::Negate => {
                let sign = self.float_constant(ty, magnitude + 1);
                return self.code.binary(BinaryOperator::ExclusiveOr, a, sign);
            }
            Unary::Abs => {
                let rest = self.float_constant(ty, magnitude);
                return self.code.binary(BinaryOperator::And, a, rest);
            }
            Unary::Floor => return self.call_for(ty, "floor", &[a]),
            Unary::Ceil => return self.call_for(ty, "ceil", &[a]),
            Unary::Trunc => return self.call_for(ty, "trunc", &[a]),
            Unary::Round => return self.call_for(ty, "round", &[a]),
            Unary::ToHalf => return self.call("to_half", &[a]),
            Unary::FromHalf => return self.call("from_half", &[a]),
            Unary::Approximate { function, .. } => match function {
                Approximation::Reciprocal | Approximation::InverseSqrt if ty == Type::F64 => {
                    let (one, unnamed) = (
                        self.constant(Width::Bits64, 1f64.to_bits()),
                        Operand::Constant(0),
                    );
                    let divisor = match function {
                        Approximation::Reciprocal => a,
                        _ => self.operation(Operation::Unary(Unary::Sqrt, ty, unnamed), &[a]),
                    };
                    return self.binary(Binary::Divide, ty, one, divisor);
                }
                Approximation::Reciprocal => {
                    let floats = [self.word(1f32.to_bits()), a].map(|it| self.typed(ty, it));
                    let quotient = self.arithmetic(Arithmetic::Divide, &floats);
                    return self.bits(ty, quotient);
                }
                Approximation::Sqrt => MathFunction::Sqrt,
                Approximation::InverseSqrt => MathFunction::InverseSqrt,
                Approximation::Exp2 => MathFunction::Exp2,
                Approximation::Log2 => MathFunction::Log2,
                Approximation::Sin => MathFunction::Sin,
                Approximation::Cos => MathFunction::Cos,
            },
            Unary::Sqrt => MathFunction::Sqrt,
            Unary::InverseSqrt => MathFunction::InverseSqrt,
            Unary::Exp2 => MathFunction::Exp2,
            Unary::Log2 => MathFunction::Log2,
            Unary::CountOnes => MathFunction::CountOneBits,
            Unary::LeadingZeros => MathFunction::CountLeadingZeros,
            Unary::ReverseBits => MathFunction::ReverseBits,
        };
        self.typed_math(function, ty, &[a])
    }

    pub(super) fn binary(&mut self, op: Binary, ty: Type, a: Value, b: Value) -> Value {
        use Binary::*;
        let unnamed = Operand::Constant(0);
        let function = match (op, ty) {
            (Min, Type::F32 | Type::F64) => "float_min",
            (Max, Type::F32 | Type::F64) => "float_max",
            (_, Type::F32 | Type::F64) => {
                return self.operation(Operation::Binary(op, ty, unnamed, unnamed), &[a, b]);
            }
            (Xor, Type::Bool) => return self.code.binary(BinaryOperator::NotEqual, a, b),
            (And | Or | Xor, _)
            | (Add | Subtract | Multiply | ShiftLeft, Type::U32 | Type::I32) => {
                return self.code.binary(operator(op), a, b);
            }
            (Divide | ShiftRight, Type::U32 | Type::I32 | Type::Bool) => {
                let a = self.typed(ty, a);
                let b = if op == Divide { self.typed(ty, b) } else { b };
                let result = self.code.binary(operator(op), a, b);
                return self.bits(ty, result);
            }
            (Remainder, _) => {
                let quotient = self.binary(Divide, ty, a, b);
                let whole = self.binary(Multiply, ty, quotient, b);
                return self.binary(Subtract, ty, a, whole);
            }
            (Min, Type::U32 | Type::I32) => return self.typed_math(MathFunction::Min, ty, &[a, b]),
            (Max, Type::U32 | Type::I32) => return self.typed_math(MathFunction::Max, ty, &[a, b]),
            (Min | Max, _) => {
                let ascends = self.compare(Compare::Less, ty, a, b);
                let (accept, reject) = if op == Min { (a, b) } else { (b, a) };
                return self.code.select(ascends, accept, reject);
            }
            (MultiplyHigh, _) => "multiply_high",
            (Add, _) => "add",
            (Subtract, _) => "subtract",
            (Multiply, _) => "multiply",
            (Divide, Type::I64) => "divide_signed",
            (Divide, _) => "divide",
            (ShiftLeft, _) => "left",
            (ShiftRight, Type::I64) => "right_signed",
            (ShiftRight, _) => "right",
        };
        self.call_for(ty, function, &[a, b])
    }

    pub(super) fn compare(&mut self, op: Compare, ty: Type, a: Value, b: Value) -> Value {
        use Compare::*;
        let function = match (op, ty) {
            // naga's own `!=` does not hold for a NaN.
            (NotEqual, _) => {
                let is_equal = self.compare(Equal, ty, a, b);
                return self.not(is_equal);
            }
            (Equal, Type::F32 | Type::F64) => "float_equal",
            (Less, Type::F32 | Type::F64) => "float_less",
            (LessEqual, Type::F32 | Type::F64) => "float_less_equal",
            (Equal, Type::U64 | Type::I64) => "equal",
            (Equal, _) => return self.code.binary(BinaryOperator::Equal, a, b),
            (LessEqual, _) => {
                let descends = self.compare(Less, ty, b, a);
                return self.not(descends);
            }
            (Less, Type::U64) => "less",
            (Less, Type::I64) => "less_signed",
            (Less, _) => {
                let [a, b] = [a, b].map(|it| self.typed(ty, it));
                return self.code.binary(BinaryOperator::Less, a, b);
            }
        };
        self.call_for(ty, function, &[a, b])
    }

    pub(super) fn convert(&mut self, from: Type, to: Type, value: Value) -> Value {
        use Type::*;
        let function = match (from, to) {
            (F32, F64) => "widen_float",
            (F64, F32) => "narrow_float",
            (U32, F32) => "from_unsigned_32",
            (I32, F32) => "from_signed_32",
            (U64, F32) => "narrow_unsigned",
            (I64, F32) => "narrow_signed",
            (U64, F64) => "from_unsigned_64",
            (I64, F64) => "from_signed_64",
            (F32, U32) => "to_unsigned_32",
            (F32, I32) => "to_signed_32",
            (F64, U64) => "to_unsigned_64",
            (F64, I64) => "to_signed_64",
            (U32 | I32, F64) | (F32, U64 | I64) => {
                let between = if from == F32 { F64 } else { I64 };
                let wide = self.convert(from, between, value);
                return self.convert(between, to, wide);
            }
            (F64, U32 | I32) => {
                let (least, greatest) = to.range();
                let mut wide = self.convert(F64, I64, value);
                for (op, bound) in [(Binary::Max, least), (Binary::Min, greatest)] {
                    let bound = self.constant(Width::Bits64, bound as u64);
                    wide = self.binary(op, I64, wide, bound);
                }
                return self.convert(I64, to, wide);
            }
            (U64 | I64, U32 | I32) => return self.code.element(value, 0),
            (U32, U64 | I64) => "word_64",
            (I32, U64 | I64) => "signed_word_64",
            _ => return value,
        };
        self.call(function, &[value])
    }
}
