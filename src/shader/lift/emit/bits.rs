//! Logic, shifts and bit fields.

use super::Emitter;
use super::values::{field, join, resize};
use crate::shader::ir::{Type, Unary};
use crate::shader::lift::refusal::Outcome;
use crate::shader::lift::syntax::{Kind, Modifiers, Scalar};
use crate::shader::lower::Number;

fn halves(value: Number) -> [Number; 2] {
    [0, 1].map(|at| field(value, at, 32, Type::U32))
}

fn leading_zeros(value: Number) -> Number {
    if value.ty.bits() == 32 {
        return value.bits().unary(Unary::LeadingZeros);
    }
    let [low, high] = halves(value);
    high.equals(0)
        .select(leading_zeros(low) + 32, leading_zeros(high))
}

/// The place of the `|offset|`th set bit of `mask` from `base`, upwards or downwards, or else all ones.
fn nth_set_bit<'a>(mask: Number<'a>, base: Number<'a>, offset: Number<'a>) -> Number<'a> {
    let (is_down, base) = (offset.below(0), base & 31);
    let [mask, start] = [(mask.unary(Unary::ReverseBits), mask), (base ^ 31, base)]
        .map(|it| is_down.select(it.0, it.1));
    let rest = offset.equals(0).select(mask >> start & 1, mask >> start);
    let wanted = offset.abs().bits().max(1);
    // The most bits from the start that hold fewer than are wanted.
    let passed = [16, 8, 4, 2, 1]
        .into_iter()
        .fold(mask.like(0), |passed, step| {
            let held = (rest & ((mask.like(1) << (passed + step)) - 1)).unary(Unary::CountOnes);
            held.below(wanted).select(passed + step, passed)
        });
    let place = is_down.select(base - passed, base + passed);
    rest.unary(Unary::CountOnes)
        .at_least(wanted)
        .select(place, -1)
}

/// For each of `prmt`'s modes, the selector that each value of its two bits stands for.
fn selectors(mode: &str) -> Option<[u64; 4]> {
    Some(match mode {
        "f4e" => [0x3210, 0x4321, 0x5432, 0x6543],
        "b4e" => [0x5670, 0x6701, 0x7012, 0x0123],
        "rc8" => [0x0000, 0x1111, 0x2222, 0x3333],
        "ecl" => [0x3210, 0x3211, 0x3222, 0x3333],
        "ecr" => [0x0000, 0x1110, 0x2210, 0x3210],
        "rc16" => [0x1010, 0x3232, 0x1010, 0x3232],
        _ => return None,
    })
}

fn permute<'a>(a: Number<'a>, b: Number<'a>, selector: Number<'a>) -> Number<'a> {
    let bytes = [0, 1, 2, 3].map(|at| {
        let nibble = field(selector, at, 4, Type::U32);
        let byte = (nibble & 4).equals(0).select(a, b) >> ((nibble & 3) * 8);
        (nibble & 8).equals(0).select(byte, -(byte >> 7 & 1))
    });
    join(&bytes, 8, Type::U32)
}

