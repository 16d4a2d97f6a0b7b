//! The configuration file. Each array in it is either a path or written out in place.

use std::collections::BTreeMap;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use super::builder::{check_field_shape, positive, refuse};
use super::field::widen;
use super::{Field, Method, Propagation, PropagationBuilder, matlab};
use crate::io::{self, Array, DType, ReadOptions, Shape};
use crate::{Complex, Error, Result};

const MAX_FILE_BYTES: u64 = 16 << 20;

/// A configuration as it was written. Its values are checked by [`build`](Self::build).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Config(Table);

const KEYS: [&str; 14] = [
    "version",
    "field",
    "betas",
    "coupling",
    "wavelength",
    "dt",
    "length",
    "steps",
    "raman_fraction",
    "self_steepening",
    "method",
    "planes",
    "tolerance",
    "saves",
];

/// A pulse in the middle of the window, with the same shape in every mode.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Pulse {
    shape: PulseShape,
    /// T₀, in ps.
    width: f64,
    /// Of each mode, in W.
    peak_power: Vec<f64>,
    points: usize,
    #[serde(default)]
    precision: Precision,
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

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct InlineCoupling {
    gamma: Option<f64>,
    terms: Option<Vec<Term>>,
    /// Whether a term stands for every order of its indices.
    #[serde(default)]
    symmetric: bool,
}

/// p, l, m, n and S.
type Term = (usize, usize, usize, usize, f64);

/// An array in f64 and in row-major order.
pub(super) struct Numbers {
    pub shape: Vec<usize>,
    pub values: Vec<Complex<f64>>,
}

pub(super) fn load(path: &Path) -> Result<Propagation> {
    let text = io::read_text(path, MAX_FILE_BYTES)?;
    let built = Propagation::from_toml(&text, path.parent().unwrap_or(Path::new("")));
    built.map_err(|error| match error.text("file") {
        Some(_) => error.context(path.display()),
        None => io::in_file(path)(error),
    })
}

impl Config {
    pub(super) fn parse(text: &str) -> Result<Self> {
        toml::from_str(text).map_err(|error| {
            let start = error.span().map_or(0, |span| span.start);
            let number = text
                .bytes()
                .take(start)
                .filter(|&byte| byte == b'\n')
                .count();
            let line: String = text
                .lines()
                .nth(number)
                .unwrap_or("")
                .chars()
                .take(80)
                .collect();
            let hint = match line.contains('\\') {
                true => "; write a Windows path in single quotes, or with `/`",
                false => "",
            };
            let (number, problem) = (number + 1, error.message());
            io::invalid_file(format!("line {number}, `{}`: {problem}{hint}", line.trim()))
                .with("line", number)
        })
    }

    /// Reads the files that it names, which are relative to `folder`.
    pub(crate) fn build(&self, folder: &Path) -> Result<Propagation> {
        let mut reader = Reader {
            table: &self.0,
            folder,
            notices: Vec::new(),
        };
        let built = reader.describe().and_then(PropagationBuilder::build);
        let mut job = built.map_err(|error| reader.name_the_file(error))?;
        job.notices.splice(..0, reader.notices);
        Ok(job)
    }
}

struct Reader<'a> {
    table: &'a Table,
    folder: &'a Path,
    notices: Vec<String>,
}

