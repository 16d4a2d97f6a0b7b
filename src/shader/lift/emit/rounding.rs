//! The rounding modes that the IR lacks.
//!
//! Each result is first rounded to nearest. An error-free transformation then gives the *excess* of the exact result
//! over that one, of which only the sign matters, and the result moves to its neighbour if the mode asks. A NaN is no excess.

use super::compare::is_nan;
use super::values::resize;
use crate::shader::ir::{Type, Unary};
use crate::shader::lift::syntax::{Kind, Scalar};
use crate::shader::lower::Number;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rounding {
    Nearest,
    Zero,
    Down,
    Up,
    /// To the neighbour whose last bit is set, after which rounding to a narrower type is as good as rounding once.
    Odd,
}

impl Rounding {
    pub fn parse(modifier: &str) -> Option<Self> {
        Some(match modifier {
            "rn" => Self::Nearest,
            "rz" => Self::Zero,
            "rm" => Self::Down,
            "rp" => Self::Up,
            _ => return None,
        })
    }

    /// Moves a float of `bits` bits, which was rounded to nearest.
    fn correct<'a>(
        self,
        nearest: Number<'a>,
        bits: u32,
        excess: impl FnOnce() -> Number<'a>,
    ) -> Number<'a> {
        if self == Self::Nearest {
            return nearest;
        }
        let (own, excess) = (nearest.bits(), excess());
        let (is_negative, is_above, is_below) = (
            (own >> i64::from(bits - 1)).differs(0),
            excess.above(0),
            excess.below(0),
        );
        let is_smaller = is_negative.select(is_above, is_below);
        let moves = match self {
            Self::Zero => is_smaller,
            Self::Down => is_below,
            Self::Up => is_above,
            _ => (is_above | is_below) & (own & 1).equals(0),
        };
        moves
            .select(own + is_smaller.select(own.like(-1), 1), own)
            .read_as(nearest.ty)
    }

    fn apply<'a>(self, nearest: Number<'a>, excess: impl FnOnce() -> Number<'a>) -> Number<'a> {
        self.correct(nearest, nearest.ty.bits(), excess)
    }

    pub fn add<'a>(self, a: Number<'a>, b: Number<'a>) -> Number<'a> {
        // Rounding down, what cancels is -0.
        if self == Self::Down {
            return -Self::Up.add(-a, -b);
        }
        let sum = a + b;
        self.apply(sum, || {
            let is_ordered = a.abs().at_least(b.abs());
            is_ordered.select(b, a) - (sum - is_ordered.select(a, b))
        })
    }

    pub fn multiply<'a>(self, a: Number<'a>, b: Number<'a>) -> Number<'a> {
        let product = a * b;
        self.apply(product, || match a.ty {
            Type::F32 => wide(a) * wide(b) - wide(product),
            _ => {
                let scale = product.abs().below(TINY).select(a.like(power(600)), 1.0);
                let [small, large] = by_size(a, b);
                product.equals(0).select(
                    sign_of_product(a, b),
                    (small * scale).fused(large, -(product * scale)),
                )
            }
        })
    }

    pub fn fused<'a>(self, a: Number<'a>, b: Number<'a>, c: Number<'a>) -> Number<'a> {
        if self == Self::Down {
            return -Self::Up.fused(-a, b, -c);
        }
        let result = a.fused(b, c);
        self.apply(result, || match a.ty {
            Type::F32 => {
                let (sum, lost) = two_sum(wide(a) * wide(b), wide(c));
                sum - wide(result) + lost
            }
            _ => excess_of_fused([a, b, c], result),
        })
    }

    pub fn divide<'a>(self, a: Number<'a>, b: Number<'a>) -> Number<'a> {
        let quotient = a / b;
        self.apply(quotient, || {
            let rest = match a.ty {
                Type::F32 => wide(a) - wide(quotient) * wide(b),
                _ => {
                    let scale = a.abs().below(TINY).select(a.like(power(200)), 1.0);
                    (-(quotient * scale)).fused(b, a * scale)
                }
            };
            b.below(0).select(-rest, rest)
        })
    }

    pub fn sqrt(self, a: Number) -> Number {
        let root = a.sqrt();
        self.apply(root, || match a.ty {
            Type::F32 => wide(a) - wide(root) * wide(root),
            _ => {
                let scale = a.below(TINY).select(a.like(power(100)), 1.0);
                (-(root * scale)).fused(root * scale, a * scale * scale)
            }
        })
    }

    /// An integer or a float as an `F32` or an `F64`.
    pub fn convert(self, value: Number, to: Type) -> Number {
        let nearest = value.convert(to);
        match value.ty {
            Type::F32 => nearest,
            Type::U32 | Type::I32 if to == Type::F64 => nearest,
            Type::F64 if to == Type::F64 => nearest,
            Type::U64 | Type::I64 => self.apply(nearest, || {
                let high = wide(resize(
                    value >> 32,
                    if value.ty == Type::I64 {
                        Type::I32
                    } else {
                        Type::U32
                    },
                ));
                high * power(32) - wide(nearest) + wide(resize(value, Type::U32))
            }),
            _ => self.apply(nearest, || wide(value) - wide(nearest)),
        }
    }

    /// The bits of an `F32` as a float of 16.
    pub fn narrow(self, value: Number, to: Scalar) -> Number {
        let (bits, nan) = (value.bits(), value.code.word(0x7fff));
        let nearest = match to.kind {
            Kind::Brain => is_nan(value).select(nan, (bits + 0x7fff + (bits >> 16 & 1)) >> 16),
            _ => value.unary(Unary::ToHalf),
        };
        self.correct(nearest, 16, || wide(value) - wide(widen(nearest, to)))
    }
}

