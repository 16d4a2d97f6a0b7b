//! What is known of an integer before it is computed: its range, and its low zero bits.
//!
//! A check is left out on the strength of a range, so these must never be too narrow.

use rustc_hash::FxHashMap;

use crate::shader::ir::{Binary, Input, Operand, Operation, Register, Type};
use crate::shader::lift::provenance::MAX_ZEROS;
use crate::shader::lower::Number;

/// How far back definitions are followed at once.
const MAX_DEPTH: u32 = 32;

/// The value is one of these integers, modulo two to the power of its width.
#[derive(Clone, Copy, Debug)]
pub(super) struct Range {
    pub least: i128,
    pub most: i128,
}

impl Range {
    pub fn new(least: i128, most: i128) -> Self {
        Self { least, most }
    }

    fn whole(ty: Type) -> Self {
        let (least, most) = ty.range();
        Self { least, most }
    }

    /// The values themselves, read as `ty`.
    pub fn read_as(self, ty: Type) -> Self {
        let (whole, modulus) = (Self::whole(ty), 1i128 << ty.bits());
        let shift = (self.least - whole.least).div_euclid(modulus) * modulus;
        match self.most - shift <= whole.most {
            true => Self::new(self.least - shift, self.most - shift),
            false => whole,
        }
    }

    /// The same values with the least magnitude, which keeps a product within 128 bits.
    fn nearest_zero(self, ty: Type) -> Self {
        let signed = if ty.bits() == 64 {
            Type::I64
        } else {
            Type::I32
        };
        let (modulus, whole) = (1i128 << ty.bits(), Self::whole(signed));
        let shift = (self.least - whole.least).div_euclid(modulus) * modulus;
        match self.most - self.least < modulus / 2 {
            true => Self::new(self.least - shift, self.most - shift),
            false => self.read_as(ty.width().unsigned()),
        }
    }

