//! Strict kernels, written for what the device's floats turn out to do.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use wgpu::BufferUsages;

use super::gpu::Gpu;
use super::pipeline::{Checks, Pipeline};
use crate::backend::lost;
use crate::error::{Error, Result};
use crate::shader::ir::Type;
use crate::shader::raise::{Hardware, Probe, Target};
use crate::shader::{Program, SlotKind};

const LABEL: &str = "isogpu float probe";

/// Each type is probed when a kernel first needs it.
#[derive(Default)]
pub(super) struct Floats {
    f32: OnceLock<Option<Hardware>>,
    f64: OnceLock<Option<Hardware>>,
}

impl Floats {
    /// The module that the device is to run for `program`.
    pub fn module(&self, gpu: &Arc<Gpu>, program: &Program) -> Result<naga::Module> {
        if !program.options.strict_float && program.lifted.is_none() {
            return Ok(program.module.clone());
        }
        let mut target = Target::least(program);
        if let Some(lifted) = &program.lifted {
            // It needs none of these, and takes what there is.
            let (about, has) = (gpu.device.adapter_info(), |it| {
                gpu.device.features().contains(it)
            });
            let has_f64 = has(wgpu::Features::SHADER_F64) && lifted.kernel.computes_with(Type::F64);
            target.f64 = has_f64.then(Hardware::default);
            target.has_atomic_f32 = has(wgpu::Features::SHADER_FLOAT32_ATOMIC);
            target.has_fences = about.backend != wgpu::Backend::Metal && about.driver != "llvmpipe";
            target.has_warps = has(wgpu::Features::SUBGROUP | wgpu::Features::SUBGROUP_BARRIER)
                && [about.subgroup_min_size, about.subgroup_max_size] == [32; 2];
        }
        target.f64 =
            (target.f64).filter(|_| gpu.device.features().contains(wgpu::Features::SHADER_INT64));
        for (hardware, found, ty) in [
            (&mut target.f32, &self.f32, Type::F32),
            (&mut target.f64, &self.f64, Type::F64),
        ] {
            if hardware.is_some() {
                *hardware = found.get().map_or_else(|| probe(gpu, ty), |&it| Ok(it))?;
                found.get_or_init(|| *hardware);
            }
        }
        Ok(program.raised(&target)?.module)
    }
}

fn probe(gpu: &Arc<Gpu>, ty: Type) -> Result<Option<Hardware>> {
    let probe = Probe::new(ty);
    let (input, slot) = (probe.input(), (SlotKind::Storage { writable: true }, 4));
    let pipeline = Pipeline::new(
        gpu,
        LABEL,
        probe.module()?,
        [slot].into_iter(),
        Checks::default(),
    )?;
    let buffer = |usage| gpu.buffer(LABEL, input.len() as u64, usage | BufferUsages::COPY_DST);
    let rows = buffer(BufferUsages::STORAGE | BufferUsages::COPY_SRC)?;
    let copy = buffer(BufferUsages::MAP_READ)?;
    let bind_group = pipeline.bind([rows.as_entire_buffer_binding()])?;

    let mapped = Arc::new(OnceLock::new());
    let refused = || Error::internal("the driver refused the probe of its floats");
    gpu.scoped(refused, |device| {
        gpu.queue.write_buffer(&rows, 0, &input);
        let mut encoder = device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&pipeline.pipeline);
        pass.set_bind_group(0, &bind_group, &[]);
        pass.dispatch_workgroups(probe.workgroups(), 1, 1);
        drop(pass);
        encoder.copy_buffer_to_buffer(&rows, 0, &copy, 0, input.len() as u64);
        gpu.queue.submit([encoder.finish()]);
        let mapped = mapped.clone();
        copy.map_async(wgpu::MapMode::Read, .., move |_| _ = mapped.set(()));
    })?;
    while !gpu.has_happened(|| mapped.get().is_some())? {
        std::thread::sleep(Duration::from_micros(100));
    }
    let output = copy
        .get_mapped_range(..)
        .map_err(|error| lost(error.to_string()))?;
    Ok(probe.judge(&output))
}
