//! Takes over what the texture pass has left for the bounds pass.

use naga::{AddressSpace, Scalar};

use super::Output;
use crate::shader::texture::{EXTENTS, FIRST_FAULT};
use crate::shader::{Role, Slot, SlotKind};

impl Output<'_> {
    pub(super) fn adopt_textures(&mut self) {
        let Some(lowered) = &self.shader.textures else {
            return;
        };
        let variables = &self.shader.module.global_variables;
        let named = |name| variables.fetch_if(|it| it.name.as_deref() == Some(name));
        for site in &lowered.sites {
            let index = if site.is_signed {
                Scalar::I32
            } else {
                Scalar::U32
            };
            let number = self.add_site(site.span, site.texture.clone(), index);
            self.sites[number as usize].axis = Some(site.axis);
        }
        self.first_fault = named(FIRST_FAULT);
        if let Some(global) = named(EXTENTS) {
            self.module.global_variables[global].space = AddressSpace::Uniform;
            let ty = &self.module.types[variables[global].ty];
            self.slots.push(Slot {
                role: Role::Extents,
                kind: SlotKind::Uniform,
                global,
                bytes: ty.inner.size(self.module.to_ctx()),
            });
        }
    }
}
