//! Writes the parts of a kernel that all sinks have: bindings, arguments, loads, stores and the expression.
//!
//! Memory is bound as words, which `decode` and `encode` turn into values and back. The loops' coordinates are
//! `c0`, `c1` and so on, and the value of root `r` in lane `l` is `r{r}_{l}`.

use std::ops::Range;

use super::fuse::{Step, Value};
use super::launch::{BLOCK_WORDS, BLOCKS, Binding, HEADER_WORDS, Mode, Program, Sink};
use super::{THREADS, library};
use crate::DType;
use crate::array::graph::Lookup;
use crate::array::op::Op;
use crate::array::types::{self, Category};

macro_rules! emit {
    ($out:expr, $($text:tt)*) => {{
        $out.push_str(&format!($($text)*));
        $out.push('\n');
    }};
}
pub(super) use emit;

/// The WGSL type that holds a value of `dtype`.
pub(super) fn carrier(dtype: DType) -> &'static str {
    match types::widened(dtype) {
        DType::U64 | DType::I64 => "vec2u",
        DType::C64 => "vec2f",
        DType::C128 => "vec2<f64>",
        scalar => scalar.name(),
    }
}

/// A call to the library's function `name` for `dtype`.
pub(super) fn call(name: &str, dtype: DType, arguments: &[&str]) -> String {
    format!(
        "{}({})",
        library::function(name, dtype),
        arguments.join(", ")
    )
}

fn words_type(bytes: usize) -> &'static str {
    match bytes {
        ..=4 => "u32",
        8 => "vec2u",
        _ => "vec4u",
    }
}

fn decode(dtype: DType, words: &[String]) -> String {
    let packed = format!("{}({})", words_type(dtype.size()), words.join(", "));
    call("decode", dtype, &[&packed])
}

/// Word `at` of the variables `{name}0`, `{name}1` and so on, which have `bytes` each.
fn word(name: &str, bytes: usize, at: usize) -> String {
    match bytes / 4 {
        ..=1 => format!("{name}{at}"),
        words => format!("{name}{}[{}]", at / words, at % words),
    }
}

/// The argument that is word `at`.
pub(super) fn argument(at: usize) -> String {
    let block = (at / BLOCK_WORDS).min(BLOCKS.len() - 1);
    let at = at - block * BLOCK_WORDS;
    format!("{}[{}].{}", BLOCKS[block], at / 4, &"xyzw"[at % 4..][..1])
}

/// The sink's own arguments.
pub(super) fn sink_arguments<const N: usize>() -> [String; N] {
    std::array::from_fn(|at| argument(3 + at))
}

/// Keeps a result within its narrow type.
fn narrowed(dtype: DType, value: String) -> String {
    match dtype {
        DType::Bool => format!("min({value}, 1u)"),
        _ if dtype.size() < 4 => call("decode", dtype, &[&call("encode", dtype, &[&value])]),
        _ => value,
    }
}

fn cast(from: DType, to: DType, value: &str) -> String {
    let (wide_from, wide_to) = (types::widened(from), types::widened(to));
    let part = |part: &str| cast(from.real(), to.real(), &format!("{value}.{part}"));
    match (types::category(from), types::category(to)) {
        _ if from == to => value.to_owned(),
        (_, Category::Bool) => {
            let zero = format!("{}()", carrier(from));
            format!("u32({})", call("not_equal", from, &[value, &zero]))
        }
        (Category::Complex, Category::Complex) => {
            format!("{}({}, {})", carrier(to), part("x"), part("y"))
        }
        (Category::Complex, _) => part("x"),
        (_, Category::Complex) => format!("{}({}, 0)", carrier(to), cast(from, to.real(), value)),
        _ if (from, to) == (DType::F64, DType::F16) => {
            narrowed(to, format!("round_to_odd({value})"))
        }
        _ if wide_from == wide_to => narrowed(to, value.to_owned()),
        _ => narrowed(to, call(&format!("to_{wide_to}"), from, &[value])),
    }
}

