//! What a kernel expects of its caller and of the device.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Layout;
use crate::info::Feature;

/// A kernel as its author declared it.
#[derive(Debug)]
pub(crate) struct Interface {
    pub entry: String,
    pub workgroup_size: [u32; 3],
    pub workgroup_bytes: u32,
    /// The variables that the entry point uses, by group and binding, with the immediate last.
    pub bindings: Vec<Binding>,
    /// Names that the module declares but this entry point never uses. Binding one is harmless.
    pub unused: Vec<String>,
    pub features: BTreeSet<Feature>,
}

impl Interface {
    /// The bindings as WGSL declares them, for a message that says what the kernel expects.
    pub fn declarations(&self) -> String {
        let declarations = self.bindings.iter().map(|binding| {
            let space = match binding.kind {
                SlotKind::Storage { writable: true } => "storage, read_write",
                SlotKind::Storage { writable: false } => "storage, read",
                SlotKind::Uniform => "uniform",
                SlotKind::Immediate => "immediate",
            };
            format!("var<{space}> {}: {}", binding.name, binding.type_name)
        });
        match self.bindings[..] {
            [] => "no bindings".to_owned(),
            _ => declarations.collect::<Vec<_>>().join("; "),
        }
    }
}

/// A storage, uniform or immediate variable.
#[derive(Clone, Debug)]
pub(crate) struct Binding {
    pub name: String,
    pub kind: SlotKind,
    /// As WGSL spells it, for messages: `array<vec2<f32>>`.
    pub type_name: String,
    /// The whole type's size or, if it ends in a runtime-sized array, that array's offset.
    pub fixed_bytes: u32,
    /// The stride of the runtime-sized array that ends the type.
    pub stride: Option<u32>,
    /// The WGSL name of the only scalar type in it (`"f32"`; atomics count as their scalar).
    pub scalar: Option<&'static str>,
    pub layout: Arc<Layout>,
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
    /// A uniform `vec4<u32>`: the launch's origin, its number, and two zeros.
    Ticket,
    /// A uniform `array<vec4<u32>, 2>`: this piece's first workgroup, and the whole grid's size.
    Grid,
    /// A uniform `array<vec4<u32>, N>`, an entry for each of the interface's bindings: the first element
    /// that the kernel sees as 0, and what `arrayLength` returns.
    Windows,
}

/// An indexing expression that the bounds pass guards.
#[derive(Clone, Debug)]
pub(crate) struct Site {
    /// Counted from 1.
    pub line: u32,
    pub variable: String,
    pub signed: bool,
    /// Whether the index has 64 bits.
    pub wide: bool,
}

impl Site {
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

/// The layout of the buffer in which kernels report an access out of bounds: `u32` words, all zero
/// while nothing is wrong.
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
    pub const WORDS: usize = 16;
}
