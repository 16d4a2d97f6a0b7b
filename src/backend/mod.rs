//! The drivers. They trust their arguments, which `Device` has checked, and report only what it
//! could not foresee.

pub(crate) mod cpu;
#[cfg(feature = "cuda")]
pub(crate) mod cuda;
pub(crate) mod host;
pub(crate) mod imitate;
#[cfg(feature = "wgpu")]
mod wgpu;

use std::sync::Arc;
use std::time::Duration;

use crate::error::{Error, ErrorKind, Result};
use crate::info::{Backend, DeviceId, DeviceInfo};
use crate::shader::ptx::Ptx;
use crate::shader::{Program, Slot};

/// The offset that every backend can bind a buffer at.
pub(crate) const BINDING_ALIGNMENT: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct MemoryId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct KernelId(pub usize);

#[derive(Clone, Copy, Debug)]
pub(crate) struct TimerId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SequenceId(pub u64);

/// A range of bytes in one allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Span {
    pub memory: MemoryId,
    pub offset: u64,
    pub bytes: u64,
}

/// What a driver makes a kernel from.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "cuda"), allow(dead_code))]
pub(crate) enum Code<'a> {
    Program(&'a Program),
    /// For CUDA only. With `slots`, the parameters are those of a translated kernel.
    Ptx {
        ptx: &'a Ptx,
        workgroup_size: [u32; 3],
        slots: &'a [Slot],
    },
}

/// A kernel that a driver has accepted.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Loaded {
    pub id: KernelId,
    /// Registers for each thread, where the driver tells.
    pub registers: Option<u32>,
}

#[derive(Clone, Debug)]
pub(crate) enum Argument {
    /// A storage binding, and what `arrayLength` returns for it.
    Storage {
        span: Span,
        elements: u32,
    },
    /// A bare pointer, for hand-written PTX.
    Address(#[cfg_attr(not(feature = "cuda"), allow(dead_code))] Span),
    Bytes(Vec<u8>),
}

#[derive(Clone, Debug)]
pub(crate) struct Launch {
    pub kernel: KernelId,
    pub workgroups: [u32; 3],
    pub arguments: Vec<Argument>,
}

/// Native code for the CPU backend, given the ranges that it writes and those that it only reads.
pub(crate) type HostFunction = dyn Fn(&mut [&mut [u8]], &[&[u8]]) -> Result<()> + Send + Sync;

/// A piece of queued work. No span is empty, and none that is written overlaps another.
#[derive(Clone)]
pub(crate) enum Command {
    Zero(Span),
    Copy {
        from: Span,
        to: Span,
    },
    Launch(Launch),
    /// For the CPU only. Its spans may be empty.
    Host {
        function: Arc<HostFunction>,
        written: Vec<Span>,
        read: Vec<Span>,
    },
}

/// One device's queue. Everything takes effect in the order of the calls.
///
/// A driver that stops working returns [`lost`], from whichever call notices.
pub(crate) trait Driver: Send {
    /// The contents are unspecified.
    fn allocate(&mut self, bytes: u64) -> Result<MemoryId>;
    /// Work that is already queued may still use the memory.
    fn free(&mut self, memory: MemoryId);
    fn write(&mut self, to: Span, data: &[u8]) -> Result<()>;
    /// Waits for all queued work.
    fn read(&mut self, from: Span, data: &mut [u8]) -> Result<()>;
    fn load(&mut self, code: Code<'_>) -> Result<Loaded>;
    fn submit(&mut self, command: &Command) -> Result<()>;
    fn sync(&mut self) -> Result<()>;
    fn start_timer(&mut self) -> Result<TimerId>;
    /// Waits for all queued work.
    fn stop_timer(&mut self, timer: TimerId) -> Result<Duration>;

    /// Submits `commands`, which are the same each time that `id` is given.
    fn replay(&mut self, _id: SequenceId, commands: &[Command]) -> Result<()> {
        commands.iter().try_for_each(|command| self.submit(command))
    }

    /// The sequence will not be replayed again.
    fn forget(&mut self, _id: SequenceId) {}

    /// Starts any work that is being held back for a batch.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    /// Gives back staging memory, and whatever `free` has only scheduled.
    fn trim(&mut self) {}
}

/// The error of a driver that has stopped working. `Device` adds the blame.
pub(crate) fn lost(detail: impl Into<String>) -> Error {
    Error::new(ErrorKind::DeviceLost, "the device was lost").with_detail(detail)
}

/// A workgroup of `threads`, with `registers` each, does not fit in the `limit` that it has to share.
pub(crate) fn too_many_registers(threads: u32, registers: u32, limit: u32) -> Error {
    // Registers are handed out to whole warps, in multiples of eight a thread.
    let fits = limit / registers.max(1).next_multiple_of(8) / 32 * 32;
    Error::new(
        ErrorKind::LimitExceeded,
        format!(
            "a workgroup of {threads} threads with {registers} registers each is over the \
             device's limit of {limit} registers; a workgroup of {fits} threads fits"
        ),
    )
    .with("requested", u64::from(threads) * u64::from(registers))
    .with("limit", limit)
    .with("fits", fits)
}

fn unavailable(reason: impl Into<String>) -> Error {
    Error::new(ErrorKind::NoDevice, reason)
}

/// A backend's devices, in the order of their numbers, or why it has none.
pub(crate) fn list(backend: Backend) -> Result<Vec<DeviceInfo>> {
    match backend {
        Backend::Cpu => Ok(vec![cpu::info()]),
        #[cfg(feature = "cuda")]
        Backend::Cuda => cuda::list(),
        #[cfg(feature = "wgpu")]
        Backend::Metal | Backend::Vulkan | Backend::Dx12 => wgpu::list(backend),
        #[cfg(not(all(feature = "cuda", feature = "wgpu")))]
        _ => Err(left_out(backend)),
    }
}

/// Opens a device that [`list`] returned.
pub(crate) fn open(id: DeviceId, cpu: cpu::exec::Settings) -> Result<Box<dyn Driver>> {
    match id.backend() {
        Backend::Cpu => Ok(Box::new(cpu::CpuDriver::new(cpu))),
        #[cfg(feature = "cuda")]
        Backend::Cuda => Ok(Box::new(cuda::CudaDriver::open(id.index())?)),
        #[cfg(feature = "wgpu")]
        Backend::Metal | Backend::Vulkan | Backend::Dx12 => {
            Ok(Box::new(wgpu::WgpuDriver::open(id)?))
        }
        #[cfg(not(all(feature = "cuda", feature = "wgpu")))]
        backend => Err(left_out(backend)),
    }
}

#[cfg(not(all(feature = "cuda", feature = "wgpu")))]
fn left_out(backend: Backend) -> Error {
    let feature = if backend == Backend::Cuda {
        "cuda"
    } else {
        "wgpu"
    };
    unavailable(format!("isogpu was built without its `{feature}` feature"))
}
