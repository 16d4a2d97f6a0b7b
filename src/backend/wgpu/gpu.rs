//! A wgpu device whose failures come back as errors, where wgpu would panic or say nothing.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use wgpu::wgc::device::WaitIdleError;
use wgpu::wgt::PollType;

use super::survey::wanted_features;
use crate::backend::{lost, unavailable};
use crate::error::{Error, ErrorKind, Result};

/// How long a wait for part of the queue spins before it starts to sleep.
const SPIN: Duration = Duration::from_millis(2);

/// Some Vulkan drivers crash or hang when two threads create or destroy devices at once.
static OPENING_OR_CLOSING: Mutex<()> = Mutex::new(());

pub(super) struct Gpu {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    /// `wgpu::Device::poll` panics on a lost device; this one's returns the error.
    core: Arc<wgpu::wgc::device::Device>,
    /// The first loss, or the first error outside a scope, which takes its whole batch with it.
    failure: Arc<OnceLock<String>>,
    /// Last, so that it is dropped after the other handles.
    _closing: Closing,
}

/// The last handle to a device, whose drop destroys it.
struct Closing(Option<wgpu::Device>);

impl Drop for Closing {
    fn drop(&mut self) {
        let _alone = OPENING_OR_CLOSING.lock();
        self.0 = None;
    }
}

impl Gpu {
    pub fn open(adapter: &wgpu::Adapter) -> Result<Self> {
        let _alone = OPENING_OR_CLOSING.lock();
        let request = adapter.request_device(&wgpu::DeviceDescriptor {
            label: Some("isogpu"),
            required_features: wanted_features(adapter),
            required_limits: adapter.limits(),
            // The pool above does the caching, and `trim` should really give memory back.
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..Default::default()
        });
        let (device, queue) = pollster::block_on(request).map_err(|error| {
            unavailable("the driver did not open the device").with_detail(error.to_string())
        })?;
        let core = device
            .as_core()
            .ok_or_else(|| unavailable("the adapter is not a native one"))?;

        let failure = Arc::new(OnceLock::new());
        let (on_error, on_loss) = (Arc::clone(&failure), Arc::clone(&failure));
        device.on_uncaptured_error(Arc::new(move |error| {
            on_error.get_or_init(|| one_line(&error));
        }));
        device.set_device_lost_callback(move |reason, message| {
            on_loss.get_or_init(|| format!("wgpu: {reason:?} {message}").trim().to_owned());
        });
        Ok(Self {
            _closing: Closing(Some(device.clone())),
            device,
            queue,
            core,
            failure,
        })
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

    pub fn buffer(&self, bytes: u64, usage: wgpu::BufferUsages) -> Result<wgpu::Buffer> {
        let descriptor = wgpu::BufferDescriptor {
            label: None,
            size: bytes,
            usage,
            mapped_at_creation: usage.contains(wgpu::BufferUsages::MAP_WRITE),
        };
        self.scoped(
            || Error::internal("the driver refused a buffer"),
            |device| device.create_buffer(&descriptor),
        )
    }

    fn poll(&self, how: PollType<u64>) -> Result<()> {
        let polled = self.core.poll(how);
        self.alive()?;
        match polled {
            Ok(_) | Err(WaitIdleError::Timeout) => Ok(()),
            Err(error) => Err(lost(one_line(&error))),
        }
    }

    /// Waits for all that has been submitted.
    pub fn wait_until_idle(&self) -> Result<()> {
        self.poll(PollType::Wait {
            submission_index: None,
            timeout: None,
        })
    }

    /// Runs callbacks until one of them makes `done` true.
    pub fn wait_until(&self, done: impl Fn() -> bool) -> Result<()> {
        let start = Instant::now();
        while !done() {
            if start.elapsed() < SPIN {
                self.poll(PollType::Poll)?;
                std::thread::yield_now();
            } else {
                self.poll(PollType::Wait {
                    submission_index: None,
                    timeout: Some(Duration::from_millis(1)),
                })?;
            }
        }
        self.alive()
    }
}

fn one_line(error: &dyn std::fmt::Display) -> String {
    let text = error.to_string();
    format!(
        "wgpu: {}",
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    )
}
