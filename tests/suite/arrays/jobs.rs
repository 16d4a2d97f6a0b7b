//! Arrays in sequences, in strict mode, with the fallback and in a comparison of devices.

use isogpu::array::{Array, Random, idx};
use isogpu::{Agreement, DType, Device, DeviceBuilder, ErrorKind, Faults, Result};

use super::{each_checked_device, ramp};
use crate::common::{device_ids, each_device_with, skip};
use crate::sort::limits::cramped;

fn all_devices() -> DeviceBuilder {
    Device::builder().devices(device_ids().iter().copied())
}

fn replay(gpu: &Device, len: usize) -> Result<()> {
    let (x, rate) = (
        Array::zeros(gpu, &[len], DType::I32)?,
        Array::ones(gpu, &[], DType::I32)?,
    );
    let mut total = None;
    let step = gpu.record(|| {
        x.assign(x.flip(0)? + &rate)?;
        total = Some((x.sum(..)? * 2)?);
        Ok(())
    })?;
    let total = total.unwrap();
    step.run()?;
    let (after_one, first_total) = ((&x + 0)?, total.copy()?);
    rate.assign(10)?;
    (0..3).try_for_each(|_| step.run())?;
    assert_eq!(x.to_vec::<i32>()?, vec![31; len]);
    assert_eq!(after_one.to_vec::<i32>()?, vec![1; len]);
    let totals = Array::stack(&[first_total, total], 0)?;
    assert_eq!(totals.to_vec::<i64>()?, [2 * len as i64, 62 * len as i64]);
    Ok(())
}

#[test]
fn a_sequence_reads_and_writes_arrays_each_time_it_runs() {
    each_checked_device(|gpu| {
        replay(gpu, 5)?;
        let x = ramp(gpu, &[4])?;
        let error = gpu
            .record(|| x.get(idx![x.greater(1)?]).map(drop))
            .unwrap_err();
        assert!(error.message().contains("cannot wait"), "{error}");
        Ok(())
    });
    each_device_with(cramped, |gpu| replay(gpu, 25_000).unwrap());
}

/// Rounding shows in each of its results.
fn rough_work(gpu: &Device) -> Result<Vec<f32>> {
    let x = Random::new(gpu, 3)
        .uniform(&[40, 700], DType::F32)?
        .eval()?;
    let y = ((&x * &x)? + 0.1)?.log()?.eval()?;
    let product = x.matmul(&y.transpose())?;
    let parts = [
        y.sum(0)?,
        y.sum(..)?,
        y.cumulative_sum(1)?.get(idx![.., -1])?,
        product,
    ];
    let parts: Result<Vec<_>> = parts.iter().map(Array::flatten).collect();
    Array::concat(&parts?, 0)?.to_vec()
}

#[test]
fn strict_mode_gives_every_device_the_same_bits() {
    for devices in [all_devices(), cramped(all_devices())] {
        let agreement = Agreement::new().on(devices).allow_single_device();
        agreement.exact().assert_values(|gpu| {
            let strict = gpu.with_strict_float(true);
            let least = Array::from_slice(&strict, &[f32::from_bits(3)], &[])?;
            assert_eq!((least * 2)?.to_vec::<f32>()?[0].to_bits(), 6);
            rough_work(&strict)
        });
    }
}

#[test]
fn devices_agree_to_within_rounding() {
    Agreement::new()
        .on(all_devices())
        .allow_single_device()
        .assert_values(rough_work);
}

#[test]
fn a_job_falls_back() {
    if device_ids().len() < 2 {
        return skip("it needs two devices");
    }
    let faults = [
        (
            Faults::new().lose_device_at_launch(1),
            ErrorKind::DeviceLost,
        ),
        (Faults::new().fail_allocation(2), ErrorKind::OutOfMemory),
    ];
    for (faults, kind) in faults {
        let job = |gpu: &Device| {
            (ramp(gpu, &[30_000])? + 1)?
                .cumulative_max(0)?
                .max(..)?
                .to_vec::<f32>()
        };
        let outcome = cramped(all_devices()).faults(faults).run(job).unwrap();
        assert_eq!(
            (outcome.value, outcome.given_up[0].error.kind()),
            (vec![30_000.0], kind)
        );
    }
}
