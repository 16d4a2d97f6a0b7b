//! Propagates a light pulse through a multimode fibre, on any device.
//!
//! This solves the generalised multimode nonlinear Schrödinger equation, with the Raman effect and
//! self-steepening. Units are ps, m and W. `docs/propagate.md` has the equation and the file formats.
//!
//! A fundamental soliton keeps its shape:
//!
//! ```
//! use isogpu::propagate::{Field, Propagation};
//! use isogpu::{Complex, Device};
//!
//! let time = (0..256).map(|point| (point - 128) as f32 * 0.1);
//! let pulse: Vec<_> = time.map(|t| Complex::from(1.0 / t.cosh())).collect();
//! let job = Propagation::builder(Field::new(1, &pulse)?)
//!     .betas(&[0.0, 0.0, -1.0])
//!     .gamma(1.0)
//!     .wavelength(1550e-9)
//!     .dt(0.1)
//!     .length(1.0)
//!     .steps(50)
//!     .build()?;
//!
//! let outcome = job.run(&Device::best()?)?;
//! let peak = outcome.field().samples::<f32>()?[128];
//! assert!((peak - Complex::cis(0.5)).norm() < 1e-4);
//! # Ok::<(), isogpu::Error>(())
//! ```

// What runs on a device, in `solver`, uses nothing of this crate that is not public.
mod beating;
mod builder;
mod checkpoint;
mod config;
mod dispersion;
mod field;
mod model;
mod outcome;
mod run;
mod solver;
mod spline;

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::builder::PropagationBuilder;
#[cfg(feature = "cli")]
pub(crate) use self::checkpoint::is_in_use;
pub(crate) use self::config::Config;
#[cfg(feature = "cli")]
pub(crate) use self::config::MAX_FILE_BYTES as MAX_CONFIG_BYTES;
pub use self::field::Field;
use self::model::Model;
pub use self::outcome::{Outcome, Warning};
pub use self::run::{Progress, Run};
use crate::{Device, Result};

/// How a step is taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Method {
    /// Fourth-order Runge-Kutta in the interaction picture.
    #[default]
    Rk4ip,
    /// The massively parallel algorithm: Picard iteration over several planes at once. It is of second order.
    Mpa,
}

/// A pulse, a fibre and a method, which have been checked against each other. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Propagation {
    model: Arc<Model>,
    notices: Vec<String>,
    /// Those that its arrays were read from.
    files: Vec<PathBuf>,
}

impl Propagation {
    /// Starts to describe what becomes of `field`.
    pub fn builder(field: Field) -> PropagationBuilder {
        PropagationBuilder::new(field)
    }

    /// Reads a configuration file, and the files that it names.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        config::load(path.as_ref())
    }

    /// Reads the text of a configuration file. Its paths are relative to `folder`.
    pub fn from_toml(text: &str, folder: impl AsRef<Path>) -> Result<Self> {
        Config::parse(text)?.build(folder.as_ref())
    }

    /// Propagates the pulse on `gpu`, and waits for the result.
    ///
    /// A run that blows up or does not converge is [`ErrorKind::Diverged`](crate::ErrorKind::Diverged).
    pub fn run(&self, gpu: &Device) -> Result<Outcome> {
        self.start().resume(gpu, |_| ControlFlow::Continue(()))
    }

    /// A run that reports its progress, and can stop and go on, on another device if need be.
    pub fn start(&self) -> Run {
        Run::new(Arc::clone(&self.model))
    }

    /// What was decided about the input, and its user should be told.
    pub fn notices(&self) -> &[String] {
        &self.notices
    }

    /// The reasons to doubt the result that are known before a run. Its outcome has them too.
    pub fn warnings(&self) -> &[Warning] {
        self.model.warning.as_slice()
    }

    /// The field at the start of the fibre.
    pub fn input(&self) -> &Field {
        &self.model.field
    }

    /// How a step is taken.
    pub fn method(&self) -> Method {
        self.model.method
    }

    /// The number of steps, after any rounding up to a multiple of the saves. Steps that adapt are more:
    /// see [`Outcome::steps`].
    pub fn steps(&self) -> u64 {
        self.model.steps
    }

    /// The relative error that the steps adapt to, if they do.
    pub fn step_tolerance(&self) -> Option<f64> {
        self.model.step_tolerance
    }

    pub(crate) fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// The shape of the field that a run gives.
    pub(crate) fn output_shape(&self) -> Vec<usize> {
        self.model.output_shape()
    }

    /// The fibre's length, in m.
    pub fn length(&self) -> f64 {
        self.model.length
    }

    /// The time between samples, in ps.
    pub fn dt(&self) -> f64 {
        self.model.dt
    }

    /// The carrier's wavelength, in m.
    pub fn wavelength(&self) -> f64 {
        self.model.wavelength
    }
}
