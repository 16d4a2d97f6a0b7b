//! Choosing a device, and the settings that it opens with.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Device;
use super::cache::Caches;
use super::health::Faults;
use super::shared::{Mode, Shared};
use crate::backend::cpu::exec::Settings;
use crate::backend::{self, Opened};
use crate::error::{Error, ErrorKind, Result};
use crate::info::{Backend, DeviceId, DeviceInfo, DeviceKind, Profile};

/// A backend or device that could not be used, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Skipped {
    /// A whole backend, such as `cuda`, or one device, such as `vulkan:0`.
    pub device: String,
    /// Why it was passed over or given up.
    pub error: Error,
}

impl Skipped {
    pub(super) fn new(device: impl fmt::Display, error: Error) -> Self {
        Self {
            device: device.to_string(),
            error,
        }
    }

    pub(super) fn logged(self) -> Self {
        tracing::info!(device = self.device, reason = %self.error, "passed over a device");
        self
    }
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.device, self.error)
    }
}

/// The devices of this machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Survey {
    /// The best first, and software adapters last.
    pub devices: Vec<DeviceInfo>,
    /// Each backend that has no device.
    pub missing: Vec<Skipped>,
}

impl Survey {
    pub(super) fn take() -> Self {
        let mut survey = Self::default();
        for backend in Backend::ALL {
            match backend::list(backend) {
                Ok(devices) => survey.devices.extend(devices),
                Err(error) => survey.missing.push(Skipped::new(backend, error)),
            }
        }
        survey
            .devices
            .sort_by_key(|info| info.kind == DeviceKind::Software);
        survey
    }
}

/// Opens a [`Device`], or runs work with a fallback from one to the next.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct DeviceBuilder {
    named: Option<Vec<DeviceId>>,
    hardware_only: bool,
    profile: Option<Profile>,
    blocking: Option<bool>,
    pool_cap: Option<u64>,
    cache_folder: Option<PathBuf>,
    pub(super) faults: Faults,
    portable_ops: bool,
    checked_ops: bool,
    cpu: Settings,
}

impl DeviceBuilder {
    /// Uses this device and no other.
    pub fn device(self, id: DeviceId) -> Self {
        self.devices([id])
    }

    /// Tries these devices, in this order, and no others.
    pub fn devices(mut self, ids: impl IntoIterator<Item = DeviceId>) -> Self {
        self.named = Some(ids.into_iter().collect());
        self
    }

    /// Fails rather than use the CPU or a software adapter.
    pub fn hardware_only(mut self, hardware_only: bool) -> Self {
        self.hardware_only = hardware_only;
        self
    }

    /// Imposes another device's limits and features.
    pub fn like(mut self, profile: Profile) -> Self {
        self.profile = Some(profile);
        self
    }

    /// Waits after each launch, so that a launch returns its own fault. The default is `ISOGPU_BLOCKING`.
    pub fn blocking(mut self, blocking: bool) -> Self {
        self.blocking = Some(blocking);
        self
    }

    /// The most freed memory to keep for reuse. The default is a quarter of a discrete GPU's memory,
    /// and an eighth of memory that is shared with the host.
    pub fn pool_cap(mut self, bytes: u64) -> Self {
        self.pool_cap = Some(bytes);
        self
    }

