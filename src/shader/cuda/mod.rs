//! From CUDA C to PTX, by NVIDIA's compilers.
//!
//! NVRTC comes first, since it is quick and needs no host compiler. nvcc takes what NVRTC refuses, such as host
//! code. PTX keeps no parameter's name or type, so the source is also compiled for debugging, and those are read
//! from that build's DWARF.

mod dwarf;
mod nvcc;
#[cfg(feature = "cuda")]
pub(crate) mod nvrtc;
#[cfg(test)]
mod tests;
mod types;

use std::fmt::Write;
use std::path::{Path, PathBuf};

use super::limits::MAX_SOURCE_BYTES;
use crate::error::{Error, ErrorKind, Result};
use crate::io::read_text;
use nvcc::Nvcc;

/// The oldest that CUDA 13 compiles for.
const DEFAULT_COMPUTE_CAPABILITY: u32 = 75;

/// Compiles CUDA C to PTX that goes wherever WGSL does, and carries its parameters' names and types.
///
/// It needs no GPU. It uses NVRTC, which `pip install nvidia-cuda-nvrtc-cu12` provides, or nvcc for a file with host
/// code. Running the PTX needs neither.
///
/// ```no_run
/// let source = "__global__ void scale(float* data, float factor) { data[threadIdx.x] *= factor; }";
/// let ptx = isogpu::CudaCompiler::new().compile("scale.cu", source)?;
///
/// let gpu = isogpu::Device::best()?;
/// let scale = gpu.kernel_builder(&ptx).workgroup_size([4, 1, 1]).build()?;
/// let mut data = gpu.upload(&[1.0f32, 2.0, 3.0, 4.0])?;
/// scale.call().bind_mut("data", &mut data).uniform("factor", 2.0f32).threads(4).launch()?;
/// assert_eq!(data.download()?, [2.0, 4.0, 6.0, 8.0]);
/// # Ok::<(), isogpu::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct CudaCompiler {
    includes: Vec<PathBuf>,
    defines: Vec<(String, String)>,
    instances: Vec<String>,
    compute_capability: Option<u32>,
    strict_float: bool,
    fast_math: bool,
}

/// What a compiler is to compile.
pub(crate) struct Unit<'a> {
    /// What messages and line information call it.
    pub name: &'a str,
    pub text: &'a str,
    /// The file that the text was read from.
    pub path: Option<&'a Path>,
}

/// The PTX, or the compiler's message.
type Compiled = Result<String, String>;

impl CudaCompiler {
    /// Starts with no include folders and no macros.
    pub fn new() -> Self {
        Self::default()
    }

    /// Looks for headers in `folder` too, as `-I` does.
    pub fn include(mut self, folder: impl Into<PathBuf>) -> Self {
        self.includes.push(folder.into());
        self
    }

    /// Defines a macro, as `-D` does.
    pub fn define(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.defines.push((name.into(), value.to_string()));
        self
    }

    /// Compiles an instance of a kernel template that the source does not launch itself: `"sum<float, 256>"`.
    pub fn instantiate(mut self, kernel: impl Into<String>) -> Self {
        self.instances.push(kernel.into());
        self
    }

    /// The GPU to compile for, which sets `__CUDA_ARCH__`: 80 for `compute_80`. The default is 75. The result
    /// runs on any device.
    pub fn compute_capability(mut self, compute_capability: u32) -> Self {
        self.compute_capability = Some(compute_capability);
        self
    }

    /// Keeps `a * b + c` as two operations, as `--fmad=false` does.
    pub fn strict_float(mut self, strict: bool) -> Self {
        self.strict_float = strict;
        self
    }

    /// Passes `--use_fast_math`.
    pub fn fast_math(mut self, fast: bool) -> Self {
        self.fast_math = fast;
        self
    }

    /// Compiles `source`, which errors call `name`.
    pub fn compile(&self, name: &str, source: &str) -> Result<String> {
        self.compile_unit(&Unit {
            name,
            text: source.trim_start_matches('\u{feff}'),
            path: None,
        })
    }

    /// Compiles a file, with the headers beside it.
    pub fn compile_file(&self, path: impl AsRef<Path>) -> Result<String> {
        let path = path.as_ref();
        self.compile_unit(&Unit {
            name: &path.display().to_string(),
            text: &read_text(path, MAX_SOURCE_BYTES as u64)?,
            path: Some(path),
        })
    }

    pub(crate) fn compile_unit(&self, unit: &Unit<'_>) -> Result<String> {
        let compiled = self.try_compilers(unit);
        // C++ refuses a second explicit instance, which the source may have.
        let mut ptx = match compiled {
            Err(error) if !self.instances.is_empty() => {
                let mut plain = self.clone();
                plain.instances.clear();
                let is_duplicate = error
                    .message()
                    .contains("explicitly instantiated more than once");
                plain
                    .try_compilers(unit)
                    .ok()
                    .filter(|_| is_duplicate)
                    .ok_or(error)?
            }
            compiled => compiled?,
        };
        if ptx.contains('\r') {
            ptx = ptx.replace("\r\n", "\n");
        }
        Ok(ptx)
    }

