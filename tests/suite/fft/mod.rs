//! Transforms, against references of higher precision.

mod case;
mod reference;
mod shapes;

use isogpu::{Backend, Device, DeviceBuilder, Feature, Profile};

use crate::common::{each_device_id, each_device_with};

/// Runs `body` on each device, and on the CPU again with the GPU's kernels. Every index is checked.
fn each_path(configure: impl Fn(DeviceBuilder) -> DeviceBuilder, mut body: impl FnMut(&Device)) {
    each_device_with(|builder| configure(builder.checked_ops(true)), &mut body);
    on_the_executor(configure, body);
}

/// Runs the GPU's kernels on the CPU, if the CPU is under test.
fn on_the_executor(
    configure: impl Fn(DeviceBuilder) -> DeviceBuilder,
    mut body: impl FnMut(&Device),
) {
    each_device_id(|id| {
        if id.backend() == Backend::Cpu && std::env::var_os("NOEXEC").is_none() {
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
