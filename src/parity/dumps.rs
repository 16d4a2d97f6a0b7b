//! Compares arrays that other programs wrote: files, archives and folders, matched by name.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::difference::describe_form;
use super::frame::failure;
use super::report::{Observation, Record, Report, Run, Stop, Subject};
use super::verdict::CaseVerdict;
use crate::error::{Error, Result};
use crate::io::{self, Array, DType, ReadOptions, in_file, invalid_file};
use crate::workload::case::Place;
use crate::workload::tolerance::Tolerance;

const MAX_ARRAYS: usize = 100_000;
const MAX_DEPTH: usize = 32;
/// Once an array has been judged, only this many of its values are kept.
const KEPT_VALUES: usize = 8;

/// Where an array is.
#[derive(Clone)]
struct Location {
    path: PathBuf,
    member: Option<String>,
}

/// The arrays of one file or folder.
#[derive(Default)]
struct Dump {
    arrays: BTreeMap<String, Location>,
    /// Whether it is one array, whose file's name then means nothing.
    is_lone: bool,
    is_folder: bool,
}

impl Dump {
    fn find(path: &Path, notices: &mut Vec<String>) -> Result<Self> {
        let mut dump = Self::default();
        if path.is_dir() {
            dump.is_folder = true;
            dump.add_folder(path, "", notices)?;
        } else {
            dump.is_lone = !dump.add_file(path, "", "", notices)?;
        }
        match dump.arrays.is_empty() {
            true => Err(in_file(path)(Error::invalid_argument("it holds no array"))),
            false => Ok(dump),
        }
    }

    /// An array is called `name`, or one in an archive its own name after `prefix`. Returns whether it is an archive.
    fn add_file(
        &mut self,
        path: &Path,
        name: &str,
        prefix: &str,
        notices: &mut Vec<String>,
    ) -> Result<bool> {
        let members = io::archive_members(path, notices)?;
        let is_archive = members.is_some();
        for member in members.map_or(vec![None], |all| all.into_iter().map(Some).collect()) {
            let name = (member.as_ref()).map_or(name.to_owned(), |it| format!("{prefix}{it}"));
            let path = path.to_owned();
            if self
                .arrays
                .insert(name.clone(), Location { path, member })
                .is_some()
            {
                return Err(invalid_file(format!("two arrays are called `{name}`")));
            }
        }
        Ok(is_archive)
    }

    /// `x.npy` is called `x`, as it is in an archive. Hidden files are left out.
    fn add_folder(&mut self, folder: &Path, prefix: &str, notices: &mut Vec<String>) -> Result<()> {
        let entries = folder
            .read_dir()
            .and_then(Iterator::collect::<Result<Vec<_>, _>>);
        for entry in entries.map_err(failure).map_err(in_file(folder))? {
            if self.arrays.len() > MAX_ARRAYS || prefix.matches('/').count() > MAX_DEPTH {
                return Err(in_file(folder)(invalid_file(format!(
                    "it is over the limit of {MAX_ARRAYS} arrays, or of {MAX_DEPTH} nested folders"
                ))));
            }
            let (path, own) = (entry.path(), entry.file_name().display().to_string());
            let name = format!("{prefix}{own}");
            match () {
                () if own.starts_with('.') => {}
                () if path.is_dir() => self.add_folder(&path, &format!("{name}/"), notices)?,
                () if path.is_file() && io::names_array(&path) => {
                    let short = name.strip_suffix(".npy").unwrap_or(&name);
                    self.add_file(&path, short, &format!("{name}:"), notices)?;
                }
                () => notices.push(format!(
                    "{} is no array file, and is left out",
                    path.display()
                )),
            }
        }
        Ok(())
    }
}

pub(crate) struct Request<'a> {
    /// Each path, and what the output calls it.
    pub sides: Vec<(&'a Path, String)>,
    pub options: ReadOptions,
    pub tolerance: Option<Tolerance>,
    pub is_wanted: &'a dyn Fn(&str) -> bool,
}

/// The makings of a [`Verdict`](super::verdict::Verdict), with a dump for each device and an array for each case.
#[derive(Default)]
pub(crate) struct Comparison {
    pub report: Report,
    pub cases: Vec<CaseVerdict>,
    pub unmatched: Vec<String>,
    pub notices: Vec<String>,
}

