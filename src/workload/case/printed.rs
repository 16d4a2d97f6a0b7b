//! Keeps the start of what a case's kernels print.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::device::Device;

/// Each device's lines go into a report, and onto one screen.
const KEPT_LINES: usize = 32;

#[derive(Clone, Default)]
pub(super) struct Printed(Arc<Mutex<(Vec<String>, u64)>>);

impl Printed {
    /// Starts to gather what `gpu` prints.
    pub fn on(gpu: &Device) -> Self {
        let printed = Self::default();
        let shared = printed.clone();
        gpu.on_print(move |printout| {
            let (kept, others) = &mut *shared.0.lock();
            let mut lines = printout.lines.iter();
            let room = KEPT_LINES - kept.len();
            kept.extend(lines.by_ref().take(room).map(ToString::to_string));
            *others += lines.len() as u64 + printout.dropped;
        });
        printed
    }

    /// The lines that were kept, and then a count of any others.
    pub fn finish(self) -> Vec<String> {
        let (mut lines, others) = std::mem::take(&mut *self.0.lock());
        lines.extend((others > 0).then(|| format!("and {others} more")));
        lines
    }
}
