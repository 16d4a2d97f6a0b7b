//! Runs the scripts that compare arrays with NumPy's.

use std::ops::Range;
use std::process::Command;

use isogpu::{Backend, Device, DeviceBuilder, Profile};

use super::server::serve;
use super::{affords_many_kernels, is_exhaustive, takes_a_sample};
use crate::common::{each_device_id, each_device_with, skip, skip_without};
use crate::random_kernels::seeds;
use crate::sort::limits::cramped;

fn run(gpu: &Device, script: &str, arguments: &[&str]) {
    let has_numpy = Command::new("python3")
        .args(["-c", "from numpy import unique_all"])
        .output();
    if !has_numpy.is_ok_and(|output| output.status.success()) {
        return skip_without("NumPy 2");
    }
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("twins.py"), include_str!("twins.py")).unwrap();
    std::fs::write(folder.path().join("script.py"), script).unwrap();
    let mut python = Command::new("python3");
    serve(
        gpu,
        python.current_dir(&folder).arg("script.py").args(arguments),
    );
}

fn checked(builder: DeviceBuilder) -> DeviceBuilder {
    builder.checked_ops(true)
}

/// As `each_device_with`, without the time that it takes to validate hundreds of kernels.
fn each(configure: impl Fn(DeviceBuilder) -> DeviceBuilder, body: impl Fn(&Device)) {
    match is_exhaustive() {
        true => each_device_with(configure, body),
        false => {
            each_device_id(|id| body(&configure(Device::builder().device(id)).open().unwrap()))
        }
    }
}

/// `names` may also be `all`.
fn functions_on(gpu: &Device, types: &str, names: &str) {
    let is_exact = matches!(gpu.info().id.backend(), Backend::Cpu | Backend::Cuda);
    let smallest = match is_exact || gpu.has_strict_float() {
        true => "subnormals",
        false => "normal",
    };
    run(gpu, include_str!("functions.py"), &[types, smallest, names]);
}

fn functions(types: &str) {
    each(
        |it| it,
        |gpu| {
            if affords_many_kernels(gpu) {
                functions_on(gpu, types, "all");
            }
        },
    );
}

/// Those that a driver's algebra would spoil, and those that are made of pairs of words.
#[test]
fn a_sample_of_the_functions() {
    each(
        |it| it,
        |gpu| {
            functions_on(
                gpu,
                "float32",
                "divide,sqrt,exp,log,sin,pow,not_equal,less,maximum,round",
            );
            functions_on(gpu, "int64", "multiply,floor_divide");
        },
    );
}

#[test]
fn functions_of_narrow_integers() {
    functions("bool,int8,uint8,int16,uint16");
}

#[test]
fn functions_of_wide_integers() {
    functions("int32,uint32,int64,uint64");
}

#[test]
fn functions_of_f16() {
    functions("float16");
}

#[test]
fn functions_of_f32() {
    functions("float32");
}

#[test]
fn functions_of_f64() {
    functions("float64");
}

#[test]
fn functions_of_c64() {
    functions("complex64");
}

#[test]
fn functions_of_c128() {
    functions("complex128");
}

#[test]
fn strict_functions_keep_subnormals() {
    each(
        |it| it,
        |gpu| match is_exhaustive() {
            true => functions_on(&gpu.with_strict_float(true), "float32", "all"),
            false => skip("it needs ISOGPU_TEST_EXHAUSTIVE=1"),
        },
    );
}

fn operations(gpu: &Device, part: &str) {
    if affords_many_kernels(gpu) {
        run(gpu, include_str!("operations.py"), &[part]);
    }
}

macro_rules! operations {
    ($($part:ident)*) => {$(
        #[test]
        fn $part() {
            each(checked, |gpu| operations(gpu, stringify!($part)));
        }
    )*};
}
operations!(promotion creation statistics order transforms products);

#[test]
fn operations_over_the_binding_limit() {
    each(|it| cramped(checked(it)), |gpu| operations(gpu, "all"));
}

fn programs(gpu: &Device, usual: Range<u64>, elements: u64) {
    let seeds = seeds(match takes_a_sample(gpu) {
        true => usual.start..usual.start + 1,
        false => usual,
    });
    let arguments = [seeds.start, seeds.end, elements].map(|it| it.to_string());
    run(
        gpu,
        include_str!("programs.py"),
        &arguments.each_ref().map(String::as_str),
    );
}

#[test]
fn random_programs() {
    each(checked, |gpu| programs(gpu, 0..30, 300));
}

#[test]
fn random_programs_on_large_arrays() {
    each(|it| it, |gpu| programs(gpu, 30..32, 100_000));
}

#[test]
fn random_programs_over_the_binding_limit() {
    each(
        |it| cramped(checked(it)),
        |gpu| programs(gpu, 40..43, 30_000),
    );
}

#[test]
fn random_programs_under_every_profile() {
    for (seed, name) in (50..).zip(Profile::NAMES) {
        let like = |builder| checked(builder).like(Profile::load(name).unwrap());
        each(like, |gpu| programs(gpu, seed..seed + 1, 2000));
    }
}

/// Strict mode plans as for a GPU, so the sanitiser sees those kernels too.
#[test]
fn random_programs_have_no_races() {
    let cpu = Device::builder().device("cpu".parse().unwrap());
    let cpu = checked(cpu).sanitize(true).open().unwrap();
    programs(&cpu, 60..63, 5000);
    programs(&cpu.with_strict_float(true), 63..69, 5000);
    run(
        &cpu.with_strict_float(true),
        include_str!("operations.py"),
        &["products"],
    );
}
