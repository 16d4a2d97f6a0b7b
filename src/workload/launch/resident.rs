//! Launches on buffers that stay on the device from one step of a case to the next.

use super::packing::{Form, Packing};
use super::{Contents, Launch, PreparedKernel};
use crate::device::{Device, Kernel};
use crate::error::Result;
use crate::io::{Array, DType};
use crate::shader::{Binding, BoundsPolicy, SlotKind, Source};

impl PreparedKernel {
    /// Drops the bounds checks. The caller must have the user's leave.
    pub fn unchecked(mut self) -> Self {
        self.options.bounds = BoundsPolicy::Unchecked;
        self
    }

    pub fn build(&self, gpu: &Device) -> Result<Kernel> {
        gpu.kernel_from(Source::clone(&self.source), self.options.clone())
    }

    /// The bytes of each uniform that the settings fill.
    pub fn set_uniforms(&self) -> Result<Vec<(String, Vec<u8>)>> {
        let uniforms = self.uniforms_from_settings()?.into_iter();
        uniforms
            .map(|uniform| Ok((uniform.name().to_owned(), uniform.finish()?)))
            .collect()
    }

    /// Fails unless every binding is one of `given`.
    pub fn require(&self, given: &[&str]) -> Result<()> {
        let needed = self
            .interface
            .bindings
            .iter()
            .filter(|it| !it.is_optional());
        let mut names = needed.map(|it| it.name.as_str());
        (names.find(|name| !given.contains(name)))
            .map_or(Ok(()), |name| Err(self.binding_error(name, "has no value")))
    }

    /// The element type and shape of the array that fills `name`, a binding of fixed size, if that is used.
    pub fn array_for(&self, name: &str) -> Result<Option<(DType, Vec<usize>)>> {
        let form = self.find(name)?.map(|it| Packing::new(it).form_over(&[]));
        Ok(form.map(|form| (form.dtype, form.shape)))
    }

    /// How an array lies in the binding `name`, or `None` if the entry point does not use that.
    pub fn place(&self, name: &str, dtype: DType, shape: &[usize]) -> Result<Option<Placement>> {
        let Some(binding) = self.find(name)? else {
            return Ok(None);
        };
        let binding = &*self.typed(binding, dtype);
        let packing = Packing::new(binding);
        if dtype.real() != packing.dtype() {
            let problem = format!("it takes {}, not {dtype}", packing.dtype());
            return Err(packing.mismatch(problem));
        }
        Ok(Some(Placement {
            form: packing.form_of(dtype, shape)?,
            binding: binding.clone(),
        }))
    }
}

impl Launch {
    /// The name, element type and shape of the array that each binding has.
    pub fn arrays(&self) -> impl Iterator<Item = (&str, DType, Vec<usize>)> {
        let bindings = self.kernel.interface.bindings.iter();
        bindings
            .zip(&self.contents)
            .flat_map(|(binding, contents)| {
                let Form { dtype, shape, .. } = match contents {
                    Contents::Absent => return Vec::new(),
                    Contents::Buffer(_, form) => form.clone(),
                    Contents::Uniform(_) => Packing::new(binding).form_over(&[]),
                    Contents::Texture(levels) => {
                        let levels = levels.iter();
                        return Vec::from_iter(
                            levels.map(|(name, it)| (&**name, it.dtype(), it.shape().to_vec())),
                        );
                    }
                };
                vec![(binding.name.as_str(), dtype, shape)]
            })
    }
}

/// An array in the layout that WGSL gives one binding.
#[derive(Clone, Debug)]
pub(crate) struct Placement {
    binding: Binding,
    form: Form,
}

impl Placement {
    pub fn is_storage(&self) -> bool {
        matches!(self.binding.kind, SlotKind::Storage { .. })
    }

    /// The binding's type, if its bytes are not simply the array's.
    pub fn padded_type(&self) -> Option<&str> {
        let is_dense = Packing::new(&self.binding).is_dense(&self.form);
        (!is_dense).then_some(&self.binding.type_name)
    }

    /// The binding's layout, if its scalars are not all of one type.
    pub fn mixed_layout(&self) -> Option<&crate::shader::Layout> {
        (self.binding.scalar.is_none()).then_some(&self.binding.layout)
    }

    pub fn bytes(&self) -> usize {
        Packing::new(&self.binding).bytes(&self.form)
    }

    pub fn pack(&self, array: Array) -> Result<Array> {
        Ok(Packing::new(&self.binding).pack(array)?.0)
    }

    pub fn unpack(&self, read: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Array> {
        Packing::new(&self.binding).unpack(&self.form, read)
    }
}
