//! Loads the modules that a kernel imports, and finds the declaration that each name refers to.

use std::collections::BTreeSet;

use naga::Span;
use rustc_hash::FxHashMap;

use super::refusal::{Checked, check_limit, invalid, refuse};
use super::syntax::{self, tree::Declaration, tree::Import, tree::Name, tree::Use};
use crate::shader::limits::MAX_MODULES;
use crate::shader::modules::Part;

/// The declarations of a kernel and of its modules.
#[derive(Default)]
pub(super) struct Linked<'a> {
    /// Each with the index of its file. The kernel's is 0.
    pub declarations: Vec<(usize, Declaration<'a>)>,
    /// For each use of a name in each file, the declaration. `None` leaves it to what WGSL predeclares.
    pub targets: Vec<Vec<Option<usize>>>,
    /// The names that `@if` tests, also in the modules that are not imported.
    pub conditions: BTreeSet<&'a str>,
    pub enables_f16: bool,
}

pub(super) fn link<'a>(parts: &[Part<'a>], holds: &dyn Fn(&str) -> bool) -> Checked<Linked<'a>> {
    let modules = parts.len() as u64 - 1;
    check_limit(
        Span::UNDEFINED,
        "the number of modules",
        modules,
        MAX_MODULES,
    )?;
    let mut linker = Linker {
        parts,
        holds,
        modules: parts.iter().map(Part::module).collect(),
        names: vec![None; parts.len()],
        loading: Vec::new(),
        linked: Linked {
            targets: vec![Vec::new(); parts.len()],
            ..Linked::default()
        },
    };
    linker.load(0)?;
    for (part, _) in parts.iter().zip(&linker.names).filter(|it| it.1.is_none()) {
        let file = syntax::parse(part.text, part.offset, holds);
        (linker.linked.conditions).extend(file.into_iter().flat_map(|it| it.conditions));
    }
    Ok(linker.linked)
}

/// Every file that `part` may refer to, whatever the conditions, as a path with no extension. One that does not
/// parse has none: its error comes when the kernel is built.
pub(in crate::shader) fn possible_modules(part: &Part) -> BTreeSet<String> {
    let Ok(file) = syntax::parse(part.text, 0, &|_| false) else {
        return BTreeSet::new();
    };
    let here = part.module();
    let (mut paths, mut imported) = (Vec::new(), FxHashMap::<_, Vec<_>>::default());
    for import in file.imports.iter().chain(&file.dormant_imports) {
        paths.push(absolute(&here, &import.path));
        (imported.entry(import.name.text).or_default()).push(&import.path);
    }
    for used in file.uses.iter().chain(&file.dormant_uses) {
        if let [first, rest @ ..] = &used.modules[..] {
            let starts = imported.get(first).into_iter().flatten();
            paths.extend(starts.map(|start| absolute(&here, &[start, rest].concat())));
            paths.push(absolute(&here, &used.modules));
        }
    }
    let with_parent = |path: &Vec<&str>| {
        [path.len(), path.len().saturating_sub(1)].map(|end| file_of(&path[..end]).join("/"))
    };
    paths.iter().flat_map(with_parent).collect()
}

/// `path`, as written in the module `here`, from the top of the package. Another package is taken to be a
/// folder or a file there.
fn absolute<'a>(here: &[&'a str], path: &[&'a str]) -> Vec<&'a str> {
    let steps_out = path.iter().take_while(|&&it| it == "super").count();
    match path {
        ["package", rest @ ..] => rest.to_vec(),
        _ if steps_out == 0 => path.to_vec(),
        _ => {
            let mut start = here.to_vec();
            for _ in 0..steps_out {
                if start.pop_if(|last| *last != "..").is_none() {
                    start.push("..");
                }
            }
            [&start, &path[steps_out..]].concat()
        }
    }
}

/// The items of the package itself are in `package.wesl`.
fn file_of<'a, 'b>(module: &'b [&'a str]) -> &'b [&'a str] {
    if module.is_empty() {
        &["package"]
    } else {
        module
    }
}

struct Linker<'a, 'b> {
    parts: &'b [Part<'a>],
    holds: &'b dyn Fn(&str) -> bool,
    modules: Vec<Vec<&'a str>>,
    /// What each file that has been loaded declares and imports.
    names: Vec<Option<FxHashMap<&'a str, usize>>>,
    /// The files that wait for their imports, each imported by the one before.
    loading: Vec<usize>,
    linked: Linked<'a>,
}

