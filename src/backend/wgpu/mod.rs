//! Vulkan, Metal and Direct3D 12, through wgpu.

mod batch;
mod gpu;
mod pipeline;
mod roll_call;
mod staging;
mod survey;

use std::num::NonZeroU64;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use slab::Slab;
use wgpu::BufferUsages;

use self::batch::Batch;
use self::gpu::Gpu;
use self::pipeline::{Pipeline, Route};
use self::roll_call::RollCall;
use self::staging::Staging;
use super::{
    Argument, BINDING_ALIGNMENT, Code, Command, Driver, KernelId, Launch, Loaded, MemoryId, Span,
    TimerId, unavailable,
};
use crate::error::{Error, Result};
use crate::info::{Backend, DeviceId};
use crate::shader::with_deep_stack;

pub(super) use self::survey::list;

const STORAGE: BufferUsages = BufferUsages::STORAGE
    .union(BufferUsages::COPY_SRC)
    .union(BufferUsages::COPY_DST);

/// Stands for the batch's arena in a bind group's key.
const ARENA: MemoryId = MemoryId(usize::MAX);
const MAX_BIND_GROUPS: usize = 4096;

/// Larger ranges are left to the driver's own clear.
const ZERO_KERNEL_BYTES: u64 = 32 << 20;
const ZERO_KERNEL_BYTES_PER_WORKGROUP: u64 = 8 << 10;

struct Timer {
    /// `None` on a device with no clock of its own.
    queries: Option<(wgpu::QuerySet, wgpu::Buffer)>,
    started: Instant,
}

pub(super) struct WgpuDriver {
    batch: Batch,
    staging: Staging,
    buffers: Slab<wgpu::Buffer>,
    pipelines: Vec<Pipeline>,
    bind_groups: FxHashMap<(KernelId, Vec<Span>), wgpu::BindGroup>,
    /// `None` in software, where a kernel is far slower than the driver's clear.
    zero_kernel: Option<KernelId>,
    timers: Slab<Timer>,
    gpu: Gpu,
}

impl WgpuDriver {
    pub fn open(id: DeviceId) -> Result<Self> {
        let adapters = survey::adapters(id.backend())?;
        let adapter = adapters
            .get(id.index() as usize)
            .ok_or_else(|| unavailable("no such adapter"))?;
        let gpu = Gpu::open(adapter)?;
        let roll_call = (id.backend() == Backend::Metal)
            .then(|| RollCall::new(&gpu))
            .transpose()?;
        let mut pipelines = Vec::new();
        if adapter.get_info().device_type != wgpu::DeviceType::Cpu {
            pipelines.push(Pipeline::internal(
                &gpu,
                include_str!("../../../shaders/memory/zero.wgsl"),
            )?);
        }
        Ok(Self {
            batch: Batch::new(&gpu, roll_call)?,
            staging: Staging::default(),
            buffers: Slab::new(),
            zero_kernel: pipelines.first().map(|_| KernelId(0)),
            pipelines,
            bind_groups: FxHashMap::default(),
            timers: Slab::new(),
            gpu,
        })
    }

