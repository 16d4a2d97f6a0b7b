//! An allocation of the wgpu backend.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::bind_groups::ResourceId;
use super::gpu::Gpu;

/// wgpu keeps the buffer for as long as submitted work uses it.
pub(super) struct WgpuMemory {
    pub buffer: wgpu::Buffer,
    pub id: ResourceId,
    /// Whether the application has the buffer too, so that work on it cannot be held back for a batch.
    pub is_shared: AtomicBool,
    pub gpu: Arc<Gpu>,
}

impl WgpuMemory {
    pub fn new(gpu: &Arc<Gpu>, buffer: wgpu::Buffer) -> Self {
        Self {
            buffer,
            id: ResourceId::new(),
            is_shared: false.into(),
            gpu: Arc::clone(gpu),
        }
    }
}

impl Drop for WgpuMemory {
    fn drop(&mut self) {
        self.gpu.bind_groups.forget(self.id);
    }
}
