//! The case that stands for one launch of a kernel.

use std::path::Path;

use super::format::{self, Action, Bounds, Count, Counts, Data, Document, Read};
use super::{Attachments, Case};
use crate::error::Result;
use crate::io::{Array, DType};
use crate::shader::TwinLanguage;
use crate::workload::launch::{Extent, KernelSpec, PreparedKernel};
use crate::workload::tolerance::Tolerance;

impl Case {
    /// Gives each read this tolerance.
    pub fn tolerating(mut self, tolerance: Option<Tolerance>) -> Self {
        let Document { steps, buffers, .. } = &mut self.document;
        let holds_floats = |read: &Read| {
            let name = buffers.get(&read.read).and_then(|it| it.r#type.as_ref());
            name.is_some_and(|it| it.parse().is_ok_and(|dtype: DType| !dtype.is_integer()))
        };
        let reads = Vec::from_iter(steps.iter_mut().filter_map(|step| match &mut step.action {
            Action::Read(read) => Some(read),
            _ => None,
        }));
        let has_floats = reads.iter().any(|read| holds_floats(read));
        for read in reads {
            read.tolerance = match (holds_floats(read), has_floats) {
                (true, _) => tolerance,
                (false, true) => tolerance.map(Tolerance::for_integers_beside_floats),
                (false, false) => tolerance,
            }
            // Integers are exact anyway, and saying so would change the case's fingerprint.
            .filter(|it| holds_floats(read) || !it.is_exact());
        }
        self
    }

    /// The buffer of its read number `at`, from 0.
    pub fn buffer_read(&self, at: usize) -> Option<&String> {
        let mut reads = self
            .document
            .steps
            .iter()
            .filter_map(|step| match &step.action {
                Action::Read(read) => Some(&read.read),
                _ => None,
            });
        reads.nth(at)
    }

    /// Notes that its kernel is the CUDA C in `path`, compiled with the options of `declared`.
    pub fn compiled_from(mut self, path: &Path, declared: &format::Kernel) -> Result<Self> {
        for kernel in self.document.kernels.values_mut() {
            kernel.digest = Some(super::cuda::digest_of_file(path)?);
            (kernel.include, kernel.define) = (declared.include.clone(), declared.define.clone());
            (kernel.arch, kernel.fast_math) = (declared.arch, declared.fast_math);
        }
        Ok(self)
    }

    /// Launches the kernel once, and reads `outputs`.
    pub fn from_kernel(
        name: &str,
        spec: &KernelSpec,
        extent: Extent,
        mut inputs: Vec<(String, Array)>,
        outputs: &[String],
        shapes: &[(String, Vec<usize>)],
    ) -> Result<Self> {
        let kernel = PreparedKernel::new(spec)?;
        let mut written = outputs.to_vec();
        written.extend((kernel.writable().into_iter()).filter(|it| !outputs.contains(it)));
        kernel.start_variables(&mut inputs, &written)?;
        let bound = kernel.bind(extent, inputs.clone(), &written, shapes)?;

        let mut attachments = Attachments::new();
        let mut document = Document {
            name: name.to_owned(),
            kernels: [(name.to_owned(), declare(spec))].into(),
            ..Document::default()
        };
        let mut launch = format::Launch {
            launch: name.to_owned(),
            set: (spec.settings.iter())
                .map(|(name, text)| (name.clone(), setting(text)))
                .collect(),
            ..format::Launch::default()
        };
        let counts = |counts: [u32; 3]| Some(Counts::of(counts.map(u64::from)));
        match extent {
            Extent::Threads(threads) => launch.threads = counts(threads),
            Extent::Workgroups(workgroups) => launch.workgroups = counts(workgroups),
        }
        for (binding, dtype, shape) in bound.arrays() {
            let input = inputs.iter().position(|it| it.0 == binding);
            let input = input.map(|at| inputs.swap_remove(at).1.convert(dtype));
            let has_shape = kernel.is_cuda() && shapes.iter().any(|it| it.0 == binding);
            if input.is_none() && !has_shape && !written.iter().any(|it| it == binding) {
                continue;
            }
            let data = Data {
                r#type: Some(dtype.name().to_owned()),
                shape: Some(Counts::of(shape.iter().map(|&axis| axis as u64))),
                file: (input.transpose()?).map(|array| Self::attach(&mut attachments, array)),
                ..Data::default()
            };
            // A variable that is read back starts from a buffer, which holds its setting.
            launch
                .set
                .retain(|name, _| !kernel.is_cuda() || name.split('.').next() != Some(binding));
            document.buffers.insert(binding.to_owned(), data);
            launch.bind.insert(binding.to_owned(), binding.to_owned());
        }

        let compared = if outputs.is_empty() {
            &written
        } else {
            outputs
        };
        let reads = compared.iter().map(|buffer| {
            Action::Read(Box::new(Read {
                read: buffer.clone(),
                ..Read::default()
            }))
        });
        let actions = std::iter::once(Action::Launch(launch)).chain(reads);
        document.steps = actions.map(Into::into).collect();
        Ok(Self {
            document,
            attachments,
        })
    }
}

fn declare(spec: &KernelSpec) -> format::Kernel {
    let twin = spec.twin.as_ref().map(|twin| {
        let text_if = |language| (twin.language == language).then(|| twin.text.clone());
        format::Twin {
            file: None,
            cuda: text_if(TwinLanguage::CudaC),
            ptx: text_if(TwinLanguage::Ptx),
            entry: twin.entry.clone(),
        }
    });
    format::Kernel {
        file: spec.name.rsplit(['/', '\\']).next().map(str::to_owned),
        path: Some(spec.name.clone().into()),
        source: Some(spec.source.clone()),
        entry: spec.entry.clone(),
        out_of_bounds: match spec.ignore_out_of_bounds {
            true => Bounds::Ignore,
            false => Bounds::Report,
        },
        strict_float: spec.strict_float,
        twin,
        block: spec.block.map(|it| Counts::of(it.map(u64::from))),
        shared: spec.shared.map(|it| Count::Number(it.into())),
        ..format::Kernel::default()
    }
}

/// A whole number becomes one, so that it shrinks along with the shapes that share it.
fn setting(text: &str) -> toml::Value {
    (text.parse().map(toml::Value::Integer)).unwrap_or_else(|_| text.into())
}
