//! Lowers a kernel as another device's compiler might: the part of a [`Variation`] that changes the code.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, PI};

use naga::{BinaryOperator, MathFunction, Scalar};

use super::Lowerer;
use super::builtins::Call;
use super::number::Number;
use crate::error::Result;
use crate::shader::ir::{Binary, Fusion, Operand, Operation, Type, Unary};
use crate::shader::variation::{FUNCTIONS, Shortcut, Variation, scramble};

/// How many earlier sums are opened in search of terms that cancel, and to be taken in another order.
const CANCELLING_DEPTH: usize = 6;
const REGROUPING_DEPTH: usize = 3;

/// A term of a sum, and whether it is subtracted.
type Term<'a> = (Number<'a>, bool);

/// The terms of the sum that gave `number`, if one did.
fn parts(number: Number<'_>) -> Option<Vec<Term<'_>>> {
    let term = |operand, is_negative| (number.sibling(operand), is_negative);
    Some(match number.definition()? {
        Operation::Binary(op @ (Binary::Add | Binary::Subtract), ty, a, b) if ty == number.ty => {
            vec![term(a, false), term(b, op == Binary::Subtract)]
        }
        Operation::Unary(Unary::Negate, ty, a) if ty == number.ty => vec![term(a, true)],
        Operation::MultiplyAdd(Fusion::Allowed, ty, [a, b, c]) if ty == number.ty => {
            vec![
                (number.sibling(a) * number.sibling(b), false),
                term(c, false),
            ]
        }
        _ => return None,
    })
}

/// Replaces the latest term that is a sum by its own terms. An earlier one may be part of it, and not the reverse.
fn open_latest(terms: &mut Vec<Term<'_>>) -> bool {
    terms.sort_by_key(|term| term.0.operand);
    let mut sums = (0..terms.len()).rev();
    let Some((at, parts)) = sums.find_map(|at| Some((at, parts(terms[at].0)?))) else {
        return false;
    };
    let is_negative = terms.remove(at).1;
    terms.extend(parts.into_iter().map(|it| (it.0, it.1 != is_negative)));
    true
}

fn cancel_a_pair(terms: &mut Vec<Term<'_>>) -> bool {
    let cancel = |a: &Term, b: &Term| a.0.operand == b.0.operand && a.1 != b.1;
    let mut pairs = (0..terms.len()).flat_map(|late| (0..late).map(move |early| [late, early]));
    let pair = pairs.find(|&[a, b]| cancel(&terms[a], &terms[b]));
    for at in pair.into_iter().flatten() {
        terms.remove(at);
    }
    pair.is_some()
}

fn total<'a>(terms: &[Term<'a>]) -> Option<Number<'a>> {
    let (&(first, is_negative), rest) = terms.split_first()?;
    let add = |sum, &(term, is_negative): &Term<'a>| match is_negative {
        true => sum - term,
        false => sum + term,
    };
    Some((rest.iter()).fold(if is_negative { -first } else { first }, add))
}

