//! What tuning finds from deliberately poor settings, beside what it finds from the defaults.

use std::time::Instant;

use super::super::tune::Work;
use super::measure::verify;
use super::{Row, Timing};
use crate::ops::tuning::Start;
use crate::{Backend, Device, Error, ErrorKind, Result};

const WORK: [(&str, usize); 5] = [
    ("sort/u32/1048576", 1),
    ("sort/u32+u32/16777216", 1),
    ("fft/f32/4096", 1024),
    ("fft/f32/1080x1920", 4),
    ("rfft/f32/48000", 256),
];

pub(super) fn rows() -> Vec<Row> {
    let row = |(name, batch)| Row {
        applies: |info| info.id.backend() != Backend::Cpu,
        ..Row::new(format!("tuning/{name}"), move |gpu| {
            measure(gpu, name, batch)
        })
    };
    WORK.map(row).into()
}

/// Tuning verifies each candidate itself.
fn measure(gpu: &Device, name: &str, batch: usize) -> Result<Timing> {
    let folder = tempfile::tempdir().map_err(|it| Error::new(ErrorKind::Io, it.to_string()))?;
    let builder = Device::builder()
        .device(gpu.info().id)
        .like(gpu.info().into());
    let (gpu, work) = (
        builder.cache_folder(folder.path()).open()?,
        name.parse::<Work>()?,
    );
    let batch = if gpu.info().is_hardware() {
        batch
    } else {
        batch.div_ceil(64)
    };
    let started = Instant::now();
    let usual = gpu.tune(|| work.run(&gpu, batch))?;
    let seconds = started.elapsed().as_secs_f64();
    let poor = gpu.tune_from(Start::Poor, || work.run(&gpu, batch))?;
    verify(
        !usual.is_empty() && usual.len() == poor.len(),
        "nothing was tuned",
    )?;
    let ms = |time: std::time::Duration| time.as_secs_f64() * 1e3;
    Ok(Timing::ms(ms(poor[0].after))
        .with("poor_ms", ms(poor[0].before))
        .with("default_ms", ms(usual[0].before))
        .with("from_default_ms", ms(usual[0].after))
        .with("choice", usual[0].choice.as_str())
        .with("seconds", seconds.round()))
}
