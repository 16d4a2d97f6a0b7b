//! Makes three CUDA streams behave as one queue in order, while long transfers overlap other work.
//!
//! An upload waits only for the kernels that used its own memory, and all later kernels wait for it.
//! A download waits for all earlier work, and only later users of its own memory wait for it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use cudarc::driver::sys::CUdeviceptr;

use super::context::Context;
use super::courier::Courier;
use super::encode::{Graph, enqueue};
use super::event::Event;
use super::memory::{DeviceMemory, Pinned};
use crate::backend::command::own;
use crate::backend::{Command, Fence, Handle, Span, Stream};
use crate::error::Result;

/// A shorter transfer gains less from a stream of its own than the events cost.
const LEAST_OVERLAPPED_BYTES: u64 = 1 << 20;

const MAX_MARKS: usize = 64;

pub(super) struct CudaStream {
    pub context: Arc<Context>,
    /// How many pieces of work the compute stream has been given.
    submitted: u64,
    /// Recent events of the compute stream, each with the number of the work before it.
    marks: VecDeque<(u64, Arc<Event>)>,
    /// The ends of the long downloads that the compute stream has not been told to wait for, oldest first, each
    /// with the address of its allocation.
    downloads: VecDeque<(CUdeviceptr, Event)>,
    /// What it holds goes to the compute stream before any other work or event.
    courier: Option<Courier>,
}

impl CudaStream {
    pub fn new(context: Arc<Context>, courier: Option<Courier>) -> Self {
        Self {
            context,
            submitted: 0,
            marks: VecDeque::new(),
            downloads: VecDeque::new(),
            courier,
        }
    }

    /// The context must be current.
    fn flush(&mut self) -> Result<()> {
        // SAFETY: whoever submitted the downloads vouched for them.
        (self.courier.as_mut()).map_or(Ok(()), |courier| unsafe { courier.flush(&self.context) })
    }

    /// The earliest event of the compute stream that follows its work number `number`.
    fn mark_after(&mut self, number: u64) -> Result<Arc<Event>> {
        if let Some((_, event)) = self.marks.iter().find(|(after, _)| *after >= number) {
            return Ok(Arc::clone(event));
        }
        self.flush()?;
        let event = Arc::new(Event::new(&self.context)?);
        // SAFETY: the context keeps its streams alive.
        unsafe { event.record(self.context.compute) }?;
        if self.marks.len() == MAX_MARKS {
            self.marks.pop_front();
        }
        self.marks.push_back((self.submitted, Arc::clone(&event)));
        Ok(event)
    }

    /// An event behind all that the compute stream has been given.
    pub fn mark(&mut self) -> Result<Arc<Event>> {
        self.mark_after(self.submitted)
    }

    /// Starts the compute stream's next piece of work.
    pub fn begin_work(&mut self) -> Result<()> {
        self.submitted += 1;
        self.flush()
    }

    /// Notes that the piece of work which has begun uses `span`.
    pub fn note_use(&mut self, span: &Span) -> Result<()> {
        let memory = span.memory.get::<DeviceMemory>()?;
        memory.last_use.store(self.submitted, Ordering::Relaxed);
        if let Some((_, done)) = self
            .download_of(memory)
            .and_then(|at| self.downloads.remove(at))
        {
            // SAFETY: the context keeps its streams alive.
            unsafe { done.precede(self.context.compute) }?;
        }
        Ok(())
    }

    fn download_of(&self, memory: &DeviceMemory) -> Option<usize> {
        (self.downloads.iter()).position(|(address, _)| *address == memory.address)
    }

    /// Notes that the download stream has just been given a download of `span`.
    fn note_download(&mut self, span: &Span) -> Result<()> {
        let memory = span.memory.get::<DeviceMemory>()?;
        // The staging buffer's own event is recorded again by its next user.
        let done = Event::new(&self.context)?;
        // SAFETY: the context keeps its streams alive.
        unsafe { done.record(self.context.download) }?;
        if let Some(earlier) = self.download_of(memory) {
            self.downloads.remove(earlier);
        }
        self.downloads.push_back((memory.address, done));
        while self.downloads.len() > 1 && self.downloads[0].1.is_signalled()? {
            self.downloads.pop_front();
        }
        Ok(())
    }

    /// # Safety
    /// As for [`Stream::submit`], with the context current.
    unsafe fn route(&mut self, command: &Command) -> Result<()> {
        if let (Command::Download { from, to }, Some(courier)) = (command, &mut self.courier)
            && courier.hold(from, to)
        {
            self.submitted += 1;
            return self.note_use(from);
        }
        // SAFETY: the context keeps its streams alive, and the caller vouches for the command.
        unsafe {
            match command {
                Command::Upload { from, to } if to.bytes >= LEAST_OVERLAPPED_BYTES => {
                    self.flush()?;
                    let stream = self.context.upload;
                    let memory = to.memory.get::<DeviceMemory>()?;
                    if let last_use @ 1.. = memory.last_use.load(Ordering::Relaxed) {
                        self.mark_after(last_use)?.precede(stream)?;
                    }
                    if let Some(download) = self.download_of(memory) {
                        self.downloads[download].1.precede(stream)?;
                    }
                    enqueue(&self.context, stream, command)?;
                    self.submitted += 1;
                    own::<Pinned>(&**from)?.done.precede(self.context.compute)
                }
                Command::Download { from, .. } if from.bytes >= LEAST_OVERLAPPED_BYTES => {
                    let stream = self.context.download;
                    self.mark()?.precede(stream)?;
                    enqueue(&self.context, stream, command)?;
                    self.note_download(from)
                }
                _ => {
                    self.begin_work()?;
                    command.each_span(|span| self.note_use(span))?;
                    enqueue(&self.context, self.context.compute, command)
                }
            }
        }
    }
}

impl Stream for CudaStream {
    unsafe fn submit(
        &mut self,
        commands: &[Command],
        graph: Option<&Handle>,
        _: u64,
    ) -> Result<()> {
        let _current = self.context.enter()?;
        let Some(graph) = graph else {
            // SAFETY: the contracts are the same.
            return (commands.iter()).try_for_each(|command| unsafe { self.route(command) });
        };
        self.begin_work()?;
        for command in commands {
            command.each_span(|span| self.note_use(span))?;
        }
        let (context, graph) = (&self.context, graph.get::<Graph>()?);
        // SAFETY: the commands keep all of the graph's memory and kernels alive.
        context.check(unsafe { (context.api.graph_launch)(graph.handle, context.compute) })
    }

    fn signal(&mut self) -> Result<Arc<dyn Fence>> {
        let _current = self.context.enter()?;
        Ok(self.mark()?)
    }
}
