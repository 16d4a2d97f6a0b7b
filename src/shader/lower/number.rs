//! A scalar in the kernel being built. Arithmetic on it adds the statements that compute the result.

use std::ops;

use super::code::Code;
use crate::shader::ir::{
    Binary, Compare, Fusion, Input, Operand, Operation, Register, Type, Unary, Width,
};

#[derive(Clone, Copy)]
pub(in crate::shader) struct Number<'a> {
    pub code: &'a Code,
    pub ty: Type,
    pub operand: Operand,
}

/// An operation's other operand: a number, or a literal that takes the first operand's type.
pub(in crate::shader) trait Other<'a>: Copy {
    fn beside(self, first: Number<'a>) -> Number<'a>;
}

impl<'a> Other<'a> for Number<'a> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'a> Other<'a> for f64 {
    fn beside(self, first: Number<'a>) -> Number<'a> {
        first.code.constant(first.ty, first.ty.float_bits(self))
    }
}

impl<'a> Other<'a> for i64 {
    fn beside(self, first: Number<'a>) -> Number<'a> {
        match first.ty.is_float() {
            true => (self as f64).beside(first),
            false => first.code.constant(first.ty, self as u64),
        }
    }
}

impl Code {
    pub fn number(&self, ty: Type, operand: Operand) -> Number<'_> {
        let code = self;
        Number { code, ty, operand }
    }

    pub fn constant(&self, ty: Type, bits: u64) -> Number<'_> {
        self.number(ty, Operand::Constant(bits & ty.ones()))
    }

    pub fn word(&self, value: u32) -> Number<'_> {
        self.constant(Type::U32, value.into())
    }

    pub fn input(&self, input: Input) -> Number<'_> {
        self.compute(Type::U32, Operation::Input(input))
    }
}

impl<'a> Number<'a> {
    pub fn constant(self) -> Option<u64> {
        match self.operand {
            Operand::Constant(bits) => Some(bits),
            Operand::Register(_) => None,
        }
    }

    pub fn register(self) -> Option<Register> {
        match self.operand {
            Operand::Register(register) => Some(register),
            Operand::Constant(_) => None,
        }
    }

    pub fn definition(self) -> Option<Operation> {
        self.code.definition(self.register()?)
    }

    pub fn is_subgroup_size(self) -> bool {
        self.definition() == Some(Operation::Input(Input::SubgroupSize))
    }

    /// `value`, with this number's type.
    pub fn like(self, value: impl Other<'a>) -> Self {
        value.beside(self)
    }

    /// Another operand of this number's type.
    pub fn sibling(self, operand: Operand) -> Self {
        Self { operand, ..self }
    }

    /// The same bits, read as another type of their width.
    pub fn read_as(self, ty: Type) -> Self {
        Self { ty, ..self }
    }

    pub fn bits(self) -> Self {
        self.read_as(self.ty.width().unsigned())
    }

    /// Rust's `as`. A number is true unless it is zero.
    pub fn convert(self, to: Type) -> Self {
        let (from, value) = (self.ty, self.operand);
        let zero = self.code.constant(to, 0);
        match (from, to) {
            _ if from == to => self,
            (Type::Bool, _) => self.select(zero.like(1), zero),
            (_, Type::Bool) => self.differs(0),
            _ if from.width() == to.width() && !from.is_float() && !to.is_float() => {
                self.read_as(to)
            }
            _ => (self.code).compute(to, Operation::Convert { from, to, value }),
        }
    }

    pub fn unary(self, op: Unary) -> Self {
        if let (Unary::Not | Unary::Negate, Some(Operation::Unary(inner, _, original))) =
            (op, self.definition())
            && inner == op
        {
            return self.sibling(original);
        }
        let (from, to) = match op {
            Unary::Not => (self.bits().ty, self.ty),
            Unary::ToHalf => (Type::F32, Type::U32),
            Unary::FromHalf => (Type::U32, Type::F32),
            Unary::CountOnes | Unary::LeadingZeros | Unary::ReverseBits => (Type::U32, self.ty),
            _ => (self.ty, self.ty),
        };
        (self.code).compute(to, Operation::Unary(op, from, self.operand))
    }

