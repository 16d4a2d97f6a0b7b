//! Runs a CUDA kernel's own PTX, with no checks, so that a comparison can set it beside the lifted kernel.

use std::sync::Arc;

use super::journal::Label;
use super::list::{CommandList, Effects};
use super::{Device, Kernel, Region};
use crate::backend::{Argument, Code, Command, Dispatch, Handle};
use crate::error::{Error, ErrorKind, Result};
use crate::shader::{Options, Source};

pub(crate) struct UntouchedKernel {
    /// Held to the device's limits, and never compiled.
    lifted: Kernel,
    kernel: Handle,
    label: Arc<Label>,
}

impl Device {
    /// A card or driver that is too old for the PTX lacks a feature.
    pub(crate) fn untouched_kernel(
        &self,
        source: Source,
        options: Options,
    ) -> Result<UntouchedKernel> {
        let options = Options {
            variants_only: true,
            ..options
        };
        let lifted = self.kernel_from(source, options)?;
        let (shader, name) = (&lifted.0.shader, &lifted.0.name);
        let Some(parameters) = shader.lifted.as_ref().filter(|_| self.capabilities().ptx) else {
            return Err(Error::invalid_argument("only CUDA runs untouched PTX"));
        };
        let code = Code::Untouched {
            ptx: &shader.source.text,
            lifted: parameters,
            workgroup_size: shader.interface.workgroup_size,
            dynamic_shared_bytes: shader.options.dynamic_shared_bytes,
        };
        let loaded =
            super::kernel::load(&self.shared, code, name).map_err(|error| match error.kind() {
                ErrorKind::KernelRejected => Error::new(
                    ErrorKind::MissingFeature,
                    "the driver does not take the untouched PTX",
                )
                .with_detail_of(&error),
                _ => error,
            });
        Ok(UntouchedKernel {
            kernel: loaded.map_err(|error| lifted.0.about(error))?.kernel,
            label: Label::new(name, Vec::new()),
            lifted,
        })
    }
}

impl UntouchedKernel {
    /// A pointer that is not given is null, a value is zero, and a variable has its initialiser.
    ///
    /// # Safety
    /// The kernel must stay inside the regions.
    #[track_caller]
    pub unsafe fn launch(
        &self,
        workgroups: [u32; 3],
        storage: &[(&str, Region)],
        uniforms: &[(String, Vec<u8>)],
    ) -> Result<()> {
        let inner = &self.lifted.0;
        if workgroups.contains(&0) {
            return inner.shared.health.alive();
        }
        for (count, limit) in workgroups
            .into_iter()
            .zip(inner.shared.info.limits.workgroups)
        {
            if count > limit {
                let error =
                    Error::over_limit("an untouched launch", count.into(), limit.into(), "blocks");
                return Err(inner.about(error));
            }
        }
        let mut effects = Effects {
            origin: Some(self.label.origin()),
            ..Effects::default()
        };
        let mut arguments = Vec::new();
        for binding in &inner.shader.interface.bindings {
            let value = uniforms.iter().find(|it| it.0 == binding.name);
            arguments.push(match storage.iter().find(|it| it.0 == binding.name) {
                Some((_, region)) => {
                    region.belongs_to(&inner.shared)?;
                    effects.written.push(region.access());
                    Argument::Address(region.span())
                }
                None => Argument::bytes(value.map_or(&[], |it| &it.1)),
            });
        }
        let launch = Dispatch {
            kernel: self.kernel.clone(),
            workgroups,
            indirect: None,
            arguments,
        };
        (inner.shared).submit(CommandList::of(Command::Launch(launch), effects))
    }
}
