//! How a call runs: who is blamed, when the GIL is released, and what happens at a fork and at exit.
//!
//! No thread needs the GIL while it holds one of the library's locks, so a call that keeps the GIL cannot deadlock.

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, ThreadId};
use std::time::Duration;

use isogpu::{Device, DeviceKind, Error, ErrorKind};
use pyo3::exceptions::PySystemExit;
use pyo3::prelude::*;

use crate::errors::OrRaise;
use crate::{blame, device, sharing};

/// Work on fewer elements is over before another thread could use the GIL, and taking it back may cost 5 ms.
const LEAST_DETACHED: usize = 4096;
/// How often a wait looks for Ctrl-C.
const WAIT_SLICE: Duration = Duration::from_millis(50);
/// How long the interpreter's exit waits for a GPU's work.
const EXIT_GRACE: Duration = Duration::from_secs(2);

static HAS_DRIVERS: AtomicBool = AtomicBool::new(false);
static IS_FORKED: AtomicBool = AtomicBool::new(false);
static EXITING_THREAD: OnceLock<ThreadId> = OnceLock::new();
/// It changes only under the GIL.
static DETACHED_CALLS: AtomicUsize = AtomicUsize::new(0);

/// Refuses a call after a fork, which neither drivers nor the library's threads survive. At exit it ends a daemon
/// thread, in the one way that prints nothing.
pub fn admit(py: Python<'_>) -> PyResult<()> {
    if EXITING_THREAD
        .get()
        .is_some_and(|&it| it != thread::current().id())
    {
        return Err(PySystemExit::new_err(()));
    }
    if !IS_FORKED.load(Relaxed) {
        return Ok(());
    }
    let message = "this process was forked after a device was opened, and no device works in it. \
        Use multiprocessing's \"spawn\" or \"forkserver\", or fork before the first array";
    Err(Error::new(ErrorKind::DeviceLost, message)).or_raise(py)
}

/// Comes before anything that loads a driver.
pub fn note_drivers(py: Python<'_>) -> PyResult<()> {
    HAS_DRIVERS.store(true, Relaxed);
    admit(py)
}

/// Releases the GIL around a call of the library's. The interpreter's exit waits for it.
pub fn detach<T: Send>(py: Python<'_>, work: impl FnOnce() -> T + Send) -> T {
    struct Counted;
    impl Drop for Counted {
        fn drop(&mut self) {
            DETACHED_CALLS.fetch_sub(1, Relaxed);
        }
    }
    DETACHED_CALLS.fetch_add(1, Relaxed);
    let _counted = Counted;
    py.detach(work)
}

/// What ends a long wait: Ctrl-C, or the interpreter's exit.
pub fn check_interrupts(py: Python<'_>) -> PyResult<()> {
    py.check_signals().and_then(|()| admit(py))
}

/// Runs `work` for the user's present line, without the GIL.
pub fn run<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> isogpu::Result<T> + Send,
) -> PyResult<T> {
    run_sized(py, usize::MAX, work)
}

/// As [`run`], for work on so many `elements` that does not wait for the device.
pub fn run_sized<T: Send>(
    py: Python<'_>,
    elements: usize,
    work: impl FnOnce() -> isogpu::Result<T> + Send,
) -> PyResult<T> {
    attempt(py, elements, work)?.or_raise(py)
}

/// As [`run_sized`], leaving the library's error to the caller.
pub fn attempt<T: Send>(
    py: Python<'_>,
    elements: usize,
    work: impl FnOnce() -> isogpu::Result<T> + Send,
) -> PyResult<isogpu::Result<T>> {
    admit(py)?;
    let (site, neighbours) = (blame::site(py)?, sharing::Neighbours::find());
    neighbours.go_first();
    let outcome = match elements < LEAST_DETACHED {
        true => site.blame(work),
        false => detach(py, || site.blame(work)),
    };
    neighbours.follow(py)?;
    Ok(outcome)
}

/// As [`run`], for work that waits for `gpu`. The long part of that wait is done here, where Ctrl-C ends it.
pub fn run_waiting<T: Send>(
    py: Python<'_>,
    gpu: &Device,
    work: impl FnOnce() -> isogpu::Result<T> + Send,
) -> PyResult<T> {
    settle(py, gpu)?;
    run(py, work)
}

/// Waits for the work that is queued. A fault or a loss is left for the call that follows.
pub fn settle(py: Python<'_>, gpu: &Device) -> PyResult<()> {
    admit(py)?;
    if detach(py, || gpu.wait_timeout(WAIT_SLICE)) != Ok(false) {
        return Ok(());
    }
    // This has one fence, which other threads' later work cannot put off.
    let Ok(pending) = detach(py, || gpu.sync_async()) else {
        return Ok(());
    };
    loop {
        check_interrupts(py)?;
        if py.detach(|| pending.wait_timeout(WAIT_SLICE)) {
            return Ok(());
        }
    }
}

/// Whether the library may be called from a destructor.
pub fn is_alive() -> bool {
    !IS_FORKED.load(Relaxed) && EXITING_THREAD.get().is_none()
}

/// Something of the library's that is leaked, not dropped, after a fork or at exit. Its locks may then be held by
/// threads that are gone, and work that is still queued may use it.
pub struct Held<T>(ManuallyDrop<T>);

impl<T> Held<T> {
    pub fn new(value: T) -> Self {
        Self(ManuallyDrop::new(value))
    }
}

impl<T> Deref for Held<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Held<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T> Drop for Held<T> {
    fn drop(&mut self) {
        if is_alive() {
            // SAFETY: nothing uses the value after this.
            unsafe { ManuallyDrop::drop(&mut self.0) }
        }
    }
}

#[pyfunction]
pub fn after_fork() {
    IS_FORKED.store(HAS_DRIVERS.load(Relaxed), Relaxed);
}

/// The exit handler of NVIDIA's Vulkan driver fails in a forked child, whose status would then be a crash's.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn skip_exit_handlers() {
    use std::ffi::{c_int, c_void};
    use std::ptr::null_mut;

    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
        fn fflush(stream: *mut c_void) -> c_int;
        safe fn _exit(status: c_int) -> !;
    }
    extern "C" fn leave(status: c_int, _: *mut c_void) {
        // SAFETY: null stands for every stream.
        unsafe { fflush(null_mut()) };
        _exit(status)
    }
    // SAFETY: Python never unloads an extension, so the handler is still there. The last one registered runs first.
    unsafe { on_exit(leave, null_mut()) };
}

/// A driver that is unloaded while any thread is at work in it takes the process with it.
#[pyfunction]
pub fn before_exit(py: Python<'_>) -> PyResult<()> {
    EXITING_THREAD.get_or_init(|| thread::current().id());
    if IS_FORKED.load(Relaxed) {
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        skip_exit_handlers();
        return Ok(());
    }
    while DETACHED_CALLS.load(Relaxed) > 0 {
        py.check_signals()?;
        py.detach(|| thread::sleep(Duration::from_millis(1)));
    }
    for gpu in device::opened() {
        match gpu.info().kind {
            DeviceKind::Cpu => {}
            DeviceKind::Software => settle(py, &gpu)?,
            _ => drop(py.detach(|| gpu.wait_timeout(EXIT_GRACE))),
        }
    }
    Ok(())
}
