//! The key `betas`: Taylor coefficients, or a table of β against frequency.

use std::f64::consts::TAU;
use std::path::Path;

use serde::Deserialize;
use toml::Value;

use super::super::PropagationBuilder;
use super::super::builder::{MAX_ORDERS, MAX_TABLE_VALUES, refuse};
use super::super::model::LIGHT_SPEED;
use super::{Reader, is_matlab, widen};
use crate::io::{Array, DType, Shape};
use crate::{Complex, Result};

const HOW_TO_GIVE_A_TABLE: &str = "write betas = { table = \"FILE\", frequency = \"FILE\" }, with β in 1/m and the frequency in THz";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Described {
    /// Coefficients, whatever they look like.
    taylor: Option<Value>,
    table: Option<Value>,
    /// In THz. Each of these three is a file, a list, or the number of a column of the table.
    frequency: Option<Value>,
    /// In rad/ps.
    omega: Option<Value>,
    /// In m.
    wavelength: Option<Value>,
    unit: Option<Unit>,
}

#[derive(Clone, Copy, Deserialize)]
enum Unit {
    #[serde(rename = "1/m")]
    Metre,
    #[serde(rename = "1/mm")]
    Millimetre,
    #[serde(rename = "1/um", alias = "1/µm", alias = "1/μm")]
    Micrometre,
}

/// An array in f64 and in row-major order.
struct Numbers {
    shape: Vec<usize>,
    values: Vec<Complex<f64>>,
    /// The type that it had.
    dtype: DType,
}

impl Reader<'_> {
    pub(super) fn betas(
        &mut self,
        builder: PropagationBuilder,
        modes: usize,
    ) -> Result<PropagationBuilder> {
        let given: Value = self.required("betas")?;
        if !given.is_table() {
            return Ok(builder.betas(&self.taylor(&given, given.is_str(), modes)?));
        }
        let described: Described = self.required("betas")?;
        let to_terahertz: [fn(f64) -> f64; 3] = [|f| f, |omega| omega / TAU, |it| LIGHT_SPEED / it];
        let axes = [
            ("betas.frequency", &described.frequency),
            ("betas.omega", &described.omega),
            ("betas.wavelength", &described.wavelength),
        ];
        let axes = (axes.into_iter().zip(to_terahertz))
            .filter_map(|((key, axis), convert)| Some((key, axis.as_ref()?, convert)));
        match (
            &described.taylor,
            &described.table,
            &Vec::from_iter(axes)[..],
        ) {
            (Some(taylor), None, []) if described.unit.is_none() => {
                Ok(builder.betas(&self.taylor(taylor, false, modes)?))
            }
            (None, Some(table), &[(key, axis, convert)]) => {
                let (places, mut betas) = self.table_along(table, key, axis, modes)?;
                let per_metre = match described.unit.unwrap_or(Unit::Metre) {
                    Unit::Metre => 1.0,
                    Unit::Millimetre => 1e3,
                    Unit::Micrometre => 1e6,
                };
                betas.iter_mut().for_each(|beta| *beta *= per_metre);
                Ok(builder.beta_table(&Vec::from_iter(places.into_iter().map(convert)), &betas))
            }
            _ => Err(refuse(
                "betas",
                "needs `table` and one of `frequency`, `omega` and `wavelength`; or else `taylor` alone",
            )),
        }
    }

    /// As (orders, modes), in psᵏ/m.
    fn taylor(
        &mut self,
        given: &Value,
        is_in_doubt: bool,
        modes: usize,
    ) -> Result<Vec<Complex<f64>>> {
        let numbers = self.numbers("betas", given, Some("betas"))?;
        let held = match numbers.shape[..] {
            // MATLAB has no array of one axis.
            [_] | [1, _] if modes == 1 => 1,
            [_, columns] => columns,
            _ => 0,
        };
        if is_in_doubt && held > 0 && looks_like_a_table(&numbers.values, held) {
            let problem = format!(
                "looks like a table of β at {} frequencies, and not like Taylor coefficients. For a table, {HOW_TO_GIVE_A_TABLE}; for coefficients, write betas = {{ taylor = \"FILE\" }}",
                numbers.values.len() / held
            );
            return Err(refuse("betas", problem));
        }
        let needed = format_args!("(orders, {modes})");
        self.check_modes("betas", &numbers.shape, held, modes, needed)?;
        // A MATLAB file has fsᵏ/mm.
        let is_in_femtoseconds =
            (given.as_str()).is_some_and(|it| is_matlab(&self.folder.join(it)));
        let scale = |order: i32| match is_in_femtoseconds {
            true => 1e3f64.powi(1 - order),
            false => 1.0,
        };
        let orders = numbers.values.chunks(held).zip(0..);
        let scaled =
            orders.flat_map(|(row, order)| row[..modes].iter().map(move |it| it * scale(order)));
        Ok(scaled.collect())
    }

    /// The places along `axis`, and β as (places, modes).
    fn table_along(
        &mut self,
        table: &Value,
        key: &str,
        axis: &Value,
        modes: usize,
    ) -> Result<(Vec<f64>, Vec<Complex<f64>>)> {
        let Numbers {
            shape,
            values,
            dtype,
        } = self.numbers("betas.table", table, None)?;
        let (rows, columns) = match shape[..] {
            [rows] => (rows, 1),
            [rows, columns] => (rows, columns),
            _ => (0, 0),
        };
        let (places, own_column) = match axis.as_integer().map(usize::try_from) {
            Some(Ok(column)) if column < columns => {
                let places = values[column..].iter().step_by(columns);
                (places.copied().collect(), Some(column))
            }
            Some(_) => {
                let problem =
                    format!("is not a column of the table, which has {columns}, numbered from 0");
                return Err(refuse(key, problem));
            }
            None => (self.numbers(key, axis, None)?.values, None),
        };
        let count = places.len();
        let (held, strides) = match () {
            () if rows == count => (columns - usize::from(own_column.is_some()), [columns, 1]),
            () if columns == count => (rows, [1, columns]),
            () => {
                let shape = Shape(&shape);
                let problem = format!("has the shape {shape}, and `{key}` has {count} values");
                return Err(refuse("betas.table", problem));
            }
        };
        let needed = format_args!("({count}, {modes})");
        self.check_modes("betas.table", &shape, held, modes, needed)?;
        if dtype.real() == DType::F32 {
            self.notices.push(
                "`betas.table` is in single precision, whose seven digits cannot hold the dispersion in a whole β".to_owned(),
            );
        }
        let beta = |at: usize| {
            let (row, mode) = (at / modes, at % modes);
            let column = mode + usize::from(own_column.is_some_and(|own| mode >= own));
            values[row * strides[0] + column * strides[1]]
        };
        Ok((
            places.iter().map(|place| place.re).collect(),
            (0..count * modes).map(beta).collect(),
        ))
    }

    /// A file, a list, or a list of rows.
    fn numbers(&mut self, key: &str, given: &Value, variable: Option<&str>) -> Result<Numbers> {
        let array = match given.as_str() {
            Some(name) => self.array(key, &self.folder.join(Path::new(name)), variable)?,
            None => written_in_place(key, given)?,
        };
        if array.len() > MAX_TABLE_VALUES {
            let problem = format!(
                "has {} values, over the limit of {MAX_TABLE_VALUES}",
                array.len()
            );
            return Err(refuse(key, problem));
        }
        Ok(Numbers {
            shape: array.shape().to_vec(),
            values: array.scalars().map(widen).collect(),
            dtype: array.dtype(),
        })
    }
}

