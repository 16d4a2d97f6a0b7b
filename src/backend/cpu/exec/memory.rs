//! Loads, stores and atomics. Each checks its bounds, whatever the kernel's policy.
//!
//! A kernel may race with itself on storage, so memory that other cores can write is touched only through
//! atomics.

use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use bytemuck::Pod;

use super::arithmetic::by_type;
use super::isa::{self, Compiled, Routine};
use super::machine::{Batch, Stray};
use super::mask::{CHUNK, ChunkBits, ones};
use super::registers::{Place, Words, chunk_of};
use crate::shader::ir::{Atomic, Binary, Type};

/// A variable's memory, as one batch sees it.
#[derive(Clone, Copy)]
pub(super) struct Region {
    start: *mut u8,
    bytes: u32,
    /// From one lane's copy of a private variable to the next. Zero for any other.
    lane_bytes: usize,
    /// Whether another core may write it.
    contended: bool,
}

impl Region {
    /// # Safety
    /// For as long as the region is used, each lane's `bytes` must be valid, aligned to their scalars, and
    /// touched by other threads only as `contended` says, and then atomically.
    pub unsafe fn new(start: *mut u8, bytes: usize, lane_bytes: usize, contended: bool) -> Self {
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
}

/// Which bytes each lane touches: `bytes` of them, from `base + index * stride`, which wraps.
#[derive(Clone, Copy)]
pub(super) struct Address {
    pub region: usize,
    pub base: Place,
    pub index: Place,
    /// Like `base`, a multiple of the scalar's size.
    pub stride: u32,
    pub bytes: u32,
    pub line: u32,
}

/// An [`Address`], ready for one batch.
pub(super) struct Cursor<'a> {
    batch: &'a Batch,
    address: Address,
    region: Region,
    base: Words<'a, u32>,
    index: Words<'a, u32>,
    /// The offsets below this are in bounds.
    limit: u32,
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub fn new(batch: &'a Batch, address: &Address) -> Self {
        let region = batch.regions[address.region];
        Self {
            batch,
            address: *address,
            region,
            base: batch.registers.words(address.base),
            index: batch.registers.words(address.index),
            limit: (region.bytes + 1).saturating_sub(address.bytes),
        }
    }

    /// The lane's offset. One that is out of bounds is noted in the batch.
    #[inline(always)]
    pub fn offset(&self, lane: usize) -> Option<u32> {
        let scaled = self.index.lane(lane).wrapping_mul(self.address.stride);
        let offset = self.base.lane(lane).wrapping_add(scaled);
        if offset >= self.limit {
            let Address { region, line, .. } = self.address;
            self.batch.note_stray(Stray { region, line, lane });
            return None;
        }
        Some(offset)
    }

    /// A chunk's offsets, if all its lanes are active and in bounds.
    #[inline(always)]
    fn offsets(&self, chunk: usize) -> Option<[u32; CHUNK]> {
        if self.batch.active.chunk(chunk) != ChunkBits::MAX {
            return None;
        }
        let (base, index) = (self.base.chunk(chunk), self.index.chunk(chunk));
        let stride = self.address.stride;
        let offsets = chunk_of(
            #[inline(always)]
            |lane| base[lane].wrapping_add(index[lane].wrapping_mul(stride)),
        );
        let in_bounds = all(
            #[inline(always)]
            |lane| offsets[lane] < self.limit,
        );
        in_bounds.then_some(offsets)
    }

    #[inline(always)]
    fn pointer<S>(&self, lane: usize, offset: u32) -> *mut S {
        let Region {
            start, lane_bytes, ..
        } = self.region;
        start
            .wrapping_add(lane * lane_bytes + offset as usize)
            .cast()
    }

    /// Whether `offsets` are `step` apart, in memory that all lanes share and no other core writes.
    #[inline(always)]
    fn is_run(&self, offsets: &[u32; CHUNK], step: usize) -> bool {
        let first = offsets[0];
        // Past this the sums below would wrap.
        let fits = first <= u32::MAX - (CHUNK * step) as u32;
        fits && !self.region.contended
            && self.region.lane_bytes == 0
            && all(
                #[inline(always)]
                |lane| offsets[lane] == first.wrapping_add((lane * step) as u32),
            )
    }

    /// Calls `visit` with each lane of `chunk` that is active and in bounds, and its address.
    #[inline(always)]
    fn each_active<S>(&self, chunk: usize, mut visit: impl FnMut(usize, *mut S)) {
        for lane in ones(self.batch.active.chunk(chunk)) {
            let lane = chunk * CHUNK + lane;
            if let Some(offset) = self.offset(lane) {
                visit(lane, self.pointer(lane, offset));
            }
        }
    }
}

/// Without branches, so that it becomes a few vector instructions.
#[inline(always)]
fn all(holds: impl Fn(usize) -> bool) -> bool {
    let mut failures = 0;
    for lane in 0..CHUNK {
        failures |= u32::from(!holds(lane));
    }
    failures == 0
}

