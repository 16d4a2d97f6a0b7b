//! The kernels of `shaders/scan`, and their launches.

use super::{Operator, Stage, TILE};
use crate::backend::BINDING_ALIGNMENT;
use crate::device::{Device, Kernel, Region};
use crate::error::Result;
use crate::shader::Options;

pub(super) struct Kernels {
    operator: Operator,
    /// The most numbers that one launch takes: the whole tiles that fit a binding.
    pub piece_len: u64,
    reduce: Kernel,
    scan: Kernel,
}

impl Kernels {
    pub fn build(gpu: &Device, operator: Operator, is_counted: bool) -> Result<Self> {
        let in_use = match is_counted {
            true => {
                "@group(0) @binding(4) var<uniform> share: vec4u;\n\
                 fn in_use(capacity: u32) -> u32 { return share.w; }\n"
            }
            false => "fn in_use(capacity: u32) -> u32 { return capacity; }\n",
        };
        let source = prelude(operator) + in_use + include_str!("../../../shaders/scan/scan.wgsl");
        let build = |name, entry: &str| {
            let options = Options {
                entry: Some(entry.to_owned()),
                skip_workgroup_zeroing: true,
                strict_float: operator.is_strict,
                variants_only: is_counted,
                ..Options::default()
            };
            gpu.builtin_kernel(name, &source, options)
        };
        let room = gpu.limits().binding_bytes.saturating_sub(BINDING_ALIGNMENT);
        Ok(Self {
            operator,
            piece_len: (room / (TILE * operator.bytes())).max(1) * TILE,
            reduce: build("scan/reduce", "reduce")?,
            scan: build("scan/scan", "scan")?,
        })
    }

    /// Launches `stage` in pieces that each fit a binding. `unused` stands in for missing prefixes.
    pub fn run(&self, stage: Stage<'_>, unused: &Region) -> Result<()> {
        let is_of_totals = matches!(
            stage,
            Stage::Reduce {
                is_lowest: false,
                ..
            }
        );
        let (kernel, name, level, tiles, is_inclusive) = match stage {
            Stage::Reduce { input, totals, .. } => {
                (&self.reduce, "input", input, Some(totals), false)
            }
            Stage::Scan {
                numbers,
                prefixes,
                is_inclusive,
            } => (&self.scan, "numbers", numbers, prefixes, is_inclusive),
        };
        let tile_bytes = TILE * self.operator.bytes();
        let (array, piece_bytes) = (&level.numbers, self.piece_len * self.operator.bytes());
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
                    (is_of_totals && offset == 0).into(),
                ];
                let call = kernel.call().uniform("job", job).bind_region(name, &piece);
                let call = call.bind_region("tiles", tiles.unwrap_or(unused));
                let share = level.shares.get((offset / piece_bytes) as usize);
                call.launch_share(share, piece.bytes().div_ceil(tile_bytes) as u32)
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
