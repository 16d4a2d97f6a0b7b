//! N-dimensional arrays, with no kernel to write.
//!
//! An [`Array`] has NumPy's meanings, as the Python array API standard settles them, on every backend.
//!
//! ```
//! use isogpu::array::{Array, idx, keep};
//!
//! # let gpu = isogpu::Device::best()?;
//! let x = Array::from_slice(&gpu, &[1.0f32, 2.0, 3.0, 4.0, 6.0, 8.0], &[2, 3])?;
//! let centred = (&x - x.mean(keep(1)))?;
//! assert_eq!(centred.square()?.sum(1)?.to_vec::<f32>()?, [2.0, 8.0]);
//!
//! x.set(idx![.., 1..], x.get(idx![.., ..-1]))?;
//! assert_eq!(x.to_vec::<f32>()?, [1.0, 1.0, 2.0, 4.0, 4.0, 6.0]);
//! assert_eq!(centred.to_vec::<f32>()?, [-1.0, 0.0, 1.0, -2.0, 0.0, 2.0]);
//! # Ok::<(), isogpu::Error>(())
//! ```
//!
//! Element-wise operations and views are lazy. A chain of them is one kernel, which runs when something needs the
//! values: a reduction, an assignment, a download or [`Array::eval`]. Shapes and types are checked at once.

mod buffers;
mod create;
mod elementwise;
mod fourier;
mod graph;
mod history;
mod index;
mod join;
mod kernel;
mod layout;
mod op;
mod operators;
mod order;
mod product;
mod random;
mod recording;
mod reduce;
mod scalar;
mod select;
mod types;
mod view;

use std::fmt;
use std::sync::Arc;

use smallvec::smallvec;

pub use self::create::Indexing;
pub use self::fourier::Transform;
use self::graph::{Arg, Cell, Expr, Memory, Node};
pub use self::index::{Index, Slice};
use self::kernel::Engine;
use self::layout::Layout;
pub use self::layout::broadcast_shapes;
use self::op::Op;
pub use self::order::{Histogram, Side, Unique};
pub use self::random::Random;
pub use self::reduce::{Axes, keep};
use self::scalar::Input;
pub use self::scalar::{Operand, Scalar};
pub use self::types::{default_float, promote_types};
#[doc(inline)]
pub use crate::__idx as idx;
use crate::device::blame_caller;
use crate::{DType, Device, Error, Result};

/// A loop of updates to an array of up to this many elements is fused too. Beyond, a launch costs little beside its
/// work, and writing in place saves memory.
const MAX_LAZILY_ASSIGNED: usize = 1 << 16;

/// Elements of one [`DType`] on a device, with a shape.
///
/// As in NumPy, a view shares its elements with the array that it came from, and so does a clone: a write through one
/// is seen through all. [`copy`](Self::copy) makes an array of its own. No write changes the value of an expression that
/// was made before it.
///
/// An operator returns a `Result`, which can be an operand in turn: `(&a * &b + &c)?`.
#[derive(Clone)]
pub struct Array {
    cell: Arc<Cell>,
    /// Of the cell's elements.
    layout: Layout,
}

impl Array {
    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// How many elements apart neighbours are along each axis.
    pub fn strides(&self) -> &[isize] {
        &self.layout.strides
    }

    /// The number of axes.
    pub fn ndim(&self) -> usize {
        self.layout.shape.len()
    }

    /// The number of elements.
    pub fn size(&self) -> usize {
        self.layout.len()
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.cell.dtype
    }

    /// The handle that it was made with. An operation is [strict](Device::with_strict_float) if an operand's handle is.
    pub fn device(&self) -> &Device {
        &self.cell.engine.gpu
    }

    /// Whether its elements follow each other in row-major order.
    pub fn is_contiguous(&self) -> bool {
        self.layout.is_contiguous()
    }

