//! Every format's loads and stores. What a format means is read off its name.

use half::f16;
use isogpu::ImageFormat;

use super::{fractions, kernel, words};
use crate::common::each_device;

struct Meaning {
    /// The first bit and the width of red, green, blue and alpha, or of as many as there are.
    fields: Vec<(usize, usize)>,
    kind: &'static str,
}

impl Meaning {
    fn of(format: ImageFormat) -> Self {
        let name = format.name();
        let kinds = [
            "unorm-srgb",
            "unorm",
            "snorm",
            "uint",
            "sint",
            "ufloat",
            "float",
        ];
        let kind = kinds.into_iter().find(|it| name.ends_with(it)).unwrap();
        let mut layout = name.strip_suffix(kind).unwrap();
        let (mut fields, mut start) = (Vec::new(), 0);
        while let Some(digits) = layout.find(|it: char| it.is_ascii_digit()) {
            let rest = layout[digits..].trim_start_matches(|it: char| it.is_ascii_digit());
            let width: usize = layout[digits..layout.len() - rest.len()].parse().unwrap();
            for letter in layout[..digits].chars() {
                fields.push(("rgba".find(letter), (start, width)));
                start += width;
            }
            layout = rest;
        }
        fields.sort();
        assert_eq!(start, 8 * format.texel_bytes());
        let fields = fields.into_iter().map(|it| it.1).collect();
        Self { fields, kind }
    }

    fn scalar(&self) -> &'static str {
        match self.kind {
            "uint" => "u32",
            "sint" => "i32",
            _ => "f32",
        }
    }

    fn field(&self, texel: &[u8], channel: usize) -> u32 {
        let mut bytes = [0; 16];
        bytes[..texel.len()].copy_from_slice(texel);
        let (start, width) = self.fields[channel];
        ((u128::from_le_bytes(bytes) >> start) & ((1 << width) - 1)) as u32
    }

    /// The number that a channel's bits stand for.
    fn value(&self, bits: u32, channel: usize) -> f64 {
        let width = self.fields[channel].1 as i32;
        let (count, unsigned) = (2f64.powi(width), f64::from(bits));
        let signed = unsigned - if unsigned >= count / 2.0 { count } else { 0.0 };
        match (self.kind, width) {
            ("uint", _) => unsigned,
            ("sint", _) => signed,
            ("snorm", _) => (signed / (count / 2.0 - 1.0)).max(-1.0),
            ("unorm-srgb", _) if channel < 3 => match unsigned / 255.0 {
                dark if dark <= 0.04045 => dark / 12.92,
                light => ((light + 0.055) / 1.055).powf(2.4),
            },
            ("float", 32) => f32::from_bits(bits).into(),
            ("float", _) => f16::from_bits(bits as u16).into(),
            ("ufloat", _) => {
                let steps = 2f64.powi(width - 5);
                match ((unsigned / steps) as i32, unsigned % steps / steps) {
                    (0, fraction) => fraction * 2f64.powi(-14),
                    (31, 0.0) => f64::INFINITY,
                    (31, _) => f64::NAN,
                    (exponent, fraction) => (1.0 + fraction) * 2f64.powi(exponent - 15),
                }
            }
            _ => unsigned / (count - 1.0),
        }
    }

    /// The number in a kernel's word.
    fn seen(&self, word: u32) -> f64 {
        match self.scalar() {
            "u32" => word.into(),
            "i32" => (word as i32).into(),
            _ => f32::from_bits(word).into(),
        }
    }

    /// Whether `bits` are the nearest that the channel has to `wanted`.
    fn is_nearest(&self, bits: u32, channel: usize, wanted: f64) -> bool {
        let (count, got) = (
            2f64.powi(self.fields[channel].1 as i32),
            self.value(bits, channel),
        );
        // The product is rounded to an `f32` before it is rounded to an integer.
        let within = |least: f64, steps: f64| {
            let wanted = if wanted.is_nan() {
                0.0
            } else {
                wanted.clamp(least, 1.0)
            };
            (got - wanted).abs() <= 0.5 / steps + 2f64.powi(-24)
        };
        match self.kind {
            "uint" => got == wanted.min(count - 1.0),
            "sint" => got == wanted.clamp(-count / 2.0, count / 2.0 - 1.0),
            "unorm" => within(0.0, count - 1.0),
            "snorm" => within(-1.0, count / 2.0 - 1.0),
            _ if wanted.is_nan() => got.is_nan(),
            "float" if count > 65536.0 => got == wanted,
            "float" => bits == u32::from(f16::from_f64(wanted).to_bits()),
            _ if wanted <= 0.0 => bits == 0,
            // Infinity lies where the next finite value would.
            _ => {
                let infinity = 31 << (self.fields[channel].1 - 5);
                let distance = |bits: u32| {
                    (self.value(bits, channel).min(65536.0) - wanted.min(65536.0)).abs()
                };
                let rivals = [bits.saturating_sub(1), (bits + 1).min(infinity)];
                bits <= infinity && rivals.iter().all(|&it| distance(bits) <= distance(it))
            }
        }
    }
}

