//! The scan of `shaders/scan/chained.wgsl`, which takes each number from memory and back once.

use super::Operator;
use super::recipe::{Job, Recipe};
use crate::backend::BINDING_ALIGNMENT;
use crate::device::{Device, Kernel, Region};
use crate::error::{ErrorKind, Result};
use crate::info::Feature;

/// So many numbers end where a binding can start.
const TAIL: u64 = BINDING_ALIGNMENT / 4;

/// A smaller cache would lose a tile before it is read again.
const LEAST_LAGGING_CACHE_BYTES: u64 = 32 << 20;
/// The share of the cache that lies between a tile's two reads.
const LAG_PERCENT: u64 = 15;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Shape {
    /// The numbers in a tile: a power of four, so that it is a node of the tree.
    tile: u32,
    threads: u32,
    /// In tiles, or 0 for one workgroup to a tile.
    lag: u32,
}

impl Shape {
    fn new(gpu: &Device, size: u64, bytes: u64) -> Self {
        // Numbers that fit in the cache arrive so soon that there is little waiting to save.
        let cache = (gpu.limits().cache_bytes)
            .or(gpu.capabilities().least_cache_bytes)
            .filter(|cache| (LEAST_LAGGING_CACHE_BYTES..bytes).contains(cache));
        // A driver that guards each load needs more registers for it, so its threads hold fewer numbers.
        let (tile, threads) = match (gpu.capabilities().own_lowering, size) {
            _ if cache.is_some() => (4096, 256),
            (true, 4) => (16_384, 512),
            (false, 4) => (4096, 256),
            _ => (4096, 128),
        };
        let lag = cache.map_or(0, |it| it * LAG_PERCENT / 100 / (u64::from(tile) * size));
        Self {
            tile,
            threads,
            lag: lag as u32,
        }
    }
}

pub(super) struct Chained {
    operator: Operator,
    kernel: Kernel,
    shape: Shape,
}

impl Chained {
    /// `None` unless the device can scan `numbers` this way.
    pub fn build(gpu: &Device, operator: Operator, numbers: &Region) -> Result<Option<Self>> {
        let (info, size, bytes) = (gpu.info(), operator.bytes(), numbers.bytes());
        let shape = Shape::new(gpu, size, bytes);
        // The kernel keeps less than one number in two in workgroup memory.
        let suits = info.has(Feature::ForwardProgress)
            && !gpu.runs_on_host()
            && (size == 4 || info.has(Feature::Subgroups))
            && (!operator.needs_f64() || info.has(Feature::Int64))
            && u64::from(shape.tile / 2) * size <= info.limits.workgroup_bytes.into()
            && shape.threads <= (info.limits.workgroup_threads).min(info.limits.workgroup_size[0])
            && bytes > super::TILE * size
            && bytes <= info.limits.binding_bytes
            && numbers.offset().is_multiple_of(BINDING_ALIGNMENT);
        match suits {
            true => Self::of_shape(gpu, operator, shape),
            false => Ok(None),
        }
    }

    fn of_shape(gpu: &Device, operator: Operator, shape: Shape) -> Result<Option<Self>> {
        let kernel = gpu.cached((operator, shape), || compile(gpu, operator, shape))?;
        Ok(Option::clone(&kernel).map(|kernel| Self {
            operator,
            kernel,
            shape,
        }))
    }

    /// It has to be called inside an operation.
    pub fn scan(&self, gpu: &Device, numbers: &Region, is_inclusive: bool) -> Result<()> {
        let size = self.operator.bytes();
        let tiles = (numbers.bytes() / size).div_ceil(self.shape.tile.into());
        let board = gpu.scratch(4 + tiles * 2 * size)?;
        board.zero()?;
        let job = Job {
            is_inclusive: is_inclusive.into(),
            ..Job::new(self.operator)
        };
        let head = (numbers.bytes() / size - 1) / TAIL * TAIL * size;
        let call = self.kernel.call().uniform("job", job);
        let call = call.bind_region("head", &numbers.slice(0, head));
        let call = call.bind_region("tail", &numbers.slice(head, numbers.bytes() - head));
        let workgroups = match u64::from(self.shape.lag) {
            0 => tiles,
            lag => 2 * (tiles + lag),
        };
        (call.bind_region("board", &board).workgroups(workgroups)).launch()
    }
}

/// Defines `Quad`, and the functions that move one.
fn quads(operator: Operator) -> String {
    let (to_words, from_words) = match operator.bytes() {
        4 => return include_str!("../../../shaders/scan/narrow.wgsl").to_owned(),
        _ if operator.needs_f64() => (
            "vec2u(u32(bitcast<u64>(x)), u32(bitcast<u64>(x) >> 32u))",
            "bitcast<f64>(u64(x.x) | (u64(x.y) << 32u))",
        ),
        _ => ("x", "x"),
    };
    format!(
        "fn to_words(x: Number) -> vec2u {{ return {to_words}; }}\n\
         fn from_words(x: vec2u) -> Number {{ return {from_words}; }}\n{}",
        include_str!("../../../shaders/scan/wide.wgsl"),
    )
}

/// `None` if the driver rejects it.
fn compile(gpu: &Device, operator: Operator, shape: Shape) -> Result<Option<Kernel>> {
    let Shape { tile, threads, lag } = shape;
    let body = format!(
        "const LAG = {lag}u;\n{}{}",
        quads(operator),
        include_str!("../../../shaders/scan/chained.wgsl"),
    );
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Number, Reduction};

    /// Only a GPU with a large cache lags, and only over more numbers than that holds.
    fn compare_with_the_host<T: Number + PartialEq>(numbers: &[T]) {
        let builder = Device::builder().device("cpu".parse().unwrap());
        let cpu = builder.open().unwrap();
        let gpu = builder.portable_ops(true).checked_ops(true).open().unwrap();
        let mut expected = cpu.upload(numbers).unwrap();
        cpu.scan(&mut expected, Reduction::Sum).unwrap();
        let operator = Operator::new::<T>(&gpu, Reduction::Sum).unwrap();
        for lag in [1, 19, 400] {
            let shape = Shape {
                tile: 1024,
                threads: 64,
                lag,
            };
            let chained = Chained::of_shape(&gpu, operator, shape).unwrap().unwrap();
            let found = gpu.upload(numbers).unwrap();
            (gpu.operation(|| chained.scan(&gpu, found.region(), true))).unwrap();
            assert!(found.download() == expected.download(), "a lag of {lag}");
        }
    }

    #[test]
    fn a_scan_that_lags_adds_in_the_same_order() {
        let numbers = Vec::from_iter((0..258 * 1024 + 70).map(|at| f64::from(at).sin()));
        compare_with_the_host(&numbers);
        compare_with_the_host(&Vec::from_iter(numbers.iter().map(|&it| it as f32)));
    }
}
