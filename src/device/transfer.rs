//! Uploads and downloads. The host's side of each copy is done with no lock held.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::{self, ThreadId};
use std::time::Duration;

use bytemuck::Pod;
use smallvec::smallvec;

use super::encoder;
use super::list::{CommandList, Effects};
use super::pending::Pending;
use super::poison::{Poison, PoisonCell};
use super::queue::Checkpoint;
use super::region::Region;
use super::shared::Shared;
use super::staging::{CHUNK_BYTES, Lease};
use crate::backend::{Command, MAX_WRITE_BYTES, Staging, Transfer};
use crate::error::Result;

/// How many chunks a download that waits has on their way.
const CHUNKS_AHEAD: usize = 3;

/// Whether downloaded data may be returned. It is known once the download's checkpoint is reached.
#[derive(Clone)]
struct Verdict {
    poison: PoisonCell,
    end: u64,
    thread: ThreadId,
}

impl Verdict {
    fn tell(&self, shared: &Shared) -> Result<()> {
        let verifier = &mut shared.queue().verifier;
        verifier.tell(self.end, Some(self.thread))?;
        verifier.tell_of(&self.poison)
    }
}

/// A download that is in the queue.
struct Download {
    /// Keeps the memory out of the pool, whose next user would have to wait for this.
    region: Region,
    chunks: Vec<Lease>,
    checkpoint: Checkpoint,
    verdict: Verdict,
}

impl Download {
    fn start(region: &Region) -> Result<Self> {
        let shared = region.shared();
        encoder::refuse_wait(shared.key())?;
        let (mut list, mut chunks) = (CommandList::default(), Vec::new());
        for part in region.chunks() {
            let lease = shared.lease(Transfer::Download, part.bytes() as usize)?;
            list.append(&mut part.download_to(lease.buffer()));
            chunks.push(lease);
        }
        Self::queue(region, list, chunks)
    }

    fn queue(region: &Region, mut list: CommandList, chunks: Vec<Lease>) -> Result<Self> {
        let (poison, checkpoint) = region.shared().checkpoint_after(|queue| {
            // Whoever reaches the checkpoint has caught up.
            let _ = queue.submit(&mut list)?;
            let mut poison = Poison::default();
            (queue.verifier.suspects).gather(&mut poison, &region.allocation().poison);
            Ok(queue.watch(&poison))
        })?;
        let verdict = Verdict {
            poison,
            end: checkpoint.end,
            thread: thread::current().id(),
        };
        Ok(Self {
            region: region.clone(),
            chunks,
            checkpoint,
            verdict,
        })
    }

    fn reach(&self) -> Result<()> {
        self.region.shared().reach(&self.checkpoint)
    }

    /// Waits, and leaves `data` alone unless the contents are good.
    fn finish(self, data: &mut [u8]) -> Result<()> {
        self.reach()?;
        self.verdict.tell(self.region.shared())?;
        self.copy_to(data)
    }

    fn copy_to(self, data: &mut [u8]) -> Result<()> {
        let shared = self.region.shared();
        self.region.expect_bytes(data.len() as u64)?;
        for (lease, piece) in self.chunks.into_iter().zip(data.chunks_mut(CHUNK_BYTES)) {
            // SAFETY: `data` is cut as the region was.
            unsafe { receive(shared, lease, piece) }?;
        }
        Ok(())
    }
}

/// # Safety
/// `data` must be as long as the download into `lease`, which must have been submitted.
unsafe fn receive(shared: &Shared, lease: Lease, data: &mut [u8]) -> Result<()> {
    shared.wait(&*lease.buffer())?;
    // SAFETY: it is signalled, and the caller vouches for the length.
    shared.notice(unsafe { lease.read(data) })
}

/// Keeps a call from returning, by any path, while the device may still use the caller's own memory.
struct InPlace(Arc<dyn Staging>);

impl Drop for InPlace {
    fn drop(&mut self) {
        while self.0.wait(Duration::from_secs(1)) == Ok(false) {}
    }
}

impl Region {
    fn chunks(&self) -> impl Iterator<Item = Self> {
        let starts = (0..self.bytes()).step_by(CHUNK_BYTES);
        starts.map(|start| self.slice(start, (self.bytes() - start).min(CHUNK_BYTES as u64)))
    }

    fn download_to(&self, to: Arc<dyn Staging>) -> CommandList {
        let effects = Effects {
            read: smallvec![self.access()],
            ..Effects::default()
        };
        let from = self.span();
        CommandList::of(Command::Download { from, to }, effects)
    }

