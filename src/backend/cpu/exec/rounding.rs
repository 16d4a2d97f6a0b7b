//! Arithmetic that rounds at random, to show how much a kernel magnifies rounding.
//!
//! An exact result stays. Any other goes to its farther neighbour with a chance that grows with what the nearer
//! one loses, up to a half. An even chance throughout, as in CADNA, would make a sum drift by half a ULP for
//! each term that is too small to count.

use bytemuck::Pod;
use half::f16;

use super::arithmetic::{Function, Places};
use super::isa::{self, Routine};
use super::machine::LaneBatch;
use super::mask::CHUNK;
use super::registers::chunk_of;
use crate::shader::ir::{Binary, Type};
use crate::shader::variation::scramble;

/// A result that loses this share of a ULP, or more, has an even chance.
const EVEN_CHANCE_AT: f32 = 0.125;

trait Float: Pod {
    /// `a * b + c`, rounded once.
    fn multiply_add(operands: [Self; 3], seed: u32) -> Self;
    const ONE: Self;
    const MINUS_ONE: Self;
    /// Adding it changes nothing, not even a zero's sign.
    const NOTHING: Self;
}

macro_rules! floats {
    ($($float:ty: $signed:ty),+) => {$(
        impl Float for $float {
            const ONE: Self = 1.0;
            const MINUS_ONE: Self = -1.0;
            const NOTHING: Self = -0.0;

            #[inline(always)]
            fn multiply_add([a, b, c]: [Self; 3], seed: u32) -> Self {
                let nearest = a.mul_add(b, c);
                // What the product loses, and by Knuth's two-sum what the sum does.
                let (product, sum) = (a * b, a * b + c);
                let share = sum - product;
                let lost = (sum - nearest)
                    + ((product - (sum - share)) + (c - share))
                    + a.mul_add(b, -product);

                let outwards = if (lost > 0.0) == (nearest > 0.0) { 1 } else { -1 };
                let other = Self::from_bits((nearest.to_bits() as $signed).wrapping_add(outwards) as _);
                let key = nearest.to_bits() as u32 ^ (lost as f32).to_bits().rotate_left(16);
                let draw = (scramble(seed, key) >> 8) as i32 as f32 / (1 << 23) as f32;
                let needed = (other - nearest).abs() * Self::from(draw * EVEN_CHANCE_AT);
                if (draw < 1.0) & (lost.abs() > needed) & (nearest != 0.0) { other } else { nearest }
            }
        }
    )+};
}
floats!(f32: i32, f64: i64);

const ADD: u8 = 0;
const SUBTRACT: u8 = 1;
const MULTIPLY: u8 = 2;
const FUSED: u8 = 3;

struct EachLane<T, const OP: u8>(T);

impl<T: Float, const OP: u8> EachLane<T, OP> {
    #[inline(always)]
    fn one_lane(a: T, b: T, c: T, seed: u32) -> T {
        let operands = match OP {
            ADD => [b, T::ONE, a],
            SUBTRACT => [b, T::MINUS_ONE, a],
            MULTIPLY => [a, b, T::NOTHING],
            _ => [a, b, c],
        };
        T::multiply_add(operands, seed)
    }
}

impl<T: Float, const OP: u8> Routine<LaneBatch, Places> for EachLane<T, OP> {
    #[inline(always)]
    fn run(batch: &LaneBatch, places: &Places) {
        let [a, b, c] = places.operands.map(|it| batch.registers.words::<T>(it));
        let result = batch.registers.words::<T>(places.result);
        let seed = batch.rounding_seed.unwrap_or(0);
        if places.result.is_uniform() {
            let word = Self::one_lane(a.lane(0), b.lane(0), c.lane(0), seed);
            return result.set_chunk(0, [word; CHUNK]);
        }
        for chunk in batch.chunks() {
            let (a, b, c) = (a.chunk(chunk), b.chunk(chunk), c.chunk(chunk));
            let words = chunk_of(
                #[inline(always)]
                |lane| Self::one_lane(a[lane], b[lane], c[lane], seed),
            );
            result.set_chunk(chunk, words);
        }
    }
}

fn of_type<const OP: u8>(ty: Type) -> Option<Function> {
    match ty {
        Type::F32 => Some(isa::select::<_, _, _, EachLane<f32, OP>>()),
        Type::F64 => Some(isa::select::<_, _, _, EachLane<f64, OP>>()),
        _ => None,
    }
}

/// `None` for what is not a sum, difference or product of floats.
pub(super) fn binary(op: Binary, ty: Type) -> Option<Function> {
    match op {
        Binary::Add => of_type::<ADD>(ty),
        Binary::Subtract => of_type::<SUBTRACT>(ty),
        Binary::Multiply => of_type::<MULTIPLY>(ty),
        _ => None,
    }
}

pub(super) fn fused(ty: Type) -> Option<Function> {
    of_type::<FUSED>(ty)
}

/// Some devices round to `f16` towards zero, however much that loses, so here the chance is always even.
pub(super) fn to_half() -> Function {
    Function::portable(|batch, places| {
        let value = batch.registers.words::<f32>(places.operands[0]);
        let result = batch.registers.words::<u32>(places.result);
        let narrow = |value: f32| {
            let nearest = f16::from_f32(value);
            let lost = value.abs() - nearest.to_f32().abs();
            let heads = scramble(batch.rounding_seed.unwrap_or(0), value.to_bits()) & 1 == 0;
            let moves = heads && lost != 0.0 && nearest.to_f32().abs() < f16::MAX.to_f32();
            let step = if moves { lost.signum() as i16 } else { 0 };
            u32::from(nearest.to_bits().wrapping_add_signed(step))
        };
        if places.result.is_uniform() {
            return result.set_chunk(0, [narrow(value.lane(0)); CHUNK]);
        }
        for chunk in batch.chunks() {
            result.set_chunk(chunk, value.chunk(chunk).map(narrow));
        }
    })
}

/// As [`arithmetic::scalar`](super::arithmetic::scalar), but at random if there is a seed.
#[inline]
pub(super) fn scalar(op: Binary, ty: Type, a: u64, b: u64, seed: Option<u32>) -> u64 {
    fn apply<T: Float>(op: Binary, a: T, b: T, seed: u32) -> T {
        match op {
            Binary::Add => EachLane::<T, ADD>::one_lane(a, b, b, seed),
            _ => EachLane::<T, MULTIPLY>::one_lane(a, b, b, seed),
        }
    }
    match (seed, op, ty) {
        (Some(seed), Binary::Add | Binary::Multiply, Type::F32) => {
            let [a, b] = [a, b].map(|it| f32::from_bits(it as u32));
            apply(op, a, b, seed).to_bits().into()
        }
        (Some(seed), Binary::Add | Binary::Multiply, Type::F64) => {
            apply(op, f64::from_bits(a), f64::from_bits(b), seed).to_bits()
        }
        _ => super::arithmetic::scalar(op, ty, a, b),
    }
}