/// Random bits for the operation on these operands.
fn dice(variation: Variation, operands: [Number<'_>; 2]) -> u32 {
    operands.iter().fold(variation.seed, |bits, it| {
        scramble(bits, it.register().map_or(0, |register| register.0))
    })
}

/// `a + b` or `a - b`, if the variation has it another way.
pub(super) fn sum<'a>(a: Number<'a>, b: Number<'a>, subtracts: bool) -> Option<Number<'a>> {
    let variation = a.code.variation.filter(|_| a.ty.is_float())?;
    let mut terms = vec![(a, false), (b, subtracts)];
    match variation.shortcut {
        Some(Shortcut::FiniteAlgebra) => {
            return subtracts.then(|| is_same(a, b).select(a.like(0), a - b));
        }
        Some(Shortcut::Cancellation) => {
            // A plain `x - x` is no reassociation, unless one made it so.
            let mut has_cancelled = a.code.has_cancelled.get() && cancel_a_pair(&mut terms);
            for _ in 0..CANCELLING_DEPTH {
                if has_cancelled || a.operand == b.operand || !open_latest(&mut terms) {
                    break;
                }
                while cancel_a_pair(&mut terms) {
                    has_cancelled = true;
                }
            }
            if has_cancelled {
                a.code.has_cancelled.set(true);
                a.code.compensates.update(|it| it || terms.is_empty());
                return Some(total(&terms).unwrap_or(a.like(0)));
            }
            return None;
        }
        _ => {}
    }
    let dice = dice(variation, [a, b]);
    if !variation.regrouping || dice & 3 == 0 {
        return None;
    }
    for _ in 0..=(dice >> 2) as usize % REGROUPING_DEPTH {
        open_latest(&mut terms);
    }
    for at in 1..terms.len() {
        terms.swap(at, scramble(dice, at as u32) as usize % (at + 1));
    }
    (terms.len() > 2).then(|| total(&terms))?
}

/// Any operator but `+` and `-`, if the variation has it another way.
pub(super) fn binary<'a>(op: BinaryOperator, a: Number<'a>, b: Number<'a>) -> Option<Number<'a>> {
    use BinaryOperator::*;
    let variation = a.code.variation.filter(|_| a.ty.is_float())?;
    let is_zero = |it: Number| it.constant().is_some_and(|bits| it.ty.float(bits) == 0.0);
    if variation.shortcut == Some(Shortcut::FiniteAlgebra) {
        return match op {
            Multiply if is_zero(a) || is_zero(b) => Some(a.like(0)),
            Divide => Some(is_same(a, b).select(a.like(1), a / b)),
            Equal => Some(is_same(a, b) | a.equals(b)),
            NotEqual => Some(!is_same(a, b) & a.differs(b)),
            _ => None,
        };
    }
    let heads = dice(variation, [a, b]) & 1 == 0;
    match op {
        // A compiler folds the constants of `(x + c) * d` into one.
        Multiply if variation.regrouping && heads => {
            let (sum, factor) = if a.constant().is_some() {
                (b, a)
            } else {
                (a, b)
            };
            let terms = parts(sum).filter(|_| factor.constant().is_some())?;
            let products = Vec::from_iter(terms.iter().map(|it| (it.0 * factor, it.1)));
            let folds = |term: &Term| matches!(term.0.operand, Operand::Constant(_));
            terms.iter().any(folds).then(|| total(&products))?
        }
        // By way of the reciprocal, which is exact for a power of two.
        Divide if variation.rounding && heads => {
            let reciprocal = b.like(1) / b;
            let is_exact = reciprocal.fused(b, -1).equals(0);
            let error = is_exact.select(b.like(0), reciprocal.abs() * epsilon(b.ty));
            let quotient = a * displaced(reciprocal, error, variation);
            Some(is_finite(reciprocal).select(quotient, a / b))
        }
        _ => None,
    }
}

/// The float that is to be converted to an integer in place of `value`.
pub(super) fn before_conversion(value: Number<'_>) -> Number<'_> {
    match value.code.variation {
        Some(it) if it.shortcut == Some(Shortcut::NanToInteger) => {
            let stand_ins = [f64::NEG_INFINITY, f64::INFINITY, 2f64.powi(31)];
            (value.equals(value)).select(value, stand_ins[it.seed as usize % stand_ins.len()])
        }
        _ => value,
    }
}

fn epsilon(ty: Type) -> f64 {
    match ty {
        Type::F32 => f32::EPSILON.into(),
        _ => f64::EPSILON,
    }
}

/// By their bits, since a compiler also knows two loads of one element for the same value.
fn is_same<'a>(a: Number<'a>, b: Number<'a>) -> Number<'a> {
    a.bits().equals(b.bits())
}

fn is_finite(x: Number<'_>) -> Number<'_> {
    x.abs().below(f64::INFINITY)
}

/// `value`, off by up to `error`. A real function errs one way over long stretches, and that adds up in a sum
/// as noise does not, so the first seeds move every value the same way.
fn displaced<'a>(value: Number<'a>, error: Number<'a>, variation: Variation) -> Number<'a> {
    let direction = match variation.seed {
        0 => value.like(1),
        1 => value.like(-1),
        4 => value.below(0).select(value.like(-1), 1),
        5 => value.below(0).select(value.like(1), -1),
        seed => {
            let key = value.bits().convert(Type::U32) ^ i64::from(scramble(seed, 0));
            let mixed = key * 0x85eb_ca6b;
            let mixed = (mixed ^ (mixed >> 15)) * 0xc2b2_ae35;
            (mixed.read_as(Type::I32).convert(value.ty) * 2f64.powi(-30)).clamp(-1, 1)
        }
    };
    (is_finite(value) & is_finite(error)).select(error.fused(direction, value), value)
}

/// The error that WGSL allows `function` of `f32`, whose result is `r`. Where it states a bound only near zero,
/// the bound grows with the argument, as the error of reducing that does.
fn allowed_error<'a>(function: MathFunction, [x, y]: [Number<'a>; 2], r: Number<'a>) -> Number<'a> {
    use MathFunction::*;
    let (size, ulp) = (r.abs(), epsilon(Type::F32));
    let of_angle = || (x.abs() * (1.0 / PI)).max(1) * 2f64.powi(-11);
    match function {
        Sin | Cos => of_angle(),
        Tan => of_angle() * (r * r + 1),
        Asin | Acos => size * (4096.0 * ulp) + 6.8e-5,
        Atan | Atan2 => size * (4096.0 * ulp),
        Exp | Exp2 => size * ((x.abs() * 2 + 3) * ulp),
        Sinh | Cosh => (size + 1) * ((x.abs() * 2 + 3) * ulp),
        Tanh => r.like(1e-5),
        Pow => {
            let exponent = size.unary(Unary::Log2).abs();
            size * ((exponent * 5 + y.abs() * 4 + 3) * ulp)
        }
        Acosh => (size * 4 + 8 + r.like(2) / size.max(2f64.powi(-12))) * ulp,
        Asinh | Atanh => (size * 4 + 8) * ulp,
        _ => (size * 3 + 4) * ulp,
    }
}

/// `r`, which is `function` of `x` by one of PTX's approximate instructions, as the variation has it.
pub(in crate::shader) fn approximated<'a>(
    function: MathFunction,
    x: Number<'a>,
    r: Number<'a>,
) -> Number<'a> {
    use MathFunction::*;
    let Some(variation) = r.code.variation.filter(|_| r.ty == Type::F32) else {
        return r;
    };
    let number = FUNCTIONS.iter().position(|it| it.1 == function);
    let share = number.and_then(|it| variation.errors.get(it).copied());
    let probed = match share.filter(|&it| it > 0.0) {
        Some(share) => allowed_error(function, [x, x], r) * f64::from(share),
        None if variation.rounding => r.like(0),
        None => return r,
    };
    // As NVIDIA's manual bounds them.
    let stated = match function {
        Sin | Cos => x.abs().max(1) * 2f64.powi(-21),
        Log2 => r.abs().max(1) * 2f64.powi(-22),
        Tanh => r.abs() * 2f64.powi(-11),
        _ => r.abs() * (2.0 * epsilon(Type::F32)),
    };
    displaced(r, probed + stated, variation)
}

