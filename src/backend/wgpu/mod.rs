//! Vulkan, Metal and Direct3D 12, through wgpu.

mod batch;
mod bind_groups;
mod compute_queue;
mod counter;
mod direct3d;
mod floats;
mod gpu;
#[cfg(feature = "wgpu-31")]
pub(crate) mod interop;
mod memory;
mod pace;
mod pipeline;
mod staging;
mod stream;
mod submitter;
mod survey;
mod tables;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use wgpu::BufferUsages;

use self::floats::Floats;
use self::gpu::Gpu;
use self::memory::WgpuMemory;
use self::pipeline::{Checks, Pipeline};
use self::staging::{Mappable, WgpuTimestamps};
use self::stream::WgpuStream;
use super::{
    Capabilities, Code, Driver, Handle, Loaded, Opened, Staging, Timestamps, Transfer, unavailable,
};
use crate::error::{Error, Result};
use crate::info::DeviceId;
use crate::shader::{BoundsPolicy, with_deep_stack};

pub(super) use self::survey::list;

/// What every buffer that kernels and copies can reach must allow.
const STORAGE: BufferUsages = BufferUsages::STORAGE
    .union(BufferUsages::COPY_SRC)
    .union(BufferUsages::COPY_DST);

pub(super) fn open(id: DeviceId) -> Result<Opened> {
    let adapter = survey::adapters(id.backend())?.get(id.index() as usize);
    start(Gpu::open(
        adapter.ok_or_else(|| unavailable("no such adapter"))?,
    )?)
}

fn start(gpu: Gpu) -> Result<Opened> {
    let gpu = Arc::new(gpu);
    Ok(Opened {
        stream: Box::new(WgpuStream::new(&gpu)?),
        driver: Box::new(WgpuDriver {
            gpu,
            floats: Floats::default(),
        }),
    })
}

struct WgpuDriver {
    gpu: Arc<Gpu>,
    floats: Floats,
}

impl Driver for WgpuDriver {
    fn capabilities(&self) -> Capabilities {
        let (about, features) = (self.gpu.device.adapter_info(), self.gpu.device.features());
        let is_hardware = about.device_type != wgpu::DeviceType::Cpu;
        Capabilities {
            indirect_launch: true,
            // In SPIR-V, `storageBarrier` is a fence for the whole device.
            ordered_atomics: about.backend == wgpu::Backend::Vulkan
                && features.contains(wgpu::Features::MEMORY_DECORATION_COHERENT),
            least_cache_bytes: survey::least_cache_bytes(&about),
            scarce_workgroup_memory: is_hardware && !self.gpu.has_compute_queue,
            slow_copy: is_hardware,
            timestamps: features.contains(wgpu::Features::TIMESTAMP_QUERY),
            ..Capabilities::default()
        }
    }

    fn allocate(&self, bytes: u64) -> Result<Handle> {
        let drawn = BufferUsages::VERTEX | BufferUsages::INDEX | BufferUsages::UNIFORM;
        let usage = match self.gpu.is_adopted() {
            true => STORAGE | BufferUsages::INDIRECT | drawn,
            false => STORAGE | BufferUsages::INDIRECT,
        };
        let buffer = self
            .gpu
            .buffer("isogpu buffer", bytes.next_multiple_of(4), usage)?;
        Ok(Handle::new(WgpuMemory::new(&self.gpu, buffer)))
    }

    fn staging(&self, transfer: Transfer, bytes: usize) -> Result<Arc<dyn Staging>> {
        Ok(Arc::new(Mappable::new(&self.gpu, transfer, bytes as u64)?))
    }

    fn load(&self, code: Code<'_>, label: &str) -> Result<Loaded> {
        let Code::Program(program) = code else {
            return Err(Error::internal("wgpu cannot run PTX"));
        };
        let slots = program.slots.iter().map(|slot| (slot.kind, slot.bytes));
        let checks = Checks {
            zero_workgroup_memory: !program.options.skip_workgroup_zeroing,
            // An application can write a buffer between two submits of one operation, whose kernels
            // trust that nothing does.
            clamp_indices: self.gpu.is_adopted()
                && program.options.bounds == BoundsPolicy::Unchecked,
            bound_loops: !program.options.is_audited(),
        };
        // The writers of SPIR-V, MSL and HLSL recurse.
        let pipeline = with_deep_stack(|| {
            let module = self.floats.module(&self.gpu, program)?;
            Pipeline::new(&self.gpu, label, module, slots, checks)
        })?;
        Ok(Loaded {
            kernel: Handle::new(pipeline),
            registers: None,
        })
    }

    fn timestamps(&self, count: u32) -> Result<Arc<dyn Timestamps>> {
        Ok(Arc::new(WgpuTimestamps::new(&self.gpu, count)?))
    }
}
