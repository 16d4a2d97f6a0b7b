//! Writes the WGSL that does one texture's operations on a buffer: the definitions that `wgsl/`
//! leaves to the host, and a function for each use.

use std::fmt::Write;

use naga::StorageAccess;

use super::format::Encoding;
use super::sampler::SamplerModes;
use super::uses::{Level, Operation, Use};
use super::{AddressMode, CompareFunction, FilterMode, ImageFormat, TextureClass, TextureType};
use crate::shader::BoundsPolicy;

const TEXEL: &str = include_str!("wgsl/texel.wgsl");
const LOCATE: &str = include_str!("wgsl/locate.wgsl");
const SAMPLE: &str = include_str!("wgsl/sample.wgsl");
const CUBE: &str = include_str!("wgsl/cube.wgsl");

/// One texture, as it is used with one sampler or with none.
pub(super) struct Library {
    pub ty: TextureType,
    pub format: ImageFormat,
    pub levels: u32,
    /// The texture's first row of the extents, and how many they have in all.
    pub first_row: u32,
    pub rows: u32,
    /// With its row of the extents.
    pub sampler: Option<(SamplerModes, u32)>,
    pub bounds: BoundsPolicy,
}

impl Library {
    /// All but the functions for the uses. It declares the variables `texels`, `extents` and `first_fault`.
    pub fn common(&self) -> String {
        let Self {
            ty,
            levels,
            first_row,
            rows,
            ..
        } = self;
        let access = if ty.is_writable() {
            "read_write"
        } else {
            "read"
        };
        let word = match self.format.texel_bytes() {
            _ if self.is_atomic() => format!("atomic<{}>", self.atomic_scalar()),
            ..=4 => "u32".to_owned(),
            bytes => format!("vec{}u", bytes / 4),
        };
        let mut text = format!(
            "@group(0) @binding(0) var<storage, {access}> texels: array<{word}>;
            var<private> extents: array<vec4u, {rows}>;
            var<private> first_fault: vec4u;
            const DIMENSIONS = {}u; const ARRAYED = {}; const LEVELS = {levels}u; const FIRST_ROW = {first_row}u;
            const CHECKS = {}; const REPORTS = {};
            {}{TEXEL}{LOCATE}",
            ty.dimensions,
            ty.is_array,
            self.bounds != BoundsPolicy::Unchecked,
            self.bounds == BoundsPolicy::Report,
            format_constants(self.format),
        );
        if let Some((modes, row)) = self.sampler {
            let _ = write!(
                text,
                "const IS_CUBE = {}; const SAMPLER_ROW = {row}u; {}
                fn fetch(index: u32) -> vec4u {{ {} return value; }}
                {SAMPLE}{CUBE}",
                ty.is_cube,
                sampler_constants(modes),
                self.read(),
            );
        }
        text
    }

