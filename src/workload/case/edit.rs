//! The changes that make a case smaller, and saving the result.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::path::{Path, PathBuf};

use toml::Value;

use super::data::Maker;
use super::format::{Action, Count, Counts, Data, Document, Size, Step, for_each_step};
use super::includes::within;
use super::{Attachments, Case};
use crate::error::Result;
use crate::io::{self, Array, DType, Scalar};

/// Arrays up to this length are written out in the case's file.
const MAX_LITERAL_LEN: usize = 256;

impl Document {
    fn each_step(&mut self, mut visit: impl FnMut(&mut Action)) {
        let Ok(()) = for_each_step::<Infallible>(&mut self.steps, &mut |step| {
            visit(&mut step.action);
            Ok(())
        });
    }

    /// Visits each buffer's contents and then each read's expected values, with the buffer's name.
    fn each_data(&mut self, mut visit: impl FnMut(&str, &mut Data)) {
        (self.buffers.iter_mut()).for_each(|(name, data)| visit(name, data));
        self.each_step(|action| {
            if let Action::Read(read) = action {
                read.expect
                    .iter_mut()
                    .for_each(|data| visit(&read.read, data));
            }
        });
    }

    /// Visits the numbers that set how much work there is.
    fn each_count(&mut self, mut visit: impl FnMut(&mut u64)) {
        for size in self.sizes.values_mut() {
            if let Size::Fixed(size) = size {
                visit(size);
            }
        }
        let mut counts = |counts: &mut [Count]| {
            for count in counts {
                if let Count::Number(number) = count {
                    visit(number);
                }
            }
        };
        self.each_data(|_, data| {
            data.shape
                .iter_mut()
                .for_each(|it| counts(it.as_mut_slice()))
        });
        self.each_step(|action| match action {
            Action::Launch(launch) => (launch.threads.iter_mut().chain(&mut launch.workgroups))
                .for_each(|it| counts(it.as_mut_slice())),
            Action::Repeat { repeat, .. } => counts(std::slice::from_mut(repeat)),
            _ => {}
        });
    }
}

impl Case {
    /// The same case with its sizes drawn, and with each literal or file as an attachment of a stated shape.
    pub fn made_explicit(&self) -> Result<Self> {
        let mut maker = Maker::new(&self.document, &self.attachments);
        let (mut document, mut attachments) = (self.document.clone(), Attachments::new());
        document.sizes = self.document.drawn_sizes();
        let mut outcome = Ok(());
        document.each_data(|name, data| {
            if data.file.is_none() && data.values.is_none() && data.bits.is_none() {
                return;
            }
            let mut explicit = || {
                let buffer = self.document.buffers.get(name).filter(|&it| it != data);
                let like = buffer
                    .map(|it| maker.contents(name, it, None))
                    .transpose()?;
                let array = Array::clone(&*maker.contents(name, data, like.as_ref())?.array()?);
                Ok(Data {
                    r#type: Some(array.dtype().name().to_owned()),
                    shape: Some(Counts::of(array.shape().iter().map(|&it| it as u64))),
                    file: Some(Self::attach(&mut attachments, array)),
                    ..Data::default()
                })
            };
            match explicit() {
                Ok(explicit) => *data = explicit,
                Err(error) => outcome = Err(error),
            }
        });
        outcome.map(|()| Self {
            document,
            attachments,
        })
    }

    /// The same case with every kernel and transform in strict mode.
    pub fn made_strict(&self) -> Self {
        let mut strict = self.clone();
        (strict.document.kernels.values_mut()).for_each(|kernel| kernel.strict_float = true);
        strict.document.each_step(|action| {
            if let Action::Fft(fft) = action {
                fft.strict_float = true;
            }
        });
        strict
    }

    pub fn step_count(&self) -> usize {
        let mut count = 0;
        self.document.clone().each_step(|_| count += 1);
        count
    }

    /// Counts steps from 0, in the order that they are written.
    pub fn without_step(&self, index: usize) -> Option<Self> {
        fn remove(steps: &mut Vec<Step>, before: &mut usize) -> Option<Step> {
            (0..steps.len()).find_map(|at| {
                let Some(rest) = before.checked_sub(1) else {
                    return Some(steps.remove(at));
                };
                *before = rest;
                match &mut steps[at].action {
                    Action::Repeat { steps, .. } => remove(steps, before),
                    _ => None,
                }
            })
        }
        let mut case = self.clone();
        remove(&mut case.document.steps, &mut { index })?;
        Some(case.tidied())
    }

    pub fn counts(&self) -> BTreeSet<u64> {
        let mut counts = BTreeSet::new();
        self.document.clone().each_count(|count| {
            counts.insert(*count);
        });
        counts
    }

    /// Has `fewer` wherever this has the count `old`, settings included, and crops the arrays to fit.
    pub fn with_count(&self, old: u64, fewer: u64) -> Option<Self> {
        fn lower(value: &mut Value, old: u64, fewer: u64) {
            match value {
                Value::Integer(number) if *number == old as i64 => *number = fewer as i64,
                Value::Array(items) => items.iter_mut().for_each(|it| lower(it, old, fewer)),
                Value::Table(table) => table.iter_mut().for_each(|it| lower(it.1, old, fewer)),
                _ => {}
            }
        }
        let mut document = self.document.clone();
        document.each_count(|count| *count = if *count == old { fewer } else { *count });
        document.each_step(|action| {
            if let Action::Launch(launch) = action {
                launch.set.iter_mut().for_each(|it| lower(it.1, old, fewer));
            }
        });
        let mut attachments = Some(Attachments::new());
        document.each_data(|_, data| {
            let Some(array) = data.file.as_ref().and_then(|it| self.attachments.get(it)) else {
                return;
            };
            match (crop(array, old as usize, fewer as usize), &mut attachments) {
                (Ok(cropped), Some(kept)) => data.file = Some(Self::attach(kept, cropped)),
                _ => attachments = None,
            }
        });
        (document != self.document).then_some(Self {
            document,
            attachments: attachments?,
        })
    }

