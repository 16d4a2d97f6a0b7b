//! What is to be transformed, checked and apart from any device.

use std::fmt;

use super::Norm;
use crate::error::{Error, Result};

/// NumPy's own limit.
const MAX_DIMENSIONS: usize = 64;
/// Of those that are transformed.
const MAX_AXES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Precision {
    Single,
    Double,
}

impl Precision {
    /// The scalar's name in WGSL and in Rust.
    pub fn name(self) -> &'static str {
        match self {
            Self::Single => "f32",
            Self::Double => "f64",
        }
    }

    pub fn complex_bytes(self) -> usize {
        match self {
            Self::Single => 8,
            Self::Double => 16,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Task {
    Forward,
    Inverse,
    Convolve,
    RealForward,
    RealInverse,
    RealConvolve,
}

impl Task {
    pub fn convolves(self) -> bool {
        matches!(self, Self::Convolve | Self::RealConvolve)
    }

    pub fn is_inverse(self) -> bool {
        matches!(self, Self::Inverse | Self::RealInverse)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Problem {
    /// The batch comes first.
    pub shape: Vec<usize>,
    /// Indices into `shape`, in the caller's order.
    pub axes: Vec<usize>,
    pub norm: Norm,
    pub precision: Precision,
}

/// An array as three dimensions, of which the middle one is transformed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Lines {
    pub outer: usize,
    pub len: usize,
    /// Also the distance between the points of a line.
    pub inner: usize,
}

impl Problem {
    pub fn new(
        shape: &[usize],
        batch: usize,
        axes: Option<&[isize]>,
        norm: Norm,
        precision: Precision,
    ) -> Result<Self> {
        let dimensions = shape.len();
        if !(1..=MAX_DIMENSIONS).contains(&dimensions) {
            let message = format!(
                "a transform's shape has 1 to {MAX_DIMENSIONS} dimensions, not {dimensions}"
            );
            return Err(Error::invalid_argument(message)
                .with("dimensions", dimensions)
                .with("limit", MAX_DIMENSIONS));
        }
        let problem = Self {
            shape: [&[batch], shape].concat(),
            axes: match axes {
                Some(axes) => resolve_axes(axes, dimensions)?
                    .iter()
                    .map(|axis| axis + 1)
                    .collect(),
                None => (1..=dimensions).collect(),
            },
            norm,
            precision,
        };
        if problem.axes.len() > MAX_AXES {
            let count = problem.axes.len();
            let message = format!("a transform is along at most {MAX_AXES} axes, not {count}");
            return Err(Error::invalid_argument(message)
                .with("dimensions", count)
                .with("limit", MAX_AXES));
        }
        // Zeros are left out, so that no partial product can overflow either.
        let bytes = (problem.shape.iter()).try_fold(precision.complex_bytes(), |bytes, &len| {
            bytes.checked_mul(len.max(1))
        });
        match bytes.is_some_and(|bytes| isize::try_from(bytes).is_ok()) {
            true => Ok(problem),
            false => Err(Error::invalid_argument(format!(
                "a batch of {batch} arrays of shape {shape:?} has more than {} bytes",
                isize::MAX
            ))
            .with("batch", batch)
            .with("shape", shape)),
        }
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// The elements in one array of the batch.
    pub fn array_len(&self) -> usize {
        self.shape[1..].iter().product()
    }

    pub fn lines(&self, axis: usize) -> Lines {
        Lines {
            outer: self.shape[..axis].iter().product(),
            len: self.shape[axis],
            inner: self.shape[axis + 1..].iter().product(),
        }
    }

    /// The complex transform that is left of a real one when its last axis is done.
    pub fn halved(&self) -> Self {
        let mut rest = self.clone();
        if let Some(axis) = rest.axes.pop().filter(|&axis| self.shape[axis] > 0) {
            rest.shape[axis] = self.shape[axis] / 2 + 1;
        }
        rest
    }

    /// What the result of `task` is multiplied by.
    pub fn scale(&self, task: Task) -> f64 {
        let points: f64 = (self.axes.iter().map(|&axis| self.shape[axis] as f64)).product();
        match (self.norm, task.is_inverse()) {
            _ if task.convolves() => points.recip(),
            (Norm::Ortho, _) => points.sqrt().recip(),
            (Norm::Backward, true) | (Norm::Forward, false) => points.recip(),
            (Norm::Backward, false) | (Norm::Forward, true) => 1.0,
        }
    }
}

/// The caller's axes as indices into a shape of so many dimensions.
pub(crate) fn resolve_axes(axes: &[isize], dimensions: usize) -> Result<Vec<usize>> {
    let mut resolved = Vec::new();
    for &axis in axes {
        let refuse = |problem: &str| {
            Error::invalid_argument(format!(
                "axis {axis} {problem} for a shape of {dimensions} dimensions"
            ))
            .with("axis", axis)
            .with("dimensions", dimensions)
        };
        let index = match usize::try_from(axis) {
            Ok(index) => Some(index).filter(|&index| index < dimensions),
            Err(_) => dimensions.checked_add_signed(axis),
        };
        let index = index.ok_or_else(|| refuse("is out of range"))?;
        if resolved.contains(&index) {
            return Err(refuse("is given twice"));
        }
        resolved.push(index);
    }
    Ok(resolved)
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (precision, shape) = (self.precision.name(), &self.shape[1..]);
        write!(f, "{precision}, shape {shape:?}")?;
        if self.axes.len() < shape.len() {
            let axes: Vec<usize> = self.axes.iter().map(|axis| axis - 1).collect();
            write!(f, ", axes {axes:?}")?;
        }
        write!(f, ", batch {}", self.shape[0])
    }
}
