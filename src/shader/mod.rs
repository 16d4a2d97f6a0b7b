//! From WGSL or PTX to what each backend runs.
//!
//! [`Shader::parse`] checks a kernel and reflects its [`Interface`]. [`Shader::program`] then applies
//! the bounds pass and any [`Variant`], which gives the one naga module that every backend starts from.

pub(crate) mod cuda;
mod diagnostic;
mod interface;
pub(crate) mod ir;
mod layout;
pub(crate) mod lift;
mod limits;
mod lower;
mod modules;
mod outline;
mod parse;
mod passes;
mod printf;
pub(crate) mod ptx;
pub(crate) mod raise;
mod reflect;
mod texture;
mod translate;
mod twin;
mod usage;
pub(crate) mod variation;
mod wgsl;

use std::sync::Arc;

use crate::error::Result;

pub use cuda::CudaCompiler;
pub(crate) use interface::*;
pub use interface::{Binding, BindingKind, Interface};
pub(crate) use layout::Parts;
pub use layout::{Layout, Member};
pub(crate) use limits::MAX_SOURCE_BYTES;
pub(crate) use lower::{lower, lower_varied};
pub use modules::read_kernel;
pub(crate) use modules::{Files, add_module};
pub use outline::Override;
pub(crate) use parse::with_deep_stack;
pub(crate) use passes::hlsl::rewrite_for_hlsl;
pub(crate) use passes::{lookups::move_tables_to_buffer, rounding::round_by_floor_and_ceil};
pub(crate) use printf::{Message, log};
#[cfg(feature = "wgpu-31")]
pub(crate) use texture::image_formats;
pub use texture::{AddressMode, CompareFunction, FilterMode, ImageFormat, Sampler};
pub(crate) use texture::{Encoding, ImageShape, Specialization, TextureClass, TextureType};
pub use translate::{Language, Translator};
pub use twin::Twin;
pub(crate) use twin::TwinLanguage;

/// Where a kernel's text came from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Source {
    /// The file's name, for messages.
    pub name: String,
    /// With the [`modules`] that it imports.
    pub text: String,
}

/// What a kernel does with an index that is out of bounds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum BoundsPolicy {
    /// As `Ignore`, and the first such access is written to the [`report`] buffer.
    #[default]
    Report,
    /// Stores are dropped and loads give zero.
    Ignore,
    Unchecked,
}

/// Everything besides the source that decides which kernel is built.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Options {
    /// `None` takes the module's only compute entry point.
    pub entry: Option<String>,
    /// Each override's or condition's name or id, and the bits of its value as an `f64`.
    pub overrides: Vec<(String, u64)>,
    pub bounds: BoundsPolicy,
    pub strict_float: bool,
    /// Off for built-in kernels that write workgroup memory before they read it.
    pub skip_workgroup_zeroing: bool,
    /// Asks CUDA to hold registers down so that this many workgroups fit on a multiprocessor.
    pub resident_workgroups: Option<u32>,
    /// Has CUDA make atomic loads of storage acquire, and updates with no result release. With a barrier on each
    /// side, one workgroup can then hand its results to another.
    pub ordered_atomics: bool,
    /// Has CUDA's cache give up first what comes from this binding, and what is stored after the last release. That
    /// leaves it to what workgroups hand each other.
    pub streamed: Option<String>,
    /// It is built in, short, and usually queued right behind another kernel, so its start is worth hiding.
    pub follows_kernel: bool,
    /// The kernel declares the bounds pass's `isogpu_first_fault` itself, and reports by setting it.
    pub raises_faults: bool,
    /// No launch takes the default [`Variant`], so it is not compiled.
    pub variants_only: bool,
    /// What CUDA runs in place of the WGSL.
    pub twin: Option<Twin>,
    /// What PTX leaves to the launch: the size of a block, and of its `extern __shared__` array.
    pub workgroup_size: Option<[u32; 3]>,
    pub dynamic_shared_bytes: u32,
}

impl Options {
    /// Whether the kernel is built in, or vouched for as one, so that its loops are known to end.
    pub fn is_audited(&self) -> bool {
        self.skip_workgroup_zeroing
    }
}

