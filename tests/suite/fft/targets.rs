//! Generated kernels, for the GPUs that are not here.

use std::process::Command;

use isogpu::{Device, DeviceBuilder, Kernel, Language, Profile};

use super::case::Case;
use super::cramped;
use crate::common::skip_without;
use crate::ptx::assembler_targets;

/// The kernels of each kind of step, in single precision.
fn sample(builder: DeviceBuilder) -> Vec<Kernel> {
    let builder = builder.device("cpu".parse().unwrap()).portable_ops(true);
    let gpu = builder.clone().open().unwrap();
    for len in [4096, 101, 106] {
        gpu.fft::<f32>(&[len]).plan().unwrap();
    }
    Case::new(&[12], 2).every_way::<f32>(&gpu);
    let small = cramped(1024, 1 << 20)(builder).open().unwrap();
    small.fft::<f32>(&[131]).plan().unwrap();
    [gpu.built_kernels(), small.built_kernels()].concat()
}

fn like(name: &str) -> DeviceBuilder {
    Device::builder().like(Profile::load(name).unwrap())
}

#[test]
fn kernels_translate_for_metal_and_dx12() {
    for kernel in sample(like("apple-m1")) {
        for (language, entry) in [
            (Language::Msl, "kernel void"),
            (Language::Hlsl, "[numthreads("),
        ] {
            let text = String::from_utf8(kernel.translate(language, 0).unwrap()).unwrap();
            assert!(text.contains(entry), "{text}");
        }
    }
}

#[test]
fn kernels_assemble_without_spills() {
    if assembler_targets().is_empty() {
        return skip_without("ptxas");
    }
    let double = like("jetson-nano")
        .device("cpu".parse().unwrap())
        .portable_ops(true)
        .open()
        .unwrap();
    double.fft::<f64>(&[1000]).plan().unwrap();
    let folder = tempfile::tempdir().unwrap();
    for kernel in [sample(like("jetson-nano")), double.built_kernels()].concat() {
        for &sm in assembler_targets() {
            std::fs::write(
                folder.path().join("fft.ptx"),
                kernel.translate(Language::Ptx, sm).unwrap(),
            )
            .unwrap();
            let output = (Command::new("ptxas").current_dir(folder.path()))
                .args(["--verbose", "--gpu-name", &format!("sm_{sm}"), "fft.ptx"])
                .output()
                .unwrap();
            let log = String::from_utf8_lossy(&output.stderr);
            assert!(
                output.status.success() && log.contains(" 0 bytes spill stores"),
                "{log}"
            );
        }
    }
}
