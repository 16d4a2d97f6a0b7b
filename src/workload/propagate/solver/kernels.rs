//! Specialises the kernels in `shaders/propagate`, and rounds the host's tables, for one precision.

use std::marker::PhantomData;

use super::super::model::Model;
use crate::io::try_collect;
use crate::{Buffer, Complex, Device, Kernel, Real, Result};

pub(in super::super) trait Float: Real + Into<f64> + Default {
    const NAME: &str;
    /// What a kernel has to begin with.
    const DIRECTIVE: &str;
    const EPSILON: f64;
    /// Over the relative difference that rounding alone leaves between two ways across a few steps.
    const NOISE: f64;

    fn nearest(value: f64) -> Self;
}

impl Float for f32 {
    const NAME: &str = "f32";
    const DIRECTIVE: &str = "";
    const EPSILON: f64 = f32::EPSILON as f64;
    const NOISE: f64 = 16.0 * f32::EPSILON as f64;

    fn nearest(value: f64) -> Self {
        value as f32
    }
}

impl Float for f64 {
    const NAME: &str = "f64";
    const DIRECTIVE: &str = "enable wgpu_f64;";
    const EPSILON: f64 = f64::EPSILON;
    // No wider type makes up for a propagator's rounding, which is the same in each step.
    const NOISE: f64 = 64.0 * f64::EPSILON;

    fn nearest(value: f64) -> Self {
        value
    }
}

/// A kernel's file, followed by the files that it builds on.
pub(super) struct Source {
    pub name: &'static str,
    pub text: &'static str,
}

macro_rules! source {
    ($first:literal $(, $other:literal)*) => {
        $crate::workload::propagate::solver::kernels::Source {
            name: concat!("shaders/propagate/", $first),
            text: concat!(
                include_str!(concat!("../../../../shaders/propagate/", $first)),
                $(include_str!(concat!("../../../../shaders/propagate/", $other)),)*
                include_str!("../../../../shaders/propagate/common.wgsl"),
            ),
        }
    };
}
pub(super) use source;

/// A model on a device, in the precision `T`.
pub(super) struct Kernels<'a, T> {
    pub gpu: &'a Device,
    pub model: &'a Model,
    precision: PhantomData<T>,
}

impl<'a, T: Float> Kernels<'a, T> {
    pub fn new(gpu: &'a Device, model: &'a Model) -> Self {
        Self {
            gpu,
            model,
            precision: PhantomData,
        }
    }

    /// Compiles `entry`, with `MODES`, `POINTS` and these other constants.
    pub fn build(
        &self,
        source: &Source,
        entry: &str,
        constants: &[(&str, usize)],
    ) -> Result<Kernel> {
        // Nothing comes before the first file but a directive, so an error's line is that file's own.
        let mut text = format!("{}{}alias real = {};\n", T::DIRECTIVE, source.text, T::NAME);
        let sizes = [
            ("MODES", self.model.modes()),
            ("POINTS", self.model.points()),
        ];
        for (name, value) in sizes.iter().chain(constants) {
            text += &format!("const {name} = {value}u;\n");
        }
        let builder = self
            .gpu
            .kernel_builder(&text)
            .name(source.name)
            .entry(entry);
        // SAFETY: no index depends on the field. Each follows from the constants and from tables that
        // are made to match them, and the tests run every kernel checked and under the sanitiser.
        unsafe { builder.audited() }.build()
    }

    /// One thread for each frequency of each mode.
    pub fn plane_threads(&self) -> [usize; 2] {
        [self.model.points(), self.model.modes()]
    }

    /// Rounds a table of `len` numbers.
    pub fn upload_real(
        &self,
        len: usize,
        table: impl IntoIterator<Item = f64>,
    ) -> Result<Buffer<T>> {
        (self.gpu).upload(&try_collect(len, table.into_iter().map(T::nearest))?)
    }

    pub fn upload_complex(&self, table: &[Complex<f64>]) -> Result<Buffer<Complex<T>>> {
        let round = |z: &Complex<f64>| Complex::new(T::nearest(z.re), T::nearest(z.im));
        (self.gpu).upload(&try_collect(table.len(), table.iter().map(round))?)
    }

    /// A plane of factors, each with what its rounding lost, as `disperse` takes it.
    pub fn upload_propagators(
        &self,
        table: impl IntoIterator<Item = Complex<f64>>,
    ) -> Result<Buffer<T>> {
        let lost = |part: f64| part - T::nearest(part).into();
        let parts = (table.into_iter()).flat_map(|z| [z.re, z.im, lost(z.re), lost(z.im)]);
        self.upload_real(4 * self.model.plane_len(), parts)
    }

    /// The most elements in one buffer of scratch. More would only lengthen each launch.
    pub fn scratch_len(&self) -> usize {
        let limits = self.gpu.limits();
        let bytes = limits.binding_bytes.min(limits.buffer_bytes).min(64 << 20);
        bytes as usize / size_of::<Complex<T>>()
    }
}
