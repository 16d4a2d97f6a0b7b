//! CUDA C, compiled and run on every device.

mod bad_ptx;
mod launches;

use isogpu::CudaCompiler;

use crate::common::skip_without;

/// The PTX, unless there is no compiler.
fn compile(compiler: CudaCompiler, source: &str) -> Option<String> {
    match compiler.compile("k.cu", source) {
        Err(error) if error.text("feature") == Some("nvrtc") => skip_without("NVRTC"),
        compiled => return Some(compiled.unwrap()),
    }
    None
}

#[cfg(feature = "cli")]
mod command {
    use std::path::Path;
    use std::process::Command;

    use crate::common::{
        affords_long_strict_kernels, device_ids, each_device, run_with_numpy, skip_without,
    };

    fn has_compiler() -> bool {
        super::compile(isogpu::CudaCompiler::new(), "").is_some()
    }

    fn has(program: impl AsRef<std::ffi::OsStr>) -> bool {
        let is_there = Command::new(&program).arg("--version").output().is_ok();
        if !is_there {
            skip_without(&program.as_ref().to_string_lossy());
        }
        is_there
    }

    fn devices() -> Vec<String> {
        device_ids().iter().map(ToString::to_string).collect()
    }

    /// Runs the function of this name in `command.py`.
    fn script(name: &str) {
        if has_compiler() {
            run_with_numpy(include_str!("command.py"), &[&devices().join(","), name]);
        }
    }

    macro_rules! scripted {
        ($($name:ident),*) => {$(
            #[test]
            fn $name() {
                script(stringify!($name));
            }
        )*};
    }
    scripted!(
        parameters,
        structs_and_variables,
        compiler_options,
        faults,
        atomics_beside_plain_accesses,
        unknown_kernels,
        cases,
        confinement
    );

    #[test]
    fn host_code() {
        if has(std::env::var_os("ISOGPU_NVCC").unwrap_or("nvcc".into())) {
            script("host_code");
        }
    }

    /// Runs `agree.py`. Its host compiler has to have `ucontext.h` and `_Float16`.
    fn agree(arguments: &[&str]) {
        if !cfg!(all(target_os = "linux", target_arch = "x86_64")) {
            return crate::common::skip("the expected values need g++ on x86-64 Linux");
        }
        if !has_compiler() || !has("c++") {
            return;
        }
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/suite/cuda");
        let program = "import sys; sys.dont_write_bytecode = True; sys.path.insert(0, sys.argv.pop(2)); \
            import agree; agree.main()";
        let mut devices = Vec::new();
        each_device(|gpu| {
            let option = if affords_long_strict_kernels(gpu) {
                "device"
            } else {
                "slow"
            };
            devices.push(format!("--{option}={}", gpu.info().id));
        });
        let mut all = vec![
            script.to_str().unwrap(),
            ".",
            "--allow-native",
            "--deadline=600",
        ];
        all.extend(
            devices
                .iter()
                .map(String::as_str)
                .chain(arguments.iter().copied()),
        );
        run_with_numpy(program, &all);
    }

    #[test]
    fn kernels_agree_with_the_host_compiler() {
        agree(&[]);
    }

    #[test]
    fn random_kernels_agree_with_the_host_compiler() {
        let seeds = std::env::var("ISOGPU_TEST_SEEDS").unwrap_or("0..5".to_owned());
        agree(&["--seeds", &seeds]);
    }
}
