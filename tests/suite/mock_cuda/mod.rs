//! The CUDA backend against a mock of an old driver. Each test runs in a child process that loads it.

mod cards;

use std::process::Command;

use isogpu::{Device, ErrorKind, Kernel, Result, Twin};

use crate::common::{self, in_child_process};
use crate::faults::{STORE, allocation_loop};
use crate::queue::lifetimes::log_of;
use crate::twins;

pub fn with_mock(mode: &str, body: impl FnOnce()) {
    let folder = tempfile::tempdir().unwrap();
    let build_mock = |child: &mut Command| {
        let source = folder.path().join("driver.rs");
        std::fs::write(&source, include_str!("driver.rs")).unwrap();
        let mut rustc = Command::new("rustc");
        rustc
            .args(["--edition=2024", "--crate-type=cdylib", "-o"])
            .arg(folder.path().join("libcuda.so.1"))
            .arg(source);
        if mode == "too-old" {
            rustc.args(["--cfg", "lacks_a_symbol"]);
        }
        let Ok(status) = rustc.status() else {
            common::skip_without("rustc");
            return false;
        };
        assert!(status.success());
        if mode == "beside-a-stub" {
            // The same driver, lacking a symbol, under the name that a toolkit's stub has.
            let mut rustc = Command::new("rustc");
            rustc.args([
                "--edition=2024",
                "--crate-type=cdylib",
                "--cfg=lacks_a_symbol",
                "-o",
            ]);
            let rustc = rustc.args(["libcuda.so", "driver.rs"]).current_dir(&folder);
            assert!(rustc.status().unwrap().success());
        }
        child
            .env("LD_LIBRARY_PATH", folder.path())
            .env("ISOGPU_NVRTC", folder.path().join("absent"))
            .env("MOCK_CUDA", mode);
        true
    };
    in_child_process(build_mock, body);
}

fn launch(gpu: &Device, kernel: &Kernel) -> Result<()> {
    let mut data = gpu.alloc::<u32>(1)?;
    kernel
        .call()
        .bind_mut("data", &mut data)
        .uniform("index", 0u32)
        .threads(1)
        .launch()
}

#[test]
fn a_driver_with_only_old_symbols_works() {
    with_mock("well", || {
        let gpu = Device::best().unwrap();
        assert_eq!(
            (&*gpu.info().name, &*gpu.info().driver),
            ("Mock Nano", "CUDA 10.2, sm_53")
        );
        let data: Vec<u32> = (0..9_000_000).collect();
        assert!(gpu.upload(&data).unwrap().download().unwrap() == data);
        allocation_loop(&gpu, 100, None).unwrap();

        // This driver captures no graphs.
        let mut buffer = gpu.alloc::<u32>(2).unwrap();
        gpu.record(|| buffer.fill(5)).unwrap().run().unwrap();
        assert_eq!(buffer.download().unwrap(), [5, 5]);

        // It says that 100 MiB are free, and gives up to 1 GiB.
        assert_eq!(gpu.alloc::<u8>(512 << 20).unwrap().len(), 512 << 20);
        assert_eq!(
            gpu.alloc::<u8>(2 << 30).unwrap_err().kind(),
            ErrorKind::OutOfMemory
        );

        assert_eq!(cudarc::driver::result::ctx::get_current(), Ok(None));

        let error = gpu
            .kernel(&STORE.replace("size(1)", "size(1024)"), "store")
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::LimitExceeded);
        assert!(
            error.message().contains("1024 threads with 40 registers"),
            "{error}"
        );
        assert_eq!(error.number("fits"), Some(800));
    });
}

fn a_late_fault_is_blamed_on_the_launches(detail: &str) {
    let gpu = Device::best().unwrap();
    let error = allocation_loop(&gpu, 4, None).unwrap_err();
    assert_eq!(
        (error.kind(), error.detail()),
        (ErrorKind::DeviceLost, Some(detail))
    );
    assert_eq!(
        (error.text("kernel"), error.number("launches")),
        (Some("store"), Some(3))
    );
    assert_eq!(gpu.alloc::<u8>(1).unwrap_err(), error);

    let outcome = Device::builder()
        .run(|gpu| allocation_loop(gpu, 4, None))
        .unwrap();
    assert_eq!(outcome.device.skipped()[0].error.detail(), Some(detail));
}

#[test]
fn a_sticky_719_is_not_blamed_on_the_allocation_that_meets_it() {
    with_mock("faults", || {
        a_late_fault_is_blamed_on_the_launches("CUDA error 719, CUDA_ERROR_LAUNCH_FAILED")
    });
}

#[test]
fn a_sticky_code_that_we_do_not_know_is_a_loss() {
    with_mock("faults-strangely", || {
        a_late_fault_is_blamed_on_the_launches("CUDA error 31337")
    });
}

