//! Transforms, against references of higher precision.

mod case;
#[cfg(feature = "cli")]
mod command;
mod known;
mod mistakes;
mod reference;
mod shapes;
mod targets;

use isogpu::{Backend, Device, DeviceBuilder, Feature, Profile};

use crate::common::{each_device, each_device_id, each_device_with, skip};

/// Runs `body` on each device, and on the CPU again with the GPU's kernels.
fn each_path(configure: impl Fn(DeviceBuilder) -> DeviceBuilder, mut body: impl FnMut(&Device)) {
    each_device_with(&configure, &mut body);
    on_the_executor(configure, body);
}

/// Runs the GPU's kernels on the CPU, with every index checked, if the CPU is under test.
fn on_the_executor(
    configure: impl Fn(DeviceBuilder) -> DeviceBuilder,
    mut body: impl FnMut(&Device),
) {
    each_device_id(|id| {
        if id.backend() == Backend::Cpu {
            let builder = Device::builder()
                .device(id)
                .portable_ops(true)
                .checked_ops(true);
            body(&configure(builder).open().unwrap());
        }
    });
}

/// A device with this little room, where short transforms are planned as the longest are elsewhere.
fn cramped(workgroup_bytes: u32, binding_bytes: u64) -> impl Fn(DeviceBuilder) -> DeviceBuilder {
    let mut info = Device::open("cpu").unwrap().info().clone();
    info.limits.workgroup_bytes = workgroup_bytes;
    info.limits.binding_bytes = binding_bytes;
    move |builder| builder.like(Profile::from(&info))
}

fn has_f64(gpu: &Device) -> bool {
    gpu.info().has(Feature::F64)
}

/// Whether a driver compiles each kernel, which takes a large part of a second.
fn compiles_slowly(gpu: &Device) -> bool {
    gpu.info().id.backend() != Backend::Cpu
}

/// Runs `body` on each real GPU. Anything else would take too long over it.
fn on_hardware(mut body: impl FnMut(&Device)) {
    let mut has_run = false;
    each_device(|gpu| {
        if gpu.info().is_hardware() {
            has_run = true;
            body(gpu);
        }
    });
    if !has_run {
        skip("this needs a real GPU");
    }
}
