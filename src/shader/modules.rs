//! A kernel and the modules that it imports, kept as one text.
//!
//! Each module follows the kernel, after a line that gives its path within the package. So whatever holds or
//! sends a kernel's text (a cache's key, a case, a message to a worker) has its modules too.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::limits::MAX_SOURCE_BYTES;
use super::{Source, cuda, wgsl, with_deep_stack};
use crate::error::{Error, Result};
use crate::io::read_text;

const MARKER: &str = "\n#isogpu-";
const MODULE: &str = "module ";
/// Gives the kernel's own path, where it is not at the top of its package.
const KERNEL: &str = "kernel ";

/// The kernel, or one of its modules.
pub(super) struct Part<'a> {
    /// From the top of the package, with `/` between folders.
    pub path: &'a str,
    pub text: &'a str,
    /// Of `text` in the whole.
    pub offset: usize,
}

impl<'a> Part<'a> {
    /// Its folders, and its name with no extension.
    pub fn module(&self) -> Vec<&'a str> {
        let stems = [".wesl", ".wgsl"].map(|it| self.path.strip_suffix(it));
        let stem = stems.into_iter().flatten().next().unwrap_or(self.path);
        stem.split(['/', '\\']).filter(|&it| it != ".").collect()
    }
}

fn append(whole: &mut String, kind: &str, path: &str, text: &str) {
    whole.extend([MARKER, kind, &path.replace(['\r', '\n'], " "), "\n", text]);
}

/// Adds the module at `path` to a kernel's text.
pub(crate) fn add_module(kernel: &mut String, path: &str, text: &str) {
    append(kernel, MODULE, path, text);
}

impl Source {
    /// The kernel comes first.
    pub(super) fn parts(&self) -> Vec<Part<'_>> {
        let mut sections = self.text.split(MARKER);
        let mut parts = vec![Part {
            path: self.name.rsplit(['/', '\\']).next().unwrap_or_default(),
            text: sections.next().unwrap_or_default(),
            offset: 0,
        }];
        let mut end = parts[0].text.len();
        for section in sections {
            end += MARKER.len() + section.len();
            let (heading, text) = section.split_once('\n').unwrap_or((section, ""));
            match heading.trim_end().strip_prefix(KERNEL) {
                Some(path) => parts[0].path = path,
                None => parts.push(Part {
                    path: heading.strip_prefix(MODULE).unwrap_or(heading).trim_end(),
                    text,
                    offset: end - text.len(),
                }),
            }
        }
        parts
    }

    /// Which file each line of the whole text is from.
    pub fn files(&self) -> Files {
        let parts = self.parts();
        let mut top = PathBuf::from(&self.name);
        for _ in parts[0].module() {
            step_out(&mut top);
        }
        let mut files = vec![(0, self.name.clone())];
        let mut lines = 0;
        for pair in parts.windows(2) {
            lines += self.text[pair[0].offset..pair[1].offset]
                .matches('\n')
                .count() as u32;
            files.push((lines, top.join(pair[1].path).display().to_string()));
        }
        Files(files)
    }
}

fn step_out(folder: &mut PathBuf) {
    match folder.file_name() {
        Some(_) => _ = folder.pop(),
        None => folder.push(".."),
    }
}

/// Each file's name, with the number of lines before it in the whole text.
#[derive(Clone, Debug)]
pub(crate) struct Files(Vec<(u32, String)>);

impl Files {
    pub(super) fn new(files: Vec<(u32, String)>) -> Self {
        Self(files)
    }

    /// The file and line that the user wrote, for a line of the whole text. Both count from 1.
    pub fn locate(&self, line: u32) -> (&str, u32) {
        let after = self.0.partition_point(|file| file.0 < line);
        let (before, name) = &self.0[after.saturating_sub(1)];
        (name, line - before)
    }

    /// The same, as `file:line`.
    pub fn place(&self, line: u32) -> String {
        let (file, line) = self.locate(line);
        format!("{file}:{line}")
    }
}

/// Reads a kernel's file, with every module that it may import under any conditions.
///
/// The text that comes back goes wherever WGSL does: to [`Device::kernel`](crate::Device::kernel) or a
/// [`Translator`](crate::Translator). `package::` is the folder that the nearest `wesl.toml` above the
/// kernel names, or else the kernel's own. A module that is missing is reported when the kernel is built.
///
/// A `.cu` file gives its PTX, as a [`CudaCompiler`](crate::CudaCompiler) with no options compiles it.
pub fn read_kernel(path: impl AsRef<Path>) -> Result<String> {
    let path = path.as_ref();
    if cuda::names_cuda_c(path) {
        return cuda::CudaCompiler::new().compile_file(path);
    }
    if cuda::has_extension(path, "ptx") {
        return cuda::read_ptx(path);
    }
    let read = |path: &Path| read_text(path, MAX_SOURCE_BYTES as u64);
    let mut whole = read(path)?;
    if !whole.contains("::") || whole.contains(MARKER) {
        return Ok(whole);
    }
    let (top, own_path) = place_in_package(path)?;
    let mut waiting = vec![(own_path.clone(), whole.clone())];
    if own_path.contains('/') {
        append(&mut whole, KERNEL, &own_path, "");
    }
    let mut seen = BTreeSet::from([own_path]);
    while let Some((name, text)) = waiting.pop() {
        let (path, text) = (&name, &text);
        let part = Part {
            path,
            text,
            offset: 0,
        };
        for module in with_deep_stack(|| Ok(wgsl::possible_modules(&part)))? {
            let candidates = ["wesl", "wgsl"].map(|extension| format!("{module}.{extension}"));
            let found = candidates.into_iter().find(|it| top.join(it).is_file());
            if let Some(name) = found.filter(|it| seen.insert(it.clone())) {
                let text = read(&top.join(&name))?;
                add_module(&mut whole, &name, &text);
                waiting.push((name, text));
            }
            if whole.len() > MAX_SOURCE_BYTES {
                // Building it reports the limit.
                return Ok(whole);
            }
        }
    }
    Ok(whole)
}

/// What matters here of a `wesl.toml`, which may have it in a `[package]` table.
#[derive(Deserialize)]
struct Manifest {
    root: Option<PathBuf>,
    package: Option<Box<Manifest>>,
}

/// The top of the package that `kernel` is in, and its path from there.
fn place_in_package(kernel: &Path) -> Result<(PathBuf, String)> {
    let whole = kernel.canonicalize().unwrap_or_else(|_| kernel.to_owned());
    let mut top = whole.parent().unwrap_or(&whole).to_owned();
    if let Some(folder) = whole.ancestors().find(|it| it.join("wesl.toml").is_file()) {
        let file = folder.join("wesl.toml");
        let manifest: Manifest = toml::from_str(&read_text(&file, MAX_SOURCE_BYTES as u64)?)
            .map_err(|error| Error::invalid_argument(format!("{}: {error}", file.display())))?;
        let root = manifest.package.and_then(|it| it.root).or(manifest.root);
        let root = folder.join(root.unwrap_or_else(|| "shaders".into()));
        if let Some(root) = root.canonicalize().ok().filter(|it| whole.starts_with(it)) {
            top = root;
        }
    }
    let path = whole.strip_prefix(&top).unwrap_or(&whole).iter();
    let path: Vec<_> = path.map(|it| it.to_string_lossy()).collect();
    Ok((top, path.join("/")))
}
