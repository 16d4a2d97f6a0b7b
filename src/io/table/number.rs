//! Numbers as people and programs write them.

use std::borrow::Cow;

use super::Decimal;
use crate::io::{DType, Scalar};

/// How a table's numbers are punctuated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Marks {
    /// A point or a comma is the decimal mark. The table as a whole is checked for a mixture.
    Either,
    /// The user named the decimal mark, so the other one can only group thousands.
    Stated(Decimal),
}

/// The real and imaginary parts of a cell, spelt as Rust parses them.
pub(super) struct Number<'a> {
    re: Cow<'a, str>,
    im: Option<Cow<'a, str>>,
}

impl<'a> Number<'a> {
    pub(super) fn parse(cell: &'a str, marks: Marks) -> Option<Self> {
        if let Some([re, im]) = pair(cell) {
            return Some(Self { re, im: Some(im) });
        }
        let bare = (cell.strip_prefix('(')).and_then(|inner| inner.strip_suffix(')'));
        let bare = bare.unwrap_or(cell).trim();
        // Julia writes `2.0im`, and `NaN*im`.
        let julia = || bare.strip_suffix("im").map(|it| it.trim_end_matches('*'));
        let Some(both) = bare.strip_suffix(['i', 'j']).or_else(julia) else {
            // Brackets around a real number are an accountant's minus sign, so they are not dropped.
            let re = spell(cell, marks)?;
            return Some(Self { re, im: None });
        };
        let starts_imaginary = |&(at, _): &(usize, &str)| {
            let before = &both[..at];
            let is_exponent =
                before.ends_with(['e', 'E', 'd', 'D', 'f']) && !before.ends_with("nf");
            at > 0 && !is_exponent && !before.ends_with('+')
        };
        let (re, im) = match both.rmatch_indices(['+', '-', '−']).find(starts_imaginary) {
            Some((at, sign)) => {
                let size = spell(both[at + sign.len()..].trim(), marks)?;
                // Old NumPy writes `1+-2j`.
                let im = match (sign, size.strip_prefix('-')) {
                    ("+", _) => size,
                    (_, None) => format!("-{size}").into(),
                    (_, Some(_)) => return None,
                };
                (spell(both[..at].trim(), marks)?, im)
            }
            None => ("0".into(), spell(both, marks)?),
        };
        im.parse::<f64>().ok()?;
        Some(Self { re, im: Some(im) })
    }

    pub(super) fn is_complex(&self) -> bool {
        self.im.is_some()
    }

    /// Whether it is written as digits alone.
    pub(super) fn is_integer(&self) -> bool {
        self.im.is_none() && is_digits(unsigned(&self.re))
    }

    /// The value, read so that storing it as `dtype` rounds at most once. None if it overflows.
    pub(super) fn value(&self, dtype: DType) -> Option<Scalar> {
        let float = |text: &str| {
            let value = match dtype.real() {
                DType::F32 => text.parse::<f32>().ok()?.into(),
                _ => text.parse::<f64>().ok()?,
            };
            let overflowed = value.is_infinite() && text.contains(|c: char| c.is_ascii_digit());
            (!overflowed).then_some(value)
        };
        match &self.im {
            Some(im) if !dtype.is_integer() => Some(Scalar::Complex(float(&self.re)?, float(im)?)),
            Some(im) if float(im)? != 0.0 => None,
            _ if dtype.is_integer() => exact_integer(&self.re).map(Scalar::Integer),
            _ => match self.re.parse::<i128>() {
                // Zero goes the other way, to keep its sign.
                Ok(integer) if integer != 0 => Some(Scalar::Integer(integer)),
                _ => float(&self.re).map(Scalar::Real),
            },
        }
    }
}

/// The parts of `(1.5,-2)`, as C++, Fortran and Octave write a complex number.
pub(super) fn pair(cell: &str) -> Option<[Cow<'_, str>; 2]> {
    let (re, im) = cell.strip_prefix('(')?.strip_suffix(')')?.split_once(',')?;
    if im.contains(',') {
        return None;
    }
    let [re, im] = [re, im].map(|part| spell(part.trim(), Marks::Either));
    Some([re?, im?])
}

pub(super) fn is_number(cell: &str, marks: Marks) -> bool {
    Number::parse(cell, marks).is_some()
}

/// Whether `mark` in this cell could be grouping thousands, as in `12,345`.
pub(super) fn could_be_grouped(cell: &str, mark: char) -> bool {
    let mut groups = unsigned(cell).split(mark);
    let leads = |first: &str| is_digits(first) && first.len() <= 3 && !first.starts_with('0');
    groups.next().is_some_and(leads) && groups.all(|group| group.len() == 3 && is_digits(group))
}

pub(super) fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

pub(super) fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-', '−']).unwrap_or(text)
}

/// One real number in Rust's spelling, or None if it is not one.
fn spell(text: &str, marks: Marks) -> Option<Cow<'_, str>> {
    let mut text = Cow::Borrowed(text);
    if let Marks::Stated(decimal) = marks {
        let (mark, grouping) = match decimal {
            Decimal::Point => ('.', ','),
            Decimal::Comma => (',', '.'),
        };
        let (whole, fraction) = text.split_once(mark).unwrap_or((&text, ""));
        if text.contains(grouping) {
            if !could_be_grouped(whole, grouping) || fraction.contains(grouping) {
                return None;
            }
            text = text.replace(grouping, "").into();
        }
    }
    if text.parse::<f64>().is_ok() {
        return Some(text);
    }
    // Julia's `Float32`: `1.5f-3`, `Inf32` and `NaN32`.
    if text.contains('.') {
        text = text.replace('f', "e").into();
    } else if text.ends_with("Inf32") || text.ends_with("NaN32") {
        text = text.replace("32", "").into();
    }
    let respelt = (text.replace(',', ".").replace('−', "-"))
        .replace('∞', "inf")
        // Fortran's exponent.
        .replace(['d', 'D'], "e");
    respelt.parse::<f64>().is_ok().then_some(respelt.into())
}

/// The integer that a decimal such as `1.2345e+04` is exactly, without a detour through a float.
fn exact_integer(text: &str) -> Option<i128> {
    if let Ok(plain) = text.parse() {
        return Some(plain);
    }
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{}{fraction}", unsigned(whole));
    let significant = digits.trim_end_matches('0');
    if significant.is_empty() {
        return Some(0);
    }
    let shift = (digits.len() - significant.len()) as i64 - fraction.len() as i64;
    let power = u32::try_from(exponent.parse::<i64>().ok()?.checked_add(shift)?).ok()?;
    let size = (significant.parse::<i128>().ok()?).checked_mul(10i128.checked_pow(power)?)?;
    Some(if whole.starts_with('-') { -size } else { size })
}
