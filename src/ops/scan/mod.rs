//! Prefix scans and reductions.
//!
//! Every device combines the numbers in one fixed tree, so a sum of floats rounds alike on all of them.
//! Strict mode also settles subnormals and NaNs, and keeps a driver from regrouping the sums.

mod chained;
mod cpu;
mod portable;
mod recipe;
mod scanner;

use std::sync::Arc;

use super::sort::{Format, Kind, Number};
use crate::device::{Buffer, Device, Length, Part, Region, Share};
use crate::error::{Error, Result};
use crate::info::Feature;

pub use scanner::Scanner;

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
        match operator.needs_f64() && !gpu.info().has(Feature::F64) {
            true => Err(Error::missing_feature("a sum of f64", Feature::F64)),
            false => Ok(operator),
        }
    }

    fn bytes(self) -> u64 {
        self.format.key_bytes.into()
    }

    fn needs_f64(self) -> bool {
        self.is_sum && self.format.is_float() && self.bytes() == 8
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

/// The numbers, or the totals of the tiles of the level below.
struct Level {
    numbers: Region,
    /// With a length on the device, how much of each piece is in use. One launch takes a piece.
    shares: Vec<Share>,
}

/// One step up or down the tree.
enum Stage<'a> {
    /// Writes the total of each tile of `input`.
    Reduce {
        input: &'a Level,
        totals: &'a Region,
        is_lowest: bool,
    },
    /// Scans each tile, starting from its prefix. A single tile has none.
    Scan {
        numbers: &'a Level,
        prefixes: Option<&'a Region>,
        is_inclusive: bool,
    },
}

/// Some numbers, and the levels of tiles' totals above them.
struct Tree<'a> {
    gpu: &'a Device,
    operator: Operator,
    /// `None` on the host.
    kernels: Option<Arc<portable::Kernels>>,
    /// The last is a single tile.
    levels: Vec<Level>,
    /// That tile's total.
    root: Region,
}

impl<'a> Tree<'a> {
    /// With a `length`, the tree is as high as all the numbers would need.
    fn above(
        gpu: &'a Device,
        operator: Operator,
        numbers: &Region,
        root: Option<&Region>,
        length: Option<Length<'_>>,
    ) -> Result<Self> {
        root.iter()
            .chain([&numbers])
            .try_for_each(|region| gpu.owns(region))?;
        let (size, is_counted) = (operator.bytes(), length.is_some());
        let kernels =
            (!gpu.runs_on_host()).then(|| portable::Kernels::build(gpu, operator, is_counted));
        let kernels = kernels.transpose()?;
        let mut levels = vec![match numbers.bytes() {
            // A launch needs something to bind, though none of it is in use.
            0 if is_counted => gpu.scratch(size)?,
            _ => numbers.clone(),
        }];
        let mut len = numbers.bytes() / size;
        while len > TILE {
            len = len.div_ceil(TILE);
            levels.push(gpu.scratch(len * size)?);
        }
        let level = |numbers| Level {
            numbers,
            shares: Vec::new(),
        };
        let mut tree = Self {
            gpu,
            operator,
            kernels,
            levels: levels.into_iter().map(level).collect(),
            root: root.cloned().map_or_else(|| gpu.scratch(size), Ok)?,
        };
        length.map_or(Ok(()), |length| tree.share_out(&length))?;
        Ok(tree)
    }

    fn share_out(&mut self, length: &Length<'_>) -> Result<()> {
        let piece_len = self.kernels.as_ref().map_or(u64::MAX, |it| it.piece_len);
        let (mut parts, mut heights) = (Vec::new(), Vec::new());
        for (height, level) in self.levels.iter().enumerate() {
            let len = level.numbers.bytes() / self.operator.bytes();
            for first in (0..len).step_by(piece_len.min(len) as usize) {
                let part = Part::first(piece_len.min(len - first));
                let part = part.of_coarser(TILE.pow(height as u32), first);
                parts.push(match len <= TILE {
                    // Even nothing has a total.
                    true => part.workgroups(1..=1),
                    false => part.per_workgroup(TILE as u32),
                });
                heights.push(height);
            }
        }
        for (height, share) in heights.into_iter().zip(length.shares(&parts)?) {
            self.levels[height].shares.push(share);
        }
        Ok(())
    }

    fn run(&self, stage: Stage<'_>) -> Result<()> {
        match &self.kernels {
            Some(kernels) => kernels.run(self.gpu, stage, &self.root),
            None => cpu::run(self.gpu, self.operator, stage),
        }
    }

    fn above_level(&self, height: usize) -> Option<&Region> {
        self.levels.get(height + 1).map(|level| &level.numbers)
    }

    /// Reduces this many levels, from the lowest.
    fn reduce(&self, levels: usize) -> Result<()> {
        (0..levels).try_for_each(|height| {
            self.run(Stage::Reduce {
                input: &self.levels[height],
                totals: self.above_level(height).unwrap_or(&self.root),
                is_lowest: height == 0,
            })
        })
    }

    /// Writes the root.
    fn total(&self) -> Result<()> {
        let identity = self.operator.identity().to_le_bytes();
        match self.levels[0].numbers.bytes() {
            0 => self.root.write(&identity[..self.operator.bytes() as usize]),
            _ => self.reduce(self.levels.len()),
        }
    }

    fn scan(&self, is_inclusive: bool) -> Result<()> {
        self.reduce(self.levels.len() - 1)?;
        (0..self.levels.len()).rev().try_for_each(|height| {
            self.run(Stage::Scan {
                numbers: &self.levels[height],
                prefixes: self.above_level(height),
                is_inclusive: is_inclusive && height == 0,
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
        self.scanner(reduction).scan(numbers)
    }

    /// Replaces each number with the reduction of all before it.
    #[track_caller]
    pub fn exclusive_scan<T: Number>(
        &self,
        numbers: &mut Buffer<T>,
        reduction: Reduction,
    ) -> Result<()> {
        self.scanner(reduction).exclusive_scan(numbers)
    }

    /// The reduction of all `numbers`. It waits for queued work.
    #[track_caller]
    pub fn reduce<T: Number>(&self, numbers: &Buffer<T>, reduction: Reduction) -> Result<T> {
        self.scanner(reduction).reduce(numbers)
    }
}
