//! Follows which buffers a faulty launch may have spoilt.
//!
//! Whether a checked launch stayed in bounds is known only at the next wait. Until then each allocation
//! carries the range of launch numbers that its contents came from, which costs the same however many
//! launches are queued.

use std::ops::RangeInclusive;

use crate::error::Error;

#[derive(Clone, Default)]
pub(super) struct Taint {
    /// The first and last launch that the contents depend on. Numbers never repeat.
    launches: Option<(u64, u64)>,
    fault: Option<Error>,
}

impl Taint {
    pub fn of_launch(number: u64) -> Self {
        Self {
            launches: Some((number, number)),
            fault: None,
        }
    }

    pub fn of_fault(fault: Error) -> Self {
        Self {
            launches: None,
            fault: Some(fault),
        }
    }

    /// Adds what `other` depends on, leaving out launches before `unverified`, which are known to be good.
    pub fn absorb(&mut self, other: &Self, unverified: u64) {
        let open = [self.launches, other.launches]
            .into_iter()
            .flatten()
            .filter(|&(_, last)| last >= unverified);
        self.launches = open.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        if self.fault.is_none() {
            self.fault.clone_from(&other.fault);
        }
    }

    pub fn condemn(&mut self, faulty: &RangeInclusive<u64>, fault: &Error) {
        let depends = self
            .launches
            .is_some_and(|(first, last)| first <= *faulty.end() && last >= *faulty.start());
        if depends && self.fault.is_none() {
            self.fault = Some(fault.clone());
        }
    }

    pub fn fault(&self) -> Option<&Error> {
        self.fault.as_ref()
    }
}
