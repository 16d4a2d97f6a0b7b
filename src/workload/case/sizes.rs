//! A case's named sizes, and arithmetic on them.

use std::collections::BTreeMap;

use super::format::{Count, Size};
use crate::error::{Error, Result};
use crate::io::invalid_file;

/// Of brackets, and of sizes that are defined by others.
const MAX_DEPTH: usize = 32;
/// The most numbers and names that one size may take to work out.
const MAX_OPERANDS: usize = 10_000;

/// None is a range: the seed has picked from those.
#[derive(Clone, Debug, Default)]
pub(super) struct Sizes(pub BTreeMap<String, Size>);

impl Sizes {
    pub fn count(&self, count: &Count) -> Result<u64> {
        match count {
            Count::Number(number) => Ok(*number),
            Count::Size(text) => self.evaluate(text),
        }
    }

    /// Whether `text` is a size, or has one's name in it.
    pub fn appear_in(&self, text: &str) -> bool {
        let mut words = text.split(|it| !is_in_a_word(it));
        self.0.contains_key(text) || words.any(|word| self.0.contains_key(word))
    }

    /// Whole numbers and names, with `+`, `-`, `*`, `/`, `%` and brackets. A quotient is rounded down.
    pub fn evaluate(&self, text: &str) -> Result<u64> {
        let mut parser = Parser {
            sizes: self,
            rest: "",
            operands: 0,
        };
        let value = parser.whole(text, 0).and_then(|value| {
            u64::try_from(value).map_err(|_| invalid_file(format!("it comes to {value}")))
        });
        match text.chars().all(is_in_a_word) && !self.0.contains_key(text) {
            true => value,
            false => value.map_err(|error| error.context(format_args!("the size `{text}`"))),
        }
    }
}

fn is_in_a_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn too_large() -> Error {
    invalid_file("it divides by zero, or is too large")
}

struct Parser<'a> {
    sizes: &'a Sizes,
    rest: &'a str,
    operands: usize,
}

impl<'a> Parser<'a> {
    fn whole(&mut self, text: &'a str, depth: usize) -> Result<i128> {
        // A name may have any character, a `-` included.
        if self.sizes.0.contains_key(text) {
            return self.named(text, depth);
        }
        let outer = std::mem::replace(&mut self.rest, text);
        let value = self.sum(depth)?;
        match std::mem::replace(&mut self.rest, outer).trim() {
            "" => Ok(value),
            rest => Err(invalid_file(format!(
                "expected +, -, *, / or % before `{rest}`"
            ))),
        }
    }

    fn named(&mut self, name: &str, depth: usize) -> Result<i128> {
        match self.sizes.0.get(name) {
            _ if depth > MAX_DEPTH => Err(invalid_file(format!("`{name}` is defined by itself"))),
            Some(&Size::Fixed(size)) => Ok(size.into()),
            Some(Size::Formula(text)) => self.whole(text, depth + 1),
            _ => Err(invalid_file(format!("there is no size `{name}`"))),
        }
    }

    fn take(&mut self, symbols: &[char]) -> Option<char> {
        let rest = self.rest.trim_start();
        self.rest = rest.strip_prefix(symbols)?;
        rest.chars().next()
    }

    fn sum(&mut self, depth: usize) -> Result<i128> {
        let mut sum = self.product(depth)?;
        while let Some(symbol) = self.take(&['+', '-']) {
            let term = self.product(depth)?;
            let next = if symbol == '+' {
                sum.checked_add(term)
            } else {
                sum.checked_sub(term)
            };
            sum = next.ok_or_else(too_large)?;
        }
        Ok(sum)
    }

    fn product(&mut self, depth: usize) -> Result<i128> {
        let mut product = self.operand(depth)?;
        while let Some(symbol) = self.take(&['*', '/', '%']) {
            let factor = self.operand(depth)?;
            let next = match symbol {
                '*' => product.checked_mul(factor),
                '/' => product.checked_div_euclid(factor),
                _ => product.checked_rem_euclid(factor),
            };
            product = next.ok_or_else(too_large)?;
        }
        Ok(product)
    }

    fn operand(&mut self, depth: usize) -> Result<i128> {
        self.operands += 1;
        if self.operands > MAX_OPERANDS || depth > MAX_DEPTH + 1 {
            return Err(invalid_file(format!(
                "it is over the limit of {MAX_OPERANDS} operands, or of {MAX_DEPTH} nested brackets"
            )));
        }
        if self.take(&['(']).is_some() {
            let inner = self.sum(depth + 1)?;
            return (self.take(&[')']).map(|_| inner))
                .ok_or_else(|| invalid_file("a `)` is missing"));
        }
        let rest = self.rest.trim_start();
        let word;
        (word, self.rest) = rest.split_at(rest.find(|it| !is_in_a_word(it)).unwrap_or(rest.len()));
        match word.replace('_', "").parse() {
            Ok(number) => Ok(number),
            Err(_) if word.is_empty() => Err(invalid_file("expected a number, a size or `(`")),
            Err(_) => self.named(word, depth),
        }
    }
}
