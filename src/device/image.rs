//! Images: the texels behind a kernel's textures.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, Range};

use bytemuck::Pod;

use super::buffer::{Buffer, View};
use super::grid::Extent;
use super::host_type::HostType;
use super::{Device, Region};
use crate::error::{Error, Result};
use crate::io::DType;
use crate::shader::{ImageFormat, ImageShape};

/// Texels on a device, in one to three dimensions or in layers, with any mip levels.
///
/// A level is its slices or layers, each of those its rows, with no padding. The methods that read and write texels
/// are about level 0; [`level`](Self::level) gives the others.
///
/// ```
/// use isogpu::{ImageFormat, Sampler};
///
/// let source = "@group(0) @binding(0) var photo: texture_2d<f32>;
///     @group(0) @binding(1) var filtering: sampler;
///     @group(0) @binding(2) var mean: texture_storage_2d<r32float, write>;
///     @compute @workgroup_size(1)
///     fn main() { textureStore(mean, vec2(0), textureSampleLevel(photo, filtering, vec2(0.5), 0.0)); }";
/// # let gpu = isogpu::Device::best()?;
/// let photo = gpu.image(ImageFormat::R8Unorm, [2, 2]).upload(&[0u8, 255, 255, 255])?;
/// let mut mean = gpu.image(ImageFormat::R32Float, [1, 1]).alloc()?;
/// gpu.kernel(source, "main")?
///     .call()
///     .bind_image("photo", &photo)
///     .sampler("filtering", Sampler::linear())
///     .bind_image_mut("mean", &mut mean)
///     .threads(1)
///     .launch()?;
/// assert_eq!(mean.download::<f32>()?, [0.75]);
/// # Ok::<(), isogpu::Error>(())
/// ```
pub struct Image {
    region: Region,
    shape: ImageShape,
}

/// Some of an [`Image`]'s mip levels, to read. It goes wherever an `&Image` does.
#[derive(Debug)]
pub struct ImageView<'a> {
    part: Image,
    whole: PhantomData<&'a ()>,
}

/// An [`Image`] or one of its mip levels, to write or to [bind](crate::Call::bind_image_mut).
// It hands out no `&mut Image`, which could be swapped for another and leave the whole image unchanged.
#[derive(Debug)]
pub struct ImageViewMut<'a> {
    part: Image,
    whole: PhantomData<&'a mut ()>,
}

/// Makes an [`Image`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ImageBuilder<'a> {
    device: &'a Device,
    shape: ImageShape,
}

impl Device {
    /// Starts to describe an image with this width, and any height and depth.
    pub fn image(&self, format: ImageFormat, size: impl Extent) -> ImageBuilder<'_> {
        let size = size
            .counts()
            .map(|axis| axis.clamp(0, u32::MAX.into()) as u32);
        ImageBuilder {
            device: self,
            shape: ImageShape {
                format,
                size,
                layers: 1,
                levels: 1,
            },
        }
    }

    /// An image of zeros.
    pub(crate) fn alloc_image(&self, shape: ImageShape) -> Result<Image> {
        shape.check()?;
        let region = self.scratch(shape.bytes())?;
        region.zero()?;
        Ok(Image { region, shape })
    }
}

impl ImageBuilder<'_> {
    /// The layers of an array, or six for each cube. The default is 1.
    pub fn layers(mut self, layers: u32) -> Self {
        self.shape.layers = layers;
        self
    }

    /// The number of mip levels, each half the size of the one before, rounded down. The default is 1.
    pub fn mip_levels(mut self, levels: u32) -> Self {
        self.shape.levels = levels;
        self
    }

    /// An image of zeros.
    pub fn alloc(self) -> Result<Image> {
        self.device.alloc_image(self.shape)
    }

    /// An image whose level 0 holds `texels`, as [`Image::write`] takes them. Any other levels are zeros.
    pub fn upload<T: Pod>(self, texels: &[T]) -> Result<Image> {
        let mut image = self.alloc()?;
        image.write(texels)?;
        Ok(image)
    }
}

impl Image {
    /// The format of its texels.
    pub fn format(&self) -> ImageFormat {
        self.shape.format
    }

    /// The width, height and depth of level 0.
    pub fn size(&self) -> [u32; 3] {
        self.shape.size
    }

    /// The number of layers.
    pub fn layers(&self) -> u32 {
        self.shape.layers
    }

    /// The number of mip levels.
    pub fn mip_levels(&self) -> u32 {
        self.shape.levels
    }

    /// Waits for queued work, and returns the texels. `T` is a channel, a texel, or a byte.
    pub fn download<T: Pod>(&self) -> Result<Vec<T>> {
        self.texels()?.download()
    }

    /// Replaces the texels. `T` is a channel, a texel, or a byte, and nothing is converted.
    pub fn write<T: Pod>(&mut self, texels: &[T]) -> Result<()> {
        (self.replaced_by::<T>(size_of_val(texels) as u64)?).write(bytemuck::cast_slice(texels))
    }

