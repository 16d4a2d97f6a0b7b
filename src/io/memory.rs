//! Host memory whose size the user decides. Where a `Vec` would abort the process, these fail.

use bytemuck::Zeroable;

use crate::error::{Error, ErrorKind, Result};

/// More than this is a mistake in the call, and not a shortage.
const MAX_BYTES: u64 = 1 << 40;

fn no_room<T>(len: usize) -> Error {
    let bytes = (len as u64).saturating_mul(size_of::<T>() as u64);
    let kind = match bytes > MAX_BYTES {
        true => ErrorKind::LimitExceeded,
        false => ErrorKind::OutOfMemory,
    };
    let message = format!("the host has no room for another {bytes} bytes");
    Error::new(kind, message).with("requested", bytes)
}

pub(crate) fn try_zeros<T: Zeroable>(len: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(len).map_err(|()| no_room::<T>(len))
}

/// Collects `items`, of which there are `len`.
pub(crate) fn try_collect<T>(len: usize, items: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
    let mut all = Vec::new();
    all.try_reserve_exact(len).map_err(|_| no_room::<T>(len))?;
    all.extend(items);
    Ok(all)
}

/// Fails unless `len` elements could be allocated now, ahead of another crate's code that would abort.
pub(crate) fn check_room<T>(len: usize) -> Result<()> {
    // The optimiser would take an allocation that is never used for one that succeeds.
    std::hint::black_box(try_collect::<T>(len, [])?);
    Ok(())
}
