//! Parity for `cargo test`: one closure on every device.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use num_complex::Complex;

use super::difference::{Difference, largest_group};
use super::functions;
use super::spread::{self, MAX_RUNS, RUNS_AT_A_TIME, Spread};
use crate::backend::cpu::exec::Settings;
use crate::device::{Device, DeviceBuilder};
use crate::error::{Error, ErrorKind, Result};
use crate::info::{DeviceId, DeviceKind};
use crate::io::Array;
use crate::shader::variation::Shares;
use crate::workload::tolerance::{Criterion, Tolerance};

/// An element that devices can be compared on: an integer, a float or a complex number.
pub trait Comparable: bytemuck::Pod + sealed::Sealed {}

mod sealed {
    pub trait Sealed {
        const DTYPE: &'static str;
    }
}

macro_rules! comparable {
    ($($type:ty => $name:literal),*) => {$(
        impl Comparable for $type {}
        impl sealed::Sealed for $type {
            const DTYPE: &'static str = $name;
        }
    )*};
}

comparable!(
    u8 => "u8", i8 => "i8", u16 => "u16", i16 => "i16", u32 => "u32", i32 => "i32", u64 => "u64",
    i64 => "i64", half::f16 => "f16", f32 => "f32", f64 => "f64", Complex<f32> => "c64",
    Complex<f64> => "c128"
);

/// Runs `work` on every device of the machine, and returns the values that they agree on.
///
/// Integers must be equal. Floats may be 4 units in the last place apart, or as far as rounding moves them:
/// to measure that, `work` runs up to 33 more times on the CPU. [`Agreement`] sets another tolerance.
///
/// ```no_run
/// let keys = isogpu::assert_values_agree(|gpu| {
///     let mut keys = gpu.upload(&[3u32, 1, 2])?;
///     gpu.sort(&mut keys)?;
///     keys.download()
/// });
/// assert_eq!(keys, [1, 2, 3]);
/// ```
///
/// # Panics
/// If `work` fails on any device, if the devices disagree, or if there are fewer than two.
#[track_caller]
pub fn assert_values_agree<T: Comparable>(work: impl FnMut(&Device) -> Result<Vec<T>>) -> Vec<T> {
    Agreement::new().assert_values(work)
}

/// As [`assert_values_agree`], for a test of errors: devices also agree if they fail alike, even because none
/// can compile a kernel, and that error is returned. A device that lacks a feature is left out.
///
/// ```no_run
/// let result = isogpu::assert_devices_agree(|gpu| gpu.alloc::<u8>(usize::MAX)?.download());
/// assert_eq!(result.unwrap_err().kind(), isogpu::ErrorKind::LimitExceeded);
/// ```
///
/// # Panics
/// If the devices disagree, or if fewer than two could run the work.
#[track_caller]
pub fn assert_devices_agree<T: Comparable>(
    work: impl FnMut(&Device) -> Result<Vec<T>>,
) -> Result<Vec<T>> {
    Agreement::new().assert(work)
}

/// Compares what a closure gives on every device: its values, or the kind of its error and the launch
/// that is blamed. The devices share this process, unlike those of `isogpu check`.
///
/// ```
/// # use isogpu::Agreement;
/// let sorted = Agreement::new().exact().allow_single_device().assert_values(|gpu| {
///     let mut keys = gpu.upload(&[0.5f32, -1.0, 0.25])?;
///     gpu.sort(&mut keys)?;
///     keys.download()
/// });
/// assert_eq!(sorted, [-1.0, 0.25, 0.5]);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Agreement {
    devices: DeviceBuilder,
    tolerance: Option<Tolerance>,
    allows_single_device: bool,
}

impl Agreement {
    /// Every device, and the default tolerance.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses the devices that [`DeviceBuilder::open_all`] gives.
    pub fn on(mut self, devices: DeviceBuilder) -> Self {
        self.devices = devices;
        self
    }

    /// Floats must have the same bits.
    pub fn exact(mut self) -> Self {
        self.tolerance = Some(Tolerance::default());
        self
    }

    /// An element agrees if it is within this many units in the last place. An integer's unit is 1.
    pub fn ulps(mut self, ulps: u64) -> Self {
        self.tolerance.get_or_insert_default().ulps = Some(ulps);
        self
    }

    /// An element agrees if it is within this distance.
    pub fn absolute(mut self, distance: f64) -> Self {
        self.tolerance.get_or_insert_default().absolute = Some(distance);
        self
    }

    /// Results agree if the L2 norm of their difference is at most this share of their own.
    pub fn relative(mut self, share: f64) -> Self {
        self.tolerance.get_or_insert_default().relative = Some(share);
        self
    }

    /// Accepts the result of a machine's only device, although nothing was compared.
    pub fn allow_single_device(mut self) -> Self {
        self.allows_single_device = true;
        self
    }

