//! Textures, kept in storage buffers.
//!
//! One pass turns each texture into a buffer of texels, and each texture built-in into a call of WGSL from
//! `wgsl/`. No backend ever sees a texture, so all give the same values and the same bounds reports.
//!
//! A kernel does not declare a sampled texture's format, or how a sampler filters. Deciding those at run time would
//! put every format's decoder behind every read, so the pass is run again for each [`Specialization`] that is launched.

mod declared;
mod format;
mod library;
mod link;
mod lower;
mod sampler;
mod shape;
mod uses;

use std::sync::Arc;

use super::{Axis, Shader, quoted_list, with_deep_stack};
use crate::error::{Error, Result};

pub(crate) use declared::{TextureClass, TextureType};
pub(crate) use format::Encoding;
pub use format::ImageFormat;
#[cfg(feature = "wgpu-31")]
pub(crate) use format::image_formats;
use sampler::SamplerModes;
pub use sampler::{AddressMode, CompareFunction, FilterMode, Sampler};
pub(crate) use shape::ImageShape;

/// The private variable that stands for the uniform of [`Role::Extents`](super::Role::Extents) until that has a slot.
pub(super) const EXTENTS: &str = "__isogpu_extents";
/// The private variable that the bounds pass is to keep a thread's first bad access in.
pub(super) const FIRST_FAULT: &str = "__isogpu_first_fault";

/// What a launch decides about a kernel's code. Both lists are in the interface's order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Specialization {
    /// Each one's format and number of mip levels.
    pub textures: Vec<(ImageFormat, u32)>,
    pub samplers: Vec<SamplerModes>,
}

/// What the pass leaves with a shader.
#[derive(Clone, Debug)]
pub(super) struct Lowered {
    /// The shader that still has its textures.
    original: Arc<Shader>,
    specialization: Specialization,
    /// The first of the program's sites, in order.
    pub sites: Vec<TextureSite>,
}

/// One index of one use of a texture.
#[derive(Clone, Debug)]
pub(super) struct TextureSite {
    pub span: naga::Span,
    pub texture: String,
    pub axis: Axis,
    pub is_signed: bool,
}

/// `shader` with no textures left in it.
pub(super) fn lower(shader: Shader) -> Result<Shader> {
    let variables = &shader.module.global_variables;
    match variables.fetch_if(|it| it.space == naga::AddressSpace::Handle) {
        Some(_) => lower::shader(&Arc::new(shader), None),
        None => Ok(shader),
    }
}

impl Shader {
    pub fn is_specialized_for(&self, specialization: &Specialization) -> bool {
        (self.textures.as_ref()).is_none_or(|it| it.specialization == *specialization)
    }

    /// The same kernel for other images and samplers.
    pub fn specialize(&self, specialization: &Specialization) -> Result<Self> {
        match &self.textures {
            Some(it) => with_deep_stack(|| lower::shader(&it.original, Some(specialization))),
            None => Ok(self.clone()),
        }
    }
}

/// The one of `choices` whose name is `text`.
fn named<T>(text: &str, choices: impl IntoIterator<Item = (&'static str, T)>) -> Result<T> {
    let mut names = Vec::new();
    for (name, choice) in choices {
        if name.eq_ignore_ascii_case(text.trim()) {
            return Ok(choice);
        }
        names.push(name);
    }
    let message = format!("`{text}` is not one of {}", quoted_list(&names));
    Err(Error::invalid_argument(message))
}
