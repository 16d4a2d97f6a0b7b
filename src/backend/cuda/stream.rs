//! Makes three CUDA streams behave as one queue in order, while long transfers overlap other work.
//!
//! An upload waits only for the kernels that used its own memory, and all later kernels wait for it.
//! A download waits for all earlier work, and only later users of its own memory wait for it.

use std::collections::VecDeque;
use std::sync::Arc;

use super::context::Context;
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
}

impl CudaStream {
    pub fn new(context: Arc<Context>) -> Self {
        Self {
            context,
            submitted: 0,
            marks: VecDeque::new(),
        }
    }

    /// The earliest event of the compute stream that follows its work number `number`.
    fn mark_after(&mut self, number: u64) -> Result<Arc<Event>> {
        if let Some((_, event)) = self.marks.iter().find(|(after, _)| *after >= number) {
            return Ok(Arc::clone(event));
        }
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

    /// Notes that the compute stream's next piece of work uses `spans`.
    pub fn before_compute<'a>(&mut self, mut spans: impl Iterator<Item = &'a Span>) -> Result<()> {
        self.submitted += 1;
        spans.try_for_each(|span| {
            let mut hazards = span.memory.get::<DeviceMemory>()?.hazards.lock();
            hazards.last_use = self.submitted;
            if let Some(download) = hazards.download.take() {
                // SAFETY: the context keeps its streams alive.
                unsafe { download.precede(self.context.compute) }?;
            }
            Ok(())
        })
    }

    /// # Safety
    /// As for [`Stream::submit`], with the context current.
    unsafe fn route(&mut self, command: &Command) -> Result<()> {
        // SAFETY: the context keeps its streams alive, and the caller vouches for the command.
        unsafe {
            match command {
                Command::Upload { from, to } if to.bytes >= LEAST_OVERLAPPED_BYTES => {
                    let stream = self.context.upload;
                    let hazards = to.memory.get::<DeviceMemory>()?.hazards.lock();
                    if hazards.last_use > 0 {
                        self.mark_after(hazards.last_use)?.precede(stream)?;
                    }
                    (hazards.download.iter()).try_for_each(|download| download.precede(stream))?;
                    enqueue(&self.context, stream, command)?;
                    self.submitted += 1;
                    own::<Pinned>(&**from)?.done.precede(self.context.compute)
                }
                Command::Download { from, .. } if from.bytes >= LEAST_OVERLAPPED_BYTES => {
                    let stream = self.context.download;
                    self.mark()?.precede(stream)?;
                    enqueue(&self.context, stream, command)?;
                    // The staging buffer's own event is recorded again by its next user.
                    let done = Arc::new(Event::new(&self.context)?);
                    done.record(stream)?;
                    from.memory.get::<DeviceMemory>()?.hazards.lock().download = Some(done);
                    Ok(())
                }
                _ => {
                    self.before_compute(command.spans())?;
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
        self.before_compute(commands.iter().flat_map(Command::spans))?;
        let (context, graph) = (&self.context, graph.get::<Graph>()?);
        // SAFETY: the commands keep all of the graph's memory and kernels alive.
        context.check(unsafe { (context.api.graph_launch)(graph.handle, context.compute) })
    }

    fn signal(&mut self) -> Result<Arc<dyn Fence>> {
        let _current = self.context.enter()?;
        Ok(self.mark()?)
    }
}
