//! The host's cores, for the CPU backend and for filling staging buffers.

use std::sync::OnceLock;

use rayon::prelude::*;

/// Below this, waking a thread costs more than it saves.
pub(super) const COPY_PIECE_BYTES: usize = 512 << 10;

/// Runs `work` inside isogpu's own rayon pool.
///
/// The caller holds its device's lock. Were it to help with other rayon jobs while it waits, one of
/// those could ask for the same lock, so it never does.
pub(crate) fn on_all_cores<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    static POOL: OnceLock<Option<rayon::ThreadPool>> = OnceLock::new();
    let pool = POOL.get_or_init(|| {
        let builder =
            rayon::ThreadPoolBuilder::new().thread_name(|index| format!("isogpu-{index}"));
        builder.build().ok()
    });
    match pool {
        None => work(),
        Some(pool) if pool.current_thread_index().is_some() => work(),
        Some(pool) if rayon::current_thread_index().is_none() => pool.install(work),
        // A worker of another pool would take that pool's jobs inside `install`.
        Some(pool) => std::thread::scope(|scope| scope.spawn(|| pool.install(work)).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
    }
}

/// `copy_from_slice` on several cores, since one alone is far slower than the bus to a GPU.
pub(super) fn copy(to: &mut [u8], from: &[u8]) {
    if to.len() < 2 * COPY_PIECE_BYTES {
        return to.copy_from_slice(from);
    }
    on_all_cores(|| {
        to.par_chunks_mut(COPY_PIECE_BYTES)
            .zip(from.par_chunks(COPY_PIECE_BYTES))
            .for_each(|(to, from)| to.copy_from_slice(from));
    });
}
