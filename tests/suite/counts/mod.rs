//! Counts that stay on the device.

mod launches;
mod operations;
mod uniforms;

use isogpu::{Buffer, Device, Error, ErrorKind};

/// The error of the next wait, which must be a count's, from `line` of the calling file.
#[track_caller]
fn bad_count(gpu: &Device, line: u32) -> Error {
    let error = gpu.sync().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutOfBounds, "{error}");
    let place = format!("{}:{line}:", std::panic::Location::caller().file());
    assert!(error.message().contains(&place), "{error}");
    gpu.sync().unwrap();
    error
}

/// A poisoned buffer cannot be downloaded, so a kernel compares it, and goes out of bounds at a difference.
#[track_caller]
fn assert_holds(gpu: &Device, buffer: &Buffer<u32>, expected: &[u32]) {
    let source = "@group(0) @binding(0) var<storage, read> found: array<u32>;
        @group(0) @binding(1) var<storage, read_write> expected: array<u32>;
        @compute @workgroup_size(64) fn compare(@builtin(global_invocation_id) id: vec3u) {
            if id.x < arrayLength(&expected) && found[id.x] != expected[id.x] {
                expected[arrayLength(&expected) + id.x] = 0u;
            }
        }";
    let kernel = gpu.kernel(source, "compare").unwrap();
    let mut copy = gpu.upload(expected).unwrap();
    let call = kernel.call().bind("found", buffer);
    let call = call.bind_mut("expected", &mut copy);
    call.threads(expected.len()).launch().unwrap();
    gpu.sync().unwrap();
}
