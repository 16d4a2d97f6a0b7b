//! Executes the scalar IR.
//!
//! A *batch* is one workgroup, or several small ones, with a *lane* for each thread. Each instruction runs
//! for the whole batch before the next, as a loop that the Rust compiler vectorises. So barriers cost
//! nothing, and where threads part a mask says which lanes are active. A value that is the same in all
//! lanes is computed once. Each core takes batches in the launch's order, into registers of its own.

mod address;
mod analysis;
mod approximate;
mod arithmetic;
mod assemble;
mod isa;
mod machine;
mod mask;
mod memory;
mod registers;
mod rounding;
mod sanitizer;
mod subgroup;
#[cfg(test)]
mod tests;
mod worker;

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use self::analysis::Analysis;
use self::assemble::Code;
use self::mask::{CHUNK, MAX_LANES};
use self::worker::Worker;
use crate::backend::host;
use crate::error::{Error, Result};
use crate::shader::ir;
use crate::shader::variation::{Shortcut, Variation, scramble};
use crate::shader::{self, Program, Role, SlotKind};

/// Enough lanes to hide the cost of choosing an instruction, and few enough to stay in the nearest cache.
const PREFERRED_LANES: usize = 256;
/// Of a batch of several workgroups.
const MAX_MERGED_PRIVATE_BYTES: usize = 1 << 20;
/// In chunks of instructions: about as long as it takes to wake another core.
const LEAST_SHARED_WORK: u64 = 20_000;

/// The threads in a subgroup, as on CUDA.
pub(crate) const SUBGROUP_SIZE: u32 = 32;

/// How the CPU runs kernels.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Settings {
    /// Looks for data races and missed barriers.
    pub sanitize: bool,
    /// Another device's arithmetic to imitate: `Some(true)` fuses every `a * b + c` that a GPU's
    /// compiler would, and `Some(false)` fuses nothing, not even `fma`.
    pub fuse: Option<bool>,
    /// Imitates a device that flushes subnormal `f32` values to zero.
    pub flush_subnormals: bool,
    /// Imitates another subgroup size: a power of two from 4 to 128.
    pub subgroup_size: Option<u32>,
    pub variation: Option<Variation>,
    /// A batch fails if its loops, taken together, go round more often than this.
    pub most_rounds: Option<u64>,
}

/// The memory behind one of a program's slots.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Memory {
    pub start: *mut u8,
    pub bytes: usize,
    /// What `arrayLength` returns.
    pub elements: u32,
}

// SAFETY: it is only an address. `Executable::run` says what may be done with it.
unsafe impl Sync for Memory {}

/// A variable that the kernel reaches by address.
struct Variable {
    name: String,
    home: Home,
    smallest_scalar: u32,
}

enum Home {
    Slot {
        index: usize,
        writable: bool,
    },
    /// In memory that each core has for itself.
    Own {
        offset: usize,
        bytes: usize,
        /// From one lane's copy to the next, if each has one.
        lane_bytes: usize,
        /// What a table holds.
        contents: Vec<u8>,
    },
}

/// A kernel that is ready to run.
pub(crate) struct Executable {
    code: Code,
    /// One for each of the code's memories.
    variables: Vec<Variable>,
    entry: String,
    files: crate::shader::Files,
    workgroup_size: [u32; 3],
    /// Of a workgroup.
    threads: usize,
    /// Of the largest batch.
    lanes: usize,
    subgroup_size: u32,
    workgroup_bytes: usize,
    /// Of all that is [`Home::Own`], which starts with the workgroup memory.
    own_bytes: usize,
    zero_workgroup: bool,
    sanitize: bool,
    /// It was CUDA, whose rules the sanitiser then follows.
    is_lifted: bool,
    has_loops: bool,
    waits: bool,
    /// The seeds of a [`Variation`] that varies these.
    rounding_seed: Option<u32>,
    order_seed: Option<u32>,
}

impl Executable {
    pub fn new(program: &Program, settings: Settings) -> Result<Self> {
        shader::with_deep_stack(|| {
            let mut variation = settings
                .variation
                .map(|it| match program.options.strict_float {
                    true => Variation {
                        seed: it.seed,
                        order: it.order,
                        ..Variation::default()
                    },
                    false => it,
                });
            // A sum that algebra makes zero is there to catch what an addition lost, as in Kahan's method. That
            // rests on sums taken as written and rounded to nearest, so a device that does otherwise has a fault.
            let mut compensates = false;
            if let Some(it) = variation.as_mut().filter(|it| it.rounding || it.regrouping) {
                let cancelling = Variation {
                    shortcut: Some(Shortcut::Cancellation),
                    ..Variation::default()
                };
                compensates = shader::lower_varied(program, Some(cancelling))?.1;
                it.regrouping &= !compensates;
            }
            let kernel = shader::lower_varied(program, variation)?.0;
            let settings = Settings {
                subgroup_size: settings.subgroup_size.filter(|_| program.lifted.is_none()),
                variation,
                ..settings
            };
            Self::from_ir(kernel, program, settings, compensates)
        })
    }