    fn launch(&mut self, launch: &Launch) -> Result<()> {
        let pipeline = &self.pipelines[launch.kernel.0];
        let routed = || pipeline.routes.iter().zip(&launch.arguments);
        let arena_bytes = routed()
            .map(|routed| match routed {
                (Route::Uniform | Route::DynamicUniform, Argument::Bytes(bytes)) => {
                    Batch::room_for(bytes.len())
                }
                _ => 0,
            })
            .sum();
        let [x, y, z] = launch.workgroups;
        let threads = [x, y, z]
            .into_iter()
            .fold(pipeline.workgroup_threads, |all, n| {
                all.saturating_mul(n.into())
            });
        self.batch.admit(&self.gpu, arena_bytes, threads)?;

        let (mut spans, mut dynamic_offsets, mut immediate) = (Vec::new(), Vec::new(), Vec::new());
        for (route, argument) in routed() {
            match (route, argument) {
                (Route::Storage, &Argument::Storage { span, .. }) => spans.push(span),
                (Route::Immediate, Argument::Bytes(bytes)) => {
                    immediate.extend_from_slice(bytes);
                    immediate.resize(bytes.len().next_multiple_of(4), 0);
                }
                (Route::Uniform | Route::DynamicUniform, Argument::Bytes(bytes)) => {
                    let mut offset = self.batch.stash(bytes);
                    if *route == Route::DynamicUniform {
                        dynamic_offsets.push(std::mem::take(&mut offset));
                    }
                    let bytes = bytes.len().next_multiple_of(16) as u64;
                    spans.push(Span {
                        memory: ARENA,
                        offset: offset.into(),
                        bytes,
                    });
                }
                _ => return Err(Error::internal("an argument does not match its slot")),
            }
        }

        if self.bind_groups.len() >= MAX_BIND_GROUPS {
            self.bind_groups.clear();
        }
        let bind_group = self
            .bind_groups
            .entry((launch.kernel, spans))
            .or_insert_with_key(|(_, spans)| {
                let bindings = (0..)
                    .zip(&pipeline.routes)
                    .filter(|(_, route)| **route != Route::Immediate);
                let entries: Vec<_> = (bindings.zip(spans))
                    .map(|((binding, _), span)| wgpu::BindGroupEntry {
                        binding,
                        resource: wgpu::BindingResource::Buffer(wgpu::BufferBinding {
                            buffer: if span.memory == ARENA {
                                &self.batch.arena
                            } else {
                                &self.buffers[span.memory.0]
                            },
                            offset: span.offset,
                            size: NonZeroU64::new(span.bytes.next_multiple_of(4)),
                        }),
                    })
                    .collect();
                pipeline.bind(&self.gpu, &entries)
            });
        let pass = self.batch.pass(&self.gpu);
        pass.set_pipeline(&pipeline.pipeline);
        pass.set_bind_group(0, &*bind_group, &dynamic_offsets);
        if !immediate.is_empty() {
            pass.set_immediates(0, &immediate);
        }
        pass.dispatch_workgroups(x, y, z);
        Ok(())
    }

    fn zero(&mut self, span: Span) -> Result<()> {
        if !is_whole_words(span) {
            let [head, middle, tail] = split_at_words(span);
            self.write(head, &[0; 3][..head.bytes as usize])?;
            self.write(tail, &[0; 3][..tail.bytes as usize])?;
            return if middle.bytes > 0 {
                self.zero(middle)
            } else {
                Ok(())
            };
        }
        match self.zero_kernel {
            Some(kernel)
                if span.bytes <= ZERO_KERNEL_BYTES
                    && span.offset.is_multiple_of(BINDING_ALIGNMENT) =>
            {
                self.launch(&Launch {
                    kernel,
                    workgroups: [
                        span.bytes.div_ceil(ZERO_KERNEL_BYTES_PER_WORKGROUP) as u32,
                        1,
                        1,
                    ],
                    arguments: vec![Argument::Storage {
                        span,
                        elements: (span.bytes / 4) as u32,
                    }],
                })
            }
            _ => {
                self.batch.admit(&self.gpu, 0, span.bytes / 16)?;
                let buffer = &self.buffers[span.memory.0];
                self.batch
                    .encoder(&self.gpu)
                    .clear_buffer(buffer, span.offset, Some(span.bytes));
                Ok(())
            }
        }
    }

    fn copy(&mut self, from: Span, to: Span) -> Result<()> {
        if !is_whole_words(from) || !is_whole_words(to) {
            return self.copy_through_host(from, to);
        }
        // wgpu does not copy within one buffer.
        let between = (from.memory == to.memory)
            .then(|| self.gpu.buffer(to.bytes, STORAGE))
            .transpose()?;
        self.batch.admit(&self.gpu, 0, to.bytes / 16)?;
        let (source, target) = (&self.buffers[from.memory.0], &self.buffers[to.memory.0]);
        let encoder = self.batch.encoder(&self.gpu);
        match between {
            None => encoder.copy_buffer_to_buffer(source, from.offset, target, to.offset, to.bytes),
            Some(between) => {
                encoder.copy_buffer_to_buffer(source, from.offset, &between, 0, to.bytes);
                encoder.copy_buffer_to_buffer(&between, 0, target, to.offset, to.bytes);
            }
        }
        Ok(())
    }

