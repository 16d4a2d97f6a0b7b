//! A lifted kernel as a [`Shader`] and a [`Program`], whose naga module only declares its slots.

use std::sync::Arc;

use naga::valid::ModuleInfo;
use naga::{AddressSpace, ArraySize, Module, Scalar, Span, StorageAccess, VectorSize};

use crate::error::{Error, Result};
use crate::shader::variation::Variation;
use crate::shader::{
    Files, Options, Program, Role, Shader, Site, Slot, SlotKind, Source, Variant, ir, parse,
};

/// One variant of a lifted kernel.
#[derive(Debug)]
pub(crate) struct Emitted {
    pub kernel: ir::Kernel,
    /// What the IR's lines stand for.
    pub files: Files,
    pub(super) slots: Vec<Wanted>,
    pub(super) sites: Vec<Site>,
}

/// A [`Slot`] that has no variable yet.
#[derive(Debug)]
pub(super) struct Wanted {
    pub name: String,
    pub role: Role,
    pub kind: SlotKind,
    pub bytes: u32,
    /// It cannot be declared as vectors.
    pub has_atomics: bool,
}

fn declare(wanted: &[Wanted]) -> Result<(Module, ModuleInfo, Vec<Slot>)> {
    let (mut module, mut slots) = (Module::default(), Vec::new());
    for (binding, slot) in (0..).zip(wanted) {
        let mut add_type = |inner| {
            module
                .types
                .insert(naga::Type { name: None, inner }, Span::UNDEFINED)
        };
        let (base, stride) = match slot.has_atomics {
            true => (add_type(Scalar::U32.to_inner_scalar()), 4),
            false => (add_type(Scalar::U32.to_inner_vector(VectorSize::Quad)), 16),
        };
        let storage = |access| (AddressSpace::Storage { access }, None);
        let (space, length) = match slot.kind {
            SlotKind::Storage { writable: true } => {
                storage(StorageAccess::LOAD | StorageAccess::STORE)
            }
            SlotKind::Storage { writable: false } => storage(StorageAccess::LOAD),
            _ => (AddressSpace::Uniform, (slot.bytes / stride).try_into().ok()),
        };
        let size = length.map_or(ArraySize::Dynamic, ArraySize::Constant);
        let variable = naga::GlobalVariable {
            name: Some(slot.name.clone()),
            space,
            binding: Some(naga::ResourceBinding { group: 0, binding }),
            ty: add_type(naga::TypeInner::Array { base, size, stride }),
            init: None,
            memory_decorations: naga::MemoryDecorations::empty(),
        };
        slots.push(Slot {
            role: slot.role,
            kind: slot.kind,
            global: module.global_variables.append(variable, Span::UNDEFINED),
            bytes: slot.bytes,
        });
    }
    let info = parse::validate(&module);
    let info =
        info.map_err(|error| Error::internal(format!("cannot declare the slots: {error}")))?;
    Ok((module, info, slots))
}

pub(in crate::shader) fn shader(source: Arc<Source>, options: Options) -> Result<Shader> {
    let (interface, lifted) = super::lift(&source, &options, &Variant::default(), None)?;
    let (module, info, slots) = declare(&[])?;
    Ok(Shader {
        source,
        options,
        interface: Arc::new(interface),
        module,
        info,
        slots,
        textures: None,
        lifted: Some(Arc::new(lifted)),
    })
}

pub(in crate::shader) fn program(
    shader: &Shader,
    lifted: &super::Lifted,
    variant: Variant,
) -> Result<Program> {
    let emitted = match variant == Variant::default() {
        true => Arc::clone(&lifted.default_variant),
        false => {
            super::lift(&shader.source, &shader.options, &variant, None)?
                .1
                .default_variant
        }
    };
    let (module, info, slots) = declare(&emitted.slots)?;
    Ok(Program {
        module,
        info,
        slots,
        sites: emitted.sites.clone(),
        variant,
        source: shader.source.clone(),
        options: shader.options.clone(),
        interface: shader.interface.clone(),
        lifted: Some(emitted),
    })
}

/// The IR of `program`, as `variation` has it. PTX leaves open only whether a product is fused, and the last
/// digits of its approximate instructions.
pub(in crate::shader) fn varied(
    program: &Program,
    plain: &Emitted,
    variation: Option<Variation>,
) -> Result<ir::Kernel> {
    let variation = variation.filter(|it| it.rounding || it.errors.iter().any(|&it| it > 0.0));
    if variation.is_none() {
        return Ok(plain.kernel.clone());
    }
    let lifted = super::lift(
        &program.source,
        &program.options,
        &program.variant,
        variation,
    )?
    .1;
    Ok(lifted.default_variant.kernel.clone())
}
