//! NumPy's `.npy` format, versions 1 to 3.

use std::io::{self, Read, Write};

use serde_json::Value;

use super::array::byte_count;
use super::binary::{self, Layout};
use super::{Array, DType, Shape, invalid_file, read_failure};
use crate::error::{Error, ErrorKind, Result};

pub(super) const MAGIC: &[u8; 6] = b"\x93NUMPY";

/// The most that version 1 can hold. Only structured types need more.
const MAX_HEADER_BYTES: usize = 65_535;

/// Reads what follows the magic string. `file_bytes` is the whole file's size, unless it is a pipe.
pub(super) fn read(
    reader: &mut dyn Read,
    file_bytes: Option<u64>,
    notices: &mut Vec<String>,
) -> Result<Array> {
    let (text, data_offset) = read_header_text(reader)?;
    let (dtype, shape, layout) = parse_header(&text)?;

    let promised = byte_count(dtype, &shape).map_err(|error| invalid_file(error.message()))? as u64;
    let held = file_bytes.map(|bytes| bytes.saturating_sub(data_offset));
    if let Some(held) = held.filter(|&held| held < promised) {
        return Err(invalid_file(format!(
            "the file is cut short: its header promises {promised} bytes of {dtype} with shape {}, and it holds {held}",
            Shape(&shape)
        ))
        .with("expected", promised)
        .with("found", held));
    }
    if let Some(held) = held.filter(|&held| held > promised) {
        notices.push(format!(
            "{} bytes after the first array were not read",
            held - promised
        ));
    }

    let mut array = Array::zeros(dtype, &shape)?;
    binary::read(reader, layout, &mut array).map_err(read_failure)?;
    Ok(array)
}

pub(super) fn write(writer: &mut dyn Write, array: &Array) -> io::Result<()> {
    let dtype = array.dtype();
    let order = if dtype.size() == 1 { '|' } else { '<' };
    let dictionary = format!(
        "{{'descr': '{order}{}', 'fortran_order': False, 'shape': {}, }}",
        dtype.npy_code(),
        Shape(array.shape())
    );
    // Padded so that the data starts at a multiple of 64. At most 64 axes always fit in version 1.
    let prefix = MAGIC.len() + 4;
    let length = (prefix + dictionary.len() + 1).next_multiple_of(64) - prefix;
    writer.write_all(MAGIC)?;
    writer.write_all(&[1, 0])?;
    writer.write_all(&(length as u16).to_le_bytes())?;
    writeln!(writer, "{dictionary:0$}", length - 1)?;
    binary::write(writer, array)
}

/// Returns the header's dictionary as text, and where the data starts.
fn read_header_text(reader: &mut dyn Read) -> Result<(String, u64)> {
    let mut version = [0; 2];
    reader.read_exact(&mut version).map_err(read_failure)?;
    let length_bytes = match version {
        [1, 0] => 2,
        [2 | 3, 0] => 4,
        [major, minor] => {
            return Err(Error::new(
                ErrorKind::Unsupported,
                format!("it is .npy version {major}.{minor}; versions 1.0, 2.0 and 3.0 are read"),
            ));
        }
    };
    let mut length = [0; 4];
    (reader.read_exact(&mut length[..length_bytes])).map_err(read_failure)?;
    let length = u32::from_le_bytes(length) as usize;
    if length > MAX_HEADER_BYTES {
        return Err(invalid_file(format!(
            "its header is {length} bytes, over the limit of {MAX_HEADER_BYTES}"
        )));
    }
    let mut text = vec![0; length];
    reader.read_exact(&mut text).map_err(read_failure)?;
    let data_offset = MAGIC.len() + version.len() + length_bytes + length;
    Ok((String::from_utf8_lossy(&text).into(), data_offset as u64))
}

fn parse_header(text: &str) -> Result<(DType, Vec<usize>, Layout)> {
    let damaged = |cause: &str| invalid_file(format!("its .npy header is damaged: {cause}"));
    let Ok(Value::Object(entries)) = serde_json::from_str(&as_json(text)) else {
        return Err(damaged("it is not a Python dictionary"));
    };
    let entry =
        |name: &str| (entries.get(name)).ok_or_else(|| damaged(&format!("it has no `{name}`")));

    let Value::String(descr) = entry("descr")? else {
        return Err(unsupported_type("a structured array"));
    };
    let (dtype, big_endian) = parse_type(descr)?;
    let &Value::Bool(fortran) = entry("fortran_order")? else {
        return Err(damaged("`fortran_order` is neither True nor False"));
    };
    let length = |axis: &Value| usize::try_from(axis.as_u64()?).ok();
    let shape = (entry("shape")?.as_array())
        .and_then(|axes| axes.iter().map(length).collect())
        .ok_or_else(|| damaged("`shape` is not a tuple of lengths"))?;
    let layout = Layout {
        big_endian,
        fortran,
    };
    Ok((dtype, shape, layout))
}

/// Respells the header's Python literal. No key or plain type code holds what this changes.
fn as_json(header: &str) -> String {
    // Python 2 wrote lengths as `3L`.
    let is_kept = |c: &char| !c.is_ascii_whitespace() && !matches!(c, 'L' | '\0');
    let compact: String = header.chars().filter(is_kept).collect();
    let spellings = [
        ("'", "\""),
        ("(", "["),
        (")", "]"),
        (",]", "]"),
        (",}", "}"),
        ("True", "true"),
        ("False", "false"),
    ];
    (spellings.iter()).fold(compact, |text, (python, json)| text.replace(python, json))
}

/// Returns the type, and whether it is big-endian.
fn parse_type(descr: &str) -> Result<(DType, bool)> {
    let code = descr.trim_start_matches(['<', '>', '|', '=']);
    let big_endian = match descr.chars().next() {
        Some('>') => true,
        Some('<') => false,
        _ => cfg!(target_endian = "big"),
    };
    if let Some(dtype) = DType::from_npy_code(code) {
        return Ok((dtype, big_endian));
    }
    let what = match code.chars().next() {
        Some('O') => "an object array",
        Some('S' | 'U' | 'a') => "an array of strings",
        Some('M' | 'm') => "an array of dates or durations",
        Some('f' | 'c') => "an array of long doubles",
        _ => "an array of an unknown type",
    };
    Err(unsupported_type(&format!("{what} (`{descr}`)")))
}

fn unsupported_type(what: &str) -> Error {
    Error::new(
        ErrorKind::Unsupported,
        format!("it holds {what}; save plain numbers instead, as with `a.astype(numpy.float64)`"),
    )
}
