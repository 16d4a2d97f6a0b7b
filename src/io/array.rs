//! An n-dimensional array on the host whose element type is known only at run time.

use std::fmt;

use super::scalar::Fit;
use super::{DType, Element, Scalar, try_zeros};
use crate::error::{Error, Result};

/// NumPy's own limit.
pub(super) const MAX_AXES: usize = 64;

/// Elements in C order and the host's byte order.
#[derive(Clone, PartialEq)]
pub(crate) struct Array {
    dtype: DType,
    shape: Vec<usize>,
    len: usize,
    /// Words rather than bytes, so that a slice of any element type is aligned.
    words: Vec<u64>,
}

impl Array {
    /// Costs no memory until it is written, so fill it through `as_mut_slice` to hold a result once.
    pub(crate) fn zeros(dtype: DType, shape: &[usize]) -> Result<Self> {
        let bytes = byte_count(dtype, shape)?;
        Ok(Self {
            dtype,
            shape: shape.to_vec(),
            len: bytes / dtype.size(),
            words: try_zeros(bytes.div_ceil(8))?,
        })
    }

    pub(crate) fn from_slice<T: Element>(shape: &[usize], values: &[T]) -> Result<Self> {
        Self::from_bytes(T::DTYPE, shape, bytemuck::cast_slice(values))
    }

    pub(crate) fn from_bytes(dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<Self> {
        if byte_count(dtype, shape)? != bytes.len() {
            return Err(Error::invalid_argument(format!(
                "{} bytes are not an array of {dtype} with shape {}",
                bytes.len(),
                Shape(shape)
            )));
        }
        let mut array = Self::zeros(dtype, shape)?;
        array.bytes_mut().copy_from_slice(bytes);
        Ok(array)
    }

    pub(crate) fn dtype(&self) -> DType {
        self.dtype
    }

    pub(crate) fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of elements.
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.len * self.dtype.size()]
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.words)[..self.len * self.dtype.size()]
    }

    pub(crate) fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.expect(T::DTYPE)?;
        Ok(bytemuck::cast_slice(self.bytes()))
    }

    pub(crate) fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        self.expect(T::DTYPE)?;
        Ok(bytemuck::cast_slice_mut(self.bytes_mut()))
    }

    /// Every element, widened without loss.
    pub(crate) fn scalars(&self) -> impl ExactSizeIterator<Item = Scalar> {
        let elements = self.bytes().chunks_exact(self.dtype.size());
        elements.map(|bytes| Scalar::load(self.dtype, bytes))
    }

    /// The same elements under another shape.
    pub(crate) fn reshape(mut self, shape: &[usize]) -> Result<Self> {
        if byte_count(self.dtype, shape)? != self.bytes().len() {
            return Err(Error::invalid_argument(format!(
                "{} elements do not have the shape {}",
                self.len,
                Shape(shape)
            )));
        }
        self.shape = shape.to_vec();
        Ok(self)
    }

    /// The same values as `dtype`, or an error that names the first one that would change.
    pub(crate) fn convert(self, dtype: DType) -> Result<Self> {
        Ok(self.cast(dtype, Fit::Exact)?.0)
    }

    /// Like [`convert`](Self::convert), but a float may become the nearest one of a narrower type.
    pub(crate) fn round_to(self, dtype: DType) -> Result<Self> {
        Ok(self.cast(dtype, Fit::Rounded)?.0)
    }

    /// Converts with no fit worse than `allowed`, and returns the worst that it met.
    pub(super) fn cast(self, dtype: DType, allowed: Fit) -> Result<(Self, Fit)> {
        if dtype == self.dtype {
            return Ok((self, Fit::Exact));
        }
        let mut result = Self::zeros(dtype, &self.shape)?;
        let mut worst = Fit::Exact;
        let slots = result.bytes_mut().chunks_exact_mut(dtype.size());
        for (index, (value, slot)) in self.scalars().zip(slots).enumerate() {
            worst = worst.max(value.store(dtype, slot));
            if worst > allowed {
                let from = self.dtype;
                return Err(Error::invalid_argument(format!(
                    "{from} does not convert to {dtype} without loss: element {index} is {value}"
                ))
                .with("index", index));
            }
        }
        Ok((result, worst))
    }

    fn expect(&self, dtype: DType) -> Result<()> {
        if self.dtype == dtype {
            return Ok(());
        }
        Err(Error::invalid_argument(format!(
            "the array holds {}, not {dtype}",
            self.dtype
        )))
    }
}

/// The size of such an array. Like NumPy, it refuses huge axes even beside an empty one.
pub(super) fn byte_count(dtype: DType, shape: &[usize]) -> Result<usize> {
    if shape.len() > MAX_AXES {
        return Err(Error::invalid_argument(format!(
            "an array has {} axes, over the limit of {MAX_AXES}",
            shape.len()
        )));
    }
    let bytes = (shape.iter())
        .try_fold(dtype.size(), |bytes, &axis| bytes.checked_mul(axis.max(1)))
        .filter(|&bytes| isize::try_from(bytes).is_ok())
        .ok_or_else(|| {
            Error::invalid_argument(format!("the shape {} is too large", Shape(shape)))
        })?;
    Ok(if shape.contains(&0) { 0 } else { bytes })
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.dtype, Shape(&self.shape))
    }
}

/// Shows a shape as NumPy does: `(3,)` or `(2, 4)`.
pub(crate) struct Shape<'a>(pub &'a [usize]);

impl fmt::Display for Shape<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let axes: Vec<_> = self.0.iter().map(usize::to_string).collect();
        let comma = if axes.len() == 1 { "," } else { "" };
        write!(f, "({}{comma})", axes.join(", "))
    }
}
