//! Seeded random numbers.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};
use std::ops::RangeInclusive;

use super::kernel::Engine;
use super::op::Op;
use super::{Array, Scalar, types};
use crate::device::blame_caller;
use crate::{DType, Device, Error, Result};

/// A source of random arrays. The same seed and calls give the same bits on every device, and in every release.
///
/// Element `i` of draw `d` comes from Threefry-2x32-20 of the counter `(i, d)`, with the seed as its key. It is not for
/// cryptography. A [`Sequence`](crate::Sequence) repeats the draw that was recorded.
///
/// ```
/// # use isogpu::{DType, array::Random};
/// # let gpu = isogpu::Device::best()?;
/// let mut random = Random::new(&gpu, 42);
/// let dice = random.integers(1..=6, &[1000], DType::U8)?;
/// assert_eq!(dice.unique()?.to_vec::<u8>()?, [1, 2, 3, 4, 5, 6]);
/// # Ok::<(), isogpu::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Random {
    gpu: Device,
    seed: u64,
    draws: u64,
}

impl Random {
    /// A source that starts from `seed`.
    pub fn new(gpu: &Device, seed: u64) -> Self {
        Self {
            gpu: gpu.clone(),
            seed,
            draws: 0,
        }
    }

    /// Floats from 0 up to but without 1. They are lazy, so they take no memory in an expression.
    #[track_caller]
    pub fn uniform(&mut self, shape: &[usize], dtype: DType) -> Result<Array> {
        let _blame = blame_caller();
        Engine::for_array(&self.gpu, shape, dtype)?;
        match dtype.is_integer() || dtype.is_complex() {
            true => Err(types::refuse("uniform", dtype)),
            false => fraction(&self.bits(&self.gpu.clone(), shape)?, dtype),
        }
    }

    /// Normal floats or complex numbers, with mean 0 and variance 1. They are computed at once, in strict mode.
    #[track_caller]
    pub fn normal(&mut self, shape: &[usize], dtype: DType) -> Result<Array> {
        let _blame = blame_caller();
        let engine = Engine::for_array(&self.gpu, shape, dtype)?;
        if dtype.is_integer() {
            return Err(types::refuse("normal", dtype));
        }
        // Box and Muller's method. The half keeps the logarithm finite, and all 64 bits reach the far tails.
        let (strict, work) = (
            self.gpu.with_strict_float(true),
            types::widened(dtype.real()),
        );
        let share = self
            .bits(&strict, shape)?
            .converted(work)?
            .add(0.5)?
            .multiply(0.5f64.powi(64))?;
        let radius = share.log()?.multiply(-2)?.sqrt()?;
        let angle = fraction(&self.bits(&strict, shape)?, work)?.multiply(TAU)?;
        let normal = match dtype.is_complex() {
            true => {
                let radius = radius.multiply(FRAC_1_SQRT_2)?;
                radius
                    .multiply(angle.cos())?
                    .complex(radius.multiply(angle.sin()))?
            }
            false => radius.multiply(angle.cos())?,
        };
        normal.converted(dtype)?.moved_to(&engine)
    }

    /// Integers that are all equally likely, to within 2^-32 of their chance. `dtype` must hold both ends of `range`.
    #[track_caller]
    pub fn integers(
        &mut self,
        range: RangeInclusive<i128>,
        shape: &[usize],
        dtype: DType,
    ) -> Result<Array> {
        let _blame = blame_caller();
        let (gpu, (low, high)) = (self.gpu.clone(), range.into_inner());
        Engine::for_array(&gpu, shape, dtype)?;
        if !dtype.is_integer() {
            return Err(types::refuse("integers", dtype));
        }
        if low > high
            || [low, high]
                .iter()
                .any(|end| !types::range(dtype).contains(end))
        {
            let message = format!("there are no integers of {dtype} from {low} to {high}");
            return Err(Error::invalid_argument(message));
        }
        let bits = self.bits(&gpu, shape)?;
        let Ok(count) = u64::try_from(high - low + 1) else {
            return bits.converted(dtype);
        };
        let scaled = |bits: &Array| {
            bits.apply(
                Op::MultiplyHigh,
                &bits.and(count)?,
                &[DType::U64; 2],
                DType::U64,
            )
        };
        let mut drawn = scaled(&bits)?;
        if count > 1 << 32 {
            // 64 more bits below the first may carry into the result.
            let rest = bits.multiply(count)?;
            drawn = drawn.add(rest.add(scaled(&self.bits(&gpu, shape)?))?.less(rest))?;
        }
        drawn.add(low as u64)?.converted(dtype)
    }

    /// The `i64` numbers below `len`, in a random order.
    #[track_caller]
    pub fn permutation(&mut self, len: usize) -> Result<Array> {
        self.integers(0..=u64::MAX.into(), &[len], DType::U64)?
            .argsort(0)
    }

    /// The next draw, as `u64`.
    fn bits(&mut self, gpu: &Device, shape: &[usize]) -> Result<Array> {
        let numbers = Array::counting(&Engine::of(gpu), shape)?;
        let counters = numbers.apply(
            Op::Pair,
            &numbers.and(self.draws as u32)?,
            &[DType::U32; 2],
            DType::U64,
        )?;
        // After 2^32 draws, the key moves on by the golden ratio.
        let key = self.seed ^ (self.draws >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        self.draws += 1;
        counters.apply(
            Op::Threefry,
            &counters.and(Scalar::from(key))?,
            &[DType::U64; 2],
            DType::U64,
        )
    }
}

/// The first of `bits`, as many as `dtype` has digits, after the point. Every step is exact.
fn fraction(bits: &Array, dtype: DType) -> Result<Array> {
    let (digits, whole) = match dtype {
        DType::F16 => (11, DType::U32),
        DType::F32 => (24, DType::U32),
        _ => (53, DType::U64),
    };
    let first = bits.bitwise_right_shift(64 - digits)?.converted(whole)?;
    first.converted(dtype)?.multiply(0.5f64.powi(digits))
}
