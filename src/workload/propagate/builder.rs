//! Describing a propagation in code, and every check of its values.

use std::f64::consts::TAU;
use std::fmt::Display;
use std::sync::Arc;

use super::dispersion::Dispersion;
use super::model::{LIGHT_SPEED, Model, kerr_factor};
use super::spline::{MIN_KNOTS, Spline};
use super::{Field, Method, Propagation, beating};
use crate::io::Shape;
use crate::{Complex, Error, Result};

pub(super) const MAX_MODES: usize = 32;
/// Of all modes together. Kernels index with 32 bits.
pub(super) const MAX_SAMPLES: usize = 1 << 27;
pub(super) const MAX_ORDERS: usize = 64;
pub(super) const MAX_TABLE_VALUES: usize = 1 << 22;
pub(super) const MAX_STEPS: u64 = 1_000_000_000;
/// Where steps adapt, and no number is given.
const FEWEST_STEPS: u64 = 32;
const MAX_PLANES: usize = 1024;
const MAX_SAVES: usize = 100_000;

/// Describes a [`Propagation`]. Its methods have the names and units of the configuration file's keys.
///
/// The wavelength, `dt`, the length, and the steps or their tolerance have no default. Without betas
/// the fibre has no dispersion, and without a coupling it is linear.
#[derive(Clone, Debug)]
#[must_use]
pub struct PropagationBuilder {
    field: Field,
    betas: Vec<Complex<f64>>,
    /// Where `betas` is a table.
    frequencies: Option<Vec<f64>>,
    coupling: Coupling,
    wavelength: Option<f64>,
    dt: Option<f64>,
    length: Option<f64>,
    steps: Option<u64>,
    step_tolerance: Option<f64>,
    raman_fraction: f64,
    self_steepening: bool,
    method: Method,
    planes: usize,
    tolerance: f64,
    saves: Option<usize>,
}

#[derive(Clone, Debug)]
enum Coupling {
    None,
    Tensor(Vec<f64>),
    Gamma(f64),
}

impl PropagationBuilder {
    pub(super) fn new(field: Field) -> Self {
        Self {
            field,
            betas: Vec::new(),
            frequencies: None,
            coupling: Coupling::None,
            wavelength: None,
            dt: None,
            length: None,
            steps: None,
            step_tolerance: None,
            raman_fraction: 0.0,
            self_steepening: false,
            method: Method::default(),
            planes: 10,
            tolerance: 5e-4,
            saves: None,
        }
    }

    /// βₖ in psᵏ/m, as (orders, modes) from order 0. An imaginary part is loss: Im β₀ = α/2.
    pub fn betas<B: Copy + Into<Complex<f64>>>(mut self, betas: &[B]) -> Self {
        self.betas = betas.iter().map(|&beta| beta.into()).collect();
        self.frequencies = None;
        self
    }

    /// β in 1/m, as (frequencies, modes), in place of [`betas`](Self::betas). The `frequencies` are in
    /// THz, in any order, and lie on both sides of the carrier. A cubic spline joins them.
    pub fn beta_table<B: Copy + Into<Complex<f64>>>(
        self,
        frequencies: &[f64],
        betas: &[B],
    ) -> Self {
        Self {
            frequencies: Some(frequencies.to_vec()),
            ..self.betas(betas)
        }
    }

    /// The tensor S in 1/m², as (modes, modes, modes, modes).
    pub fn coupling(mut self, tensor: &[f64]) -> Self {
        self.coupling = Coupling::Tensor(tensor.to_vec());
        self
    }

    /// The coupling of a single mode, as its nonlinear coefficient in 1/(W·m).
    pub fn gamma(mut self, gamma: f64) -> Self {
        self.coupling = Coupling::Gamma(gamma);
        self
    }

    /// The carrier's wavelength, in m.
    pub fn wavelength(mut self, wavelength: f64) -> Self {
        self.wavelength = Some(wavelength);
        self
    }

    /// The time between samples, in ps.
    pub fn dt(mut self, dt: f64) -> Self {
        self.dt = Some(dt);
        self
    }

