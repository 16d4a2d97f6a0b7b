//! One core's share of a launch.

use std::ops::Range;

use super::address::Region;
use super::machine::{Machine, Stop};
use super::mask::CHUNK;
use super::registers::{Arena, RegisterPlace, Registers};
use super::sanitizer::{Finding, Sanitizer, Shadow};
use super::{Executable, GridLaunch, Home};
use crate::error::{Error, ErrorKind, Result};
use crate::shader::ir::Input;

/// What the sanitiser leaves in workgroup memory that need not be zeroed, so that reading it shows.
const GARBAGE: u8 = 0xfb;

/// The coordinates of the `number`th point of a grid, in which x runs fastest.
fn coordinates(number: u64, [x, y, _]: [u32; 3]) -> [u32; 3] {
    let (x, y) = (u64::from(x), u64::from(y));
    [number % x, number / x % y, number / x / y].map(|along| along as u32)
}

pub(super) struct Worker<'a> {
    kernel: &'a Executable,
    launch: &'a GridLaunch<'a>,
    machine: Machine,
    /// Workgroup memory, and then the tables and private variables.
    memory: Arena,
    workgroup_ids: [Option<RegisterPlace>; 3],
}

impl<'a> Worker<'a> {
    pub fn new(kernel: &'a Executable, launch: &'a GridLaunch<'a>) -> Result<Self> {
        let memory = Arena::new(kernel.own_bytes)?;
        let regions = kernel.variables.iter().map(|variable| match variable.home {
            Home::Slot { index, writable } => {
                let slot = launch.slots[index];
                // SAFETY: `Executable::run` asks this of its caller.
                unsafe { Region::new(slot.start, slot.bytes, 0, writable && launch.is_parallel) }
            }
            Home::Own {
                offset,
                bytes,
                lane_bytes,
                ref contents,
            } => {
                let start = memory.start().wrapping_add(offset);
                // SAFETY: `own_bytes`, under 4 GiB, has room for each lane's copy, and `contents` is no longer than
                // one. The arena lives as long as the machine, on this thread.
                unsafe {
                    start.copy_from_nonoverlapping(contents.as_ptr(), contents.len());
                    Region::new(start, bytes, lane_bytes as u32, false)
                }
            }
        });
        let (code, subgroup_size) = (&kernel.code, kernel.subgroup_size);
        let mut machine = Machine::new(
            Registers::new(&code.layout)?,
            regions.collect(),
            kernel.lanes,
            subgroup_size as usize,
            code.masks,
            code.addresses,
        );
        machine.batch.rounding_seed = kernel.rounding_seed;
        machine.batch.order_seed = kernel.order_seed;
        if kernel.sanitize {
            let shadows = kernel.variables.iter().map(|variable| {
                let is_storage = matches!(variable.home, Home::Slot { .. });
                Shadow::new(is_storage, variable.smallest_scalar)
            });
            let sanitizer = Sanitizer::new(
                shadows.collect(),
                kernel.threads,
                subgroup_size,
                kernel.is_lifted,
            );
            machine.sanitizer = Some(sanitizer);
        }
        let place = |axis| code.inputs.get(&Input::WorkgroupId(axis)).copied();
        let worker = Self {
            kernel,
            launch,
            machine,
            memory,
            workgroup_ids: [0, 1, 2].map(place),
        };
        worker.set_constants();
        Ok(worker)
    }

    /// Fills in what is the same for every batch.
    fn set_constants(&self) {
        let (kernel, launch) = (self.kernel, self.launch);
        let registers = &self.machine.batch.registers;
        for (&(bits, wide), &place) in &kernel.code.constants {
            match wide {
                true => registers.words(place).set_chunk(0, [bits; CHUNK]),
                false => registers.words(place).set_chunk(0, [bits as u32; CHUNK]),
            }
        }
        for (&input, &place) in &kernel.code.inputs {
            let value = |thread: u32| match input {
                Input::LocalId(axis) => {
                    let (before, size) = kernel.workgroup_size.split_at(axis.into());
                    thread / before.iter().product::<u32>() % size[0]
                }
                Input::Workgroups(axis) => launch.workgroups[usize::from(axis)],
                Input::SubgroupSize => kernel.subgroup_size,
                Input::SubgroupId => thread / kernel.subgroup_size,
                Input::Lane => thread % kernel.subgroup_size,
                Input::Length(slot) => launch.slots[slot].elements,
                Input::WorkgroupId(_) => 0,
            };
            let words = registers.words(place);
            if place.is_uniform() {
                words.set_chunk(0, [value(0); CHUNK]);
            } else {
                let threads = (0..kernel.threads as u32).cycle();
                for (lane, thread) in (0..launch.batch_workgroups * kernel.threads).zip(threads) {
                    words.set_lane(lane, value(thread));
                }
            }
        }
    }

