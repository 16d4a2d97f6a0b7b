//! Encodes commands for wgpu, which has one queue for kernels and transfers alike.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::STORAGE;
use super::batch::Batch;
use super::bind_groups::Bound;
use super::counter::CompletionCounter;
use super::gpu::Gpu;
use super::memory::WgpuMemory;
use super::pipeline::{Pipeline, Route};
use super::staging::{Mappable, WgpuTimestamps};
use super::submitter::refused_batch;
use crate::backend::command::own;
use crate::backend::{Argument, BINDING_ALIGNMENT, Command, Dispatch, Fence, Handle, Span, Stream};
use crate::error::{Error, ErrorKind, Result};
use crate::shader::SlotKind;

/// Larger ranges are left to the driver's own clear.
const ZERO_KERNEL_BYTES: u64 = 32 << 20;
const ZERO_KERNEL_BYTES_PER_WORKGROUP: u64 = 8 << 10;

const ZEROS_BYTES: u64 = 1 << 20;

const SPLICE_BYTES: u64 = 16 << 20;
const SPLICE_BYTES_PER_WORKGROUP: u64 = 512;

pub(super) struct WgpuStream {
    pub batch: Batch,
    /// `None` in software, where a kernel is far slower than the driver's clear.
    zero_kernel: Option<Handle>,
    /// On DX12, where wgpu clears by copying from a buffer that it never writes. Windows zeroes that, and Wine does not.
    zeros: Option<wgpu::Buffer>,
    splice_kernel: Handle,
    /// Kept from one launch to the next, to save allocating them.
    key: Vec<Bound>,
    dynamic_offsets: Vec<u32>,
    gpu: Arc<Gpu>,
}

fn buffer_of(span: &Span) -> Result<&wgpu::Buffer> {
    Ok(&span.memory.get::<WgpuMemory>()?.buffer)
}

fn part(span: &Span, start: u64, bytes: u64) -> Span {
    Span {
        memory: span.memory.clone(),
        offset: span.offset + start,
        bytes,
    }
}

fn storage(span: Span) -> Argument {
    let elements = span.bytes.div_ceil(4) as u32;
    Argument::Storage { span, elements }
}

fn zeros(gpu: &Gpu) -> Result<wgpu::Buffer> {
    let buffer = gpu.buffer("isogpu zeros", ZEROS_BYTES, STORAGE)?;
    let write = |_: &_| (gpu.queue).write_buffer(&buffer, 0, &vec![0; ZEROS_BYTES as usize]);
    gpu.scoped(refused_batch, write)?;
    Ok(buffer)
}

