//! Running totals along an axis, and the compaction that they allow.
//!
//! One kernel totals each split, the totals are scanned, and another kernel goes over the elements again. No workgroup
//! waits for another.

use std::sync::Arc;

use super::fuse::{Fused, Stream, Window};
use super::launch::{Lanes, Mode, Output, Program, Sink};
use super::teams::{Formation, Teams};
use super::wgsl::{call, carrier, emit};
use super::{Engine, Fold, THREADS};
use crate::array::graph::{Memory, Node};
use crate::array::layout::{Layout, Shape};
use crate::array::op::Op;
use crate::array::scalar::Scalar;
use crate::{DType, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Scan {
    op: Op,
    formation: Formation,
    rounds: usize,
    pass: Pass,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Pass {
    /// Stores each split's total in the last stream.
    Total,
    /// Stores the running totals in the last stream. The one before has those of the splits.
    Store,
    /// Where the first root is 1, stores the second at its running total in the last window. The last stream has the
    /// splits' running totals.
    Compact,
}

impl Engine {
    /// The running totals along `axis` of `node`, which has `shape` and is not empty.
    pub fn scan(
        &self,
        node: &Arc<Node>,
        shape: &[usize],
        axis: usize,
        fold: Fold,
    ) -> Result<Memory> {
        let _turn = self.turn();
        let mut fused = self.fuse(&[node], shape, true)?;
        let memory = self.allocate(node.dtype, node.len)?;
        fused
            .streams
            .push(Stream::of(&memory, node.dtype, Layout::contiguous(shape)));
        let kept: Shape = (0..shape.len()).filter(|&it| it != axis).collect();
        let formation = Formation {
            kept: fused.arrange(&[&kept, &[axis]]),
            is_across: shape[axis + 1..].iter().any(|&len| len > 1),
        };
        let mut teams = self.scanning_teams(&fused, formation);
        let output = fused.streams.pop();
        self.scan_splits(&mut fused, &mut teams, fold)?;
        fused.streams.extend(output);
        self.scan_pass(&fused, &teams, (fold.op, Pass::Store, Output::Vectors))?;
        Ok(memory)
    }

    /// The `values` whose `flags`, which are `u32`, are 1 and not 0, and how many they are. It waits for the count.
    pub fn compact(&self, flags: &Arc<Node>, values: &Arc<Node>) -> Result<(Memory, usize)> {
        let fold = Fold {
            op: Op::Add,
            identity: Scalar::Int(0),
        };
        let total_splits = || -> Result<_> {
            let _turn = self.turn();
            let mut fused = self.fuse(&[flags, values], &[flags.len], true)?;
            let formation = Formation {
                kept: fused.arrange(&[&[], &[0]]),
                is_across: false,
            };
            let mut teams = self.scanning_teams(&fused, formation);
            let totals = self.total_splits(&mut fused, &mut teams, fold)?;
            Ok((fused, teams, totals, self.writes()))
        };
        let (mut fused, mut teams, totals, writes) = total_splits()?;
        let (slots, mut count) = (teams.slots(&fused), [0u32]);
        totals.alias(0..4 * slots).read(slots - 1, &mut count)?;
        let (dtype, count) = (values.dtype, count[0] as usize);

        let _turn = self.turn();
        // A write on another thread, during the wait, may have moved what is read.
        if self.writes() != writes {
            (fused, teams, ..) = total_splits()?;
        }
        let memory = self.allocate(dtype, count)?;
        let mode = if dtype.size() < 4 {
            Mode::Atomic
        } else {
            Mode::Write
        };
        for range in self.windows(dtype, count) {
            let memory = Arc::clone(&memory);
            fused.windows.push(Window {
                memory,
                dtype,
                range,
            });
            self.scan_pass(
                &fused,
                &teams,
                (Op::Add, Pass::Compact, Output::Window(mode)),
            )?;
            fused.windows.pop();
        }
        Ok((memory, count))
    }

    fn scanning_teams(&self, fused: &Fused, formation: Formation) -> Teams {
        let lanes = Lanes {
            count: fused.lanes_for_bandwidth().min(16 / fused.dtype(0).size()),
            axis: formation.kept,
        };
        let piece = fused.fit(fused.shape.clone(), self.machine.binding_bytes);
        let rounds = if fused.cost() > 32 { 1 } else { 4 };
        Teams {
            size: formation.team_size(self, &piece, lanes, rounds).max(2),
            formation,
            lanes,
            piece,
            rounds,
        }
    }

    /// Adds the identity, and a stream with the splits' running totals. A single split reads none of those.
    fn scan_splits(&self, fused: &mut Fused, teams: &mut Teams, fold: Fold) -> Result<()> {
        if teams.slots(fused) > 1 {
            return self.total_splits(fused, teams, fold).map(drop);
        }
        fused.add_identity(fold)?;
        let (dtype, mut layout) = (fused.dtype(0), Layout::contiguous(&fused.shape));
        layout.strides.fill(0);
        fused
            .streams
            .push(Stream::of(&self.allocate(dtype, 1)?, dtype, layout));
        Ok(())
    }

    /// As [`scan_splits`](Self::scan_splits), even for one split. Returns the stream's memory.
    fn total_splits(&self, fused: &mut Fused, teams: &mut Teams, fold: Fold) -> Result<Memory> {
        fused.add_identity(fold)?;
        let places = Layout::contiguous(&fused.shape[..teams.formation.kept]);
        let (dtype, shape) = (fused.dtype(0), [places.len(), teams.slots(fused)]);
        let mut totals = teams.add_slots(self, fused, dtype, &places)?;
        self.scan_pass(fused, teams, (fold.op, Pass::Total, Output::Elements))?;
        if shape[1] > 1 {
            totals = self.scan(
                &Node::stored(dtype, shape[0] * shape[1], totals),
                &shape,
                1,
                fold,
            )?;
        }
        if let Some(stream) = fused.streams.last_mut() {
            stream.memory = Some(Arc::clone(&totals));
        }
        Ok(totals)
    }

    fn scan_pass(
        &self,
        fused: &Fused,
        teams: &Teams,
        (op, pass, output): (Op, Pass, Output),
    ) -> Result<()> {
        let sink = Sink::Scan(Scan {
            op,
            formation: teams.formation,
            rounds: teams.rounds,
            pass,
        });
        self.launch(fused, (sink, teams.lanes, output), &teams.piece, |piece| {
            teams.grid(fused, piece)
        })
    }
}

impl Program {
    pub(super) fn scan(&self, out: &mut String, scan: Scan) {
        let Scan {
            op,
            formation,
            rounds,
            pass,
        } = scan;
        let (dtype, lanes): (DType, _) = (self.dtype(0), self.lanes.count);
        let fold = |left: &str, right: &str| call(op.name(), dtype, &[left, right]);
        let (ty, items) = (carrier(dtype), rounds * lanes);
        let each_round = |out: &mut String| {
            emit!(out, "    for (var turn = 0u; turn < {rounds}u; turn++) {{");
            emit!(
                out,
                "    let next = (split * size + member) * {rounds}u + turn;"
            );
            emit!(out, "    let is_real = next < folded;");
            self.coordinates(
                out,
                "min(next, folded - 1u)",
                formation.kept..self.rank,
                |axis| self.lanes_along(axis),
            );
        };
        emit!(out, "var<workgroup> tree: array<{ty}, {}>;", 2 * THREADS);
        self.form_teams(out, "array_scan", formation);
        emit!(
            out,
            "    let identity = {};\n    var total = identity;",
            self.identity(dtype)
        );
        emit!(out, "    var items: array<{ty}, {items}>;");
        if pass == Pass::Compact {
            emit!(
                out,
                "    var values: array<{}, {items}>;",
                carrier(self.dtype(1))
            );
        }
        each_round(out);
        self.evaluate(out, if pass == Pass::Compact { 2 } else { 1 });
        for lane in 0..lanes {
            let (at, is_inside) = (format!("turn * {lanes}u + {lane}u"), self.is_inside(lane));
            emit!(
                out,
                "    items[{at}] = select(identity, r0_{lane}, is_real & ({is_inside}));"
            );
            emit!(
                out,
                "    total = {};",
                fold("total", &format!("items[{at}]"))
            );
            if pass == Pass::Compact {
                emit!(out, "    values[{at}] = r1_{lane};");
            }
        }
        // Hillis and Steele's scan, back and forth between the halves of the tree.
        emit!(
            out,
            "    }}
    var side = 0u;
    tree[thread] = total;
    workgroupBarrier();
    for (var reach = 1u; reach < size; reach *= 2u) {{
        if member >= reach {{ total = {}; }}
        side ^= {THREADS}u;
        tree[side + thread] = total;
        workgroupBarrier();
    }}
    if !is_live {{ return; }}",
            fold("tree[side + thread - reach * spacing]", "total")
        );
        let splits = self.streams.len() - if pass == Pass::Store { 2 } else { 1 };
        let binding = self.streams[splits].binding.unwrap_or_default();
        let own_slot = format!("{} + slot", self.address(splits, 0..formation.kept));
        if pass == Pass::Total {
            return emit!(
                out,
                "    if member == size - 1u {{ write{binding}({own_slot}, total); }}\n}}"
            );
        }
        emit!(
            out,
            "    total = identity;
    if slot > 0u {{ total = read{binding}({own_slot} - 1u); }}
    if member > 0u {{ total = {}; }}",
            fold("total", "tree[side + thread - spacing]")
        );
        if pass == Pass::Compact {
            let (binding, start, len) = self.window(self.windows.len() - 1);
            return emit!(
                out,
                "    var at = total - {start};
    for (var item = 0u; item < {items}u; item++) {{
        if (items[item] != 0u) & (at < {len}) {{ write{binding}(at, values[item]); }}
        at += items[item];
    }}
}}"
            );
        }
        each_round(out);
        for lane in 0..lanes {
            emit!(
                out,
                "    total = {};",
                fold("total", &format!("items[turn * {lanes}u + {lane}u]"))
            );
            emit!(out, "    let t{lane} = total;");
        }
        emit!(out, "    if is_real {{");
        self.store(out, "0u", |lane| format!("t{lane}"));
        emit!(out, "    }}\n    }}\n}}");
    }
}
