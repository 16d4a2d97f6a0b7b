//! WAVE sound, as the array that `scipy.io.wavfile.read` gives: (frames,) or (frames, channels).

use std::io::{BufReader, Read, Seek, SeekFrom};

use waveadapter::header::read_wav_header;
use waveadapter::{SampleFormat, WavError, WavParams};

use super::source::Source;
use super::{Array, DType, invalid_file, read_failure};
use crate::error::{Error, ErrorKind, Result};

/// The length that SoX gives the samples when it writes to a pipe.
const SOX_UNKNOWN_LENGTH: u64 = 0x7FFF_F000;

/// `channel` is a number from 0.
pub(super) fn read(
    source: Source,
    channel: Option<&str>,
    notices: &mut Vec<String>,
) -> Result<Array> {
    let (mut reader, size) = source.seekable()?;
    let header = read_wav_header(&mut reader).map_err(|error| match error {
        WavError::Io(error) => read_failure(error),
        other => invalid_file(other.to_string()),
    })?;
    let (channels, dtype) = (header.channels(), dtype(&header)?);
    let wanted = match channel.map(|it| it.trim().parse()) {
        None => 0..channels,
        Some(Ok(index)) if index < channels => index..index + 1,
        Some(_) => {
            return Err(Error::invalid_argument(format!(
                "--column picks a channel by its number, from 0 to {}",
                channels - 1
            )));
        }
    };
    let shape = [frames(&header, size)?, wanted.len()];
    let mut array = Array::zeros(dtype, &shape[..1 + usize::from(wanted.len() > 1)])?;

    (reader.seek(SeekFrom::Start(header.data_offset))).map_err(read_failure)?;
    let mut reader = BufReader::new(reader);
    let (width, size) = (header.frame_bytes() / channels, dtype.size());
    let mut frame = vec![0; header.frame_bytes()];
    for row in array.bytes_mut().chunks_exact_mut(wanted.len() * size) {
        reader.read_exact(&mut frame).map_err(read_failure)?;
        let samples = frame.chunks_exact(width).skip(wanted.start);
        for (sample, slot) in samples.zip(row.chunks_exact_mut(size)) {
            // A narrower sample goes in the high bytes, so that full scale is the type's.
            slot[size - width..].copy_from_slice(sample);
            if cfg!(target_endian = "big") {
                slot.reverse();
            }
        }
    }
    let layout = match wanted.len() {
        1 => String::new(),
        count => {
            format!("; time is axis 0, and its {count} channels are the last (--column picks one)")
        }
    };
    notices.push(format!(
        "{dtype} samples at {} Hz{layout}",
        header.sample_rate()
    ));
    Ok(array)
}

fn dtype(header: &WavParams) -> Result<DType> {
    Ok(match header.sample_format() {
        Some(SampleFormat::U8) => DType::U8,
        Some(SampleFormat::I16) => DType::I16,
        Some(SampleFormat::I24_3 | SampleFormat::I24_4 | SampleFormat::I32) => DType::I32,
        Some(SampleFormat::F32) => DType::F32,
        Some(SampleFormat::F64) => DType::F64,
        _ => {
            let (code, bits) = (header.fmt.format_code, header.fmt.bits_per_sample);
            let message = format!(
                "its sound has encoding {code} and {bits} bits; save it as PCM of up to 32 bits, or as floats"
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
    })
}

/// The file has `size` bytes.
fn frames(header: &WavParams, size: u64) -> Result<usize> {
    let frame_bytes = header.frame_bytes() as u64;
    let left = size.saturating_sub(header.data_offset);
    let bytes = match header.length_is_unknown() || header.data_length == SOX_UNKNOWN_LENGTH {
        true => left,
        false => header.data_length,
    };
    if bytes > left || !bytes.is_multiple_of(frame_bytes) {
        return Err(invalid_file(format!(
            "the file is cut short: it promises {bytes} bytes in frames of {frame_bytes}, and holds {left}"
        )));
    }
    if bytes == 0 && left >= frame_bytes && header.chunks_after.is_empty() {
        return Err(invalid_file(format!(
            "its header says that it has no samples, yet {left} bytes follow; the recording was not closed"
        )));
    }
    Ok(usize::try_from(bytes / frame_bytes).unwrap_or(usize::MAX))
}
