//! Memory that another library has too, and the order of its work and ours.
//!
//! The other library does not know of our queue. So for as long as any memory of a device is shared, each call waits
//! for the CPU device, or is ordered on both sides with CUDA's default stream.

use std::ffi::c_void;
use std::ptr::{with_exposed_provenance_mut, without_provenance_mut};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use isogpu::interop::{cuda, host};
use isogpu::{Array, Backend, Buffer, Complex, DType, Device, Error, ErrorKind, UntypedBuffer};
use parking_lot::Mutex;
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;

use crate::array::{Origin, PyArray};
use crate::convert::Type;
use crate::device::PyDevice;
use crate::runtime::{self, Held};

/// `CU_STREAM_LEGACY`, which DLPack and the CUDA array interface also call 1.
const DEFAULT_STREAM: *mut c_void = without_provenance_mut(1);

/// A device with shared memory.
struct Sharer {
    gpu: Device,
    /// Streams are ordered by way of a buffer, and any one serves.
    marker: Buffer<u32>,
}

/// Each piece of shared memory holds its device's.
type Token = Arc<()>;

static SHARERS: Mutex<Vec<(Weak<()>, Arc<Sharer>)>> = Mutex::new(Vec::new());
static HAS_SHARERS: AtomicBool = AtomicBool::new(false);

fn token(gpu: &Device) -> isogpu::Result<Token> {
    let sharer = Arc::new(Sharer {
        marker: gpu.alloc(0)?,
        gpu: gpu.with_strict_float(false),
    });
    let mut sharers = SHARERS.lock();
    let mut same = sharers.iter().filter(|it| it.1.gpu == sharer.gpu);
    let token = same.find_map(|it| it.0.upgrade()).unwrap_or_default();
    if Arc::weak_count(&token) == 0 {
        sharers.push((Arc::downgrade(&token), sharer));
    }
    HAS_SHARERS.store(true, Relaxed);
    Ok(token)
}

/// The other libraries' work, around one call of ours. An error in ordering it is the device's loss, which the call
/// itself reports.
pub struct Neighbours(Vec<Arc<Sharer>>);

impl Neighbours {
    pub fn find() -> Self {
        if !HAS_SHARERS.load(Relaxed) {
            return Self(Vec::new());
        }
        let mut sharers = SHARERS.lock();
        let ended = Vec::from_iter(sharers.extract_if(.., |it| it.0.strong_count() == 0));
        HAS_SHARERS.store(!sharers.is_empty(), Relaxed);
        let found = Self(Vec::from_iter(sharers.iter().map(|it| Arc::clone(&it.1))));
        drop(sharers);
        drop(ended);
        found
    }

    pub fn go_first(&self) {
        for sharer in self.0.iter().filter(|it| is_cuda(&it.gpu)) {
            // SAFETY: the default stream is always there.
            let _ = unsafe { cuda::acquire(&sharer.marker, DEFAULT_STREAM) };
        }
    }

    pub fn follow(self, py: Python<'_>) -> PyResult<()> {
        for sharer in self.0 {
            if is_cuda(&sharer.gpu) {
                // SAFETY: the default stream is always there, and nothing uses the marker's pointer.
                let _ = unsafe { cuda::release(&sharer.marker, DEFAULT_STREAM) };
            } else if sharer.gpu.wait_timeout(std::time::Duration::ZERO) == Ok(false) {
                runtime::settle(py, &sharer.gpu)?;
            }
        }
        Ok(())
    }
}

pub fn is_cuda(gpu: &Device) -> bool {
    gpu.info().id.backend() == Backend::Cuda
}

/// Keeps an array's memory for another library.
pub struct Export {
    buffer: Held<UntypedBuffer>,
    /// Of the element from which the strides count.
    pub address: u64,
    is_cuda: bool,
    _token: Token,
}

impl Export {
    /// Shares `x`. On CUDA the default stream is made to wait for it, and so is `stream`.
    ///
    /// # Safety
    /// `stream` must be a live stream of the array's device.
    pub unsafe fn new(py: Python<'_>, x: &Array, stream: Option<usize>) -> PyResult<Self> {
        let is_cuda = is_cuda(x.device());
        let (buffer, first) = runtime::run(py, || x.share())?;
        // A fault in the work that made it is raised, where nothing has to wait for that.
        if !is_cuda {
            runtime::run_waiting(py, x.device(), || {
                buffer
                    .bytes()
                    .view(..buffer.bytes().len().min(1))?
                    .download()
            })?;
        }
        let (start, token) = runtime::run(py, || {
            let mut start = 0;
            if !is_cuda {
                start = host::address(buffer.bytes())?.expose_provenance() as u64;
            }
            for stream in [Some(1), stream].into_iter().flatten().filter(|_| is_cuda) {
                // SAFETY: the caller vouches for the stream. Each later call acquires the memory, and so does `drop`.
                start =
                    unsafe { cuda::release(buffer.bytes(), with_exposed_provenance_mut(stream)) }?;
            }
            Ok((start, token(x.device())?))
        })?;
        Ok(Self {
            address: start + (first * x.dtype().size()) as u64,
            buffer: Held::new(buffer),
            is_cuda,
            _token: token,
        })
    }
}

impl Drop for Export {
    /// The memory may be reused next, while the other library's work on it is still queued.
    fn drop(&mut self) {
        if self.is_cuda && runtime::is_alive() {
            // SAFETY: the default stream is always there.
            let _ = unsafe { cuda::acquire(self.buffer.bytes(), DEFAULT_STREAM) };
        }
    }
}

