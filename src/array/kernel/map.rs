//! Kernels that store each value: in a view, or at a computed place.

use std::cmp::Reverse;
use std::sync::Arc;

use super::fuse::{Fused, Stream, Window};
use super::launch::{Lanes, Mode, Output, Program, SINK_WORDS, Sink};
use super::wgsl::emit;
use super::{Engine, MAX_LANES, THREADS};
use crate::Result;
use crate::array::graph::{Memory, Node};
use crate::array::layout::{Layout, Shape};

/// How a workgroup's threads lie in the last two axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Tile {
    /// In row-major order, through all the axes.
    Flat,
    /// Along one row, so that the divisions are the same for all.
    Row,
    /// In a square, so that both a transposed operand and the others use whole cache lines.
    Square,
    /// The same for the CPU, which has no cache that neighbouring workgroups share in time.
    WholeLines,
}

/// Threads along the last axis of a square.
const SQUARE_WIDTH: usize = 32;
const LINE_WIDTH: usize = THREADS.isqrt();

/// What a scatter does at its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::array) enum Update {
    /// No two values may have the same place.
    Store,
    /// These three are atomic, on `u32`.
    Exchange,
    Add,
    Max,
}

impl Tile {
    /// Its threads along `axis`.
    fn threads(self, axis: usize, rank: usize) -> usize {
        match (self, rank - axis) {
            (Self::Row, 1) => THREADS,
            (Self::Square, 1) => SQUARE_WIDTH,
            (Self::Square, 2) => THREADS / SQUARE_WIDTH,
            (Self::WholeLines, 1 | 2) => LINE_WIDTH,
            _ => 1,
        }
    }

    fn groups(self, shape: &[usize], lanes: Lanes) -> usize {
        let along = |(axis, len): (usize, &usize)| {
            let lanes = if axis == lanes.axis { lanes.count } else { 1 };
            len.div_ceil(lanes * self.threads(axis, shape.len()))
        };
        let units: usize = shape.iter().enumerate().map(along).product();
        match self {
            Self::Flat => units.div_ceil(THREADS),
            _ => units,
        }
    }
}

impl Fused {
    /// An axis along which an input lies side by side, though it is far apart along the last.
    fn transposed_axis(&self) -> Option<usize> {
        const LEAST_SIDE: usize = 16;
        let last = self.shape.len() - 1;
        let mut stored = self.streams.iter().filter(|it| it.memory.is_some());
        let axis = stored.find_map(|stream| {
            let distance = |axis: usize| stream.layout.strides[axis].unsigned_abs();
            (0..last).find(|&axis| distance(axis) == 1 && distance(last) >= LEAST_SIDE)
        })?;
        (self.shape[axis].min(self.shape[last]) >= LEAST_SIDE).then_some(axis)
    }
}

impl Engine {
    /// Writes the values to `layout` of `memory`, which they must not [overlap](Fused::overlaps).
    pub fn map(&self, mut fused: Fused, memory: &Memory, layout: Layout) -> Result<()> {
        if layout.len() == 0 {
            return Ok(());
        }
        let mut axes: Shape = (0..layout.shape.len()).collect();
        axes.sort_by_key(|&axis| Reverse(layout.strides[axis].unsigned_abs()));
        let dtype = fused.dtype(0);
        fused.streams.push(Stream::of(memory, dtype, layout));
        fused.arrange(&[&axes]);

        let transposed = fused.transposed_axis();
        if let Some(axis) = transposed {
            let before_last = fused.shape.len() - 2;
            fused.shape.swap(axis, before_last);
            for Stream { layout, .. } in &mut fused.streams {
                layout.shape.swap(axis, before_last);
                layout.strides.swap(axis, before_last);
            }
        }
        let last = fused.shape.len() - 1;
        let count = if self.machine.is_cpu {
            1
        } else {
            fused.lanes_for_bandwidth()
        };
        let along_row = Lanes { count, axis: last };
        let whole_words = Lanes {
            count: MAX_LANES,
            axis: last,
        };
        let is_ragged = |it: &Stream| {
            it.memory.is_some() && it.layout.strides[last] != 0 && !it.is_vector(along_row)
        };
        let lanes = match fused.streams.last() {
            Some(output) if dtype.size() < 4 && output.is_vector(whole_words) => whole_words,
            // Single elements are coalesced only if neighbouring threads take neighbours.
            _ if last > 0
                && fused.shape[last - 1] >= 4 * count
                && fused.streams.iter().any(is_ragged) =>
            {
                Lanes {
                    count,
                    axis: last - 1,
                }
            }
            _ => along_row,
        };
        let tile = match transposed {
            Some(_) if self.machine.is_cpu => Tile::WholeLines,
            Some(_) => Tile::Square,
            None if self.machine.is_cpu
                && last > 0
                && fused.shape[last] >= THREADS * lanes.count / 2 =>
            {
                Tile::Row
            }
            None => Tile::Flat,
        };
        let shape = fused.fit(fused.shape.clone(), self.machine.binding_bytes);
        self.launch(
            &fused,
            (Sink::Map(tile), lanes, Output::Vectors),
            &shape,
            |piece| (tile.groups(&piece.shape, lanes), [0; SINK_WORDS]),
        )
    }

