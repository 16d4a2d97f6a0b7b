//! A set of a batch's lanes.

use std::iter;
use std::ops::Range;

use super::registers::Words;

/// The lanes that one turn of an instruction's loop handles.
pub(super) const CHUNK: usize = 16;
/// The largest workgroup.
pub(super) const MAX_LANES: usize = 1024;

/// One bit for each lane of a chunk.
pub(super) type ChunkBits = u16;
const CHUNKS_IN_WORD: usize = 64 / CHUNK;

#[derive(Clone, Debug)]
pub(super) struct Mask {
    words: [u64; MAX_LANES / 64],
    /// The rest of `words` is zero.
    used: usize,
}

impl Mask {
    /// No lane, out of `lanes`.
    pub fn none(lanes: usize) -> Self {
        Self {
            words: [0; MAX_LANES / 64],
            used: lanes.div_ceil(64),
        }
    }

    /// Holds the lanes below `count`, and no others.
    pub fn fill(&mut self, count: usize) {
        for (at, word) in self.words[..self.used].iter_mut().enumerate() {
            let ones = count.saturating_sub(64 * at).min(64);
            *word = ((1u128 << ones) - 1) as u64;
        }
    }

    pub fn contains(&self, lane: usize) -> bool {
        self.words[lane / 64] >> (lane % 64) & 1 == 1
    }

    #[inline(always)]
    pub fn chunk(&self, chunk: usize) -> ChunkBits {
        (self.words[chunk / CHUNKS_IN_WORD] >> (chunk % CHUNKS_IN_WORD * CHUNK)) as ChunkBits
    }

    /// The lanes of one subgroup, with its first as bit 0.
    #[inline(always)]
    pub fn subgroup(&self, first: usize, size: usize) -> u128 {
        let pair = first / 128 * 2;
        let bits = u128::from(self.words[pair]) | u128::from(self.words[pair + 1]) << 64;
        bits >> (first % 128) & u128::MAX >> (128 - size)
    }

    pub fn is_empty(&self) -> bool {
        self.words[..self.used].iter().all(|&word| word == 0)
    }

    /// From the first chunk that has a lane to the last.
    pub fn extent(&self) -> Range<usize> {
        let words = &self.words[..self.used];
        let Some(first) = words.iter().position(|&word| word != 0) else {
            return 0..0;
        };
        let last = words.iter().rposition(|&word| word != 0).unwrap_or(first);
        let start = 64 * first + words[first].trailing_zeros() as usize;
        let end = 64 * last + 64 - words[last].leading_zeros() as usize;
        start / CHUNK..end.div_ceil(CHUNK)
    }

    /// Whether it has every lane of `chunks`, and it must have no others.
    #[inline(always)]
    pub fn fills(&self, chunks: Range<usize>) -> bool {
        let lanes: u32 = self.words[..self.used]
            .iter()
            .map(|word| word.count_ones())
            .sum();
        lanes as usize == chunks.len() * CHUNK
    }

    pub fn covers(&self, other: &Self) -> bool {
        let mut pairs = self.words[..self.used].iter().zip(&other.words);
        pairs.all(|(word, other)| other & !word == 0)
    }

    /// Moves into `self` every lane of `other`.
    pub fn take(&mut self, other: &mut Self) {
        for (word, other) in self.words[..self.used].iter_mut().zip(&mut other.words) {
            *word |= std::mem::take(other);
        }
    }

    pub fn swap(&mut self, other: &mut Self) {
        self.words[..self.used].swap_with_slice(&mut other.words[..self.used]);
    }

    /// Moves into `rest` each lane where `condition` fails, and says whether there was one. No lane may
    /// lie outside `chunks`.
    #[inline(always)]
    pub fn split(&mut self, rest: &mut Self, chunks: Range<usize>, condition: Words<u32>) -> bool {
        let mut any_left = false;
        for chunk in chunks {
            let leaving = self.chunk(chunk) & !pack(condition.chunk(chunk));
            if leaving != 0 {
                let leaving = u64::from(leaving) << (chunk % CHUNKS_IN_WORD * CHUNK);
                self.words[chunk / CHUNKS_IN_WORD] ^= leaving;
                rest.words[chunk / CHUNKS_IN_WORD] |= leaving;
                any_left = true;
            }
        }
        any_left
    }

    pub fn lanes(&self) -> impl Iterator<Item = usize> {
        let words = self.words[..self.used].iter().enumerate();
        words.flat_map(|(at, &word)| ones(word).map(move |bit| 64 * at + bit))
    }
}

/// The places of the set bits, from the lowest.
#[inline(always)]
pub(super) fn ones(bits: impl Into<u64>) -> impl Iterator<Item = usize> + Clone {
    let mut bits = bits.into();
    iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        lowest
    })
}

/// The top bit of each lane of a `Bool` register.
#[inline(always)]
pub(super) fn pack(lanes: [u32; CHUNK]) -> ChunkBits {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE2.
    unsafe {
        use std::arch::x86_64::{__m128i, _mm_movemask_epi8, _mm_packs_epi16, _mm_packs_epi32};
        let [a, b, c, d]: [__m128i; 4] = std::mem::transmute(lanes);
        _mm_movemask_epi8(_mm_packs_epi16(
            _mm_packs_epi32(a, b),
            _mm_packs_epi32(c, d),
        )) as u16
    }
    #[cfg(not(target_arch = "x86_64"))]
    (0..CHUNK).fold(0, |bits, lane| bits | lanes[lane] as ChunkBits & 1 << lane)
}
