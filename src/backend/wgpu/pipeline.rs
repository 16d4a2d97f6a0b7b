//! A kernel as a compute pipeline. Its arguments are bind group 0.

use std::borrow::Cow;
use std::sync::Arc;

use super::bind_groups::ResourceId;
use super::gpu::Gpu;
use super::pace::Cost;
use super::tables::Tables;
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

/// What wgpu is to add to a kernel.
#[derive(Clone, Copy, Default)]
pub(super) struct Checks {
    pub zero_workgroup_memory: bool,
    pub clamp_indices: bool,
    /// Whether to count each loop's rounds, where the compiler assumes that loops end.
    pub bound_loops: bool,
}

pub(super) struct Pipeline {
    pub pipeline: wgpu::ComputePipeline,
    layout: wgpu::BindGroupLayout,
    pub tables: Option<Tables>,
    pub id: ResourceId,
    pub routes: Vec<Route>,
    pub workgroup_threads: u64,
    pub cost: Arc<Cost>,
    gpu: Arc<Gpu>,
}

impl Pipeline {
    /// `slots` gives each argument's kind and size.
    pub fn new(
        gpu: &Arc<Gpu>,
        label: &str,
        mut module: naga::Module,
        slots: impl Iterator<Item = (SlotKind, u32)>,
        added: Checks,
    ) -> Result<Self> {
        if gpu.device.adapter_info().driver == "llvmpipe" {
            crate::shader::round_by_floor_and_ceil(&mut module);
        }
        if let Some(compiler) = gpu.compiler {
            crate::shader::rewrite_for_hlsl(&mut module, compiler);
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

        let tables = Tables::take(gpu, &mut module, &entries)?;
        let workgroup_size = module
            .entry_points
            .iter()
            .flat_map(|entry| entry.workgroup_size);
        let workgroup_threads = workgroup_size.map(u64::from).product();
        let rejected = || Error::new(ErrorKind::KernelRejected, "the driver rejected the kernel");
        gpu.scoped(rejected, |device| {
            let source = wgpu::ShaderModuleDescriptor {
                label: Some(label),
                source: wgpu::ShaderSource::Naga(Cow::Owned(module)),
            };
            let checks = wgpu::ShaderRuntimeChecks {
                int_div_checks: true,
                bounds_checks: added.clamp_indices,
                ..wgpu::ShaderRuntimeChecks::unchecked()
            };
            // SAFETY: the bounds pass has guarded every index, unless the kernel is one of our own or its
            // author has promised, in an `unsafe` call, that it needs no guard. Loops are left unbounded
            // only where they are known to end, or the compiler does not assume it.
            let module = unsafe {
                let force_loop_bounding =
                    added.bound_loops && gpu.device.adapter_info().backend != wgpu::Backend::Vulkan;
                device.create_shader_module_trusted(
                    source,
                    wgpu::ShaderRuntimeChecks {
                        force_loop_bounding,
                        ..checks
                    },
                )
            };
            let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
                label: Some(label),
                entries: &entries,
            });
            let layouts = [&layout]
                .into_iter()
                .chain(tables.iter().map(|it| &it.layout));
            let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: Some(label),
                layout: Some(
                    &device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                        label: Some(label),
                        bind_group_layouts: &layouts.map(Some).collect::<Vec<_>>(),
                        immediate_size,
                    }),
                ),
                module: &module,
                entry_point: None,
                compilation_options: wgpu::PipelineCompilationOptions {
                    constants: &[],
                    zero_initialize_workgroup_memory: added.zero_workgroup_memory,
                },
                cache: None,
            });
            Self {
                pipeline,
                layout,
                tables,
                id: ResourceId::new(),
                routes,
                workgroup_threads,
                cost: Arc::default(),
                gpu: Arc::clone(gpu),
            }
        })
    }

    /// One of the backend's own kernels.
    pub fn internal(
        gpu: &Arc<Gpu>,
        label: &str,
        source: &str,
        slots: &[(SlotKind, u32)],
    ) -> Result<Self> {
        let module = naga::front::wgsl::parse_str(source)
            .map_err(|error| Error::internal(error.to_string()))?;
        Self::new(gpu, label, module, slots.iter().copied(), Checks::default())
    }

    /// `ranges` has one for each argument but the immediate.
    pub fn bind<'a>(
        &self,
        ranges: impl IntoIterator<Item = wgpu::BufferBinding<'a>>,
    ) -> Result<wgpu::BindGroup> {
        let bindings = (0..)
            .zip(&self.routes)
            .filter(|(_, route)| **route != Route::Immediate);
        let entries = bindings
            .zip(ranges)
            .map(|((binding, _), range)| wgpu::BindGroupEntry {
                binding,
                resource: wgpu::BindingResource::Buffer(range),
            });
        let descriptor = wgpu::BindGroupDescriptor {
            label: None,
            layout: &self.layout,
            entries: &entries.collect::<Vec<_>>(),
        };
        let refused = || Error::invalid_argument("wgpu refused to bind a buffer");
        self.gpu
            .scoped(refused, |device| device.create_bind_group(&descriptor))
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        self.gpu.bind_groups.forget(self.id);
    }
}
