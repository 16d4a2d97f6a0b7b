//! Failures that the public API cannot provoke.

use std::io::Write;
use std::time::Duration;

use super::counter::CompletionCounter;
use super::*;
use crate::backend::{Argument, Command, Dispatch, Span, Stream};
use crate::error::ErrorKind;
use crate::info::Backend;
use crate::shader::SlotKind;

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

#[test]
fn a_kernel_is_submitted_alone_until_it_has_been_timed() {
    let Some((WgpuDriver { gpu, .. }, mut stream, span)) = first_adapter() else {
        return;
    };
    let source = include_str!("../../../shaders/memory/count.wgsl");
    let slots = [(SlotKind::Storage { writable: true }, 4)];
    let kernel = Handle::new(Pipeline::internal(&gpu, "count", source, &slots).unwrap());
    let launch = Command::Launch(Dispatch {
        kernel,
        workgroups: [1; 3],
        indirect: None,
        arguments: vec![Argument::Storage { span, elements: 2 }],
    });
    let takes_one_submit = |stream: &mut WgpuStream| {
        let before = Arc::clone(&stream.batch.submitter.last);
        // SAFETY: the kernel touches the first word of the span.
        unsafe { stream.submit(&[launch.clone(), launch.clone()], None, 0) }.unwrap();
        let is_held = Arc::ptr_eq(&before, &stream.batch.submitter.last);
        assert_eq!(sync(stream), Ok(true));
        is_held
    };
    assert!(!takes_one_submit(&mut stream));
    // On a busy machine a launch can seem slow for a while.
    assert!((0..100).any(|_| takes_one_submit(&mut stream)));
}
