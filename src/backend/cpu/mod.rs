//! The CPU backend. Each command has finished when `submit` returns.

mod block;
pub(crate) mod exec;

use std::slice;
use std::time::{Duration, Instant};

use slab::Slab;

use self::block::Block;
use self::exec::{Executable, Memory, Settings};
use super::{
    Argument, Code, Command, Driver, HostFunction, KernelId, Launch, Loaded, MemoryId, Span,
    TimerId, host,
};
use crate::error::{Error, Result};
use crate::info::{DeviceId, DeviceInfo, DeviceKind, Feature, Limits};

/// The last resort of the fallback, so it allows at least what any GPU does.
pub(super) fn info() -> DeviceInfo {
    use Feature::*;

    let memory_bytes = physical_memory();
    let buffer_bytes = memory_bytes.unwrap_or(1 << 40).min(isize::MAX as u64);
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
    DeviceInfo {
        id: DeviceId::CPU,
        name: format!("{} CPU, {cores} cores", std::env::consts::ARCH),
        driver: concat!("isogpu ", env!("CARGO_PKG_VERSION")).to_owned(),
        kind: DeviceKind::Cpu,
        features: [
            F16,
            F64,
            Int16,
            Int64,
            AtomicInt64,
            AtomicF32,
            Subgroups,
            Immediates,
            StrictFloat,
            ForwardProgress,
            Timestamps,
        ]
        .into(),
        limits: Limits {
            buffer_bytes,
            binding_bytes: buffer_bytes.min((1 << 32) - 4),
            uniform_bytes: 64 << 10,
            immediate_bytes: 4 << 10,
            storage_buffers: 256,
            uniform_buffers: 64,
            workgroup_bytes: 227 << 10,
            workgroup_threads: 1024,
            workgroup_size: [1024; 3],
            workgroups: [i32::MAX as u32, 65_535, 65_535],
            subgroup_size: [exec::SUBGROUP_SIZE; 2],
            memory_bytes,
            workgroup_registers: None,
            compute_units: Some(cores),
            cache_bytes: None,
        },
        like: None,
    }
}

/// Linux promises memory that it does not have and later kills the process, so there we count it
/// ourselves. Elsewhere the allocation fails.
fn physical_memory() -> Option<u64> {
    let table = std::fs::read_to_string("/proc/meminfo").ok()?;
    let line = table
        .lines()
        .find_map(|line| line.strip_prefix("MemTotal:"))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}

pub(super) struct CpuDriver {
    settings: Settings,
    blocks: Slab<Block>,
    free_bytes: u64,
    kernels: Vec<Executable>,
    timers: Slab<Instant>,
}

impl CpuDriver {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            blocks: Slab::new(),
            free_bytes: physical_memory().unwrap_or(u64::MAX),
            kernels: Vec::new(),
            timers: Slab::new(),
        }
    }

    fn start_of(&self, span: Span) -> *mut u8 {
        self.blocks[span.memory.0].range(span.offset, span.bytes)
    }

    fn bytes_mut(&mut self, span: Span) -> &mut [u8] {
        // SAFETY: the range is inside an initialised block, and `&mut self` keeps all else away.
        unsafe { slice::from_raw_parts_mut(self.start_of(span), span.bytes as usize) }
    }

    fn launch(&mut self, launch: &Launch) -> Result<()> {
        // A `Vec<u8>` promises no alignment, so values move to words.
        let mut values: Vec<Vec<u128>> = Vec::new();
        let mut slots = Vec::with_capacity(launch.arguments.len());
        for argument in &launch.arguments {
            slots.push(match argument {
                &Argument::Storage { span, elements } => Memory {
                    start: self.start_of(span),
                    bytes: span.bytes as usize,
                    elements,
                },
                Argument::Bytes(bytes) => {
                    let mut words: Vec<u128> = bytemuck::pod_collect_to_vec(bytes);
                    let start = words.as_mut_ptr().cast();
                    values.push(words);
                    Memory {
                        start,
                        bytes: bytes.len(),
                        elements: 1,
                    }
                }
                Argument::Address(_) => return Err(Error::internal("the CPU cannot run PTX")),
            });
        }
        // SAFETY: each slot is a checked range of a block or one of `values`, all alive and ours alone
        // until this returns. `Device` binds only at offsets that are a multiple of the stride.
        unsafe { self.kernels[launch.kernel.0].run(launch.workgroups, &slots) }
    }

    fn call(&mut self, function: &HostFunction, written: &[Span], read: &[Span]) -> Result<()> {
        let mut written: Vec<&mut [u8]> = written
            .iter()
            // SAFETY: the range is inside an initialised block, and overlaps no other of the command.
            .map(|&span| unsafe {
                slice::from_raw_parts_mut(self.start_of(span), span.bytes as usize)
            })
            .collect();
        let read: Vec<&[u8]> = read
            .iter()
            // SAFETY: the range is inside an initialised block, and overlaps none that is written.
            .map(|&span| unsafe { slice::from_raw_parts(self.start_of(span), span.bytes as usize) })
            .collect();
        host::on_all_cores(|| function(&mut written, &read))
    }
}

impl Driver for CpuDriver {
    fn allocate(&mut self, bytes: u64) -> Result<MemoryId> {
        let block = (bytes <= self.free_bytes)
            .then(|| Block::zeroed(bytes))
            .flatten();
        let block = block.ok_or_else(|| Error::out_of_memory(bytes))?;
        self.free_bytes -= bytes;
        Ok(MemoryId(self.blocks.insert(block)))
    }

    fn free(&mut self, memory: MemoryId) {
        self.free_bytes += self.blocks.remove(memory.0).bytes();
    }

    fn write(&mut self, to: Span, data: &[u8]) -> Result<()> {
        host::copy(self.bytes_mut(to), data);
        Ok(())
    }

    fn read(&mut self, from: Span, data: &mut [u8]) -> Result<()> {
        host::copy(data, self.bytes_mut(from));
        Ok(())
    }

    fn load(&mut self, code: Code<'_>) -> Result<Loaded> {
        let Code::Program(program) = code else {
            return Err(Error::internal("the CPU cannot run PTX"));
        };
        self.kernels.push(Executable::new(program, self.settings)?);
        Ok(Loaded {
            id: KernelId(self.kernels.len() - 1),
            registers: None,
        })
    }

    fn submit(&mut self, command: &Command) -> Result<()> {
        match command {
            &Command::Zero(span) => self.bytes_mut(span).fill(0),
            &Command::Copy { from, to } => {
                // SAFETY: both ranges are inside initialised blocks, and a copy's ranges do not overlap.
                let from =
                    unsafe { slice::from_raw_parts(self.start_of(from), from.bytes as usize) };
                host::copy(self.bytes_mut(to), from);
            }
            Command::Launch(launch) => self.launch(launch)?,
            Command::Host {
                function,
                written,
                read,
            } => self.call(&**function, written, read)?,
        }
        Ok(())
    }

    fn sync(&mut self) -> Result<()> {
        Ok(())
    }

    fn start_timer(&mut self) -> Result<TimerId> {
        Ok(TimerId(self.timers.insert(Instant::now())))
    }

    fn stop_timer(&mut self, timer: TimerId) -> Result<Duration> {
        Ok(self.timers.remove(timer.0).elapsed())
    }
}
