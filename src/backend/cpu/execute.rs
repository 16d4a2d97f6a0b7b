//! Carries out one command on the CPU.

use std::slice;

use super::block::Block;
use super::exec::{Executable, Memory};
use super::staging::{CpuStaging, CpuTimestamps};
use crate::backend::command::own;
use crate::backend::{Argument, Command, Dispatch, Span, host};
use crate::error::{Error, Result};

fn start_of(span: &Span) -> Result<*mut u8> {
    Ok(span.memory.get::<Block>()?.range(span.offset, span.bytes))
}

/// # Safety
/// Nothing may write the span while the slice lives.
unsafe fn bytes_of<'a>(span: &Span) -> Result<&'a [u8]> {
    // SAFETY: the range is inside an initialised block, and the caller vouches for the rest.
    Ok(unsafe { slice::from_raw_parts(start_of(span)?, span.bytes as usize) })
}

/// # Safety
/// Nothing else may use the span while the slice lives.
unsafe fn bytes_mut<'a>(span: &Span) -> Result<&'a mut [u8]> {
    // SAFETY: the range is inside an initialised block, and the caller vouches for the rest.
    Ok(unsafe { slice::from_raw_parts_mut(start_of(span)?, span.bytes as usize) })
}

/// # Safety
/// As for [`Stream::submit`](crate::backend::Stream::submit), and no other command of the device may be running.
pub(super) unsafe fn execute(command: &Command) -> Result<()> {
    // SAFETY: only commands reach a block's bytes, this one runs alone, and no span that it writes
    // overlaps another. A staging buffer holds its span, and the host keeps off it until this has run.
    unsafe {
        match command {
            Command::Zero(span) => bytes_mut(span)?.fill(0),
            Command::Copy { from, to } => host::copy(bytes_mut(to)?, bytes_of(from)?),
            Command::Write { data, to } => bytes_mut(to)?.copy_from_slice(data),
            Command::Upload { from, to } => own::<CpuStaging>(&**from)?.copy_to(bytes_mut(to)?),
            Command::Download { from, to } => own::<CpuStaging>(&**to)?.copy_from(bytes_of(from)?),
            Command::Launch(dispatch) | Command::Bulk(dispatch) => launch(dispatch)?,
            Command::Host {
                function,
                written,
                read,
            } => {
                let written = written.iter().map(|span| bytes_mut(span));
                let mut written = written.collect::<Result<Vec<_>>>()?;
                let read = read.iter().map(|span| bytes_of(span));
                let read = read.collect::<Result<Vec<_>>>()?;
                host::on_all_cores(|| function(&mut written, &read))?;
            }
            Command::Timestamp(set, index) => own::<CpuTimestamps>(&**set)?.note(*index),
            Command::Resolve(..) => {}
        }
    }
    Ok(())
}

/// # Safety
/// As for [`execute`].
unsafe fn launch(dispatch: &Dispatch) -> Result<()> {
    let workgroups = match &dispatch.indirect {
        // SAFETY: the kernel has not started, so nothing writes the counts.
        Some(counts) => bytemuck::pod_read_unaligned(unsafe { bytes_of(counts) }?),
        None => dispatch.workgroups,
    };
    if workgroups.contains(&0) {
        return Ok(());
    }
    // Bytes promise no alignment, so values move to words.
    let mut values: Vec<Vec<u128>> = Vec::new();
    let mut slots = Vec::with_capacity(dispatch.arguments.len());
    for argument in &dispatch.arguments {
        slots.push(match argument {
            Argument::Storage { span, elements } => Memory {
                start: start_of(span)?,
                bytes: span.bytes as usize,
                elements: *elements,
            },
            Argument::Bytes(bytes) => {
                let mut words: Vec<u128> = bytemuck::pod_collect_to_vec(bytes);
                let start = words.as_mut_ptr().cast();
                values.push(words);
                Memory {
                    start,
                    bytes: bytes.len(),
                    elements: 1,
                }
            }
            Argument::Address(_) => return Err(Error::internal("the CPU cannot run PTX")),
        });
    }
    // SAFETY: each slot is a checked range of a block or one of `values`, all alive and ours alone
    // until this returns. `Device` binds only at offsets that are a multiple of the stride.
    unsafe { dispatch.kernel.get::<Executable>()?.run(workgroups, &slots) }
}
