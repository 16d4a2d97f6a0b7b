//! Proves that an operation meets no subnormal, from as few tests of its operands as it can.
//!
//! Testing a result would not do, since a flushed one looks like any other zero. But a float that is not small is a
//! multiple of a power of two that is not small, and so is every sum of such floats, however they cancel.

use super::super::operation::Arithmetic;
use crate::shader::ir::Type;

/// Beyond every exponent, and safe to add to.
const FAR: i32 = 1 << 20;

/// What is known of a float that is finite and not zero, as exponents of two.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    /// Its size is at least this.
    pub floor: i32,
    /// It is a multiple of this.
    grain: i32,
    is_constant: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Format {
    /// The exponent of the least normal number.
    pub least: i32,
    /// The digits after the point.
    pub fraction: i32,
}

impl Format {
    pub fn of(ty: Type) -> Self {
        let (least, fraction) = if ty == Type::F32 {
            (-126, 23)
        } else {
            (-1022, 52)
        };
        Self { least, fraction }
    }

    /// The floor to test for, so that `operand` is known to have `grain`, or its floor if it has.
    fn floor_for(self, operand: Bounds, grain: i32) -> i32 {
        match grain.max(self.least) {
            grain if operand.grain >= grain => operand.floor,
            grain => grain + self.fraction,
        }
    }

    /// The floor that each operand needs.
    pub fn demands(self, op: Arithmetic, operands: &[Bounds]) -> Vec<i32> {
        let least = self.least;
        match (op, operands) {
            (Arithmetic::Multiply, &[a, b]) => {
                // Where it can, the product is kept large enough to go into a sum with no test.
                let ample = least + self.fraction;
                let beside = |other: Bounds| match other.floor {
                    floor if floor >= ample / 2 => ample - floor,
                    floor if other.is_constant => least - floor,
                    _ => ample / 2,
                };
                let first = beside(b).max(least);
                vec![first, beside(self.raised(a, first)).max(least)]
            }
            (Arithmetic::MultiplyAdd, &[a, b, c]) => {
                let beside = |other: Bounds| match other.grain {
                    grain if grain >= least / 2 || other.is_constant => least - grain,
                    _ => least / 2,
                };
                let first = self.floor_for(a, beside(b));
                let second = self.floor_for(b, least - self.raised(a, first).grain);
                vec![first, second, self.floor_for(c, least)]
            }
            (Arithmetic::Add | Arithmetic::Subtract, &[a, b]) => {
                let beside = |own: Bounds, other: Bounds| match (
                    self.is_epsilon(own),
                    self.is_epsilon(other),
                ) {
                    (true, false) => least,
                    // It is then too large to cancel the other.
                    (false, true) => least + self.fraction + 2,
                    _ => self.floor_for(own, least),
                };
                vec![beside(a, b), beside(b, a)]
            }
            // These test their own operands.
            _ => vec![-FAR; operands.len()],
        }
    }

    /// Whether it is a tiny constant, such as is added to keep a divisor from zero.
    fn is_epsilon(self, operand: Bounds) -> bool {
        operand.is_constant && operand.grain < self.least
    }

    /// After a test for `floor`.
    pub fn raised(self, known: Bounds, floor: i32) -> Bounds {
        Bounds {
            floor: known.floor.max(floor),
            grain: known.grain.max(floor - self.fraction),
            ..known
        }
    }

    /// Of the result, once the operands have met their demands.
    pub fn result(self, op: Arithmetic, operands: &[Bounds]) -> Bounds {
        // What `is_moderate` in shaders/strict/fast.wgsl ensures.
        let moderate = self.least + 2 * self.fraction + 2;
        let (floor, grain) = match (op, operands) {
            (Arithmetic::Multiply, [a, b]) => (a.floor + b.floor, a.grain + b.grain),
            (Arithmetic::MultiplyAdd, [a, b, c]) => (-FAR, c.grain.min(a.grain + b.grain)),
            (Arithmetic::Add | Arithmetic::Subtract, [a, b]) => (-FAR, a.grain.min(b.grain)),
            (Arithmetic::Sqrt, _) => (moderate / 2, -FAR),
            _ => (moderate - 1, -FAR),
        };
        let [floor, grain] = [floor.max(grain), grain].map(|it| it.clamp(-FAR, FAR));
        self.raised(
            Bounds {
                floor,
                grain,
                is_constant: false,
            },
            floor,
        )
    }
}

impl Bounds {
    pub const UNKNOWN: Self = Self {
        floor: -FAR,
        grain: -FAR,
        is_constant: false,
    };

    pub fn of_constant(ty: Type, bits: u64) -> Self {
        let (value, is_constant) = (ty.float(bits), true);
        if value == 0.0 || !value.is_finite() {
            return Self {
                floor: FAR,
                grain: FAR,
                is_constant,
            };
        }
        let (floor, format) = (libm::ilogb(value), Format::of(ty));
        let zeros = (bits.trailing_zeros() as i32).min(format.fraction);
        let grain = floor.max(format.least) - format.fraction + zeros;
        Self {
            floor,
            grain,
            is_constant,
        }
    }
}