/// A scalar in memory.
trait Scalar: Copy {
    /// The same scalar in a register.
    type Word: Pod;
    fn widen(self) -> Self::Word;
    fn narrow(word: Self::Word) -> Self;
    /// # Safety
    /// Here and below, `at` must be a scalar inside a [`Region`].
    unsafe fn load(at: *mut Self) -> Self::Word;
    /// # Safety
    /// See `load`.
    unsafe fn store(at: *mut Self, word: Self::Word);
    /// Applies `change` atomically, unless it gives `None`, and returns what was there.
    ///
    /// # Safety
    /// See `load`.
    unsafe fn update(at: *mut Self, change: impl FnMut(Self) -> Option<Self>) -> Self;
}

macro_rules! scalar {
    ($($scalar:ty, $atomic:ty, $word:ty;)+) => {$(
        impl Scalar for $scalar {
            type Word = $word;

            #[inline(always)]
            fn widen(self) -> $word {
                self.into()
            }

            #[inline(always)]
            fn narrow(word: $word) -> Self {
                word as Self
            }

            #[inline(always)]
            unsafe fn load(at: *mut Self) -> $word {
                // SAFETY: a region is valid and aligned, and any race on it is between atomics.
                unsafe { <$atomic>::from_ptr(at) }.load(Relaxed).widen()
            }

            #[inline(always)]
            unsafe fn store(at: *mut Self, word: $word) {
                // SAFETY: as in `load`.
                unsafe { <$atomic>::from_ptr(at) }.store(Self::narrow(word), Relaxed)
            }

            #[inline(always)]
            unsafe fn update(at: *mut Self, change: impl FnMut(Self) -> Option<Self>) -> Self {
                // SAFETY: as in `load`.
                let atomic = unsafe { <$atomic>::from_ptr(at) };
                let (Ok(old) | Err(old)) = atomic.fetch_update(SeqCst, SeqCst, change);
                old
            }
        }
    )+};
}
scalar! {
    u8, AtomicU8, u32;
    u16, AtomicU16, u32;
    u32, AtomicU32, u32;
    u64, AtomicU64, u64;
}

pub(super) struct Transfer {
    pub address: Address,
    /// A load's results, a store's values, or an atomic's result, value and expected value.
    pub places: [Place; 4],
}

pub(super) type Function = Compiled<Batch, Transfer>;

/// Of `N` neighbouring scalars.
struct Load<S, const N: usize>(PhantomData<S>);

impl<S: Scalar, const N: usize> Routine<Batch, Transfer> for Load<S, N> {
    #[inline(always)]
    fn run(batch: &Batch, transfer: &Transfer) {
        assert!(transfer.address.bytes as usize == N * size_of::<S>());
        let cursor = Cursor::new(batch, &transfer.address);
        let result = |part: usize| batch.registers.words::<S::Word>(transfer.places[part]);
        // SAFETY: the cursor gives only addresses where `N` scalars lie inside the region.
        let load = |at: *mut S, part: usize| unsafe { S::load(at.add(part)) };

        if transfer.places[0].is_uniform() {
            if let Some(offset) = cursor.offset(batch.first_active()) {
                for part in 0..N {
                    result(part).set_chunk(0, [load(cursor.pointer(0, offset), part); CHUNK]);
                }
            }
            return;
        }
        for chunk in batch.chunks() {
            let Some(offsets) = cursor.offsets(chunk) else {
                cursor.each_active(chunk, |lane, at| {
                    (0..N).for_each(|part| result(part).set_lane(lane, load(at, part)));
                });
                continue;
            };
            let first = cursor.pointer::<S>(0, offsets[0]);
            if cursor.is_run(&offsets, size_of::<[S; N]>()) {
                // SAFETY: these are the lanes' own addresses, and no other core writes them.
                let run = unsafe { *first.cast::<[[S; N]; CHUNK]>() };
                (0..N).for_each(|part| {
                    result(part).set_chunk(chunk, chunk_of(|lane| run[lane][part].widen()));
                });
            } else if cursor.is_run(&offsets, 0) {
                (0..N).for_each(|part| result(part).set_chunk(chunk, [load(first, part); CHUNK]));
            } else {
                for (lane, offset) in (chunk * CHUNK..).zip(offsets) {
                    let at = cursor.pointer(lane, offset);
                    (0..N).for_each(|part| result(part).set_lane(lane, load(at, part)));
                }
            }
        }
    }
}

struct Store<S, const N: usize>(PhantomData<S>);

impl<S: Scalar, const N: usize> Routine<Batch, Transfer> for Store<S, N> {
    #[inline(always)]
    fn run(batch: &Batch, transfer: &Transfer) {
        assert!(transfer.address.bytes as usize == N * size_of::<S>());
        let cursor = Cursor::new(batch, &transfer.address);
        let value = |part: usize| batch.registers.words::<S::Word>(transfer.places[part]);
        let store = |lane: usize, at: *mut S| {
            for part in 0..N {
                // SAFETY: the cursor gives only addresses where `N` scalars lie inside the region.
                unsafe { S::store(at.add(part), value(part).lane(lane)) };
            }
        };

        for chunk in batch.chunks() {
            match cursor.offsets(chunk) {
                None => cursor.each_active(chunk, store),
                Some(offsets) if N == 1 && cursor.is_run(&offsets, size_of::<S>()) => {
                    let run = value(0).chunk(chunk).map(S::narrow);
                    // SAFETY: these are the lanes' own addresses, and no other core touches them.
                    unsafe { *cursor.pointer(0, offsets[0]) = run };
                }
                Some(offsets) => {
                    for (lane, offset) in (chunk * CHUNK..).zip(offsets) {
                        store(lane, cursor.pointer(lane, offset));
                    }
                }
            }
        }
    }
}

