//! The IR's operations, and what each one means.

use super::{Operand, Type};

/// A value computed from operands. Integers wrap. Floats follow IEEE 754, round to nearest even, and keep
/// subnormals.
///
/// In a strict kernel, every NaN that is computed has all bits set but the sign (`0x7fff_ffff`; `0x7fff`
/// from `ToHalf`). `Copy`, `Select`, `Negate` and `Abs` compute none: they only move bits. In other
/// kernels any NaN will do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operation {
    Copy(Operand),
    Input(Input),
    Unary(Unary, Type, Operand),
    Binary(Binary, Type, Operand, Operand),
    /// Gives a `Bool`, of any type but `Bool`. With a NaN, only `NotEqual` holds.
    Compare(Compare, Type, Operand, Operand),
    /// `a * b + c`, of floats.
    MultiplyAdd(Fusion, Type, [Operand; 3]),
    /// Of any width.
    Select {
        condition: Operand,
        accept: Operand,
        reject: Operand,
    },
    /// Rust's `as`, between two different types, neither of them `Bool`.
    Convert {
        from: Type,
        to: Type,
        value: Operand,
    },
}

/// A `U32` that the launch decides. An axis is 0, 1 or 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Input {
    LocalId(u8),
    WorkgroupId(u8),
    Workgroups(u8),
    SubgroupSize,
    /// The subgroup's place in its workgroup.
    SubgroupId,
    /// The thread's place in its subgroup.
    Lane,
    /// What `arrayLength` returns for this slot.
    Length(usize),
}

/// The result has the operand's type, unless it says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Unary {
    /// Of a `Bool`, `U32` or `U64`.
    Not,
    /// Flips a float's sign bit.
    Negate,
    /// Clears a float's sign bit.
    Abs,
    Floor,
    Ceil,
    Trunc,
    /// Ties go to even.
    Round,
    Sqrt,
    /// Of an `F32`, to 2 ulp. A subnormal may count as zero. Never in a strict kernel.
    InverseSqrt,
    /// Of an `F32`, to 2 ulp. Never in a strict kernel.
    Exp2,
    /// Of an `F32`, to 2 ulp or 2^-22. Never in a strict kernel.
    Log2,
    /// Of a `U32`.
    CountOnes,
    /// Of a `U32`. Zero has 32.
    LeadingZeros,
    /// Of a `U32`.
    ReverseBits,
    /// From an `F32` to the bits of the nearest `f16`, in a `U32`.
    ToHalf,
    /// From the `f16` in the low bits of a `U32` to an `F32`.
    FromHalf,
    /// PTX's `.approx`: of an `F32` or, for the two inverses, an `F64`. Never in a strict kernel. One that `flushes`
    /// takes a subnormal operand or result for zero, and any other may.
    Approximate {
        function: Approximation,
        flushes: bool,
    },
}

/// Each is as near as PTX promises, which is mostly 2 ulp. `Sin` and `Cos` are within 2^-20, from -100π to 100π.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Approximation {
    Reciprocal,
    Sqrt,
    InverseSqrt,
    Exp2,
    Log2,
    Sin,
    Cos,
}

/// The result has the operands' type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Binary {
    Add,
    Subtract,
    Multiply,
    /// The upper half of the product of two `U32`.
    MultiplyHigh,
    /// Integers round towards zero. An active thread never divides one by 0, nor the least by -1.
    Divide,
    /// Of integers, with the sign of the first. The operands are as for `Divide`.
    Remainder,
    /// Of floats: -0 is below +0, and a NaN gives way to the other operand.
    Min,
    Max,
    /// Of integers or `Bool`s, as are `Or` and `Xor`.
    And,
    Or,
    Xor,
    /// The count is a `U32` below the type's width.
    ShiftLeft,
    /// Copies the sign of a signed type. The count is as for `ShiftLeft`.
    ShiftRight,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Compare {
    Equal,
    NotEqual,
    Less,
    LessEqual,
}

/// Why a product and a sum are one operation. CUDA rounds all three kinds once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Fusion {
    /// The source says `a * b + c`, so it may be rounded twice. Never in a strict kernel.
    Allowed,
    /// The source says `fma`. It is rounded once, except to imitate a device that does not.
    Asked,
    /// A maths function's accuracy rests on one rounding.
    Needed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Atomic {
    Load,
    /// Has no result.
    Store(Operand),
    Exchange(Operand),
    /// Stores `value` if the bits there equal `expected`. It never fails spuriously.
    CompareExchange {
        expected: Operand,
        value: Operand,
    },
    /// `Add`, `Min`, `Max`, `And`, `Or` or `Xor`. A float has only `Add`, which may flush subnormals.
    Update(Binary, Operand),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Subgroup {
    /// A `U32` whose bit `i` is set if lane `32 * word + i` is active and its `Bool` holds.
    Ballot { condition: Operand, word: u8 },
    /// The 32 or 64 bits of `value` in another lane. The lane's number is taken modulo the subgroup's
    /// size. The result is unspecified if that lane is not active.
    Shuffle { value: Operand, lane: Lane },
    /// Combines numbers with `Add`, `Multiply`, `Min`, `Max`, `And`, `Or` or `Xor`.
    ///
    /// The order, which matters to floats: number the active lanes from 0. For `d` = 1, 2, 4 and so on,
    /// each `v[i]` with `i >= d` becomes `v[i - d] op v[i]`, all at once. That is the inclusive scan.
    Combine {
        op: Binary,
        ty: Type,
        value: Operand,
        span: Span,
    },
}

/// Which lane a shuffle reads. Each operand is a `U32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lane {
    /// The lowest that is active.
    First,
    At(Operand),
    /// The thread's own, xor this.
    Xor(Operand),
    /// The thread's own, minus this. Below 0 the thread reads its own.
    Up(Operand),
    /// The thread's own, plus this. Past the last the thread reads its own.
    Down(Operand),
}

/// Which lanes a thread's result combines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Span {
    /// The last active lane's inclusive result.
    All,
    Inclusive,
    /// The inclusive result of the active lane before. The first gets 0 for `Add` and 1 for `Multiply`,
    /// which are the only two that are scanned.
    Exclusive,
}
