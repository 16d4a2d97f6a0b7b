//! The CPU backend. A thread of its own runs the commands, so that it queues work as a GPU does.

mod block;
pub(crate) mod exec;
mod execute;
pub(crate) mod interop;
mod staging;
mod stream;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use self::block::Block;
use self::exec::{Executable, Settings};
use self::staging::{CpuStaging, CpuTimestamps};
use self::stream::{CpuStream, Progress};
use super::{Capabilities, Code, Driver, Handle, Loaded, Opened, Staging, Timestamps, Transfer};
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
            buffers: None,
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
        compiler: None,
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

pub(super) fn open(settings: Settings) -> Opened {
    let progress = Arc::<Progress>::default();
    Opened {
        stream: Box::new(CpuStream::new(Arc::clone(&progress))),
        driver: Box::new(CpuDriver {
            settings,
            free_bytes: Arc::new(physical_memory().unwrap_or(u64::MAX).into()),
            progress,
        }),
    }
}

struct CpuDriver {
    settings: Settings,
    free_bytes: Arc<AtomicU64>,
    progress: Arc<Progress>,
}

impl Driver for CpuDriver {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            free_bindings: true,
            indirect_launch: true,
            host_functions: true,
            timestamps: true,
            own_lowering: true,
            cheap_storage_barrier: true,
            ..Capabilities::default()
        }
    }

    fn allocate(&self, bytes: u64) -> Result<Handle> {
        Block::zeroed(bytes, &self.free_bytes).map(Handle::new)
    }

    fn staging(&self, _: Transfer, bytes: usize) -> Result<Arc<dyn Staging>> {
        let block = Block::zeroed(bytes as u64, &self.free_bytes)?;
        Ok(Arc::new(CpuStaging::owning(block, &self.progress)))
    }

    unsafe fn staging_in_place(&self, data: *mut [u8]) -> Option<Arc<dyn Staging>> {
        Some(Arc::new(CpuStaging::at(data.cast(), &self.progress)))
    }

    fn load(&self, code: Code<'_>, _: &str) -> Result<Loaded> {
        let Code::Program(program) = code else {
            return Err(Error::internal("the CPU cannot run PTX"));
        };
        Ok(Loaded {
            kernel: Handle::new(Executable::new(program, self.settings)?),
            registers: None,
        })
    }

    fn timestamps(&self, count: u32) -> Result<Arc<dyn Timestamps>> {
        Ok(Arc::new(CpuTimestamps::new(count, &self.progress)))
    }
}
