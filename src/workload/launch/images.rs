//! Arrays as the images behind a kernel's textures.
//!
//! An array holds one mip level, in NumPy's order: layers or depth, height, width, and then any channels. Level 0 goes
//! by the texture's name, and the others as `name.1`, `name.2` and so on.

use std::collections::BTreeMap;

use super::packing::Packing;
use super::{Extent, PreparedKernel};
use crate::device::{Device, Image, Kernel, Region};
use crate::error::Result;
use crate::io::{Array, DType, Scalar, Shape};
use crate::shader::{
    Binding, Encoding, ImageFormat, ImageShape, Sampler, TextureClass, TextureType,
};

/// One mip level of a kernel's texture.
#[derive(Clone, Copy)]
pub(super) struct Level<'a> {
    pub binding: &'a Binding,
    pub ty: TextureType,
    pub number: u32,
    /// Unless the array is to decide it.
    pub format: Option<ImageFormat>,
}

impl Level<'_> {
    fn mismatch<T>(&self, problem: impl std::fmt::Display) -> Result<T> {
        Err(Packing::new(self.binding).mismatch(problem))
    }

    /// Before the channels.
    pub fn axes(&self) -> usize {
        self.ty.dimensions + usize::from(self.ty.has_layers())
    }

    /// The format that elements of `dtype` make, with so many to a texel.
    fn format_of(&self, dtype: DType, channels: usize) -> Option<ImageFormat> {
        let fits = |format: &ImageFormat| format.elements() == (dtype, channels);
        let is_plain = |format: &ImageFormat| format.widths().len() == channels;
        match self.format {
            Some(format) => Some(format).filter(fits),
            None => (ImageFormat::ALL.iter().copied())
                .find(|it| fits(it) && is_plain(it) && self.ty.takes(*it)),
        }
    }

    /// The format where no array decides it.
    pub fn usual_format(&self) -> ImageFormat {
        self.format.unwrap_or(self.ty.default_format())
    }

    /// The image of one level that such an array is.
    fn image_of(&self, dtype: DType, shape: &[usize]) -> Result<ImageShape> {
        let (axes, channels) = match shape.split_at_checked(self.axes()) {
            Some((axes, [])) => (axes, 1),
            Some((axes, &[channels])) => (axes, channels),
            _ => {
                let outer = if self.ty.has_layers() {
                    "layers"
                } else {
                    "depth"
                };
                let names = [outer, "height", "width"][3 - self.axes()..].join(", ");
                let problem = format!(
                    "it takes the shape ({names}, channels), not {}",
                    Shape(shape)
                );
                return self.mismatch(problem);
            }
        };
        let Some(format) = self.format_of(dtype, channels) else {
            return self.mismatch(match self.format.map(|it| (it, it.elements())) {
                Some((format, (own, count))) => {
                    format!("a texel of {format} is {count} of {own}, not {channels} of {dtype}")
                }
                None => format!("none of its formats has a texel of {channels} of {dtype}"),
            });
        };
        let axis = |from_end: usize| {
            let length = axes.iter().rev().nth(from_end).copied().unwrap_or(1);
            u32::try_from(length).unwrap_or(u32::MAX)
        };
        let (depth, layers) = match self.ty.has_layers() {
            true => (1, axis(2)),
            false => (axis(2), 1),
        };
        Ok(ImageShape {
            format,
            size: [axis(0), axis(1), depth],
            layers,
            levels: 1,
        })
    }

    /// Zeros, in a `shape` that may leave out the channels.
    pub fn zeros(&self, shape: &[usize]) -> Result<Array> {
        let (dtype, channels) = self.usual_format().elements();
        let mut shape = shape.to_vec();
        shape.extend((shape.len() == self.axes() && channels > 1).then_some(channels));
        self.check(&self.image_of(dtype, &shape)?)?;
        Array::zeros(dtype, &shape)
    }

    /// The axes of an image with one texel for each of `threads`.
    pub fn shape_over(&self, [x, y, z]: [usize; 3]) -> Vec<usize> {
        [z, y, x][3 - self.axes()..].to_vec()
    }

    fn check(&self, image: &ImageShape) -> Result<()> {
        image
            .check()
            .or_else(|error| self.mismatch(error.message()))?;
        (self.ty.shape_problem(image)).map_or(Ok(()), |it| self.mismatch(format!("it {it}")))
    }

    /// Brings what a file held to one of the texture's formats, where no value changes. What is still wrong with it is
    /// refused when it is bound.
    pub fn conform(&self, mut array: Array, is_picture: bool) -> Result<Array> {
        let usual = self.usual_format();
        let (dtype, channels) = usual.elements();
        if is_picture {
            // A grey picture is grey in every channel, as it is in a browser.
            if array.shape().len() == 2 && channels == 4 {
                array = with_alpha(&array, array.shape(), [0; 3], self)?;
            }
            if self.axes() == 3 {
                let shape = [&[1], array.shape()].concat();
                array = array.reshape(&shape)?;
            }
        }
        let is_integer = usual.sampled_type() != "f32";
        let converts = match array.dtype().is_integer() {
            true => is_integer,
            false => usual.encoding() == Encoding::Float && !dtype.is_integer(),
        };
        if converts && (1..=4).all(|channels| self.format_of(array.dtype(), channels).is_none()) {
            array = array
                .convert(dtype)
                .or_else(|error| self.mismatch(error.message()))?;
        }
        match array.shape().split_at_checked(self.axes()) {
            Some((axes, [3])) => with_alpha(&array, axes, [0, 1, 2], self),
            _ => Ok(array),
        }
    }
}

