//! Scans, and reductions to the host.

use super::measure::{device_ms, host_ms, random, verify};
use super::{Row, Timing};
use crate::{Device, Number, Reduction, Result};

const LENGTHS: [usize; 3] = [1_000_000, 3840 * 2160, 100_000_000];

pub(super) fn rows() -> Vec<Row> {
    let of_len = |len| {
        [
            Row::new(format!("scan/u32/{len}"), move |gpu| {
                scan(gpu, len, |it| it as u32)
            }),
            Row::new(format!("scan/f32/{len}"), move |gpu| {
                scan(gpu, len, |it| it as f32)
            }),
            Row::new(format!("scan/f64/{len}"), move |gpu| {
                scan(gpu, len, f64::from)
            }),
            Row::new(format!("reduce/u32/{len}"), move |gpu| {
                reduce(gpu, len, |it| it as u32)
            }),
            Row::new(format!("reduce/f32/{len}"), move |gpu| {
                reduce(gpu, len, |it| it as f32)
            }),
        ]
    };
    LENGTHS.into_iter().flat_map(of_len).collect()
}

/// A random walk, whose sums are small whole numbers, so that floats add exactly in any order.
fn steps(len: usize) -> Vec<i32> {
    random(len, 1, |bits| (bits % 15) as i32 - 7)
}

fn scan<T: Number + PartialEq>(gpu: &Device, len: usize, of: fn(i32) -> T) -> Result<Timing> {
    let steps = steps(len);
    let given = gpu.upload(&Vec::from_iter(steps.iter().map(|&it| of(it))))?;
    let mut numbers = gpu.alloc(len)?;
    let ms = device_ms(
        gpu,
        &mut numbers,
        |it| it.copy_from(&given),
        |it| gpu.scan(it, Reduction::Sum),
    )?;
    let sums = steps.iter().scan(0, |sum, step| {
        *sum += step;
        Some(of(*sum))
    });
    verify(numbers.download()?.into_iter().eq(sums), "a sum is another")?;
    Ok(Timing::ms(ms))
}

fn reduce<T: Number + PartialEq>(gpu: &Device, len: usize, of: fn(i32) -> T) -> Result<Timing> {
    let steps = steps(len);
    let numbers = gpu.upload(&Vec::from_iter(steps.iter().map(|&it| of(it))))?;
    let (expected, rounds) = (
        of(steps.iter().sum()),
        if gpu.info().is_hardware() { 100 } else { 3 },
    );
    let round = |_| {
        verify(
            gpu.reduce(&numbers, Reduction::Sum)? == expected,
            "the sum is another",
        )
    };
    host_ms(gpu, 3, rounds, round).map(Timing::ms)
}
