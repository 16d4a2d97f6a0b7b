//! Follows which buffers a faulty launch may have poisoned.
//!
//! Whether a launch went wrong is known only at the next wait. Until then each allocation carries the
//! range of launch numbers that its contents came from, which costs the same however many are queued.

use std::ops::RangeInclusive;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::error::Error;

/// Who finds a fault, which decides the launches that it can be in.
#[derive(Clone, Copy)]
pub(super) enum Finder {
    /// A checked kernel, in its report.
    Kernel,
    /// The CPU backend, in any launch.
    Driver,
}

#[derive(Clone, Default)]
pub(super) struct Poison {
    /// By [`Finder`], the first and last launch that the contents depend on. Numbers never repeat.
    launches: [Option<(u64, u64)>; 2],
    fault: Option<Error>,
}

impl Poison {
    pub fn of_launch(number: u64, is_checked: bool) -> Self {
        let only = Some((number, number));
        Self {
            launches: [only.filter(|_| is_checked), only],
            fault: None,
        }
    }

    pub fn of_fault(fault: Error) -> Self {
        Self {
            fault: Some(fault),
            ..Self::default()
        }
    }

    fn is_in_doubt(&self, verified: u64) -> bool {
        (self.launches.iter().flatten()).any(|&(_, last)| last >= verified)
    }

    /// Adds what `other` depends on, leaving out the first `verified` launches.
    fn absorb(&mut self, other: &Self, verified: u64) {
        let open = |launches: Option<(u64, u64)>| launches.filter(|&(_, last)| last >= verified);
        let join = |own, other| match (open(own), open(other)) {
            (Some(a), Some(b)) => Some((a.0.min(b.0), a.1.max(b.1))),
            (a, b) => a.or(b),
        };
        let ([a, b], [c, d]) = (self.launches, other.launches);
        self.launches = [join(a, c), join(b, d)];
        if self.fault.is_none() {
            self.fault.clone_from(&other.fault);
        }
    }
}

#[derive(Default)]
struct Tracked {
    poison: Poison,
    is_suspect: bool,
}

/// The poison of an allocation, or of a download that is under way.
#[derive(Clone, Default)]
pub(super) struct PoisonCell(Arc<Mutex<Tracked>>);

impl PoisonCell {
    pub fn fault(&self) -> Option<Error> {
        self.0.lock().poison.fault.clone()
    }

    pub fn clear(&self) {
        self.0.lock().poison = Poison::default();
    }

    /// The same cell, cleared, unless another holder could still read or clear it.
    pub fn recycle(&mut self) -> Option<Self> {
        (Arc::strong_count(&self.0) == 1).then(|| {
            self.clear();
            self.clone()
        })
    }
}

/// The cells that depend on a launch which is not yet known to be good.
#[derive(Default)]
pub(super) struct Suspects {
    cells: Vec<Weak<Mutex<Tracked>>>,
    /// How many were left after the last sweep.
    survivors: usize,
    /// This many launches have had their faults found.
    verified: u64,
}

impl Suspects {
    /// Adds what `cell` depends on to `poison`.
    pub fn gather(&self, poison: &mut Poison, cell: &PoisonCell) {
        poison.absorb(&cell.0.lock().poison, self.verified);
    }

    pub fn spread(&mut self, poison: &Poison, cell: &PoisonCell) {
        self.write(poison, cell, false);
    }

    /// As [`spread`](Self::spread), and first forgets what `cell` depended on if it `is_replaced`.
    pub fn write(&mut self, poison: &Poison, cell: &PoisonCell, is_replaced: bool) {
        let mut tracked = cell.0.lock();
        if is_replaced {
            tracked.poison = Poison::default();
        }
        tracked.poison.absorb(poison, self.verified);
        if tracked.is_suspect || !tracked.poison.is_in_doubt(self.verified) {
            return;
        }
        tracked.is_suspect = true;
        drop(tracked);
        self.cells.push(Arc::downgrade(&cell.0));
        if self.cells.len() > 64 + 2 * self.survivors {
            self.verify(self.verified);
        }
    }

    /// Gives `fault` to all that depends on one of the `faulty` launches.
    pub fn poison(&self, finder: Finder, faulty: &RangeInclusive<u64>, fault: &Error) {
        for cell in self.cells.iter().filter_map(Weak::upgrade) {
            let poison = &mut cell.lock().poison;
            let launches = poison.launches[finder as usize];
            if launches
                .is_some_and(|(first, last)| first <= *faulty.end() && last >= *faulty.start())
            {
                poison.fault.get_or_insert_with(|| fault.clone());
            }
        }
    }

    /// No more faults will be found in the first `launches`.
    pub fn verify(&mut self, launches: u64) {
        self.verified = self.verified.max(launches);
        self.cells.retain(|cell| {
            cell.upgrade().is_some_and(|cell| {
                let mut tracked = cell.lock();
                tracked.is_suspect = tracked.poison.is_in_doubt(self.verified);
                tracked.is_suspect
            })
        });
        self.survivors = self.cells.len();
    }
}
