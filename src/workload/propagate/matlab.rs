//! MATLAB level-5 files of `betas` and `SR`.
//!
//! The `matfile` crate decodes a variable. It is given only the one that is wanted, already inflated
//! and measured, since it inflates without a limit and gives up at a variable of a newer class.

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;

use flate2::read::ZlibDecoder;
use matfile::{MatFile, NumericData};

use super::config::Numbers;
use crate::io::{self, invalid_file};
use crate::{Complex, Error, ErrorKind, Result};

const MAX_FILE_BYTES: u64 = 1 << 30;
/// Four times a complex f64 tensor of the most modes.
const MAX_VARIABLE_BYTES: usize = 64 << 20;
/// Enough of a variable for its class, its shape and its name.
const HEADING_BYTES: usize = 1024;
const FILE_HEADER_BYTES: usize = 128;

const MATRIX: u32 = 14;
const COMPRESSED: u32 = 15;
const NUMERIC_CLASSES: std::ops::RangeInclusive<u32> = 6..=15;

pub(super) fn is_named_so(path: &Path) -> bool {
    path.extension()
        .is_some_and(|it| it.eq_ignore_ascii_case("mat"))
}

/// `betas`, from fsᵏ/mm into psᵏ/m.
pub(super) fn betas(path: &Path) -> Result<Numbers> {
    let mut betas = read(path, "betas")?;
    let modes = betas.shape.last().map_or(1, |&modes| modes.max(1));
    for (order, row) in (0..).zip(betas.values.chunks_mut(modes)) {
        row.iter_mut()
            .for_each(|beta| *beta *= 1e3f64.powi(1 - order));
    }
    Ok(betas)
}

pub(super) fn coupling(path: &Path) -> Result<Numbers> {
    read(path, "SR")
}

fn read(path: &Path, name: &str) -> Result<Numbers> {
    let bytes = io::read_bytes(path, MAX_FILE_BYTES)?;
    find(&bytes, name).map_err(io::in_file(path))
}

fn find(bytes: &[u8], name: &str) -> Result<Numbers> {
    let resave = format!("in MATLAB, load it and run save('{name}.mat', '{name}', '-v7')");
    let (header, mut rest) = bytes.split_at(FILE_HEADER_BYTES.min(bytes.len()));
    let order = match header.get(124..) {
        Some(b"\x00\x01IM") => ByteOrder(u32::from_le_bytes),
        Some(b"\x01\x00MI") => ByteOrder(u32::from_be_bytes),
        Some(b"\x00\x02IM" | b"\x02\x00MI") => {
            let message = format!("it is a MATLAB v7.3 file, which isogpu does not read; {resave}");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        _ => {
            return Err(invalid_file(format!(
                "it is not a MATLAB level-5 file; {resave}"
            )));
        }
    };
    let damaged = || invalid_file("the file is damaged or cut short");
    let mut others = Vec::new();
    while !rest.is_empty() {
        let element = order.take(&mut rest).ok_or_else(damaged)?;
        let start = element.inflated(HEADING_BYTES).ok_or_else(damaged)?;
        let Some(heading) = order.heading(&start) else {
            continue;
        };
        if heading.name != name {
            others.push(format!("`{}`", heading.name.escape_debug()));
            continue;
        }
        if !NUMERIC_CLASSES.contains(&heading.class) {
            return Err(invalid_file(format!(
                "`{name}` is not a full numeric array"
            )));
        }
        let len = heading
            .shape
            .iter()
            .try_fold(1usize, |len, &axis| len.checked_mul(axis.max(1)));
        let whole = element
            .inflated(MAX_VARIABLE_BYTES + 1)
            .ok_or_else(damaged)?;
        if len.is_none_or(|len| len.max(whole.len()) > MAX_VARIABLE_BYTES) {
            let message =
                format!("`{name}` is larger than the limit of {MAX_VARIABLE_BYTES} bytes");
            return Err(invalid_file(message).with("limit", MAX_VARIABLE_BYTES));
        }
        let alone = MatFile::parse([header, &whole].concat().as_slice()).ok();
        let numbers = alone.and_then(|file| row_major(file.find_by_name(name)?));
        return numbers.ok_or_else(|| {
            invalid_file(format!(
                "`{name}` is damaged, or is not a single or double array"
            ))
        });
    }
    others.truncate(20);
    Err(invalid_file(match others.is_empty() {
        true => format!("it has no variable `{name}`"),
        false => format!("it has no variable `{name}`, but {}", others.join(", ")),
    }))
}

#[derive(Clone, Copy)]
struct ByteOrder(fn([u8; 4]) -> u32);

struct Element<'a> {
    kind: u32,
    data: &'a [u8],
    with_tag: &'a [u8],
}

