//! Notices passes that never ran.
//!
//! wgpu does not read the status of a Metal command buffer, so one that faulted or was killed looks
//! like one that finished. There each pass ends by adding one to a counter, which the host then checks.

use super::gpu::Gpu;
use super::pipeline::Pipeline;
use crate::backend::lost;
use crate::error::Result;

pub(super) struct RollCall {
    pipeline: Pipeline,
    bind_group: wgpu::BindGroup,
    pub counter: wgpu::Buffer,
    expected: u32,
}

impl RollCall {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        let pipeline = Pipeline::internal(gpu, include_str!("../../../shaders/memory/count.wgsl"))?;
        let counter = gpu.buffer(4, super::STORAGE)?;
        let bind_group = pipeline.bind(
            gpu,
            &[wgpu::BindGroupEntry {
                binding: 0,
                resource: counter.as_entire_binding(),
            }],
        );
        Ok(Self {
            pipeline,
            bind_group,
            counter,
            expected: 0,
        })
    }

    /// The last thing that `pass` does.
    pub fn answer(&mut self, pass: &mut wgpu::ComputePass<'_>) {
        pass.set_pipeline(&self.pipeline.pipeline);
        pass.set_bind_group(0, &self.bind_group, &[]);
        pass.dispatch_workgroups(1, 1, 1);
        self.expected = self.expected.wrapping_add(1);
    }

    pub fn check(&self, counted: u32) -> Result<()> {
        match self.expected.wrapping_sub(counted) {
            0 => Ok(()),
            missing => Err(lost(format!(
                "the driver dropped {missing} compute passes without an error"
            ))),
        }
    }
}
