//! Notices passes that never ran.
//!
//! wgpu does not read the status of a Metal command buffer, so one that faulted or was killed looks
//! like one that finished. There each pass ends by adding one to a counter, which each fence checks.

use std::sync::{Arc, OnceLock};

use super::gpu::Gpu;
use super::pipeline::Pipeline;
use super::staging::Mappable;
use crate::backend::{Fence, Transfer, lost};
use crate::error::Result;
use crate::shader::SlotKind;

pub(super) struct CompletionCounter {
    bind_group: wgpu::BindGroup,
    counter: wgpu::Buffer,
    expected: u32,
    pipeline: Pipeline,
}

impl CompletionCounter {
    pub fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        let source = include_str!("../../../shaders/memory/count.wgsl");
        let slots = [(SlotKind::Storage { writable: true }, 4)];
        let pipeline = Pipeline::internal(gpu, "isogpu count", source, &slots)?;
        let counter = gpu.buffer("isogpu completion counter", 4, super::STORAGE)?;
        Ok(Self {
            bind_group: pipeline.bind([counter.as_entire_buffer_binding()])?,
            pipeline,
            counter,
            expected: 0,
        })
    }

    /// The last thing that `pass` does.
    pub fn count(&mut self, pass: &mut wgpu::ComputePass<'_>) {
        pass.set_pipeline(&self.pipeline.pipeline);
        pass.set_bind_group(0, &self.bind_group, &[]);
        pass.dispatch_workgroups(1, 1, 1);
        self.expected = self.expected.wrapping_add(1);
    }

    /// A fence behind `encoder`'s commands, which fails if the counter is short then.
    pub fn fence(
        &self,
        gpu: &Arc<Gpu>,
        encoder: &mut wgpu::CommandEncoder,
    ) -> Result<CounterFence> {
        let counted = Mappable::new(gpu, Transfer::Download, 4)?;
        counted.download(encoder, &self.counter, 0, 4);
        Ok(CounterFence {
            counted,
            expected: self.expected,
            verdict: OnceLock::new(),
        })
    }
}

pub(super) struct CounterFence {
    counted: Mappable,
    expected: u32,
    verdict: OnceLock<Result<bool>>,
}

impl Fence for CounterFence {
    fn is_signalled(&self) -> Result<bool> {
        if !self.counted.is_signalled()? {
            return Ok(false);
        }
        let compare = || {
            let mut counted = [0; 4];
            self.counted.take(&mut counted)?;
            match self.expected.wrapping_sub(u32::from_le_bytes(counted)) {
                0 => Ok(true),
                missing => Err(lost(format!(
                    "the driver dropped {missing} compute passes without an error"
                ))),
            }
        };
        self.verdict.get_or_init(compare).clone()
    }
}
