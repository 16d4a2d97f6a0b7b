//! Does single steps on a device.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use num_complex::Complex;
use rustc_hash::FxHashMap;

use super::format::Fault;
use super::plan::{BufferId, FftOp, LaunchOp, Op, Plan};
use crate::device::{Buffer, Device, Faults, Kernel, UntouchedKernel};
use crate::error::{Error, Result};
use crate::io::{Array, DType};
use crate::ops::fft::Real;
use crate::ops::sort::Number;

/// A case's buffers on one device.
pub(super) struct Executor<'a> {
    plan: &'a Plan,
    gpu: &'a Device,
    buffers: Vec<Option<Buffer<u8>>>,
    /// By node.
    kernels: FxHashMap<usize, Kernel>,
    untouched: FxHashMap<usize, UntouchedKernel>,
}

impl<'a> Executor<'a> {
    pub fn new(plan: &'a Plan, gpu: &'a Device) -> Self {
        Self {
            plan,
            gpu,
            buffers: plan.buffers.iter().map(|_| None).collect(),
            kernels: FxHashMap::default(),
            untouched: FxHashMap::default(),
        }
    }

    pub fn step(&mut self, node: usize) -> Result<()> {
        let op = &self.plan.nodes[node].op;
        (op.used().into_iter()).try_for_each(|buffer| self.provide(buffer))?;
        match op {
            Op::Allocate(buffer) => {
                self.free(*buffer);
                self.provide(*buffer)
            }
            Op::Free(buffer) => {
                self.free(*buffer);
                Ok(())
            }
            Op::Copy { from, into } => self.view::<u8>(*into)?.copy_from(&self.view(*from)?),
            Op::Launch(launch) => self.launch(node, launch),
            &Op::Sort {
                keys,
                values,
                descending,
            } => {
                let sort = match self.dtype(keys) {
                    DType::U32 => Self::sort::<u32>,
                    DType::I32 => Self::sort::<i32>,
                    DType::F32 => Self::sort::<f32>,
                    DType::U64 => Self::sort::<u64>,
                    DType::I64 => Self::sort::<i64>,
                    _ => Self::sort::<f64>,
                };
                sort(self, keys, values, descending)
            }
            Op::Fft(fft) if self.dtype(fft.from).real() == DType::F32 => self.fft::<f32>(fft),
            Op::Fft(fft) => self.fft::<f64>(fft),
            Op::Propagate(field, fibre) => {
                let outcome = fibre.propagation(&*self.read(*field)?)?.run(self.gpu)?;
                self.view(*field)?.write(0, outcome.field().array().bytes())
            }
            Op::Sync => self.gpu.sync(),
            Op::Inject(fault, after) => {
                self.gpu.inject(match fault {
                    Fault::DeviceLost => Faults::new().lose_device_at_launch(after + 1),
                    Fault::OutOfMemory => Faults::new().fail_allocation(after + 1),
                });
                Ok(())
            }
            Op::Refuse(error) => Err(error.clone()),
            Op::Read(_) | Op::Repeat { .. } => Ok(()),
        }
    }

    pub fn free(&mut self, buffer: BufferId) {
        self.buffers[buffer] = None;
    }

    pub fn read(&mut self, buffer: BufferId) -> Result<Arc<Array>> {
        self.provide(buffer)?;
        let (declared, resident) = (&self.plan.buffers[buffer], self.view::<u8>(buffer)?);
        if let Some(placement) = &declared.padded {
            return (placement.unpack(|bytes| resident.read(0, bytes))).map(Arc::new);
        }
        let mut array = Array::zeros(declared.contents.dtype, &declared.contents.shape)?;
        resident.read(0, array.bytes_mut())?;
        Ok(Arc::new(array))
    }

