//! Which of PTX's registers are plain values, and which are variables.

use super::graph::Graph;
use super::syntax::{Body, Reg};

/// The steps of liveness analysis that each instruction pays for. After them, every variable starts as zero.
const STEPS_PER_INSTRUCTION: usize = 64;

/// An instruction, and the block that it is in.
#[derive(Clone, Copy)]
pub(super) struct Position {
    pub block: usize,
    pub instruction: usize,
}

#[derive(Clone, Default)]
pub(super) struct Usage {
    pub writes: Vec<Position>,
    pub reads: Vec<Position>,
    /// It is written once, before every read.
    pub is_value: bool,
    /// Some path reads it before any write.
    pub needs_zero: bool,
}

pub(super) struct Registers {
    pub usages: Vec<Usage>,
    /// For each loop's header, the variables that the loop writes.
    pub written_in_loop: Vec<Vec<Reg>>,
}

impl Registers {
    pub fn of(body: &Body, graph: &Graph) -> Self {
        let mut usages = vec![Usage::default(); body.registers.len()];
        for (block, range) in graph
            .blocks
            .iter()
            .map(|it| it.instructions.clone())
            .enumerate()
        {
            for instruction in range {
                let position = Position { block, instruction };
                body.instructions[instruction].reads(|it| usages[it].reads.push(position));
                body.instructions[instruction].writes(|it| usages[it].writes.push(position));
            }
        }
        let mut liveness = Liveness {
            first_write: vec![(usize::MAX, 0); graph.blocks.len()],
            visited: vec![usize::MAX; graph.blocks.len()],
            steps_left: STEPS_PER_INSTRUCTION * body.instructions.len(),
        };
        let mut written_in_loop = vec![Vec::new(); graph.blocks.len()];
        for (register, usage) in usages.iter_mut().enumerate() {
            usage.is_value = matches!(usage.writes[..], [write]
                if body.instructions[write.instruction].guard.is_none()
                    && usage.reads.iter().all(|&read| write.precedes(read, graph)));
            if usage.is_value {
                continue;
            }
            usage.needs_zero = liveness.is_live_at_start(body, graph, register, usage);
            for write in &usage.writes {
                for header in graph.loops_around(write.block) {
                    if written_in_loop[header].last() == Some(&register) {
                        break;
                    }
                    written_in_loop[header].push(register);
                }
            }
        }
        Self {
            usages,
            written_in_loop,
        }
    }
}

impl Position {
    /// Whether every path to `later` passes here first.
    pub fn precedes(self, later: Self, graph: &Graph) -> bool {
        match self.block == later.block {
            true => self.instruction < later.instruction,
            false => graph.dominates(self.block, later.block),
        }
    }
}

/// For each block, marks that hold the register that they were made for.
struct Liveness {
    first_write: Vec<(Reg, usize)>,
    visited: Vec<Reg>,
    steps_left: usize,
}

impl Liveness {
    fn is_live_at_start(
        &mut self,
        body: &Body,
        graph: &Graph,
        register: Reg,
        usage: &Usage,
    ) -> bool {
        for write in usage.writes.iter().rev() {
            if body.instructions[write.instruction].guard.is_none() {
                self.first_write[write.block] = (register, write.instruction);
            }
        }
        let is_written = |block: usize, before: usize| {
            let (written, at) = self.first_write[block];
            written == register && at < before
        };
        let exposed = usage
            .reads
            .iter()
            .filter(|it| !is_written(it.block, it.instruction));
        let mut pending = Vec::from_iter(exposed.map(|it| it.block));
        while let Some(block) = pending.pop() {
            if block == 0 || self.steps_left == 0 {
                return true;
            }
            if std::mem::replace(&mut self.visited[block], register) != register {
                let entries = graph.entries(block);
                self.steps_left = self.steps_left.saturating_sub(entries.len());
                // A path from the start needs no edge that goes backwards.
                pending.extend(entries.iter().filter(|&&it| !is_written(it, usize::MAX)));
            }
        }
        false
    }
}
