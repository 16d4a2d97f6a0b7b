//! Cutting text into rows and cells, and finding what separates the cells.

use super::number::{Marks, is_digits, is_number, pair, unsigned};

/// Rows from each end of the file that vote on the separator.
const VOTING_ROWS: usize = 100;

/// A spreadsheet's heading may wrap over a few lines inside its quotes.
const MAX_QUOTED_LINES: usize = 8;

/// What spreadsheets write for a value that they could not compute, besides words such as `#DIV/0!`
/// and `#NAME?`. These are not comments.
const SPREADSHEET_ERRORS: [&str; 4] = ["#N/A", "#N/D", "#N/B", "#NV"];

/// Of `(re, im)`.
const MAX_PAIR_BYTES: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Separator {
    Semicolon,
    Tab,
    Comma,
    Spaces,
}

/// One row of text that is not blank.
#[derive(Clone, Copy, Debug)]
pub(super) struct Row<'a> {
    /// Counted from 1.
    pub line: usize,
    pub text: &'a str,
    /// The empty rows just above it.
    pub gap: usize,
}

impl<'a> Row<'a> {
    /// The text after the comment sign, if the whole row is a comment.
    pub(super) fn comment(self) -> Option<&'a str> {
        comment(self.text)
    }
}

fn comment(text: &str) -> Option<&str> {
    let text = text.trim_start();
    let rest = ["#", "%", "//"].iter().find_map(|s| text.strip_prefix(s))?;
    (!is_spreadsheet_error(text)).then(|| rest.trim_start_matches(['#', '%']))
}

pub(super) fn is_spreadsheet_error(text: &str) -> bool {
    let is_word = |word: &str| {
        let after = word.trim_start_matches(|c: char| c.is_uppercase() || "/0¡¿".contains(c));
        after.len() < word.len() && after.starts_with(['!', '?'])
    };
    SPREADSHEET_ERRORS.iter().any(|name| text.starts_with(name))
        || text.strip_prefix('#').is_some_and(is_word)
}

/// Every row that has more than separators in it, comments included. A lone `""` is an empty cell.
pub(super) fn rows(text: &str) -> impl Iterator<Item = Row<'_>> + Clone {
    // DOS ended files with Ctrl-Z.
    let mut rest = text.trim_end_matches(['\x1a', '\n']);
    let mut next_line = 1;
    std::iter::from_fn(move || {
        let mut gap = 0;
        while !rest.is_empty() {
            let (length, lines) = row_extent(rest);
            let (line, text) = (next_line, &rest[..length]);
            rest = rest.get(length + 1..).unwrap_or("");
            next_line += lines;
            let is_filled = |c: char| !c.is_whitespace() && !",;\"".contains(c);
            if text.contains(is_filled) || (text.contains('"') && !text.contains([',', ';', '\t']))
            {
                return Some(Row { line, text, gap });
            }
            gap += 1;
        }
        None
    })
}

/// The bytes and lines of the first row: one line, unless a quoted cell goes on in the next.
fn row_extent(text: &str) -> (usize, usize) {
    let mut lines = text.split('\n');
    let first = lines.next().unwrap_or("");
    let has_odd_quotes = |line: &str| line.matches('"').count() % 2 == 1;
    let opens_a_cell = first.rsplit_once('"').is_some_and(|(before, _)| {
        (before.is_empty() || before.ends_with([',', ';', '\t'])) && !before.starts_with(['#', '%'])
    });
    if opens_a_cell && has_odd_quotes(first) {
        let mut length = first.len();
        for (extra, line) in lines.take(MAX_QUOTED_LINES).enumerate() {
            length += 1 + line.len();
            if has_odd_quotes(line) {
                return (length, extra + 2);
            }
        }
    }
    (first.len(), 1)
}

impl Separator {
    /// The separator that most rows with numbers in them use.
    pub(super) fn detect(text: &str) -> Self {
        let order = [Self::Spaces, Self::Comma, Self::Tab, Self::Semicolon];
        let ends = (text.lines().take(VOTING_ROWS)).chain(text.lines().rev().take(VOTING_ROWS));
        let vote = |of_comments: bool| {
            let voters = (ends.clone()).filter(|text| comment(text).is_some() == of_comments);
            Vec::from_iter(voters.filter_map(Self::of_row))
        };
        // Every row may start with a sign.
        let votes = Some(vote(false)).filter(|it| !it.is_empty());
        let votes = votes.unwrap_or_else(|| vote(true));
        let count = |separator: &Self| votes.iter().filter(|&vote| vote == separator).count();
        let best = order.into_iter().filter(|s| count(s) > 0).max_by_key(count);
        best.unwrap_or(Self::Spaces)
    }

