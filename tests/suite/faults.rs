//! Who is blamed for a fault, what it poisons, and how the work recovers.

use isogpu::{Backend, Buffer, Device, DeviceId, Error, ErrorKind, Faults, Kernel, Result};

use crate::common::{self, each_device, each_device_id, each_device_with, in_child_process};

pub const STORE: &str = "
@group(0) @binding(0) var<storage, read_write> data: array<u32>;
@group(0) @binding(1) var<uniform> index: u32;

@compute @workgroup_size(1)
fn store() {
    data[index] += 1u;
}";

#[track_caller]
pub fn store(kernel: &Kernel, data: &mut Buffer<u32>, index: u32) -> Result<()> {
    kernel
        .call()
        .bind_mut("data", data)
        .uniform("index", index)
        .threads(1)
        .launch()
}

/// Allocates, launches and drops, with no sync. Returns the element that the last round stored.
pub fn allocation_loop(gpu: &Device, rounds: usize, overrun_in: Option<usize>) -> Result<u32> {
    let kernel = gpu.kernel(STORE, "store")?;
    let mut stored = [0];
    for round in 0..rounds {
        let len = 2 * [154_900, 280_142, 406_426, 428_178][round % 4];
        let mut data = gpu.alloc(len)?;
        store(
            &kernel,
            &mut data,
            len as u32 - u32::from(overrun_in != Some(round)),
        )?;
        if round + 1 == rounds {
            data.read(len - 1, &mut stored)?;
        }
    }
    Ok(stored[0])
}

fn launched_here(error: &Error, line: u32) -> bool {
    error
        .text("caller")
        .is_some_and(|caller| caller.starts_with(&format!("{}:{line}:", file!())))
}

fn cpu() -> DeviceId {
    "cpu".parse().unwrap()
}

#[test]
fn ten_thousand_rounds_without_a_sync_ask_the_driver_for_no_more_memory() {
    each_device(|gpu| {
        let kernel = gpu.kernel(STORE, "store").unwrap();
        for _ in 0..10_000 {
            store(&kernel, &mut gpu.alloc(1 << 18).unwrap(), 7).unwrap();
        }
        let memory = gpu.memory();
        assert_eq!(
            (memory.driver_allocations, memory.peak, memory.live),
            (1, 1 << 20, 0)
        );
        gpu.sync().unwrap();

        assert_eq!(allocation_loop(gpu, 400, None), Ok(1));
        assert_eq!(gpu.memory().driver_allocations, 5);
    });
}

#[test]
fn an_overrun_in_round_three_is_blamed_on_its_launch_in_the_same_words_everywhere() {
    let mut seen = Vec::new();
    each_device(|gpu| {
        let error = allocation_loop(gpu, 4, Some(2)).unwrap_err();
        let expected = "index 812852 is out of bounds for `data`, of length 812852, in kernel `store` at \
                        kernel.wgsl:7, thread (0, 0, 0), launched at ";
        assert!(error.message().starts_with(expected), "{error}");
        assert_eq!(allocation_loop(gpu, 4, None), Ok(1));
        seen.push(error);
    });
    assert!(seen.iter().all(|error| *error == seen[0]));
}

#[test]
fn a_fault_is_named_after_thousands_of_later_launches() {
    each_device(|gpu| {
        let kernel = gpu.kernel(STORE, "store").unwrap();
        let (mut bad, mut good) = (gpu.alloc(4).unwrap(), gpu.alloc(4).unwrap());
        let (launched, line) = (store(&kernel, &mut bad, u32::MAX), line!());
        launched.unwrap();
        for _ in 0..3000 {
            store(&kernel, &mut good, 0).unwrap();
        }
        let error = gpu.sync().unwrap_err();
        assert_eq!(error.number("index"), Some(u32::MAX.into()));
        assert!(launched_here(&error, line), "{error}");
        assert_eq!(good.download().unwrap(), [3000, 0, 0, 0]);
    });
}

