//! Files: arrays as `.npy`, `.npz` or PNG, text tables or raw bytes; text; and outputs that appear whole.

mod array;
mod binary;
mod dtype;
mod npy;
mod npz;
#[cfg(feature = "cli")]
mod png;
mod scalar;
#[cfg(any(test, feature = "cli"))]
mod staged;
mod table;
#[cfg(test)]
mod tests;
mod text;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

pub(crate) use array::{Array, Shape};
pub use dtype::{DType, Element};
pub(crate) use scalar::{Fit, Scalar};
#[cfg(feature = "cli")]
pub(crate) use staged::discard_unfinished_and_exit;
#[cfg(any(test, feature = "cli"))]
pub(crate) use staged::{Staged, check_writable, write_file};
pub(crate) use table::Decimal;
pub(crate) use text::{read_bytes, read_text};

use crate::error::{Error, ErrorKind, Result};

/// A table or a pipe of raw bytes is held whole while it is read.
const MAX_UNSIZED_BYTES: u64 = 1 << 30;

/// What the user said about an array file.
#[derive(Clone, Debug, Default)]
pub(crate) struct ReadOptions {
    /// The type of the result. Floats are rounded to it; so are integers, with a notice.
    pub dtype: Option<DType>,
    /// The type for a table or raw file when `dtype` is not set. A `.npy` file keeps its own.
    pub default_dtype: Option<DType>,
    /// The shape of the result.
    pub shape: Option<Vec<usize>>,
    /// One column of a table, by its name or by its number from 0.
    pub column: Option<String>,
    /// One array of a `.npz` file. A path that ends in `.npz:NAME` says the same.
    pub member: Option<String>,
    /// A table's decimal mark.
    pub decimal: Option<Decimal>,
}

/// An array, with what its user should be told about how it was read.
#[derive(Debug)]
pub(crate) struct Loaded {
    pub array: Array,
    pub notices: Vec<String>,
}

enum Format {
    Npy,
    #[cfg(feature = "cli")]
    Png,
    Table {
        separator: char,
    },
    Raw,
}

impl Format {
    fn of(path: &Path) -> Option<Self> {
        let extension = path.extension()?.to_str()?.to_ascii_lowercase();
        match extension.as_str() {
            "npy" => Some(Self::Npy),
            #[cfg(feature = "cli")]
            "png" => Some(Self::Png),
            "csv" => Some(Self::Table { separator: ',' }),
            "tsv" => Some(Self::Table { separator: '\t' }),
            "txt" => Some(Self::Table { separator: ' ' }),
            "bin" | "raw" => Some(Self::Raw),
            _ => None,
        }
    }
}

/// Whether the extension names a text table.
pub(crate) fn names_table(path: &Path) -> bool {
    matches!(Format::of(path), Some(Format::Table { .. }))
}

/// Whether the extension names any format of arrays.
pub(crate) fn names_array(path: &Path) -> bool {
    Format::of(path).is_some()
        || path
            .extension()
            .is_some_and(|it| it.eq_ignore_ascii_case("npz"))
}

/// The file and the array that `FILE.npz:NAME` means, unless a file has that very name.
pub(crate) fn split_member(path: &Path) -> Option<(&Path, &str)> {
    let text = path.to_str().filter(|_| !path.exists())?;
    let end = text.to_ascii_lowercase().find(".npz:")? + ".npz".len();
    Some((Path::new(&text[..end]), &text[end + 1..]))
}

/// The names of the arrays in a file, if it is a `.npz` archive.
pub(crate) fn archive_members(path: &Path) -> Result<Option<Vec<String>>> {
    if !path.is_file() {
        return Ok(None);
    }
    let members = open(path).and_then(|(mut file, _)| {
        let is_archive = npz::starts(&first_bytes(&mut file)?) && !is_raw(path);
        is_archive
            .then(|| Ok(npz::Archive::open(file)?.names()))
            .transpose()
    });
    members.map_err(in_file(path))
}

/// The names of a table's columns, if it has them and all are read.
pub(crate) fn table_headings(path: &Path, options: &ReadOptions) -> Option<Vec<String>> {
    let is_whole = names_table(path) && path.is_file() && options.column.is_none();
    let text = is_whole.then(|| read_text(path, MAX_UNSIZED_BYTES).ok())??;
    table::headings(&text, options)
}

fn is_raw(path: &Path) -> bool {
    matches!(Format::of(path), Some(Format::Raw))
}

fn first_bytes(file: &mut File) -> Result<Vec<u8>> {
    let mut start = Vec::new();
    let read = file.take(npy::MAGIC.len() as u64).read_to_end(&mut start);
    read.map(|_| start).map_err(read_failure)
}

/// Whether the extension names a PNG picture.
#[cfg(feature = "cli")]
pub(crate) fn names_picture(path: &Path) -> bool {
    matches!(Format::of(path), Some(Format::Png))
}

/// Fails if the format that the extension names cannot hold such an array.
#[cfg(feature = "cli")]
pub(crate) fn check_holds(path: &Path, dtype: DType, shape: &[usize]) -> Result<()> {
    match names_picture(path) {
        true => png::picture_of(dtype, shape)
            .map(drop)
            .map_err(in_file(path)),
        false => Ok(()),
    }
}

