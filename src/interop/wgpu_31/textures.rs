//! Copies between an image and the application's texture, on the device.
//!
//! wgpu copies rows that are a multiple of 256 bytes apart, so each level passes through a padded buffer.

use wgpu::{TextureDimension, TextureFormat, TextureUsages};

use crate::backend::wgpu::interop;
use crate::device::{Device, Image, Region};
use crate::error::{Error, ErrorKind, Result};
use crate::shader::{ImageFormat, ImageShape, Options, image_formats};

macro_rules! convert_formats {
    ($($variant:ident $name:literal $encoding:ident $widths:tt)*) => {
        /// The format that a texture needs, to take an image of `format`.
        pub fn texture_format(format: ImageFormat) -> TextureFormat {
            match format { $(ImageFormat::$variant => TextureFormat::$variant,)* }
        }
    };
}

image_formats!(convert_formats);

/// Copies `image`, with all of its layers and mip levels, over `texture` on the adopted device `gpu`.
///
/// The texture needs the usage `COPY_DST`, and the image's format, size, layers and levels. The copy is submitted behind
/// all the work that isogpu has queued. A fault that a wait has already found in the image is returned.
pub fn copy_to_texture(gpu: &Device, image: &Image, texture: &wgpu::Texture) -> Result<()> {
    gpu.owns(image.region())?;
    image.region().known_fault()?;
    let shape = shape_of(texture, TextureUsages::COPY_DST)?;
    if shape != *image.shape() {
        let message = format!("the texture is {shape}, and the image is {}", image.shape());
        return Err(Error::invalid_argument(message));
    }
    (0..shape.levels).try_for_each(|number| {
        let level = PaddedLevel::new(gpu, texture, &shape, number)?;
        level.copy_rows(
            image.level(number)?.region(),
            &level.padded,
            [level.row_bytes, level.pitch],
        )?;
        level.submit(|encoder, buffer, texture, size| {
            encoder.copy_buffer_to_texture(buffer, texture, size)
        })
    })
}

/// A new image that holds a copy of `texture`, with all of its layers and mip levels, on the adopted device `gpu`.
///
/// The texture needs the usage `COPY_SRC`. The copy is submitted behind all that the application has submitted.
/// `Depth32Float` gives `r32float` and `Depth16Unorm` gives `r16unorm`, which a `texture_depth_2d` takes.
pub fn copy_from_texture(gpu: &Device, texture: &wgpu::Texture) -> Result<Image> {
    let shape = shape_of(texture, TextureUsages::COPY_SRC)?;
    let image = gpu.alloc_image(shape)?;
    for number in 0..shape.levels {
        let level = PaddedLevel::new(gpu, texture, &shape, number)?;
        level.submit(|encoder, buffer, texture, size| {
            encoder.copy_texture_to_buffer(texture, buffer, size)
        })?;
        level.copy_rows(
            &level.padded,
            image.level(number)?.region(),
            [level.pitch, level.row_bytes],
        )?;
    }
    Ok(image)
}

fn shape_of(texture: &wgpu::Texture, usage: TextureUsages) -> Result<ImageShape> {
    if let Some((missing, _)) = (usage - texture.usage()).iter_names().next() {
        let message = format!("the texture lacks the usage {missing}");
        return Err(Error::invalid_argument(message).with("usage", missing));
    }
    let format = match texture.format() {
        _ if texture.sample_count() > 1 => None,
        TextureFormat::Depth32Float => Some(ImageFormat::R32Float),
        TextureFormat::Depth16Unorm => Some(ImageFormat::R16Unorm),
        own => (ImageFormat::ALL.iter().copied()).find(|&it| texture_format(it) == own),
    };
    let format = format.ok_or_else(|| {
        let sampling = if texture.sample_count() > 1 {
            "multisampled "
        } else {
            ""
        };
        let message = format!(
            "no image holds a {sampling}texture of {:?}",
            texture.format()
        );
        Error::new(ErrorKind::Unsupported, message)
    })?;
    let (depth, layers) = match texture.dimension() {
        TextureDimension::D3 => (texture.depth_or_array_layers(), 1),
        _ => (1, texture.depth_or_array_layers()),
    };
    Ok(ImageShape {
        format,
        size: [texture.width(), texture.height(), depth],
        layers,
        levels: texture.mip_level_count(),
    })
}

/// One mip level of a texture, and a buffer with its rows as wgpu copies them.
struct PaddedLevel<'a> {
    gpu: &'a Device,
    texture: wgpu::TexelCopyTextureInfo<'a>,
    size: wgpu::Extent3d,
    row_bytes: u32,
    pitch: u32,
    padded: Region,
}

impl<'a> PaddedLevel<'a> {
    fn new(
        gpu: &'a Device,
        texture: &'a wgpu::Texture,
        shape: &ImageShape,
        mip_level: u32,
    ) -> Result<Self> {
        let size = texture
            .size()
            .mip_level_size(mip_level, texture.dimension());
        let row_bytes = size.width * shape.format.texel_bytes() as u32;
        let pitch = row_bytes.next_multiple_of(wgpu::COPY_BYTES_PER_ROW_ALIGNMENT);
        let rows = u64::from(size.height) * u64::from(size.depth_or_array_layers);
        Ok(Self {
            gpu,
            texture: wgpu::TexelCopyTextureInfo {
                mip_level,
                ..texture.as_image_copy()
            },
            size,
            row_bytes,
            pitch,
            padded: gpu.scratch(rows * u64::from(pitch))?,
        })
    }

    fn copy_rows(&self, source: &Region, destination: &Region, [from, to]: [u32; 2]) -> Result<()> {
        let kernel = (self.gpu).builtin_kernel(
            "copy rows",
            include_str!("rows.wgsl"),
            Options::default(),
        )?;
        let count = self.size.height * self.size.depth_or_array_layers;
        (kernel.call().bind_region("source", source))
            .bind_region("destination", destination)
            .uniform("rows", [from, to, self.row_bytes, count])
            .threads(destination.bytes() / 4)
            .launch()
    }

    fn submit(
        &self,
        copy: impl FnOnce(
            &mut wgpu::CommandEncoder,
            wgpu::TexelCopyBufferInfo<'_>,
            wgpu::TexelCopyTextureInfo<'_>,
            wgpu::Extent3d,
        ),
    ) -> Result<()> {
        self.padded.on_stream(|stream, span| {
            interop::submit_copy(stream, span, |encoder, buffer| {
                let layout = wgpu::TexelCopyBufferLayout {
                    offset: span.offset,
                    bytes_per_row: Some(self.pitch),
                    rows_per_image: Some(self.size.height),
                };
                copy(
                    encoder,
                    wgpu::TexelCopyBufferInfo { buffer, layout },
                    self.texture,
                    self.size,
                )
            })
        })
    }
}
