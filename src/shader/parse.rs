//! From WGSL text to a valid module that holds one compute entry point and only what that uses.

use std::sync::Arc;

use naga::compact::{KeepUnused, compact};
use naga::valid::{Capabilities, ModuleInfo, ValidationError, ValidationFlags, Validator};
use naga::{AddressSpace, Module, WithSpan};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Options, Shader, Source, limits, reflect, texture, wgsl};
use crate::error::{Error, ErrorKind, Result};

/// Enough for the deepest kernel that the limits allow. Only the pages that are used cost memory.
const STACK_BYTES: usize = 256 << 20;

/// Runs `work`, which may recurse as deep as a kernel nests, on a thread with room for that.
/// A panic there becomes an error.
pub(crate) fn with_deep_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new()
            .name("isogpu-compiler".to_owned())
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, work)
            .map_err(Error::no_thread)?;
        let panicked = |_| Err(Error::internal("the kernel compiler panicked"));
        thread.join().unwrap_or_else(panicked)
    })
}

pub(super) fn shader(source: Arc<Source>, options: Options) -> Result<Shader> {
    let mut module = wgsl::module(&source, &options)?;
    let declared = reflect::binding_names(&module);
    compact(&mut module, KeepUnused::No);
    check_bindings_differ(&source, &module)?;
    check_one_immediate(&source, &module)?;
    limits::check_entry_point(&source, &module)?;

    let info = validate(&module).map_err(|error| source.refusal(&error, limits::start(&module)))?;
    limits::check_values(&source, &module, &info)?;
    let (interface, slots) = reflect::interface(&module, &info, declared, &options);
    texture::lower(Shader {
        source,
        options,
        interface: Arc::new(interface),
        module,
        info,
        slots,
        textures: None,
        lifted: None,
    })
}

pub(super) fn validate(module: &Module) -> Result<ModuleInfo, Box<WithSpan<ValidationError>>> {
    Validator::new(ValidationFlags::all(), Capabilities::all()).validate(module)
}

/// Callers bind by name, so two modules cannot each bring a binding of one name.
fn check_bindings_differ(source: &Source, module: &Module) -> Result<()> {
    let (mut names, mut numbers) = (FxHashSet::default(), FxHashMap::default());
    for (handle, variable) in module.global_variables.iter() {
        let (Some(name), Some(binding)) = (&variable.name, variable.binding) else {
            continue;
        };
        let message = match (numbers.insert(binding, name), names.insert(name)) {
            (Some(other), _) => format!("`{name}` has the `@group` and `@binding` of `{other}`"),
            (None, false) => format!("another module has a binding named `{name}` too"),
            (None, true) => continue,
        };
        let span = module.global_variables.get_span(handle);
        return Err(source.error(ErrorKind::InvalidKernel, span, &message));
    }
    Ok(())
}

fn check_one_immediate(source: &Source, module: &Module) -> Result<()> {
    let variables = &module.global_variables;
    let mut immediates = variables
        .iter()
        .filter(|it| it.1.space == AddressSpace::Immediate);
    immediates.nth(1).map_or(Ok(()), |(second, _)| {
        let message =
            "an entry point can use only one `var<immediate>`; make them members of a struct";
        Err(source.error(
            ErrorKind::InvalidKernel,
            variables.get_span(second),
            message,
        ))
    })
}
