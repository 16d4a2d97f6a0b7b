//! Flattens expressions into the steps of one kernel, with every view pushed down to the loads.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;

use super::Engine;
use crate::array::graph::{Arg, Expr, Lookup, Memory, Node, State};
use crate::array::layout::{Layout, Shape};
use crate::array::op::Op;
use crate::{DType, Result};

const MAX_STEPS: usize = 640;
const MAX_STREAMS: usize = 96;
/// A value that this many kernels have computed in passing is stored by the next.
const MAX_USES: u8 = 3;

/// A step's place among the steps.
pub(super) type Value = u16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Step {
    /// Starts at this word of the constants.
    Constant(u16),
    /// An element of this stream.
    Stream(u16),
    /// Has as many operands as the number says.
    Apply(Op, u8, [Value; 3]),
    /// In this window.
    Lookup(Lookup, u16, [Value; 2]),
}

/// Elements that the loops walk through. Without memory, each is its own number.
#[derive(Clone)]
pub(super) struct Stream {
    pub memory: Option<Memory>,
    pub dtype: DType,
    pub layout: Layout,
    /// How many elements it has at each place. More than one are partial results.
    pub slots: usize,
}

/// Elements that a kernel reaches by their numbers.
#[derive(Clone)]
pub(super) struct Window {
    pub memory: Memory,
    pub dtype: DType,
    pub range: Range<usize>,
}

/// Expressions over one shape. It holds memory, and no nodes.
#[derive(Clone, Default)]
pub(in crate::array) struct Fused {
    pub(super) shape: Shape,
    pub(super) steps: Vec<(Step, DType)>,
    pub(super) roots: Vec<Value>,
    pub(super) streams: Vec<Stream>,
    pub(super) windows: Vec<Window>,
    pub(super) constants: Vec<u32>,
}

impl Stream {
    pub fn of(memory: &Memory, dtype: DType, layout: Layout) -> Self {
        Self {
            memory: Some(Arc::clone(memory)),
            dtype,
            layout,
            slots: 1,
        }
    }

    pub fn is_in(&self, memory: &Memory) -> bool {
        self.memory
            .as_ref()
            .is_some_and(|own| Arc::ptr_eq(own, memory))
    }
}

impl Fused {
    pub(super) fn dtype(&self, root: usize) -> DType {
        self.steps[usize::from(self.roots[root])].1
    }

    /// Whether writing `layout` of `memory` could change an element before it is read.
    pub fn overlaps(&self, memory: &Memory, layout: &Layout) -> bool {
        let is_in_place = |it: &Stream| it.is_in(memory) && it.layout.coincides(layout);
        let streams = self.streams.iter().filter(|it| !is_in_place(it));
        let windows = self.windows.iter().map(|it| &it.memory);
        // Two arrays can wrap the same shared memory.
        (streams.flat_map(|it| &it.memory).chain(windows)).any(|it| it.overlaps(memory))
    }

    pub(super) fn cost(&self) -> usize {
        let cost = |&(step, dtype): &(Step, DType)| match step {
            Step::Apply(op, ..) => usize::from(op.cost()) << u32::from(dtype.is_complex()),
            _ => 0,
        };
        self.steps.iter().map(cost).sum()
    }
}

/// Why an expression is not one kernel yet.
enum Obstacle {
    /// This has to be stored first.
    Store(Arc<Node>),
    /// The loops' strides cannot follow this view, so it has to be stored first. Loops of its shape could.
    Reshaped(Arc<Node>, Shape),
    TooLarge,
}

struct Fuser<'a> {
    engine: &'a Engine,
    roots: &'a [&'a Arc<Node>],
    fused: Fused,
    /// The layouts through which the loops see nodes.
    frames: Vec<Layout>,
    /// By a node's address and a frame.
    values: FxHashMap<(usize, usize), Value>,
    computed: Vec<Arc<Node>>,
    /// The finished subexpression with the most steps, to store if the whole is too large.
    largest: Option<(usize, Arc<Node>)>,
    bindings: usize,
    /// How many uses make a value worth storing, if no array has it.
    unnamed_uses: u8,
    is_repeat: bool,
}

