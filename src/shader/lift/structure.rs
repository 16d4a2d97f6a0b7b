//! Where each block goes in structured code.
//!
//! This follows Ramsey, "Beyond Relooper" (2022). A block with one way in is written where the branch to it is. Any
//! other follows an IR block around its dominator's code, so lanes meet there again. Unlike in that paper, what comes
//! after a loop is written after it, so that lanes which leave in different rounds meet again too.

use super::graph::Graph;
use super::limits::MAX_DEPTH;
use super::registers::Registers;
use super::syntax::{Body, Instruction, Operand};

/// A way out of a loop that is no longer than this, and leads to nothing of its own, stays inside.
const SHORT_EXIT: usize = 8;

#[derive(Clone, Default)]
pub(super) struct Node {
    /// The blocks that follow its code, in order.
    pub followers: Vec<usize>,
    /// The blocks that follow its loop.
    pub loop_followers: Vec<usize>,
    pub is_follower: bool,
    /// Whether a barrier or a warp operation is in it or can come after it.
    pub reaches_collective: bool,
    /// Of a header: whether one is in the loop.
    pub loop_has_collective: bool,
}

/// Whether a loop with `instruction` in it may be waiting for a lock. One that retries an update expects no constant.
fn may_lock(body: &Body, registers: &Registers, instruction: &Instruction) -> bool {
    let is_constant = |operand: &Operand| match *operand {
        Operand::Register(it) => {
            registers.usages[it].is_value && {
                let writer = &body.instructions[registers.usages[it].writes[0].instruction];
                matches!(
                    (writer.name(), writer.sources()),
                    ("mov", [Operand::Integer(_)])
                )
            }
        }
        _ => true,
    };
    instruction.exchanges()
        && (instruction.has("exch") || instruction.sources().get(1).is_some_and(is_constant))
}

/// The loops that blocks are written in, which are more than the graph's where a way out stays inside.
struct Nesting {
    /// For each block, the header of the innermost loop that it is written in, not counting its own.
    around: Vec<Option<usize>>,
}

impl Nesting {
    /// Innermost first.
    fn loops(&self, graph: &Graph, block: usize) -> impl Iterator<Item = usize> {
        let first = if graph.is_header(block) {
            Some(block)
        } else {
            self.around[block]
        };
        std::iter::successors(first, |&it| self.around[it])
    }
}

pub(super) fn arrange(body: &Body, graph: &Graph, registers: &Registers) -> Vec<Node> {
    let blocks = &graph.blocks;
    let code = |at: usize| &body.instructions[blocks[at].instructions.clone()];
    let mut nodes = vec![Node::default(); blocks.len()];
    let (mut spins, mut is_collective) = (vec![false; blocks.len()], vec![false; blocks.len()]);
    let mut pending = Vec::new();
    for at in 0..blocks.len() {
        if code(at).iter().any(Instruction::is_collective) {
            graph
                .loops_around(at)
                .for_each(|it| nodes[it].loop_has_collective = true);
            is_collective[at] = true;
            pending.push(at);
        }
        if let Some(header) = blocks[at].in_loop {
            spins[header] |= code(at).iter().any(|it| may_lock(body, registers, it));
        }
    }
    while let Some(at) = pending.pop() {
        if !std::mem::replace(&mut nodes[at].reaches_collective, true) {
            pending.extend(&blocks[at].predecessors);
        }
    }
    let mut nesting = Nesting {
        around: vec![None; blocks.len()],
    };
    for at in 1..blocks.len() {
        let (parent, entries) = (blocks[at].dominator, graph.entries(at));
        let around = Vec::from_iter(nesting.loops(graph, parent));
        let mut left = around
            .iter()
            .take_while(|&&it| !graph.is_in_loop(at, it))
            .count();
        let may_stay = !is_collective[at] && !nodes[at].loop_has_collective;
        // Lanes move in step, so the one that wins a lock must free it before the others try again.
        let holds_lock = |&header: &usize| {
            let is_inside = |&entry: &usize| nesting.loops(graph, entry).any(|it| it == header);
            spins[header] && around.len() < MAX_DEPTH && entries.iter().all(is_inside)
        };
        let is_short =
            entries.len() == 1 && blocks[at].subtree.len() == 1 && code(at).len() <= SHORT_EXIT;
        if may_stay && is_short && !graph.is_header(at) {
            left = 0;
        } else if may_stay {
            left = around[..left].iter().position(holds_lock).unwrap_or(left);
        }
        nesting.around[at] = around.get(left).copied();
        match around[..left].last() {
            Some(&header) => nodes[header].loop_followers.push(at),
            None if entries.len() > 1 => nodes[parent].followers.push(at),
            None => continue,
        }
        nodes[at].is_follower = true;
    }
    nodes
}