impl Reader<'_> {
    fn describe(&mut self) -> Result<PropagationBuilder> {
        if let Some(version) = self.optional::<u64>("version")?.filter(|&it| it != 1) {
            return Err(refuse(
                "version",
                format!("is {version}, and this isogpu reads version 1"),
            ));
        }
        if let Some(key) = self.table.keys().find(|key| !KEYS.contains(&key.as_str())) {
            return Err(refuse(
                key,
                format!("is not a key; the keys are {}", KEYS.join(", ")),
            ));
        }
        let dt = positive("dt", self.optional("dt")?)?;
        let field = self.field(dt)?;
        let modes = field.modes();
        let method = self.optional("method")?.unwrap_or_default();
        let mut builder = Propagation::builder(field)
            .betas(&self.betas(modes)?)
            .wavelength(self.required("wavelength")?)
            .dt(dt)
            .length(self.required("length")?)
            .raman_fraction(self.optional("raman_fraction")?.unwrap_or(0.0))
            .self_steepening(self.optional("self_steepening")?.unwrap_or(false))
            .method(method);
        if let Some(steps) = self.count("steps")? {
            builder = builder.steps(steps as u64);
        }
        if let Some(saves) = self.count("saves")? {
            builder = builder.saves(saves);
        }
        if let Some(planes) = self.count("planes")? {
            builder = builder.planes(planes);
        }
        if let Some(tolerance) = self.optional("tolerance")? {
            builder = builder.tolerance(tolerance);
        }
        for key in ["planes", "tolerance"] {
            if method != Method::Mpa && self.table.contains_key(key) {
                self.notices
                    .push(format!("`{key}` has no effect unless `method` is \"mpa\""));
            }
        }
        self.coupling(builder, modes)
    }

    fn optional<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let value = self.table.get(key).cloned();
        value.map(Value::try_into).transpose().map_err(|error| {
            let problem = error.to_string().trim_end().replace('\n', " ");
            refuse(key, format!("is wrong: {problem}"))
        })
    }

    fn required<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        self.optional(key)?.ok_or_else(|| refuse(key, "is missing"))
    }

    /// A whole number, which may be written as `2e4`.
    fn count(&self, key: &str) -> Result<Option<usize>> {
        match self.optional::<f64>(key)? {
            Some(number) if number < 0.0 || number.fract() != 0.0 => Err(refuse(
                key,
                format!("must be a whole number above 0, not {number}"),
            )),
            number => Ok(number.map(|number| number as usize)),
        }
    }

    fn path(&self, key: &str) -> Option<std::path::PathBuf> {
        Some(self.folder.join(self.table.get(key)?.as_str()?))
    }

    /// Adds the file that holds the array at fault.
    fn name_the_file(&self, error: Error) -> Error {
        let key = error
            .text("key")
            .filter(|key| ["field", "betas", "coupling"].contains(key));
        match key.and_then(|key| self.path(key)) {
            Some(path) if error.text("file").is_none() => io::in_file(&path)(error),
            _ => error,
        }
    }

    fn array(&mut self, key: &str, path: &Path) -> Result<Array> {
        let loaded = io::read_array(path, &ReadOptions::default()).map_err(under(key))?;
        self.notices.extend(loaded.notices);
        Ok(loaded.array)
    }

    fn numbers(&mut self, key: &str, path: &Path) -> Result<Numbers> {
        let array = self.array(key, path)?;
        Ok(Numbers {
            shape: array.shape().to_vec(),
            values: array.scalars().map(widen).collect(),
        })
    }

    fn field(&mut self, dt: f64) -> Result<Field> {
        let Some(path) = self.path("field") else {
            return self.required::<Pulse>("field")?.sample(dt);
        };
        if matlab::is_named_so(&path) {
            return Err(refuse("field", "cannot be a MATLAB file; save it as .npy"));
        }
        let array = self.array("field", &path)?;
        let shape = match array.shape() {
            &[points] => vec![1, points],
            shape => shape.to_vec(),
        };
        check_field_shape(&shape)?;
        let dtype = array.dtype().complex();
        Ok(Field::from_array(
            array
                .convert(dtype)
                .map_err(under("field"))?
                .reshape(&shape)?,
        ))
    }

    fn betas(&mut self, modes: usize) -> Result<Vec<Complex<f64>>> {
        let Numbers { shape, values } = match self.path("betas") {
            Some(path) if matlab::is_named_so(&path) => {
                matlab::betas(&path).map_err(under("betas"))?
            }
            Some(path) => self.numbers("betas", &path)?,
            None => self.inline_betas()?,
        };
        match shape[..] {
            [_] if modes == 1 => Ok(values),
            [_, columns] if columns == modes => Ok(values),
            _ => Err(wrong_shape(
                "betas",
                &shape,
                format!("(orders, {modes})"),
                modes,
            )),
        }
    }

    fn inline_betas(&self) -> Result<Numbers> {
        let (shape, values) = match self.required::<Vec<f64>>("betas") {
            Ok(values) => (vec![values.len()], values),
            Err(_) => {
                let rows: Vec<Vec<f64>> = self.required("betas")?;
                let columns = rows.first().map_or(0, Vec::len);
                if let Some(order) = rows.iter().position(|row| row.len() != columns) {
                    let len = rows[order].len();
                    let problem =
                        format!("has {columns} values of order 0, and {len} of order {order}");
                    return Err(refuse("betas", problem));
                }
                (vec![rows.len(), columns], rows.concat())
            }
        };
        let values = values.into_iter().map(Complex::from).collect();
        Ok(Numbers { shape, values })
    }

    fn coupling(
        &mut self,
        builder: PropagationBuilder,
        modes: usize,
    ) -> Result<PropagationBuilder> {
        let Numbers { shape, values } = match self.path("coupling") {
            Some(path) if matlab::is_named_so(&path) => {
                matlab::coupling(&path).map_err(under("coupling"))?
            }
            Some(path) => self.numbers("coupling", &path)?,
            None => {
                return self
                    .required::<InlineCoupling>("coupling")?
                    .set(builder, modes);
            }
        };
        // MATLAB drops trailing axes of length 1.
        if shape != [modes; 4] && (modes, values.len()) != (1, 1) {
            return Err(wrong_shape(
                "coupling",
                &shape,
                Shape(&[modes; 4]).to_string(),
                modes,
            ));
        }
        if values.iter().any(|value| value.im != 0.0) {
            return Err(refuse(
                "coupling",
                "must be real, and has an imaginary part",
            ));
        }
        Ok(builder.coupling(&values.iter().map(|value| value.re).collect::<Vec<_>>()))
    }
}

