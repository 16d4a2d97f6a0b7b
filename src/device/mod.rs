//! A device, and everything that is checked before a driver sees it.

mod bindings;
mod buffer;
mod builder;
mod bulk;
mod cache;
mod call;
mod count;
mod dispatches;
mod encoder;
mod fallback;
mod foreign;
mod grid;
mod health;
mod host_type;
mod image;
mod journal;
mod kernel;
mod layer;
mod list;
mod loan;
mod members;
mod native;
mod parameters;
mod pending;
mod poison;
mod pool;
mod printer;
mod printout;
mod profiler;
mod queue;
mod region;
mod report;
mod sequence;
mod shared;
mod site;
mod staging;
mod strict;
mod textures;
mod timer;
mod trace;
mod transfer;
#[cfg(feature = "cli")]
mod untouched;
mod untyped;
mod verifier;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytemuck::Pod;
use etcetera::base_strategy::{BaseStrategy, choose_native_strategy};

use self::cache::Caches;
use self::shared::Shared;
use crate::backend::Capabilities;
use crate::error::{Error, ErrorKind, Result};
use crate::info::{DeviceInfo, Limits};

pub(crate) use self::buffer::bytes_of;
pub use self::buffer::{Buffer, View, ViewMut};
pub use self::builder::{DeviceBuilder, Skipped, Survey};
pub use self::call::Call;
pub(crate) use self::count::{Length, Part, Share};
pub use self::fallback::Recovered;
pub use self::grid::Extent;
pub use self::health::Faults;
pub use self::image::{Image, ImageBuilder, ImageView, ImageViewMut};
pub use self::kernel::{Kernel, KernelBuilder};
pub(crate) use self::layer::{ARRAY_KERNEL, Attachment};
pub(crate) use self::native::{PtxArg, PtxKernel, PtxSource};
pub use self::pending::Pending;
pub use self::pool::MemoryUse;
pub use self::printout::{PrintedLine, Printout};
pub use self::profiler::Profiler;
pub(crate) use self::region::Region;
pub use self::sequence::Sequence;
pub use self::site::CallSite;
pub(crate) use self::site::{Caller, blame_caller};
pub use self::trace::{KernelTime, Trace};
#[cfg(feature = "cli")]
pub(crate) use self::untouched::UntouchedKernel;
pub use self::untyped::UntypedBuffer;

/// A GPU, or the CPU in its place. Clones share one queue, from any number of threads.
///
/// Calls queue work and return. [`sync`](Self::sync) and [`Buffer::download`] wait for it, and return
/// the errors that could only be found by running it. A wait holds up no other thread, and each has a
/// form that returns a [`Pending`].
#[derive(Clone)]
pub struct Device {
    shared: Arc<Shared>,
    /// Apart from `shared`, which the buffers and kernels in here keep alive.
    caches: Arc<Caches>,
    skipped: Arc<[Skipped]>,
    strict_float: bool,
}

impl Device {
    /// CUDA, else a hardware wgpu adapter, else the CPU. `ISOGPU_DEVICE` overrides the choice.
    pub fn best() -> Result<Self> {
        Self::builder().open()
    }

    /// The device called `name`, such as `"cuda:0"`, `"vulkan"` or `"cpu"`, and no other.
    pub fn open(name: &str) -> Result<Self> {
        Self::builder().device(name.parse()?).open()
    }

    /// Opens a device with other than the default settings.
    pub fn builder() -> DeviceBuilder {
        DeviceBuilder::default()
    }

    /// Every device of this machine, and why each other backend is missing.
    pub fn list() -> Survey {
        Survey::take()
    }

    /// What the device is and can do.
    pub fn info(&self) -> &DeviceInfo {
        &self.shared.info
    }

    /// The sizes that the device allows.
    pub fn limits(&self) -> &Limits {
        &self.shared.info.limits
    }

    /// The better choices that were passed over for this device, and why.
    pub fn skipped(&self) -> &[Skipped] {
        &self.skipped
    }

    /// Whether it was opened with [`DeviceBuilder::portable_ops`], so that work which has both a native
    /// and a WGSL form should take the WGSL.
    pub fn has_portable_ops(&self) -> bool {
        self.shared.mode.portable_ops
    }

