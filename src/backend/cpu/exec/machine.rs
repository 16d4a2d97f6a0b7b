//! Runs a kernel's steps for one batch of lanes.

use std::cell::{Cell, RefCell};
use std::hint::black_box;
use std::ops::Range;

use super::address::{Address, Offsets, Region, Stray};
use super::arithmetic::{self, Places};
use super::isa::{self, Compiled, Routine};
use super::mask::{CHUNK, ChunkBits, Mask, pack};
use super::memory::Transfer;
use super::registers::{RegisterPlace, Registers, chunk_of};
use super::sanitizer::{Finding, Sanitizer, Seen};
use super::subgroup::Combination;
use crate::shader::ir::Scope;

/// One instruction. Some lane is active at each, but for the ones that wake lanes.
///
/// `to` and `if_none` are the numbers of steps. `waiting` is that of a mask of lanes that have been set
/// aside, which is empty outside its construct.
pub(super) enum Instruction {
    /// May overwrite the result's inactive lanes.
    Compute(arithmetic::Function, Places),
    /// Keeps the result's inactive lanes, by way of a spare register if there are any.
    ComputeActive(Box<Masked>),
    Combine(Combination, Places),
    Transfer(Box<Transfer>),
    Jump {
        to: usize,
    },
    /// Jumps if a uniform condition is as `when`.
    JumpIf {
        condition: RegisterPlace,
        when: bool,
        to: usize,
    },
    /// Sets aside the lanes where a varying condition fails. The step at `if_none` is its `Swap` or `Join`.
    Split {
        condition: RegisterPlace,
        waiting: usize,
        if_none: usize,
    },
    /// Exchanges the active lanes and the waiting ones. The step at `if_none` is its `Join`.
    Swap {
        waiting: usize,
        if_none: usize,
    },
    /// Sets every active lane aside.
    Leave {
        waiting: usize,
        if_none: usize,
    },
    /// Wakes the waiting lanes.
    Join {
        waiting: usize,
        if_none: usize,
    },
    /// Comes once a turn in a loop that may be waiting for another workgroup.
    Pause,
    /// Comes once a turn in every loop, where their rounds are limited.
    Round {
        most: u64,
    },
    /// Shows the sanitiser the load or store that follows.
    Watch {
        address: Box<Address>,
        seen: Seen,
    },
    /// Orders this core's accesses for the others.
    Fence,
    /// Is only for the sanitiser, since lanes move together anyway.
    Barrier {
        scope: Scope,
        line: u32,
    },
}

pub(super) struct Masked {
    pub function: arithmetic::Function,
    pub places: Places,
    pub spare: RegisterPlace,
    pub merge: arithmetic::Function,
}

/// What an instruction sees.
pub(super) struct LaneBatch {
    pub registers: Registers,
    pub regions: Vec<Region>,
    pub active: Mask,
    pub subgroup_size: usize,
    /// Set where sums and products round at random.
    pub rounding_seed: Option<u32>,
    /// Set where lanes take their turns at an atomic in a random order.
    pub order_seed: Option<u32>,
    /// Of the latest load or store.
    pub offsets: RefCell<Box<Offsets>>,
    /// For each address, where its runs started last time.
    pub latest_runs: Vec<Cell<usize>>,
    chunks: Range<usize>,
}

impl LaneBatch {
    /// From the first chunk with an active lane to the last.
    #[inline(always)]
    pub fn chunks(&self) -> Range<usize> {
        self.registers.clamp(self.chunks.clone())
    }
}

/// Why a batch stopped early.
pub(super) enum Stop {
    Stray(Stray),
    Found(Finding),
    TooManyRounds(u64),
    /// Another batch failed.
    Abandoned,
}

pub(super) struct Machine {
    pub batch: LaneBatch,
    pub sanitizer: Option<Sanitizer>,
    waiting: Vec<Mask>,
    agreement: Compiled<LaneBatch, RegisterPlace, Option<bool>>,
}

/// What a condition is, if it is the same throughout the batch's chunks. Most are.
struct Agreement;

impl Routine<LaneBatch, RegisterPlace, Option<bool>> for Agreement {
    #[inline(always)]
    fn run(batch: &LaneBatch, condition: &RegisterPlace) -> Option<bool> {
        let condition = batch.registers.words::<u32>(*condition);
        let (mut all, mut any) = ([!0; CHUNK], [0; CHUNK]);
        for chunk in batch.chunks() {
            // Or the optimiser vectorises across chunks, one lane at a time.
            let words = condition.chunk(black_box(chunk));
            all = chunk_of(|lane| all[lane] & words[lane]);
            any = chunk_of(|lane| any[lane] | words[lane]);
        }
        let (all, any) = (pack(all), pack(any));
        (all == ChunkBits::MAX || any == 0).then_some(any != 0)
    }
}

