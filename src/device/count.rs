//! Counts that stay on the device: their check, and each launch's share of a length.
//!
//! A caller's count may be anything, and may change while an operation runs. So only `check.wgsl` reads
//! it, and every other kernel reads the private copy that this has passed.

use std::ops::RangeInclusive;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::site::Caller;
use super::{Buffer, Device, Kernel, Region};
use crate::backend::BINDING_ALIGNMENT;
use crate::error::{Error, ErrorKind, Result};
use crate::shader::{Options, Source, report};

/// The name of `check.wgsl`, which no entry point can have.
pub(super) const CHECK: &str = "count/check";
/// A grid as the device holds it: three counts and a fourth word.
pub(super) const GRID_BYTES: u64 = 16;
/// `PARTS` in `share.wgsl`.
const PARTS_AT_ONCE: usize = 4;

/// What a count counts, for the message.
#[derive(Clone, Copy, Debug)]
pub(super) enum Unit {
    Threads,
    Workgroups,
    Elements,
}

/// What counts are held to, and the grid that is made of them. It is `Job` in `check.wgsl`.
pub(super) struct Check {
    pub unit: Unit,
    pub limits: [u32; 3],
    pub per_workgroup: [u32; 3],
    /// The largest piece of the grid, and how many there are along each dimension.
    pub piece: [u32; 3],
    pub pieces: [u32; 3],
}

impl Check {
    pub fn kernel(gpu: &Device) -> Result<Kernel> {
        let source = Source {
            name: CHECK.to_owned(),
            text: include_str!("../../shaders/count/check.wgsl").to_owned(),
        };
        let options = Options {
            raises_faults: true,
            ..Options::default()
        };
        gpu.build_kernel(Arc::new(source), options, true)
    }

    /// Queues the check of `counts`. Returns the whole grid, which each of its pieces follows.
    pub fn run(&self, gpu: &Device, kernel: &Kernel, counts: &Region) -> Result<Region> {
        let pieces: u32 = self.pieces.iter().product();
        let grids = gpu.scratch(u64::from(1 + pieces) * GRID_BYTES)?;
        let job = [self.limits, self.per_workgroup, self.piece, self.pieces];
        let job = job.map(|[x, y, z]| [x, y, z, self.unit as u32]);
        let call = kernel.call().uniform("job", job);
        let call = call.bind_region("counts", counts);
        call.bind_region("grids", &grids).threads(pieces).launch()?;
        Ok(grids)
    }
}

/// Puts a report from `check.wgsl` into words.
pub(super) fn describe(words: &[u32], caller: Caller) -> Error {
    let (count, limit) = (words[report::INDEX], words[report::LENGTH]);
    let (unit, axis) = (words[report::INDEX_HIGH] / 4, words[report::INDEX_HIGH] % 4);
    let message = match ["threads", "workgroups"].get(unit as usize) {
        Some(unit) => format!(
            "a count of {count} {unit} along {} is out of bounds for the launch of at most {limit} at {caller}",
            char::from(b'x' + axis as u8)
        ),
        None => format!(
            "a count of {count} is out of bounds for a buffer of length {limit}, in the call at {caller}"
        ),
    };
    Error::new(ErrorKind::OutOfBounds, message)
        .with("count", count)
        .with("limit", limit)
        .with("caller", caller.to_string())
}

impl Device {
    /// Queues the check of `count` against a buffer of `capacity` elements.
    pub(crate) fn checked_length(&self, count: &Buffer<u32>, capacity: u64) -> Result<Length<'_>> {
        self.owns(count.region())?;
        if count.len() != 1 {
            let message = format!(
                "a length is a buffer or view of one element, not of {}",
                count.len()
            );
            return Err(Error::invalid_argument(message).with("given", count.len()));
        }
        let check = Check {
            unit: Unit::Elements,
            limits: [saturate(capacity), 1, 1],
            per_workgroup: [1; 3],
            piece: [1; 3],
            pieces: [1; 3],
        };
        Ok(Length {
            gpu: self,
            checked: check.run(self, &Check::kernel(self)?, count.region())?,
            skipped: 0,
        })
    }
}

