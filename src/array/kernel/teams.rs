//! How reductions and scans share out their work.
//!
//! The loops are the kept axes and then the folded ones. A *team* of threads in one workgroup folds a *split*: a run of
//! the folded elements at one place of the kept axes. Where there are several splits, each has a *slot* among
//! partial results, which another kernel folds in turn.

use std::ops::Range;

use super::fuse::{Fused, Stream};
use super::launch::{Grid, Lanes, Program};
use super::nest::Piece;
use super::wgsl::{emit, sink_arguments};
use super::{Engine, THREADS};
use crate::array::graph::Memory;
use crate::array::layout::{Layout, Shape};
use crate::{DType, Result};

/// The part of a plan that the kernel's text depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Formation {
    pub kept: usize,
    /// Whether neighbours in memory are at different kept places. Then neighbouring threads are in different teams.
    pub is_across: bool,
}

pub(super) struct Teams {
    pub formation: Formation,
    pub lanes: Lanes,
    /// The shape of a piece.
    pub piece: Shape,
    /// The threads in a team: a power of two.
    pub size: usize,
    /// How often each thread loads its lanes.
    pub rounds: usize,
}

/// How many times a thread's lanes go into these axes of `shape`.
pub(super) fn units(shape: &[usize], axes: Range<usize>, lanes: Lanes) -> usize {
    let along =
        |axis: usize| shape[axis].div_ceil(if axis == lanes.axis { lanes.count } else { 1 });
    axes.map(along).product()
}

impl Formation {
    /// The size of a team, so that each thread has about `rounds` to do and a warp's loads are side by side.
    pub fn team_size(self, engine: &Engine, piece: &[usize], lanes: Lanes, rounds: usize) -> usize {
        let places = units(piece, 0..self.kept, lanes).next_power_of_two();
        let folded = units(piece, self.kept..piece.len(), lanes);
        let wanted = folded.div_ceil(rounds).next_power_of_two();
        let warp = if engine.machine.is_cpu && self.is_across {
            THREADS
        } else {
            32
        };
        match self.is_across {
            true => wanted.min(THREADS / places.min(warp)),
            false if folded <= 4 => 1,
            false => wanted.max(folded.next_power_of_two().min(32)).min(THREADS),
        }
    }
}

impl Teams {
    /// In one piece.
    fn splits(&self) -> usize {
        let folded = units(
            &self.piece,
            self.formation.kept..self.piece.len(),
            self.lanes,
        );
        folded.div_ceil(self.size * self.rounds)
    }

    /// The number of `origin`'s piece among those at its kept place, and how many those are.
    fn piece_number(&self, fused: &Fused, origin: &[usize]) -> (usize, usize) {
        (self.formation.kept..self.piece.len()).fold((0, 1), |(number, count), axis| {
            let along = fused.shape[axis].div_ceil(self.piece[axis]);
            (
                number * along + origin[axis] / self.piece[axis],
                count * along,
            )
        })
    }

    pub fn slots(&self, fused: &Fused) -> usize {
        self.piece_number(fused, &self.piece).1 * self.splits()
    }

    /// Adds a stream of [`slots`](Self::slots) elements at each place of `places`, a layout of the kept axes.
    pub fn add_slots(
        &mut self,
        engine: &Engine,
        fused: &mut Fused,
        dtype: DType,
        places: &Layout,
    ) -> Result<Memory> {
        let slots = self.slots(fused);
        let memory = engine.allocate(dtype, places.len() * slots)?;
        let mut layout = Layout::at(0);
        for (axis, &len) in fused.shape.iter().enumerate() {
            layout.push(
                len,
                places.strides.get(axis).map_or(0, |it| it * slots as isize),
            );
        }
        fused.streams.push(Stream {
            slots,
            ..Stream::of(&memory, dtype, layout)
        });
        // This only shortens kept axes, so the slots stay as they are.
        self.piece = fused.fit(self.piece.clone(), engine.machine.binding_bytes);
        Ok(memory)
    }

    pub fn grid(&self, fused: &Fused, piece: &Piece) -> Grid {
        let Formation { kept, is_across } = self.formation;
        let places = units(&piece.shape, 0..kept, self.lanes);
        let folded = units(&piece.shape, kept..piece.shape.len(), self.lanes);
        let (tiles, splits) = (places.div_ceil(THREADS / self.size), self.splits());
        let first_slot = self.piece_number(fused, &piece.origin).0 * splits;
        let minor = if is_across { tiles } else { splits };
        (
            tiles * splits,
            [
                minor,
                self.size.ilog2() as usize,
                places,
                folded,
                self.rounds,
                first_slot,
            ],
        )
    }
}

impl Program {
    /// Opens a kernel whose threads have their kept coordinates. Thread `member` of a team of `size` is `spacing`
    /// threads from the next, and works on `split` of the `folded` units. Only one that `is_live` may store.
    pub(super) fn form_teams(&self, out: &mut String, name: &str, formation: Formation) {
        self.entry(out, name);
        let [minor, shift, places, folded, rounds, first_slot] = sink_arguments();
        let [tile, split, team, member, spacing] = match formation.is_across {
            true => [
                "group % minor",
                "group / minor",
                "thread & (teams - 1u)",
                "thread >> across",
                "teams",
            ],
            false => [
                "group / minor",
                "group % minor",
                "thread >> shift",
                "thread & (size - 1u)",
                "1u",
            ],
        };
        emit!(
            out,
            "    let minor = {minor};
    let shift = {shift};
    let across = {}u - shift;
    let size = 1u << shift;
    let teams = 1u << across;
    let folded = {folded};
    let rounds = {rounds};
    let split = {split};
    let slot = {first_slot} + split;
    let member = {member};
    let spacing = {spacing};
    let team = {tile} * teams + ({team});
    let is_live = is_launched & (team < {places});
    let kept = min(team, {places} - 1u);",
            THREADS.ilog2()
        );
        self.coordinates(out, "kept", 0..formation.kept, |axis| {
            self.lanes_along(axis)
        });
    }
}