impl<'a> Emitter<'a> {
    /// Shifts by any count. The IR's must be below the width.
    fn shift(&mut self, value: Number<'a>, count: Number<'a>, is_left: bool) -> Number<'a> {
        let width = i64::from(value.ty.bits());
        let by = |count: Number<'a>| {
            if is_left {
                value << count
            } else {
                value >> count
            }
        };
        if self.known.range(count).most < width.into() {
            by(count)
        } else if !is_left && value.ty.is_signed_integer() {
            by(count.min(width - 1))
        } else {
            count.below(width).select(by(count & (width - 1)), 0)
        }
    }

    /// Ones in the low `count` bits.
    fn low_ones(&mut self, ty: Type, count: Number<'a>) -> Number<'a> {
        !self.shift(
            self.code.constant(ty.width().unsigned(), u64::MAX),
            count,
            true,
        )
    }

    fn extract(&mut self, value: Number<'a>, start: Number<'a>, length: Number<'a>) -> Number<'a> {
        let (mask, shifted) = (
            self.low_ones(value.ty, length),
            self.shift(value, start, false).bits(),
        );
        if !value.ty.is_signed_integer() {
            return shifted & mask;
        }
        let top = mask & !(mask >> 1);
        (shifted & top)
            .equals(0)
            .select(shifted & mask, shifted | !mask)
    }

    pub(super) fn bitwise(&mut self, m: &mut Modifiers) -> Outcome<()> {
        let (name, word) = (m.instruction.name(), Scalar::U32);
        let scalar = m.scalar(|it| match name {
            "and" | "or" | "xor" | "not" => it.is_integer() || it == Scalar::PREDICATE,
            "cnot" | "shl" | "shr" => it.is_integer(),
            "popc" | "clz" | "bfind" | "brev" | "bfe" | "bfi" => it.is_integer() && it.bits >= 32,
            _ => it.is_integer() && it.bits == 32,
        })?;
        let value = match name {
            "and" => self.sources(m, scalar).map(|[a, b]| a & b)?,
            "or" => self.sources(m, scalar).map(|[a, b]| a | b)?,
            "xor" => self.sources(m, scalar).map(|[a, b]| a ^ b)?,
            "not" => self.sources(m, scalar).map(|[a]| !a)?,
            "cnot" => self
                .sources(m, scalar)
                .map(|[a]| a.equals(0).convert(a.ty))?,
            "lop3" => {
                let [a, b, c, table] = self.sources(m, word)?;
                let table = table
                    .constant()
                    .ok_or_else(|| m.instruction.damaged("needs a constant table"))?;
                let side = |it: Number<'a>, is_set: u64| if is_set != 0 { it } else { !it };
                let rows = (0..8).filter(|row| table >> row & 1 == 1);
                rows.fold(a.like(0), |all, row| {
                    all | side(a, row & 4) & side(b, row & 2) & side(c, row & 1)
                })
            }
            "shl" | "shr" => {
                let [value, count] = self.sources_as(m, [scalar, word])?;
                self.shift(value, count, name == "shl")
            }
            "shf" => {
                let ([low, high, count], is_left) =
                    (self.sources(m, word)?, m.one_of(&["l", "r"])? == "l");
                let count = limited(m, count)?;
                let left = if is_left {
                    count
                } else {
                    count.like(32) - count
                };
                self.shift(high, left, true) | self.shift(low, left.like(32) - left, false)
            }
            "popc" | "clz" | "bfind" => {
                let [a] = self.sources(m, scalar)?;
                let count = match name {
                    "popc" if scalar.bits == 32 => a.bits().unary(Unary::CountOnes),
                    "popc" => {
                        halves(a)[0].unary(Unary::CountOnes) + halves(a)[1].unary(Unary::CountOnes)
                    }
                    "clz" => leading_zeros(a),
                    _ => {
                        let last = i64::from(scalar.bits) - 1;
                        let zeros = leading_zeros(if scalar.kind == Kind::Signed {
                            a ^ a >> last
                        } else {
                            a
                        });
                        match m.take("shiftamt") {
                            true => zeros.at_most(last).select(zeros, -1),
                            false => zeros.like(last) - zeros,
                        }
                    }
                };
                return self.give(m, word, count);
            }
            "brev" => match self.sources(m, scalar)? {
                [a] if scalar.bits == 32 => a.unary(Unary::ReverseBits),
                [a] => join(
                    &[1, 0].map(|at| halves(a)[at].unary(Unary::ReverseBits)),
                    32,
                    a.ty,
                ),
            },
            "bfe" => {
                let [a, start, length] = self.sources_as(m, [scalar, word, word])?;
                self.extract(a, start & 0xff, length & 0xff)
            }
            "bfi" => {
                let [a, b, start, length] = self.sources_as(m, [scalar, scalar, word, word])?;
                let ones = self.low_ones(a.ty, length & 0xff);
                let [mask, moved] = [ones, a.bits()].map(|it| self.shift(it, start & 0xff, true));
                b.bits() & !mask | moved & mask
            }
            "bmsk" => {
                let [start, length] = self.sources(m, word)?;
                let wraps = m.instruction.has("wrap");
                let ones = self.low_ones(Type::U32, limited(m, length)?);
                self.shift(ones, if wraps { start & 31 } else { start }, true)
            }
            "szext" => {
                let [a, length] = self.sources_as(m, [scalar, word])?;
                self.extract(a, length.like(0), limited(m, length)?)
            }
            "prmt" => {
                let [a, b, mut selector] = self.sources(m, word)?;
                if let Some(table) = m.take_with(selectors) {
                    let table = self
                        .code
                        .constant(Type::U64, table.iter().rfold(0, |all, it| all << 16 | it));
                    selector = resize(table >> ((selector & 3) * 16), Type::U32);
                }
                permute(a, b, selector)
            }
            _ => self
                .sources(m, word)
                .map(|[mask, base, offset]| nth_set_bit(mask, base, offset.read_as(Type::I32)))?,
        };
        self.give(m, scalar, value)
    }
}

/// A count from 0 to 32, as `.wrap` or `.clamp` makes it.
fn limited<'a>(m: &mut Modifiers, count: Number<'a>) -> Outcome<Number<'a>> {
    Ok(if m.one_of(&["wrap", "clamp"])? == "wrap" {
        count & 31
    } else {
        count.min(32)
    })
}
