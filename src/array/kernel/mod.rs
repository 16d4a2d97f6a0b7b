//! Turns expressions into kernels, and launches them.
//!
//! `fuse` flattens an expression, `nest` orders its loops and cuts them into pieces that bindings can hold, and `map`,
//! `reduce` and `scan` share the loops out among threads. The outcome is a [`Program`], which holds no size, offset or
//! scalar, and is the key of the cache. `wgsl` writes it out, with what it calls of the `library`.

mod fuse;
mod launch;
mod library;
mod map;
mod matmul;
mod nest;
mod reduce;
mod scan;
mod teams;
mod wgsl;

use std::num::NonZeroUsize;
use std::sync::{Arc, Weak};

use lru::LruCache;
use parking_lot::{Mutex, ReentrantMutex, ReentrantMutexGuard};
use rustc_hash::FxBuildHasher;

use self::launch::Program;
pub(super) use self::map::Update;
pub(super) use self::matmul::Factor;
pub(super) use self::reduce::Fold;
use super::graph::{Memory, Node, Table};
use super::layout::Layout;
use crate::backend::Capabilities;
use crate::{DType, Device, DeviceKind, Error, Kernel, Result};

/// In a workgroup. Every device allows this many.
const THREADS: usize = 256;
/// The most elements that a thread moves at once. Arrays are padded to a multiple.
const MAX_LANES: usize = 4;
const MAX_KERNELS: NonZeroUsize = NonZeroUsize::new(512).unwrap();
/// What every device binds, and so what strict mode plans for.
const PORTABLE_BINDING_BYTES: u64 = 128 << 20;
const PORTABLE_BINDINGS: u32 = 8;
/// More buffers than this would leave Metal no slots for uniforms.
const MAX_BINDINGS: u32 = 20;
/// For a kernel's output, its partial results and its report.
const RESERVED_BINDINGS: u32 = 3;

/// How far a device's own floats can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Floats {
    /// They are IEEE's, and evaluated as written.
    Exact,
    /// They are IEEE's, but a product may be fused with a sum.
    Contracted,
    /// The compiler does algebra with them, and the functions are rough.
    Loose,
    /// Likewise on a GPU, whose quotients and roots are estimates that `fma` can mend.
    Estimated,
}

/// What plans depend on. In strict mode that is the same on every device, so sums are taken in the same order.
pub(super) struct Machine {
    /// The bindings that an expression may read.
    pub inputs: usize,
    binding_bytes: usize,
    /// The CPU executor wants neighbouring threads on neighbouring elements, and no division.
    is_cpu: bool,
    floats: Floats,
}

impl Machine {
    fn of(gpu: &Device) -> Self {
        let (info, is_strict) = (gpu.info(), gpu.has_strict_float());
        let (bindings, bytes) = match is_strict {
            true => (PORTABLE_BINDINGS, PORTABLE_BINDING_BYTES),
            false => (MAX_BINDINGS, 1 << 31),
        };
        let bindings = bindings.min(info.limits.storage_buffers);
        Self {
            inputs: bindings.saturating_sub(RESERVED_BINDINGS) as usize,
            binding_bytes: bytes.min(info.limits.binding_bytes) as usize / 256 * 256,
            is_cpu: info.kind == DeviceKind::Cpu && !is_strict,
            floats: match gpu.capabilities() {
                _ if is_strict => Floats::Exact,
                Capabilities { ptx: true, .. } => Floats::Contracted,
                Capabilities {
                    host_functions: true,
                    ..
                } => Floats::Exact,
                _ if info.is_hardware() => Floats::Estimated,
                _ => Floats::Loose,
            },
        }
    }
}

/// What a device's arrays share. The device keeps it, so it holds no `Device`.
struct Common {
    /// Held from finding where values are stored until the launches that read them are queued.
    /// It counts the writes to arrays.
    turn: ReentrantMutex<std::cell::Cell<u64>>,
    kernels: Mutex<LruCache<(Program, bool), Kernel, FxBuildHasher>>,
    /// The usual one and the strict one.
    engines: Mutex<[Weak<Engine>; 2]>,
}

