//! How far two arrays may be apart.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::io::Array;
use crate::shader::{Layout, Parts};

/// Floats that are this close agree by default, with nothing measured.
const FEW_ULPS: u64 = 4;
/// A struct with more is judged in the one type that its array has.
const MAX_MEMBERS: usize = 1024;

/// Arrays agree if they meet any of the bounds that are set. With none set, their bits must be equal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tolerance {
    /// For each element, in units in the last place. An integer's is 1.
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
    pub fn few_ulps() -> Self {
        Self {
            ulps: Some(FEW_ULPS),
            ..Self::default()
        }
    }

    /// What a tolerance that was given for floats and integers alike asks of the integers. The other bounds
    /// are about rounding, and would let an index be wrong.
    pub fn for_integers_beside_floats(self) -> Self {
        Self {
            absolute: self.absolute.filter(|&it| it >= 1.0),
            ..Self::default()
        }
    }

    pub fn is_valid(&self) -> bool {
        let mut bounds = self.absolute.into_iter().chain(self.relative);
        bounds.all(|bound| bound.is_finite() && bound >= 0.0)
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

/// All that decides whether two arrays agree.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Criterion {
    pub tolerance: Tolerance,
    /// Whether a float beyond the tolerance agrees if it is within the `spread`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_measured: bool,
    /// How far rounding alone may move each scalar, as `parity::spread` writes it.
    #[serde(skip)]
    pub spread: Option<Arc<Array>>,
    /// The axes that transforms went along. The relative bound then holds for each line on its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lines: Option<Vec<usize>>,
    /// Of an array that stands for structs of several types.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<Member>,
}

impl Criterion {
    pub fn measured() -> Self {
        Self {
            is_measured: true,
            ..Tolerance::few_ulps().into()
        }
    }
}

impl From<Tolerance> for Criterion {
    fn from(tolerance: Tolerance) -> Self {
        Self {
            tolerance,
            ..Self::default()
        }
    }
}

impl fmt::Display for Criterion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.tolerance.fmt(f)?;
        match (self.is_measured, &self.spread) {
            (true, Some(_)) => f.write_str(", or the measured spread of rounding"),
            _ if self.lines.is_some() => f.write_str(" for each line"),
            _ => Ok(()),
        }
    }
}

/// The scalars of an array that belong to one member of a struct.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Member {
    /// With `[]` for each index: `[].position[]`.
    path: String,
    /// Of a float. An integer has none.
    pub bytes: Option<usize>,
    first: u64,
    /// For each index, its length and the scalars from one value to the next.
    axes: Vec<(u64, u64)>,
}

impl Member {
    pub fn all_of(layout: &Layout) -> Vec<Self> {
        /// Returns how many scalars `layout` has.
        fn gather(layout: &Layout, members: &mut Vec<Member>) -> u64 {
            let start = members.len();
            match &layout.parts {
                _ if start > MAX_MEMBERS => 0,
                Parts::Scalar(dtype) => {
                    members.push(Member {
                        path: String::new(),
                        bytes: (!dtype.is_integer()).then(|| dtype.size()),
                        first: 0,
                        axes: Vec::new(),
                    });
                    1
                }
                Parts::Array {
                    length, element, ..
                } => {
                    let each = gather(element, members);
                    let length = length.unwrap_or(u32::MAX).into();
                    for member in &mut members[start..] {
                        member.path.insert_str(0, "[]");
                        member.axes.insert(0, (length, each));
                    }
                    each.saturating_mul(length)
                }
                Parts::Struct(fields) => fields.iter().fold(0, |before: u64, field| {
                    let start = members.len();
                    let own = gather(&field.layout, members);
                    for member in &mut members[start..] {
                        member.path.insert_str(0, &format!(".{}", field.name));
                        member.first += before;
                    }
                    before.saturating_add(own)
                }),
            }
        }
        let mut members = Vec::new();
        gather(layout, &mut members);
        if members.len() > MAX_MEMBERS {
            members.clear();
        }
        members
    }

    /// Gives `visit` each index of the scalar at `index`, and returns whether that is one of this member's.
    fn locate(&self, index: usize, mut visit: impl FnMut(u64)) -> bool {
        let rest = (index as u64).checked_sub(self.first).and_then(|rest| {
            self.axes.iter().try_fold(rest, |rest, &(length, each)| {
                visit(rest.checked_div(each).filter(|&it| it < length)?);
                Some(rest % each)
            })
        });
        rest == Some(0)
    }

    pub fn has(&self, index: usize) -> bool {
        self.locate(index, |_| {})
    }

    /// As WGSL would reach the scalar at `index`.
    pub fn name(&self, index: usize) -> String {
        let mut name = self.path.clone();
        self.locate(index, |at| {
            name = name.replacen("[]", &format!("[{at}]"), 1)
        });
        name
    }
}
