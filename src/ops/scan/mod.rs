//! Prefix scans and reductions.
//!
//! Every device combines the numbers in one fixed tree, so a sum of floats rounds alike on all of them.
//! Strict mode also settles subnormals and NaNs, and keeps a driver from regrouping the sums.

mod cpu;
mod portable;

use super::sort::{Format, Kind, Number};
use crate::device::{Buffer, Device, Region, blame_caller};
use crate::error::{Error, Result};
use crate::info::Feature;

/// The numbers that one step up the tree turns into one.
const TILE: u64 = 1024;

/// How two numbers become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduction {
    /// Integers wrap. For `f64` the device needs [`Feature::F64`]. The sum of nothing is 0.
    Sum,
    /// A NaN wins, and of equal numbers the first. The least of nothing is the type's greatest, or ∞.
    Min,
    /// A NaN wins, and of equal numbers the first. The greatest of nothing is the type's least, or −∞.
    Max,
}

/// A reduction of one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Operator {
    is_sum: bool,
    /// Whether it is a sum of floats in strict mode.
    is_strict: bool,
    /// The order in which the first of two numbers wins.
    format: Format,
}

impl Operator {
    fn new<T: Number>(gpu: &Device, reduction: Reduction) -> Result<Self> {
        let is_float_sum = reduction == Reduction::Sum && T::KIND == Kind::Float;
        let operator = Self {
            is_sum: reduction == Reduction::Sum,
            is_strict: is_float_sum && gpu.has_strict_float(),
            format: Format {
                kind: T::KIND,
                descending: reduction == Reduction::Max,
                key_bytes: size_of::<T>() as u32,
                value_bytes: 0,
            },
        };
        let needs_f64 = is_float_sum && size_of::<T>() == 8;
        match needs_f64 && !gpu.info().has(Feature::F64) {
            true => Err(Error::missing_feature("a sum of f64", Feature::F64)),
            false => Ok(operator),
        }
    }

    fn bytes(self) -> u64 {
        self.format.key_bytes.into()
    }

    /// The bits of the number that changes nothing.
    fn identity(self) -> u64 {
        let infinity = if self.format.descending {
            -f64::INFINITY
        } else {
            f64::INFINITY
        };
        match (self.is_sum, self.format.is_float(), self.bytes()) {
            (true, ..) => 0,
            (_, false, _) => !self.format.flip(),
            (_, true, 4) => (infinity as f32).to_bits().into(),
            (_, true, _) => infinity.to_bits(),
        }
    }
}

/// One step up or down the tree.
enum Stage<'a> {
    /// Writes the total of each tile of `input`.
    Reduce {
        input: &'a Region,
        totals: &'a Region,
    },
    /// Scans each tile, starting from its prefix. A single tile has none.
    Scan {
        numbers: &'a Region,
        prefixes: Option<&'a Region>,
        is_inclusive: bool,
    },
}

/// The levels of tiles' totals above some numbers, up to a single one.
struct Tree<'a> {
    gpu: &'a Device,
    operator: Operator,
    /// `None` on the host.
    kernels: Option<portable::Kernels>,
    levels: Vec<Region>,
}

impl<'a> Tree<'a> {
    fn above(gpu: &'a Device, operator: Operator, numbers: &Region) -> Result<Self> {
        gpu.owns(numbers)?;
        let kernels = (!gpu.runs_on_host()).then(|| portable::Kernels::build(gpu, operator));
        let mut levels = vec![numbers.clone()];
        let mut len = numbers.bytes() / operator.bytes();
        while len > 1 || levels.len() == 1 {
            len = len.div_ceil(TILE).max(1);
            levels.push(gpu.scratch(len * operator.bytes())?);
        }
        Ok(Self {
            gpu,
            operator,
            kernels: kernels.transpose()?,
            levels,
        })
    }

    fn run(&self, stage: Stage<'_>) -> Result<()> {
        match &self.kernels {
            Some(kernels) => kernels.run(self.gpu, stage, self.root()),
            None => cpu::run(self.gpu, self.operator, stage),
        }
    }

    fn root(&self) -> &Region {
        &self.levels[self.levels.len() - 1]
    }

    fn reduce(&self, levels: &[Region]) -> Result<()> {
        (levels.iter().zip(&levels[1..]))
            .try_for_each(|(input, totals)| self.run(Stage::Reduce { input, totals }))
    }

    fn scan(&self, is_inclusive: bool) -> Result<()> {
        let levels = &self.levels[..self.levels.len() - 1];
        self.reduce(levels)?;
        (0..levels.len()).rev().try_for_each(|level| {
            self.run(Stage::Scan {
                numbers: &levels[level],
                prefixes: levels.get(level + 1),
                is_inclusive: is_inclusive && level == 0,
            })
        })
    }
}

impl Device {
    /// Replaces each number with the reduction of itself and all before it.
    ///
    /// ```
    /// # use isogpu::{Device, Reduction};
    /// # let gpu = Device::best()?;
    /// let mut numbers = gpu.upload(&[3i32, -1, 4, 1])?;
    /// assert_eq!(gpu.reduce(&numbers, Reduction::Min)?, -1);
    /// gpu.scan(&mut numbers, Reduction::Sum)?;
    /// assert_eq!(numbers.download()?, [3, 2, 6, 7]);
    /// # Ok::<(), isogpu::Error>(())
    /// ```
    #[track_caller]
    pub fn scan<T: Number>(&self, numbers: &mut Buffer<T>, reduction: Reduction) -> Result<()> {
        let _blame = blame_caller();
        let tree = Tree::above(self, Operator::new::<T>(self, reduction)?, numbers.region())?;
        self.operation(|| tree.scan(true))
    }

    /// Replaces each number with the reduction of all before it.
    #[track_caller]
    pub fn exclusive_scan<T: Number>(
        &self,
        numbers: &mut Buffer<T>,
        reduction: Reduction,
    ) -> Result<()> {
        let _blame = blame_caller();
        let tree = Tree::above(self, Operator::new::<T>(self, reduction)?, numbers.region())?;
        self.operation(|| tree.scan(false))
    }

    /// The reduction of all `numbers`. It waits for queued work.
    #[track_caller]
    pub fn reduce<T: Number>(&self, numbers: &Buffer<T>, reduction: Reduction) -> Result<T> {
        let _blame = blame_caller();
        let operator = Operator::new::<T>(self, reduction)?;
        let tree = Tree::above(self, operator, numbers.region())?;
        let mut result = operator.identity().to_le_bytes();
        let result = &mut result[..size_of::<T>()];
        if numbers.is_empty() {
            self.sync()?;
        } else {
            self.operation(|| tree.reduce(&tree.levels))?;
            tree.root().read(result)?;
        }
        Ok(bytemuck::pod_read_unaligned(result))
    }
}
