//! The driver's entry points, all of which CUDA 10.2 has.
//!
//! cudarc gives the types. Its own wrappers panic on a missing symbol, return an enum that lacks newer
//! drivers' codes, and depend on how the application links it. So the functions are looked up here.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;

use cudarc::driver::sys::{
    CUcontext, CUdevice, CUdevice_attribute, CUdeviceptr, CUevent, CUfunction,
    CUfunction_attribute, CUgraph, CUgraphExec, CUjit_option, CUmodule, CUpointer_attribute,
    CUstream, CUstreamCaptureMode,
};

use super::dependent;
use crate::backend::unavailable;
use crate::error::Result;

/// The versioned name comes first, since a toolkit's `libcuda.so` is a stub.
const LIBRARY_NAMES: &[&str] = match cfg!(windows) {
    true => &["nvcuda.dll"],
    false => &["libcuda.so.1", "libcuda.so"],
};

/// A `CUresult`, known to us or not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
#[must_use]
pub(super) struct Status(c_uint);

impl Status {
    pub const SUCCESS: Self = Self(0);
    pub const OUT_OF_MEMORY: Self = Self(2);
    pub const NOT_FOUND: Self = Self(500);
    pub const NOT_READY: Self = Self(600);
    pub const LAUNCH_OUT_OF_RESOURCES: Self = Self(701);
}

macro_rules! entry_points {
    ($($field:ident = $symbol:literal ($($argument:ty),*);)*) => {
        pub(super) struct Api {
            $(pub $field: unsafe extern "system" fn($($argument),*) -> Status,)*
            /// The one that is newer, and so may be missing.
            pub launch_dependent: Option<dependent::Launch>,
        }

        impl Api {
            fn look_up(library: &'static libloading::Library) -> Result<Self> {
                Ok(Self {
                    // SAFETY: each signature is the one in `cuda.h`, and the library is never unloaded.
                    $($field: *unsafe { library.get($symbol) }.map_err(|_| {
                        unavailable(concat!("the CUDA driver is older than 10.2: it lacks ", $symbol))
                    })?,)*
                    // SAFETY: likewise.
                    launch_dependent: unsafe { library.get("cuLaunchKernelEx") }.ok().map(|it| *it),
                })
            }
        }
    };
}

