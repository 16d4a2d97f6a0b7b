//! C's format strings, for numbers.

use std::iter::Peekable;
use std::str::Chars;

use super::Strings;
use crate::io::DType;

/// Of a width or a precision. It bounds the text that a full log becomes.
const MAX_DIGITS: usize = 100;
const NUMBERS: &str = "diuoxXcfFeEgG";

#[derive(Clone, Debug)]
pub(crate) struct Format {
    /// Each with the text before it.
    conversions: Vec<(String, Conversion)>,
    rest: String,
    strings: Strings,
}

#[derive(Clone, Debug)]
struct Conversion {
    flags: String,
    width: usize,
    precision: Option<usize>,
    /// Such as the `ll` of `%lld`. Only C needs it.
    length: String,
    letter: char,
}

impl Format {
    pub fn parse(text: &str) -> Result<Self, String> {
        Self::parse_with(text, NUMBERS, Strings::default())
    }

    /// Also takes `%s` and `%p`.
    pub(super) fn parse_c(text: &str, strings: Strings) -> Result<Self, String> {
        Self::parse_with(text, &format!("{NUMBERS}sp"), strings)
    }

    /// One that prints `text` as it is.
    pub(super) fn plain(text: &str) -> Self {
        Self {
            conversions: Vec::new(),
            rest: text.to_owned(),
            strings: Strings::default(),
        }
    }

    /// The type that C reads each value as.
    pub(super) fn c_types(&self) -> impl Iterator<Item = DType> {
        self.conversions
            .iter()
            .map(|(_, it)| match (it.letter, it.length.as_str()) {
                _ if it.takes_float() => DType::F64,
                ('s' | 'p', _) => DType::U64,
                ('c', _) | (_, "") => DType::I32,
                (_, "h" | "hh") => DType::I16,
                _ => DType::I64,
            })
    }

    fn parse_with(text: &str, letters: &str, strings: Strings) -> Result<Self, String> {
        let (mut conversions, mut rest) = (Vec::new(), String::new());
        let mut chars = text.chars().peekable();
        while let Some(next) = chars.next() {
            match next != '%' || chars.next_if_eq(&'%').is_some() {
                true => rest.push(next),
                false => conversions.push((
                    std::mem::take(&mut rest),
                    Conversion::parse(&mut chars, letters)?,
                )),
            }
        }
        Ok(Self {
            conversions,
            rest,
            strings,
        })
    }

    /// `values` has the type of each value, and its number of components.
    pub fn check(&self, values: &[(DType, usize)]) -> Result<(), String> {
        let (wanted, given) = (self.conversions.len(), values.len());
        if wanted != given {
            return Err(format!("the format takes {wanted} value(s), not {given}"));
        }
        for (number, ((_, it), (dtype, _))) in (1..).zip(self.conversions.iter().zip(values)) {
            if it.takes_float() == dtype.is_integer() {
                let (wrong, right) = (it.letter, if dtype.is_integer() { 'd' } else { 'g' });
                return Err(format!(
                    "value {number} is {dtype}, which `%{wrong}` cannot print; use `%{right}`"
                ));
            }
        }
        Ok(())
    }

    /// `words` has 16-bit values widened to 32, and the low half of a 64-bit one first.
    pub(super) fn fill(&self, values: &[(DType, usize)], words: &[u32]) -> String {
        let mut words = words.iter().copied();
        let mut word = || u64::from(words.next().unwrap_or(0));
        let mut text = String::new();
        for ((before, conversion), &(dtype, count)) in self.conversions.iter().zip(values) {
            let components = Vec::from_iter((0..count).map(|_| match dtype.size() {
                8 if matches!(conversion.letter, 's' | 'p') => {
                    conversion.pointer(word() | word() << 32, &self.strings)
                }
                8 => conversion.apply(dtype, word() | word() << 32),
                _ => conversion.apply(dtype, word()),
            }));
            text += before;
            text += &match &components[..] {
                [scalar] => scalar.clone(),
                vector => format!("({})", vector.join(", ")),
            };
        }
        text + &self.rest
    }
}