#[test]
fn poisoned_data_is_never_downloaded_until_it_is_replaced() {
    each_device(|gpu| {
        let kernel = gpu.kernel(STORE, "store").unwrap();
        let [mut earlier, mut bad, mut copy, mut late_copy] =
            [(); 4].map(|()| gpu.alloc(2).unwrap());
        store(&kernel, &mut earlier, 0).unwrap();
        store(&kernel, &mut bad, 2).unwrap();
        copy.copy_from(&bad).unwrap();
        let error = gpu.sync().unwrap_err();
        gpu.sync().unwrap();
        late_copy.copy_from(&bad).unwrap();
        store(&kernel, &mut late_copy, 0).unwrap();
        bad.write(0, &[9]).unwrap();

        assert_eq!(earlier.download().unwrap(), [1, 0]);
        for poisoned in [&bad, &bad, &copy, &late_copy] {
            assert_eq!(poisoned.download().unwrap_err(), error);
        }
        bad.write(0, &[1, 2]).unwrap();
        copy.fill(3).unwrap();
        late_copy.copy_from(&earlier).unwrap();
        assert_eq!(
            [bad, copy, late_copy].map(|buffer| buffer.download().unwrap()),
            [[1, 2], [3, 3], [1, 0]]
        );
    });
}

#[test]
fn a_second_fault_before_the_wait_poisons_its_buffer_too() {
    each_device(|gpu| {
        let kernel = gpu.kernel(STORE, "store").unwrap();
        let [mut first, mut second] = [(); 2].map(|()| gpu.alloc(2).unwrap());
        store(&kernel, &mut first, 5).unwrap();
        store(&kernel, &mut second, 6).unwrap();
        assert_eq!(gpu.sync().unwrap_err().number("index"), Some(5));
        assert_eq!(
            second.download().unwrap_err().kind(),
            ErrorKind::OutOfBounds
        );
    });
}

#[test]
fn one_threads_fault_does_not_fail_another_threads_download() {
    each_device(|gpu| {
        let kernel = gpu.kernel(STORE, "store").unwrap();
        store(&kernel, &mut gpu.alloc(1).unwrap(), 1).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| assert_eq!(allocation_loop(gpu, 2, None), Ok(1)));
        });
        assert_eq!(gpu.sync().unwrap_err().kind(), ErrorKind::OutOfBounds);
    });
}

#[test]
fn a_late_loss_is_blamed_on_the_launches_since_the_last_good_sync() {
    each_device(|gpu| {
        let kernel = gpu.kernel(STORE, "store").unwrap();
        let innocent = gpu
            .kernel(&STORE.replace("fn store", "fn innocent"), "innocent")
            .unwrap();
        let (mut data, other) = (gpu.alloc(1).unwrap(), gpu.alloc::<u8>(1).unwrap());
        store(&innocent, &mut data, 0).unwrap();
        gpu.sync().unwrap();

        gpu.inject(Faults::new().lose_device_at_launch(1));
        let (launched, line) = (store(&kernel, &mut data, 0), line!());
        launched.unwrap();
        let error = gpu.alloc::<u32>(1000).unwrap_err();
        assert_eq!(
            (error.kind(), error.text("kernel")),
            (ErrorKind::DeviceLost, Some("store"))
        );
        assert!(
            launched_here(&error, line) && !error.message().contains("innocent"),
            "{error}"
        );

        let later = [
            gpu.sync(),
            gpu.flush(),
            gpu.time(|| Ok(())).map(drop),
            gpu.upload(&[1u8]).map(drop),
            gpu.kernel(STORE, "store").map(drop),
            data.download().map(drop),
            data.fill(0),
            store(&kernel, &mut data, 0),
        ];
        assert!(
            later.iter().all(|outcome| *outcome == Err(error.clone())),
            "{later:?}"
        );
        drop((data, other));
        assert_eq!(gpu.memory().live, 0);
    });
}

#[test]
fn blocking_mode_makes_the_launch_return_its_own_fault() {
    each_device_with(
        |builder| builder.blocking(true),
        |gpu| {
            let kernel = gpu.kernel(STORE, "store").unwrap();
            let mut data = gpu.alloc(1).unwrap();
            assert_eq!(
                store(&kernel, &mut data, 1).unwrap_err().kind(),
                ErrorKind::OutOfBounds
            );
            gpu.inject(Faults::new().lose_device_at_launch(2));
            store(&kernel, &mut data, 0).unwrap();
            let (launched, line) = (store(&kernel, &mut data, 0), line!());
            let error = launched.unwrap_err();
            assert!(
                error.number("launches") == Some(1) && launched_here(&error, line),
                "{error}"
            );
        },
    );
}

