//! The dispatches that make up a launch, whose size the host knows or the device holds.

use smallvec::SmallVec;

use super::Region;
use super::count::{Check, GRID_BYTES, Share, Unit, saturate};
use super::grid::{self, Shape};
use super::kernel::Inner;
use crate::error::{Error, Result};
use crate::shader::Counted;

/// The most that CUDA launches in one row, and so the most on every backend.
const MAX_WORKGROUPS: u64 = i32::MAX as u64;

/// Where the size of a grid is.
pub(super) enum Counts {
    /// In the caller's buffer.
    Given(Region),
    /// An operation has worked it out from a checked length.
    Share(Share),
}

/// One dispatch of a launch.
pub(super) struct Piece {
    pub first: [u32; 3],
    /// With `indirect`, the most that there can be.
    pub workgroups: [u32; 3],
    pub indirect: Option<Region>,
}

type Pieces = SmallVec<[Piece; 1]>;

/// A launch's dispatches.
pub(super) struct Dispatches {
    /// With `counted`, the most that it can be.
    pub grid: [u32; 3],
    pub pieces: Pieces,
    /// How the kernel gets the size of a grid that is on the device, and where that is.
    pub counted: Option<(Counted, Region)>,
}

impl Inner {
    /// Splits a launch as the driver needs. With `counts`, it queues their check against `shape`.
    pub(super) fn dispatches(&self, shape: Shape, counts: Option<Counts>) -> Result<Dispatches> {
        let grid = shape.workgroups(self.shader.interface.workgroup_size)?;
        let pieces = grid::pieces(grid, self.shared.info.limits.workgroups)?;
        let pieces = pieces.map(|(first, workgroups)| Piece {
            first,
            workgroups,
            indirect: None,
        });
        let mut pieces: Pieces = pieces.collect();
        let counted = counts.map(|counts| self.count(&counts, shape, grid, &mut pieces));
        Ok(Dispatches {
            grid,
            counted: counted.transpose()?,
            pieces,
        })
    }

    /// Makes the `pieces` of the grid `most`, which `at_most` comes to, follow `counts`.
    fn count(
        &self,
        counts: &Counts,
        at_most: Shape,
        most: [u32; 3],
        pieces: &mut Pieces,
    ) -> Result<(Counted, Region)> {
        let total = (most.iter()).fold(1u64, |all, &count| all.saturating_mul(count.into()));
        if total > MAX_WORKGROUPS {
            let what = "a grid that is counted on the device";
            return Err(Error::over_limit(what, total, MAX_WORKGROUPS, "workgroups"));
        }
        let is_indirect = self.shared.capabilities.indirect_launch;
        let (grids, first_piece) = match counts {
            Counts::Share(share) if pieces.len() == 1 || !is_indirect => {
                (share.region().clone(), 0)
            }
            Counts::Share(share) => (self.check(&share.region().slice(0, 4), at_most, most)?, 1),
            Counts::Given(counts) => (self.check(counts, at_most, most)?, 1),
        };
        let counted = if is_indirect {
            for (piece, index) in pieces.iter_mut().zip(first_piece..) {
                piece.indirect = Some(grids.slice(index * GRID_BYTES, 12));
            }
            Counted::Indirect
        } else {
            pieces.truncate(1);
            (pieces.iter_mut()).for_each(|piece| piece.workgroups = [total as u32, 1, 1]);
            Counted::Rounds
        };
        Ok((counted, grids.slice(0, GRID_BYTES)))
    }

    fn check(&self, counts: &Region, at_most: Shape, most: [u32; 3]) -> Result<Region> {
        counts.belongs_to(&self.shared)?;
        if let given @ (0 | 4..) = counts.bytes() / 4 {
            let message =
                format!("a launch takes a buffer or view of 1 to 3 counts, not of {given}");
            return Err(Error::invalid_argument(message).with("given", given));
        }
        let (unit, limits, per_workgroup) = match at_most {
            Shape::Threads(limits) => (Unit::Threads, limits, self.shader.interface.workgroup_size),
            Shape::Workgroups(limits) => (Unit::Workgroups, limits, [1; 3]),
        };
        let piece = self.shared.info.limits.workgroups.map(|limit| limit.max(1));
        let check = Check {
            unit,
            limits: limits.map(|limit| saturate(limit as u64)),
            per_workgroup,
            piece,
            pieces: match most.contains(&0) {
                true => [1; 3],
                false => std::array::from_fn(|axis| most[axis].div_ceil(piece[axis])),
            },
        };
        let gpu = self.device();
        let kernel = match self.checker.get() {
            Some(kernel) => kernel,
            None => {
                let built = Check::kernel(&gpu)?;
                self.checker.get_or_init(|| built)
            }
        };
        check.run(&gpu, kernel, counts)
    }
}
