//! Reading a texture, against reading the same texels from a buffer.
//!
//! Each thread sums a window of texels. A window of one is bound by the memory's speed, and one of five by five by
//! the cost of each read. Both kernels have their bounds checks.

use rayon::prelude::*;

use super::measure::{device_ms, random, verify};
use super::{Row, Timing};
use crate::device::Device;
use crate::error::Result;
use crate::shader::ImageFormat;

/// A format, and how a kernel would hold and read it with no textures.
struct Texels {
    format: ImageFormat,
    element: &'static str,
    unpack: &'static str,
}

const TEXELS: [Texels; 3] = [
    Texels {
        format: ImageFormat::R32Float,
        element: "f32",
        unpack: "",
    },
    Texels {
        format: ImageFormat::Rgba8Unorm,
        element: "u32",
        unpack: "unpack4x8unorm",
    },
    Texels {
        format: ImageFormat::Rgba32Float,
        element: "vec4f",
        unpack: "",
    },
];

/// The host works out the last row again, and one of this many before it.
const VERIFIED_EVERY: usize = 61;

pub(super) fn rows() -> Vec<Row> {
    let mut rows = Vec::new();
    for texels in &TEXELS {
        for window in [1, 5] {
            let name = format!("texture/{}/{window}x{window}", texels.format);
            rows.push(Row::new(name, move |gpu| texels.time(gpu, window)));
        }
    }
    rows
}

/// `read` is a `vec4f` or an `f32`, from the variables that are `declared` and the position `at`.
fn kernel(declared: &str, read: &str, window: usize, is_scalar: bool) -> String {
    let total = if is_scalar {
        "sum.x"
    } else {
        "dot(sum, vec4f(1.0))"
    };
    format!(
        "@group(0) @binding(0) {declared};
        @group(0) @binding(1) var<storage, read_write> sums: array<f32>;
        @group(0) @binding(2) var<uniform> side: u32;
        @compute @workgroup_size(32, 8)
        fn main(@builtin(global_invocation_id) id: vec3u) {{
            var sum = vec4f();
            for (var y = 0u; y < {window}; y++) {{
                for (var x = 0u; x < {window}; x++) {{
                    let at = min(id.xy + vec2(x, y), vec2(side - 1));
                    sum += vec4f({read});
                }}
            }}
            sums[id.y * side + id.x] = {total};
        }}"
    )
}

impl Texels {
    fn time(&self, gpu: &Device, window: usize) -> Result<Timing> {
        let side: usize = if gpu.info().is_hardware() { 8192 } else { 512 };
        let (channels, is_bytes) = (
            self.format.widths().len(),
            self.format == ImageFormat::Rgba8Unorm,
        );
        let levels = random(side * side * channels, 1, |bits| (bits >> 56) as u8);
        let value = |level: &u8| f32::from(*level) / 255.0;
        let image = gpu.image(self.format, [side, side]);
        let image = match is_bytes {
            true => image.upload(&levels)?,
            false => image.upload(&levels.par_iter().map(value).collect::<Vec<_>>())?,
        };
        let is_right = |y: usize, row: &[f32]| {
            row.iter().enumerate().all(|(x, &found)| {
                let around = (0..window * window).flat_map(|step| {
                    let [x, y] = [x + step % window, y + step / window].map(|it| it.min(side - 1));
                    &levels[(y * side + x) * channels..][..channels]
                });
                (found - around.map(value).sum::<f32>()).abs() < 1e-3
            })
        };

        let buffer = image.texels::<u8>()?;
        let time = |declared: &str, read: &str, is_texture: bool| {
            let kernel = gpu.kernel(&kernel(declared, read, window, channels == 1), "main")?;
            let mut sums = gpu.alloc::<f32>(side * side)?;
            let ms = device_ms(
                gpu,
                &mut sums,
                |_| Ok(()),
                |sums| {
                    let call = match is_texture {
                        true => kernel.call().bind_image("texels", &image),
                        false => kernel.call().bind("texels", &buffer),
                    };
                    call.bind_mut("sums", sums)
                        .uniform("side", side as u32)
                        .threads([side, side])
                        .launch()
                },
            )?;
            let sums = sums.download()?;
            let rows = sums
                .par_chunks(side)
                .enumerate()
                .rev()
                .step_by(VERIFIED_EVERY);
            verify(
                rows.all(|(y, row)| is_right(y, row)),
                "a sum differs from the host's",
            )?;
            Ok::<_, crate::Error>(ms)
        };
        let buffer_ms = time(
            &format!("var<storage> texels: array<{}>", self.element),
            &format!("{}(texels[at.y * side + at.x])", self.unpack),
            false,
        )?;
        let ms = time(
            "var texels: texture_2d<f32>",
            "textureLoad(texels, at, 0)",
            true,
        )?;
        let timing = Timing::ms(ms).with("buffer_ms", buffer_ms);
        Ok(timing.with("over_buffer", ms / buffer_ms))
    }
}
