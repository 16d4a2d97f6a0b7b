//! The rewrites of a kernel's module that all backends share.

use super::{Program, Shader, SlotKind, Variant, parse};
use crate::error::{Error, Result};

pub(super) fn program(shader: &Shader, variant: Variant) -> Result<Program> {
    if variant != Variant::default() {
        return Err(Error::internal("kernel variants are not built yet"));
    }
    let mut module = shader.module.clone();
    let slots = shader.slots.clone();
    for (binding, slot) in (0..).zip(&slots) {
        if slot.kind != SlotKind::Immediate {
            module.global_variables[slot.global].binding =
                Some(naga::ResourceBinding { group: 0, binding });
        }
    }
    let info = parse::validate(&module).map_err(|error| shader.source.validation_error(&error))?;
    Ok(Program {
        module,
        info,
        slots,
        sites: Vec::new(),
        source: shader.source.clone(),
        options: shader.options.clone(),
        interface: shader.interface.clone(),
    })
}
