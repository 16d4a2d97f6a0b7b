//! The launches since the last good sync, so that a late fault is blamed on them.

use std::cell::Cell;
use std::collections::VecDeque;
use std::panic::Location;
use std::sync::Arc;
use std::thread::ThreadId;

use rustc_hash::FxHashMap;

use crate::error::{Error, ErrorKind};
use crate::shader::Site;

/// Launches of one kernel from one place share an entry, so this is plenty for a loop of any length.
const ENTRIES: usize = 32;

/// How many entries a message spells out. The error's fields have them all.
const NAMED_IN_MESSAGE: usize = 4;

pub(super) type Caller = &'static Location<'static>;

thread_local! {
    static OUTER_CALLER: Cell<Option<Caller>> = const { Cell::new(None) };
}

/// While the guard lives, this thread's launches are blamed on the caller of the function that made it.
/// A public operation that is `#[track_caller]` starts with this.
#[track_caller]
pub(crate) fn blame_caller() -> impl Drop {
    struct Guard(Option<Caller>);
    impl Drop for Guard {
        fn drop(&mut self) {
            OUTER_CALLER.set(self.0);
        }
    }
    Guard(OUTER_CALLER.replace(Some(caller())))
}

#[track_caller]
pub(super) fn caller() -> Caller {
    OUTER_CALLER.get().unwrap_or(Location::caller())
}

/// What errors say about a kernel.
#[derive(Debug)]
pub(super) struct Label {
    pub kernel: String,
    pub file: String,
    pub sites: Vec<Site>,
}

impl Label {
    /// For code that reports no bounds.
    pub fn native(kernel: &str) -> Arc<Self> {
        Arc::new(Self {
            kernel: kernel.to_owned(),
            file: String::new(),
            sites: Vec::new(),
        })
    }
}

/// A kernel, and the place in the caller's Rust that launches it.
#[derive(Clone)]
pub(super) struct Origin {
    pub label: Arc<Label>,
    pub caller: Caller,
}

/// An index of an [`Origin`], small enough for a kernel to put in its report.
pub(super) type OriginId = u32;

struct Entry {
    origin: OriginId,
    launches: u64,
    /// `None` once several threads have launched it.
    thread: Option<ThreadId>,
}

#[derive(Default)]
pub(super) struct Journal {
    /// One for each kernel and line of the program, however often it runs.
    origins: Vec<Origin>,
    ids: FxHashMap<(usize, usize), OriginId>,
    /// The most recent last.
    entries: VecDeque<Entry>,
    launches: u64,
    /// Launches before the last good sync. A launch's number is how many came before it.
    earlier_launches: u64,
}

impl Journal {
    pub fn next_launch(&self) -> u64 {
        self.earlier_launches + self.launches
    }

    pub fn intern(&mut self, origin: &Origin) -> OriginId {
        let key = (
            Arc::as_ptr(&origin.label).addr(),
            std::ptr::from_ref(origin.caller).addr(),
        );
        *self.ids.entry(key).or_insert_with(|| {
            self.origins.push(origin.clone());
            (self.origins.len() - 1) as OriginId
        })
    }

    pub fn origin(&self, id: OriginId) -> Option<&Origin> {
        self.origins.get(id as usize)
    }

    pub fn note(&mut self, origin: OriginId, thread: ThreadId) {
        let known = self
            .entries
            .iter()
            .rposition(|entry| entry.origin == origin);
        let mut entry = (known.and_then(|index| self.entries.remove(index))).unwrap_or(Entry {
            origin,
            launches: 0,
            thread: Some(thread),
        });
        entry.launches += 1;
        entry.thread = entry.thread.filter(|&only| only == thread);
        if self.entries.len() == ENTRIES {
            self.entries.pop_front();
        }
        self.entries.push_back(entry);
        self.launches += 1;
    }

    /// The one thread that has launched `origin` since the last good sync.
    pub fn thread_of(&self, origin: OriginId) -> Option<ThreadId> {
        self.entries
            .iter()
            .find(|entry| entry.origin == origin)?
            .thread
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        self.earlier_launches += std::mem::take(&mut self.launches);
    }

    /// The error of a device that stopped with `cause`.
    pub fn blame(&self, cause: &Error) -> Error {
        let suspects: Vec<String> = (self.entries.iter().rev())
            .map(|entry| {
                let Origin { label, caller } = &self.origins[entry.origin as usize];
                match entry.launches {
                    1 => format!("kernel `{}`, launched at {caller}", label.kernel),
                    times => format!(
                        "kernel `{}`, launched {times} times at {caller}",
                        label.kernel
                    ),
                }
            })
            .collect();
        let message = match self.launches {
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
        if self.launches > 0 {
            error = error.blaming(self.earlier_launches..=self.next_launch() - 1);
        }
        if let (1, Some(only)) = (self.entries.len(), self.entries.front()) {
            let Origin { label, caller } = &self.origins[only.origin as usize];
            error = error
                .with("kernel", label.kernel.as_str())
                .with("caller", caller.to_string());
        }
        error
            .with("launches", self.launches)
            .with("suspects", suspects)
    }
}
