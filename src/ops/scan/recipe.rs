//! What the kernels of `shaders/scan` have in common.

use bytemuck::{Pod, Zeroable};

use super::Operator;
use crate::device::{Device, Kernel};
use crate::error::Result;
use crate::info::Feature;
use crate::ops::unroll::over_items;
use crate::shader::Options;

/// `Job` in `tree.wgsl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Job {
    pub identity: u64,
    pub first_tile: u32,
    pub has_prefixes: u32,
    pub is_inclusive: u32,
    pub starts_totals: u32,
}

impl Job {
    pub fn new(operator: Operator) -> Self {
        Self {
            identity: operator.identity(),
            ..Self::zeroed()
        }
    }
}

/// A kernel of `tree.wgsl` and `body`.
pub(super) struct Recipe<'a> {
    pub name: &'a str,
    pub body: &'a str,
    pub tile: u32,
    pub threads: u32,
    /// The rounds of its loops over `ITEMS`.
    pub items: u32,
    pub is_counted: bool,
    /// As in [`Options`].
    pub follows_kernel: bool,
}

impl Recipe<'_> {
    pub fn build(&self, gpu: &Device, operator: Operator) -> Result<Kernel> {
        let Self { tile, threads, .. } = self;
        let in_use = match self.is_counted {
            true => {
                "@group(0) @binding(3) var<uniform> share: vec4u;\n\
                 fn in_use(capacity: u32) -> u32 { return share.w; }"
            }
            false => "fn in_use(capacity: u32) -> u32 { return capacity; }",
        };
        // On wgpu a uniform costs each submit a copy, and a reduction is mostly the wait for one submit.
        let has_room = gpu.limits().immediate_bytes as usize >= size_of::<Job>();
        let job = match gpu.info().has(Feature::Immediates) && has_room {
            true => "var<immediate>",
            false => "@group(0) @binding(0) var<uniform>",
        };
        let source = format!(
            "{}const TILE = {tile}u;\nconst THREADS = {threads}u;\n{job} job: Job;\n{in_use}\n{}{}",
            prelude(operator),
            include_str!("../../../shaders/scan/tree.wgsl"),
            over_items(gpu.info(), self.body, self.items)
        );
        let options = Options {
            skip_workgroup_zeroing: true,
            strict_float: operator.is_strict,
            variants_only: self.is_counted,
            follows_kernel: self.follows_kernel,
            ..Options::default()
        };
        gpu.builtin_kernel(self.name, &source, options)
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
