//! The instructions that exchange values within each subgroup.
//!
//! Each reads all of a subgroup's operands before it writes, and may write its inactive lanes.

use bytemuck::Pod;

use super::arithmetic::{Function, Places};
use super::machine::LaneBatch;
use super::mask::{CHUNK, ones};
use super::rounding;
use crate::shader::ir::{Binary, Lane, Span, Type, Width};

pub(super) const MAX_SIZE: usize = 128;

/// The first lane and the active lanes of each subgroup that has any.
fn subgroups(batch: &LaneBatch) -> impl Iterator<Item = (usize, u128)> {
    let (size, chunks) = (batch.subgroup_size, batch.chunks());
    let firsts = (chunks.start * CHUNK / size * size..chunks.end * CHUNK).step_by(size);
    let all = firsts.map(move |first| (first, batch.active.subgroup(first, size)));
    all.filter(|&(_, active)| active != 0)
}

/// Gives `word` to the subgroup that starts at `first`.
fn broadcast<T: Pod>(batch: &LaneBatch, places: &Places, first: usize, word: T) {
    let end = (first + batch.subgroup_size).min(batch.chunks().end * CHUNK);
    batch.registers.words(places.result).fill(first..end, word);
}

/// Its operands are the condition and which word of the ballot is wanted.
pub(super) fn ballot() -> Function {
    Function::portable(|batch, places| {
        let condition = batch.registers.words(places.operands[0]);
        let word = batch.registers.words::<u32>(places.operands[1]).lane(0);
        let (mut votes, mut against) = (batch.active.clone(), batch.active.clone());
        votes.split(&mut against, batch.chunks(), condition);
        for (first, _) in subgroups(batch) {
            let ballot = votes.subgroup(first, batch.subgroup_size);
            broadcast(batch, places, first, ballot.wrapping_shr(32 * word) as u32);
        }
    })
}

/// Its operands are the value and what the [`Lane`] holds.
pub(super) fn shuffle(lane: Lane, wide: bool) -> Function {
    fn of<T: Pod>(lane: Lane) -> Function {
        Function::portable(match lane {
            Lane::First => |batch, places| {
                let value = batch.registers.words::<T>(places.operands[0]);
                for (first, active) in subgroups(batch) {
                    let word = value.lane(first + active.trailing_zeros() as usize);
                    broadcast(batch, places, first, word);
                }
            },
            Lane::At(_) => |batch, places| gather::<T>(batch, places, |_, lane, _| lane),
            Lane::Xor(_) => |batch, places| gather::<T>(batch, places, |own, bits, _| own ^ bits),
            Lane::Up(_) => |batch, places| {
                gather::<T>(batch, places, |own, by, _| {
                    own.checked_sub(by).unwrap_or(own)
                });
            },
            Lane::Down(_) => |batch, places| {
                gather::<T>(
                    batch,
                    places,
                    |own, by, size| if own + by < size { own + by } else { own },
                );
            },
        })
    }
    if wide {
        of::<u64>(lane)
    } else {
        of::<u32>(lane)
    }
}

/// `source` takes a lane's number, its second operand modulo the subgroup's size, and that size.
fn gather<T: Pod>(batch: &LaneBatch, places: &Places, source: fn(usize, usize, usize) -> usize) {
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
        for (own, lane) in lanes.enumerate() {
            let from = source(own, operand.lane(lane) as usize & (size - 1), size);
            result.set_lane(lane, values[from]);
        }
    }
}

/// A reduction or a scan.
#[derive(Clone, Copy)]
pub(super) struct Combination {
    pub op: Binary,
    pub ty: Type,
    pub span: Span,
}

impl Combination {
    pub fn run(self, batch: &LaneBatch, places: &Places) {
        match self.ty.width() {
            Width::Bits64 => self.run_as::<u64>(batch, places, |bits| bits),
            _ => self.run_as::<u32>(batch, places, |bits| bits as u32),
        }
    }

    fn run_as<T: Pod + Into<u64>>(
        self,
        batch: &LaneBatch,
        places: &Places,
        narrow: impl Fn(u64) -> T,
    ) {
        let Self { op, ty, span } = self;
        let value = batch.registers.words::<T>(places.operands[0]);
        let result = batch.registers.words(places.result);
        let identity = match op {
            Binary::Multiply if ty.is_float() => ty.float_bits(1.0),
            _ => u64::from(op == Binary::Multiply),
        };
        let mut scan = [identity; 1 + MAX_SIZE];
        for (first, active) in subgroups(batch) {
            let upper = ones((active >> 64) as u64).map(|lane| lane + 64);
            let lanes = ones(active as u64).chain(upper).map(|lane| first + lane);
            let values = &mut scan[1..=active.count_ones() as usize];
            for (copy, lane) in values.iter_mut().zip(lanes.clone()) {
                *copy = value.lane(lane).into();
            }
            self.scan(values, batch.rounding_seed);
            if span == Span::All {
                broadcast(batch, places, first, narrow(values[values.len() - 1]));
            } else {
                for (&bits, lane) in scan[usize::from(span == Span::Inclusive)..]
                    .iter()
                    .zip(lanes)
                {
                    result.set_lane(lane, narrow(bits));
                }
            }
        }
    }

    /// Floats round, so they are combined in the order that the IR prescribes.
    fn scan(self, values: &mut [u64], seed: Option<u32>) {
        let combine = |earlier, later| rounding::scalar(self.op, self.ty, earlier, later, seed);
        if self.ty.is_float() {
            for power in 0..values.len().next_power_of_two().ilog2() {
                for at in (1 << power..values.len()).rev() {
                    values[at] = combine(values[at - (1 << power)], values[at]);
                }
            }
        } else {
            for at in 1..values.len() {
                values[at] = combine(values[at - 1], values[at]);
            }
        }
    }
}
