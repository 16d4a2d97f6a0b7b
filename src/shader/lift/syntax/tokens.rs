//! Splits PTX into words, strings and signs.

use crate::shader::lift::refusal::{Outcome, Refusal};

#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub text: &'a str,
    pub line: u32,
}

struct Lexer<'a> {
    rest: &'a str,
    line: u32,
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'%' | b'.')
}

/// An opcode with its modifiers is one word, as are `shared::cta` and `1.5e-3`.
fn word_length(text: &[u8]) -> usize {
    let is_decimal =
        text[0].is_ascii_digit() && !text.get(1).is_some_and(|it| b"xXfFdD".contains(it));
    let mut end = 1;
    loop {
        end += match text[end..] {
            // `.reg.b32` is two directives.
            [b'.', ..] if text[0] == b'.' => return end,
            [byte, ..] if is_word_byte(byte) => 1,
            [b':', b':', ..] => 2,
            [b'+' | b'-', ..] if is_decimal && matches!(text[end - 1], b'e' | b'E') => 1,
            _ => return end,
        };
    }
}

impl<'a> Lexer<'a> {
    fn new(text: &'a str) -> Self {
        let rest = text.strip_prefix('\u{feff}').unwrap_or(text);
        Self { rest, line: 1 }
    }

    fn advance(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.rest = rest;
        taken
    }

    fn next(&mut self) -> Outcome<Option<Token<'a>>> {
        loop {
            let (bytes, line) = (self.rest.as_bytes(), self.line);
            let length = match *bytes {
                [] => return Ok(None),
                // A compiler's own buffer ends in a zero.
                [byte @ (b' ' | b'\t' | b'\r' | b'\n' | 0x0c), ..]
                | [byte @ 0]
                | [byte @ 0, b'\n', ..] => {
                    self.line += u32::from(byte == b'\n');
                    self.advance(1);
                    continue;
                }
                [b'/', b'/', ..] => {
                    self.advance(self.rest.find('\n').unwrap_or(bytes.len()));
                    continue;
                }
                [b'/', b'*', ..] => {
                    let end = self.rest[2..].find("*/");
                    let end = end.ok_or_else(|| Refusal::damaged(line, "a comment never ends"))?;
                    self.line += self.advance(end + 4).matches('\n').count() as u32;
                    continue;
                }
                [b'"', ..] => {
                    let end = self.rest[1..].find(['"', '\n']).map(|it| it + 1);
                    let end = end.filter(|&it| bytes[it] == b'"');
                    end.ok_or_else(|| Refusal::damaged(line, "a string never ends"))? + 1
                }
                [byte, ..] if is_word_byte(byte) => word_length(bytes),
                [byte, ..] if byte.is_ascii_punctuation() => 1,
                _ => {
                    let found = self
                        .rest
                        .chars()
                        .next()
                        .unwrap_or_default()
                        .escape_default();
                    return Err(Refusal::damaged(line, format!("PTX has no `{found}`")));
                }
            };
            let text = self.advance(length);
            return Ok(Some(Token { text, line }));
        }
    }
}

pub(in crate::shader::lift) fn starts_with_version(text: &str) -> bool {
    matches!(Lexer::new(text).next(), Ok(Some(first)) if first.text == ".version")
}

pub(super) fn split(text: &str) -> Outcome<Vec<Token<'_>>> {
    let mut lexer = Lexer::new(text);
    std::iter::from_fn(|| lexer.next().transpose()).collect()
}

pub(super) fn parse_integer(text: &str) -> Option<u64> {
    let text = text.strip_suffix('U').unwrap_or(text);
    let (digits, radix) = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&text[2..], 16),
        [b'0', b'b' | b'B', ..] => (&text[2..], 2),
        [b'0', _, ..] => (&text[1..], 8),
        _ => (text, 10),
    };
    u64::from_str_radix(digits, radix).ok()
}

/// A position among tokens. Past the last, it reads empty ones.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'t, 'a> {
    pub tokens: &'t [Token<'a>],
    pub at: usize,
}

impl<'a> Cursor<'_, 'a> {
    pub fn ahead(&self, count: usize) -> &'a str {
        self.tokens.get(self.at + count).map_or("", |it| it.text)
    }

    pub fn peek(&self) -> &'a str {
        self.ahead(0)
    }

    pub fn line(&self) -> u32 {
        let token = self.tokens.get(self.at).or(self.tokens.last());
        token.map_or(0, |it| it.line)
    }

    pub fn next(&mut self) -> &'a str {
        let text = self.peek();
        self.at += 1;
        text
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let is_there = self.peek() == text;
        self.at += usize::from(is_there);
        is_there
    }

    pub fn expected(&self, what: &str) -> Refusal {
        let message = match self.peek() {
            "" => format!("expected {what}, but the PTX ends"),
            found => format!("expected {what}, not `{found}`"),
        };
        Refusal::damaged(self.line(), message)
    }

    pub fn expect(&mut self, text: &str) -> Outcome<()> {
        match self.eat(text) {
            true => Ok(()),
            false => Err(self.expected(&format!("`{text}`"))),
        }
    }

    pub fn name(&mut self) -> Outcome<&'a str> {
        let starts = |it: char| it.is_ascii_alphabetic() || matches!(it, '_' | '$' | '%');
        match self.peek().starts_with(starts) {
            true => Ok(self.next()),
            false => Err(self.expected("a name")),
        }
    }

    /// With any sign, in two's complement.
    pub fn integer(&mut self) -> Outcome<u64> {
        let is_negative = self.eat("-");
        let value = parse_integer(self.peek()).ok_or_else(|| self.expected("an integer"))?;
        self.at += 1;
        Ok(if is_negative {
            value.wrapping_neg()
        } else {
            value
        })
    }

    pub fn count(&mut self) -> Outcome<u32> {
        let value = parse_integer(self.peek()).and_then(|it| u32::try_from(it).ok());
        let value = value.ok_or_else(|| self.expected("a number below 2^32"))?;
        self.at += 1;
        Ok(value)
    }

    /// Passes what is left of the line of the token before.
    pub fn skip_line(&mut self) {
        let line = self.tokens.get(self.at - 1).map(|it| it.line);
        while !self.peek().is_empty() && Some(self.line()) == line {
            self.at += 1;
        }
    }

    pub fn skip_past(&mut self, end: &str) -> Outcome<()> {
        while !self.peek().is_empty() && self.peek() != end {
            self.at += 1;
        }
        self.expect(end)
    }

    /// Passes a `{`, and all up to its `}`.
    pub fn skip_braces(&mut self) -> Outcome<()> {
        let (line, mut depth) = (self.line(), 1usize);
        self.expect("{")?;
        while depth > 0 {
            match self.next() {
                "{" => depth += 1,
                "}" => depth -= 1,
                "" => return Err(Refusal::damaged(line, "this `{` is never closed")),
                _ => {}
            }
        }
        Ok(())
    }
}
