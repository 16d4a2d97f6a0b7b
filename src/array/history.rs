//! Where long chains of expressions are cut, so that a loop keeps flat memory and settles on a few kernels.
//!
//! Each operation has a *mark*, a hash of its place in the caller's code. A chain is cut when it is long and reaches
//! its least mark, which is the same operation in every round of a loop. What is then stored is each value that
//! something outside the chain needs too: the loop's variables, however they are coupled.

use std::hash::BuildHasher;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::graph::{Expr, Node, State};
use super::kernel::Engine;
use super::op::Op;
use crate::Result;
use crate::device::Caller;

/// A chain this costly is cut at its least mark, and one of [`MAX_DEPTH`] wherever it is.
const LONG_DEPTH: u16 = 64;
const MAX_DEPTH: u16 = 192;
/// Marks this near the sources do not count: they may be a loop's start, or a branch that never grows long.
const UNMARKED_DEPTH: u16 = 16;
/// The most stored values that an expression keeps alive.
const MAX_SOURCES: usize = 16;

/// What computing a node would take, as of when it was made or last reviewed.
#[derive(Default)]
pub(super) struct History {
    /// The cost of its longest chain of operations.
    depth: u16,
    /// The most views on the way to any source.
    pub views: u8,
    /// The addresses of the stored nodes that it reads.
    sources: SmallVec<[usize; 4]>,
    /// Whether one of those is shared with other code, so that it cannot wait to be computed.
    pub is_urgent: bool,
    /// A hash of its operation and the caller's line.
    site: u32,
    /// A hash of its own site and its operands', and the least such hash in its expression.
    mark: u32,
    least_mark: u32,
}

impl History {
    /// Whether it is more than a constant or a count.
    pub fn is_costly(&self) -> bool {
        !self.sources.is_empty() || self.depth > 4
    }

    fn is_due(&self) -> bool {
        self.depth > MAX_DEPTH || self.depth >= LONG_DEPTH && self.mark == self.least_mark
    }

    fn add_sources(&mut self, sources: &[usize]) {
        for source in sources {
            if !self.sources.contains(source) {
                self.sources.push(*source);
            }
        }
    }
}

/// The lazy nodes of an expression, with their histories brought up to date.
#[derive(Default)]
struct Review {
    /// Each with its references from the expression and from here.
    nodes: Vec<(Arc<Node>, usize)>,
    /// By address.
    places: FxHashMap<usize, usize>,
}

impl Review {
    fn of(expr: &Expr) -> Self {
        let mut review = Self::default();
        review.visit(expr);
        review
    }

    fn visit(&mut self, expr: &Expr) {
        for node in expr.operands() {
            let address = Arc::as_ptr(node).addr();
            if let Some(&place) = self.places.get(&address) {
                self.nodes[place].1 += 1;
            } else if let State::Lazy(own) = &*node.state.lock() {
                self.visit(own);
                let site = node.history.lock().site;
                let history = own.history(site);
                *node.history.lock() = history;
                self.places.insert(address, self.nodes.len());
                self.nodes.push((Arc::clone(node), 2));
            }
        }
    }

    /// The earliest of the costly values that something else has too.
    fn first_variable(self, engine: &Engine) -> Option<Arc<Node>> {
        let is_broadcast = |node: &Node| matches!(&*node.state.lock(), State::Lazy(Expr::View(_, it)) if it.repeats());
        let shared = self
            .nodes
            .into_iter()
            .filter(|(node, inner)| Arc::strong_count(node) > *inner);
        let depth = |node: &Arc<Node>| node.history.lock().depth;
        (shared.map(|(node, _)| node))
            .filter(|it| {
                depth(it) >= LONG_DEPTH / 2
                    && !is_broadcast(it)
                    && engine.can_store(it.dtype, it.len)
            })
            .min_by_key(depth)
    }
}

impl Expr {
    /// Its history, after storing as much of it as keeps it within bounds.
    #[track_caller]
    pub fn shortened(&self, engine: &Engine) -> Result<History> {
        let (inner, outer) = (Location::caller(), Caller::current().position());
        let site = FxBuildHasher.hash_one((self.op(), inner.line(), inner.column(), outer)) as u32;
        let most_sources = MAX_SOURCES.min(engine.machine.inputs);
        let history = self.history(site);
        if !history.is_due() && history.sources.len() <= most_sources {
            return Ok(history);
        }

        // Some of it may have been stored since its histories were made.
        let mut variable = Review::of(self).first_variable(engine);
        if self.history(site).is_due() {
            while let Some(node) = variable {
                engine.store(&node)?;
                variable = Review::of(self).first_variable(engine);
            }
        }
        loop {
            let history = self.history(site);
            let is_deep = history.depth > MAX_DEPTH;
            let weight = |node: &&Arc<Node>| match node.history.lock() {
                theirs if is_deep => theirs.depth.into(),
                theirs => theirs.sources.len(),
            };
            match self
                .operands()
                .filter(|it| !it.is_stored())
                .max_by_key(weight)
            {
                Some(heaviest) if is_deep || history.sources.len() > most_sources => {
                    engine.store(heaviest)?
                }
                _ => return Ok(history),
            };
        }
    }

    fn op(&self) -> Option<Op> {
        match self {
            Self::Apply(op, _) => Some(*op),
            _ => None,
        }
    }

    fn history(&self, site: u32) -> History {
        let mut history = History {
            site,
            mark: site,
            least_mark: u32::MAX,
            ..History::default()
        };
        for operand in self.operands() {
            let theirs = operand.history.lock();
            history.mark = FxBuildHasher.hash_one((history.mark, theirs.site)) as u32;
            if operand.is_stored() {
                history.is_urgent |= operand.is_shared.load(Relaxed);
                history.add_sources(&[Arc::as_ptr(operand).addr()]);
            } else {
                history.is_urgent |= theirs.is_urgent;
                history.depth = history.depth.max(theirs.depth);
                history.views = history.views.max(theirs.views);
                history.least_mark = history.least_mark.min(theirs.least_mark);
                history.add_sources(&theirs.sources);
            }
        }
        history.depth += self.op().map_or(1, Op::cost);
        if self.op().is_some() && history.depth > UNMARKED_DEPTH {
            history.least_mark = history.least_mark.min(history.mark);
        }
        if matches!(self, Self::View(_, layout) if !layout.repeats()) {
            history.views = history.views.saturating_add(1);
        }
        history
    }
}
