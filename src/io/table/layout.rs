//! Where a table's numbers start, and which of its cells are wanted.

use std::ops::Range;

use super::number::{Marks, is_number, unsigned};
use super::rows::{Row, Separator, could_be_one_decimal, is_spreadsheet_error, rows};
use super::{Decimal, at_line, excerpt, not_a_number};
use crate::error::{Error, Result};
use crate::io::{DType, ReadOptions, invalid_file};

/// Rows of titles and settings that may come before the numbers.
const MAX_PREAMBLE_ROWS: usize = 10_000;

/// Words for a missing value, which must not pass for a heading.
const MISSING: [&str; 8] = ["na", "n/a", "null", "none", "missing", "-", "--", "?"];

/// The plan of a table that has at least one row.
pub(super) struct Layout {
    pub separator: Separator,
    pub marks: Marks,
    /// The line of the first row of numbers.
    pub first_line: usize,
    /// The line of the last heading above it.
    pub heading_line: Option<usize>,
    /// Whether the first column holds words, and is not read.
    pub has_labels: bool,
    /// The cells of each row that are read.
    pub columns: Range<usize>,
    /// Whether the user picked the column, so that the others may hold anything.
    picked: bool,
    /// Cells in the first row of numbers, without and with empty ones at its end.
    widths: [usize; 2],
}

impl Layout {
    pub(super) fn find<'a>(
        text: &'a str,
        options: &ReadOptions,
        notices: &mut Vec<String>,
    ) -> Result<Self> {
        let marks = options.decimal.map_or(Marks::Either, Marks::Stated);
        let separator = settle_commas(text, Separator::detect(text), options, notices)?;
        let (picked, header) = match &options.column {
            None => (None, None),
            Some(column) => match column.trim().parse::<usize>() {
                Ok(index) => (Some(index), None),
                Err(_) => {
                    let (index, header) = find_heading(text, separator, marks, column)?;
                    (Some(index), Some(header))
                }
            },
        };

        let below_header = |row: &Row| header.is_none_or(|header| row.line > header.line);
        let candidates = rows(text).filter(below_header);
        let first_in = |rows: &mut dyn Iterator<Item = Row<'a>>| {
            let (mut cells, mut skipped) = (Vec::new(), Vec::new());
            for row in rows.take(MAX_PREAMBLE_ROWS) {
                separator.split(row.text, &mut cells);
                let columns = picked.map_or_else(|| filled(&cells), |i| i..i.saturating_add(1));
                let wanted = cells.get(columns.clone()).unwrap_or(&[]);
                if wanted.is_empty() || !wanted.iter().all(|cell| is_number(cell, marks)) {
                    skipped.push(row);
                    continue;
                }
                let layout = Self {
                    separator,
                    marks,
                    first_line: row.line,
                    heading_line: skipped.last().or(header.as_ref()).map(|it| it.line),
                    has_labels: picked.is_some() && !is_number(cells[0], marks),
                    columns,
                    picked: picked.is_some(),
                    widths: [filled(&cells).end, cells.len()],
                };
                return Ok((layout, skipped, cells));
            }
            Err(no_numbers(&skipped, separator, marks, picked))
        };
        let plain = first_in(&mut candidates.clone().filter(|row| row.comment().is_none()));
        // Or each row starts with a sign, as in a column of colours.
        let is_close = |row: &Row| !(row.comment()).is_some_and(|it| it.starts_with(' '));
        let (layout, skipped, first) = plain.or_else(|error| {
            let marked = picked.map(|_| first_in(&mut candidates.filter(is_close)));
            marked.and_then(Result::ok).ok_or(error)
        })?;
        if let Some(header) = header {
            layout.check_header_width(header)?;
        }
        layout.account_for(&skipped, header.is_some(), &first, notices)?;
        Ok(layout)
    }

    /// The wanted cells of a row, or why the row does not fit the table.
    pub(super) fn wanted<'c, 'a>(&self, row: Row, cells: &'c [&'a str]) -> Result<&'c [&'a str]> {
        if cells.is_empty() {
            return Err(not_a_number(row.line, ""));
        }
        let used = filled(cells);
        let fits = match self.picked {
            true => used.end == self.widths[0] || cells.len() == self.widths[1],
            false => used.start >= self.columns.start && used.end <= self.columns.end,
        };
        let wanted = cells.get(self.columns.clone()).filter(|_| fits);
        wanted.ok_or_else(|| {
            let expected = if self.picked {
                self.widths[0]
            } else {
                self.columns.len()
            };
            let found = if self.picked { used.end } else { used.len() };
            at_line(
                row.line,
                format!(
                    "`{}` has {found} cells, and line {} has {expected}",
                    excerpt(row.text),
                    self.first_line
                ),
            )
        })
    }

    /// A name finds the right column only if the headings line up with the cells below them.
    fn check_header_width(&self, header: Row) -> Result<()> {
        let mut names = Vec::new();
        (self.separator).split(header.comment().unwrap_or(header.text), &mut names);
        if (self.widths[0]..=self.widths[1]).contains(&filled(&names).end) {
            return Ok(());
        }
        Err(at_line(
            header.line,
            format!(
                "it has {} headings, and line {} has {} cells; pick the column by its number",
                filled(&names).end,
                self.first_line,
                self.widths[0]
            ),
        ))
    }

    /// Refuses to skip what looks like a damaged row of numbers, and says what was skipped. `first` has the
    /// cells of the first row that is read.
    fn account_for(
        &self,
        skipped: &[Row],
        is_below_header: bool,
        first: &[&str],
        notices: &mut Vec<String>,
    ) -> Result<()> {
        let is_number = |cell: &&str| is_number(cell, self.marks);
        let (mut cells, mut short_row, mut has_header) = (Vec::new(), None, is_below_header);
        for &row in skipped.iter().rev() {
            self.separator.split(row.text, &mut cells);
            let has_number = cells.iter().any(is_number);
            let wanted = match self.wanted(row, &cells) {
                Ok(wanted) => wanted,
                Err(error) => {
                    let is_label = self.has_labels && row.text.contains(char::is_alphabetic);
                    if filled(&cells).is_empty() {
                        return Err(error);
                    }
                    if has_number || is_label {
                        short_row = Some(error);
                    }
                    continue;
                }
            };
            let heads_numbers =
                (cells.iter().zip(first)).any(|(cell, below)| !cell.is_empty() && is_number(below));
            if heads_numbers && !has_number && !wanted.iter().any(|cell| looks_like_a_value(cell)) {
                // Whatever is above it is a title.
                has_header = true;
                break;
            }
            let bad = wanted.iter().find(|cell| !is_number(cell));
            return Err(not_a_number(row.line, bad.unwrap_or(&"")));
        }
        if let Some(error) = short_row.filter(|_| has_header) {
            return Err(error);
        }
        match skipped {
            [] => {}
            [only] => notices.push(format!(
                "line {} is taken as a heading: `{}`",
                only.line,
                excerpt(only.text)
            )),
            [first, .., last] => notices.push(format!(
                "lines {} to {} are taken as titles and headings, ending in `{}`",
                first.line,
                last.line,
                excerpt(last.text)
            )),
        }
        if !skipped.is_empty() && self.columns.len() > 1 {
            notices.push(format!(
                "all {} columns are read, as the last axis; --column picks one",
                self.columns.len()
            ));
        }
        Ok(())
    }
}

