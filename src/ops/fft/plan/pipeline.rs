//! Joins consecutive passes into one launch, so that what lies between them stays in the device's cache.
//!
//! The data is cut into chunks that no pass mixes. Workgroups take the tiles of all passes in turn, each
//! pass a few chunks behind the one before, and a tile waits until that pass has finished its chunk.

use std::collections::BTreeMap;

use super::machine::Machine;
use super::pass::{FftPlace, FftStep, Form, Pass};

/// Smaller chunks would waste the part of a tile that each ends with.
const LEAST_CHUNK_POINTS: usize = 1 << 14;
/// How far a step runs ahead of the next, as a share of the cache, with two steps and with three. With
/// less, tiles wait for their chunks; with more, chunks have left the cache when they are needed.
const LEAD_PERCENT: [usize; MOST_STEPS - 1] = [14, 11];
const MOST_STEPS: usize = 3;

/// What one launch does: a single step, or several that are pipelined.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::ops::fft) struct FftJob {
    pub steps: Vec<FftStep>,
    pub pipeline: Option<PassPipeline>,
}

/// A subarray is the least part of the data that no pass of a job mixes with another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::ops::fft) struct PassPipeline {
    pub subarrays: usize,
    pub chunk_subarrays: usize,
    /// For each step.
    pub subarray_lines: Vec<usize>,
    /// The chunks that each step is behind the one before.
    pub lag: usize,
}

impl FftJob {
    /// The job without what its kernel is told at each launch: the offsets, and the amount of work.
    pub fn kernel(&self) -> Self {
        let mut kernel = self.clone();
        for FftStep { pass, .. } in &mut kernel.steps {
            pass.forms_mut().for_each(|form| form.offset = 0);
            pass.counts
                .last_mut()
                .into_iter()
                .for_each(|slowest| *slowest = 1);
        }
        kernel
            .pipeline
            .iter_mut()
            .for_each(|pipeline| pipeline.subarrays = 0);
        kernel
    }

    /// The tiles of each step in one chunk.
    pub fn chunk_tiles(&self, pipeline: &PassPipeline) -> Vec<usize> {
        let steps = self.steps.iter().zip(&pipeline.subarray_lines);
        steps
            .map(|(step, lines)| (lines * pipeline.chunk_subarrays).div_ceil(step.tile.lines))
            .collect()
    }

    pub fn workgroups(&self) -> usize {
        match &self.pipeline {
            None => self.steps[0]
                .pass
                .lines()
                .div_ceil(self.steps[0].tile.lines),
            Some(pipeline) => {
                let turns = pipeline.chunks() + (self.steps.len() - 1) * pipeline.lag;
                turns * self.chunk_tiles(pipeline).iter().sum::<usize>()
            }
        }
    }

    /// The bytes of each place that the job touches.
    pub fn spans(&self, machine: &Machine) -> BTreeMap<FftPlace, std::ops::Range<u64>> {
        let mut spans = BTreeMap::new();
        for (place, span, is_real) in self.steps.iter().flat_map(|step| step.pass.spans()) {
            let size = machine.precision.complex_bytes() as u64 / if is_real { 2 } else { 1 };
            let (start, end) = (span.start as u64 * size, span.end as u64 * size);
            let all = spans.entry(place).or_insert(start..end);
            *all = all.start.min(start)..all.end.max(end);
        }
        spans
    }
}

impl PassPipeline {
    pub fn chunks(&self) -> usize {
        self.subarrays.div_ceil(self.chunk_subarrays)
    }
}

pub(super) fn join(machine: &Machine, steps: &[FftStep]) -> Vec<FftJob> {
    let mut jobs = Vec::new();
    let mut left = steps;
    while let Some(first) = left.first() {
        let mut joined = (2..=MOST_STEPS.min(left.len()))
            .rev()
            .filter_map(|count| pipeline(machine, &left[..count]));
        let job = joined.next().unwrap_or_else(|| FftJob {
            steps: vec![first.clone()],
            pipeline: None,
        });
        left = &left[job.steps.len()..];
        jobs.push(job);
    }
    jobs
}