    /// Whether both are views of one array, though perhaps of different parts.
    pub fn may_share_memory(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.cell, &other.cell)
    }

    /// Queues the work that computes and stores its elements, if they are not stored yet, and returns the same array.
    #[track_caller]
    pub fn eval(&self) -> Result<Self> {
        let _blame = blame_caller();
        self.engine().store(&self.cell.read()?)?;
        Ok(self.clone())
    }

    /// A contiguous array with the same values, which shares nothing with this one.
    #[track_caller]
    pub fn copy(&self) -> Result<Self> {
        let _blame = blame_caller();
        let node = self.cell.read()?.view(self.engine(), self.layout.clone())?;
        Self::of_lazy(self.engine(), node, self.shape())
    }

    /// Writes `value`, broadcast and converted, over the elements. It may be made of those very elements.
    ///
    /// ```
    /// # use isogpu::array::{Array, idx};
    /// # let gpu = isogpu::Device::best()?;
    /// let x = Array::from_slice(&gpu, &[1, 2, 3, 4], &[4])?;
    /// x.get(idx![..2])?.assign(0)?;
    /// x.assign(x.flip(0)? * 10)?;
    /// assert_eq!(x.to_vec::<i32>()?, [40, 30, 0, 0]);
    /// # Ok::<(), isogpu::Error>(())
    /// ```
    #[track_caller]
    pub fn assign(&self, value: impl Into<Operand>) -> Result<()> {
        let _blame = blame_caller();
        let mut value = self.assignable(Input::of(value)?, self.shape())?;
        let engine = Arc::clone(self.engine().join(value.engine())?);
        let _turn = engine.turn();
        // This also pins the cell in a recording.
        let is_stored = self.cell.read()?.is_stored();
        let may_replace = self.is_whole() && Arc::ptr_eq(&engine, self.engine());
        if may_replace
            && (self.size() <= MAX_LAZILY_ASSIGNED || !is_stored)
            && self.replace(&value)?
        {
            return Ok(());
        }
        let memory = self.cell.stored()?;
        let mut fused = engine.fuse(&[&value.node_as(self.shape())?], self.shape(), true)?;
        if fused.overlaps(&memory, &self.layout) {
            if may_replace && self.replace(&value)? {
                return self.cell.stored().map(drop);
            }
            if !value.is_whole() || value.cell.read()?.is_stored() {
                value = value.copy()?;
            }
            fused = engine.fuse(&[&value.eval()?.node_as(self.shape())?], self.shape(), true)?;
        }
        // If that was the last expression to read the old elements, they need no copy.
        drop(value);
        engine.map(fused, &self.cell.write()?, self.layout.clone())
    }

    /// Makes `value` the whole of the cell, with no launch, unless its memory has to be written. Returns whether it did.
    #[track_caller]
    fn replace(&self, value: &Self) -> Result<bool> {
        let same = Expr::Apply(Op::Cast, smallvec![Arg::Node(value.node_as(self.shape())?)]);
        let node = Node::lazy(self.engine(), self.dtype(), self.layout.shape.clone(), same)?;
        let is_urgent = node.history.lock().is_urgent;
        Ok(!is_urgent && self.cell.replace(node))
    }

    /// `value` in this array's type, if that may be written and `value` broadcasts to `shape`.
    #[track_caller]
    fn assignable(&self, value: Input, shape: &[usize]) -> Result<Self> {
        self.expect_writable()?;
        let mut value = match value {
            Input::Scalar(scalar) => Self::constant(self.engine(), &[], scalar, self.dtype())?,
            Input::Array(array) => array.converted(self.dtype())?,
        };
        self.engine().join(value.engine())?;
        while value.ndim() > shape.len() && value.shape()[0] == 1 {
            value.layout = value.layout.select(1..value.ndim());
        }
        value.layout.broadcast_to(shape)?;
        Ok(value)
    }

    fn expect_writable(&self) -> Result<()> {
        match self.layout.may_overlap() {
            true => Err(Error::invalid_argument(
                "a view that can show an element more than once, such as a broadcast, cannot be written",
            )),
            false => Ok(()),
        }
    }

    fn engine(&self) -> &Arc<Engine> {
        &self.cell.engine
    }

    /// `node` must be no other cell's.
    fn of_node(engine: &Arc<Engine>, node: Arc<Node>, shape: &[usize]) -> Self {
        Self {
            cell: Cell::new(engine, node),
            layout: Layout::contiguous(shape),
        }
    }

    fn of_memory(engine: &Arc<Engine>, dtype: DType, memory: Memory, shape: &[usize]) -> Self {
        Self::of_node(
            engine,
            Node::stored(dtype, shape.iter().product(), memory),
            shape,
        )
    }

    #[track_caller]
    fn of_expr(engine: &Arc<Engine>, dtype: DType, shape: &[usize], expr: Expr) -> Result<Self> {
        Self::of_lazy(
            engine,
            Node::lazy(engine, dtype, shape.into(), expr)?,
            shape,
        )
    }

    fn of_lazy(engine: &Arc<Engine>, node: Arc<Node>, shape: &[usize]) -> Result<Self> {
        let is_urgent = node.history.lock().is_urgent;
        if is_urgent {
            engine.store(&node)?;
        }
        Ok(Self::of_node(engine, node, shape))
    }

    fn with_layout(&self, layout: Layout) -> Self {
        Self {
            cell: Arc::clone(&self.cell),
            layout,
        }
    }

    /// Whether it shows all of its cell, in order.
    fn is_whole(&self) -> bool {
        self.size() == self.cell.len && self.is_contiguous()
    }

    /// Its present values, in row-major order.
    #[track_caller]
    fn node(&self) -> Result<Arc<Node>> {
        match self.is_whole() {
            true => self.cell.read(),
            false => self.cell.read()?.view(self.engine(), self.layout.clone()),
        }
    }

    /// As [`node`](Self::node), after broadcasting.
    #[track_caller]
    fn node_as(&self, shape: &[usize]) -> Result<Arc<Node>> {
        match self.shape() == shape {
            true => self.node(),
            false => self.with_layout(self.layout.broadcast_to(shape)?).node(),
        }
    }

    fn axis(&self, axis: isize) -> Result<usize> {
        layout::resolve_axis(axis, self.ndim())
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let device = self.device().info().id;
        write!(f, "Array({} {:?} on {device})", self.dtype(), self.shape())
    }
}

const _: () = {
    const fn is_shared_by_threads<T: Send + Sync>() {}
    is_shared_by_threads::<(Array, Operand, Index, Random, Transform)>();
};
