//! Strict mode gives IEEE 754's bits, and the same bits, on every device.

mod expressions;
mod jobs;
mod kernels;
mod operations;
mod translation;

use isogpu::Device;

use crate::random_kernels::Random;

fn cpu() -> Device {
    Device::open("cpu").unwrap().with_strict_float(true)
}

/// A float type, whose values are held as bits.
#[derive(Clone, Copy, PartialEq)]
struct Format {
    name: &'static str,
    width: u32,
    fraction: u32,
}

const F32: Format = Format {
    name: "f32",
    width: 32,
    fraction: 23,
};
const F64: Format = Format {
    name: "f64",
    width: 64,
    fraction: 52,
};

impl Format {
    /// The biased exponent of 1.
    fn bias(self) -> u32 {
        (1 << (self.width - self.fraction - 2)) - 1
    }

    /// Random digits, or the kinds that make ties, carries and cancellation.
    fn with_exponent(self, field: u32, random: &mut Random) -> u64 {
        let cut = random.below(self.fraction + 1);
        let digits = match random.below(6) {
            0 => random.bits() << cut,
            1 => !(random.bits() % 8),
            2 => random.bits() % 8,
            _ => random.bits(),
        };
        let sign = u64::from(random.one_in(2)) << (self.width - 1);
        sign | u64::from(field.min(2 * self.bias() + 1)) << self.fraction
            | digits & ((1 << self.fraction) - 1)
    }

    /// Mostly near the biased exponent `middle`, and now and then a zero, an infinity, a NaN or anything.
    fn near(self, middle: u32, spread: u32, random: &mut Random) -> u64 {
        let top = 2 * self.bias() + 1;
        match random.below(40) {
            0 | 1 => self.with_exponent(0, random) >> self.fraction << self.fraction,
            2 => self.with_exponent(top, random) >> self.fraction << self.fraction,
            3 => self.with_exponent(random.pick(&[0, top]), random),
            4 => self.with_exponent(random.below(top), random),
            _ => self.with_exponent(
                (middle + random.below(2 * spread + 1)).saturating_sub(spread),
                random,
            ),
        }
    }

    /// An exponent at which something changes: for a number, or for a product or a quotient of two.
    fn critical_exponent(self, random: &mut Random) -> u32 {
        let (bias, fraction) = (self.bias(), self.fraction);
        let low = [
            0,
            fraction,
            2 * fraction,
            bias / 2,
            (bias + fraction) / 2,
            bias / 2 + fraction,
        ];
        let high = [
            bias + fraction,
            bias + self.width - 1,
            bias * 3 / 2,
            2 * bias - fraction,
            2 * bias,
        ];
        random.pick(&[&low[..], &[bias; 5], &high].concat())
    }

    /// The start of a kernel whose `data` has rows of four floats, each in two words.
    fn prelude(self) -> String {
        let (from, to) = match self.width {
            32 => ("bitcast<f32>(x.x)", "vec2u(bitcast<u32>(x), 0u)"),
            _ => ("bitcast<f64>(joined(x))", "split(bitcast<u64>(x))"),
        };
        format!(
            "alias T = {};
            @group(0) @binding(0) var<storage, read_write> data: array<array<vec2u, 4>>;
            fn joined(x: vec2u) -> u64 {{ return u64(x.x) | (u64(x.y) << 32u); }}
            fn split(x: u64) -> vec2u {{ return vec2u(u32(x), u32(x >> 32u)); }}
            fn number(x: vec2u) -> T {{ return {from}; }}
            fn bits(x: T) -> vec2u {{ return {to}; }}\n",
            self.name
        )
    }
}

/// Runs a strict kernel with a thread for each row of `data`.
fn run(gpu: &Device, source: &str, rows: &[[u64; 4]]) -> Vec<[u64; 4]> {
    let kernel = gpu
        .kernel_builder(source)
        .strict_float(true)
        .build()
        .unwrap();
    let mut data = gpu.upload::<[u32; 8]>(bytemuck::cast_slice(rows)).unwrap();
    let call = kernel.call().bind_mut("data", &mut data);
    call.threads(rows.len() as u32).launch().unwrap();
    bytemuck::pod_collect_to_vec(&data.download().unwrap())
}
