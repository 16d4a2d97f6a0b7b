//! The names and loops that surround a place in a function.

use std::ops::Range;

use naga::Span;
use rustc_hash::FxHashMap;

use super::tree::Name;
use crate::shader::wgsl::refusal::{Checked, refuse};

#[derive(Default)]
pub(super) struct Scopes<'a> {
    /// The declarations of each name that are in scope, innermost last.
    visible: FxHashMap<&'a str, Vec<usize>>,
    /// The names in scope, in the order of their declaration.
    declared: Vec<&'a str>,
    /// For each scope, how long `declared` was and how many names the function had when it opened.
    open: Vec<(usize, usize)>,
    /// For each of the function's names, whether it is a `const`.
    is_const: Vec<bool>,
    pub enclosing: Vec<Construct>,
}

/// What a `break` or `continue` can refer to.
pub(super) enum Construct {
    Switch,
    Loop {
        /// How many names the function had at the first `continue`.
        first_continue: Option<usize>,
    },
    Continuing {
        /// The names whose declarations a `continue` jumps over.
        skipped: Range<usize>,
    },
}

impl<'a> Scopes<'a> {
    pub fn open(&mut self) {
        self.open.push((self.declared.len(), self.is_const.len()));
    }

    pub fn close(&mut self) {
        let (start, _) = self.open.pop().unwrap_or_default();
        for name in self.declared.drain(start..) {
            self.visible.entry(name).or_default().pop();
        }
        if self.open.is_empty() {
            self.is_const.clear();
        }
    }

    /// Returns the name's number.
    pub fn declare(&mut self, name: Name<'a>, is_const: bool) -> Checked<usize> {
        let (number, first) = (self.is_const.len(), self.open.last().map_or(0, |it| it.1));
        let declarations = self.visible.entry(name.text).or_default();
        if declarations.last().is_some_and(|&last| last >= first) {
            return refuse(name.span, format!("`{}` is declared twice", name.text));
        }
        declarations.push(number);
        self.declared.push(name.text);
        self.is_const.push(is_const);
        Ok(number)
    }

    pub fn find(&self, name: Name<'a>) -> Checked<Option<usize>> {
        let Some(&number) = self.visible.get(name.text).and_then(|it| it.last()) else {
            return Ok(None);
        };
        let skips =
            |it: &_| matches!(it, Construct::Continuing { skipped } if skipped.contains(&number));
        if !self.is_const[number] && self.enclosing.iter().any(skips) {
            let message = format!(
                "`continuing` uses `{}`, but a `continue` skips its declaration; declare it before the `continue`",
                name.text
            );
            return refuse(name.span, message);
        }
        Ok(Some(number))
    }

    /// Moves from the innermost loop's body to its `continuing` block.
    pub fn start_continuing(&mut self) {
        let count = self.is_const.len();
        if let Some(innermost) = self.enclosing.last_mut()
            && let Construct::Loop { first_continue } = *innermost
        {
            let skipped = first_continue.unwrap_or(count)..count;
            *innermost = Construct::Continuing { skipped };
        }
    }

    pub fn check_break(&self, span: Span) -> Checked<()> {
        match self.enclosing.last() {
            None => refuse(span, "`break` is outside any loop or `switch`"),
            Some(Construct::Continuing { .. }) => refuse(
                span,
                "`break` cannot leave a `continuing` block; end the block with `break if`",
            ),
            Some(_) => Ok(()),
        }
    }

    pub fn check_continue(&mut self, span: Span) -> Checked<()> {
        let mut outwards = self.enclosing.iter_mut().rev();
        match outwards.find(|it| !matches!(it, Construct::Switch)) {
            Some(Construct::Loop { first_continue }) => {
                first_continue.get_or_insert(self.is_const.len());
                Ok(())
            }
            Some(_) => refuse(span, "`continue` cannot be in a `continuing` block"),
            None => refuse(span, "`continue` is outside any loop"),
        }
    }

    pub fn check_return(&self, span: Span) -> Checked<()> {
        let is_continuing = |it: &_| matches!(it, Construct::Continuing { .. });
        match self.enclosing.iter().any(is_continuing) {
            true => refuse(span, "`return` cannot be in a `continuing` block"),
            false => Ok(()),
        }
    }
}
