//! Text tables. A table is read as its author meant it, or refused with the line and the cause.

mod foreign;
mod layout;
mod marked;
mod number;
mod rows;
#[cfg(test)]
mod tests;

use std::io::{self, Write};

use super::scalar::Fit;
use super::{Array, DType, ReadOptions, Scalar, invalid_file};
use crate::error::{Error, Result};
use layout::Layout;
use marked::PassedOver;
use number::{Marks, Number, could_be_grouped, is_digits, is_number};
use rows::{Separator, rows};

/// The mark between a number's whole part and its fraction.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub(crate) enum Decimal {
    Point,
    Comma,
}

/// One row or one column gives one axis, as with `numpy.loadtxt`; anything else gives two.
pub(super) fn read(text: &str, options: &ReadOptions, notices: &mut Vec<String>) -> Result<Array> {
    let stated = options.dtype.or(options.default_dtype);
    foreign::check(rows(text))?;
    let layout = match Layout::find(text, options, notices) {
        Err(_) if rows(text).all(|row| row.comment().is_some()) => {
            if rows(text).next().is_some() {
                notices.push("every line is a comment, so the array is empty".to_owned());
            }
            return Array::zeros(stated.unwrap_or(DType::F64), &[0]);
        }
        found => found?,
    };

    let mut survey = Survey::default();
    let passed_over = each_number(text, &layout, |line, cell, number| {
        survey.add(line, cell, number);
        Ok(())
    })?;
    passed_over.announce(notices);
    survey.check_pairs()?;
    if layout.marks == Marks::Either {
        survey.check_marks(layout.separator, notices)?;
    }

    let dtype = stated.unwrap_or(survey.dtype());
    let shape = match [survey.count / layout.columns.len(), layout.columns.len()] {
        [1, _] | [_, 1] => vec![survey.count],
        both => both.to_vec(),
    };
    let mut array = Array::zeros(dtype, &shape)?;
    let mut slots = array.bytes_mut().chunks_exact_mut(dtype.size());
    let mut first_rounded = None;
    each_number(text, &layout, |line, cell, number| {
        let stored = number.value(dtype).zip(slots.next());
        let cause = match stored.map_or(Fit::Impossible, |(value, slot)| value.store(dtype, slot)) {
            Fit::Exact | Fit::Rounded => return Ok(()),
            Fit::RoundedInteger if options.dtype.is_some() => {
                first_rounded.get_or_insert((line, cell));
                return Ok(());
            }
            Fit::RoundedInteger => {
                format!("would be rounded as {dtype}; --dtype {dtype} allows that")
            }
            Fit::Impossible => format!("does not fit in {dtype}; --dtype sets the type"),
        };
        Err(at_line(line, format!("`{}` {cause}", excerpt(cell))))
    })?;
    if let Some((line, cell)) = first_rounded {
        notices.push(format!(
            "integers were rounded to fit {dtype}, the first being {cell} on line {line}"
        ));
    }
    Ok(array)
}

/// Whether some text is meant as a table. Where its bytes could be data too, most of its words must be numbers.
pub(super) fn is_likely(text: &str, could_be_bytes: bool) -> bool {
    let words = text.split(|c: char| c.is_whitespace() || ",;\"()".contains(c));
    let words = words.filter(|word| !word.is_empty());
    let mut numbers = words.clone().filter(|word| is_number(word, Marks::Either));
    match could_be_bytes {
        true => 2 * numbers.count() > words.count(),
        false => numbers.next().is_some(),
    }
}

/// The cells of the row above the numbers, if there is one for each column.
pub(super) fn headings(text: &str, options: &ReadOptions) -> Option<Vec<String>> {
    let layout = Layout::find(text, options, &mut Vec::new()).ok()?;
    let above = rows(text).find(|row| Some(row.line) == layout.heading_line)?;
    let mut cells = Vec::new();
    layout.separator.split(above.text, &mut cells);
    let cells = cells.get(layout.columns.clone())?;
    Some(cells.iter().map(|cell| cell.trim().to_owned()).collect())
}

/// Writes one row for each run of the last axis, or one column if that is the only axis.
/// Every value has the fewest digits that read back as the same bits.
pub(super) fn write(writer: &mut dyn Write, array: &Array, separator: char) -> io::Result<()> {
    let width = match array.shape() {
        [_, .., last] => *last,
        _ => 1,
    };
    // `1,5` would read back as ambiguous.
    let padded = separator == ',' && width == 2 && array.dtype().is_integer();
    let single = matches!(array.dtype().real(), DType::F16 | DType::F32);
    let real = |writer: &mut dyn Write, value: f64| match value {
        _ if value.is_nan() => write!(writer, "nan"),
        _ if single => write!(writer, "{:?}", value as f32),
        _ => write!(writer, "{value:?}"),
    };
    for (index, value) in array.scalars().enumerate() {
        match value {
            Scalar::Integer(value) => write!(writer, "{value}")?,
            Scalar::Real(value) => real(writer, value)?,
            Scalar::Complex(re, im) => {
                real(writer, re)?;
                writer.write_all(if im.is_sign_negative() { b"-" } else { b"+" })?;
                real(writer, im.abs())?;
                writer.write_all(b"j")?;
            }
        }
        match (index + 1) % width {
            0 => writeln!(writer)?,
            _ if padded => write!(writer, ", ")?,
            _ => write!(writer, "{separator}")?,
        }
    }
    Ok(())
}