    pub fn binary(self, op: Binary, other: impl Other<'a>) -> Self {
        use Binary::{Add, And, Max, Min, Multiply, Or, Xor};
        let (mut a, mut b) = (self, other.beside(self));
        // One order for the operands, with a constant last, lets equal results be found.
        if matches!(op, Add | Multiply | Min | Max | And | Or | Xor) && a.operand > b.operand {
            (a.operand, b.operand) = (b.operand, a.operand);
        }
        let simpler = (!a.ty.is_float()).then(|| a.simplify_integer(op, b));
        simpler.flatten().unwrap_or_else(|| {
            let operation = Operation::Binary(op, a.ty, a.operand, b.operand);
            self.code.compute(self.ty, operation)
        })
    }

    fn simplify_integer(self, op: Binary, other: Self) -> Option<Self> {
        use Binary::*;
        if other.is_subgroup_size() && self.ty == Type::U32 {
            // It is a power of two.
            match op {
                Divide => return Some(self >> (other - 1).unary(Unary::CountOnes)),
                Remainder => return Some(self & (other - 1)),
                _ => {}
            }
        }
        let (constant, ones) = (other.constant()?, self.ty.ones());
        let unsigned_power = !self.ty.is_signed_integer() && constant.is_power_of_two();
        Some(match (op, constant) {
            (Add | Subtract | Or | Xor | ShiftLeft | ShiftRight, 0) | (Multiply | Divide, 1) => {
                self
            }
            (Multiply | And, 0) => self.like(0),
            (And, _) if constant == ones => self,
            (Or, _) if constant == ones => other,
            (Xor, _) if constant == ones => !self,
            (Divide, _) if unsigned_power => self >> i64::from(constant.ilog2()),
            (Remainder, _) if unsigned_power => self & (other - 1),
            (Divide, 2..) if self.ty.width() == Width::Bits32 => self.quotient(other)?,
            (Remainder, 1..) if self.ty.width() == Width::Bits32 => self - self / other * other,
            (Subtract, _) => self + constant.wrapping_neg() as i64,
            (Add, _) => match self.definition()? {
                Operation::Binary(Add, ty, base, earlier @ Operand::Constant(_))
                    if !ty.is_float() =>
                {
                    self.sibling(base) + (self.sibling(earlier) + other)
                }
                _ => return None,
            },
            _ => return None,
        })
    }

    /// Divides 32 bits by a constant with a multiplication (Granlund and Montgomery), as the driver does not.
    fn quotient(self, divisor: Self) -> Option<Self> {
        if self.ty == Type::I32 {
            let magnitude = (self.abs().bits() / divisor.abs().bits()).read_as(Type::I32);
            return Some((self ^ divisor).below(0).select(-magnitude, magnitude));
        }
        let divisor = divisor.constant()?;
        let shift = i64::from(divisor.ilog2());
        let reciprocal = |shift: i64| (1u128 << (32 + shift)).div_ceil(divisor.into()) as u64;
        let times = |factor: u64| self.binary(Binary::MultiplyHigh, factor as i64);
        if reciprocal(shift) * divisor - (1 << (32 + shift)) <= 1 << shift {
            return Some(times(reciprocal(shift)) >> shift);
        }
        // The factor needs 33 bits. The top one is added apart, without overflow.
        let low = times(reciprocal(shift + 1));
        Some((((self - low) >> 1) + low) >> shift)
    }

    pub fn min(self, other: impl Other<'a>) -> Self {
        self.binary(Binary::Min, other)
    }

    pub fn max(self, other: impl Other<'a>) -> Self {
        self.binary(Binary::Max, other)
    }

    pub fn clamp(self, low: impl Other<'a>, high: impl Other<'a>) -> Self {
        self.max(low).min(high)
    }

    pub fn abs(self) -> Self {
        match self.ty {
            Type::F32 | Type::F64 => self.unary(Unary::Abs),
            // Read as unsigned, the negative one of the two is the greater.
            Type::I32 | Type::I64 => self.bits().min((-self).bits()).read_as(self.ty),
            _ => self,
        }
    }

    pub fn sqrt(self) -> Self {
        self.unary(Unary::Sqrt)
    }

    /// `self * factor + addend`, rounded once.
    pub fn fused(self, factor: impl Other<'a>, addend: impl Other<'a>) -> Self {
        self.multiply_add(Fusion::Needed, factor.beside(self), addend.beside(self))
    }