#[test]
fn the_environment_chooses_the_device_and_blocking_mode() {
    let prepare = |child: &mut std::process::Command| {
        child
            .env("ISOGPU_DEVICE", "cpu")
            .env("ISOGPU_BLOCKING", "1");
        true
    };
    in_child_process(prepare, || {
        let gpu = Device::best().unwrap();
        assert_eq!((gpu.info().id, gpu.skipped()), (cpu(), &[][..]));
        let kernel = gpu.kernel(STORE, "store").unwrap();
        assert_eq!(
            store(&kernel, &mut gpu.alloc(1).unwrap(), 1)
                .unwrap_err()
                .kind(),
            ErrorKind::OutOfBounds
        );
    });
}

#[test]
fn a_device_failure_at_any_point_moves_the_job_to_the_next_device() {
    each_device_id(|id| {
        for inject in [
            Faults::fail_allocation,
            Faults::lose_device_at,
            Faults::lose_device_at_launch,
        ] {
            let fails_at = |n| {
                let builder = Device::builder()
                    .devices([id, cpu()])
                    .faults(inject(Faults::new(), n));
                let outcome = builder.run(|gpu| allocation_loop(gpu, 2, None)).unwrap();
                assert_eq!((outcome.value, outcome.device.memory().live), (1, 0));
                assert!(
                    outcome
                        .given_up
                        .iter()
                        .all(|why| why.device == id.to_string())
                );
                outcome.given_up.len() == 1
            };
            assert!((2..50).contains(&(1..50).take_while(|&n| fails_at(n)).count()));
        }
    });
}

#[test]
fn the_callers_own_mistake_is_not_retried() {
    each_device_id(|id| {
        let mut attempts = 0;
        let outcome = Device::builder().devices([id, cpu()]).run(|gpu| {
            attempts += 1;
            // Nothing here waits, so the fallback has to.
            store(&gpu.kernel(STORE, "store")?, &mut gpu.alloc(1)?, 1)
        });
        assert_eq!(
            (outcome.unwrap_err().kind(), attempts),
            (ErrorKind::OutOfBounds, 1)
        );
    });
}

#[test]
fn a_named_device_never_falls_back() {
    each_device_id(|id| {
        let builder = Device::builder()
            .device(id)
            .faults(Faults::new().lose_device_at_launch(1));
        let error = builder
            .run(|gpu| allocation_loop(gpu, 2, None))
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::DeviceLost);
    });
}

#[test]
fn a_real_cuda_fault_is_blamed_on_its_launch_and_the_job_finishes_elsewhere() {
    if std::env::var_os("ISOGPU_TEST_REAL_FAULT").is_none() {
        return common::skip(
            "it makes one bad store on CUDA, so it needs ISOGPU_TEST_REAL_FAULT=1",
        );
    }
    in_child_process(
        |_| true,
        || {
            let mut bad_line = 0;
            let outcome = Device::builder().run(|gpu| {
                if gpu.info().id.backend() == Backend::Cuda {
                    // SAFETY: none. The store lands 8 GiB past the only small buffer of this process.
                    let kernel =
                        unsafe { gpu.kernel_builder(&STORE.replace("+=", "=")).unchecked() }
                            .build()?;
                    let mut data = gpu.alloc(1)?;
                    let launched;
                    (launched, bad_line) = (store(&kernel, &mut data, u32::MAX / 2), line!());
                    launched.unwrap();
                    data.download()?;
                }
                allocation_loop(gpu, 4, None)
            });
            let outcome = outcome.unwrap();
            let error = &outcome.given_up[0].error;
            println!(
                "gave up on {}; finished on {}",
                outcome.given_up[0],
                outcome.device.info().id
            );
            assert!(
                error.kind() == ErrorKind::DeviceLost && launched_here(error, bad_line),
                "{error}"
            );
            assert_eq!(
                (outcome.value, outcome.device.info().id.backend()),
                (1, Backend::Vulkan)
            );
        },
    );
}
