//! The kernels of `shaders/scan`, and their launches.

use super::{Operator, Stage, TILE};
use crate::backend::BINDING_ALIGNMENT;
use crate::device::{Device, Kernel, Region};
use crate::error::Result;
use crate::shader::Options;

pub(super) struct Kernels {
    operator: Operator,
    reduce: Kernel,
    scan: Kernel,
}

impl Kernels {
    pub fn build(gpu: &Device, operator: Operator) -> Result<Self> {
        let source = prelude(operator) + include_str!("../../../shaders/scan/scan.wgsl");
        let build = |name, entry: &str| {
            let options = Options {
                entry: Some(entry.to_owned()),
                skip_workgroup_zeroing: true,
                strict_float: operator.is_strict,
                ..Options::default()
            };
            gpu.builtin_kernel(name, &source, options)
        };
        Ok(Self {
            operator,
            reduce: build("scan/reduce", "reduce")?,
            scan: build("scan/scan", "scan")?,
        })
    }

    /// Launches `stage` in pieces that each fit a binding. `unused` stands in for missing prefixes.
    pub fn run(&self, gpu: &Device, stage: Stage<'_>, unused: &Region) -> Result<()> {
        let (kernel, name, array, tiles, is_inclusive) = match stage {
            Stage::Reduce { input, totals } => (&self.reduce, "input", input, Some(totals), false),
            Stage::Scan {
                numbers,
                prefixes,
                is_inclusive,
            } => (&self.scan, "numbers", numbers, prefixes, is_inclusive),
        };
        let tile_bytes = TILE * self.operator.bytes();
        let room = gpu.limits().binding_bytes.saturating_sub(BINDING_ALIGNMENT);
        let piece_bytes = (room / tile_bytes).max(1) * tile_bytes;
        let identity = self.operator.identity();
        (0..array.bytes())
            .step_by(piece_bytes as usize)
            .try_for_each(|offset| {
                let piece = array.slice(offset, piece_bytes.min(array.bytes() - offset));
                // `Job` in scan.wgsl.
                let job: [u32; 6] = [
                    identity as u32,
                    (identity >> 32) as u32,
                    (offset / tile_bytes) as u32,
                    tiles.is_some().into(),
                    is_inclusive.into(),
                    0,
                ];
                let call = kernel.call().uniform("job", job).bind_region(name, &piece);
                let call = call.bind_region("tiles", tiles.unwrap_or(unused));
                call.workgroups(piece.bytes().div_ceil(tile_bytes) as u32)
                    .launch()
            })
    }
}

/// Defines `Number` and `combine`.
fn prelude(Operator { is_sum, format, .. }: Operator) -> String {
    let words = format.key_bytes / 4;
    let bits = if words == 2 { "vec2u" } else { "u32" };
    let (enable, number, result) = match (is_sum, format.is_float(), words) {
        (true, true, 1) => ("", "f32", "a + b"),
        (true, true, _) => ("enable wgpu_f64;\n", "f64", "a + b"),
        (true, _, 1) => ("", bits, "a + b"),
        (true, ..) => ("", bits, "a + b + vec2u(0u, u32(a.x + b.x < a.x))"),
        (false, ..) => (
            "",
            bits,
            "select(a, b, is_before(standing(b), standing(a)))",
        ),
    };
    let mut text = format!(
        "{enable}alias Number = {number};\n\
         fn combine(a: Number, b: Number) -> Number {{ return {result}; }}\n"
    );
    if !is_sum {
        let flip = format.flip() << (64 - 32 * words);
        text += &format!(
            "alias Key = Number;\nconst KEY_WORDS = {words}u;\nconst FLOAT_KEYS = {};\n\
             // The least wins, and that is a NaN if there is one.\n\
             fn standing(number: Number) -> vec2u {{\n    \
                 let rank = plain_rank(number);\n    \
                 return select(rank ^ vec2u({}u, {}u), vec2u(), FLOAT_KEYS && rank.y == 0xffffffffu);\n\
             }}\n",
            format.is_float(),
            flip as u32,
            flip >> 32,
        );
        text += include_str!("../../../shaders/sort/rank.wgsl");
    }
    text
}
