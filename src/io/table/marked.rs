//! Rows that start with `#`, `%` or `//`. Most are comments, but `#ff0000,3` is a row.

use super::layout::{Layout, looks_like_a_value};
use super::number::is_number;
use super::rows::{Row, Separator};
use super::{at_line, excerpt};
use crate::error::Result;

/// What was passed over among the rows, so that none goes in silence.
#[derive(Default)]
pub(super) struct PassedOver<'a> {
    /// How many, and the first.
    comments: Option<(usize, Row<'a>)>,
    /// How many, and the first one's line.
    empty: Option<(usize, usize)>,
}

impl Layout {
    /// Whether a row that starts with a comment sign, and has these cells, belongs to the table.
    pub(super) fn takes_marked(&self, row: Row, cells: &[&str]) -> Result<bool> {
        let rest = row.comment().unwrap_or_default();
        let others = cells.get(1..).unwrap_or_default();
        let has_values = match self.wanted(row, cells) {
            Err(_) => false,
            Ok([cell]) if self.columns.start > 0 => {
                cell.is_empty() || is_number(cell, self.marks) || looks_like_a_value(cell)
            }
            Ok(_) => others.iter().any(|cell| is_number(cell, self.marks)),
        };
        if !has_values || self.heading_line.is_some_and(|line| row.line <= line) {
            return Ok(false);
        }
        let is_spaced = rest.starts_with(char::is_whitespace);
        if !self.has_labels {
            // Where the first column holds numbers, this is how a row is commented out.
            let first = cells[0].trim_start_matches(['#', '%', '/']);
            return Ok(!is_spaced && row.line > self.first_line && !is_number(first, self.marks));
        }
        let is_above = self.heading_line.is_none() && row.line < self.first_line;
        match (is_spaced, is_above) {
            (false, false) => Ok(true),
            (true, _) if is_above || self.separator == Separator::Spaces => Ok(false),
            _ => Err(at_line(
                row.line,
                format!(
                    "`{}` may be a comment or a row; put its first cell in quotes if it is a row, or delete it",
                    excerpt(row.text)
                ),
            )),
        }
    }

    /// Whether a comment stands among the rows, or would be one without its sign.
    pub(super) fn is_notable(&self, comment: Row) -> bool {
        let mut cells = Vec::new();
        (self.separator).split(comment.comment().unwrap_or_default(), &mut cells);
        let are_numbers = |cells: &[&str]| cells.iter().all(|cell| is_number(cell, self.marks));
        match self.heading_line {
            Some(line) => comment.line > line,
            None => {
                comment.line > self.first_line
                    || self.wanted(comment, &cells).is_ok_and(are_numbers)
            }
        }
    }
}

impl<'a> PassedOver<'a> {
    pub(super) fn comment(&mut self, row: Row<'a>) {
        self.comments.get_or_insert((0, row)).0 += 1;
    }

    /// Counts the empty rows just above `row`.
    pub(super) fn gap_above(&mut self, row: Row) {
        if row.gap > 0 {
            self.empty.get_or_insert((0, row.line - row.gap)).0 += row.gap;
        }
    }

    pub(super) fn announce(&self, notices: &mut Vec<String>) {
        let more = |count: usize| match count {
            1 => String::new(),
            _ => format!(", as are {} more", count - 1),
        };
        notices.extend(self.comments.map(|(count, row)| {
            let (line, text, more) = (row.line, excerpt(row.text), more(count));
            format!("line {line} is skipped as a comment{more}: `{text}`")
        }));
        notices.extend(
            self.empty.map(|(count, line)| {
                format!("line {line} is empty, and is skipped{}", more(count))
            }),
        );
    }
}
