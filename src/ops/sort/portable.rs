//! The WGSL kernels of `shaders/sort`, and their launches.

use std::fmt::Write;

use bytemuck::{Pod, Zeroable};

use super::key::Format;
use super::plan::Batch;
use super::run::{Arrays, Tables};
use super::tiles::{MERGE_ITEMS, PortableTile, SHORT_ITEMS, THREADS};
use crate::device::{Call, Device, Kernel, Region};
use crate::error::Result;
use crate::info::DeviceKind;
use crate::shader::Options;

macro_rules! shader {
    ($($name:literal),+) => { concat!($(include_str!(concat!("../../../shaders/sort/", $name, ".wgsl"))),+) };
}

/// `Job` in `key.wgsl`.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Job {
    flip: [u32; 2],
    row_len: u32,
    rows: u32,
    row_tiles: u32,
    row_chunks: u32,
    chunk_tiles: u32,
    place: u32,
    lane_flip: u32,
    padding: u32,
}

impl Job {
    fn new(format: Format) -> Self {
        let flip = format.flip() << (64 - 8 * format.key_bytes);
        Self {
            flip: [flip as u32, (flip >> 32) as u32],
            ..Self::default()
        }
    }

    fn of(self, batch: Batch) -> Self {
        Self {
            row_len: batch.row_len,
            rows: batch.rows,
            row_tiles: batch.row_tiles,
            row_chunks: batch.row_chunks,
            chunk_tiles: batch.chunk_tiles,
            ..self
        }
    }
}

/// One kernel of one format.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Recipe {
    name: &'static str,
    entry: &'static str,
    is_float: bool,
    key_words: u32,
    value_words: u32,
    tile: PortableTile,
}

impl Recipe {
    fn new(name: &'static str, format: Format, tile: PortableTile) -> Self {
        Self {
            name,
            entry: "main",
            is_float: format.is_float(),
            key_words: format.key_bytes / 4,
            value_words: format.value_bytes / 4,
            tile,
        }
    }

    fn without_tables(name: &'static str, format: Format, items: u32) -> Self {
        let tile = PortableTile {
            len: THREADS * items,
            items,
            look_back: false,
        };
        Self::new(name, format, tile)
    }

    fn build(self, gpu: &Device, body: &str) -> Result<Kernel> {
        let make = || {
            let mut source = self.prelude() + shader!("rank", "key");
            match gpu.info().kind {
                // It has no registers to gain, and is slow to compile.
                DeviceKind::Software => source += body,
                _ => source += &unroll(body, self.tile.items),
            }
            let options = Options {
                entry: Some(self.entry.to_owned()),
                skip_workgroup_zeroing: true,
                ..Options::default()
            };
            gpu.builtin_kernel(self.name, &source, options)
        };
        Ok(Kernel::clone(&*gpu.cached(self, make)?))
    }

    fn prelude(self) -> String {
        let Self { is_float, tile, .. } = self;
        let mut text = format!(
            "const FLOAT_KEYS = {is_float};\nconst LOOK_BACK = {};\n\
             const TILE = {}u;\nconst ITEMS = {}u;\n",
            tile.look_back, tile.len, tile.items
        );
        for (name, words) in [("Key", self.key_words), ("Value", self.value_words)] {
            let (ty, part) = if words == 2 {
                ("vec2u", "xy")
            } else {
                ("u32", "x")
            };
            let (upper, lower) = (name.to_uppercase(), name.to_lowercase());
            let _ = writeln!(
                text,
                "alias {name} = {ty};\nconst {upper}_WORDS = {words}u;\n\
                 fn as_{lower}(words: vec2u) -> {name} {{ return words.{part}; }}"
            );
        }
        text
    }
}

/// Writes out each loop over a thread's items. Its arrays stay in registers only under constant indices,
/// and drivers do not reliably unroll a loop that holds barriers.
fn unroll(source: &str, items: u32) -> String {
    const HEAD: &str = "for (var i = 0u; i < ITEMS; i++) {";
    let (mut text, mut lines) = (String::new(), source.split_inclusive('\n'));
    while let Some(line) = lines.next() {
        let Some(indent) = line.trim_end().strip_suffix(HEAD) else {
            text += line;
            continue;
        };
        let is_inside = |line: &&str| line.trim_end().strip_prefix(indent) != Some("}");
        let body: String = lines.by_ref().take_while(is_inside).collect();
        for item in 0..items {
            let _ = write!(
                text,
                "{indent}{{\n{indent}    const i = {item}u;\n{body}{indent}}}\n"
            );
        }
    }
    text
}

/// WGSL cannot leave a binding out, so those that a sort does not use get a word each.
struct Unused<const N: usize>([Region; N]);

impl<const N: usize> Unused<N> {
    fn new(gpu: &Device) -> Result<Self> {
        let regions: Vec<Region> = (0..N).map(|_| gpu.scratch(8)).collect::<Result<_>>()?;
        Ok(Self(std::array::from_fn(|index| regions[index].clone())))
    }

    /// Binds the keys and the values of `arrays` to `names`.
    fn bind<'a>(
        &self,
        index: usize,
        call: Call<'a>,
        names: [&str; 2],
        arrays: &Arrays,
    ) -> Call<'a> {
        let values = arrays.values.as_ref().unwrap_or(&self.0[index]);
        (call.bind_region(names[0], &arrays.keys)).bind_region(names[1], values)
    }
}

pub(super) struct Short {
    kernel: Kernel,
    job: Job,
    unused: Unused<1>,
}

