//! Finds wgpu's adapters, and says what each is and allows.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use wgpu::Features;

use super::direct3d;
use crate::backend::unavailable;
use crate::error::Result;
use crate::info::{Backend, DeviceId, DeviceInfo, DeviceKind, Feature, Limits};

pub(super) const NVIDIA: u32 = 0x10de;

/// Together these keep one launch's uniforms within a batch's arena.
pub(super) const MAX_UNIFORM_BYTES: u32 = 64 << 10;
pub(super) const MAX_UNIFORMS: u32 = 16;

const FEATURES: [(Feature, Features); 9] = [
    (Feature::F16, Features::SHADER_F16),
    (Feature::F64, Features::SHADER_F64),
    (Feature::Int16, Features::SHADER_I16),
    (Feature::Int64, Features::SHADER_INT64),
    (Feature::AtomicInt64, Features::SHADER_INT64_ATOMIC_ALL_OPS),
    (Feature::AtomicF32, Features::SHADER_FLOAT32_ATOMIC),
    (Feature::Subgroups, Features::SUBGROUP),
    (Feature::Immediates, Features::IMMEDIATES),
    (Feature::Timestamps, Features::TIMESTAMP_QUERY),
];

/// All that `adapter` has of what a compute kernel can use.
pub(crate) fn wanted_features(adapter: &wgpu::Adapter) -> Features {
    let extras = Features::SUBGROUP_BARRIER
        | Features::SHADER_INT64_ATOMIC_MIN_MAX
        | Features::MEMORY_DECORATION_COHERENT
        | Features::MEMORY_DECORATION_VOLATILE;
    FEATURES
        .iter()
        .fold(extras, |all, &(_, feature)| all | feature)
        & adapter.features()
}

/// A backend's adapters, hardware first. They are found once, so that their numbers never change.
pub(super) fn adapters(backend: Backend) -> Result<&'static [wgpu::Adapter]> {
    static FOUND: [OnceLock<Result<Vec<wgpu::Adapter>>>; 3] = [const { OnceLock::new() }; 3];
    let (found, backends, name) = match backend {
        Backend::Metal => (&FOUND[0], wgpu::Backends::METAL, "Metal"),
        Backend::Dx12 => (&FOUND[1], wgpu::Backends::DX12, "Direct3D 12"),
        _ => (&FOUND[2], wgpu::Backends::VULKAN, "Vulkan"),
    };
    if !wgpu::Instance::enabled_backend_features().contains(backends) {
        return Err(unavailable(format!("this operating system has no {name}")));
    }
    let adapters = found.get_or_init(|| {
        let mut adapters = match backend {
            Backend::Dx12 => direct3d::adapters()?,
            _ => enumerate(backends, Default::default()),
        };
        adapters.sort_by_key(|adapter| kind(&adapter.get_info()) as u8);
        match adapters.is_empty() {
            true => Err(unavailable(format!(
                "no {name} driver is installed, or none has a GPU"
            ))),
            false => Ok(adapters),
        }
    });
    adapters.as_deref().map_err(Clone::clone)
}

/// The adapters that can compute.
pub(super) fn enumerate(
    backends: wgpu::Backends,
    backend_options: wgpu::BackendOptions,
) -> Vec<wgpu::Adapter> {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        backends,
        backend_options,
        flags: wgpu::InstanceFlags::empty().with_env(),
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let mut adapters = pollster::block_on(instance.enumerate_adapters(backends));
    adapters.retain(|adapter| {
        let abilities = adapter.get_downlevel_capabilities().flags;
        abilities.contains(wgpu::DownlevelFlags::COMPUTE_SHADERS)
    });
    adapters
}

pub(in crate::backend) fn list(backend: Backend) -> Result<Vec<DeviceInfo>> {
    let numbered = (0..).zip(adapters(backend)?);
    Ok(numbered
        .map(|(index, it)| {
            info(
                DeviceId::new(backend, index),
                it,
                it.features(),
                &it.limits(),
            )
        })
        .collect())
}

fn kind(about: &wgpu::AdapterInfo) -> DeviceKind {
    match about.device_type {
        // Wine's DX12 does not say that it runs on lavapipe.
        _ if about.name.starts_with("llvmpipe") => DeviceKind::Software,
        wgpu::DeviceType::DiscreteGpu => DeviceKind::Discrete,
        wgpu::DeviceType::Cpu => DeviceKind::Software,
        _ => DeviceKind::Integrated,
    }
}

