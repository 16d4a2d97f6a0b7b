//! A kernel in each backend's own language, with no device present.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use naga::back::{hlsl, msl, spv};
use naga::{ResourceBinding, Span};

use super::raise::Target;
use super::{
    BoundsPolicy, Options, Program, Shader, SlotKind, Source, Variant, parse, ptx,
    rewrite_for_hlsl, with_deep_stack,
};
use crate::error::{Error, ErrorKind, Result};
use crate::info::Feature;

/// The oldest GPU that isogpu supports. Newer ones load its PTX too.
const DEFAULT_COMPUTE_CAPABILITY: u32 = 53;

/// A language that a [`Translator`] writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Language {
    /// NVIDIA's assembly language, as text.
    Ptx,
    /// Vulkan's binary form, in little-endian words.
    Spirv,
    /// Metal Shading Language.
    Msl,
    /// Direct3D's shading language.
    Hlsl,
}

impl Language {
    const ALL: [Self; 4] = [Self::Ptx, Self::Spirv, Self::Msl, Self::Hlsl];

    /// The name that parses as this language: `"spirv"`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ptx => "ptx",
            Self::Spirv => "spirv",
            Self::Msl => "msl",
            Self::Hlsl => "hlsl",
        }
    }
}

impl fmt::Display for Language {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Language {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_named = |language: &Self| language.name().eq_ignore_ascii_case(text);
        Self::ALL.into_iter().find(is_named).ok_or_else(|| {
            let names = super::quoted_list(&Self::ALL.map(Self::name));
            Error::invalid_argument(format!("`{text}` is not one of {names}"))
        })
    }
}

/// Translates a WGSL kernel, bounds checks included, as a device would. It needs no device.
///
/// ```
/// use isogpu::{Language, Translator};
///
/// let source = "@group(0) @binding(0) var<storage, read_write> data: array<f32>;
///     @compute @workgroup_size(64)
///     fn main(@builtin(global_invocation_id) id: vec3<u32>) { data[id.x] *= 2.0; }";
/// let metal = Translator::new(source).to(Language::Msl)?;
/// assert!(String::from_utf8_lossy(&metal).contains("kernel void"));
/// # Ok::<(), isogpu::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Translator<'a> {
    text: Cow<'a, str>,
    name: String,
    pub(crate) options: Options,
    compute_capability: u32,
}

impl<'a> Translator<'a> {
    /// Starts on `source`, which is WGSL or PTX.
    pub fn new(source: &'a str) -> Self {
        Self {
            text: source.into(),
            name: "kernel.wgsl".to_owned(),
            options: Options::default(),
            compute_capability: DEFAULT_COMPUTE_CAPABILITY,
        }
    }

    /// The file name that messages give.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// The entry point, which may be left out if there is only one.
    pub fn entry(mut self, entry: impl Into<String>) -> Self {
        self.options.entry = Some(entry.into());
        self
    }

    /// Supplies a module that the kernel may import; see [`KernelBuilder::module`](crate::KernelBuilder::module).
    pub fn module(mut self, path: &str, source: &str) -> Self {
        super::add_module(self.text.to_mut(), path, source);
        self
    }

    /// Sets an override, by name or by id, or a condition of `@if`.
    pub fn set(mut self, name: impl Into<String>, value: impl Into<f64>) -> Self {
        let setting = (name.into(), value.into().to_bits());
        self.options.overrides.push(setting);
        self
    }

    /// The size of a block, for PTX; see [`KernelBuilder::workgroup_size`](crate::KernelBuilder::workgroup_size).
    pub fn workgroup_size(mut self, threads: [u32; 3]) -> Self {
        self.options.workgroup_size = Some(threads);
        self
    }

    /// The size of the `extern __shared__` array, for PTX.
    pub fn dynamic_shared_bytes(mut self, bytes: u32) -> Self {
        self.options.dynamic_shared_bytes = bytes;
        self
    }

    /// Drops stores that are out of bounds, and has such loads give zero, with no report.
    pub fn ignore_out_of_bounds(mut self) -> Self {
        self.options.bounds = BoundsPolicy::Ignore;
        self
    }

    /// Leaves the bounds checks out.
    pub fn unchecked(mut self) -> Self {
        self.options.bounds = BoundsPolicy::Unchecked;
        self
    }

    /// Asks for strict float mode. Except in PTX, the code then assumes neither subnormals nor a true `fma`.
    pub fn strict_float(mut self, strict: bool) -> Self {
        self.options.strict_float = strict;
        self
    }

    /// The NVIDIA GPU to write PTX for: 90 for `sm_90`. The default is 53.
    pub fn compute_capability(mut self, compute_capability: u32) -> Self {
        self.compute_capability = compute_capability;
        self
    }

    /// The kernel in `language`. All but SPIR-V are UTF-8 text.
    pub fn to(&self, language: Language) -> Result<Vec<u8>> {
        let shader = Shader::parse(self.source(), self.options.clone())?;
        shader.translate(language, self.compute_capability)
    }

    pub(super) fn source(&self) -> Arc<Source> {
        Arc::new(Source {
            name: self.name.clone(),
            text: self.text.to_string(),
        })
    }
}