    fn from_ir(
        mut kernel: ir::Kernel,
        program: &Program,
        settings: Settings,
        compensates: bool,
    ) -> Result<Self> {
        let threads = kernel.workgroup_size.iter().product::<u32>() as usize;
        let subgroup_size = settings.subgroup_size.unwrap_or(SUBGROUP_SIZE);
        let subgroup_fits = (4..=subgroup::MAX_SIZE as u32).contains(&subgroup_size);
        if !((1..=MAX_LANES).contains(&threads) && subgroup_fits && subgroup_size.is_power_of_two())
        {
            return Err(Error::internal(format!(
                "the CPU cannot run {threads} threads in subgroups of {subgroup_size}"
            )));
        }
        let private_bytes: usize = kernel.private.iter().map(|at| at.bytes as usize).sum();
        let room = PREFERRED_LANES.min(MAX_MERGED_PRIVATE_BYTES / private_bytes.max(1));
        let may_merge = 2 * threads <= room && !settings.sanitize;
        let first = Analysis::new(&kernel, may_merge);
        if first.numbers_lanes(ir::Input::LocalId(0)) {
            let varying = first.varying;
            kernel.split_indices(&varying);
        }
        kernel.assign_in_place();
        let kernel = &kernel;
        let analysis = Analysis::new(kernel, may_merge);
        let lanes = match analysis.merges_workgroups {
            true => room / threads * threads,
            false => threads,
        };

        let is_writable =
            |slot: usize| program.slots[slot].kind == SlotKind::Storage { writable: true };
        let is_watched = |memory| match memory {
            _ if !settings.sanitize => false,
            ir::Memory::Slot(slot) => {
                is_writable(slot) && !matches!(program.slots[slot].role, Role::Report | Role::Log)
            }
            ir::Memory::Workgroup(_) => true,
            ir::Memory::Private(_) | ir::Memory::Table(_) => false,
        };
        let code =
            assemble::assemble(kernel, &analysis, lanes, settings, compensates, &is_watched)?;

        let padded = |bytes: usize| bytes.next_multiple_of(16);
        let workgroup_bytes = kernel
            .workgroup
            .iter()
            .map(|at| padded(at.bytes as usize))
            .sum();
        let (mut shared_bytes, mut own_bytes) = (0, workgroup_bytes);
        let own = |end: &mut usize, bytes: usize, copies: Option<usize>, contents: &[u8]| {
            // An odd multiple keeps the lanes' copies from sharing a few cache sets.
            let lane_bytes = copies.map_or(0, |_| padded(bytes) | 16);
            let offset = *end;
            *end += copies.map_or(padded(bytes), |copies| copies * lane_bytes);
            Home::Own {
                offset,
                bytes,
                lane_bytes,
                contents: contents.to_vec(),
            }
        };
        let variables = code.memories.iter().map(|&(memory, smallest_scalar)| {
            let (name, home) = match memory {
                ir::Memory::Slot(index) => {
                    let global = &program.module.global_variables[program.slots[index].global];
                    let writable = is_writable(index);
                    (global.name.clone(), Home::Slot { index, writable })
                }
                ir::Memory::Workgroup(index) => {
                    let ir::Variable { name, bytes } = &kernel.workgroup[index];
                    (
                        Some(name.clone()),
                        own(&mut shared_bytes, *bytes as usize, None, &[]),
                    )
                }
                ir::Memory::Private(index) => {
                    let ir::Variable { name, bytes } = &kernel.private[index];
                    (
                        Some(name.clone()),
                        own(&mut own_bytes, *bytes as usize, Some(lanes), &[]),
                    )
                }
                ir::Memory::Table(index) => {
                    let table = &kernel.tables[index];
                    (None, own(&mut own_bytes, table.len(), None, table))
                }
            };
            Variable {
                name: name.unwrap_or_else(|| "a constant".to_owned()),
                home,
                smallest_scalar,
            }
        });
        let variables = variables.collect();
        if u32::try_from(own_bytes).is_err() {
            return Err(Error::out_of_memory(own_bytes as u64));
        }
        Ok(Self {
            variables,
            code,
            entry: program.interface.entry.clone(),
            files: program.files(),
            is_lifted: program.lifted.is_some(),
            workgroup_size: kernel.workgroup_size,
            threads,
            lanes,
            subgroup_size,
            workgroup_bytes,
            own_bytes,
            zero_workgroup: kernel.zero_workgroup,
            sanitize: settings.sanitize,
            has_loops: analysis.has_loops,
            waits: analysis.waits,
            rounding_seed: (settings.variation.filter(|it| it.rounding)).map(|it| it.seed),
            order_seed: (settings.variation.filter(|it| it.order)).map(|it| it.seed),
        })
    }

