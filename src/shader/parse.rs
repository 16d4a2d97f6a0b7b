//! From WGSL text to a valid module that holds one compute entry point and only what that uses.

use std::sync::Arc;

use naga::compact::{KeepUnused, compact};
use naga::valid::{Capabilities, ModuleInfo, ValidationError, ValidationFlags, Validator};
use naga::{Module, ShaderStage, Span, WithSpan};

use super::diagnostic::EXTRA_TYPES;
use super::{Options, Shader, Source, limits, overrides, reflect};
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
            .map_err(|error| Error::internal(format!("cannot start the compiler: {error}")))?;
        let panicked = |_| Err(Error::internal("the kernel compiler panicked"));
        thread.join().unwrap_or_else(panicked)
    })
}

pub(super) fn shader(source: Arc<Source>, options: Options) -> Result<Shader> {
    let (source, mut module) = module(source)?;
    limits::check_types(&source, &module)?;
    validate(&module).map_err(|error| source.validation_error(&error))?;

    let declared = reflect::binding_names(&module);
    let values = overrides::resolve_names(&source, &module, &options.overrides)?;
    keep_entry_point(&source, &mut module, options.entry.as_deref())?;
    compact(&mut module, KeepUnused::No);
    reflect::refuse_unsupported(&source, &module)?;
    if !module.overrides.is_empty() {
        module = overrides::apply(&source, &module, values)?;
    }
    limits::check_entry_point(&source, &module)?;

    let info = validate(&module).map_err(|error| source.validation_error(&error))?;
    limits::check_values(&source, &module, &info)?;
    let (interface, slots) = reflect::interface(&module, &info, declared, &options);
    Ok(Shader {
        source,
        options,
        interface: Arc::new(interface),
        module,
        info,
        slots,
    })
}

pub(super) fn validate(module: &Module) -> Result<ModuleInfo, Box<WithSpan<ValidationError>>> {
    Validator::new(ValidationFlags::all(), Capabilities::all()).validate(module)
}

/// Parses `source`, mending on the way what naga needs spelt differently. The module's spans index
/// the text that comes back, whose lines are numbered as the original's.
pub(super) fn module(mut source: Arc<Source>) -> Result<(Arc<Source>, Module)> {
    limits::check_text(&source)?;
    // One round each for a byte-order mark, `enable subgroups;` and the extra types.
    let mut rounds_left = 4;
    loop {
        let error = match naga::front::wgsl::parse_str(&source.text) {
            Ok(module) => return Ok((source, module)),
            Err(error) => error,
        };
        rounds_left -= 1;
        let Some(text) = mend(&source.text, &error).filter(|_| rounds_left > 0) else {
            return Err(source.parse_error(&error));
        };
        let name = source.name.clone();
        source = Arc::new(Source { name, text });
    }
}

fn mend(text: &str, error: &naga::front::wgsl::ParseError) -> Option<String> {
    if let Some(rest) = text.strip_prefix('\u{feff}') {
        return Some(rest.to_owned());
    }
    let about = |extension: &str| {
        let message = error.message();
        message.contains(&format!("`{extension}`")) && message.contains("extension")
    };
    if about("subgroups") {
        // naga has the subgroup built-ins always on, and refuses the directive that WGSL asks for.
        let word = error.labels().next()?.0.to_range()?;
        let (before, after) = (text.get(..word.start)?, text.get(word.end..)?);
        return Some(format!("{before}wgpu_f64{after}"));
    }
    (about("wgpu_f64") || about("wgpu_int16")).then(|| format!("{EXTRA_TYPES}{text}"))
}

fn keep_entry_point(source: &Source, module: &mut Module, wanted: Option<&str>) -> Result<()> {
    let entries = &mut module.entry_points;
    entries.retain(|entry| entry.stage == ShaderStage::Compute);
    let names: Vec<_> = entries.iter().map(|entry| entry.name.as_str()).collect();
    let names = super::quoted_list(&names);
    let (kind, problem) = match (wanted, entries.len()) {
        (_, 0) => (
            ErrorKind::InvalidKernel,
            "there is no `@compute` entry point".to_owned(),
        ),
        (None, 1) => return Ok(()),
        (None, _) => (
            ErrorKind::InvalidArgument,
            format!("name one of the entry points {names}"),
        ),
        (Some(wanted), _) => {
            entries.retain(|entry| entry.name == wanted);
            if !entries.is_empty() {
                return Ok(());
            }
            (
                ErrorKind::InvalidArgument,
                format!("there is no `@compute` entry point `{wanted}`, only {names}"),
            )
        }
    };
    Err(source.error(kind, Span::UNDEFINED, &problem))
}
