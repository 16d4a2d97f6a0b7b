//! What goes on beside a long kernel, and transfers beside each other.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use num_complex::Complex;

use super::measure::{random, verify};
use super::{Row, Timing};
use crate::device::{Buffer, Device};
use crate::error::Result;

const KERNEL_TIME: Duration = Duration::from_millis(200);
const ROUNDS: usize = 5;

const BLOCK_BYTES: usize = 64 << 20;
const BLOCKS: usize = 24;
const BLOCKS_IN_FLIGHT: usize = 3;
const ROW_POINTS: usize = 4096;

pub(super) fn rows() -> Vec<Row> {
    vec![
        Row::new("beside-a-kernel/write/4", write_beside),
        Row::new("beside-a-kernel/read/1048576", read_before),
        Row::new(format!("stream/{BLOCK_BYTES}"), stream),
    ]
}

/// Returns a function that queues a kernel of at least [`KERNEL_TIME`].
fn long_kernel(gpu: &Device) -> Result<impl FnMut() -> Result<()>> {
    let kernel = gpu.kernel(include_str!("../../../shaders/memory/busy.wgsl"), "busy")?;
    let mut found = gpu.alloc::<u32>(1)?;
    let mut launch = move |size: u32| {
        let grid = [size.min(1 << 15), size.div_ceil(1 << 15)];
        kernel
            .call()
            .bind_mut("found", &mut found)
            .workgroups(grid)
            .launch()
    };
    launch(1)?;
    let mut size = 1;
    while size < 1 << 30 && gpu.time(|| launch(size))? < KERNEL_TIME {
        size *= 2;
    }
    Ok(move || launch(size))
}

fn milliseconds(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}

/// The median of each of the two times that `round` gives.
fn medians(round: impl FnMut(usize) -> Result<[f64; 2]>) -> Result<[f64; 2]> {
    let rounds = (0..=ROUNDS).map(round).collect::<Result<Vec<_>>>()?;
    Ok([0, 1].map(|which| {
        let mut times: Vec<f64> = rounds[1..].iter().map(|round| round[which]).collect();
        times.sort_by(f64::total_cmp);
        times[ROUNDS / 2]
    }))
}

/// An upload while another thread waits for a long kernel.
fn write_beside(gpu: &Device) -> Result<Timing> {
    let mut launch = long_kernel(gpu)?;
    let [ms, kernel_ms] = medians(|round| {
        let queued = Instant::now();
        launch()?;
        let (ms, word) = std::thread::scope(|scope| {
            scope.spawn(|| gpu.sync());
            std::thread::sleep(KERNEL_TIME / 10);
            let start = Instant::now();
            gpu.upload(&[round as u32])
                .map(|word| (milliseconds(start), word))
        })?;
        let kernel_ms = milliseconds(queued);
        verify(word.download()? == [round as u32], "another word arrived")?;
        Ok([ms, kernel_ms])
    })?;
    Ok(Timing::ms(ms).with("kernel_ms", kernel_ms.round()))
}

/// A download that was asked for just before a long kernel.
fn read_before(gpu: &Device) -> Result<Timing> {
    let mut launch = long_kernel(gpu)?;
    let data = random(1 << 17, 1, |bits| bits);
    let buffer = gpu.upload(&data)?;
    let [ms, kernel_ms] = medians(|_| {
        let start = Instant::now();
        let download = buffer.download_async()?;
        launch()?;
        gpu.flush()?;
        let (arrived, ms) = (download.wait()?, milliseconds(start));
        verify(arrived == data, "other bytes arrived")?;
        gpu.sync().map(|()| [ms, milliseconds(start)])
    })?;
    Ok(Timing::ms(ms).with("kernel_ms", kernel_ms.round()))
}

type Block = Vec<Complex<f32>>;

/// The time for each block that goes up, is transformed and comes down, overlapped and in turn.
fn stream(gpu: &Device) -> Result<Timing> {
    let points = BLOCK_BYTES / size_of::<Complex<f32>>();
    let blocks = if gpu.info().is_hardware() {
        BLOCKS
    } else {
        BLOCKS_IN_FLIGHT
    };
    let fft = gpu
        .fft::<f32>(&[ROW_POINTS])
        .batch(points / ROW_POINTS)
        .plan()?;
    let point = |bits: u64| Complex::new(f32::from(bits as i16), f32::from((bits >> 16) as i16));
    let inputs = [1, 2].map(|seed| random(points, seed, point));
    let transform = |block: usize| -> Result<Buffer<Complex<f32>>> {
        let mut buffer = gpu.upload(&inputs[block % 2])?;
        fft.forward(&mut buffer).map(|()| buffer)
    };
    let expected = [transform(0)?.download()?, transform(1)?.download()?];
    let sum: Complex<f32> = inputs[0][..ROW_POINTS].iter().sum();
    verify(
        (expected[0][0] - sum).norm() < 1e-4 * sum.norm(),
        "the first bin is not the sum",
    )?;

    // Both ways reuse the host's memory.
    let mut outputs: VecDeque<Block> = vec![vec![Complex::ONE; points]; BLOCKS_IN_FLIGHT].into();
    let [ms, in_turn_ms] = medians(|_| {
        let start = Instant::now();
        for block in 0..blocks {
            transform(block)?.read(0, &mut outputs[block % BLOCKS_IN_FLIGHT])?;
        }
        let in_turn_ms = milliseconds(start);
        outputs
            .iter_mut()
            .for_each(|output| output.fill(Complex::ONE));

        let (start, mut pending) = (Instant::now(), VecDeque::new());
        for block in 0..blocks + BLOCKS_IN_FLIGHT - 1 {
            if block < blocks {
                let output = outputs.pop_front().unwrap_or_default();
                pending.push_back(transform(block)?.read_async(0, output)?);
            }
            if block + 1 >= BLOCKS_IN_FLIGHT {
                outputs.extend(pending.pop_front().map(|it| it.wait()).transpose()?);
            }
        }
        let ms = milliseconds(start);
        let mut last_blocks = (blocks - BLOCKS_IN_FLIGHT..).zip(&outputs);
        verify(
            last_blocks.all(|(block, it)| *it == expected[block % 2]),
            "a block differs",
        )?;
        Ok([ms, in_turn_ms].map(|all| all / blocks as f64))
    })?;
    Ok(Timing::ms(ms).with("in_turn_ms", (in_turn_ms * 1e3).round() / 1e3))
}
