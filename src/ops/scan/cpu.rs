//! The stages of a scan on the CPU, over the same tree as `shaders/scan/tree.wgsl`.

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::{Operator, Stage, TILE};
use crate::device::{Device, Share};
use crate::error::Result;
use crate::ops::sort::Word;
use crate::ops::tasks::{Task, run_all};

const LEAVES: usize = TILE as usize;
/// Enough work to be worth handing to another core.
const TASK_TILES: usize = 64;

#[derive(Clone, Copy)]
enum Direction {
    Up,
    Down { is_inclusive: bool },
}

pub(super) fn run(gpu: &Device, operator: Operator, stage: Stage<'_>) -> Result<()> {
    let is_of_totals = matches!(
        stage,
        Stage::Reduce {
            is_lowest: false,
            ..
        }
    );
    let (direction, level, written, read) = match stage {
        Stage::Reduce { input, totals, .. } => (Direction::Up, input, totals, Some(&input.numbers)),
        Stage::Scan {
            numbers,
            prefixes,
            is_inclusive,
        } => (
            Direction::Down { is_inclusive },
            numbers,
            &numbers.numbers,
            prefixes,
        ),
    };
    let (size, all_bytes) = (operator.bytes() as usize, level.numbers.bytes() as usize);
    let shares = level.shares.len();
    let read = level.shares.iter().map(Share::region).chain(read);
    let (written, read): (_, Vec<_>) = ([written.clone()], read.cloned().collect());
    gpu.run_on_host("scan", &written, &read, move |written, read| {
        let (shares, read) = read.split_at(shares);
        let bytes = match shares.first().map(|share| Share::len_on_host(share)) {
            None => all_bytes,
            Some(Some(len)) => len * size,
            Some(None) => return Ok(()),
        };
        let identity = [operator.identity()];
        let identity = &cast_slice(&identity)[..size];
        let read = read.first().map_or(identity, |read| *read);
        let (written, read) = match direction {
            Direction::Down { .. } => (&mut written[0][..bytes], read),
            Direction::Up if bytes == 0 => (&mut *written[0], identity),
            // The tree of the length in use ends below this level.
            Direction::Up if is_of_totals && bytes == size => {
                written[0][..size].copy_from_slice(&read[..size]);
                return Ok(());
            }
            Direction::Up => (&mut *written[0], &read[..bytes]),
        };
        let (of_tiles, of_numbers) = (TASK_TILES * size, TASK_TILES * LEAVES * size);
        let (written_bytes, read_bytes) = match direction {
            Direction::Up => (of_tiles, of_numbers),
            Direction::Down { .. } => (of_numbers, of_tiles),
        };
        let mut tasks: Vec<Task<'_>> = Vec::new();
        for (written, read) in written
            .chunks_mut(written_bytes)
            .zip(read.chunks(read_bytes))
        {
            tasks.push(Box::new(move || {
                apply(operator, direction, written, read);
                if operator.is_strict {
                    make_nans_canonical(operator, written);
                }
            }));
        }
        run_all(tasks);
        Ok(())
    })
}

fn apply(operator: Operator, direction: Direction, written: &mut [u8], read: &[u8]) {
    let identity = operator.identity();
    match (
        operator.is_sum,
        operator.format.is_float(),
        operator.bytes(),
    ) {
        (true, true, 4) => each_tile(0.0, |a: f32, b| a + b, direction, written, read),
        (true, true, _) => each_tile(0.0, |a: f64, b| a + b, direction, written, read),
        (true, _, 4) => each_tile(0, u32::wrapping_add, direction, written, read),
        (true, ..) => each_tile(0, u64::wrapping_add, direction, written, read),
        (_, _, 4) => each_tile(identity as u32, winner(operator), direction, written, read),
        _ => each_tile(identity, winner(operator), direction, written, read),
    }
}

/// Every number that a stage writes is a sum, so each NaN has the bits that strict mode prescribes.
fn make_nans_canonical(operator: Operator, sums: &mut [u8]) {
    fn replace<T: Pod>(sums: &mut [u8], is_nan: impl Fn(T) -> bool, nan: T) {
        for sum in cast_slice_mut(sums) {
            *sum = if is_nan(*sum) { nan } else { *sum };
        }
    }
    match operator.bytes() {
        4 => replace(sums, f32::is_nan, f32::from_bits(u32::MAX >> 1)),
        _ => replace(sums, f64::is_nan, f64::from_bits(u64::MAX >> 1)),
    }
}

fn winner<W: Word>(Operator { format, .. }: Operator) -> impl Fn(W, W) -> W {
    let (is_float, flip) = (format.is_float(), W::truncate(format.flip()));
    let standing = move |number: W| match number.float_rank() {
        _ if !is_float => number ^ flip,
        nan if nan == !W::zeroed() => W::zeroed(),
        rank => rank ^ flip,
    };
    move |a, b| if standing(b) < standing(a) { b } else { a }
}

fn each_tile<T: Pod>(
    identity: T,
    combine: impl Fn(T, T) -> T,
    direction: Direction,
    written: &mut [u8],
    read: &[u8],
) {
    let (written, read): (&mut [T], &[T]) = (cast_slice_mut(written), cast_slice(read));
    // The level of n nodes is at n to 2n, so the children of node k are at 4k on.
    let mut tree = [identity; 2 * LEAVES];
    let levels = [1, 4, 16, 64, 256].map(|nodes| nodes..2 * nodes);
    let sum_up = |tree: &mut [T; 2 * LEAVES], tile: &[T]| {
        tree[LEAVES..][..tile.len()].copy_from_slice(tile);
        tree[LEAVES + tile.len()..].fill(identity);
        for level in levels.iter().rev() {
            for node in level.clone() {
                let children = &tree[4 * node..][..4];
                tree[node] = children[1..]
                    .iter()
                    .fold(children[0], |all, &child| combine(all, child));
            }
        }
    };
    let Direction::Down { is_inclusive } = direction else {
        for (total, tile) in written.iter_mut().zip(read.chunks(LEAVES)) {
            sum_up(&mut tree, tile);
            *total = tree[1];
        }
        return;
    };
    for (tile, &prefix) in written.chunks_mut(LEAVES).zip(read) {
        sum_up(&mut tree, tile);
        tree[1] = prefix;
        for level in &levels {
            let includes_own = is_inclusive && 4 * level.start == LEAVES;
            for node in level.clone() {
                let mut before = tree[node];
                for child in &mut tree[4 * node..][..4] {
                    let after = combine(before, *child);
                    *child = if includes_own { after } else { before };
                    before = after;
                }
            }
        }
        tile.copy_from_slice(&tree[LEAVES..][..tile.len()]);
    }
}
