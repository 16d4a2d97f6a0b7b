//! The CUDA backend, on the driver alone.

mod api;
mod context;
mod courier;
mod dependent;
mod encode;
mod event;
mod function;
pub(crate) mod interop;
mod memory;
mod stream;
mod survey;
#[cfg(test)]
mod tests;
mod twin;
mod untouched;

use std::sync::Arc;

use self::api::Api;
use self::context::Context;
use self::courier::Courier;
use self::encode::Graph;
use self::event::{CudaTimestamps, Event};
use self::function::Function;
use self::memory::{DeviceMemory, Parked, Pinned};
use self::stream::CudaStream;
use self::survey::Card;
use self::untouched::Untouched;
use super::{
    Capabilities, Code, Command, Driver, Handle, Loaded, Opened, Staging, Timestamps, Transfer,
};
use crate::error::Result;
use crate::shader::Program;
use crate::shader::ptx::{self, Ptx};

pub(super) use self::survey::list;

/// Less is read sooner from uncached memory than through another call to the driver.
const LEAST_PARKED_BYTES: usize = 32 << 10;

pub(super) fn open(index: u32) -> Result<Opened> {
    let api = Api::get()?;
    let card = Card::new(api, index)?;
    start(api, &card, card.has_uncached_pinned_memory()?)
}

fn start(api: &'static Api, card: &Card, parks_downloads: bool) -> Result<Opened> {
    let (sm, workgroup_registers) = (card.supported_sm()?, card.workgroup_registers()?);
    let context = Arc::new(Context::new(api, card.handle)?);
    let _current = context.enter()?;
    let epoch = Event::timed(&context)?;
    // SAFETY: the context keeps its streams alive.
    unsafe { epoch.record(context.compute) }?;
    let version = card.driver_version()?;
    // Now, since loading a module later could wait for a kernel that is running.
    let courier = match card.has_unified_addressing()? && !parks_downloads {
        true => Courier::load(&context, sm, version)?,
        false => None,
    };
    Ok(Opened {
        stream: Box::new(CudaStream::new(Arc::clone(&context), courier)),
        driver: Box::new(CudaDriver {
            context: Arc::clone(&context),
            sm,
            version,
            workgroup_registers,
            multiprocessors: card.multiprocessors()?,
            parks_downloads,
            epoch: Arc::new(epoch),
        }),
    })
}

/// Capture tools show the entry's name, which is `main` for most built-in kernels.
fn labelled(ptx: Ptx, program: &Program, label: &str) -> Ptx {
    if label == program.interface.entry {
        return ptx;
    }
    let entry = format!(
        "isogpu_{}",
        label.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")
    );
    let [old, new] = [&ptx.entry, &entry].map(|name| format!(".entry {name}("));
    Ptx {
        text: ptx.text.replacen(&old, &new, 1),
        entry,
        ..ptx
    }
}

struct CudaDriver {
    context: Arc<Context>,
    sm: u32,
    /// The newest CUDA that the driver serves: 12020 for 12.2.
    version: u32,
    workgroup_registers: u32,
    multiprocessors: u32,
    /// Whether long downloads go through [`Parked`].
    parks_downloads: bool,
    /// What timestamps count from.
    epoch: Arc<Event>,
}

impl Driver for CudaDriver {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            free_bindings: true,
            ptx: true,
            timestamps: true,
            own_lowering: true,
            cheap_storage_barrier: true,
            ordered_atomics: true,
            ..Capabilities::default()
        }
    }

    fn allocate(&self, bytes: u64) -> Result<Handle> {
        self.context.reclaim();
        let _current = self.context.enter()?;
        DeviceMemory::allocate(&self.context, bytes).map(Handle::new)
    }

    fn staging(&self, transfer: Transfer, bytes: usize) -> Result<Arc<dyn Staging>> {
        let _current = self.context.enter()?;
        if self.parks_downloads && transfer == Transfer::Download && bytes >= LEAST_PARKED_BYTES {
            return Ok(Arc::new(Parked::allocate(&self.context, bytes)?));
        }
        Ok(Arc::new(Pinned::allocate(&self.context, bytes)?))
    }

    fn load(&self, code: Code<'_>, label: &str) -> Result<Loaded> {
        let translated;
        let (ptx, size, slots) = match code {
            Code::Program(program) => {
                translated = match &program.options.twin {
                    Some(twin) => twin::translate(twin, program, self.sm, self.version)?,
                    None => labelled(ptx::translate(program, self.sm)?, program, label),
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
                ..
            } => (ptx, workgroup_size, &[][..]),
            Code::Untouched {
                ptx,
                lifted,
                workgroup_size,
                dynamic_shared_bytes,
            } => {
                translated = Ptx {
                    text: untouched::for_card(ptx, self.sm, self.version),
                    entry: lifted.symbol.clone(),
                    dynamic_shared_bytes,
                    takes_rounds: false,
                };
                (&translated, workgroup_size, &[][..])
            }
        };
        let follows_kernel = match code {
            Code::Program(program) => program.options.follows_kernel,
            Code::Ptx { follows_kernel, .. } => follows_kernel,
            Code::Untouched { .. } => false,
        };
        let waiting =
            follows_kernel.then(|| dependent::waiting_first(&ptx.text, self.sm, self.version));
        let waiting = waiting.flatten().map(|text| Ptx {
            text,
            ..ptx.clone()
        });
        let ptx = waiting.as_ref().unwrap_or(ptx);
        self.context.reclaim();
        let _current = self.context.enter()?;
        let mut function =
            Function::load(&self.context, ptx, size, slots, self.workgroup_registers)?;
        function.waits_first = waiting.is_some();
        if let Code::Untouched { lifted, .. } = code {
            function.untouched = Some(Untouched::new(&self.context, &function, lifted)?);
        }
        if ptx.takes_rounds {
            function.limit_to_resident_blocks(self.multiprocessors)?;
        }
        Ok(Loaded {
            registers: Some(function.registers),
            kernel: Handle::new(function),
        })
    }

    fn timestamps(&self, count: u32) -> Result<Arc<dyn Timestamps>> {
        let _current = self.context.enter()?;
        let events = (0..count).map(|_| Event::timed(&self.context));
        Ok(Arc::new(CudaTimestamps {
            epoch: Arc::clone(&self.epoch),
            events: events.collect::<Result<_>>()?,
            resolved: Event::new(&self.context)?,
        }))
    }

    unsafe fn graph(&self, commands: &[Command]) -> Option<Handle> {
        let _current = self.context.enter().ok()?;
        // SAFETY: the contracts are the same.
        unsafe { Graph::capture(&self.context, commands) }.map(Handle::new)
    }

    fn reclaim(&self) {
        self.context.reclaim();
    }
}
