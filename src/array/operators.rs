//! Rust's operators. Each returns a `Result`, and takes one beside an array.
//!
//! The traits are not imported here, since their methods would hide those of [`Array`].

use num_complex::Complex;

use super::{Array, Operand, Scalar, types};
use crate::Result;

impl Array {
    /// `scalar`, with no axes, in the type that it has beside this array.
    #[track_caller]
    fn beside(&self, scalar: Scalar) -> Result<Self> {
        Self::constant(self.engine(), &[], scalar, self.result_type(scalar)?)
    }

    /// As [`beside`](Self::beside), in the type of their quotient, which holds any integer.
    #[track_caller]
    fn above(&self, scalar: Scalar) -> Result<Self> {
        let dtype = types::fractional(self.device(), self.result_type(scalar)?);
        Self::constant(self.engine(), &[], scalar, dtype)
    }
}

macro_rules! operators {
    ($($trait:ident $function:ident => $method:ident $left:ident for $($scalar:ty),+;)*) => {$(
        operators!(@ $trait $function $method $left [Array] $($scalar),+);
        operators!(@ $trait $function $method $left [&Array] $($scalar),+);
    )*};
    (@ $trait:ident $function:ident $method:ident $left:ident [$array:ty] $($scalar:ty),+) => {
        impl<T: Into<Operand>> std::ops::$trait<T> for $array {
            type Output = Result<Array>;

            #[track_caller]
            fn $function(self, other: T) -> Result<Array> {
                Array::$method(&self, other)
            }
        }

        impl std::ops::$trait<$array> for Result<Array> {
            type Output = Result<Array>;

            #[track_caller]
            fn $function(self, other: $array) -> Result<Array> {
                Array::$method(&self?, other)
            }
        }

        $(impl std::ops::$trait<$array> for $scalar {
            type Output = Result<Array>;

            #[track_caller]
            fn $function(self, other: $array) -> Result<Array> {
                Array::$method(&other.$left(self.into())?, other)
            }
        })+
    };
}

// With one type of each kind on the left, a literal there needs no suffix.
operators! {
    Add add => add beside for i32, f64, Complex<f64>;
    Sub sub => subtract beside for i32, f64, Complex<f64>;
    Mul mul => multiply beside for i32, f64, Complex<f64>;
    Div div => divide above for i32, f64, Complex<f64>;
    Rem rem => remainder beside for i32, f64;
    BitAnd bitand => bitwise_and beside for i32;
    BitOr bitor => bitwise_or beside for i32;
    BitXor bitxor => bitwise_xor beside for i32;
    Shl shl => bitwise_left_shift beside for i32;
    Shr shr => bitwise_right_shift beside for i32;
}

macro_rules! prefixes {
    ($($trait:ident $function:ident => $method:ident for $($array:ty),+;)*) => {$($(
        impl std::ops::$trait for $array {
            type Output = Result<Array>;

            #[track_caller]
            fn $function(self) -> Result<Array> {
                self.$method()
            }
        }
    )+)*};
}

prefixes! {
    Neg neg => negative for Array, &Array;
    Not not => bitwise_invert for Array, &Array;
}
