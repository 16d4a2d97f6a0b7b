//! `isogpu translate`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::run::BuildArgs;
use super::{Console, Status};
use crate::io;
use crate::shader::cuda::names_cuda_c;
use crate::shader::{Language, Translator};
use crate::workload::launch::parse_override;

/// Print a WGSL or CUDA kernel as PTX, SPIR-V, MSL or HLSL. It needs no device
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  isogpu translate examples/stencil.wgsl --to ptx --sm 90\n  \
        isogpu translate examples/stencil.wgsl --to spirv --unchecked -o stencil.spv\n  \
        isogpu translate scale.cu --to msl --block 256\n  \
        isogpu translate scale.cu --to ptx --untouched -o scale.ptx",
    mut_arg("settings", |arg| arg.help("Set an override"))
)]
pub(super) struct Args {
    /// The .wgsl, .cu or .ptx file
    kernel: PathBuf,

    /// The language to write: ptx, spirv, msl or hlsl
    #[arg(long, value_name = "LANGUAGE")]
    to: Language,

    /// Write to this file, not to standard output
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,

    /// The compute capability to write PTX for, such as 90 [default: 53]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(50..1000))]
    sm: Option<u32>,

    #[command(flatten)]
    build: BuildArgs,

    /// Leave the bounds checks out
    #[arg(long, conflicts_with = "ignore_out_of_bounds")]
    unchecked: bool,

    /// Print CUDA C as its compiler's own PTX, with the parameters' names. It then runs where there is no compiler
    #[arg(long, conflicts_with_all = ["unchecked", "ignore_out_of_bounds", "sm"])]
    untouched: bool,
}

impl BuildArgs {
    /// For `source`, which is the text of the file `path`.
    pub(super) fn translator<'a>(
        &self,
        path: &Path,
        source: &'a str,
    ) -> crate::Result<Translator<'a>> {
        let mut translator = Translator::new(source)
            .name(path.display().to_string())
            .strict_float(self.strict_float);
        translator = self.entry.iter().fold(translator, Translator::entry);
        translator = (self.cuda.block.into_iter()).fold(translator, Translator::workgroup_size);
        translator =
            (self.cuda.shared.into_iter()).fold(translator, Translator::dynamic_shared_bytes);
        for (name, text) in &self.settings {
            translator = translator.set(name, parse_override(name, text)?);
        }
        Ok(translator)
    }
}

impl Args {
    fn translator<'a>(&self, source: &'a str) -> crate::Result<Translator<'a>> {
        let mut translator = self.build.translator(&self.kernel, source)?;
        translator = self
            .sm
            .into_iter()
            .fold(translator, Translator::compute_capability);
        Ok(match (self.unchecked, self.build.ignore_out_of_bounds) {
            (true, _) => translator.unchecked(),
            (_, true) => translator.ignore_out_of_bounds(),
            _ => translator,
        })
    }
}

pub(super) fn run(args: Args, console: &Console) -> anyhow::Result<Status> {
    anyhow::ensure!(
        !args.untouched || args.to == Language::Ptx && names_cuda_c(&args.kernel),
        "--untouched goes with a .cu file and --to ptx"
    );
    let spec = args.build.spec(&args.kernel)?;
    let code = match args.untouched {
        true => spec.source.into_bytes(),
        false => {
            spec.check_block()?;
            args.translator(&spec.source)?.to(args.to)?
        }
    };
    let is_binary = args.to == Language::Spirv;

    let mut result = json!({ "language": args.to.name(), "bytes": code.len() });
    match &args.output {
        Some(path) => {
            io::write_file(path, |file| file.write_all(&code))?;
            result["file"] = path.display().to_string().into();
        }
        None if console.is_json() && is_binary => {
            result["base64"] = BASE64_STANDARD.encode(&code).into()
        }
        None if console.is_json() => result["text"] = String::from_utf8_lossy(&code).into(),
        None if is_binary && std::io::stdout().is_terminal() => {
            anyhow::bail!("SPIR-V is binary; give -o, or pipe it to a tool such as spirv-dis")
        }
        None => console.print_bytes(&code),
    }
    if console.is_json() {
        console.result(&result, String::new);
    }
    Ok(Status::Success)
}
