//! The options of a CUDA kernel.

use std::path::Path;

use super::run::{BuildArgs, parse_counts};
use crate::error::{Error, Result};
use crate::shader::CudaCompiler;
use crate::shader::cuda::names_cuda_c;
use crate::workload::case::format::Kernel;
use crate::workload::launch::KernelSpec;

#[derive(clap::Args, Clone, Debug, Default, PartialEq)]
pub(super) struct CudaArgs {
    /// The threads of each block
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = parse_counts, help_heading = "CUDA")]
    pub block: Option<[u32; 3]>,

    /// The dynamic shared memory of each block
    #[arg(long, value_name = "BYTES", help_heading = "CUDA")]
    pub shared: Option<u32>,

    /// Look for headers in this folder too
    #[arg(
        short = 'I',
        long = "include",
        value_name = "DIR",
        help_heading = "CUDA"
    )]
    includes: Vec<String>,

    /// Define a macro
    #[arg(
        short = 'D',
        long = "define",
        value_name = "NAME[=VALUE]",
        help_heading = "CUDA"
    )]
    defines: Vec<String>,

    /// The compute capability to compile for, such as 80. The kernel still runs on any device [default: 75]
    #[arg(long, value_name = "N", value_parser = parse_architecture, help_heading = "CUDA")]
    arch: Option<u32>,

    /// Compile with --use_fast_math
    #[arg(long, help_heading = "CUDA")]
    fast_math: bool,
}

fn parse_architecture(text: &str) -> Result<u32> {
    let number = text
        .trim_start_matches("sm_")
        .trim_start_matches("compute_");
    let number = number
        .replace('.', "")
        .parse()
        .ok()
        .filter(|it| (30..1000).contains(it));
    number.ok_or_else(|| {
        Error::invalid_argument("expected a compute capability, such as 80 or sm_80")
    })
}

impl BuildArgs {
    /// How a case would ask for the same compilation.
    pub(super) fn as_declared(&self) -> Kernel {
        let defines = (self.cuda.defines.iter()).map(|it| it.split_once('=').unwrap_or((it, "1")));
        Kernel {
            include: self.cuda.includes.clone(),
            define: defines
                .map(|(name, value)| (name.to_owned(), value.into()))
                .collect(),
            arch: self.cuda.arch,
            fast_math: self.cuda.fast_math,
            entry: self.entry.clone(),
            strict_float: self.strict_float,
            ..Kernel::default()
        }
    }

    /// Reads the kernel in `path`, and compiles it if it is CUDA C.
    pub(super) fn spec(&self, path: &Path) -> Result<KernelSpec> {
        let declared = self.as_declared();
        let source = if names_cuda_c(path) {
            let compiler =
                (declared.include.iter()).fold(declared.compiler()?, CudaCompiler::include);
            compiler.compile_file(path)?
        } else if declared.has_compiler_options() {
            return Err(Error::invalid_argument(
                "-I, -D, --arch and --fast-math go with a .cu file",
            ));
        } else {
            crate::read_kernel(path)?
        };
        Ok(KernelSpec {
            name: path.display().to_string(),
            source,
            entry: self.entry.clone(),
            settings: self.settings.clone(),
            ignore_out_of_bounds: self.ignore_out_of_bounds,
            strict_float: self.strict_float,
            twin: None,
            block: self.cuda.block,
            shared: self.cuda.shared,
        })
    }
}