impl Conversion {
    /// From just after the `%`.
    fn parse(chars: &mut Peekable<Chars<'_>>, letters: &str) -> Result<Self, String> {
        fn run(chars: &mut Peekable<Chars<'_>>, set: &str) -> String {
            std::iter::from_fn(|| chars.next_if(|&it| set.contains(it))).collect()
        }
        let number = |chars: &mut Peekable<Chars<'_>>| {
            let number = format!("0{}", run(chars, "0123456789")).parse().ok();
            (number.filter(|&it| it <= MAX_DIGITS))
                .ok_or_else(|| format!("a width or a precision may be at most {MAX_DIGITS}"))
        };
        let flags = run(chars, "-+ 0#");
        let width = number(chars)?;
        let precision = chars.next_if_eq(&'.').map(|_| number(chars)).transpose()?;
        let length = run(chars, "hlz");
        match chars.next() {
            Some(letter) if letters.contains(letter) => Ok(Self {
                flags,
                width,
                precision,
                length,
                letter,
            }),
            other => Err(format!(
                "`%{}` is not one of %d, %i, %u, %o, %x, %c, %f, %e, %g and %%",
                String::from_iter(other).escape_debug()
            )),
        }
    }

    /// `%s` or `%p`.
    fn pointer(&self, address: u64, strings: &Strings) -> String {
        let mut text = match (self.letter, address) {
            ('p', 0) => "(nil)".to_owned(),
            ('p', _) => format!("{address:#x}"),
            (_, 0) => "(null)".to_owned(),
            _ => strings
                .at(address)
                .unwrap_or_else(|| "(not a constant)".to_owned()),
        };
        if let (Some(most), 's') = (self.precision, self.letter) {
            text = text.chars().take(most).collect();
        }
        match self.has('-') {
            true => format!("{text:<0$}", self.width),
            false => format!("{text:>0$}", self.width),
        }
    }

    fn takes_float(&self) -> bool {
        "fFeEgG".contains(self.letter)
    }

    fn has(&self, flag: char) -> bool {
        self.flags.contains(flag)
    }

    fn apply(&self, dtype: DType, bits: u64) -> String {
        let (prefix, digits, may_pad_with_zeros) = match dtype {
            DType::F64 => self.float(f64::from_bits(bits)),
            DType::F32 | DType::F16 => self.float(f32::from_bits(bits as u32).into()),
            DType::I64 => self.integer((bits as i64).into(), 64),
            DType::I16 => self.integer((bits as i16).into(), 16),
            DType::I32 => self.integer((bits as i32).into(), 32),
            _ => self.integer(bits.into(), 64),
        };
        let width = self.width;
        let text = match (self.has('-'), self.has('0') && may_pad_with_zeros) {
            (true, _) => format!("{:<width$}", format!("{prefix}{digits}")),
            (_, true) => format!("{prefix}{digits:0>0$}", width.saturating_sub(prefix.len())),
            _ => format!("{:>width$}", format!("{prefix}{digits}")),
        };
        match self.letter.is_uppercase() {
            true => text.to_uppercase(),
            false => text,
        }
    }

    fn sign(&self, is_negative: bool) -> &'static str {
        match (is_negative, self.has('+'), self.has(' ')) {
            (true, ..) => "-",
            (_, true, _) => "+",
            (_, _, true) => " ",
            _ => "",
        }
    }

    fn integer(&self, value: i128, bits: usize) -> (&'static str, String, bool) {
        let unsigned = value.rem_euclid(1 << bits);
        let marked = |mark| {
            if self.has('#') && value != 0 {
                mark
            } else {
                ""
            }
        };
        let (prefix, digits) = match self.letter {
            'c' => return ("", char::from(value as u8).into(), false),
            'u' => ("", unsigned.to_string()),
            'o' => ("", format!("{}{unsigned:o}", marked("0"))),
            'x' | 'X' => (marked("0x"), format!("{unsigned:x}")),
            _ => (self.sign(value < 0), value.abs().to_string()),
        };
        let least = self.precision.unwrap_or(1);
        let digits = if value == 0 { "" } else { &digits };
        (
            prefix,
            format!("{digits:0>least$}"),
            self.precision.is_none(),
        )
    }

    /// A NaN has no sign here, since devices differ in the one that they give it.
    fn float(&self, value: f64) -> (&'static str, String, bool) {
        let sign = self.sign(value.is_sign_negative() && !value.is_nan());
        if !value.is_finite() {
            return (sign, value.abs().to_string().to_lowercase(), false);
        }
        let (value, precision) = (value.abs(), self.precision.unwrap_or(6));
        let scientific = |decimals: usize| {
            let text = format!("{value:.decimals$e}");
            let (mantissa, exponent) = text.split_once('e').unwrap_or_default();
            (mantissa.to_owned(), exponent.parse::<i32>().ok())
        };
        let is_general = self.letter.eq_ignore_ascii_case(&'g');
        let (mut digits, exponent) = match self.letter {
            'f' | 'F' => (format!("{value:.precision$}"), None),
            'e' | 'E' => scientific(precision),
            _ => {
                let decimals = precision.max(1) - 1;
                match scientific(decimals) {
                    (_, Some(exponent)) if (-4..=decimals as i32).contains(&exponent) => (
                        format!("{value:.0$}", (decimals as i32 - exponent) as usize),
                        None,
                    ),
                    other => other,
                }
            }
        };
        match (digits.contains('.'), self.has('#')) {
            (true, false) if is_general => {
                digits.truncate(digits.trim_end_matches('0').trim_end_matches('.').len());
            }
            (false, true) => digits.push('.'),
            _ => {}
        }
        digits.extend(exponent.map(|exponent| format!("e{exponent:+03}")));
        (sign, digits, true)
    }
}