    /// A buffer of `len` zeros.
    pub fn alloc<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let region = self.scratch(bytes_of::<T>(len)?)?;
        region.zero_with_padding()?;
        Ok(Buffer::from_region(region))
    }

    /// A buffer that holds a copy of `data`.
    pub fn upload<T: Pod>(&self, data: &[T]) -> Result<Buffer<T>> {
        let region = self.scratch(bytes_of::<T>(data.len())?)?;
        region.write(bytemuck::cast_slice(data))?;
        Ok(Buffer::from_region(region))
    }

    /// Waits for all queued work.
    pub fn sync(&self) -> Result<()> {
        self.shared.sync()
    }

    /// As [`sync`](Self::sync), for the work that is queued now, without waiting.
    pub fn sync_async(&self) -> Result<Pending<()>> {
        let checkpoint = self.shared.checkpoint()?;
        let (shared, teller, end) = (
            Arc::clone(&self.shared),
            Arc::clone(&self.shared),
            checkpoint.end,
        );
        let pending = (self.shared.completions).start(move || shared.reach(&checkpoint))?;
        Ok(pending.checked_by(move || teller.queue().verifier.tell(end, None)))
    }

    /// Waits for the work that is queued now, but at most `timeout`, and returns whether that is done. Its faults
    /// are left for [`sync`](Self::sync) or a download.
    pub fn wait_timeout(&self, timeout: Duration) -> Result<bool> {
        encoder::refuse_wait(self.shared.key())?;
        let fence = self.shared.queue().signal()?;
        self.shared.notice(fence.wait(timeout))
    }

    /// Starts queued work without waiting for it, before the host turns to something else. wgpu
    /// otherwise gathers launches until a batch is full or somebody waits.
    pub fn flush(&self) -> Result<()> {
        self.shared.queue().signal().map(drop)
    }

    /// How much memory the device's buffers and its pool hold.
    pub fn memory(&self) -> MemoryUse {
        self.shared.pool.usage()
    }

    /// Waits for queued work, and gives the pool, the staging buffers and the tables of cached plans back
    /// to the driver.
    pub fn trim(&self) {
        self.caches.forget_values();
        // A loss stays with the device, so the next call that can return it will.
        let _ = self.shared.trim();
    }

    /// Injects failures, counting from now, in place of any that have not happened yet.
    pub fn inject(&self, faults: Faults) {
        self.shared.inject(faults);
    }

    /// The number that the next launch gets.
    pub(crate) fn next_launch(&self) -> u64 {
        self.shared.queue().next_launch()
    }

    pub(crate) fn capabilities(&self) -> Capabilities {
        self.shared.capabilities
    }

    /// Runs `work`, and then queues all that it asked for, with no other thread's work in between. If it
    /// fails, nothing is queued. It cannot wait for the device.
    ///
    /// Unchecked kernels that trust what earlier ones wrote must be launched in here.
    pub(crate) fn operation<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.shared.operation(work)
    }

    /// Memory from the pool, with whatever was last in it.
    pub(crate) fn scratch(&self, bytes: u64) -> Result<Region> {
        let region = Region::allocate(&self.shared, bytes, || self.caches.forget_values())?;
        encoder::note_scratch(self.shared.key(), &region.allocation().poison);
        Ok(region)
    }

    /// Runs `work` at once, even inside [`record`](Self::record).
    pub(crate) fn unrecorded<T>(&self, work: impl FnOnce() -> T) -> T {
        encoder::paused(self.shared.key(), work)
    }

    pub(crate) fn owns(&self, region: &Region) -> Result<()> {
        region.belongs_to(&self.shared)
    }

    pub(crate) fn forget_plans(&self) {
        self.caches.forget_values();
    }

    /// Where tuned plans are kept, if anywhere.
    pub(crate) fn tuning_folder(&self) -> Option<PathBuf> {
        let named = std::env::var_os("ISOGPU_CACHE").filter(|it| !it.is_empty());
        let folder = match self.caches.folder.clone().or(named.map(PathBuf::from)) {
            Some(folder) => folder,
            None => choose_native_strategy().ok()?.cache_dir().join("isogpu"),
        };
        Some(folder.join("tuning"))
    }

    /// The value that `make` gave for `key`, which is kept until memory runs short.
    ///
    /// `make` runs at once, even inside [`record`](Self::record). The value must not hold a `Device`,
    /// which would then never be dropped; regions, buffers and kernels are fine.
    pub(crate) fn cached<K, V>(&self, key: K, make: impl FnOnce() -> Result<V>) -> Result<Arc<V>>
    where
        K: Hash + Eq + Send + Sync + 'static,
        V: Send + Sync + 'static,
    {
        self.caches.value(key, || self.unrecorded(make))
    }
}

/// Handles are equal if they share a queue, and both or neither are strict.
impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.shared, &other.shared) && self.strict_float == other.strict_float
    }
}

impl Eq for Device {}

impl Hash for Device {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (Arc::as_ptr(&self.shared), self.strict_float).hash(state);
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({}, {})", self.info().id, self.info().name)
    }
}

fn wrong_device(owner: &DeviceInfo, user: &DeviceInfo) -> Error {
    let (owner, user) = (owner.id.to_string(), user.id.to_string());
    let message = format!(
        "the buffer belongs to another `Device`: it is on {owner}, and the call is on {user}"
    );
    Error::new(ErrorKind::WrongDevice, message)
        .with("owner", owner)
        .with("device", user)
}

const _: () = {
    const fn is_shared_by_threads<T: Send + Sync>() {}
    is_shared_by_threads::<(Device, Kernel, Sequence, Profiler, Pending<Kernel>)>();
    is_shared_by_threads::<(Buffer<u32>, View<'_, u32>, ViewMut<'_, u32>, Call<'_>)>();
};
