//! Runs a kernel over one buffer of words.

use isogpu::{Device, Feature, Result};

use crate::common::skip;
use crate::ptx::each_device_and_ptxas;

/// Launches `source`, whose only binding is `data`, and returns what that then holds.
pub fn try_run(gpu: &Device, source: &str, workgroups: u32, data: &[u32]) -> Result<Vec<u32>> {
    let kernel = gpu.kernel(source, "main")?;
    let mut data = gpu.upload(data)?;
    let call = kernel.call().bind_mut("data", &mut data);
    call.workgroups(workgroups).launch()?;
    data.download()
}

#[track_caller]
pub fn run(gpu: &Device, source: &str, workgroups: u32, data: &[u32]) -> Vec<u32> {
    try_run(gpu, source, workgroups, data).unwrap()
}

pub fn each_device_that_has(features: &[Feature], mut body: impl FnMut(&Device)) {
    each_device_and_ptxas(
        |gpu| match features.iter().find(|&&feature| !gpu.info().has(feature)) {
            Some(feature) => skip(format_args!("{} lacks {feature}", gpu.info().id)),
            None => body(gpu),
        },
    );
}

/// Words with no pattern.
pub fn scrambled(count: usize) -> Vec<u32> {
    let words = (1..=count as u32).map(|at| at.wrapping_mul(0x9e37_79b9));
    words
        .map(|word| (word ^ word >> 15).wrapping_mul(0x85eb_ca6b) >> 1)
        .collect()
}
