//! The configuration file. Each array in it is either a path or written out in place.

mod betas;
mod coupling;
mod pulse;

use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use super::builder::{MAX_MODES, count, positive, refuse};
use super::field::widen;
use super::{Method, Propagation, PropagationBuilder};
use crate::io::{self, Array, Format, ReadOptions, Shape};
use crate::{Error, Result};

pub(crate) const MAX_FILE_BYTES: u64 = 16 << 20;

/// A configuration as it was written. Its values are checked by [`build`](Self::build).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Config(Table);

const KEYS: [&str; 16] = [
    "version",
    "field",
    "betas",
    "coupling",
    "modes",
    "wavelength",
    "dt",
    "length",
    "steps",
    "step_tolerance",
    "raman_fraction",
    "self_steepening",
    "method",
    "planes",
    "tolerance",
    "saves",
];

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
            modes: None,
            files: Vec::new(),
            notices: Vec::new(),
        };
        let built = reader.describe().and_then(PropagationBuilder::build);
        let mut job = built.map_err(|error| reader.name_the_file(error))?;
        job.notices.splice(..0, reader.notices);
        job.files = reader.files;
        Ok(job)
    }
}

struct Reader<'a> {
    table: &'a Table,
    folder: &'a Path,
    /// The key `modes`, which lets an array have more.
    modes: Option<usize>,
    files: Vec<PathBuf>,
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
        let modes = self.count("modes")?;
        self.modes = modes.map(|it| count("modes", it, MAX_MODES)).transpose()?;
        let field = self.field(dt)?;
        let modes = field.modes();
        let method = self.optional("method")?.unwrap_or_default();
        let mut builder = self
            .betas(Propagation::builder(field), modes)?
            .wavelength(self.required("wavelength")?)
            .dt(dt)
            .length(self.required("length")?)
            .raman_fraction(self.optional("raman_fraction")?.unwrap_or(0.0))
            .self_steepening(self.optional("self_steepening")?.unwrap_or(false))
            .method(method);
        if let Some(steps) = self.count("steps")? {
            builder = builder.steps(steps as u64);
        }
        if let Some(tolerance) = self.optional("step_tolerance")? {
            builder = builder.step_tolerance(tolerance);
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
        for (key, hint) in [
            ("planes", ""),
            ("tolerance", "; `step_tolerance` adapts the step"),
        ] {
            if method != Method::Mpa && self.table.contains_key(key) {
                let notice = format!("`{key}` has no effect unless `method` is \"mpa\"{hint}");
                self.notices.push(notice);
            }
        }
        self.coupling(builder, modes)
    }

    fn optional<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.table.get(key).map(|it| convert(key, it)).transpose()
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

    fn path(&self, key: &str) -> Option<PathBuf> {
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

    /// A MATLAB file must have the `variable`, if one is given here and the path names no other.
    fn array(&mut self, key: &str, path: &Path, variable: Option<&str>) -> Result<Array> {
        let default = match key.split_once('.') {
            Some((outer, "table")) => outer,
            Some((_, inner)) => inner,
            None => key,
        };
        let options = ReadOptions {
            member: variable.filter(|_| is_matlab(path)).map(str::to_owned),
            default_member: Some(default.to_owned()),
            keeps_axes: variable.is_some(),
            ..ReadOptions::default()
        };
        let loaded = io::read_array(path, &options).map_err(under(key))?;
        self.files.push(path.to_owned());
        self.notices.extend(loaded.notices);
        Ok(loaded.array)
    }

    /// Fails unless an array of `shape`, which has `held` modes, can serve a field of `modes`.
    fn check_modes(
        &mut self,
        key: &str,
        shape: &[usize],
        held: usize,
        modes: usize,
        needed: impl Display,
    ) -> Result<()> {
        if held > modes && self.modes.is_some() {
            let notice = format!("taking the first {modes} of the {held} modes of `{key}`");
            self.notices.push(notice);
        } else if held != modes {
            let (shape, plural) = (Shape(shape), if modes == 1 { "" } else { "s" });
            let hint = match held > modes {
                true => format!("; `modes = {modes}` takes the first of a larger fibre's"),
                false => String::new(),
            };
            let problem = format!(
                "has the shape {shape}, and must be {needed}, since `field` has {modes} mode{plural}{hint}"
            );
            return Err(refuse(key, problem));
        }
        Ok(())
    }
}

fn convert<T: DeserializeOwned>(key: &str, value: &Value) -> Result<T> {
    value.clone().try_into().map_err(|error| {
        let problem = error.to_string().trim_end().replace('\n', " ");
        refuse(key, format!("is wrong: {problem}"))
    })
}

fn is_matlab(path: &Path) -> bool {
    Format::of(io::split_member(path).map_or(path, |it| it.0)) == Some(Format::Mat)
}

/// Makes a file's error name the key that led to it.
fn under(key: &str) -> impl Fn(Error) -> Error {
    move |error| error.context(format_args!("`{key}`")).with("key", key)
}
