//! Making images, and binding them.

use isogpu::ImageFormat::{R8Unorm, R16Uint, R32Float, R32Uint, Rgba8Unorm};
use isogpu::{Call, CompareFunction, Device, ErrorKind, Sampler};

use super::{ID, kernel, source};
use crate::common::each_device;

#[test]
fn a_mip_chain_is_built_level_by_level_and_queried() {
    let halve = [
        "var before: texture_2d<u32>",
        "var after: texture_storage_2d<r16uint, write>",
    ];
    let halving = "if any(id.xy >= textureDimensions(after)) { return; }
        let last = textureNumLevels(before) - 1;
        var sum = vec4u();
        for (var corner = 0u; corner < 4; corner++) {
            sum += textureLoad(before, 2 * id.xy + vec2(corner % 2, corner / 2), last);
        }
        textureStore(after, id.xy, sum);";
    let query = [
        "var image: texture_2d_array<u32>",
        "var<storage, read_write> out: array<vec4u>",
    ];
    let querying = "if id.x < 3 {
        out[id.x] = vec4(textureDimensions(image, id.x), textureNumLayers(image), textureNumLevels(image)); }";
    each_device(|gpu| {
        let texels = Vec::from_iter(0..13 * 5u16);
        let mut image = gpu
            .image(R16Uint, [13, 5])
            .mip_levels(3)
            .upload(&texels)
            .unwrap();
        let halve = kernel(gpu, &halve, halving);
        for level in 1..3 {
            let (before, after) = image.split_at_level(level).unwrap();
            let call = halve
                .call()
                .bind_image("before", &before)
                .bind_image_mut("after", after);
            call.threads([6, 2]).launch().unwrap();
        }
        let last = image.level(2).unwrap();
        assert_eq!((last.size(), last.mip_levels()), ([3, 1, 1], 1));
        // Each is the sum of four rows of four.
        assert_eq!(last.download::<u16>().unwrap(), [336, 400, 464]);
        assert_eq!(image.download::<u16>().unwrap(), texels);

        let (query, mut out) = (
            kernel(gpu, &query, querying),
            gpu.alloc::<[u32; 4]>(3).unwrap(),
        );
        let call = query.call().bind_image("image", &image);
        call.bind_mut("out", &mut out).threads(3).launch().unwrap();
        assert_eq!(
            out.download().unwrap(),
            [[13, 5, 1, 3], [6, 2, 1, 3], [3, 1, 1, 3]]
        );
    });
}

#[test]
fn textures_and_samplers_pass_through_functions_and_replay() {
    let source = format!(
        "@group(1) @binding(0) var a: texture_2d<f32>;
        @group(0) @binding(3) var b: texture_2d<f32>;
        @group(0) @binding(2) var how: sampler;
        @group(0) @binding(1) var sum: texture_storage_1d<r32float, read_write>;
        @group(0) @binding(0) var count: texture_storage_1d<r32uint, atomic>;
        override scale = 1.0;
        fn middle(t: texture_2d<f32>, s: sampler) -> f32 {{ return textureSampleLevel(t, s, vec2(0.5), 0).x; }}
        fn scaled(by: f32, s: sampler, t: texture_2d<f32>, plus: f32) -> f32 {{ return by * middle(t, s) + plus; }}
        fn add(to: texture_storage_1d<r32float, read_write>, value: f32) {{
            textureStore(to, 0, textureLoad(to, 0) + value);
        }}
        @compute @workgroup_size(8) fn main({ID}) {{
            textureAtomicAdd(count, 0, id.x);
            if id.x == 0 {{ add(sum, scaled(scale, how, a, scaled(100, how, b, 0))); }}
        }}"
    );
    each_device(|gpu| {
        let mut a = gpu.image(R32Float, 2).alloc().unwrap();
        a.copy_from(&gpu.upload(&[1f32, 3.0]).unwrap()).unwrap();
        let b = gpu.image(R8Unorm, 2).upload(&[0u8, 255]).unwrap();
        let mut sum = gpu.image(R32Float, 1).alloc().unwrap();
        let mut count = gpu.image(R32Uint, 1).alloc().unwrap();
        let kernel = gpu.kernel_builder(&source).set("scale", 2).build().unwrap();
        let sequence = gpu.record(|| {
            let call = kernel
                .call()
                .bind_image("a", &a)
                .bind_image("b", &b)
                .sampler("how", Sampler::linear());
            call.bind_image_mut("sum", &mut sum)
                .bind_image_mut("count", &mut count)
                .threads(8)
                .launch()
        });
        let sequence = sequence.unwrap();
        (0..2).for_each(|_| sequence.run().unwrap());
        assert_eq!(sum.download::<f32>().unwrap(), [108.0]);
        assert_eq!(count.download::<u32>().unwrap(), [56]);
    });
}