    /// Where [tuned](Device::tune) plans are kept. The default is `ISOGPU_CACHE`, or else `isogpu` in the user's cache folder.
    pub fn cache_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cache_folder = Some(folder.into());
        self
    }

    /// Injects failures. Under [`run`](Self::run), only the first device has them.
    pub fn faults(mut self, faults: Faults) -> Self {
        self.faults = faults;
        self
    }

    /// Makes the CPU backend look for data races and missed barriers, which is slow. Other backends
    /// ignore it.
    pub fn sanitize(mut self, sanitize: bool) -> Self {
        self.cpu.sanitize = sanitize;
        self
    }

    /// Makes built-in operations use their WGSL, in place of native code on the CPU and on CUDA.
    pub fn portable_ops(mut self, portable: bool) -> Self {
        self.portable_ops = portable;
        self
    }

    /// Makes the WGSL of built-in operations report an access out of bounds, as other kernels do.
    pub fn checked_ops(mut self, checked: bool) -> Self {
        self.checked_ops = checked;
        self
    }

    /// How the CPU backend runs kernels, for imitating another device's arithmetic.
    pub(crate) fn cpu_settings(mut self, settings: Settings) -> Self {
        self.cpu = settings;
        self
    }

    /// Opens the first device that will.
    pub fn open(&self) -> Result<Device> {
        let mut skipped = Vec::new();
        for candidate in self.candidates()? {
            match candidate.and_then(|info| self.open_found(&info)) {
                Ok(device) => return Ok(device.having_skipped(skipped)),
                Err(why) => skipped.push(why.logged()),
            }
        }
        Err(none_left(skipped))
    }

    /// Opens every device of the machine, software adapters included, or else every one that was named.
    /// `ISOGPU_DEVICE` does not narrow this.
    pub fn open_all(&self) -> Result<Vec<Device>> {
        let found = match &self.named {
            Some(ids) => ids.iter().map(|&id| find(id)).collect::<Result<_>>()?,
            None => Survey::take().devices,
        };
        let wanted = found
            .iter()
            .filter(|info| info.is_hardware() || !self.hardware_only);
        wanted
            .map(|info| {
                self.open_found(info)
                    .map_err(|why| why.error.context(why.device))
            })
            .collect()
    }

    /// The devices to try, the best first. A backend's driver is loaded only when its turn comes.
    pub(super) fn candidates(
        &self,
    ) -> Result<Box<dyn Iterator<Item = Result<DeviceInfo, Skipped>>>> {
        let named = match (&self.named, setting("ISOGPU_DEVICE")) {
            (Some(ids), _) => ids.clone(),
            (None, Some(name)) => vec![
                name.parse()
                    .map_err(|error: Error| error.context("ISOGPU_DEVICE"))?,
            ],
            (None, None) => {
                return Ok(Box::new(
                    Backend::ALL
                        .into_iter()
                        .filter(|&backend| exists_here(backend))
                        .flat_map(automatic_choices),
                ));
            }
        };
        Ok(Box::new(named.into_iter().map(|id| {
            find(id).map_err(|error| Skipped::new(id, error))
        })))
    }

    pub(super) fn open_found(&self, real: &DeviceInfo) -> Result<Device, Skipped> {
        let device = self.open_with(real, || backend::open(real.id, self.cpu));
        device.map_err(|error| Skipped::new(real.id, error))
    }

    /// Applies the settings to the device that `real` describes and `open` opens.
    pub(crate) fn open_with(
        &self,
        real: &DeviceInfo,
        open: impl FnOnce() -> Result<Opened>,
    ) -> Result<Device> {
        if self.hardware_only && !real.is_hardware() {
            let message = format!("{} is not a hardware GPU", real.name);
            return Err(Error::new(ErrorKind::NoDevice, message));
        }
        let mut info = self
            .profile
            .as_ref()
            .map_or_else(|| real.clone(), |profile| profile.impose(real));
        if let Some(size) = self
            .cpu
            .subgroup_size
            .filter(|_| real.kind == DeviceKind::Cpu && info.limits.subgroup_size != [0, 0])
        {
            info.limits.subgroup_size = [size; 2];
        }
        let mode = Mode {
            portable_ops: self.portable_ops,
            checked_ops: self.checked_ops,
            blocking: (self.blocking)
                .unwrap_or_else(|| setting("ISOGPU_BLOCKING").is_some_and(|value| value != "0")),
            sanitizing: self.cpu.sanitize && real.kind == DeviceKind::Cpu,
        };
        let shared = Shared::new(info, open()?, mode, self.pool_cap)?;
        shared
            .pool
            .limit_memory(self.profile.as_ref().and_then(Profile::memory_bytes));
        shared.inject(self.faults);
        tracing::info!(device = %real.id, name = real.name, driver = real.driver, "opened a device");
        Ok(Device {
            shared: Arc::new(shared),
            caches: Arc::new(Caches::new(self.cache_folder.clone())),
            skipped: Arc::default(),
            strict_float: false,
        })
    }
}

impl Device {
    pub(super) fn having_skipped(self, skipped: Vec<Skipped>) -> Self {
        Self {
            skipped: skipped.into(),
            ..self
        }
    }
}

fn setting(variable: &str) -> Option<String> {
    let value = std::env::var_os(variable).filter(|value| !value.is_empty())?;
    Some(value.to_string_lossy().into_owned())
}

/// Nobody needs telling that Linux has no Metal.
fn exists_here(backend: Backend) -> bool {
    let is_apple = cfg!(target_vendor = "apple");
    match backend {
        Backend::Cuda | Backend::Vulkan => !is_apple,
        Backend::Metal => is_apple,
        Backend::Dx12 => cfg!(windows),
        Backend::Cpu => true,
    }
}

fn automatic_choices(backend: Backend) -> Vec<Result<DeviceInfo, Skipped>> {
    let unless_software = |info: DeviceInfo| match info.kind {
        DeviceKind::Software => {
            let why = format!(
                "{} is a software adapter, which is used only when named",
                info.name
            );
            Err(Skipped::new(info.id, Error::new(ErrorKind::NoDevice, why)))
        }
        _ => Ok(info),
    };
    match backend::list(backend) {
        Ok(devices) => devices.into_iter().map(unless_software).collect(),
        Err(error) => vec![Err(Skipped::new(backend, error))],
    }
}

fn find(id: DeviceId) -> Result<DeviceInfo> {
    let devices = backend::list(id.backend())?;
    let ids: Vec<String> = devices.iter().map(|info| info.id.to_string()).collect();
    let absent = || {
        Error::new(
            ErrorKind::NoDevice,
            format!("there is no such device, only {}", ids.join(", ")),
        )
    };
    devices
        .into_iter()
        .find(|info| info.id == id)
        .ok_or_else(absent)
}

/// The error when no candidate opened.
pub(super) fn none_left(mut skipped: Vec<Skipped>) -> Error {
    if let (1, Some(Skipped { device, error })) = (skipped.len(), skipped.last_mut()) {
        return error
            .clone()
            .context(&device)
            .with("device", device.as_str());
    }
    let reasons: Vec<String> = skipped.iter().map(Skipped::to_string).collect();
    let reasons = if reasons.is_empty() {
        "none was named".to_owned()
    } else {
        reasons.join("; ")
    };
    Error::new(
        ErrorKind::NoDevice,
        format!("no device could be opened: {reasons}"),
    )
}
