//! Failures that the public API cannot provoke.

use std::io::Write;

use super::*;
use crate::error::ErrorKind;

/// A driver on the first adapter, with a buffer of two words.
fn driver() -> Option<(WgpuDriver, Span)> {
    let mut adapters = [Backend::Vulkan, Backend::Metal, Backend::Dx12].into_iter();
    let Some(mut driver) =
        adapters.find_map(|backend| WgpuDriver::open(DeviceId::new(backend, 0)).ok())
    else {
        let _ = writeln!(
            std::io::stderr(),
            "SKIPPED a test of the wgpu backend: there is no adapter"
        );
        return None;
    };
    let memory = driver.allocate(8).unwrap();
    Some((
        driver,
        Span {
            memory,
            offset: 0,
            bytes: 8,
        },
    ))
}

fn is_lost<T>(outcome: Result<T>) -> bool {
    outcome.is_err_and(|error| error.kind() == ErrorKind::DeviceLost)
}

#[test]
fn a_device_that_dies_with_work_queued_gives_errors_and_no_zeros() {
    let Some((mut driver, span)) = driver() else {
        return;
    };
    driver.write(span, &[1; 8]).unwrap();
    let timer = driver.start_timer().unwrap();
    driver.gpu.device.destroy();

    assert!(is_lost(driver.read(span, &mut [0; 8])));
    assert!(is_lost(driver.sync()));
    assert!(is_lost(driver.stop_timer(timer)));
    assert!(is_lost(driver.allocate(8)));
    assert!(is_lost(driver.write(span, &[1; 8])));
    assert!(is_lost(driver.submit(&Command::Zero(span))));
    driver.free(span.memory);
    driver.trim();
}

#[test]
fn a_batch_that_wgpu_throws_away_is_a_loss() {
    let Some((mut driver, span)) = driver() else {
        return;
    };
    driver.write(span, &[1; 8]).unwrap();
    driver
        .submit(&Command::Zero(Span {
            offset: 1 << 20,
            ..span
        }))
        .unwrap();
    assert!(is_lost(driver.read(span, &mut [0; 8])));
}

#[test]
fn the_roll_call_notices_a_pass_that_never_ran() {
    let Some((mut driver, span)) = driver() else {
        return;
    };
    driver.batch.roll_call = Some(RollCall::new(&driver.gpu).unwrap());
    driver.write(span, &[1; 8]).unwrap();
    let mut data = [0; 8];
    driver.read(span, &mut data).unwrap();
    driver.sync().unwrap();
    assert_eq!(data, [1; 8]);

    let mut never_submitted = driver
        .gpu
        .device
        .create_command_encoder(&Default::default());
    let roll_call = driver.batch.roll_call.as_mut().unwrap();
    roll_call.answer(&mut never_submitted.begin_compute_pass(&Default::default()));
    assert!(is_lost(driver.read(span, &mut data)));
}
