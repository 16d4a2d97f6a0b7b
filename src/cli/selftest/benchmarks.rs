//! A few rows of `isogpu bench`, each in a process of its own, so that a crash or a hang loses only that row.

use std::io::{self, Read, Seek};
use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::cli::bench;
use crate::error::{Error, ErrorKind, Result};
use crate::info::{DeviceInfo, DeviceKind};
use crate::parity::process::Launcher;
use crate::parity::render::printable;
use crate::parity::report::{Benchmark, Subject};

/// The most telling first. A kernel has one size for GPUs and one for the CPU, and each gets its own.
pub(super) const ROWS: [&str; 10] = [
    "sort/u32/1048576",
    "kernel/matmul/2048",
    "kernel/matmul/256",
    "kernel/stencil/8192",
    "kernel/stencil/2048",
    "fft/f32/4096",
    "alloc-loop",
    "download/268435456",
    "sort/u32/16777216",
    "fft/f32/1009",
];

/// Times `rows` on each GPU, or on the CPU if there is none, until `end`.
pub(super) fn run(rows: &[&str], devices: &[Subject], end: Instant) -> Result<Vec<Benchmark>> {
    let launcher = Launcher::local()?;
    let all = || devices.iter().flat_map(|it| &it.info);
    let has_gpu = all().any(DeviceInfo::is_hardware);
    let is_timed =
        |info: &&DeviceInfo| info.is_hardware() || !has_gpu && info.kind == DeviceKind::Cpu;
    let jobs = (rows.iter()).flat_map(|&row| all().filter(is_timed).map(move |info| (row, info)));
    let timed = jobs
        .filter(|(row, info)| bench::applies(row, info))
        .map(|(row, info)| {
            let device = info.id.to_string();
            let outcome = time(&launcher, row, &device, end).map_err(|error| {
                Error::new(ErrorKind::Io, format!("cannot run the benchmark: {error}"))
            })?;
            Ok(Benchmark {
                name: row.to_owned(),
                device,
                ms: outcome.as_ref().ok().copied(),
                remark: outcome.err().unwrap_or_default(),
            })
        });
    timed.collect()
}

/// The row's milliseconds, or why there are none.
fn time(
    launcher: &Launcher,
    row: &str,
    device: &str,
    end: Instant,
) -> io::Result<Result<f64, String>> {
    let too_late = || Ok(Err("there was no time for it".to_owned()));
    if Instant::now() >= end {
        return too_late();
    }
    let (mut result, mut remarks) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let mut child = launcher
        .command()
        .args(["bench", &format!("={row}"), "--device", device, "--json"])
        .stdin(Stdio::null())
        .stdout(result.try_clone()?)
        .stderr(remarks.try_clone()?)
        .spawn()?;
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        if Instant::now() >= end {
            child.kill()?;
            child.wait()?;
            return too_late();
        }
        std::thread::sleep(Duration::from_millis(20));
    };
    result.rewind()?;
    let rows: serde_json::Value = serde_json::from_reader(result).unwrap_or_default();
    let mut text = Vec::new();
    remarks.rewind()?;
    remarks.read_to_end(&mut text)?;
    let text = String::from_utf8_lossy(&text);
    let why = || {
        text.lines()
            .last()
            .map_or_else(|| status.to_string(), str::to_owned)
    };
    Ok(rows[0]["ms"].as_f64().ok_or_else(why))
}

pub(super) fn table(benchmarks: &[Benchmark]) -> String {
    let lines = benchmarks.iter().map(|it| {
        let result = it
            .ms
            .map_or(it.remark.clone(), |ms| format!("{ms:11.4} ms"));
        printable(&format!("{:20}  {:9} {result}", it.name, it.device))
    });
    Vec::from_iter(lines).join("\n")
}
