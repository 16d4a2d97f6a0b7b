//! Gathers commands into few submits, since a submit costs as much as seven dispatches.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::gpu::Gpu;
use super::roll_call::RollCall;
use super::survey::{MAX_UNIFORM_BYTES, MAX_UNIFORMS};
use crate::backend::BINDING_ALIGNMENT;
use crate::error::Result;

const ARENA_BYTES: usize = (MAX_UNIFORM_BYTES * MAX_UNIFORMS) as usize;

/// A batch goes out at this many commands, or this many threads, so the GPU is not kept waiting and
/// no submit runs into a watchdog.
const MAX_COMMANDS: u32 = 128;
const MAX_THREADS: u64 = 1 << 28;

/// More unfinished submits than this make the host wait, which bounds the memory that they hold.
const MAX_IN_FLIGHT: u64 = 8;

pub(super) struct Batch {
    // Before the encoder, since a pass has to end first.
    pass: Option<wgpu::ComputePass<'static>>,
    encoder: Option<wgpu::CommandEncoder>,
    /// Holds the batch's uniforms and small uploads. It is written just ahead of each submit.
    pub arena: wgpu::Buffer,
    arena_data: Vec<u8>,
    commands: u32,
    threads: u64,
    submitted: u64,
    finished: Arc<AtomicU64>,
    pub roll_call: Option<RollCall>,
}

impl Batch {
    pub fn new(gpu: &Gpu, roll_call: Option<RollCall>) -> Result<Self> {
        use wgpu::BufferUsages as Usage;

        Ok(Self {
            pass: None,
            encoder: None,
            arena: gpu.buffer(
                ARENA_BYTES as u64,
                Usage::UNIFORM | Usage::COPY_SRC | Usage::COPY_DST,
            )?,
            arena_data: Vec::new(),
            commands: 0,
            threads: 0,
            submitted: 0,
            finished: Arc::default(),
            roll_call,
        })
    }

    /// The room that [`stash`](Self::stash) takes for `bytes`.
    pub fn room_for(bytes: usize) -> usize {
        bytes.next_multiple_of(BINDING_ALIGNMENT as usize)
    }

    /// Makes room for one more command, which will stash `arena_bytes` and start `threads`.
    pub fn admit(&mut self, gpu: &Gpu, arena_bytes: usize, threads: u64) -> Result<()> {
        if self.commands >= MAX_COMMANDS
            || self.threads >= MAX_THREADS
            || self.arena_data.len() + arena_bytes > ARENA_BYTES
        {
            self.flush(gpu)?;
        }
        self.commands += 1;
        self.threads = self.threads.saturating_add(threads);
        gpu.alive()
    }

    /// Puts `bytes` in the arena, padded with zeros, and returns their offset.
    pub fn stash(&mut self, bytes: &[u8]) -> u32 {
        let offset = self.arena_data.len();
        self.arena_data.extend_from_slice(bytes);
        self.arena_data
            .resize(offset + Self::room_for(bytes.len()), 0);
        offset as u32
    }

    /// The encoder, outside any pass.
    pub fn encoder(&mut self, gpu: &Gpu) -> &mut wgpu::CommandEncoder {
        if let (Some(mut pass), Some(roll_call)) = (self.pass.take(), &mut self.roll_call) {
            roll_call.answer(&mut pass);
        }
        self.encoder
            .get_or_insert_with(|| gpu.device.create_command_encoder(&Default::default()))
    }

    /// The pass that is open, or a new one.
    pub fn pass(&mut self, gpu: &Gpu) -> &mut wgpu::ComputePass<'static> {
        match self.pass.take() {
            Some(open) => self.pass.insert(open),
            None => self.new_pass(gpu, None),
        }
    }

    pub fn new_pass(
        &mut self,
        gpu: &Gpu,
        timestamp_writes: Option<wgpu::ComputePassTimestampWrites<'_>>,
    ) -> &mut wgpu::ComputePass<'static> {
        let descriptor = wgpu::ComputePassDescriptor {
            label: None,
            timestamp_writes,
        };
        let pass = self
            .encoder(gpu)
            .begin_compute_pass(&descriptor)
            .forget_lifetime();
        self.pass.insert(pass)
    }

    pub fn flush(&mut self, gpu: &Gpu) -> Result<()> {
        if self.pass.is_some() {
            self.encoder(gpu);
        }
        let Some(encoder) = self.encoder.take() else {
            return gpu.alive();
        };
        if !self.arena_data.is_empty() {
            gpu.queue.write_buffer(&self.arena, 0, &self.arena_data);
            self.arena_data.clear();
        }
        let finished = Arc::clone(&self.finished);
        encoder.on_submitted_work_done(move || {
            finished.fetch_add(1, Ordering::Relaxed);
        });
        gpu.queue.submit([encoder.finish()]);
        (self.commands, self.threads) = (0, 0);
        self.submitted += 1;
        gpu.wait_until(|| self.submitted - self.finished.load(Ordering::Relaxed) <= MAX_IN_FLIGHT)
    }
}
