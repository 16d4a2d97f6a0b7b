//! The bit functions on integers of 16 and 64 bits, in terms of those on 32, which are all that Vulkan has.

use naga::{BinaryOperator as B, MathFunction as M, Scalar, ScalarKind, Span, UnaryOperator};

use super::{Builder, Value};
use crate::shader::wgsl::refusal::Checked;
use crate::shader::wgsl::types::Shape;

/// Writes one call, whose first argument has `shape` and `scalar`.
pub(super) struct Expansion<'a, 'b> {
    pub builder: &'a mut Builder<'b>,
    pub shape: Shape,
    pub scalar: Scalar,
    pub span: Span,
}

impl Expansion<'_, '_> {
    pub fn call(&mut self, function: M, arguments: &[Value]) -> Checked<Value> {
        let (value, width) = (&arguments[0], self.width());
        let result = match (function, arguments) {
            (M::ExtractBits, [_, offset, count]) => self.extract(value, offset, count)?,
            (M::InsertBits, [_, new, offset, count]) => self.insert(value, new, offset, count)?,
            (M::CountOneBits, _) => self.count_ones(value)?,
            (M::ReverseBits, _) => self.reverse(value)?,
            (M::CountLeadingZeros, _) => {
                let (last, highest) = (self.builder.word(width - 1), self.highest(value)?);
                self.binary(B::Subtract, &last, &highest)?
            }
            (M::FirstLeadingBit, _) if self.scalar.kind == ScalarKind::Sint => {
                let sign = self.shift_by(B::ShiftRight, value, width - 1)?;
                let differing = self.binary(B::ExclusiveOr, value, &sign)?;
                self.highest(&differing)?
            }
            (M::FirstLeadingBit, _) => self.highest(value)?,
            _ => {
                let zero = self.constant(0)?;
                let negative = self.binary(B::Subtract, &zero, value)?;
                let lowest = self.binary(B::And, value, &negative)?;
                let (position, most) = (self.highest(&lowest)?, self.everywhere(width));
                match function {
                    M::FirstTrailingBit => position,
                    _ => self.built_in("min", &[position, most])?,
                }
            }
        };
        // A position of -1 has to stay all ones.
        let is_position = matches!(function, M::FirstLeadingBit | M::FirstTrailingBit);
        let result = if is_position {
            self.cast(&result, Scalar::I32)?
        } else {
            result
        };
        self.cast(&result, self.scalar)
    }

    fn width(&self) -> u32 {
        8 * u32::from(self.scalar.width)
    }

    fn unsigned(&self) -> Scalar {
        let kind = ScalarKind::Uint;
        Scalar {
            kind,
            ..self.scalar
        }
    }

    fn binary(&mut self, op: B, left: &Value, right: &Value) -> Checked<Value> {
        self.builder
            .binary(op, left.clone(), right.clone(), self.span)
    }

    fn cast(&mut self, value: &Value, to: Scalar) -> Checked<Value> {
        self.builder.cast(value, to, self.span)
    }

    fn built_in(&mut self, name: &str, arguments: &[Value]) -> Checked<Value> {
        let result = self.builder.numeric(name, arguments, self.span)?;
        result.map_or_else(|| self.builder.no_overload(name, arguments, self.span), Ok)
    }

    fn spread(&mut self, value: &Value) -> Value {
        match self.shape {
            Shape::Vector(size) => self.builder.splat(value, size, self.span),
            _ => value.clone(),
        }
    }

    fn everywhere(&mut self, word: u32) -> Value {
        let word = self.builder.word(word);
        self.spread(&word)
    }

    fn constant(&mut self, word: u32) -> Checked<Value> {
        let word = self.everywhere(word);
        self.cast(&word, self.scalar)
    }

    fn shift(&mut self, op: B, value: &Value, count: &Value) -> Checked<Value> {
        let count = self.spread(count);
        self.binary(op, value, &count)
    }

    fn shift_by(&mut self, op: B, value: &Value, count: u32) -> Checked<Value> {
        let count = self.builder.word(count);
        self.shift(op, value, &count)
    }

