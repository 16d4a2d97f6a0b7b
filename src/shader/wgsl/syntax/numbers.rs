//! Numeric literals.

use naga::Scalar;

use crate::shader::wgsl::constant::{self, Constant};

/// The type and value of the literal `text`, or what is wrong with it.
pub(super) fn parse(text: &str) -> Result<(Scalar, Constant), String> {
    let malformed = || format!("`{text}` is not a number");
    let hex = text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"));
    let body = hex.unwrap_or(text);
    // In hexadecimal, `f` is a digit until the exponent begins.
    let has_exponent = body.contains(if hex.is_some() {
        ['p', 'P']
    } else {
        ['e', 'E']
    });
    let is_float = has_exponent || body.contains('.');
    let suffixes = [
        ("li", Scalar::I64),
        ("lu", Scalar::U64),
        ("i", Scalar::I32),
        ("u", Scalar::U32),
        ("lf", Scalar::F64),
        ("f", Scalar::F32),
        ("h", Scalar::F16),
    ];
    let suffixes = match hex.is_some() && !has_exponent {
        true => &suffixes[..4],
        false => &suffixes[..],
    };
    let bare = match is_float {
        true => Scalar::ABSTRACT_FLOAT,
        false => Scalar::ABSTRACT_INT,
    };
    let suffixed = |&(suffix, scalar): &(&str, _)| Some((body.strip_suffix(suffix)?, scalar));
    let (digits, scalar) = suffixes.iter().find_map(suffixed).unwrap_or((body, bare));
    if hex.is_none() && !is_float && digits.len() > 1 && digits.starts_with('0') {
        return Err(format!("`{text}` is not a number: it has a leading zero"));
    }

    let value = if constant::is_float(scalar) {
        let value = match (hex, scalar) {
            (Some(_), _) => hex_float(digits),
            (None, Scalar::F32) => digits.parse::<f32>().ok().map(f64::from),
            (None, _) => digits.parse().ok(),
        };
        constant::float(scalar, value.ok_or_else(malformed)?)
    } else {
        let radix = if hex.is_some() { 16 } else { 10 };
        if digits.is_empty() || !digits.chars().all(|it| it.is_digit(radix)) {
            return Err(malformed());
        }
        let value = i128::from_str_radix(digits, radix).unwrap_or(i128::MAX);
        constant::exact(scalar, value)
    };
    let too_large = |_| format!("`{text}` is too large for `{}`", constant::name(scalar));
    Ok((scalar, value.map_err(too_large)?))
}

fn hex_float(text: &str) -> Option<f64> {
    let (digits, exponent) = text.split_once(['p', 'P']).unwrap_or((text, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let mut exponent = i64::from(exponent.parse::<i32>().ok()?) - 4 * fraction.len() as i64;
    let mut mantissa = 0u64;
    for digit in whole.chars().chain(fraction.chars()) {
        let digit = u64::from(digit.to_digit(16)?);
        if mantissa >> 60 == 0 {
            mantissa = mantissa << 4 | digit;
        } else {
            // Digits beyond the precision can only break a tie.
            mantissa |= u64::from(digit != 0);
            exponent += 4;
        }
    }
    let exponent = exponent.clamp(-5000, 5000) as i32;
    Some(libm::ldexp(mantissa as f64, exponent))
}
