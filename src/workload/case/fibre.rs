//! The `propagate` step's parameters, apart from the field.

use num_complex::Complex64;

use super::data::Contents;
use super::format::Fibre;
use crate::error::Result;
use crate::io::{Array, DType, invalid_file};
use crate::workload::propagate::{Field, Method, Propagation};

#[derive(Debug)]
pub(super) struct FibreOp {
    pub modes: usize,
    /// (orders, modes)
    pub betas: Vec<Complex64>,
    /// (modes, modes, modes, modes), or empty.
    pub coupling: Vec<f64>,
    pub config: Fibre,
}

impl FibreOp {
    /// As in a configuration file.
    const PLANES: usize = 10;
    const TOLERANCE: f64 = 5e-4;
    const MAX_VALUES: usize = 1 << 27;

    pub fn new(
        field: &Contents,
        betas: &Contents,
        coupling: Option<&Contents>,
        config: &Fibre,
    ) -> Result<Self> {
        let (true, &[modes, _]) = (field.dtype.is_complex(), &field.shape[..]) else {
            return Err(invalid_file(
                "the field is complex, with the shape (modes, points)",
            ));
        };
        if [field, betas]
            .into_iter()
            .chain(coupling)
            .any(|it| it.len() > Self::MAX_VALUES)
        {
            return Err(invalid_file(format!(
                "an array is over the limit of {} values",
                Self::MAX_VALUES
            )));
        }
        let widened = |contents: &Contents, dtype| Array::clone(&*contents.array()?).convert(dtype);
        let coupling = coupling.map(|it| Ok(widened(it, DType::F64)?.as_slice()?.to_vec()));
        let op = Self {
            modes,
            betas: widened(betas, DType::C128)?.as_slice()?.to_vec(),
            coupling: coupling.unwrap_or(Result::Ok(Vec::new()))?,
            config: config.clone(),
        };
        op.propagation(&*field.array()?)?;
        Ok(op)
    }

    /// MPA's planes and tolerance.
    pub fn iteration(&self) -> Option<(usize, f64)> {
        let Fibre {
            planes, tolerance, ..
        } = self.config;
        (self.config.method == Method::Mpa).then(|| {
            (
                planes.unwrap_or(Self::PLANES),
                tolerance.unwrap_or(Self::TOLERANCE),
            )
        })
    }

    pub fn propagation(&self, field: &Array) -> Result<Propagation> {
        let field = match field.dtype() {
            DType::C64 => Field::new::<f32>(self.modes, field.as_slice()?),
            _ => Field::new::<f64>(self.modes, field.as_slice()?),
        };
        let config = &self.config;
        let mut builder = Propagation::builder(field?)
            .betas(&self.betas)
            .wavelength(config.wavelength)
            .dt(config.dt)
            .length(config.length)
            .steps(config.steps)
            .raman_fraction(config.raman_fraction)
            .self_steepening(config.self_steepening)
            .method(config.method);
        if let Some((planes, tolerance)) = self.iteration() {
            builder = builder.planes(planes).tolerance(tolerance);
        }
        if !self.coupling.is_empty() {
            builder = builder.coupling(&self.coupling);
        }
        builder.build()
    }
}