impl Program {
    pub fn wgsl(&self) -> String {
        let mut out = String::new();
        self.declare(&mut out);
        (0..self.roots.len()).for_each(|root| self.expression(&mut out, root));
        match self.sink {
            Sink::Map(tile) => self.map(&mut out, tile),
            Sink::Scatter(update) => self.scatter(&mut out, update),
            Sink::Reduce(reduce) => self.reduce(&mut out, reduce),
            Sink::Scan(scan) => self.scan(&mut out, scan),
            Sink::Product(product) => self.product(&mut out, product),
        }
        out
    }

    pub fn dtype(&self, root: usize) -> DType {
        self.steps[usize::from(self.roots[root])].1
    }

    pub fn extent(&self, axis: usize) -> String {
        argument(HEADER_WORDS + axis)
    }

    /// The word at which a stream's offset is. Its strides follow.
    fn stream_word(&self, stream: usize) -> usize {
        HEADER_WORDS + self.rank + stream * (1 + self.rank)
    }

    pub fn stride(&self, stream: usize, axis: usize) -> String {
        match self.streams[stream].stride {
            Some(known) if axis == self.lanes.axis => format!("{known}u"),
            _ => argument(self.stream_word(stream) + 1 + axis),
        }
    }

    /// The word at which a window's start is. Its length follows.
    fn window_word(&self, window: usize) -> usize {
        self.stream_word(self.streams.len()) + 2 * window
    }

    /// A window's binding, start and length.
    pub fn window(&self, window: usize) -> (u8, String, String) {
        let word = self.window_word(window);
        (self.windows[window], argument(word), argument(word + 1))
    }

    pub fn binding(&self, stream: usize) -> Option<(u8, Binding)> {
        let index = self.streams[stream].binding?;
        Some((index, self.bindings[usize::from(index)]))
    }

    /// The constant that starts at word `at` of the constants.
    pub fn constant(&self, dtype: DType, at: usize) -> String {
        let first = self.window_word(self.windows.len()) + at;
        let words: Vec<_> = (first..first + dtype.size().div_ceil(4))
            .map(argument)
            .collect();
        decode(dtype, &words)
    }

    fn declare(&self, out: &mut String) {
        let blocks =
            (self.window_word(self.windows.len()) + self.constant_words).div_ceil(BLOCK_WORDS);
        for (at, name) in BLOCKS.iter().enumerate().take(blocks) {
            let vectors = BLOCK_WORDS / 4
                * if at + 1 < BLOCKS.len() {
                    1
                } else {
                    blocks - at
                };
            emit!(
                out,
                "@group(1) @binding({at}) var<uniform> {name}: array<vec4u, {vectors}>;"
            );
        }
        emit!(out, "fn zero() -> u32 {{ return {}; }}", argument(0));
        for (at, &binding) in self.bindings.iter().enumerate() {
            let (access, element) = match binding.mode {
                Mode::Read => ("read", words_type(binding.granule_bytes())),
                Mode::Write => ("read_write", words_type(binding.granule_bytes())),
                Mode::Atomic => ("read_write", "atomic<u32>"),
            };
            emit!(
                out,
                "@group(0) @binding({at}) var<storage, {access}> b{at:02}: array<{element}>;"
            );
            if binding.lanes * binding.dtype.size() < 4 || binding.lanes == 1 {
                accessors(out, at, binding);
            }
        }
        for &(step, dtype) in &self.steps {
            if let Step::Lookup(lookup, window, _) = step {
                self.lookup(out, lookup, window.into(), dtype);
            }
        }
    }