entry_points! {
    init = "cuInit"(c_uint);
    driver_version = "cuDriverGetVersion"(*mut c_int);
    error_name = "cuGetErrorName"(Status, *mut *const c_char);
    device_count = "cuDeviceGetCount"(*mut c_int);
    device_get = "cuDeviceGet"(*mut CUdevice, c_int);
    device_name = "cuDeviceGetName"(*mut c_char, c_int, CUdevice);
    device_attribute = "cuDeviceGetAttribute"(*mut c_int, CUdevice_attribute, CUdevice);
    device_memory = "cuDeviceTotalMem_v2"(*mut usize, CUdevice);
    context_retain = "cuDevicePrimaryCtxRetain"(*mut CUcontext, CUdevice);
    context_release = "cuDevicePrimaryCtxRelease"(CUdevice);
    context_push = "cuCtxPushCurrent_v2"(CUcontext);
    context_pop = "cuCtxPopCurrent_v2"(*mut CUcontext);
    stream_create = "cuStreamCreate"(*mut CUstream, c_uint);
    stream_destroy = "cuStreamDestroy_v2"(CUstream);
    stream_sync = "cuStreamSynchronize"(CUstream);
    stream_query = "cuStreamQuery"(CUstream);
    stream_wait = "cuStreamWaitEvent"(CUstream, CUevent, c_uint);
    event_create = "cuEventCreate"(*mut CUevent, c_uint);
    event_destroy = "cuEventDestroy_v2"(CUevent);
    event_record = "cuEventRecord"(CUevent, CUstream);
    event_query = "cuEventQuery"(CUevent);
    event_elapsed = "cuEventElapsedTime"(*mut f32, CUevent, CUevent);
    allocate = "cuMemAlloc_v2"(*mut CUdeviceptr, usize);
    free = "cuMemFree_v2"(CUdeviceptr);
    pointer_attribute = "cuPointerGetAttribute"(*mut c_void, CUpointer_attribute, CUdeviceptr);
    allocate_pinned = "cuMemHostAlloc"(*mut *mut c_void, usize, c_uint);
    free_pinned = "cuMemFreeHost"(*mut c_void);
    copy_to_device = "cuMemcpyHtoDAsync_v2"(CUdeviceptr, *const c_void, usize, CUstream);
    copy_to_host = "cuMemcpyDtoHAsync_v2"(*mut c_void, CUdeviceptr, usize, CUstream);
    copy_on_device = "cuMemcpyDtoDAsync_v2"(CUdeviceptr, CUdeviceptr, usize, CUstream);
    set_bytes = "cuMemsetD8Async"(CUdeviceptr, u8, usize, CUstream);
    module_load = "cuModuleLoadDataEx"(*mut CUmodule, *const c_void, c_uint, *mut CUjit_option, *mut *mut c_void);
    module_unload = "cuModuleUnload"(CUmodule);
    module_function = "cuModuleGetFunction"(*mut CUfunction, CUmodule, *const c_char);
    module_variable = "cuModuleGetGlobal_v2"(*mut CUdeviceptr, *mut usize, CUmodule, *const c_char);
    function_attribute = "cuFuncGetAttribute"(*mut c_int, CUfunction_attribute, CUfunction);
    function_set_attribute = "cuFuncSetAttribute"(CUfunction, CUfunction_attribute, c_int);
    resident_blocks = "cuOccupancyMaxActiveBlocksPerMultiprocessor"(*mut c_int, CUfunction, c_int, usize);
    launch = "cuLaunchKernel"(CUfunction, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, CUstream, *mut *mut c_void, *mut *mut c_void);
    capture_begin = "cuStreamBeginCapture_v2"(CUstream, CUstreamCaptureMode);
    capture_end = "cuStreamEndCapture"(CUstream, *mut CUgraph);
    graph_instantiate = "cuGraphInstantiate"(*mut CUgraphExec, CUgraph, *mut *mut c_void, *mut c_char, usize);
    graph_destroy = "cuGraphDestroy"(CUgraph);
    graph_launch = "cuGraphLaunch"(CUgraphExec, CUstream);
    graph_exec_destroy = "cuGraphExecDestroy"(CUgraphExec);
}

impl Api {
    /// The initialised driver, or why there is none.
    pub fn get() -> Result<&'static Self> {
        static API: OnceLock<Result<Api>> = OnceLock::new();
        API.get_or_init(Self::load).as_ref().map_err(Clone::clone)
    }

    fn load() -> Result<Self> {
        // SAFETY: loading runs the initialisers of NVIDIA's driver, which ask nothing of the process.
        let open = |name: &&str| unsafe { libloading::Library::new(*name) }.ok();
        let library = LIBRARY_NAMES.iter().find_map(open);
        let library = library.ok_or_else(|| unavailable("no NVIDIA driver is installed"))?;
        let api = Self::look_up(Box::leak(Box::new(library)))?;
        // SAFETY: takes no pointer.
        match unsafe { (api.init)(0) } {
            Status::SUCCESS => Ok(api),
            status => {
                Err(unavailable("the NVIDIA driver did not start")
                    .with_detail(api.describe(status)))
            }
        }
    }

    /// The driver's number and name for `status`.
    pub fn describe(&self, status: Status) -> String {
        let mut name = std::ptr::null();
        // SAFETY: the driver stores a pointer to a static C string, or null for a code it does not know.
        let name = unsafe {
            let known = (self.error_name)(status, &mut name) == Status::SUCCESS && !name.is_null();
            known.then(|| CStr::from_ptr(name).to_string_lossy())
        };
        match name {
            Some(name) => format!("CUDA error {}, {name}", status.0),
            None => format!("CUDA error {}", status.0),
        }
    }
}