    /// The fibre's length, in m.
    pub fn length(mut self, length: f64) -> Self {
        self.length = Some(length);
        self
    }

    /// The number of equal steps. It is rounded up to a multiple of the saves.
    pub fn steps(mut self, steps: u64) -> Self {
        self.steps = Some(steps);
        self
    }

    /// Adapts the step along the fibre, aiming at this relative error in the final field, and gives an
    /// [estimate](super::Outcome::error_estimate) of what it reached. It needs [`Method::Rk4ip`].
    ///
    /// [`steps`](Self::steps) is then optional, and no step is longer than it would make them.
    pub fn step_tolerance(mut self, tolerance: f64) -> Self {
        self.step_tolerance = Some(tolerance);
        self
    }

    /// The delayed part of the response: 0.18 for silica. The default is 0.
    pub fn raman_fraction(mut self, fraction: f64) -> Self {
        self.raman_fraction = fraction;
        self
    }

    /// Whether the nonlinearity grows with frequency. By default it does not.
    pub fn self_steepening(mut self, is_on: bool) -> Self {
        self.self_steepening = is_on;
        self
    }

    /// The default is [`Method::Rk4ip`].
    pub fn method(mut self, method: Method) -> Self {
        self.method = method;
        self
    }

    /// The steps that [`Method::Mpa`] takes at once. The default is 10.
    pub fn planes(mut self, planes: usize) -> Self {
        self.planes = planes;
        self
    }

    /// The relative change under which [`Method::Mpa`] stops iterating. The default is 5e-4.
    pub fn tolerance(mut self, tolerance: f64) -> Self {
        self.tolerance = tolerance;
        self
    }

    /// Keeps the field at this many equally spaced distances, after the input.
    pub fn saves(mut self, saves: usize) -> Self {
        self.saves = Some(saves);
        self
    }

    /// Checks every value. An error's field `"key"` names the one at fault.
    pub fn build(self) -> Result<Propagation> {
        check_field(&self.field)?;
        let modes = self.field.modes();
        let wavelength = positive("wavelength", self.wavelength)?;
        if wavelength >= 1.0 {
            let problem = format!("is {wavelength}, but its unit is the metre: 1550 nm is 1550e-9");
            return Err(refuse("wavelength", problem));
        }
        if !(0.0..=1.0).contains(&self.raman_fraction) {
            let problem = format!("must be from 0 to 1, not {}", self.raman_fraction);
            return Err(refuse("raman_fraction", problem));
        }
        let step_tolerance = self.checked_step_tolerance()?;
        let asked = self.steps.or(step_tolerance.map(|_| FEWEST_STEPS));
        let asked = count("steps", given("steps", asked)?, MAX_STEPS)?;
        let saves = count("saves", self.saves.unwrap_or(1), MAX_SAVES)? as u64;
        let steps = asked.next_multiple_of(saves);
        let mut notices = Vec::new();
        if steps != asked && step_tolerance.is_none() {
            notices.push(format!(
                "taking {steps} steps, not {asked}, so that the {saves} saves are equally spaced"
            ));
        }
        let mut model = Model {
            betas: match &self.frequencies {
                Some(frequencies) => checked_table(frequencies, &self.betas, modes, wavelength)?,
                None => checked_betas(self.betas, modes)?,
            },
            coupling: checked_tensor(self.coupling, modes, wavelength)?,
            field: self.field,
            wavelength,
            dt: positive("dt", self.dt)?,
            length: positive("length", self.length)?,
            steps,
            step_tolerance,
            raman_fraction: self.raman_fraction,
            self_steepening: self.self_steepening,
            method: self.method,
            planes: count("planes", self.planes, MAX_PLANES)?,
            tolerance: positive("tolerance", Some(self.tolerance))?,
            saves: self.saves,
            warning: None,
        };
        let period = beating::shortest_period(&model);
        if step_tolerance.is_some() {
            // Two steps that both miss the beating would agree with each other.
            let fewest = (beating::FEWEST_STEPS * model.length / period).ceil() as u64;
            if fewest > MAX_STEPS / 2 {
                let problem = format!(
                    "would take over {MAX_STEPS} steps, since the modes beat every {period:.3e} m"
                );
                return Err(refuse("step_tolerance", problem));
            }
            model.steps = steps.max(fewest).next_multiple_of(saves);
        } else {
            model.warning = beating::check(&model, period);
        }
        notices.extend(describe_table(&model));
        if !model.propagators(1.0).all(|factor| factor.is_finite()) {
            let problem =
                "overflows at the edge of the frequency window; check its units, and `dt`";
            return Err(refuse("betas", problem));
        }
        Ok(Propagation {
            model: Arc::new(model),
            notices,
            files: Vec::new(),
        })
    }

