//! Prints the scalar IR as PTX.

use super::{Program, Slot, SlotKind};
use crate::error::{Error, Result};

/// The largest uniform that travels among a kernel's parameters, which hold 4 KiB in all.
const MAX_INLINE_BYTES: u32 = 128;

/// How a slot reaches a CUDA kernel. Parameters follow the order of the slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Passing {
    /// Two parameters: a 64-bit global address, and the `u32` that `arrayLength` returns.
    AddressAndLength,
    /// One parameter that holds the slot's bytes.
    Inline,
    /// One parameter: the 64-bit global address of the slot's bytes.
    Address,
}

impl Passing {
    pub fn of(slot: &Slot) -> Self {
        match slot.kind {
            SlotKind::Storage { .. } => Self::AddressAndLength,
            _ if slot.bytes <= MAX_INLINE_BYTES => Self::Inline,
            _ => Self::Address,
        }
    }
}

/// A kernel as the CUDA driver receives it.
#[derive(Clone, Debug)]
pub(crate) struct Ptx {
    pub text: String,
    pub entry: String,
    /// The shared memory to ask for at launch, beyond what the text declares.
    pub dynamic_shared_bytes: u32,
}

/// Translates `program` for a GPU of compute capability `sm` (53, 90, ...).
pub(crate) fn translate(_program: &Program, _sm: u32) -> Result<Ptx> {
    Err(Error::internal("the PTX printer is not built yet"))
}