    fn lookup(&self, out: &mut String, lookup: Lookup, window: usize, dtype: DType) {
        let (binding, start, len) = self.window(window);
        let result = carrier(dtype);
        let Lookup::Search { with_equal } = lookup else {
            return emit!(
                out,
                "fn lookup{window}(key: u32, rest: {result}) -> {result} {{
    let at = key - {start};
    return select(rest, read{binding}(min(at, {len} - 1u)), at < {len});
}}"
            );
        };
        let sorted = self.bindings[usize::from(binding)].dtype;
        let goes_right = match with_equal {
            true => format!("!{}", call("before", sorted, &["key", "pivot"])),
            false => call("before", sorted, &["pivot", "key"]),
        };
        emit!(
            out,
            "fn lookup{window}(key: {}, rest: u32) -> u32 {{
    var low = 0u;
    var high = {len};
    while low < high {{
        let middle = low + (high - low) / 2u;
        let pivot = read{binding}(middle);
        if {goes_right} {{ low = middle + 1u; }} else {{ high = middle; }}
    }}
    return rest + low;
}}",
            carrier(sorted)
        );
    }

    /// The steps that `root` needs, in order.
    fn needed(&self, root: usize) -> impl Iterator<Item = (usize, Step, DType)> {
        let mut is_needed = vec![false; self.steps.len()];
        is_needed[usize::from(self.roots[root])] = true;
        for (at, (step, _)) in self.steps.iter().enumerate().rev() {
            let operands: &[Value] = match step {
                Step::Apply(_, count, values) if is_needed[at] => &values[..usize::from(*count)],
                Step::Lookup(_, _, values) if is_needed[at] => values,
                _ => &[],
            };
            operands
                .iter()
                .for_each(|&it| is_needed[usize::from(it)] = true);
        }
        let all = self
            .steps
            .iter()
            .enumerate()
            .filter(move |(at, _)| is_needed[*at]);
        all.map(|(at, &(step, dtype))| (at, step, dtype))
    }

    /// The function `root{root}`, of one element of each of its streams.
    fn expression(&self, out: &mut String, root: usize) {
        let (mut parameters, mut body) = (Vec::new(), String::new());
        for (at, step, dtype) in self.needed(root) {
            let value = match step {
                Step::Stream(_) => {
                    parameters.push(format!("v{at}: {}", carrier(dtype)));
                    continue;
                }
                Step::Constant(word) => self.constant(dtype, word.into()),
                Step::Lookup(_, window, [key, rest]) => format!("lookup{window}(v{key}, v{rest})"),
                Step::Apply(op, count, values) => self.apply(op, dtype, &values[..count.into()]),
            };
            emit!(body, "    let v{at} = {value};");
        }
        let (parameters, result) = (parameters.join(", "), carrier(self.dtype(root)));
        emit!(
            out,
            "fn root{root}({parameters}) -> {result} {{\n{body}    return v{};\n}}",
            self.roots[root]
        );
    }

    fn apply(&self, op: Op, dtype: DType, values: &[Value]) -> String {
        let from = self.steps[usize::from(values[0])].1;
        let names: Vec<_> = values.iter().map(|value| format!("v{value}")).collect();
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        let result = || call(op.name(), from, &names);
        match op {
            Op::Cast => cast(from, dtype, names[0]),
            Op::Select => format!("select({}, {}, {} != 0u)", names[2], names[1], names[0]),
            Op::Equal | Op::NotEqual | Op::Less | Op::LessEqual => format!("u32({})", result()),
            Op::IsNan | Op::IsInf | Op::IsFinite | Op::SignBit => format!("u32({})", result()),
            _ => narrowed(dtype, result()),
        }
    }

    /// Opens the entry point, with the thread's number in `thread` and the workgroup's in `group`.
    pub fn entry(&self, out: &mut String, name: &str) {
        emit!(
            out,
            "@compute @workgroup_size({THREADS})
fn {name}(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) place: vec3u) {{
    let group = place.y * {} + place.x;
    let is_launched = group < {};",
            argument(1),
            argument(2)
        );
    }

    /// How many elements a thread takes along `axis`.
    pub fn lanes_along(&self, axis: usize) -> usize {
        if axis == self.lanes.axis {
            self.lanes.count
        } else {
            1
        }
    }

    /// Splits `number` into the coordinates along `axes`, each of which counts in steps of `step(axis)` elements.
    pub fn coordinates(
        &self,
        out: &mut String,
        number: &str,
        axes: Range<usize>,
        step: impl Fn(usize) -> usize,
    ) {
        let mut rest = number.to_owned();
        for axis in axes.clone().rev() {
            let step = step(axis);
            if axis == axes.start {
                emit!(out, "    var c{axis} = {rest} * {step}u;");
            } else {
                emit!(
                    out,
                    "    let n{axis} = ({} + {}u) / {step}u;",
                    self.extent(axis),
                    step - 1
                );
                emit!(out, "    let q{axis} = {rest} / n{axis};");
                emit!(
                    out,
                    "    var c{axis} = ({rest} - q{axis} * n{axis}) * {step}u;"
                );
                rest = format!("q{axis}");
            }
        }
    }

    /// The number of a stream's element at the coordinates along `axes`.
    pub fn address(&self, stream: usize, axes: Range<usize>) -> String {
        argument(self.stream_word(stream)) + &self.terms(stream, axes)
    }

    /// What the coordinates along `axes` add to an address.
    fn terms(&self, stream: usize, axes: Range<usize>) -> String {
        let term = |axis| match self.streams[stream].stride {
            Some(0) if axis == self.lanes.axis => String::new(),
            Some(_) if axis == self.lanes.axis => format!(" + c{axis}"),
            _ => format!(" + c{axis} * {}", self.stride(stream, axis)),
        };
        axes.map(term).collect()
    }

    /// Whether `lane` is inside the loops, if lane 0 is.
    pub fn is_inside(&self, lane: usize) -> String {
        match lane {
            0 => "true".to_owned(),
            _ => format!(
                "c{} + {lane}u < {}",
                self.lanes.axis,
                self.extent(self.lanes.axis)
            ),
        }
    }

    /// Sets `s{stream}_{lane}`. A lane past the end repeats the last, or has the rest of a vector.
    ///
    /// A reduction has each stream's address at the kept coordinates in `k{stream}`.
    pub fn load(&self, out: &mut String, stream: usize) {
        let (count, axis) = (self.lanes.count, self.lanes.axis);
        let first = match self.sink {
            Sink::Reduce(it) => format!(
                "k{stream}{}",
                self.terms(stream, it.formation.kept..self.rank)
            ),
            _ => self.address(stream, 0..self.rank),
        };
        emit!(out, "    let i{stream} = {first};");
        let binding = self.binding(stream);
        if let Some((index, binding)) =
            binding.filter(|it| it.1.lanes * it.1.dtype.size() >= 4 && it.1.lanes > 1)
        {
            let (size, granule) = (binding.dtype.size(), binding.granule_bytes());
            for part in 0..size * count / granule {
                emit!(
                    out,
                    "    let w{stream}_{part} = b{index:02}[i{stream} / {}u + {part}u];",
                    granule / size
                );
            }
            let word = |at| word(&format!("w{stream}_"), granule, at);
            for lane in 0..count {
                let first = lane * size / 4;
                let words: Vec<_> = match size {
                    ..4 => vec![format!("{} >> {}u", word(first), lane * size % 4 * 8)],
                    _ => (first..first + size / 4).map(word).collect(),
                };
                emit!(
                    out,
                    "    let s{stream}_{lane} = {};",
                    decode(binding.dtype, &words)
                );
            }
            return;
        }
        for lane in 0..count {
            let at = match lane {
                0 => format!("i{stream}"),
                _ if self.streams[stream].stride == Some(0) => {
                    emit!(out, "    let s{stream}_{lane} = s{stream}_0;");
                    continue;
                }
                _ => format!(
                    "i{stream} + min({lane}u, {} - 1u - c{axis}) * {}",
                    self.extent(axis),
                    self.stride(stream, axis)
                ),
            };
            match binding {
                Some((index, _)) => emit!(out, "    let s{stream}_{lane} = read{index}({at});"),
                None => emit!(out, "    let s{stream}_{lane} = {at};"),
            }
        }
    }

    /// Loads what the first `roots` need at the coordinates, and computes them.
    pub fn evaluate(&self, out: &mut String, roots: usize) {
        let mut loaded = Vec::new();
        for root in 0..roots {
            let streams = self.needed(root).filter_map(|(_, step, _)| match step {
                Step::Stream(stream) => Some(usize::from(stream)),
                _ => None,
            });
            let streams: Vec<_> = streams.collect();
            for &stream in &streams {
                if !loaded.contains(&stream) {
                    self.load(out, stream);
                    loaded.push(stream);
                }
            }
            for lane in 0..self.lanes.count {
                let values: Vec<_> = streams.iter().map(|it| format!("s{it}_{lane}")).collect();
                emit!(
                    out,
                    "    let r{root}_{lane} = root{root}({});",
                    values.join(", ")
                );
            }
        }
    }

    /// Stores `value(lane)` in the last stream at the coordinates, `beyond` elements further on.
    pub fn store(&self, out: &mut String, beyond: &str, value: impl Fn(usize) -> String) {
        let (stream, count) = (self.streams.len() - 1, self.lanes.count);
        let Some((index, binding)) = self.binding(stream) else {
            return;
        };
        emit!(
            out,
            "    let at = {} + {beyond};",
            self.address(stream, 0..self.rank)
        );
        let (dtype, size, granule) = (binding.dtype, binding.dtype.size(), binding.granule_bytes());
        if binding.lanes == 1 || binding.mode == Mode::Atomic {
            let stride = self.stride(stream, self.lanes.axis);
            for lane in 0..count {
                let (is_inside, value) = (self.is_inside(lane), value(lane));
                emit!(
                    out,
                    "    if {is_inside} {{ write{index}(at + {lane}u * {stride}, {value}); }}"
                );
            }
            return;
        }
        (0..count).for_each(|lane| {
            emit!(
                out,
                "    var o{lane} = {};",
                call("encode", dtype, &[&value(lane)])
            )
        });
        // The last vector of a row keeps the elements that lie past its end.
        let (parts, per_part) = (size * count / granule, granule / size);
        emit!(out, "    if !({}) {{", self.is_inside(count - 1));
        (0..parts).for_each(|part| {
            emit!(
                out,
                "    let old{part} = b{index:02}[at / {per_part}u + {part}u];"
            )
        });
        for lane in 1..count {
            let (first, word) = (lane * size / 4, |at| word("old", granule, at));
            let old = match size {
                ..4 => format!(
                    "({} >> {}u) & {}u",
                    word(first),
                    lane * size % 4 * 8,
                    (1 << (8 * size)) - 1
                ),
                _ => (first..first + size / 4)
                    .map(word)
                    .collect::<Vec<_>>()
                    .join(", "),
            };
            emit!(
                out,
                "    o{lane} = select({}({old}), o{lane}, {});",
                words_type(size),
                self.is_inside(lane)
            );
        }
        emit!(out, "    }}");
        let lanes: Vec<_> = (0..count)
            .map(|lane| format!("(o{lane} << {}u)", lane * size % 4 * 8))
            .collect();
        let pieces: Vec<_> = match size {
            ..4 => lanes
                .chunks(4 / size)
                .map(|word| word.join(" | "))
                .collect(),
            _ => (0..count).map(|lane| format!("o{lane}")).collect(),
        };
        for (part, pieces) in pieces.chunks(pieces.len() / parts).enumerate() {
            let packed = format!("{}({})", words_type(granule), pieces.join(", "));
            emit!(
                out,
                "    b{index:02}[at / {per_part}u + {part}u] = {packed};"
            );
        }
    }
}

