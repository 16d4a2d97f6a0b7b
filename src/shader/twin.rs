//! A user's own CUDA kernel, which stands in for a WGSL kernel on CUDA.

use std::ops::Range;

use naga::Span;
use serde::{Deserialize, Serialize};

use super::ptx::{Passing, Ptx};
use super::{Program, Role, quoted_list};
use crate::error::{ErrorKind, Result};

/// Native CUDA code that does what a WGSL kernel does. CUDA runs the twin and every other backend
/// runs the WGSL, so comparing backends tests the port.
///
/// The twin is launched with the WGSL kernel's workgroup size. Its parameters follow the bindings that
/// the entry point uses, in order of group and binding:
///
/// - a storage buffer is a pointer and then an `unsigned` length, as `arrayLength` gives it; the twin
///   may leave out all the lengths;
/// - a uniform or immediate of up to 128 bytes is passed by value, and a larger one as a pointer.
///
/// ```
/// let twin = isogpu::Twin::cuda_c(
///     r#"extern "C" __global__ void scale(float* data, unsigned length, float factor) {
///         unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
///         if (i < length) data[i] *= factor;
///     }"#,
/// );
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[must_use]
pub struct Twin {
    pub(crate) language: TwinLanguage,
    pub(crate) text: String,
    pub(crate) entry: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum TwinLanguage {
    Ptx,
    CudaC,
}

impl Twin {
    /// A twin in PTX, which needs only the driver.
    pub fn ptx(text: impl Into<String>) -> Self {
        Self::new(TwinLanguage::Ptx, text.into())
    }

    /// A twin in CUDA C. NVRTC, found at run time, compiles it.
    pub fn cuda_c(text: impl Into<String>) -> Self {
        Self::new(TwinLanguage::CudaC, text.into())
    }

    /// The twin's kernel, which may be left out if there is only one or it has the WGSL entry point's name.
    pub fn entry(mut self, name: impl Into<String>) -> Self {
        self.entry = Some(name.into());
        self
    }

    fn new(language: TwinLanguage, text: String) -> Self {
        Self {
            language,
            text,
            entry: None,
        }
    }

    /// Makes `ptx`, the twin's own or what it compiled to, take the arguments that `program` is launched with.
    pub(crate) fn fit(&self, ptx: &str, program: &Program) -> Result<Ptx> {
        let refuse = |kind, message: String| program.source.error(kind, Span::UNDEFINED, &message);
        let is_rewritten = |role| matches!(role, Role::Grid | Role::Windows);
        if program.slots.iter().any(|slot| is_rewritten(slot.role)) {
            let message = "a twin cannot run a launch that the device has to split".to_owned();
            return Err(refuse(ErrorKind::LimitExceeded, message));
        }

        let mut text = without_comments(ptx);
        let kernel = (self.choose(kernels(&text), &program.interface.entry))
            .map_err(|message| refuse(ErrorKind::InvalidKernel, message))?;
        let expected = expected_parameters(program);
        let Some(declarations) = arrange(&text[kernel.parameters.clone()], &expected) else {
            let names: Vec<_> = expected.iter().map(|it| it.description.as_str()).collect();
            let message = format!(
                "the twin `{}` must take these parameters, with all of the lengths or none: {}",
                kernel.name,
                names.join(", ")
            );
            return Err(refuse(ErrorKind::InvalidKernel, message));
        };
        text.replace_range(kernel.parameters, &declarations.join(","));
        Ok(Ptx {
            text,
            entry: kernel.name,
            dynamic_shared_bytes: 0,
            takes_rounds: false,
        })
    }