/// The cells from the first to the last that is not empty.
fn filled(cells: &[&str]) -> Range<usize> {
    let start = cells.iter().position(|cell| !cell.is_empty());
    let last = cells.iter().rposition(|cell| !cell.is_empty());
    start.unwrap_or(0)..last.map_or(0, |last| last + 1)
}

pub(super) fn looks_like_a_value(cell: &str) -> bool {
    let digits = unsigned(cell.trim_start_matches(['(', '[', '<', '>', '$', '€', '£', '\'']));
    (digits.trim_start_matches('.')).starts_with(|c: char| c.is_ascii_digit())
        || is_spreadsheet_error(cell)
        || MISSING.iter().any(|word| word.eq_ignore_ascii_case(cell))
}

/// Decides whether rows such as `12,5` are two columns or one with decimal commas.
fn settle_commas(
    text: &str,
    detected: Separator,
    options: &ReadOptions,
    notices: &mut Vec<String>,
) -> Result<Separator> {
    if !matches!(detected, Separator::Comma | Separator::Spaces) {
        return Ok(detected);
    }
    let is_single = |row: &Row| could_be_one_decimal(row.text) || is_whole(row.text);
    let all = rows(text).filter(|row| row.comment().is_none());
    let mut body = all.clone().skip_while(|row| !is_single(row));
    let example = body.clone().find(|row| could_be_one_decimal(row.text));
    let Some(example) = example.filter(|_| body.all(|row| is_single(&row))) else {
        return Ok(detected);
    };
    let above = all.take_while(|row| !is_single(row)).last();
    let mut headings = Vec::new();
    Separator::Comma.split(above.map_or("", |row| row.text), &mut headings);

    let by_number = (options.column.as_ref()).is_some_and(|c| c.trim().parse::<usize>().is_ok());
    let as_integers = options
        .dtype
        .or(options.default_dtype)
        .is_some_and(DType::is_integer);
    match options.decimal {
        Some(Decimal::Comma) => Ok(Separator::Semicolon),
        Some(Decimal::Point) => Ok(Separator::Comma),
        None if filled(&headings).len() == 2 => Ok(Separator::Comma),
        None if above.is_some() && headings.len() == 1 && !by_number => {
            notices.push(format!(
                "`{}` is read as one number, since there is one heading; --decimal point makes it two",
                example.text.trim()
            ));
            Ok(Separator::Tab)
        }
        None if by_number || as_integers => Ok(Separator::Comma),
        None => Err(at_line(
            example.line,
            format!(
                "`{}` is ambiguous: give --decimal comma if it is one number, or --decimal point if it is two columns",
                excerpt(example.text)
            ),
        )),
    }
}