/// The functions `read{at}` and `write{at}`, of single elements.
fn accessors(out: &mut String, at: usize, Binding { dtype, mode, .. }: Binding) {
    let (ty, bits) = (carrier(dtype), 8 * dtype.size());
    let per_word = (32 / bits).max(1);
    let (place, shift) = (
        format!("b{at:02}[i / {per_word}u]"),
        format!("(i % {per_word}u * {bits}u)"),
    );
    let mut words = match mode {
        Mode::Atomic => format!("atomicLoad(&{place})"),
        _ => place.clone(),
    };
    if per_word > 1 {
        words = format!("{words} >> {shift}");
    }
    emit!(
        out,
        "fn read{at}(i: u32) -> {ty} {{ return {}; }}",
        decode(dtype, &[words])
    );
    let encoded = call("encode", dtype, &["value"]);
    let body = match mode {
        Mode::Read => return,
        Mode::Write => format!("{place} = {encoded};"),
        Mode::Atomic if per_word == 1 => format!("atomicStore(&{place}, {encoded});"),
        Mode::Atomic => format!(
            "atomicAnd(&{place}, ~({}u << {shift})); atomicOr(&{place}, {encoded} << {shift});",
            (1u32 << bits) - 1
        ),
    };
    emit!(out, "fn write{at}(i: u32, value: {ty}) {{ {body} }}");
}