    fn times(self, other: Self) -> Option<Self> {
        let mut products = [0; 4];
        for (at, product) in products.iter_mut().enumerate() {
            let [a, b] =
                [(self, at & 1), (other, at >> 1)].map(|(it, end)| [it.least, it.most][end]);
            *product = a.checked_mul(b).filter(|it| it.unsigned_abs() < 1 << 100)?;
        }
        Some(Self::new(*products.iter().min()?, *products.iter().max()?))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Known {
    pub range: Range,
    /// At most [`MAX_ZEROS`].
    pub zeros: u32,
}

pub(super) struct Facts {
    workgroup_size: [u32; 3],
    of: FxHashMap<Register, Known>,
}

impl Facts {
    pub fn new(workgroup_size: [u32; 3]) -> Self {
        let of = FxHashMap::default();
        Self { workgroup_size, of }
    }

    pub fn of(&mut self, value: Number) -> Known {
        self.find(value, 0)
    }

    pub fn range(&mut self, value: Number) -> Range {
        self.of(value).range.read_as(value.ty)
    }

    pub fn assume_range(&mut self, value: Number, range: Range) {
        let known = Known {
            range,
            ..self.of(value)
        };
        self.of.extend(value.register().map(|it| (it, known)));
    }

    pub fn assume_zeros(&mut self, value: Number, zeros: u32) {
        let mut known = self.of(value);
        known.zeros = known.zeros.max(zeros);
        self.of.extend(value.register().map(|it| (it, known)));
    }

    fn find(&mut self, value: Number, depth: u32) -> Known {
        let register = match value.operand {
            Operand::Constant(bits) => {
                let range = Range::new(bits.into(), bits.into());
                let zeros = bits.trailing_zeros().min(MAX_ZEROS);
                return Known { range, zeros };
            }
            Operand::Register(register) => register,
        };
        if let Some(&known) = self.of.get(&register) {
            return known;
        }
        let definition = value.definition().filter(|_| depth < MAX_DEPTH);
        let (range, zeros) = definition.map_or((None, 0), |it| self.result(value, it, depth + 1));
        let range = range.map_or(Range::whole(value.bits().ty), |it| {
            it.nearest_zero(value.ty)
        });
        let zeros = zeros.min(MAX_ZEROS);
        *self.of.entry(register).or_insert(Known { range, zeros })
    }

    fn result(&mut self, value: Number, operation: Operation, depth: u32) -> (Option<Range>, u32) {
        let size = self.workgroup_size;
        let mut known = |ty, operand| self.find(value.code.number(ty, operand), depth);
        match operation {
            Operation::Input(Input::LocalId(axis)) => (
                Some(Range::new(0, i128::from(size[usize::from(axis)]) - 1)),
                0,
            ),
            Operation::Convert { from, to, value } if !from.is_float() && !to.is_float() => {
                let known = known(from, value);
                let range = if to.bits() > from.bits() {
                    known.range.read_as(from)
                } else {
                    known.range
                };
                (Some(range), known.zeros)
            }
            Operation::Select { accept, reject, .. } => {
                let [a, b] = [accept, reject].map(|it| known(value.bits().ty, it));
                let [x, y] = [a, b].map(|it| it.range.nearest_zero(value.ty));
                (
                    Some(Range::new(x.least.min(y.least), x.most.max(y.most))),
                    a.zeros.min(b.zeros),
                )
            }
            Operation::Binary(op, ty, a, b) if !ty.is_float() && ty != Type::Bool => {
                let is_shift = matches!(op, Binary::ShiftLeft | Binary::ShiftRight);
                let (a, b) = (
                    known(ty, a),
                    known(if is_shift { Type::U32 } else { ty }, b),
                );
                (
                    binary_range(op, ty, a.range, b.range),
                    binary_zeros(op, a, b),
                )
            }
            _ => (None, 0),
        }
    }
}

fn binary_zeros(op: Binary, a: Known, b: Known) -> u32 {
    match op {
        Binary::Add | Binary::Subtract | Binary::Or | Binary::Xor | Binary::Min | Binary::Max => {
            a.zeros.min(b.zeros)
        }
        Binary::And => a.zeros.max(b.zeros),
        Binary::Multiply => a.zeros + b.zeros,
        Binary::ShiftLeft => a.zeros + b.range.read_as(Type::U32).least.min(64) as u32,
        _ => 0,
    }
}

fn binary_range(op: Binary, ty: Type, a: Range, b: Range) -> Option<Range> {
    let unsigned = [a, b].map(|it| it.read_as(ty.width().unsigned()));
    let ([x, y], count) = ([a, b].map(|it| it.read_as(ty)), b.read_as(Type::U32));
    let count = Some(count).filter(|it| it.most < ty.bits().into());
    Some(match op {
        Binary::Add => Range::new(a.least + b.least, a.most + b.most),
        Binary::Subtract => Range::new(a.least - b.most, a.most - b.least),
        Binary::Multiply => a.nearest_zero(ty).times(b.nearest_zero(ty))?,
        Binary::ShiftLeft => a.times(Range::new(1 << count?.least, 1 << count?.most))?,
        Binary::ShiftRight => {
            let (near, far) = (count?.least, count?.most);
            Range::new(
                (x.least >> near).min(x.least >> far),
                (x.most >> near).max(x.most >> far),
            )
        }
        Binary::MultiplyHigh => Range::new(0, (x.most * y.most) >> 32),
        Binary::Divide if x.least >= 0 && y.least > 0 => Range::new(0, x.most / y.least),
        Binary::Remainder if x.least >= 0 && y.least > 0 => Range::new(0, x.most.min(y.most - 1)),
        Binary::Min => Range::new(x.least.min(y.least), x.most.min(y.most)),
        Binary::Max => Range::new(x.least.max(y.least), x.most.max(y.most)),
        Binary::And => Range::new(0, unsigned[0].most.min(unsigned[1].most)),
        Binary::Or | Binary::Xor => {
            let [a, b] = unsigned;
            let ones = (a.most.max(b.most) as u128 + 1).next_power_of_two() as i128 - 1;
            let least = if op == Binary::Or {
                a.least.max(b.least)
            } else {
                0
            };
            Range::new(least, ones.min(a.most + b.most))
        }
        _ => return None,
    })
}
