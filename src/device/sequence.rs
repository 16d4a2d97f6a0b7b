//! Work that is recorded once and replayed with little host work.

use std::fmt;
use std::sync::{Arc, OnceLock};

use super::list::CommandList;
use super::shared::Shared;
use super::{Device, encoder};
use crate::backend::Handle;
use crate::error::Result;

/// Recorded work: a CUDA graph on CUDA, and one batch of ready-made commands on wgpu.
///
/// It keeps the buffers that it uses alive, and changes them each time that it runs.
pub struct Sequence {
    /// Made by the first run.
    graph: OnceLock<Option<Handle>>,
    list: CommandList,
    shared: Arc<Shared>,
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
        let work = || work().and_then(|()| self.finish_attachment());
        let ((), list) = encoder::gather(self.shared.key(), work)?;
        Ok(Sequence {
            graph: OnceLock::new(),
            list,
            shared: Arc::clone(&self.shared),
        })
    }
}

impl Sequence {
    /// Queues the recorded work, whole: no other thread's comes in between.
    pub fn run(&self) -> Result<()> {
        let shared = &self.shared;
        if let Some(attachment) = &self.list.attachment {
            attachment.before_run()?;
        }
        if shared.waits_for_launches() || encoder::is_gathering(shared.key()) {
            return shared.submit(self.list.clone());
        }
        shared.health.alive()?;
        // SAFETY: a list holds only commands whose arguments were checked, and this one outlives the graph.
        let graph =
            (self.graph).get_or_init(|| unsafe { shared.driver.graph(self.list.commands()) });
        let backlog = shared.queue().replay(&self.list, graph.as_ref())?;
        shared.catch_up(backlog)
    }
}

impl fmt::Debug for Sequence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (commands, device) = (self.list.commands().len(), self.shared.info.id);
        write!(f, "Sequence({commands} commands on {device})")
    }
}