/// Whether the row is one number with no decimal mark.
fn is_whole(row: &str) -> bool {
    !row.contains(['.', ',']) && is_number(row.trim(), Marks::Either)
}

/// The column with this name, and its row. NumPy writes that row as a comment.
fn find_heading<'a>(
    text: &'a str,
    separator: Separator,
    marks: Marks,
    name: &str,
) -> Result<(usize, Row<'a>)> {
    let mut cells = Vec::new();
    let mut headings = None;
    let mut found = None;
    for row in rows(text).take(MAX_PREAMBLE_ROWS) {
        // A heading may itself start with a sign, as `% change` does.
        let is_whole = row.text.trim_start().starts_with(name.trim());
        let text = row.comment().filter(|_| !is_whole).unwrap_or(row.text);
        separator.split(text, &mut cells);
        let is_data = |index: usize| cells.get(index).is_some_and(|cell| is_number(cell, marks));
        if row.comment().is_none() {
            match found {
                Some((index, _)) if is_data(index) => break,
                None if filled(&cells).all(is_data) => break,
                _ => {}
            }
        }
        if !(0..cells.len()).any(is_data) {
            headings = Some(cells.join("`, `"));
        }
        let named = |same: fn(&str, &str) -> bool| -> Vec<usize> {
            let indices = 0..cells.len();
            indices.filter(|&i| same(cells[i], name.trim())).collect()
        };
        let exact = Some(named(|a, b| a == b)).filter(|matches| !matches.is_empty());
        match exact.unwrap_or_else(|| named(str::eq_ignore_ascii_case))[..] {
            [] => {}
            [index] => found = Some((index, row)),
            _ => {
                let cause = format!("several columns are named `{name}`; pick one by its number");
                return Err(at_line(row.line, cause));
            }
        }
    }
    found.ok_or_else(|| {
        Error::invalid_argument(match headings {
            Some(names) => format!(
                "no column is named `{name}`; there are `{}`",
                excerpt(&names)
            ),
            None => format!(
                "no column is named `{name}`; without a header, pick one by its number from 0"
            ),
        })
    })
}

/// Explains a table in which no row could be read, by its last row, which is surely not a title.
fn no_numbers(rows: &[Row], separator: Separator, marks: Marks, picked: Option<usize>) -> Error {
    let Some(row) = rows.last() else {
        return invalid_file("there are no rows below the header");
    };
    let mut cells = Vec::new();
    separator.split(row.text, &mut cells);
    if let Some(index) = picked {
        return match cells.get(index) {
            Some(cell) => not_a_number(row.line, cell),
            None => Error::invalid_argument(format!(
                "there is no column {index}: line {} has {}, numbered from 0",
                row.line,
                cells.len()
            )),
        };
    }
    let used = &cells[filled(&cells)];
    let bad = used.iter().find(|cell| !is_number(cell, marks));
    let hint = match used.iter().any(|cell| is_number(cell, marks)) {
        true => "no row is all numbers (--column picks one column)",
        false => "no row of numbers was found",
    };
    not_a_number(row.line, bad.unwrap_or(&"")).context(hint)
}