    /// Returns the values that the devices agree on.
    ///
    /// # Panics
    /// If they disagree, or if `work` fails on any of them, even for want of a feature.
    #[track_caller]
    pub fn assert_values<T: Comparable>(
        &self,
        work: impl FnMut(&Device) -> Result<Vec<T>>,
    ) -> Vec<T> {
        match self.judge_values(work, false) {
            Ok(Ok(values)) => values,
            Ok(Err(error)) => panic!("every device failed with {}: {error}", error.kind()),
            Err(disagreement) => panic!("{disagreement}"),
        }
    }

    /// As [`check`](Self::check), but panics if the devices disagree.
    #[track_caller]
    pub fn assert<T: Comparable>(
        &self,
        work: impl FnMut(&Device) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        match self.check(work) {
            Ok(agreed) => agreed,
            Err(disagreement) => panic!("{disagreement}"),
        }
    }

    /// Returns what the devices agree on, as the CPU gave it if that is among them.
    ///
    /// A device that lacks a feature which the work needs is left out, and named on standard error.
    pub fn check<T: Comparable>(
        &self,
        work: impl FnMut(&Device) -> Result<Vec<T>>,
    ) -> Result<Result<Vec<T>>, Disagreement> {
        self.judge_values(work, true)
    }

    /// As [`check`](Self::check), for an array of any type. Types and shapes must agree too.
    pub fn check_array(
        &self,
        mut work: impl FnMut(&Device) -> Result<crate::Array>,
    ) -> Result<Result<crate::Array>, Disagreement> {
        let mut first = None;
        let mut work = |gpu: &Device| {
            let array = work(gpu)?;
            let values = download(&array)?;
            gpu.sync()?;
            first.get_or_insert(array);
            Ok(values)
        };
        let agreed = self.judge(&mut work, true)?;
        Ok(agreed.and_then(|_| first.ok_or_else(|| Error::internal("no device gave an array"))))
    }

    /// Compares two arrays, on any devices, by this tolerance. Nothing is run again, so the default is 4 units in the
    /// last place for floats.
    pub fn compare(&self, got: &crate::Array, expected: &crate::Array) -> Result<Comparison> {
        let criterion = Criterion::from(match self.tolerance {
            Some(tolerance) => tolerance,
            None if expected.dtype().is_integer() => Tolerance::default(),
            None => Tolerance::few_ulps(),
        });
        let difference = Difference::between(&download(got)?, &download(expected)?, &criterion);
        let Difference {
            elements,
            unequal,
            max_ulps,
            agrees,
            ..
        } = difference;
        let text = match unequal {
            _ if !agrees => difference.lines(&criterion).join("\n"),
            0 => format!("all {elements} elements have the same bits"),
            _ => format!(
                "{unequal} of {elements} elements have other bits, at most {max_ulps} ULPs apart (tolerance: {criterion})"
            ),
        };
        Ok(Comparison { agrees, text })
    }

    fn judge_values<T: Comparable>(
        &self,
        mut work: impl FnMut(&Device) -> Result<Vec<T>>,
        may_skip: bool,
    ) -> Result<Result<Vec<T>>, Disagreement> {
        let mut work = |gpu: &Device| {
            let values = work(gpu)?;
            gpu.sync()?;
            Array::from_bytes(
                T::DTYPE.parse()?,
                &[values.len()],
                bytemuck::cast_slice(&values),
            )
        };
        let agreed = self.judge(&mut work, may_skip)?;
        Ok(agreed.map(|array| bytemuck::cast_slice(array.bytes()).to_vec()))
    }

    fn judge(
        &self,
        work: &mut dyn FnMut(&Device) -> Result<Array>,
        may_skip: bool,
    ) -> Result<Result<Array>, Disagreement> {
        let not_compared = |why: &dyn fmt::Display| Disagreement {
            text: format!("nothing was compared: {why}"),
            odd_one_out: None,
        };
        let mut devices = self
            .devices
            .open_all()
            .map_err(|error| not_compared(&error))?;
        devices.sort_by_key(|gpu| gpu.info().kind != DeviceKind::Cpu);
        let (mut results, mut has_launched) = (Vec::new(), false);
        for gpu in &devices {
            let first = gpu.next_launch();
            let result = work(gpu);
            has_launched |= gpu.next_launch() > first;
            match result {
                Err(error) if may_skip && error.kind() == ErrorKind::MissingFeature => {
                    eprintln!("skipped {}: {error}", gpu.info().id)
                }
                result => results.push((gpu.info().id, result)),
            }
        }
        if results.len() < if self.allows_single_device { 1 } else { 2 } {
            return Err(not_compared(&format_args!(
                "{} device(s) could run the work",
                results.len()
            )));
        }

        let is_integer = |it: &DeviceResult| it.1.as_ref().is_ok_and(|it| it.dtype().is_integer());
        let mut criterion = match self.tolerance {
            Some(tolerance) => tolerance.into(),
            None if results.iter().any(is_integer) => Criterion::default(),
            None => Criterion::measured(),
        };
        if criterion.is_measured && has_launched {
            self.measure(&devices, &results, &mut criterion, work);
        }
        let complaint =
            |ours: usize, theirs: usize| compare(&results[ours], &results[theirs], &criterion);
        let group = largest_group(results.len(), |a, b| complaint(a, b).is_none());
        let others = Vec::from_iter((0..results.len()).filter(|it| !group.contains(it)));
        if others.is_empty() {
            return Ok(results.swap_remove(0).1);
        }
        let odd_one_out = (others.len() == 1 && group.len() > 1).then(|| results[others[0]].0);
        let lines = (others.iter().filter_map(|&it| complaint(it, group[0])))
            .chain(odd_one_out.map(|id| format!("{id} is the odd one out")));
        Err(Disagreement {
            text: Vec::from_iter(lines).join("\n"),
            odd_one_out,
        })
    }

