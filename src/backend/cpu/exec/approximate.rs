//! PTX's approximate instructions, which are as exact here as the host makes them.

use super::arithmetic::{Function, Places, lanewise};
use super::isa::{self, Routine};
use super::machine::LaneBatch;
use super::mask::CHUNK;
use super::registers::chunk_of;
use crate::shader::ir::{Approximation, Type};

#[inline(always)]
fn flush(value: f32) -> f32 {
    if value.is_subnormal() {
        0f32.copysign(value)
    } else {
        value
    }
}

/// With `.ftz`, only the upper word of an `f64` is read and written.
#[inline(always)]
fn upper(value: f64) -> f64 {
    let kept = if value.is_subnormal() {
        1 << 63
    } else {
        u64::MAX << 32
    };
    f64::from_bits(value.to_bits() & kept)
}

pub(super) fn function(function: Approximation, ty: Type, flushes: bool) -> Option<Function> {
    macro_rules! either {
        ($float:ty, $settle:ident, |$a:ident| $body:expr) => {
            match flushes {
                false => lanewise!(|$a: $float| -> $float { $body }),
                true => lanewise!(|$a: $float| -> $float {
                    let $a = $settle($a);
                    $settle($body)
                }),
            }
        };
    }
    Some(match (function, ty) {
        (Approximation::Reciprocal, Type::F64) => either!(f64, upper, |a| 1.0 / a),
        (Approximation::InverseSqrt, Type::F64) => either!(f64, upper, |a| 1.0 / a.sqrt()),
        (Approximation::Reciprocal, Type::F32) => either!(f32, flush, |a| 1.0 / a),
        (Approximation::Sqrt, Type::F32) => either!(f32, flush, |a| a.sqrt()),
        (Approximation::InverseSqrt, Type::F32) => either!(f32, flush, |a| 1.0 / a.sqrt()),
        (Approximation::Exp2, Type::F32) => either!(f32, flush, |a| libm::exp2f(a)),
        (Approximation::Log2, Type::F32) => either!(f32, flush, |a| libm::log2f(a)),
        (Approximation::Sin, Type::F32) => either!(f32, flush, |a| libm::sinf(a)),
        (Approximation::Cos, Type::F32) => either!(f32, flush, |a| libm::cosf(a)),
        _ => return None,
    })
}