    /// Without the buffers, kernels and files that no step names.
    pub fn tidied(mut self) -> Self {
        fn gather(value: &Value, names: &mut BTreeSet<String>) {
            match value {
                Value::String(name) => drop(names.insert(name.clone())),
                Value::Array(items) => items.iter().for_each(|it| gather(it, names)),
                Value::Table(table) => table.values().for_each(|it| gather(it, names)),
                _ => {}
            }
        }
        let (document, mut names) = (&mut self.document, BTreeSet::new());
        if let Ok(steps) = Value::try_from(&document.steps) {
            gather(&steps, &mut names);
            document.kernels.retain(|name, _| names.contains(name));
            document.buffers.retain(|name, _| names.contains(name));
            names.extend(document.buffers.values().filter_map(|it| it.file.clone()));
            self.attachments.retain(|name, _| names.contains(name));
        }
        self
    }

    /// Writes a case file, and beside it those arrays that are too long to write out in it. A kernel
    /// that came from a file still names it, so that errors show its true lines and mending it mends the case.
    pub fn save(&self, path: &Path) -> Result<()> {
        let mut case = self.clone();
        let is_here = path.parent().is_none_or(|it| it.as_os_str().is_empty());
        for kernel in case.document.kernels.values_mut() {
            let source = kernel
                .path
                .take()
                .filter(|it| it.is_file() && (is_here || it.is_absolute()));
            // CUDA C that the new case may not read goes into it as PTX.
            let is_readable = |path: &PathBuf| {
                is_here && kernel.include.is_empty() && within(Path::new(""), path).is_some()
            };
            let source = source.filter(|it| kernel.digest.is_none() || is_readable(it));
            kernel.digest = None;
            if source.is_none() {
                (kernel.include, kernel.define) = Default::default();
                (kernel.arch, kernel.fast_math) = (None, false);
            }
            kernel.file = source.and_then(|it| it.into_os_string().into_string().ok());
            kernel.source.take_if(|_| kernel.file.is_some());
        }
        let stem = path.file_stem().unwrap_or_default().display().to_string();
        let mut files = Vec::new();
        case.document.each_data(|_, data| {
            let Some((name, array)) = data
                .file
                .take()
                .and_then(|it| self.attachments.get_key_value(&it))
            else {
                return;
            };
            if array.len() <= MAX_LITERAL_LEN {
                return write_out(array, data);
            }
            let file = format!("{stem}.{name}");
            files.push((path.with_file_name(&file), array));
            data.file = Some(file);
        });
        (files.iter()).try_for_each(|(path, array)| io::write_array(path, array))?;
        let text = case.to_toml()?;
        io::write_file(path, |writer| writer.write_all(text.as_bytes()))
    }
}

/// Cuts each axis of length `old` down to its first `fewer`.
fn crop(array: &Array, old: usize, fewer: usize) -> Result<Array> {
    let (mut shape, mut bytes) = (array.shape().to_vec(), array.bytes().to_vec());
    for axis in (0..shape.len()).filter(|&it| array.shape()[it] == old) {
        let inner = shape[axis + 1..].iter().product::<usize>() * array.dtype().size();
        let blocks = bytes.chunks_exact((old * inner).max(1));
        bytes = blocks
            .flat_map(|block| &block[..fewer * inner])
            .copied()
            .collect();
        shape[axis] = fewer;
    }
    Array::from_bytes(array.dtype(), &shape, &bytes)
}

/// As `values`, or as `bits` if there is a NaN, whose bits a number in TOML would lose.
fn write_out(array: &Array, data: &mut Data) {
    let dtype = array.dtype();
    let parts = || array.bytes().chunks_exact(dtype.real().size());
    let is_nan = |part| matches!(Scalar::load(dtype.real(), part), Scalar::Real(it) if it.is_nan());
    let has_nan = parts().any(is_nan);
    let unit = match (has_nan, dtype.real()) {
        (true, DType::F16) => DType::U16,
        (true, DType::F32) => DType::U32,
        (true, _) => DType::U64,
        (false, real) => real,
    };
    let numbers = Vec::from_iter(parts().map(|part| match Scalar::load(unit, part) {
        Scalar::Integer(it) => {
            i64::try_from(it).map_or_else(|_| it.to_string().into(), Value::from)
        }
        Scalar::Real(it) | Scalar::Complex(it, _) => {
            // The shortest digits that give the same f32, unless rounding twice would not.
            let short = (it as f32).to_string().parse::<f64>().ok();
            short
                .filter(|&short| unit == DType::F32 && f64::from(short as f32) == it)
                .unwrap_or(it)
                .into()
        }
    }));
    let list = match dtype.is_complex() {
        true => numbers
            .chunks(2)
            .map(|pair| Value::Array(pair.to_vec()))
            .collect(),
        false => numbers,
    };
    *if has_nan {
        &mut data.bits
    } else {
        &mut data.values
    } = Some(Value::Array(list));
}
