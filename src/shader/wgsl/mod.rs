//! The WGSL front end: from a kernel's text to a naga module.
//!
//! [`syntax`] parses each file, [`link`] resolves the names between them, and [`build`] checks types and writes
//! the module, with [`constant`] evaluating every constant and override expression on the way. The module has no
//! overrides, no abstract values, and no pointer parameters but `function` and `private` ones.
//!
//! naga's own front end is not used: it gives some constant expressions wrong values and refuses others, takes a
//! `let` for a constant, and lacks parts of the language that browsers have.

mod build;
mod constant;
mod link;
mod refusal;
mod syntax;
mod types;

use naga::{Module, Span};

use super::{Options, Override, Source, limits, quoted_list};
use crate::error::{ErrorKind, Result};
use link::Linked;
pub(super) use link::possible_modules;
use refusal::{Checked, Refusal};
use syntax::tree::{Declaration, Declared};

/// Checks all of `source`. The module has the entry point that `options` names, with its overrides and
/// conditions applied, and still holds what that does not use.
pub(super) fn module(source: &Source, options: &Options) -> Result<Module> {
    with_linked(source, &|name| is_on(options, name), |linked| {
        let entry = entry_point(linked, options.entry.as_deref());
        // A mistake in the text is reported before a missing entry point.
        let (module, _) = build::module(linked, entry.as_ref().ok().copied(), &options.overrides)?;
        entry.map(|_| module)
    })
}

/// What a kernel declares, whichever entry point is taken.
pub(super) struct Outline {
    pub entry_points: Vec<String>,
    pub overrides: Vec<Override>,
}

pub(super) fn outline(source: &Source, options: &Options) -> Result<Outline> {
    with_linked(source, &|name| is_on(options, name), |linked| {
        Ok(Outline {
            entry_points: entry_points(linked).map(|it| it.1.to_owned()).collect(),
            overrides: build::module(linked, None, &options.overrides)?.1,
        })
    })
}

fn is_on(options: &Options, condition: &str) -> bool {
    let setting = options.overrides.iter().rfind(|it| it.0 == condition);
    setting.is_some_and(|it| f64::from_bits(it.1) != 0.0)
}

/// The conditions of `source`, and the overrides that it has when `is_on` gives their values.
pub(super) fn settable_names(source: &Source, is_on: &dyn Fn(&str) -> bool) -> Result<Vec<String>> {
    with_linked(source, is_on, |linked| {
        let declarations = linked.declarations.iter().map(|it| &it.1);
        let overrides = declarations.filter(|it| matches!(it.kind, Declared::Override(_)));
        let names = overrides
            .map(|it| it.name.text)
            .chain(linked.conditions.iter().copied());
        Ok(names.map(str::to_owned).collect())
    })
}

fn with_linked<T>(
    source: &Source,
    is_on: &dyn Fn(&str) -> bool,
    work: impl FnOnce(&Linked) -> Checked<T>,
) -> Result<T> {
    limits::check_size(source)?;
    let done = link::link(&source.parts(), is_on).and_then(|linked| work(&linked));
    done.map_err(|refusal| refusal.into_error(source))
}

fn is_compute(declaration: &Declaration) -> bool {
    let mut attributes = declaration.attributes.iter();
    matches!(declaration.kind, Declared::Function(_))
        && attributes.any(|it| it.name.text == "compute")
}

/// Each one's declaration and name. Only the kernel's own file supplies them.
fn entry_points<'a>(linked: &Linked<'a>) -> impl Iterator<Item = (usize, &'a str)> {
    let declarations = linked.declarations.iter().enumerate();
    declarations
        .filter(|(_, (file, declaration))| *file == 0 && is_compute(declaration))
        .map(|(index, (_, declaration))| (index, declaration.name.text))
}

fn entry_point(linked: &Linked, wanted: Option<&str>) -> Checked<usize> {
    let (entries, names): (Vec<_>, Vec<_>) = entry_points(linked).unzip();
    let (kind, problem) = match (wanted, &entries[..]) {
        (_, []) => (
            ErrorKind::InvalidKernel,
            "there is no `@compute` entry point".to_owned(),
        ),
        (None, &[only]) => return Ok(only),
        (None, _) => (
            ErrorKind::InvalidArgument,
            format!("name one of the entry points {}", quoted_list(&names)),
        ),
        (Some(wanted), _) => match names.iter().position(|&it| it == wanted) {
            Some(at) => return Ok(entries[at]),
            None => (
                ErrorKind::InvalidArgument,
                format!(
                    "there is no `@compute` entry point `{wanted}`, only {}",
                    quoted_list(&names)
                ),
            ),
        },
    };
    Err(Refusal::new(kind, Span::UNDEFINED, problem))
}
