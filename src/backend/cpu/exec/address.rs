//! Where each lane's load or store goes. Every address is checked, whatever the kernel's policy.

use std::hint::black_box;

use super::isa::{self, Compiled, Routine};
use super::machine::LaneBatch;
use super::mask::{CHUNK, ChunkBits, MAX_LANES, pack};
use super::registers::{RegisterPlace, chunk_of};

/// A variable's memory, as one batch sees it.
#[derive(Clone, Copy)]
pub(super) struct Region {
    start: *mut u8,
    bytes: u32,
    /// From one lane's copy of a private variable to the next. Zero for any other.
    lane_bytes: u32,
    contended: bool,
}

impl Region {
    /// # Safety
    /// For as long as the region is used, each lane's `bytes` must be valid, aligned to their scalars and
    /// within 4 GiB of `start`. Other threads may write them only if it is `contended`, and then touch them only atomically.
    pub unsafe fn new(start: *mut u8, bytes: usize, lane_bytes: u32, contended: bool) -> Self {
        Self {
            start,
            bytes: bytes.min(u32::MAX as usize - 1) as u32,
            lane_bytes,
            contended,
        }
    }

    pub fn bytes(&self) -> u32 {
        self.bytes
    }

    pub fn is_contended(&self) -> bool {
        self.contended
    }

    #[inline(always)]
    pub fn pointer<S>(&self, offset: u32) -> *mut S {
        self.start.wrapping_add(offset as usize).cast()
    }

    /// The offsets below this have room for `bytes`.
    #[inline(always)]
    fn limit(&self, bytes: u32) -> u32 {
        (self.bytes + 1).saturating_sub(bytes)
    }
}

/// Which bytes each lane touches: `bytes` of them, from `base + index * stride`, which wraps.
#[derive(Clone, Copy)]
pub(super) struct Address {
    /// Among the kernel's addresses.
    pub number: usize,
    pub region: usize,
    pub base: RegisterPlace,
    pub index: RegisterPlace,
    /// Whether the index is known to be each lane's own number.
    pub is_by_lane: bool,
    /// Like `base`, a multiple of the scalar's size.
    pub stride: u32,
    pub bytes: u32,
    pub line: u32,
}

/// An access out of bounds, which only an unchecked kernel makes.
#[derive(Clone, Copy)]
pub(super) struct Stray {
    pub region: usize,
    pub line: u32,
    pub lane: usize,
}

impl Address {
    /// The offset that all lanes share.
    #[inline(always)]
    pub fn uniform_offset(&self, batch: &LaneBatch) -> Result<u32, Stray> {
        let word = |place| batch.registers.words::<u32>(place).lane(0);
        let offset = word(self.base).wrapping_add(word(self.index).wrapping_mul(self.stride));
        match offset < batch.regions[self.region].limit(self.bytes) {
            true => Ok(offset),
            false => Err(self.stray(batch.active.lanes().next().unwrap_or(0))),
        }
    }

    /// Whether lanes with neighbouring indices have neighbouring bytes.
    pub fn may_be_runs(&self) -> bool {
        self.stride == self.bytes && self.base.is_uniform() && !self.index.is_uniform()
    }

    /// The usual case: every lane is active, and every chunk is a [`Pattern::Run`] in bounds. Then this gives where
    /// a chunk's bytes start, from its first index. The address must be one that [`may_be_runs`](Self::may_be_runs).
    #[inline(always)]
    pub fn runs(&self, batch: &LaneBatch) -> Option<impl Fn(usize) -> *mut u8> {
        let (region, stride) = (batch.regions[self.region], self.stride);
        let base = batch.registers.words::<u32>(self.base).lane(0);
        let index = batch.registers.words::<u32>(self.index);
        let (chunks, limit) = (batch.chunks(), region.limit(self.bytes * CHUNK as u32));
        if region.lane_bytes != 0 || !batch.active.fills(chunks.clone()) {
            return None;
        }
        let offset = move |index: u32| base.wrapping_add(index.wrapping_mul(stride));
        let first_index = move |chunk| index.lane(chunk * CHUNK);
        let pointer = move |chunk| region.pointer(offset(first_index(chunk)));
        if self.is_by_lane {
            let ends = [chunks.start, chunks.end - 1];
            let [first, last] = ends.map(|chunk| offset(first_index(chunk)));
            return (first <= last && last < limit).then_some(pointer);
        }
        let last_index = index.lane(chunks.start * CHUNK + CHUNK - 1);
        if last_index != first_index(chunks.start).wrapping_add(CHUNK as u32 - 1) {
            return None;
        }
        let lanes = black_box(chunk_of(|lane| lane as u32));
        let (mut gaps, mut highest) = ([0; CHUNK], 0);
        for chunk in chunks {
            // Or the optimiser vectorises across chunks, one lane at a time.
            let chunk = black_box(chunk);
            let (first, indices) = (first_index(chunk), index.chunk(chunk));
            gaps = chunk_of(|lane| gaps[lane] | indices[lane] ^ first.wrapping_add(lanes[lane]));
            highest = highest.max(offset(first));
        }
        (highest < limit && black_box(gaps) == [0; CHUNK]).then_some(pointer)
    }

