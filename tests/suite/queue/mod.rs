//! The queue, as several threads and an event loop see it.

pub mod lifetimes;
mod pending;
mod sharing;

use std::time::{Duration, Instant};

use isogpu::Device;

const BUSY: &str = include_str!("../../../shaders/memory/busy.wgsl");

/// Queues a kernel that is about `size` times as long as the shortest.
pub fn keep_busy(gpu: &Device, size: u32) {
    let (kernel, mut found) = (
        gpu.kernel(BUSY, "busy").unwrap(),
        gpu.alloc::<u32>(1).unwrap(),
    );
    let call = kernel.call().bind_mut("found", &mut found);
    let grid = [size.min(1 << 15), size.div_ceil(1 << 15)];
    call.workgroups(grid).launch().unwrap();
}

/// Calls `attempt` with ever longer kernels for [`keep_busy`], until it says that it outran one. What
/// waits for the kernel never does, however slow the machine is.
#[track_caller]
pub fn eventually_outruns_a_kernel(gpu: &Device, mut attempt: impl FnMut(u32) -> bool) {
    keep_busy(gpu, 1);
    gpu.sync().unwrap();
    let first = if gpu.info().is_hardware() { 16 } else { 4 };
    for size in (first..28).map(|power| 1 << power) {
        let start = Instant::now();
        let has_outrun = attempt(size);
        let _ = gpu.sync();
        if has_outrun {
            return;
        }
        if start.elapsed() > Duration::from_secs(4) {
            break;
        }
    }
    panic!("it waited for the kernel");
}

/// Long enough for the end of a kernel to have been noticed.
pub const GRACE: Duration = Duration::from_millis(50);

/// Asserts that `work` returns while a kernel, which another thread is waiting for, still runs.
#[track_caller]
pub fn does_not_wait(gpu: &Device, mut work: impl FnMut()) {
    work();
    eventually_outruns_a_kernel(gpu, |size| {
        keep_busy(gpu, size);
        let kernel = gpu.sync_async().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| gpu.sync());
            std::thread::sleep(Duration::from_millis(2));
            work();
            !kernel.wait_timeout(GRACE)
        })
    });
}
