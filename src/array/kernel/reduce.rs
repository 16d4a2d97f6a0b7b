//! Kernels that fold some axes away.
//!
//! A thread adds up a short run, a team adds its threads in a tree, and another kernel adds the teams. So the error of
//! a sum grows with the logarithm of its length, and no order depends on timing.

use std::cmp::Reverse;
use std::sync::Arc;

use super::fuse::{Fused, Stream};
use super::launch::{Lanes, Output, Program, Sink};
use super::teams::{Formation, Teams, units};
use super::wgsl::{call, carrier, emit};
use super::{Engine, THREADS};
use crate::array::graph::{Memory, Node};
use crate::array::layout::{Layout, Shape};
use crate::array::op::Op;
use crate::array::scalar::Scalar;
use crate::{DType, Result};

/// An operation that makes one value of two, and the value that it ignores. The type must have 32 bits or more.
#[derive(Clone, Copy)]
pub(in crate::array) struct Fold {
    pub op: Op,
    pub identity: Scalar,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Reduce {
    op: Op,
    pub formation: Formation,
    /// Teams have one thread, and the CPU gains from knowing that all go round together.
    in_step: bool,
}

impl Fused {
    /// The identity is the last constant.
    pub(super) fn add_identity(&mut self, fold: Fold) -> Result<()> {
        let dtype = self.dtype(0);
        self.constants
            .extend_from_slice(&fold.identity.bits(dtype)?[..dtype.size() / 4]);
        Ok(())
    }
}

impl Engine {
    /// Folds `axes` of `node`, which has `shape` and is not empty. The result is in row-major order.
    pub fn reduce(
        &self,
        node: &Arc<Node>,
        shape: &[usize],
        axes: &[usize],
        fold: Fold,
    ) -> Result<Memory> {
        let _turn = self.turn();
        let is_whole = axes.len() == shape.len();
        let mut fused = match is_whole {
            true => self.fuse_flat(node, false)?,
            false => self.fuse(&[node], shape, false)?,
        };
        let (mut folded, mut kept): (Shape, Shape) =
            (0..fused.shape.len()).partition(|axis| is_whole || axes.contains(axis));

        // A stream with no memory follows the result's order through the merging.
        let (mut order, mut len) = (Layout::contiguous(&fused.shape), 1);
        order.strides.fill(0);
        for &axis in kept.iter().rev() {
            order.strides[axis] = len as isize;
            len *= fused.shape[axis];
        }
        let distances = fused.distances();
        for group in [&mut kept, &mut folded] {
            group.sort_by_key(|&axis| Reverse(distances[axis]));
        }
        let nearest = |group: &Shape| group.last().map_or(usize::MAX, |&axis| distances[axis]);
        let is_across = nearest(&kept) < nearest(&folded);
        fused.streams.push(Stream {
            memory: None,
            dtype: node.dtype,
            layout: order,
            slots: 1,
        });
        let kept = fused.arrange(&[&kept, &folded]);
        let order = fused.streams.pop().map(|it| it.layout.select(0..kept));
        let order = order.unwrap_or_else(|| Layout::at(0));
        fused.add_identity(fold)?;

        let formation = Formation { kept, is_across };
        let mut teams = self.reducing_teams(&fused, formation);
        let (slots, lanes) = (teams.slots(&fused), teams.lanes);
        let results = teams.add_slots(self, &mut fused, node.dtype, &order)?;
        let sink = Sink::Reduce(Reduce {
            op: fold.op,
            formation,
            in_step: self.machine.is_cpu && teams.size == 1,
        });
        let plan = (sink, lanes, Output::Elements);
        self.launch(&fused, plan, &teams.piece, |piece| {
            teams.grid(&fused, piece)
        })?;
        match slots {
            1 => Ok(results),
            _ => self.reduce(
                &Node::stored(node.dtype, len * slots, results),
                &[len, slots],
                &[1],
                fold,
            ),
        }
    }

