//! What each CUDA device is and allows.

use std::ffi::CStr;

use cudarc::driver::sys::CUdevice;
use cudarc::driver::sys::CUdevice_attribute::{self, *};

use super::api::{Api, Status};
use crate::backend::unavailable;
use crate::error::Result;
use crate::info::{Backend, DeviceId, DeviceInfo, DeviceKind, Feature, Limits};

/// The oldest architecture that our PTX targets.
const OLDEST_SM: u32 = 50;

pub(in crate::backend) fn list() -> Result<Vec<DeviceInfo>> {
    let api = Api::get()?;
    let mut count = 0;
    // SAFETY: the pointer is to a local.
    answered(api, unsafe { (api.device_count)(&mut count) })?;
    if count <= 0 {
        return Err(unavailable("the NVIDIA driver sees no GPU"));
    }
    (0..count as u32)
        .map(|index| Card::new(api, index)?.info(index))
        .collect()
}

pub(super) fn answered(api: &Api, status: Status) -> Result<()> {
    match status {
        Status::SUCCESS => Ok(()),
        _ => Err(unavailable("the NVIDIA driver failed").with_detail(api.describe(status))),
    }
}

pub(super) struct Card {
    api: &'static Api,
    pub handle: CUdevice,
}

impl Card {
    pub fn new(api: &'static Api, index: u32) -> Result<Self> {
        let mut handle = 0;
        // SAFETY: the pointer is to a local.
        answered(api, unsafe { (api.device_get)(&mut handle, index as i32) })?;
        Ok(Self { api, handle })
    }

    fn attribute(&self, attribute: CUdevice_attribute) -> Result<u32> {
        let mut value = 0;
        // SAFETY: the pointer is to a local.
        let status = unsafe { (self.api.device_attribute)(&mut value, attribute, self.handle) };
        answered(self.api, status).map(|()| value.max(0) as u32)
    }

    /// The compute capability as one number: 90 for 9.0.
    fn sm(&self) -> Result<u32> {
        Ok(
            self.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)? * 10
                + self.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        )
    }

    pub fn supported_sm(&self) -> Result<u32> {
        match self.sm()? {
            sm if sm >= OLDEST_SM => Ok(sm),
            sm => Err(unavailable(format!(
                "the GPU is sm_{sm}, and isogpu needs sm_{OLDEST_SM} or later"
            ))),
        }
    }

    pub fn driver_version(&self) -> Result<u32> {
        let mut version = 0;
        // SAFETY: the pointer is to a local.
        let status = unsafe { (self.api.driver_version)(&mut version) };
        answered(self.api, status).map(|()| version.max(0) as u32)
    }

    /// A Tegra before Xavier is not coherent with the processor's cache, so pinned memory goes round that.
    pub fn has_uncached_pinned_memory(&self) -> Result<bool> {
        Ok(self.attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED)? != 0 && self.sm()? < 72)
    }

    pub fn has_unified_addressing(&self) -> Result<bool> {
        Ok(self.attribute(CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING)? != 0)
    }

    pub fn workgroup_registers(&self) -> Result<u32> {
        self.attribute(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK)
    }

    pub fn multiprocessors(&self) -> Result<u32> {
        self.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
    }

    fn info(&self, index: u32) -> Result<DeviceInfo> {
        use Feature::*;

        let api = self.api;
        let (mut name, mut memory, version) = ([0u8; 256], 0, self.driver_version()?);
        // SAFETY: the pointers are to locals, and the name's length leaves its last zero alone.
        unsafe {
            answered(
                api,
                (api.device_name)(name.as_mut_ptr().cast(), 255, self.handle),
            )?;
            answered(api, (api.device_memory)(&mut memory, self.handle))?;
        }
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default();
        let memory = memory as u64;
        let plain_shared = self.attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?;
        let opt_in_shared = self.attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
        Ok(DeviceInfo {
            id: DeviceId::new(Backend::Cuda, index),
            name: name.to_string_lossy().into_owned(),
            driver: format!(
                "CUDA {}.{}, sm_{}",
                version / 1000,
                version % 1000 / 10,
                self.sm()?
            ),
            kind: match self.attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED)? {
                0 => DeviceKind::Discrete,
                _ => DeviceKind::Integrated,
            },
            features: [
                F16,
                F64,
                Int16,
                Int64,
                AtomicInt64,
                AtomicF32,
                Subgroups,
                Immediates,
                StrictFloat,
                ForwardProgress,
                Timestamps,
            ]
            .into(),
            limits: Limits {
                buffer_bytes: memory,
                binding_bytes: memory.min((1 << 32) - 4),
                uniform_bytes: 64 << 10,
                immediate_bytes: 4 << 10,
                // These two keep a kernel's parameters within the driver's 4 KiB.
                storage_buffers: 64,
                uniform_buffers: 16,
                buffers: None,
                workgroup_bytes: plain_shared.max(opt_in_shared.unwrap_or(0)),
                workgroup_threads: self.attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
                workgroup_size: [
                    self.attribute(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X)?,
                    self.attribute(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y)?,
                    self.attribute(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)?,
                ],
                workgroups: [
                    self.attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
                    self.attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y)?,
                    self.attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)?,
                ],
                subgroup_size: [32, 32],
                memory_bytes: Some(memory),
                workgroup_registers: Some(self.workgroup_registers()?),
                compute_units: Some(self.multiprocessors()?),
                cache_bytes: Some(self.attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?.into()),
            },
            compiler: None,
            like: None,
        })
    }
}