#[test]
fn a_wrong_image_or_sampler_is_refused_before_the_launch() {
    let cpu = Device::open("cpu").unwrap();
    let variables = [
        "var photo: texture_2d<f32>",
        "var how: sampler",
        "var out: texture_storage_2d<rgba8unorm, write>",
    ];
    let copy = kernel(
        &cpu,
        &variables,
        "textureStore(out, id.xy, textureSampleLevel(photo, how, vec2(0), 0));",
    );
    let image = |format, size: [u32; 3], layers, levels| {
        cpu.image(format, size)
            .layers(layers)
            .mip_levels(levels)
            .alloc()
            .unwrap()
    };
    let refusal = |call: Call<'_>, expected: &str| {
        let error = call.threads(1).launch().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidBinding);
        assert!(error.message().contains(expected), "{error}");
        assert!(
            error
                .message()
                .ends_with("var how: sampler; var out: texture_storage_2d<rgba8unorm,write>"),
            "{error}"
        );
    };
    let (good, buffer) = (
        image(Rgba8Unorm, [4, 4, 1], 1, 1),
        cpu.alloc::<u32>(16).unwrap(),
    );
    for (wrong, expected) in [
        (
            image(R32Uint, [4, 4, 1], 1, 1),
            "`photo` takes a float, unorm or snorm format, not r32uint",
        ),
        (
            image(R8Unorm, [4, 4, 2], 1, 1),
            "`photo` takes an image with a depth of 1, not 4x4x2 r8unorm",
        ),
        (
            image(R8Unorm, [4, 4, 1], 2, 1),
            "with one layer, not 4x4 r8unorm in 2 layers",
        ),
    ] {
        refusal(copy.call().bind_image("photo", &wrong), expected);
    }
    for (mut wrong, expected) in [
        (
            image(R32Float, [4, 4, 1], 1, 1),
            "`out` takes rgba8unorm, not r32float",
        ),
        (
            image(Rgba8Unorm, [4, 4, 1], 1, 2),
            "`out` takes an image with one mip level",
        ),
    ] {
        refusal(copy.call().bind_image_mut("out", &mut wrong), expected);
    }
    refusal(
        copy.call().bind_image("out", &good),
        "`out` is written, so it needs `bind_image_mut`",
    );
    refusal(copy.call().bind("photo", &buffer), "`photo` needs an image");
    refusal(
        copy.call().sampler("photo", Sampler::linear()),
        "`photo` is not one of its samplers",
    );
    refusal(
        copy.call()
            .sampler("how", Sampler::linear().lod_clamp(2.0, 1.0)),
        "not 2 to 1",
    );
    refusal(
        copy.call()
            .sampler("how", Sampler::linear().compare(CompareFunction::Less)),
        "takes no `compare`",
    );
    let mut out = image(Rgba8Unorm, [4, 4, 1], 1, 1);
    refusal(
        copy.call()
            .bind_image("photo", &good)
            .bind_image_mut("out", &mut out),
        "`how` needs a value",
    );
}

#[test]
fn an_image_that_cannot_be_is_refused() {
    let cpu = Device::open("cpu").unwrap();
    let small = || cpu.image(R32Float, [4, 3]);
    for (made, expected) in [
        (
            cpu.image(R8Unorm, [4, 0]).alloc(),
            "must number from 1 to 65536",
        ),
        (
            cpu.image(R8Unorm, u64::MAX).alloc(),
            "must number from 1 to 65536",
        ),
        (
            cpu.image(R8Unorm, [65536; 3]).alloc(),
            "over the limit of 2147483648 texels",
        ),
        (
            cpu.image(R8Unorm, [2; 3]).layers(2).alloc(),
            "one with depth has no layers",
        ),
        (
            small().mip_levels(4).alloc(),
            "that size has 1 to 3 mip levels",
        ),
        (
            small().upload(&[0f32; 11]),
            "an image of 4x3 r32float takes 48 bytes, not 44",
        ),
        (small().upload(&[0u32; 12]), "holds f32, not u32"),
        (
            cpu.image(Rgba8Unorm, 1).upload(&[1f32]),
            "holds u8, not f32",
        ),
    ] {
        let error = made.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
        assert!(error.message().contains(expected), "{error}");
    }
    let image = small().alloc().unwrap();
    assert_eq!(
        image.level(1).unwrap_err().kind(),
        ErrorKind::InvalidArgument
    );
}

#[test]
fn a_function_takes_only_a_texture_of_its_own_type() {
    let cpu = Device::open("cpu").unwrap();
    let source = source(&["var image: texture_2d<u32>"], "_ = width(image);")
        + "fn width(of_this: texture_2d<f32>) -> u32 { return textureDimensions(of_this).x; }";
    let error = cpu.kernel(&source, "main").unwrap_err();
    assert_eq!(
        (error.kind(), error.number("line")),
        (ErrorKind::InvalidKernel, Some(2)),
        "{error}"
    );
}
