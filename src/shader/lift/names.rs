//! C++ names, and the choice of a kernel by one.

use cpp_demangle::{DemangleOptions, Symbol};

use super::refusal::{Outcome, Refusal};
use super::syntax::{Function, Module};
use crate::error::ErrorKind;
use crate::shader::quoted_list;

/// Substitutions can make a name grow exponentially.
const MAX_NAME_BYTES: usize = 4096;

struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        (self.0.len() <= MAX_NAME_BYTES)
            .then_some(())
            .ok_or(std::fmt::Error)
    }
}

/// The name as the source spells it, with no parameters.
pub(super) fn demangle(symbol: &str) -> String {
    let options = DemangleOptions::new().no_params().no_return_type();
    let mut name = Bounded(String::new());
    let is_mangled = symbol.starts_with("_Z")
        && symbol.len() <= MAX_NAME_BYTES
        && Symbol::new(symbol).is_ok_and(|it| it.structured_demangle(&mut name, &options).is_ok());
    match is_mangled {
        true => name.0.replace("(anonymous namespace)::", ""),
        false => symbol.to_owned(),
    }
}

/// `name` with no namespace, enclosing function or template arguments.
pub(super) fn bare(name: &str) -> String {
    let mut depth = 0;
    let outside = name.chars().filter(|&it| {
        depth += i32::from(it == '<') - i32::from(it == '>');
        depth == 0 && it != '>'
    });
    let outside: String = outside.collect();
    outside.rsplit("::").next().unwrap_or_default().to_owned()
}

/// Each kernel's name, or its symbol if it is overloaded.
pub(super) fn distinct(module: &Module) -> Vec<String> {
    let mut uses = rustc_hash::FxHashMap::<String, usize>::default();
    for kernel in module.kernels() {
        *uses.entry(demangle(kernel.name)).or_default() += 1;
    }
    let spell = |kernel: &Function| match demangle(kernel.name) {
        name if uses[&name] == 1 => name,
        _ => kernel.name.to_owned(),
    };
    module.kernels().map(spell).collect()
}

/// The kernel called `wanted`, or else the only one.
pub(super) fn choose<'m, 'a>(
    module: &'m Module<'a>,
    wanted: Option<&str>,
) -> Outcome<&'m Function<'a>> {
    let kernels = Vec::from_iter(module.kernels().map(|it| (it, demangle(it.name))));
    let is_named = |spelling: usize, kernel: &Function, name: &str| {
        wanted.is_none_or(|wanted| match spelling {
            0 => kernel.name == wanted,
            1 => name.replace(' ', "") == wanted.replace(' ', ""),
            _ => bare(name) == wanted,
        })
    };
    let matches = (0..3)
        .map(|spelling| Vec::from_iter(kernels.iter().filter(|it| is_named(spelling, it.0, &it.1))))
        .find(|found| !found.is_empty());
    let names = Vec::from_iter(kernels.iter().map(|it| it.1.as_str()));
    let message = match (matches.as_deref(), wanted) {
        (Some([only]), _) => return Ok(only.0),
        (None, None) => "it has no kernel".to_owned(),
        (None, Some(wanted)) => {
            format!(
                "it has no kernel `{wanted}`; it has {}",
                quoted_list(&names)
            )
        }
        (Some(_), None) => format!("name one of its kernels: {}", quoted_list(&names)),
        (Some(several), Some(wanted)) => {
            let is_overloaded = several.iter().any(|it| it.1 == wanted);
            let spelt = (several.iter()).map(|it| if is_overloaded { it.0.name } else { &it.1 });
            let spelt = quoted_list(&Vec::from_iter(spelt));
            format!("`{wanted}` could be any of {spelt}")
        }
    };
    Err(Refusal::new(ErrorKind::InvalidKernel, 0, message))
}