    /// The texels as a buffer, to copy, transform or bind.
    pub fn texels<T: Pod>(&self) -> Result<View<'_, T>> {
        self.texels_as::<T>().map(View::of)
    }

    /// Replaces the texels with the contents of a buffer on the same device.
    pub fn copy_from<T: Pod>(&mut self, texels: &Buffer<T>) -> Result<()> {
        let source = texels.region();
        self.replaced_by::<T>(source.bytes())?.copy_from(source)
    }

    /// One mip level.
    pub fn level(&self, level: u32) -> Result<ImageView<'_>> {
        Ok(ImageView {
            part: self.part(level..level.saturating_add(1))?,
            whole: PhantomData,
        })
    }

    /// One mip level, to change.
    pub fn level_mut(&mut self, level: u32) -> Result<ImageViewMut<'_>> {
        self.part(level..level.saturating_add(1))
            .map(ImageViewMut::of)
    }

    /// The levels before `level`, and that level to change, so that one launch can make it from them.
    pub fn split_at_level(&mut self, level: u32) -> Result<(ImageView<'_>, ImageViewMut<'_>)> {
        let (part, whole) = (self.part(0..level)?, PhantomData);
        Ok((ImageView { part, whole }, self.level_mut(level)?))
    }

    /// `region` has the size of `shape`, which has been checked.
    pub(crate) fn from_region(region: Region, shape: ImageShape) -> Self {
        Self { region, shape }
    }

    pub(crate) fn shape(&self) -> &ImageShape {
        &self.shape
    }

    /// All levels.
    pub(crate) fn region(&self) -> &Region {
        &self.region
    }

    /// The texels of one of its levels, without the padding that follows.
    pub(crate) fn level_region(&self, level: u32) -> Region {
        let bytes = self.shape.level_bytes(level);
        self.region.slice(bytes.start, bytes.end - bytes.start)
    }

    fn part(&self, levels: Range<u32>) -> Result<Self> {
        let (Range { start, end }, length) = (levels.clone(), self.shape.levels);
        if start >= end || end > length {
            let message = format!("mip levels {start}..{end} are not some of an image's {length}");
            let error = Error::invalid_argument(message).with("start", start);
            return Err(error.with("end", end).with("length", length));
        }
        let shape = self.shape.part(levels);
        let region = (self.region).slice(self.shape.level_bytes(start).start, shape.bytes());
        Ok(Self { region, shape })
    }

    fn replaced_by<T: Pod>(&self, given: u64) -> Result<Region> {
        let region = self.texels_as::<T>()?;
        let required = region.bytes();
        if given != required {
            let shape = self.shape.part(0..1);
            let message = format!("an image of {shape} takes {required} bytes, not {given}");
            let error = Error::invalid_argument(message);
            return Err(error.with("required", required).with("given", given));
        }
        Ok(region)
    }

    /// Integers may stand for each other and for `f16`, which Rust lacks. A float must be the format's own.
    fn texels_as<T: Pod>(&self) -> Result<Region> {
        let (format, region) = (self.format(), self.level_region(0));
        let (channel, _) = format.elements();
        if let Some(given) = HostType::of::<T>().scalar
            && given != channel
            && (!given.is_integer() || channel == DType::F32)
        {
            let message = format!("an image of {format} holds {channel}, not {given}");
            return Err(Error::invalid_argument(message));
        }
        Buffer::<u8>::from_region(region.clone()).cast::<T>()?;
        Ok(region)
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Image({} on {})",
            self.shape,
            self.region.shared().info.id
        )
    }
}

impl ImageViewMut<'_> {
    /// As [`Image::write`].
    pub fn write<T: Pod>(&mut self, texels: &[T]) -> Result<()> {
        self.part.write(texels)
    }

    /// As [`Image::copy_from`].
    pub fn copy_from<T: Pod>(&mut self, texels: &Buffer<T>) -> Result<()> {
        self.part.copy_from(texels)
    }

    fn of(part: Image) -> Self {
        Self {
            part,
            whole: PhantomData,
        }
    }
}

impl Deref for ImageView<'_> {
    type Target = Image;

    fn deref(&self) -> &Image {
        &self.part
    }
}

impl Deref for ImageViewMut<'_> {
    type Target = Image;

    fn deref(&self) -> &Image {
        &self.part
    }
}

impl<'a> From<&'a mut Image> for ImageViewMut<'a> {
    fn from(image: &'a mut Image) -> Self {
        Self::of(Image::from_region(image.region.clone(), image.shape))
    }
}

impl<'a> From<&'a mut ImageViewMut<'_>> for ImageViewMut<'a> {
    fn from(view: &'a mut ImageViewMut<'_>) -> Self {
        Self::from(&mut view.part)
    }
}
