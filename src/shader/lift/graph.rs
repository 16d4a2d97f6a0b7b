//! The control-flow graph: blocks, dominators and loops.

use std::ops::Range;

use super::limits::MAX_DEPTH;
use super::refusal::{Outcome, Refusal};
use super::syntax::{Body, Instruction, Operand, Reg};

/// Where control goes: an index into [`Graph::blocks`], or `None` where the thread ends.
pub(super) type Target = Option<usize>;

#[derive(Clone, Copy)]
pub(super) enum Exit {
    Jump(Target),
    /// The targets for where the predicate holds, and for where it does not.
    Branch(Reg, [Target; 2]),
}

pub(super) struct Block {
    /// With any branch that ends it.
    pub instructions: Range<usize>,
    pub exit: Exit,
    pub predecessors: Vec<usize>,
    /// The immediate one. The first block is its own.
    pub dominator: usize,
    /// The header of the innermost loop that it is in, which may be itself.
    pub in_loop: Option<usize>,
    /// Of a loop's header: the header of the loop around that one.
    pub outer_loop: Option<usize>,
    /// The numbers that it and the blocks that it dominates have, in a walk of the dominator tree.
    pub subtree: Range<usize>,
}

impl Block {
    pub fn successors(&self) -> impl Iterator<Item = usize> + use<> {
        let targets = match self.exit {
            Exit::Jump(target) => [target, None],
            Exit::Branch(_, targets) => targets,
        };
        targets.into_iter().flatten()
    }
}

/// The blocks that control can reach, in reverse postorder. So only a loop's own edges go backwards.
pub(super) struct Graph {
    pub blocks: Vec<Block>,
}

fn ends_block(instruction: &Instruction) -> bool {
    matches!(instruction.name(), "bra" | "exit" | "trap" | "$assert")
}

/// The blocks in the order of the text. The first is empty, so that no loop starts there.
fn split(body: &Body) -> Outcome<Vec<Block>> {
    let instructions = &body.instructions;
    let mut starts = vec![0];
    for (at, instruction) in instructions
        .iter()
        .enumerate()
        .filter(|it| ends_block(it.1))
    {
        starts.push(at + 1);
        match (instruction.name(), &instruction.operands[..]) {
            ("bra", &[Operand::Label(label)]) => starts.push(body.labels[label]),
            ("exit" | "trap", []) | ("$assert", _) => {}
            _ => return Err(instruction.damaged("has the wrong operands")),
        }
    }
    // What frees a lock may have to be written apart from a barrier that follows it.
    if instructions.iter().any(Instruction::exchanges) {
        starts.extend((0..instructions.len()).filter(|&at| instructions[at].is_collective()));
    }
    starts.sort_unstable();
    starts.dedup();
    let block_at = |at: usize| {
        let ends = instructions
            .get(at)
            .is_none_or(|it| it.opcode == "exit" && it.guard.is_none());
        (!ends).then(|| starts.partition_point(|&start| start <= at))
    };
    let block = |instructions, exit| Block {
        instructions,
        exit,
        predecessors: Vec::new(),
        dominator: 0,
        in_loop: None,
        outer_loop: None,
        subtree: 0..1,
    };
    let mut blocks = vec![block(0..0, Exit::Jump(block_at(0)))];
    for pair in starts.windows(2) {
        let (last, next) = (&instructions[pair[1] - 1], block_at(pair[1]));
        let taken = match last.operands[..] {
            _ if !ends_block(last) => next,
            [Operand::Label(label)] => block_at(body.labels[label]),
            _ => None,
        };
        let exit = match last.guard.filter(|_| taken != next) {
            Some((predicate, true)) => Exit::Branch(predicate, [taken, next]),
            Some((predicate, false)) => Exit::Branch(predicate, [next, taken]),
            None => Exit::Jump(taken),
        };
        blocks.push(block(pair[0]..pair[1], exit));
    }
    Ok(blocks)
}

