//! Hands batches to wgpu's queue, without ever waiting in the driver.
//!
//! wgpu chains its Vulkan submits with semaphores, and lavapipe answers by blocking each until the one
//! before has run. So on a software driver a batch is held while another runs, and a thread submits it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::gpu::Gpu;
use super::memory::WgpuMemory;
use super::pace::Load;
use crate::backend::Fence;
use crate::error::{Error, Result};

/// Signalled once a batch has run.
pub(super) struct WorkDone {
    is_done: Arc<AtomicBool>,
    gpu: Arc<Gpu>,
}

impl Fence for WorkDone {
    fn is_signalled(&self) -> Result<bool> {
        self.gpu
            .has_happened(|| self.is_done.load(Ordering::Acquire))
    }
}

pub(super) fn refused_batch() -> Error {
    Error::internal("the driver refused a batch")
}

struct Submission {
    encoder: wgpu::CommandEncoder,
    arena: Arc<WgpuMemory>,
    arena_data: Vec<u8>,
    load: Load,
    is_done: Arc<AtomicBool>,
    /// Of the batch before.
    after: Arc<WorkDone>,
}

impl Submission {
    fn submit(self, refused: impl FnOnce() -> Error) -> Result<()> {
        let gpu = &self.arena.gpu;
        let (clock, submitted) = (Arc::clone(&gpu.clock), Instant::now());
        self.encoder.on_submitted_work_done(move || {
            clock.ended(self.load, submitted);
            self.is_done.store(true, Ordering::Release);
        });
        gpu.scoped(refused, |_| {
            if !self.arena_data.is_empty() {
                gpu.queue
                    .write_buffer(&self.arena.buffer, 0, &self.arena_data);
            }
            let commands = self.encoder.finish();
            gpu.clock.polling(|| gpu.queue.submit([commands]));
        })
    }
}

/// `None` while no thread is submitting.
type Held = Mutex<Option<VecDeque<Submission>>>;

pub(super) struct Submitter {
    /// Of the last batch.
    pub last: Arc<WorkDone>,
    /// `None` where a submit returns at once, or has to keep its order with the application's.
    held: Option<Arc<Held>>,
    thread: Option<JoinHandle<()>>,
}

impl Submitter {
    pub fn new(gpu: &Arc<Gpu>) -> Self {
        let is_software = gpu.device.adapter_info().device_type == wgpu::DeviceType::Cpu;
        Self {
            last: Arc::new(WorkDone {
                is_done: Arc::new(true.into()),
                gpu: Arc::clone(gpu),
            }),
            held: (is_software && !gpu.is_adopted()).then(Arc::default),
            thread: None,
        }
    }

    /// Writes `arena_data` to `arena`, and submits `encoder` behind that.
    pub fn submit(
        &mut self,
        encoder: wgpu::CommandEncoder,
        arena: &Arc<WgpuMemory>,
        arena_data: Vec<u8>,
        load: Load,
        refused: impl FnOnce() -> Error,
    ) -> Result<()> {
        let is_done = Arc::new(AtomicBool::new(false));
        let gpu = Arc::clone(&arena.gpu);
        let submission = Submission {
            encoder,
            arena: Arc::clone(arena),
            arena_data,
            load,
            is_done: Arc::clone(&is_done),
            after: std::mem::replace(&mut self.last, Arc::new(WorkDone { is_done, gpu })),
        };
        let Some(held) = &self.held else {
            return submission.submit(refused);
        };
        if let Some(waiting) = &mut *held.lock() {
            waiting.push_back(submission);
            return Ok(());
        }
        if submission.after.is_signalled()? {
            return submission.submit(refused);
        }
        *held.lock() = Some(VecDeque::from([submission]));
        let held = Arc::clone(held);
        let builder = std::thread::Builder::new().name("isogpu-submit".to_owned());
        let thread = builder.spawn(move || submit_in_turn(&held));
        self.thread = Some(thread.map_err(Error::no_thread)?);
        Ok(())
    }
}

fn submit_in_turn(held: &Held) {
    let next = || {
        let mut held = held.lock();
        let next = held.as_mut()?.pop_front();
        if next.is_none() {
            *held = None;
        }
        next
    };
    for submission in std::iter::from_fn(next) {
        let gpu = Arc::clone(&submission.arena.gpu);
        let waited = submission.after.wait(Duration::MAX);
        if let Err(error) = waited.and_then(|_| submission.submit(refused_batch)) {
            gpu.fail(&error);
        }
    }
}

impl Drop for Submitter {
    /// Nobody is left to see a result, so what has not been submitted never is.
    fn drop(&mut self) {
        drop(self.held.as_ref().and_then(|held| held.lock().take()));
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
