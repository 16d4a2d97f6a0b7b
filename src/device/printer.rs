//! The buffer in which kernels print, and its way to the host.
//!
//! A checkpoint that follows a launch with a `printf` copies the log and empties it, in the queue's order. Whoever
//! reaches the checkpoint hands the lines over. A device on which nothing prints has no log, and does none of this.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, ReentrantMutex};
use rustc_hash::FxHashMap;

use super::Device;
use super::journal::{Label, Origin, OriginId};
use super::list::{CommandList, Effects};
use super::printout::Printout;
use super::queue::Queue;
use super::shared::Shared;
use super::staging::Lease;
use crate::backend::{Argument, Command, Span, Transfer};
use crate::error::Result;
use crate::shader::log;

const LOG_BYTES: usize = 4 * log::WORDS;

type Handler = dyn Fn(Printout) + Send + Sync;

#[derive(Default)]
pub(super) struct Printer {
    log: OnceLock<Span>,
    copies: Mutex<VecDeque<LogCopy>>,
    handler: Mutex<Option<Arc<Handler>>>,
    /// Keeps printouts in order, and a wait from returning while another thread hands over its lines.
    delivery: ReentrantMutex<()>,
}

/// The kernels that may have written the log since it was last copied.
#[derive(Default)]
pub(super) struct LogWriters(FxHashMap<OriginId, Arc<Label>>);

/// A log on its way to the host.
struct LogCopy {
    writers: LogWriters,
    /// The number of the next launch after it.
    end: u64,
    staging: Lease,
}

impl Device {
    /// Hands what kernels print to `handler`, in place of standard error or of an earlier handler.
    ///
    /// It runs before the wait that finds the output ends, perhaps on another thread. Other waits are held up
    /// meanwhile, so it must not use this device.
    ///
    /// ```
    /// # let gpu = isogpu::Device::best()?;
    /// let (sender, printed) = std::sync::mpsc::channel();
    /// gpu.on_print(move |printout| drop(sender.send(printout)));
    ///
    /// let source = r#"@compute @workgroup_size(2)
    ///     fn main(@builtin(local_invocation_index) i: u32) { printf("half is %.1f", f32(i) / 2); }"#;
    /// gpu.kernel(source, "main")?.call().threads(2).launch()?;
    /// gpu.sync()?;
    /// let lines = printed.recv().unwrap().lines;
    /// assert_eq!(lines[1].to_string(), "kernel.wgsl:2: thread (1, 0, 0): half is 0.5");
    /// # Ok::<(), isogpu::Error>(())
    /// ```
    pub fn on_print(&self, handler: impl Fn(Printout) + Send + Sync + 'static) {
        let handlers = &self.shared.printer.handler;
        let _dropped_after_unlocking = handlers.lock().replace(Arc::new(handler));
    }
}

impl LogWriters {
    pub fn note(&mut self, origin: &Origin) {
        if origin.label.prints {
            self.0.insert(origin.id, Arc::clone(&origin.label));
        }
    }
}

impl Shared {
    /// The log, as a kernel's argument. It is allocated on first use.
    pub fn log(&self) -> Result<Argument> {
        let span = match self.printer.log.get() {
            Some(span) => span,
            None => {
                let bytes = LOG_BYTES as u64;
                let memory = self.drive(|driver| driver.allocate(bytes))?;
                let span = Span {
                    memory,
                    offset: 0,
                    bytes,
                };
                let mut list = CommandList::of(Command::Zero(span.clone()), Effects::default());
                // The launch that follows catches up.
                let _ = self.queue().submit(&mut list)?;
                self.printer.log.get_or_init(|| span)
            }
        };
        Ok(Argument::Storage {
            span: span.clone(),
            elements: log::WORDS as u32,
        })
    }

    /// Room for a copy of the log, if it may hold anything.
    pub fn lease_for_log(&self) -> Result<Option<Lease>> {
        let is_due = self.printer.log.get().is_some() && !self.queue().log_writers.0.is_empty();
        let lease = is_due.then(|| self.lease(Transfer::Download, LOG_BYTES));
        lease.transpose()
    }

    /// Queues a copy of the log into `staging`, which is taken unless another thread has just made one.
    pub fn copy_log(&self, queue: &mut Queue, staging: &mut Option<Lease>) -> Result<()> {
        let (Some(span), Some(lease)) = (self.printer.log.get(), staging.as_ref()) else {
            return Ok(());
        };
        if queue.log_writers.0.is_empty() {
            return Ok(());
        }
        let (from, to, bytes) = (span.clone(), lease.buffer(), 4 * log::RECORDS as u64);
        let mut list = CommandList::of(Command::Download { from, to }, Effects::default());
        let counts = Span {
            bytes,
            ..span.clone()
        };
        list.push(Command::Zero(counts), Effects::default());
        // Whoever reaches the checkpoint has caught up.
        let _ = queue.submit(&mut list)?;
        let copy = staging.take().map(|staging| LogCopy {
            writers: std::mem::take(&mut queue.log_writers),
            end: queue.next_launch(),
            staging,
        });
        self.printer.copies.lock().extend(copy);
        Ok(())
    }

    /// Hands over what the launches before `end` printed. Their checkpoint has been reached.
    pub fn deliver_printouts(&self, end: u64) -> Result<()> {
        let printer = &self.printer;
        if printer.log.get().is_none() {
            return Ok(());
        }
        let _delivery = printer.delivery.lock();
        let next = || {
            let mut copies = printer.copies.lock();
            copies.front().filter(|copy| copy.end <= end)?;
            copies.pop_front()
        };
        while let Some(LogCopy {
            writers, staging, ..
        }) = next()
        {
            self.wait(&*staging.buffer())?;
            let mut words = vec![0u32; log::WORDS];
            // SAFETY: it is signalled, and has the whole log.
            self.notice(unsafe { staging.read(bytemuck::cast_slice_mut(&mut words)) })?;
            let printout = Printout::decode(&words, |origin| Some(&**writers.0.get(&origin)?));
            let handler = printer.handler.lock().clone();
            match handler {
                _ if printout == Printout::default() => {}
                Some(handler) => handler(printout),
                // `eprint!` would panic on a closed pipe.
                None => _ = std::io::stderr().write_all(printout.to_string().as_bytes()),
            }
        }
        Ok(())
    }
}
