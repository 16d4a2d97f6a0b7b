//! The line of the user's program that work is blamed on.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fmt;
use std::panic::Location;

use parking_lot::Mutex;

/// A place in a program of another language, for bindings. Errors and profiles name it in place of a line of Rust.
///
/// ```
/// # use isogpu::array::Array;
/// # let gpu = isogpu::Device::best()?;
/// let x = Array::from_slice(&gpu, &[5], &[1])?;
/// let taken = isogpu::CallSite::new("script.py", 7, 0).blame(|| x.take(&x, 0))?;
/// assert_eq!(taken.to_vec::<i32>().unwrap_err().text("caller"), Some("script.py:7"));
/// # Ok::<(), isogpu::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct CallSite(&'static Place);

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    line: u32,
    call: u32,
    file: Box<str>,
}

impl CallSite {
    /// `call` tells the calls of one line apart, as a column would. A `line` of 0 is not shown. Each distinct site is
    /// kept for good.
    pub fn new(file: &str, line: u32, call: u32) -> Self {
        static PLACES: Mutex<BTreeSet<&'static Place>> = Mutex::new(BTreeSet::new());
        let file = file.into();
        let (place, mut places) = (Place { line, call, file }, PLACES.lock());
        let known = places.get(&place).copied();
        let place = known.unwrap_or_else(|| Box::leak(Box::new(place)));
        places.insert(place);
        Self(place)
    }

    /// Runs `work`, and blames this site for all that it queues from this thread.
    pub fn blame<R>(self, work: impl FnOnce() -> R) -> R {
        let _blame = Blame(OUTER_CALLER.replace(Some(Caller::Foreign(self))));
        work()
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Caller {
    Rust(&'static Location<'static>),
    Foreign(CallSite),
}

impl Caller {
    /// The user's present call.
    #[track_caller]
    pub fn current() -> Self {
        OUTER_CALLER.get().unwrap_or(Self::Rust(Location::caller()))
    }

    /// Its line, and its place in that.
    pub fn position(self) -> (u32, u32) {
        match self {
            Self::Rust(location) => (location.line(), location.column()),
            Self::Foreign(CallSite(place)) => (place.line, place.call),
        }
    }

    pub fn is(self, other: Self) -> bool {
        match (self, other) {
            (Self::Rust(ours), Self::Rust(theirs)) => std::ptr::eq(ours, theirs),
            (Self::Foreign(ours), Self::Foreign(theirs)) => std::ptr::eq(ours.0, theirs.0),
            _ => false,
        }
    }
}

impl fmt::Display for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rust(location) => location.fmt(f),
            Self::Foreign(CallSite(place)) if place.line == 0 => f.write_str(&place.file),
            Self::Foreign(CallSite(place)) => write!(f, "{}:{}", place.file, place.line),
        }
    }
}

thread_local! {
    static OUTER_CALLER: Cell<Option<Caller>> = const { Cell::new(None) };
}

/// Holds who was blamed before.
struct Blame(Option<Caller>);

impl Drop for Blame {
    fn drop(&mut self) {
        OUTER_CALLER.set(self.0);
    }
}

/// While the guard lives, this thread's launches are blamed on the caller of the function that made it.
/// A public operation that is `#[track_caller]` starts with this.
#[track_caller]
pub(crate) fn blame_caller() -> impl Drop {
    Blame(OUTER_CALLER.replace(Some(Caller::current())))
}
