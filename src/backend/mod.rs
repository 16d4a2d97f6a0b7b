//! The drivers. They trust their arguments, which `Device` has checked, and report only what it
//! could not foresee.
//!
//! A [`Driver`] makes resources, from any thread. Its [`Stream`] takes commands, in order, and never
//! waits. All waiting is done on a [`Fence`].

mod command;
pub(crate) mod cpu;
#[cfg(feature = "cuda")]
pub(crate) mod cuda;
mod fence;
pub(crate) mod host;
#[cfg(feature = "wgpu")]
pub(crate) mod wgpu;

use std::any::Any;
use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::error::{Error, ErrorKind, Result};
use crate::info::{Backend, DeviceId, DeviceInfo};
use crate::shader::Program;
use crate::shader::ptx::Ptx;

pub(crate) use self::command::{Argument, Bytes, Command, Dispatch, Handle, MAX_WRITE_BYTES, Span};
pub(crate) use self::fence::{Fence, Staging, Timestamps, Transfer};

/// The offset that every backend can bind a buffer at.
pub(crate) const BINDING_ALIGNMENT: u64 = 256;

/// An application's memory is taken as a view of an aligned allocation, since kernels rely on the alignment of
/// those. This is where that view starts, in whole elements of `element` bytes.
fn foreign_offset(address: u64, bytes: u64, element: u64) -> Result<u64> {
    let skew = if bytes > 0 {
        address % BINDING_ALIGNMENT
    } else {
        0
    };
    let mut offsets = (0..BINDING_ALIGNMENT).map(|elements| elements * element);
    offsets
        .find(|offset| offset % BINDING_ALIGNMENT == skew)
        .ok_or_else(|| {
            Error::invalid_argument(format!(
                "{address:#x} is not aligned for elements of {element} bytes"
            ))
        })
}

/// What differs between drivers, beyond a device's features and limits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Capabilities {
    /// A binding may be empty, start at any element, and share its allocation with one that is written.
    pub free_bindings: bool,
    /// It takes [`Dispatch::indirect`].
    pub indirect_launch: bool,
    /// It takes [`Code::Ptx`].
    pub ptx: bool,
    /// It takes [`Command::Host`].
    pub host_functions: bool,
    /// It has [`Timestamps`].
    pub timestamps: bool,
    /// Kernels go through isogpu's own lowering, which keeps a thread's small arrays in registers.
    pub own_lowering: bool,
    /// `storageBarrier` costs no more than `workgroupBarrier`, where it would else wait for device memory.
    pub cheap_storage_barrier: bool,
    /// Atomics can order memory, so that one workgroup can hand its results to another.
    pub ordered_atomics: bool,
    /// A compute unit has less workgroup memory than registers, so that this is what limits its workgroups.
    pub scarce_workgroup_memory: bool,
    /// The cache that a GPU of this family has at least, where the driver does not tell its size.
    pub least_cache_bytes: Option<u64>,
    /// A kernel copies memory faster than [`Command::Copy`] does.
    pub slow_copy: bool,
}

/// What a driver makes a kernel from.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "cuda"), allow(dead_code))]
pub(crate) enum Code<'a> {
    Program(&'a Program),
    /// A built-in kernel. `follows_kernel` is as in [`Options`](crate::shader::Options).
    Ptx {
        ptx: &'a Ptx,
        workgroup_size: [u32; 3],
        follows_kernel: bool,
    },
    /// A user's PTX as it is. A launch has an argument for each of the places of `lifted`.
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    Untouched {
        ptx: &'a str,
        lifted: &'a Arc<crate::shader::lift::Lifted>,
        workgroup_size: [u32; 3],
        dynamic_shared_bytes: u32,
    },
}

/// A kernel that a driver has accepted.
#[derive(Clone, Debug)]
pub(crate) struct Loaded {
    pub kernel: Handle,
    /// Registers for each thread, where the driver tells.
    pub registers: Option<u32>,
}

/// Makes one device's resources. Calls may be slow, so none is made under a lock.
///
/// A driver that stops working returns [`lost`], from whichever call notices.
pub(crate) trait Driver: Any + Send + Sync {
    fn capabilities(&self) -> Capabilities;

    /// The contents are unspecified.
    fn allocate(&self, bytes: u64) -> Result<Handle>;

    fn staging(&self, transfer: Transfer, bytes: usize) -> Result<Arc<dyn Staging>>;

    /// The caller's own memory as a staging buffer, where the device can reach any. It is signalled
    /// once the one command that uses it has run.
    ///
    /// # Safety
    /// `data` must stay valid, and untouched by the host, until then.
    unsafe fn staging_in_place(&self, _data: *mut [u8]) -> Option<Arc<dyn Staging>> {
        None
    }

    /// `label` is what capture tools show.
    fn load(&self, code: Code<'_>, label: &str) -> Result<Loaded>;

    fn timestamps(&self, count: u32) -> Result<Arc<dyn Timestamps>>;

    /// A form of `commands` that is faster to submit again, if the driver has one.
    ///
    /// # Safety
    /// As for [`Stream::submit`].
    unsafe fn graph(&self, _commands: &[Command]) -> Option<Handle> {
        None
    }

    /// Frees what has been dropped, if that takes no wait.
    fn reclaim(&self) {}
}

/// One device's commands, which take effect in order. No call waits for the device.
pub(crate) trait Stream: Any + Send {
    /// Queues `commands`, whose launches are numbered from `first_launch`. `graph` is what
    /// [`Driver::graph`] made of them.
    ///
    /// # Safety
    /// Every handle must be this driver's, and every span inside its allocation. A launch must have an
    /// argument of the right kind and size for each parameter, and stay inside them. A staging buffer
    /// must hold its span, and the host must leave it alone until it is signalled.
    unsafe fn submit(
        &mut self,
        commands: &[Command],
        graph: Option<&Handle>,
        first_launch: u64,
    ) -> Result<()>;

    /// Starts all work that is being held back, and returns a fence behind it. A download may never end without this.
    fn signal(&mut self) -> Result<Arc<dyn Fence>>;

    /// Whether everything submitted is known to have run.
    fn is_idle(&self) -> bool {
        false
    }

    /// The oldest failure that the driver itself found in a launch before `end`, with the launches at fault.
    fn take_fault(&mut self, _end: u64) -> Option<(RangeInclusive<u64>, Error)> {
        None
    }
}

/// A device that has just been opened.
pub(crate) struct Opened {
    pub driver: Box<dyn Driver>,
    pub stream: Box<dyn Stream>,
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
pub(crate) fn open(id: DeviceId, cpu: cpu::exec::Settings) -> Result<Opened> {
    match id.backend() {
        Backend::Cpu => Ok(cpu::open(cpu)),
        #[cfg(feature = "cuda")]
        Backend::Cuda => cuda::open(id.index()),
        #[cfg(feature = "wgpu")]
        Backend::Metal | Backend::Vulkan | Backend::Dx12 => wgpu::open(id),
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