/// Reads a `.npy` or `.npz` file, a PNG, a text table or raw bytes. Errors and notices name the file.
pub(crate) fn read_array(path: &Path, options: &ReadOptions) -> Result<Loaded> {
    let mut notices = Vec::new();
    let array = read_any_format(path, options, &mut notices)
        .and_then(|array| match &options.shape {
            Some(shape) => array.reshape(shape),
            None => Ok(array),
        })
        .map_err(in_file(path))?;
    for notice in &mut notices {
        *notice = format!("{}: {notice}", path.display());
    }
    Ok(Loaded { array, notices })
}

/// Writes the format that the extension names, or `.npy` if it names none.
#[cfg(any(test, feature = "cli"))]
pub(crate) fn write_array(path: &Path, array: &Array) -> Result<()> {
    stage_array(path, array)?.commit()
}

/// Like [`write_array`], but the file takes its place only when it is committed.
#[cfg(any(test, feature = "cli"))]
pub(crate) fn stage_array(path: &Path, array: &Array) -> Result<Staged> {
    Staged::write(path, |writer| match Format::of(path) {
        Some(Format::Npy) | None => npy::write(writer, array),
        Some(Format::Table { separator }) => table::write(writer, array, separator),
        #[cfg(feature = "cli")]
        Some(Format::Png) => png::write(writer, array),
        Some(Format::Raw) => binary::write(writer, array),
    })
}

fn read_any_format(path: &Path, options: &ReadOptions, notices: &mut Vec<String>) -> Result<Array> {
    let (path, member) = match split_member(path) {
        Some((archive, member)) => (archive, Some(member)),
        None => (path, options.member.as_deref()),
    };
    let (mut file, size) = open(path)?;
    let start = first_bytes(&mut file)?;
    let is_archive = npz::starts(&start) && !is_raw(path);
    if member.is_some() && !is_archive {
        return Err(invalid_file("it does not start as a .npz archive does"));
    }

    let format = Format::of(path);
    let is_table = start != npy::MAGIC && matches!(format, Some(Format::Table { .. }));
    if options.column.is_some() && !is_table {
        return Err(Error::invalid_argument(
            "--column picks from a text table (.csv, .tsv or .txt), which this is not",
        ));
    }
    if start == npy::MAGIC || is_archive {
        let array = match is_archive {
            true => npz::Archive::open(file)?.read(member, notices)?,
            false => npy::read(&mut file, size, notices)?,
        };
        let dtype = options.dtype.unwrap_or(array.dtype());
        let (array, fit) = array.cast(dtype, Fit::RoundedInteger)?;
        if fit == Fit::RoundedInteger {
            notices.push(format!("some integers were rounded to fit {dtype}"));
        }
        return Ok(array);
    }

    let mut whole = start.as_slice().chain(file);
    match (format, options.dtype.or(options.default_dtype)) {
        (Some(Format::Raw), Some(dtype)) => read_raw(&mut whole, size, dtype),
        #[cfg(feature = "cli")]
        (Some(Format::Png), _) => {
            let array = png::read(&text::read_all(&mut whole, size, MAX_UNSIZED_BYTES)?)?;
            let dtype = options.dtype.unwrap_or(array.dtype());
            array.convert(dtype)
        }
        (Some(Format::Npy), _) if start.is_empty() => Err(invalid_file("the file is empty")),
        (Some(Format::Npy), _) => Err(invalid_file("it does not start as a .npy file does")),
        (Some(Format::Table { .. }), _) => {
            let text = text::decode(&mut whole, size, MAX_UNSIZED_BYTES)?;
            table::read(&text, options, notices)
        }
        // A default type is not enough here: the file may well be text under another name.
        (None, Some(dtype)) if options.dtype.is_some() => read_raw(&mut whole, size, dtype),
        _ => Err(Error::invalid_argument(
            "it is not a .npy file; name a text table .csv, .tsv or .txt, or give --dtype for raw binary",
        )),
    }
}

fn read_raw(reader: &mut dyn Read, size: Option<u64>, dtype: DType) -> Result<Array> {
    let Some(size) = size else {
        let bytes = text::read_all(reader, None, MAX_UNSIZED_BYTES)?;
        return read_raw(&mut bytes.as_slice(), Some(bytes.len() as u64), dtype);
    };
    let width = dtype.size() as u64;
    if !size.is_multiple_of(width) {
        return Err(invalid_file(format!(
            "its {size} bytes are not a whole number of {dtype} elements of {width} bytes"
        )));
    }
    let len = usize::try_from(size / width).unwrap_or(usize::MAX);
    let mut array = Array::zeros(dtype, &[len])?;
    binary::read(reader, binary::Layout::default(), &mut array).map_err(read_failure)?;
    Ok(array)
}

/// Returns the file and its size, which a pipe does not have.
fn open(path: &Path) -> Result<(File, Option<u64>)> {
    if path.is_dir() {
        return Err(Error::new(ErrorKind::Io, "it is a folder, not a file"));
    }
    let file = File::open(path).map_err(read_failure)?;
    let metadata = file.metadata().map_err(read_failure)?;
    Ok((file, metadata.is_file().then_some(metadata.len())))
}

/// Makes an error name the file that it is about.
pub(crate) fn in_file(path: &Path) -> impl Fn(Error) -> Error {
    move |error| (error.context(path.display())).with("file", path.display().to_string())
}

pub(crate) fn invalid_file(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidFile, message)
}

fn read_failure(cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::UnexpectedEof => invalid_file("the file is cut short"),
        io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput => {
            invalid_file(format!("it is damaged: {cause}"))
        }
        _ => Error::new(ErrorKind::Io, format!("cannot read it: {cause}")),
    }
}
