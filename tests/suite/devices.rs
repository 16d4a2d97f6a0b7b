//! Finding devices, imitating others, sharing one between threads, and recorded sequences.

use std::time::Duration;

use isogpu::{Backend, Device, DeviceKind, ErrorKind, Feature, Profile};
use rayon::prelude::*;

use crate::common::{self, device_ids, each_device, each_device_with, in_child_process};
use crate::faults::{STORE, store};

fn like(name: &str) -> Profile {
    Profile::load(name).unwrap()
}

#[test]
fn every_backend_is_either_listed_or_explained() {
    let survey = Device::list();
    for name in ["cuda", "vulkan", "metal", "dx12", "cpu"] {
        let is_listed = survey
            .devices
            .iter()
            .any(|info| info.id.backend().name() == name);
        assert_ne!(
            is_listed,
            survey.missing.iter().any(|why| why.device == name),
            "{name}"
        );
    }
}

#[test]
fn an_unknown_device_is_a_typed_error() {
    for name in [
        "",
        "gpu",
        "cuda:",
        "cuda:-1",
        "vulkan:99",
        "cpu:1",
        "metal:0:0",
    ] {
        assert_eq!(
            Device::open(name).unwrap_err().kind(),
            ErrorKind::NoDevice,
            "{name}"
        );
    }
    assert_eq!(
        Device::open("cpu:1").unwrap_err().to_string(),
        "cpu:1: there is no such device, only cpu"
    );
}

#[test]
fn without_a_gpu_the_cpu_is_chosen_with_the_reasons() {
    let survey = Device::list();
    if survey.devices.iter().any(|info| info.is_hardware()) || cfg!(target_vendor = "apple") {
        return common::skip("this machine has a GPU");
    }
    in_child_process(
        |_| true,
        || {
            let gpu = Device::best().unwrap();
            assert_eq!(gpu.info().kind, DeviceKind::Cpu);
            assert!(
                gpu.skipped()
                    .iter()
                    .any(|why| why.device == Backend::Cuda.name())
            );
            for software in survey
                .devices
                .iter()
                .filter(|info| info.kind == DeviceKind::Software)
            {
                let expected = format!("{}: {} is a software adapter", software.id, software.name);
                assert!(
                    gpu.skipped()
                        .iter()
                        .any(|why| why.to_string().starts_with(&expected))
                );
                assert!(
                    Device::builder()
                        .device(software.id)
                        .hardware_only(true)
                        .open()
                        .is_err()
                );
            }
            let error = Device::builder().hardware_only(true).open().unwrap_err();
            assert_eq!(error.kind(), ErrorKind::NoDevice);
        },
    );
}

#[test]
fn a_profile_takes_features_and_limits_away() {
    let needs_f64 = STORE
        .replace("array<u32>", "array<f64>")
        .replace("1u", "1.0lf");
    each_device_with(
        |builder| builder.like(like("raspberry-pi-5")),
        |gpu| {
            assert_eq!(gpu.info().like.as_deref(), Some("raspberry-pi-5"));
            let error = gpu.kernel(&needs_f64, "store").unwrap_err();
            assert_eq!(
                (error.kind(), error.text("feature")),
                (ErrorKind::MissingFeature, Some("f64"))
            );
            let error = gpu
                .kernel(&STORE.replace("size(1)", "size(32, 16)"), "store")
                .unwrap_err();
            assert_eq!(
                error.to_string(),
                "kernel `store`: a workgroup needs 512 threads, over the device's limit of 256"
            );
        },
    );
    for name in Profile::NAMES {
        assert_eq!(like(name).name(), *name);
    }
    assert_eq!(
        Profile::load("jetson").unwrap_err().kind(),
        ErrorKind::InvalidArgument
    );
}

#[test]
fn on_metal_uniforms_count_among_the_29_bindings() {
    let builder = Device::builder().device("cpu".parse().unwrap());
    let gpu = builder.like(like("apple-m1")).open().unwrap();
    let build = |storage: u32| {
        let declare = |at| format!("@group(0) @binding({at}) var<storage, read_write> b{at}: u32;");
        let declarations = String::from_iter((1..=storage).map(declare));
        let stores = String::from_iter((1..=storage).map(|at| format!("b{at} = value;")));
        let source = format!(
            "@group(0) @binding(0) var<uniform> value: u32; {declarations}
            @compute @workgroup_size(1) fn main() {{ {stores} }}"
        );
        gpu.kernel(&source, "main")
    };
    build(28).unwrap();
    let error = build(29).unwrap_err();
    assert_eq!(
        (error.number("requested"), error.number("limit")),
        (Some(30), Some(29))
    );
}

#[test]
fn a_saved_listing_is_a_profile() {
    let real = Device::builder()
        .device("cpu".parse().unwrap())
        .like(like("apple-m1"))
        .open()
        .unwrap();
    let listing = serde_json::json!({ "devices": [real.info()] }).to_string();
    let utf16: Vec<u8> = format!("\u{feff}{listing}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    for bytes in [listing.as_bytes(), &utf16] {
        std::fs::write(&file, bytes).unwrap();
        let builder = Device::builder()
            .device(real.info().id)
            .like(Profile::load(&file).unwrap());
        let imitation = builder.open().unwrap();
        assert!(imitation.limits() == real.limits() && !imitation.info().has(Feature::F64));
    }
    for bytes in [&listing.as_bytes()[..40], br#"{"devices": []}"#] {
        std::fs::write(&file, bytes).unwrap();
        assert_eq!(
            Profile::load(&file).unwrap_err().kind(),
            ErrorKind::InvalidFile
        );
    }
}