impl<'a> Linker<'a, '_> {
    fn load(&mut self, index: usize) -> Checked<()> {
        let part = &self.parts[index];
        let file = syntax::parse(part.text, part.offset, self.holds)?;
        self.linked.conditions.extend(file.conditions);
        self.linked.enables_f16 |= file.enables_f16;
        self.names[index] = Some(FxHashMap::default());
        for declaration in file.declarations {
            self.name(index, declaration.name, self.linked.declarations.len())?;
            self.linked.declarations.push((index, declaration));
        }

        self.loading.push(index);
        let here = self.modules[index].clone();
        let mut imported = FxHashMap::default();
        for Import { path, name } in &file.imports {
            let path = absolute(&here, path);
            // It may name a module or a folder instead of an item, or as well as one.
            let is_module = self.modules.iter().any(|it| it.starts_with(&path));
            let parent = self.find(&path[..path.len().saturating_sub(1)]);
            let is_used_alone =
                || (file.uses.iter()).any(|it| it.modules.is_empty() && it.name.text == name.text);
            if !is_module || (parent.is_some() && is_used_alone()) {
                let item = self.item(&path, name.span)?;
                self.name(index, *name, item)?;
            }
            imported.insert(name.text, path);
        }
        for Use { modules, name } in &file.uses {
            let target = match &modules[..] {
                [] => self.lookup(index, name.text),
                [first, rest @ ..] => {
                    let module = match imported.get(first) {
                        Some(start) => [start, rest].concat(),
                        None => absolute(&here, modules),
                    };
                    Some(self.item(&[module, vec![name.text]].concat(), name.span)?)
                }
            };
            self.linked.targets[index].push(target);
        }
        self.loading.pop();
        Ok(())
    }

    fn name(&mut self, file: usize, name: Name<'a>, item: usize) -> Checked<()> {
        let names = self.names[file].get_or_insert_default();
        match name.text.is_empty() || *names.entry(name.text).or_insert(item) == item {
            true => Ok(()),
            false => refuse(name.span, format!("`{}` is declared twice", name.text)),
        }
    }

    fn lookup(&self, file: usize, name: &str) -> Option<usize> {
        self.names[file].as_ref()?.get(name).copied()
    }

    /// A module that is given twice is the later one.
    fn find(&self, module: &[&str]) -> Option<usize> {
        self.modules.iter().rposition(|it| it == file_of(module))
    }

    fn item(&mut self, path: &[&str], span: Span) -> Checked<usize> {
        let (name, module) = path.split_last().unwrap_or((&"package", &[]));
        let Some(file) = self.find(module) else {
            let whole = (!path.is_empty()).then(|| path.join("/"));
            let parent = (!module.is_empty()).then(|| module.join("/"));
            let stem = parent.or(whole).unwrap_or_default();
            let message =
                format!("there is no module `{stem}.wesl` or `{stem}.wgsl` in the package");
            return refuse(span, message);
        };
        if let Some(start) = self.loading.iter().position(|&it| it == file)
            && start + 1 < self.loading.len()
        {
            let cycle = self.loading[start..].iter().chain([&file]);
            let cycle: Vec<_> = cycle.map(|&it| self.parts[it].path).collect();
            return refuse(
                span,
                format!("the imports form a cycle: {}", cycle.join(" → ")),
            );
        }
        if self.names[file].is_none() {
            self.load(file)?;
        }
        let missing = || invalid(span, format!("`{}` has no `{name}`", self.parts[file].path));
        self.lookup(file, name).ok_or_else(missing)
    }
}

impl Linked<'_> {
    /// Appends to `order` the declaration `start` and all that it needs, each after what it needs itself.
    /// `placed` says which are there already.
    pub fn place(
        &self,
        start: usize,
        placed: &mut [Placed],
        order: &mut Vec<usize>,
    ) -> Checked<()> {
        let needs = |at: usize| {
            let (file, declaration) = &self.declarations[at];
            self.targets[*file][declaration.uses.clone()]
                .iter()
                .flatten()
        };
        let mut path = Vec::new();
        let mut next = Some(start);
        loop {
            match next.map(|at| (at, placed[at])) {
                Some((_, Placed::Yes)) => {}
                Some((at, Placed::No)) => {
                    placed[at] = Placed::Waiting;
                    path.push((at, needs(at)));
                }
                Some((at, Placed::Waiting)) => {
                    let cycle = path.iter().map(|it| it.0).skip_while(|&it| it != at);
                    let name = |at: usize| self.declarations[at].1.name;
                    let cycle: Vec<_> = cycle.chain([at]).map(|it| name(it).text).collect();
                    let message = format!("WGSL has no recursion: {}", cycle.join(" → "));
                    return refuse(name(at).span, message);
                }
                None => {
                    let finished = path.pop().map(|it| it.0);
                    order.extend(finished.inspect(|&at| placed[at] = Placed::Yes));
                }
            }
            match path.last_mut() {
                Some((_, needs)) => next = needs.next().copied(),
                None => return Ok(()),
            }
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Placed {
    No,
    Waiting,
    Yes,
}
