//! What a device builds once: kernels, and the plans of built-in operations.

use std::any::Any;
use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::journal::Label;
use super::kernel::Kernel;
use super::native::PtxKernel;
use crate::error::{Error, Result};
use crate::shader::{Options, Source};

/// Plans hold device memory, so only so many are kept.
const MAX_VALUES: usize = 256;

/// The source, the options, and whether it is built in.
type KernelKey = (Arc<Source>, Options, bool);

/// The text's address, the entry, the threads and the dynamic shared bytes.
type PtxKey = (usize, &'static str, u32, u32);

struct Entry {
    key: Box<dyn Any + Send + Sync>,
    value: Arc<dyn Any + Send + Sync>,
    last_use: u64,
}

#[derive(Default)]
struct Values {
    /// By the hash of the key. Two keys with one hash only push each other out.
    entries: FxHashMap<u64, Entry>,
    uses: u64,
}

#[derive(Default)]
pub(super) struct Caches {
    pub kernels: Mutex<FxHashMap<KernelKey, Kernel>>,
    pub ptx_kernels: Mutex<FxHashMap<PtxKey, Result<Arc<PtxKernel>>>>,
    pub host_labels: Mutex<FxHashMap<&'static str, Arc<Label>>>,
    values: Mutex<Values>,
}

impl Caches {
    /// No lock is held while `make` runs, since it may use the cache itself.
    pub fn value<K, V>(&self, key: K, make: impl FnOnce() -> Result<V>) -> Result<Arc<V>>
    where
        K: Hash + Eq + Send + Sync + 'static,
        V: Send + Sync + 'static,
    {
        use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

        let hash = BuildHasherDefault::<DefaultHasher>::new()
            .hash_one((std::any::TypeId::of::<(K, V)>(), &key));
        let mut values = self.values.lock();
        values.uses += 1;
        let now = values.uses;
        if let Some(entry) = values
            .entries
            .get_mut(&hash)
            .filter(|entry| entry.key.downcast_ref() == Some(&key))
        {
            entry.last_use = now;
            return Arc::clone(&entry.value)
                .downcast()
                .map_err(|_| Error::internal("a cached value has another type"));
        }
        drop(values);

        let value = Arc::new(make()?);
        let mut values = self.values.lock();
        if values.entries.len() >= MAX_VALUES {
            let oldest = values.entries.values().map(|entry| entry.last_use).min();
            values
                .entries
                .retain(|_, entry| Some(entry.last_use) != oldest);
        }
        values.entries.insert(
            hash,
            Entry {
                key: Box::new(key),
                value: value.clone(),
                last_use: now,
            },
        );
        Ok(value)
    }

    pub fn forget_values(&self) {
        self.values.lock().entries.clear();
    }
}
