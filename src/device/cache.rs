//! What a device builds once: kernels, and the plans of built-in operations.
//!
//! What a cache lets go of is dropped after its lock is, since that may free memory.

use std::any::{Any, TypeId};
use std::hash::{BuildHasher, Hash};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use lru::LruCache;
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::journal::Label;
use super::kernel::{Inner, Kernel};
use super::native::PtxKernel;
use crate::error::{Error, Result};
use crate::shader::{Options, Source};

/// Plans hold device memory and kernels, so only so many are kept.
const MAX_VALUES: usize = 256;
const MAX_PTX_KERNELS: usize = 128;
/// Of those that nobody holds: the user's, and the built-in ones.
const MAX_RECENT_KERNELS: [usize; 2] = [16, 64];

/// The source, the options, and whether it is built in.
type KernelKey = (Arc<Source>, Options, bool);

/// The text's address, the entry, the threads and the dynamic shared bytes.
type PtxKey = (usize, &'static str, u32, u32);

type Lru<K, V> = LruCache<K, V, FxBuildHasher>;

fn lru<K: Hash + Eq, V>(capacity: usize) -> Lru<K, V> {
    let capacity = NonZeroUsize::new(capacity).unwrap_or(NonZeroUsize::MIN);
    LruCache::with_hasher(capacity, FxBuildHasher)
}

struct Value {
    key: Box<dyn Any + Send + Sync>,
    value: Arc<dyn Any + Send + Sync>,
}

struct Kernels {
    /// All that are alive, and some that were.
    known: FxHashMap<KernelKey, Weak<Inner>>,
    /// Keeps those that were asked for last alive, by their addresses.
    recent: [Lru<usize, Kernel>; 2],
}

impl Kernels {
    /// Returns the kernel that this pushes out.
    fn touch(&mut self, kernel: &Kernel, is_builtin: bool) -> Option<(usize, Kernel)> {
        self.recent[usize::from(is_builtin)].push(Arc::as_ptr(&kernel.0).addr(), kernel.clone())
    }
}

pub(super) struct Caches {
    /// What the builder named in place of the user's cache folder.
    pub folder: Option<PathBuf>,
    kernels: Mutex<Kernels>,
    pub ptx_kernels: Mutex<Lru<PtxKey, Result<Arc<PtxKernel>>>>,
    /// One for each name in the program.
    pub host_labels: Mutex<FxHashMap<&'static str, Arc<Label>>>,
    /// What a layer above keeps for the device's life, by its type.
    pub layers: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
    /// By the hash of the key. Two keys with one hash only push each other out.
    values: Mutex<Lru<u64, Value>>,
}

impl Default for Caches {
    fn default() -> Self {
        Self::new(None)
    }
}

impl Caches {
    pub fn new(folder: Option<PathBuf>) -> Self {
        Self {
            folder,
            kernels: Mutex::new(Kernels {
                known: FxHashMap::default(),
                recent: MAX_RECENT_KERNELS.map(lru),
            }),
            ptx_kernels: Mutex::new(lru(MAX_PTX_KERNELS)),
            host_labels: Mutex::default(),
            layers: Mutex::default(),
            values: Mutex::new(lru(MAX_VALUES)),
        }
    }

    pub fn kernel(&self, key: &KernelKey) -> Option<Kernel> {
        let mut kernels = self.kernels.lock();
        let kernel = Kernel(kernels.known.get(key)?.upgrade()?);
        let _evicted = kernels.touch(&kernel, key.2);
        drop(kernels);
        Some(kernel)
    }

    pub fn add_kernel(&self, key: KernelKey, kernel: Kernel) -> Kernel {
        let mut kernels = self.kernels.lock();
        let _evicted = kernels.touch(&kernel, key.2);
        kernels.known.retain(|_, known| known.strong_count() > 0);
        kernels.known.insert(key, Arc::downgrade(&kernel.0));
        drop(kernels);
        kernel
    }

    pub fn kernels(&self) -> Vec<Kernel> {
        let kernels = self.kernels.lock();
        kernels
            .known
            .values()
            .filter_map(Weak::upgrade)
            .map(Kernel)
            .collect()
    }

    pub fn keep_kernels(&self) {
        for recent in &mut self.kernels.lock().recent {
            recent.resize(NonZeroUsize::MAX);
        }
    }

    /// No lock is held while `make` runs, since it may use the cache itself.
    pub fn value<K, V>(&self, key: K, make: impl FnOnce() -> Result<V>) -> Result<Arc<V>>
    where
        K: Hash + Eq + Send + Sync + 'static,
        V: Send + Sync + 'static,
    {
        let hash = FxBuildHasher.hash_one((TypeId::of::<(K, V)>(), &key));
        if let Some(known) = self.values.lock().get(&hash)
            && known.key.downcast_ref() == Some(&key)
        {
            let value = Arc::clone(&known.value).downcast();
            return value.map_err(|_| Error::internal("a cached value has another type"));
        }
        let value = Arc::new(make()?);
        let kept = Value {
            key: Box::new(key),
            value: value.clone(),
        };
        let _evicted = self.values.lock().push(hash, kept);
        Ok(value)
    }

    pub fn forget_values(&self) {
        let _forgotten = std::mem::replace(&mut *self.values.lock(), lru(MAX_VALUES));
    }
}
