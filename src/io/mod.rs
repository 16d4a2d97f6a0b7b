//! Files: arrays in the formats of `docs/files.md`; text; and outputs that appear whole.

mod array;
mod binary;
mod dtype;
mod format;
mod mat;
mod memory;
mod npy;
mod npz;
#[cfg(feature = "cli")]
mod png;
mod read;
mod scalar;
mod source;
#[cfg(any(test, feature = "cli"))]
mod staged;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod wav;
#[cfg(any(test, feature = "cli"))]
mod write;

use std::io;
use std::path::Path;

pub(crate) use array::{Array, Shape};
pub use dtype::{DType, Element};
pub(crate) use format::{Format, names_array, names_picture, split_member};
pub(crate) use memory::{check_room, try_collect, try_zeros};
pub(crate) use read::{
    Loaded, ReadOptions, archive_members, names_table, read_array, table_headings,
};
pub(crate) use scalar::{Fit, Scalar};
#[cfg(any(test, feature = "cli"))]
pub(crate) use staged::{Staged, check_writable, destination, write_file};
#[cfg(feature = "cli")]
pub(crate) use staged::{discard_unfinished_and_exit, is_standard_output_taken, is_stream};
pub(crate) use table::Decimal;
#[cfg(feature = "cli")]
pub(crate) use text::read_standard_input;
pub(crate) use text::read_text;
#[cfg(feature = "cli")]
pub(crate) use write::{Output, check_holds};
#[cfg(any(test, feature = "cli"))]
pub(crate) use write::{stage_array, write_array};

use crate::error::{Error, ErrorKind};

/// A table, or what else must be held whole to be read from a pipe.
const MAX_UNSIZED_BYTES: u64 = 1 << 30;
/// Of a compressed array. A small file could otherwise ask for all the memory there is.
const MAX_EXPANDED_BYTES: u64 = 1 << 30;
/// In one archive.
const MAX_MEMBERS: usize = 10_000;

/// Makes an error name the file that it is about.
pub(crate) fn in_file(path: &Path) -> impl Fn(Error) -> Error {
    move |error| (error.context(one_line(path))).with("file", path.display().to_string())
}

/// A path for a message, in which a line break would start what looks like another message.
fn one_line(path: &Path) -> String {
    path.display().to_string().replace('\n', "\\n")
}

pub(crate) fn invalid_file(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidFile, message)
}

pub(crate) fn read_failure(cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::UnexpectedEof => invalid_file("the file is cut short"),
        io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput => {
            invalid_file(format!("it is damaged: {cause}"))
        }
        io::ErrorKind::OutOfMemory => {
            Error::new(ErrorKind::OutOfMemory, "the host has no room to read it")
        }
        _ => Error::new(ErrorKind::Io, format!("cannot read it: {cause}")),
    }
}

/// The first few of an archive's names, for a message.
fn listed<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    const SHOWN: usize = 20;
    let quoted = |(at, name)| match at {
        SHOWN => "…".to_owned(),
        _ => format!("`{name}`"),
    };
    Vec::from_iter(names.into_iter().enumerate().take(SHOWN + 1).map(quoted)).join(", ")
}
