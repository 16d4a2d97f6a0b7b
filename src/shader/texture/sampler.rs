//! How a kernel's sampler filters and wraps.

use crate::error::{Error, Result};
use crate::shader::Binding;

/// How the texels, or the mip levels, around a position are combined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FilterMode {
    /// The nearest one is taken.
    #[default]
    Nearest,
    /// They are interpolated.
    Linear,
}

/// What lies beyond an image's edge.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AddressMode {
    /// The texel at the edge.
    #[default]
    ClampToEdge,
    /// The image again.
    Repeat,
    /// The image's mirror image, then the image, and so on.
    MirrorRepeat,
}

/// When a `sampler_comparison` gives 1 for a texel, rather than 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CompareFunction {
    /// Never.
    Never,
    /// `reference < texel`
    Less,
    /// `reference == texel`
    Equal,
    /// `reference <= texel`
    LessEqual,
    /// `reference > texel`
    Greater,
    /// `reference != texel`
    NotEqual,
    /// `reference >= texel`
    GreaterEqual,
    /// Always.
    Always,
}

/// The part of a [`Sampler`] that is compiled into a kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct SamplerModes {
    pub mag_filter: FilterMode,
    pub min_filter: FilterMode,
    pub mipmap_filter: FilterMode,
    pub address: [AddressMode; 3],
    pub compare: Option<CompareFunction>,
}

/// The value of a kernel's `sampler` or `sampler_comparison`. It belongs to no device.
///
/// ```
/// use isogpu::{AddressMode, FilterMode, Sampler};
///
/// let tiling = Sampler::linear().mipmap_filter(FilterMode::Nearest).address_mode(AddressMode::Repeat);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Sampler {
    pub(crate) modes: SamplerModes,
    pub(crate) lod: [f32; 2],
}

impl Sampler {
    /// Takes the nearest texel of the nearest level, and clamps to the edge: WebGPU's default.
    pub fn nearest() -> Self {
        Self {
            modes: SamplerModes::default(),
            lod: [0.0, 32.0],
        }
    }

    /// Interpolates between texels and between levels, and clamps to the edge.
    pub fn linear() -> Self {
        let linear = FilterMode::Linear;
        (Self::nearest().mag_filter(linear).min_filter(linear)).mipmap_filter(linear)
    }

    /// The filter at a level of detail of 0.
    pub fn mag_filter(mut self, filter: FilterMode) -> Self {
        self.modes.mag_filter = filter;
        self
    }

    /// The filter at a level of detail above 0.
    pub fn min_filter(mut self, filter: FilterMode) -> Self {
        self.modes.min_filter = filter;
        self
    }

    /// The filter between mip levels.
    pub fn mipmap_filter(mut self, filter: FilterMode) -> Self {
        self.modes.mipmap_filter = filter;
        self
    }

    /// One mode for every axis.
    pub fn address_mode(self, mode: AddressMode) -> Self {
        self.address_modes([mode; 3])
    }

    /// A mode for each of u, v and w.
    pub fn address_modes(mut self, modes: [AddressMode; 3]) -> Self {
        self.modes.address = modes;
        self
    }

    /// Holds the level of detail between `min` and `max`. The default is 0 to 32.
    pub fn lod_clamp(mut self, min: f32, max: f32) -> Self {
        self.lod = [min, max];
        self
    }

    /// Makes it the value of a `sampler_comparison`.
    pub fn compare(mut self, function: CompareFunction) -> Self {
        self.modes.compare = Some(function);
        self
    }

    /// Why it cannot be the value of `declared`, as the rest of a sentence that starts with the variable.
    pub(crate) fn problem(&self, declared: &Binding) -> Option<String> {
        let [min, max] = self.lod;
        match (declared.is_comparison(), self.modes.compare) {
            (true, None) => Some("needs a `compare` function".to_owned()),
            (false, Some(_)) => Some("takes no `compare` function".to_owned()),
            _ if 0.0 <= min && min <= max => None,
            _ => Some(format!(
                "needs a range of levels that starts at 0 or later, not {min} to {max}"
            )),
        }
    }

    /// Sets a member of WebGPU's sampler descriptor from text. `filter` and `address_mode` set three at once.
    pub(crate) fn set(&mut self, member: &str, text: &str) -> Result<()> {
        use {AddressMode::*, CompareFunction::*, FilterMode::*};
        let filter = || super::named(text, [("nearest", Nearest), ("linear", Linear)]);
        let address = || {
            let names = ["clamp-to-edge", "repeat", "mirror-repeat"];
            super::named(
                text,
                names.into_iter().zip([ClampToEdge, Repeat, MirrorRepeat]),
            )
        };
        let level = || {
            let wrong = |_| Error::invalid_argument(format!("`{text}` is not a number"));
            text.parse().map_err(wrong)
        };
        let modes = &mut self.modes;
        match member {
            "filter" => [modes.mag_filter, modes.min_filter, modes.mipmap_filter] = [filter()?; 3],
            "mag_filter" => modes.mag_filter = filter()?,
            "min_filter" => modes.min_filter = filter()?,
            "mipmap_filter" => modes.mipmap_filter = filter()?,
            "address_mode" => modes.address = [address()?; 3],
            "address_mode_u" => modes.address[0] = address()?,
            "address_mode_v" => modes.address[1] = address()?,
            "address_mode_w" => modes.address[2] = address()?,
            "lod_min_clamp" => self.lod[0] = level()?,
            "lod_max_clamp" => self.lod[1] = level()?,
            "compare" => {
                let functions = [
                    ("never", Never),
                    ("less", Less),
                    ("equal", Equal),
                    ("less-equal", LessEqual),
                    ("greater", Greater),
                    ("not-equal", NotEqual),
                    ("greater-equal", GreaterEqual),
                    ("always", Always),
                ];
                modes.compare = Some(super::named(text, functions)?);
            }
            _ => {
                return Err(Error::invalid_argument(
                    "a sampler has `filter`, `mag_filter`, `min_filter`, `mipmap_filter`, `address_mode` (also with \
                     `_u`, `_v` or `_w`), `lod_min_clamp`, `lod_max_clamp` and `compare`",
                ));
            }
        }
        Ok(())
    }
}

impl Binding {
    pub(crate) fn is_comparison(&self) -> bool {
        self.type_name == "sampler_comparison"
    }
}
