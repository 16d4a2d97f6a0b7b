//! Writing arrays as MATLAB variables, uncompressed and in the host's byte order.

use std::io::{self, Write};

use super::{CODES, IS_COMPLEX, IS_LOGICAL, MATRIX};
use crate::error::{Error, Result};
use crate::io::array::byte_count;
use crate::io::{Array, DType, Scalar, Shape, binary};

/// MATLAB loads no variable of 2 GiB from this format. The rest is room for a heading.
const MAX_BYTES: usize = (1 << 31) - 1024;
const MAX_NAME_BYTES: usize = 63;

pub(in crate::io) fn check_name(name: &str) -> Result<()> {
    let is_valid = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && name.len() <= MAX_NAME_BYTES;
    is_valid.then_some(()).ok_or_else(|| {
        Error::invalid_argument(format!(
            "`{name}` is not a MATLAB variable's name: a letter, and then letters, digits or `_`, up to {MAX_NAME_BYTES} in all"
        ))
    })
}

pub(in crate::io) fn check_holds(dtype: DType, shape: &[usize]) -> Result<()> {
    let wide = if dtype == DType::F16 {
        DType::F32
    } else {
        dtype
    };
    if byte_count(wide, shape)? <= MAX_BYTES && shape.iter().all(|&axis| axis <= MAX_BYTES) {
        return Ok(());
    }
    let message = format!(
        "{dtype} {} is over the limit of 2 GiB for a MATLAB variable; save it as .npy",
        Shape(shape)
    );
    Err(Error::invalid_argument(message).with("limit", MAX_BYTES))
}

/// Each array has passed [`check_holds`]. One axis becomes a row, as with `scipy.io.savemat`.
pub(in crate::io) fn write(writer: &mut dyn Write, arrays: &[(&str, &Array)]) -> io::Result<()> {
    write!(writer, "{:116}", "MATLAB 5.0 MAT-file, written by isogpu")?;
    writer.write_all(&[0; 8])?;
    writer.write_all(bytemuck::bytes_of(&[0x0100, u16::from_be_bytes(*b"MI")]))?;
    (arrays.iter()).try_for_each(|(name, array)| write_variable(writer, name, array))
}

fn write_variable(writer: &mut dyn Write, name: &str, array: &Array) -> io::Result<()> {
    let (part, (stored, flags)) = (
        array.dtype().real(),
        match array.dtype() {
            DType::Bool => (DType::U8, IS_LOGICAL),
            DType::F16 => (DType::F32, 0),
            complex if complex.is_complex() => (complex.real(), IS_COMPLEX),
            real => (real, 0),
        },
    );
    let codes = CODES.iter().find(|it| it.0 == stored);
    let &(_, class, kind) = codes.ok_or(io::ErrorKind::Unsupported)?;
    let mut shape = Vec::from_iter(array.shape().iter().map(|&axis| axis as u32));
    while shape.len() < 2 {
        shape.insert(0, 1);
    }

    let mut heading = Vec::new();
    for (kind, data) in [
        (6, bytemuck::bytes_of(&[class | flags, 0])),
        (5, bytemuck::cast_slice(&shape)),
        (1, name.as_bytes()),
    ] {
        write_element(&mut heading, kind, data.len(), |it| it.write_all(data))?;
    }
    let (parts, len) = (
        array.dtype().size() / part.size(),
        array.len() * stored.size(),
    );
    let whole = heading.len() + parts * (8 + len.next_multiple_of(8));
    write_element(writer, MATRIX, whole, |writer| {
        writer.write_all(&heading)?;
        (0..parts).try_for_each(|index| {
            write_element(writer, kind, len, |writer| {
                binary::column_major(array.shape()).try_for_each(|place| {
                    let start = (place * parts + index) * part.size();
                    let value = &array.bytes()[start..][..part.size()];
                    if part == stored {
                        return writer.write_all(value);
                    }
                    let wide = &mut [0; 4][..stored.size()];
                    Scalar::load(part, value).store(stored, wide);
                    writer.write_all(wide)
                })
            })
        })
    })
}

fn write_element(
    writer: &mut dyn Write,
    kind: u32,
    len: usize,
    data: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    writer.write_all(bytemuck::bytes_of(&[kind, len as u32]))?;
    data(writer)?;
    writer.write_all(&[0; 8][..len.next_multiple_of(8) - len])
}
