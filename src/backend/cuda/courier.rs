//! Short downloads, which a kernel writes straight to pinned memory.
//!
//! Handing over from a kernel to the copy engine takes longer than to another kernel. A result and the
//! bounds report go in one launch, since a second would cost as much again.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use super::context::Context;
use super::dependent;
use super::encode::address;
use super::function::Function;
use super::memory::Pinned;
use crate::backend::command::own;
use crate::backend::{Span, Staging, lost};
use crate::error::{ErrorKind, Result};
use crate::shader::ptx::Ptx;

const THREADS: u32 = 256;
const MOST_BYTES: u64 = 16 << 10;
const MOST_DOWNLOADS: usize = 2;

/// The kernel, and the downloads that wait for its next launch.
pub(super) struct Courier {
    kernel: Function,
    held: Vec<(Span, Arc<dyn Staging>)>,
}

impl Courier {
    /// `None` if the driver rejects the kernel. The context must be current, and have unified addressing.
    pub fn load(context: &Arc<Context>, sm: u32, version: u32) -> Result<Option<Self>> {
        let plain = include_str!("../../../kernels/download.ptx");
        let waiting = dependent::waiting_first(plain, sm, version);
        let waits_first = waiting.is_some();
        let ptx = Ptx {
            text: waiting.unwrap_or_else(|| plain.to_owned()),
            entry: "isogpu_download".to_owned(),
            dynamic_shared_bytes: 0,
            takes_rounds: false,
        };
        match Function::load(context, &ptx, [THREADS, 1, 1], &[], u32::MAX) {
            Ok(mut kernel) => {
                kernel.waits_first = waits_first;
                let held = Vec::new();
                Ok(Some(Self { kernel, held }))
            }
            Err(error) if error.kind() == ErrorKind::KernelRejected => {
                tracing::warn!(%error, "the driver refused the kernel for short downloads, so its own copies are used");
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Keeps the download for [`flush`](Self::flush), if it is one that the kernel makes and there is room.
    pub fn hold(&mut self, from: &Span, to: &Arc<dyn Staging>) -> bool {
        let suits = from.bytes <= MOST_BYTES
            && (from.offset | from.bytes).is_multiple_of(4)
            && self.held.len() < MOST_DOWNLOADS;
        let Some(pinned) = suits.then(|| own::<Pinned>(&**to).ok()).flatten() else {
            return false;
        };
        pinned.done.postpone();
        self.held.push((from.clone(), Arc::clone(to)));
        true
    }

    /// Puts the downloads that are held on the compute stream.
    ///
    /// # Safety
    /// The context must be current, and each staging buffer hold its span.
    pub unsafe fn flush(&mut self, context: &Context) -> Result<()> {
        if self.held.is_empty() {
            return Ok(());
        }
        // SAFETY: the contracts are the same.
        let launched = unsafe { self.launch(context) };
        // The downloads were accepted, and their readers may be other threads, which would take stale bytes.
        let launched = launched.map_err(|error| lost(error.detail().unwrap_or(error.message())));
        // Even after a failure, or a wait for one of them would never end.
        let recorded = self.held.drain(..).map(|(_, to)| {
            // SAFETY: the context keeps its streams alive.
            unsafe { own::<Pinned>(&*to)?.done.record(context.compute) }
        });
        recorded.fold(launched, Result::and)
    }

    /// # Safety
    /// As for [`flush`](Self::flush).
    unsafe fn launch(&self, context: &Context) -> Result<()> {
        let mut downloads = [[0u64; 3]; MOST_DOWNLOADS];
        for ((from, to), download) in self.held.iter().zip(&mut downloads) {
            let to = own::<Pinned>(&**to)?.start.expose_provenance() as u64;
            *download = [address(from)?, to, from.bytes];
        }
        let bytes = downloads.iter().fold(0, |most, it| most.max(it[2]));
        let grid = [
            (bytes as u32).div_ceil(4 * THREADS),
            self.held.len() as u32,
            1,
        ];
        let mut parameters = [ptr::from_mut(&mut downloads).cast::<c_void>()];
        // SAFETY: that is the one parameter. With unified addressing a kernel reaches pinned memory at the host's
        // address, and this one stays within the bytes that it is given.
        context.check(unsafe { self.kernel.launch(context.compute, grid, &mut parameters) })
    }
}