fn written_in_place(key: &str, given: &Value) -> Result<Array> {
    if let Ok(values) = given.clone().try_into::<Vec<f64>>() {
        return Array::from_slice(&[values.len()], &values);
    }
    let rows: Vec<Vec<f64>> = super::convert(key, given)?;
    let columns = rows.first().map_or(0, Vec::len);
    if let Some(at) = rows.iter().position(|row| row.len() != columns) {
        let (len, row) = (rows[at].len(), if key == "betas" { "order" } else { "row" });
        let problem = format!("has {columns} values of {row} 0, and {len} of {row} {at}");
        return Err(refuse(key, problem));
    }
    Array::from_slice(&[rows.len(), columns], &rows.concat())
}

/// Taylor coefficients leap from one order to the next. Samples of β run smoothly down each column, and
/// unless a carrier has been taken off, are all alike.
fn looks_like_a_table(values: &[Complex<f64>], columns: usize) -> bool {
    let rows = values.len() / columns;
    let steps = |of: &[f64]| Vec::from_iter(of.windows(2).map(|pair| pair[1] - pair[0]));
    let largest = |of: &[f64]| of.iter().fold(0.0, |most, it| it.abs().max(most));
    let is_smooth = |column: usize| {
        let samples = values[column..].iter().step_by(columns).map(|it| it.re);
        let first = steps(&Vec::from_iter(samples));
        let (bends, most) = (steps(&first), largest(&first));
        largest(&bends) < 0.3 * most || (rows > 4 && largest(&steps(&bends)) < 0.1 * most)
    };
    let are_alike = |first: f64| {
        values
            .iter()
            .all(|it| (0.5..2.0).contains(&(it.re / first)))
    };
    rows > MAX_ORDERS
        || (rows > 2 && values[0].re > 1.0 && are_alike(values[0].re))
        || (rows > 3 && (0..columns).any(is_smooth))
}