    fn laboratory(&self, settings: Settings) -> Option<Device> {
        let builder = self
            .devices
            .clone()
            .device(DeviceId::CPU)
            .hardware_only(false);
        builder
            .portable_ops(settings.variation.is_some())
            .cpu_settings(settings)
            .open()
            .ok()
    }

    /// Widens the criterion's spread, run by run, until the results agree by it.
    fn measure(
        &self,
        devices: &[Device],
        results: &[DeviceResult],
        criterion: &mut Criterion,
        work: &mut dyn FnMut(&Device) -> Result<Array>,
    ) -> Option<()> {
        let values = results.iter().map(|it| it.1.as_ref().ok());
        let values = values.collect::<Option<Vec<_>>>()?;
        let is_settled = |criterion: &Criterion| {
            (values[1..].iter()).all(|it| Difference::between(it, values[0], criterion).agrees)
        };
        if is_settled(criterion) {
            return None;
        }
        let errors = self.function_errors(devices).unwrap_or_default();
        let start = Instant::now();
        let mut spread = Spread::new(Arc::new(work(&self.laboratory(Settings::default())?).ok()?));
        // Rounding may keep a loop from ending. No round takes less than a nanosecond.
        let most_rounds = Some((start.elapsed().as_nanos() as u64).max(1 << 20));
        for seed in 0..MAX_RUNS {
            let settings = Settings {
                most_rounds,
                ..spread::settings(seed, errors)
            };
            spread.add(&work(&self.laboratory(settings)?).ok()?);
            criterion.spread = spread.allowance(false);
            if (seed + 1).is_multiple_of(RUNS_AT_A_TIME) && is_settled(criterion) {
                break;
            }
        }
        Some(())
    }

    fn function_errors(&self, devices: &[Device]) -> Option<Shares> {
        let probe = |gpu: &Device| functions::probe(gpu).ok();
        let [a, b, c] = functions::calibrations().map(|variation| {
            probe(&self.laboratory(Settings {
                variation,
                ..Settings::default()
            })?)
        });
        let (a, b, c) = (a?, b?, c?);
        let results = devices.iter().filter_map(probe);
        Some(functions::worst(
            results.map(|it| functions::shares(&it, [&a, &b, &c])),
        ))
    }
}

fn download(array: &crate::Array) -> Result<Array> {
    let mut values = Array::zeros(array.dtype(), array.shape())?;
    array.read_bytes(values.bytes_mut())?;
    Ok(values)
}

type DeviceResult = (DeviceId, Result<Array>);

fn compare(
    (id, ours): &DeviceResult,
    (peer, theirs): &DeviceResult,
    criterion: &Criterion,
) -> Option<String> {
    fn blame(error: &Error) -> (ErrorKind, Option<&str>, Option<i128>) {
        let is_late = matches!(
            error.kind(),
            ErrorKind::OutOfBounds | ErrorKind::AssertionFailed
        );
        (
            error.kind(),
            error.text("caller").filter(|_| is_late),
            error.number("line"),
        )
    }
    let describe = |result: &Result<Array>| match result {
        Ok(array) => format!("gave {} elements", array.len()),
        Err(error) => format!("failed with {error:?}"),
    };
    match (ours, theirs) {
        (Ok(ours), Ok(theirs)) if ours.len() == theirs.len() => {
            let difference = Difference::between(ours, theirs, criterion);
            let lines = difference.lines(criterion).join("\n");
            (!difference.agrees).then(|| format!("{id} against {peer}: {lines}"))
        }
        (Err(ours), Err(theirs)) if blame(ours) == blame(theirs) => None,
        _ => Some(format!(
            "{id} {}, but {peer} {}",
            describe(ours),
            describe(theirs)
        )),
    }
}

/// The verdict on two arrays. Its text says how far apart they are, and where.
#[derive(Clone, Debug)]
#[must_use]
pub struct Comparison {
    agrees: bool,
    text: String,
}

impl Comparison {
    /// Whether they are within the tolerance.
    pub fn agrees(&self) -> bool {
        self.agrees
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// How devices differed, or why they could not be compared.
#[derive(Clone)]
pub struct Disagreement {
    text: String,
    odd_one_out: Option<DeviceId>,
}

impl Disagreement {
    /// The one device that differs, if at least two others agree.
    pub fn odd_one_out(&self) -> Option<DeviceId> {
        self.odd_one_out
    }
}

impl fmt::Display for Disagreement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

// `unwrap` prints this form, so it has to be readable.
impl fmt::Debug for Disagreement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for Disagreement {}
