//! What a kernel expects of its caller and of the device.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{ImageFormat, Layout, TextureClass, TextureType};
use crate::info::Feature;
use crate::io::DType;

/// An entry point as its author declared it, with its overrides applied.
#[derive(Clone, Debug)]
pub struct Interface {
    pub(crate) entry: String,
    pub(crate) workgroup_size: [u32; 3],
    pub(crate) workgroup_bytes: u32,
    /// The variables that the entry point uses, by group and binding, with the immediate last.
    pub(crate) bindings: Vec<Binding>,
    /// Those and its samplers, which have no slots. Empty if it has no samplers.
    pub(crate) with_samplers: Vec<Binding>,
    /// Names that the module declares but this entry point never uses. Binding one is harmless.
    pub(crate) unused: Vec<String>,
    pub(crate) features: BTreeSet<Feature>,
}

impl Interface {
    /// The entry point's name.
    pub fn entry(&self) -> &str {
        &self.entry
    }

    /// The threads along each dimension of a workgroup.
    pub fn workgroup_size(&self) -> [u32; 3] {
        self.workgroup_size
    }

    /// The bytes of workgroup memory that it uses.
    pub fn workgroup_bytes(&self) -> u32 {
        self.workgroup_bytes
    }

    /// The features that a device needs to run it.
    pub fn features(&self) -> &BTreeSet<Feature> {
        &self.features
    }

    /// The variables that it uses and a launch must give, in order of group and binding.
    pub fn bindings(&self) -> &[Binding] {
        match self.with_samplers.is_empty() {
            true => &self.bindings,
            false => &self.with_samplers,
        }
    }

    /// The one of its [`bindings`](Self::bindings) that is called `name`.
    pub fn binding(&self, name: &str) -> Option<&Binding> {
        self.bindings().iter().find(|binding| binding.name == name)
    }

    pub(crate) fn samplers(&self) -> impl Iterator<Item = &Binding> {
        self.with_samplers.iter().filter(|it| it.is_sampler)
    }

    /// The bindings as WGSL declares them, for a message that says what the kernel expects.
    pub(crate) fn declarations(&self) -> String {
        let declarations = self.bindings().iter().map(|binding| {
            let space = match binding.kind {
                _ if binding.layout().is_none() => {
                    return format!("var {}: {}", binding.name, binding.type_name);
                }
                SlotKind::Storage { writable: true } => "storage, read_write",
                SlotKind::Storage { writable: false } => "storage, read",
                SlotKind::Uniform => "uniform",
                SlotKind::Immediate => "immediate",
            };
            format!("var<{space}> {}: {}", binding.name, binding.type_name)
        });
        match self.bindings() {
            [] => "no bindings".to_owned(),
            _ => declarations.collect::<Vec<_>>().join("; "),
        }
    }
}

/// A variable that a launch gives a kernel.
#[derive(Clone, Debug)]
pub struct Binding {
    pub(crate) name: String,
    pub(crate) kind: SlotKind,
    pub(crate) place: Option<naga::ResourceBinding>,
    /// As WGSL spells it, for messages: `array<vec2<f32>>`.
    pub(crate) type_name: String,
    /// The whole type's size or, if it ends in a runtime-sized array, that array's offset.
    pub(crate) fixed_bytes: u32,
    /// The stride of the runtime-sized array that ends the type.
    pub(crate) stride: Option<u32>,
    /// The only scalar type in it. Atomics count as their scalar.
    pub(crate) scalar: Option<DType>,
    pub(crate) layout: Arc<Layout>,
    /// Set for a texture, which the other fields then describe as the buffer of its texels.
    pub(crate) texture: Option<TextureType>,
    pub(crate) is_sampler: bool,
    pub(crate) is_optional: bool,
}

impl Binding {
    /// The name that it is bound by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its `@group`. An immediate has none.
    pub fn group(&self) -> Option<u32> {
        self.place.map(|place| place.group)
    }

    /// Its `@binding`. An immediate has none.
    pub fn number(&self) -> Option<u32> {
        self.place.map(|place| place.binding)
    }

    /// What is bound to it.
    pub fn kind(&self) -> BindingKind {
        match self.kind {
            _ if self.texture.is_some() => BindingKind::Texture,
            _ if self.is_sampler => BindingKind::Sampler,
            SlotKind::Storage { .. } => BindingKind::Storage,
            SlotKind::Uniform => BindingKind::Uniform,
            SlotKind::Immediate => BindingKind::Immediate,
        }
    }

    /// Whether the kernel may write it.
    pub fn is_writable(&self) -> bool {
        self.kind == SlotKind::Storage { writable: true }
    }

    /// Whether a launch may leave it out: a CUDA kernel's variable, or a parameter that it never reads.
    pub fn is_optional(&self) -> bool {
        self.is_optional
    }

    /// Its type as WGSL spells it: `array<vec2<f32>>`.
    pub fn type_name(&self) -> &str {
        &self.type_name
    }

    /// The layout of its bytes. Every buffer and value has one; a texture or a sampler does not.
    pub fn layout(&self) -> Option<&Layout> {
        (self.texture.is_none() && !self.is_sampler).then_some(&self.layout)
    }

    /// The format that a storage texture declares.
    pub fn format(&self) -> Option<ImageFormat> {
        match self.texture?.class {
            TextureClass::Storage(format) => Some(format),
            _ => None,
        }
    }
}

