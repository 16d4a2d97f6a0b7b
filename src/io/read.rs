//! Reading an array from a file of any format.

use std::io::Read;
use std::path::Path;

use super::format::{Format, foreign, split_member};
use super::source::Source;
use super::{
    Array, DType, Decimal, Fit, MAX_UNSIZED_BYTES, binary, in_file, invalid_file, mat, npy, npz,
    one_line, read_failure, table, text, wav,
};
use crate::error::{Error, ErrorKind, Result};

/// What the user said about an array file.
#[derive(Clone, Debug, Default)]
pub(crate) struct ReadOptions {
    /// The type of the result. Floats are rounded to it; so are integers, with a notice.
    pub dtype: Option<DType>,
    /// The type for a table or raw file when `dtype` is not set. Other formats keep their own.
    pub default_dtype: Option<DType>,
    /// The shape of the result.
    pub shape: Option<Vec<usize>>,
    /// One column of a table, by its name or by its number from 0; or one channel of a sound.
    pub column: Option<String>,
    /// One array of a `.npz` or `.mat` file. A path that ends in `:NAME` says the same.
    pub member: Option<String>,
    /// The array to take from an archive that has it, when none is named.
    pub default_member: Option<String>,
    /// A table's decimal mark.
    pub decimal: Option<Decimal>,
    /// Whether a MATLAB row or column keeps its two axes.
    pub keeps_axes: bool,
    /// Whether `-` is standard input, as it is on a command line and not in a case.
    pub takes_standard_input: bool,
}

/// An array, with what its user should be told about how it was read.
#[derive(Debug)]
pub(crate) struct Loaded {
    pub array: Array,
    pub notices: Vec<String>,
}

/// Errors and notices name the file.
pub(crate) fn read_array(path: &Path, options: &ReadOptions) -> Result<Loaded> {
    let mut notices = Vec::new();
    let array = read_any_format(path, options, &mut notices)
        .and_then(|array| match &options.shape {
            Some(shape) => array.reshape(shape),
            None => Ok(array),
        })
        .map_err(in_file(path))?;
    for notice in &mut notices {
        *notice = format!("{}: {notice}", one_line(path));
    }
    Ok(Loaded { array, notices })
}

/// Whether the extension names a text table, or names nothing and the file is one.
pub(crate) fn names_table(path: &Path) -> bool {
    let format = Format::of(path).or_else(|| Some(peek(path)?.0));
    format.is_some_and(Format::is_table)
}

/// The names of a table's columns, if it has them and all are read.
pub(crate) fn table_headings(path: &Path, options: &ReadOptions) -> Option<Vec<String>> {
    let is_whole = names_table(path) && path.is_file() && options.column.is_none();
    let text = is_whole.then(|| text::read_text(path, MAX_UNSIZED_BYTES).ok())??;
    table::headings(&text, options)
}

/// The names of the arrays in a file, if it is an archive. A notice names what else it holds.
pub(crate) fn archive_members(
    path: &Path,
    notices: &mut Vec<String>,
) -> Result<Option<Vec<String>>> {
    match peek(path) {
        Some((Format::Npz, source)) => {
            let archive = npz::Archive::open(source).map_err(in_file(path))?;
            Ok(Some(archive.names()))
        }
        Some((Format::Mat, source)) => {
            // What cannot be listed fails when it is read, and spares the rest of its folder.
            let Ok(contents) = mat::list(source) else {
                return Ok(None);
            };
            let notice = |others| format!("{}: {others}", one_line(path));
            notices.extend(contents.left_out().map(notice));
            Ok(Some(contents.arrays))
        }
        _ => Ok(None),
    }
}

/// The format of a regular file. A pipe is left alone, since it can be read only once.
pub(super) fn peek(path: &Path) -> Option<(Format, Source)> {
    let source = path.is_file().then(|| Source::open(path))?.ok()?;
    let format = detect(path, source.start(), &ReadOptions::default());
    Some((format.ok()?, source))
}

