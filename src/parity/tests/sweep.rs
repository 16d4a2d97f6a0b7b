//! Fails the Nth allocation, and loses the device at the Nth operation, of each built-in workload.

use super::super::difference::Difference;
use crate::workload::case::reference::Expectation;
use crate::workload::case::{Case, Plan};
use crate::{Device, DeviceInfo, DeviceKind, ErrorKind, Faults};

/// The built-in cases that expect no error, with few rounds in their loops.
fn workloads() -> Vec<(String, Plan, Vec<Expectation>)> {
    let shortened = |case: Case| {
        let shorter = [(250, 3), (100, 10)]
            .into_iter()
            .find_map(|(old, new)| case.with_count(old, new));
        shorter.unwrap_or(case)
    };
    let cases = crate::workload::suite::cases().unwrap().into_iter();
    let workloads = cases
        .filter(|it| !it.to_toml().unwrap().contains("fails"))
        .map(shortened)
        .map(|case| {
            let plan = Plan::new(&case, false).unwrap();
            let expectations = plan.expectations().unwrap();
            (case.document.name, plan, expectations)
        });
    workloads.collect()
}

/// Returns whether the fault struck. Whatever was read has to be right, and nothing may be left allocated.
fn strikes(
    gpu: &Device,
    (name, plan, expectations): &(String, Plan, Vec<Expectation>),
    faults: Faults,
    kind: ErrorKind,
) -> bool {
    let context = format!("{name} on {gpu:?} with {faults:?}");
    gpu.inject(faults);
    let (outcome, readings) = plan.run(gpu);
    for (reading, expected) in readings.iter().zip(expectations) {
        let values = expected.values.as_ref().unwrap();
        assert!(
            Difference::between(&reading.values, values, &expected.criterion).agrees,
            "{context}"
        );
    }
    match &outcome.failures[..] {
        [] => assert!(
            readings.len() == expectations.len() || outcome.skipped.is_some(),
            "{context}"
        ),
        [failure] => assert_eq!(failure.error.kind(), kind, "{context}: {}", failure.error),
        several => panic!("{context}: {several:?}"),
    }
    gpu.trim();
    assert_eq!(
        (gpu.memory().live, gpu.memory().pooled),
        (0, 0),
        "{context}"
    );
    !outcome.failures.is_empty()
}

#[test]
fn any_allocation_may_fail() {
    let workloads = workloads();
    assert!(workloads.len() >= 10);
    for gpu in Device::builder().open_all().unwrap() {
        for workload in &workloads {
            let fails = |&n: &u64| {
                strikes(
                    &gpu,
                    workload,
                    Faults::new().fail_allocation(n),
                    ErrorKind::OutOfMemory,
                )
            };
            let failures = (1..).take_while(fails).count();
            assert!(failures > 0, "{}", workload.0);
        }
    }
}

/// A lost device has to be opened anew, and a GPU then compiles its kernels anew. So it takes every N only
/// under `ISOGPU_TEST_EXHAUSTIVE=1`.
#[test]
fn the_device_may_be_lost_at_any_operation() {
    let is_exhaustive = std::env::var_os("ISOGPU_TEST_EXHAUSTIVE").is_some();
    let workloads = workloads();
    let sweep = |info: &DeviceInfo, workload: &(String, Plan, Vec<Expectation>)| {
        let next = |&n: &u64| match info.kind {
            _ if is_exhaustive => Some(n + 1),
            DeviceKind::Cpu => Some(n + 1 + n / 32),
            _ => Some(3 * n + 1),
        };
        let is_lost = |&n: &u64| {
            let gpu = Device::builder().device(info.id).open().unwrap();
            let faults = Faults::new().lose_device_at(n);
            strikes(&gpu, workload, faults, ErrorKind::DeviceLost)
        };
        let losses = std::iter::successors(Some(1), next).take_while(is_lost);
        assert!(losses.count() > 0, "{}", workload.0);
    };
    let devices = Device::list().devices;
    std::thread::scope(|scope| {
        for info in &devices {
            for workload in &workloads {
                scope.spawn(move || sweep(info, workload));
            }
        }
    });
}
