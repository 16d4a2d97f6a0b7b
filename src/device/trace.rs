//! What a profiler found: a table of kernels, and each launch for a trace viewer.

use std::cmp::Reverse;
use std::fmt;
use std::io::{self, Write};
use std::time::Duration;

use rustc_hash::FxHashMap;
use serde_json::json;

use super::journal::Origin;
use super::site::Caller;
use crate::info::DeviceInfo;

/// Later launches still count in the table.
const MAX_SPANS: usize = 1 << 20;

/// One kernel's share of a [`Trace`]. Kernels of one name count together.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelTime {
    /// The entry point, or the part of a built-in operation.
    pub name: String,
    /// How often it ran.
    pub launches: u64,
    /// The device's time for all of them.
    pub time: Duration,
}

#[derive(Clone)]
struct LaunchSpan {
    name: usize,
    caller: Caller,
    start: Duration,
    time: Duration,
}

/// The launches that a [`Profiler`](crate::Profiler) saw. It displays as a table.
#[derive(Clone)]
pub struct Trace {
    device: String,
    kernels: Vec<KernelTime>,
    /// In the order of their first launches, as `kernels` is until it is sorted.
    names: Vec<String>,
    indices: FxHashMap<String, usize>,
    spans: Vec<LaunchSpan>,
}

impl Trace {
    pub(super) fn new(device: &DeviceInfo) -> Self {
        Self {
            device: format!("{} ({})", device.id, device.name),
            kernels: Vec::new(),
            names: Vec::new(),
            indices: FxHashMap::default(),
            spans: Vec::new(),
        }
    }

    pub(super) fn add(&mut self, origin: &Origin, start: Duration, end: Duration) {
        let (name, time) = (&origin.label.kernel, end.saturating_sub(start));
        let index = self.indices.get(name).copied().unwrap_or_else(|| {
            self.indices.insert(name.clone(), self.names.len());
            self.names.push(name.clone());
            self.kernels.push(KernelTime {
                name: name.clone(),
                launches: 0,
                time: Duration::ZERO,
            });
            self.names.len() - 1
        });
        self.kernels[index].launches += 1;
        self.kernels[index].time += time;
        if self.spans.len() < MAX_SPANS {
            self.spans.push(LaunchSpan {
                name: index,
                caller: origin.caller,
                start,
                time,
            });
        }
    }

    pub(super) fn sorted(mut self) -> Self {
        self.kernels.sort_by_key(|kernel| Reverse(kernel.time));
        self
    }

    /// In the order of the launches.
    pub(crate) fn launch_times(&self) -> impl Iterator<Item = Duration> {
        self.spans.iter().map(|span| span.time)
    }

    /// Each kernel that ran, the one that took longest first.
    pub fn kernels(&self) -> &[KernelTime] {
        &self.kernels
    }

    /// Writes the first 2^20 launches as JSON in Chrome's trace format, which Perfetto opens too.
    pub fn write_chrome_trace(&self, mut to: impl Write) -> io::Result<()> {
        let launches: u64 = self.kernels.iter().map(|kernel| kernel.launches).sum();
        let about = json!({"launches": launches, "left_out": launches - self.spans.len() as u64});
        let process =
            json!({"ph": "M", "pid": 0, "name": "process_name", "args": {"name": self.device}});
        write!(to, "{{\"otherData\":{about},\"traceEvents\":[\n{process}")?;
        let first = self.spans.first().map_or(Duration::ZERO, |span| span.start);
        let microseconds = |time: Duration| time.as_nanos() as f64 / 1e3;
        for span in &self.spans {
            let event = json!({
                "ph": "X",
                "pid": 0,
                "tid": 0,
                "name": self.names[span.name],
                "ts": microseconds(span.start.saturating_sub(first)),
                "dur": microseconds(span.time),
                "args": {"caller": span.caller.to_string()},
            });
            write!(to, ",\n{event}")?;
        }
        writeln!(to, "\n]}}")
    }
}

impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width =
            (self.names.iter().map(|name| name.chars().count())).fold("kernel".len(), usize::max);
        let all: Duration = self.kernels.iter().map(|kernel| kernel.time).sum();
        write!(
            f,
            "{:width$}  launches    total ms     mean ms  share",
            "kernel"
        )?;
        for KernelTime {
            name,
            launches,
            time,
        } in &self.kernels
        {
            let total = time.as_secs_f64() * 1e3;
            let mean = total / *launches as f64;
            let share = 100.0 * time.div_duration_f64(all.max(Duration::from_nanos(1)));
            write!(
                f,
                "\n{name:width$}  {launches:8}  {total:10.3}  {mean:10.4}  {share:4.0}%"
            )?;
        }
        Ok(())
    }
}

impl fmt::Debug for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Trace");
        fields
            .field("device", &self.device)
            .field("kernels", &self.kernels)
            .finish_non_exhaustive()
    }
}