    /// Waits only if many other uploads are still on their way.
    pub fn write(&self, data: &[u8]) -> Result<()> {
        self.expect_bytes(data.len() as u64)?;
        let (shared, to) = (self.shared(), self.span());
        if encoder::is_gathering(shared.key()) {
            // The data goes to the device now, and each replay copies it from there.
            let kept = Self::allocate(shared, self.bytes(), || ())?;
            encoder::paused(shared.key(), || kept.write(data))?;
            return self.copy_from(&kept);
        }
        if data.len() <= MAX_WRITE_BYTES {
            let data = data.to_vec();
            return self.replace(Command::Write { data, to }, None);
        }
        let is_idle = shared.queue().stream.is_idle();
        let start = std::ptr::from_ref(data).cast_mut();
        // SAFETY: an upload only reads, and `InPlace` outlasts it.
        if is_idle && let Some(from) = unsafe { shared.driver.staging_in_place(start) } {
            let _in_place = InPlace(Arc::clone(&from));
            return self.replace(Command::Upload { from, to }, None);
        }
        for (part, piece) in self.chunks().zip(data.chunks(CHUNK_BYTES)) {
            let lease = shared.lease(Transfer::Upload, piece.len())?;
            let (from, to) = (lease.buffer(), part.span());
            // SAFETY: a new lease is signalled, large enough and this thread's alone.
            shared.notice(unsafe { from.write(piece) })?;
            // An old fault goes with the last chunk, once all of the contents are new.
            let is_last = part.offset() + part.bytes() == self.offset() + self.bytes();
            let written = if is_last { self } else { &part };
            written.replace(Command::Upload { from, to }, None)?;
            lease.give_back();
        }
        Ok(())
    }

    /// Waits for all queued work.
    pub fn read(&self, data: &mut [u8]) -> Result<()> {
        self.expect_bytes(data.len() as u64)?;
        if data.len() <= MAX_WRITE_BYTES {
            return Download::start(self)?.finish(data);
        }
        let shared = self.shared();
        // SAFETY: `data` is borrowed exclusively, and not touched again if this is used. `InPlace` outlasts the copy.
        if let Some(to) = unsafe { shared.driver.staging_in_place(data) } {
            // Poisoned contents must not reach the caller's memory, so the verdict comes first.
            self.verdict_so_far()?.finish(&mut [])?;
            let _in_place = InPlace(Arc::clone(&to));
            let download = Download::queue(self, self.download_to(to), Vec::new())?;
            download.reach()?;
            return download.verdict.tell(shared);
        }
        if data.len() <= CHUNK_BYTES {
            return Download::start(self)?.finish(data);
        }
        let verdict = self.verdict_so_far()?;
        let mut requests = self.chunks().map(|part| part.request());
        let started = requests.by_ref().take(CHUNKS_AHEAD);
        let mut started = started.collect::<Result<VecDeque<_>>>()?;
        verdict.finish(&mut [])?;
        for piece in data.chunks_mut(CHUNK_BYTES) {
            if let Some(lease) = started.pop_front() {
                // SAFETY: `data` is cut as the region was.
                unsafe { receive(shared, lease, piece) }?;
            }
            started.extend(requests.next().transpose()?);
        }
        // A sequence may have written it meanwhile, or the device dropped a copy.
        self.verdict_so_far()?.finish(&mut [])
    }

    /// A download of nothing, which still fails if the contents are poisoned.
    fn verdict_so_far(&self) -> Result<Download> {
        Download::start(&self.slice(0, 0))
    }

    /// Starts to download one chunk, with no checkpoint.
    fn request(&self) -> Result<Lease> {
        let shared = self.shared();
        let lease = shared.lease(Transfer::Download, self.bytes() as usize)?;
        shared.submit(self.download_to(lease.buffer()))?;
        shared.queue().signal().map(|_| lease)
    }

    /// Queues the whole download now, so it needs staging memory for all of it.
    pub(super) fn read_async<T: Pod + Send>(&self, mut data: Vec<T>) -> Result<Pending<Vec<T>>> {
        let download = Download::start(self)?;
        let (shared, verdict) = (Arc::clone(self.shared()), download.verdict.clone());
        let pending = shared.completions.start(move || {
            download.reach()?;
            download.copy_to(bytemuck::cast_slice_mut(&mut data))?;
            Ok(data)
        })?;
        Ok(pending.checked_by(move || verdict.tell(&shared)))
    }
}