impl Shader {
    pub(crate) fn translate(&self, language: Language, compute_capability: u32) -> Result<Vec<u8>> {
        let mut program = self.program(Variant::default())?;
        with_deep_stack(|| {
            if (self.options.strict_float || self.lifted.is_some()) && language != Language::Ptx {
                let mut target = Target::least(&program);
                // naga's HLSL cannot take the bits of an `f64`.
                target.f64 = target.f64.filter(|_| language != Language::Hlsl);
                if self.lifted.is_some() && language == Language::Spirv {
                    target.f64 = Some(Default::default());
                }
                program = program.raised(&target)?;
            }
            let written = match language {
                Language::Ptx => {
                    let ptx = ptx::translate(&program, compute_capability)?;
                    Ok(ptx.text.into_bytes())
                }
                Language::Spirv => write_spirv(&program),
                Language::Msl => write_msl(&program),
                Language::Hlsl => write_hlsl(&program),
            };
            written.map_err(|cause| {
                let message = format!("cannot be written as {language}: {cause}");
                let source = &program.source;
                source.error(ErrorKind::Unsupported, Span::UNDEFINED, &message)
            })
        })
    }
}

/// A translation, or why the language cannot express the kernel.
type Written = Result<Vec<u8>, Box<dyn std::error::Error>>;

fn write_spirv(program: &Program) -> Written {
    let options = spv::Options {
        // Vulkan 1.1's version, the first with subgroups.
        lang_version: (1, 3),
        flags: spv::WriterFlags::DEBUG,
        force_loop_bounding: false,
        zero_initialize_workgroup_memory: match program.options.skip_workgroup_zeroing {
            true => spv::ZeroInitializeWorkgroupMemoryMode::None,
            false => spv::ZeroInitializeWorkgroupMemoryMode::Polyfill,
        },
        ..spv::Options::default()
    };
    let words = spv::write_vec(&program.module, &program.info, &options, None)?;
    Ok(words.into_iter().flat_map(u32::to_le_bytes).collect())
}

pub(super) fn write_msl(program: &Program) -> Written {
    if program.interface.features.contains(&Feature::F64) {
        return Err("Metal has no f64".into());
    }
    // Slot `i` is buffer `i`, and the lengths of the runtime-sized arrays follow the last.
    let sizes = u8::try_from(program.slots.len()).map_err(|_| "it has too many bindings")?;
    let mut resources = msl::EntryPointResources {
        sizes_buffer: Some(sizes),
        ..Default::default()
    };
    for (index, slot) in (0..sizes).zip(&program.slots) {
        if slot.kind == SlotKind::Immediate {
            resources.immediates_buffer = Some(index);
            continue;
        }
        let binding = ResourceBinding {
            group: 0,
            binding: index.into(),
        };
        let target = msl::BindTarget {
            buffer: Some(index),
            mutable: slot.kind == SlotKind::Storage { writable: true },
            ..Default::default()
        };
        resources.resources.insert(binding, target);
    }
    let options = msl::Options {
        lang_version: (3, 1),
        per_entry_point_map: [(program.interface.entry.clone(), resources)].into(),
        fake_missing_bindings: false,
        zero_initialize_workgroup_memory: !program.options.skip_workgroup_zeroing,
        force_loop_bounding: !program.options.is_audited(),
        ..msl::Options::default()
    };
    let pipeline = msl::PipelineOptions::default();
    let (text, info) = msl::write_string(&program.module, &program.info, &options, &pipeline)?;
    for name in info.entry_point_names {
        name?;
    }
    Ok(text.into_bytes())
}

fn write_hlsl(program: &Program) -> Written {
    let mut kinds = program.slots.iter().map(|slot| slot.kind);
    let immediate = kinds.position(|kind| kind == SlotKind::Immediate);
    let mut features = program.interface.features.iter();
    let suits_fxc = features.all(|it| matches!(it, Feature::F64 | Feature::Immediates));
    let mut module = program.module.clone();
    let compiler = match suits_fxc {
        true => crate::ShaderCompiler::Fxc,
        false => crate::ShaderCompiler::Dxc,
    };
    rewrite_for_hlsl(&mut module, compiler);
    let options = hlsl::Options {
        // FXC's last, or else the first with 64-bit atomics.
        shader_model: match suits_fxc {
            true => hlsl::ShaderModel::V5_1,
            false => hlsl::ShaderModel::V6_6,
        },
        zero_initialize_workgroup_memory: !program.options.skip_workgroup_zeroing,
        force_loop_bounding: !program.options.is_audited(),
        immediates_target: immediate.map(|index| hlsl::BindTarget {
            register: index as u32,
            ..Default::default()
        }),
        // HLSL has no `num_workgroups`, so the host passes it here.
        special_constants_binding: Some(hlsl::BindTarget {
            space: 1,
            ..Default::default()
        }),
        restrict_indexing: false,
        ..hlsl::Options::default()
    };
    let (mut text, pipeline) = (String::new(), hlsl::PipelineOptions::default());
    let mut writer = hlsl::Writer::new(&mut text, &options, &pipeline);
    let info = writer.write(&module, &parse::validate(&module)?, None)?;
    for name in info.entry_point_names {
        name?;
    }
    Ok(text.into_bytes())
}