#[test]
fn a_passing_code_that_we_do_not_know_fails_only_its_own_call() {
    with_mock("refuses-a-launch", || {
        let gpu = Device::best().unwrap();
        let kernel = gpu.kernel(STORE, "store").unwrap();
        let error = launch(&gpu, &kernel).unwrap_err();
        assert_eq!(
            (error.kind(), error.detail()),
            (ErrorKind::Internal, Some("CUDA error 31337"))
        );
        launch(&gpu, &kernel).unwrap();
        gpu.sync().unwrap();
    });
}

#[test]
fn a_rejected_kernel_moves_the_job_to_the_next_device() {
    with_mock("rejects-ptx", || {
        let outcome = Device::builder()
            .run(|gpu| allocation_loop(gpu, 4, None))
            .unwrap();
        assert_eq!(outcome.value, 1);
        let [given_up] = &outcome.given_up[..] else {
            panic!("{:?}", outcome.given_up)
        };
        assert_eq!(
            (&*given_up.device, given_up.error.kind()),
            ("cuda:0", ErrorKind::KernelRejected)
        );
    });
}

fn cuda_is_skipped_because(reason: &str) {
    let gpu = Device::best().unwrap();
    let why = gpu.skipped()[0].to_string();
    assert!(why.starts_with("cuda: ") && why.contains(reason), "{why}");
    assert_eq!(
        Device::open("cuda").unwrap_err().kind(),
        ErrorKind::NoDevice
    );
}

#[test]
fn a_driver_that_lacks_a_symbol_is_skipped() {
    with_mock("too-old", || {
        cuda_is_skipped_because("lacks cuGraphExecDestroy")
    });
}

#[test]
fn a_driver_that_does_not_start_is_skipped() {
    with_mock("no-gpu", || {
        cuda_is_skipped_because("did not start (CUDA error 100)")
    });
}

#[test]
fn a_twin_whose_parameters_do_not_match_is_refused_before_the_driver_sees_it() {
    with_mock("well", || {
        let gpu = Device::open("cuda").unwrap();
        let run = |twin| twins::run(&gpu, twin);
        let with_parameters = |list| Twin::ptx(twins::PTX.replace(".param .u32 factor", list));
        run(with_parameters(".param .u32 factor")).unwrap();
        run(with_parameters(
            ".param .u32 length, .param .align 4 .b8 factor[4]",
        ))
        .unwrap();
        for list in [
            "",
            ".param .u64 factor",
            ".param .u64 length, .param .u32 factor",
        ] {
            let error = run(with_parameters(list)).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidKernel);
            let expected = "a pointer to `data`, the 32-bit length of `data`, `factor` by value";
            assert!(error.message().contains(expected), "{error}");
        }
        let error = run(Twin::ptx(twins::PTX).entry("sum")).unwrap_err();
        assert!(error.message().contains("its kernels are `add`"), "{error}");
    });
}

#[test]
fn a_twin_in_cuda_c_says_that_it_needs_nvrtc() {
    with_mock("well", || {
        let error =
            twins::run(&Device::open("cuda").unwrap(), Twin::cuda_c(twins::CUDA_C)).unwrap_err();
        assert_eq!(
            (error.kind(), error.text("feature")),
            (ErrorKind::MissingFeature, Some("nvrtc"))
        );
        assert!(error.message().contains("ISOGPU_NVRTC"), "{error}");
    });
}

#[cfg(feature = "cli")]
#[test]
fn a_command_says_that_it_fell_back_unless_its_device_was_named() {
    with_mock("rejects-ptx", || {
        let folder = crate::run_command::Folder::with_kernel(STORE);
        let line = "run k.wgsl --threads 1 --set index=0 --out data=out.npy";
        let named = folder.json(&format!("{line} --device cuda"));
        assert_eq!(
            (named.status, named.json["error"]["kind"].as_str()),
            (1, Some("kernel-rejected"))
        );

        let outcome = folder.json(line).succeeds();
        let going_on = format!("going on with {}", outcome.json["device"].as_str().unwrap());
        let remarks = outcome.remarks;
        assert!(
            remarks.contains("cuda:0 failed") && remarks.contains(&going_on),
            "{remarks}"
        );
        assert_ne!(folder.load::<u32>("out.npy").1, [0]);
    });
}

/// The names of the WGSL kernels that a long sort builds.
fn translated_for_a_sort() -> String {
    let gpu = Device::open("cuda").unwrap();
    gpu.sort(&mut gpu.alloc::<u32>(100_000).unwrap()).unwrap();
    format!("{:?}", gpu.built_kernels())
}

#[test]
fn an_old_driver_takes_the_sorts_tuned_ptx() {
    with_mock("well", || assert_eq!(translated_for_a_sort(), "[]"));
}

#[test]
fn a_driver_that_refuses_the_tuned_ptx_gets_the_translated_wgsl() {
    with_mock("rejects-tuned-ptx", || {
        let log = log_of(|| assert!(translated_for_a_sort().contains("sort/sweep")));
        assert!(log.contains("refused tuned PTX"), "{log}");
    });
}