/// A slower form of a kernel, built only when a launch needs it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Variant {
    /// The launch is one piece of a larger grid: ids and counts come from [`Role::Grid`].
    pub split_grid: bool,
    /// The bindings cover more than the kernel may see: each runtime-sized array's first element and
    /// length come from [`Role::Windows`]. Every storage binding is declared `read_write`, because
    /// wgpu refuses one buffer bound both ways.
    pub windows: bool,
    /// The size of the grid is in device memory, and `num_workgroups` comes from [`Role::Counts`].
    pub counted: Option<Counted>,
    /// The uniforms and immediates, by their index in the interface, that are read from a storage buffer.
    pub stored_values: Vec<usize>,
    /// The bindings of a lifted kernel, by their index in the interface, whose buffers are empty.
    pub null_pointers: Vec<usize>,
}

/// How a grid whose size is in device memory is launched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Counted {
    /// The driver reads the size.
    Indirect,
    /// The host launches a fixed row of workgroups, and the PTX deals the real ones out among them.
    Rounds,
}

/// A parsed and validated kernel: one entry point, with its overrides applied.
#[derive(Clone, Debug)]
pub(crate) struct Shader {
    /// The text that the module's spans index.
    pub source: Arc<Source>,
    pub options: Options,
    pub interface: Arc<Interface>,
    module: naga::Module,
    info: naga::valid::ModuleInfo,
    /// One for each of the interface's bindings.
    slots: Vec<Slot>,
    textures: Option<texture::Lowered>,
    /// Set where the source is PTX. The module and the slots are then empty.
    pub lifted: Option<Arc<lift::Lifted>>,
}

impl Shader {
    pub fn parse(source: Arc<Source>, options: Options) -> Result<Self> {
        if lift::is_ptx(&source.text) {
            return lift::shader(source, options);
        }
        if options.workgroup_size.is_some() || options.dynamic_shared_bytes > 0 {
            let message = "WGSL declares its own workgroup size and workgroup memory; only CUDA takes them from outside";
            return Err(crate::Error::invalid_argument(message));
        }
        with_deep_stack(|| parse::shader(source, options))
    }

    /// The conditions of `source`, and the overrides that it has when `is_on` gives their values.
    pub fn settable_names(
        source: &Source,
        is_on: impl Fn(&str) -> bool + Sync,
    ) -> Result<Vec<String>> {
        match lift::is_ptx(&source.text) {
            true => Ok(Vec::new()),
            false => with_deep_stack(|| wgsl::settable_names(source, &is_on)),
        }
    }

    /// The size of the interface's binding at `index`, with one element in a runtime-sized array.
    pub fn least_bytes(&self, index: usize) -> u32 {
        match self.lifted {
            Some(_) => self.interface.bindings[index].layout.size(),
            None => self.slots[index].bytes,
        }
    }

    pub fn program(&self, variant: Variant) -> Result<Program> {
        match &self.lifted {
            Some(lifted) => lift::program(self, lifted, variant),
            None => with_deep_stack(|| passes::program(self, variant)),
        }
    }
}

/// Names for a message: "`a`, `b`", or "none".
pub(crate) fn quoted_list(names: &[impl AsRef<str>]) -> String {
    let quoted = names.iter().map(|name| format!("`{}`", name.as_ref()));
    match names {
        [] => "none".to_owned(),
        _ => quoted.collect::<Vec<_>>().join(", "),
    }
}

/// A kernel as a backend receives it.
#[derive(Debug)]
pub(crate) struct Program {
    /// Holds one entry point, no overrides, and nothing that the entry point does not use.
    pub module: naga::Module,
    pub info: naga::valid::ModuleInfo,
    /// A launch passes one argument for each, in this order. Slot `i` is `@group(0) @binding(i)`,
    /// except for the one of kind [`SlotKind::Immediate`].
    pub slots: Vec<Slot>,
    /// What the site numbers in a bounds report stand for.
    pub sites: Vec<Site>,
    pub variant: Variant,
    pub source: Arc<Source>,
    pub options: Options,
    pub interface: Arc<Interface>,
    /// Set where the source is PTX. The module then only declares the slots.
    pub lifted: Option<Arc<lift::Emitted>>,
}

impl Program {
    /// What the lines in its IR stand for.
    pub fn files(&self) -> Files {
        (self.lifted.as_ref()).map_or_else(|| self.source.files(), |it| it.files.clone())
    }
}