/// A float of 16 bits as an `F32`.
pub(super) fn widen(bits: Number, from: Scalar) -> Number {
    match from.kind {
        Kind::Brain => (bits << 16).read_as(Type::F32),
        _ => bits.unary(Unary::FromHalf),
    }
}

/// Below this, the low half of a product of two `f64` may underflow.
const TINY: f64 = power(-900);

const fn power(exponent: i32) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

fn wide(value: Number) -> Number {
    value.convert(Type::F64)
}

/// Knuth's: the rounded sum, and what it lost.
fn two_sum<'a>(a: Number<'a>, b: Number<'a>) -> (Number<'a>, Number<'a>) {
    let sum = a + b;
    let from_b = sum - a;
    (sum, (a - (sum - from_b)) + (b - from_b))
}

fn by_size<'a>(a: Number<'a>, b: Number<'a>) -> [Number<'a>; 2] {
    let ascends = a.abs().below(b.abs());
    [ascends.select(a, b), ascends.select(b, a)]
}

/// A number with the sign of `a * b` that never underflows.
fn sign_of_product<'a>(a: Number<'a>, b: Number<'a>) -> Number<'a> {
    b.equals(0).select(b, b.below(0).select(-a, a))
}

/// Boldo and Muller's error of an `f64` fused multiply-add, on operands that are scaled away from both ends of the range.
fn excess_of_fused<'a>([a, b, c]: [Number<'a>; 3], result: Number<'a>) -> Number<'a> {
    let ([small, large], size) = (by_size(a, b), (a * b).abs());
    let is_tiny = size.below(TINY) & c.abs().below(power(-700));
    let is_huge = size.max(c.abs()).above(power(1000));
    let (up, down) = (
        is_tiny.select(a.like(power(600)), 1.0),
        is_huge.select(a.like(power(-8)), 1.0),
    );
    let (x, y) = (small * up, large * down);
    // Beside a huge product, a tiny addend only breaks a tie.
    let addend = (is_huge & c.abs().below(TINY)).select(c, c * up * down);
    let product = x * y;
    let (first, first_lost) = two_sum(addend, x.fused(y, -product));
    let (second, second_lost) = two_sum(product, first);
    let excess = (second - result * up * down) + second_lost + first_lost;
    let is_finite = |it: Number<'a>| it.abs().below(f64::INFINITY);
    let overflow = (is_finite(a) & is_finite(b) & is_finite(c)).select(-result, 0.0);
    // A product that is still tiny is far below the last bit of the addend, which is then the result.
    let is_negligible = product.abs().below(TINY);
    is_finite(result).select(
        is_negligible.select(sign_of_product(a, b), excess),
        overflow,
    )
}
