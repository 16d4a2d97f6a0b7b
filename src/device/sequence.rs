//! Work that is recorded once and replayed with little host work.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use super::Device;
use super::queue::Recording;
use super::shared::{Dropped, Shared};
use crate::backend::SequenceId;
use crate::error::Result;

/// Recorded work: a CUDA graph on CUDA, and one batch of ready-made commands on wgpu.
///
/// It keeps the buffers that it uses alive, and changes them each time that it runs.
pub struct Sequence {
    shared: Arc<Shared>,
    id: SequenceId,
    recording: Recording,
}

impl Device {
    /// Records what `work` queues on this thread, without running it.
    ///
    /// Launches, writes, copies, fills, sorts and transforms can be recorded, with their arguments as they
    /// are now. A download, a sync or a timer cannot, and returns an error.
    ///
    /// ```
    /// # let gpu = isogpu::Device::best()?;
    /// let double = gpu.kernel(
    ///     "@group(0) @binding(0) var<storage, read_write> n: u32;
    ///      @compute @workgroup_size(1) fn main() { n *= 2u; }",
    ///     "main",
    /// )?;
    /// let mut n = gpu.upload(&[1u32])?;
    /// let step = gpu.record(|| double.call().bind_mut("n", &mut n).threads(1).launch())?;
    /// for _ in 0..10 {
    ///     step.run()?;
    /// }
    /// assert_eq!(n.download()?, [1024]);
    /// # Ok::<(), isogpu::Error>(())
    /// ```
    pub fn record(&self, work: impl FnOnce() -> Result<()>) -> Result<Sequence> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);

        /// Ends the recording even if `work` panics.
        struct Open<'a>(&'a Shared, &'a mut Recording);
        impl Drop for Open<'_> {
            fn drop(&mut self) {
                *self.1 = close_innermost(self.0).unwrap_or_default();
            }
        }

        let mut recording = Recording::default();
        self.shared
            .lock()
            .recordings
            .push((thread::current().id(), Recording::default()));
        let open = Open(&self.shared, &mut recording);
        work()?;
        drop(open);
        let id = SequenceId(NEXT_ID.fetch_add(1, Ordering::Relaxed));
        Ok(Sequence {
            shared: Arc::clone(&self.shared),
            id,
            recording,
        })
    }
}

impl Sequence {
    /// Queues the recorded work.
    pub fn run(&self) -> Result<()> {
        self.shared.lock().replay(self.id, &self.recording)
    }
}

impl Drop for Sequence {
    fn drop(&mut self) {
        self.shared.release(Dropped::Sequence(self.id));
    }
}

impl fmt::Debug for Sequence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Sequence({} commands on {})",
            self.recording.commands.len(),
            self.shared.info.id
        )
    }
}

fn close_innermost(shared: &Shared) -> Option<Recording> {
    let recordings = &mut shared.lock().recordings;
    let index = recordings
        .iter()
        .rposition(|(owner, _)| *owner == thread::current().id())?;
    Some(recordings.remove(index).1)
}

/// While it lives, this thread's work runs at once and is not recorded.
pub(super) struct Pause<'a> {
    shared: &'a Shared,
    /// The innermost first.
    recordings: Vec<Recording>,
}

impl<'a> Pause<'a> {
    pub fn new(shared: &'a Shared) -> Self {
        Self {
            shared,
            recordings: std::iter::from_fn(|| close_innermost(shared)).collect(),
        }
    }
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        let reopened = self
            .recordings
            .drain(..)
            .rev()
            .map(|recording| (thread::current().id(), recording));
        self.shared.lock().recordings.extend(reopened);
    }
}
