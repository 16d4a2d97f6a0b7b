//! Arrays in a [`Sequence`](crate::Sequence).
//!
//! What was made before a recording is computed at once, and what is made in it is computed by each run. A run
//! writes arrays, so it first does what any write does: it leaves no expression that reads them.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::graph::Cell;
use crate::Result;
use crate::device::Attachment;

#[derive(Default)]
pub(super) struct Recording {
    is_finished: AtomicBool,
    made: Mutex<Vec<Weak<Cell>>>,
    /// By address.
    written: Mutex<FxHashMap<usize, Arc<Cell>>>,
}

impl Recording {
    pub fn note_made(cell: &Arc<Cell>) {
        if let Some(recording) = cell.engine.gpu.attachment::<Self>() {
            cell.pin();
            *cell.recording.lock() = Arc::downgrade(&recording);
            recording.made.lock().push(Arc::downgrade(cell));
        }
    }

    pub fn note_use(cell: &Arc<Cell>, is_written: bool) -> Result<()> {
        let gpu = &cell.engine.gpu;
        let Some(recording) = gpu.attachment::<Self>() else {
            return Ok(());
        };
        cell.pin();
        // It may be that of a recording around this one.
        let last = cell.recording.lock().upgrade();
        if last.is_none_or(|last| last.is_finished.load(Relaxed)) {
            gpu.unrecorded(|| cell.detach())?;
            *cell.recording.lock() = Arc::downgrade(&recording);
        }
        if is_written {
            recording.note_written(Arc::clone(cell));
        }
        Ok(())
    }

    fn note_written(&self, cell: Arc<Cell>) {
        self.written.lock().insert(Arc::as_ptr(&cell).addr(), cell);
    }
}

impl Attachment for Recording {
    /// Computes the arrays that outlive the recording.
    fn finish(&self) -> Result<()> {
        let made = std::mem::take(&mut *self.made.lock());
        for cell in made.iter().filter_map(Weak::upgrade) {
            cell.stored()?;
            self.note_written(cell);
        }
        self.is_finished.store(true, Relaxed);
        Ok(())
    }

    fn before_run(&self) -> Result<()> {
        let cells: Vec<_> = self.written.lock().values().cloned().collect();
        cells.iter().try_for_each(|cell| cell.write().map(drop))
    }
}
