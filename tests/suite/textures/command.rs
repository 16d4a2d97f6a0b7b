//! Textures from files: `run`, `check` and cases.

use png::{BitDepth, ColorType};
use serde_json::json;

use super::source;
use crate::common::each_device_id;
use crate::run_command::Folder;

const RESIZE: &str = include_str!("../../../examples/resize.wgsl");

fn picture(
    [width, height]: [u32; 2],
    colour: ColorType,
    depth: BitDepth,
    pixels: &[u8],
) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, width, height);
    encoder.set_color(colour);
    encoder.set_depth(depth);
    if colour == ColorType::Indexed {
        encoder.set_palette(&[0, 0, 0, 255, 51, 0][..]);
    }
    encoder
        .write_header()
        .unwrap()
        .write_image_data(pixels)
        .unwrap();
    file
}

fn pixels(folder: &Folder, name: &str) -> ([u32; 2], Vec<u8>) {
    let file = std::io::Cursor::new(std::fs::read(folder.path(name)).unwrap());
    let mut reader = png::Decoder::new(file).read_info().unwrap();
    let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
    let frame = reader.next_frame(&mut pixels).unwrap();
    ([frame.width, frame.height], pixels)
}

#[test]
fn a_picture_is_resized_on_every_device() {
    let folder = Folder::with_kernel(RESIZE);
    folder.write(
        "in.png",
        picture(
            [2, 1],
            ColorType::Rgb,
            BitDepth::Eight,
            &[0, 40, 200, 100, 40, 0],
        ),
    );
    let options = "--in photo=in.png --set smoothing.filter=linear";
    let expected = [
        [0, 40, 200, 255],
        [25, 40, 150, 255],
        [75, 40, 50, 255],
        [100, 40, 0, 255],
    ];
    each_device_id(|id| {
        folder
            .json(&format!(
                "run k.wgsl --device {id} --threads 4,1 {options} --out resized=out.png"
            ))
            .succeeds();
        assert_eq!(pixels(&folder, "out.png"), ([4, 1], expected.concat()));
    });
    folder
        .json(&format!(
            "check k.wgsl {options} --shape resized=1,4 --out resized=checked.png"
        ))
        .succeeds();
    assert_eq!(pixels(&folder, "checked.png"), ([4, 1], expected.concat()));
}

/// Copies the two texels of a row of `photo`, at the level that is set.
fn loader() -> Folder {
    let variables = [
        "var photo: texture_2d<f32>",
        "var out: texture_storage_1d<rgba32float, write>",
    ];
    let body = "if id.x < 2 { textureStore(out, id.x, textureLoad(photo, id.xy, level)); }";
    Folder::with_kernel(source(&variables, body) + "override level = 0;")
}

const LOAD: &str = "run k.wgsl --device cpu --threads 2 --out out=out.npy";

#[test]
fn every_kind_of_png_and_array_gives_its_colours() {
    use {BitDepth::*, ColorType::*};
    let folder = loader();
    let (orange, white) = (
        [0f32, 0., 0., 1., 1., 0.2, 0., 1.],
        [0f32, 0., 0., 1., 1., 1., 1., 1.],
    );
    for (colour, depth, pixels, expected) in [
        (Rgba, Eight, &[0, 0, 0, 255, 255, 51, 0, 255][..], orange),
        (
            Rgb,
            Sixteen,
            &[0, 0, 0, 0, 0, 0, 255, 255, 51, 51, 0, 0],
            orange,
        ),
        (Indexed, Two, &[0b0001_0000], orange),
        (Grayscale, One, &[0b0100_0000], white),
        (GrayscaleAlpha, Eight, &[0, 255, 255, 255], white),
        (
            Grayscale,
            Sixteen,
            &[0, 0, 0, 1],
            [0., 0., 0., 1., 1. / 65535., 1. / 65535., 1. / 65535., 1.],
        ),
    ] {
        folder.write("in.PNG", picture([2, 1], colour, depth, pixels));
        folder.json(&format!("{LOAD} --in photo=in.PNG")).succeeds();
        assert_eq!(
            folder.load("out.npy"),
            (vec![2, 4], expected.to_vec()),
            "{colour:?}"
        );
    }

    folder.save("in.npy", &[1, 2, 3], &[0f64, 0., 0., 1., 0.5, 0.]);
    folder.json(&format!("{LOAD} --in photo=in.npy")).succeeds();
    folder.assert_output(&[0f32, 0., 0., 1., 1., 0.5, 0., 1.]);
    folder.save("in.npy", &[1, 2, 4], &[0u8, 0, 0, 51, 255, 10, 0, 255]);
    folder
        .json(&format!(
            "{LOAD} --in photo=in.npy --set photo.format=bgra8unorm-srgb"
        ))
        .succeeds();
    folder.assert_output(&[
        0f32,
        0.,
        0.,
        0.2,
        0.,
        (10. / 255. / 12.92f64) as f32,
        1.,
        1.,
    ]);
    folder.save("large.npy", &[3, 5], &[0u8; 15]);
    folder.save("small.npy", &[1, 2], &[51u8, 255]);
    folder
        .json(&format!(
            "{LOAD} --in photo.1=small.npy --in photo=large.npy --set level=1"
        ))
        .succeeds();
    folder.assert_output(&[0.2f32, 0., 0., 1., 1., 0., 0., 1.]);
}

