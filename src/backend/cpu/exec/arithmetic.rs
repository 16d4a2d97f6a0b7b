//! The instructions that compute a value in each lane.
//!
//! They also run on inactive lanes, whose operands are anything at all, so none can panic.

use std::hint::black_box;
use std::ops::{BitAnd, BitXor};

use bytemuck::Pod;
use half::f16;

use super::isa::{self, Compiled, Routine};
use super::machine::LaneBatch;
use super::mask::CHUNK;
use super::registers::{RegisterPlace, chunk_of};
use crate::shader::ir::{Binary, Compare, Operand, Operation, Type, Unary};

#[derive(Clone, Copy)]
pub(super) struct Places {
    pub result: RegisterPlace,
    pub operands: [RegisterPlace; 3],
}

impl Places {
    pub fn new(result: RegisterPlace, given: &[RegisterPlace]) -> Self {
        let mut operands = [result; 3];
        operands[..given.len()].copy_from_slice(given);
        Self { result, operands }
    }
}

pub(super) type Function = Compiled<LaneBatch, Places>;

/// The [`Function`] that applies a closure to each lane.
macro_rules! lanewise {
    (|$($name:ident: $type:ty),+| -> $result:ty $body:block) => {{
        #[inline(always)]
        fn one_lane($($name: $type),+) -> $result $body

        struct EachLane;
        impl Routine<LaneBatch, Places> for EachLane {
            #[inline(always)]
            fn run(batch: &LaneBatch, places: &Places) {
                let [$($name),+, ..] = places.operands;
                $(let $name = batch.registers.words::<$type>($name);)+
                let result = batch.registers.words::<$result>(places.result);
                if places.result.is_uniform() {
                    return result.set_chunk(0, [one_lane($($name.lane(0)),+); CHUNK]);
                }
                for chunk in batch.chunks() {
                    $(let $name = $name.chunk(chunk);)+
                    let words = chunk_of(#[inline(always)] |lane| one_lane($($name[lane]),+));
                    result.set_chunk(chunk, words);
                }
            }
        }
        isa::select::<_, _, _, EachLane>()
    }};
}

pub(super) use lanewise;

/// Matches `$type` against the [`Type`]s on the left, with `$alias` standing for the Rust type on the
/// right. Returns `None` for any other.
macro_rules! by_type {
    ($type:expr, $alias:ident in [$($($variant:ident)|+ => $rust:ty),+], $function:expr) => {
        match $type {
            $($(Type::$variant)|+ => {
                type $alias = $rust;
                $function
            })+
            _ => return None,
        }
    };
}

macro_rules! floats {
    ($type:expr, $alias:ident, $function:expr) => {
        by_type!($type, $alias in [F32 => f32, F64 => f64], $function)
    };
}

/// For what is the same whatever the sign.
macro_rules! bits {
    ($type:expr, $alias:ident, $function:expr) => {
        by_type!($type, $alias in [Bool | U32 | I32 => u32, U64 | I64 => u64], $function)
    };
}

macro_rules! integers {
    ($type:expr, $alias:ident, $function:expr) => {
        by_type!($type, $alias in [U32 => u32, I32 => i32, U64 => u64, I64 => i64], $function)
    };
}

macro_rules! numbers {
    ($type:expr, $alias:ident, $function:expr) => {
        by_type!(
            $type,
            $alias in [U32 => u32, I32 => i32, U64 => u64, I64 => i64, F32 => f32, F64 => f64],
            $function
        )
    };
}

/// `Min` and `Max` of floats, as the IR has them.
trait Extremes {
    fn least(self, other: Self) -> Self;
    fn greatest(self, other: Self) -> Self;
}

macro_rules! extremes {
    ($($float:ty),+) => {$(
        impl Extremes for $float {
            #[inline(always)]
            fn least(self, other: Self) -> Self {
                let tied = Self::from_bits(self.to_bits() | other.to_bits());
                let least = if (self < other) | other.is_nan() { self } else { other };
                if self == other { tied } else { least }
            }

            #[inline(always)]
            fn greatest(self, other: Self) -> Self {
                -(-self).least(-other)
            }
        }
    )+};
}
extremes!(f32, f64);

#[inline(always)]
fn truth(holds: bool) -> u32 {
    u32::from(holds).wrapping_neg()
}

/// Divides 32-bit integers. Doubles do it exactly, and unlike integers they have vector instructions.
#[inline(always)]
fn quotient(dividend: f64, divisor: f64) -> u32 {
    const MOVES_UNITS_TO_LOWEST_BIT: f64 = (3u64 << 51) as f64;
    ((dividend / divisor).trunc() + MOVES_UNITS_TO_LOWEST_BIT).to_bits() as u32
}

/// `2^x`, to just over half a ULP. It has no table and no branch, so it has vector instructions.
#[inline(always)]
fn exp2(x: f32) -> f32 {
    /// Adding this rounds to a whole number, and leaves its biased exponent in the low bits.
    const ROUNDER: f64 = ((3u64 << 51) + 1023) as f64;
    let x = f64::from(x.clamp(-200.0, 200.0));
    let rounded = x + ROUNDER;
    let rest = (x - (rounded - ROUNDER)) * std::f64::consts::LN_2;
    // Taylor's series by pairs of terms, which do not wait for each other.
    let (square, pair) = (rest * rest, |low: f64, high: f64| {
        1.0 / low + rest * (1.0 / high)
    });
    let tail = pair(24.0, 120.0) + square * (pair(720.0, 5040.0) + square * (1.0 / 40320.0));
    let sum = pair(1.0, 1.0) + square * pair(2.0, 6.0) + square * square * tail;
    (sum * f64::from_bits(rounded.to_bits() << 52)) as f32
}

/// `op` on one pair of values, as bits, for the instructions that take lanes in turn.
#[inline]
pub(super) fn scalar(op: Binary, ty: Type, a: u64, b: u64) -> u64 {
    if op == Binary::Add && !ty.is_float() {
        return a.wrapping_add(b) & ty.ones();
    }
    let operation = Operation::Binary(op, ty, Operand::Constant(a), Operand::Constant(b));
    operation.evaluate().unwrap_or(a)
}

pub(super) fn copy(wide: bool) -> Function {
    match wide {
        false => lanewise!(|a: u32| -> u32 { a }),
        true => lanewise!(|a: u64| -> u64 { a }),
    }
}

pub(super) fn select(wide: bool) -> Function {
    match wide {
        false => lanewise!(|mask: u32, yes: u32, no: u32| -> u32 { yes & mask | no & !mask }),
        true => lanewise!(|mask: i32, yes: i64, no: i64| -> i64 {
            yes & i64::from(mask) | no & !i64::from(mask)
        }),
    }
}

pub(super) fn unary(op: Unary, ty: Type) -> Option<Function> {
    Some(match op {
        Unary::Not => bits!(ty, T, lanewise!(|a: T| -> T { !a })),
        Unary::Negate => floats!(ty, T, lanewise!(|a: T| -> T { -a })),
        Unary::Abs => floats!(ty, T, lanewise!(|a: T| -> T { a.abs() })),
        Unary::Floor => floats!(ty, T, lanewise!(|a: T| -> T { a.floor() })),
        Unary::Ceil => floats!(ty, T, lanewise!(|a: T| -> T { a.ceil() })),
        Unary::Trunc => floats!(ty, T, lanewise!(|a: T| -> T { a.trunc() })),
        Unary::Round => floats!(ty, T, lanewise!(|a: T| -> T { a.round_ties_even() })),
        Unary::Sqrt => floats!(ty, T, lanewise!(|a: T| -> T { a.sqrt() })),
        Unary::InverseSqrt => lanewise!(|a: f32| -> f32 { 1.0 / a.sqrt() }),
        Unary::Exp2 => lanewise!(|a: f32| -> f32 { exp2(a) }),
        Unary::Log2 => lanewise!(|a: f32| -> f32 { libm::log2f(a) }),
        Unary::Approximate { function, flushes } => {
            super::approximate::function(function, ty, flushes)?
        }
        Unary::CountOnes => lanewise!(|a: u32| -> u32 { a.count_ones() }),
        Unary::LeadingZeros => lanewise!(|a: u32| -> u32 { a.leading_zeros() }),
        Unary::ReverseBits => lanewise!(|a: u32| -> u32 { a.reverse_bits() }),
        Unary::ToHalf => lanewise!(|a: f32| -> u32 {
            match a.is_nan() {
                true => 0x7fff,
                false => f16::from_f32(a).to_bits().into(),
            }
        }),
        Unary::FromHalf => lanewise!(|a: u32| -> f32 { f16::from_bits(a as u16).to_f32() }),
    })
}

pub(super) fn binary(op: Binary, ty: Type) -> Option<Function> {
    match ty.is_float() {
        true => float_binary(op, ty),
        false => integer_binary(op, ty),
    }
}

fn float_binary(op: Binary, ty: Type) -> Option<Function> {
    Some(match op {
        Binary::Add => floats!(ty, T, lanewise!(|a: T, b: T| -> T { a + b })),
        Binary::Subtract => floats!(ty, T, lanewise!(|a: T, b: T| -> T { a - b })),
        Binary::Multiply => floats!(ty, T, lanewise!(|a: T, b: T| -> T { a * b })),
        Binary::Divide => floats!(ty, T, lanewise!(|a: T, b: T| -> T { a / b })),
        Binary::Min => floats!(ty, T, lanewise!(|a: T, b: T| -> T { a.least(b) })),
        Binary::Max => floats!(ty, T, lanewise!(|a: T, b: T| -> T { a.greatest(b) })),
        _ => return None,
    })
}

fn integer_binary(op: Binary, ty: Type) -> Option<Function> {
    let narrow = matches!(ty, Type::U32 | Type::I32);
    Some(match op {
        Binary::Add => bits!(ty, T, lanewise!(|a: T, b: T| -> T { a.wrapping_add(b) })),
        Binary::Subtract => bits!(ty, T, lanewise!(|a: T, b: T| -> T { a.wrapping_sub(b) })),
        Binary::Multiply => bits!(ty, T, lanewise!(|a: T, b: T| -> T { a.wrapping_mul(b) })),
        Binary::MultiplyHigh => {
            lanewise!(|a: u32, b: u32| -> u32 { ((u64::from(a) * u64::from(b)) >> 32) as u32 })
        }
        Binary::Divide if narrow => by_type!(ty, T in [U32 => u32, I32 => i32],
            lanewise!(|a: T, b: T| -> u32 { quotient(a.into(), b.into()) })),
        Binary::Remainder if narrow => by_type!(ty, T in [U32 => u32, I32 => i32],
        lanewise!(|a: T, b: T| -> T {
            a.wrapping_sub(b.wrapping_mul(quotient(a.into(), b.into()) as T))
        })),
        Binary::Divide => by_type!(ty, T in [U64 => u64, I64 => i64],
            lanewise!(|a: T, b: T| -> T { a.checked_div(b).unwrap_or(a) })),
        Binary::Remainder => by_type!(ty, T in [U64 => u64, I64 => i64],
            lanewise!(|a: T, b: T| -> T { a.checked_rem(b).unwrap_or(0) })),
        Binary::Min => integers!(ty, T, lanewise!(|a: T, b: T| -> T { a.min(b) })),
        Binary::Max => integers!(ty, T, lanewise!(|a: T, b: T| -> T { a.max(b) })),
        Binary::And => bits!(ty, T, lanewise!(|a: T, b: T| -> T { a & b })),
        Binary::Or => bits!(ty, T, lanewise!(|a: T, b: T| -> T { a | b })),
        Binary::Xor => bits!(ty, T, lanewise!(|a: T, b: T| -> T { a ^ b })),
        Binary::ShiftLeft => bits!(ty, T, lanewise!(|a: T, b: u32| -> T { a.wrapping_shl(b) })),
        Binary::ShiftRight => {
            integers!(ty, T, lanewise!(|a: T, b: u32| -> T { a.wrapping_shr(b) }))
        }
    })
}

pub(super) fn compare(op: Compare, ty: Type) -> Option<Function> {
    Some(match op {
        Compare::Equal => numbers!(ty, T, lanewise!(|a: T, b: T| -> u32 { truth(a == b) })),
        Compare::NotEqual => numbers!(ty, T, lanewise!(|a: T, b: T| -> u32 { truth(a != b) })),
        Compare::Less => numbers!(ty, T, lanewise!(|a: T, b: T| -> u32 { truth(a < b) })),
        Compare::LessEqual => numbers!(ty, T, lanewise!(|a: T, b: T| -> u32 { truth(a <= b) })),
    })
}

pub(super) fn multiply_add(fused: bool, ty: Type) -> Option<Function> {
    Some(match fused {
        true => floats!(
            ty,
            T,
            lanewise!(|a: T, b: T, c: T| -> T { a.mul_add(b, c) })
        ),
        false => floats!(ty, T, lanewise!(|a: T, b: T, c: T| -> T { a * b + c })),
    })
}

pub(super) fn convert(from: Type, to: Type) -> Option<Function> {
    // As `as`, which would convert one lane at a time.
    macro_rules! saturating {
        ($whole:ty) => {
            lanewise!(|a: f32| -> $whole {
                let (least, beyond) = (<$whole>::MIN as f32, <$whole>::MAX as f32);
                let inside = if (a > least) & (a < beyond) { a } else { 0.0 };
                let high = if a >= beyond { <$whole>::MAX } else { 0 };
                let low = if a <= least { <$whole>::MIN } else { 0 };
                // SAFETY: it is zero, or strictly between the least value and the one after the greatest.
                high | low | unsafe { inside.to_int_unchecked::<$whole>() }
            })
        };
    }
    Some(match (from, to) {
        (Type::F32, Type::I32) => saturating!(i32),
        (Type::F32, Type::U32) => saturating!(u32),
        _ => numbers!(from, A, numbers!(to, B, lanewise!(|a: A| -> B { a as B }))),
    })
}

/// Gives every NaN the bits that strict mode prescribes.
pub(super) fn settle_nan(ty: Type) -> Option<Function> {
    Some(floats!(
        ty,
        T,
        lanewise!(|a: T| -> T { if a.is_nan() { T::from_bits(!0 >> 1) } else { a } })
    ))
}

/// Makes a subnormal `F32` a zero of the same sign.
pub(super) fn flush() -> Function {
    lanewise!(|a: u32| -> u32 { if a & 0x7f80_0000 == 0 { a & 1 << 31 } else { a } })
}

/// `base + index * stride`, of an address.
pub(super) fn offset() -> Function {
    lanewise!(|base: u32, index: u32, stride: u32| -> u32 {
        base.wrapping_add(index.wrapping_mul(stride))
    })
}

/// Copies the active lanes of the first operand, and leaves the result's other lanes as they are.
pub(super) fn merge(wide: bool) -> Function {
    struct Merge<T>(T);
    impl<T: Pod + From<i32> + BitAnd<Output = T> + BitXor<Output = T>> Routine<LaneBatch, Places>
        for Merge<T>
    {
        #[inline(always)]
        fn run(batch: &LaneBatch, places: &Places) {
            let from = batch.registers.words::<T>(places.operands[0]);
            let to = batch.registers.words::<T>(places.result);
            for chunk in batch.chunks() {
                let active = u32::from(batch.active.chunk(chunk));
                // Hidden from the optimiser, which would use masked stores. AMD's are very slow.
                let takes = black_box(chunk_of(|lane| truth(active & 1 << lane != 0) as i32));
                let (new, old) = (from.chunk(chunk), to.chunk(chunk));
                let merged =
                    chunk_of(|lane| old[lane] ^ (old[lane] ^ new[lane]) & takes[lane].into());
                to.set_chunk(chunk, merged);
            }
        }
    }
    match wide {
        false => isa::select::<_, _, _, Merge<i32>>(),
        true => isa::select::<_, _, _, Merge<i64>>(),
    }
}
