//! The kernel that shows what a device's floats do, and the judging of its results.

use std::ops::Range;

use naga::compact::{KeepUnused, compact};

use super::{Hardware, Target, library};
use crate::error::Result;
use crate::shader::ir::{Binary, Fusion, Operand, Operation, Type, Unary};

/// The floats in a `Row` of `shaders/strict/probe.wgsl`, and what each range of its results shows.
const OPERANDS: usize = 3;
const RESULTS: usize = 12;
const PLAIN: Range<usize> = 0..2;
const FUSED: Range<usize> = 2..4;
const CHAINED: Range<usize> = 4..10;
const CORRECTED: Range<usize> = 10..12;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Ordinary,
    /// With zeros, infinities, NaNs or overflow.
    Special,
    Subnormal,
}

/// A kernel with one storage binding, and a workgroup for each row of it.
pub(crate) struct Probe {
    ty: Type,
    rows: Vec<(Kind, [u64; OPERANDS])>,
}

impl Probe {
    pub fn new(ty: Type) -> Self {
        let (digits, least_normal, greatest) = match ty {
            Type::F32 => (
                f32::MANTISSA_DIGITS,
                f32::MIN_POSITIVE.into(),
                f32::MAX.into(),
            ),
            _ => (f64::MANTISSA_DIGITS, f64::MIN_POSITIVE, f64::MAX),
        };
        let half_ulp = 0.5f64.powi(digits as i32);
        let scattered = |at: u32| libm::sin(f64::from(at + 1)) * 2f64.powi((at % 5) as i32);
        let mut ordinary: Vec<_> = (0..64)
            .map(|row| [0, 1, 2].map(|at| scattered(3 * row + at)))
            .collect();
        // Ties, which go to even.
        ordinary.extend([
            [1.0, half_ulp, 1.0],
            [1.0 + 2.0 * half_ulp, half_ulp, -1.0],
            [1.0 + 2.0 * half_ulp, 1.5, 0.0],
        ]);
        let tiny = [
            [least_normal / 4.0, least_normal / 8.0, least_normal / 2.0],
            [1.5 * least_normal, -least_normal, 0.0],
            [least_normal / 8.0, 1024.0, least_normal],
            [least_normal * 1.1, 0.3, 0.0],
        ];
        let floats = |kind| move |row: [f64; OPERANDS]| (kind, row.map(|it| ty.float_bits(it)));
        let mut rows: Vec<_> = ordinary.into_iter().map(floats(Kind::Ordinary)).collect();
        rows.extend(tiny.map(floats(Kind::Subnormal)));

        let numbers = [
            0.0,
            -0.0,
            2.0,
            -2.0,
            greatest,
            f64::INFINITY,
            f64::NEG_INFINITY,
        ]
        .map(|it| ty.float_bits(it));
        let special = [&numbers[..], &[numbers[5] + 1, ty.ones() - 2]].concat();
        for (&a, &b) in special
            .iter()
            .flat_map(|a| special.iter().map(move |b| (a, b)))
        {
            rows.extend(special.iter().map(|&c| (Kind::Special, [a, b, c])));
        }
        Self { ty, rows }
    }

    pub fn module(&self) -> Result<naga::Module> {
        let entry = library::for_width(include_str!("../../../shaders/strict/probe.wgsl"), self.ty);
        let mut module = library::parse(&Target::default(), &entry)?;
        compact(&mut module, KeepUnused::No);
        Ok(module)
    }

    pub fn workgroups(&self) -> u32 {
        self.rows.len() as u32
    }

    fn float_bytes(&self) -> usize {
        self.ty.bits() as usize / 8
    }

    /// What the binding holds at the start.
    pub fn input(&self) -> Vec<u8> {
        let floats =
            (self.rows.iter()).flat_map(|(_, operands)| operands.iter().chain(&[0; RESULTS]));
        floats
            .flat_map(|bits| bits.to_le_bytes().into_iter().take(self.float_bytes()))
            .collect()
    }

    fn expected(&self, [a, b, c]: [u64; OPERANDS]) -> [u64; RESULTS] {
        let (ty, known) = (self.ty, Operand::Constant);
        let value = |operation: Operation| operation.evaluate().unwrap_or_default();
        let binary = |op| move |a, b| value(Operation::Binary(op, ty, known(a), known(b)));
        let [plus, minus, times, over] = [
            Binary::Add,
            Binary::Subtract,
            Binary::Multiply,
            Binary::Divide,
        ]
        .map(binary);
        let unary = |op, a| value(Operation::Unary(op, ty, known(a)));
        let fma = |c| {
            value(Operation::MultiplyAdd(
                Fusion::Needed,
                ty,
                [a, b, c].map(known),
            ))
        };
        [
            plus(a, b),
            times(a, b),
            fma(c),
            fma(unary(Unary::Negate, times(a, b))),
            plus(a, plus(b, c)),
            minus(minus(plus(a, b), a), b),
            minus(times(a, b), c),
            plus(times(a, b), times(a, c)),
            times(times(a, c), b),
            minus(c, c),
            over(a, b),
            unary(Unary::Sqrt, unary(Unary::Abs, a)),
        ]
    }

    /// What the binding shows after the launch. `None` if the device's floats are of no use.
    pub fn judge(&self, output: &[u8]) -> Option<Hardware> {
        let bits = |bytes: &[u8]| {
            bytes
                .iter()
                .rfold(0, |all, &byte| all << 8 | u64::from(byte))
        };
        let floats: Vec<u64> = output.chunks(self.float_bytes()).map(bits).collect();
        let holds = |kinds: &[Kind], results: Range<usize>, agree: &dyn Fn(u64, u64) -> bool| {
            let mut rows = self.rows.iter().zip(floats.chunks(OPERANDS + RESULTS));
            rows.all(|(&(kind, operands), row)| {
                let expected = self.expected(operands);
                !kinds.contains(&kind)
                    || results
                        .clone()
                        .all(|at| agree(row[OPERANDS + at], expected[at]))
            })
        };
        let is_nan = |bits| self.ty.float(bits).is_nan();
        let alike = |found, expected| found == expected || is_nan(found) && is_nan(expected);
        let normal = [Kind::Ordinary, Kind::Special];

        let is_usable =
            holds(&normal, PLAIN, &alike) && holds(&[Kind::Ordinary], CORRECTED, &alike);
        let fuses = holds(&normal, FUSED, &alike);
        let keeps_order = fuses && holds(&normal, CHAINED, &alike);
        let in_use = 0..if fuses { FUSED.end } else { PLAIN.end };
        is_usable.then(|| Hardware {
            keeps_subnormals: holds(&[Kind::Subnormal], in_use.clone(), &alike),
            fuses,
            keeps_order,
            has_canonical_nan: holds(&normal, in_use, &|found, expected| found == expected),
        })
    }
}
