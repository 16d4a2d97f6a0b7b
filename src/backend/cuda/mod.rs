//! The CUDA backend: one stream, on the driver alone.

mod api;
mod function;
mod staging;
mod stream;
mod survey;
mod twin;

use std::ffi::c_void;
use std::ptr::{self, null_mut};
use std::time::Duration;

use cudarc::driver::sys::{CUdeviceptr, CUgraphExec, CUstreamCaptureMode};
use rustc_hash::FxHashMap;
use slab::Slab;

use self::api::{Api, Status};
use self::function::Function;
use self::staging::Staging;
use self::stream::{Event, Stream};
use self::survey::Card;
use super::{
    Argument, Code, Command, Driver, KernelId, Launch, Loaded, MemoryId, SequenceId, Span, TimerId,
};
use crate::error::{Error, Result};
use crate::shader::ptx;

pub(super) use self::survey::list;

pub(super) struct CudaDriver {
    sm: u32,
    workgroup_registers: u32,
    memory: Slab<CUdeviceptr>,
    functions: Vec<Function>,
    staging: Staging,
    timers: Slab<[Event; 2]>,
    /// `None` for a sequence that could not become a graph.
    graphs: FxHashMap<SequenceId, Option<CUgraphExec>>,
    /// Last, so that the context outlives everything in it.
    stream: Stream,
}

// SAFETY: the driver's handles work from any thread on which the context is current, and every
// method makes it so first.
unsafe impl Send for CudaDriver {}

impl CudaDriver {
    pub fn open(index: u32) -> Result<Self> {
        let api = Api::get()?;
        let card = Card::new(api, index)?;
        Ok(Self {
            sm: card.supported_sm()?,
            workgroup_registers: card.workgroup_registers()?,
            memory: Slab::new(),
            functions: Vec::new(),
            staging: Staging::default(),
            timers: Slab::new(),
            graphs: FxHashMap::default(),
            stream: Stream::new(api, card.handle)?,
        })
    }

    fn address(&self, span: Span) -> CUdeviceptr {
        self.memory[span.memory.0] + span.offset
    }

    /// Puts a command on the stream. Large uniforms must be in place already.
    fn enqueue(&self, command: &Command) -> Result<Status> {
        let Stream { api, handle, .. } = self.stream;
        Ok(match command {
            // SAFETY: `Device` has checked that the span is inside a live allocation.
            &Command::Zero(span) => unsafe {
                (api.set_bytes)(self.address(span), 0, span.bytes as usize, handle)
            },
            // SAFETY: `Device` has checked that both spans are inside live allocations.
            &Command::Copy { from, to } => unsafe {
                (api.copy_on_device)(
                    self.address(to),
                    self.address(from),
                    to.bytes as usize,
                    handle,
                )
            },
            Command::Launch(launch) => self.launch(launch),
            Command::Host { .. } => return Err(Error::internal("CUDA cannot run host code")),
        })
    }

    fn launch(&self, launch: &Launch) -> Status {
        let function = &self.functions[launch.kernel.0];
        let addresses: Vec<CUdeviceptr> = (launch.arguments.iter())
            .map(|argument| match *argument {
                Argument::Storage { span, .. } | Argument::Address(span) => self.address(span),
                Argument::Bytes(_) => 0,
            })
            .collect();
        fn parameter<T: ?Sized>(value: &T) -> *mut c_void {
            ptr::from_ref(value).cast_mut().cast()
        }
        let mut parameters = Vec::with_capacity(2 * addresses.len());
        for (index, (argument, address)) in launch.arguments.iter().zip(&addresses).enumerate() {
            match argument {
                Argument::Storage { elements, .. } => {
                    parameters.extend([parameter(address), parameter(elements)])
                }
                Argument::Address(_) => parameters.push(parameter(address)),
                Argument::Bytes(bytes) => {
                    let large = function.large_uniforms.iter().find(|(at, _)| *at == index);
                    parameters.push(
                        large.map_or(parameter(&bytes[..]), |(_, address)| parameter(address)),
                    );
                }
            }
        }
        // SAFETY: `Device` passes an argument of the right size for each slot, laid out here as `Passing`
        // says. The driver only reads them, and has done so when it returns.
        unsafe { function.launch(&self.stream, launch.workgroups, &mut parameters) }
    }

    fn large_uniforms_of<'a>(&self, command: &'a Command) -> Vec<(CUdeviceptr, &'a [u8])> {
        let Command::Launch(launch) = command else {
            return Vec::new();
        };
        (self.functions[launch.kernel.0].large_uniforms.iter())
            .filter_map(|&(index, address)| match &launch.arguments[index] {
                Argument::Bytes(bytes) => Some((address, &bytes[..])),
                _ => None,
            })
            .collect()
    }

    /// Turns commands into a graph without running them. On any failure they are replayed one by
    /// one, which reports it properly.
    fn capture(&self, commands: &[Command]) -> Option<CUgraphExec> {
        if commands
            .iter()
            .any(|command| !self.large_uniforms_of(command).is_empty())
        {
            return None;
        }
        let Stream { api, handle, .. } = self.stream;
        let (mut graph, mut executable) = (null_mut(), null_mut());
        // SAFETY: the pointers are to locals, a capture that begins is always ended, and the executable
        // does not need the graph that it was made from.
        unsafe {
            let mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
            if (api.capture_begin)(handle, mode) != Status::SUCCESS {
                return None;
            }
            let whole = commands
                .iter()
                .all(|command| self.enqueue(command) == Ok(Status::SUCCESS));
            if (api.capture_end)(handle, &mut graph) != Status::SUCCESS {
                return None;
            }
            let made = whole
                && (api.graph_instantiate)(&mut executable, graph, null_mut(), null_mut(), 0)
                    == Status::SUCCESS;
            let _ = (api.graph_destroy)(graph);
            made.then_some(executable)
        }
    }
}

