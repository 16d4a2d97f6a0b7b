//! The scalar IR: what CUDA's PTX is printed from, what the CPU executes, and what strict kernels reach wgpu from.
//!
//! A [`Kernel`] is one function, with every call inlined and every vector split. Its control flow is
//! structured, and its registers may be assigned more than once. On every path, whatever the
//! conditions, a register is written before it is read. An instruction reads all its operands before it writes.
//!
//! A thread is *active* at a statement if control reaches it there. Threads that part at an `If` or by
//! a `Break` are together again at the end of that `If` or `Block`, which decides who takes part in a
//! subgroup operation.

mod evaluate;
mod indices;
mod lockstep;
mod ops;
mod tidy;
mod unroll;
mod visit;

pub(crate) use ops::*;
pub(crate) use visit::walk;

/// An index into [`Kernel::registers`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Register(pub u32);

impl Register {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Names a [`Statement::Block`]. Each block has its own, below [`Kernel::labels`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Label(pub u32);

/// What a register holds. It is only bits: each instruction says how it reads them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Width {
    Bool,
    Bits32,
    Bits64,
}

impl Width {
    pub fn unsigned(self) -> Type {
        match self {
            Self::Bool => Type::Bool,
            Self::Bits32 => Type::U32,
            Self::Bits64 => Type::U64,
        }
    }
}

/// How an instruction reads its operands. WGSL's 16-bit types live in 32-bit registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Type {
    Bool,
    U32,
    I32,
    F32,
    U64,
    I64,
    F64,
}

impl Type {
    pub fn width(self) -> Width {
        match self {
            Self::Bool => Width::Bool,
            Self::U32 | Self::I32 | Self::F32 => Width::Bits32,
            Self::U64 | Self::I64 | Self::F64 => Width::Bits64,
        }
    }

    pub fn bits(self) -> u32 {
        match self.width() {
            Width::Bool => 1,
            Width::Bits32 => 32,
            Width::Bits64 => 64,
        }
    }

    /// The constant with every bit set.
    pub fn ones(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    pub fn is_signed_integer(self) -> bool {
        matches!(self, Self::I32 | Self::I64)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Operand {
    Register(Register),
    /// The value's bits, extended with zeros. A `Bool` is 0 or 1.
    Constant(u64),
}

#[derive(Clone, Debug)]
pub(crate) struct Kernel {
    pub body: Vec<Statement>,
    pub registers: Vec<Width>,
    pub labels: u32,
    pub workgroup_size: [u32; 3],
    /// See [`Operation`] for what it changes.
    pub strict_float: bool,
    /// Shared by a workgroup's threads.
    pub workgroup: Vec<Variable>,
    /// Whether workgroup memory must start as zeros. The body does not zero it.
    pub zero_workgroup: bool,
    /// Each thread has its own: the variables that are indexed at run time. The body writes before it reads.
    pub private: Vec<Variable>,
    /// Constant arrays that are indexed at run time, as little-endian bytes.
    pub tables: Vec<Vec<u8>>,
}

/// A piece of memory, aligned for everything in it.
#[derive(Clone, Debug)]
pub(crate) struct Variable {
    pub name: String,
    pub bytes: u32,
}

#[derive(Clone, Debug)]
pub(crate) enum Statement {
    /// Has no effect but on `result`, and never traps.
    Assign {
        result: Register,
        operation: Operation,
    },
    /// Reads one, two or four neighbouring scalars. One of fewer than 4 bytes is extended with zeros.
    Load {
        results: Vec<Register>,
        access: Access,
    },
    /// Writes the low bytes of one, two or four values, side by side.
    Store {
        values: Vec<Operand>,
        access: Access,
    },
    /// One relaxed atomic step, on a slot or on workgroup memory. `result` gets what was there before.
    Atomic {
        result: Option<Register>,
        op: Atomic,
        ty: Type,
        access: Access,
    },
    /// An exchange among the active threads of each subgroup. A subgroup is a run of threads in the
    /// order of their local index, and a workgroup's last one may be short.
    Subgroup { result: Register, op: Subgroup },
    /// Waits for the other threads of `scope`, and makes their earlier writes visible. `line` is as in [`Access`].
    Barrier { scope: Scope, line: u32 },
    If {
        condition: Operand,
        accept: Vec<Statement>,
        reject: Vec<Statement>,
    },
    /// Runs `body` once. WGSL's `break`, `continue` and `return` each leave a block.
    Block { label: Label, body: Vec<Statement> },
    /// Runs its body again and again. A thread leaves only by a `Break` of a block around the loop.
    Loop(Vec<Statement>),
    /// Goes on after the enclosing block with this label. It is the last statement of its list.
    Break(Label),
}

/// Whom a barrier waits for, and which of WGSL's barriers it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    /// The subgroup's active threads. It orders all memory among them.
    Subgroup,
    /// The whole workgroup. WGSL promises order only for the kinds of memory that are set.
    Workgroup { workgroup: bool, storage: bool },
    /// Nobody. The thread's accesses before it are seen before those after it, by its workgroup or the whole device.
    Memory { device: bool },
}

/// Where a load, store or atomic goes: `offset + Σ index × stride` bytes into `memory`. No memory has 4 GiB,
/// so the sum may as well wrap at 32 bits.
///
/// It is in bounds unless the kernel was built unchecked. It is aligned to its whole size, which is at
/// most 16 bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Access {
    pub memory: Memory,
    pub indices: Vec<Index>,
    pub offset: u32,
    /// The size of each scalar: 1, 2, 4 or 8. Only 8 goes with 64-bit registers, and none with `Bool`.
    pub scalar_bytes: u8,
    /// In the source, counted from 1. Zero if there is none.
    pub line: u32,
    /// Another thread may change the place at any time, so the access is made where and when it is written.
    pub is_volatile: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Index {
    /// Read as an `I32`: in `a[i + 3]` the 3 goes into the offset, and `i` may be negative.
    pub register: Register,
    pub stride: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Memory {
    /// An index into [`Program::slots`](super::Program::slots).
    Slot(usize),
    /// An index into [`Kernel::workgroup`].
    Workgroup(usize),
    /// An index into [`Kernel::private`].
    Private(usize),
    /// An index into [`Kernel::tables`].
    Table(usize),
}
