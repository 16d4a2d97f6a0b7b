//! The built-in profiles.
//!
//! NVIDIA's devices are as CUDA describes them. The others are as wgpu 31 does, which is often less than the
//! hardware has: the figures are from each backend's `adapter.rs` in wgpu-hal, under the caps of `backend::wgpu`.

use super::Feature::{self, *};
use super::{Limits, Profile, ShaderCompiler};

const KIB: u32 = 1 << 10;
const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

/// wgpu's cap on a buffer on DX12, and on Linux for all but NVIDIA's driver.
const SIGNED_BYTES: u64 = 2 * GIB - 4;
/// What a 32-bit offset reaches.
const UNSIGNED_BYTES: u64 = 4 * GIB - 4;

/// The least that WebGPU allows.
const FLOOR: Limits = Limits {
    buffer_bytes: 256 * MIB,
    binding_bytes: 128 * MIB,
    uniform_bytes: 64 * KIB,
    immediate_bytes: 0,
    storage_buffers: 8,
    uniform_buffers: 12,
    buffers: None,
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

/// What any GPU in a laptop or a desktop has.
const LAPTOP: Limits = Limits {
    buffer_bytes: SIGNED_BYTES,
    binding_bytes: SIGNED_BYTES,
    immediate_bytes: 128,
    workgroup_bytes: 32 * KIB,
    workgroup_threads: 1024,
    workgroup_size: [1024, 1024, 64],
    ..FLOOR
};

/// What one block may ask for on `sm_86`, `sm_89` and `sm_120`.
const GEFORCE_SHARED_BYTES: u32 = 99 * KIB;

type Abilities = (&'static [Feature], Limits);

pub(super) fn profile(name: &str) -> Option<Profile> {
    let (features, limits): Abilities = match name {
        "jetson-nano" => cuda(3956, 32_768),
        "jetson-xavier-nx" => cuda(7764, 65_536),
        "jetson-orin-nano" => cuda(7623, 65_536),
        "gtx-1070" => geforce(8, 48 * KIB, 15, 2),
        "rtx-3080" => geforce(10, GEFORCE_SHARED_BYTES, 68, 5),
        "rtx-4090" => geforce(24, GEFORCE_SHARED_BYTES, 128, 72),
        "rtx-5090" => geforce(32, GEFORCE_SHARED_BYTES, 170, 96),
        "apple-m1" => (
            &[
                F16, Int16, Int64, AtomicF32, Subgroups, Immediates, Timestamps,
            ],
            Limits {
                buffer_bytes: 4 * GIB,
                binding_bytes: UNSIGNED_BYTES,
                immediate_bytes: 256,
                // wgpu keeps two of Metal's 31, for the immediates and for the arrays' lengths.
                storage_buffers: 29,
                uniform_buffers: 16,
                buffers: Some(29),
                workgroup_size: [1024; 3],
                subgroup_size: [4, 64],
                ..LAPTOP
            },
        ),
        "intel-uhd" => (
            &[F16, Int16, Int64, Subgroups, Immediates, Timestamps],
            Limits {
                binding_bytes: 128 * MIB,
                storage_buffers: 200,
                subgroup_size: [8, 32],
                ..LAPTOP
            },
        ),
        "rx-6800" => (
            &[
                F16,
                F64,
                Int16,
                Int64,
                AtomicInt64,
                Subgroups,
                Immediates,
                Timestamps,
            ],
            Limits {
                immediate_bytes: 256,
                storage_buffers: 256,
                uniform_buffers: 16,
                workgroup_bytes: 64 * KIB,
                workgroup_size: [1024; 3],
                subgroup_size: [32, 64],
                memory_bytes: Some(16 * GIB),
                ..LAPTOP
            },
        ),
        // With resource binding of tier 2.
        "dx12-fxc" => (
            &[Immediates, Timestamps],
            Limits {
                storage_buffers: 16,
                uniform_buffers: 14,
                ..LAPTOP
            },
        ),
        "raspberry-pi-5" => (
            &[Immediates, Timestamps],
            Limits {
                buffer_bytes: GIB,
                binding_bytes: GIB,
                immediate_bytes: 128,
                ..FLOOR
            },
        ),
        "webgpu" => (&[Timestamps], FLOOR),
        _ => return None,
    };
    Some(Profile {
        name: name.to_owned(),
        features: features.iter().copied().collect(),
        limits,
        compiler: (name == "dx12-fxc").then_some(ShaderCompiler::Fxc),
    })
}

fn cuda(memory_mib: u64, registers: u32) -> Abilities {
    let features = &[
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
        binding_bytes: UNSIGNED_BYTES.min(memory_mib * MIB),
        immediate_bytes: 4 * KIB,
        storage_buffers: 64,
        uniform_buffers: 16,
        workgroup_bytes: 48 * KIB,
        workgroups: [i32::MAX as u32, 65_535, 65_535],
        subgroup_size: [32, 32],
        memory_bytes: Some(memory_mib * MIB),
        workgroup_registers: Some(registers),
        ..LAPTOP
    };
    (features, limits)
}

fn geforce(memory_gib: u64, workgroup_bytes: u32, units: u32, cache_mib: u64) -> Abilities {
    let (features, common) = cuda(memory_gib << 10, 65_536);
    let limits = Limits {
        workgroup_bytes,
        compute_units: Some(units),
        cache_bytes: Some(cache_mib * MIB),
        ..common
    };
    (features, limits)
}