/// A length that is within its buffer, or else zero.
#[derive(Clone)]
pub(crate) struct Length<'a> {
    gpu: &'a Device,
    checked: Region,
    skipped: u64,
}

/// The elements that one launch covers, if the length reaches them. It is `Part` in `share.wgsl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Part {
    divisor: u32,
    first: u32,
    most: u32,
    per_workgroup: u32,
    fewest_workgroups: u32,
    most_workgroups: u32,
    padding: [u32; 2],
}

/// No count reaches further.
pub(super) fn saturate(number: u64) -> u32 {
    number.try_into().unwrap_or(u32::MAX)
}

impl Part {
    /// The first `len` elements, for one workgroup.
    pub fn first(len: u64) -> Self {
        Self {
            divisor: 1,
            most: saturate(len),
            per_workgroup: u32::MAX,
            most_workgroups: 1,
            ..Self::zeroed()
        }
    }

    /// With a workgroup for every `len` elements.
    pub fn per_workgroup(self, len: u32) -> Self {
        Self {
            per_workgroup: len,
            most_workgroups: self.most.div_ceil(len),
            ..self
        }
    }

    /// With its workgroups held to `range`. There are still none if the count failed its check.
    pub fn workgroups(self, range: RangeInclusive<u32>) -> Self {
        Self {
            fewest_workgroups: *range.start(),
            most_workgroups: *range.end(),
            ..self
        }
    }

    /// Of an array with an element for every `divisor` of the length's, from its element `first` on.
    pub fn of_coarser(self, divisor: u64, first: u64) -> Self {
        Self {
            divisor: saturate(divisor),
            first: saturate(first),
            ..self
        }
    }
}

/// What a [`Part`] comes to: a `vec4<u32>` of its grid and then its length.
#[derive(Clone)]
pub(crate) struct Share {
    region: Region,
    pub(super) most_workgroups: u32,
}

impl Share {
    pub fn region(&self) -> &Region {
        &self.region
    }

    /// The length in the `bytes` of a share's region, unless it has no workgroup.
    pub fn len_on_host(bytes: &[u8]) -> Option<usize> {
        let [workgroups, _, _, len]: [u32; 4] = bytemuck::pod_read_unaligned(bytes);
        (workgroups > 0).then_some(len as usize)
    }
}

impl Length<'_> {
    /// What is left of it after `len` elements.
    pub fn skip(&self, len: u64) -> Self {
        Self {
            skipped: self.skipped + len,
            ..self.clone()
        }
    }

    pub fn share(&self, part: Part) -> Result<Share> {
        Ok(self.shares(&[part])?.remove(0))
    }

    pub fn shares(&self, parts: &[Part]) -> Result<Vec<Share>> {
        const SOURCE: &str = include_str!("../../shaders/count/share.wgsl");
        let gpu = self.gpu;
        let kernel = gpu.builtin_kernel("count/share", SOURCE, Options::default())?;
        let mut shares = Vec::with_capacity(parts.len());
        for parts in parts.chunks(PARTS_AT_ONCE) {
            let mut padded = [Part::first(0); PARTS_AT_ONCE];
            let records = gpu.scratch(PARTS_AT_ONCE as u64 * BINDING_ALIGNMENT)?;
            for ((slot, &part), index) in padded.iter_mut().zip(parts).zip(0..) {
                let first = saturate(self.skipped + u64::from(part.first));
                *slot = Part { first, ..part };
                shares.push(Share {
                    region: records.slice(index * BINDING_ALIGNMENT, GRID_BYTES),
                    most_workgroups: part.most_workgroups,
                });
            }
            let call = kernel
                .call()
                .uniform_bytes("parts", bytemuck::bytes_of(&padded));
            let call = call.bind_region("checked", &self.checked);
            call.bind_region("shares", &records)
                .workgroups(1)
                .launch()?;
        }
        Ok(shares)
    }
}