    fn try_compilers(&self, unit: &Unit<'_>) -> Result<String> {
        let around = [self.prelude()?, self.postlude()?];
        #[allow(unused_mut)]
        let mut complaint = None;
        #[cfg(feature = "cuda")]
        if let Some(nvrtc) = nvrtc::Nvrtc::any() {
            let text = unit.between(&around);
            let folder = unit.path.map(folder_of);
            let includes = Vec::from_iter(folder.into_iter().chain(self.folders()));
            match self.build(|options| nvrtc.compile(&text, &includes, options)) {
                Ok(ptx) => return Ok(with_relative_names(&ptx)),
                Err(log) => complaint = Some(log),
            }
        }
        let refuse = |log: String| {
            // The count of errors names a temporary file.
            let lines = log
                .lines()
                .filter(|it| !it.contains("detected in the compilation of"));
            let log = Vec::from_iter(lines).join("\n");
            let message = format!("{} does not compile:\n{}", unit.name, log.trim_end());
            Error::new(ErrorKind::InvalidKernel, message).with("file", unit.name)
        };
        match (Nvcc::find(), complaint) {
            (Some(nvcc), _) => {
                let job = nvcc.job(unit, &around, self.folders())?;
                self.build(|options| job.compile(options)).map_err(refuse)
            }
            (None, Some::<String>(log)) if wants_nvcc(&log) => Err(refuse(format!(
                "{}\nNVRTC compiles kernels alone. Host code and host headers need nvcc, which was not found: {}",
                log.trim_end(),
                nvcc::HOW_TO_GET
            ))),
            (None, Some(log)) => Err(refuse(log)),
            (None, None) => Err(no_compiler(unit.name)),
        }
    }

    fn folders(&self) -> impl Iterator<Item = &Path> {
        self.includes.iter().map(PathBuf::as_path)
    }

    /// The optimised PTX, with the declarations of a build for debugging. Without those, types are inferred.
    fn build(&self, compile: impl Fn(&[String]) -> Compiled + Sync) -> Compiled {
        let sm = self
            .compute_capability
            .unwrap_or(DEFAULT_COMPUTE_CAPABILITY);
        let with = |last: &str| {
            let mut options = vec![format!("--gpu-architecture=compute_{sm}")];
            options.extend(self.fast_math.then(|| "--use_fast_math".to_owned()));
            options.extend(self.strict_float.then(|| "--fmad=false".to_owned()));
            options.push(last.to_owned());
            compile(&options)
        };
        let (mut ptx, debug) = (with("-lineinfo")?, with("-G"));
        match debug {
            Ok(debug) => types::declarations(&ptx, &debug).annotate(&mut ptx),
            Err(log) => tracing::warn!(log, "the parameters have no names, since -G fails"),
        }
        Ok(ptx)
    }

    /// The macros. As options they would also rewrite the compiler's own headers, and nvcc would hand them to a shell.
    pub(crate) fn prelude(&self) -> Result<String> {
        let mut text = String::new();
        for (name, value) in &self.defines {
            let starts_a_name = |it: char| it.is_alphabetic() || it == '_';
            if !name.starts_with(starts_a_name) || !is_one_line(name) || !is_one_line(value) {
                let message =
                    format!("`{name}={value}` is not a macro's name and a value of one line");
                return Err(Error::invalid_argument(message));
            }
            let _ = writeln!(text, "#define {name} {value}");
        }
        Ok(text)
    }

    fn postlude(&self) -> Result<String> {
        let lines = self.instances.iter().map(|kernel| {
            let is_allowed = |it: char| it.is_alphanumeric() || "_:<>,*&+-() ".contains(it);
            match kernel.chars().all(is_allowed) {
                true => Ok(format!(
                    "\n#line 1 \"instance\"\ntemplate __global__ decltype({kernel}) {kernel};\n"
                )),
                false => Err(Error::invalid_argument(format!(
                    "`{kernel}` is not an instance of a template, such as `sum<float, 256>`"
                ))),
            }
        });
        lines.collect()
    }
}

impl Unit<'_> {
    fn between(&self, [prelude, postlude]: &[String; 2]) -> String {
        let name = quotable(self.name);
        format!("{prelude}#line 1 \"{name}\"\n{}\n{postlude}", self.text)
    }
}

/// A file's name as it may stand between quotes, in C and in PTX.
fn quotable(name: &str) -> String {
    (name.replace('\\', "/")).replace(|it: char| it == '"' || it.is_control(), "_")
}

