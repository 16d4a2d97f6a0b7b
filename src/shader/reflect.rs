//! Reads a kernel's [`Interface`] off its module.

use std::collections::BTreeSet;
use std::sync::Arc;

use naga::valid::ModuleInfo;
use naga::{
    AddressSpace, Barrier, BuiltIn, Function, GlobalVariable, Module, Scalar, Statement,
    StorageAccess, TypeInner,
};

use super::{Binding, Interface, Layout, Options, Role, Slot, SlotKind, layout, limits};
use crate::info::Feature;

/// Every function of the module, callees first.
pub(super) fn functions(module: &Module) -> impl Iterator<Item = &Function> {
    let entries = module.entry_points.iter().map(|entry| &entry.function);
    let called = module.functions.iter().map(|(_, function)| function);
    called.chain(entries)
}

fn slot_kind(variable: &GlobalVariable) -> Option<SlotKind> {
    match variable.space {
        AddressSpace::Storage { access } => Some(SlotKind::Storage {
            writable: access.contains(StorageAccess::STORE),
        }),
        AddressSpace::Uniform => Some(SlotKind::Uniform),
        AddressSpace::Immediate => Some(SlotKind::Immediate),
        _ => None,
    }
}

pub(super) fn binding_names(module: &Module) -> Vec<String> {
    let variables = module.global_variables.iter();
    variables
        .filter(|(_, variable)| slot_kind(variable).is_some() || variable.binding.is_some())
        .filter_map(|(_, variable)| variable.name.clone())
        .collect()
}

/// The interface of the module's one entry point, and a slot for each of its bindings.
pub(super) fn interface(
    module: &Module,
    info: &ModuleInfo,
    mut declared: Vec<String>,
    options: &Options,
) -> (Interface, Vec<Slot>) {
    let mut variables: Vec<_> = (module.global_variables.iter())
        .filter_map(|(global, variable)| Some((global, variable, slot_kind(variable)?)))
        .collect();
    variables.sort_by_key(|(_, variable, _)| (variable.binding.is_none(), variable.binding));

    let layouts = layout::of_types(module);
    let (mut bindings, mut slots) = (Vec::new(), Vec::new());
    for (index, (global, variable, kind)) in variables.into_iter().enumerate() {
        let binding = binding(variable, kind, &layouts);
        slots.push(Slot {
            role: Role::Binding(index),
            kind,
            global,
            bytes: module.types[variable.ty].inner.size(module.to_ctx()),
        });
        bindings.push(binding);
    }
    let used: BTreeSet<_> = bindings.iter().map(|binding| &binding.name).collect();
    declared.retain(|name| !used.contains(name));

    let mut features = features(module, info);
    if options.strict_float {
        features.insert(Feature::StrictFloat);
    }
    let entry = &module.entry_points[0];
    let interface = Interface {
        entry: entry.name.clone(),
        workgroup_size: entry.workgroup_size,
        workgroup_bytes: limits::bytes_in(module, AddressSpace::WorkGroup) as u32,
        bindings,
        with_samplers: Vec::new(),
        unused: declared,
        features,
    };
    (interface, slots)
}

pub(super) fn binding(
    variable: &GlobalVariable,
    kind: SlotKind,
    layouts: &[Arc<Layout>],
) -> Binding {
    let layout = layouts[variable.ty.index()].clone();
    let tail = layout.runtime_sized_tail();
    Binding {
        name: variable.name.clone().unwrap_or_default(),
        kind,
        place: variable.binding,
        type_name: layout.name().to_owned(),
        fixed_bytes: tail.map_or(layout.size(), |(offset, _)| offset),
        stride: tail.map(|(_, stride)| stride),
        scalar: layout.dtype(),
        layout,
        texture: None,
        is_sampler: false,
        is_optional: false,
    }
}

fn features(module: &Module, info: &ModuleInfo) -> BTreeSet<Feature> {
    let called = module.functions.iter().map(|(handle, _)| &info[handle]);
    let infos = called.chain([info.get_entry_point(0)]);
    let of_expressions = functions(module).zip(infos).flat_map(|(function, info)| {
        let expressions = function.expressions.iter();
        expressions.map(|(handle, _)| info[handle].ty.inner_with(&module.types))
    });
    let declared = module.types.iter().map(|(_, ty)| &ty.inner);

    let mut features = BTreeSet::new();
    for ty in declared.chain(of_expressions) {
        let scalar = match *ty {
            TypeInner::Atomic(scalar) => {
                features.extend(atomic_feature(scalar));
                Some(scalar)
            }
            _ => ty.scalar(),
        };
        features.extend(scalar.and_then(scalar_feature));
    }
    let mut variables = module.global_variables.iter();
    if variables.any(|(_, variable)| variable.space == AddressSpace::Immediate) {
        features.insert(Feature::Immediates);
    }
    if uses_subgroups(module) {
        features.insert(Feature::Subgroups);
    }
    features
}

fn scalar_feature(scalar: Scalar) -> Option<Feature> {
    match scalar {
        Scalar::F16 => Some(Feature::F16),
        Scalar::F64 => Some(Feature::F64),
        Scalar::I16 | Scalar::U16 => Some(Feature::Int16),
        Scalar::I64 | Scalar::U64 => Some(Feature::Int64),
        _ => None,
    }
}

fn atomic_feature(scalar: Scalar) -> Option<Feature> {
    match scalar {
        Scalar::F32 => Some(Feature::AtomicF32),
        Scalar::I64 | Scalar::U64 => Some(Feature::AtomicInt64),
        _ => None,
    }
}

fn uses_subgroups(module: &Module) -> bool {
    let is_subgroup_input = |binding: &Option<naga::Binding>| {
        use BuiltIn::{NumSubgroups, SubgroupId, SubgroupInvocationId, SubgroupSize};
        matches!(
            binding.as_ref().and_then(naga::Binding::to_built_in),
            Some(NumSubgroups | SubgroupId | SubgroupSize | SubgroupInvocationId)
        )
    };
    let mut arguments = module.entry_points[0].function.arguments.iter();
    let has_input = arguments.any(|argument| match &module.types[argument.ty].inner {
        TypeInner::Struct { members, .. } => {
            members.iter().any(|it| is_subgroup_input(&it.binding))
        }
        _ => is_subgroup_input(&argument.binding),
    });
    let mut is_operation = |statement: &Statement| match statement {
        Statement::ControlBarrier(scope) | Statement::MemoryBarrier(scope) => {
            scope.contains(Barrier::SUB_GROUP)
        }
        Statement::SubgroupBallot { .. }
        | Statement::SubgroupBallotFindBit { .. }
        | Statement::SubgroupGather { .. }
        | Statement::SubgroupCollectiveOperation { .. } => true,
        _ => false,
    };
    has_input || functions(module).any(|it| naga::proc::any_statement(&it.body, &mut is_operation))
}
