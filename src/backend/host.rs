//! The host's cores, for the CPU backend and for filling staging buffers.

use std::sync::OnceLock;

use rayon::prelude::*;

/// Below this, waking a thread costs more than it saves.
pub(super) const COPY_PIECE_BYTES: usize = 512 << 10;

/// Runs `work` inside isogpu's own rayon pool.
///
/// The caller may be recording. Were it to help with other rayon jobs while it waits, their work would
/// be recorded too, so it never does.
pub(crate) fn on_all_cores<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    static POOL: Pool = OnceLock::new();
    in_pool(&POOL, "isogpu", work)
}

/// As [`on_all_cores`], in a pool for transfers, which must not queue behind the CPU backend's kernels.
pub(super) fn copying<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    static POOL: Pool = OnceLock::new();
    in_pool(&POOL, "isogpu-copy", work)
}

type Pool = OnceLock<Option<rayon::ThreadPool>>;

fn in_pool<R: Send>(pool: &Pool, name: &'static str, work: impl FnOnce() -> R + Send) -> R {
    let pool = pool.get_or_init(|| {
        let builder = rayon::ThreadPoolBuilder::new();
        let builder = builder.thread_name(move |index| format!("{name}-{index}"));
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
    copying(|| {
        to.par_chunks_mut(COPY_PIECE_BYTES)
            .zip(from.par_chunks(COPY_PIECE_BYTES))
            .for_each(|(to, from)| to.copy_from_slice(from));
    });
}