impl Default for Common {
    fn default() -> Self {
        Self {
            turn: ReentrantMutex::default(),
            kernels: Mutex::new(LruCache::with_hasher(MAX_KERNELS, FxBuildHasher)),
            engines: Mutex::default(),
        }
    }
}

/// Computes on one device, in one float mode.
pub(super) struct Engine {
    pub gpu: Device,
    pub machine: Machine,
    common: Arc<Common>,
}

impl Engine {
    pub fn of(gpu: &Device) -> Arc<Self> {
        let common = gpu.layer_state::<Common>();
        let mut engines = common.engines.lock();
        let known = &mut engines[usize::from(gpu.has_strict_float())];
        known.upgrade().unwrap_or_else(|| {
            let engine = Arc::new(Self {
                gpu: gpu.clone(),
                machine: Machine::of(gpu),
                common: Arc::clone(&common),
            });
            *known = Arc::downgrade(&engine);
            engine
        })
    }

    /// The engine for an operation on arrays of both: the strict one, if either is.
    pub fn join<'a>(self: &'a Arc<Self>, other: &'a Arc<Self>) -> Result<&'a Arc<Self>> {
        match Arc::ptr_eq(&self.common, &other.common) {
            true if other.gpu.has_strict_float() => Ok(other),
            true => Ok(self),
            false => Err(other.gpu.foreign_to(&self.gpu)),
        }
    }

    pub fn turn(&self) -> ReentrantMutexGuard<'_, std::cell::Cell<u64>> {
        self.common.turn.lock()
    }

    fn writes(&self) -> u64 {
        self.turn().get()
    }

    /// The bytes that hold `len` elements.
    fn room(dtype: DType, len: usize) -> u64 {
        len.next_multiple_of(MAX_LANES) as u64 * dtype.size() as u64
    }

    pub fn can_store(&self, dtype: DType, len: usize) -> bool {
        Self::room(dtype, len) <= self.gpu.limits().buffer_bytes
    }

    pub fn expect_room(&self, dtype: DType, len: usize) -> Result<()> {
        let (bytes, limit) = (Self::room(dtype, len), self.gpu.limits().buffer_bytes);
        match bytes <= limit {
            true => Ok(()),
            false => Err(Error::over_limit("the array", bytes, limit, "bytes")),
        }
    }

    /// Memory for `len` elements, with whatever was last in it.
    pub fn allocate(&self, dtype: DType, len: usize) -> Result<Memory> {
        self.expect_room(dtype, len)?;
        Ok(Arc::new(self.gpu.uncleared(Self::room(dtype, len))?))
    }

    pub fn duplicate(&self, memory: &Memory) -> Result<Memory> {
        let mut copy = self.gpu.uncleared(memory.len() as u64)?;
        copy.copy_from(memory)?;
        Ok(Arc::new(copy))
    }

    /// Where `node` is stored, after computing it if it was not.
    pub fn store(&self, node: &Arc<Node>) -> Result<Memory> {
        let _turn = self.turn();
        if let Some(memory) = node.memory() {
            return Ok(memory);
        }
        let memory = self.compute(node)?;
        node.settle(Arc::clone(&memory));
        Ok(memory)
    }

    fn compute(&self, node: &Arc<Node>) -> Result<Memory> {
        self.expect_room(node.dtype, node.len)?;
        let fused = self.fuse_flat(node, true)?;
        let memory = self.allocate(node.dtype, node.len)?;
        let layout = Layout::contiguous(&fused.shape);
        self.map(fused, &memory, layout)?;
        Ok(memory)
    }

    /// Stores `node`, and cuts it into what can be bound.
    pub fn tables(&self, node: &Arc<Node>) -> Result<Vec<Table>> {
        self.store(node)?;
        let table = |window| Table {
            node: Arc::clone(node),
            window,
        };
        Ok(self.windows(node.dtype, node.len).map(table).collect())
    }

    fn windows(&self, dtype: DType, len: usize) -> impl Iterator<Item = std::ops::Range<usize>> {
        let most = (self.machine.binding_bytes / dtype.size()).max(1);
        (0..len)
            .step_by(most)
            .map(move |start| start..len.min(start + most))
    }
}
