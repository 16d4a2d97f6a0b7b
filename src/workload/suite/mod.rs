//! The cases that `isogpu check` runs when it is given none.

use super::case::{Attachments, Case};
use crate::error::Result;

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        [$(($name, include_str!(concat!($name, ".toml")))),*]
    };
}

/// Each case's name and text, in the order of the table.
pub(crate) const FILES: &[(&str, &str)] = &files![
    "allocation-loop",
    "sort-keys",
    "sort-pairs",
    "sort-floats",
    "sort-rows-64",
    "fft-steps",
    "fft-long",
    "fft-any-length",
    "fft-f64",
    "propagate-rk4ip",
    "propagate-mpa",
    "kernel-integers",
    "nothing",
    "wrong-calls",
    "overrun-in-a-loop",
    "loss-in-a-loop",
    "sort-after-errors",
    "oversized-now-and-then",
    "wrapped-index",
    "empty-tensor",
    "late-fault",
    "late-fault-blocking",
    "cuda-loop-overrun",
    "cuda-index-wrap",
    "cuda-wild-store",
];

macro_rules! compiled {
    ($($name:literal),* $(,)?) => {
        [$((
            concat!($name, ".cu"),
            include_str!(concat!("cuda/", $name, ".cu")),
            include_str!(concat!("cuda/", $name, ".ptx")),
        )),*]
    };
}

/// Each CUDA C file's name, text and PTX, so that the suite needs no compiler. `.ci/kernels` keeps the PTX current.
const COMPILED: [(&str, &str, &str); 3] =
    compiled!["cuda-loop-overrun", "cuda-index-wrap", "cuda-wild-store"];

pub(crate) fn cases() -> Result<Vec<Case>> {
    let cases = FILES.iter().map(|&(name, text)| {
        let mut case = Case::parse(text, Attachments::new()).map_err(|it| it.context(name))?;
        case.document.name = name.to_owned();
        for kernel in case.document.kernels.values_mut() {
            if let Some((_, source, ptx)) = COMPILED
                .iter()
                .find(|it| kernel.file.as_deref() == Some(it.0))
            {
                kernel.digest = Some(super::case::cuda::digest([*source]));
                kernel.source = Some((*ptx).to_owned());
            }
        }
        Ok(case)
    });
    cases.collect()
}
