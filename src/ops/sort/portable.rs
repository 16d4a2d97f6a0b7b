//! The WGSL kernels of `shaders/sort`, and their launches.

use std::fmt::Write;

use bytemuck::{Pod, Zeroable};

use super::key::Format;
use super::plan::SortBatch;
use super::run::{Arrays, Tables};
use super::tiles::{LABEL_ITEMS, MERGE_ITEMS, PortableTile, SHORT_ITEMS, THREADS, TileKind};
use crate::device::{Call, Device, Kernel, Length, Part, Region, Share};
use crate::error::{ErrorKind, Result};
use crate::info::DeviceKind;
use crate::ops::unroll::{over_items, unroll};
use crate::shader::Options;

macro_rules! shader {
    ($($name:literal),+) => { concat!($(include_str!(concat!("../../../shaders/sort/", $name, ".wgsl"))),+) };
}

/// All the WGSL of a radix sort, so that tuning can tell when it has changed.
pub(super) const RADIX_SOURCES: &str = shader!(
    "rank", "key", "planned", "prefix", "count", "offsets", "order", "sweep", "scatter"
);

/// `Job` in `key.wgsl`.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct SortJob {
    flip: [u32; 2],
    row_len: u32,
    rows: u32,
    row_tiles: u32,
    row_chunks: u32,
    chunk_tiles: u32,
    place: u32,
    lane_flip: u32,
    zero: u32,
}

impl SortJob {
    fn new(format: Format) -> Self {
        let flip = format.flip() << (64 - 8 * format.key_bytes);
        Self {
            flip: [flip as u32, (flip >> 32) as u32],
            ..Self::default()
        }
    }

    fn of(self, batch: SortBatch) -> Self {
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

/// What a sort's kernels are built for.
#[derive(Clone, Copy)]
pub(super) struct Form {
    pub format: Format,
    /// Whether the length is in device memory.
    pub is_counted: bool,
    /// Whether it keeps its loops.
    pub is_plain: bool,
}

/// One kernel of one form.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Recipe {
    name: &'static str,
    entry: &'static str,
    is_counted: bool,
    is_plain: bool,
    is_float: bool,
    key_words: u32,
    value_words: u32,
    tile: PortableTile,
}

impl Recipe {
    fn new(name: &'static str, form: Form, tile: PortableTile) -> Self {
        let format = form.format;
        Self {
            name,
            entry: "main",
            is_counted: form.is_counted,
            is_plain: form.is_plain,
            is_float: format.is_float(),
            key_words: format.key_bytes / 4,
            value_words: format.value_bytes / 4,
            tile,
        }
    }

    fn without_tables(name: &'static str, form: Form, items: u32) -> Self {
        let tile = PortableTile {
            len: THREADS * items,
            items,
            kind: TileKind::Plain,
        };
        Self::new(name, form, tile)
    }

    fn build(self, gpu: &Device, body: &str) -> Result<Kernel> {
        let make = || {
            let mut source = self.prelude() + shader!("rank", "key");
            source += match self.is_counted {
                true => shader!("counted"),
                false => shader!("planned"),
            };
            source += &match gpu.info().kind {
                _ if self.is_plain => unroll(body, self.tile.items, 1),
                // lavapipe would unroll them all, and take seconds over it.
                DeviceKind::Software if self.name == "sort/scatter" => hide_loop_starts(body),
                _ => over_items(gpu.info(), body, self.tile.items),
            };
            let options = Options {
                entry: Some(self.entry.to_owned()),
                skip_workgroup_zeroing: true,
                variants_only: self.is_counted,
                ..Options::default()
            };
            gpu.builtin_kernel(self.name, &source, options)
        };
        // A rejection is kept too, so that the driver is not asked again for every sort.
        let kept = gpu.cached(self, || match make() {
            Err(error) if error.kind() != ErrorKind::KernelRejected => Err(error),
            outcome => Ok(outcome),
        });
        Result::clone(&*kept?)
    }