#[test]
fn a_binding_of_300_mib_works_or_is_refused_with_both_numbers() {
    const BYTES: u64 = 300 << 20;
    let try_it = |gpu: &Device| {
        let len = BYTES as usize / 4;
        let mut data = gpu.alloc(len).unwrap();
        let launched = store(
            &gpu.kernel(STORE, "store").unwrap(),
            &mut data,
            len as u32 - 1,
        );
        if gpu.limits().binding_bytes >= BYTES {
            launched.unwrap();
            assert_eq!(data.view(len - 2..).unwrap().download().unwrap(), [0, 1]);
        } else {
            let error = launched.unwrap_err();
            assert_eq!(error.number("requested"), Some(BYTES.into()));
            assert_eq!(
                error.number("limit"),
                Some(gpu.limits().binding_bytes.into())
            );
        }
    };
    each_device(try_it);
    each_device_with(|builder| builder.like(like("intel-uhd")), try_it);
}

#[test]
fn a_buffer_may_be_dropped_while_queued_work_uses_it() {
    each_device_with(
        |builder| builder.pool_cap(0),
        |gpu| {
            let mut source = gpu.upload(&vec![41u32; 1 << 20]).unwrap();
            let mut target = gpu.alloc(1 << 20).unwrap();
            store(&gpu.kernel(STORE, "store").unwrap(), &mut source, 1).unwrap();
            target.copy_from(&source).unwrap();
            drop(source);
            gpu.upload(&vec![0u32; 1 << 20]).unwrap();
            assert_eq!(target.download().unwrap()[..3], [41, 42, 41]);
        },
    );
}

#[test]
fn devices_take_turns_on_one_thread() {
    let ids = device_ids().iter().chain(device_ids());
    let gpus = Device::builder().devices(ids.copied()).open_all().unwrap();
    let mut jobs: Vec<_> = gpus
        .iter()
        .map(|gpu| (gpu.kernel(STORE, "store").unwrap(), gpu.alloc(2).unwrap()))
        .collect();
    for _ in 0..20 {
        jobs.iter_mut()
            .for_each(|(kernel, data)| store(kernel, data, 1).unwrap());
    }
    assert!(
        jobs.iter()
            .all(|(_, data)| data.download().unwrap() == [0, 20])
    );
}

#[test]
fn eight_rayon_threads_share_one_device() {
    let threads = rayon::ThreadPoolBuilder::new()
        .num_threads(8)
        .build()
        .unwrap();
    each_device(|gpu| {
        let job = |start: u32| {
            let kernel = gpu.kernel(STORE, "store").unwrap();
            let mut data = gpu.upload(&vec![start; 400_000]).unwrap();
            (0..10).for_each(|_| store(&kernel, &mut data, 399_999).unwrap());
            assert_eq!(data.download().unwrap()[399_998..], [start, start + 10]);
        };
        threads.install(|| (0..48).into_par_iter().for_each(job));
        assert_eq!(gpu.memory().live, 0);
    });
}

#[test]
fn the_devices_clock_runs_and_passes_errors_on() {
    each_device(|gpu| {
        let (source, mut target) = (
            gpu.alloc::<u32>(1 << 22).unwrap(),
            gpu.alloc(1 << 22).unwrap(),
        );
        assert!(gpu.time(|| target.copy_from(&source)).unwrap() > Duration::ZERO);
        let kernel = gpu.kernel(STORE, "store").unwrap();
        let error = gpu
            .time(|| store(&kernel, &mut target, u32::MAX))
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::OutOfBounds);
    });
}

#[test]
fn a_sequence_does_on_each_run_what_its_closure_would() {
    each_device(|gpu| {
        let kernel = gpu.kernel(STORE, "store").unwrap();
        let (mut counts, mut copy) = (gpu.alloc(2).unwrap(), gpu.alloc(4).unwrap());
        let inner = gpu.record(|| store(&kernel, &mut counts, 0)).unwrap();
        let outer = gpu.record(|| {
            inner.run()?;
            let (mut zeros, mut uploaded) = (gpu.alloc(2)?, gpu.upload(&[10, 20])?);
            store(&kernel, &mut zeros, 1)?;
            store(&kernel, &mut uploaded, 0)?;
            copy.view_mut(..2)?.copy_from(&zeros)?;
            copy.view_mut(2..)?.copy_from(&uploaded)
        });
        let outer = outer.unwrap();
        assert_eq!(counts.download().unwrap(), [0, 0]);
        (0..300).for_each(|_| outer.run().unwrap());
        assert_eq!(
            (counts.download().unwrap(), copy.download().unwrap()),
            (vec![300, 0], vec![0, 1, 11, 20])
        );
        drop((inner, outer, counts, copy));
        assert_eq!(gpu.memory().live, 0);
    });
}

#[test]
fn a_recording_refuses_to_wait_and_a_replay_reports_its_fault() {
    each_device(|gpu| {
        let kernel = gpu.kernel(STORE, "store").unwrap();
        let (mut data, mut earlier) = (gpu.alloc(2).unwrap(), gpu.alloc(1).unwrap());
        for refused in [
            gpu.record(|| gpu.sync()),
            gpu.record(|| data.download().map(drop)),
        ] {
            assert_eq!(refused.unwrap_err().kind(), ErrorKind::InvalidArgument);
        }
        let overrun = gpu.record(|| store(&kernel, &mut data, 2)).unwrap();
        for count in 1..3 {
            store(&kernel, &mut earlier, 0).unwrap();
            overrun.run().unwrap();
            assert_eq!(data.download().unwrap_err().number("index"), Some(2));
            assert_eq!(data.download().unwrap_err().kind(), ErrorKind::OutOfBounds);
            assert_eq!(earlier.download().unwrap(), [count]);
        }
    });
}
