//! Values, and the variables that hold them.
//!
//! A [`Node`] is a value: a row of elements that never changes, either stored or yet to be computed from other
//! nodes. A [`Cell`] is a variable, which an array shares with its views. An expression refers to nodes, so a write to
//! a cell cannot reach it: if anything else still wants the cell's node, that node moves to a copy first. The cell
//! keeps its memory, whose address sequences and applications may know.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::history::History;
use super::kernel::Engine;
use super::layout::{Layout, Shape};
use super::op::Op;
use super::recording::Recording;
use super::scalar::Bits;
use crate::{Buffer, DType, Result};

pub(super) type Memory = Arc<Buffer<u8>>;

/// A view of less than this share of a value is copied before a write, in place of the whole.
const SMALL_VIEW: usize = 8;

pub(super) struct Node {
    pub dtype: DType,
    pub len: usize,
    /// The shape that it was made with, which suits the loops that compute it.
    pub shape: Shape,
    pub state: Mutex<State>,
    is_stored: AtomicBool,
    /// How many kernels have computed it without storing it.
    pub uses: AtomicU8,
    /// Whether an array still has it as its value.
    pub is_named: AtomicBool,
    /// Whether other code may write its memory at any time.
    pub is_shared: AtomicBool,
    pub history: Mutex<History>,
}

pub(super) enum State {
    Stored {
        memory: Memory,
        small_views: Vec<Weak<Node>>,
    },
    Lazy(Expr),
}

pub(super) enum Expr {
    /// Each element's own number, as a `u32`.
    Position,
    View(Arc<Node>, Box<Layout>),
    /// Of operands that are as long as the result.
    Apply(Op, SmallVec<[Arg; 3]>),
    /// A lookup in a window of a stored value, with two operands.
    Lookup(Lookup, Box<Table>, [Arg; 2]),
}

#[derive(Clone)]
pub(super) enum Arg {
    Node(Arc<Node>),
    Constant(DType, Bits),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Lookup {
    /// The element whose number is the first operand, or the second operand if that is outside the window.
    Gather,
    /// The second operand, plus how many of the sorted elements come before the first, or also equal it.
    Search { with_equal: bool },
}

/// As much of a value as one binding holds.
#[derive(Clone)]
pub(super) struct Table {
    pub node: Arc<Node>,
    pub window: std::ops::Range<usize>,
}

impl Expr {
    pub fn operands(&self) -> impl Iterator<Item = &Arc<Node>> {
        let (node, args): (_, &[Arg]) = match self {
            Self::Position => (None, &[]),
            Self::View(base, _) => (Some(base), &[]),
            Self::Apply(_, args) => (None, args),
            Self::Lookup(_, table, args) => (Some(&table.node), args),
        };
        node.into_iter()
            .chain(args.iter().filter_map(|arg| match arg {
                Arg::Node(node) => Some(node),
                Arg::Constant(..) => None,
            }))
    }
}

impl Node {
    fn new(dtype: DType, shape: Shape, state: State, history: History) -> Arc<Self> {
        Arc::new(Self {
            dtype,
            len: shape.iter().product(),
            shape,
            is_stored: matches!(state, State::Stored { .. }).into(),
            state: Mutex::new(state),
            uses: 0.into(),
            is_named: false.into(),
            is_shared: false.into(),
            history: Mutex::new(history),
        })
    }

    pub fn stored(dtype: DType, len: usize, memory: Memory) -> Arc<Self> {
        Self::new(
            dtype,
            Shape::from_slice(&[len]),
            State::of(memory),
            History::default(),
        )
    }

    /// A value to compute later. If its expression has grown long, parts of that are computed now.
    #[track_caller]
    pub fn lazy(engine: &Engine, dtype: DType, shape: Shape, expr: Expr) -> Result<Arc<Self>> {
        let history = expr.shortened(engine)?;
        Ok(Self::new(dtype, shape, State::Lazy(expr), history))
    }

    /// The elements of `self` that `layout` shows, in row-major order.
    #[track_caller]
    pub fn view(self: Arc<Self>, engine: &Engine, layout: Layout) -> Result<Arc<Self>> {
        let (dtype, shape) = (self.dtype, layout.shape.clone());
        let base = (layout.len() < self.len / SMALL_VIEW).then(|| Arc::clone(&self));
        let view = Self::lazy(engine, dtype, shape, Expr::View(self, Box::new(layout)))?;
        if let Some(base) = base
            && let State::Stored { small_views, .. } = &mut *base.state.lock()
        {
            if small_views.len() == small_views.capacity() {
                small_views.retain(|view| view.strong_count() > 0);
                small_views.reserve(small_views.len());
            }
            small_views.push(Arc::downgrade(&view));
        }
        Ok(view)
    }

