//! A device's identity, features and limits.

mod id;
mod known;
mod profile;

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

pub use id::{Backend, DeviceId};
pub use profile::Profile;

/// What a device is, and what it can do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The name that opens it, such as `cuda:0`.
    pub id: DeviceId,
    /// The maker's name for it.
    pub name: String,
    /// The driver and its version.
    pub driver: String,
    /// What compiles its kernels, where that is not the driver's own choice: on DX12.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compiler: Option<ShaderCompiler>,
    /// Whether it is a GPU, and where its memory is.
    pub kind: DeviceKind,
    /// The optional abilities that it has.
    pub features: BTreeSet<Feature>,
    /// The sizes that it allows.
    pub limits: Limits,
    /// The profile whose limits and features it imitates. Its arithmetic stays its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub like: Option<String>,
}

impl DeviceInfo {
    /// Whether the device has `feature`.
    pub fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    /// Whether the device is a real GPU.
    pub fn is_hardware(&self) -> bool {
        matches!(self.kind, DeviceKind::Discrete | DeviceKind::Integrated)
    }

    /// Whether kernels have to be small to compile in good time. FXC's time grows with the accesses to
    /// workgroup memory that are written out, times the size of that memory.
    pub(crate) fn needs_small_kernels(&self) -> bool {
        self.compiler == Some(ShaderCompiler::Fxc)
    }
}

/// One of Microsoft's compilers of HLSL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ShaderCompiler {
    /// The old one, which comes with Windows. It is slow, and has no subgroups, `f16` or 64-bit integers.
    Fxc,
    /// The current one, in `dxcompiler.dll`.
    Dxc,
}

impl fmt::Display for ShaderCompiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Fxc => "FXC",
            Self::Dxc => "DXC",
        })
    }
}

/// The sort of processor behind a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum DeviceKind {
    /// A GPU with memory of its own.
    Discrete,
    /// A GPU that shares the host's memory.
    Integrated,
    /// A GPU driver that runs on the CPU, such as lavapipe or WARP.
    Software,
    /// isogpu's own CPU backend.
    Cpu,
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Discrete => "discrete GPU",
            Self::Integrated => "integrated GPU",
            Self::Software => "software",
            Self::Cpu => "CPU",
        })
    }
}

/// An ability that only some devices have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Feature {
    /// `f16` in kernels.
    F16,
    /// `f64` in kernels and transforms.
    F64,
    /// `i16` and `u16` in kernels.
    Int16,
    /// `i64` and `u64` in kernels.
    Int64,
    /// `atomic<i64>` and `atomic<u64>`.
    AtomicInt64,
    /// `atomic<f32>`.
    AtomicF32,
    /// Subgroup operations.
    Subgroups,
    /// `var<immediate>`.
    Immediates,
    /// Strict float mode. Every device has it.
    StrictFloat,
    /// A workgroup that has started keeps running while another waits for it.
    ForwardProgress,
    /// The device has a clock of its own for timing work.
    Timestamps,
}

impl Feature {
    /// The feature's stable name: `"f64"`.
    pub fn name(self) -> &'static str {
        match self {
            Self::F16 => "f16",
            Self::F64 => "f64",
            Self::Int16 => "int16",
            Self::Int64 => "int64",
            Self::AtomicInt64 => "atomic-int64",
            Self::AtomicF32 => "atomic-f32",
            Self::Subgroups => "subgroups",
            Self::Immediates => "immediates",
            Self::StrictFloat => "strict-float",
            Self::ForwardProgress => "forward-progress",
            Self::Timestamps => "timestamps",
        }
    }
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The largest sizes that a device allows, and a few that tuning needs.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Limits {
    /// Bytes in one buffer.
    pub buffer_bytes: u64,
    /// Bytes of a buffer that one storage binding covers.
    pub binding_bytes: u64,
    /// Bytes in one uniform.
    pub uniform_bytes: u32,
    /// Bytes in a kernel's `var<immediate>`.
    pub immediate_bytes: u32,
    /// Storage bindings in one kernel.
    pub storage_buffers: u32,
    /// Uniform bindings in one kernel.
    pub uniform_buffers: u32,
    /// Storage and uniform bindings together in one kernel, where they share a limit, as on Metal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub buffers: Option<u32>,
    /// Bytes of workgroup memory in one kernel.
    pub workgroup_bytes: u32,
    /// Threads in one workgroup.
    pub workgroup_threads: u32,
    /// Threads along each dimension of a workgroup.
    pub workgroup_size: [u32; 3],
    /// Workgroups along each dimension of one launch by the driver. Larger launches are split.
    pub workgroups: [u32; 3],
    /// The fewest and the most threads in a subgroup; zeros without [`Feature::Subgroups`].
    pub subgroup_size: [u32; 2],
    /// The device's memory in all, where the driver tells.
    pub memory_bytes: Option<u64>,
    /// Registers that the threads of one workgroup share, where the driver tells.
    pub workgroup_registers: Option<u32>,
    /// Multiprocessors or cores, where the driver tells.
    pub compute_units: Option<u32>,
    /// Bytes of last-level cache, where the driver tells.
    pub cache_bytes: Option<u64>,
}
