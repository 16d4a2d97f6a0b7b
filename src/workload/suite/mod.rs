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
];

pub(crate) fn cases() -> Result<Vec<Case>> {
    let cases = FILES.iter().map(|&(name, text)| {
        let mut case = Case::parse(text, Attachments::new()).map_err(|it| it.context(name))?;
        case.document.name = name.to_owned();
        Ok(case)
    });
    cases.collect()
}
