//! A wgpu device whose failures come back as errors, where wgpu would panic or say nothing.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use wgpu::wgt::PollType;

use super::bind_groups::BindGroups;
use super::pace::Clock;
use super::survey::wanted_features;
use super::{compute_queue, direct3d};
use crate::backend::{lost, unavailable};
use crate::error::{Error, ErrorKind, Result};
use crate::info::ShaderCompiler;

/// Some Vulkan drivers crash or hang when two threads create or destroy devices at once.
static OPENING_OR_CLOSING: Mutex<()> = Mutex::new(());

pub(super) struct Gpu {
    pub bind_groups: BindGroups,
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    /// Whether `queue` is one for [compute alone](compute_queue).
    pub has_compute_queue: bool,
    pub compiler: Option<ShaderCompiler>,
    pub clock: Arc<Clock>,
    /// `wgpu::Device::poll` panics on a lost device; this one's returns the error.
    core: Arc<wgpu::wgc::device::Device>,
    /// The first loss, or the first error that took a whole batch with it.
    failure: Arc<OnceLock<String>>,
    /// Last, so that it is dropped after the other handles. `None` if the device is the application's.
    closing: Option<Closing>,
}

/// The last handle to a device, whose drop destroys it.
struct Closing(Option<wgpu::Device>);

impl Drop for Closing {
    fn drop(&mut self) {
        // Destroying it would wait too, but with the lock held.
        if let Some(core) = self.0.as_ref().and_then(wgpu::Device::as_core) {
            let _ = core.poll(PollType::wait_indefinitely());
        }
        let _alone = OPENING_OR_CLOSING.lock();
        self.0 = None;
    }
}

impl Gpu {
    pub fn open(adapter: &wgpu::Adapter) -> Result<Self> {
        let _alone = OPENING_OR_CLOSING.lock();
        let descriptor = wgpu::DeviceDescriptor {
            label: Some("isogpu"),
            required_features: wanted_features(adapter),
            required_limits: adapter.limits(),
            // The pool above does the caching, and `trim` should really give memory back.
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..Default::default()
        };
        let usual = || pollster::block_on(adapter.request_device(&descriptor));
        let opened = compute_queue::open(adapter, &descriptor);
        let has_compute_queue = opened.is_some();
        let (device, queue) = opened.map_or_else(usual, Ok).map_err(|error| {
            unavailable("the driver did not open the device").with_detail(error.to_string())
        })?;
        let mut gpu = Self::around(device, queue)?;
        gpu.has_compute_queue = has_compute_queue;
        let (on_error, on_loss) = (Arc::clone(&gpu.failure), Arc::clone(&gpu.failure));
        gpu.device.on_uncaptured_error(Arc::new(move |error| {
            on_error.get_or_init(|| one_line(&error));
        }));
        gpu.device.set_device_lost_callback(move |reason, message| {
            on_loss.get_or_init(|| format!("wgpu: {reason:?} {message}").trim().to_owned());
        });
        gpu.closing = Some(Closing(Some(gpu.device.clone())));
        Ok(gpu)
    }

    /// Sets no handler on the device. Every call that can fail is made in an error scope.
    pub fn around(device: wgpu::Device, queue: wgpu::Queue) -> Result<Self> {
        let core = device.as_core();
        let core = core.ok_or_else(|| unavailable("the adapter is not a native one"))?;
        Ok(Self {
            bind_groups: BindGroups::default(),
            compiler: direct3d::compiler(&wgpu::Adapter::from_core(core.adapter().clone())),
            clock: Arc::new(Clock::new()),
            core,
            device,
            queue,
            has_compute_queue: false,
            failure: Arc::default(),
            closing: None,
        })
    }

    pub fn is_adopted(&self) -> bool {
        self.closing.is_none()
    }

    /// Gives the device up, for a failure that took other work with it.
    pub fn fail(&self, cause: &Error) -> Error {
        lost((self.failure).get_or_init(|| cause.detail().unwrap_or(cause.message()).to_owned()))
    }

    pub fn alive(&self) -> Result<()> {
        match self.failure.get() {
            Some(cause) => Err(lost(cause)),
            None if !self.core.is_valid() => Err(lost("wgpu: the device is no longer valid")),
            None => Ok(()),
        }
    }

    /// Runs `create`. A lack of memory is `OutOfMemory`, and any other refusal becomes `refused()`.
    pub fn scoped<T>(
        &self,
        refused: impl FnOnce() -> Error,
        create: impl FnOnce(&wgpu::Device) -> T,
    ) -> Result<T> {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};

        let [internal, validation, memory] =
            [Internal, Validation, OutOfMemory].map(|filter| self.device.push_error_scope(filter));
        let created = create(&self.device);
        let [memory, validation, internal] =
            [memory, validation, internal].map(|scope| pollster::block_on(scope.pop()));
        // A loss goes round the scopes.
        self.alive()?;
        match (memory, validation.or(internal)) {
            (Some(error), _) => Err(Error::new(
                ErrorKind::OutOfMemory,
                "the driver ran out of memory",
            )
            .with_detail(one_line(&error))),
            (None, Some(error)) => Err(refused().with_detail(one_line(&error))),
            (None, None) => Ok(created),
        }
    }

    pub fn buffer(
        &self,
        label: &str,
        bytes: u64,
        usage: wgpu::BufferUsages,
    ) -> Result<wgpu::Buffer> {
        let descriptor = wgpu::BufferDescriptor {
            label: Some(label),
            size: bytes,
            usage,
            mapped_at_creation: usage.contains(wgpu::BufferUsages::MAP_WRITE),
        };
        self.scoped(
            || Error::internal("the driver refused a buffer"),
            |device| device.create_buffer(&descriptor),
        )
    }

    /// Whether `happened`, which a callback makes true, is so once those that are due have run.
    pub fn has_happened(&self, happened: impl Fn() -> bool) -> Result<bool> {
        let polled = (!happened()).then(|| self.clock.polling(|| self.core.poll(PollType::Poll)));
        // A lost device runs its callbacks too, so this has to be read first.
        let has_happened = happened();
        self.alive()?;
        polled.transpose().map_err(|error| lost(one_line(&error)))?;
        Ok(has_happened)
    }
}

fn one_line(error: &dyn std::fmt::Display) -> String {
    let text = error.to_string();
    format!(
        "wgpu: {}",
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    )
}