/// No graphics API tells a cache's size, so this goes by the PCI ids of the families that are known for large ones.
pub(super) fn least_cache_bytes(about: &wgpu::AdapterInfo) -> Option<u64> {
    match (about.vendor, about.device) {
        // GH100.
        (NVIDIA, 0x2300..0x2380) => Some(50 << 20),
        // AD102 to AD104.
        (NVIDIA, 0x2680..0x2800) => Some(32 << 20),
        _ => None,
    }
}

/// A device on `adapter` that has the features `enabled`.
pub(super) fn info(
    id: DeviceId,
    adapter: &wgpu::Adapter,
    mut enabled: Features,
    limits: &wgpu::Limits,
) -> DeviceInfo {
    let about = adapter.get_info();
    if (adapter.features() - enabled).contains(Features::SUBGROUP_BARRIER) {
        // Kernels with subgroup operations may have their barrier too.
        enabled.remove(Features::SUBGROUP);
    }
    let mut features: BTreeSet<Feature> = (FEATURES.iter())
        .filter(|&&(_, flag)| enabled.contains(flag))
        .map(|&(feature, _)| feature)
        .collect();
    features.insert(Feature::StrictFloat);
    if id.backend() == Backend::Vulkan && about.vendor == NVIDIA {
        features.insert(Feature::ForwardProgress);
    }
    let buffer_bytes = limits.max_buffer_size & !3;
    let memory_bytes = device_memory(adapter);
    DeviceInfo {
        id,
        driver: format!("{} {}", about.driver, about.driver_info)
            .trim()
            .to_owned(),
        compiler: direct3d::compiler(adapter),
        kind: kind(&about),
        limits: Limits {
            buffer_bytes: match (kind(&about), memory_bytes) {
                (DeviceKind::Discrete, Some(memory)) => buffer_bytes.min(memory),
                _ => buffer_bytes,
            },
            binding_bytes: limits
                .max_storage_buffer_binding_size
                .min(buffer_bytes)
                .min(u32::MAX.into())
                & !3,
            uniform_bytes: limits
                .max_uniform_buffer_binding_size
                .min(MAX_UNIFORM_BYTES.into()) as u32,
            immediate_bytes: limits.max_immediate_size,
            storage_buffers: limits.max_storage_buffers_per_shader_stage.min(256),
            uniform_buffers: limits
                .max_uniform_buffers_per_shader_stage
                .min(MAX_UNIFORMS),
            buffers: Some(limits.max_buffers_and_acceleration_structures_per_shader_stage)
                .filter(|&most| most < u32::MAX),
            workgroup_bytes: limits.max_compute_workgroup_storage_size,
            workgroup_threads: limits.max_compute_invocations_per_workgroup,
            workgroup_size: [
                limits.max_compute_workgroup_size_x,
                limits.max_compute_workgroup_size_y,
                limits.max_compute_workgroup_size_z,
            ],
            workgroups: [limits.max_compute_workgroups_per_dimension; 3],
            subgroup_size: match features.contains(&Feature::Subgroups) {
                true => [about.subgroup_min_size, about.subgroup_max_size],
                false => [0, 0],
            },
            memory_bytes,
            workgroup_registers: None,
            compute_units: None,
            cache_bytes: None,
        },
        name: about.name,
        features,
        like: None,
    }
}

/// The largest heap on the device. wgpu does not tell, so this asks Vulkan.
#[cfg(any(windows, target_os = "linux", target_os = "android"))]
fn device_memory(adapter: &wgpu::Adapter) -> Option<u64> {
    const DEVICE_LOCAL: u32 = 1;
    // SAFETY: the query changes nothing, and the guard keeps the instance and the adapter alive.
    let memory = unsafe {
        let vulkan = adapter.as_hal::<wgpu::hal::api::Vulkan>()?;
        let instance = vulkan.shared_instance().raw_instance();
        instance.get_physical_device_memory_properties(vulkan.raw_physical_device())
    };
    let heaps = memory.memory_heaps_as_slice().iter();
    heaps
        .filter(|heap| heap.flags.as_raw() & DEVICE_LOCAL != 0)
        .map(|heap| heap.size)
        .max()
}

#[cfg(not(any(windows, target_os = "linux", target_os = "android")))]
fn device_memory(_: &wgpu::Adapter) -> Option<u64> {
    None
}