    pub fn is_stored(&self) -> bool {
        self.is_stored.load(Relaxed)
    }

    pub fn memory(&self) -> Option<Memory> {
        match &*self.state.lock() {
            State::Stored { memory, .. } => Some(Arc::clone(memory)),
            State::Lazy(_) => None,
        }
    }

    /// From now on its elements are in `memory`.
    pub fn settle(&self, memory: Memory) {
        let _expression = std::mem::replace(&mut *self.state.lock(), State::of(memory));
        self.is_stored.store(true, Relaxed);
    }
}

impl State {
    fn of(memory: Memory) -> Self {
        Self::Stored {
            memory,
            small_views: Vec::new(),
        }
    }
}

pub(super) struct Cell {
    pub engine: Arc<Engine>,
    pub dtype: DType,
    pub len: usize,
    /// No other cell has it.
    node: Mutex<Arc<Node>>,
    /// The last one that has used it.
    pub recording: Mutex<Weak<Recording>>,
    /// Whether anything else has had its memory, where every write must then go.
    is_pinned: AtomicBool,
}

impl Cell {
    pub fn new(engine: &Arc<Engine>, node: Arc<Node>) -> Arc<Self> {
        node.is_named.store(true, Relaxed);
        let cell = Arc::new(Self {
            engine: Arc::clone(engine),
            dtype: node.dtype,
            len: node.len,
            node: Mutex::new(node),
            recording: Mutex::default(),
            is_pinned: false.into(),
        });
        Recording::note_made(&cell);
        cell
    }

    /// Its present value.
    pub fn read(self: &Arc<Self>) -> Result<Arc<Node>> {
        Recording::note_use(self, false)?;
        Ok(self.node.lock().clone())
    }

    /// Its memory, with its present value in it.
    pub fn stored(&self) -> Result<Memory> {
        let node = self.node.lock().clone();
        self.engine.store(&node)
    }

    /// As [`stored`](Self::stored), to be written.
    pub fn write(self: &Arc<Self>) -> Result<Memory> {
        Recording::note_use(self, true)?;
        self.detach()
    }

    pub fn pin(&self) {
        self.is_pinned.store(true, Relaxed);
    }

    /// Takes `node`, which must be no other cell's, as its value, unless it is pinned. Returns whether it did.
    pub fn replace(&self, node: Arc<Node>) -> bool {
        let _turn = self.engine.turn();
        let is_free = !self.is_pinned.load(Relaxed);
        if is_free {
            node.is_named.store(true, Relaxed);
            let before = std::mem::replace(&mut *self.node.lock(), node);
            before.is_named.store(false, Relaxed);
        }
        is_free
    }

    /// As [`write`](Self::write), for code that goes on writing whenever it likes.
    pub fn share(self: &Arc<Self>) -> Result<Memory> {
        let _turn = self.engine.turn();
        self.pin();
        let memory = self.write()?;
        self.node.lock().is_shared.store(true, Relaxed);
        Ok(memory)
    }

    /// Leaves no expression that reads the cell's memory.
    pub fn detach(&self) -> Result<Memory> {
        let writes = self.engine.turn();
        writes.set(writes.get() + 1);
        let memory = self.stored()?;
        let node = self.node.lock().clone();
        // The cell has one reference, and this function another.
        let is_wanted = || Arc::strong_count(&node) > 2;
        let views = match &mut *node.state.lock() {
            State::Stored { small_views, .. } => std::mem::take(small_views),
            State::Lazy(_) => Vec::new(),
        };
        if views.iter().filter(|it| it.strong_count() > 0).count() <= SMALL_VIEW {
            for view in views.iter().filter_map(Weak::upgrade) {
                self.engine.store(&view)?;
            }
        }
        if is_wanted() {
            node.settle(self.engine.duplicate(&memory)?);
            let successor = Node::stored(self.dtype, self.len, Arc::clone(&memory));
            successor
                .is_shared
                .store(node.is_shared.swap(false, Relaxed), Relaxed);
            *self.node.lock() = successor;
        }
        Ok(memory)
    }
}

impl Drop for Cell {
    fn drop(&mut self) {
        self.node.get_mut().is_named.store(false, Relaxed);
    }
}
