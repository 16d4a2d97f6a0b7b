//! Compiles a case's CUDA C as it is loaded, so that workers get PTX and need no compiler.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use toml::Value;

use super::format::Kernel;
use super::includes::{Search, Sources, escape, within};
use crate::error::{Error, ErrorKind, Result};
use crate::io::{invalid_file, read_text};
use crate::shader::MAX_SOURCE_BYTES;
use crate::shader::cuda::{CudaCompiler, Unit, toolkit_headers};

/// Compiles the kernels of one case.
pub(super) struct Compiling<'a> {
    folder: &'a Path,
    may_read_anywhere: bool,
    /// The PTX and the digest, for the kernels that share a source and its options.
    done: Vec<(Kernel, [String; 2])>,
}

impl Kernel {
    /// Whether it has a key that only CUDA C takes.
    pub(crate) fn has_compiler_options(&self) -> bool {
        !self.include.is_empty() || !self.define.is_empty() || self.arch.is_some() || self.fast_math
    }

    /// A compiler with all of its options but the folders.
    pub(crate) fn compiler(&self) -> Result<CudaCompiler> {
        let mut compiler =
            (CudaCompiler::new().strict_float(self.strict_float)).fast_math(self.fast_math);
        compiler = self
            .arch
            .into_iter()
            .fold(compiler, CudaCompiler::compute_capability);
        let instance = self.entry.iter().filter(|it| it.contains('<'));
        compiler = instance.fold(compiler, CudaCompiler::instantiate);
        self.define
            .iter()
            .try_fold(compiler, |compiler, (name, value)| match value {
                Value::String(text) => Ok(compiler.define(name, text)),
                Value::Integer(_) | Value::Float(_) | Value::Boolean(_) => {
                    Ok(compiler.define(name, value))
                }
                _ => Err(invalid_file(format!(
                    "the macro `{name}` has to be a number or text"
                ))),
            })
    }
}

impl<'a> Compiling<'a> {
    pub fn new(folder: &'a Path, may_read_anywhere: bool) -> Self {
        Self {
            folder,
            may_read_anywhere,
            done: Vec::new(),
        }
    }

    /// Gives `kernel` its PTX as its `source`, from its `file` or its `cuda`.
    pub fn compile(&mut self, name: &str, kernel: &mut Kernel) -> Result<()> {
        let key = Kernel {
            entry: kernel.entry.clone().filter(|it| it.contains('<')),
            block: None,
            shared: None,
            ..kernel.clone()
        };
        let plain = name.replace(|it: char| !it.is_alphanumeric() && it != '-', "_");
        let file = kernel
            .file
            .get_or_insert(format!("{plain}.cu"))
            .replace('\\', "/");
        let compiled = match self
            .done
            .iter()
            .find(|it| it.0 == key && key.file.is_some())
        {
            Some((_, compiled)) => compiled.clone(),
            None => self.ptx_and_digest(kernel, Path::new(&file))?,
        };
        self.done.push((key, compiled.clone()));
        [kernel.source, kernel.digest] = compiled.map(Some);
        kernel.path = kernel.cuda.take().is_none().then(|| self.folder.join(file));
        Ok(())
    }

    fn ptx_and_digest(&self, kernel: &Kernel, file: &Path) -> Result<[String; 2]> {
        let folders = Vec::from_iter(
            kernel
                .include
                .iter()
                .map(|it| PathBuf::from(it.replace('\\', "/"))),
        );
        let inside = |path: &Path| within(Path::new(""), path);
        let search = Search {
            folder: self.folder,
            includes: &Vec::from_iter(folders.iter().filter_map(|it| inside(it))),
            toolkit: &toolkit_headers(),
        };
        let main = inside(file).filter(|it| kernel.cuda.is_some() || search.holds(it));
        let path = self.folder.join(file);
        let is_missing = inside(file).is_some() && !path.exists();
        let stray = (folders
            .iter()
            .map(PathBuf::as_path)
            .find(|it| inside(it).is_none()))
        .or((main.is_none() && !is_missing).then_some(file));
        if let Some(stray) = stray.filter(|_| !self.may_read_anywhere) {
            return Err(escape(&format!(
                "`{}` is not in the case's folder",
                stray.display()
            )));
        }
        let text =
            (kernel.cuda.clone()).map_or_else(|| read_text(&path, MAX_SOURCE_BYTES as u64), Ok)?;
        let (compiler, name) = (kernel.compiler()?, file.display().to_string());
        let main = main.unwrap_or_else(|| file.file_name().unwrap_or_default().into());
        let Sources { files, escape } = search.sources(&main, &text)?;
        let digest = digest(files.values());

        if self.may_read_anywhere {
            let compiler = (folders.iter().map(|it| self.folder.join(it)))
                .fold(compiler, CudaCompiler::include);
            let (name, text, path) = (&name, &text, Some(&*path));
            return Ok([compiler.compile_unit(&Unit { name, text, path })?, digest]);
        }
        // A macro's value could end a comment, and start a directive.
        let in_macros = search.sources(Path::new("define"), &compiler.prelude()?)?;
        if in_macros.files.len() > 1 {
            return Err(invalid_file("a macro's value holds an `#include`"));
        }
        escape.or(in_macros.escape).map_or(Ok(()), Err)?;
        Ok([
            compile_copies(compiler, &files, &main, search.includes)?,
            digest,
        ])
    }
}

/// Names the source, so that reports match whichever compiler each machine had.
pub(crate) fn digest(texts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hasher = Sha256::new();
    for text in texts {
        hasher.update((text.as_ref().len() as u64).to_le_bytes());
        hasher.update(text);
    }
    super::short_digest(hasher)
}

/// The [`digest`] of a file that the user named, and of the headers under its folder.
pub(super) fn digest_of_file(path: &Path) -> Result<String> {
    let search = Search {
        folder: path.parent().unwrap_or(Path::new("")),
        includes: &[],
        toolkit: &[],
    };
    let text = read_text(path, MAX_SOURCE_BYTES as u64)?;
    let sources = search.sources(path.file_name().unwrap_or_default().as_ref(), &text)?;
    Ok(digest(sources.files.values()))
}

fn compile_copies(
    compiler: CudaCompiler,
    files: &BTreeMap<PathBuf, String>,
    main: &Path,
    includes: &[PathBuf],
) -> Result<String> {
    let failure = |error| {
        Error::new(
            ErrorKind::Io,
            format!("cannot copy the source to a temporary folder: {error}"),
        )
    };
    let top = tempfile::tempdir().map_err(failure)?;
    for (path, text) in files {
        let path = top.path().join(path);
        path.parent()
            .map_or(Ok(()), std::fs::create_dir_all)
            .map_err(failure)?;
        std::fs::write(path, text).map_err(failure)?;
    }
    let compiler =
        (includes.iter().map(|it| top.path().join(it))).fold(compiler, CudaCompiler::include);
    let compiled = compiler.compile_unit(&Unit {
        name: &main.display().to_string(),
        text: &files[main],
        path: Some(&top.path().join(main)),
    });
    let prefix = top.path().join("").display().to_string();
    let as_in_the_case = |text: &str| {
        text.replace(&prefix, "")
            .replace(&prefix.replace('\\', "/"), "")
    };
    match compiled {
        Ok(ptx) => Ok(as_in_the_case(&ptx)),
        Err(error) if error.kind() == ErrorKind::InvalidKernel => {
            Err(Error::new(error.kind(), as_in_the_case(error.message())))
        }
        Err(error) => Err(error),
    }
}