impl Short {
    pub fn build(gpu: &Device, format: Format) -> Result<Self> {
        let recipe = Recipe::without_tables("sort/short", format, SHORT_ITEMS);
        Ok(Self {
            kernel: recipe.build(gpu, shader!("short"))?,
            job: Job::new(format),
            unused: Unused::new(gpu)?,
        })
    }

    pub fn sort(&self, batch: Batch, data: &Arrays) -> Result<()> {
        let call = self.kernel.call().uniform("job", self.job.of(batch));
        let call = self.unused.bind(0, call, ["keys", "values"], data);
        let group_rows = THREADS * SHORT_ITEMS / batch.row_len;
        call.workgroups(batch.rows.div_ceil(group_rows)).launch()
    }
}

pub(super) struct Radix {
    count: Kernel,
    /// `None` with the look-back.
    offsets: Option<Kernel>,
    pass: Kernel,
    job: Job,
    places: u32,
    unused: Unused<2>,
}

impl Radix {
    pub fn build(gpu: &Device, format: Format, tile: PortableTile) -> Result<Self> {
        let keys_alone = Format {
            value_bytes: 0,
            ..format
        };
        let count = Recipe {
            entry: if tile.look_back {
                "every_digit"
            } else {
                "one_digit"
            },
            ..Recipe::new(
                "sort/count",
                keys_alone,
                PortableTile {
                    items: tile.len.div_ceil(THREADS),
                    ..tile
                },
            )
        };
        let offsets = Recipe {
            is_float: false,
            ..Recipe::without_tables("sort/offsets", keys_alone, 1)
        };
        let offsets = (!tile.look_back).then(|| offsets.build(gpu, shader!("prefix", "offsets")));
        let (name, source) = match tile.look_back {
            true => ("sort/sweep", shader!("prefix", "sweep")),
            false => ("sort/scatter", shader!("prefix", "scatter")),
        };
        Ok(Self {
            count: count.build(gpu, shader!("count"))?,
            offsets: offsets.transpose()?,
            pass: Recipe::new(name, format, tile).build(gpu, source)?,
            job: Job {
                lane_flip: super::lane_flip(gpu),
                ..Job::new(format)
            },
            places: format.key_bytes,
            unused: Unused::new(gpu)?,
        })
    }

    pub fn sort(&self, batch: Batch, data: &Arrays, spare: &Arrays, tables: &Tables) -> Result<()> {
        let start = |kernel, place| {
            let job = Job {
                place,
                ..self.job.of(batch)
            };
            let call = Kernel::call(kernel)
                .uniform("job", job)
                .bind_region("totals", &tables.totals);
            match self.offsets {
                Some(_) => call.bind_region("chunks", &tables.chunks),
                None => call,
            }
        };
        let count = |place, keys| {
            let call = start(&self.count, place).bind_region("tiles", &tables.tiles);
            let call = call.bind_region("keys", keys);
            call.workgroups(batch.rows * batch.row_chunks).launch()
        };
        if self.offsets.is_none() {
            tables.totals.zero()?;
            count(0, &data.keys)?;
        }
        let (mut from, mut to) = (data, spare);
        for place in 0..self.places {
            if let Some(offsets) = &self.offsets {
                count(place, &from.keys)?;
                start(offsets, place)
                    .workgroups(batch.rows * 256)
                    .launch()?;
            }
            let call = start(&self.pass, place).bind_region("tiles", &tables.tiles);
            let call = self.unused.bind(0, call, ["keys_in", "values_in"], from);
            let call = self.unused.bind(1, call, ["keys_out", "values_out"], to);
            call.workgroups(batch.rows * batch.row_tiles).launch()?;
            (from, to) = (to, from);
        }
        Ok(())
    }
}

pub(super) struct Merge {
    kernel: Kernel,
    job: Job,
    key_bytes: u64,
    unused: Unused<3>,
}

impl Merge {
    pub fn build(gpu: &Device, format: Format) -> Result<Self> {
        let recipe = Recipe::without_tables("sort/merge", format, MERGE_ITEMS);
        Ok(Self {
            kernel: recipe.build(gpu, shader!("merge"))?,
            job: Job::new(format),
            key_bytes: format.key_bytes.into(),
            unused: Unused::new(gpu)?,
        })
    }

    /// Fills `out` with the merge of `runs`, from its key `skipped` on.
    pub fn write(&self, runs: &[Arrays; 2], skipped: u32, out: &Arrays) -> Result<()> {
        let call = self
            .kernel
            .call()
            .uniform("job", self.job)
            .uniform("skipped", skipped);
        let call = self
            .unused
            .bind(0, call, ["left_keys", "left_values"], &runs[0]);
        let call = self
            .unused
            .bind(1, call, ["right_keys", "right_values"], &runs[1]);
        let call = self.unused.bind(2, call, ["keys_out", "values_out"], out);
        let len = (out.keys.bytes() / self.key_bytes) as u32;
        call.threads(len.div_ceil(MERGE_ITEMS)).launch()
    }
}

/// Numbers `indices` from `first` on, starting again from zero at `row_len`.
pub(super) fn number(gpu: &Device, indices: &Region, first: u32, row_len: u32) -> Result<()> {
    let kernel = gpu.builtin_kernel("sort/number", shader!("number"), Options::default())?;
    let call = kernel.call().bind_region("indices", indices);
    let call = call.uniform("row", [first, row_len]);
    call.threads((indices.bytes() / 4) as u32).launch()
}
