//! Keeps a buffer right when a view of it is swapped or assigned to.
//!
//! A mutable view hands out a `&mut Buffer`, so `mem::swap` can put another buffer in its place, and no
//! code of ours runs then. Nor can the view act when it is dropped, which may be long after its borrow
//! has ended. So the view's buffer lives in a cell that its lender shares, and the lender looks into
//! that cell at its own next use.

use std::cell::UnsafeCell;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::region::Region;
use crate::error::{Error, Result};
use crate::info::DeviceId;

/// Tells a view's buffer from any other, and gives it memory of its own once it has left its view.
type Identity = Arc<OnceLock<Region>>;

/// A buffer without its element type.
pub(super) struct Owner {
    region: Region,
    /// `None` unless it was made for a mutable view.
    identity: Option<Identity>,
    loans: Mutex<Vec<Loan>>,
}

struct Loan {
    /// From the lender's start, since that may itself be given other memory.
    offset: u64,
    bytes: u64,
    identity: Identity,
    cell: Lent,
}

/// What a mutable view holds.
pub(super) struct Lent(Arc<Cell>);

struct Cell(UnsafeCell<Owner>);

// SAFETY: the view uses the cell while it borrows the lender exclusively, and the lender only afterwards.
unsafe impl Sync for Cell {}

impl Lent {
    pub fn get(&self) -> *mut Owner {
        self.0.0.get()
    }
}

impl Owner {
    pub fn new(region: Region) -> Self {
        Self {
            region,
            identity: None,
            loans: Mutex::default(),
        }
    }

    pub fn bytes(&self) -> u64 {
        self.region.bytes()
    }

    pub fn device(&self) -> DeviceId {
        self.region.shared().info.id
    }

    fn memory(&self) -> &Region {
        let moved = self.identity.as_ref().and_then(|identity| identity.get());
        moved.unwrap_or(&self.region)
    }

    /// Its memory, with the contents that its views were left with.
    pub fn region(&self) -> &Region {
        let region = self.memory();
        for loan in self.loans.lock().drain(..) {
            let part = region.slice(loan.offset, loan.bytes);
            if let Err(error) = loan.end(&part) {
                part.poison(error.context("a view was swapped with another buffer"));
            }
        }
        region
    }

    /// Lends the `bytes` from `offset` on. Loans made since the last call of [`region`](Self::region) stay open.
    pub fn lend(&mut self, (offset, bytes): (u64, u64)) -> Lent {
        let part = self.memory().slice(offset, bytes);
        let identity = Identity::default();
        let cell = Arc::new(Cell(UnsafeCell::new(Self {
            identity: Some(Arc::clone(&identity)),
            ..Self::new(part)
        })));
        self.loans.get_mut().push(Loan {
            offset,
            bytes,
            identity,
            cell: Lent(Arc::clone(&cell)),
        });
        Lent(cell)
    }
}

impl Loan {
    fn end(&self, part: &Region) -> Result<()> {
        // SAFETY: the lender is in use, so the view's exclusive borrow of it has ended.
        let returned = unsafe { &*self.cell.get() };
        let contents = returned.region();
        if (returned.identity.iter()).any(|identity| Arc::ptr_eq(identity, &self.identity)) {
            return Ok(());
        }
        let (shared, bytes) = (part.shared(), self.bytes);
        if Arc::strong_count(&self.identity) > 1 {
            // The view's own buffer is now somebody else's, and has to keep what it held.
            let kept = Region::allocate(shared, bytes, || ())?;
            kept.copy_from(part)?;
            let _ = self.identity.set(kept);
        }
        match contents.bytes() {
            given if given == bytes => part.copy_from(contents),
            given => Err(Error::invalid_argument(format!(
                "the view has {bytes} bytes, and that buffer {given}"
            ))),
        }
    }
}