    fn checked_step_tolerance(&self) -> Result<Option<f64>> {
        let (precision, least) = match self.field.is_f64() {
            true => ("f64", 1e-13),
            false => ("f32", 1e-6),
        };
        let problem = match self.step_tolerance {
            Some(_) if self.method != Method::Rk4ip => "needs `method` to be \"rk4ip\"".to_owned(),
            Some(tolerance) if !(least..=0.1).contains(&tolerance) => {
                format!(
                    "must be from {least:e} to 0.1 for a field in {precision}, not {tolerance:e}"
                )
            }
            valid => return Ok(valid),
        };
        Err(refuse("step_tolerance", problem))
    }
}

pub(super) fn refuse(key: &str, problem: impl Display) -> Error {
    Error::invalid_argument(format!("`{key}` {problem}")).with("key", key)
}

fn given<T>(key: &str, value: Option<T>) -> Result<T> {
    value.ok_or_else(|| refuse(key, "is missing"))
}

pub(super) fn positive(key: &str, value: Option<f64>) -> Result<f64> {
    match given(key, value)? {
        value if value.is_finite() && value > 0.0 => Ok(value),
        value => Err(refuse(
            key,
            format!("must be finite and above 0, not {value}"),
        )),
    }
}

pub(super) fn count<T: PartialOrd + From<u8> + Display>(key: &str, value: T, most: T) -> Result<T> {
    match value >= 1.into() && value <= most {
        true => Ok(value),
        false => Err(refuse(
            key,
            format!("must be from 1 to {most}, not {value}"),
        )),
    }
}

/// Names the first element of an array of `shape` that is not finite.
fn check_finite(
    key: &str,
    values: impl IntoIterator<Item = impl Into<Complex<f64>>>,
    shape: &[usize],
) -> Result<()> {
    let Some(at) = (values.into_iter()).position(|value| !value.into().is_finite()) else {
        return Ok(());
    };
    let index: Vec<usize> = (0..shape.len())
        .map(|axis| at / shape[axis + 1..].iter().product::<usize>() % shape[axis])
        .collect();
    let problem = format!("has a value that is not finite, at index {}", Shape(&index));
    Err(refuse(key, problem))
}

pub(super) fn check_field_shape(shape: &[usize]) -> Result<()> {
    let problem = match *shape {
        [modes, _] if !(1..=MAX_MODES).contains(&modes) => {
            format!("must be (modes, points), with 1 to {MAX_MODES} modes")
        }
        [modes, points] if !(1..=MAX_SAMPLES / modes).contains(&points) => {
            format!("must have from 1 to {MAX_SAMPLES} samples in all")
        }
        [_, _] => return Ok(()),
        _ => "must be (modes, points)".to_owned(),
    };
    Err(refuse(
        "field",
        format!("has the shape {}, and {problem}", Shape(shape)),
    ))
}

fn check_field(field: &Field) -> Result<()> {
    check_field_shape(field.shape())?;
    let samples = (0..field.modes()).flat_map(|mode| field.mode(0, mode));
    check_finite("field", samples, field.shape())
}