impl Request<'_> {
    /// Holds one array of each dump in memory at a time.
    pub fn compare(&self) -> Result<Comparison> {
        let mut all = Comparison::default();
        let dumps = self
            .sides
            .iter()
            .map(|it| Dump::find(it.0, &mut all.notices));
        let mut dumps = dumps.collect::<Result<Vec<_>>>()?;
        if dumps.iter().any(|it| it.is_lone) {
            self.pair_lone_arrays(&mut dumps)?;
        }
        all.report.devices = Vec::from_iter(self.sides.iter().map(|side| Subject {
            label: side.1.clone(),
            ..Subject::default()
        }));

        let names = BTreeSet::from_iter(dumps.iter().flat_map(|it| it.arrays.keys()));
        let is_only = names.len() == 1;
        for name in names.into_iter().filter(|it| (self.is_wanted)(it)) {
            let sides =
                (dumps.iter().enumerate()).filter_map(|(at, it)| Some((at, it.arrays.get(name)?)));
            let (sides, locations): (Vec<_>, Vec<_>) = sides.unzip();
            let arrays = self.read(&locations, &mut all.notices);
            if sides.len() < dumps.len() {
                let (having, lacking): (Vec<_>, Vec<_>) =
                    (0..dumps.len()).partition(|it| sides.contains(it));
                let [having, lacking] = [having, lacking]
                    .map(|it| Vec::from_iter(it.iter().map(|&at| &*self.sides[at].1)).join(", "));
                let form = arrays[0]
                    .as_ref()
                    .map_or("unreadable".to_owned(), describe_form);
                all.unmatched.push(format!(
                    "{name} ({form}) is in {having}, and not in {lacking}"
                ));
            }
            let mut record = Record {
                name: name.clone(),
                ..Record::default()
            };
            for (device, array) in sides.into_iter().zip(arrays) {
                let mut run = Run {
                    device,
                    ..Run::default()
                };
                match array {
                    Ok(array) => run.reads.push(self.observe(name, array, is_only)),
                    Err(error) if dumps[device].is_folder => {
                        run.stop = Some(Stop::Refused(error.to_string()))
                    }
                    Err(error) => return Err(error),
                }
                record.runs.push(run);
            }
            if record.runs.len() > 1 {
                self.check_headings(&mut record, &locations);
                all.cases
                    .push(CaseVerdict::new(&record, &all.report.devices));
                for read in record.runs.iter_mut().flat_map(|run| &mut run.reads) {
                    read.values = read.values.take().and_then(|it| first_values(&it));
                }
                all.report.cases.push(record);
            }
        }
        all.notices.dedup();
        Ok(all)
    }

    /// A lone array goes with the other sides' only ones, or else with those that have its file's stem.
    fn pair_lone_arrays(&self, dumps: &mut [Dump]) -> Result<()> {
        let lone = dumps.iter().position(|it| it.is_lone).unwrap_or(0);
        let stem = self.sides[lone]
            .0
            .file_stem()
            .unwrap_or_default()
            .display()
            .to_string();
        for (dump, side) in dumps.iter_mut().zip(&self.sides) {
            let only = dump
                .arrays
                .values()
                .next()
                .filter(|_| dump.arrays.len() == 1);
            let location = only.or(dump.arrays.get(&stem)).cloned().ok_or_else(|| {
                in_file(side.0)(Error::invalid_argument(format!(
                    "it has {} arrays and none called `{stem}`, but the other side is one; pick one as FILE.npz:NAME",
                    dump.arrays.len()
                )))
            })?;
            dump.arrays = [(stem.clone(), location)].into();
        }
        Ok(())
    }

    /// A table or raw bytes have no type of their own, so they take that of the other side, if they fit it.
    fn read(&self, locations: &[&Location], notices: &mut Vec<String>) -> Vec<Result<Array>> {
        let mut read = |location: &Location, default_dtype| {
            let options = ReadOptions {
                default_dtype,
                member: location.member.clone(),
                column: (self.options.column.clone()).filter(|_| io::names_table(&location.path)),
                ..self.options.clone()
            };
            let mut loaded = io::read_array(&location.path, &options)?;
            loaded.notices.retain(|it| !notices.contains(it));
            notices.append(&mut loaded.notices);
            Ok(loaded.array)
        };
        let mut arrays: Vec<Result<Array>> = locations.iter().map(|it| read(it, None)).collect();
        let types = (locations.iter().zip(&arrays)).filter_map(|(it, array)| {
            Some((io::names_table(&it.path), array.as_ref().ok()?.dtype()))
        });
        let rank = |&(is_table, dtype): &(bool, DType)| {
            (!is_table, dtype.is_complex(), !dtype.is_integer())
        };
        let Some((_, common)) = types.max_by_key(rank) else {
            return arrays;
        };
        for (location, array) in locations.iter().zip(&mut arrays) {
            let may_change = match array {
                Ok(array) => io::names_table(&location.path) && array.dtype() != common,
                Err(_) => true,
            };
            if may_change && let Ok(typed) = read(location, Some(common)) {
                *array = Ok(typed);
            }
        }
        arrays
    }

    fn observe(&self, name: &str, array: Array, is_only: bool) -> Observation {
        let tolerance = match (self.tolerance, array.dtype().is_integer()) {
            (Some(stated), true) if !is_only => stated.for_integers_beside_floats(),
            (Some(stated), _) => stated,
            (None, true) => Tolerance::default(),
            (None, false) => Tolerance::few_ulps(),
        };
        let place = Place {
            action: format!("`{name}`"),
            ..Place::default()
        };
        Observation::new(place, name.to_owned(), tolerance.into(), Arc::new(array))
    }

    /// Tables whose columns have other names hold other things, whatever their values.
    fn check_headings(&self, record: &mut Record, locations: &[&Location]) {
        let headings = locations
            .iter()
            .map(|it| io::table_headings(&it.path, &self.options));
        let mut first: Option<(Vec<String>, usize)> = None;
        for (run, headings) in record.runs.iter_mut().zip(headings) {
            let Some(headings) = headings else { continue };
            let (theirs, side) = first.get_or_insert((headings.clone(), run.device));
            if headings != *theirs {
                run.outcome.unmet.push(format!(
                    "its columns are `{}`, and those of {} are `{}`",
                    headings.join("`, `"),
                    self.sides[*side].1,
                    theirs.join("`, `")
                ));
            }
        }
    }
}

fn first_values(array: &Array) -> Option<Arc<Array>> {
    let len = array.len().min(KEPT_VALUES);
    let bytes = &array.bytes()[..len * array.dtype().size()];
    Array::from_bytes(array.dtype(), &[len], bytes)
        .ok()
        .map(Arc::new)
}
