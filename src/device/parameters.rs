//! What a launch does for a kernel that was PTX: it packs the parameters, and supplies the variables.

use super::bindings::Given;
use super::call::Ready;
use super::kernel::Inner;
use super::region::Region;
use crate::error::{Error, ErrorKind, Result};
use crate::shader::lift::{Lifted, Place};

/// The widest access. wgpu may bind a buffer as an array of such.
const VECTOR_BYTES: u64 = 16;

impl Lifted {
    pub(super) fn has_variables(&self) -> bool {
        (self.places.iter()).any(|it| matches!(it, Place::Variable { .. }))
    }
}

impl Inner {
    /// Gives each optional binding that is missing its default, and a variable that was set by value its memory.
    pub(super) fn supply_defaults(
        &self,
        lifted: &Lifted,
        given: &mut [Option<Given>],
    ) -> Result<()> {
        let bindings = self.shader.interface.bindings.iter();
        for ((binding, place), given) in bindings.zip(&lifted.places).zip(given) {
            let contents = match (place, &*given) {
                (Place::Variable { contents, .. }, None) => &contents[..],
                (Place::Variable { .. }, Some(Given::Value(value))) => &value[..],
                (_, None) if binding.is_optional => {
                    *given = Some(Given::Value(
                        smallvec::smallvec![0; binding.fixed_bytes as usize],
                    ));
                    continue;
                }
                _ => continue,
            };
            let region = self.device().scratch(binding.fixed_bytes.into())?;
            region.zero_with_padding()?;
            if !contents.is_empty() {
                region.slice(0, contents.len() as u64).write(contents)?;
            }
            let may_write = true;
            *given = Some(Given::Storage { region, may_write });
        }
        Ok(())
    }

    /// Refuses a view that would misalign the kernel's accesses, and returns the pointers that are null.
    pub(super) fn check_pointers(&self, lifted: &Lifted, ready: &[Ready]) -> Result<Vec<usize>> {
        let mut nulls = Vec::new();
        for (index, (ready, passing)) in ready.iter().zip(&lifted.passings).enumerate() {
            let Ready::Storage { bound, .. } = ready else {
                continue;
            };
            let word = if passing.needs_whole_words { 4 } else { 1 };
            let (name, alignment) = (
                &self.shader.interface.bindings[index].name,
                passing.widest.max(word),
            );
            if !bound.offset.is_multiple_of(alignment.into()) {
                let message = format!(
                    "`{name}` is accessed {alignment} bytes at a time, so its view cannot start at byte {}",
                    bound.offset
                );
                let error = Error::new(ErrorKind::InvalidBinding, message);
                return Err(self.about(error.with("binding", name.as_str())));
            }
            if bound.bytes == 0 {
                nulls.push(index);
            }
        }
        Ok(nulls)
    }

    /// The bytes of [`Role::Parameters`](crate::shader::Role). With `windows`, it widens each buffer's range to
    /// one that any driver can bind.
    pub(super) fn pack_parameters(
        &self,
        lifted: &Lifted,
        ready: &mut [Ready],
        windows: bool,
    ) -> Result<Vec<u8>> {
        let mut packed = vec![0; lifted.packed_bytes as usize];
        let mut put =
            |at: u32, bytes: &[u8]| packed[at as usize..][..bytes.len()].copy_from_slice(bytes);
        let bindings = self.shader.interface.bindings.iter();
        // A struct comes before the pointers in it.
        for ((binding, passing), ready) in bindings.zip(&lifted.passings).zip(ready) {
            let (region, bound) = match ready {
                Ready::Storage { region, bound, .. } => (region, bound),
                Ready::Value(bytes) => {
                    put(passing.at, bytes);
                    continue;
                }
                Ready::Stored(_) => continue,
            };
            let (length, mut start) = (bound.bytes as u32, 0);
            if !self.shared.capabilities.free_bindings
                && length < passing.narrowest
                && passing.address.is_some()
            {
                // No access fits in it.
                *region = Region::allocate(&self.shared, VECTOR_BYTES, || ())?;
                bound.cover(region);
            } else if windows {
                start = bound.widen(1);
                self.check_binding_size(&binding.name, bound.bytes)?;
            }
            if passing.needs_whole_words {
                bound.bytes = bound.bytes.next_multiple_of(4);
            }
            if let Some((at, address)) = passing.address {
                put(at, &if length == 0 { 0 } else { address }.to_le_bytes());
                put(passing.at, bytemuck::bytes_of(&[start, length]));
            }
        }
        Ok(packed)
    }
}
