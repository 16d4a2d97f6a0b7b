//! Device names such as `cuda:0`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorKind};

/// A way of running work, in order of preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Backend {
    /// NVIDIA's driver.
    Cuda,
    /// Apple's Metal, through wgpu.
    Metal,
    /// Vulkan, through wgpu.
    Vulkan,
    /// Direct3D 12, through wgpu.
    Dx12,
    /// The host's own cores.
    Cpu,
}

impl Backend {
    pub(crate) const ALL: [Self; 5] =
        [Self::Cuda, Self::Metal, Self::Vulkan, Self::Dx12, Self::Cpu];

    /// The backend's name in a device id: `"cuda"`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cuda => "cuda",
            Self::Metal => "metal",
            Self::Vulkan => "vulkan",
            Self::Dx12 => "dx12",
            Self::Cpu => "cpu",
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The name of one device: `cuda:0`, `vulkan:1` or `cpu`. A bare `vulkan` parses as `vulkan:0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct DeviceId {
    backend: Backend,
    index: u32,
}

impl DeviceId {
    pub(crate) const CPU: Self = Self::new(Backend::Cpu, 0);

    pub(crate) const fn new(backend: Backend, index: u32) -> Self {
        Self { backend, index }
    }

    /// The backend that runs the device.
    pub fn backend(self) -> Backend {
        self.backend
    }

    /// The device's number within its backend. Hardware is numbered before software.
    pub fn index(self) -> u32 {
        self.index
    }
}

impl fmt::Display for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::CPU => f.pad("cpu"),
            Self { backend, index } => f.pad(&format!("{backend}:{index}")),
        }
    }
}

impl FromStr for DeviceId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let trimmed = text.trim();
        let (backend, index) = trimmed.split_once(':').unwrap_or((trimmed, "0"));
        let backend = Backend::ALL
            .into_iter()
            .find(|known| known.name().eq_ignore_ascii_case(backend));
        match (backend, index.parse()) {
            (Some(backend), Ok(index)) => Ok(Self { backend, index }),
            _ => Err(Error::new(
                ErrorKind::NoDevice,
                format!(
                    "`{text}` is not a device; names look like cuda:0, vulkan:0, metal:0, dx12:0 or cpu"
                ),
            )
            .with("device", text)),
        }
    }
}

impl TryFrom<String> for DeviceId {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl From<DeviceId> for String {
    fn from(id: DeviceId) -> Self {
        id.to_string()
    }
}
