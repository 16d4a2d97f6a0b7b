//! Specialises the kernels in `shaders/propagate`, and rounds the host's tables, for one precision.

use std::marker::PhantomData;

use super::super::model::Model;
use crate::{Buffer, Complex, Device, Kernel, Real, Result};

pub(in super::super) trait Float: Real + Into<f64> + Default {
    const NAME: &str;
    /// What a kernel has to begin with.
    const DIRECTIVE: &str;
    const EPSILON: f64;

    fn nearest(value: f64) -> Self;
}

impl Float for f32 {
    const NAME: &str = "f32";
    const DIRECTIVE: &str = "";
    const EPSILON: f64 = f32::EPSILON as f64;

    fn nearest(value: f64) -> Self {
        value as f32
    }
}

impl Float for f64 {
    const NAME: &str = "f64";
    const DIRECTIVE: &str = "enable wgpu_f64;";
    const EPSILON: f64 = f64::EPSILON;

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

    pub fn upload_real(&self, table: &[f64]) -> Result<Buffer<T>> {
        self.gpu
            .upload(&table.iter().copied().map(T::nearest).collect::<Vec<_>>())
    }

    pub fn upload_complex(&self, table: &[Complex<f64>]) -> Result<Buffer<Complex<T>>> {
        self.gpu.upload(&narrow(table))
    }

    /// Each factor with what its rounding lost, as `disperse` takes it.
    pub fn upload_propagators(&self, table: &[Complex<f64>]) -> Result<Buffer<T>> {
        let lost = |part: f64| part - T::nearest(part).into();
        let parts = table
            .iter()
            .flat_map(|z| [z.re, z.im, lost(z.re), lost(z.im)]);
        self.gpu.upload(&parts.map(T::nearest).collect::<Vec<_>>())
    }

    /// The most elements in one buffer of scratch. More would only lengthen each launch.
    pub fn scratch_len(&self) -> usize {
        let limits = self.gpu.limits();
        let bytes = limits.binding_bytes.min(limits.buffer_bytes).min(64 << 20);
        bytes as usize / size_of::<Complex<T>>()
    }
}

pub(super) fn narrow<T: Float>(values: &[Complex<f64>]) -> Vec<Complex<T>> {
    let round = |z: &Complex<f64>| Complex::new(T::nearest(z.re), T::nearest(z.im));
    values.iter().map(round).collect()
}
