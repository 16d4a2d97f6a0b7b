//! The launches since the last good sync, so that a late fault is blamed on them.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread::ThreadId;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::site::Caller;
use crate::error::{Error, ErrorKind};
use crate::shader::Site;

/// How many of the most recent entries a loss names. Launches of one kernel from one place share one.
const SUSPECTS: usize = 32;

/// Past either, a period has to end: entries keep their kernels' labels, and a ticket has 32 bits.
const MAX_ENTRIES: usize = 4096;
const MAX_LAUNCHES: u64 = 1 << 30;

/// How many entries a message spells out. The error's fields have them all.
const NAMED_IN_MESSAGE: usize = 4;

/// What errors say about a kernel.
#[derive(Debug)]
pub(super) struct Label {
    pub kernel: String,
    pub sites: Vec<Site>,
    pub prints: bool,
    /// Each place that has launched it.
    callers: Mutex<Vec<(Caller, OriginId)>>,
}

impl Label {
    pub fn new(kernel: &str, sites: Vec<Site>) -> Arc<Self> {
        Arc::new(Self {
            kernel: kernel.to_owned(),
            prints: sites.iter().any(Site::prints),
            sites,
            callers: Mutex::default(),
        })
    }

    /// For code that reports no bounds.
    pub fn native(kernel: &str) -> Arc<Self> {
        Self::new(kernel, Vec::new())
    }

    /// The kernel, as launched by the user's present call.
    #[track_caller]
    pub fn origin(self: &Arc<Self>) -> Origin {
        static NEXT_ID: AtomicU32 = AtomicU32::new(0);
        let (caller, mut callers) = (Caller::current(), self.callers.lock());
        let known = callers.iter().find(|(known, _)| known.is(caller));
        let id = known.map(|&(_, id)| id).unwrap_or_else(|| {
            let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
            callers.push((caller, id));
            id
        });
        let label = Arc::clone(self);
        Origin { id, label, caller }
    }
}

/// A kernel, and the place in the user's program that launches it.
#[derive(Clone)]
pub(super) struct Origin {
    pub id: OriginId,
    pub label: Arc<Label>,
    pub caller: Caller,
}

/// Names an [`Origin`] in few enough bits for a kernel to put in its report.
pub(super) type OriginId = u32;

#[derive(Clone)]
struct Entry {
    origin: Origin,
    launches: u64,
    last_launch: u64,
    /// `None` once several threads have launched it.
    thread: Option<ThreadId>,
}

/// The launches between two checkpoints.
#[derive(Default)]
struct Period {
    entries: FxHashMap<OriginId, Entry>,
    /// A launch's number is how many came before it.
    launches: Range<u64>,
}

#[derive(Default)]
pub(super) struct Journal {
    /// Those whose checkpoints nobody has reached yet, the oldest first.
    closed: VecDeque<Period>,
    open: Period,
}

impl Journal {
    pub fn next_launch(&self) -> u64 {
        self.open.launches.end
    }

    fn periods(&self) -> impl Iterator<Item = &Period> {
        self.closed.iter().chain([&self.open])
    }

    pub fn origin(&self, id: OriginId) -> Option<&Origin> {
        Some(&self.periods().find_map(|it| it.entries.get(&id))?.origin)
    }

    pub fn note(&mut self, origin: &Origin, thread: ThreadId) {
        let entry = self.open.entries.entry(origin.id).or_insert_with(|| Entry {
            origin: origin.clone(),
            launches: 0,
            last_launch: 0,
            thread: Some(thread),
        });
        entry.launches += 1;
        entry.last_launch = self.open.launches.end;
        entry.thread = entry.thread.filter(|&only| only == thread);
        self.open.launches.end += 1;
    }

    /// The one thread that has launched `origin` in the period of `launch`.
    pub fn thread_of(&self, origin: OriginId, launch: u64) -> Option<ThreadId> {
        let period = self.periods().find(|it| it.launches.contains(&launch))?;
        period.entries.get(&origin)?.thread
    }

    pub fn is_crowded(&self) -> bool {
        let Period { entries, launches } = &self.open;
        entries.len() > MAX_ENTRIES || launches.end - launches.start > MAX_LAUNCHES
    }

    pub fn close_period(&mut self) {
        if !self.open.launches.is_empty() {
            let next = Period {
                launches: self.next_launch()..self.next_launch(),
                ..Period::default()
            };
            self.closed
                .push_back(std::mem::replace(&mut self.open, next));
        }
    }

    /// The launches before `end` have run, and did not stop the device.
    pub fn forget_before(&mut self, end: u64) {
        self.closed.retain(|period| period.launches.end > end);
    }

    /// An entry for each origin of all the periods, the most recent first.
    fn suspects(&self) -> Vec<Entry> {
        let mut merged = FxHashMap::<OriginId, Entry>::default();
        for (&id, entry) in self.periods().flat_map(|period| &period.entries) {
            let earlier = merged.get(&id).map_or(0, |earlier| earlier.launches);
            merged
                .entry(id)
                .insert_entry(entry.clone())
                .into_mut()
                .launches += earlier;
        }
        let mut entries: Vec<_> = merged.into_values().collect();
        entries.sort_by_key(|entry| Reverse(entry.last_launch));
        entries.truncate(SUSPECTS);
        entries
    }

    /// The error of a device that stopped with `cause`.
    pub fn blame(&self, cause: &Error) -> Error {
        let first = self.closed.front().unwrap_or(&self.open).launches.start;
        let (entries, launches) = (self.suspects(), self.next_launch() - first);
        let suspects: Vec<String> = (entries.iter())
            .map(|entry| {
                let Origin { label, caller, .. } = &entry.origin;
                match entry.launches {
                    1 => format!("kernel `{}`, launched at {caller}", label.kernel),
                    times => format!(
                        "kernel `{}`, launched {times} times at {caller}",
                        label.kernel
                    ),
                }
            })
            .collect();
        let message = match launches {
            0 => "the device was lost, with no launch since the last good sync".to_owned(),
            1 => format!("the device was lost in {}", suspects.concat()),
            launches => {
                let named = &suspects[..suspects.len().min(NAMED_IN_MESSAGE)];
                format!(
                    "the device was lost in one of the {launches} launches since the last good sync: {}{}. \
                     Blocking mode (ISOGPU_BLOCKING=1) names the one",
                    named.join("; "),
                    if named.len() < suspects.len() {
                        "; and others"
                    } else {
                        ""
                    },
                )
            }
        };
        let mut error = Error::new(ErrorKind::DeviceLost, message).with_detail_of(cause);
        if launches > 0 {
            error = error.blaming(first..=self.next_launch() - 1);
        }
        if let [only] = &entries[..] {
            let Origin { label, caller, .. } = &only.origin;
            error = error
                .with("kernel", label.kernel.as_str())
                .with("caller", caller.to_string());
        }
        error.with("launches", launches).with("suspects", suspects)
    }
}
