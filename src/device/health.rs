//! Whether a device still works, and the failures that are to be injected into it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{Mutex, MutexGuard};

use crate::backend::{Command, lost};
use crate::error::{Error, Result};

/// Failures to inject, for testing recovery. Each count starts at 1, when the device opens or at
/// [`Device::inject`](crate::Device::inject).
///
/// ```
/// # use isogpu::{Device, ErrorKind, Faults};
/// let gpu = Device::builder().faults(Faults::new().fail_allocation(2)).open()?;
/// assert!(gpu.alloc::<f32>(8).is_ok());
/// assert_eq!(gpu.alloc::<f32>(8).unwrap_err().kind(), ErrorKind::OutOfMemory);
/// # Ok::<(), isogpu::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Faults {
    allocation: Option<u64>,
    pub(super) memory_bytes: Option<u64>,
    lost_at_operation: Option<u64>,
    lost_at_launch: Option<u64>,
}

impl Faults {
    /// No failures.
    pub fn new() -> Self {
        Self::default()
    }

    /// The `n`th buffer fails with `OutOfMemory`. The scratch buffers of built-in operations count.
    pub fn fail_allocation(mut self, n: u64) -> Self {
        self.allocation = Some(n);
        self
    }

    /// The driver runs out of memory once it has handed out `bytes`.
    pub fn limit_memory(mut self, bytes: u64) -> Self {
        self.memory_bytes = Some(bytes);
        self
    }

    /// The device is lost at the `n`th call to its driver: an allocation, transfer, compilation, launch or wait.
    pub fn lose_device_at(mut self, n: u64) -> Self {
        self.lost_at_operation = Some(n);
        self
    }

    /// The device is lost in the `n`th launch. As on CUDA, that launch returns `Ok`, and a later call fails.
    pub fn lose_device_at_launch(mut self, n: u64) -> Self {
        self.lost_at_launch = Some(n);
        self
    }
}

#[derive(Default)]
struct FaultInjector {
    faults: Faults,
    allocations: u64,
    operations: u64,
    launches: u64,
    is_lost: bool,
}

impl FaultInjector {
    fn check(&self) -> Result<()> {
        match self.is_lost {
            true => Err(lost("injected fault")),
            false => Ok(()),
        }
    }

    fn count_operation(&mut self) {
        self.operations += 1;
        self.is_lost |= Some(self.operations) == self.faults.lost_at_operation;
    }
}

#[derive(Default)]
pub(super) struct Health {
    /// The loss, with its blame, which every later call returns.
    loss: OnceLock<Error>,
    injector: Mutex<FaultInjector>,
    /// Whether any fault was ever injected. Until then nothing is counted.
    is_armed: AtomicBool,
}

impl Health {
    /// Fails once some call has met the loss.
    pub fn alive(&self) -> Result<()> {
        self.loss.get().cloned().map_or(Ok(()), Err)
    }

    pub fn lose(&self, blame: impl FnOnce() -> Error) -> Error {
        self.loss.get_or_init(blame).clone()
    }

    /// Counts from now. A device that is lost stays so.
    pub fn inject(&self, faults: Faults) {
        let mut injector = self.injector.lock();
        *injector = FaultInjector {
            faults,
            is_lost: injector.is_lost,
            ..FaultInjector::default()
        };
        self.is_armed
            .fetch_or(faults != Faults::new(), Ordering::Release);
    }

    fn armed(&self) -> Option<MutexGuard<'_, FaultInjector>> {
        self.is_armed
            .load(Ordering::Acquire)
            .then(|| self.injector.lock())
    }

    /// As [`alive`](Self::alive), and meets an injected loss as a driver would.
    pub fn check(&self) -> Result<()> {
        self.alive()?;
        self.armed().map_or(Ok(()), |injector| injector.check())
    }

    /// Counts a call to the driver.
    pub fn admit_operation(&self) -> Result<()> {
        self.alive()?;
        let Some(mut injector) = self.armed() else {
            return Ok(());
        };
        injector.count_operation();
        injector.check()
    }

    /// Counts a request for memory.
    pub fn admit_allocation(&self, bytes: u64) -> Result<()> {
        let Some(mut injector) = self.armed() else {
            return Ok(());
        };
        injector.allocations += 1;
        match Some(injector.allocations) == injector.faults.allocation {
            true => Err(Error::out_of_memory(bytes).with_detail("injected fault")),
            false => Ok(()),
        }
    }

    /// Counts `commands`, and says whether they are to run. As on a real GPU, the fatal ones are
    /// accepted, and a later call hears of the fault.
    pub fn admit_commands(&self, commands: &[Command]) -> Result<bool> {
        self.alive()?;
        let Some(mut injector) = self.armed() else {
            return Ok(true);
        };
        injector.check()?;
        for command in commands {
            injector.count_operation();
            if command.is_launch() {
                injector.launches += 1;
                injector.is_lost |= Some(injector.launches) == injector.faults.lost_at_launch;
            }
        }
        Ok(!injector.is_lost)
    }
}