    /// The function `name`, which stands for one use. Its bounds reports take four sites, from `site` on.
    ///
    /// It does its own access to `texels`, so that the sanitiser names the line of the use.
    pub fn function(&self, name: &str, used: &Use, site: usize) -> String {
        let parameters = used
            .arguments
            .iter()
            .map(|it| format!("{}: {}", it.name, it.ty));
        let parameters = Vec::from_iter(parameters).join(", ");
        let level = if used.takes("level") {
            "u32(level)"
        } else {
            "0u"
        };
        let locate = || {
            let at = self.position(used);
            format!("let index = locate({site}u, {at}, {level});")
        };
        let vector = format!("vec4<{}>", self.format.sampled_type());
        let texel = |value: &str| match self.ty.class {
            TextureClass::Depth => format!("-> f32 {{ {value} return bitcast<f32>(value.x); }}"),
            _ => format!("-> {vector} {{ {value} return bitcast<{vector}>(value); }}"),
        };
        let rest = match used.operation {
            Operation::Load => texel(&(locate() + &self.read())),
            Operation::Store => format!("{{ {} {} }}", locate(), self.write()),
            Operation::Atomic(function) => {
                let update = self.if_inside("index", &format!("{function}(&texels[index], value);"));
                format!("{{ {} {update} }}", locate())
            }
            Operation::Dimensions => {
                let count = self.ty.dimensions;
                let (ty, axes) = (["u32", "vec2u", "vec3u"][count - 1], &"xyz"[..count]);
                format!("-> {ty} {{ return dimensions({site}u, {level}).{axes}; }}")
            }
            Operation::Levels => "-> u32 { return LEVELS; }".to_owned(),
            Operation::Layers => {
                let faces = if self.ty.is_cube { 6 } else { 1 };
                format!("-> u32 {{ return extent(0u).z / {faces}u; }}")
            }
            Operation::Sample(level) => {
                let [at, dx, dy] = ["at", "dx", "dy"].map(|name| self.widened("f", name));
                let level = match level {
                    Level::Zero => "0.0".to_owned(),
                    Level::Given => "f32(level)".to_owned(),
                    Level::Gradient => format!("level_of({at}, {dx}, {dy})"),
                };
                texel(&format!("let value = sample_level({}, {level});", self.lookup(used)))
            }
            Operation::Gather(channel) => format!(
                "-> {vector} {{
                    let t = gather({});
                    return bitcast<{vector}>(vec4u(t[0][{channel}], t[1][{channel}], t[2][{channel}], t[3][{channel}]));
                }}",
                self.lookup(used)
            ),
        };
        format!("fn {name}({parameters}) {rest}\n")
    }

    /// The `vec3u` of x, y, and z or the layer.
    fn position(&self, used: &Use) -> String {
        let layer = if used.takes("layer") {
            "u32(layer)"
        } else {
            "0u"
        };
        match self.ty.dimensions {
            1 => format!("vec3u(u32(at), 0u, {layer})"),
            2 => format!("vec3u(vec2u(at), {layer})"),
            _ => "vec3u(at)".to_owned(),
        }
    }

    /// The parameter `name` as a `vec3` with this suffix.
    fn widened(&self, suffix: &str, name: &str) -> String {
        let count = if self.ty.is_cube {
            3
        } else {
            self.ty.dimensions
        };
        format!("vec3{suffix}({name}{})", ", 0".repeat(3 - count))
    }

    fn lookup(&self, used: &Use) -> String {
        let given = |name, value: String, absent: &str| match used.takes(name) {
            true => value,
            false => absent.to_owned(),
        };
        format!(
            "look_up({}, {}, {}, {})",
            self.widened("f", "at"),
            given("layer", "u32(max(layer, 0))".to_owned(), "0u"),
            given("offset", self.widened("i", "offset"), "vec3i(0)"),
            given("reference", "reference".to_owned(), "0.0"),
        )
    }

    /// Several small texels share a word, and threads may write them at once.
    fn is_atomic(&self) -> bool {
        self.ty.access.contains(StorageAccess::ATOMIC)
            || self.ty.is_writable() && self.format.texel_bytes() < 4
    }

    fn atomic_scalar(&self) -> &'static str {
        match self.format {
            ImageFormat::R32Sint => "i32",
            _ => "u32",
        }
    }

    /// The bounds pass recognises this comparison, and adds none of its own.
    fn if_inside(&self, index: &str, statement: &str) -> String {
        match self.bounds {
            BoundsPolicy::Unchecked => statement.to_owned(),
            _ => format!("if {index} < arrayLength(&texels) {{ {statement} }}"),
        }
    }

    /// Defines the `word` of `texels` that has the texel at `index`, and its `shift` in there.
    fn find_word(&self) -> String {
        let bytes = self.format.texel_bytes();
        match 4 / bytes {
            ..=1 => "let word = index; const shift = 0u;".to_owned(),
            count => {
                let (log, bits) = (count.ilog2(), 8 * bytes);
                format!(
                    "let word = index >> {log}u; let shift = (index & {}u) * {bits}u;",
                    count - 1
                )
            }
        }
    }

    /// Defines the `value` of the texel at `index`.
    fn read(&self) -> String {
        let load = match self.format.texel_bytes() {
            _ if self.is_atomic() => "vec4u(u32(atomicLoad(&texels[word])) >> shift, 0u, 0u, 0u)",
            ..=4 => "vec4u(texels[word] >> shift, 0u, 0u, 0u)",
            8 => "vec4u(texels[word], 0u, 0u)",
            _ => "texels[word]",
        };
        let load = self.if_inside("word", &format!("words = {load};"));
        format!(
            "{} var words = vec4u(0u); {load} let value = decode(words);",
            self.find_word()
        )
    }

    /// Stores `value` in the texel at `index`.
    fn write(&self) -> String {
        let store = match self.format.texel_bytes() {
            bytes @ ..4 => format!(
                "atomicAnd(&texels[word], ~({}u << shift)); atomicOr(&texels[word], words.x << shift);",
                (1u32 << (8 * bytes)) - 1
            ),
            _ if self.is_atomic() => {
                format!(
                    "atomicStore(&texels[word], {}(words.x));",
                    self.atomic_scalar()
                )
            }
            bytes => format!("texels[word] = words.{};", &"xyzw"[..bytes / 4]),
        };
        let store = self.if_inside("word", &store);
        format!(
            "{} let words = encode(bitcast<vec4u>(value)); {store}",
            self.find_word()
        )
    }
}