#[test]
fn every_value_of_every_format_loads_correctly_rounded() {
    each_device(|gpu| {
        for &format in ImageFormat::ALL {
            let meaning = Meaning::of(format);
            // A channel runs through all of its values, unless it has 32 bits, or 16 and is not alone.
            let rows = if meaning.fields == [(0, 16)] { 512 } else { 16 };
            let mut random = words(1);
            let texels = (0..128 * rows as u128).flat_map(|index| {
                let fields = meaning.fields.iter().map(|&(start, width)| match width {
                    32 => u128::from(random.next().unwrap()) << start,
                    _ => ((index * 40503 + start as u128) % (1 << width)) << start,
                });
                fields
                    .sum::<u128>()
                    .to_le_bytes()
                    .into_iter()
                    .take(format.texel_bytes())
            });
            let texels = Vec::from_iter(texels);
            let image = gpu.image(format, [128, rows]).upload(&texels).unwrap();
            let mut out = gpu.alloc::<u32>(4 * 128 * rows).unwrap();
            let variables = [
                &format!("var image: texture_2d<{}>", meaning.scalar()),
                "var<storage, read_write> out: array<vec4u>",
            ];
            let body = "out[id.y * 128 + id.x] = bitcast<vec4u>(textureLoad(image, id.xy, 0));";
            let load = kernel(gpu, &variables, body);
            let call = load.call().bind_image("image", &image);
            call.bind_mut("out", &mut out)
                .threads([128, rows])
                .launch()
                .unwrap();

            let out = out.download().unwrap();
            for (texel, seen) in texels.chunks(format.texel_bytes()).zip(out.chunks(4)) {
                for (channel, &word) in seen.iter().enumerate() {
                    let mut wanted = match channel < meaning.fields.len() {
                        true => meaning.value(meaning.field(texel, channel), channel),
                        false => f64::from(channel == 3),
                    };
                    if meaning.scalar() == "f32" {
                        wanted = f64::from(wanted as f32);
                    }
                    let got = meaning.seen(word);
                    assert!(
                        got.to_bits() == wanted.to_bits() || got.is_nan() && wanted.is_nan(),
                        "channel {channel} of {format} {texel:?} is {wanted:e}, not {got:e}"
                    );
                }
            }
        }
    });
}

/// The bits of values to store: the edges, ties of every kind, and random ones of every size.
fn values_to_store(scalar: &str, count: usize) -> Vec<u32> {
    if scalar != "f32" {
        let edges = (0..32).flat_map(|bit| [-1i32, 0, 1].map(|it| it.wrapping_add(1 << bit)));
        let edges = edges.flat_map(|it| [it, it.wrapping_neg()].map(|it| it as u32));
        let sized = words(2).map(|word| word >> (word % 32));
        return edges.chain(sized).take(count).collect();
    }
    let edges = [
        0.0,
        0.5,
        1.0,
        1.5,
        65504.0,
        65519.0,
        65520.0,
        1e30,
        f32::INFINITY,
        f32::NAN,
    ];
    let halves = words(3).take(1000).map(|word| {
        let [low, high] = [0, 1].map(|step| f16::from_bits(word as u16 % 0x7bff + step).to_f32());
        (low + high) / 2.0
    });
    let steps = (0..255).map(|step| (step as f32 + 0.5) / 255.0);
    let sized = fractions(4).zip(words(5)).map(|(it, word)| match word % 2 {
        0 => it * 1.2,
        _ => it * 2f32.powi((word % 48) as i32 - 30),
    });
    let all = edges.into_iter().chain(halves).chain(steps).chain(sized);
    all.flat_map(|it| [it, -it, it].map(f32::to_bits))
        .take(count)
        .collect()
}

#[test]
fn every_format_stores_the_nearest_value_and_the_same_on_every_device() {
    // Rows and the whole image end inside a word.
    const SIZE: [usize; 2] = [63, 33];
    let mut first = std::collections::HashMap::new();
    each_device(|gpu| {
        for &format in ImageFormat::ALL
            .iter()
            .filter(|it| !it.name().ends_with("srgb"))
        {
            let meaning = Meaning::of(format);
            let values = values_to_store(meaning.scalar(), 4 * SIZE[0] * SIZE[1]);
            let old = vec![0xa5u8; format.texel_bytes() * SIZE[0] * SIZE[1]];
            let mut image = gpu.image(format, SIZE).upload(&old).unwrap();
            let variables = [
                &format!("var image: texture_storage_2d<{format}, write>"),
                "var<storage> values: array<vec4u>",
            ];
            let body = format!(
                "if id.x < 63 {{ textureStore(image, id.xy, bitcast<vec4<{}>>(values[id.y * 63 + id.x])); }}",
                meaning.scalar()
            );
            let (store, given) = (kernel(gpu, &variables, &body), gpu.upload(&values).unwrap());
            let call = store.call().bind_image_mut("image", &mut image);
            call.bind("values", &given).threads(SIZE).launch().unwrap();

            let texels = image.download::<u8>().unwrap();
            for (texel, values) in texels.chunks(format.texel_bytes()).zip(values.chunks(4)) {
                for (channel, &word) in values.iter().enumerate().take(meaning.fields.len()) {
                    let (bits, wanted) = (meaning.field(texel, channel), meaning.seen(word));
                    assert!(
                        meaning.is_nearest(bits, channel, wanted),
                        "{wanted:e} became {bits:#x} in channel {channel} of {format}"
                    );
                }
            }
            assert!(
                texels == *first.entry(format).or_insert(texels.clone()),
                "{format}"
            );
        }
    });
}
