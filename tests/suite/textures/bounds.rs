//! Texels that an image does not have, and races on those that it has.

use isogpu::{Device, ErrorKind, ImageFormat};

use super::{kernel, source};
use crate::common::each_device;

const OUT: &str = "var<storage, read_write> out: array<u32>";

#[test]
fn each_axis_is_reported_with_its_line() {
    let variables = [
        "var layered: texture_2d_array<u32>",
        "var solid: texture_storage_3d<r8uint, read_write>",
        OUT,
    ];
    let accesses = [
        (
            "out[0] = textureLoad(layered, vec2(5, 0), 0, 0).x;",
            "x 5 is out of bounds for `layered`, of width 5",
        ),
        (
            "out[0] = textureLoad(layered, vec2(0, -1), 0, 0).x;",
            "y -1 is out of bounds for `layered`, of height 4",
        ),
        (
            "out[0] = textureLoad(layered, vec2(2, 0), 0, 1).x;",
            "x 2 is out of bounds for `layered`, of width 2",
        ),
        (
            "out[0] = textureLoad(layered, vec2(0), id.x, 0).x;",
            "layer 3 is out of bounds for `layered`, of layer count 3",
        ),
        (
            "out[0] = textureLoad(layered, vec2(9), 0, 2).x;",
            "level 2 is out of bounds for `layered`, of level count 2",
        ),
        (
            "out[0] = textureDimensions(layered, -2).x;",
            "level -2 is out of bounds for `layered`, of level count 2",
        ),
        (
            "textureStore(solid, vec3(0, 0, ~0u), vec4(1));",
            "z 4294967295 is out of bounds for `solid`, of depth 2",
        ),
        // The first comes first, whether it is of a buffer or of a texture.
        (
            "out[id.x] = 1; textureStore(solid, id, vec4(1));",
            "index 3 is out of bounds for `out`, of length 1",
        ),
        (
            "textureStore(solid, id, vec4(1)); out[id.x] = 1;",
            "x 3 is out of bounds for `solid`, of width 3",
        ),
    ];
    each_device(|gpu| {
        for (access, complaint) in accesses {
            let layered = gpu
                .image(ImageFormat::Rg16Uint, [5, 4])
                .layers(3)
                .mip_levels(2)
                .alloc()
                .unwrap();
            let mut solid = gpu.image(ImageFormat::R8Uint, [3, 3, 2]).alloc().unwrap();
            let mut out = gpu.alloc::<u32>(1).unwrap();
            let faulty = kernel(
                gpu,
                &variables,
                &format!("if id.x != 3 {{ return; }}\n{access}"),
            );
            let call = faulty
                .call()
                .bind_image("layered", &layered)
                .bind_image_mut("solid", &mut solid);
            call.bind_mut("out", &mut out).threads(64).launch().unwrap();
            let error = gpu.sync().unwrap_err();
            assert_eq!(error.kind(), ErrorKind::OutOfBounds);
            let expected =
                format!("{complaint}, in kernel `main` at kernel.wgsl:3, thread (3, 0, 0)");
            assert!(error.message().starts_with(&expected), "{error}");
        }
    });
}

#[test]
fn when_ignored_a_store_is_dropped_and_a_load_is_zero() {
    let variables = ["var image: texture_storage_2d<rg8uint, read_write>", OUT];
    // Past the end of a row is the next row, which must stay as it is.
    let body = "let at = vec2(i32(id.x) - 1, 0);
        let old = textureLoad(image, at);
        out[id.x] = old.x + 100 * old.w;
        textureStore(image, at, old + 10);";
    each_device(|gpu| {
        let source = source(&variables, body);
        let ignoring = gpu
            .kernel_builder(&source)
            .ignore_out_of_bounds()
            .build()
            .unwrap();
        let texels = Vec::from_iter(1..=12u8);
        let mut image = gpu
            .image(ImageFormat::Rg8Uint, [3, 2])
            .upload(&texels)
            .unwrap();
        let mut out = gpu.alloc::<u32>(6).unwrap();
        let call = ignoring.call().bind_image_mut("image", &mut image);
        call.bind_mut("out", &mut out).threads(64).launch().unwrap();
        assert_eq!(out.download().unwrap(), [100, 101, 103, 105, 100, 100]);
        assert_eq!(
            image.download::<u8>().unwrap(),
            [11, 12, 13, 14, 15, 16, 7, 8, 9, 10, 11, 12]
        );
    });
}

#[test]
fn the_sanitiser_sees_a_race_on_a_texel_unless_a_barrier_orders_it() {
    let cpu = Device::builder()
        .device("cpu".parse().unwrap())
        .sanitize(true)
        .open()
        .unwrap();
    let run = |between: &str| {
        let variables = ["var image: texture_storage_1d<r32uint, read_write>", OUT];
        let body = format!(
            "textureStore(image, id.x, id.xxxx); {between}\nout[id.x] = textureLoad(image, 63 - id.x).x;"
        );
        let (mut image, mut out) = (
            cpu.image(ImageFormat::R32Uint, 64).alloc()?,
            cpu.alloc::<u32>(64)?,
        );
        let reverse = kernel(&cpu, &variables, &body);
        let call = reverse.call().bind_image_mut("image", &mut image);
        call.bind_mut("out", &mut out).threads(64).launch()?;
        out.download()
    };
    assert_eq!(
        run("textureBarrier();").unwrap(),
        Vec::from_iter((0..64).rev())
    );
    let error = run("").unwrap_err();
    assert_eq!(
        (error.kind(), error.text("variable")),
        (ErrorKind::DataRace, Some("image"))
    );
    let mut lines = [error.number("line"), error.number("other_line")];
    lines.sort();
    assert_eq!(lines, [Some(2), Some(3)]);
}
