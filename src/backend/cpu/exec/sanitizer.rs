//! Finds data races, and barriers that some threads miss.
//!
//! Two accesses are ordered if one thread made both, or if a barrier for that memory came between them
//! and held both threads. Nothing orders two workgroups, since WGSL's atomics are relaxed. Workgroups run
//! one at a time here, so a kernel always gets the same report.
//!
//! CUDA differs in three ways. Its shared memory starts as anything, so reading what nothing wrote is a finding. Its
//! barriers do not wait for a thread that has ended. And it mixes atomics with plain accesses. An atomic races with a
//! plain store, as a read does. It may meet a plain load, with which the usual compare-and-swap loop starts.

use rustc_hash::FxHashMap;

use super::address::{self, Address};
use super::machine::LaneBatch;
use super::mask::Mask;
use crate::backend::cpu::physical_memory;
use crate::shader::ir::Scope;

/// The cells that are allocated together.
const PAGE_CELLS: usize = 1024;

/// A thread at a line.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Visit {
    /// The workgroup's number in the launch.
    pub workgroup: u32,
    pub lane: u32,
    pub line: u32,
    pub is_atomic: bool,
    /// One more than the barriers that the workgroup had passed. Zero marks an empty record.
    time: u32,
}

/// What an access does.
#[derive(Clone, Copy)]
pub(super) struct Seen {
    pub reads: bool,
    pub writes: bool,
    pub is_atomic: bool,
}

pub(super) enum Finding {
    Unwritten {
        region: usize,
        offset: u32,
        reader: Visit,
    },
    Race {
        region: usize,
        offset: u32,
        /// The earlier and the later access, and whether each writes.
        accesses: [(Visit, bool); 2],
    },
    /// `missing` went to another barrier or, if its line is zero, to the kernel's end.
    Barrier {
        waiting: Visit,
        missing: Visit,
    },
    OutOfMemory {
        bytes: u64,
    },
}

/// What is remembered of one scalar. Any access that races with a forgotten one races with one of these.
#[derive(Clone, Copy, Default)]
struct Cell {
    write: Visit,
    reads: [Visit; 2],
    /// One more than the number of the last workgroup that wrote it in any way.
    written_by: u32,
}

/// The history of one variable.
pub(super) struct Shadow {
    is_storage: bool,
    /// The size of the smallest scalar in it.
    cell_bytes: u32,
    pages: FxHashMap<usize, Vec<Cell>>,
}

impl Shadow {
    pub fn new(is_storage: bool, cell_bytes: u32) -> Self {
        Self {
            is_storage,
            cell_bytes,
            pages: FxHashMap::default(),
        }
    }

    fn cell(&mut self, index: usize, budget: &mut Budget) -> Result<&mut Cell, Finding> {
        let page = self.pages.entry(index / PAGE_CELLS).or_default();
        if page.is_empty() {
            budget.used += (PAGE_CELLS * size_of::<Cell>()) as u64;
            if budget.used > budget.limit || page.try_reserve_exact(PAGE_CELLS).is_err() {
                return Err(Finding::OutOfMemory { bytes: budget.used });
            }
            page.resize(PAGE_CELLS, Cell::default());
        }
        Ok(&mut page[index % PAGE_CELLS])
    }
}

/// In bytes, for all the shadows. Linux would grant more than it has, and then kill the process.
struct Budget {
    used: u64,
    limit: u64,
}

/// The barriers that the running workgroup has passed.
struct Clock {
    workgroup: u32,
    now: u32,
    /// When the last barriers for workgroup memory and for storage ended.
    workgroup_barrier: u32,
    storage_barrier: u32,
    /// When each lane's last subgroup barrier ended.
    subgroup_barriers: Vec<u32>,
    subgroup_size: u32,
}

impl Clock {
    fn visit(&self, lane: usize, line: u32) -> Visit {
        Visit {
            workgroup: self.workgroup,
            lane: lane as u32,
            line,
            is_atomic: false,
            time: self.now,
        }
    }

    fn share_subgroup(&self, a: Visit, b: Visit) -> bool {
        a.workgroup == b.workgroup && a.lane / self.subgroup_size == b.lane / self.subgroup_size
    }

    fn orders(&self, earlier: Visit, later: Visit, is_storage: bool) -> bool {
        if earlier.time == 0 || earlier.workgroup != later.workgroup {
            // Another workgroup had workgroup memory of its own.
            return earlier.time == 0 || !is_storage;
        }
        let barrier = match is_storage {
            true => self.storage_barrier,
            false => self.workgroup_barrier,
        };
        let has_met = |visit: Visit| earlier.time < self.subgroup_barriers[visit.lane as usize];
        earlier.lane == later.lane
            || earlier.time < barrier
            || self.share_subgroup(earlier, later) && has_met(earlier) && has_met(later)
    }
}

pub(super) struct Sanitizer {
    /// One for each region.
    shadows: Vec<Shadow>,
    budget: Budget,
    clock: Clock,
    /// A thread at a barrier, and one that is not there and whose next barrier is still to be seen.
    parted: Option<(Visit, usize)>,
    /// For CUDA, in place of that: for each lane, a thread at a barrier that it has not come to.
    missed: Option<Vec<Option<Visit>>>,
    /// It is told as the workgroup ends, unless the write comes after all, and makes it a race.
    unwritten: Option<Finding>,
}

