//! The limits and features of other devices, to impose on this one.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Deserialize;

use super::{DeviceInfo, Feature, Limits};
use crate::error::{Error, ErrorKind, Result};

const KIB: u32 = 1 << 10;
const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

/// Far more than `isogpu devices --json` prints for any machine.
const MAX_FILE_BYTES: u64 = MIB;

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
    name: String,
    features: BTreeSet<Feature>,
    limits: Limits,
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
    ];

    /// A built-in profile by name, or else the first device in a file that `isogpu devices --json` wrote.
    pub fn load(name_or_path: impl AsRef<Path>) -> Result<Self> {
        let path = name_or_path.as_ref();
        if let Some(profile) = path.to_str().and_then(Self::built_in) {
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

    fn built_in(name: &str) -> Option<Self> {
        use Feature::*;

        let floor = Limits {
            buffer_bytes: 256 * MIB,
            binding_bytes: 128 * MIB,
            uniform_bytes: 64 * KIB,
            immediate_bytes: 0,
            storage_buffers: 8,
            uniform_buffers: 12,
            workgroup_bytes: 16 * KIB,
            workgroup_threads: 256,
            workgroup_size: [256, 256, 64],
            workgroups: [65_535; 3],
            subgroup_size: [0, 0],
            memory_bytes: None,
            workgroup_registers: None,
            compute_units: None,
            cache_bytes: None,
        };
        let laptop = Limits {
            buffer_bytes: 4 * GIB,
            immediate_bytes: 128,
            workgroup_bytes: 32 * KIB,
            workgroup_threads: 1024,
            workgroup_size: [1024, 1024, 64],
            subgroup_size: [32, 32],
            ..floor.clone()
        };
        let jetson = |memory_mib: u64, registers| {
            let features = vec![
                F16,
                F64,
                Int16,
                Int64,
                AtomicInt64,
                AtomicF32,
                Subgroups,
                Immediates,
                ForwardProgress,
                Timestamps,
            ];
            let limits = Limits {
                buffer_bytes: memory_mib * MIB,
                binding_bytes: (4 * GIB - 4).min(memory_mib * MIB),
                storage_buffers: 64,
                workgroup_bytes: 48 * KIB,
                workgroups: [i32::MAX as u32, 65_535, 65_535],
                memory_bytes: Some(memory_mib * MIB),
                workgroup_registers: Some(registers),
                ..laptop.clone()
            };
            (features, limits)
        };

        let (features, limits) = match name {
            "jetson-nano" => jetson(3956, 32_768),
            "jetson-xavier-nx" => jetson(7764, 65_536),
            "jetson-orin-nano" => jetson(7623, 65_536),
            "apple-m1" => (
                vec![F16, Int16, Int64, Subgroups, Immediates, Timestamps],
                Limits {
                    binding_bytes: 4 * GIB - 4,
                    storage_buffers: 31,
                    ..laptop
                },
            ),
            "intel-uhd" => (
                vec![F16, F64, Int16, Int64, Subgroups, Immediates, Timestamps],
                Limits {
                    storage_buffers: 200,
                    subgroup_size: [8, 32],
                    ..laptop
                },
            ),
            "raspberry-pi-5" => (
                vec![Immediates, Timestamps],
                Limits {
                    buffer_bytes: GIB,
                    binding_bytes: GIB,
                    immediate_bytes: 128,
                    ..floor
                },
            ),
            "webgpu" => (vec![Timestamps], floor),
            _ => return None,
        };
        Some(Self {
            name: name.to_owned(),
            features: features.into_iter().collect(),
            limits,
        })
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
            like: Some(self.name.clone()),
            ..real.clone()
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
        }
    }
}
