//! Where a batch keeps its values.
//!
//! A *varying* value has a word for each lane. A *uniform* one has a single chunk of equal words, which
//! stands for every chunk, so that one loop serves both kinds of operand. A `Bool` is 32 equal bits.

use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::Pod;
use rustc_hash::FxHashMap;

use super::mask::CHUNK;
use crate::error::{Error, Result};

/// Of a cache line, and of a chunk of 32-bit words.
pub(super) const LINE_BYTES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Shape {
    pub varying: bool,
    /// Whether a word has 64 bits, or 32.
    pub wide: bool,
}

/// A value's home in the [`Registers`] of the [`Layout`] that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct RegisterPlace {
    offset: u32,
    /// The bytes from one chunk to the next.
    step: u32,
}

impl RegisterPlace {
    pub fn is_uniform(self) -> bool {
        self.step == 0
    }
}

#[derive(Debug)]
pub(super) struct Layout {
    chunks: usize,
    bytes: usize,
}

impl Layout {
    pub fn new(lanes: usize) -> Self {
        let chunks = lanes.div_ceil(CHUNK);
        Self { chunks, bytes: 0 }
    }

    /// The spare line is for reading the last place as wider than it is.
    pub fn bytes(&self) -> usize {
        self.bytes + LINE_BYTES
    }

    pub fn add(&mut self, shape: Shape) -> Result<RegisterPlace> {
        let too_many = |_| Error::out_of_memory(self.bytes as u64);
        let offset = u32::try_from(self.bytes).map_err(too_many)?;
        let chunk_bytes = LINE_BYTES << u8::from(shape.wide);
        self.bytes += match shape.varying {
            // An odd number of lines keeps registers from sharing a few cache sets.
            true => (self.chunks * chunk_bytes) | LINE_BYTES,
            false => chunk_bytes,
        };
        let step = if shape.varying { chunk_bytes as u32 } else { 0 };
        Ok(RegisterPlace { offset, step })
    }

    /// The place that `known` has for `key`, which is added if there is none.
    pub fn find_or_add<K: Eq + Hash>(
        &mut self,
        known: &mut FxHashMap<K, RegisterPlace>,
        key: K,
        shape: Shape,
    ) -> Result<RegisterPlace> {
        Ok(match known.entry(key) {
            Entry::Occupied(entry) => *entry.get(),
            Entry::Vacant(entry) => *entry.insert(self.add(shape)?),
        })
    }
}

/// Zeroed bytes that start on a cache line.
pub(super) struct Arena {
    bytes: Vec<u8>,
    start: *mut u8,
}

impl Arena {
    pub fn new(bytes: usize) -> Result<Self> {
        let zeros = bytemuck::allocation::try_zeroed_vec::<u8>(bytes + LINE_BYTES);
        let mut bytes = zeros.map_err(|()| Error::out_of_memory(bytes as u64))?;
        let start = bytes.as_mut_ptr();
        let start = start.wrapping_add(start.addr().wrapping_neg() % LINE_BYTES);
        Ok(Self { bytes, start })
    }

    #[inline(always)]
    pub fn start(&self) -> *mut u8 {
        self.start
    }
}

/// The memory that a [`Layout`] describes.
pub(super) struct Registers {
    arena: Arena,
    chunks: usize,
}

impl Registers {
    pub fn new(layout: &Layout) -> Result<Self> {
        let arena = Arena::new(layout.bytes())?;
        let chunks = layout.chunks;
        Ok(Self { arena, chunks })
    }

    /// Changes no range that a batch has, but lets the compiler drop the check of each chunk.
    #[inline(always)]
    pub fn clamp(&self, chunks: Range<usize>) -> Range<usize> {
        chunks.start..chunks.end.min(self.chunks)
    }

    /// `place` comes from this layout: an executable has only one.
    #[inline(always)]
    pub fn words<T: Pod>(&self, place: RegisterPlace) -> Words<'_, T> {
        const { assert!(size_of::<T>() <= 8) };
        debug_assert!((place.offset as usize) < self.arena.bytes.len());
        let start = self.arena.start().wrapping_add(place.offset as usize);
        Words {
            start: start.cast(),
            step: place.step as usize,
            chunks: self.chunks,
            registers: PhantomData,
        }
    }
}

/// A register, read and written as `T`.
#[derive(Clone, Copy)]
pub(super) struct Words<'a, T> {
    start: *mut [T; CHUNK],
    step: usize,
    chunks: usize,
    registers: PhantomData<&'a Registers>,
}

impl<T: Pod> Words<'_, T> {
    #[inline(always)]
    fn pointer(self, chunk: usize) -> *mut [T; CHUNK] {
        assert!(chunk < self.chunks);
        self.start.wrapping_byte_add(chunk * self.step)
    }

    #[inline(always)]
    pub fn chunk(self, chunk: usize) -> [T; CHUNK] {
        // SAFETY: the layout has room for each chunk of each place, on a cache line. The arena is plain
        // bytes, to which there is no reference and which only this thread can reach.
        unsafe { *self.pointer(chunk) }
    }

    #[inline(always)]
    pub fn set_chunk(self, chunk: usize, words: [T; CHUNK]) {
        // SAFETY: as in `chunk`.
        unsafe { *self.pointer(chunk) = words }
    }

    #[inline(always)]
    pub fn lane(self, lane: usize) -> T {
        // SAFETY: as in `chunk`.
        unsafe { (*self.pointer(lane / CHUNK))[lane % CHUNK] }
    }

    #[inline(always)]
    pub fn set_lane(self, lane: usize, word: T) {
        // SAFETY: as in `chunk`.
        unsafe { (*self.pointer(lane / CHUNK))[lane % CHUNK] = word }
    }

    #[inline(always)]
    pub fn fill(self, lanes: Range<usize>, word: T) {
        if (lanes.start | lanes.end).is_multiple_of(CHUNK) {
            let chunks = lanes.start / CHUNK..lanes.end / CHUNK;
            chunks.for_each(|chunk| self.set_chunk(chunk, [word; CHUNK]));
        } else {
            lanes.for_each(|lane| self.set_lane(lane, word));
        }
    }
}

/// A chunk whose lane `i` is `word(i)`. Unlike `array::from_fn`, it is inlined however the crate is built.
#[inline(always)]
pub(super) fn chunk_of<T: Pod>(word: impl Fn(usize) -> T) -> [T; CHUNK] {
    let (mut words, mut lane) = ([T::zeroed(); CHUNK], 0);
    while lane < CHUNK {
        words[lane] = word(lane);
        lane += 1;
    }
    words
}
