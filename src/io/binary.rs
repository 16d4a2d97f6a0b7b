//! Elements as bytes in a file: either byte order, and C or Fortran order.

use std::io::{self, Read, Write};

use super::Array;

/// A multiple of every element size.
const PIECE_BYTES: usize = 1 << 20;

/// How a file lays out its elements.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Layout {
    pub big_endian: bool,
    /// The first axis varies fastest.
    pub fortran: bool,
}

/// Fills `array` from `reader`, without ever holding a second copy.
pub(super) fn read(reader: &mut dyn Read, layout: Layout, array: &mut Array) -> io::Result<()> {
    if layout.fortran && array.shape().iter().filter(|&&axis| axis > 1).count() > 1 {
        read_transposed(reader, array)?;
    } else {
        reader.read_exact(array.bytes_mut())?;
    }
    if layout.big_endian != cfg!(target_endian = "big") {
        let part = array.dtype().real().size();
        swap_bytes(array.bytes_mut(), part);
    }
    Ok(())
}

/// Writes the elements in C order, little-endian.
pub(super) fn write(writer: &mut dyn Write, array: &Array) -> io::Result<()> {
    if cfg!(target_endian = "little") {
        return writer.write_all(array.bytes());
    }
    array.bytes().chunks(PIECE_BYTES).try_for_each(|piece| {
        let mut piece = piece.to_vec();
        swap_bytes(&mut piece, array.dtype().real().size());
        writer.write_all(&piece)
    })
}

fn swap_bytes(bytes: &mut [u8], width: usize) {
    bytes.chunks_exact_mut(width).for_each(<[u8]>::reverse);
}

fn read_transposed(reader: &mut dyn Read, array: &mut Array) -> io::Result<()> {
    let (size, mut places) = (array.dtype().size(), column_major(array.shape()));
    let target = array.bytes_mut();
    let mut piece = vec![0; PIECE_BYTES.min(target.len())];
    for start in (0..target.len()).step_by(PIECE_BYTES) {
        let piece = &mut piece[..PIECE_BYTES.min(target.len() - start)];
        reader.read_exact(piece)?;
        for (element, place) in piece.chunks_exact(size).zip(&mut places) {
            target[place * size..][..size].copy_from_slice(element);
        }
    }
    Ok(())
}

/// Where each element is in C order, when they are taken with the first axis varying fastest.
pub(super) fn column_major(shape: &[usize]) -> impl Iterator<Item = usize> + use<> {
    // The length, the stride and the present index of each axis.
    let mut axes: Vec<[usize; 3]> = (0..shape.len())
        .filter(|&axis| shape[axis] > 1)
        .map(|axis| [shape[axis], shape[axis + 1..].iter().product(), 0])
        .collect();
    let mut next = 0;
    (0..shape.iter().product::<usize>()).map(move |_| {
        let place = next;
        for [len, stride, index] in &mut axes {
            *index += 1;
            next += *stride;
            if index < len {
                break;
            }
            *index = 0;
            next -= *stride * *len;
        }
        place
    })
}
