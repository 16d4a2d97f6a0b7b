//! Gathers commands into few submits, since a submit costs as much as seven dispatches.

use std::sync::Arc;

use super::counter::CompletionCounter;
use super::gpu::Gpu;
use super::memory::WgpuMemory;
use super::pace::Load;
use super::pipeline::Pipeline;
use super::submitter::{Submitter, refused_batch};
use super::survey::{MAX_UNIFORM_BYTES, MAX_UNIFORMS};
use crate::backend::{BINDING_ALIGNMENT, Fence};
use crate::error::{Error, Result};

const ARENA_BYTES: usize = (MAX_UNIFORM_BYTES * MAX_UNIFORMS) as usize;

/// A batch goes out at this many commands, or this many threads, so the GPU is not kept waiting. The
/// queue's own fences end most batches sooner, and so does the time of slow kernels.
const MAX_COMMANDS: u32 = 192;
const MAX_THREADS: u64 = 1 << 28;

pub(super) struct Batch {
    // Before the encoder, since a pass has to end first.
    pass: Option<wgpu::ComputePass<'static>>,
    /// The timestamp that `pass` writes as it ends.
    span_end: Option<(wgpu::QuerySet, u32)>,
    encoder: Option<wgpu::CommandEncoder>,
    /// Holds the batch's uniforms and small uploads. It is written just ahead of each submit.
    pub arena: Arc<WgpuMemory>,
    arena_data: Vec<u8>,
    commands: u32,
    threads: u64,
    load: Load,
    pub counter: Option<CompletionCounter>,
    pub submitter: Submitter,
    gpu: Arc<Gpu>,
}

impl Batch {
    pub fn new(gpu: &Arc<Gpu>, counter: Option<CompletionCounter>) -> Result<Self> {
        use wgpu::BufferUsages as Usage;

        let usage = Usage::UNIFORM | Usage::COPY_SRC | Usage::COPY_DST;
        let arena = gpu.buffer("isogpu uniforms", ARENA_BYTES as u64, usage)?;
        Ok(Self {
            pass: None,
            span_end: None,
            encoder: None,
            arena: Arc::new(WgpuMemory::new(gpu, arena)),
            arena_data: Vec::new(),
            commands: 0,
            threads: 0,
            load: Load::default(),
            counter,
            submitter: Submitter::new(gpu),
            gpu: Arc::clone(gpu),
        })
    }

    /// The room that [`stash`](Self::stash) takes for `bytes`.
    pub fn room_for(bytes: usize) -> usize {
        bytes.next_multiple_of(BINDING_ALIGNMENT as usize)
    }

    /// Makes room for one more command, which will stash `arena_bytes` and start `threads`.
    pub fn admit(&mut self, arena_bytes: usize, threads: u64) -> Result<()> {
        if self.commands >= MAX_COMMANDS
            || self.threads >= MAX_THREADS
            || self.arena_data.len() + arena_bytes > ARENA_BYTES
        {
            self.flush()?;
        }
        self.commands += 1;
        self.threads = self.threads.saturating_add(threads);
        self.gpu.alive()
    }

    /// As [`admit`](Self::admit), for a launch of `workgroups`.
    pub fn admit_launch(
        &mut self,
        arena_bytes: usize,
        pipeline: &Pipeline,
        workgroups: u64,
    ) -> Result<()> {
        let estimate = pipeline.cost.estimate(workgroups);
        if !self.load.has_room_for(estimate) {
            self.flush()?;
        }
        self.admit(
            arena_bytes,
            workgroups.saturating_mul(pipeline.workgroup_threads),
        )?;
        self.load.add(&pipeline.cost, workgroups, estimate);
        Ok(())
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
    pub fn encoder(&mut self) -> &mut wgpu::CommandEncoder {
        self.span_end = None;
        if let (Some(mut pass), Some(counter)) = (self.pass.take(), &mut self.counter) {
            counter.count(&mut pass);
        }
        let descriptor = wgpu::CommandEncoderDescriptor {
            label: Some("isogpu"),
        };
        (self.encoder).get_or_insert_with(|| self.gpu.device.create_command_encoder(&descriptor))
    }

    /// The pass that is open, or a new one.
    pub fn pass(&mut self) -> &mut wgpu::ComputePass<'static> {
        match self.pass.take() {
            Some(open) => self.pass.insert(open),
            None => self.new_pass(None),
        }
    }

    /// Starts a pass that writes the timestamp `index`, and the next one as it ends.
    pub fn start_span(&mut self, query_set: &wgpu::QuerySet, index: u32) {
        self.new_pass(Some(wgpu::ComputePassTimestampWrites {
            query_set,
            beginning_of_pass_write_index: Some(index),
            end_of_pass_write_index: Some(index + 1),
        }));
        self.span_end = Some((query_set.clone(), index + 1));
    }

    /// If the span's own pass has ended, another writes the timestamp again. That pass is timed with the span, and
    /// takes about 5 µs on an H100.
    pub fn end_span(&mut self, query_set: &wgpu::QuerySet, index: u32) {
        if self.span_end != Some((query_set.clone(), index)) {
            self.new_pass(Some(wgpu::ComputePassTimestampWrites {
                query_set,
                beginning_of_pass_write_index: None,
                end_of_pass_write_index: Some(index),
            }));
        }
        self.encoder();
    }

    fn new_pass(
        &mut self,
        timestamp_writes: Option<wgpu::ComputePassTimestampWrites<'_>>,
    ) -> &mut wgpu::ComputePass<'static> {
        let descriptor = wgpu::ComputePassDescriptor {
            label: Some("isogpu"),
            timestamp_writes,
        };
        let pass = self
            .encoder()
            .begin_compute_pass(&descriptor)
            .forget_lifetime();
        self.pass.insert(pass)
    }

    /// Submits the batch. wgpu throws away the whole of one that it refuses, so that loses the device.
    pub fn flush(&mut self) -> Result<()> {
        self.flush_or(refused_batch)
            .map_err(|error| self.gpu.fail(&error))
    }

    /// Submits the batch, or throws it away and returns `refused()`.
    pub fn flush_or(&mut self, refused: impl FnOnce() -> Error) -> Result<()> {
        if self.pass.is_some() {
            self.encoder();
        }
        let load = std::mem::take(&mut self.load);
        let Some(encoder) = self.encoder.take() else {
            return self.gpu.alive();
        };
        (self.commands, self.threads) = (0, 0);
        let arena_data = self.arena_data.split_off(0);
        self.submitter
            .submit(encoder, &self.arena, arena_data, load, refused)
    }

    /// Submits the batch, and returns a fence behind it.
    pub fn signal(&mut self) -> Result<Arc<dyn Fence>> {
        if self.counter.is_some() {
            // One more pass, so that a stale copy of the counter cannot look right.
            self.pass();
            self.encoder();
        }
        if let (Some(counter), Some(encoder)) = (&self.counter, &mut self.encoder) {
            let fence = counter.fence(&self.gpu, encoder)?;
            self.flush()?;
            return Ok(Arc::new(fence));
        }
        self.flush()?;
        Ok(self.submitter.last.clone())
    }
}
