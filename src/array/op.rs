//! The element-wise operations that kernels have.

macro_rules! operations {
    ($($cost:literal: $($op:ident $name:literal),+;)*) => {
        /// Each but `Cast` and `Select` is a function in `shaders/array`, chosen by its first operand's type.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(super) enum Op {
            $($($op,)+)*
        }

        impl Op {
            pub fn name(self) -> &'static str {
                match self {
                    $($(Self::$op => $name,)+)*
                }
            }

            /// Roughly how much code it is, in additions.
            pub fn cost(self) -> u16 {
                match self {
                    $($(Self::$op)|+ => $cost,)*
                }
            }
        }
    };
}

operations! {
    1: Cast "astype", Select "select", Add "add", Subtract "subtract", Multiply "multiply", Divide "divide",
        Negative "negative", Abs "abs", Sign "sign", Square "square", Sqrt "sqrt",
        Maximum "maximum", Minimum "minimum", CopySign "copysign", NextAfter "nextafter",
        Floor "floor", Ceil "ceil", Trunc "trunc", Round "round",
        Equal "equal", NotEqual "not_equal", Less "less", LessEqual "less_equal",
        IsNan "isnan", IsInf "isinf", IsFinite "isfinite", SignBit "signbit",
        And "bitwise_and", Or "bitwise_or", Xor "bitwise_xor", Invert "bitwise_invert",
        ShiftLeft "bitwise_left_shift", ShiftRight "bitwise_right_shift",
        Real "real", Imag "imag", Conj "conj", Pair "pair", Rank "rank", CheckIndex "check_index";
    3: Exp "exp", Expm1 "expm1", Log "log", Log1p "log1p", Log2 "log2", Log10 "log10", Hypot "hypot",
        Sinh "sinh", Cosh "cosh", Tanh "tanh", Asinh "asinh", Acosh "acosh", Atanh "atanh",
        Asin "asin", Acos "acos", Atan "atan", Atan2 "atan2",
        FloorDivide "floor_divide", Remainder "remainder", MultiplyHigh "multiply_high";
    6: Sin "sin", Cos "cos", Tan "tan", Pow "pow", LogAddExp "logaddexp", Threefry "threefry";
}
