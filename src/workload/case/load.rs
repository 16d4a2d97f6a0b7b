//! Reads a case file and the files that it names.

use std::path::{Path, PathBuf};

use super::cuda::Compiling;
use super::format::{Action, Data, Kernel, for_each_step};
use super::{Attachments, Case};
use crate::error::{Error, Result};
use crate::io::{self, ReadOptions, in_file, invalid_file};
use crate::shader::MAX_SOURCE_BYTES;
use crate::shader::cuda::names_cuda_c;

const MAX_CASE_BYTES: u64 = 8 << 20;

impl Case {
    /// Adds to `notices` whatever the user should know about how the files were read.
    /// Its CUDA C includes nothing from outside its folder and the toolkit, unless it `may_read_anywhere`.
    pub fn load(path: &Path, may_read_anywhere: bool, notices: &mut Vec<String>) -> Result<Self> {
        let text = io::read_text(path, MAX_CASE_BYTES)?;
        let mut case = Self::parse(&text, Attachments::new()).map_err(in_file(path))?;
        if case.document.name.is_empty() {
            case.document.name = path.file_stem().unwrap_or_default().display().to_string();
        }
        let folder = path.parent().unwrap_or(Path::new(""));
        let mut files = Files {
            folder,
            compiling: Compiling::new(folder, may_read_anywhere),
            attachments: &mut case.attachments,
            notices,
        };
        let document = &mut case.document;
        let about = |what: String| move |error: Error| in_file(path)(error.context(what));
        for (name, kernel) in &mut document.kernels {
            (files.read_kernel(name, kernel)).map_err(about(format!("kernel `{name}`")))?;
        }
        for (name, data) in &mut document.buffers {
            (files.read_data(data, None)).map_err(about(format!("buffer `{name}`")))?;
        }
        for_each_step(&mut document.steps, &mut |step| {
            let Action::Read(read) = &mut step.action else {
                return Ok(());
            };
            let buffer = document.buffers.get(&read.read);
            (read.expect.iter_mut())
                .try_for_each(|data| files.read_data(data, buffer))
                .map_err(about(format!("`expect` of `{}`", read.read)))
        })?;
        Ok(case)
    }
}

struct Files<'a> {
    folder: &'a Path,
    compiling: Compiling<'a>,
    attachments: &'a mut Attachments,
    notices: &'a mut Vec<String>,
}

impl Files<'_> {
    /// Takes either slash, so that a case from Windows works elsewhere.
    fn path(&self, name: &str) -> Result<PathBuf> {
        let path = self.folder.join(name.replace('\\', "/"));
        // A case could otherwise make its reader wait for ever on a pipe or a terminal.
        let file = io::split_member(&path).map_or(&*path, |it| it.0);
        match file.exists() && !file.is_file() {
            true => Err(in_file(&path)(invalid_file("it is not a regular file"))),
            false => Ok(path),
        }
    }

    fn text(&self, name: &str) -> Result<String> {
        io::read_text(&self.path(name)?, MAX_SOURCE_BYTES as u64)
    }

    /// Leaves `file` in place, as the name that messages show.
    fn read_kernel(&mut self, name: &str, kernel: &mut Kernel) -> Result<()> {
        kernel.digest = None;
        match (&kernel.file, &kernel.source, &kernel.cuda) {
            (Some(_), Some(_), _) => return Err(invalid_file("give `file` or `source`, not both")),
            (Some(_), _, Some(_)) | (_, Some(_), Some(_)) => {
                return Err(invalid_file(
                    "`cuda` takes the place of `file` and `source`",
                ));
            }
            (None, None, Some(_)) => self.compiling.compile(name, kernel)?,
            (Some(file), None, None) if names_cuda_c(&self.path(file)?) => {
                self.compiling.compile(name, kernel)?
            }
            _ if kernel.has_compiler_options() => {
                return Err(invalid_file(
                    "`include`, `define`, `arch` and `fast_math` go with CUDA C",
                ));
            }
            (Some(file), None, None) => {
                let path = self.path(file)?;
                (kernel.source, kernel.path) = (Some(crate::read_kernel(&path)?), Some(path));
            }
            (None, _, None) => {}
        }
        if let Some(file) = &mut kernel.file {
            *file = file.rsplit(['/', '\\']).next().unwrap_or(file).to_owned();
        }
        if let Some(twin) = &mut kernel.twin
            && twin.ptx.is_none()
            && twin.cuda.is_none()
            && let Some(file) = twin.file.take()
        {
            match file.to_ascii_lowercase().ends_with(".ptx") {
                true => twin.ptx = Some(self.text(&file)?),
                false => twin.cuda = Some(self.text(&file)?),
            }
        }
        Ok(())
    }

    /// Expected values take their type from the `buffer` that they are for.
    fn read_data(&mut self, data: &mut Data, buffer: Option<&Data>) -> Result<()> {
        let Some(file) = &data.file else {
            return Ok(());
        };
        let declared = (data.r#type.as_ref()).or(buffer.and_then(|it| it.r#type.as_ref()));
        let options = ReadOptions {
            dtype: declared.map(|name| name.parse()).transpose()?,
            column: data.column.take(),
            ..ReadOptions::default()
        };
        let loaded = io::read_array(&self.path(file)?, &options)?;
        self.notices.extend(loaded.notices);
        data.r#type = Some(loaded.array.dtype().name().to_owned());
        data.file = Some(Case::attach(self.attachments, loaded.array));
        Ok(())
    }
}
