//! The application's own memory.

use std::any::Any;

use super::CpuDriver;
use super::block::Block;
use crate::backend::{Driver, Handle, Span, foreign_offset};
use crate::error::{Error, ErrorKind, Result};

fn not_cpu() -> Error {
    Error::new(ErrorKind::WrongDevice, "the `Device` is not the CPU")
}

/// # Safety
/// As for [`Block::foreign`].
pub(crate) unsafe fn import(
    driver: &dyn Driver,
    pointer: *mut u8,
    bytes: u64,
    element: u64,
    owner: Box<dyn Any + Send + Sync>,
) -> Result<Span> {
    if !(driver as &dyn Any).is::<CpuDriver>() {
        return Err(not_cpu());
    }
    let offset = foreign_offset(pointer.addr() as u64, bytes, element)?;
    // An empty slice may not start at null either.
    let pointer = match bytes {
        0 => std::ptr::dangling_mut::<u128>().cast(),
        _ => pointer,
    };
    // SAFETY: the caller vouches for the memory.
    let block = unsafe { Block::foreign(pointer, offset..offset + bytes, owner) };
    Ok(Span {
        memory: Handle::new(block),
        offset,
        bytes,
    })
}

pub(crate) fn address(span: &Span) -> Result<*mut u8> {
    let block = span.memory.get::<Block>().map_err(|_| not_cpu())?;
    Ok(block.range(span.offset, span.bytes))
}