impl Machine {
    pub fn new(
        registers: Registers,
        regions: Vec<Region>,
        lanes: usize,
        subgroup_size: usize,
        masks: usize,
        addresses: usize,
    ) -> Self {
        let batch = LaneBatch {
            registers,
            regions,
            active: Mask::none(lanes),
            subgroup_size,
            rounding_seed: None,
            order_seed: None,
            chunks: 0..0,
            offsets: RefCell::new(Offsets::new()),
            latest_runs: vec![Cell::new(0); addresses],
        };
        Self {
            batch,
            sanitizer: None,
            waiting: vec![Mask::none(lanes); masks],
            agreement: isa::select::<_, _, _, Agreement>(),
        }
    }

    /// Runs the first `lanes` lanes through `steps`.
    pub fn run(
        &mut self,
        steps: &[Instruction],
        lanes: usize,
        is_abandoned: &dyn Fn() -> bool,
    ) -> Result<(), Stop> {
        /// A workgroup that waits this many turns offers its core to the one that it waits for.
        const PATIENCE: u32 = 64;

        let Self {
            batch,
            sanitizer,
            waiting: masks,
            agreement,
        } = self;
        batch.active.fill(lanes);
        let everyone = batch.active.clone();
        batch.chunks = 0..lanes.div_ceil(CHUNK);
        let (mut next, mut all_active, mut pauses) = (0, true, 0u32);
        let mut rounds = 0;
        while let Some(step) = steps.get(next) {
            next += 1;
            let if_none = match *step {
                Instruction::Compute(ref function, ref places) => {
                    function.run(batch, places);
                    continue;
                }
                Instruction::ComputeActive(ref masked) => {
                    match all_active {
                        true => masked.function.run(batch, &masked.places),
                        false => masked.run(batch),
                    }
                    continue;
                }
                Instruction::Combine(combination, ref places) => {
                    combination.run(batch, places);
                    continue;
                }
                Instruction::Transfer(ref transfer) => {
                    transfer.run(batch).map_err(Stop::Stray)?;
                    continue;
                }
                Instruction::Jump { to } => {
                    next = to;
                    continue;
                }
                Instruction::JumpIf {
                    condition,
                    when,
                    to,
                } => {
                    if (batch.registers.words::<u32>(condition).lane(0) != 0) == when {
                        next = to;
                    }
                    continue;
                }
                Instruction::Pause => {
                    pauses = pauses.wrapping_add(1);
                    if pauses % PATIENCE == 0 {
                        std::thread::yield_now();
                        if is_abandoned() {
                            return Err(Stop::Abandoned);
                        }
                    }
                    continue;
                }
                Instruction::Round { most } => {
                    rounds += 1;
                    if rounds > most {
                        return Err(Stop::TooManyRounds(most));
                    }
                    continue;
                }
                Instruction::Fence => {
                    std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
                    continue;
                }
                Instruction::Watch { ref address, seen } => {
                    if let Some(sanitizer) = sanitizer {
                        sanitizer
                            .access(batch, address, seen)
                            .map_err(Stop::Found)?;
                    }
                    continue;
                }
                Instruction::Barrier { scope, line } => {
                    if let Some(sanitizer) = sanitizer {
                        sanitizer
                            .barrier(&batch.active, scope, line)
                            .map_err(Stop::Found)?;
                    }
                    continue;
                }
                Instruction::Split {
                    condition,
                    waiting,
                    if_none,
                } => {
                    match agreement.run(batch, &condition) {
                        Some(true) => continue,
                        // As if they had all been set aside, and woken by the `Swap` or `Join` there.
                        Some(false) => {
                            next = if_none + 1;
                            continue;
                        }
                        None => {}
                    }
                    let (condition, chunks) = (batch.registers.words(condition), batch.chunks());
                    if !batch.active.split(&mut masks[waiting], chunks, condition) {
                        continue;
                    }
                    if_none
                }
                Instruction::Swap { waiting, if_none } => {
                    if masks[waiting].is_empty() && !batch.chunks.is_empty() {
                        next = if_none + 1;
                        continue;
                    }
                    batch.active.swap(&mut masks[waiting]);
                    if_none
                }
                Instruction::Leave { waiting, if_none } => {
                    masks[waiting].take(&mut batch.active);
                    if_none
                }
                Instruction::Join { waiting, if_none } => {
                    if masks[waiting].is_empty() && !batch.chunks.is_empty() {
                        continue;
                    }
                    batch.active.take(&mut masks[waiting]);
                    if_none
                }
            };
            batch.chunks = batch.active.extent();
            all_active = batch.active.covers(&everyone);
            if batch.chunks.is_empty() {
                next = if_none;
            }
        }
        match sanitizer {
            Some(sanitizer) => sanitizer.end_workgroup().map_err(Stop::Found),
            None => Ok(()),
        }
    }
}

impl Masked {
    fn run(&self, batch: &LaneBatch) {
        let to_spare = Places {
            result: self.spare,
            ..self.places
        };
        self.function.run(batch, &to_spare);
        let from_spare = Places {
            operands: [self.spare; 3],
            ..self.places
        };
        self.merge.run(batch, &from_spare);
    }
}