impl Engine {
    /// The steps for `roots`, which have `shape`. It first stores what cannot be part of them.
    pub fn fuse(&self, roots: &[&Arc<Node>], shape: &[usize], is_stored: bool) -> Result<Fused> {
        loop {
            match Fuser::run(self, roots, shape, is_stored) {
                Ok(fused) => return Ok(fused),
                Err((node, _)) => self.store(&node)?,
            };
        }
    }

    /// As [`fuse`](Self::fuse), with loops of whatever shape suits the views in `node`.
    pub(super) fn fuse_flat(&self, node: &Arc<Node>, is_stored: bool) -> Result<Fused> {
        loop {
            let (obstacle, other_shape) = match Fuser::run(self, &[node], &node.shape, is_stored) {
                Ok(fused) => return Ok(fused),
                Err(failure) => failure,
            };
            match other_shape.map(|shape| Fuser::run(self, &[node], &shape, is_stored)) {
                Some(Ok(fused)) => return Ok(fused),
                _ => self.store(&obstacle)?,
            };
        }
    }
}

impl<'a> Fuser<'a> {
    /// Fails with a node to store, and perhaps a shape of the same size with which that would not be needed.
    fn run(
        engine: &'a Engine,
        roots: &'a [&'a Arc<Node>],
        shape: &[usize],
        is_stored: bool,
    ) -> Result<Fused, (Arc<Node>, Option<Shape>)> {
        let mut fuser = Self {
            engine,
            roots,
            fused: Fused {
                shape: shape.into(),
                ..Fused::default()
            },
            frames: vec![Layout::contiguous(shape)],
            values: FxHashMap::default(),
            computed: Vec::new(),
            largest: None,
            bindings: 0,
            // A loop that only reduces its state would otherwise compute a longer chain in each round.
            unnamed_uses: if is_stored { MAX_USES } else { 1 },
            is_repeat: roots.iter().all(|root| root.uses.load(Relaxed) > 0),
        };
        for root in roots {
            let value = fuser.visit(root, 0).map_err(|obstacle| match obstacle {
                Obstacle::Store(node) => (node, None),
                Obstacle::Reshaped(node, shape) => {
                    let is_whole = node.len == root.len;
                    (node, is_whole.then_some(shape))
                }
                Obstacle::TooLarge => {
                    let lazy = roots.iter().find(|it| !it.is_stored());
                    (Arc::clone(lazy.unwrap_or(root)), None)
                }
            })?;
            fuser.fused.roots.push(value);
        }
        for node in &fuser.computed {
            node.uses
                .store(node.uses.load(Relaxed).saturating_add(1), Relaxed);
        }
        Ok(fuser.fused)
    }

    fn push(&mut self, step: Step, dtype: DType) -> Value {
        self.fused.steps.push((step, dtype));
        (self.fused.steps.len() - 1) as Value
    }

    fn is_root(&self, node: &Arc<Node>) -> bool {
        self.roots.iter().any(|root| Arc::ptr_eq(root, node))
    }

    fn visit(&mut self, node: &Arc<Node>, frame: usize) -> Result<Value, Obstacle> {
        let address = Arc::as_ptr(node).addr();
        if let Some(&value) = self.values.get(&(address, frame)) {
            return Ok(value);
        }
        let value = match &*node.state.lock() {
            State::Stored { memory, .. } => self.stream(Some(memory), node.dtype, frame)?,
            State::Lazy(Expr::Position) => self.stream(None, node.dtype, frame)?,
            State::Lazy(expr) => self.lazy(node, expr, frame)?,
        };
        self.values.insert((address, frame), value);
        Ok(value)
    }

    fn lazy(&mut self, node: &Arc<Node>, expr: &Expr, frame: usize) -> Result<Value, Obstacle> {
        // Storing a broadcast would only make it large.
        let may_store = !self.is_root(node)
            && !matches!(expr, Expr::View(_, layout) if layout.repeats())
            && self.engine.can_store(node.dtype, node.len);
        let address = Arc::as_ptr(node).addr();
        let is_again = (0..self.frames.len()).any(|it| self.values.contains_key(&(address, it)));
        if may_store && matches!(expr, Expr::Apply(..)) && self.is_worth_storing(node, is_again) {
            return Err(Obstacle::Store(Arc::clone(node)));
        }
        let before = self.fused.steps.len();
        let value = self.expression(node, expr, frame);
        let value = value.and_then(|value| match self.fused.steps.len() > MAX_STEPS {
            true => Err(Obstacle::TooLarge),
            false => Ok(value),
        });
        let value = value.map_err(|obstacle| match (obstacle, self.largest.take()) {
            (Obstacle::TooLarge, Some((_, largest))) => Obstacle::Store(largest),
            (Obstacle::TooLarge, None) if !self.is_root(node) => Obstacle::Store(Arc::clone(node)),
            (other, _) => other,
        })?;
        let steps = self.fused.steps.len() - before;
        if may_store && steps > 1 && self.largest.as_ref().is_none_or(|it| it.0 < steps) {
            self.largest = Some((steps, Arc::clone(node)));
        }
        if !is_again {
            self.computed.push(Arc::clone(node));
        }
        Ok(value)
    }

    fn is_worth_storing(&self, node: &Node, is_again: bool) -> bool {
        let most_uses = match node.is_named.load(Relaxed) {
            true => MAX_USES,
            false => self.unnamed_uses,
        };
        let history = node.history.lock();
        let is_worn = !self.is_repeat
            && node.uses.load(Relaxed) >= most_uses
            && history.is_costly()
            && node.len / 4 <= self.roots[0].len;
        // Each stencil of a stencil multiplies the work.
        is_worn || is_again && history.views >= 2
    }

    fn expression(
        &mut self,
        node: &Arc<Node>,
        expr: &Expr,
        frame: usize,
    ) -> Result<Value, Obstacle> {
        let step = match expr {
            Expr::Position => return self.stream(None, node.dtype, frame),
            Expr::View(base, layout) => {
                let composed = layout.compose(&self.frames[frame]);
                let reshaped = || Obstacle::Reshaped(Arc::clone(node), layout.shape.clone());
                let composed = composed.ok_or_else(reshaped)?;
                let known = self.frames.iter().position(|it| it.coincides(&composed));
                let frame = known.unwrap_or_else(|| {
                    self.frames.push(composed);
                    self.frames.len() - 1
                });
                return self.visit(base, frame);
            }
            Expr::Apply(op, args) => {
                let mut values = [0; 3];
                for (value, arg) in values.iter_mut().zip(args) {
                    *value = self.argument(arg, frame)?;
                }
                Step::Apply(*op, args.len() as u8, values)
            }
            Expr::Lookup(lookup, table, [key, rest]) => {
                let values = [self.argument(key, frame)?, self.argument(rest, frame)?];
                let memory = table.node.memory();
                self.bind()?;
                self.fused.windows.push(Window {
                    memory: memory.ok_or_else(|| Obstacle::Store(Arc::clone(&table.node)))?,
                    dtype: table.node.dtype,
                    range: table.window.clone(),
                });
                Step::Lookup(*lookup, self.fused.windows.len() as u16 - 1, values)
            }
        };
        Ok(self.push(step, node.dtype))
    }

    fn argument(&mut self, arg: &Arg, frame: usize) -> Result<Value, Obstacle> {
        match arg {
            Arg::Node(node) => self.visit(node, frame),
            Arg::Constant(dtype, bits) => {
                let constants = &mut self.fused.constants;
                let step = Step::Constant(constants.len() as u16);
                constants.extend_from_slice(&bits[..dtype.size().div_ceil(4)]);
                Ok(self.push(step, *dtype))
            }
        }
    }

    fn bind(&mut self) -> Result<(), Obstacle> {
        self.bindings += 1;
        // One operation reads no more than three, and cannot be split.
        match self.bindings > self.engine.machine.inputs.max(3) {
            true => Err(Obstacle::TooLarge),
            false => Ok(()),
        }
    }

    fn stream(
        &mut self,
        memory: Option<&Memory>,
        dtype: DType,
        frame: usize,
    ) -> Result<Value, Obstacle> {
        if let Some(memory) = memory
            && (memory.len() > self.engine.machine.binding_bytes
                || !self.fused.streams.iter().any(|it| it.is_in(memory)))
        {
            self.bind()?;
        }
        if self.fused.streams.len() == MAX_STREAMS {
            return Err(Obstacle::TooLarge);
        }
        self.fused.streams.push(Stream {
            memory: memory.cloned(),
            dtype,
            layout: self.frames[frame].clone(),
            slots: 1,
        });
        Ok(self.push(Step::Stream(self.fused.streams.len() as u16 - 1), dtype))
    }
}
