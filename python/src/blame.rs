//! The Python line that made the present call.

use isogpu::CallSite;
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::{ffi, intern};
use rustc_hash::{FxBuildHasher, FxHashMap};

/// Past this, all are forgotten, since each keeps a code object alive.
const MAX_KNOWN: usize = 1 << 14;

/// By a code object's address, and the offset of an instruction in it. The package's own code has no site.
type Known = FxHashMap<(usize, u32), (Py<PyAny>, Option<CallSite>)>;

static KNOWN: Mutex<Known> = Mutex::new(Known::with_hasher(FxBuildHasher));
static OWN_FOLDER: PyOnceLock<String> = PyOnceLock::new();

/// Files whose names start with `prefix` are never blamed.
#[pyfunction]
pub fn set_own_folder(py: Python<'_>, prefix: String) {
    OWN_FOLDER.get_or_init(py, || prefix);
}

/// The innermost frame that is not the package's own.
pub fn site(py: Python<'_>) -> PyResult<CallSite> {
    // SAFETY: the thread is attached, and the function returns a borrowed frame or null.
    let mut next = unsafe { Bound::from_borrowed_ptr_or_opt(py, ffi::PyEval_GetFrame().cast()) };
    while let Some(frame) = next.filter(|it| !it.is_none()) {
        if let Some(site) = site_of(&frame)? {
            return Ok(site);
        }
        next = Some(frame.getattr(intern!(py, "f_back"))?);
    }
    Ok(CallSite::new("<python>", 0, 0))
}

fn site_of(frame: &Bound<'_, PyAny>) -> PyResult<Option<CallSite>> {
    let py = frame.py();
    let code = frame.getattr(intern!(py, "f_code"))?;
    // Finding the line takes longer the longer the function is.
    let offset = frame.getattr(intern!(py, "f_lasti"))?.extract::<i32>()? as u32;
    let key = (code.as_ptr().addr(), offset);
    if let Some(&(_, site)) = KNOWN.lock().get(&key) {
        return Ok(site);
    }
    let file = code.getattr(intern!(py, "co_filename"))?.to_string();
    let line: Option<u32> = frame.getattr(intern!(py, "f_lineno"))?.extract()?;
    let is_own = OWN_FOLDER.get(py).is_some_and(|it| file.starts_with(it));
    let site = (!is_own).then(|| CallSite::new(&file, line.unwrap_or(0), offset));

    let mut known = KNOWN.lock();
    // Dropping a code object can run Python, so that waits for the lock's release.
    let forgotten = (known.len() >= MAX_KNOWN).then(|| std::mem::take(&mut *known));
    let replaced = known.insert(key, (code.unbind(), site));
    drop(known);
    drop((forgotten, replaced));
    Ok(site)
}
