//! What kernels have printed.

use std::fmt::{self, Write};

use super::journal::Label;
use crate::shader::log;

/// What kernels printed between two waits. [`Device::on_print`](crate::Device::on_print) receives it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Printout {
    /// By launch, then by thread, and then in the order in which each thread printed them.
    pub lines: Vec<PrintedLine>,
    /// How many more found no room.
    pub dropped: u64,
}

/// What one thread printed with one `printf`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PrintedLine {
    /// The entry point's name.
    pub kernel: String,
    /// The file of the `printf`.
    pub file: String,
    /// Its line, counted from 1.
    pub line: u32,
    /// The thread's `global_invocation_id`.
    pub thread: [u32; 3],
    /// The format with its values, and without a final line break.
    pub text: String,
}

impl Printout {
    /// Reads the words of a [`log`]. `label` gives the kernel of an origin.
    pub(super) fn decode<'a>(words: &[u32], label: impl Fn(u32) -> Option<&'a Label>) -> Self {
        let used = (words[log::USED] as usize).min(log::CAPACITY);
        let (records, mut start) = (&words[log::RECORDS..], 0);
        let mut lines = Vec::new();
        // An unchecked kernel may have written anything here.
        while start < used
            && let Some(([origin, launch, site, x, y, z], values)) = (records[start..]
                .split_first_chunk::<{ log::HEADER }>())
            .map(|(header, rest)| (*header, rest))
            && let Some(label) = label(origin)
            && let Some(site) = label.sites.get(site as usize)
            && let Some(message) = &site.message
        {
            let line = PrintedLine {
                kernel: label.kernel.clone(),
                file: site.file.clone(),
                line: site.line,
                thread: [x, y, z],
                text: message.text(values),
            };
            lines.push(((origin, launch), line));
            start += log::HEADER + message.words();
        }
        for launch in lines.chunk_by_mut(|a, b| a.0 == b.0) {
            launch.sort_by_key(|(_, line)| [2, 1, 0].map(|axis| line.thread[axis]));
        }
        Self {
            lines: lines.into_iter().map(|(_, line)| line).collect(),
            dropped: u64::from(words[log::DROPPED + 1]) << 32 | u64::from(words[log::DROPPED]),
        }
    }
}

/// Each line, and then the count of any that were dropped.
impl fmt::Display for Printout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines
            .iter()
            .try_for_each(|line| writeln!(f, "{line}"))?;
        match self.dropped {
            0 => Ok(()),
            dropped => writeln!(
                f,
                "{dropped} more printed lines were dropped, for want of room"
            ),
        }
    }
}

/// Characters that would drive a terminal are spelt out.
impl fmt::Display for PrintedLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [x, y, z] = self.thread;
        let whole = format!(
            "{}:{}: thread ({x}, {y}, {z}): {}",
            self.file, self.line, self.text
        );
        whole
            .chars()
            .try_for_each(|it| match it.is_control() && !matches!(it, '\n' | '\t') {
                true => write!(f, "{}", it.escape_default()),
                false => f.write_char(it),
            })
    }
}
