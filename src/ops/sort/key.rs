//! Key types, and the unsigned number that stands for each key's place in the order.

use std::ops::{BitAnd, BitOr, BitXor, Not, Shl, Shr};

use bytemuck::Pod;

/// A number that can be sorted, scanned and reduced: `u32`, `i32`, `f32`, `u64`, `i64` or `f64`.
pub trait Number: Pod + Send + Sync + sealed::Sealed {}

pub(crate) mod sealed {
    /// How a number's bits are read.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub enum Kind {
        Unsigned,
        Signed,
        Float,
    }

    pub trait Sealed {
        const KIND: Kind;
    }
}
pub(crate) use sealed::Kind;

macro_rules! numbers {
    ($($number:ty: $kind:ident),*) => {$(
        impl Number for $number {}
        impl sealed::Sealed for $number {
            const KIND: Kind = Kind::$kind;
        }
    )*};
}
numbers!(u32: Unsigned, i32: Signed, f32: Float, u64: Unsigned, i64: Signed, f64: Float);

/// Everything about a sort but its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Format {
    pub kind: Kind,
    pub descending: bool,
    /// 4 or 8.
    pub key_bytes: u32,
    /// 0, 4 or 8.
    pub value_bytes: u32,
}

impl Format {
    pub fn is_float(self) -> bool {
        self.kind == Kind::Float
    }

    /// Of a key and its value.
    pub fn bytes(self) -> u64 {
        (self.key_bytes + self.value_bytes).into()
    }

    /// Of a key or a value, whichever is wider.
    pub fn widest_bytes(self) -> u64 {
        self.key_bytes.max(self.value_bytes).into()
    }

    /// The bits to invert in an integer key, or in a float's rank, so that unsigned order is the wanted one.
    pub fn flip(self) -> u64 {
        let bits = self.key_bytes * 8;
        let sign = u64::from(self.kind == Kind::Signed) << (bits - 1);
        match self.descending {
            true => sign ^ (u64::MAX >> (64 - bits)),
            false => sign,
        }
    }
}

/// The bits of a key.
pub(crate) trait Word:
    Pod
    + Ord
    + Send
    + Sync
    + Not<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Shl<u32, Output = Self>
    + Shr<u32, Output = Self>
    + Into<u64>
{
    fn truncate(bits: u64) -> Self;

    /// Ascends with the float that has these bits. Both zeros are equal, and so are all NaNs, at the top.
    fn float_rank(self) -> Self;
}

macro_rules! word {
    ($word:ty, $float:ty) => {
        impl Word for $word {
            fn truncate(bits: u64) -> Self {
                bits as Self
            }

            #[inline]
            fn float_rank(self) -> Self {
                const SIGN: $word = !(<$word>::MAX >> 1);
                match self & !SIGN {
                    magnitude if magnitude > <$float>::INFINITY.to_bits() => Self::MAX,
                    magnitude if self >= SIGN => SIGN - magnitude,
                    magnitude => SIGN + magnitude,
                }
            }
        }
    };
}
word!(u32, f32);
word!(u64, f64);

/// Maps a key to a number that ascends in the sorted output.
#[derive(Clone, Copy)]
pub(super) struct Order<W, const FLOAT: bool>(W);

impl<W: Word, const FLOAT: bool> Order<W, FLOAT> {
    pub fn new(format: Format) -> Self {
        Self(W::truncate(format.flip()))
    }

    #[inline]
    pub fn of(self, key: W) -> W {
        self.0 ^ if FLOAT { key.float_rank() } else { key }
    }
}

/// Calls `$function::<Word, Value, FLOAT>` for a [`Format`]. Values are bytes, since a caller's own may
/// be aligned to anything.
macro_rules! with_format {
    ($format:expr, $function:ident $arguments:tt) => {
        match ($format.key_bytes, $format.is_float()) {
            (4, false) => with_format!(@values $format, $function, u32, false, $arguments),
            (4, true) => with_format!(@values $format, $function, u32, true, $arguments),
            (_, false) => with_format!(@values $format, $function, u64, false, $arguments),
            (_, true) => with_format!(@values $format, $function, u64, true, $arguments),
        }
    };
    (@values $format:expr, $function:ident, $word:ty, $float:literal, $arguments:tt) => {
        match $format.value_bytes {
            0 => $function::<$word, [u8; 0], $float> $arguments,
            4 => $function::<$word, [u8; 4], $float> $arguments,
            _ => $function::<$word, [u8; 8], $float> $arguments,
        }
    };
}
pub(super) use with_format;
