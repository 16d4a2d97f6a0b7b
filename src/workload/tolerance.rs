//! How far two arrays of floats may be apart.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Arrays agree if they meet any of the bounds that are set. With none set, their bits must be equal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tolerance {
    /// For each element, in units in the last place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ulps: Option<u64>,
    /// As `ulps`, but an element under the median magnitude gets the median's unit. A sum that cancels
    /// is only as accurate as its terms.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scaled_ulps: Option<u64>,
    /// For each element.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub absolute: Option<f64>,
    /// For the whole array: the L2 norm of the difference over that of the expected values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub relative: Option<f64>,
}

impl Tolerance {
    /// The scaled ULPs that a kernel of unknown arithmetic may add, if its largest buffer has `len` elements.
    ///
    /// The floor is room for contraction, and for what WGSL allows a division or a maths function. The rest
    /// fits a product of matrices, whose sums have √len terms, and so an error that grows as ⁴√len.
    pub fn ulps_of_a_launch(len: usize) -> u64 {
        (4 * len.isqrt().isqrt() as u64).max(32)
    }

    pub fn scaled(ulps: u64) -> Self {
        Self {
            scaled_ulps: Some(ulps),
            ..Self::default()
        }
    }

    pub fn is_exact(&self) -> bool {
        *self == Self::default()
    }
}

impl fmt::Display for Tolerance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bounds = [
            self.ulps.map(|it| format!("{it} ULPs")),
            self.scaled_ulps.map(|it| format!("{it} scaled ULPs")),
            self.absolute.map(|it| format!("{it:.1e} absolute")),
            self.relative.map(|it| format!("{it:.1e} relative L2")),
        ];
        match self.is_exact() {
            true => f.write_str("exact"),
            false => f.write_str(&Vec::from_iter(bounds.into_iter().flatten()).join(" or ")),
        }
    }
}
