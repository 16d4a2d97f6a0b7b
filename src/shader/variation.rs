//! The liberties that WGSL leaves to a device, for the CPU backend to take on purpose.
//!
//! A comparison runs the same work under several [`Variation`]s, to measure how much it magnifies rounding
//! and to reproduce what another device did. A strict kernel takes none of them.

use naga::MathFunction::{self, *};
use serde::{Deserialize, Serialize};

/// How many of the [`FUNCTIONS`], from the first, a device approximates in a way of its own.
pub(crate) const APPROXIMATED: usize = 18;

/// The functions whose results WGSL does not fix, by their names there.
pub(crate) const FUNCTIONS: [(&str, MathFunction); 28] = [
    ("sin", Sin),
    ("cos", Cos),
    ("tan", Tan),
    ("asin", Asin),
    ("acos", Acos),
    ("atan", Atan),
    ("atan2", Atan2),
    ("sinh", Sinh),
    ("cosh", Cosh),
    ("tanh", Tanh),
    ("asinh", Asinh),
    ("acosh", Acosh),
    ("atanh", Atanh),
    ("exp", Exp),
    ("exp2", Exp2),
    ("log", Log),
    ("log2", Log2),
    ("pow", Pow),
    ("sqrt", Sqrt),
    ("inverseSqrt", InverseSqrt),
    ("normalize", Normalize),
    ("smoothstep", SmoothStep),
    ("min", Min),
    ("max", Max),
    ("clamp", Clamp),
    ("saturate", Saturate),
    ("sign", Sign),
    ("step", Step),
];

/// For each approximated function, an error as a share of what WGSL allows it.
pub(crate) type Shares = [f32; APPROXIMATED];

/// One way to run a kernel. The default varies nothing.
///
/// Each choice follows from the seed and the operands, so equal operands give equal results, as on any device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Variation {
    pub seed: u32,
    /// Inexact results may go to their other neighbour, products may be fused, and quotients and functions
    /// may be two ULPs off.
    pub rounding: bool,
    /// Sums may be taken in another order.
    pub regrouping: bool,
    /// Workgroups, and the threads at an atomic, may take their turns in another order.
    pub order: bool,
    pub errors: Shares,
    pub shortcut: Option<Shortcut>,
}

/// A liberty that changes more than the last digits. The seed picks among its [`forms`](Self::forms).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Shortcut {
    /// `(a + b) - a` is `b`.
    Cancellation,
    /// `x - x` and `x * 0` are 0, `x / x` is 1, and `x` equals itself.
    FiniteAlgebra,
    /// A NaN converts to an integer other than 0.
    NanToInteger,
    /// This one of the [`FUNCTIONS`] gives something else where WGSL does not define it.
    Undefined(usize),
}

impl Shortcut {
    pub fn forms(self) -> u32 {
        match self {
            Self::Cancellation | Self::FiniteAlgebra => 1,
            Self::NanToInteger => 3,
            Self::Undefined(_) => 16,
        }
    }
}

/// Random bits that follow from `seed` and `key`.
#[inline(always)]
pub(crate) fn scramble(seed: u32, key: u32) -> u32 {
    let mixed = (key ^ seed.wrapping_add(1).wrapping_mul(0x9e37_79b9)).wrapping_mul(0x85eb_ca6b);
    let mixed = (mixed ^ (mixed >> 15)).wrapping_mul(0xc2b2_ae35);
    mixed ^ (mixed >> 16)
}