    pub fn multiply_add(self, fusion: Fusion, factor: Self, addend: Self) -> Self {
        let operands = [self, factor, addend].map(|it| it.operand);
        (self.code).compute(self.ty, Operation::MultiplyAdd(fusion, self.ty, operands))
    }

    /// The factors of a product that may be contracted into a sum.
    fn factors(self) -> Option<(Self, Self)> {
        match self.definition()? {
            Operation::Binary(Binary::Multiply, ty, a, b)
                if ty == self.ty && ty.is_float() && !self.code.strict =>
            {
                Some((self.sibling(a), self.sibling(b)))
            }
            _ => None,
        }
    }

    /// The source's `+`. Unlike the operator, it takes in a product where the kernel is not strict.
    pub fn plus(self, other: Self) -> Self {
        if let Some(varied) = super::liberties::sum(self, other, false) {
            return varied;
        }
        match (self.factors(), other.factors()) {
            (_, Some((a, b))) => a.multiply_add(Fusion::Allowed, b, self),
            (Some((a, b)), _) => a.multiply_add(Fusion::Allowed, b, other),
            _ => self + other,
        }
    }

    /// As [`plus`](Self::plus), for `-`.
    pub fn minus(self, other: Self) -> Self {
        if let Some(varied) = super::liberties::sum(self, other, true) {
            return varied;
        }
        match (self.factors(), other.factors()) {
            (Some((a, b)), _) => a.multiply_add(Fusion::Allowed, b, -other),
            (_, Some((a, b))) => a.multiply_add(Fusion::Allowed, -b, self),
            _ => self - other,
        }
    }

    fn compare(self, op: Compare, other: Self) -> Self {
        match (self.ty, op) {
            (Type::Bool, Compare::Equal) => !(self ^ other),
            (Type::Bool, _) => self ^ other,
            _ => {
                let operation = Operation::Compare(op, self.ty, self.operand, other.operand);
                self.code.compute(Type::Bool, operation)
            }
        }
    }

    pub fn equals(self, other: impl Other<'a>) -> Self {
        self.compare(Compare::Equal, other.beside(self))
    }

    pub fn differs(self, other: impl Other<'a>) -> Self {
        self.compare(Compare::NotEqual, other.beside(self))
    }

    pub fn below(self, other: impl Other<'a>) -> Self {
        self.compare(Compare::Less, other.beside(self))
    }

    pub fn at_most(self, other: impl Other<'a>) -> Self {
        self.compare(Compare::LessEqual, other.beside(self))
    }

    pub fn above(self, other: impl Other<'a>) -> Self {
        other.beside(self).below(self)
    }

    pub fn at_least(self, other: impl Other<'a>) -> Self {
        other.beside(self).at_most(self)
    }

    /// `accept` if this condition holds, and otherwise `reject`.
    pub fn select(self, accept: Self, reject: impl Other<'a>) -> Self {
        let reject = reject.beside(accept);
        match self.constant() {
            Some(0) => reject,
            Some(_) => accept,
            None if accept.operand == reject.operand => accept,
            None if accept.ty == Type::Bool => match (accept.constant(), reject.constant()) {
                (Some(1), _) => self | reject,
                (_, Some(1)) => !self | accept,
                _ => (self & accept) | (!self & reject),
            },
            None => {
                let operation = Operation::Select {
                    condition: self.operand,
                    accept: accept.operand,
                    reject: reject.operand,
                };
                self.code.compute(accept.ty, operation)
            }
        }
    }
}

macro_rules! binary_operators {
    ($($operator:ident $method:ident $op:ident,)*) => {$(
        impl<'a, T: Other<'a>> ops::$operator<T> for Number<'a> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(Binary::$op, other)
            }
        }
    )*};
}

binary_operators! {
    Add add Add,
    Sub sub Subtract,
    Mul mul Multiply,
    Div div Divide,
    BitAnd bitand And,
    BitOr bitor Or,
    BitXor bitxor Xor,
    Shl shl ShiftLeft,
    Shr shr ShiftRight,
}

impl ops::Neg for Number<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        match self.ty.is_float() {
            true => self.unary(Unary::Negate),
            false => self.like(0) - self,
        }
    }
}

impl ops::Not for Number<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.unary(Unary::Not)
    }
}
