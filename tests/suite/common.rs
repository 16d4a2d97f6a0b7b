//! Runs one test body on every device.
//!
//! `ISOGPU_TEST_DEVICES=cuda,cpu` narrows the devices. With `ISOGPU_REQUIRE_TOOLS=1`, a missing
//! Vulkan driver or tool fails the test that would otherwise be skipped.

use std::fmt::Display;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::OnceLock;

use isogpu::{Backend, Device, DeviceBuilder, DeviceId};

/// Prints even when the test passes, which `eprintln!` would not.
pub fn announce(text: impl Display) {
    let _ = std::io::stderr().write_all(format!("{text}\n").as_bytes());
}

fn test_name() -> String {
    std::thread::current().name().unwrap_or("a test").to_owned()
}

/// Says that this test, or a part of it, did not run.
pub fn skip(reason: impl Display) {
    announce(format_args!("SKIPPED in {}: {reason}", test_name()));
}

/// As [`skip`], for something that CI installs.
pub fn skip_without(tool: &str) {
    let is_required = std::env::var_os("ISOGPU_REQUIRE_TOOLS").is_some_and(|value| value == "1");
    assert!(
        !is_required,
        "{tool} is missing, and ISOGPU_REQUIRE_TOOLS is set"
    );
    skip(format_args!("{tool} is missing"));
}

/// Whether to build a long strict kernel on `gpu`. A software driver takes many seconds over each.
pub fn affords_long_strict_kernels(gpu: &Device) -> bool {
    let is_slow = gpu.info().kind == isogpu::DeviceKind::Software;
    let affords = !is_slow || std::env::var_os("ISOGPU_TEST_EXHAUSTIVE").is_some();
    if !affords {
        skip("long strict kernels on a software driver need ISOGPU_TEST_EXHAUSTIVE=1");
    }
    affords
}

/// The devices under test.
pub fn device_ids() -> &'static [DeviceId] {
    static IDS: OnceLock<Vec<DeviceId>> = OnceLock::new();
    IDS.get_or_init(|| {
        let mut devices = Device::list().devices;
        if let Ok(names) = std::env::var("ISOGPU_TEST_DEVICES") {
            let named = |name: &str| {
                let id: DeviceId = name.parse().unwrap();
                let found = devices.iter().find(|info| info.id == id);
                found
                    .unwrap_or_else(|| panic!("{id} is not on this machine"))
                    .clone()
            };
            devices = names.split(',').map(named).collect();
        } else if devices.iter().all(|info| info.id.backend() == Backend::Cpu) {
            skip_without("a GPU, or a software driver such as lavapipe,");
        }
        for info in &devices {
            announce(format_args!(
                "testing on {}: {} ({})",
                info.id, info.name, info.driver
            ));
        }
        devices.iter().map(|info| info.id).collect()
    })
}

/// Runs `body` with each device's id, and names the device if it fails.
pub fn each_device_id(mut body: impl FnMut(DeviceId)) {
    for &id in device_ids() {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| body(id))) {
            eprintln!("^ on {id}");
            resume_unwind(panic);
        }
    }
}

/// Runs `body` on a fresh handle to each device. Each kernel that it builds for the CPU, which has every
/// feature, must also be valid as SPIR-V.
pub fn each_device(body: impl FnMut(&Device)) {
    each_device_with(|builder| builder, body);
}

/// As [`each_device`], with other settings.
pub fn each_device_with(
    configure: impl Fn(DeviceBuilder) -> DeviceBuilder,
    mut body: impl FnMut(&Device),
) {
    each_device_id(|id| {
        let builder = configure(Device::builder().device(id).blocking(false));
        let gpu = builder.open().unwrap();
        // Some tests hand all that `body` has built to another compiler.
        gpu.keep_kernels();
        body(&gpu);
        if id.backend() == Backend::Cpu {
            crate::portability::validate_spirv(&gpu.built_kernels());
        }
    });
}

/// The profiles, less those that would give the built-in operations the kernels of an earlier one.
pub fn distinct_profiles() -> impl Iterator<Item = &'static str> {
    let repeats = ["jetson-orin-nano", "gtx-1070", "rtx-3080", "rtx-5090"];
    let names = isogpu::Profile::NAMES.iter().copied();
    names.filter(move |name| !repeats.contains(name))
}

/// The `isogpu` command. `ISOGPU_BIN` finds it where the tests were built on another machine.
#[cfg(feature = "cli")]
pub fn isogpu() -> std::process::Command {
    let path =
        std::env::var_os("ISOGPU_BIN").unwrap_or_else(|| env!("CARGO_BIN_EXE_isogpu").into());
    let mut command = std::process::Command::new(path);
    command
        .env_remove("ISOGPU_DEVICE")
        .env_remove("ISOGPU_BLOCKING");
    command
}

/// Runs a Python script in an empty folder. Its arguments are the `isogpu` command, then `arguments`.
#[cfg(feature = "cli")]
pub fn run_with_numpy(script: &str, arguments: &[&str]) {
    let python = || std::process::Command::new("python3");
    let has_numpy = python().args(["-c", "import numpy"]).output();
    if !has_numpy.is_ok_and(|output| output.status.success()) {
        return skip_without("NumPy");
    }
    let folder = tempfile::tempdir().unwrap();
    let output = (python().current_dir(folder.path()))
        .args(["-c", script])
        .arg(isogpu().get_program())
        .args(arguments)
        .output()
        .unwrap();
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{complaint}");
}

/// Runs `body` in a copy of this test in a process of its own, where any panic aborts, as it would in a
/// program built with `panic = "abort"`. `prepare` sets the child up, and returns false to skip it.
pub fn in_child_process(
    prepare: impl FnOnce(&mut std::process::Command) -> bool,
    body: impl FnOnce(),
) {
    const MARK: &str = "ISOGPU_TEST_CHILD";
    if std::env::var_os(MARK).is_some() {
        std::panic::set_hook(Box::new(|panic| {
            announce(panic);
            std::process::abort();
        }));
        return body();
    }
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    child
        .args(["--exact", &test_name(), "--nocapture"])
        .env(MARK, "1");
    child
        .env_remove("ISOGPU_DEVICE")
        .env_remove("ISOGPU_BLOCKING");
    if prepare(&mut child) {
        let output = child.output().unwrap();
        let text =
            String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success() && text.contains("1 passed"),
            "{}\n{text}",
            output.status
        );
        print!("{text}");
    }
}
