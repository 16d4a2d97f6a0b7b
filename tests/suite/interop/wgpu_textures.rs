//! Copies to and from the application's textures.

use isogpu::interop::wgpu_31::{copy_from_texture, copy_to_texture, texture_format};
use isogpu::{Device, ErrorKind, ImageFormat};
use wgpu::{BufferUsages, TextureDimension, TextureFormat, TextureUsages};

use super::wgpu::{App, each_app};

const COPIES: TextureUsages = TextureUsages::COPY_SRC.union(TextureUsages::COPY_DST);

fn texture(
    app: &App,
    format: TextureFormat,
    (dimension, [width, height, depth_or_array_layers]): (TextureDimension, [u32; 3]),
    mip_level_count: u32,
    usage: TextureUsages,
) -> wgpu::Texture {
    app.device.create_texture(&wgpu::TextureDescriptor {
        label: None,
        size: wgpu::Extent3d {
            width,
            height,
            depth_or_array_layers,
        },
        mip_level_count,
        sample_count: 1,
        dimension,
        format,
        usage,
        view_formats: &[],
        texture_binding_view_dimension: None,
    })
}

/// A level's texels, as wgpu alone reads them.
fn read(app: &App, texture: &wgpu::Texture, mip_level: u32, row_bytes: usize) -> Vec<u8> {
    const PITCH: u32 = 512;
    let size = texture
        .size()
        .mip_level_size(mip_level, texture.dimension());
    let bytes = PITCH * size.height * size.depth_or_array_layers;
    let buffer = &app.buffer(
        bytes.into(),
        BufferUsages::COPY_SRC | BufferUsages::COPY_DST,
    );
    let layout = wgpu::TexelCopyBufferLayout {
        offset: 0,
        bytes_per_row: Some(PITCH),
        rows_per_image: Some(size.height),
    };
    let mut encoder = app.device.create_command_encoder(&Default::default());
    let level = wgpu::TexelCopyTextureInfo {
        mip_level,
        ..texture.as_image_copy()
    };
    encoder.copy_texture_to_buffer(level, wgpu::TexelCopyBufferInfo { buffer, layout }, size);
    app.queue.submit([encoder.finish()]);
    let words = app.read(buffer.slice(..));
    let rows = bytemuck::cast_slice::<u32, u8>(&words).chunks(PITCH as usize);
    rows.flat_map(|row| &row[..row_bytes]).copied().collect()
}

#[test]
fn every_level_and_layer_goes_to_a_texture_and_comes_back() {
    use {ImageFormat::*, TextureDimension::*};
    each_app(
        |_| wgpu::Features::empty(),
        |app, gpu| {
            for (format, dimension, size, levels) in [
                (R8Uint, D2, [13, 7, 3], 4),
                (Bgra8UnormSrgb, D2, [64, 5, 1], 2),
                (Rgba32Uint, D3, [17, 3, 5], 3),
                (Rg8Sint, D1, [131, 1, 1], 1),
            ] {
                let texture = texture(
                    app,
                    texture_format(format),
                    (dimension, size),
                    levels,
                    COPIES,
                );
                let builder = match dimension {
                    D3 => gpu.image(format, size),
                    _ => gpu.image(format, [size[0], size[1]]).layers(size[2]),
                };
                let mut image = builder.mip_levels(levels).alloc().unwrap();
                let texels = Vec::from_iter((0..levels).map(|number| {
                    let mut level = image.level_mut(number).unwrap();
                    let count = level.texels::<u8>().unwrap().len() as u32;
                    let texels = Vec::from_iter((0..count).map(|at| ((at + number) % 251) as u8));
                    level.write(&texels).unwrap();
                    texels
                }));
                copy_to_texture(gpu, &image, &texture).unwrap();
                let back = copy_from_texture(gpu, &texture).unwrap();
                assert_eq!(format!("{back:?}"), format!("{image:?}"));
                for (number, texels) in (0..).zip(texels) {
                    let level = back.level(number).unwrap();
                    let row_bytes = level.size()[0] as usize * format.texel_bytes();
                    assert_eq!(read(app, &texture, number, row_bytes), texels, "{format}");
                    assert_eq!(level.download::<u8>().unwrap(), texels, "{format}");
                }
            }
        },
    );
}

#[test]
fn a_texture_that_does_not_fit_is_refused() {
    each_app(
        |_| wgpu::Features::empty(),
        |app, gpu| {
            let image = gpu.image(ImageFormat::R32Float, [4, 4]).alloc().unwrap();
            let square =
                |format, usage| texture(app, format, (TextureDimension::D2, [4, 4, 1]), 1, usage);
            let destroyed = square(TextureFormat::R32Float, COPIES);
            destroyed.destroy();
            for (texture, says) in [
                (
                    square(TextureFormat::R32Uint, COPIES),
                    "the texture is 4x4 r32uint, and the image is 4x4 r32float",
                ),
                (
                    square(TextureFormat::R32Float, TextureUsages::COPY_SRC),
                    "the texture lacks the usage COPY_DST",
                ),
                (
                    square(TextureFormat::Rgb9e5Ufloat, COPIES),
                    "no image holds a texture of Rgb9e5Ufloat",
                ),
                (destroyed, "wgpu refused the copy"),
            ] {
                assert_eq!(
                    copy_to_texture(gpu, &image, &texture)
                        .unwrap_err()
                        .message(),
                    says
                );
            }
            let (cpu, good) = (
                Device::open("cpu").unwrap(),
                square(TextureFormat::R32Float, COPIES),
            );
            assert_eq!(
                copy_from_texture(&cpu, &good).unwrap_err().kind(),
                ErrorKind::WrongDevice
            );
            copy_to_texture(gpu, &image, &good).unwrap();
            gpu.sync().unwrap();
        },
    );
}
