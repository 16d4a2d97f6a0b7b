//! The kernels that take one step up or down the tree, and their launches.

use std::sync::Arc;

use super::recipe::{Job, Recipe};
use super::{Operator, Stage, TILE};
use crate::backend::BINDING_ALIGNMENT;
use crate::device::{Device, Kernel, Region};
use crate::error::Result;

/// The leaves for each thread.
const ITEMS: u32 = 16;

pub(super) struct Kernels {
    operator: Operator,
    /// The most numbers that one launch takes: the whole tiles that fit a binding.
    pub piece_len: u64,
    reduce: Kernel,
    scan: Kernel,
}

impl Kernels {
    pub fn build(gpu: &Device, operator: Operator, is_counted: bool) -> Result<Arc<Self>> {
        let build = |name, body| {
            let recipe = Recipe {
                name,
                body: &[include_str!("../../../shaders/scan/leaves.wgsl"), body].concat(),
                tile: TILE as u32,
                threads: TILE as u32 / ITEMS,
                items: ITEMS,
                is_counted,
                follows_kernel: true,
            };
            recipe.build(gpu, operator)
        };
        let room = gpu.limits().binding_bytes.saturating_sub(BINDING_ALIGNMENT);
        gpu.cached((operator, is_counted), || {
            Ok(Self {
                operator,
                piece_len: (room / (TILE * operator.bytes())).max(1) * TILE,
                reduce: build(
                    "scan/reduce",
                    include_str!("../../../shaders/scan/reduce.wgsl"),
                )?,
                scan: build("scan/scan", include_str!("../../../shaders/scan/scan.wgsl"))?,
            })
        })
    }

    /// Launches `stage` whole, in pieces that each fit a binding. `unused` stands in for missing prefixes.
    pub fn run(&self, gpu: &Device, stage: Stage<'_>, unused: &Region) -> Result<()> {
        let is_of_totals = matches!(
            stage,
            Stage::Reduce {
                is_lowest: false,
                ..
            }
        );
        let (kernel, level, tiles, is_inclusive) = match stage {
            Stage::Reduce { input, totals, .. } => (&self.reduce, input, Some(totals), false),
            Stage::Scan {
                numbers,
                prefixes,
                is_inclusive,
            } => (&self.scan, numbers, prefixes, is_inclusive),
        };
        let tile_bytes = TILE * self.operator.bytes();
        let (array, piece_bytes) = (&level.numbers, self.piece_len * self.operator.bytes());
        let launch = |offset: u64| {
            let piece = array.slice(offset, piece_bytes.min(array.bytes() - offset));
            let job = Job {
                first_tile: (offset / tile_bytes) as u32,
                has_prefixes: tiles.is_some().into(),
                is_inclusive: is_inclusive.into(),
                starts_totals: (is_of_totals && offset == 0).into(),
                ..Job::new(self.operator)
            };
            let call = kernel.call().uniform("job", job);
            let call = call.bind_region("numbers", &piece);
            let call = call.bind_region("tiles", tiles.unwrap_or(unused));
            let share = level.shares.get((offset / piece_bytes) as usize);
            call.launch_share(share, piece.bytes().div_ceil(tile_bytes) as u32)
        };
        let launch_all = || {
            (0..array.bytes())
                .step_by(piece_bytes as usize)
                .try_for_each(launch)
        };
        match array.bytes() > piece_bytes {
            true => gpu.operation(launch_all),
            false => launch_all(),
        }
    }
}
