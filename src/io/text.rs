//! Text files, whichever system or editor saved them.

use std::borrow::Cow;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};

use super::source::Source;
use super::{check_room, in_file, invalid_file};
use crate::error::{Error, Result};

/// Reads UTF-8, or UTF-16 with a byte-order mark, and ends every line with `\n`.
///
/// Bytes of another encoding become U+FFFD, which is harmless in a comment and an error elsewhere.
/// Errors name the file.
pub(crate) fn read_text(path: &Path, max_bytes: u64) -> Result<String> {
    let text = Source::open(path).and_then(|source| decode(source, max_bytes));
    text.map_err(in_file(path))
}

/// As [`read_text`], for what `-` names.
#[cfg(feature = "cli")]
pub(crate) fn read_standard_input(max_bytes: u64) -> Result<String> {
    let text = Source::standard_input().and_then(|source| decode(source, max_bytes));
    text.map_err(in_file(Path::new("-")))
}

/// UTF-8 is held once.
pub(super) fn decode(source: Source, max_bytes: u64) -> Result<String> {
    let mut bytes = source.read_all(max_bytes)?;
    let (encoding, mark) = Encoding::for_bom(&bytes).unwrap_or((UTF_8, 0));
    bytes.drain(..mark);
    if encoding != UTF_8 || str::from_utf8(&bytes).is_err() {
        check_room::<[u8; 3]>(bytes.len())?;
        if let Cow::Owned(text) = encoding.decode_without_bom_handling(&bytes).0 {
            bytes = text.into_bytes();
        }
    }
    if bytes.contains(&0) {
        return Err(invalid_file(
            "it has zero bytes, so it is binary, or UTF-16 without a byte-order mark; save it as UTF-8 text",
        ));
    }
    if bytes.contains(&b'\r') {
        let mut follows_return = false;
        bytes.retain_mut(|byte| {
            let is_kept = !(follows_return && *byte == b'\n');
            follows_return = *byte == b'\r';
            if follows_return {
                *byte = b'\n';
            }
            is_kept
        });
    }
    String::from_utf8(bytes).map_err(|error| Error::internal(error.to_string()))
}

/// The start of a file as text, unless it is binary.
pub(super) fn sample(start: &[u8]) -> Option<Cow<'_, str>> {
    let text = UTF_8.decode(start).0;
    let is_binary = |c: char| c.is_ascii_control() && !c.is_ascii_whitespace() && c != '\x1a';
    // A heading may have a few letters in another encoding.
    let is_garbled = text.matches('\u{fffd}').count() * 8 > text.chars().count();
    (!text.contains(is_binary) && !is_garbled).then_some(text)
}
