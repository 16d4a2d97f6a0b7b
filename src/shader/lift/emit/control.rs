//! Branches and loops, in the shape that [`structure`](crate::shader::lift::structure) gave them.

use super::{Emitter, Home};
use crate::shader::ir::Label;
use crate::shader::lift::graph::{Exit, Target};
use crate::shader::lift::limits::MAX_NESTING;
use crate::shader::lift::refusal::{Outcome, Refusal};
use crate::shader::lift::structure::Node;
use crate::shader::lift::syntax::{Body, Instruction};
use crate::shader::lower::Number;

/// From this depth on, the longer arm of a branch follows the `If`, so that a row of tests does not nest.
const FLAT_DEPTH: usize = 24;

/// A place that control gets to by leaving an IR block.
#[derive(Clone, Copy, PartialEq)]
enum Goal {
    Follower(usize),
    NextRound(usize),
    End,
}

#[derive(Clone, Copy)]
struct Context {
    /// Where control goes from the end of the present list.
    next: Option<Goal>,
    depth: usize,
}

impl Context {
    fn inside(self, next: Option<Goal>) -> Self {
        let depth = self.depth + 1;
        Self { next, depth }
    }
}

pub(super) struct Flow<'a> {
    nodes: &'a [Node],
    /// For each block, the labels of its [`Goal::Follower`] and its [`Goal::NextRound`].
    labels: Vec<[Label; 2]>,
    pub end: Label,
    /// For each loop's header, the number of sites before it.
    sites_before: Vec<usize>,
    has_locks: bool,
    /// Whether a thread that has a fault in the present block ends at once.
    pub ends_on_fault: bool,
}

impl<'a> Flow<'a> {
    pub fn new(body: &Body, nodes: &'a [Node]) -> Self {
        Self {
            nodes,
            labels: vec![[Label(0); 2]; nodes.len()],
            end: Label(0),
            sites_before: vec![0; nodes.len()],
            has_locks: body.instructions.iter().any(Instruction::exchanges),
            ends_on_fault: false,
        }
    }
}

/// The block whose code comes next in the same list. Returning it keeps the recursion as shallow as the nesting.
type Tail = Outcome<Option<usize>>;

impl<'a> Emitter<'a> {
    pub(super) fn body(&mut self) -> Outcome<()> {
        self.code.block(|end| {
            self.flow.end = end;
            let (next, depth) = (Some(Goal::End), 0);
            self.tree(Some(0), Context { next, depth })
        })
    }

    /// Writes a block, and all that it dominates.
    fn tree(&mut self, mut tail: Option<usize>, context: Context) -> Outcome<()> {
        while let Some(block) = tail {
            let node = &self.flow.nodes[block];
            tail = match self.kernel.graph.is_header(block) {
                true => self.before(&node.loop_followers, block, context, Self::repeat)?,
                false => self.before(&node.followers, block, context, Self::straight)?,
            };
        }
        Ok(())
    }

    /// Writes `inner`, and then the `followers` but for the last.
    fn before(
        &mut self,
        followers: &[usize],
        block: usize,
        context: Context,
        inner: fn(&mut Self, usize, Context) -> Tail,
    ) -> Tail {
        if context.depth > MAX_NESTING {
            let first = self.kernel.graph.blocks[block].instructions.start;
            let line = self.kernel.body.instructions[first].line;
            return Err(Refusal::over_limit(
                line,
                "the nesting of branches",
                MAX_NESTING,
            ));
        }
        let Some((&last, earlier)) = followers.split_last() else {
            return inner(self, block, context);
        };
        let context = context.inside(Some(Goal::Follower(last)));
        self.code.block(|label| {
            self.flow.labels[last][0] = label;
            let tail = self.before(earlier, block, context, inner)?;
            self.tree(tail, context)
        })?;
        Ok(self.code.is_reachable().then_some(last))
    }