/// What a [`Binding`] takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BindingKind {
    /// A buffer, for a `var<storage>`.
    Storage,
    /// A value, for a `var<uniform>`.
    Uniform,
    /// A value, for a `var<immediate>`.
    Immediate,
    /// An image, for a sampled, depth or storage texture.
    Texture,
    /// A sampler.
    Sampler,
}

impl BindingKind {
    /// The kind's stable name, as JSON output spells it: `"storage"`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Storage => "storage",
            Self::Uniform => "uniform",
            Self::Immediate => "immediate",
            Self::Texture => "texture",
            Self::Sampler => "sampler",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SlotKind {
    /// Passed as a range of a buffer, with the length of its runtime-sized array (or 1).
    Storage { writable: bool },
    /// Passed as bytes.
    Uniform,
    /// Passed as bytes.
    Immediate,
}

/// One argument of a [`Program`](super::Program).
#[derive(Clone, Debug)]
pub(crate) struct Slot {
    pub role: Role,
    pub kind: SlotKind,
    pub global: naga::Handle<naga::GlobalVariable>,
    /// The size of a uniform or immediate; the least size of a storage binding.
    pub bytes: u32,
}

/// Who fills a slot. The author's bindings come first, in the interface's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// The binding at this index of [`Interface::bindings`].
    Binding(usize),
    /// The [`report`] buffer. A kernel with nothing to check has neither this nor `Ticket`.
    Report,
    /// The [`log`](super::log) buffer, for a kernel that prints. It has a `Ticket` too.
    Log,
    /// A uniform `vec4<u32>`: the launch's origin, its number, and two zeros.
    Ticket,
    /// A uniform `array<vec4<u32>, 2>`: this piece's first workgroup, and the whole grid's size.
    Grid,
    /// A uniform `array<vec4<u32>, N>`, an entry for each of the interface's bindings: the first element
    /// that the kernel sees as 0, and what `arrayLength` returns.
    Windows,
    /// A uniform `array<vec4<u32>, N>`. For each level of each texture: its width, its height, its depth or layers,
    /// and the index of its first texel. Then for each sampler, the bits of its least and greatest level of detail.
    Extents,
    /// A read-only storage `vec4<u32>` that starts with the size of a [`Counted`](super::Counted) grid.
    Counts,
    /// A uniform with a lifted kernel's values and the extents of its buffers, as each
    /// [`Passing`](super::lift::Passing) says.
    Parameters,
}

/// An indexing expression that the bounds pass guards, or a `printf` or an `assert`.
#[derive(Clone, Debug)]
pub(crate) struct Site {
    pub file: String,
    /// Counted from 1.
    pub line: u32,
    pub variable: String,
    pub signed: bool,
    /// Whether the index has 64 bits.
    pub wide: bool,
    pub message: Option<super::Message>,
    /// What the index is, where the variable is a texture.
    pub axis: Option<Axis>,
    /// Set for an access through a pointer. With no `variable`, that is in no allocation.
    pub reach: Option<Reach>,
}

/// An access of `bytes` bytes, at the offset `index * scale + constant` from the address `base`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reach {
    /// "a load".
    pub verb: &'static str,
    pub bytes: u32,
    pub scale: u64,
    pub constant: i64,
    pub base: u64,
    /// Whether the site's `variable` is a name, or else a description.
    pub is_named: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Axis {
    X,
    Y,
    Z,
    Layer,
    Level,
}

impl Axis {
    /// What a message calls an index along it, and its length.
    pub fn words(self) -> [&'static str; 2] {
        match self {
            Self::X => ["x", "width"],
            Self::Y => ["y", "height"],
            Self::Z => ["z", "depth"],
            Self::Layer => ["layer", "layer count"],
            Self::Level => ["level", "level count"],
        }
    }
}

impl Site {
    /// Whether it is a `printf`.
    pub fn prints(&self) -> bool {
        (self.message.as_ref()).is_some_and(|message| message.condition.is_none())
    }

    /// The index that the words of a [`report`] from this site hold.
    pub fn index(&self, words: &[u32]) -> i128 {
        let low = words[report::INDEX];
        let both = u64::from(words[report::INDEX_HIGH]) << 32 | u64::from(low);
        match (self.signed, self.wide) {
            (false, _) => both.into(),
            (true, false) => (low as i32).into(),
            (true, true) => (both as i64).into(),
        }
    }
}

/// The layout of the buffer in which kernels report an access out of bounds or a failed assertion: `u32`
/// words, all zero while nothing is wrong.
pub(crate) mod report {
    /// Swapped to 1 by each thread that is out of bounds. The one that finds 0 writes `ORIGIN` to `INDEX_HIGH`.
    pub const CLAIMED: usize = 0;
    /// The greatest launch number of any thread that was out of bounds.
    pub const LAST_LAUNCH: usize = 1;
    pub const ORIGIN: usize = 2;
    pub const LAUNCH: usize = 3;
    /// An index into [`Program::sites`](crate::shader::Program::sites).
    pub const SITE: usize = 4;
    pub const INDEX: usize = 5;
    pub const LENGTH: usize = 6;
    /// Three words: the thread's `global_invocation_id`.
    pub const THREAD: usize = 7;
    /// The upper half of a 64-bit index.
    pub const INDEX_HIGH: usize = 10;
    /// Where a failed assertion has its values instead.
    pub const ASSERTED: [usize; 3] = [INDEX, LENGTH, INDEX_HIGH];
    pub const WORDS: usize = 16;
}