fn checked_betas(betas: Vec<Complex<f64>>, modes: usize) -> Result<Dispersion> {
    let (len, orders) = (betas.len(), betas.len() / modes);
    if orders * modes != len {
        let problem = format!("has {len} values, which are not whole orders of {modes} modes");
        return Err(refuse("betas", problem));
    }
    if orders > MAX_ORDERS {
        let problem = format!("has {orders} orders, over the limit of {MAX_ORDERS}");
        return Err(refuse("betas", problem));
    }
    check_finite("betas", betas.iter().copied(), &[orders, modes])?;
    Ok(Dispersion::Taylor(betas))
}

fn checked_table(
    frequencies: &[f64],
    betas: &[Complex<f64>],
    modes: usize,
    wavelength: f64,
) -> Result<Dispersion> {
    let (len, rows, carrier) = (betas.len(), frequencies.len(), LIGHT_SPEED / wavelength);
    let mut order = Vec::from_iter(0..rows);
    order.sort_by(|&a, &b| frequencies[a].total_cmp(&frequencies[b]));
    let knots = Vec::from_iter(order.iter().map(|&row| TAU * (frequencies[row] - carrier)));
    let problem = if len != rows * modes {
        format!(
            "has {len} values, and {rows} frequencies of {modes} modes need {}",
            rows * modes
        )
    } else if rows < MIN_KNOTS || len > MAX_TABLE_VALUES {
        format!(
            "has {rows} frequencies, and must have from {MIN_KNOTS} to {}",
            MAX_TABLE_VALUES / modes
        )
    } else if knots.iter().any(|knot| !knot.is_finite()) {
        "has a frequency that is not finite".to_owned()
    } else if let Some(at) = knots.windows(2).position(|pair| pair[0] == pair[1]) {
        format!("has the frequency {} THz twice", frequencies[order[at]])
    } else if knots[0] > 0.0 || knots[rows - 1] < 0.0 || frequencies[order[0]] < 0.0 {
        let [first, last] = [0, rows - 1].map(|at| frequencies[order[at]]);
        format!(
            "runs from {first:.4e} to {last:.4e} THz, and must lie round the carrier's {carrier:.2} THz; check the unit"
        )
    } else {
        check_finite("betas", betas.iter().copied(), &[rows, modes])?;
        let column = |mode| order.iter().map(|row| betas[row * modes + mode]).collect();
        let splines = (0..modes).map(|mode| Spline::new(knots.clone(), column(mode)));
        return Ok(Dispersion::Table(splines.collect()));
    };
    Err(refuse("betas", problem))
}

/// A figure by which to check a table's units, and where the table ends if the window does not.
fn describe_table(model: &Model) -> Option<String> {
    let Dispersion::Table(splines) = &model.betas else {
        return None;
    };
    let ([_, _, second], _) = splines[0].near(0.0);
    let mut text = format!(
        "`betas` gives mode 0 a β₂ of {:.4e} ps²/m at the carrier",
        second.re
    );
    let knots = &splines[0].knots;
    let ends = [knots[0], knots[knots.len() - 1]];
    if (model.frequencies()).any(|omega| !(ends[0]..=ends[1]).contains(&omega)) {
        let [first, last] = ends.map(|omega| (model.carrier() + omega) / TAU);
        text += &format!(
            "; the window is wider than its {first:.2} to {last:.2} THz, past which β₂ is held constant"
        );
    }
    Some(text)
}

fn checked_tensor(coupling: Coupling, modes: usize, wavelength: f64) -> Result<Vec<f64>> {
    let tensor = match coupling {
        Coupling::None => return Ok(Vec::new()),
        Coupling::Tensor(tensor) => tensor,
        Coupling::Gamma(gamma) if modes == 1 => vec![gamma / kerr_factor(wavelength)],
        Coupling::Gamma(_) => {
            let problem =
                format!("is a gamma, which describes one mode, and the field has {modes}");
            return Err(refuse("coupling", problem));
        }
    };
    let (len, needed) = (tensor.len(), modes.pow(4));
    if len != needed {
        let problem = format!("has {len} values, and a field of {modes} modes needs {needed}");
        return Err(refuse("coupling", problem));
    }
    check_finite("coupling", tensor.iter().copied(), &[modes; 4])?;
    Ok(tensor)
}
