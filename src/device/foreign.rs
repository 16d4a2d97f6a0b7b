//! Memory that the application has too.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::pool::Allocation;
use super::{Device, Region, encoder};
use crate::backend::{Driver, Handle, Span, Stream};
use crate::error::{Error, Result};

impl Device {
    pub(crate) fn driver(&self) -> &dyn Driver {
        &*self.shared.driver
    }

    /// A region over the application's memory, which `import` has checked.
    pub(crate) fn import(
        &self,
        import: impl FnOnce(&dyn Driver) -> Result<Span>,
    ) -> Result<Region> {
        let span = self.shared.drive(import)?;
        let allocation = Allocation::foreign(&self.shared.pool, span.memory, span.bytes);
        Ok(Region::whole(
            &self.shared,
            Arc::new(allocation),
            span.offset,
        ))
    }

    /// As [`import`](Self::import), unless memory for which `is_same` holds is shared already. Two buffers
    /// over one memory have to know that they overlap.
    pub(crate) fn import_once(
        &self,
        is_same: impl Fn(&Handle) -> bool,
        import: impl FnOnce(&dyn Driver) -> Result<Span>,
    ) -> Result<Region> {
        let region = self.import(import)?;
        let mut exported = self.shared.exported.lock();
        exported.retain(|allocation| allocation.strong_count() > 0);
        let alive: Vec<_> = exported.iter().filter_map(|it| it.upgrade()).collect();
        let known = alive.iter().find(|allocation| is_same(&allocation.memory));
        if known.is_none() {
            exported.push(Arc::downgrade(region.allocation()));
        }
        drop(exported);
        match known {
            None => Ok(region),
            Some(known) if known.bytes == region.bytes() => {
                Ok(Region::whole(&self.shared, Arc::clone(known), 0))
            }
            Some(known) => Err(Error::invalid_argument(format!(
                "{} bytes of the buffer are in use by isogpu already; take a view of those",
                known.bytes
            ))),
        }
    }
}

impl Region {
    pub fn driver(&self) -> &dyn Driver {
        &*self.shared().driver
    }

    pub fn memory(&self) -> &Handle {
        &self.allocation().memory
    }

    /// Fails if a wait has found that the contents are poisoned.
    pub fn known_fault(&self) -> Result<()> {
        self.allocation().poison.fault().map_or(Ok(()), Err)
    }

    /// The application may keep a handle to the memory from now on.
    pub fn export(&self) {
        if !self.allocation().is_exported.swap(true, Ordering::AcqRel) {
            let mut exported = self.shared().exported.lock();
            exported.retain(|allocation| allocation.strong_count() > 0);
            exported.push(Arc::downgrade(self.allocation()));
        }
    }

    /// Until the guard is dropped, every command that uses the allocation is refused.
    pub fn lend(&self) -> impl Drop + use<> {
        struct Guard(Arc<Allocation>);
        impl Drop for Guard {
            fn drop(&mut self) {
                self.0.loans.fetch_sub(1, Ordering::AcqRel);
            }
        }
        self.allocation().loans.fetch_add(1, Ordering::AcqRel);
        Guard(Arc::clone(self.allocation()))
    }

    /// Calls `call` between two of the queue's lists. It must not wait.
    pub fn on_stream<T>(
        &self,
        call: impl FnOnce(&mut dyn Stream, &Span) -> Result<T>,
    ) -> Result<T> {
        let shared = self.shared();
        if encoder::is_gathering(shared.key()) {
            return Err(Error::invalid_argument(
                "handing a buffer over cannot be recorded",
            ));
        }
        let _turn = shared.take_turn();
        let mut queue = shared.queue();
        let outcome = shared
            .health
            .check()
            .and_then(|()| call(&mut *queue.stream, &self.span()));
        outcome.map_err(|error| queue.notice(error))
    }
}
