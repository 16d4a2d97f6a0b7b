//! A stand-in for NVIDIA's driver that exports only symbols that CUDA 10.2 has, and describes a Jetson
//! Nano. Device memory is the host's, and a launch does nothing. `MOCK_CUDA` picks a misbehaviour.
//!
//! The tests build this with rustc as `libcuda.so.1`.

#![allow(non_snake_case)]

use std::alloc::{Layout, alloc_zeroed};
use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

const MEMORY_BYTES: usize = 3956 << 20;
const UNKNOWN_CODE: u32 = 31_337;

/// The fault that every call returns once a kernel has caused it.
static STICKY: AtomicU32 = AtomicU32::new(0);
static LAUNCHES: AtomicU32 = AtomicU32::new(0);

thread_local! {
    /// How many contexts this thread has pushed.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

fn mode(name: &str) -> bool {
    std::env::var("MOCK_CUDA").is_ok_and(|mode| mode == name)
}

fn sticky() -> u32 {
    const INVALID_CONTEXT: u32 = 201;
    if DEPTH.get() == 0 { INVALID_CONTEXT } else { STICKY.load(SeqCst) }
}

fn put<T>(to: *mut T, value: T) -> u32 {
    // SAFETY: the caller of the driver passes a place for the answer.
    unsafe { to.write(value) };
    0
}

fn allocate(to: *mut *mut u8, bytes: usize) -> u32 {
    match sticky() {
        0 if bytes > 1 << 30 => 2,
        // SAFETY: the size is not zero. The memory is never freed.
        0 => put(to, unsafe { alloc_zeroed(Layout::from_size_align(bytes.max(1), 256).unwrap()) }),
        fault => fault,
    }
}

fn copy(to: *mut u8, from: *const u8, bytes: usize) -> u32 {
    // SAFETY: the caller of the driver passes ranges that it has allocated.
    unsafe { std::ptr::copy(from, to, bytes) };
    sticky()
}

macro_rules! export {
    ($($name:ident($($argument:ident: $type:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: $type),*) -> u32 $body
    )*};
}

export! {
    cuInit() { if mode("no-gpu") { 100 } else { 0 } }
    cuDriverGetVersion(version: *mut i32) { put(version, 10_020) }
    cuGetErrorName(code: u32, name: *mut *const c_char) {
        let known: Option<&CStr> = (code == 719).then_some(c"CUDA_ERROR_LAUNCH_FAILED");
        put(name, known.map_or(std::ptr::null(), CStr::as_ptr));
        u32::from(known.is_none())
    }
    cuDeviceGetCount(count: *mut i32) { put(count, 1) }
    cuDeviceGet(device: *mut i32) { put(device, 0) }
    cuDeviceGetName(name: *mut [u8; 10]) { put(name, *b"Mock Nano\0") }
    cuDeviceGetAttribute(value: *mut i32, attribute: u32) {
        put(value, match attribute {
            1..=3 => 1024,
            4 => 64,
            5 => i32::MAX,
            6 | 7 => 65_535,
            8 | 97 => 48 << 10,
            12 => 32_768,
            16 | 18 => 1,
            38 => 256 << 10,
            75 => 5,
            76 => 3,
            _ => return 1,
        })
    }
    cuDeviceTotalMem_v2(bytes: *mut usize) { put(bytes, MEMORY_BYTES) }
    cuMemGetInfo_v2(free: *mut usize, total: *mut usize) { put(free, 100 << 20) + put(total, MEMORY_BYTES) }
    cuDevicePrimaryCtxRetain(context: *mut usize) { put(context, 1) }
    cuDevicePrimaryCtxRelease() { 0 }
    cuCtxPushCurrent_v2() { DEPTH.set(DEPTH.get() + 1); 0 }
    cuCtxPopCurrent_v2() { DEPTH.set(DEPTH.get() - 1); 0 }
    cuCtxGetCurrent(context: *mut usize) { put(context, DEPTH.get().min(1)) }
    cuStreamCreate(stream: *mut usize) { put(stream, 1) + sticky() }
    cuStreamDestroy_v2() { sticky() }
    cuStreamSynchronize() { sticky() }
    cuStreamQuery() { sticky() }
    cuStreamWaitEvent() { sticky() }
    cuEventCreate(event: *mut usize) { put(event, 1) + sticky() }
    cuEventDestroy_v2() { sticky() }
    cuEventRecord() { sticky() }
    cuEventQuery() { sticky() }
    cuEventElapsedTime(milliseconds: *mut f32) { put(milliseconds, 1.0) }
    cuMemAlloc_v2(to: *mut *mut u8, bytes: usize) { allocate(to, bytes) }
    cuMemFree_v2() { sticky() }
    cuPointerGetAttribute() { 1 }
    cuMemHostAlloc(to: *mut *mut u8, bytes: usize) { allocate(to, bytes) }
    cuMemFreeHost() { sticky() }
    cuMemcpyHtoDAsync_v2(to: *mut u8, from: *const u8, bytes: usize) { copy(to, from, bytes) }
    cuMemcpyDtoHAsync_v2(to: *mut u8, from: *const u8, bytes: usize) { copy(to, from, bytes) }
    cuMemcpyDtoDAsync_v2(to: *mut u8, from: *const u8, bytes: usize) { copy(to, from, bytes) }
    cuMemsetD8Async(to: *mut u8, value: u8, bytes: usize) {
        // SAFETY: the caller of the driver passes a range that it has allocated.
        unsafe { to.write_bytes(value, bytes) };
        sticky()
    }
    cuModuleLoadDataEx(module: *mut usize, text: *const c_char) {
        // SAFETY: PTX is a C string.
        let text = unsafe { CStr::from_ptr(text) }.to_string_lossy();
        let version = text.lines().find_map(|line| line.trim_start().strip_prefix(".version "));
        let is_too_new = version.is_none_or(|version| version.trim() > "6.5");
        let is_refused = mode("rejects-ptx") || mode("rejects-tuned-ptx") && text.contains("NVVM");
        if is_too_new || is_refused { 218 } else { put(module, 1) + sticky() }
    }
    cuModuleGetGlobal_v2() { 500 }
    cuModuleUnload() { sticky() }
    cuModuleGetFunction(function: *mut usize) { put(function, 1) }
    cuFuncGetAttribute(value: *mut i32, attribute: u32) {
        put(value, match attribute {
            0 => 768,
            4 => 40,
            _ => 0,
        })
    }
    cuFuncSetAttribute() { 0 }
    cuOccupancyMaxActiveBlocksPerMultiprocessor() { 0 }
    cuLaunchKernel() {
        let before = sticky();
        match LAUNCHES.fetch_add(1, SeqCst) + 1 {
            1 if mode("refuses-a-launch") => return UNKNOWN_CODE,
            3 if mode("faults") => STICKY.store(719, SeqCst),
            3 if mode("faults-strangely") => STICKY.store(UNKNOWN_CODE, SeqCst),
            _ => {}
        }
        before
    }
    cuStreamBeginCapture_v2() { 801 }
    cuStreamEndCapture() { 801 }
    cuGraphInstantiate() { 801 }
    cuGraphDestroy() { 801 }
    cuGraphLaunch() { 801 }
}

#[cfg(not(lacks_a_symbol))]
export! {
    cuGraphExecDestroy() { 801 }
}