    fn choose(&self, mut kernels: Vec<Kernel>, wgsl_entry: &str) -> Result<Kernel, String> {
        if self.entry.is_none() && kernels.len() == 1 {
            return Ok(kernels.remove(0));
        }
        let wanted = self.entry.as_deref().unwrap_or(wgsl_entry);
        // Without `extern "C"`, C++ puts the name's length before it and the parameters' types after.
        let mangled = format!("_Z{}{wanted}", wanted.len());
        let names: Vec<_> = kernels.iter().map(|it| it.name.clone()).collect();
        kernels.retain(|it| it.name == wanted || it.name.starts_with(&mangled));
        match kernels.pop() {
            Some(kernel) if kernels.is_empty() => Ok(kernel),
            _ => Err(format!(
                "the twin has no one kernel named `{wanted}`; its kernels are {}",
                quoted_list(&names)
            )),
        }
    }
}

/// The symbol of each kernel of `ptx`, and the bytes of its parameters.
pub(super) fn parameter_sizes(ptx: &str) -> Vec<(String, Vec<u32>)> {
    let text = without_comments(ptx);
    let sized = kernels(&text).into_iter().filter_map(|kernel| {
        let declared = text[kernel.parameters].split(',');
        let sizes = declared.filter(|it| !it.trim().is_empty());
        let sizes = sizes.map(declared_bytes).collect::<Option<_>>()?;
        Some((kernel.name, sizes))
    });
    sized.collect()
}

/// An `.entry` of some PTX.
struct Kernel {
    name: String,
    /// The text between its parentheses.
    parameters: Range<usize>,
}

fn kernels(ptx: &str) -> Vec<Kernel> {
    let mut end = 0;
    let kernels = ptx.split(".entry").filter_map(|piece| {
        let name_start = end;
        end += piece.len() + ".entry".len();
        let (name, rest) = piece.split_once('(').filter(|_| name_start > 0)?;
        let start = name_start + name.len() + 1;
        Some(Kernel {
            name: name.trim().to_owned(),
            parameters: start..start + rest.find(')')?,
        })
    });
    kernels.collect()
}

/// Keeps the line breaks, so that the driver's messages still name the right lines.
fn without_comments(mut ptx: &str) -> String {
    let mut text = String::with_capacity(ptx.len());
    while let Some(first) = ptx.chars().next() {
        let until = |from: usize, end: &str| {
            let found = ptx[from..].find(end);
            found.map_or(ptx.len(), |at| from + at + end.len())
        };
        let (length, is_comment) = match ptx.as_bytes() {
            [b'/', b'/', ..] => (until(2, "\n"), true),
            [b'/', b'*', ..] => (until(2, "*/"), true),
            [b'"', ..] => (until(1, "\""), false),
            _ => (first.len_utf8(), first == '\u{feff}'),
        };
        let (token, rest) = ptx.split_at(length);
        match is_comment {
            true => text.extend([" "].into_iter().chain(token.matches('\n'))),
            false => text.push_str(token),
        }
        ptx = rest;
    }
    text
}

struct Parameter {
    description: String,
    /// C leaves out the padding that WGSL may add to the end of a struct.
    bytes: Range<u32>,
    is_length: bool,
}

fn expected_parameters(program: &Program) -> Vec<Parameter> {
    let mut parameters = Vec::new();
    for (binding, slot) in program.interface.bindings.iter().zip(&program.slots) {
        let (name, passing) = (&binding.name, Passing::of(slot));
        let (description, bytes) = match passing {
            Passing::Inline => (
                format!("`{name}` by value ({} bytes)", slot.bytes),
                binding.layout.end()..slot.bytes + 1,
            ),
            _ => (format!("a pointer to `{name}`"), 8..9),
        };
        parameters.push(Parameter {
            description,
            bytes,
            is_length: false,
        });
        if passing == Passing::AddressAndLength {
            parameters.push(Parameter {
                description: format!("the 32-bit length of `{name}`"),
                bytes: 4..5,
                is_length: true,
            });
        }
    }
    parameters
}

/// A declaration for each of `expected`: the twin's own, or an unused one for a length that it leaves
/// out. `None` if the twin's `list` does not match, for then the driver would read past the arguments.
fn arrange(list: &str, expected: &[Parameter]) -> Option<Vec<String>> {
    let declared: Vec<_> = list.split(',').filter(|it| !it.trim().is_empty()).collect();
    let has_lengths = declared.len() == expected.len();
    let mut declared = declared.into_iter();
    let arranged = expected.iter().enumerate().map(|(at, parameter)| {
        if parameter.is_length && !has_lengths {
            return Some(format!(".param .u32 isogpu_unused_{at}"));
        }
        let declaration = declared.next()?;
        let fits = parameter.bytes.contains(&declared_bytes(declaration)?);
        fits.then(|| declaration.to_owned())
    });
    let arranged = arranged.collect::<Option<Vec<_>>>()?;
    declared.next().is_none().then_some(arranged)
}

/// The size of `.param .u64 name` or `.param .align 8 .b8 name[24]`.
pub(super) fn declared_bytes(declaration: &str) -> Option<u32> {
    let bits = declaration.split('.').find_map(|word| {
        let word = word.split_whitespace().next()?;
        word.strip_prefix(['b', 'u', 's', 'f'])?.parse::<u32>().ok()
    })?;
    let count = match declaration.split_once('[') {
        Some((_, rest)) => rest.split_once(']')?.0.trim().parse().ok()?,
        None => 1,
    };
    (bits / 8).checked_mul(count)
}