    /// The function `name` of the low word of `value`, and of its high word if it has one.
    fn of_words(&mut self, name: &str, value: &Value) -> Checked<(Value, Option<Value>)> {
        let bits = self.cast(value, self.unsigned())?;
        let high = (self.width() == 64).then(|| self.shift_by(B::ShiftRight, &bits, 32));
        let mut apply = |bits: Value| {
            let word = self.cast(&bits, Scalar::U32)?;
            self.built_in(name, &[word])
        };
        Ok((apply(bits)?, high.transpose()?.map(apply).transpose()?))
    }

    fn count_ones(&mut self, value: &Value) -> Checked<Value> {
        match self.of_words("countOneBits", value)? {
            (low, Some(high)) => self.binary(B::Add, &low, &high),
            (low, None) => Ok(low),
        }
    }

    /// The position of the highest one, as a `u32` that is all ones if there is none.
    fn highest(&mut self, value: &Value) -> Checked<Value> {
        let (low, high) = self.of_words("firstLeadingBit", value)?;
        let Some(high) = high else {
            return Ok(low);
        };
        let word = self.everywhere(32);
        let choices = [
            low,
            self.binary(B::Add, &high, &word)?,
            self.binary(B::Less, &high, &word)?,
        ];
        self.built_in("select", &choices)
    }

    fn reverse(&mut self, value: &Value) -> Checked<Value> {
        let (low, high) = self.of_words("reverseBits", value)?;
        let Some(high) = high else {
            return self.shift_by(B::ShiftRight, &low, 16);
        };
        let (low, high) = (
            self.cast(&low, Scalar::U64)?,
            self.cast(&high, Scalar::U64)?,
        );
        let low = self.shift_by(B::ShiftLeft, &low, 32)?;
        self.binary(B::InclusiveOr, &low, &high)
    }

    /// `value` with the field moved to its top, and then down to its bottom.
    fn extract(&mut self, value: &Value, offset: &Value, count: &Value) -> Checked<Value> {
        let [offset, count, spare] = self.field(offset, count)?;
        let above = self.binary(B::Subtract, &spare, &offset)?;
        let at_top = self.shift(B::ShiftLeft, value, &above)?;
        let field = self.shift(B::ShiftRight, &at_top, &spare)?;
        self.unless_empty(field, &count)
    }

    fn insert(
        &mut self,
        value: &Value,
        new: &Value,
        offset: &Value,
        count: &Value,
    ) -> Checked<Value> {
        let [offset, count, spare] = self.field(offset, count)?;
        let zero = self.everywhere(0);
        let zero = self.cast(&zero, self.unsigned())?;
        let ones = self
            .builder
            .unary(UnaryOperator::BitwiseNot, zero, self.span)?;
        let mask = self.shift(B::ShiftRight, &ones, &spare)?;
        let mask = self.shift(B::ShiftLeft, &mask, &offset)?;
        let mask = self.cast(&mask, self.scalar)?;
        let mask = self.unless_empty(mask, &count)?;
        let moved = self.shift(B::ShiftLeft, new, &offset)?;
        let changes = self.binary(B::ExclusiveOr, value, &moved)?;
        let changes = self.binary(B::And, &changes, &mask)?;
        self.binary(B::ExclusiveOr, value, &changes)
    }

    /// A field's offset and length, cut to fit, and the bits that are not in it. They are left to run time,
    /// since an empty field makes a shift that would be an error in a constant.
    fn field(&mut self, offset: &Value, count: &Value) -> Checked<[Value; 3]> {
        let width = self.builder.word(self.width());
        let width = Value::computed(width.ty, self.builder.code(&width, self.span));
        let offset = self.built_in("min", &[offset.clone(), width.clone()])?;
        let room = self.binary(B::Subtract, &width, &offset)?;
        let count = self.built_in("min", &[count.clone(), room])?;
        let spare = self.binary(B::Subtract, &width, &count)?;
        Ok([offset, count, spare])
    }

    fn unless_empty(&mut self, value: Value, count: &Value) -> Checked<Value> {
        let none = self.builder.word(0);
        let choices = [
            value,
            self.constant(0)?,
            self.binary(B::Equal, count, &none)?,
        ];
        self.built_in("select", &choices)
    }
}
