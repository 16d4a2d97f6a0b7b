//! A kernel as a compute pipeline, with one bind group.

use std::borrow::Cow;

use super::gpu::Gpu;
use crate::error::{Error, ErrorKind, Result};
use crate::shader::SlotKind;

/// How one argument reaches the pipeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Route {
    Storage,
    /// In the batch's arena, at an offset that each dispatch gives.
    DynamicUniform,
    /// In the arena, at an offset that the bind group holds: there are only a few dynamic ones.
    Uniform,
    Immediate,
}

pub(super) struct Pipeline {
    pub pipeline: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
    pub routes: Vec<Route>,
    pub workgroup_threads: u64,
}

impl Pipeline {
    /// `slots` gives each argument's kind and size.
    pub fn new(
        gpu: &Gpu,
        mut module: naga::Module,
        slots: impl Iterator<Item = (SlotKind, u32)>,
        zero_workgroup_memory: bool,
    ) -> Result<Self> {
        if gpu.device.adapter_info().driver == "llvmpipe" {
            crate::shader::round_by_floor_and_ceil(&mut module);
        }
        let mut dynamic_left = gpu
            .device
            .limits()
            .max_dynamic_uniform_buffers_per_pipeline_layout;
        let (mut routes, mut entries, mut immediate_size) = (Vec::new(), Vec::new(), 0);
        for (binding, (kind, bytes)) in (0..).zip(slots) {
            let (route, ty) = match kind {
                SlotKind::Immediate => {
                    immediate_size = bytes.next_multiple_of(4);
                    routes.push(Route::Immediate);
                    continue;
                }
                SlotKind::Storage { writable } => (
                    Route::Storage,
                    wgpu::BufferBindingType::Storage {
                        read_only: !writable,
                    },
                ),
                SlotKind::Uniform if dynamic_left == 0 => {
                    (Route::Uniform, wgpu::BufferBindingType::Uniform)
                }
                SlotKind::Uniform => {
                    dynamic_left -= 1;
                    (Route::DynamicUniform, wgpu::BufferBindingType::Uniform)
                }
            };
            routes.push(route);
            entries.push(wgpu::BindGroupLayoutEntry {
                binding,
                visibility: wgpu::ShaderStages::COMPUTE,
                ty: wgpu::BindingType::Buffer {
                    ty,
                    has_dynamic_offset: route == Route::DynamicUniform,
                    min_binding_size: None,
                },
                count: None,
            });
        }

        let workgroup_size = module
            .entry_points
            .iter()
            .flat_map(|entry| entry.workgroup_size);
        let workgroup_threads = workgroup_size.map(u64::from).product();
        let rejected = || Error::new(ErrorKind::KernelRejected, "the driver rejected the kernel");
        gpu.scoped(rejected, |device| {
            let source = wgpu::ShaderModuleDescriptor {
                label: None,
                source: wgpu::ShaderSource::Naga(Cow::Owned(module)),
            };
            let checks = wgpu::ShaderRuntimeChecks {
                int_div_checks: true,
                ..wgpu::ShaderRuntimeChecks::unchecked()
            };
            // SAFETY: the bounds pass has guarded every index, unless the kernel is one of our own or its
            // author has promised, in an `unsafe` call, that it needs no guard. Loops are left unbounded
            // only where the compiler does not assume that they end.
            let module = unsafe {
                let force_loop_bounding =
                    gpu.device.adapter_info().backend != wgpu::Backend::Vulkan;
                device.create_shader_module_trusted(
                    source,
                    wgpu::ShaderRuntimeChecks {
                        force_loop_bounding,
                        ..checks
                    },
                )
            };
            let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
                label: None,
                entries: &entries,
            });
            let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: None,
                layout: Some(
                    &device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                        label: None,
                        bind_group_layouts: &[Some(&layout)],
                        immediate_size,
                    }),
                ),
                module: &module,
                entry_point: None,
                compilation_options: wgpu::PipelineCompilationOptions {
                    constants: &[],
                    zero_initialize_workgroup_memory: zero_workgroup_memory,
                },
                cache: None,
            });
            Self {
                pipeline,
                layout,
                routes,
                workgroup_threads,
            }
        })
    }

    /// One of the backend's own kernels, which write a single buffer.
    pub fn internal(gpu: &Gpu, source: &str) -> Result<Self> {
        let module = naga::front::wgsl::parse_str(source)
            .map_err(|error| Error::internal(error.to_string()))?;
        Self::new(
            gpu,
            module,
            [(SlotKind::Storage { writable: true }, 4)].into_iter(),
            false,
        )
    }

    pub fn bind(&self, gpu: &Gpu, entries: &[wgpu::BindGroupEntry<'_>]) -> wgpu::BindGroup {
        gpu.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &self.layout,
            entries,
        })
    }
}
