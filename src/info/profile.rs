//! The limits and features of other devices, to impose on this one.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Deserialize;

use super::{DeviceInfo, Feature, Limits, ShaderCompiler, known};
use crate::error::{Error, ErrorKind, Result};

/// Far more than `isogpu devices --json` prints for any machine.
const MAX_FILE_BYTES: u64 = 1 << 20;

/// Another device's limits and features. Imposing it only ever takes away, and imitates no arithmetic.
///
/// ```
/// # use isogpu::{Device, Feature, Profile};
/// let gpu = Device::builder().like(Profile::load("apple-m1")?).open()?;
/// assert!(!gpu.info().has(Feature::F64));
/// # Ok::<(), isogpu::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, serde::Serialize, Deserialize)]
pub struct Profile {
    pub(super) name: String,
    pub(super) features: BTreeSet<Feature>,
    pub(super) limits: Limits,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) compiler: Option<ShaderCompiler>,
}

impl Profile {
    /// The names of the built-in profiles.
    pub const NAMES: &[&str] = &[
        "jetson-nano",
        "jetson-xavier-nx",
        "jetson-orin-nano",
        "apple-m1",
        "intel-uhd",
        "raspberry-pi-5",
        "webgpu",
        "gtx-1070",
        "rtx-3080",
        "rtx-4090",
        "rtx-5090",
        "rx-6800",
        "dx12-fxc",
    ];

    /// A built-in profile by name, or else the first device in a file that `isogpu devices --json` wrote.
    pub fn load(name_or_path: impl AsRef<Path>) -> Result<Self> {
        let path = name_or_path.as_ref();
        if let Some(profile) = path.to_str().and_then(known::profile) {
            return Ok(profile);
        }
        if !path.exists() {
            return Err(Error::invalid_argument(format!(
                "`{}` is neither a file nor a profile; the profiles are {}",
                path.display(),
                Self::NAMES.join(", ")
            )));
        }
        Self::from_file(path).map_err(|error| error.context(path.display()))
    }

    /// The name that output shows for this profile.
    pub fn name(&self) -> &str {
        &self.name
    }

    fn from_file(path: &Path) -> Result<Self> {
        use std::io::Read;

        #[derive(Deserialize)]
        struct Listing {
            devices: Vec<DeviceInfo>,
        }
        let invalid = |cause: &dyn std::fmt::Display| {
            Error::new(
                ErrorKind::InvalidFile,
                format!("not what `isogpu devices --json` writes: {cause}"),
            )
        };

        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes))
            .map_err(|error| Error::new(ErrorKind::Io, error.to_string()))?;
        // PowerShell's `>` writes UTF-16 with a byte-order mark.
        let (text, _, _) = encoding_rs::UTF_8.decode(&bytes);
        let listing: Listing = serde_json::from_str(&text).map_err(|error| invalid(&error))?;
        let first = listing.devices.first();
        first
            .map(Self::from)
            .ok_or_else(|| invalid(&"it lists no device"))
    }

    /// What is left of `real` when it may do only what this profile does.
    pub(crate) fn impose(&self, real: &DeviceInfo) -> DeviceInfo {
        fn least<T: Ord + Copy>(a: Option<T>, b: Option<T>) -> Option<T> {
            a.into_iter().chain(b).min()
        }
        let (own, other) = (&real.limits, &self.limits);
        let each = |a: [u32; 3], b: [u32; 3]| std::array::from_fn(|axis| a[axis].min(b[axis]));
        let mut features = &real.features & &self.features;
        // Every device has it, though older files list it only for some.
        features.extend(real.features.get(&Feature::StrictFloat));
        let limits = Limits {
            buffer_bytes: own.buffer_bytes.min(other.buffer_bytes),
            binding_bytes: own.binding_bytes.min(other.binding_bytes),
            uniform_bytes: own.uniform_bytes.min(other.uniform_bytes),
            immediate_bytes: own.immediate_bytes.min(other.immediate_bytes),
            storage_buffers: own.storage_buffers.min(other.storage_buffers),
            uniform_buffers: own.uniform_buffers.min(other.uniform_buffers),
            buffers: least(own.buffers, other.buffers),
            workgroup_bytes: own.workgroup_bytes.min(other.workgroup_bytes),
            workgroup_threads: own.workgroup_threads.min(other.workgroup_threads),
            workgroup_size: each(own.workgroup_size, other.workgroup_size),
            workgroups: each(own.workgroups, other.workgroups),
            // Kernels really run at the device's own subgroup size.
            subgroup_size: match features.contains(&Feature::Subgroups) {
                true => own.subgroup_size,
                false => [0, 0],
            },
            memory_bytes: least(own.memory_bytes, other.memory_bytes),
            workgroup_registers: least(own.workgroup_registers, other.workgroup_registers),
            compute_units: own.compute_units,
            cache_bytes: own.cache_bytes,
        };
        DeviceInfo {
            features,
            limits,
            // So that built-in operations take the forms that they have for FXC.
            compiler: (self.compiler.filter(|&it| it == ShaderCompiler::Fxc)).or(real.compiler),
            like: Some(self.name.clone()),
            ..real.clone()
        }
    }

    /// `real` with all of this profile's figures, even those that are beyond it, for tests of the planners.
    #[cfg(test)]
    pub(crate) fn replace(&self, real: &DeviceInfo) -> DeviceInfo {
        DeviceInfo {
            features: self.features.clone(),
            limits: self.limits.clone(),
            ..self.impose(real)
        }
    }

    /// The memory that the imitated device has in all, which the imitation must then refuse to exceed.
    pub(crate) fn memory_bytes(&self) -> Option<u64> {
        self.limits.memory_bytes
    }
}

impl From<&DeviceInfo> for Profile {
    fn from(info: &DeviceInfo) -> Self {
        Self {
            name: info.name.clone(),
            features: info.features.clone(),
            limits: info.limits.clone(),
            compiler: info.compiler,
        }
    }
}
