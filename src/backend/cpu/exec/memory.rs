//! Loads, stores and atomics.
//!
//! A kernel may race with itself on storage, so memory that other cores can write is touched only through
//! atomics.

use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use bytemuck::Pod;

use super::address::{self, Address, Offsets, Pattern, Region, Stray};
use super::isa::{self, Compiled, Routine};
use super::machine::LaneBatch;
use super::mask::{CHUNK, ones};
use super::registers::{LINE_BYTES, RegisterPlace, chunk_of};
use super::{permute, rounding};
use crate::shader::ir::{Atomic, Binary, Type};

/// How many of an instruction's turns ahead its runs are fetched. A batch's accesses come in bursts, and the
/// processor's own prefetcher rests between them.
const PREFETCH_TURNS: usize = 2;

/// A scalar in memory.
trait Scalar: Pod {
    /// The same scalar in a register.
    type Word: Pod;
    fn widen(self) -> Self::Word;
    fn narrow(word: Self::Word) -> Self;
    fn truncate(bits: u64) -> Self;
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
            fn truncate(bits: u64) -> Self {
                bits as Self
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

#[derive(Clone, Copy, Debug)]
pub(super) enum Action {
    Load,
    Store,
    Atomic(Atomic, Type),
}

/// A load, a store or an atomic.
pub(super) struct Transfer {
    address: Address,
    action: Action,
    /// A load's results, a store's values, or an atomic's result, value and expected value.
    places: [RegisterPlace; 4],
    /// Is tried first, and says whether it did the work.
    runs: Option<Compiled<LaneBatch, Transfer, bool>>,
    mover: Mover,
}

/// Each moves as many bytes as the address has, and needs its offsets to be in bounds.
enum Mover {
    Once(unsafe fn(&LaneBatch, &Transfer, *mut u8)),
    EachLane(Compiled<LaneBatch, Address>, MoveEachLane),
}

type MoveEachLane = unsafe fn(&LaneBatch, &Transfer, Region, &Offsets);

impl Transfer {
    pub fn new(
        action: Action,
        address: Address,
        scalar_bytes: u32,
        places: [RegisterPlace; 4],
    ) -> Option<Self> {
        macro_rules! by_size {
            ($function:ident) => {
                match (scalar_bytes, address.bytes) {
                    (1, 1) => $function::<u8, 1>,
                    (1, 2) => $function::<u8, 2>,
                    (1, 4) => $function::<u8, 4>,
                    (2, 2) => $function::<u16, 1>,
                    (2, 4) => $function::<u16, 2>,
                    (2, 8) => $function::<u16, 4>,
                    (4, 4) => $function::<u32, 1>,
                    (4, 8) => $function::<u32, 2>,
                    (4, 16) => $function::<u32, 4>,
                    (8, 8) => $function::<u64, 1>,
                    (8, 16) => $function::<u64, 2>,
                    _ => return None,
                }
            };
        }
        let each_lane = |function: MoveEachLane| Mover::EachLane(address::locator(), function);
        let mover = match (action, address.bytes) {
            (Action::Load, _) if places[0].is_uniform() => Mover::Once(by_size!(load_once)),
            (Action::Load, _) => each_lane(by_size!(load)),
            (Action::Store, _) => each_lane(by_size!(store)),
            (Action::Atomic(..), 4) => each_lane(atomic::<u32>),
            (Action::Atomic(..), 8) => each_lane(atomic::<u64>),
            (Action::Atomic(..), _) => return None,
        };
        let runs = match action {
            _ if !address.may_be_runs() => None,
            Action::Load => Some(by_size!(load_runs)()),
            Action::Store => Some(by_size!(store_runs)()),
            Action::Atomic(..) => None,
        };
        Some(Self {
            address,
            action,
            places,
            runs,
            mover,
        })
    }

    #[inline(always)]
    pub fn run(&self, batch: &LaneBatch) -> Result<(), Stray> {
        if self.runs.as_ref().is_some_and(|runs| runs.run(batch, self)) {
            return Ok(());
        }
        let region = batch.regions[self.address.region];
        match &self.mover {
            Mover::Once(function) => {
                let at = region.pointer(self.address.uniform_offset(batch)?);
                // SAFETY: `uniform_offset` checked it.
                unsafe { function(batch, self, at) };
            }
            Mover::EachLane(locate, function) => {
                locate.run(batch, &self.address);
                let offsets = batch.offsets.borrow();
                if let Some(lane) = offsets.stray_lane {
                    return Err(self.address.stray(lane));
                }
                // SAFETY: no lane strays.
                unsafe { function(batch, self, region, &offsets) };
            }
        }
        Ok(())
    }
}

/// Calls `visit` with each chunk and its scalars, which lie in the region, if all chunks are [runs](Address::runs).
///
/// A chunk's place is found just before its visit, which may overwrite its indices.
#[inline(always)]
fn each_run<S, const N: usize>(
    batch: &LaneBatch,
    address: &Address,
    visit: impl Fn(usize, *mut [[S; N]; CHUNK]),
) -> bool {
    let Some(start) = address.runs(batch) else {
        return false;
    };
    let first = start(batch.chunks().start).addr();
    let stride = first.wrapping_sub(batch.latest_runs[address.number].replace(first));
    let ahead = stride.wrapping_mul(PREFETCH_TURNS);
    for chunk in batch.chunks() {
        let run = start(chunk);
        for line in (0..size_of::<[[S; N]; CHUNK]>()).step_by(LINE_BYTES) {
            isa::prefetch(run.wrapping_add(ahead).wrapping_add(line));
        }
        visit(chunk, run.cast());
    }
    true
}

fn load_runs<S: Scalar, const N: usize>() -> Compiled<LaneBatch, Transfer, bool> {
    struct Load<S, const N: usize>(PhantomData<S>);
    impl<S: Scalar, const N: usize> Routine<LaneBatch, Transfer, bool> for Load<S, N> {
        #[inline(always)]
        fn run(batch: &LaneBatch, transfer: &Transfer) -> bool {
            let is_contended = batch.regions[transfer.address.region].is_contended();
            let results = transfer.places.map(|at| batch.registers.words(at));
            each_run::<S, N>(
                batch,
                &transfer.address,
                #[inline(always)]
                |chunk, run| {
                    for (part, result) in results[..N].iter().enumerate() {
                        // SAFETY: the run is in the region, and other cores write it only if that is contended.
                        unsafe {
                            if is_contended {
                                for lane in 0..CHUNK {
                                    let word = S::load(&raw mut (*run)[lane][part]);
                                    result.set_lane(chunk * CHUNK + lane, word);
                                }
                            } else {
                                result
                                    .set_chunk(chunk, chunk_of(|lane| (*run)[lane][part].widen()));
                            }
                        }
                    }
                },
            )
        }
    }
    isa::select::<_, _, _, Load<S, N>>()
}

fn store_runs<S: Scalar, const N: usize>() -> Compiled<LaneBatch, Transfer, bool> {
    struct Store<S, const N: usize>(PhantomData<S>);
    impl<S: Scalar, const N: usize> Routine<LaneBatch, Transfer, bool> for Store<S, N> {
        #[inline(always)]
        fn run(batch: &LaneBatch, transfer: &Transfer) -> bool {
            let is_contended = batch.regions[transfer.address.region].is_contended();
            let values = transfer.places.map(|at| batch.registers.words(at));
            each_run::<S, N>(
                batch,
                &transfer.address,
                #[inline(always)]
                |chunk, run| {
                    for (part, value) in values[..N].iter().enumerate() {
                        // SAFETY: the run is in the region, and other cores touch it only if that is contended.
                        unsafe {
                            if is_contended {
                                for lane in 0..CHUNK {
                                    let word = value.lane(chunk * CHUNK + lane);
                                    S::store(&raw mut (*run)[lane][part], word);
                                }
                            } else {
                                let words = value.chunk(chunk);
                                (0..CHUNK)
                                    .for_each(|lane| (*run)[lane][part] = S::narrow(words[lane]));
                            }
                        }
                    }
                },
            )
        }
    }
    isa::select::<_, _, _, Store<S, N>>()
}

/// Calls `visit` with each active lane of `chunk`, and its address.
#[inline(always)]
fn each_active<S>(
    batch: &LaneBatch,
    region: Region,
    offsets: &Offsets,
    chunk: usize,
    visit: impl Fn(usize, *mut S),
) {
    let (first, offsets) = (chunk * CHUNK, &offsets.chunks[chunk]);
    for lane in ones(batch.active.chunk(chunk)) {
        let lane = lane % CHUNK;
        visit(first + lane, region.pointer(offsets[lane]));
    }
}

/// # Safety
/// `N` scalars at `at` must lie in a region.
unsafe fn load_once<S: Scalar, const N: usize>(
    batch: &LaneBatch,
    transfer: &Transfer,
    at: *mut u8,
) {
    for (part, &place) in transfer.places[..N].iter().enumerate() {
        // SAFETY: the caller's promise.
        let word = unsafe { S::load(at.cast::<S>().add(part)) };
        batch.registers.words(place).set_chunk(0, [word; CHUNK]);
    }
}

/// # Safety
/// Here and below, `N` scalars at each active lane's offset must lie in `region`.
unsafe fn load<S: Scalar, const N: usize>(
    batch: &LaneBatch,
    transfer: &Transfer,
    region: Region,
    offsets: &Offsets,
) {
    for (part, &place) in transfer.places[..N].iter().enumerate() {
        let result = batch.registers.words::<S::Word>(place);
        // SAFETY: the caller's promise.
        let load = |at: *mut S| unsafe { S::load(at.wrapping_add(part)) };
        for chunk in batch.chunks() {
            let own = &offsets.chunks[chunk];
            let first = region.pointer::<S>(own[0]);
            match offsets.patterns[chunk] {
                Pattern::Run if !region.is_contended() => {
                    // SAFETY: these are the lanes' own addresses, and no other core writes them.
                    let run = unsafe { &*first.cast::<[[S; N]; CHUNK]>() };
                    result.set_chunk(chunk, chunk_of(|lane| run[lane][part].widen()));
                }
                Pattern::Same => result.set_chunk(chunk, [load(first); CHUNK]),
                Pattern::Run | Pattern::Scattered => {
                    for (lane, &offset) in own.iter().enumerate() {
                        result.set_lane(chunk * CHUNK + lane, load(region.pointer(offset)));
                    }
                }
                Pattern::Partial => {
                    each_active(batch, region, offsets, chunk, |lane, at| {
                        result.set_lane(lane, load(at))
                    });
                }
            }
        }
    }
}

/// # Safety
/// See [`load`].
unsafe fn store<S: Scalar, const N: usize>(
    batch: &LaneBatch,
    transfer: &Transfer,
    region: Region,
    offsets: &Offsets,
) {
    for (part, &place) in transfer.places[..N].iter().enumerate() {
        let value = batch.registers.words::<S::Word>(place);
        // SAFETY: the caller's promise.
        let store = |at: *mut S, word| unsafe { S::store(at.wrapping_add(part), word) };
        for chunk in batch.chunks() {
            let own = &offsets.chunks[chunk];
            match offsets.patterns[chunk] {
                Pattern::Run if N == 1 && !region.is_contended() => {
                    let words = value.chunk(chunk);
                    // SAFETY: these are the lanes' own addresses, and no other core touches them.
                    unsafe { *region.pointer(own[0]) = chunk_of(|lane| S::narrow(words[lane])) };
                }
                Pattern::Run => {
                    let (first, words) = (region.pointer::<S>(own[0]), value.chunk(chunk));
                    (0..CHUNK).for_each(|lane| store(first.wrapping_add(lane * N), words[lane]));
                }
                Pattern::Partial => {
                    each_active(batch, region, offsets, chunk, |lane, at| {
                        store(at, value.lane(lane))
                    });
                }
                _ => {
                    for (lane, &offset) in own.iter().enumerate() {
                        store(region.pointer(offset), value.lane(chunk * CHUNK + lane));
                    }
                }
            }
        }
    }
}

/// Takes the active lanes in turn.
///
/// # Safety
/// See [`load`].
unsafe fn atomic<S: Scalar<Word = S> + Into<u64>>(
    batch: &LaneBatch,
    transfer: &Transfer,
    region: Region,
    offsets: &Offsets,
) {
    let Action::Atomic(op, ty) = transfer.action else {
        return;
    };
    let [result, value, expected, _] = transfer
        .places
        .map(|place| batch.registers.words::<S>(place));
    let change = |lane: usize, old: S| {
        let (old, value): (u64, u64) = (old.into(), value.lane(lane).into());
        let new = match op {
            Atomic::Load => None,
            Atomic::Store(_) | Atomic::Exchange(_) => Some(value),
            Atomic::CompareExchange { .. } => (old == expected.lane(lane).into()).then_some(value),
            Atomic::Update(op, _) => {
                Some(rounding::scalar(op, ty, old, value, batch.rounding_seed))
            }
        };
        new.map(S::truncate)
    };
    if let Some(seed) = batch.order_seed {
        let (first, lanes) = (batch.chunks().start * CHUNK, batch.chunks().len() * CHUNK);
        for turn in 0..lanes as u64 {
            let lane = first + permute(turn, lanes as u64, seed) as usize;
            if batch.active.chunk(lane / CHUNK) >> (lane % CHUNK) & 1 == 1 {
                let at = region.pointer(offsets.chunks[lane / CHUNK][lane % CHUNK]);
                // SAFETY: the caller's promise.
                result.set_lane(lane, unsafe { S::update(at, |old| change(lane, old)) });
            }
        }
        return;
    }
    let counts = matches!(op, Atomic::Update(Binary::Add, _)) && !ty.is_float();
    for chunk in batch.chunks() {
        if region.is_contended() {
            each_active(batch, region, offsets, chunk, |lane, at| {
                // SAFETY: the caller's promise.
                result.set_lane(lane, unsafe { S::update(at, |old| change(lane, old)) });
            });
        } else if counts && offsets.patterns[chunk] != Pattern::Partial {
            let (own, values) = (&offsets.chunks[chunk], value.chunk(chunk));
            // SAFETY: the caller's promise.
            let add = |lane: usize| unsafe {
                let at = region.pointer(own[lane]);
                let old = S::load(at);
                S::store(
                    at,
                    S::truncate(old.into().wrapping_add(values[lane].into())),
                );
                old
            };
            result.set_chunk(chunk, chunk_of(add));
        } else {
            // SAFETY: the caller's promise.
            each_active(batch, region, offsets, chunk, |lane, at| unsafe {
                let old = S::load(at);
                if let Some(new) = change(lane, old) {
                    S::store(at, new);
                }
                result.set_lane(lane, old);
            });
        }
    }
}