    /// Runs these workgroups as one batch.
    pub fn run(&mut self, workgroups: Range<u64>) -> Result<()> {
        let (kernel, launch) = (self.kernel, self.launch);
        let registers = &self.machine.batch.registers;
        let lanes = (workgroups.end - workgroups.start) as usize * kernel.threads;
        let mut id = coordinates(workgroups.start, launch.workgroups);
        for first in (0..lanes).step_by(kernel.threads) {
            for (place, along) in self.workgroup_ids.into_iter().zip(id) {
                match place {
                    Some(place) if place.is_uniform() => {
                        registers.words(place).set_chunk(0, [along; CHUNK]);
                    }
                    Some(place) => registers
                        .words(place)
                        .fill(first..first + kernel.threads, along),
                    None => {}
                }
            }
            for (along, size) in id.iter_mut().zip(launch.workgroups) {
                *along += 1;
                if *along < size {
                    break;
                }
                *along = 0;
            }
        }
        if kernel.zero_workgroup || kernel.sanitize {
            let byte = if kernel.zero_workgroup { 0 } else { GARBAGE };
            // SAFETY: workgroup memory is the start of the arena.
            unsafe {
                self.memory
                    .start()
                    .write_bytes(byte, kernel.workgroup_bytes)
            };
        }

        match self
            .machine
            .run(&kernel.code.steps, lanes, &|| launch.has_failed())
        {
            Ok(()) | Err(Stop::Abandoned) => Ok(()),
            Err(Stop::Found(finding)) => Err(self.describe(finding)),
            Err(Stop::TooManyRounds(most)) => Err(Error::new(
                ErrorKind::LimitExceeded,
                format!("the loops of `{}` went past {most} rounds", kernel.entry),
            )),
            Err(Stop::Stray(stray)) => {
                let workgroup = workgroups.start + (stray.lane / kernel.threads) as u64;
                let thread = self.thread(workgroup, stray.lane % kernel.threads);
                let variable = &kernel.variables[stray.region].name;
                let bytes = self.machine.batch.regions[stray.region].bytes();
                let message = format!(
                    "an access is out of bounds for `{variable}`, of {bytes} bytes, in unchecked kernel \
                     `{}` at {}, thread {thread}",
                    kernel.entry,
                    kernel.files.place(stray.line),
                );
                let error = self.error(ErrorKind::OutOfBounds, message, stray.line, thread);
                Err(error.with("variable", variable.as_str()))
            }
        }
    }

    fn thread(&self, workgroup: u64, local: usize) -> Thread {
        let size = self.kernel.workgroup_size;
        let workgroup = coordinates(workgroup, self.launch.workgroups);
        let local = coordinates(local as u64, size);
        let along = |axis: usize| {
            workgroup[axis]
                .wrapping_mul(size[axis])
                .wrapping_add(local[axis])
        };
        Thread([0, 1, 2].map(along))
    }

    fn error(&self, kind: ErrorKind, message: String, line: u32, thread: Thread) -> Error {
        let (file, line) = self.kernel.files.locate(line);
        Error::new(kind, message)
            .with("kernel", self.kernel.entry.as_str())
            .with("file", file)
            .with("line", line)
            .with("thread", thread.0.to_vec())
    }

    fn describe(&self, finding: Finding) -> Error {
        let Executable { entry, files, .. } = self.kernel;
        let (one, other) = match finding {
            Finding::OutOfMemory { bytes } => {
                return Error::out_of_memory(bytes).context("the sanitiser");
            }
            Finding::Unwritten {
                region,
                offset,
                reader,
            } => {
                let (name, place) = (
                    self.kernel.variables[region].name.as_str(),
                    files.place(reader.line),
                );
                let thread = self.thread(reader.workgroup.into(), reader.lane as usize);
                let message = format!(
                    "in kernel `{entry}`, thread {thread} reads byte {offset} of `{name}` at {place}, which nothing has written"
                );
                let error = self.error(ErrorKind::UninitializedRead, message, reader.line, thread);
                return error.with("variable", name).with("offset", offset);
            }
            Finding::Race { accesses, .. } => (accesses[0].0, accesses[1].0),
            Finding::Barrier { waiting, missing } => (waiting, missing),
        };
        let [thread, other_thread] =
            [one, other].map(|visit| self.thread(visit.workgroup.into(), visit.lane as usize));
        let (line, other_line) = (one.line, other.line);
        let [place, other_place] = [line, other_line].map(|line| files.place(line));
        let error = if let Finding::Race {
            region,
            offset,
            accesses,
        } = finding
        {
            let variable = &self.kernel.variables[region];
            let name = variable.name.as_str();
            let [does, other_does] =
                accesses.map(|(visit, writes)| match (visit.is_atomic, writes) {
                    (true, _) => "has an atomic on",
                    (_, true) => "writes",
                    _ => "reads",
                });
            let why = match variable.home {
                _ if one.workgroup != other.workgroup => "from another workgroup",
                _ if self.kernel.is_lifted && one.lane / 32 == other.lane / 32 => {
                    "with no `__syncwarp` between: a warp's threads need not move in step"
                }
                _ if self.kernel.is_lifted => "with no `__syncthreads` between",
                Home::Slot { .. } => "with no `storageBarrier` between",
                Home::Own { .. } => "with no `workgroupBarrier` between",
            };
            let message = format!(
                "data race on byte {offset} of `{name}` in kernel `{entry}`: thread {thread} {does} it at \
                 {place}, and thread {other_thread} {other_does} it at {other_place}, {why}"
            );
            let error = self.error(ErrorKind::DataRace, message, line, thread);
            error.with("variable", name).with("offset", offset)
        } else {
            let instead = match other_line {
                0 => "ends without reaching it".to_owned(),
                _ => format!("misses it and waits at {other_place}"),
            };
            let message = format!(
                "in kernel `{entry}`, thread {thread} waits at the barrier at {place}, but thread \
                 {other_thread} {instead}"
            );
            self.error(ErrorKind::DivergentBarrier, message, line, thread)
        };
        let error = error.with("other_thread", other_thread.0.to_vec());
        match other_line {
            0 => error,
            _ => error.with("other_line", files.locate(other_line).1),
        }
    }
}

/// A `global_invocation_id`.
#[derive(Clone, Copy)]
struct Thread([u32; 3]);

impl std::fmt::Display for Thread {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [x, y, z] = self.0;
        write!(f, "({x}, {y}, {z})")
    }
}
