//! A stand-in for NVIDIA's driver that exports only symbols that CUDA 10.2 has, and describes a Jetson
//! Nano. Device memory is the host's, and only the kernel for short downloads does anything.
//! `MOCK_CUDA` picks a misbehaviour, or has it describe each of `CARDS`.
//!
//! The tests build this with rustc as `libcuda.so.1`.

#![allow(non_snake_case)]

use std::alloc::{Layout, alloc_zeroed};
use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

struct Card {
    name: &'static CStr,
    sm: i32,
    memory_mib: usize,
    multiprocessors: i32,
    block_registers: i32,
    shared_kib: i32,
    cache_kib: i32,
}

const fn card(name: &'static CStr, sm: i32, memory_mib: usize, [multiprocessors, shared_kib, cache_kib]: [i32; 3]) -> Card {
    let block_registers = if sm == 53 { 32_768 } else { 65_536 };
    Card { name, sm, memory_mib, multiprocessors, block_registers, shared_kib, cache_kib }
}

const CARDS: [Card; 7] = [
    card(c"Mock Nano", 53, 3956, [1, 48, 256]),
    card(c"jetson-xavier-nx", 72, 7764, [6, 96, 512]),
    card(c"jetson-orin-nano", 87, 7623, [8, 163, 2 << 10]),
    card(c"gtx-1070", 61, 8 << 10, [15, 48, 2 << 10]),
    card(c"rtx-3080", 86, 10 << 10, [68, 99, 5 << 10]),
    card(c"rtx-4090", 89, 24 << 10, [128, 99, 72 << 10]),
    card(c"rtx-5090", 120, 32 << 10, [170, 99, 96 << 10]),
];
const JETSONS: usize = 3;

const DOWNLOAD: usize = 2;
const UNKNOWN_CODE: u32 = 31_337;

/// The fault that every call returns once a kernel has caused it.
static STICKY: AtomicU32 = AtomicU32::new(0);
static LAUNCHES: AtomicU32 = AtomicU32::new(0);
static FFTS: AtomicU32 = AtomicU32::new(0);
/// The addresses of all pinned memory.
static PINNED: Mutex<Vec<usize>> = Mutex::new(Vec::new());