    fn reducing_teams(&self, fused: &Fused, formation: Formation) -> Teams {
        /// Enough workgroups to fill a large GPU several times over.
        const AMPLE_GROUPS: usize = 2048;
        let rank = fused.shape.len();
        let lanes = Lanes {
            count: match self.machine.is_cpu {
                true => 1,
                false => fused.lanes_for_bandwidth().min(16 / fused.dtype(0).size()),
            },
            axis: if formation.is_across {
                formation.kept - 1
            } else {
                rank - 1
            },
        };
        let piece = fused.fit(fused.shape.clone(), self.machine.binding_bytes);
        let usual = if self.machine.is_cpu { 128 } else { 16 };
        let size = formation.team_size(self, &piece, lanes, usual);
        let tiles = units(&piece, 0..formation.kept, lanes).div_ceil(THREADS / size);
        let unsplit = units(&piece, formation.kept..rank, lanes).div_ceil(size);
        let most = (unsplit * tiles / AMPLE_GROUPS).clamp(usual, 128);
        Teams {
            formation,
            lanes,
            piece,
            size,
            rounds: unsplit.div_ceil(unsplit.div_ceil(most)),
        }
    }
}

impl Program {
    pub(super) fn identity(&self, dtype: DType) -> String {
        self.constant(dtype, self.constant_words - dtype.size() / 4)
    }

    pub(super) fn reduce(&self, out: &mut String, reduce: Reduce) {
        let Reduce {
            op,
            formation,
            in_step,
        } = reduce;
        let (dtype, lanes) = (self.dtype(0), self.lanes.count);
        let fold = |left: &str, right: &str| call(op.name(), dtype, &[left, right]);
        // Lanes along a kept axis have a result each.
        let results = if formation.is_across { lanes } else { 1 };
        for result in 0..results {
            emit!(
                out,
                "var<workgroup> tree{result}: array<{}, {THREADS}>;",
                carrier(dtype)
            );
        }
        self.form_teams(out, "array_reduce", formation);
        emit!(out, "    let identity = {};", self.identity(dtype));
        (0..lanes).for_each(|lane| emit!(out, "    var a{lane} = identity;"));

        for stream in 0..self.streams.len() {
            emit!(
                out,
                "    let k{stream} = {};",
                self.address(stream, 0..formation.kept)
            );
        }
        emit!(
            out,
            "    let end = min((split + 1u) * rounds * size, folded);"
        );
        let own = if in_step { "" } else { " + member" };
        emit!(
            out,
            "    for (var unit = split * rounds * size{own}; unit < end; unit += size) {{"
        );
        self.coordinates(out, "unit", formation.kept..self.rank, |axis| {
            self.lanes_along(axis)
        });
        self.evaluate(out, 1);
        for lane in 0..lanes {
            let folded = fold(&format!("a{lane}"), &format!("r0_{lane}"));
            match lane < results {
                true => emit!(out, "    a{lane} = {folded};"),
                false => emit!(
                    out,
                    "    a{lane} = select(a{lane}, {folded}, {});",
                    self.is_inside(lane)
                ),
            }
        }
        emit!(out, "    }}");
        (results..lanes)
            .for_each(|lane| emit!(out, "    a0 = {};", fold("a0", &format!("a{lane}"))));

        emit!(
            out,
            "    for (var half = size / 2u; half > 0u; half /= 2u) {{"
        );
        emit!(out, "    if (member >= half) & (member < 2u * half) {{");
        (0..results).for_each(|at| emit!(out, "        tree{at}[thread] = a{at};"));
        emit!(
            out,
            "    }}\n    workgroupBarrier();\n    if member < half {{"
        );
        for at in 0..results {
            let other = format!("tree{at}[thread + half * spacing]");
            emit!(out, "        a{at} = {};", fold(&format!("a{at}"), &other));
        }
        emit!(out, "    }}\n    }}\n    if is_live & (member == 0u) {{");
        let stream = self.streams.len() - 1;
        let stride = self.stride(stream, self.lanes.axis);
        let binding = self.streams[stream].binding.unwrap_or_default();
        for lane in 0..results {
            let is_inside = self.is_inside(lane);
            emit!(
                out,
                "        if {is_inside} {{ write{binding}(k{stream} + slot + {lane}u * {stride}, a{lane}); }}"
            );
        }
        emit!(out, "    }}\n}}");
    }
}
