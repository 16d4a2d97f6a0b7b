//! The built-in functions that work on the bits of constants.

use half::f16;
use naga::{MathFunction as M, Scalar, ScalarKind};

use super::{Constant, Evaluated, float, is_float, width, wrapped, zip};

fn mask(bits: u32) -> u128 {
    (1 << bits) - 1
}

fn to_bits(scalar: Scalar, value: &Constant) -> u128 {
    match scalar {
        Scalar::F16 => f16::from_f64(value.float()).to_bits().into(),
        Scalar::F32 => (value.float() as f32).to_bits().into(),
        Scalar::F64 => value.float().to_bits().into(),
        _ => value.int() as u128 & mask(width(scalar)),
    }
}

fn from_bits(scalar: Scalar, bits: u128) -> Evaluated {
    match scalar {
        Scalar::F16 => float(scalar, f16::from_bits(bits as u16).into()),
        Scalar::F32 => float(scalar, f32::from_bits(bits as u32).into()),
        _ if is_float(scalar) => float(scalar, f64::from_bits(bits as u64)),
        _ => wrapped(scalar, bits as i128),
    }
}

pub fn bitcast(value: &Constant, from: Scalar, to: Scalar) -> Evaluated {
    let bytes_of = |it| {
        to_bits(from, it)
            .to_le_bytes()
            .into_iter()
            .take(from.width.into())
    };
    let bytes: Vec<u8> = value.parts().iter().flat_map(bytes_of).collect();
    let join = |bytes: &[u8]| (bytes.iter().rev()).fold(0, |bits, &it| bits << 8 | u128::from(it));
    match bytes.len() == usize::from(to.width) {
        true => from_bits(to, join(&bytes)),
        false => (bytes
            .chunks(to.width.into())
            .map(|it| from_bits(to, join(it))))
        .collect(),
    }
}

/// `None` if `function` is not one of these.
pub(super) fn call(function: M, scalar: Scalar, arguments: &[&Constant]) -> Option<Evaluated> {
    let (first, bits) = (arguments[0], width(scalar));
    let count =
        |of: &dyn Fn(u128) -> i128| zip([first], &|[it]| wrapped(scalar, of(to_bits(scalar, it))));
    let highest = |it: u128| it.checked_ilog2().map_or(-1, i128::from);
    let normalised = |least: f64, scale: f64| {
        pack(first, |it| {
            Ok((0.5 + scale * it.float().clamp(least, 1.0)).floor() as i128)
        })
    };
    let fractions = |bits, is_signed, scale: f64| {
        let parts = unpack(first, bits, is_signed);
        (parts.map(|it| float(Scalar::F32, (it as f64 / scale).max(-1.0)))).collect()
    };
    Some(match function {
        M::CountOneBits => count(&|it| it.count_ones().into()),
        M::CountLeadingZeros => count(&|it| i128::from(bits) - 1 - highest(it)),
        M::CountTrailingZeros => count(&|it| it.trailing_zeros().min(bits).into()),
        M::ReverseBits => count(&|it| (it.reverse_bits() >> (128 - bits)) as i128),
        M::FirstTrailingBit => count(&|it| highest(it & it.wrapping_neg())),
        M::FirstLeadingBit => count(&|it| match scalar.kind == ScalarKind::Sint
            && it >> (bits - 1) == 1
        {
            true => highest(it ^ mask(bits)),
            false => highest(it),
        }),
        M::ExtractBits | M::InsertBits => field(scalar, arguments),

        M::Pack4x8snorm => normalised(-1.0, 127.0),
        M::Pack4x8unorm => normalised(0.0, 255.0),
        M::Pack2x16snorm => normalised(-1.0, 32767.0),
        M::Pack2x16unorm => normalised(0.0, 65535.0),
        M::Pack2x16float => pack(first, |it| {
            Ok(to_bits(Scalar::F16, &float(Scalar::F16, it.float())?) as i128)
        }),
        M::Pack4xI8 | M::Pack4xU8 => pack(first, |it| Ok(it.int())),
        M::Pack4xI8Clamp => pack(first, |it| Ok(it.int().clamp(-128, 127))),
        M::Pack4xU8Clamp => pack(first, |it| Ok(it.int().min(255))),

        M::Unpack4x8snorm => fractions(8, true, 127.0),
        M::Unpack4x8unorm => fractions(8, false, 255.0),
        M::Unpack2x16snorm => fractions(16, true, 32767.0),
        M::Unpack2x16unorm => fractions(16, false, 65535.0),
        M::Unpack2x16float => bitcast(first, Scalar::U32, Scalar::F16),
        M::Unpack4xI8 | M::Unpack4xU8 => {
            let bytes = unpack(first, 8, function == M::Unpack4xI8);
            Ok(bytes.map(Constant::Int).collect())
        }
        M::Dot4I8Packed | M::Dot4U8Packed => {
            let bytes = |it| unpack(it, 8, function == M::Dot4I8Packed);
            let products = bytes(first).zip(bytes(arguments[1])).map(|(a, b)| a * b);
            Ok(Constant::Int(products.sum()))
        }
        _ => return None,
    })
}

/// `extractBits`, or with one more argument `insertBits`.
fn field(scalar: Scalar, arguments: &[&Constant]) -> Evaluated {
    let [offset, count] = [2, 1].map(|back| arguments[arguments.len() - back].int());
    if offset + count > width(scalar).into() {
        return Err(format!(
            "{count} bits from bit {offset} are more than the value has"
        ));
    }
    let (offset, count) = (offset as u32, count as u32);
    if let [value, new, _, _] = *arguments {
        let mask = (mask(count) << offset) as i128;
        let insert = |old: i128, new: i128| old & !mask | new << offset & mask;
        return zip([value, new], &|[a, b]| {
            wrapped(scalar, insert(a.int(), b.int()))
        });
    }
    let is_signed = scalar.kind == ScalarKind::Sint;
    let extract = |value: i128| low_bits(value >> offset, count, is_signed);
    zip([arguments[0]], &|[it]| Ok(Constant::Int(extract(it.int()))))
}

fn low_bits(value: i128, count: u32, is_signed: bool) -> i128 {
    match is_signed && count > 0 {
        true => value << (128 - count) >> (128 - count),
        false => value & mask(count) as i128,
    }
}

fn pack(vector: &Constant, encode: impl Fn(&Constant) -> Result<i128, String>) -> Evaluated {
    let bits = 32 / vector.parts().len() as u32;
    let mut word = 0;
    for part in vector.parts().iter().rev() {
        word = word << bits | low_bits(encode(part)?, bits, false);
    }
    Ok(Constant::Int(word))
}

fn unpack(word: &Constant, bits: u32, is_signed: bool) -> impl Iterator<Item = i128> + use<> {
    let word = word.int();
    (0..32 / bits).map(move |at| low_bits(word >> (at * bits), bits, is_signed))
}
