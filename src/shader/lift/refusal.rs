//! Why some PTX cannot be lifted, and the features that are refused by name.

use super::lines::Lines;
use super::syntax::{Instruction, Operand};
use crate::error::{Error, ErrorKind};
use crate::shader::Source;

pub(super) type Outcome<T> = Result<T, Refusal>;

#[derive(Debug)]
pub(super) struct Refusal {
    kind: ErrorKind,
    message: String,
    /// In the PTX. Zero stands for the whole.
    line: u32,
    /// In the CUDA C, as [`Lines`] numbers it.
    place: Option<u32>,
}

impl Refusal {
    pub fn new(kind: ErrorKind, line: u32, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            line,
            place: None,
        }
    }

    pub fn damaged(line: u32, message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidKernel, line, message)
    }

    pub fn unsupported(line: u32, what: impl std::fmt::Display) -> Self {
        let message = format!("isogpu does not support {what}");
        Self::new(ErrorKind::Unsupported, line, message)
    }

    pub fn over_limit(line: u32, what: &str, limit: impl std::fmt::Display) -> Self {
        Self::damaged(line, format!("{what} is over the limit of {limit}"))
    }

    pub fn at(mut self, place: u32) -> Self {
        self.place.get_or_insert(place);
        self
    }

    /// What is unsupported is the author's doing, and is shown in the CUDA C. Damage is shown in the PTX.
    pub fn into_error(self, source: &Source, lines: Option<&Lines>) -> Error {
        let message: String = (self.message.chars().take(600))
            .map(|it| if it.is_control() { ' ' } else { it })
            .collect();
        let place = self.place.filter(|_| self.kind == ErrorKind::Unsupported);
        if let Some((file, line)) = place.zip(lines).and_then(|(at, it)| it.in_source(at)) {
            let error = Error::new(self.kind, format!("{file}:{line}: {message}"));
            return error.with("file", file).with("line", line);
        }
        let (file, line) = (Lines::name_of_ptx(source), self.line);
        let index = (line as usize).checked_sub(1);
        let Some(text) = index.and_then(|it| source.text.lines().nth(it)) else {
            let file = source.name.as_str();
            return Error::new(self.kind, format!("{file}: {message}")).with("file", file);
        };
        let quoted: String = (text.trim().chars().take(160))
            .map(|it| if it.is_control() { ' ' } else { it })
            .collect();
        let message = format!("{file}:{line}: {message}\n{line:>5} | {quoted}");
        (Error::new(self.kind, message).with("file", file)).with("line", line)
    }
}

const TENSOR_CORES: &str = "tensor-core instructions";
pub(super) const TEXTURES: &str = "textures and surfaces";
const GRID_SYNC: &str = "grid-wide syncs";
const CLUSTERS: &str = "clusters";
const ASYNCHRONOUS: &str = "asynchronous barriers and bulk copies";

/// The feature that `instruction` belongs to, if it is one that isogpu refuses.
fn feature(instruction: &Instruction) -> Option<&'static str> {
    let special = |test: fn(&str) -> bool| {
        let mut operands = instruction.operands.iter();
        operands.any(|it| matches!(it, Operand::Special(name) if test(name)))
    };
    Some(match instruction.name() {
        "wmma" | "mma" | "wgmma" | "ldmatrix" | "stmatrix" | "movmatrix" | "tcgen05" => {
            TENSOR_CORES
        }
        "tex" | "tld4" | "txq" | "suld" | "sust" | "sured" | "suq" | "istypep" => TEXTURES,
        "mapa" | "getctarank" | "clusterlaunchcontrol" => CLUSTERS,
        "mbarrier" | "tensormap" => ASYNCHRONOUS,
        "cp" if instruction.has("bulk") || instruction.has("mbarrier") => ASYNCHRONOUS,
        "alloca" | "stacksave" | "stackrestore" => "`alloca`",
        _ if instruction.opcode.contains("cluster") || special(|it| it.contains("cluster")) => {
            CLUSTERS
        }
        // Cooperative groups find the grid's barrier there.
        _ if special(|it| it.starts_with("%envreg")) => GRID_SYNC,
        _ if special(|it| it.starts_with("%clock") || it.starts_with("%globaltimer")) => {
            "the device's clocks"
        }
        _ => return None,
    })
}

pub(super) fn check_features(instruction: &Instruction) -> Outcome<()> {
    feature(instruction).map_or(Ok(()), |feature| {
        let what = format_args!("{feature} (`{}`)", instruction.opcode);
        Err(Refusal::unsupported(instruction.line, what).at(instruction.place))
    })
}

/// For a call of a function that the PTX declares and does not define.
pub(super) fn missing_function(line: u32, symbol: &str) -> Refusal {
    let name = super::names::demangle(symbol);
    let feature = match symbol {
        "malloc" | "free" | "__nv_aligned_device_malloc" => "allocating memory in a kernel",
        _ if symbol.contains("cudaCG") => GRID_SYNC,
        _ if symbol.contains("cudaLaunch")
            || symbol.contains("cudaCDP")
            || symbol.contains("cudaGetParameterBuffer") =>
        {
            "launches from the device"
        }
        _ => "functions that are defined in another file",
    };
    Refusal::unsupported(line, format_args!("{feature} (`{name}`)"))
}
