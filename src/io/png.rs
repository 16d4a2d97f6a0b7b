//! PNG pictures, as arrays of `u8` or `u16`: `(height, width)` if they are grey, and else `(height, width, 4)`.
//!
//! Values are those in the file. No gamma or colour profile is applied.

use std::io::{self, Cursor, Write};

use png::{BitDepth, ColorType, Decoder, Encoder, Transformations};

use super::{Array, DType, Shape, invalid_file};
use crate::error::{Error, Result};

/// Of the array. A small file can promise far more.
const MAX_BYTES: u64 = 1 << 30;

pub(super) fn read(file: &[u8]) -> Result<Array> {
    let damaged = |cause: png::DecodingError| match cause {
        png::DecodingError::IoError(_) => invalid_file("the PNG is cut short"),
        _ if !file.starts_with(b"\x89PNG") => invalid_file("it does not start as a PNG does"),
        _ => invalid_file(format!("the PNG is damaged: {cause}")),
    };
    let mut decoder = Decoder::new(Cursor::new(file));
    decoder.set_transformations(Transformations::EXPAND);
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let mut reader = decoder.read_info().map_err(damaged)?;

    let ((colour, depth), (width, height)) = (reader.output_color_type(), reader.info().size());
    let dtype = if depth == BitDepth::Sixteen {
        DType::U16
    } else {
        DType::U8
    };
    // Where each of the array's channels is in the file's pixel. None is opaque.
    let sources: &[Option<usize>] = match colour {
        ColorType::Grayscale => &[Some(0)],
        ColorType::GrayscaleAlpha => &[Some(0), Some(0), Some(0), Some(1)],
        ColorType::Rgb => &[Some(0), Some(1), Some(2), None],
        _ => &[Some(0), Some(1), Some(2), Some(3)],
    };
    let size = dtype.size();
    let bytes =
        (u64::from(width) * u64::from(height)).saturating_mul((sources.len() * size) as u64);
    if bytes > MAX_BYTES {
        return Err(invalid_file(format!(
            "its {width}x{height} pixels take {bytes} bytes, over the limit of {MAX_BYTES}"
        )));
    }
    let mut pixels = vec![0; reader.output_buffer_size().unwrap_or(0)];
    reader.next_frame(&mut pixels).map_err(damaged)?;
    swap_to_or_from_big_endian(&mut pixels, dtype);

    let shape = [height as usize, width as usize, sources.len()];
    let mut array = Array::zeros(dtype, &shape[..2 + usize::from(sources.len() > 1)])?;
    let texels = array.bytes_mut().chunks_exact_mut(sources.len() * size);
    for (texel, pixel) in texels.zip(pixels.chunks_exact(colour.samples() * size)) {
        for (channel, source) in texel.chunks_exact_mut(size).zip(sources) {
            match source {
                Some(at) => channel.copy_from_slice(&pixel[at * size..][..size]),
                None => channel.fill(u8::MAX),
            }
        }
    }
    Ok(array)
}

/// The width, height and colours of the picture that such an array is.
pub(super) fn picture_of(dtype: DType, shape: &[usize]) -> Result<(u32, u32, ColorType)> {
    let picture = match *shape {
        [height, width] | [height, width, 1] => Some((width, height, ColorType::Grayscale)),
        [height, width, 3] => Some((width, height, ColorType::Rgb)),
        [height, width, 4] | [1, height, width, 4] => Some((width, height, ColorType::Rgba)),
        _ => None,
    };
    let length = |axis: usize| u32::try_from(axis).ok().filter(|&it| it > 0);
    (picture.filter(|_| matches!(dtype, DType::U8 | DType::U16)))
        .and_then(|(width, height, colour)| Some((length(width)?, length(height)?, colour)))
        .ok_or_else(|| {
            Error::invalid_argument(format!(
                "a PNG holds rows of pixels of 1, 3 or 4 u8 or u16, not {dtype} {}; save it as .npy",
                Shape(shape)
            ))
        })
}

pub(super) fn write(writer: &mut dyn Write, array: &Array) -> io::Result<()> {
    let (width, height, colour) =
        picture_of(array.dtype(), array.shape()).map_err(io::Error::other)?;
    let mut encoder = Encoder::new(writer, width, height);
    encoder.set_color(colour);
    encoder.set_depth(match array.dtype() {
        DType::U16 => BitDepth::Sixteen,
        _ => BitDepth::Eight,
    });
    let mut pixels = array.bytes().to_vec();
    swap_to_or_from_big_endian(&mut pixels, array.dtype());
    let mut picture = encoder.write_header()?;
    picture.write_image_data(&pixels)?;
    Ok(picture.finish()?)
}

fn swap_to_or_from_big_endian(bytes: &mut [u8], dtype: DType) {
    if dtype == DType::U16 && cfg!(target_endian = "little") {
        bytes.chunks_exact_mut(2).for_each(<[u8]>::reverse);
    }
}