macro_rules! by_size {
    ($routine:ident, $scalar_bytes:expr, $count:expr) => {
        match $scalar_bytes {
            1 => by_size!(@ $routine, u8, $count),
            2 => by_size!(@ $routine, u16, $count),
            4 => by_size!(@ $routine, u32, $count),
            8 => by_size!(@ $routine, u64, $count),
            _ => None,
        }
    };
    (@ $routine:ident, $scalar:ty, $count:expr) => {
        match $count {
            1 => Some(isa::select::<_, _, $routine<$scalar, 1>>()),
            2 => Some(isa::select::<_, _, $routine<$scalar, 2>>()),
            4 => Some(isa::select::<_, _, $routine<$scalar, 4>>()),
            _ => None,
        }
    };
}

pub(super) fn load(scalar_bytes: u8, count: usize) -> Option<Function> {
    by_size!(Load, scalar_bytes, count)
}

pub(super) fn store(scalar_bytes: u8, count: usize) -> Option<Function> {
    by_size!(Store, scalar_bytes, count)
}

/// In each active lane in turn, replaces what is there by `change(old, value, expected)`.
#[inline(always)]
fn update<S: Scalar<Word = S> + Pod>(
    batch: &Batch,
    transfer: &Transfer,
    change: impl Fn(S, S, S) -> Option<S>,
) {
    assert!(transfer.address.bytes as usize == size_of::<S>());
    let cursor = Cursor::new(batch, &transfer.address);
    let [result, value, expected, _] = transfer.places.map(|place| batch.registers.words(place));
    let update_lane = |lane: usize, at: *mut S| {
        let change = |old| change(old, value.lane(lane), expected.lane(lane));
        // SAFETY: the cursor gives only addresses inside the region.
        let old = unsafe {
            if cursor.region.contended {
                S::update(at, change)
            } else {
                let old = S::load(at);
                change(old).inspect(|&new| S::store(at, new));
                old
            }
        };
        result.set_lane(lane, old);
    };
    for chunk in batch.chunks() {
        match cursor.offsets(chunk) {
            None => cursor.each_active(chunk, update_lane),
            Some(offsets) => {
                for (lane, offset) in (chunk * CHUNK..).zip(offsets) {
                    update_lane(lane, cursor.pointer(lane, offset));
                }
            }
        }
    }
}

pub(super) fn atomic(op: Atomic, ty: Type) -> Option<Function> {
    macro_rules! atomic {
        (|$old:pat_param, $value:pat_param, $expected:pat_param| $new:expr) => {{
            struct Update;
            impl Routine<Batch, Transfer> for Update {
                #[inline(always)]
                fn run(batch: &Batch, transfer: &Transfer) {
                    update::<S>(batch, transfer, |$old, $value, $expected| $new);
                }
            }
            isa::select::<_, _, Update>()
        }};
    }
    macro_rules! of_bits {
        ($($closure:tt)+) => {
            by_type!(ty, S in [U32 | I32 | F32 => u32, U64 | I64 => u64], atomic!($($closure)+))
        };
    }
    // With its top bit flipped, a signed integer is ordered as an unsigned one.
    macro_rules! extreme {
        ($beats:tt) => {
            match ty.is_signed_integer() {
                false => of_bits!(|old, new, _| (new $beats old).then_some(new)),
                true => of_bits!(|old, new, _| {
                    ((new ^ !(S::MAX >> 1)) $beats (old ^ !(S::MAX >> 1))).then_some(new)
                }),
            }
        };
    }
    Some(match op {
        Atomic::Load => of_bits!(|_, _, _| None),
        Atomic::Store(_) | Atomic::Exchange(_) => of_bits!(|_, new, _| Some(new)),
        Atomic::CompareExchange { .. } => {
            of_bits!(|old, new, expected| (old == expected).then_some(new))
        }
        Atomic::Update(Binary::Add, _) if ty == Type::F32 => {
            type S = u32;
            atomic!(|old, value, _| Some((f32::from_bits(old) + f32::from_bits(value)).to_bits()))
        }
        Atomic::Update(Binary::Add, _) => of_bits!(|old, value, _| Some(old.wrapping_add(value))),
        Atomic::Update(Binary::And, _) => of_bits!(|old, value, _| Some(old & value)),
        Atomic::Update(Binary::Or, _) => of_bits!(|old, value, _| Some(old | value)),
        Atomic::Update(Binary::Xor, _) => of_bits!(|old, value, _| Some(old ^ value)),
        Atomic::Update(Binary::Min, _) => extreme!(<),
        Atomic::Update(Binary::Max, _) => extreme!(>),
        Atomic::Update(..) => return None,
    })
}
