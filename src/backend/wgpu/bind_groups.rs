//! Bind groups that have been made, since making one costs more than the dispatch that uses it.

use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::error::Result;

const MAX_BIND_GROUPS: usize = 4096;

/// Names a buffer or a pipeline. None is used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ResourceId(u64);

impl ResourceId {
    pub fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// A resource, an offset and a size. A key is the pipeline's, and then one for each of its bindings.
pub(super) type Bound = (ResourceId, u64, u64);

#[derive(Default)]
pub(super) struct BindGroups(Mutex<FxHashMap<Vec<Bound>, wgpu::BindGroup>>);

impl BindGroups {
    pub fn get(
        &self,
        key: &[Bound],
        make: impl FnOnce() -> Result<wgpu::BindGroup>,
    ) -> Result<wgpu::BindGroup> {
        if let Some(known) = self.0.lock().get(key) {
            return Ok(known.clone());
        }
        let made = make()?;
        let mut groups = self.0.lock();
        if groups.len() >= MAX_BIND_GROUPS {
            groups.clear();
        }
        groups.insert(key.to_vec(), made.clone());
        Ok(made)
    }

    /// Drops those that would keep `id` alive.
    pub fn forget(&self, id: ResourceId) {
        (self.0.lock()).retain(|key, _| key.iter().all(|bound| bound.0 != id));
    }
}
