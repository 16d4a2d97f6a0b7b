//! The library's way to assert that devices agree.

use isogpu::{Agreement, Device, DeviceId, Error, ErrorKind, Result};

use crate::common::device_ids;

fn cpu() -> DeviceId {
    "cpu".parse().unwrap()
}

/// Opens the CPU once for each result, which stands for what that device gives.
fn of<T: isogpu::Comparable>(
    agreement: Agreement,
    results: Vec<Result<Vec<T>>>,
) -> Result<Result<Vec<T>>, isogpu::Disagreement> {
    let devices = Device::builder().devices(vec![cpu(); results.len()]);
    let mut results = results.into_iter();
    agreement.on(devices).check(|_| results.next().unwrap())
}

#[test]
fn devices_agree_on_a_sort_and_on_an_error() {
    let everywhere =
        Agreement::new().on(Device::builder().devices([device_ids(), &[cpu()]].concat()));
    let sorted = everywhere.assert(|gpu| {
        let mut keys = gpu.upload(&[3u32, 1, 2])?;
        gpu.sort(&mut keys)?;
        keys.download()
    });
    assert_eq!(sorted.unwrap(), [1, 2, 3]);
    let refused = everywhere.assert(|gpu| gpu.alloc::<u8>(usize::MAX)?.download());
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::LimitExceeded);
}

#[test]
fn floats_are_held_to_the_tolerance() {
    let results = || vec![Ok(vec![1.0f32, 2.0]), Ok(vec![1.0, 2.0f32.next_up()])];
    assert_eq!(
        of(Agreement::new(), results()).unwrap().unwrap(),
        [1.0, 2.0]
    );
    for loose in [
        Agreement::new().ulps(1),
        Agreement::new().absolute(3e-7),
        Agreement::new().relative(2e-7),
    ] {
        assert!(of(loose, results()).is_ok());
    }
    for tight in [
        Agreement::new().exact(),
        Agreement::new().absolute(2e-7),
        Agreement::new().relative(1e-7),
    ] {
        let text = of(tight, results()).unwrap_err().to_string();
        assert!(
            text.contains("[1] 2.0000002 against 2.0 (1 ULPs)"),
            "{text}"
        );
    }
}

#[test]
fn a_stated_tolerance_holds_for_integers_and_the_default_excuses_nothing_by_its_neighbours() {
    let counts = || vec![Ok(vec![10u8, 20]), Ok(vec![11, 18])];
    assert!(of(Agreement::new(), counts()).is_err());
    assert!(of(Agreement::new().absolute(1.0), counts()).is_err());
    assert!(of(Agreement::new().absolute(2.0), counts()).is_ok());
    let beside_large = [5.0f32, 10.0].map(|last| Ok(vec![1e30, 1e30, last]));
    assert!(of(Agreement::new(), beside_large.into()).is_err());
}

#[test]
fn rounding_is_measured_by_running_the_closure_again() {
    let source = |factor: &str| {
        format!(
            "@group(0) @binding(0) var<storage, read_write> x: array<f32>;
             @compute @workgroup_size(64) fn k(@builtin(global_invocation_id) id: vec3u) {{
                 let v = x[id.x];
                 x[id.x] = exp({factor});
             }}"
        )
    };
    let compare = |first: &str| {
        let devices = Device::builder().devices([device_ids(), &[cpu()]].concat());
        let mut factors = std::iter::once(first).chain(std::iter::repeat("-0.3 * v * v"));
        Agreement::new().on(devices).check(|gpu| {
            let mut x = gpu.upload(&Vec::from_iter((0..64).map(|at| at as f32 * 0.23)))?;
            let kernel = gpu.kernel(&source(factors.next().unwrap()), "k")?;
            kernel.call().bind_mut("x", &mut x).threads(64).launch()?;
            x.download()
        })
    };
    compare("v * v * -0.3").unwrap().unwrap();
    compare("v * v * -0.3001").unwrap_err();
}

#[test]
#[should_panic(expected = "every device failed with invalid-kernel")]
fn the_strict_form_panics_when_no_device_compiles_the_kernel() {
    Agreement::new()
        .on(Device::builder().devices([cpu(); 2]))
        .assert_values(|gpu| gpu.kernel("fn", "k").map(|_| vec![0u32]));
}

#[test]
fn errors_and_lengths_are_compared_too() {
    let error = |kind| Err(Error::new(kind, "made up"));
    let disagreement = |results| of::<u32>(Agreement::new(), results).unwrap_err();
    assert_eq!(
        disagreement(vec![Ok(vec![1]), error(ErrorKind::OutOfMemory)]).odd_one_out(),
        None
    );
    disagreement(vec![
        error(ErrorKind::DeviceLost),
        error(ErrorKind::OutOfMemory),
    ]);
    assert_eq!(
        disagreement(vec![Ok(vec![]), Ok(vec![1]), Ok(vec![1])]).odd_one_out(),
        Some(cpu())
    );

    let skipped = || vec![Ok(vec![1]), error(ErrorKind::MissingFeature)];
    assert!(
        disagreement(skipped())
            .to_string()
            .starts_with("nothing was compared")
    );
    assert!(of(Agreement::new().allow_single_device(), skipped()).is_ok());
}

#[test]
#[should_panic(expected = "elements differ")]
fn an_assertion_panics_on_a_difference() {
    let mut calls = 0u32;
    let _ = Agreement::new()
        .on(Device::builder().devices([cpu(); 2]))
        .assert(|_| {
            calls += 1;
            Ok(vec![calls])
        });
}
