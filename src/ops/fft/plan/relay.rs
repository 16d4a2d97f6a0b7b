//! Joins consecutive passes into one launch, so that what lies between them stays in the device's cache.
//!
//! The data is cut into parcels that no pass mixes. Workgroups take the tiles of all passes in turn, each
//! pass a few parcels behind the one before, and a tile waits until that pass has finished its parcel.

use std::collections::BTreeMap;

use super::machine::Machine;
use super::pass::{Form, Pass, Place, Step};

/// Smaller parcels would waste the part of a tile that each ends with.
const LEAST_PARCEL_POINTS: usize = 1 << 14;
/// How far a step runs ahead of the next, as a share of the cache, with two steps and with three. With
/// less, tiles wait for their parcels; with more, parcels have left the cache when they are needed.
const LEAD_PERCENT: [usize; MOST_STEPS - 1] = [14, 11];
const MOST_STEPS: usize = 3;

/// What one launch does: a single step, or several in relay.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::ops::fft) struct Job {
    pub steps: Vec<Step>,
    pub relay: Option<Relay>,
}

/// A slab is the least part of the data that no pass of a job mixes with another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::ops::fft) struct Relay {
    pub slabs: usize,
    pub parcel_slabs: usize,
    /// For each step.
    pub slab_lines: Vec<usize>,
    /// The parcels that each step is behind the one before.
    pub lag: usize,
}

impl Job {
    /// The job without what its kernel is told at each launch: the offsets, and the amount of work.
    pub fn kernel(&self) -> Self {
        let mut kernel = self.clone();
        for Step { pass, .. } in &mut kernel.steps {
            pass.forms_mut().for_each(|form| form.offset = 0);
            pass.counts
                .last_mut()
                .into_iter()
                .for_each(|slowest| *slowest = 1);
        }
        kernel.relay.iter_mut().for_each(|relay| relay.slabs = 0);
        kernel
    }

    /// The tiles of each step in one parcel.
    pub fn parcel_tiles(&self, relay: &Relay) -> Vec<usize> {
        let steps = self.steps.iter().zip(&relay.slab_lines);
        steps
            .map(|(step, lines)| (lines * relay.parcel_slabs).div_ceil(step.tile.lines))
            .collect()
    }

    pub fn workgroups(&self) -> usize {
        match &self.relay {
            None => self.steps[0]
                .pass
                .lines()
                .div_ceil(self.steps[0].tile.lines),
            Some(relay) => {
                let turns = relay.parcels() + (self.steps.len() - 1) * relay.lag;
                turns * self.parcel_tiles(relay).iter().sum::<usize>()
            }
        }
    }

    /// The bytes of each place that the job touches.
    pub fn spans(&self, machine: &Machine) -> BTreeMap<Place, std::ops::Range<u64>> {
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

impl Relay {
    pub fn parcels(&self) -> usize {
        self.slabs.div_ceil(self.parcel_slabs)
    }
}

pub(super) fn join(machine: &Machine, steps: &[Step]) -> Vec<Job> {
    let mut jobs = Vec::new();
    let mut left = steps;
    while let Some(first) = left.first() {
        let mut joined = (2..=MOST_STEPS.min(left.len()))
            .rev()
            .filter_map(|count| relay(machine, &left[..count]));
        let job = joined.next().unwrap_or_else(|| Job {
            steps: vec![first.clone()],
            relay: None,
        });
        left = &left[job.steps.len()..];
        jobs.push(job);
    }
    jobs
}

fn relay(machine: &Machine, steps: &[Step]) -> Option<Job> {
    let cache = machine.relay_points?;
    // A large prime's butterfly takes so many registers that the other steps lose what they gain.
    if steps
        .iter()
        .any(|step| step.tile.method.largest_radix() > machine.largest_radix)
    {
        return None;
    }
    let slabs = slabs(steps)?;
    let slab_points = steps
        .iter()
        .map(|step| step.pass.lines() / slabs * step.pass.len)
        .max()?;
    let parcel_slabs = LEAST_PARCEL_POINTS
        .min(cache / 16)
        .div_ceil(slab_points)
        .max(1);
    let parcel_points = parcel_slabs * slab_points;
    // Data that fits in the cache stays there by itself.
    if parcel_points > cache / 6 || slabs * slab_points <= cache {
        return None;
    }
    let lead = cache * LEAD_PERCENT[steps.len() - 2] / 100;
    let job = Job {
        steps: with_equal_threads(machine, steps)?,
        relay: Some(Relay {
            slabs,
            parcel_slabs,
            slab_lines: steps.iter().map(|step| step.pass.lines() / slabs).collect(),
            lag: lead.div_ceil(parcel_points),
        }),
    };
    let most_bytes = (machine.binding_points * machine.precision.complex_bytes()) as u64;
    let fits = job
        .spans(machine)
        .values()
        .all(|span| span.end - span.start <= most_bytes);
    fits.then_some(job)
}

/// The slabs that the steps work on separately, if each takes up where the last left off.
fn slabs(steps: &[Step]) -> Option<usize> {
    let passes = || steps.iter().map(|step| &step.pass);
    let follows = |(a, b): (&Pass, &Pass)| a.target.operand.place == b.source.operand.place;
    if !passes().zip(passes().skip(1)).all(follows) {
        return None;
    }
    let slowest = |pass: &Pass| pass.counts.last().copied().unwrap_or(1);
    let slabs = passes().map(slowest).reduce(greatest_common_divisor)?;

    // Every use of a place has to start at the same element, and keep each slab in the same range.
    let mut uses = BTreeMap::new();
    let mut starts = BTreeMap::new();
    for pass in passes() {
        let (dim, count) = (pass.counts.len() - 1, slowest(pass) / slabs);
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
    Some(slabs)
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 {
        a
    } else {
        greatest_common_divisor(b, a % b)
    }
}

/// One kernel has one size of workgroup, so steps that wanted fewer threads take more lines.
fn with_equal_threads(machine: &Machine, steps: &[Step]) -> Option<Vec<Step>> {
    let registers = steps.iter().map(|step| step.tile.registers).max()?;
    // A workgroup that waits must leave room for one that works.
    let leaves_room = |threads: &usize| 2 * threads * registers <= machine.workgroup_registers;
    let wishes = steps
        .iter()
        .flat_map(|step| [step.tile.threads, step.tile.threads.div_ceil(64) * 32]);
    let threads = wishes.filter(leaves_room).max()?;
    let mut steps = steps.to_vec();
    for Step { tile, .. } in &mut steps {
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
