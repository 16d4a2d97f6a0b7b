//! What WGSL text declares, found with no device.

use std::sync::Arc;

use super::{Interface, Shader, Translator, wgsl, with_deep_stack};
use crate::error::Result;
use crate::io::DType;

/// An `override` declaration.
#[derive(Clone, Debug, PartialEq)]
pub struct Override {
    pub(super) name: String,
    pub(super) id: Option<u16>,
    pub(super) dtype: DType,
    pub(super) is_required: bool,
    pub(super) default: Option<f64>,
}

impl Override {
    /// The name that it is set by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its `@id`, which it can also be set by.
    pub fn id(&self) -> Option<u16> {
        self.id
    }

    /// Its type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Whether it has no default, so that a kernel which uses it must be given a value.
    pub fn is_required(&self) -> bool {
        self.is_required
    }

    /// Its default, unless it has none or that depends on another override. `true` is 1.
    pub fn default_value(&self) -> Option<f64> {
        self.default
    }
}

impl Translator<'_> {
    /// The names of the `@compute` entry points, in the order of their declaration.
    pub fn entry_points(&self) -> Result<Vec<String>> {
        Ok(self.outline()?.entry_points)
    }

    /// The overrides that the text declares, whichever entry points use them.
    pub fn overrides(&self) -> Result<Vec<Override>> {
        Ok(self.outline()?.overrides)
    }

    /// What the entry point expects, with the overrides that have been set.
    pub fn interface(&self) -> Result<Interface> {
        let shader = Shader::parse(self.source(), self.options.clone())?;
        Ok(Arc::unwrap_or_clone(shader.interface))
    }

    fn outline(&self) -> Result<wgsl::Outline> {
        let source = self.source();
        if super::lift::is_ptx(&source.text) {
            return Ok(wgsl::Outline {
                entry_points: super::lift::entries(&source)?,
                overrides: Vec::new(),
            });
        }
        with_deep_stack(|| wgsl::outline(&source, &self.options))
    }
}
