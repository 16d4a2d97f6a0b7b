//! Programmatic dependent launch: from `sm_90` on, a kernel can be started while the one before it is ending, if it
//! waits for that itself. This saves about 2 µs between two short kernels.

use std::ffi::{c_int, c_uint, c_void};

use cudarc::driver::sys::{CUfunction, CUstream};

use super::api::Status;

const LEAST_SM: u32 = 90;
/// CUDA 11.8 brought the instruction, and `cuLaunchKernelEx`.
const LEAST_VERSION: u32 = 11_080;
const PROGRAMMATIC_STREAM_SERIALIZATION: c_uint = 6;

/// `CUlaunchAttribute`, which cudarc lacks when it is built for an older CUDA.
#[repr(C, align(8))]
pub(super) struct Attribute {
    id: c_uint,
    padding: c_uint,
    value: [c_int; 16],
}

/// `CUlaunchConfig`, likewise.
#[repr(C)]
pub(super) struct Config {
    grid: [c_uint; 3],
    block: [c_uint; 3],
    shared_bytes: c_uint,
    stream: CUstream,
    attributes: *const Attribute,
    attribute_count: c_uint,
}

/// `cuLaunchKernelEx`.
pub(super) type Launch = unsafe extern "system" fn(
    *const Config,
    CUfunction,
    *mut *mut c_void,
    *mut *mut c_void,
) -> Status;

impl Config {
    pub fn new(grid: [u32; 3], block: [u32; 3], shared_bytes: u32, stream: CUstream) -> Self {
        static ALLOWED: Attribute = Attribute {
            id: PROGRAMMATIC_STREAM_SERIALIZATION,
            padding: 0,
            value: [1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0],
        };
        Self {
            grid,
            block,
            shared_bytes,
            stream,
            attributes: &ALLOWED,
            attribute_count: 1,
        }
    }
}

/// A built-in kernel's `ptx`, made to start by waiting, if the card and the driver can do that.
pub(super) fn waiting_first(ptx: &str, sm: u32, version: u32) -> Option<String> {
    if sm < LEAST_SM || version < LEAST_VERSION {
        return None;
    }
    let (_, module) = ptx.split_once(".address_size 64")?;
    let body = module
        .find(".entry ")
        .and_then(|at| Some(at + module[at..].find("\n{")?))?;
    let (head, body) = module.split_at(body + "\n{".len());
    // A load that is declared constant may be moved above the wait.
    let body = body.replace("ld.global.nc.", "ld.global.");
    Some(format!(
        ".version 7.8\n.target sm_{LEAST_SM}\n.address_size 64{head}\n    griddepcontrol.wait;{body}"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_comes_before_every_load() {
        let ptx = ".version 6.3\n.target sm_50\n.address_size 64\n.global .b8 t[1] = {1};\n\
                   .visible .entry main(\n)\n{\n    ld.global.nc.u32 %r0, [t];\n}";
        let expected = ".version 7.8\n.target sm_90\n.address_size 64\n.global .b8 t[1] = {1};\n\
                        .visible .entry main(\n)\n{\n    griddepcontrol.wait;\n    ld.global.u32 %r0, [t];\n}";
        assert_eq!(waiting_first(ptx, 120, 12_080).unwrap(), expected);
        assert_eq!(waiting_first(ptx, 89, 12_080), None);
        assert_eq!(waiting_first(ptx, 90, 11_070), None);
    }
}
