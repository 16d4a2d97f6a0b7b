//! Failures that the public API cannot provoke.

use std::io::Write;
use std::time::Duration;

use super::counter::CompletionCounter;
use super::*;
use crate::backend::{Command, Span, Stream};
use crate::error::ErrorKind;
use crate::info::Backend;

/// A stream on the first adapter, and a buffer of two words.
fn first_adapter() -> Option<(WgpuDriver, WgpuStream, Span)> {
    let mut backends = [Backend::Vulkan, Backend::Metal, Backend::Dx12].into_iter();
    let Some(adapters) = backends.find_map(|backend| survey::adapters(backend).ok()) else {
        let _ = writeln!(
            std::io::stderr(),
            "SKIPPED a test of the wgpu backend: there is no adapter"
        );
        return None;
    };
    let gpu = Arc::new(Gpu::open(&adapters[0]).unwrap());
    let (stream, driver) = (
        WgpuStream::new(&gpu).unwrap(),
        WgpuDriver {
            gpu,
            floats: Default::default(),
        },
    );
    let span = Span {
        memory: driver.allocate(8).unwrap(),
        offset: 0,
        bytes: 8,
    };
    Some((driver, stream, span))
}

fn zero(stream: &mut WgpuStream, span: Span) -> Result<()> {
    // SAFETY: wgpu checks the range of a clear itself.
    unsafe { stream.submit(&[Command::Zero(span)], None, 0) }
}

fn sync(stream: &mut WgpuStream) -> Result<bool> {
    stream.signal()?.wait(Duration::from_secs(60))
}

fn is_lost<T>(outcome: Result<T>) -> bool {
    outcome.is_err_and(|error| error.kind() == ErrorKind::DeviceLost)
}

#[test]
fn a_device_that_dies_with_work_queued_gives_errors() {
    let Some((driver, mut stream, span)) = first_adapter() else {
        return;
    };
    zero(&mut stream, span.clone()).unwrap();
    let fence = stream.signal().unwrap();
    driver.gpu.device.destroy();

    assert!(is_lost(fence.is_signalled()));
    assert!(is_lost(sync(&mut stream)));
    assert!(is_lost(driver.allocate(8)));
    assert!(is_lost(driver.staging(Transfer::Upload, 8)));
    assert!(is_lost(zero(&mut stream, span)));
}

#[test]
fn a_batch_that_wgpu_throws_away_is_a_loss() {
    let Some((_, mut stream, span)) = first_adapter() else {
        return;
    };
    let offset = (1 << 20) + 4;
    zero(&mut stream, Span { offset, ..span }).unwrap();
    assert!(is_lost(sync(&mut stream)));
}

#[test]
fn the_completion_counter_notices_a_pass_that_never_ran() {
    let Some((WgpuDriver { gpu, .. }, mut stream, span)) = first_adapter() else {
        return;
    };
    stream.batch.counter = Some(CompletionCounter::new(&gpu).unwrap());
    zero(&mut stream, span).unwrap();
    assert_eq!(sync(&mut stream), Ok(true));

    let mut never_submitted = gpu.device.create_command_encoder(&Default::default());
    let counter = stream.batch.counter.as_mut().unwrap();
    counter.count(&mut never_submitted.begin_compute_pass(&Default::default()));
    assert!(is_lost(sync(&mut stream)));
}
