//! Text files, whichever system or editor saved them.

use std::io::Read;
use std::path::Path;

use super::{in_file, invalid_file, open, read_failure};
use crate::error::Result;

/// Reads UTF-8, or UTF-16 with a byte-order mark, and ends every line with `\n`.
///
/// Bytes of another encoding become U+FFFD, which is harmless in a comment and an error elsewhere.
/// Errors name the file.
pub(crate) fn read_text(path: &Path, max_bytes: u64) -> Result<String> {
    let (mut file, size) = open(path).map_err(in_file(path))?;
    decode(&mut file, size, max_bytes).map_err(in_file(path))
}

/// Reads a whole file as it is. Errors name the file.
pub(crate) fn read_bytes(path: &Path, max_bytes: u64) -> Result<Vec<u8>> {
    let (mut file, size) = open(path).map_err(in_file(path))?;
    read_all(&mut file, size, max_bytes).map_err(in_file(path))
}

/// Reads a whole file of at most `max_bytes`. `size` is its size, unless it is a pipe.
pub(super) fn read_all(
    reader: &mut dyn Read,
    size: Option<u64>,
    max_bytes: u64,
) -> Result<Vec<u8>> {
    let too_large = || {
        invalid_file(format!("it is larger than the limit of {max_bytes} bytes"))
            .with("limit", max_bytes)
    };
    let expected = size.unwrap_or(0);
    if expected > max_bytes {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    (bytes.try_reserve_exact(expected as usize)).map_err(|error| read_failure(error.into()))?;
    (reader.take(max_bytes + 1).read_to_end(&mut bytes)).map_err(read_failure)?;
    if bytes.len() as u64 > max_bytes {
        return Err(too_large());
    }
    Ok(bytes)
}

pub(super) fn decode(reader: &mut dyn Read, size: Option<u64>, max_bytes: u64) -> Result<String> {
    let bytes = read_all(reader, size, max_bytes)?;
    let mut text = encoding_rs::UTF_8.decode(&bytes).0.into_owned();
    drop(bytes);
    if text.contains('\0') {
        return Err(invalid_file(
            "it has zero bytes, so it is binary, or UTF-16 without a byte-order mark; save it as UTF-8 text",
        ));
    }
    if text.contains('\r') {
        text = text.replace("\r\n", "\n");
        text = text.replace('\r', "\n");
    }
    Ok(text)
}
