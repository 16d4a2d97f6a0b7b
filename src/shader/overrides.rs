//! Gives a kernel's `override` declarations their values.

use std::num::NonZeroU32;

use naga::back::PipelineConstants;
use naga::back::pipeline_constants::{PipelineConstantError, process_overrides};
use naga::compact::{KeepUnused, compact};
use naga::proc::IndexableLength;
use naga::{ArraySize, Module, Override, ScalarKind, Span, Type, TypeInner};

use super::{Source, parse, quoted_list};
use crate::error::{ErrorKind, Result};

/// What naga knows an override by: its id if it has one, else its name.
fn key(declared: &Override) -> Option<String> {
    let id = declared.id.map(|id| id.to_string());
    id.or_else(|| declared.name.clone())
}

pub(super) fn names(module: &Module) -> Vec<String> {
    let declared = module.overrides.iter().map(|(_, declared)| declared);
    let names = declared.flat_map(|it| [it.name.clone(), it.id.map(|id| id.to_string())]);
    names.flatten().collect()
}

/// Checks that each of `given` is an override that can hold its value.
pub(super) fn resolve_names(
    source: &Source,
    module: &Module,
    given: &[(String, u64)],
) -> Result<PipelineConstants> {
    let mut values = PipelineConstants::default();
    for (name, bits) in given {
        let value = f64::from_bits(*bits);
        let found = module.overrides.iter().find_map(|(handle, declared)| {
            let key = key(declared)?;
            (key == *name || declared.name.as_ref() == Some(name)).then_some((handle, key))
        });
        let Some((handle, key)) = found else {
            let message = format!(
                "there is no override `{name}`; the kernel has {}",
                quoted_list(&names(module))
            );
            return Err(source.error(ErrorKind::InvalidArgument, Span::UNDEFINED, &message));
        };
        let scalar = module.types[module.overrides[handle].ty].inner.scalar();
        if !scalar.is_some_and(|scalar| holds(scalar, value)) {
            let message = format!("the override `{name}` cannot hold {value}");
            let span = module.overrides.get_span(handle);
            return Err(source.error(ErrorKind::InvalidArgument, span, &message));
        }
        values.insert(key, value);
    }
    Ok(values)
}

/// naga would drop a fraction in silence, and has no way to set a 64-bit integer.
fn holds(scalar: naga::Scalar, value: f64) -> bool {
    let count = 2f64.powi(8 * i32::from(scalar.width));
    let whole_in = |range: std::ops::Range<f64>| value.fract() == 0.0 && range.contains(&value);
    match (scalar.kind, scalar.width) {
        (ScalarKind::Bool, _) => whole_in(0.0..2.0),
        (ScalarKind::Uint, 2 | 4) => whole_in(0.0..count),
        (ScalarKind::Sint, 2 | 4) => whole_in(-count / 2.0..count / 2.0),
        (ScalarKind::Float, 2) => half::f16::from_f64(value).is_finite(),
        (ScalarKind::Float, 4) => (value as f32).is_finite(),
        (ScalarKind::Float, _) => value.is_finite(),
        _ => false,
    }
}

/// A copy of `module` with no overrides left in it.
pub(super) fn apply(
    source: &Source,
    module: &Module,
    mut values: PipelineConstants,
) -> Result<Module> {
    let used: Vec<_> = module.overrides.iter().map(|(_, it)| key(it)).collect();
    values.retain(|name, _| used.iter().flatten().any(|used| used == name));
    for ((handle, declared), key) in module.overrides.iter().zip(&used) {
        let is_set = key.as_ref().is_some_and(|key| values.contains_key(key));
        if declared.init.is_none() && !is_set {
            let name = declared.name.as_deref().unwrap_or_default();
            let message = format!("the override `{name}` has no default, so it must be set");
            let span = module.overrides.get_span(handle);
            return Err(source.error(ErrorKind::InvalidArgument, span, &message));
        }
    }

    let info = parse::validate(module).map_err(|error| source.validation_error(&error))?;
    let (resolved, _) = process_overrides(module, &info, None, &values).map_err(|error| {
        if let PipelineConstantError::ValidationError(error) = &error {
            return source.validation_error(error);
        }
        let message = format!("with these overrides: {error}");
        source.error(ErrorKind::InvalidKernel, Span::UNDEFINED, &message)
    })?;
    let mut resolved = resolved.into_owned();
    fix_array_lengths(&mut resolved);
    compact(&mut resolved, KeepUnused::No);
    Ok(resolved)
}

/// naga leaves an array's length as a reference to the override that gave it.
fn fix_array_lengths(module: &mut Module) {
    let fixed = module.types.iter().filter_map(|(handle, ty)| {
        let TypeInner::Array {
            base,
            size: size @ ArraySize::Pending(_),
            stride,
        } = ty.inner
        else {
            return None;
        };
        let IndexableLength::Known(length) = size.resolve(module.to_ctx()).ok()? else {
            return None;
        };
        let size = ArraySize::Constant(NonZeroU32::new(length)?);
        // The arena holds no two equal types, so the name has to tell this one apart.
        let name = Some(format!("__overridden_array_{}", handle.index()));
        let inner = TypeInner::Array { base, size, stride };
        Some((handle, Type { name, inner }))
    });
    for (handle, ty) in fixed.collect::<Vec<_>>() {
        module.types.replace(handle, ty);
    }
}