/// NVRTC puts the current folder before each relative name in its line information.
#[cfg(feature = "cuda")]
fn with_relative_names(ptx: &str) -> String {
    let here = std::env::current_dir().unwrap_or_default().join("");
    let prefix = format!("\"{}", here.display());
    let lines =
        ptx.split_inclusive('\n')
            .map(|line| match line.trim_start().starts_with(".file") {
                true if here.parent().is_some() => {
                    line.replacen(&prefix, "\"", 1).replacen("\"./", "\"", 1)
                }
                _ => line.to_owned(),
            });
    lines.collect()
}

fn folder_of(file: &Path) -> &Path {
    let folder = file.parent().filter(|it| *it != Path::new(""));
    folder.unwrap_or(Path::new("."))
}

fn is_one_line(text: &str) -> bool {
    !text.contains(['\n', '\r', '\0']) && !text.trim_end().ends_with('\\')
}

fn wants_nvcc(log: &str) -> bool {
    ["host functions", "host variables", "open source file"]
        .iter()
        .any(|it| log.contains(it))
}

fn no_compiler(name: &str) -> Error {
    let nvrtc = match cfg!(feature = "cuda") {
        true => {
            "`pip install nvidia-cuda-nvrtc-cu12` gets NVRTC, which needs no GPU; ISOGPU_NVRTC gives the \
             library's path"
        }
        false => "NVRTC needs isogpu's `cuda` feature",
    };
    let message = format!(
        "{name} is CUDA C, and neither NVRTC nor nvcc was found. {nvrtc}. For a file with host code, {}. \
         NVIDIA has neither for macOS: `isogpu translate --to ptx --untouched` on another machine writes PTX, \
         which needs no compiler",
        nvcc::HOW_TO_GET
    );
    Error::new(ErrorKind::MissingFeature, message).with("feature", "nvrtc")
}

/// The folders where a CUDA toolkit may be.
fn toolkits() -> impl Iterator<Item = PathBuf> {
    let named = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"]
        .into_iter()
        .filter_map(std::env::var_os);
    let usual = cfg!(unix).then(|| "/usr/local/cuda".into());
    (named.chain(usual).map(PathBuf::from)).filter(|it| it.is_absolute())
}

/// Where the toolkit or Python package at `root` has its headers.
fn headers_under(root: &Path) -> Vec<PathBuf> {
    let mut folders = Vec::from_iter(entries(&root.join("targets")).map(|it| it.join("include")));
    // Where a distribution has the toolkit in `/usr`, that folder has every other library's headers too.
    let is_shared = root.join("include/stdio.h").exists() || root.join("conda-meta").exists();
    folders.extend((folders.is_empty() && !is_shared).then(|| root.join("include")));
    let nested = Vec::from_iter(folders.iter().map(|it| it.join("cccl")));
    folders.extend(nested);
    folders.retain(|it| it.is_dir());
    folders
}

/// What is in `folder`, by name.
fn entries(folder: &Path) -> impl DoubleEndedIterator<Item = PathBuf> + use<> {
    let listed = folder.read_dir().into_iter().flatten().flatten();
    let mut paths = Vec::from_iter(listed.map(|it| it.path()));
    paths.sort();
    paths.into_iter()
}

/// The folders in which the compilers that would be used find the toolkit's headers.
#[cfg(feature = "cli")]
pub(crate) fn toolkit_headers() -> Vec<PathBuf> {
    #[allow(unused_mut)]
    let mut folders = Nvcc::find().map(|it| it.headers()).unwrap_or_default();
    #[cfg(feature = "cuda")]
    folders.extend(nvrtc::Nvrtc::any().iter().flat_map(|it| it.headers.clone()));
    folders
}

pub(crate) fn has_extension(path: &Path, extension: &str) -> bool {
    (path.extension()).is_some_and(|it| it.eq_ignore_ascii_case(extension))
}

/// Whether the file's name says that it is CUDA C.
pub(crate) fn names_cuda_c(path: &Path) -> bool {
    has_extension(path, "cu") || has_extension(path, "cuh")
}

/// Reads PTX. If it was compiled with `-G`, its parameters get their names.
pub(crate) fn read_ptx(path: &Path) -> Result<String> {
    let mut ptx = read_text(path, super::lift::MAX_PTX_BYTES as u64)?;
    if !super::lift::is_ptx(&ptx) {
        let message = format!(
            "{}:1: this is not PTX, which starts with `.version`",
            path.display()
        );
        return Err(Error::new(ErrorKind::InvalidKernel, message).with("line", 1));
    }
    let declarations = types::declarations(&ptx, &ptx);
    if !declarations.kernels.is_empty() && !ptx.contains("// isogpu-declarations") {
        declarations.annotate(&mut ptx);
    }
    Ok(ptx)
}