    /// Allocates the buffer with its first contents, unless it exists.
    fn provide(&mut self, buffer: BufferId) -> Result<()> {
        if self.buffers[buffer].is_some() {
            return Ok(());
        }
        let declared = &self.plan.buffers[buffer];
        self.buffers[buffer] = Some(match (&declared.contents.values, &declared.padded) {
            (None, None) => self.gpu.alloc(declared.contents.bytes()),
            (None, Some(placement)) => self.gpu.alloc(placement.bytes()),
            (Some(array), None) => self.gpu.upload(array.bytes()),
            (Some(array), Some(it)) => self.gpu.upload(it.pack(Array::clone(array))?.bytes()),
        }?);
        Ok(())
    }

    fn dtype(&self, buffer: BufferId) -> DType {
        self.plan.buffers[buffer].contents.dtype
    }

    /// Another handle to the buffer's memory. The device refuses any two that a call may not share.
    fn view<T>(&self, buffer: BufferId) -> Result<Buffer<T>> {
        let resident = self.buffers[buffer].as_ref();
        let resident = resident.ok_or_else(|| Error::internal("a step did not list its buffer"))?;
        Ok(Buffer::from_region(resident.region().clone()))
    }

    fn launch(&mut self, node: usize, launch: &LaunchOp) -> Result<()> {
        let storage = (launch.storage.iter())
            .map(|(name, it)| Ok((&**name, self.view::<u8>(*it)?.region().clone())));
        let storage = storage.collect::<Result<Vec<_>>>()?;
        if self.plan.is_untouched && launch.kernel.is_cuda() {
            let kernel = match self.untouched.entry(node) {
                Entry::Occupied(built) => built.into_mut(),
                Entry::Vacant(room) => room.insert(launch.kernel.build_untouched(self.gpu)?),
            };
            let workgroups = launch.extent.workgroups(launch.kernel.workgroup_size());
            // SAFETY: the user has allowed native code, and this process is a worker that does nothing else.
            return unsafe { kernel.launch(workgroups, &storage, &launch.uniforms) };
        }
        let kernel = match self.kernels.get(&node) {
            Some(kernel) => kernel.clone(),
            None => launch.kernel.build(self.gpu)?,
        };
        self.kernels.insert(node, kernel.clone());
        (launch.images).launch(self.gpu, &kernel, launch.extent, storage, &launch.uniforms)
    }

    fn sort<K: Number>(
        &self,
        keys: BufferId,
        values: Option<BufferId>,
        descending: bool,
    ) -> Result<()> {
        let row_len = self.plan.buffers[keys]
            .contents
            .shape
            .last()
            .map_or(1, |&len| len);
        let sorter = self.gpu.sorter().descending(descending).row_len(row_len);
        let keys = &mut self.view::<K>(keys)?;
        match values {
            None => sorter.sort(keys),
            Some(it) if self.dtype(it).size() == 4 => {
                sorter.sort_pairs::<K, u32>(keys, &mut self.view(it)?)
            }
            Some(it) => sorter.sort_pairs::<K, u64>(keys, &mut self.view(it)?),
        }
    }

    fn fft<T: Real>(&self, fft: &FftOp) -> Result<()> {
        let axes = Vec::from_iter(fft.axes.iter().map(|&axis| axis as isize));
        let builder = self.gpu.fft::<T>(&fft.shape).axes(&axes).norm(fft.norm);
        let builder = builder.strict_float(fft.is_strict);
        let (from, into) = (fft.from, fft.into);
        if fft.is_real {
            let plan = builder.plan_real()?;
            return match fft.inverse {
                false => plan.forward(&self.view(from)?, &mut self.view(into)?),
                true => plan.inverse(&self.view(from)?, &mut self.view(into)?),
            };
        }
        let (plan, output) = (builder.plan()?, &mut self.view::<Complex<T>>(into)?);
        match (from == into, fft.inverse) {
            (true, false) => plan.forward(output),
            (true, true) => plan.inverse(output),
            (false, false) => plan.forward_into(&self.view(from)?, output),
            (false, true) => plan.inverse_into(&self.view(from)?, output),
        }
    }
}
