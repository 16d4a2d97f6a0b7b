//! The two clocks, and the data, that every row uses. `benches/baseline.cu` measures in the same way.

use std::time::Instant;

use rayon::prelude::*;

use crate::device::Device;
use crate::error::{Error, Result};

const WARM_UPS: usize = 3;
const REPEATS: usize = 15;

/// The median time of `work` on the device's clock. `prepare` is queued before each run, untimed.
pub(super) fn device_ms<S>(
    gpu: &Device,
    state: &mut S,
    mut prepare: impl FnMut(&mut S) -> Result<()>,
    mut work: impl FnMut(&mut S) -> Result<()>,
) -> Result<f64> {
    // A run on the CPU can take seconds.
    let (warm_ups, repeats) = if gpu.info().is_hardware() {
        (WARM_UPS, REPEATS)
    } else {
        (1, 5)
    };
    let mut times = Vec::new();
    for _ in 0..warm_ups + repeats {
        prepare(state)?;
        times.push(gpu.time(|| work(state))?);
    }
    times[warm_ups..].sort_unstable();
    Ok(times[warm_ups + repeats / 2].as_secs_f64() * 1e3)
}

/// The mean time of `work` on the host's clock, with one sync at the end. `work` is given the run's number.
pub(super) fn host_ms(
    gpu: &Device,
    warm_ups: usize,
    repeats: usize,
    mut work: impl FnMut(usize) -> Result<()>,
) -> Result<f64> {
    (0..warm_ups).try_for_each(&mut work)?;
    gpu.sync()?;
    let start = Instant::now();
    (0..repeats).try_for_each(&mut work)?;
    gpu.sync()?;
    Ok(start.elapsed().as_secs_f64() * 1e3 / repeats as f64)
}

/// `len` elements, each made from 64 random bits.
pub(super) fn random<T: Send>(
    len: usize,
    seed: u64,
    from_bits: impl Fn(u64) -> T + Sync,
) -> Vec<T> {
    (0..len)
        .into_par_iter()
        .map(|index| from_bits(split_mix(seed, index as u64)))
        .collect()
}

fn split_mix(seed: u64, index: u64) -> u64 {
    let mut bits = (seed << 40)
        .wrapping_add(index + 1)
        .wrapping_mul(0x9E37_79B9_7F4A_7C15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    bits ^ bits >> 31
}

/// A wrong result has no time.
pub(super) fn verify(is_right: bool, otherwise: impl std::fmt::Display) -> Result<()> {
    match is_right {
        true => Ok(()),
        false => Err(Error::internal(format!("the result is wrong: {otherwise}"))),
    }
}
