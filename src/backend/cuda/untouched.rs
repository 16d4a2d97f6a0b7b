//! A user's own PTX, run as the compiler left it, to judge its lifted form by.

use std::ffi::c_void;
use std::sync::Arc;

use cudarc::driver::sys::{CUdeviceptr, CUstream};

use super::context::Context;
use super::encode::{address, write};
use super::function::Function;
use super::memory::DeviceMemory;
use crate::backend::{Argument, Dispatch};
use crate::error::Result;
use crate::shader::lift::{Lifted, Place};

/// How a launch's arguments, one for each binding, reach the kernel.
pub(super) struct Untouched {
    lifted: Arc<Lifted>,
    /// By binding.
    variables: Vec<Option<Variable>>,
}

struct Variable {
    address: CUdeviceptr,
    bytes: usize,
    /// What it starts each launch with.
    initial: DeviceMemory,
}

impl Untouched {
    /// The context must be current.
    pub fn new(context: &Arc<Context>, function: &Function, lifted: &Arc<Lifted>) -> Result<Self> {
        let variables = lifted.places.iter().map(|place| {
            let Place::Variable { symbol, .. } = place else {
                return Ok(None);
            };
            let Some((address, bytes)) = function.variable(symbol)? else {
                return Ok(None);
            };
            let initial = DeviceMemory::allocate(context, bytes as u64)?;
            // SAFETY: both are device memory of this size, and the context keeps its stream alive.
            context.check(unsafe {
                (context.api.copy_on_device)(initial.address, address, bytes, context.compute)
            })?;
            Ok(Some(Variable {
                address,
                bytes,
                initial,
            }))
        });
        Ok(Self {
            lifted: Arc::clone(lifted),
            variables: variables.collect::<Result<_>>()?,
        })
    }

    /// A variable gets its buffer's contents before the launch, and gives them back after it.
    ///
    /// # Safety
    /// As for [`enqueue`](super::encode::enqueue), and the kernel must stay inside its buffers.
    pub unsafe fn launch(
        &self,
        context: &Context,
        stream: CUstream,
        function: &Function,
        dispatch: &Dispatch,
    ) -> Result<()> {
        let copy = |to, from, bytes| match bytes {
            0 => Ok(()),
            // SAFETY: each call gives two ranges of device memory that hold at least `bytes`.
            _ => context.check(unsafe { (context.api.copy_on_device)(to, from, bytes, stream) }),
        };
        let mut parameters = Vec::from_iter(
            self.lifted
                .parameters
                .iter()
                .map(|&bytes| vec![0u8; bytes as usize]),
        );
        let mut fill = |parameter: usize, offset: usize, bytes: &[u8]| {
            let room = parameters
                .get_mut(parameter)
                .into_iter()
                .flatten()
                .skip(offset);
            room.zip(bytes).for_each(|(to, from)| *to = *from);
        };
        let given = || self.lifted.places.iter().zip(&dispatch.arguments);
        for (place, argument) in given() {
            if let (&Place::Value { parameter }, Argument::Bytes(bytes)) = (place, argument) {
                fill(parameter, 0, bytes);
            }
        }
        for (place, argument) in given() {
            if let &Place::Pointer { parameter, offset } = place {
                let pointer = match argument {
                    Argument::Address(span) if span.bytes > 0 => address(span)?,
                    _ => 0,
                };
                fill(parameter, offset as usize, &pointer.to_le_bytes());
            }
        }

        let mut copied_back = Vec::new();
        for (variable, argument) in self.variables.iter().zip(&dispatch.arguments) {
            let Some(variable) = variable else {
                continue;
            };
            copy(variable.address, variable.initial.address, variable.bytes)?;
            match argument {
                Argument::Address(span) if span.bytes > 0 => {
                    let (buffer, bytes) = (address(span)?, variable.bytes.min(span.bytes as usize));
                    copy(variable.address, buffer, bytes)?;
                    copied_back.push((buffer, variable.address, bytes));
                }
                Argument::Bytes(bytes) if bytes.len() == variable.bytes => {
                    // SAFETY: the variable has the bytes' length.
                    unsafe { write(context, stream, variable.address, bytes) }?
                }
                _ => {}
            }
        }
        let mut pointers = Vec::from_iter(
            parameters
                .iter_mut()
                .map(|it| it.as_mut_ptr().cast::<c_void>()),
        );
        // SAFETY: there is a value of the declared size for each parameter, which the driver has read when it returns.
        let status = unsafe { function.launch(stream, dispatch.workgroups, &mut pointers) };
        context.check(status)?;
        (copied_back.into_iter()).try_for_each(|(to, from, bytes)| copy(to, from, bytes))
    }
}

/// The newest PTX that a driver for this version of CUDA loads.
fn newest_isa(driver: u32) -> (u32, u32) {
    match (driver / 1000, driver % 1000 / 10) {
        (..=10, _) => (6, 5),
        (12, minor @ 6..) => (8, minor - 1),
        (major, minor) => (major - 4, minor),
    }
}

/// `ptx`, with no later `.version` and `.target` than the driver and the card take. The driver still refuses an
/// instruction that those lack. Line information goes too, since its syntax has grown.
pub(super) fn for_card(ptx: &str, sm: u32, driver: u32) -> String {
    let (major, minor) = newest_isa(driver);
    let mut is_older = false;
    let lines = ptx.lines().map(|line| {
        let mut words = line.split([' ', '\t', ',']).filter(|it| !it.is_empty());
        let number = |text: &str| text.parse::<u32>().ok();
        match (words.next(), words.next().unwrap_or_default()) {
            (Some(".version"), version)
                if version
                    .split_once('.')
                    .and_then(|it| number(it.0).zip(number(it.1)))
                    > Some((major, minor)) =>
            {
                is_older = true;
                format!(".version {major}.{minor}\n")
            }
            (Some(".target"), target) if target.strip_prefix("sm_").and_then(number) > Some(sm) => {
                format!(".target sm_{sm}\n")
            }
            (Some(".loc"), _) if is_older => "\n".to_owned(),
            _ => format!("{line}\n"),
        }
    });
    let mut text = String::from_iter(lines);
    if is_older && let Some(at) = text.find("\n\t.section\t.debug_str") {
        text.truncate(at + 1);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::for_card;

    #[test]
    fn only_what_is_too_new_for_the_card_changes() {
        let ptx = ".version 8.8\n.target sm_75\n\t.loc\t1 2 3, function_name a, inlined_at 1 4 5\n\tret;\n";
        assert_eq!(for_card(ptx, 90, 12_090), ptx);
        assert_eq!(
            for_card(ptx, 53, 10_020),
            ".version 6.5\n.target sm_53\n\n\tret;\n"
        );
        assert_eq!(
            for_card(ptx, 87, 12_060),
            ".version 8.5\n.target sm_75\n\n\tret;\n"
        );
    }
}