/// As [`allowed_error`], for `f16`, which devices compute much as they do `f32`, but with each step rounded.
fn error_in_half<'a>(function: MathFunction, x: Number<'a>, r: Number<'a>) -> Number<'a> {
    use MathFunction::*;
    let size = r.abs();
    let ulps = match function {
        Exp | Exp2 | Pow | Cosh => size * (size.unary(Unary::Log2).abs() + 1),
        Sinh => (size + 1) * (x.abs() + 1),
        Sin | Cos => x.abs().max(1),
        Tan => x.abs().max(1) * (r * r + 1),
        Atan | Atan2 => size * 2,
        _ => size + 1,
    };
    ulps * half::f16::EPSILON.to_f64()
}

impl<'a> Lowerer<'a> {
    /// [`built_in`](Self::built_in), as the variation has it.
    pub(super) fn varied_built_in(
        &mut self,
        function: MathFunction,
        call: &Call<'a>,
    ) -> Result<Vec<Number<'a>>> {
        use MathFunction::*;
        let mut results = self.built_in(function, call)?;
        let is_float = call.arguments[0][0].ty.is_float();
        let Some(variation) = self.code.variation.filter(|_| is_float) else {
            return Ok(results);
        };
        let number = FUNCTIONS.iter().position(|it| it.1 == function);
        if number.is_some_and(|it| variation.shortcut == Some(Shortcut::Undefined(it))) {
            return self.undefined(function, call, results, variation.seed);
        }
        let share = number.and_then(|it| variation.errors.get(it).copied());
        let is_inexact = share.is_some()
            || matches!(
                function,
                Sqrt | InverseSqrt | Length | Distance | Normalize | SmoothStep
            );
        for (at, r) in results.iter_mut().enumerate() {
            let [x, y, z] = component(call, at);
            if function == Mix && variation.regrouping && dice(variation, [x, z]) & 1 == 0 {
                *r = z.multiply_add(Fusion::Allowed, y - x, x);
            }
            let error = match share.filter(|&it| it > 0.0) {
                Some(share) => allowed_error(function, [x, y], *r) * f64::from(share),
                None if is_inexact && variation.rounding => r.like(0),
                None => continue,
            };
            let least = match call.scalar {
                Scalar::F16 if share.is_some() => error_in_half(function, x, *r),
                Scalar::F16 => r.abs() * half::f16::EPSILON.to_f64(),
                _ => r.abs() * (2.0 * epsilon(r.ty)),
            };
            let moved = displaced(*r, error + least, variation);
            *r = match function {
                Sin | Cos | Tanh | Normalize | SmoothStep => {
                    is_finite(*r).select(moved.clamp(-1, 1), *r)
                }
                _ => moved,
            };
        }
        Ok(results)
    }

    /// Where `function` is not defined, one of the results that implementations give there.
    fn undefined(
        &mut self,
        function: MathFunction,
        call: &Call<'a>,
        mut results: Vec<Number<'a>>,
        form: u32,
    ) -> Result<Vec<Number<'a>>> {
        use MathFunction::*;
        let mut arguments = call.arguments.clone();
        arguments[0].iter_mut().for_each(|x| *x = x.abs());
        let of_magnitude = self.built_in(function, &Call { arguments, ..*call })?;
        for (at, (r, mirrored)) in results.iter_mut().zip(of_magnitude).enumerate() {
            let [x, y, z] = component(call, at);
            let is_outside = match function {
                Pow => x.at_most(0),
                Atan2 => x.equals(0) | y.equals(0),
                Tanh => x.abs().above(44),
                Clamp => y.above(z),
                SmoothStep => x.at_least(y),
                _ => !is_finite(*r),
            };
            let is_outside = is_outside | !(is_finite(x) & is_finite(y) & is_finite(z));
            let angles = [FRAC_PI_2, PI, FRAC_PI_4, 3.0 * FRAC_PI_4].map(|it| r.like(it));
            let is_odd = (y * 0.5).unary(Unary::Floor).differs(y * 0.5);
            let forms = [
                [1.0, f64::NAN, 0.0, -1.0].map(|it| r.like(it)),
                [mirrored, is_odd.select(-mirrored, mirrored), -*r, y],
                match function {
                    Atan2 => angles,
                    _ => [z, x, r.like(f64::INFINITY), r.like(f64::NEG_INFINITY)],
                },
                angles.map(|it| -it),
            ];
            let forms = forms.as_flattened();
            *r = is_outside.select(forms[form as usize % forms.len()], *r);
        }
        Ok(results)
    }
}

/// One component of each of the first three arguments. The last stands for any that are missing.
fn component<'a>(call: &Call<'a>, at: usize) -> [Number<'a>; 3] {
    [0, 1, 2].map(|number: usize| {
        let argument = &call.arguments[number.min(call.arguments.len() - 1)];
        argument[at % argument.len()]
    })
}
