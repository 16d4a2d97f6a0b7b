//! How a texel's channels lie in memory.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};
use crate::io::DType;

/// What the bits of a channel mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    Unorm,
    Snorm,
    Uint,
    Sint,
    Float,
    /// Colours on the sRGB curve, with a `Unorm` alpha.
    Srgb,
}

/// Calls the macro `$with` on the table of formats: each one's variant, name, encoding and channel widths.
macro_rules! image_formats {
    ($with:ident) => {
        $with! {
            R8Unorm "r8unorm" Unorm [8]
            R8Snorm "r8snorm" Snorm [8]
            R8Uint "r8uint" Uint [8]
            R8Sint "r8sint" Sint [8]
            Rg8Unorm "rg8unorm" Unorm [8, 8]
            Rg8Snorm "rg8snorm" Snorm [8, 8]
            Rg8Uint "rg8uint" Uint [8, 8]
            Rg8Sint "rg8sint" Sint [8, 8]
            Rgba8Unorm "rgba8unorm" Unorm [8, 8, 8, 8]
            Rgba8UnormSrgb "rgba8unorm-srgb" Srgb [8, 8, 8, 8]
            Rgba8Snorm "rgba8snorm" Snorm [8, 8, 8, 8]
            Rgba8Uint "rgba8uint" Uint [8, 8, 8, 8]
            Rgba8Sint "rgba8sint" Sint [8, 8, 8, 8]
            Bgra8Unorm "bgra8unorm" Unorm [8, 8, 8, 8]
            Bgra8UnormSrgb "bgra8unorm-srgb" Srgb [8, 8, 8, 8]
            R16Unorm "r16unorm" Unorm [16]
            R16Snorm "r16snorm" Snorm [16]
            R16Uint "r16uint" Uint [16]
            R16Sint "r16sint" Sint [16]
            R16Float "r16float" Float [16]
            Rg16Unorm "rg16unorm" Unorm [16, 16]
            Rg16Snorm "rg16snorm" Snorm [16, 16]
            Rg16Uint "rg16uint" Uint [16, 16]
            Rg16Sint "rg16sint" Sint [16, 16]
            Rg16Float "rg16float" Float [16, 16]
            Rgba16Unorm "rgba16unorm" Unorm [16, 16, 16, 16]
            Rgba16Snorm "rgba16snorm" Snorm [16, 16, 16, 16]
            Rgba16Uint "rgba16uint" Uint [16, 16, 16, 16]
            Rgba16Sint "rgba16sint" Sint [16, 16, 16, 16]
            Rgba16Float "rgba16float" Float [16, 16, 16, 16]
            R32Uint "r32uint" Uint [32]
            R32Sint "r32sint" Sint [32]
            R32Float "r32float" Float [32]
            Rg32Uint "rg32uint" Uint [32, 32]
            Rg32Sint "rg32sint" Sint [32, 32]
            Rg32Float "rg32float" Float [32, 32]
            Rgba32Uint "rgba32uint" Uint [32, 32, 32, 32]
            Rgba32Sint "rgba32sint" Sint [32, 32, 32, 32]
            Rgba32Float "rgba32float" Float [32, 32, 32, 32]
            Rgb10a2Unorm "rgb10a2unorm" Unorm [10, 10, 10, 2]
            Rgb10a2Uint "rgb10a2uint" Uint [10, 10, 10, 2]
            Rg11b10Ufloat "rg11b10ufloat" Float [11, 11, 10]
        }
    };
}

#[cfg(feature = "wgpu-31")]
pub(crate) use image_formats;

macro_rules! declare_formats {
    ($($variant:ident $name:literal $encoding:ident $widths:tt)*) => {
        /// The format of an [`Image`](crate::Image)'s texels. Names and layouts are WebGPU's.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum ImageFormat {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl ImageFormat {
            /// Every format.
            pub const ALL: &'static [Self] = &[$(Self::$variant),*];

            /// The name that parses as this format: `"rgba8unorm"`.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub(crate) fn encoding(self) -> Encoding {
                match self { $(Self::$variant => Encoding::$encoding,)* }
            }

            /// Of each channel, in bits.
            pub(crate) fn widths(self) -> &'static [u32] {
                match self { $(Self::$variant => &$widths,)* }
            }
        }
    };
}

image_formats!(declare_formats);

impl ImageFormat {
    /// The size of one texel.
    pub fn texel_bytes(self) -> usize {
        self.widths().iter().sum::<u32>() as usize / 8
    }

    pub(crate) fn is_bgra(self) -> bool {
        matches!(self, Self::Bgra8Unorm | Self::Bgra8UnormSrgb)
    }

    /// The type in which a kernel sees a channel: `"f32"`, `"u32"` or `"i32"`.
    pub(crate) fn sampled_type(self) -> &'static str {
        match self.encoding() {
            Encoding::Uint => "u32",
            Encoding::Sint => "i32",
            _ => "f32",
        }
    }

    /// A texel as the elements of an array: their type and number. A packed texel is one `u32`.
    pub(crate) fn elements(self) -> (DType, usize) {
        use Encoding::{Float, Sint, Snorm};
        let dtype = match (self.widths()[0], self.encoding()) {
            (8, Sint | Snorm) => DType::I8,
            (8, _) => DType::U8,
            (16, Sint | Snorm) => DType::I16,
            (16, Float) => DType::F16,
            (16, _) => DType::U16,
            (32, Sint) => DType::I32,
            (32, Float) => DType::F32,
            _ => DType::U32,
        };
        (dtype, self.texel_bytes() / dtype.size())
    }
}

impl fmt::Display for ImageFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for ImageFormat {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        super::named(text, Self::ALL.iter().map(|&it| (it.name(), it)))
    }
}
