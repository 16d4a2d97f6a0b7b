//! The shape of a launch, and its pieces where the driver cannot take it whole.

use crate::error::{Error, Result};

/// Far more than any launch that could finish.
const MAX_PIECES: u64 = 1 << 17;

/// A count in one to three dimensions: an integer, or an array of up to three.
pub trait Extent: sealed::Counts {}

pub(super) mod sealed {
    pub trait Counts {
        fn counts(self) -> [i128; 3];
    }
}

macro_rules! extents {
    ($($integer:ty),*) => {$(
        impl Extent for $integer {}
        impl sealed::Counts for $integer {
            fn counts(self) -> [i128; 3] {
                [self as i128, 1, 1]
            }
        }
        extents!(@arrays $integer: 1 2 3);
    )*};
    (@arrays $integer:ty: $($dimensions:literal)*) => {$(
        impl Extent for [$integer; $dimensions] {}
        impl sealed::Counts for [$integer; $dimensions] {
            fn counts(self) -> [i128; 3] {
                std::array::from_fn(|axis| self.get(axis).map_or(1, |&count| count as i128))
            }
        }
    )*};
}

// `i32` is what a bare literal is.
extents!(i32, u32, u64, usize);

#[derive(Clone, Copy, Debug)]
pub(super) enum Shape {
    Threads([i128; 3]),
    Workgroups([i128; 3]),
}

impl Shape {
    pub fn workgroups(self, workgroup_size: [u32; 3]) -> Result<[u32; 3]> {
        let mut workgroups = [0; 3];
        for (axis, size) in workgroup_size.map(i128::from).into_iter().enumerate() {
            let threads = match self {
                Self::Threads(threads) => threads[axis],
                Self::Workgroups(workgroups) => workgroups[axis] * size,
            };
            // Dividing 128 bits is slow, and a count past 64 is refused anyway.
            let narrow = u64::try_from(threads).unwrap_or(u64::MAX);
            let count = i128::from(narrow.div_ceil(size as u64));
            // A thread's id is a `u32`.
            let fits = threads >= 0 && count * size <= 1 << 32;
            workgroups[axis] = u32::try_from(count).ok().filter(|_| fits).ok_or_else(|| {
                Error::invalid_argument(format!(
                    "a launch has from 0 to 2^32 threads along a dimension, not {threads}"
                ))
            })?;
        }
        Ok(workgroups)
    }
}

/// The first workgroup and the size of each piece of `grid`, with no dimension over `limit`.
pub(super) fn pieces(
    grid: [u32; 3],
    limit: [u32; 3],
) -> Result<impl Iterator<Item = ([u32; 3], [u32; 3])>> {
    let limit = limit.map(|limit| limit.max(1));
    let along: [u64; 3] = std::array::from_fn(|axis| match grid[axis] {
        count if count <= limit[axis] => count.min(1).into(),
        count => count.div_ceil(limit[axis]).into(),
    });
    let count = along
        .iter()
        .fold(1u64, |all, &pieces| all.saturating_mul(pieces));
    if count > MAX_PIECES {
        return Err(Error::over_limit("the grid", count, MAX_PIECES, "launches"));
    }
    Ok((0..count).map(move |piece| {
        let place = match piece {
            // Nearly every launch has no other, and dividing is slow.
            0 => [0; 3],
            _ => [
                piece % along[0],
                piece / along[0] % along[1],
                piece / along[0] / along[1],
            ],
        };
        let first: [u32; 3] = std::array::from_fn(|axis| place[axis] as u32 * limit[axis]);
        (
            first,
            std::array::from_fn(|axis| limit[axis].min(grid[axis] - first[axis])),
        )
    }))
}
