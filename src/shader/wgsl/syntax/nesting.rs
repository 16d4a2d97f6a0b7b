//! Bounds the depth of the syntax tree before the parser, which recurses, builds it.

use super::tokens::{Kind, Token};
use crate::shader::limits::{MAX_BRACKET_DEPTH, MAX_NESTING};
use crate::shader::wgsl::refusal::{Checked, check_limit};

/// How deep the tree can be at one level of brackets.
#[derive(Clone, Copy, Default)]
struct Level {
    outer: u64,
    operators: u64,
    elses: u64,
}

impl Level {
    fn depth(self) -> u64 {
        self.outer + self.operators + self.elses
    }
}

pub(super) fn check(tokens: &[Token]) -> Checked<()> {
    let (mut level, mut enclosing, mut previous) = (Level::default(), Vec::new(), "");
    for &Token { kind, text, span } in tokens {
        match (kind, text) {
            (Kind::Word, "else") => level.elses += 1,
            (Kind::Word, "if") if previous != "else" => level.elses = 0,
            (Kind::TemplateStart, _) | (Kind::Symbol, "(" | "[" | "{") => {
                let outer = level.depth() + 1;
                level.operators += 1;
                enclosing.push(level);
                level = Level {
                    outer,
                    ..Level::default()
                };
            }
            (Kind::TemplateEnd, _) | (Kind::Symbol, ")" | "]") => {
                level = enclosing.pop().unwrap_or_default()
            }
            (Kind::Symbol, "}") => {
                level = enclosing.pop().unwrap_or_default();
                level.operators = 0;
            }
            (Kind::Symbol, "," | ";") => level.operators = 0,
            (Kind::Symbol, _) => level.operators += 1,
            _ => {}
        }
        previous = text;
        check_limit(
            span,
            "the nesting of brackets",
            enclosing.len() as u64,
            MAX_BRACKET_DEPTH,
        )?;
        check_limit(
            span,
            "the nesting of operators and `else` branches",
            level.depth(),
            MAX_NESTING,
        )?;
    }
    Ok(())
}