/// Four channels: those of `array` that `colours` names, and an alpha of one.
fn with_alpha(array: &Array, axes: &[usize], colours: [usize; 3], level: &Level) -> Result<Array> {
    let (dtype, size) = (array.dtype(), array.dtype().size());
    let one = match level.format_of(dtype, 4).map(ImageFormat::encoding) {
        None => return Ok(array.clone()),
        Some(Encoding::Unorm | Encoding::Srgb) => (1 << (8 * size)) - 1,
        Some(Encoding::Snorm) => (1 << (8 * size - 1)) - 1,
        Some(_) => 1,
    };
    let mut wider = Array::zeros(dtype, &[axes, &[4]].concat())?;
    let texels = array.bytes().chunks_exact((colours[2] + 1) * size);
    for (from, to) in texels.zip(wider.bytes_mut().chunks_exact_mut(4 * size)) {
        for (slot, colour) in to.chunks_exact_mut(size).zip(colours) {
            slot.copy_from_slice(&from[colour * size..][..size]);
        }
        Scalar::Integer(one).store(dtype, &mut to[3 * size..]);
    }
    Ok(wider)
}

/// What a kernel's settings say of its textures and samplers.
#[derive(Clone, Debug, Default)]
pub(super) struct TextureSettings {
    formats: BTreeMap<String, ImageFormat>,
    samplers: BTreeMap<String, Sampler>,
}

impl PreparedKernel {
    /// Takes out of the settings those such as `photo.format=rgba8unorm-srgb` and `smoothing.filter=linear`.
    pub(super) fn take_texture_settings(&mut self) -> Result<()> {
        let mut settings = std::mem::take(&mut self.settings);
        // `filter` gives way to `mag_filter`, whichever comes first.
        settings.sort_by_key(|it| !it.0.ends_with(".filter") && !it.0.ends_with(".address_mode"));
        for (name, text) in settings {
            let (owner, member) = name.split_once('.').unwrap_or((&name, ""));
            let in_setting = |error: crate::Error| error.context(format_args!("`{name}`"));
            if self.interface.samplers().any(|it| it.name == owner) {
                let sampler = self.textures.samplers.entry(owner.to_owned());
                (sampler.or_insert(Sampler::nearest()).set(member, &text)).map_err(in_setting)?;
            } else if let Some(level) = self.level(owner) {
                if member != "format" {
                    return level.mismatch(format!("only `{owner}.format` can be set"));
                }
                let format = text.parse().map_err(in_setting)?;
                if let Some(problem) = level.ty.format_problem(format) {
                    return level.mismatch(format!("it {problem}"));
                }
                self.textures.formats.insert(owner.to_owned(), format);
            } else {
                self.settings.push((name, text));
            }
        }
        Ok(())
    }

    /// The samplers that no setting mentions, and that are therefore WebGPU's default.
    pub fn unset_samplers(&self) -> impl Iterator<Item = &Binding> {
        let samplers = self.interface.samplers();
        samplers.filter(|it| !self.textures.samplers.contains_key(&it.name))
    }