    fn repeat(&mut self, header: usize, context: Context) -> Tail {
        let (code, counters) = (self.code, self.bound_counters(header));
        for &register in &self.kernel.registers.written_in_loop[header] {
            if let Home::Cell(cell) = self.homes[register] {
                code.forget(cell);
            }
        }
        code.forget(self.carry);
        self.faults.forget(code);
        self.flow.sites_before[header] = self.sites.len();
        let context = context.inside(None).inside(Some(Goal::NextRound(header)));
        code.repeat(|| {
            for (cell, range) in counters {
                self.known.assume_range(code.read(cell), range);
            }
            code.block(|label| {
                self.flow.labels[header][1] = label;
                let followers = &self.flow.nodes[header].followers;
                let tail = self.before(followers, header, context, Self::straight)?;
                self.tree(tail, context)
            })
        })?;
        Ok(None)
    }

    /// Writes a block's instructions and its branch.
    fn straight(&mut self, block: usize, context: Context) -> Tail {
        let (code, own) = (self.code, &self.kernel.graph.blocks[block]);
        let instructions = &self.kernel.body.instructions[own.instructions.clone()];
        // A loop may go on for ever once its accesses are dropped, where a GPU would have stopped at the first.
        self.flow.ends_on_fault = own.in_loop.is_some()
            && !self.flow.nodes[block].reaches_collective
            && !self.flow.has_locks;
        for instruction in instructions {
            self.instruction(instruction)?;
            if self.faults.is_due() {
                self.settle_checks();
            }
            if !code.is_reachable() {
                return Ok(None);
            }
        }
        self.settle_checks();
        let (predicate, targets) = match own.exit {
            _ if !code.is_reachable() => return Ok(None),
            Exit::Jump(target) => return Ok(self.go(block, target, context)),
            Exit::Branch(predicate, targets) => (predicate, targets),
        };
        let condition = self.register(predicate, instructions.last().map_or(0, |it| it.line))?;
        let condition = self.leaving_on_fault(block, condition, targets);
        let weights = targets.map(|target| match self.goal(block, target) {
            Ok(goal) => usize::from(Some(goal) == context.next),
            Err(block) => 1 + self.kernel.graph.blocks[block].subtree.len(),
        });
        let light = usize::from(weights[1] < weights[0]);
        let is_flat = weights[light] == 0 || context.depth >= FLAT_DEPTH;
        let inside = context.inside(context.next.filter(|_| !is_flat));
        code.branch(condition, |holds| {
            let arm = usize::from(!holds);
            let tail = if arm == light || !is_flat {
                self.go(block, targets[arm], inside)
            } else {
                None
            };
            self.tree(tail, inside)
        })?;
        Ok(match is_flat && code.is_reachable() {
            true => self.go(block, targets[1 - light], context),
            false => None,
        })
    }

    /// Where a thread with a fault cannot end, because others will wait for it, it leaves the loop instead.
    fn leaving_on_fault(
        &self,
        block: usize,
        condition: Number<'a>,
        targets: [Target; 2],
    ) -> Number<'a> {
        let (graph, flow) = (&self.kernel.graph, &self.flow);
        let Some(header) = graph.blocks[block].in_loop else {
            return condition;
        };
        let is_safe =
            self.sites.len() == flow.sites_before[header] && targets.contains(&Some(header));
        if flow.ends_on_fault || is_safe || flow.nodes[header].loop_has_collective {
            return condition;
        }
        match targets.map(|it| it.is_some_and(|it| graph.is_in_loop(it, header))) {
            [true, false] => condition & self.is_clean(),
            [false, true] => condition | !self.is_clean(),
            _ => condition,
        }
    }

    /// What a branch leaves for, or else the block that is written in its place.
    fn goal(&self, from: usize, target: Target) -> Result<Goal, usize> {
        match target {
            None => Ok(Goal::End),
            Some(header) if header <= from => Ok(Goal::NextRound(header)),
            Some(block) if self.flow.nodes[block].is_follower => Ok(Goal::Follower(block)),
            Some(block) => Err(block),
        }
    }

    fn go(&mut self, from: usize, target: Target, context: Context) -> Option<usize> {
        match self.goal(from, target) {
            Err(block) => return Some(block),
            Ok(goal) if Some(goal) == context.next => {}
            Ok(Goal::End) => self.code.leave(self.flow.end),
            Ok(Goal::Follower(block)) => self.code.leave(self.flow.labels[block][0]),
            Ok(Goal::NextRound(header)) => self.code.leave(self.flow.labels[header][1]),
        }
        None
    }
}
