//! The instructions that exchange values within each subgroup.
//!
//! Each reads all of a subgroup's operands before it writes, and may write its inactive lanes.

use bytemuck::Pod;

use super::arithmetic::{Extremes, Function, Places, by_type};
use super::isa::{self, Routine};
use super::machine::Batch;
use super::mask::{CHUNK, ones, pack};
use crate::shader::ir::{Binary, Lane, Span, Type};

pub(super) const MAX_SIZE: usize = 128;

/// The first lane and the active lanes of each subgroup that has any.
#[inline(always)]
fn subgroups(batch: &Batch) -> impl Iterator<Item = (usize, u128)> {
    let (size, chunks) = (batch.subgroup_size, batch.chunks());
    let firsts = (chunks.start * CHUNK / size * size..chunks.end * CHUNK).step_by(size);
    let all = firsts.map(move |first| (first, batch.active.subgroup(first, size)));
    all.filter(|&(_, active)| active != 0)
}

/// Gives `word` to the subgroup that starts at `first`.
#[inline(always)]
fn broadcast<T: Pod>(batch: &Batch, places: &Places, first: usize, word: T) {
    let end = (first + batch.subgroup_size).min(batch.chunks().end * CHUNK);
    batch.registers.words(places.result).fill(first..end, word);
}

/// Its operands are the condition and which word of the ballot is wanted.
pub(super) fn ballot() -> Function {
    struct Ballot;
    impl Routine<Batch, Places> for Ballot {
        #[inline(always)]
        fn run(batch: &Batch, places: &Places) {
            let condition = batch.registers.words(places.operands[0]);
            let word = batch.registers.words::<u32>(places.operands[1]).lane(0);
            let mut votes = batch.active.clone();
            let mut against = votes.clone();
            votes.split(&mut against, batch.chunks(), |chunk| {
                pack(condition.chunk(chunk))
            });
            for (first, _) in subgroups(batch) {
                let ballot = votes.subgroup(first, batch.subgroup_size);
                broadcast(batch, places, first, ballot.wrapping_shr(32 * word) as u32);
            }
        }
    }
    isa::select::<_, _, Ballot>()
}

/// `source` takes a lane's number, its second operand and the subgroup's size.
#[inline(always)]
fn shuffle_from<T: Pod>(batch: &Batch, places: &Places, source: impl Fn(u32, u32, u32) -> u32) {
    let value = batch.registers.words::<T>(places.operands[0]);
    let operand = batch.registers.words::<u32>(places.operands[1]);
    let result = batch.registers.words(places.result);
    let (size, end) = (batch.subgroup_size, batch.chunks().end * CHUNK);
    let mut values = [T::zeroed(); MAX_SIZE];
    for (first, _) in subgroups(batch) {
        let lanes = first..end.min(first + size);
        for (copy, lane) in values.iter_mut().zip(lanes.clone()) {
            *copy = value.lane(lane);
        }
        for (own, lane) in (0..).zip(lanes) {
            let from = source(own, operand.lane(lane), size as u32) as usize & (size - 1);
            result.set_lane(lane, values[from % MAX_SIZE]);
        }
    }
}

pub(super) fn shuffle(lane: Lane, wide: bool) -> Function {
    macro_rules! routine {
        (|$batch:ident, $places:ident| $body:expr) => {{
            struct Shuffle<T>(T);
            impl<T: Pod> Routine<Batch, Places> for Shuffle<T> {
                #[inline(always)]
                fn run($batch: &Batch, $places: &Places) {
                    $body
                }
            }
            match wide {
                false => isa::select::<_, _, Shuffle<u32>>(),
                true => isa::select::<_, _, Shuffle<u64>>(),
            }
        }};
    }
    macro_rules! from {
        ($source:expr) => {
            routine!(|batch, places| shuffle_from::<T>(batch, places, $source))
        };
    }
    match lane {
        Lane::First => routine!(|batch, places| {
            let value = batch.registers.words::<T>(places.operands[0]);
            for (first, active) in subgroups(batch) {
                let word = value.lane(first + active.trailing_zeros() as usize);
                broadcast(batch, places, first, word);
            }
        }),
        Lane::At(_) => from!(|_, lane, _| lane),
        Lane::Xor(_) => from!(|own, bits, _| own ^ bits),
        Lane::Up(_) => from!(|own, by, size| own.checked_sub(by & (size - 1)).unwrap_or(own)),
        Lane::Down(_) => from!(|own, by, size| {
            let lane = own + (by & (size - 1));
            if lane < size { lane } else { own }
        }),
    }
}