    fn of_row(text: &str) -> Option<Self> {
        let mut cells = Vec::new();
        let mut share_of_numbers = |separator: Self| {
            separator.split(text, &mut cells);
            let numbers = cells.iter().filter(|c| is_number(c, Marks::Either)).count();
            let filled = cells.iter().filter(|cell| !cell.is_empty()).count();
            let is_cut = cells.len() > 1 || separator == Self::Spaces;
            let strands_commas = cells.iter().any(|cell| cell.ends_with(','));
            match is_cut && !strands_commas {
                true => numbers as f64 / filled.max(1) as f64,
                false => 0.0,
            }
        };
        // These two never occur inside a number, so any number beside one settles it.
        for separator in [Self::Semicolon, Self::Tab] {
            if share_of_numbers(separator) > 0.0 {
                return Some(separator);
            }
        }
        match (
            share_of_numbers(Self::Comma),
            share_of_numbers(Self::Spaces),
        ) {
            (0.0, 0.0) => None,
            (comma, spaces) if comma >= spaces => Some(Self::Comma),
            _ => Some(Self::Spaces),
        }
    }

    /// Replaces `cells` with the row's cells, without padding, quotes or a trailing comment.
    pub(super) fn split<'a>(self, row: &'a str, cells: &mut Vec<&'a str>) {
        cells.clear();
        let mut rest = Some(row);
        while let Some(text) = rest {
            let cell;
            (cell, rest) = self.first_cell(text);
            let is_label = cells.is_empty() && cell.starts_with('#');
            if let Some((before, _)) = cell.split_once('#').filter(|_| !is_label) {
                let before = before.trim_end();
                let stands_alone = before.is_empty() && !is_spreadsheet_error(cell);
                if stands_alone && self == Self::Spaces {
                    return;
                }
                // Old Windows programs write infinity as `1.#INF`, which must not be read as 1.
                if !cell.contains(".#") && is_number(before, Marks::Either) {
                    return cells.push(before);
                }
            }
            if self != Self::Spaces || !cell.is_empty() {
                cells.push(cell);
            }
        }
    }

    /// The first cell, and what follows its separator.
    fn first_cell(self, text: &str) -> (&str, Option<&str>) {
        let text = text.trim_start_matches(|c: char| {
            c.is_whitespace() && (self == Self::Spaces || !self.matches(c))
        });
        let protected = match self {
            _ if text.starts_with('"') => quoted_length(text),
            Self::Spaces => pair_length(text).unwrap_or_else(|| spaced_complex_length(text)),
            _ => pair_length(text).unwrap_or(0),
        };
        let (cell, rest) = match text[protected..].find(|c| self.matches(c)) {
            Some(at) => (&text[..protected + at], Some(&text[protected + at + 1..])),
            None => (text, None),
        };
        let cell = cell.trim_end();
        let unquoted = cell.strip_prefix('"').and_then(|c| c.strip_suffix('"'));
        (unquoted.map_or(cell, str::trim), rest)
    }

    fn matches(self, character: char) -> bool {
        match self {
            Self::Semicolon => character == ';',
            Self::Tab => character == '\t',
            Self::Comma => character == ',',
            Self::Spaces => character == ' ' || character == '\t',
        }
    }
}

/// The length up to the closing quote, or 0 if there is none. A doubled quote does not close.
fn quoted_length(text: &str) -> usize {
    let mut quotes = text.match_indices('"').skip(1).map(|(at, _)| at);
    while let Some(at) = quotes.next() {
        if !text[at + 1..].starts_with('"') {
            return at + 1;
        }
        quotes.next();
    }
    0
}

/// The length of a leading `(1.5, -2)`.
fn pair_length(text: &str) -> Option<usize> {
    let mut inside = text.strip_prefix('(')?.bytes().take(MAX_PAIR_BYTES);
    let length = inside.position(|byte| byte == b')')? + 2;
    pair(&text[..length]).map(|_| length)
}

/// The length of a leading `1.5 - 2i`, as MATLAB and Julia write it, or 0.
fn spaced_complex_length(text: &str) -> usize {
    let mut words = text.split_ascii_whitespace().skip(1);
    let Some("+" | "-") = words.next() else {
        return 0;
    };
    match words.next() {
        Some(last) if last.ends_with(['i', 'j', 'm', ')']) => {
            last.as_ptr().addr() - text.as_ptr().addr() + last.len()
        }
        _ => 0,
    }
}

/// Whether the row is `12,5`: two integers, or one number with a decimal comma.
pub(super) fn could_be_one_decimal(row: &str) -> bool {
    let row = row.split('#').next().unwrap_or(row).trim();
    match row.split_once(',') {
        Some((whole, fraction)) => {
            is_digits(unsigned(whole))
                && fraction.starts_with(|c: char| c.is_ascii_digit())
                && !fraction.contains([' ', '.'])
                && is_number(row, Marks::Either)
        }
        None => false,
    }
}