/// Makes a file's error name the key that led to it.
fn under(key: &str) -> impl Fn(Error) -> Error {
    move |error| error.context(format_args!("`{key}`")).with("key", key)
}

fn wrong_shape(key: &str, shape: &[usize], needed: String, modes: usize) -> Error {
    let (shape, plural) = (Shape(shape), if modes == 1 { "" } else { "s" });
    refuse(
        key,
        format!(
            "has the shape {shape}, and must be {needed}, since `field` has {modes} mode{plural}"
        ),
    )
}

impl Pulse {
    fn sample(&self, dt: f64) -> Result<Field> {
        let shape = [self.peak_power.len(), self.points];
        check_field_shape(&shape)?;
        let width = positive("field.width", Some(self.width))?;
        if let Some(power) = self
            .peak_power
            .iter()
            .find(|power| !(0.0..1e30).contains(*power))
        {
            return Err(refuse(
                "field.peak_power",
                format!("must be from 0 to 1e30, not {power}"),
            ));
        }
        let envelope = |point: usize| {
            let t = (point as f64 - (self.points / 2) as f64) * dt / width;
            match self.shape {
                PulseShape::Sech => 1.0 / libm::cosh(t),
                PulseShape::Gaussian => libm::exp(-t * t / 2.0),
            }
        };
        let samples: Vec<f64> = (self.peak_power.iter())
            .flat_map(|power| (0..self.points).map(move |point| power.sqrt() * envelope(point)))
            .collect();
        let dtype = match self.precision {
            Precision::F32 => DType::C64,
            Precision::F64 => DType::C128,
        };
        Ok(Field::from_array(
            Array::from_slice(&shape, &samples)?.round_to(dtype)?,
        ))
    }
}

impl InlineCoupling {
    fn set(self, builder: PropagationBuilder, modes: usize) -> Result<PropagationBuilder> {
        let terms = match (self.gamma, self.terms) {
            (Some(gamma), None) => return Ok(builder.gamma(gamma)),
            (None, Some(terms)) => terms,
            _ => return Err(refuse("coupling", "needs either `gamma` or `terms`")),
        };
        let key = |mut index: [usize; 4]| {
            if self.symmetric {
                index.sort_unstable();
            }
            index
        };
        let mut given = BTreeMap::new();
        for (p, l, m, n, value) in terms {
            let index = [p, l, m, n];
            if index.iter().any(|&mode| mode >= modes) {
                let problem = format!(
                    "has the index {}, and the modes are 0 to {}",
                    Shape(&index),
                    modes - 1
                );
                return Err(refuse("coupling.terms", problem));
            }
            if given.insert(key(index), value).is_some() {
                return Err(refuse(
                    "coupling.terms",
                    format!("gives {} twice", Shape(&index)),
                ));
            }
        }
        let tensor: Vec<f64> = (0..modes.pow(4))
            .map(|at| [3, 2, 1, 0].map(|axis| at / modes.pow(axis) % modes))
            .map(|index| given.get(&key(index)).copied().unwrap_or(0.0))
            .collect();
        Ok(builder.coupling(&tensor))
    }
}