    pub(super) fn level(&self, name: &str) -> Option<Level<'_>> {
        let (texture, number) = match name.split_once('.') {
            Some((texture, digits)) if !digits.starts_with(['0', '+']) => {
                (texture, digits.parse().ok()?)
            }
            _ => (name, 0),
        };
        let binding = self
            .interface
            .bindings
            .iter()
            .find(|it| it.name == texture)?;
        let ty = binding.texture?;
        let format = match ty.class {
            // No kernel can tell, and an array's channels are then always in the order RGBA.
            TextureClass::Storage(ImageFormat::Bgra8Unorm) => Some(ImageFormat::Rgba8Unorm),
            TextureClass::Storage(format) => Some(format),
            _ => self.textures.formats.get(texture).copied(),
        };
        Some(Level {
            binding,
            ty,
            number,
            format,
        })
    }

    /// Whether `name` is a texture, or a level of one.
    pub fn is_texture(&self, name: &str) -> bool {
        self.level(name).is_some()
    }

    /// Checks the name, element type and shape of each of a launch's `arrays` that is for a texture.
    pub fn images<'a>(
        &self,
        arrays: impl IntoIterator<Item = (&'a str, DType, &'a [usize])>,
    ) -> Result<Images> {
        let levels = (arrays.into_iter()).filter_map(|it| Some((self.level(it.0)?, it)));
        let mut levels = Vec::from_iter(levels);
        levels.sort_by_key(|(level, _)| level.number);
        let mut textures: BTreeMap<String, BoundTexture> = BTreeMap::new();
        for (level, (name, dtype, shape)) in levels {
            let given = level.image_of(dtype, shape)?;
            let texture = textures
                .entry(level.binding.name.clone())
                .or_insert(BoundTexture {
                    shape: given,
                    is_written: level.ty.is_writable(),
                    levels: Vec::new(),
                });
            if texture.levels.len() != level.number as usize {
                return level.mismatch(format!("level {} is missing", texture.levels.len()));
            }
            texture.levels.push(name.to_owned());
            texture.shape.levels = level.number + 1;
            level.check(&texture.shape)?;
            let needed = texture.shape.part(level.number..level.number + 1);
            if given != needed {
                return level.mismatch(format!("`{name}` has to be {needed}, not {given}"));
            }
        }
        let samplers = self.interface.samplers().map(|declared| {
            let sampler = self.textures.samplers.get(&declared.name).copied();
            let sampler = sampler.unwrap_or(Sampler::nearest());
            match sampler.problem(declared) {
                Some(problem) => Err(self.binding_error(&declared.name, &problem)),
                None => Ok((declared.name.clone(), sampler)),
            }
        });
        Ok(Images {
            textures,
            samplers: samplers.collect::<Result<_>>()?,
        })
    }
}

#[derive(Debug)]
struct BoundTexture {
    shape: ImageShape,
    is_written: bool,
    /// The name of each one's array.
    levels: Vec<String>,
}

/// Which of a launch's arrays make up each texture, and the value of each sampler.
#[derive(Debug)]
pub(crate) struct Images {
    textures: BTreeMap<String, BoundTexture>,
    samplers: Vec<(String, Sampler)>,
}

impl Images {
    /// Launches `kernel` on `storage`, which holds the arrays of its buffers and of its textures' levels.
    pub fn launch(
        &self,
        gpu: &Device,
        kernel: &Kernel,
        extent: Extent,
        mut storage: Vec<(&str, Region)>,
        uniforms: &[(String, Vec<u8>)],
    ) -> Result<()> {
        let (mut call, mut copied_back) = (kernel.call(), Vec::new());
        for (name, texture) in &self.textures {
            let mut take = |name: &String| {
                let at = storage.iter().position(|it| it.0 == name)?;
                Some(storage.remove(at).1)
            };
            let levels = Vec::from_iter(texture.levels.iter().filter_map(&mut take));
            let image = match &levels[..] {
                [only] if only.bytes() == texture.shape.bytes() => {
                    Image::from_region(only.clone(), texture.shape)
                }
                _ => {
                    let image = gpu.alloc_image(texture.shape)?;
                    for (number, array) in (0..).zip(levels) {
                        image.level_region(number).copy_from(&array)?;
                        copied_back.extend(
                            texture
                                .is_written
                                .then(|| (array, image.level_region(number))),
                        );
                    }
                    image
                }
            };
            call = call.bind_array_image(name, &image);
        }
        for (name, sampler) in &self.samplers {
            call = call.sampler(name, *sampler);
        }
        for (name, region) in &storage {
            call = call.bind_region(name, region);
        }
        for (name, bytes) in uniforms {
            call = call.uniform_bytes(name, bytes);
        }
        match extent {
            Extent::Threads(threads) => call.threads(threads),
            Extent::Workgroups(workgroups) => call.workgroups(workgroups),
        }
        .launch()?;
        (copied_back.iter()).try_for_each(|(array, level)| array.copy_from(level))
    }
}
