//! The variants that read a launch's size, or its uniforms, from device memory.

use naga::{AddressSpace, GlobalVariable, Handle, StorageAccess};

use super::Output;
use crate::shader::{Counted, Options, Role, Shader, SlotKind, Variant};

pub(super) const READ_ONLY: (AddressSpace, SlotKind) = (
    AddressSpace::Storage {
        access: StorageAccess::LOAD,
    },
    SlotKind::Storage { writable: false },
);

impl Output<'_> {
    /// What is valid as a uniform is valid in storage, with the same layout, and stays uniform there as
    /// long as it is read-only.
    pub(super) fn read_from_device(&mut self) {
        for &binding in &self.variant.stored_values {
            let slot = &mut self.slots[binding];
            (self.module.global_variables[slot.global].space, slot.kind) = READ_ONLY;
        }
        if self.variant.counted == Some(Counted::Rounds) {
            self.slot(Role::Counts);
        }
    }
}

/// A twin takes its grid and its uniforms from the host, so these variants run the WGSL on CUDA too.
pub(super) fn options(shader: &Shader, variant: &Variant) -> Options {
    let mut options = shader.options.clone();
    let reads_device = variant.counted.is_some() || !variant.stored_values.is_empty();
    options.twin.take_if(|_| reads_device);
    options
}

/// The variable through which a kernel with [`Options::raises_faults`] reports.
pub(super) fn declared_fault(shader: &Shader) -> Option<Handle<GlobalVariable>> {
    let mut variables = shader.module.global_variables.iter();
    let found = variables.find(|(_, it)| it.name.as_deref() == Some("isogpu_first_fault"));
    (found.map(|(variable, _)| variable)).filter(|_| shader.options.raises_faults)
}