impl WgpuStream {
    pub fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        let about = gpu.device.adapter_info();
        let counter = (about.backend == wgpu::Backend::Metal).then(|| CompletionCounter::new(gpu));
        let [written, read] = [true, false].map(|writable| (SlotKind::Storage { writable }, 4));
        let zero_kernel = (about.device_type != wgpu::DeviceType::Cpu).then(|| {
            let source = include_str!("../../../shaders/memory/zero.wgsl");
            Pipeline::internal(gpu, "isogpu zero", source, &[written])
        });
        let zeros = (about.backend == wgpu::Backend::Dx12).then(|| zeros(gpu));
        let source = include_str!("../../../shaders/memory/splice.wgsl");
        let slots = [written, read, (SlotKind::Uniform, 16)];
        Ok(Self {
            batch: Batch::new(gpu, counter.transpose()?)?,
            zero_kernel: zero_kernel.transpose()?.map(Handle::new),
            zeros: zeros.transpose()?,
            splice_kernel: Handle::new(Pipeline::internal(gpu, "isogpu splice", source, &slots)?),
            key: Vec::new(),
            dynamic_offsets: Vec::new(),
            gpu: Arc::clone(gpu),
        })
    }

    fn encode(&mut self, command: &Command) -> Result<()> {
        match command {
            Command::Zero(span) => self.zero(span),
            Command::Copy { from, to } => self.copy(buffer_of(from)?, from.offset, to),
            Command::Write { data, to } => self.write(data, to),
            Command::Upload { from, to } => {
                let from = own::<Mappable>(&**from)?;
                self.copy(&from.buffer, 0, to)?;
                from.map_after(
                    self.batch.encoder(),
                    wgpu::MapMode::Write,
                    from.buffer.size(),
                );
                self.batch.flush()
            }
            Command::Download { from, to } => {
                let (source, to) = (buffer_of(from)?, own::<Mappable>(&**to)?);
                self.batch.admit(0, 0)?;
                to.download(self.batch.encoder(), source, from.offset, from.bytes);
                Ok(())
            }
            Command::Launch(dispatch) | Command::Bulk(dispatch) => self.launch(dispatch),
            Command::Host { .. } => Err(Error::internal("wgpu cannot run host code")),
            Command::Timestamp(set, index) => {
                let set = &own::<WgpuTimestamps>(&**set)?.set;
                match index.is_multiple_of(2) {
                    true => self.batch.start_span(set, *index),
                    false => self.batch.end_span(set, *index),
                }
                Ok(())
            }
            Command::Resolve(set, count) => {
                own::<WgpuTimestamps>(&**set)?.resolve(self.batch.encoder(), *count);
                Ok(())
            }
        }
    }

    fn launch(&mut self, dispatch: &Dispatch) -> Result<()> {
        let pipeline = dispatch.kernel.get::<Pipeline>()?;
        let routed = || pipeline.routes.iter().zip(&dispatch.arguments);
        let arena_bytes = routed().map(|routed| match routed {
            (Route::Uniform | Route::DynamicUniform, Argument::Bytes(bytes)) => {
                Batch::room_for(bytes.len())
            }
            _ => 0,
        });
        let workgroups =
            (dispatch.workgroups.into_iter()).fold(1u64, |all, n| all.saturating_mul(n.into()));
        self.batch
            .admit_launch(arena_bytes.sum(), pipeline, workgroups)?;

        let (key, dynamic_offsets, mut immediate) =
            (&mut self.key, &mut self.dynamic_offsets, Vec::new());
        key.clear();
        key.push((pipeline.id, 0, 0));
        dynamic_offsets.clear();
        for (route, argument) in routed() {
            match (route, argument) {
                (Route::Storage, Argument::Storage { span, .. }) => {
                    key.push((span.memory.get::<WgpuMemory>()?.id, span.offset, span.bytes));
                }
                (Route::Immediate, Argument::Bytes(bytes)) => {
                    immediate.extend_from_slice(bytes);
                    immediate.resize(bytes.len().next_multiple_of(4), 0);
                }
                (Route::Uniform | Route::DynamicUniform, Argument::Bytes(bytes)) => {
                    let mut offset = self.batch.stash(bytes);
                    if *route == Route::DynamicUniform {
                        dynamic_offsets.push(std::mem::take(&mut offset));
                    }
                    key.push((
                        self.batch.arena.id,
                        offset.into(),
                        bytes.len().next_multiple_of(16) as u64,
                    ));
                }
                _ => return Err(Error::internal("an argument does not match its slot")),
            }
        }
        let bind_group = self.gpu.bind_groups.get(key, || {
            let bound = routed().filter(|(route, _)| **route != Route::Immediate);
            let ranges = bound
                .zip(&key[1..])
                .map(|((_, argument), &(_, offset, bytes))| {
                    let buffer = match argument {
                        Argument::Storage { span, .. } => buffer_of(span)?,
                        _ => &self.batch.arena.buffer,
                    };
                    let size = NonZeroU64::new(bytes.next_multiple_of(4));
                    Ok(wgpu::BufferBinding {
                        buffer,
                        offset,
                        size,
                    })
                });
            pipeline.bind(ranges.collect::<Result<Vec<_>>>()?)
        })?;

        let pass = self.batch.pass();
        pass.set_pipeline(&pipeline.pipeline);
        pass.set_bind_group(0, &bind_group, dynamic_offsets);
        if let Some(tables) = &pipeline.tables {
            pass.set_bind_group(1, &tables.group, &[]);
        }
        if !immediate.is_empty() {
            pass.set_immediates(0, &immediate);
        }
        match (&dispatch.indirect, dispatch.workgroups) {
            (Some(counts), _) => {
                pass.dispatch_workgroups_indirect(buffer_of(counts)?, counts.offset)
            }
            (None, [x, y, z]) => pass.dispatch_workgroups(x, y, z),
        }
        Ok(())
    }

    fn launch_own(
        &mut self,
        kernel: Handle,
        workgroups: u64,
        arguments: Vec<Argument>,
    ) -> Result<()> {
        self.launch(&Dispatch {
            kernel,
            workgroups: [workgroups as u32, 1, 1],
            indirect: None,
            arguments,
        })
    }

    fn zero(&mut self, span: &Span) -> Result<()> {
        let head = (span.offset.wrapping_neg() % 4).min(span.bytes);
        let words = part(span, head, (span.bytes - head) & !3);
        for (start, end) in [(0, head), (head + words.bytes, span.bytes)] {
            if start < end {
                self.write(
                    &[0; 3][..(end - start) as usize],
                    &part(span, start, end - start),
                )?;
            }
        }
        let is_bindable = words.offset.is_multiple_of(BINDING_ALIGNMENT);
        match self.zero_kernel.clone() {
            _ if words.bytes == 0 => Ok(()),
            Some(kernel) if words.bytes <= ZERO_KERNEL_BYTES && is_bindable => {
                let workgroups = words.bytes.div_ceil(ZERO_KERNEL_BYTES_PER_WORKGROUP);
                self.launch_own(kernel, workgroups, vec![storage(words)])
            }
            _ => {
                self.batch.admit(0, words.bytes / 16)?;
                let (encoder, target) = (self.batch.encoder(), buffer_of(&words)?);
                let Some(zeros) = &self.zeros else {
                    encoder.clear_buffer(target, words.offset, Some(words.bytes));
                    return Ok(());
                };
                for done in (0..words.bytes).step_by(ZEROS_BYTES as usize) {
                    let bytes = ZEROS_BYTES.min(words.bytes - done);
                    encoder.copy_buffer_to_buffer(zeros, 0, target, words.offset + done, bytes);
                }
                Ok(())
            }
        }
    }

    fn write(&mut self, data: &[u8], to: &Span) -> Result<()> {
        self.batch.admit(Batch::room_for(data.len()), 0)?;
        let (arena, stashed) = (Arc::clone(&self.batch.arena), self.batch.stash(data));
        self.copy_admitted(&arena.buffer, stashed.into(), to)
    }

    fn copy(&mut self, source: &wgpu::Buffer, offset: u64, to: &Span) -> Result<()> {
        self.batch.admit(0, to.bytes / 16)?;
        self.copy_admitted(source, offset, to)
    }

    fn copy_admitted(&mut self, source: &wgpu::Buffer, offset: u64, to: &Span) -> Result<()> {
        let target = buffer_of(to)?;
        // wgpu copies only whole words, and not within one buffer.
        if (offset | to.offset | to.bytes).is_multiple_of(4) && source != target {
            (self.batch.encoder())
                .copy_buffer_to_buffer(source, offset, target, to.offset, to.bytes);
            return Ok(());
        }
        let room = (to.bytes.min(SPLICE_BYTES) + 3).next_multiple_of(4);
        let between = self.gpu.buffer("isogpu splice", room, STORAGE)?;
        let between = Handle::new(WgpuMemory::new(&self.gpu, between));
        for done in (0..to.bytes).step_by(SPLICE_BYTES as usize) {
            let piece = part(to, done, SPLICE_BYTES.min(to.bytes - done));
            self.splice(source, offset + done, &between, &piece)?;
        }
        Ok(())
    }

    /// Copies the words around the source to `between`, and the bytes from there.
    fn splice(
        &mut self,
        source: &wgpu::Buffer,
        offset: u64,
        between: &Handle,
        to: &Span,
    ) -> Result<()> {
        let (skew, start) = (offset % 4, to.offset % BINDING_ALIGNMENT);
        let words = Span {
            memory: between.clone(),
            offset: 0,
            bytes: (skew + to.bytes).next_multiple_of(4),
        };
        let encoder = self.batch.encoder();
        encoder.copy_buffer_to_buffer(source, offset - skew, buffer_of(&words)?, 0, words.bytes);
        if (offset | to.offset | to.bytes).is_multiple_of(4) {
            encoder.copy_buffer_to_buffer(
                buffer_of(&words)?,
                0,
                buffer_of(to)?,
                to.offset,
                to.bytes,
            );
            return Ok(());
        }
        let window = Span {
            memory: to.memory.clone(),
            offset: to.offset - start,
            bytes: start + to.bytes,
        };
        let job = [skew, start, to.bytes, 0].map(|number| number as u32);
        let job = Argument::bytes(bytemuck::bytes_of(&job));
        let workgroups = (start % 4 + to.bytes).div_ceil(SPLICE_BYTES_PER_WORKGROUP);
        let arguments = vec![storage(window), storage(words), job];
        self.launch_own(self.splice_kernel.clone(), workgroups, arguments)
    }
}

fn unusable_buffer() -> Error {
    let message = "wgpu refused a buffer of the application's, which may be destroyed or mapped";
    Error::new(ErrorKind::InvalidArgument, message)
}

impl Stream for WgpuStream {
    unsafe fn submit(&mut self, commands: &[Command], _: Option<&Handle>, _: u64) -> Result<()> {
        let is_own = |span: &Span| match span.memory.get::<WgpuMemory>() {
            Ok(memory) if memory.is_shared.load(Ordering::Acquire) => Err(()),
            _ => Ok(()),
        };
        if !self.gpu.is_adopted() || commands.iter().all(|it| it.each_span(is_own).is_ok()) {
            return commands.iter().try_for_each(|command| self.encode(command));
        }
        // The application's next submit must come after this work, and a refusal must take no other work with it.
        self.batch.flush()?;
        let encoded = commands.iter().try_for_each(|command| self.encode(command));
        self.batch.flush_or(unusable_buffer).and(encoded)
    }

    fn signal(&mut self) -> Result<Arc<dyn Fence>> {
        self.batch.signal()
    }
}
