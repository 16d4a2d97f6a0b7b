//! The sort's rows.

use std::time::Instant;

use rayon::prelude::*;

use super::measure::{device_ms, random, verify};
use super::{Row, Timing};
use crate::device::{Buffer, Device};
use crate::error::Result;
use crate::info::{Backend, Profile};
use crate::ops::sort::Number;

const KEYS_SEED: u64 = 1;

/// How the keys lie before the sort.
#[derive(Clone, Copy)]
enum Input {
    Random,
    Sorted,
    Reversed,
    /// Drawn from this many random values.
    Values(u64),
}

trait Key: Number {
    fn from_bits(bits: u64) -> Self;
    /// Its place in the order.
    fn rank(self) -> u64;
}

impl Key for u32 {
    fn from_bits(bits: u64) -> Self {
        bits as u32
    }

    fn rank(self) -> u64 {
        self.into()
    }
}

impl Key for u64 {
    fn from_bits(bits: u64) -> Self {
        bits
    }

    fn rank(self) -> u64 {
        self
    }
}

/// Between −1 and 1, and never −0.
impl Key for f32 {
    fn from_bits(bits: u64) -> Self {
        bits as i64 as f32 / i64::MAX as f32
    }

    fn rank(self) -> u64 {
        let bits = self.to_bits();
        u64::from(if self < 0.0 { !bits } else { bits | 1 << 31 })
    }
}

pub(super) fn rows() -> Vec<Row> {
    let keys = |name: String, len, input| {
        Row::new(name, move |gpu| time::<u32>(gpu, len, len, input, false))
    };
    let pairs = |name: String, len, input| {
        Row::new(name, move |gpu| time::<u32>(gpu, len, len, input, true))
    };
    let mut rows = Vec::new();
    for len in [12, 16, 20, 24, 26, 28].map(|bits| 1usize << bits) {
        rows.push(keys(format!("sort/u32/{len}"), len, Input::Random));
        rows.push(pairs(format!("sort/u32+u32/{len}"), len, Input::Random));
    }
    for len in [100_000, 1920 * 1080, 10_000_019, 50_000_000] {
        for (types, has_values) in [("f32", false), ("f32+u32", true)] {
            rows.push(Row::new(format!("sort/{types}/{len}"), move |gpu| {
                time::<f32>(gpu, len, len, Input::Random, has_values)
            }));
        }
    }
    let len = 1 << 26;
    rows.push(Row::new(format!("sort/u64/{len}"), move |gpu| {
        time::<u64>(gpu, len, len, Input::Random, false)
    }));

    let len = 1 << 24;
    for (prefix, input) in [
        ("presorted", Input::Sorted),
        ("reversed", Input::Reversed),
        ("all-equal", Input::Values(1)),
        ("two-valued", Input::Values(2)),
        ("few-valued", Input::Values(16)),
    ] {
        rows.push(keys(format!("{prefix}/sort/u32/{len}"), len, input));
    }
    for row_len in [256, 4096, 65536] {
        let name = format!("sort-rows/u32/{}x{row_len}", len / row_len);
        rows.push(Row::new(name, move |gpu| {
            time::<u32>(gpu, len, row_len, Input::Random, false)
        }));
    }
    rows.push(Row {
        configure: |builder| Ok(builder.like(Profile::load("apple-m1")?)),
        applies: |info| !matches!(info.id.backend(), Backend::Cuda | Backend::Cpu),
        ..keys(format!("like-apple-m1/sort/u32/{len}"), len, Input::Random)
    });
    rows.push(Row {
        applies: |info| info.id.backend() == Backend::Cpu,
        ..Row::new(format!("against-std/sort/u32/{len}"), move |gpu| {
            against_std(gpu, len)
        })
    });
    rows
}

fn make_keys<K: Key>(len: usize, input: Input) -> Vec<K> {
    let mut keys = random(len, KEYS_SEED, K::from_bits);
    match input {
        Input::Random => {}
        Input::Sorted => keys.par_sort_unstable_by_key(|it| it.rank()),
        Input::Reversed => keys.par_sort_unstable_by_key(|it| !it.rank()),
        Input::Values(count) => {
            let values = random(count as usize, KEYS_SEED + 1, K::from_bits);
            (keys.par_iter_mut()).for_each(|key| *key = values[(key.rank() % count) as usize]);
        }
    }
    keys
}

fn time<K: Key>(
    gpu: &Device,
    len: usize,
    row_len: usize,
    input: Input,
    has_values: bool,
) -> Result<Timing> {
    let mut buffers: (Buffer<K>, Buffer<u32>) = (
        gpu.alloc(len)?,
        gpu.alloc(if has_values { len } else { 0 })?,
    );
    let before = make_keys::<K>(len, input);
    let indices: Vec<u32> = (0..buffers.1.len() as u32).into_par_iter().collect();
    let (unsorted, numbered) = (gpu.upload(&before)?, gpu.upload(&indices)?);
    let sorter = gpu.sorter().row_len(row_len);
    let ms = device_ms(
        gpu,
        &mut buffers,
        |(keys, values)| {
            values
                .copy_from(&numbered)
                .and_then(|()| keys.copy_from(&unsorted))
        },
        |(keys, values)| match has_values {
            true => sorter.sort_pairs(keys, values),
            false => sorter.sort(keys),
        },
    )?;

    let (after, origins) = (buffers.0.download()?, buffers.1.download()?);
    let is_in_order = |index: usize| {
        let pair = |index: usize| (after[index].rank(), origins.get(index));
        index.is_multiple_of(row_len) || pair(index - 1) <= pair(index)
    };
    verify(
        (0..len).into_par_iter().all(is_in_order),
        "the keys are out of order",
    )?;
    let same_keys =
        fingerprint(&before, &indices, row_len) == fingerprint(&after, &origins, row_len);
    verify(same_keys, "keys or values were lost")?;
    Ok(Timing::ms(ms))
}

/// Depends on which pairs each row holds, and not on their order.
fn fingerprint<K: Key>(keys: &[K], values: &[u32], row_len: usize) -> u64 {
    let mix = |bits: u64| (bits ^ bits >> 31).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let hash = |(index, &key): (usize, &K)| {
        let label =
            ((index / row_len) as u64) << 32 | values.get(index).map_or(0, |&value| value.into());
        mix(mix(mix(key.rank()) ^ label))
    };
    (keys.par_iter().enumerate().map(hash)).reduce(|| 0, u64::wrapping_add)
}

/// The CPU's sort, beside `sort_unstable` on the same keys.
fn against_std(gpu: &Device, len: usize) -> Result<Timing> {
    let timing = time::<u32>(gpu, len, len, Input::Random, false)?;
    let mut times = [(); 5].map(|()| {
        let mut keys = make_keys::<u32>(len, Input::Random);
        let start = Instant::now();
        std::hint::black_box(&mut keys).sort_unstable();
        start.elapsed()
    });
    times.sort_unstable();
    let baseline_ms = times[2].as_secs_f64() * 1e3;
    let ratio = (baseline_ms / timing.ms * 100.0).round() / 100.0;
    Ok(timing
        .with("sort_unstable_ms", baseline_ms)
        .with("ratio", ratio))
}