    pub fn stray(&self, lane: usize) -> Stray {
        let Self { region, line, .. } = *self;
        Stray { region, line, lane }
    }
}

/// How the addresses of a chunk lie.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pattern {
    /// Side by side.
    Run,
    Same,
    Scattered,
    /// Some lanes are inactive, and their offsets are anything.
    Partial,
}

/// An [`Address`], worked out for the batch's chunks, from the start of the first lane's copy.
#[repr(C, align(64))]
pub(super) struct Offsets {
    pub chunks: [[u32; CHUNK]; MAX_LANES / CHUNK],
    pub patterns: [Pattern; MAX_LANES / CHUNK],
    /// The first active lane that is out of bounds. The rest means nothing if there is one.
    pub stray_lane: Option<usize>,
}

impl Offsets {
    pub fn new() -> Box<Self> {
        Box::new(Self {
            chunks: [[0; CHUNK]; MAX_LANES / CHUNK],
            patterns: [Pattern::Partial; MAX_LANES / CHUNK],
            stray_lane: None,
        })
    }

    #[inline(always)]
    pub fn of(&self, lane: usize) -> u32 {
        self.chunks.as_flattened()[lane]
    }
}

/// Fills in the batch's [`Offsets`].
pub(super) fn locator() -> Compiled<LaneBatch, Address> {
    isa::select::<_, _, _, Locate>()
}

struct Locate;

impl Routine<LaneBatch, Address> for Locate {
    #[inline(always)]
    fn run(batch: &LaneBatch, address: &Address) {
        let found = &mut **batch.offsets.borrow_mut();
        let region = batch.regions[address.region];
        let (stride, bytes, limit) = (address.stride, address.bytes, region.limit(address.bytes));
        let [base, index] =
            [address.base, address.index].map(|at| batch.registers.words::<u32>(at));
        // What the optimiser knows of lane 0 would keep it from treating all lanes alike.
        let lanes = black_box(chunk_of(|lane| lane as u32));
        let steps = chunk_of(|lane| lanes[lane].wrapping_mul(bytes));
        for chunk in batch.chunks() {
            let (base, index) = (base.chunk(chunk), index.chunk(chunk));
            let offsets =
                chunk_of(|lane| base[lane].wrapping_add(index[lane].wrapping_mul(stride)));
            found.chunks[chunk] = offsets;
            let strays = batch.active.chunk(chunk) & lanes_where(|lane| offsets[lane] >= limit);
            if strays != 0 {
                found.stray_lane = Some(chunk * CHUNK + strays.trailing_zeros() as usize);
                return;
            }
        }
        for chunk in batch.chunks() {
            let offsets = &mut found.chunks[chunk];
            if region.lane_bytes != 0 {
                let copy =
                    |lane: usize| ((chunk * CHUNK + lane) as u32).wrapping_mul(region.lane_bytes);
                *offsets = chunk_of(|lane| offsets[lane].wrapping_add(copy(lane)));
            }
            let (first, span) = (offsets[0], offsets[CHUNK - 1].checked_sub(offsets[0]));
            let follows = |steps: &[u32; CHUNK]| {
                let offsets = *black_box(&*offsets);
                lanes_where(|lane| offsets[lane] == first.wrapping_add(steps[lane]))
                    == ChunkBits::MAX
            };
            found.patterns[chunk] = match span {
                _ if batch.active.chunk(chunk) != ChunkBits::MAX => Pattern::Partial,
                Some(0) if follows(&[0; CHUNK]) => Pattern::Same,
                Some(span) if span == steps[CHUNK - 1] && follows(&steps) => Pattern::Run,
                _ => Pattern::Scattered,
            };
        }
    }
}

#[inline(always)]
fn lanes_where(holds: impl Fn(usize) -> bool) -> ChunkBits {
    pack(chunk_of(|lane| u32::from(holds(lane)).wrapping_neg()))
}