/// Its operands are the value, the [`Span`]'s number, and an exclusive scan's first result.
#[inline(always)]
fn combine_with<T: Pod>(batch: &Batch, places: &Places, rounds: bool, op: impl Fn(T, T) -> T) {
    let [value, span, identity] = places.operands;
    let value = batch.registers.words::<T>(value);
    let span = batch.registers.words::<u32>(span).lane(0);
    let result = batch.registers.words(places.result);
    let mut scan = [batch.registers.words::<T>(identity).lane(0); MAX_SIZE + 1];
    for (first, active) in subgroups(batch) {
        let values = &mut scan[1..=active.count_ones() as usize];
        for (copy, lane) in values.iter_mut().zip(ones(active)) {
            *copy = value.lane(first + lane);
        }
        if rounds {
            for distance in (0..values.len().next_power_of_two().ilog2()).map(|power| 1 << power) {
                for at in (distance..values.len()).rev() {
                    values[at] = op(values[at - distance], values[at]);
                }
            }
        } else {
            (1..values.len()).for_each(|at| values[at] = op(values[at - 1], values[at]));
        }

        if span == Span::All as u32 {
            broadcast(batch, places, first, values[values.len() - 1]);
        } else {
            let results = &scan[usize::from(span == Span::Inclusive as u32)..];
            for (&word, lane) in results.iter().zip(ones(active)) {
                result.set_lane(first + lane, word);
            }
        }
    }
}

pub(super) fn combine(op: Binary, ty: Type) -> Option<Function> {
    macro_rules! routine {
        ($rounds:literal, $op:expr) => {{
            struct Combine;
            impl Routine<Batch, Places> for Combine {
                #[inline(always)]
                fn run(batch: &Batch, places: &Places) {
                    combine_with::<T>(batch, places, $rounds, $op);
                }
            }
            isa::select::<_, _, Combine>()
        }};
    }
    macro_rules! floats {
        ($op:expr) => {
            by_type!(ty, T in [F32 => f32, F64 => f64], routine!(true, $op))
        };
    }
    macro_rules! bits {
        ($op:expr) => {
            by_type!(ty, T in [U32 | I32 => u32, U64 | I64 => u64], routine!(false, $op))
        };
    }
    macro_rules! integers {
        ($op:expr) => {
            by_type!(ty, T in [U32 => u32, I32 => i32, U64 => u64, I64 => i64], routine!(false, $op))
        };
    }
    Some(match (op, ty.is_float()) {
        (Binary::Add, true) => floats!(|a, b| a + b),
        (Binary::Multiply, true) => floats!(|a, b| a * b),
        (Binary::Min, true) => floats!(T::least),
        (Binary::Max, true) => floats!(T::greatest),
        (Binary::Add, false) => bits!(T::wrapping_add),
        (Binary::Multiply, false) => bits!(T::wrapping_mul),
        (Binary::Min, false) => integers!(T::min),
        (Binary::Max, false) => integers!(T::max),
        (Binary::And, _) => bits!(|a, b| a & b),
        (Binary::Or, _) => bits!(|a, b| a | b),
        (Binary::Xor, _) => bits!(|a, b| a ^ b),
        _ => return None,
    })
}
