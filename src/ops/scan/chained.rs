//! The scan of `shaders/scan/chained.wgsl`, which reads and writes each number once.

use super::Operator;
use super::recipe::{Job, Recipe};
use crate::backend::BINDING_ALIGNMENT;
use crate::device::{Device, Kernel, Region};
use crate::error::{ErrorKind, Result};
use crate::info::Feature;

/// So many numbers end where a binding can start.
const TAIL: u64 = BINDING_ALIGNMENT / 4;

/// A tile's numbers and threads. The numbers are a power of four, so that a tile is a node of the tree.
fn shape(gpu: &Device, operator: Operator) -> (u32, u32) {
    // A driver that guards each load needs more registers for it, so its threads hold fewer numbers.
    match (gpu.capabilities().own_lowering, operator.bytes()) {
        (true, 4) => (16_384, 512),
        (true, _) => (4096, 64),
        (false, 4) => (4096, 256),
        (false, _) => (4096, 128),
    }
}

pub(super) struct Chained {
    operator: Operator,
    kernel: Kernel,
    tile: u32,
}

impl Chained {
    /// `None` unless the device can scan `numbers` this way.
    pub fn build(gpu: &Device, operator: Operator, numbers: &Region) -> Result<Option<Self>> {
        let (info, size, bytes) = (gpu.info(), operator.bytes(), numbers.bytes());
        let (tile, threads) = shape(gpu, operator);
        // The kernel keeps less than one number in two in workgroup memory.
        let suits = info.has(Feature::ForwardProgress)
            && !gpu.runs_on_host()
            && (!operator.needs_f64() || info.has(Feature::Int64))
            && u64::from(tile / 2) * size <= info.limits.workgroup_bytes.into()
            && threads <= (info.limits.workgroup_threads).min(info.limits.workgroup_size[0])
            && bytes > super::TILE * size
            && bytes <= info.limits.binding_bytes
            && numbers.offset().is_multiple_of(BINDING_ALIGNMENT);
        if !suits {
            return Ok(None);
        }
        let kernel = gpu.cached(operator, || compile(gpu, operator))?;
        Ok(Option::clone(&kernel).map(|kernel| Self {
            operator,
            kernel,
            tile,
        }))
    }

    /// It has to be called inside an operation.
    pub fn scan(&self, gpu: &Device, numbers: &Region, is_inclusive: bool) -> Result<()> {
        let size = self.operator.bytes();
        let tiles = (numbers.bytes() / size).div_ceil(self.tile.into());
        let board = gpu.scratch(4 + tiles * 2 * size)?;
        board.zero()?;
        let job = Job {
            is_inclusive: is_inclusive.into(),
            ..Job::new(self.operator)
        };
        let head = (numbers.bytes() / size - 1) / TAIL * TAIL * size;
        let call = self.kernel.call().uniform("job", job);
        let call = call.bind_region("quads", &numbers.slice(0, head));
        let call = call.bind_region("tail", &numbers.slice(head, numbers.bytes() - head));
        call.bind_region("board", &board).workgroups(tiles).launch()
    }
}

/// `None` if the driver rejects it.
fn compile(gpu: &Device, operator: Operator) -> Result<Option<Kernel>> {
    let (to_words, from_words) = match operator.bytes() {
        _ if operator.needs_f64() => (
            "vec2u(u32(bitcast<u64>(x)), u32(bitcast<u64>(x) >> 32u))",
            "bitcast<f64>(u64(x.x) | (u64(x.y) << 32u))",
        ),
        8 => ("x", "x"),
        _ => ("vec2u(bitcast<u32>(x), 0u)", "bitcast<Number>(x.x)"),
    };
    let (quad, spread, gather) = match operator.bytes() == 8 && !operator.needs_f64() {
        true => (
            "array<vec4u, 2>",
            "array(x[0].xy, x[0].zw, x[1].xy, x[1].zw)",
            "array(vec4(x[0], x[1]), vec4(x[2], x[3]))",
        ),
        false => (
            "vec4<Number>",
            "array(x.x, x.y, x.z, x.w)",
            "vec4(x[0], x[1], x[2], x[3])",
        ),
    };
    let body = format!(
        "const HALVES = {}u;\nalias Quad = {quad};\n\
         fn spread(x: Quad) -> array<Number, 4> {{ return {spread}; }}\n\
         fn gather(x: array<Number, 4>) -> Quad {{ return {gather}; }}\n\
         fn to_words(x: Number) -> vec2u {{ return {to_words}; }}\n\
         fn from_words(x: vec2u) -> Number {{ return {from_words}; }}\n{}",
        operator.bytes() / 2,
        include_str!("../../../shaders/scan/chained.wgsl"),
    );
    let (tile, threads) = shape(gpu, operator);
    let recipe = Recipe {
        name: "scan/chained",
        body: &body,
        tile,
        threads,
        items: tile / 4 / threads,
        is_counted: false,
        follows_kernel: false,
    };
    match recipe.build(gpu, operator) {
        Err(error) if error.kind() == ErrorKind::KernelRejected => {
            tracing::warn!(%error, "the driver rejected the scan of one pass, so that of three is used");
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}
