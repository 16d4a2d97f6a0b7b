//! Gathers what this thread queues into a [`CommandList`], for an operation or a sequence.
//!
//! The list is the thread's own until it is done, so gathering takes no lock.

use std::cell::RefCell;

use super::list::CommandList;
use super::poison::PoisonCell;
use crate::error::{Error, Result};

/// Tells one device from another while both are alive.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct DeviceKey(pub usize);

thread_local! {
    /// The innermost last. One with no list hides those outside it.
    static OPEN: RefCell<Vec<(DeviceKey, Option<CommandList>)>> = const { RefCell::new(Vec::new()) };
}

pub(super) fn with_innermost<R>(
    device: DeviceKey,
    use_it: impl FnOnce(&mut CommandList) -> R,
) -> Option<R> {
    let found = OPEN.try_with(|open| {
        let mut open = open.borrow_mut();
        let (_, list) = open.iter_mut().rfind(|(owner, _)| *owner == device)?;
        list.as_mut().map(use_it)
    });
    found.ok()?
}

/// Runs `work` inside a new innermost scope, and returns the scope's list.
fn scope<R>(
    device: DeviceKey,
    list: Option<CommandList>,
    work: impl FnOnce() -> R,
) -> (R, Option<CommandList>) {
    /// Closes the scope even if `work` panics.
    struct Close<'a>(&'a mut Option<CommandList>);
    impl Drop for Close<'_> {
        fn drop(&mut self) {
            let closed = OPEN.try_with(|open| open.borrow_mut().pop());
            *self.0 = closed.ok().flatten().and_then(|(_, list)| list);
        }
    }

    let _ = OPEN.try_with(|open| open.borrow_mut().push((device, list)));
    let mut closed = None;
    let close = Close(&mut closed);
    let outcome = work();
    drop(close);
    (outcome, closed)
}

pub(super) fn is_gathering(device: DeviceKey) -> bool {
    with_innermost(device, |_| ()).is_some()
}

/// What `work` returns, and the commands that it queued, which have not run.
pub(super) fn gather<R>(
    device: DeviceKey,
    work: impl FnOnce() -> Result<R>,
) -> Result<(R, CommandList)> {
    if OPEN.try_with(|_| ()).is_err() {
        return Err(Error::invalid_argument(
            "a thread that is ending cannot queue an operation",
        ));
    }
    let (outcome, list) = scope(device, Some(CommandList::default()), work);
    Ok((outcome?, list.unwrap_or_default()))
}

/// Runs `work` as if this thread were gathering nothing.
pub(super) fn paused<R>(device: DeviceKey, work: impl FnOnce() -> R) -> R {
    scope(device, None, work).0
}

/// Moves the commands of `list` to what this thread is gathering. Returns whether it is.
pub(super) fn intercept(device: DeviceKey, list: &mut CommandList) -> bool {
    with_innermost(device, |open| open.append(list)).is_some()
}

/// Tells what this thread is gathering of memory that was taken for it.
pub(super) fn note_scratch(device: DeviceKey, poison: &PoisonCell) {
    with_innermost(device, |open| open.scratch.push(poison.clone()));
}

pub(super) fn refuse_wait(device: DeviceKey) -> Result<()> {
    match is_gathering(device) {
        true => Err(Error::invalid_argument(
            "a recording cannot wait for the device, since nothing in it has run",
        )),
        false => Ok(()),
    }
}