    fn copy_through_host(&mut self, from: Span, to: Span) -> Result<()> {
        const PIECE_BYTES: u64 = 16 << 20;
        for done in (0..to.bytes).step_by(PIECE_BYTES as usize) {
            let bytes = PIECE_BYTES.min(to.bytes - done);
            let mut piece = vec![0; bytes as usize];
            self.read(
                Span {
                    offset: from.offset + done,
                    bytes,
                    ..from
                },
                &mut piece,
            )?;
            self.write(
                Span {
                    offset: to.offset + done,
                    bytes,
                    ..to
                },
                &piece,
            )?;
        }
        Ok(())
    }

    /// The word that holds a span of under four bytes, and where in it the span starts.
    fn word_around(&mut self, part: Span) -> Result<(Span, [u8; 4], usize)> {
        let word = Span {
            offset: part.offset & !3,
            bytes: 4,
            ..part
        };
        let mut bytes = [0; 4];
        self.read(word, &mut bytes)?;
        Ok((word, bytes, (part.offset - word.offset) as usize))
    }

    /// After a wait: fails if the driver has silently dropped any pass.
    fn call_roll(&mut self) -> Result<()> {
        let Some(counter) = self
            .batch
            .roll_call
            .as_ref()
            .map(|roll_call| roll_call.counter.clone())
        else {
            return Ok(());
        };
        // One more pass, so that a stale copy of the counter cannot look right.
        self.batch.pass(&self.gpu);
        let mut counted = [0; 4];
        self.staging
            .read(&self.gpu, &mut self.batch, &counter, 0, &mut counted)?;
        self.batch
            .roll_call
            .iter()
            .try_for_each(|roll_call| roll_call.check(u32::from_le_bytes(counted)))
    }
}

fn is_whole_words(span: Span) -> bool {
    (span.offset | span.bytes).is_multiple_of(4)
}

/// The part of a word that starts a span, its whole words, and the part of a word that ends it.
fn split_at_words(span: Span) -> [Span; 3] {
    let head = (span.offset.wrapping_neg() % 4).min(span.bytes);
    let middle = (span.bytes - head) & !3;
    [
        (0, head),
        (head, middle),
        (head + middle, span.bytes - head - middle),
    ]
    .map(|(start, bytes)| Span {
        offset: span.offset + start,
        bytes,
        ..span
    })
}

fn timestamps(
    query_set: &wgpu::QuerySet,
    start: Option<u32>,
    end: Option<u32>,
) -> wgpu::ComputePassTimestampWrites<'_> {
    wgpu::ComputePassTimestampWrites {
        query_set,
        beginning_of_pass_write_index: start,
        end_of_pass_write_index: end,
    }
}

impl Driver for WgpuDriver {
    fn allocate(&mut self, bytes: u64) -> Result<MemoryId> {
        let buffer = self.gpu.buffer(bytes.next_multiple_of(4), STORAGE)?;
        Ok(MemoryId(self.buffers.insert(buffer)))
    }

    fn free(&mut self, memory: MemoryId) {
        self.bind_groups
            .retain(|(_, spans), _| spans.iter().all(|span| span.memory != memory));
        // Queued work holds the memory until it is done. Waiting keeps that from piling up unseen; a
        // loss stays with the device, so the next call that can return it will.
        let _ = self
            .batch
            .flush(&self.gpu)
            .and_then(|()| self.gpu.wait_until_idle());
        self.buffers.remove(memory.0).destroy();
    }

    fn write(&mut self, to: Span, data: &[u8]) -> Result<()> {
        for part in split_at_words(to).into_iter().filter(|part| part.bytes > 0) {
            let data = &data[(part.offset - to.offset) as usize..][..part.bytes as usize];
            if is_whole_words(part) {
                self.staging.write(
                    &self.gpu,
                    &mut self.batch,
                    &self.buffers[to.memory.0],
                    part.offset,
                    data,
                )?;
            } else {
                let (word, mut bytes, start) = self.word_around(part)?;
                bytes[start..][..data.len()].copy_from_slice(data);
                self.write(word, &bytes)?;
            }
        }
        Ok(())
    }

