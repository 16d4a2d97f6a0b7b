//! Learns how long each kernel takes, so that no submit holds enough work to meet a watchdog.
//!
//! The host sees only that a batch had not ended at one poll, and had at the next. So every time here is an upper
//! bound, and each kernel of a batch is charged with all of it. Too high a figure costs a few submits, whose
//! own times then replace it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// A twentieth of what Windows allows, and long enough that the submit itself costs nothing.
const MOST_TIME: Duration = Duration::from_millis(100);

/// A launch's time and workgroups, as a mean over the last batch that held the kernel.
#[derive(Default)]
pub(super) struct Cost(Mutex<Option<(Duration, u64)>>);

impl Cost {
    /// At most [`MOST_TIME`], which is also what a kernel is taken to need until it has run.
    pub fn estimate(&self, workgroups: u64) -> Duration {
        let Some((time, measured)) = *self.0.lock() else {
            return MOST_TIME;
        };
        // A smaller grid may be no faster, since its workgroups ran side by side.
        let growth = (workgroups as f64 / measured.max(1) as f64).max(1.0);
        Duration::from_secs_f64((time.as_secs_f64() * growth).min(MOST_TIME.as_secs_f64()))
    }
}

/// One kernel's part in a batch.
struct Share {
    cost: Arc<Cost>,
    launches: u32,
    workgroups: u64,
}

/// The launches of one batch.
#[derive(Default)]
pub(super) struct Load {
    shares: Vec<Share>,
    estimate: Duration,
}

impl Load {
    /// Whether a launch that may take `estimate` can join.
    pub fn has_room_for(&self, estimate: Duration) -> bool {
        self.estimate + estimate <= MOST_TIME
    }

    pub fn add(&mut self, cost: &Arc<Cost>, workgroups: u64, estimate: Duration) {
        self.estimate += estimate;
        let mut shares = self.shares.iter_mut().rev();
        match shares.find(|share| Arc::ptr_eq(&share.cost, cost)) {
            Some(share) => {
                share.launches += 1;
                share.workgroups = share.workgroups.saturating_add(workgroups);
            }
            None => self.shares.push(Share {
                cost: Arc::clone(cost),
                launches: 1,
                workgroups,
            }),
        }
    }

    fn took(self, time: Duration) {
        for share in self.shares {
            let workgroups = share.workgroups / u64::from(share.launches);
            *share.cost.0.lock() = Some((time / share.launches, workgroups));
        }
    }
}

/// Times one device's batches.
pub(super) struct Clock {
    /// When the last poll that is over began. What it did not report had not ended then.
    polled: Mutex<Instant>,
    /// The last batch to be reported ended after this, so the next started after it.
    busy_until: Mutex<Instant>,
}

impl Clock {
    pub fn new() -> Self {
        Self {
            polled: Mutex::new(Instant::now()),
            busy_until: Mutex::new(Instant::now()),
        }
    }

    /// Runs `poll`, in which wgpu calls back for every batch that has ended.
    pub fn polling<T>(&self, poll: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let outcome = poll();
        *self.polled.lock() = start;
        outcome
    }

    /// Notes the end of a batch that went out at `submitted`.
    pub fn ended(&self, load: Load, submitted: Instant) {
        let polled = *self.polled.lock();
        let earliest_start = std::mem::replace(&mut *self.busy_until.lock(), polled);
        load.took(submitted.max(earliest_start).elapsed());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many launches of `workgroups` go in one batch.
    fn batched(cost: &Arc<Cost>, workgroups: u64) -> u32 {
        let (mut load, estimate) = (Load::default(), cost.estimate(workgroups));
        let joins = |_: &u32| {
            let has_room = load.has_room_for(estimate);
            load.add(cost, workgroups, estimate);
            has_room
        };
        (0..1000).take_while(joins).count() as u32
    }

    fn measured(launches: u32, workgroups: u64, milliseconds: u64) -> Arc<Cost> {
        let (cost, mut load) = (Arc::default(), Load::default());
        (0..launches).for_each(|_| load.add(&cost, workgroups, Duration::ZERO));
        load.took(Duration::from_millis(milliseconds));
        cost
    }

    #[test]
    fn a_batch_holds_a_tenth_of_a_second() {
        assert_eq!(batched(&Arc::default(), 1), 1, "it has never run");
        assert_eq!(batched(&measured(1, 64, 80), 64), 1);
        assert_eq!(batched(&measured(1, 64, 5000), 64), 1);
        assert_eq!(batched(&measured(10, 64, 30), 64), 33);
        assert_eq!(batched(&measured(10, 64, 30), 640), 3);
        assert_eq!(batched(&measured(10, 64, 30), 1), 33);
        assert_eq!(batched(&measured(10, 64, 30), u64::MAX), 1);
        assert_eq!(batched(&measured(128, 64, 1), 64), 1000);
    }

    #[test]
    fn batches_that_one_poll_reports_are_not_taken_for_instant() {
        let (clock, submitted) = (Clock::new(), Instant::now());
        let costs: [Arc<Cost>; 2] = Default::default();
        std::thread::sleep(Duration::from_millis(20));
        clock.polling(|| {
            for cost in &costs {
                let mut load = Load::default();
                load.add(cost, 1, Duration::ZERO);
                clock.ended(load, submitted);
            }
        });
        assert!(costs.iter().all(|cost| batched(cost, 1) <= 5));
    }
}
