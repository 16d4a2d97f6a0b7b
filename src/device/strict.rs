//! Strict float mode for a whole job.

use super::Device;

impl Device {
    /// A handle to the same device, queue and buffers, whose kernels, transforms, scans and reductions are strict:
    /// each gives the same bits on every device. See
    /// [`KernelBuilder::strict_float`](crate::KernelBuilder::strict_float).
    ///
    /// ```
    /// # use isogpu::{Device, Reduction};
    /// let gpu = Device::best()?.with_strict_float(true);
    /// let subnormals = gpu.upload(&[f32::from_bits(1); 3])?;
    /// assert_eq!(gpu.reduce(&subnormals, Reduction::Sum)?.to_bits(), 3);
    /// # Ok::<(), isogpu::Error>(())
    /// ```
    #[must_use]
    pub fn with_strict_float(&self, strict: bool) -> Self {
        Self {
            strict_float: strict,
            ..self.clone()
        }
    }

    /// Whether this handle is one that [`with_strict_float`](Self::with_strict_float) made strict.
    pub fn has_strict_float(&self) -> bool {
        self.strict_float
    }
}
