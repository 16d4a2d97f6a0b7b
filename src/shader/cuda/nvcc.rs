//! nvcc, which also takes files with host code. It reads standard input and writes standard output.

use std::env;
use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{Compiled, Unit, folder_of, quotable, toolkits};
use crate::error::{Error, Result};

pub(super) const HOW_TO_GET: &str = "install the CUDA toolkit or conda-forge's `cuda-nvcc`, and put nvcc on PATH or set ISOGPU_NVCC";

/// nvcc puts its options into the commands of a shell, and splits them at commas.
const UNSAFE_IN_OPTIONS: &[char] = match cfg!(windows) {
    true => &['"', '%', ',', '\n', '\r'],
    false => &['"', '$', '`', '\\', ',', '\n', '\r'],
};

pub(super) struct Nvcc(PathBuf);

/// A source, ready to be compiled with several sets of options.
pub(super) struct Job {
    program: PathBuf,
    text: String,
    includes: Vec<OsString>,
    /// The whole path of the source's folder, and the user's name for that.
    folder: Option<[String; 2]>,
}

impl Nvcc {
    pub fn find() -> Option<Self> {
        if let Some(path) = env::var_os("ISOGPU_NVCC").map(PathBuf::from) {
            return path.is_file().then_some(Self(path));
        }
        let path = env::var_os("PATH").unwrap_or_default();
        let folders = env::split_paths(&path).filter(|it| it.is_absolute());
        let name = format!("nvcc{}", env::consts::EXE_SUFFIX);
        let mut programs =
            (folders.chain(toolkits().map(|it| it.join("bin")))).map(|it| it.join(&name));
        programs.find(|it| it.is_file()).map(Self)
    }

    #[cfg(feature = "cli")]
    pub fn headers(&self) -> Vec<PathBuf> {
        let program = self.0.canonicalize().unwrap_or_default();
        (program.ancestors().nth(2).map(super::headers_under)).unwrap_or_default()
    }

    pub fn job<'a>(
        self,
        unit: &Unit<'a>,
        around: &[String; 2],
        includes: impl Iterator<Item = &'a Path>,
    ) -> Result<Job> {
        let whole = unit.path.and_then(|it| std::path::absolute(it).ok());
        // Named in an `#include`, the file finds the headers beside it, and the host compiler can quote its lines.
        let is_as_read =
            |path: &&Path| std::fs::read(path).is_ok_and(|it| it == unit.text.as_bytes());
        let mut includes = Vec::from_iter(includes);
        let text = match whole.as_deref().filter(is_as_read) {
            Some(path) => {
                let path = quotable(&path.display().to_string());
                format!("{}#include \"{path}\"\n{}", around[0], around[1])
            }
            None => {
                includes.splice(..0, unit.path.map(folder_of));
                unit.between(around)
            }
        };
        let options = includes.into_iter().map(|folder| {
            if folder.to_string_lossy().contains(UNSAFE_IN_OPTIONS) {
                let message = format!(
                    "nvcc cannot take the folder {}, since a shell would read the punctuation in its name",
                    folder.display()
                );
                return Err(Error::invalid_argument(message));
            }
            Ok(OsString::from_iter(["-I".as_ref(), folder.as_os_str()]))
        });
        let up_to_name = |path: &str| {
            let path = quotable(path);
            path[..path.rfind('/').map_or(0, |at| at + 1)].to_owned()
        };
        Ok(Job {
            program: self.0,
            text,
            includes: options.collect::<Result<_>>()?,
            folder: whole.map(|it| [&it.display().to_string(), unit.name].map(up_to_name)),
        })
    }
}

impl Job {
    pub fn compile(&self, options: &[String]) -> Compiled {
        let cannot_run = |error| format!("cannot run {}: {error}", self.program.display());
        let mut child = Command::new(&self.program)
            .args(["-x", "cu", "-ptx", "-w", "-", "-o", "-"])
            .args(options)
            .args(&self.includes)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(cannot_run)?;
        // nvcc reads all of it before it writes anything. If it stops early, its message says why.
        let _ = (child.stdin.take()).map(|mut input| input.write_all(self.text.as_bytes()));
        let output = child.wait_with_output().map_err(cannot_run)?;
        let [ptx, log] =
            [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
        let text = match output.status.success() {
            true => ptx,
            // Microsoft's compiler complains on standard output.
            false => log + &ptx,
        };
        let text = match &self.folder {
            Some([whole, given]) if whole.len() > 1 => text.replace(whole, given),
            _ => text,
        };
        if output.status.success() {
            Ok(text)
        } else {
            Err(text)
        }
    }
}