    fn prelude(self) -> String {
        let Self { is_float, tile, .. } = self;
        let mut text = format!(
            "const FLOAT_KEYS = {is_float};\nconst LOOK_BACK = {};\n\
             const TILE = {}u;\nconst ITEMS = {}u;\n",
            tile.kind == TileKind::LookBack,
            tile.len,
            tile.items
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

/// Keeps a compiler from counting the rounds of each loop that starts at zero.
fn hide_loop_starts(source: &str) -> String {
    let hide = |line: &str| match line.trim_start().starts_with("for (var ") {
        true => line.replacen(" = 0u;", " = job.zero;", 1),
        false => line.to_owned(),
    };
    source.split_inclusive('\n').map(hide).collect()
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

/// Sorts rows in place, in one launch.
pub(super) struct Short {
    kernel: Kernel,
    job: SortJob,
    /// The keys that a workgroup takes, if it takes several rows.
    shared_len: Option<u32>,
    unused: Unused<1>,
}

impl Short {
    /// With a `tile`, by `block.wgsl`.
    pub fn build(gpu: &Device, form: Form, tile: Option<PortableTile>) -> Result<Self> {
        let kernel = match tile {
            Some(tile) => Recipe::new("sort/block", form, tile)
                .build(gpu, shader!("prefix", "order", "block")),
            None => {
                Recipe::without_tables("sort/short", form, SHORT_ITEMS).build(gpu, shader!("short"))
            }
        };
        Ok(Self {
            kernel: kernel?,
            job: SortJob {
                lane_flip: super::lane_flip(gpu),
                ..SortJob::new(form.format)
            },
            shared_len: tile.is_none().then_some(THREADS * SHORT_ITEMS),
            unused: Unused::new(gpu)?,
        })
    }

    pub fn sort(&self, batch: SortBatch, data: &Arrays, length: Option<&Length>) -> Result<()> {
        let share = length.map(|length| length.share(Part::first(batch.row_len.into())));
        let call = self.kernel.call().uniform("job", self.job.of(batch));
        let call = self.unused.bind(0, call, ["keys", "values"], data);
        let group_rows = self.shared_len.map_or(1, |len| len / batch.row_len);
        call.launch_share(share.transpose()?.as_ref(), batch.rows.div_ceil(group_rows))
    }
}

pub(super) struct Radix {
    count: Kernel,
    /// `None` with the look-back.
    offsets: Option<Kernel>,
    pass: Kernel,
    job: SortJob,
    places: u32,
    tile_len: u32,
    unused: Unused<2>,
}

impl Radix {
    pub fn build(gpu: &Device, form: Form, tile: PortableTile) -> Result<Self> {
        let format = form.format;
        let mut keys_alone = form;
        keys_alone.format.value_bytes = 0;
        let looks_back = tile.kind == TileKind::LookBack;
        let count = Recipe {
            entry: if looks_back {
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
            ..Recipe::new("sort/offsets", keys_alone, tile)
        };
        let offsets = (!looks_back).then(|| offsets.build(gpu, shader!("prefix", "offsets")));
        let (name, source) = match tile.kind {
            TileKind::Plain => ("sort/scatter", shader!("prefix", "scatter")),
            _ => ("sort/sweep", shader!("prefix", "order", "sweep")),
        };
        Ok(Self {
            count: count.build(gpu, shader!("count"))?,
            offsets: offsets.transpose()?,
            pass: Recipe::new(name, form, tile).build(gpu, source)?,
            job: SortJob {
                lane_flip: super::lane_flip(gpu),
                ..SortJob::new(format)
            },
            places: format.key_bytes,
            tile_len: tile.len,
            unused: Unused::new(gpu)?,
        })
    }

    pub fn sort(
        &self,
        batch: SortBatch,
        data: &Arrays,
        spare: &Arrays,
        tables: &Tables,
        length: Option<&Length>,
    ) -> Result<()> {
        let tiles = Part::first(batch.row_len.into()).per_workgroup(self.tile_len);
        let parts = [
            tiles,
            tiles.workgroups(0..=batch.row_chunks),
            tiles.workgroups(256..=256),
        ];
        let shares = length.map_or(Ok(Vec::new()), |length| length.shares(&parts))?;
        let [tiles, chunks, bins] = [0, 1, 2].map(|index| shares.get(index));
        let start = |kernel, place| {
            let job = SortJob {
                place,
                ..self.job.of(batch)
            };
            Kernel::call(kernel)
                .uniform("job", job)
                .bind_region("totals", &tables.totals)
                .bind_region("tiles", &tables.tiles)
        };
        let count = |place, keys| {
            let call = start(&self.count, place).bind_region("keys", keys);
            call.launch_share(chunks, batch.rows * batch.row_chunks)
        };
        if self.offsets.is_none() {
            tables.totals.zero()?;
            count(0, &data.keys)?;
        }
        let (mut from, mut to) = (data, spare);
        for place in 0..self.places {
            if let Some(offsets) = &self.offsets {
                count(place, &from.keys)?;
                start(offsets, place).launch_share(bins, batch.rows * 256)?;
            }
            let call = start(&self.pass, place);
            let call = self.unused.bind(0, call, ["keys_in", "values_in"], from);
            let call = self.unused.bind(1, call, ["keys_out", "values_out"], to);
            call.launch_share(tiles, batch.rows * batch.row_tiles)?;
            (from, to) = (to, from);
        }
        Ok(())
    }
}

pub(super) struct Merge {
    kernel: Kernel,
    job: SortJob,
    key_bytes: u64,
    unused: Unused<3>,
}

impl Merge {
    pub fn build(gpu: &Device, form: Form) -> Result<Self> {
        let recipe = Recipe::without_tables("sort/merge", form, MERGE_ITEMS);
        let format = form.format;
        Ok(Self {
            kernel: recipe.build(gpu, shader!("merge"))?,
            job: SortJob::new(format),
            key_bytes: format.key_bytes.into(),
            unused: Unused::new(gpu)?,
        })
    }

    /// What two runs of `len` keys in all take of a length.
    pub fn part(len: u64) -> Part {
        Part::first(len).per_workgroup(THREADS * MERGE_ITEMS)
    }

    /// Fills `outs`, which are as long as `runs`, with their merge.
    pub fn write(
        &self,
        runs: &[Arrays; 2],
        outs: &[Arrays; 2],
        share: Option<&Share>,
    ) -> Result<()> {
        self.write_from(0, runs, &outs[0], share)?;
        self.write_from(self.len(&outs[0]), runs, &outs[1], share)
    }

    fn len(&self, arrays: &Arrays) -> u32 {
        (arrays.keys.bytes() / self.key_bytes) as u32
    }

    fn write_from(
        &self,
        skipped: u32,
        runs: &[Arrays; 2],
        out: &Arrays,
        share: Option<&Share>,
    ) -> Result<()> {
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
        call.launch_share(share, self.len(out).div_ceil(THREADS * MERGE_ITEMS))
    }
}

/// Copies to `out` those of `keys` that are within `length`, with their indices, which start at `first`.
pub(super) fn label(
    gpu: &Device,
    format: Format,
    keys: &Region,
    out: &Arrays,
    first: u32,
    length: &Length,
) -> Result<()> {
    let form = Form {
        format,
        is_counted: true,
        is_plain: false,
    };
    let recipe = Recipe::without_tables("sort/label", form, LABEL_ITEMS);
    let kernel = Recipe {
        is_float: false,
        ..recipe
    }
    .build(gpu, shader!("label"))?;
    let part = Part::first(keys.bytes() / u64::from(format.key_bytes));
    let share = length
        .skip(first.into())
        .share(part.per_workgroup(recipe.tile.len))?;
    let call = kernel
        .call()
        .uniform("first", first)
        .bind_region("keys_in", keys);
    let call = (out.values.iter()).fold(call, |call, it| call.bind_region("indices", it));
    call.bind_region("keys_out", &out.keys)
        .launch_counted(&share)
}

/// Numbers `indices` from `first` on, starting again from zero at `row_len`.
pub(super) fn number(gpu: &Device, indices: &Region, first: u32, row_len: u32) -> Result<()> {
    let kernel = gpu.builtin_kernel("sort/number", shader!("number"), Options::default())?;
    let call = kernel.call().bind_region("indices", indices);
    let call = call.uniform("row", [first, row_len]);
    call.threads((indices.bytes() / 4) as u32).launch()
}
