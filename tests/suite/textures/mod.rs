//! Textures, against the formulas of the WebGPU and Vulkan specifications.

mod bounds;
#[cfg(feature = "cli")]
mod command;
mod formats;
mod images;
mod sampling;

use isogpu::{Device, Kernel, Language};

use crate::portability::{complaint, has_checker};

const ID: &str = "@builtin(global_invocation_id) id: vec3u";

/// A kernel of 64 threads a workgroup, with a binding for each of `variables`. Each line of `body` is one line of
/// the source, from line 2 on.
fn source(variables: &[&str], body: &str) -> String {
    let declared = (0..)
        .zip(variables)
        .map(|(at, it)| format!("@group(0) @binding({at}) {it}; "));
    let declared = String::from_iter(declared);
    format!("{declared}@compute @workgroup_size(64) fn main({ID}) {{\n{body}\n}}")
}

fn kernel(gpu: &Device, variables: &[&str], body: &str) -> Kernel {
    gpu.kernel(&source(variables, body), "main").unwrap()
}

/// A seeded stream of words.
fn words(seed: u64) -> impl Iterator<Item = u32> {
    let next = |state: &u64| {
        Some(
            state
                .wrapping_mul(6364136223846793005)
                .wrapping_add(1442695040888963407),
        )
    };
    std::iter::successors(Some(seed), next)
        .skip(2)
        .map(|state| (state >> 32) as u32)
}

/// From 0 up to 1.
fn fractions(seed: u64) -> impl Iterator<Item = f32> {
    words(seed).map(|word| (word >> 8) as f32 / (1 << 24) as f32)
}

#[test]
fn every_operation_is_valid_in_every_language() {
    let variables = [
        "var flat: texture_2d_array<f32>",
        "var solid: texture_3d<f32>",
        "var sky: texture_cube_array<f32>",
        "var shadow: texture_depth_2d",
        "var smoothing: sampler",
        "var nearer: sampler_comparison",
        "var small: texture_storage_1d<r8snorm, read_write>",
        "var halves: texture_storage_3d<rgba16float, write>",
        "var counts: texture_storage_2d<r32sint, atomic>",
    ];
    let body = "let at = vec3f(id);
        var sum = textureSampleLevel(flat, smoothing, at.xy, id.z, 1.0, vec2(1, -1));
        sum += textureGather(2, flat, smoothing, at.xy, 0) + textureLoad(solid, id, 0);
        sum += textureSampleGrad(sky, smoothing, at, 0, at.yzx, at.zxy) + textureLoad(small, id.x);
        sum *= textureSampleCompareLevel(shadow, nearer, at.xy, 0.5) * f32(textureNumLevels(solid));
        textureBarrier();
        textureStore(small, id.x, sum);
        textureStore(halves, textureDimensions(solid, id.x) - 1, sum);
        textureAtomicMax(counts, id.xy, i32(textureNumLayers(flat)));";
    let source = source(&variables, body);
    let translator = isogpu::Translator::new(&source);
    for language in [
        Language::Ptx,
        Language::Spirv,
        Language::Msl,
        Language::Hlsl,
    ] {
        let code = translator.to(language).unwrap();
        if language == Language::Hlsl {
            crate::compilers::save_hlsl(&code);
        } else if has_checker(language) {
            assert_eq!(complaint(language, &code), None, "{language}");
        }
    }
}