fn pipeline(machine: &Machine, steps: &[FftStep]) -> Option<FftJob> {
    let cache = machine.pipeline_points?;
    // A large prime's butterfly takes so many registers that the other steps lose what they gain.
    if steps
        .iter()
        .any(|step| step.tile.method.largest_radix() > machine.largest_radix)
    {
        return None;
    }
    let machine = &machine.in_pipeline();
    // The steps share one array in workgroup memory.
    let in_parts = steps.iter().any(|step| step.tile.in_parts);
    let fits = |FftStep { tile, .. }: &FftStep| {
        let room = machine.workgroup_points << u32::from(in_parts);
        tile.in_parts == in_parts && tile.lines * tile.method.room() <= room
    };
    if !(steps.iter()).all(|step| !step.uses_workgroup_memory() || fits(step)) {
        return None;
    }
    let subarrays = subarrays(steps)?;
    let subarray_points = steps
        .iter()
        .map(|step| step.pass.lines() / subarrays * step.pass.len)
        .max()?;
    let chunk_subarrays = LEAST_CHUNK_POINTS
        .min(cache / 16)
        .div_ceil(subarray_points)
        .max(1);
    let chunk_points = chunk_subarrays * subarray_points;
    // Data that fits in the cache stays there by itself.
    if chunk_points > cache / 6 || subarrays * subarray_points <= cache {
        return None;
    }
    let lead = cache * LEAD_PERCENT[steps.len() - 2] / 100;
    let job = FftJob {
        steps: with_equal_threads(machine, steps)?,
        pipeline: Some(PassPipeline {
            subarrays,
            chunk_subarrays,
            subarray_lines: steps
                .iter()
                .map(|step| step.pass.lines() / subarrays)
                .collect(),
            lag: lead.div_ceil(chunk_points),
        }),
    };
    let most_bytes = (machine.binding_points * machine.precision.complex_bytes()) as u64;
    let fits = job
        .spans(machine)
        .values()
        .all(|span| span.end - span.start <= most_bytes);
    fits.then_some(job)
}

/// The subarrays that the steps work on separately, if each takes up where the last left off.
fn subarrays(steps: &[FftStep]) -> Option<usize> {
    let passes = || steps.iter().map(|step| &step.pass);
    let follows = |(a, b): (&Pass, &Pass)| a.target.operand.place == b.source.operand.place;
    if !passes().zip(passes().skip(1)).all(follows) {
        return None;
    }
    let slowest = |pass: &Pass| pass.counts.last().copied().unwrap_or(1);
    let subarrays = passes().map(slowest).reduce(greatest_common_divisor)?;

    // Every use of a place has to start at the same element, and keep each subarray in the same range.
    let mut uses = BTreeMap::new();
    let mut starts = BTreeMap::new();
    for pass in passes() {
        let (dim, count) = (pass.counts.len() - 1, slowest(pass) / subarrays);
        for port in [&pass.source, &pass.target] {
            let address = &port.operand.address;
            let (pitch, span) = (
                address.dims[dim] * count,
                pass.part(dim, 0..count).port_span(port),
            );
            let manner = (address.offset, pitch, port.is_real);
            let is_apart = span.start == address.offset && span.len() <= pitch;
            if !is_apart || *uses.entry(port.operand.place).or_insert(manner) != manner {
                return None;
            }
        }
        let positions =
            [&pass.source, &pass.target].map(|port| port.edge.as_ref().map(|edge| &edge.position));
        let indices = positions
            .into_iter()
            .chain([pass.twist.as_ref().map(|twist| &twist.line)]);
        let starts_alike = pass
            .spans()
            .all(|(place, span, _)| *starts.entry(place).or_insert(span.start) == span.start);
        if !starts_alike || indices.flatten().any(|form: &Form| form.offset > 0) {
            return None;
        }
    }
    Some(subarrays)
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 {
        a
    } else {
        greatest_common_divisor(b, a % b)
    }
}

/// One kernel has one size of workgroup, so steps that wanted fewer threads take more lines.
fn with_equal_threads(machine: &Machine, steps: &[FftStep]) -> Option<Vec<FftStep>> {
    let registers = steps.iter().map(|step| step.tile.registers).max()?;
    // Left to itself, a driver may spend more on a convolution. With large butterflies, separate passes are then faster.
    let may_overspend =
        !machine.caps_registers && steps.iter().any(|step| step.pass.spectrum().is_some());
    let is_large = |step: &FftStep| step.tile.method.largest_radix() > machine.easy_radix;
    if may_overspend && steps.iter().any(is_large) {
        return None;
    }
    // A workgroup that waits must leave room for one that works.
    let resident = if may_overspend { 3 } else { 2 };
    let leaves_room =
        |threads: &usize| resident * threads * registers <= machine.workgroup_registers;
    let wishes = steps
        .iter()
        .flat_map(|step| [step.tile.threads, step.tile.threads.div_ceil(64) * 32]);
    let threads = wishes.filter(leaves_room).max()?;
    let mut steps = steps.to_vec();
    for FftStep { tile, .. } in &mut steps {
        while 2 * tile.threads <= threads
            && 2 * tile.lines * tile.method.room() <= machine.workgroup_points
        {
            for run in [&mut tile.source_run, &mut tile.target_run] {
                *run *= if *run == tile.lines && *run > 1 { 2 } else { 1 };
            }
            (tile.lines, tile.threads) = (2 * tile.lines, 2 * tile.threads);
        }
        (tile.threads, tile.registers) = (threads, registers);
    }
    Some(steps)
}
