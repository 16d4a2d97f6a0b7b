//! The key `field`: a file, or a pulse that is described in place.

use std::f64::consts::{LN_2, PI, SQRT_2};
use std::path::Path;

use serde::Deserialize;

use super::super::Field;
use super::super::builder::{MAX_MODES, check_field_shape, positive, refuse};
use super::{Reader, is_matlab, under};
use crate::Result;
use crate::io::{Array, DType, Scalar};

const MAX_POWER: f64 = 1e30;

/// A pulse in the middle of the window, with the same shape in every mode.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Pulse {
    shape: PulseShape,
    /// T₀, in ps.
    width: Option<f64>,
    /// The full width of the power at half its peak, in ps.
    fwhm: Option<f64>,
    /// In W.
    peak_power: Option<EachMode>,
    /// In pJ.
    energy: Option<EachMode>,
    points: usize,
    #[serde(default)]
    precision: Precision,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected a number, or a list with one for each mode"
)]
enum EachMode {
    Only(f64),
    All(Vec<f64>),
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum PulseShape {
    Sech,
    Gaussian,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Precision {
    #[default]
    F32,
    F64,
}

impl Reader<'_> {
    pub(super) fn field(&mut self, dt: f64) -> Result<Field> {
        let mut array = match self.path("field") {
            Some(path) => self.field_in(&path)?,
            None => self.required::<Pulse>("field")?.sample(dt)?,
        };
        if let (Some(modes), &[held, points]) = (self.modes, array.shape())
            && modes != held
        {
            check_field_shape(&[modes, points])?;
            array = self.with_modes(&array, modes)?;
        }
        check_field_shape(array.shape())?;
        let dtype = array.dtype().complex();
        let array = array.convert(dtype).map_err(under("field"))?;
        Ok(Field::from_array(array))
    }

    fn field_in(&mut self, path: &Path) -> Result<Array> {
        let array = self.array("field", path, None)?;
        match *array.shape() {
            [points] => array.reshape(&[1, points]),
            [points, modes] if is_matlab(path) && points > modes.max(MAX_MODES) => {
                self.notices.push(format!(
                    "`field` is taken as {points} points, with a column for each of {modes} modes"
                ));
                transposed(&array)
            }
            _ => Ok(array),
        }
    }

    /// The first rows of `field`, or all of them and then zeros.
    fn with_modes(&mut self, field: &Array, modes: usize) -> Result<Array> {
        let (held, points) = (field.shape()[0], field.shape()[1]);
        let mut kept = Array::zeros(field.dtype(), &[modes, points])?;
        let common = kept.bytes().len().min(field.bytes().len());
        kept.bytes_mut()[..common].copy_from_slice(&field.bytes()[..common]);

        let energy = |array: &Array| -> f64 {
            let amplitudes = array.scalars().map(super::widen);
            amplitudes.map(|it| it.norm_sqr()).sum()
        };
        let lost = 1.0 - energy(&kept) / energy(field).max(f64::MIN_POSITIVE);
        self.notices.push(match held < modes {
            true => format!("`field` has {held} of the {modes} modes, and the rest start dark"),
            false => format!(
                "taking the first {modes} of the {held} modes of `field`, which leaves out {:.2}% of its energy",
                100.0 * lost
            ),
        });
        Ok(kept)
    }
}

fn transposed(array: &Array) -> Result<Array> {
    let (rows, columns, size) = (array.shape()[0], array.shape()[1], array.dtype().size());
    let mut result = Array::zeros(array.dtype(), &[columns, rows])?;
    for (at, element) in array.bytes().chunks_exact(size).enumerate() {
        let place = at % columns * rows + at / columns;
        result.bytes_mut()[place * size..][..size].copy_from_slice(element);
    }
    Ok(result)
}

impl Pulse {
    fn sample(&self, dt: f64) -> Result<Array> {
        // The FWHM, and the energy at a peak of 1 W, of a pulse whose T₀ is 1.
        let (unit_fwhm, unit_energy) = match self.shape {
            PulseShape::Sech => (2.0 * libm::acosh(SQRT_2), 2.0),
            PulseShape::Gaussian => (2.0 * LN_2.sqrt(), PI.sqrt()),
        };
        let width = match (self.width, self.fwhm) {
            (Some(_), None) => positive("field.width", self.width)?,
            (None, Some(_)) => positive("field.fwhm", self.fwhm)? / unit_fwhm,
            _ => return Err(refuse("field", "needs either `width` or `fwhm`")),
        };
        let (key, given, per_watt) = match (&self.peak_power, &self.energy) {
            (Some(power), None) => ("field.peak_power", power, 1.0),
            (None, Some(energy)) => ("field.energy", energy, unit_energy * width),
            _ => return Err(refuse("field", "needs either `peak_power` or `energy`")),
        };
        let given = match given {
            EachMode::Only(value) => std::slice::from_ref(value),
            EachMode::All(values) => values,
        };
        if let Some(value) = (given.iter()).find(|&it| !(0.0..MAX_POWER).contains(&(it / per_watt)))
        {
            let most = MAX_POWER * per_watt;
            return Err(refuse(
                key,
                format!("must be from 0 to {most:.0e}, not {value}"),
            ));
        }

        let shape = [given.len(), self.points];
        check_field_shape(&shape)?;
        let envelope = |point: usize| {
            let t = (point as f64 - (self.points / 2) as f64) * dt / width;
            match self.shape {
                PulseShape::Sech => 1.0 / libm::cosh(t),
                PulseShape::Gaussian => libm::exp(-t * t / 2.0),
            }
        };
        let dtype = match self.precision {
            Precision::F32 => DType::C64,
            Precision::F64 => DType::C128,
        };
        let mut array = Array::zeros(dtype, &shape)?;
        for (at, slot) in array.bytes_mut().chunks_exact_mut(dtype.size()).enumerate() {
            let peak = (given[at / self.points] / per_watt).sqrt();
            Scalar::Real(peak * envelope(at % self.points)).store(dtype, slot);
        }
        Ok(array)
    }
}
