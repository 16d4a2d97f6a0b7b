//! The value of an operation on constants.

use half::f16;

use super::{Binary, Compare, Fusion, Operand, Operation, Type, Unary};

impl Operation {
    /// The result, if the operands are constants and every device would compute the same.
    pub fn evaluate(self) -> Option<u64> {
        let known = |operand| match operand {
            Operand::Constant(bits) => Some(bits),
            Operand::Register(_) => None,
        };
        match self {
            Self::Copy(a) => known(a),
            Self::Unary(op, ty, a) => unary(op, ty, known(a)?),
            Self::Binary(op, ty, a, b) if ty.is_float() => {
                float_binary(op, ty, known(a)?, known(b)?)
            }
            Self::Binary(op, ty, a, b) => integer_binary(op, ty, known(a)?, known(b)?),
            Self::Compare(op, ty, a, b) => Some(compare(op, ty, known(a)?, known(b)?).into()),
            Self::MultiplyAdd(Fusion::Allowed, ..) | Self::Input(_) | Self::Select { .. } => None,
            Self::MultiplyAdd(_, ty, operands) => {
                let [a, b, c] = operands.map(|it| known(it).map(|bits| ty.float(bits)));
                Some(ty.float_bits(match ty {
                    Type::F32 => (a? as f32).mul_add(b? as f32, c? as f32).into(),
                    _ => a?.mul_add(b?, c?),
                }))
            }
            Self::Convert { from, to, value } => Some(convert(from, to, known(value)?)),
        }
    }
}

impl Type {
    /// The value of a constant of this float type.
    pub fn float(self, bits: u64) -> f64 {
        match self {
            Self::F32 => f32::from_bits(bits as u32).into(),
            _ => f64::from_bits(bits),
        }
    }

    /// The constant of this float type that is nearest to `value`.
    pub fn float_bits(self, value: f64) -> u64 {
        match self {
            _ if value.is_nan() => self.ones() >> 1,
            Self::F32 => (value as f32).to_bits().into(),
            _ => value.to_bits(),
        }
    }

    /// The value of a constant of this integer type.
    pub fn integer(self, bits: u64) -> i128 {
        match self {
            Self::I32 => (bits as i32).into(),
            Self::I64 => (bits as i64).into(),
            _ => bits.into(),
        }
    }

    /// The least and the greatest value of this integer type.
    pub fn range(self) -> (i128, i128) {
        let greatest = i128::from(self.ones());
        match self.is_signed_integer() {
            true => (-greatest / 2 - 1, greatest / 2),
            false => (0, greatest),
        }
    }
}

fn unary(op: Unary, ty: Type, bits: u64) -> Option<u64> {
    let float = |function: fn(f64) -> f64| ty.float_bits(function(ty.float(bits)));
    let magnitude = ty.ones() >> 1;
    Some(match op {
        Unary::Not => bits ^ ty.ones(),
        Unary::Negate => bits ^ (magnitude + 1),
        Unary::Abs => bits & magnitude,
        Unary::Floor => float(f64::floor),
        Unary::Ceil => float(f64::ceil),
        Unary::Trunc => float(f64::trunc),
        Unary::Round => float(f64::round_ties_even),
        Unary::Sqrt => float(f64::sqrt),
        Unary::InverseSqrt | Unary::Exp2 | Unary::Log2 | Unary::Approximate { .. } => return None,
        Unary::CountOnes => bits.count_ones().into(),
        Unary::LeadingZeros => (bits as u32).leading_zeros().into(),
        Unary::ReverseBits => (bits as u32).reverse_bits().into(),
        Unary::ToHalf => match f32::from_bits(bits as u32) {
            value if value.is_nan() => 0x7fff,
            value => f16::from_f32(value).to_bits().into(),
        },
        Unary::FromHalf => Type::F32.float_bits(f16::from_bits(bits as u16).to_f64()),
    })
}

/// An `f64` has over twice the digits of an `f32`, so rounding twice gives what rounding once would.
fn float_binary(op: Binary, ty: Type, a: u64, b: u64) -> Option<u64> {
    let (a, b) = (ty.float(a), ty.float(b));
    Some(ty.float_bits(match op {
        Binary::Add => a + b,
        Binary::Subtract => a - b,
        Binary::Multiply => a * b,
        Binary::Divide => a / b,
        Binary::Min | Binary::Max if a.is_nan() || b.is_nan() => a.min(b),
        Binary::Min => std::cmp::min_by(a, b, f64::total_cmp),
        Binary::Max => std::cmp::max_by(a, b, f64::total_cmp),
        _ => return None,
    }))
}

fn integer_binary(op: Binary, ty: Type, a: u64, b: u64) -> Option<u64> {
    let (a, b) = (ty.integer(a), ty.integer(b));
    let result = match op {
        Binary::Add => a + b,
        Binary::Subtract => a - b,
        Binary::Multiply => a.wrapping_mul(b),
        Binary::MultiplyHigh => (a * b) >> 32,
        Binary::Divide => a.checked_div(b)?,
        Binary::Remainder => a.checked_rem(b)?,
        Binary::Min => a.min(b),
        Binary::Max => a.max(b),
        Binary::And => a & b,
        Binary::Or => a | b,
        Binary::Xor => a ^ b,
        Binary::ShiftLeft => a << (b & 63),
        Binary::ShiftRight => a >> (b & 63),
    };
    Some(result as u64 & ty.ones())
}

fn compare(op: Compare, ty: Type, a: u64, b: u64) -> bool {
    let order = match ty.is_float() {
        true => ty.float(a).partial_cmp(&ty.float(b)),
        false => ty.integer(a).partial_cmp(&ty.integer(b)),
    };
    order.map_or(op == Compare::NotEqual, |order| match op {
        Compare::Equal => order.is_eq(),
        Compare::NotEqual => order.is_ne(),
        Compare::Less => order.is_lt(),
        Compare::LessEqual => order.is_le(),
    })
}

fn convert(from: Type, to: Type, bits: u64) -> u64 {
    match (from.is_float(), to) {
        (true, Type::F32 | Type::F64) => to.float_bits(from.float(bits)),
        (true, _) => {
            let (least, greatest) = to.range();
            (from.float(bits) as i128).clamp(least, greatest) as u64 & to.ones()
        }
        (false, Type::F32) => (from.integer(bits) as f32).to_bits().into(),
        (false, Type::F64) => (from.integer(bits) as f64).to_bits(),
        (false, _) => from.integer(bits) as u64 & to.ones(),
    }
}