    /// Runs the grid to its end. Workgroups start in order, so one may wait for any before it.
    ///
    /// # Safety
    /// Each slot's memory must be valid for `bytes`, aligned to its scalars, and used by nothing else.
    pub unsafe fn run(&self, workgroups: [u32; 3], slots: &[Memory]) -> Result<()> {
        let [x, y, z] = workgroups.map(u64::from);
        let count = (x * y).saturating_mul(z);
        let work_of_one = (self.code.steps.len() * self.threads).div_ceil(CHUNK) as u64;
        let is_brief = !self.has_loops && count.saturating_mul(work_of_one) < LEAST_SHARED_WORK;
        let run_on = |cores: usize| {
            let each = count.div_ceil(cores as u64).max(1);
            let batch_workgroups = each.min((self.lanes / self.threads) as u64);
            // Taking several batches at once keeps the cores off each other's cache lines.
            let most_batches = if self.waits { 1 } else { 64 };
            let batches_taken = (each / batch_workgroups / 16).clamp(1, most_batches);
            let launch = GridLaunch {
                workgroups,
                slots,
                count,
                batch_workgroups: batch_workgroups as usize,
                workgroups_taken: batches_taken * batch_workgroups,
                is_parallel: cores > 1,
                next: AtomicU64::new(0),
                failure: OnceLock::new(),
            };
            let work = || launch.work(self);
            match count.div_ceil(batch_workgroups).min(cores as u64) {
                0 | 1 => work(),
                workers => rayon::scope(|scope| {
                    (1..workers).for_each(|_| scope.spawn(|_| work()));
                    work();
                }),
            }
            launch.failure.into_inner().map_or(Ok(()), Err)
        };
        match count <= 1 || is_brief || self.sanitize {
            true => run_on(1),
            false => host::on_all_cores(|| run_on(rayon::current_num_threads())),
        }
    }
}

/// Where a random order of `count` things has the one at `index`. Steps of a prime visit each once.
fn permute(index: u64, count: u64, seed: u32) -> u64 {
    const PRIMES: [u128; 3] = [(1 << 61) - 1, (1 << 62) - 57, (1 << 63) - 25];
    let step = PRIMES[seed as usize % PRIMES.len()];
    ((u128::from(index) * step + u128::from(scramble(seed, 0))) % u128::from(count)) as u64
}

/// What the cores share while they run one grid.
struct GridLaunch<'a> {
    workgroups: [u32; 3],
    slots: &'a [Memory],
    count: u64,
    batch_workgroups: usize,
    /// How many a core claims at a time.
    workgroups_taken: u64,
    is_parallel: bool,
    /// The first workgroup that no core has claimed.
    next: AtomicU64,
    failure: OnceLock<Error>,
}

impl GridLaunch<'_> {
    fn has_failed(&self) -> bool {
        self.failure.get().is_some()
    }

    /// The first workgroup of the batch that runs in place of the one at `first`.
    fn shuffled(&self, first: u64, kernel: &Executable) -> u64 {
        let size = self.batch_workgroups as u64;
        match kernel.order_seed.filter(|_| !kernel.waits) {
            Some(seed) => permute(first / size, self.count.div_ceil(size), seed) * size,
            None => first,
        }
    }

    fn work(&self, kernel: &Executable) {
        let outcome = Worker::new(kernel, self).and_then(|mut worker| {
            loop {
                let start = self.next.fetch_add(self.workgroups_taken, Relaxed);
                let end = self.count.min(start + self.workgroups_taken);
                if start >= end {
                    return Ok(());
                }
                for first in (start..end).step_by(self.batch_workgroups) {
                    if self.has_failed() {
                        return Ok(());
                    }
                    let first = self.shuffled(first, kernel);
                    worker.run(first..self.count.min(first + self.batch_workgroups as u64))?;
                }
            }
        });
        if let Err(error) = outcome {
            self.failure.get_or_init(|| error);
        }
    }
}
