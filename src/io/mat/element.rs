//! Reading the elements of one variable as a stream. No length is trusted until it is seen to fit its parent.

use std::io::{self, Read};

use super::CODES;
use crate::error::{Error, Result};
use crate::io::binary::{self, Layout};
use crate::io::{Array, DType, Fit, Scalar, invalid_file, read_failure};

/// Of a name, a shape, or the names of a struct's fields.
const MAX_LABEL_BYTES: u64 = 1 << 20;
const PIECE_ELEMENTS: usize = 1 << 14;

pub(super) fn damaged(cause: &str) -> Error {
    invalid_file(format!("it is damaged: {cause}"))
}

pub(super) struct Elements<'a> {
    reader: &'a mut dyn Read,
    is_big_endian: bool,
    position: u64,
}

/// An element whose data comes next.
#[derive(Clone, Copy)]
pub(super) struct Tag {
    pub kind: u32,
    pub len: u64,
    /// Where its data ends.
    pub end: u64,
}

impl Read for Elements<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl<'a> Elements<'a> {
    pub fn new(reader: &'a mut dyn Read, is_big_endian: bool) -> Self {
        Self {
            reader,
            is_big_endian,
            position: 0,
        }
    }

    fn decode(&self, word: [u8; 4]) -> u32 {
        match self.is_big_endian {
            true => u32::from_be_bytes(word),
            false => u32::from_le_bytes(word),
        }
    }

    pub fn word(&mut self) -> Result<u32> {
        let mut word = [0; 4];
        self.read_exact(&mut word).map_err(read_failure)?;
        Ok(self.decode(word))
    }

    pub fn skip_to(&mut self, position: u64) -> Result<()> {
        let count = position.saturating_sub(self.position);
        match io::copy(&mut self.take(count), &mut io::sink()).map_err(read_failure)? < count {
            true => Err(read_failure(io::ErrorKind::UnexpectedEof.into())),
            false => Ok(()),
        }
    }

    /// The next element of a parent that ends at `end`.
    pub fn tag(&mut self, end: u64) -> Result<Tag> {
        self.skip_to(self.position.next_multiple_of(8))?;
        let first = self.word()?;
        // Up to four bytes of data may share their tag's eight.
        let len = u64::from(match first >> 16 {
            0 => self.word()?,
            len @ 1..=4 => len,
            _ => return Err(damaged("an element has no known type")),
        });
        if self.position + len > end {
            return Err(damaged("an element is longer than what holds it"));
        }
        Ok(Tag {
            kind: first & 0xFFFF,
            len,
            end: self.position + len,
        })
    }

    /// The data of a short element.
    pub fn bytes(&mut self, tag: Tag) -> Result<Vec<u8>> {
        if tag.len > MAX_LABEL_BYTES {
            return Err(damaged("a name or a shape is too long"));
        }
        let mut bytes = vec![0; tag.len as usize];
        self.read_exact(&mut bytes).map_err(read_failure)?;
        Ok(bytes)
    }

    pub fn words(&mut self, tag: Tag) -> Result<Vec<u32>> {
        let bytes = self.bytes(tag)?;
        let words = bytes.as_chunks().0.iter();
        Ok(words.map(|&word| self.decode(word)).collect())
    }

    /// Reads the real parts of `array`, or as `part` 1 the imaginary ones. They are `stored` as another
    /// type wherever MATLAB found that it saves room.
    pub fn values(&mut self, stored: DType, array: &mut Array, part: usize) -> Result<()> {
        if stored == array.dtype() {
            let layout = Layout {
                big_endian: self.is_big_endian,
                fortran: true,
            };
            return binary::read(self, layout, array).map_err(read_failure);
        }
        let (len, size, target) = (array.len(), array.dtype().size(), array.dtype().real());
        let mut places = binary::column_major(array.shape());
        let mut piece = vec![0; PIECE_ELEMENTS.min(len) * stored.size()];
        for start in (0..len).step_by(PIECE_ELEMENTS) {
            let piece = &mut piece[..PIECE_ELEMENTS.min(len - start) * stored.size()];
            self.read_exact(piece).map_err(read_failure)?;
            for (value, place) in piece.chunks_exact_mut(stored.size()).zip(&mut places) {
                if self.is_big_endian != cfg!(target_endian = "big") {
                    value.reverse();
                }
                let start = place * size + part * target.size();
                let slot = &mut array.bytes_mut()[start..][..target.size()];
                if stored == target {
                    slot.copy_from_slice(value);
                } else if Scalar::load(stored, value).store(target, slot) != Fit::Exact {
                    return Err(invalid_file(format!("a value does not fit in {target}")));
                }
            }
        }
        Ok(())
    }
}

impl Tag {
    /// The type of its data, which must be `count` numbers.
    pub fn dtype(self, count: usize) -> Result<DType> {
        let dtype = CODES.iter().find(|it| it.2 == self.kind).map(|it| it.0);
        (dtype.filter(|it| (it.size() as u64).checked_mul(count as u64) == Some(self.len)))
            .ok_or_else(|| damaged("an array's values do not match its shape"))
    }
}
