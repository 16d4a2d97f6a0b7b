//! Splits text into tokens, and tells the `<` and `>` of a template list from the operators.

use naga::Span;
use unicode_ident::{is_xid_continue, is_xid_start};

use crate::shader::wgsl::refusal::{Checked, invalid, refuse};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Word,
    Number,
    /// In double quotes, which only a message may be.
    Text,
    Symbol,
    TemplateStart,
    TemplateEnd,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub span: Span,
}

/// The tokens of `text`, which starts `offset` bytes into the kernel's source. The last is [`Kind::End`].
pub(super) fn tokens(text: &str, offset: usize) -> Checked<Vec<Token<'_>>> {
    let span = |start, length| Span::from(offset + start..offset + start + length);
    let (mut tokens, mut templates) = (Vec::<Token>::new(), Templates::default());
    let mut at = text.len() - text.trim_start_matches('\u{feff}').len();
    while let Some(first) = text[at..].chars().next() {
        let rest = &text[at..];
        let unclosed = |what| invalid(span(at, 1), format!("this {what} is never closed"));
        let (kind, length) = match rest.as_bytes() {
            _ if is_blank(first) => (None, first.len_utf8()),
            [b'/', b'/', ..] => (None, rest.find(is_line_break).unwrap_or(rest.len())),
            [b'/', b'*', ..] => (None, comment(rest).ok_or_else(|| unclosed("comment"))?),
            [b'"', ..] => {
                let length = quoted(rest).ok_or_else(|| unclosed("string"))?;
                (Some(Kind::Text), length)
            }
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => (Some(Kind::Number), number(rest)),
            [b'>', ..] if templates.closes(&mut tokens) => (Some(Kind::TemplateEnd), 1),
            _ if first == '_' || is_xid_start(first) => {
                let end = rest.find(|it| !is_xid_continue(it));
                (Some(Kind::Word), end.unwrap_or(rest.len()))
            }
            bytes => match symbol(bytes) {
                Some(length) => (Some(Kind::Symbol), length),
                None => return refuse(span(at, first.len_utf8()), stray(first)),
            },
        };
        if let Some(kind) = kind {
            let (text, span) = (&rest[..length], span(at, length));
            if kind == Kind::Symbol {
                templates.note(text, &tokens);
            }
            tokens.push(Token { kind, text, span });
        }
        at += length;
    }
    tokens.push(Token {
        kind: Kind::End,
        text: "",
        span: tokens.last().map_or(span(0, 0), |last| last.span),
    });
    Ok(tokens)
}

fn stray(character: char) -> String {
    match character {
        '#' => {
            "WGSL has no preprocessor: use `import` for `#include`, and `@if` for `#ifdef`".into()
        }
        '?' => "WGSL has no `?` operator: use `select(if_false, if_true, condition)`".into(),
        _ => format!("unexpected character `{}`", character.escape_debug()),
    }
}

fn is_line_break(character: char) -> bool {
    matches!(character, '\n'..='\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

fn is_blank(character: char) -> bool {
    matches!(character, ' ' | '\t' | '\u{200e}' | '\u{200f}') || is_line_break(character)
}

/// The length of the block comment that starts `text`. They nest.
fn comment(text: &str) -> Option<usize> {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 {
        (depth, at) = match text.as_bytes()[at..] {
            [] => return None,
            [b'/', b'*', ..] => (depth + 1, at + 2),
            [b'*', b'/', ..] => (depth - 1, at + 2),
            _ => (depth, at + 1),
        };
    }
    Some(at)
}

fn quoted(text: &str) -> Option<usize> {
    let mut at = 1;
    loop {
        match text.as_bytes().get(at)? {
            b'"' => return Some(at + 1),
            b'\n' => return None,
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
}

/// Takes in any letters that follow, so that a wrong suffix is refused as part of the number.
fn number(text: &str) -> usize {
    let bytes = text.as_bytes();
    let is_hex = matches!(bytes, [b'0', b'x' | b'X', ..]);
    let exponent = if is_hex { b'p' } else { b'e' };
    let ends_at = |&at: &usize| match bytes[at] {
        b'+' | b'-' => bytes[at - 1].to_ascii_lowercase() != exponent,
        byte => byte != b'.' && !byte.is_ascii_alphanumeric(),
    };
    (1..bytes.len()).find(ends_at).unwrap_or(bytes.len())
}

/// `++` and `--` are two tokens each, since `a--b` is a subtraction.
fn symbol(text: &[u8]) -> Option<usize> {
    Some(match text {
        [b'<', b'<', b'=', ..] | [b'>', b'>', b'=', ..] => 3,
        [a @ (b'<' | b'>' | b'&' | b'|' | b':'), b, ..] if a == b => 2,
        [a, b'=', ..] if b"<>=!+-*/%&|^".contains(a) => 2,
        [b'-', b'>', ..] => 2,
        [a, ..] if b"<>=!+-*/%&|^~()[]{},.:;@".contains(a) => 1,
        _ => return None,
    })
}

/// The specification's template list discovery: a `<` after a name starts a list if a `>` follows
/// within the same brackets, before anything that cannot be in one.
#[derive(Default)]
struct Templates {
    /// Each `<` that may yet start a list, with the depth of brackets around it.
    pending: Vec<(usize, usize)>,
    depth: usize,
}

impl Templates {
    fn note(&mut self, symbol: &str, before: &[Token]) {
        match symbol {
            "<" if before.last().is_some_and(|it| it.kind == Kind::Word) => {
                self.pending.push((before.len(), self.depth));
            }
            "(" | "[" => self.depth += 1,
            ")" | "]" => {
                self.give_up();
                self.depth = self.depth.saturating_sub(1);
            }
            "&&" | "||" => self.give_up(),
            "==" | "!=" | "<=" | ">=" => {}
            _ if matches!(symbol, ";" | "{" | ":") || symbol.ends_with('=') => {
                *self = Self::default();
            }
            _ => {}
        }
    }

    fn give_up(&mut self) {
        while self.pending.pop_if(|it| it.1 >= self.depth).is_some() {}
    }

    fn closes(&mut self, tokens: &mut [Token]) -> bool {
        let start = self.pending.pop_if(|it| it.1 == self.depth);
        start
            .inspect(|it| tokens[it.0].kind = Kind::TemplateStart)
            .is_some()
    }
}