/// Visits every wanted cell with its line, in order.
fn each_number<'a>(
    text: &'a str,
    layout: &Layout,
    mut visit: impl FnMut(usize, &'a str, &Number) -> Result<()>,
) -> Result<PassedOver<'a>> {
    let (mut cells, mut passed_over) = (Vec::new(), PassedOver::default());
    let top = layout.heading_line.unwrap_or(layout.first_line);
    for row in rows(text) {
        if row.line > top {
            passed_over.gap_above(row);
        }
        layout.separator.split(row.text, &mut cells);
        if row.comment().is_none() && row.line < layout.first_line {
            continue;
        }
        if row.comment().is_some() && !layout.takes_marked(row, &cells)? {
            if layout.is_notable(row) {
                passed_over.comment(row);
            }
            continue;
        }
        for &cell in layout.wanted(row, &cells)? {
            let number = Number::parse(cell, layout.marks);
            visit(
                row.line,
                cell,
                &number.ok_or_else(|| not_a_number(row.line, cell))?,
            )?;
        }
    }
    Ok(passed_over)
}

/// What a first pass over the numbers finds.
#[derive(Default)]
struct Survey<'a> {
    count: usize,
    complex: bool,
    fractional: bool,
    beyond_i64: bool,
    point: MarkUse<'a>,
    comma: MarkUse<'a>,
    /// The first cell such as `(1,234)`, which to an accountant is a negative number.
    whole_pair: Option<(usize, &'a str)>,
    has_other_pair: bool,
    has_real: bool,
}

#[derive(Default)]
struct MarkUse<'a> {
    /// The line and the cell.
    first: Option<(usize, &'a str)>,
    /// Some cell has it where it cannot be grouping thousands.
    surely_decimal: bool,
}

impl<'a> Survey<'a> {
    fn add(&mut self, line: usize, cell: &'a str, number: &Number) {
        self.count += 1;
        self.complex |= number.is_complex();
        if !number.is_integer() {
            self.fractional = true;
        } else if let Some(Scalar::Integer(value)) = number.value(DType::U64) {
            self.beyond_i64 |= value > i64::MAX.into();
        }
        self.has_real |= !number.is_complex();
        if number::pair(cell).is_some() {
            match cell.trim_matches(['(', ')']).split(',').all(is_digits) {
                true => self.whole_pair = self.whole_pair.or(Some((line, cell))),
                false => self.has_other_pair = true,
            }
            return;
        }
        for (mark, seen) in [('.', &mut self.point), (',', &mut self.comma)] {
            if !seen.surely_decimal && cell.contains(mark) {
                seen.first.get_or_insert((line, cell));
                seen.surely_decimal = !could_be_grouped(cell, mark);
            }
        }
    }

    fn dtype(&self) -> DType {
        match self {
            Self { complex: true, .. } => DType::C128,
            Self {
                fractional: true, ..
            } => DType::F64,
            Self {
                beyond_i64: true, ..
            } => DType::U64,
            _ => DType::I64,
        }
    }

    fn check_pairs(&self) -> Result<()> {
        match self.whole_pair {
            Some((line, cell)) if self.has_real && !self.has_other_pair => Err(at_line(
                line,
                format!(
                    "`{cell}` may be a complex number or a negative one; write it as 1+2j, or with a minus sign"
                ),
            )),
            _ => Ok(()),
        }
    }

    /// Refuses to guess whether a point or comma is a decimal mark or groups thousands.
    fn check_marks(&self, separator: Separator, notices: &mut Vec<String>) -> Result<()> {
        // Semicolons separate cells where the comma is the decimal mark.
        let continental = separator == Separator::Semicolon;
        match (self.point.first, self.comma.first) {
            (Some((point_line, point)), Some((line, comma))) => Err(at_line(
                line,
                format!(
                    "`{}` has a comma and `{}` on line {point_line} has a point; if one of them groups thousands, name the other with --decimal",
                    excerpt(comma),
                    excerpt(point)
                ),
            )),
            (None, Some((line, cell))) if !self.comma.surely_decimal && !continental => {
                Err(at_line(
                    line,
                    format!(
                        "`{cell}` is ambiguous: give --decimal comma if that is a fraction, or --decimal point if the comma groups thousands"
                    ),
                ))
            }
            (Some((line, cell)), None) if !self.point.surely_decimal && continental => {
                notices.push(format!(
                    "`{cell}` on line {line} is read as a fraction; give --decimal comma if the point groups thousands"
                ));
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

fn at_line(line: usize, cause: String) -> Error {
    invalid_file(format!("line {line}: {cause}")).with("line", line)
}

fn not_a_number(line: usize, cell: &str) -> Error {
    if cell.is_empty() {
        return at_line(
            line,
            "a cell is empty; write nan for a missing value".into(),
        );
    }
    let grouped = [Decimal::Point, Decimal::Comma]
        .into_iter()
        .find(|&mark| is_number(cell, Marks::Stated(mark)));
    let hint = match grouped {
        Some(Decimal::Point) => "; give --decimal point if its commas group thousands",
        Some(Decimal::Comma) => "; give --decimal comma if its points group thousands",
        None => "",
    };
    at_line(line, format!("`{}` is not a number{hint}", excerpt(cell)))
}

/// The start of some text, short and safe to print.
fn excerpt(text: &str) -> String {
    const SHOWN: usize = 100;
    let mut characters = text.trim().chars();
    let printable = |c: char| if c.is_control() { ' ' } else { c };
    let start: String = characters.by_ref().take(SHOWN).map(printable).collect();
    start
        + if characters.next().is_some() {
            "…"
        } else {
            ""
        }
}