#[test]
fn a_wrong_file_or_setting_is_refused_by_name() {
    let folder = loader();
    let good = picture([2, 1], ColorType::Rgb, BitDepth::Eight, &[0; 6]);
    folder.write("good.png", &good);
    folder.write("short.png", &good[..good.len() - 20]);
    folder.write("jpeg.png", b"\xff\xd8\xff\xe0\0\x10JFIF\0");
    let mut huge = Vec::new();
    let mut writer = png::Encoder::new(&mut huge, 60_000, 60_000)
        .write_header()
        .unwrap();
    writer.write_chunk(png::chunk::IDAT, &[0; 8]).unwrap();
    drop(writer);
    folder.write("huge.png", huge);
    folder.save("integers.npy", &[1, 2], &[1i32, 2]);
    folder.save("flat.npy", &[2], &[1f32, 2.]);
    let (binding, file, argument) = ("invalid-binding", "invalid-file", "invalid-argument");
    for (options, kind, says) in [
        (
            "",
            binding,
            "`photo` has no value. The kernel expects var photo: texture_2d<f32>",
        ),
        (
            "--in photo=short.png",
            file,
            "short.png: the PNG is cut short",
        ),
        (
            "--in photo=jpeg.png",
            "unsupported",
            "jpeg.png: it is a JPEG picture",
        ),
        (
            "--in photo=huge.png",
            file,
            "60000x60000 pixels take 3600000000 bytes, over the limit",
        ),
        (
            "--in photo=integers.npy",
            binding,
            "none of its formats has a texel of 1 of i32",
        ),
        (
            "--in photo=flat.npy",
            binding,
            "it takes the shape (height, width, channels), not (2,)",
        ),
        (
            "--in photo=good.png --in out=good.png",
            binding,
            "it takes the shape (width, channels)",
        ),
        (
            "--in photo=good.png --in photo.2=good.png",
            binding,
            "level 1 is missing",
        ),
        (
            "--in photo=good.png --in photo.1=good.png",
            binding,
            "has to be 1x1 rgba8unorm, not 2x1",
        ),
        (
            "--in photo=good.png --set photo.format=r32float",
            binding,
            "a texel of r32float is 1 of f32, not 4 of u8",
        ),
        (
            "--set photo.format=r8uint",
            binding,
            "takes a float, unorm or snorm format, not r8uint",
        ),
        (
            "--set photo.format=rgb",
            argument,
            "`rgb` is not one of `r8unorm`, ",
        ),
    ] {
        folder
            .json(&format!("{LOAD} {options}"))
            .is_refused(kind, says);
    }
    let floats = folder.json("run k.wgsl --threads 2 --in photo=good.png --out out=out.png");
    floats.is_refused(argument, "not f32 (2, 4); save it as .npy");
    let folder = Folder::with_kernel(RESIZE);
    let cubic = folder.json("check k.wgsl --set smoothing.filter=cubic");
    cubic.is_refused(
        argument,
        "`smoothing.filter`: `cubic` is not one of `nearest`, `linear`",
    );
}

#[test]
fn a_case_passes_images_from_step_to_step() {
    let variables = [
        "var before: texture_2d<f32>",
        "var how: sampler",
        "var after: texture_storage_2d<r8unorm, write>",
    ];
    let body = "if id.x < 3 {
        textureStore(after, id.xy, textureSampleLevel(before, how, vec2((f32(id.x) + 1.5) / 3, 0), 0)); }";
    let folder = Folder::with_kernel(source(&variables, body));
    folder.write(
        "in.png",
        picture([3, 1], ColorType::Grayscale, BitDepth::Eight, &[10, 20, 30]),
    );
    let case = |expected: &str| {
        format!(
            "kernels.rotate.file = 'k.wgsl'
            buffers.a.file = 'in.png'
            buffers.b = {{ type = 'u8', shape = [1, 3] }}
            steps = [
                {{ launch = 'rotate', threads = 3, bind = {{ before = 'a', after = 'b' }}, set.how.address_mode = 'repeat' }},
                {{ launch = 'rotate', threads = 3, bind = {{ before = 'b', after = 'a' }} }},
                {{ read = 'a', expect.values = [[{expected}]] }},
            ]"
        )
    };
    folder.write("case.toml", case("30, 10, 10"));
    folder.json("check case.toml").succeeds();
    folder.write("case.toml", case("30, 10, 20"));
    assert_eq!(folder.json("check case.toml --device cpu").status, 1);
}

#[test]
fn inspect_shows_textures_and_samplers_in_their_places() {
    let outcome = Folder::with_kernel(RESIZE)
        .json("inspect k.wgsl")
        .succeeds();
    let bindings = outcome.json["entry_points"][0]["bindings"]
        .as_array()
        .unwrap();
    let shown = bindings.iter().map(|it| {
        json!([
            it["binding"],
            it["kind"],
            it["writable"],
            it["type"],
            it["bytes"]
        ])
    });
    let expected = [
        json!([0, "texture", false, "texture_2d<f32>", null]),
        json!([1, "sampler", false, "sampler", null]),
        json!([
            2,
            "texture",
            true,
            "texture_storage_2d<rgba8unorm,write>",
            null
        ]),
    ];
    assert_eq!(Vec::from_iter(shown), expected);
}
