//! DLPack's capsules. `isogpu._sharing` has the protocol around them.

use dlpark::ffi::{
    DLDataType, DLDataTypeCode, DLDevice, DLDeviceType, DLManagedTensor, DLManagedTensorVersioned,
};
use dlpark::metadata::Dynamic;
use dlpark::{AllocationDeleter, DlpackFlags, Managed, ManagedTensorBase};
use isogpu::{Array, DType, Device};
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;

use crate::array::{Origin, PyArray};
use crate::device::PyDevice;
use crate::sharing::{Export, Foreign, is_cuda};

const CODES: [(DType, DLDataTypeCode); 14] = [
    (DType::Bool, DLDataTypeCode::BOOL),
    (DType::U8, DLDataTypeCode::UINT),
    (DType::U16, DLDataTypeCode::UINT),
    (DType::U32, DLDataTypeCode::UINT),
    (DType::U64, DLDataTypeCode::UINT),
    (DType::I8, DLDataTypeCode::INT),
    (DType::I16, DLDataTypeCode::INT),
    (DType::I32, DLDataTypeCode::INT),
    (DType::I64, DLDataTypeCode::INT),
    (DType::F16, DLDataTypeCode::FLOAT),
    (DType::F32, DLDataTypeCode::FLOAT),
    (DType::F64, DLDataTypeCode::FLOAT),
    (DType::C64, DLDataTypeCode::COMPLEX),
    (DType::C128, DLDataTypeCode::COMPLEX),
];

fn data_types() -> impl Iterator<Item = (DType, DLDataType)> {
    CODES.into_iter().map(|(dtype, code)| {
        let bits = 8 * dtype.size() as u8;
        (
            dtype,
            DLDataType {
                code,
                bits,
                lanes: 1,
            },
        )
    })
}

fn refusal(problem: impl ToString) -> PyErr {
    PyBufferError::new_err(problem.to_string())
}

fn place(gpu: &Device) -> DLDevice {
    DLDevice {
        device_type: if is_cuda(gpu) {
            DLDeviceType::CUDA
        } else {
            DLDeviceType::CPU
        },
        device_id: gpu.info().id.index() as i32,
    }
}

fn describe<M: ManagedTensorBase>(
    x: &Array,
    export: Export,
    flags: DlpackFlags,
) -> PyResult<Managed<M>> {
    let dtype = data_types().find(|it| it.0 == x.dtype());
    let dtype = dtype
        .ok_or_else(|| refusal(format!("DLPack has no {}", x.dtype())))?
        .1;
    let address = if x.size() == 0 {
        0
    } else {
        export.address as usize
    };
    let described = Dynamic::new(x.shape(), x.strides()).initialize_as::<M>(Box::new(export));
    let mut tensor = described.map_err(refusal)?;
    (tensor.set_device(place(x.device())).set_dtype(dtype))
        .set_data(std::ptr::with_exposed_provenance_mut(address));
    // SAFETY: the flags are true of the array, and the tensor holds the export that keeps its memory.
    unsafe {
        tensor.set_flags_unchecked(flags);
        Ok(tensor.finish())
    }
}

/// A capsule of `x`, which is on CUDA or the CPU.
#[pyfunction]
pub fn export_dlpack<'py>(
    py: Python<'py>,
    x: &PyArray,
    stream: Option<usize>,
    is_versioned: bool,
    is_copy: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let mut flags = DlpackFlags::empty();
    flags.set(DlpackFlags::READ_ONLY, x.origin == Origin::ReadOnly);
    flags.set(DlpackFlags::IS_COPIED, is_copy);
    // SAFETY: the protocol has the consumer give a live stream.
    let export = unsafe { Export::new(py, x.array(), stream) }?;
    match is_versioned {
        true => describe::<DLManagedTensorVersioned>(x.array(), export, flags)?.into_pyobject(py),
        false if x.origin == Origin::ReadOnly => {
            Err(refusal("a read-only array needs DLPack 1.0, or a copy"))
        }
        false => describe::<DLManagedTensor>(x.array(), export, flags)?.into_pyobject(py),
    }
}

/// A producer's deleter may need the GIL, so Python's own collector calls it.
#[pyclass(frozen)]
struct Owner(#[expect(dead_code, reason = "it keeps the memory")] AllocationDeleter);

fn foreign<M: ManagedTensorBase>(
    py: Python<'_>,
    gpu: &Device,
    managed: Managed<M>,
) -> PyResult<Foreign> {
    let tensor = managed.validate().map_err(refusal)?;
    let is_pinned = tensor.device().device_type == DLDeviceType::CUDAHOST && !is_cuda(gpu);
    if tensor.device() != place(gpu) && !is_pinned {
        return Err(refusal(
            "the array is not on the device that its owner named",
        ));
    }
    let DLDataType { code, bits, lanes } = tensor.dtype();
    let dtype = data_types().find(|it| (it.1.code, it.1.bits, it.1.lanes) == (code, bits, lanes));
    let unknown = || {
        refusal(format!(
            "an array cannot hold DLPack's type {} of {bits} bits and {lanes} lanes",
            code.0
        ))
    };
    Ok(Foreign {
        address: (tensor.data_ptr().expose_provenance() as u64).wrapping_add(tensor.byte_offset()),
        shape: Vec::from_iter(tensor.shape().iter().map(|&len| len as usize)),
        strides: Vec::from_iter(
            tensor
                .strides_or_compact()
                .map_err(refusal)?
                .iter()
                .map(|&it| it as isize),
        ),
        dtype: dtype.ok_or_else(unknown)?.0,
        is_read_only: managed.flags().contains(DlpackFlags::READ_ONLY),
        owner: Py::new(py, Owner(managed.into_deleter()))?.into_any(),
    })
}

/// As [`Foreign::import`], for a capsule that was asked for on CUDA's default stream.
#[pyfunction]
pub fn import_dlpack(device: &PyDevice, capsule: &Bound<'_, PyAny>) -> PyResult<(PyArray, bool)> {
    let (py, gpu) = (capsule.py(), device.gpu());
    let foreign = match dlpark::python::from_dlpack(capsule.as_borrowed(), None, None)? {
        dlpark::python::ImportedDlpack::Legacy(tensor) => foreign(py, gpu, tensor)?,
        dlpark::python::ImportedDlpack::Versioned(tensor) => foreign(py, gpu, tensor)?,
    };
    // SAFETY: the protocol has the producer describe its memory truly, and that is on this device.
    unsafe { foreign.import(py, gpu, 1) }
}
