//! `printf` and `assert` in a kernel.
//!
//! naga's module has no statement for them, so the front end leaves [`Marker`]s, which any pass carries along as
//! ordinary variables. The last pass turns those into code that sends the values: to the [`log`] for a `printf`, and
//! to the report for an `assert`. The host puts a [`Message`] into words.

mod c;
mod format;

use std::ops::Range;

use naga::Span;

pub(crate) use c::Strings;
pub(super) use format::Format;

use crate::io::DType;

/// The layout of the buffer in which kernels print: `u32` words. Those before `RECORDS` start as zeros.
pub(crate) mod log {
    /// How many words the records take. It stops soon after `CAPACITY`.
    pub const USED: usize = 0;
    /// Two words, the low one first: how many records found no room.
    pub const DROPPED: usize = 1;
    pub const RECORDS: usize = 4;
    /// A record starts with its launch's origin and number, its site, and the thread's `global_invocation_id`.
    pub const HEADER: usize = 6;
    /// The most that follows a header.
    pub const VALUE_WORDS: usize = 8 * crate::shader::limits::MAX_PRINTED_VALUES as usize;
    pub const WORDS: usize = 1 << 18;
    /// A record is kept if it starts before this word of the records, where even the longest has room.
    pub const CAPACITY: usize = WORDS - RECORDS - HEADER - VALUE_WORDS;
}

/// What a `printf` or an `assert` says.
#[derive(Clone, Debug)]
pub(crate) struct Message {
    /// The text of an assertion's condition.
    pub condition: Option<String>,
    pub(super) format: Format,
    /// The type of each value, and its number of components.
    pub(super) values: Vec<(DType, usize)>,
}

/// How many words values of these types take: one for each component, or two if that has 64 bits.
pub(super) fn words(values: &[(DType, usize)]) -> usize {
    let each = values.iter();
    each.map(|&(dtype, count)| count * dtype.size().div_ceil(4))
        .sum()
}

impl Message {
    /// How many words its values take.
    pub fn words(&self) -> usize {
        words(&self.values)
    }

    /// The format with the values in `words`, and no final line break.
    pub fn text(&self, words: &[u32]) -> String {
        let mut text = self.format.fill(&self.values, words);
        text.truncate(text.strip_suffix('\n').unwrap_or(&text).len());
        text
    }
}

/// A local `bool` that stands for a call, which is made where it is stored to. Its name, which no kernel can
/// spell, holds the call's constant parts. The variables called [`Marker::VALUE`] that follow it hold the values.
pub(super) struct Marker {
    /// Where an assertion's condition is in the source.
    pub condition: Option<Range<usize>>,
    pub format: Format,
}

impl Marker {
    pub const VALUE: &str = "printed value";

    pub fn name(condition: Option<Span>, format: &str) -> String {
        match condition.map(|span| span.to_range().unwrap_or_default()) {
            Some(Range { start, end }) => format!("{start}..{end}%{format}"),
            None => format!("%{format}"),
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        let (place, format) = name.split_once('%')?;
        let condition = match place.split_once("..") {
            Some((start, end)) => Some(start.parse().ok()?..end.parse().ok()?),
            None => None,
        };
        let format = Format::parse(format).ok()?;
        Some(Self { condition, format })
    }
}
