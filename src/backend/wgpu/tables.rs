//! The buffer that holds a kernel's long constant tables.

use wgpu::util::{BufferInitDescriptor, DeviceExt};

use super::gpu::Gpu;
use crate::error::{Error, Result};
use crate::shader::move_tables_to_buffer;

/// Of a constant that stays in the kernel, with an array of more than `SHORT_TABLE` elements in it.
const MAX_CONSTANT_BYTES: u32 = 16 << 10;
const SHORT_TABLE: u32 = 2047;

/// A pipeline's bind group 1.
pub(super) struct Tables {
    pub layout: wgpu::BindGroupLayout,
    pub group: wgpu::BindGroup,
}

impl Tables {
    /// Takes the tables out of `module`, if it has any and its own `bindings` leave room for one more.
    pub fn take(
        gpu: &Gpu,
        module: &mut naga::Module,
        bindings: &[wgpu::BindGroupLayoutEntry],
    ) -> Result<Option<Self>> {
        let limits = gpu.device.limits();
        let is_storage = |it: &&wgpu::BindGroupLayoutEntry| matches!(it.ty, wgpu::BindingType::Buffer { ty, .. } if ty != wgpu::BufferBindingType::Uniform);
        let storage = bindings.iter().filter(is_storage).count() as u32;
        let has_room = storage < limits.max_storage_buffers_per_shader_stage
            && (bindings.len() as u32)
                < limits.max_buffers_and_acceleration_structures_per_shader_stage;
        let contents = has_room
            .then(|| move_tables_to_buffer(module, limits.max_storage_buffer_binding_size))
            .flatten();
        check_constants(module)?;
        let refused = || Error::internal("the driver refused a buffer");
        let made = contents.map(|it| gpu.scoped(refused, |device| Self::new(device, &it)));
        made.transpose()
    }

    fn new(device: &wgpu::Device, contents: &[u8]) -> Self {
        let label = Some("isogpu tables");
        let buffer = device.create_buffer_init(&BufferInitDescriptor {
            label,
            contents,
            usage: wgpu::BufferUsages::STORAGE,
        });
        let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
            label,
            entries: &[wgpu::BindGroupLayoutEntry {
                binding: 0,
                visibility: wgpu::ShaderStages::COMPUTE,
                ty: wgpu::BindingType::Buffer {
                    ty: wgpu::BufferBindingType::Storage { read_only: true },
                    has_dynamic_offset: false,
                    min_binding_size: None,
                },
                count: None,
            }],
        });
        let group = device.create_bind_group(&wgpu::BindGroupDescriptor {
            label,
            layout: &layout,
            entries: &[wgpu::BindGroupEntry {
                binding: 0,
                resource: buffer.as_entire_binding(),
            }],
        });
        Self { layout, group }
    }
}

/// Each thread gets a copy of what is left. NVIDIA's compiler fails on one of 64 KiB with a code that
/// wgpu takes for the loss of the device.
fn check_constants(module: &naga::Module) -> Result<()> {
    let entries = module.entry_points.iter().map(|it| &it.function);
    let functions = module.functions.iter().map(|it| it.1).chain(entries);
    for (_, expression) in functions.flat_map(|it| it.expressions.iter()) {
        let &naga::Expression::Constant(constant) = expression else {
            continue;
        };
        let ty = module.constants[constant].ty;
        let bytes = module.types[ty].inner.size(module.to_ctx());
        if bytes > MAX_CONSTANT_BYTES && is_long(module, ty) {
            let what =
                "a constant array that is copied whole, or has no storage binding left for it,";
            let (bytes, limit) = (bytes.into(), MAX_CONSTANT_BYTES.into());
            return Err(Error::over_limit(what, bytes, limit, "bytes"));
        }
    }
    Ok(())
}

fn is_long(module: &naga::Module, ty: naga::Handle<naga::Type>) -> bool {
    match module.types[ty].inner {
        naga::TypeInner::Array {
            base,
            size: naga::ArraySize::Constant(length),
            ..
        } => length.get() > SHORT_TABLE || is_long(module, base),
        naga::TypeInner::Struct { ref members, .. } => {
            members.iter().any(|it| is_long(module, it.ty))
        }
        _ => false,
    }
}
