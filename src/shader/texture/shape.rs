//! Where an image's levels lie in its buffer.

use std::fmt;
use std::ops::Range;

use super::ImageFormat;
use crate::error::{Error, Result};

/// Along one axis, and in layers.
pub(crate) const MAX_IMAGE_SIZE: u32 = 1 << 16;
/// A kernel finds a texel by a `u32`, and takes the last of those for none.
const MAX_TEXELS: u64 = 1 << 31;
/// So that every device can bind one level alone.
const LEVEL_ALIGNMENT: u64 = 256;

/// All that is known of an image besides its texels. Each level is layers or slices of rows, with no padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ImageShape {
    pub format: ImageFormat,
    pub size: [u32; 3],
    pub layers: u32,
    pub levels: u32,
}

impl ImageShape {
    pub fn check(&self) -> Result<()> {
        let most_levels = u32::BITS - self.size.into_iter().fold(0, u32::max).leading_zeros();
        let mut axes = self.size.iter().chain([&self.layers]);
        let problem = if !axes.all(|axis| (1..=MAX_IMAGE_SIZE).contains(axis)) {
            format!("each axis, and the layers, must number from 1 to {MAX_IMAGE_SIZE}")
        } else if self.size[2] > 1 && self.layers > 1 {
            "one with depth has no layers".to_owned()
        } else if !(1..=most_levels).contains(&self.levels) {
            format!("that size has 1 to {most_levels} mip levels")
        } else if self.bytes() / self.format.texel_bytes() as u64 > MAX_TEXELS {
            format!("it is over the limit of {MAX_TEXELS} texels")
        } else {
            return Ok(());
        };
        let message = format!("there is no image of {self}: {problem}");
        Err(Error::invalid_argument(message))
    }

    /// The shape of some of its levels.
    pub fn part(&self, levels: Range<u32>) -> Self {
        Self {
            size: self.size.map(|axis| (axis >> levels.start).max(1)),
            levels: levels.end - levels.start,
            ..*self
        }
    }

    /// The bytes that hold the texels of `level`.
    pub fn level_bytes(&self, level: u32) -> Range<u64> {
        (0..=level).fold(0..0, |before: Range<u64>, level| {
            let size = self.part(level..level).size.map(u64::from);
            let texels = size.iter().product::<u64>() * u64::from(self.layers);
            let start = before.end.next_multiple_of(LEVEL_ALIGNMENT);
            start..start + texels * self.format.texel_bytes() as u64
        })
    }

    /// Of all levels, in whole words.
    pub fn bytes(&self) -> u64 {
        self.level_bytes(self.levels - 1).end.next_multiple_of(4)
    }

    /// Its rows of [`Role::Extents`](crate::shader::Role::Extents).
    pub fn extents(&self) -> impl Iterator<Item = [u32; 4]> {
        (0..self.levels).map(|level| {
            let [width, height, depth] = self.part(level..level).size;
            let first = self.level_bytes(level).start / self.format.texel_bytes() as u64;
            [width, height, depth * self.layers, first as u32]
        })
    }
}

/// `640x480 rgba8unorm in 6 layers and 3 mip levels`
impl fmt::Display for ImageShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.size {
            [width, height, 1] => write!(f, "{width}x{height} {}", self.format)?,
            [width, height, depth] => write!(f, "{width}x{height}x{depth} {}", self.format)?,
        }
        match (self.layers, self.levels) {
            (1, 1) => Ok(()),
            (layers, 1) => write!(f, " in {layers} layers"),
            (1, levels) => write!(f, " in {levels} mip levels"),
            (layers, levels) => write!(f, " in {layers} layers and {levels} mip levels"),
        }
    }
}