thread_local! {
    /// How many contexts this thread has pushed.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    /// That of the last context that it pushed.
    static CARD: Cell<usize> = const { Cell::new(0) };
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
    cuDeviceGetCount(count: *mut i32) { put(count, if mode("every-card") || mode("refuses-a-download") { CARDS.len() as i32 } else { 1 }) }
    cuDeviceGet(device: *mut i32, index: i32) { put(device, index) }
    cuDeviceGetName(name: *mut u8, _room: i32, device: i32) {
        (CARDS[device as usize].name.to_bytes_with_nul().iter().enumerate()).map(|(at, &byte)| put(name.wrapping_add(at), byte)).sum()
    }
    cuDeviceGetAttribute(value: *mut i32, attribute: u32, device: i32) {
        let card = &CARDS[device as usize];
        put(value, match attribute {
            1..=3 => 1024,
            4 => 64,
            5 => i32::MAX,
            6 | 7 => 65_535,
            8 => 48 << 10,
            12 => card.block_registers,
            16 => card.multiprocessors,
            18 => ((device as usize) < JETSONS).into(),
            38 => card.cache_kib << 10,
            41 => 1,
            75 => card.sm / 10,
            76 => card.sm % 10,
            97 => card.shared_kib << 10,
            _ => return 1,
        })
    }
    cuDeviceTotalMem_v2(bytes: *mut usize, device: i32) { put(bytes, CARDS[device as usize].memory_mib << 20) }
    cuMemGetInfo_v2(free: *mut usize, total: *mut usize) { put(free, 100 << 20) + put(total, CARDS[CARD.get()].memory_mib << 20) }
    cuDevicePrimaryCtxRetain(context: *mut usize, device: i32) { put(context, device as usize + 1) }
    cuDevicePrimaryCtxRelease() { 0 }
    cuCtxPushCurrent_v2(context: usize) { CARD.set(context - 1); DEPTH.set(DEPTH.get() + 1); 0 }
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
    cuEventElapsedTime(milliseconds: *mut f32) { put(milliseconds, if mode("stopped-clock") { 0.0 } else { 1.0 }) }
    cuMemAlloc_v2(to: *mut *mut u8, bytes: usize) { allocate(to, bytes) }
    cuMemFree_v2() { sticky() }
    cuPointerGetAttribute() { 1 }
    cuMemHostAlloc(to: *mut *mut u8, bytes: usize) {
        let status = allocate(to, bytes);
        // SAFETY: the caller of the driver passes a place for the answer, which it has initialised.
        PINNED.lock().unwrap().push(unsafe { to.read() }.addr());
        status
    }
    cuMemFreeHost() { sticky() }
    cuMemcpyHtoDAsync_v2(to: *mut u8, from: *const u8, bytes: usize) { copy(to, from, bytes) }
    cuMemcpyDtoHAsync_v2(to: *mut u8, from: *const u8, bytes: usize) {
        let is_long_and_pinned = bytes >= 32 << 10 && PINNED.lock().unwrap().contains(&to.addr());
        assert!(!is_long_and_pinned || CARDS[CARD.get()].sm != 53, "a Nano would read this uncached");
        copy(to, from, bytes)
    }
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
        let target = text.lines().find_map(|line| line.trim_start().strip_prefix(".target sm_")?.trim().parse().ok());
        let is_too_new = is_too_new || target.is_none_or(|sm: i32| sm > CARDS[CARD.get()].sm);
        let is_first_fft = text.contains("isogpu_fft") && FFTS.fetch_add(1, SeqCst) == 0;
        let is_rare = is_first_fft || text.contains("NVVM") || text.contains("isogpu_sort_sweep");
        let is_refused = mode("rejects-ptx")
            || mode("rejects-tuned-ptx") && text.contains("NVVM")
            || mode("rejects-rare-kernels") && is_rare;
        if is_too_new || is_refused { 218 } else { put(module, 1) + sticky() }
    }
    cuModuleGetGlobal_v2() { 500 }
    cuModuleUnload() { sticky() }
    cuModuleGetFunction(function: *mut usize, _module: usize, name: *const c_char) {
        // SAFETY: the name is a C string.
        put(function, if unsafe { CStr::from_ptr(name) } == c"isogpu_download" { DOWNLOAD } else { 1 })
    }
    cuFuncGetAttribute(value: *mut i32, attribute: u32) {
        put(value, match attribute {
            0 => (CARDS[CARD.get()].block_registers / 40 / 256 * 256).min(1024),
            4 => 40,
            _ => 0,
        })
    }
    cuFuncSetAttribute(_function: usize, attribute: u32, value: i32) {
        const DYNAMIC_SHARED_BYTES: u32 = 8;
        u32::from(attribute == DYNAMIC_SHARED_BYTES && value > CARDS[CARD.get()].shared_kib << 10)
    }
    cuOccupancyMaxActiveBlocksPerMultiprocessor() { 0 }
    cuLaunchKernel(
        function: usize, _x: u32, rows: u32, _z: u32, _threads_x: u32, _threads_y: u32, _threads_z: u32,
        _shared: u32, _stream: usize, parameters: *const *const [usize; 3]
    ) {
        let before = sticky();
        if function == DOWNLOAD {
            if mode("refuses-a-download") { return UNKNOWN_CODE; }
            // SAFETY: its one parameter has a download for each row.
            for &[from, to, bytes] in unsafe { std::slice::from_raw_parts(parameters.read(), rows as usize) } {
                copy(to as *mut u8, from as *const u8, bytes);
            }
            return before;
        }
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