/// `const NAME = 0u;` and so on, for each of an enum's `variants` in order.
fn numbered(variants: &[&str]) -> String {
    let constants = (0..)
        .zip(variants)
        .map(|(at, name)| format!("const {name} = {at}u; "));
    constants.collect()
}

fn format_constants(format: ImageFormat) -> String {
    let (widths, encoding) = (format.widths(), format.encoding());
    // A channel that the format lacks is decoded as the first, and then dropped.
    let each = |value: &dyn Fn(usize) -> String| {
        let channels = (0..4).map(|at| value(if at < widths.len() { at } else { 0 }));
        Vec::from_iter(channels).join(", ")
    };
    let start = |channel: usize| {
        let place = if format.is_bgra() {
            [2, 1, 0, 3][channel]
        } else {
            channel
        };
        widths[..place].iter().sum::<u32>()
    };
    // Vulkan's division is approximate. With these factors, `f32(x * factor) * (1 / (most * factor))` is
    // `x / most` correctly rounded, for every `x`.
    let scale = |channel: usize| match widths[channel] - u32::from(encoding == Encoding::Snorm) {
        7 => (127, 31),
        8 => (255, 3),
        10 => (1023, 85),
        15 => (32767, 73),
        bits => ((1u64 << bits) - 1, 1),
    };
    let reciprocal = |(most, factor)| (1.0 / (most * factor) as f64) as f32;
    let from_srgb = match encoding {
        Encoding::Srgb => {
            let table = Vec::from_iter((0..=u8::MAX).map(|it| format!("{:e}f", from_srgb(it))));
            let table = table.join(", ");
            format!("return FROM_SRGB[x & 255u]; }} const FROM_SRGB = array<f32, 256>({table});")
        }
        _ => "return 0.0; }".to_owned(),
    };
    format!(
        "{} const ENCODING = {}u; const IS_INTEGER = {};
        const PRESENT = vec4u(0u, 1u, 2u, 3u) < vec4u({}u);
        const WIDTH = vec4u({}); const START = vec4u({}); const FACTOR = vec4u({}); const RECIPROCAL = vec4f({});
        fn from_srgb(x: u32) -> f32 {{ {from_srgb}\n",
        numbered(&["UNORM", "SNORM", "UINT", "SINT", "FLOAT", "SRGB"]),
        encoding as u32,
        format.sampled_type() != "f32",
        widths.len(),
        each(&|at| widths[at].to_string()),
        each(&|at| start(at).to_string()),
        each(&|at| scale(at).1.to_string()),
        each(&|at| format!("{:e}f", reciprocal(scale(at)))),
    )
}

fn from_srgb(byte: u8) -> f32 {
    let linear = match f64::from(byte) / 255.0 {
        dark @ ..=0.04045 => dark / 12.92,
        light => libm::pow((light + 0.055) / 1.055, 2.4),
    };
    linear as f32
}

fn sampler_constants(modes: SamplerModes) -> String {
    use CompareFunction::*;
    let test = match modes.compare {
        None | Some(Never) => "false",
        Some(Less) => "reference < depth",
        Some(Equal) => "reference == depth",
        Some(LessEqual) => "reference <= depth",
        Some(Greater) => "reference > depth",
        Some(NotEqual) => "!(reference == depth)",
        Some(GreaterEqual) => "reference >= depth",
        Some(Always) => "true",
    };
    let [u, v, w] = modes.address.map(|mode| mode as u32);
    let [mag, min, mipmap] = [modes.mag_filter, modes.min_filter, modes.mipmap_filter]
        .map(|it| it == FilterMode::Linear);
    format!(
        "const REPEAT = {}u; const MIRROR_REPEAT = {}u; const ADDRESS_MODE = vec3u({u}, {v}, {w});
        const MAG_LINEAR = {mag}; const MIN_LINEAR = {min}; const MIPMAP_LINEAR = {mipmap}; const COMPARES = {};
        fn passes(reference: f32, depth: f32) -> bool {{ return {test}; }}",
        AddressMode::Repeat as u32,
        AddressMode::MirrorRepeat as u32,
        modes.compare.is_some(),
    )
}
