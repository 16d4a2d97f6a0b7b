//! The allocation loop, transfers, copies and fills.

use bytemuck::Pod;
use num_complex::Complex;

use super::measure::{device_ms, host_ms, random, verify};
use super::{Row, Timing};
use crate::device::{Buffer, Device};
use crate::error::Result;

const TRANSFER_BYTES: usize = 1 << 28;
const COPY_BYTES: [usize; 2] = [3840 * 2160 * 16, 1 << 30];
const FILL_LENGTHS: [usize; 2] = [3840 * 2160, 100_000_000];
const ROUND_TRIP_BYTES: usize = 1024;
const LOOP_LENGTHS: [usize; 4] = [154_900, 280_142, 406_426, 428_178];

pub(super) fn rows() -> Vec<Row> {
    let mut rows = vec![
        Row::new("alloc-loop", allocation_loop),
        Row::new(format!("round-trip/{ROUND_TRIP_BYTES}"), round_trip),
        Row::new(format!("upload/{TRANSFER_BYTES}"), upload),
        Row::new(format!("download/{TRANSFER_BYTES}"), download),
    ];
    for bytes in COPY_BYTES {
        rows.push(Row::new(format!("copy/{bytes}"), move |gpu| {
            copy(gpu, bytes)
        }));
    }
    for len in FILL_LENGTHS {
        let complex = Complex::new(1.5f32, -2.0);
        rows.push(Row::new(format!("fill/f32/{len}"), move |gpu| {
            fill(gpu, len, 1.5f32)
        }));
        rows.push(Row::new(format!("fill/c64/{len}"), move |gpu| {
            fill(gpu, len, complex)
        }));
    }
    rows
}

fn allocation_loop(gpu: &Device) -> Result<Timing> {
    let kernel = gpu.kernel(
        include_str!("../../../shaders/memory/store_last.wgsl"),
        "store_last",
    )?;
    let round = |number: usize| -> Result<Buffer<Complex<f32>>> {
        let len = LOOP_LENGTHS[number % LOOP_LENGTHS.len()];
        let mut data = gpu.alloc(len)?;
        kernel
            .call()
            .bind_mut("data", &mut data)
            .uniform("last", len as u32 - 1)
            .threads(1)
            .launch()?;
        Ok(data)
    };
    let ms = host_ms(gpu, 1000, 20_000, |number| round(number).map(drop))?;

    for number in 0..LOOP_LENGTHS.len() {
        round(number)?.fill(Complex::ONE)?;
        let mut data = round(number)?.download()?;
        verify(
            data.pop() == Some(Complex::new(1.0, 2.0)),
            "the store is missing",
        )?;
        verify(
            data.iter().all(|&element| element == Complex::ZERO),
            "reused memory is not zero",
        )?;
    }
    Ok(Timing::ms(ms))
}

/// Write, launch, read.
fn round_trip(gpu: &Device) -> Result<Timing> {
    let source = "@group(0) @binding(0) var<storage, read_write> data: array<u32>;
        @compute @workgroup_size(256) fn main(@builtin(local_invocation_index) i: u32) { data[i] += 1; }";
    let (kernel, mut host) = (gpu.kernel(source, "main")?, [0u32; ROUND_TRIP_BYTES / 4]);
    let (mut data, warm_ups, rounds) = (gpu.alloc(host.len())?, 100, 2000);
    let ms = host_ms(gpu, warm_ups, rounds, |_| {
        data.write(0, &host)?;
        kernel
            .call()
            .bind_mut("data", &mut data)
            .threads(host.len())
            .launch()?;
        data.read(0, &mut host)
    })?;
    verify(
        host.iter().all(|&it| it as usize == warm_ups + rounds),
        "a round was lost",
    )?;
    Ok(Timing::ms(ms))
}

fn words(bytes: usize) -> Vec<u64> {
    random(bytes / 8, 1, |bits| bits)
}

fn with_rate(ms: f64, bytes: usize) -> Timing {
    Timing::ms(ms).with("gb_per_s", (bytes as f64 / ms / 1e5).round() / 10.0)
}

fn upload(gpu: &Device) -> Result<Timing> {
    let data = words(TRANSFER_BYTES);
    let mut buffer = gpu.alloc(data.len())?;
    let ms = host_ms(gpu, 2, 10, |_| buffer.write(0, &data))?;
    verify(buffer.download()? == data, "other bytes arrived")?;
    Ok(with_rate(ms, TRANSFER_BYTES))
}

fn download(gpu: &Device) -> Result<Timing> {
    let data = words(TRANSFER_BYTES);
    let (buffer, mut arrived) = (gpu.upload(&data)?, vec![1; data.len()]);
    let ms = host_ms(gpu, 2, 10, |_| buffer.read(0, &mut arrived))?;
    verify(arrived == data, "other bytes arrived")?;
    Ok(with_rate(ms, TRANSFER_BYTES))
}

/// The limit that memory sets for every other row.
fn copy(gpu: &Device, bytes: usize) -> Result<Timing> {
    let mut target = gpu.alloc(bytes / 8)?;
    let data = words(bytes);
    let source = gpu.upload(&data)?;
    let ms = device_ms(
        gpu,
        &mut target,
        |_| Ok(()),
        |target| target.copy_from(&source),
    )?;
    verify(target.download()? == data, "other bytes arrived")?;
    Ok(with_rate(ms, 2 * bytes))
}

fn fill<T: Pod + PartialEq>(gpu: &Device, len: usize, value: T) -> Result<Timing> {
    let mut target = gpu.alloc(len)?;
    let ms = device_ms(gpu, &mut target, |_| Ok(()), |target| target.fill(value))?;
    let is_filled = target.download()?.iter().all(|&it| it == value);
    verify(is_filled, "an element has another value")?;
    Ok(with_rate(ms, len * size_of::<T>()))
}