struct Heading {
    class: u32,
    shape: Vec<usize>,
    name: String,
}

impl ByteOrder {
    fn word(self, bytes: &[u8]) -> Option<u32> {
        bytes.first_chunk().copied().map(self.0)
    }

    /// Takes one tagged element from the front of `bytes`.
    fn take<'a>(self, bytes: &mut &'a [u8]) -> Option<Element<'a>> {
        let first = self.word(bytes)?;
        // Up to four bytes of data may share their tag's eight.
        let (start, len) = match first >> 16 {
            0 => (8usize, self.word(&bytes[4..])?),
            len => (4, len),
        };
        let (kind, with_tag) = (
            first & 0xFFFF,
            bytes.get(..start.checked_add(len as usize)?)?,
        );
        let alignment = if kind == COMPRESSED { 1 } else { 8 };
        *bytes = bytes
            .get(with_tag.len().next_multiple_of(alignment)..)
            .unwrap_or_default();
        Some(Element {
            kind,
            data: &with_tag[start..],
            with_tag,
        })
    }

    /// None for what is not laid out as an array, such as an object.
    fn heading(self, start: &[u8]) -> Option<Heading> {
        let mut rest = start
            .get(8..)
            .filter(|_| self.word(start) == Some(MATRIX))?;
        let class = self.word(self.take(&mut rest)?.data)? & 0xFF;
        let axes = self.take(&mut rest)?.data.chunks(4);
        let shape = axes
            .map(|axis| Some(self.word(axis)? as usize))
            .collect::<Option<_>>()?;
        let name = String::from_utf8_lossy(self.take(&mut rest)?.data).into_owned();
        Some(Heading { class, shape, name })
    }
}

impl Element<'_> {
    /// At most `limit` bytes of the element, from its tag on.
    fn inflated(&self, limit: usize) -> Option<Cow<'_, [u8]>> {
        if self.kind != COMPRESSED {
            return Some(self.with_tag[..limit.min(self.with_tag.len())].into());
        }
        let mut bytes = Vec::new();
        ZlibDecoder::new(self.data)
            .take(limit as u64)
            .read_to_end(&mut bytes)
            .ok()?;
        Some(bytes.into())
    }
}

fn row_major(array: &matfile::Array) -> Option<Numbers> {
    fn join<T: Copy + Into<f64>>(re: &[T], im: Option<&[T]>) -> Vec<Complex<f64>> {
        let im = |at| {
            im.and_then(|im| im.get(at))
                .map_or(0.0, |&im: &T| im.into())
        };
        (0..re.len())
            .map(|at| Complex::new(re[at].into(), im(at)))
            .collect()
    }
    let stored = match array.data() {
        NumericData::Single { real, imag } => join(real, imag.as_deref()),
        NumericData::Double { real, imag } => join(real, imag.as_deref()),
        _ => return None,
    };
    let shape = array.size().clone();
    let values = (0..shape.iter().product()).map(|mut at: usize| {
        // The last index varies fastest here, and slowest in the file.
        let place = shape.iter().rev().fold(0, |place, &axis| {
            let index = at % axis;
            at /= axis;
            place * axis + index
        });
        stored.get(place).copied()
    });
    let values = values.collect::<Option<_>>()?;
    Some(Numbers { shape, values })
}
