//! The generated kernels, in the languages of the devices that are not here.

use isogpu::array::{Random, idx};
use isogpu::{DType, Device, Language, Profile, Result};
use rayon::prelude::*;

use super::ramp;
use crate::common::{device_ids, skip};
use crate::portability::{complaint, has_checker};

/// Each kind of kernel, and each file of the library.
fn build(gpu: &Device) -> Result<()> {
    let x = ramp(gpu, &[1024, 128])?;
    let bytes = Random::new(gpu, 0)
        .integers(0..=9, x.shape(), DType::U8)?
        .eval()?;
    let places = bytes.get(idx![0])?;
    x.complex(1)?.tanh()?.log()?.eval()?;
    x.pow(&x)?.remainder(3)?.astype(DType::F16)?.eval()?;
    bytes.astype(DType::I64)?.floor_divide(3)?.sum(0)?;
    x.argmax(1)?;
    x.cumulative_sum(0)?;
    bytes.get(idx![bytes.greater(4)?])?;
    bytes.put(&places, bytes.take(&places, 0), 0)?;
    x.histogram(4, 0.0..=1.0)?;
    gpu.record(|| x.matmul(&x.transpose()).map(drop)).map(drop)
}

#[test]
fn kernels_are_valid_in_every_language() {
    let Some(&id) = device_ids()
        .iter()
        .find(|id| id.backend() != isogpu::Backend::Cpu)
    else {
        return skip("it needs a device that plans as a GPU does");
    };
    let gpu = Device::builder()
        .device(id)
        .like(Profile::load("webgpu").unwrap());
    let gpu = gpu.open().unwrap();
    gpu.keep_kernels();
    build(&gpu).unwrap();
    let kernels = gpu.built_kernels();
    crate::compilers::save_built_in(&kernels);
    for language in [
        Language::Ptx,
        Language::Spirv,
        Language::Msl,
        Language::Hlsl,
    ] {
        let is_checked = has_checker(language);
        let complaints = kernels.par_iter().filter_map(|kernel| {
            let complaint = match kernel.translate(language, 53) {
                Ok(code) => is_checked.then(|| complaint(language, &code)).flatten()?,
                Err(error) => error.to_string(),
            };
            Some(format!("{kernel:?} as {language}: {complaint}\n"))
        });
        let complaints: String = complaints.collect();
        assert!(complaints.is_empty(), "{complaints}");
    }
}
