//! A particle step whose count stays on the device, in buffers of two capacities.

use super::measure::{host_ms, random, verify};
use super::{Row, Timing};
use crate::device::Device;
use crate::error::Result;
use crate::ops::scan::Reduction;

const ALIVE: usize = 10_000;
const SNUG_CAPACITY: usize = 20_000;
const CAPACITY: usize = 1_000_000;

/// Whole numbers, so that the host can repeat the steps exactly.
const MOVE: &str = "
    @group(0) @binding(0) var<uniform> alive: u32;
    @group(0) @binding(1) var<storage, read> speeds: array<u32>;
    @group(0) @binding(2) var<storage, read_write> places: array<u32>;
    @group(0) @binding(3) var<storage, read_write> depths: array<u32>;
    @group(0) @binding(4) var<storage, read_write> order: array<u32>;
    @group(0) @binding(5) var<storage, read_write> slots: array<u32>;
    @compute @workgroup_size(256) fn main(@builtin(global_invocation_id) id: vec3u) {
        if id.x < alive {
            places[id.x] += speeds[id.x];
            depths[id.x] = places[id.x];
            order[id.x] = id.x;
            slots[id.x] = places[id.x] >> 31u;
        }
    }";

pub(super) fn rows() -> Vec<Row> {
    vec![Row::new(
        format!("particles/{ALIVE}-of-{CAPACITY}"),
        |gpu| {
            let (snug_ms, ms) = (step_ms(gpu, SNUG_CAPACITY)?, step_ms(gpu, CAPACITY)?);
            let slowdown = (ms / snug_ms * 100.0).round() / 100.0;
            let timing = Timing::ms(ms).with(&format!("of_{SNUG_CAPACITY}_ms"), snug_ms);
            Ok(timing.with("slowdown", slowdown))
        },
    )]
}

/// A step moves the particles, sorts them by depth, numbers those in the far half, and finds the farthest.
fn step_ms(gpu: &Device, capacity: usize) -> Result<f64> {
    let speeds = random(capacity, 1, |bits| bits as u32);
    let (alive, speeds_buffer) = (gpu.upload(&[ALIVE as u32])?, gpu.upload(&speeds)?);
    let array = || gpu.alloc::<u32>(capacity);
    let (mut places, mut depths, mut order, mut slots) = (array()?, array()?, array()?, array()?);
    let mut farthest = gpu.alloc::<u32>(1)?;
    let kernel = gpu.kernel(MOVE, "main")?;
    let step = gpu.record(|| {
        (kernel.call().uniform_from("alive", &alive))
            .bind("speeds", &speeds_buffer)
            .bind_mut("places", &mut places)
            .bind_mut("depths", &mut depths)
            .bind_mut("order", &mut order)
            .bind_mut("slots", &mut slots)
            .threads_from(&alive, capacity)
            .launch()?;
        (gpu.sorter().len_from(&alive)).sort_pairs(&mut depths, &mut order)?;
        (gpu.scanner(Reduction::Sum).len_from(&alive)).scan(&mut slots)?;
        (gpu.scanner(Reduction::Max).len_from(&alive)).reduce_into(&places, &mut farthest)
    })?;
    // A step on a software driver can take a good part of a second.
    let (warm_ups, steps) = if gpu.info().is_hardware() {
        (20, 200)
    } else {
        (2, 10)
    };
    let ms = host_ms(gpu, warm_ups, steps, |_| step.run())?;

    let place = |index: u32| speeds[index as usize].wrapping_mul((warm_ups + steps) as u32);
    let mut expected: Vec<u32> = (0..ALIVE as u32).collect();
    expected.sort_by_key(|&index| place(index));
    let far: u32 = expected.iter().map(|&index| place(index) >> 31).sum();
    let last = place(expected[ALIVE - 1]);
    expected.resize(capacity, 0);
    verify(order.download()? == expected, "the order is another")?;
    let slots = slots.view(ALIVE - 1..=ALIVE)?.download()?;
    verify(slots == [far, 0], "the far half has another size")?;
    verify(farthest.download()? == [last], "the farthest is another")?;
    Ok(ms)
}