impl Sanitizer {
    pub fn new(shadows: Vec<Shadow>, threads: usize, subgroup_size: u32, is_cuda: bool) -> Self {
        let clock = Clock {
            workgroup: 0,
            now: 1,
            workgroup_barrier: 0,
            storage_barrier: 0,
            subgroup_barriers: vec![0; threads],
            subgroup_size,
        };
        Self {
            shadows,
            budget: Budget {
                used: 0,
                limit: physical_memory().map_or(u64::MAX, |bytes| bytes / 2),
            },
            clock,
            parted: None,
            unwritten: None,
            missed: is_cuda.then(|| vec![None; threads]),
        }
    }

    pub fn access(
        &mut self,
        batch: &LaneBatch,
        address: &Address,
        Seen {
            reads,
            writes,
            is_atomic,
        }: Seen,
    ) -> Result<(), Finding> {
        let is_cuda = self.missed.is_some();
        let needs_write = is_cuda && !self.shadows[address.region].is_storage;
        if is_atomic && !is_cuda {
            return Ok(());
        }
        // A missed barrier brings races with it, and is their cause.
        if self.parted.is_some() {
            return Ok(());
        }
        let (clock, shadow) = (&self.clock, &mut self.shadows[address.region]);
        let (is_storage, cell_bytes) = (shadow.is_storage, shadow.cell_bytes);
        address::locator().run(batch, address);
        let offsets = batch.offsets.borrow();
        if offsets.stray_lane.is_some() {
            // The access itself reports that.
            return Ok(());
        }
        for lane in batch.active.lanes() {
            let start = offsets.of(lane);
            let visit = Visit {
                is_atomic,
                ..clock.visit(lane, address.line)
            };
            let is_ordered = |earlier| clock.orders(earlier, visit, is_storage);
            // A compiler loads a struct's padding with its members.
            let (mut is_any_written, mark) = (false, visit.workgroup.wrapping_add(1));
            for index in start / cell_bytes..(start + address.bytes) / cell_bytes {
                let cell = shadow.cell(index as usize, &mut self.budget)?;
                is_any_written |= cell.written_by == mark;
                if writes {
                    cell.written_by = mark;
                }
                let writes = writes && !is_atomic;
                let race = |earlier| Finding::Race {
                    region: address.region,
                    offset: index * cell_bytes,
                    accesses: [earlier, (visit, writes)],
                };
                if !is_ordered(cell.write) {
                    return Err(race((cell.write, true)));
                }
                let [first, second] = cell.reads;
                match (is_ordered(first), is_ordered(second)) {
                    (true, true) if writes => cell.write = visit,
                    (false, _) if writes => return Err(race((first, false))),
                    (_, false) if writes => return Err(race((second, false))),
                    (true, _) => cell.reads[0] = visit,
                    (_, true) => cell.reads[1] = visit,
                    // Readers in two subgroups cannot both be ordered by a subgroup barrier.
                    _ if clock.share_subgroup(first, second) => cell.reads[1] = visit,
                    _ => {}
                }
            }
            if needs_write && reads && !is_any_written {
                let (region, offset, reader) = (address.region, start, visit);
                self.unwritten.get_or_insert(Finding::Unwritten {
                    region,
                    offset,
                    reader,
                });
            }
        }
        Ok(())
    }

    pub fn barrier(&mut self, active: &Mask, scope: Scope, line: u32) -> Result<(), Finding> {
        let clock = &mut self.clock;
        clock.now = clock.now.saturating_add(1);
        let Scope::Workgroup { workgroup, storage } = scope else {
            for lane in active.lanes() {
                clock.subgroup_barriers[lane] = clock.now;
            }
            return Ok(());
        };
        if workgroup {
            clock.workgroup_barrier = clock.now;
        }
        if storage {
            clock.storage_barrier = clock.now;
        }
        if let Some(missed) = &mut self.missed {
            let here = active.lanes().next().map(|lane| clock.visit(lane, line));
            for (lane, missed) in missed.iter_mut().enumerate() {
                match (*missed, active.contains(lane)) {
                    (Some(waiting), true) => {
                        return Err(Finding::Barrier {
                            waiting,
                            missing: clock.visit(lane, line),
                        });
                    }
                    (None, false) => *missed = here,
                    _ => {}
                }
            }
            return Ok(());
        }
        match self.parted {
            Some((waiting, lane)) if active.contains(lane) => {
                let missing = clock.visit(lane, line);
                return Err(Finding::Barrier { waiting, missing });
            }
            Some(_) => {}
            None => {
                let waiting = active.lanes().next().map(|lane| clock.visit(lane, line));
                let mut lanes = 0..clock.subgroup_barriers.len();
                self.parted = waiting.zip(lanes.find(|&lane| !active.contains(lane)));
            }
        }
        Ok(())
    }

    pub fn end_workgroup(&mut self) -> Result<(), Finding> {
        let clock = &mut self.clock;
        if let Some((waiting, lane)) = self.parted {
            let missing = clock.visit(lane, 0);
            return Err(Finding::Barrier { waiting, missing });
        }
        self.unwritten.take().map_or(Ok(()), Err)?;
        self.missed.iter_mut().for_each(|it| it.fill(None));
        clock.workgroup = clock.workgroup.wrapping_add(1);
        (clock.now, clock.workgroup_barrier, clock.storage_barrier) = (1, 0, 0);
        clock.subgroup_barriers.fill(0);
        Ok(())
    }
}