/// Keeps the reachable blocks, in reverse postorder.
fn order(blocks: Vec<Block>) -> Vec<Block> {
    // Later text is visited first, so that it comes last.
    let successors = |at: usize| {
        let mut all = Vec::from_iter(blocks[at].successors());
        all.sort_unstable();
        all
    };
    let (mut seen, mut postorder) = (vec![false; blocks.len()], Vec::new());
    let mut path = vec![(0, successors(0))];
    while let Some((block, pending)) = path.last_mut() {
        match pending.pop() {
            Some(next) if std::mem::replace(&mut seen[next], true) => {}
            Some(next) => path.push((next, successors(next))),
            None => {
                postorder.push(*block);
                path.pop();
            }
        }
    }
    let mut numbers = vec![None; blocks.len()];
    for (new, &old) in postorder.iter().rev().enumerate() {
        numbers[old] = Some(new);
    }
    let numbered = blocks.into_iter().zip(&numbers);
    let mut kept = Vec::from_iter(numbered.filter_map(|(block, &number)| Some((number?, block))));
    kept.sort_unstable_by_key(|it| it.0);
    let rename = |target: Target| numbers[target?];
    let renamed = kept.into_iter().map(|(_, block)| Block {
        exit: match block.exit {
            Exit::Jump(target) => Exit::Jump(rename(target)),
            Exit::Branch(predicate, targets) => Exit::Branch(predicate, targets.map(rename)),
        },
        ..block
    });
    renamed.collect()
}

impl Graph {
    pub fn of(body: &Body) -> Outcome<Self> {
        let mut blocks = order(split(body)?);
        for at in 0..blocks.len() {
            for next in blocks[at].successors() {
                blocks[next].predecessors.push(at);
            }
        }
        let mut graph = Self { blocks };
        graph.find_dominators();
        graph.find_loops(body)?;
        Ok(graph)
    }

    pub fn dominates(&self, a: usize, b: usize) -> bool {
        (self.blocks[a].subtree).contains(&self.blocks[b].subtree.start)
    }

    pub fn is_header(&self, block: usize) -> bool {
        self.blocks[block].in_loop == Some(block)
    }

    /// The headers of the loops that `block` is in, innermost first.
    pub fn loops_around(&self, block: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.blocks[block].in_loop, |&it| self.blocks[it].outer_loop)
    }

    pub fn is_in_loop(&self, block: usize, header: usize) -> bool {
        self.loops_around(block).any(|it| it == header)
    }

    /// The predecessors that come before `block`, which are all but the ends of its loop.
    pub fn entries(&self, block: usize) -> &[usize] {
        let all = &self.blocks[block].predecessors;
        &all[..all.partition_point(|&it| it < block)]
    }

    pub fn latches(&self, header: usize) -> &[usize] {
        &self.blocks[header].predecessors[self.entries(header).len()..]
    }

    /// Cooper, Harvey and Kennedy's method. One pass does for a reducible graph, and leaves an edge
    /// that [`find_loops`](Self::find_loops) refuses in any other.
    fn find_dominators(&mut self) {
        for at in 1..self.blocks.len() {
            // From the last, so that a long row of branches to one block is climbed only once.
            let entries = self.entries(at).iter().rev().copied();
            let common = entries.reduce(|mut a, mut b| {
                while a != b {
                    (a, b) = (a.min(b), self.blocks[a.max(b)].dominator);
                }
                a
            });
            self.blocks[at].dominator = common.unwrap_or(0);
        }
        let mut sizes = vec![1; self.blocks.len()];
        for at in (1..self.blocks.len()).rev() {
            sizes[self.blocks[at].dominator] += sizes[at];
        }
        let mut next_free = vec![1; self.blocks.len()];
        self.blocks[0].subtree = 0..sizes[0];
        for at in 1..self.blocks.len() {
            let parent = self.blocks[at].dominator;
            let start = next_free[parent];
            next_free[parent] += sizes[at];
            (self.blocks[at].subtree, next_free[at]) = (start..start + sizes[at], start + 1);
        }
    }

    /// Inner loops first, each by a walk back from its latches that steps over the loops inside it.
    fn find_loops(&mut self, body: &Body) -> Outcome<()> {
        let mut depths = vec![0; self.blocks.len()];
        for header in (0..self.blocks.len()).rev() {
            let mut pending = self.latches(header).to_vec();
            let start = &body.instructions[self.blocks[header].instructions.start];
            if pending.iter().any(|&latch| !self.dominates(header, latch)) {
                return Err(start.unsupported("irreducible control flow: a jump into a loop"));
            }
            if !pending.is_empty() {
                (self.blocks[header].in_loop, depths[header]) = (Some(header), 1);
            }
            while let Some(block) = pending.pop() {
                match self.loops_around(block).last() {
                    Some(outermost) if outermost == header => {}
                    Some(inner) => {
                        self.blocks[inner].outer_loop = Some(header);
                        depths[header] = depths[header].max(depths[inner] + 1);
                        pending.extend(self.entries(inner));
                    }
                    None => {
                        self.blocks[block].in_loop = Some(header);
                        pending.extend(self.entries(block));
                    }
                }
            }
            if depths[header] > MAX_DEPTH {
                return Err(Refusal::over_limit(
                    start.line,
                    "the nesting of loops",
                    MAX_DEPTH,
                ));
            }
        }
        Ok(())
    }
}