fn detect(path: &Path, start: &[u8], options: &ReadOptions) -> Result<Format> {
    let named = Format::of(path);
    let is_table = || {
        let is_bytewise = options.dtype.is_some_and(|dtype| dtype.size() == 1);
        text::sample(start).is_some_and(|text| table::is_likely(&text, is_bytewise))
    };
    match (Format::starting(start), named) {
        (Some(Format::Npy), _) => return Ok(Format::Npy),
        (_, Some(Format::Raw)) => return Ok(Format::Raw),
        (Some(signed), _) => return Ok(signed),
        (None, _) => {}
    }
    if let Some(what) = foreign(start).filter(|_| text::sample(start).is_none()) {
        let message = format!("it is {what}, which isogpu does not read; convert it to .npy");
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    match named {
        Some(format) if format.is_table() => Ok(format),
        Some(_) if start.is_empty() => Err(invalid_file("the file is empty")),
        // Octave's `save`, and MATLAB's `save -ascii`, write text under this name.
        Some(Format::Mat) if options.member.is_none() && is_table() => Ok(Format::Txt),
        Some(Format::Npy) => Err(invalid_file("it does not start as a .npy file does")),
        Some(Format::Npz) => Err(invalid_file("it does not start as a .npz archive does")),
        Some(Format::Wav) => Err(invalid_file("it does not start as a .wav file does")),
        Some(format) => Ok(format),
        None if is_table() => Ok(Format::Txt),
        // A default type is not enough here: nobody has said that the bytes are raw.
        None if options.dtype.is_some() => Ok(Format::Raw),
        None if start.is_empty() => Err(invalid_file("it is empty")),
        None if text::sample(start).is_some() => Err(Error::invalid_argument(
            "it is text, with no number near its start; name it .txt if it is a table",
        )),
        None => Err(Error::invalid_argument(
            "it is not .npy, .npz, .mat, .wav, PNG or text; if it is bare numbers with no header, give --dtype",
        )),
    }
}

fn read_any_format(path: &Path, options: &ReadOptions, notices: &mut Vec<String>) -> Result<Array> {
    let mut options = options.clone();
    let path = split_member(path).map_or(path, |(archive, member)| {
        options.member = Some(member.to_owned());
        archive
    });
    let mut source = match options.takes_standard_input && path == Path::new("-") {
        true => Source::standard_input()?,
        false => Source::open(path)?,
    };
    let format = detect(path, source.start(), &options)?;
    if options.member.is_some() && !format.is_archive() {
        return Err(invalid_file("it is not a .npz or .mat file"));
    }
    if options.column.is_some() && !format.is_table() && format != Format::Wav {
        return Err(Error::invalid_argument(
            "--column picks from a text table or a .wav file, which this is not",
        ));
    }
    let array = match format {
        Format::Npy => {
            let size = source.size();
            (source.read_exact(&mut [0; npy::MAGIC.len()])).map_err(read_failure)?;
            npy::read(&mut source, size, notices)?
        }
        Format::Npz => npz::Archive::open(source)?.read(&options, notices)?,
        Format::Mat => mat::read(source, &options, notices)?,
        Format::Wav => wav::read(source, options.column.as_deref(), notices)?,
        Format::Png => return read_picture(source, options.dtype),
        Format::Raw => return read_raw(source, options.dtype.or(options.default_dtype)),
        Format::Csv | Format::Tsv | Format::Txt => {
            let array = table::read(&text::decode(source, MAX_UNSIZED_BYTES)?, &options, notices);
            if Format::of(path).is_none() && options.dtype.is_some() {
                let why = "it is read as text (a file named .bin is read as raw bytes)";
                notices.push(why.to_owned());
                return array.map_err(|error| error.context(why));
            }
            return array;
        }
    };
    let dtype = options.dtype.unwrap_or(array.dtype());
    let (array, fit) = array.cast(dtype, Fit::RoundedInteger)?;
    if fit == Fit::RoundedInteger {
        notices.push(format!("some integers were rounded to fit {dtype}"));
    }
    Ok(array)
}

#[cfg(feature = "cli")]
fn read_picture(source: Source, dtype: Option<DType>) -> Result<Array> {
    let array = super::png::read(&source.read_all(MAX_UNSIZED_BYTES)?)?;
    let dtype = dtype.unwrap_or(array.dtype());
    array.convert(dtype)
}

#[cfg(not(feature = "cli"))]
fn read_picture(_: Source, _: Option<DType>) -> Result<Array> {
    let message = "it is a PNG, which is read only with the feature `cli`";
    Err(Error::new(ErrorKind::Unsupported, message))
}

fn read_raw(source: Source, dtype: Option<DType>) -> Result<Array> {
    let dtype =
        dtype.ok_or_else(|| Error::invalid_argument("raw binary has no type; give --dtype"))?;
    let (mut reader, size) = source.seekable()?;
    let width = dtype.size() as u64;
    if !size.is_multiple_of(width) {
        return Err(invalid_file(format!(
            "its {size} bytes are not a whole number of {dtype} elements of {width} bytes"
        )));
    }
    let len = usize::try_from(size / width).unwrap_or(usize::MAX);
    let mut array = Array::zeros(dtype, &[len])?;
    binary::read(&mut reader, binary::Layout::default(), &mut array).map_err(read_failure)?;
    Ok(array)
}