impl Driver for CudaDriver {
    fn allocate(&mut self, bytes: u64) -> Result<MemoryId> {
        self.stream.enter()?;
        Ok(MemoryId(self.memory.insert(self.stream.allocate(bytes)?)))
    }

    fn free(&mut self, memory: MemoryId) {
        let address = self.memory.remove(memory.0);
        // A fault stays with the context, so the next call that can return it will.
        let _ = self.stream.enter().and_then(|()| self.stream.sync());
        // SAFETY: no work is left that could use the allocation.
        let _ = unsafe { (self.stream.api.free)(address) };
    }

    fn write(&mut self, to: Span, data: &[u8]) -> Result<()> {
        self.stream.enter()?;
        let to = self.address(to);
        // SAFETY: `Device` has checked that the span is inside a live allocation, and as long as the data.
        unsafe { self.staging.write(&self.stream, to, data) }
    }

    fn read(&mut self, from: Span, data: &mut [u8]) -> Result<()> {
        self.stream.enter()?;
        let from = self.address(from);
        // SAFETY: `Device` has checked that the span is inside a live allocation, and as long as the data.
        unsafe { self.staging.read(&self.stream, from, data) }
    }

    fn load(&mut self, code: Code<'_>) -> Result<Loaded> {
        self.stream.enter()?;
        let translated;
        let (ptx, workgroup_size, slots) = match code {
            Code::Program(program) => {
                translated = match &program.options.twin {
                    Some(twin) => twin::translate(twin, program, self.sm)?,
                    None => ptx::translate(program, self.sm)?,
                };
                (
                    &translated,
                    program.interface.workgroup_size,
                    &program.slots[..],
                )
            }
            Code::Ptx {
                ptx,
                workgroup_size,
                slots,
            } => (ptx, workgroup_size, slots),
        };
        let function = Function::load(
            &self.stream,
            ptx,
            workgroup_size,
            slots,
            self.workgroup_registers,
        )?;
        let loaded = Loaded {
            id: KernelId(self.functions.len()),
            registers: Some(function.registers),
        };
        self.functions.push(function);
        Ok(loaded)
    }

    fn submit(&mut self, command: &Command) -> Result<()> {
        self.stream.enter()?;
        for (address, bytes) in self.large_uniforms_of(command) {
            // SAFETY: the memory was allocated at the slot's size, which `Device` has held the bytes to.
            unsafe { self.staging.write(&self.stream, address, bytes)? };
        }
        self.stream.check(self.enqueue(command)?)
    }

    fn sync(&mut self) -> Result<()> {
        self.stream.enter()?;
        self.stream.sync()
    }

    fn start_timer(&mut self) -> Result<TimerId> {
        self.stream.enter()?;
        let events = [self.stream.event(0)?, self.stream.event(0)?];
        self.stream.record(&events[0])?;
        Ok(TimerId(self.timers.insert(events)))
    }

    fn stop_timer(&mut self, timer: TimerId) -> Result<Duration> {
        self.stream.enter()?;
        let [start, end] = self.timers.remove(timer.0);
        self.stream.record(&end)?;
        self.stream.wait_for(&end)?;
        let mut milliseconds = 0.0;
        // SAFETY: both events have happened, and the pointer is to a local.
        let status =
            unsafe { (self.stream.api.event_elapsed)(&mut milliseconds, start.handle, end.handle) };
        self.stream.check(status)?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }

    fn replay(&mut self, id: SequenceId, commands: &[Command]) -> Result<()> {
        self.stream.enter()?;
        if !self.graphs.contains_key(&id) {
            self.graphs.insert(id, self.capture(commands));
        }
        match self.graphs[&id] {
            // SAFETY: the sequence keeps all of the graph's memory alive.
            Some(graph) => self
                .stream
                .check(unsafe { (self.stream.api.graph_launch)(graph, self.stream.handle) }),
            None => commands.iter().try_for_each(|command| self.submit(command)),
        }
    }

    fn forget(&mut self, id: SequenceId) {
        if let Some(Some(graph)) = self.graphs.remove(&id) {
            let _ = self.stream.enter();
            // SAFETY: this is the handle's last use; the driver lets a running graph finish.
            let _ = unsafe { (self.stream.api.graph_exec_destroy)(graph) };
        }
    }

    fn trim(&mut self) {
        let _ = self.stream.enter();
        self.staging = Staging::default();
    }
}

impl Drop for CudaDriver {
    fn drop(&mut self) {
        let _ = self.sync();
        for id in self.graphs.keys().copied().collect::<Vec<_>>() {
            self.forget(id);
        }
        for address in self.memory.drain() {
            // SAFETY: no work is left that could use the allocation.
            let _ = unsafe { (self.stream.api.free)(address) };
        }
    }
}