    fn read(&mut self, from: Span, data: &mut [u8]) -> Result<()> {
        for part in split_at_words(from)
            .into_iter()
            .filter(|part| part.bytes > 0)
        {
            let data = &mut data[(part.offset - from.offset) as usize..][..part.bytes as usize];
            if is_whole_words(part) {
                self.staging.read(
                    &self.gpu,
                    &mut self.batch,
                    &self.buffers[from.memory.0],
                    part.offset,
                    data,
                )?;
            } else {
                let (_, bytes, start) = self.word_around(part)?;
                data.copy_from_slice(&bytes[start..][..data.len()]);
            }
        }
        self.call_roll()
    }

    fn load(&mut self, code: Code<'_>) -> Result<Loaded> {
        let Code::Program(program) = code else {
            return Err(Error::internal("wgpu cannot run PTX"));
        };
        let slots = program.slots.iter().map(|slot| (slot.kind, slot.bytes));
        let zeroed = !program.options.skip_workgroup_zeroing;
        let gpu = &self.gpu;
        // The writers of SPIR-V, MSL and HLSL recurse.
        let pipeline =
            with_deep_stack(|| Pipeline::new(gpu, program.module.clone(), slots, zeroed))?;
        self.pipelines.push(pipeline);
        Ok(Loaded {
            id: KernelId(self.pipelines.len() - 1),
            registers: None,
        })
    }

    fn submit(&mut self, command: &Command) -> Result<()> {
        match command {
            &Command::Zero(span) => self.zero(span),
            &Command::Copy { from, to } => self.copy(from, to),
            Command::Launch(launch) => self.launch(launch),
            Command::Host { .. } => Err(Error::internal("wgpu cannot run host code")),
        }
    }

    fn sync(&mut self) -> Result<()> {
        self.batch.flush(&self.gpu)?;
        self.gpu.wait_until_idle()?;
        self.call_roll()
    }

    fn start_timer(&mut self) -> Result<TimerId> {
        let queries = if self
            .gpu
            .device
            .features()
            .contains(wgpu::Features::TIMESTAMP_QUERY)
        {
            let descriptor = wgpu::QuerySetDescriptor {
                label: None,
                ty: wgpu::QueryType::Timestamp,
                count: 2,
            };
            let refused = || Error::internal("the driver refused a timer");
            let set = self
                .gpu
                .scoped(refused, |device| device.create_query_set(&descriptor))?;
            let ticks = self
                .gpu
                .buffer(16, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC)?;
            self.batch.flush(&self.gpu)?;
            self.batch
                .new_pass(&self.gpu, Some(timestamps(&set, Some(0), None)));
            Some((set, ticks))
        } else {
            self.sync()?;
            None
        };
        Ok(TimerId(self.timers.insert(Timer {
            queries,
            started: Instant::now(),
        })))
    }

    fn stop_timer(&mut self, timer: TimerId) -> Result<Duration> {
        let Timer { queries, started } = self.timers.remove(timer.0);
        let Some((set, resolved)) = queries else {
            self.sync()?;
            return Ok(started.elapsed());
        };
        self.batch
            .new_pass(&self.gpu, Some(timestamps(&set, None, Some(1))));
        self.batch
            .encoder(&self.gpu)
            .resolve_query_set(&set, 0..2, &resolved, 0);
        let mut ticks = [0u64; 2];
        self.staging.read(
            &self.gpu,
            &mut self.batch,
            &resolved,
            0,
            bytemuck::bytes_of_mut(&mut ticks),
        )?;
        self.call_roll()?;
        // A clock that was reset on the way gives no answer, so the host's stands in.
        let period = f64::from(self.gpu.queue.get_timestamp_period());
        let measured = ticks[1]
            .checked_sub(ticks[0])
            .map(|ticks| Duration::from_nanos((ticks as f64 * period) as u64));
        Ok(measured.unwrap_or_else(|| started.elapsed()))
    }

    fn flush(&mut self) -> Result<()> {
        self.batch.flush(&self.gpu)
    }

    fn trim(&mut self) {
        let _ = self
            .batch
            .flush(&self.gpu)
            .and_then(|()| self.gpu.wait_until_idle());
        self.staging = Staging::default();
        self.bind_groups.clear();
    }
}

#[cfg(test)]
mod tests;