    /// Updates the elements of `memory` that `places` number, with `values`. Any other number is left out.
    ///
    /// Neither may read `memory`.
    pub fn scatter(
        &self,
        memory: &Memory,
        update: Update,
        places: &Arc<Node>,
        values: &Arc<Node>,
    ) -> Result<()> {
        if places.len == 0 {
            return Ok(());
        }
        let _turn = self.turn();
        let shape = if places.is_stored() && !values.is_stored() {
            &values.shape
        } else {
            &places.shape
        };
        let mut fused = self.fuse(&[places, values], shape, false)?;
        fused.arrange(&[&(0..shape.len()).collect::<Shape>()]);
        let (dtype, lanes) = (values.dtype, Lanes { count: 1, axis: 0 });
        let mode = match update {
            Update::Store if dtype.size() >= 4 => Mode::Write,
            _ => Mode::Atomic,
        };
        let shape = fused.fit(fused.shape.clone(), self.machine.binding_bytes);
        for range in self.windows(dtype, memory.len() / dtype.size()) {
            let memory = Arc::clone(memory);
            fused.windows.push(Window {
                memory,
                dtype,
                range,
            });
            let plan = (Sink::Scatter(update), lanes, Output::Window(mode));
            self.launch(&fused, plan, &shape, |piece| {
                (Tile::Flat.groups(&piece.shape, lanes), [0; SINK_WORDS])
            })?;
            fused.windows.pop();
        }
        Ok(())
    }
}

impl Program {
    /// Opens a kernel whose threads have their coordinates, and are inside the loops.
    fn place_threads(&self, out: &mut String, name: &str, tile: Tile) {
        self.entry(out, name);
        let (rank, last) = (self.rank, self.rank - 1);
        let number = match tile {
            Tile::Flat => format!("(group * {THREADS}u + thread)"),
            _ => "group".to_owned(),
        };
        self.coordinates(out, &number, 0..rank, |axis| {
            self.lanes_along(axis) * tile.threads(axis, rank)
        });
        let offsets = match tile {
            Tile::Flat => vec![],
            Tile::Row => vec![(last, "thread")],
            // A warp takes 16 by 2.
            Tile::Square => vec![
                (last, "(thread % 16u + thread / 128u * 16u)"),
                (last - 1, "(thread / 16u % 8u)"),
            ],
            Tile::WholeLines => vec![(last, "(thread % 16u)"), (last - 1, "(thread / 16u)")],
        };
        let mut outside = format!("c0 >= {}", self.extent(0));
        for (axis, offset) in offsets {
            emit!(
                out,
                "    c{axis} += {offset} * {}u;",
                self.lanes_along(axis)
            );
            outside = format!("({outside}) | (c{axis} >= {})", self.extent(axis));
        }
        emit!(out, "    if {outside} {{ return; }}");
        self.evaluate(out, self.roots.len());
    }

    pub(super) fn map(&self, out: &mut String, tile: Tile) {
        self.place_threads(out, "array_map", tile);
        self.store(out, "0u", |lane| format!("r0_{lane}"));
        emit!(out, "}}");
    }

    pub(super) fn scatter(&self, out: &mut String, update: Update) {
        self.place_threads(out, "array_scatter", Tile::Flat);
        let (binding, start, len) = self.window(self.windows.len() - 1);
        let action = match update {
            Update::Store | Update::Exchange => format!("write{binding}(at, r1_0)"),
            Update::Add => format!("atomicAdd(&b{binding:02}[at], r1_0)"),
            Update::Max => format!("atomicMax(&b{binding:02}[at], r1_0)"),
        };
        emit!(
            out,
            "    let at = r0_0 - {start};\n    if at < {len} {{ {action}; }}\n}}"
        );
    }
}