/// Another library's array.
pub struct Foreign {
    /// Of the element from which the strides count.
    pub address: u64,
    pub shape: Vec<usize>,
    /// In elements.
    pub strides: Vec<isize>,
    pub dtype: DType,
    pub is_read_only: bool,
    /// A thread without the GIL that drops this leaves the rest to one that has it.
    pub owner: Py<PyAny>,
}

impl Foreign {
    /// The lowest element, counted from `address`, and how many there are from it to the highest.
    fn extent(&self) -> Option<(isize, usize)> {
        if self.shape.contains(&0) {
            return Some((0, 0));
        }
        let (mut lowest, mut highest) = (0isize, 0isize);
        for (&len, &stride) in self.shape.iter().zip(&self.strides) {
            let end = if stride < 0 {
                &mut lowest
            } else {
                &mut highest
            };
            *end = end.checked_add(stride.checked_mul(isize::try_from(len - 1).ok()?)?)?;
        }
        let len = highest.abs_diff(lowest).checked_add(1)?;
        (len < isize::MAX as usize / self.dtype.size()).then_some((lowest, len))
    }

    /// Takes it in, with no copy unless it does not start and end at a word. Also returns whether it was copied.
    ///
    /// # Safety
    /// It must be described truly, and be the host's if `gpu` is the CPU. `stream` must be a live one on CUDA.
    pub unsafe fn import(
        self,
        py: Python<'_>,
        gpu: &Device,
        stream: usize,
    ) -> PyResult<(PyArray, bool)> {
        let (lowest, len) = (self.extent())
            .ok_or_else(|| PyBufferError::new_err("the array's strides overflow"))?;
        let start = self
            .address
            .wrapping_add_signed((lowest * self.dtype.size() as isize) as i64);
        let Self {
            shape,
            strides,
            dtype,
            owner,
            ..
        } = self;
        let (view, is_copy) = runtime::run(py, || {
            let owner = (owner, token(gpu)?);
            macro_rules! wrap {
                ($type:ty) => {
                    UntypedBuffer::from(match is_cuda(gpu) {
                        // SAFETY: the caller vouches for the memory and the stream. `Neighbours` orders its use.
                        true => unsafe { cuda::wrap::<$type>(gpu, start, len, with_exposed_provenance_mut(stream), owner) },
                        // SAFETY: likewise.
                        false => unsafe { host::wrap::<$type>(gpu, with_exposed_provenance_mut(start as usize), len, owner) },
                    }?)
                };
            }
            let buffer = match dtype.size() {
                1 => wrap!(u8),
                2 => wrap!(u16),
                4 => wrap!(u32),
                8 => wrap!(u64),
                16 => wrap!(Complex<f64>),
                _ => {
                    return Err(Error::new(
                        ErrorKind::Unsupported,
                        format!("{dtype} cannot be shared"),
                    ));
                }
            };
            let is_copy = !start.is_multiple_of(4) || !buffer.bytes().len().is_multiple_of(4);
            let whole = Array::from_buffer(gpu, buffer.reinterpret(dtype)?, &[len])?;
            if !is_copy {
                whole.share()?;
            }
            Ok((
                whole.as_strided(lowest.unsigned_abs(), &shape, &strides)?,
                is_copy,
            ))
        })?;
        // The copy reads memory that its owner may write next.
        if is_copy {
            runtime::settle(py, gpu)?;
        }
        let origin = match self.is_read_only {
            _ if is_copy => Origin::Own,
            true => Origin::ReadOnly,
            false => Origin::Foreign,
        };
        Ok((PyArray::new(view, origin), is_copy && len > 0))
    }
}

/// What `__cuda_array_interface__` needs: the address, whether it is read-only, and the strides in elements.
#[pyfunction]
pub fn export_pointer(py: Python<'_>, x: &PyArray) -> PyResult<(u64, bool, Vec<isize>)> {
    // SAFETY: there is no stream.
    let export = unsafe { Export::new(py, x.array(), None) }?;
    let address = x.export.get_or_init(|| Box::new(export)).address;
    Ok((
        address,
        x.origin == Origin::ReadOnly,
        x.array().strides().to_vec(),
    ))
}

/// The parts of a `__cuda_array_interface__`.
#[derive(FromPyObject)]
pub struct Described {
    address: u64,
    shape: Vec<usize>,
    strides: Vec<isize>,
    dtype: Type,
    is_read_only: bool,
    stream: usize,
}

/// As [`Foreign::import`], for the CUDA array that `owner` has described.
#[pyfunction]
pub fn import_pointer(
    py: Python<'_>,
    device: &PyDevice,
    owner: Py<PyAny>,
    array: Described,
) -> PyResult<(PyArray, bool)> {
    if !is_cuda(device.gpu()) {
        return Err(PyBufferError::new_err("the device is not a CUDA one"));
    }
    let Described {
        address,
        shape,
        strides,
        dtype: Type(dtype),
        is_read_only,
        stream,
    } = array;
    let foreign = Foreign {
        address,
        shape,
        strides,
        dtype,
        is_read_only,
        owner,
    };
    // SAFETY: the driver checks the memory. The protocol has the owner keep it, and the stream, alive.
    unsafe { foreign.import(py, device.gpu(), stream) }
}
