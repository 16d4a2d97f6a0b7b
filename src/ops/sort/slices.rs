//! Sorts arrays that are on the host, in runs where the device cannot hold them whole.
//!
//! The runs come back into a spare, so the input changes only when nothing can fail any more.

use std::ops::Range;

use bytemuck::Pod;

use super::cpu::{self, Pairs};
use super::key::{Format, Order, Word, with_format};
use super::run::{self, Arrays};
use crate::device::Device;
use crate::error::{Error, ErrorKind, Result};
use crate::ops::tasks::{Task, run_all};

/// A device with no room for a run of this many keys is out of memory.
const SHORTEST_RUN: usize = 1 << 10;
/// Enough of a merge to be worth handing to another core.
const TASK_KEYS: usize = 1 << 16;

/// The bytes of keys and of their values, if any.
pub(super) struct Slices<'a> {
    pub keys: &'a mut [u8],
    pub values: &'a mut [u8],
}

impl Slices<'_> {
    fn part(&mut self, format: Format, range: Range<usize>) -> Slices<'_> {
        let bytes = |size: u32| range.start * size as usize..range.end * size as usize;
        Slices {
            keys: &mut self.keys[bytes(format.key_bytes)],
            values: &mut self.values[bytes(format.value_bytes)],
        }
    }
}

/// `len` zeros on the host, or an error where `vec!` would end the process.
pub(super) fn host_zeros<T: Pod>(len: usize) -> Result<Vec<T>> {
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| {
        let bytes = len.saturating_mul(size_of::<T>());
        let message = format!("the host has no room for another {bytes} bytes");
        Error::new(ErrorKind::OutOfMemory, message).with("requested", bytes)
    })
}

/// `progress` is given the share of the work that is done.
pub(super) fn sort(
    gpu: &Device,
    format: Format,
    row_len: usize,
    mut data: Slices<'_>,
    progress: &dyn Fn(f64),
) -> Result<()> {
    let len = data.keys.len() / format.key_bytes as usize;
    gpu.flush()?;
    if len == 0 {
        return Ok(());
    }
    // Words, to be aligned for any key.
    let mut spare_keys = host_zeros::<u64>(data.keys.len().div_ceil(8))?;
    let mut spare_values = host_zeros::<u8>(data.values.len())?;
    let mut spare = Slices {
        keys: &mut bytemuck::cast_slice_mut(&mut spare_keys)[..data.keys.len()],
        values: &mut spare_values,
    };
    if gpu.runs_on_host() {
        let buffers = [data.keys, data.values, spare.keys, spare.values];
        cpu::sort(format, row_len, buffers);
        progress(1.0);
        return Ok(());
    }

    let mut most = longest_run(gpu, format).min(len);
    let mut run_ends = Vec::new();
    let mut start = 0;
    while start < len {
        let left_in_row = row_len - start % row_len;
        let (run_len, end) = match left_in_row == row_len && most >= row_len {
            true => (row_len, len.min(start + most / row_len * row_len)),
            false => (left_in_row.min(most), start + left_in_row.min(most)),
        };
        let (from, to) = (
            data.part(format, start..end),
            spare.part(format, start..end),
        );
        match sort_on_device(gpu, format, run_len, &from, to) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory && end - start > SHORTEST_RUN => {
                most = (end - start).div_ceil(2);
            }
            outcome => {
                outcome?;
                run_ends.push(end);
                start = end;
                progress(0.5 * end as f64 / len as f64);
            }
        }
    }

    let mut start = 0;
    for ends in run_ends.split_inclusive(|end| end.is_multiple_of(row_len)) {
        let end = ends[ends.len() - 1];
        let mut bounds = vec![0];
        bounds.extend(ends.iter().map(|end| end - start));
        let (runs, to) = (
            spare.part(format, start..end),
            data.part(format, start..end),
        );
        let report = |share: f64| {
            progress(0.5 + 0.5 * (start as f64 + share * (end - start) as f64) / len as f64);
        };
        with_format!(format, merge_runs(format, runs, to, bounds, &report));
        start = end;
    }
    Ok(())
}

/// A first guess. How much memory is really free is found by trying.
fn longest_run(gpu: &Device, format: Format) -> usize {
    let limits = gpu.limits();
    let by_buffer = limits.buffer_bytes / format.widest_bytes();
    // The input and the scratch, with a fifth to spare.
    let by_memory = (limits.memory_bytes).map_or(u64::MAX, |bytes| bytes / 5 * 2 / format.bytes());
    usize::try_from(by_buffer.min(by_memory)).map_or(usize::MAX, |keys| keys.max(1))
}

fn sort_on_device(
    gpu: &Device,
    format: Format,
    row_len: usize,
    from: &Slices<'_>,
    to: Slices<'_>,
) -> Result<()> {
    let len = from.keys.len() as u64 / u64::from(format.key_bytes);
    let arrays = Arrays::allocate(gpu, format, len)?;
    arrays.keys.write(from.keys)?;
    (arrays.values.iter()).try_for_each(|values| values.write(from.values))?;
    run::sort(gpu, format, row_len as u64, &arrays, None)?;
    arrays.keys.read(to.keys)?;
    (arrays.values.iter()).try_for_each(|values| values.read(to.values))
}

/// Merges neighbouring runs, which lie between `bounds`, until one is left in `to`. It spoils `runs`.
fn merge_runs<W: Word, V: Pod + Send + Sync, const FLOAT: bool>(
    format: Format,
    runs: Slices<'_>,
    to: Slices<'_>,
    mut bounds: Vec<usize>,
    progress: &dyn Fn(f64),
) {
    let order = Order::<W, FLOAT>::new(format);
    let mut from = Pairs::<W, V>::from_bytes(runs.keys, runs.values);
    let mut to = Pairs::from_bytes(to.keys, to.values);
    let len = from.keys.len();
    // An odd number ends in `to`. A round with one run only copies it.
    let rounds = (bounds.len() - 1).next_power_of_two().ilog2() | 1;
    for round in 0..rounds {
        for first in (0..bounds.len() - 1).step_by(2) {
            let bound = |index: usize| bounds.get(first + index).copied().unwrap_or(len);
            let run = |range: Range<usize>| (&from.keys[range.clone()], &from.values[range]);
            let (left, right) = (run(bound(0)..bound(1)), run(bound(1)..bound(2)));
            let out = Pairs {
                keys: &mut to.keys[bound(0)..bound(2)],
                values: &mut to.values[bound(0)..bound(2)],
            };
            let mut tasks = Vec::new();
            cut_merge(order, left, right, out, &mut tasks);
            run_all(tasks);
            progress((f64::from(round) + bound(2) as f64 / len as f64) / f64::from(rounds));
        }
        bounds = bounds.into_iter().step_by(2).chain([len]).collect();
        bounds.dedup();
        std::mem::swap(&mut from, &mut to);
    }
}

/// Adds tasks that between them merge `left` and `right` into `out`.
fn cut_merge<'a, W: Word, V: Pod + Send + Sync, const FLOAT: bool>(
    order: Order<W, FLOAT>,
    left: (&'a [W], &'a [V]),
    right: (&'a [W], &'a [V]),
    mut out: Pairs<'a, W, V>,
    tasks: &mut Vec<Task<'a>>,
) {
    if out.keys.len() <= TASK_KEYS {
        return tasks.push(Box::new(move || merge(order, left, right, out)));
    }
    // Cuts the longer run in half. Of equal keys, the left run's stay in front.
    let (mut i, mut j) = (left.0.len() / 2, right.0.len() / 2);
    match left.0.len() >= right.0.len() {
        true => j = (right.0).partition_point(|&key| order.of(key) < order.of(left.0[i])),
        false => i = (left.0).partition_point(|&key| order.of(key) <= order.of(right.0[j])),
    }
    let front = out.take_front(i + j);
    cut_merge(
        order,
        (&left.0[..i], &left.1[..i]),
        (&right.0[..j], &right.1[..j]),
        front,
        tasks,
    );
    cut_merge(
        order,
        (&left.0[i..], &left.1[i..]),
        (&right.0[j..], &right.1[j..]),
        out,
        tasks,
    );
}

fn merge<W: Word, V: Pod, const FLOAT: bool>(
    order: Order<W, FLOAT>,
    left: (&[W], &[V]),
    right: (&[W], &[V]),
    out: Pairs<'_, W, V>,
) {
    let (mut i, mut j) = (0, 0);
    while i < left.0.len() && j < right.0.len() {
        let takes_right = order.of(right.0[j]) < order.of(left.0[i]);
        let (from_left, from_right) = ((left.0[i], left.1[i]), (right.0[j], right.1[j]));
        (out.keys[i + j], out.values[i + j]) =
            std::hint::select_unpredictable(takes_right, from_right, from_left);
        i += usize::from(!takes_right);
        j += usize::from(takes_right);
    }
    let (rest, at) = if i < left.0.len() {
        (left, i)
    } else {
        (right, j)
    };
    out.keys[i + j..].copy_from_slice(&rest.0[at..]);
    out.values[i + j..].copy_from_slice(&rest.1[at..]);
}
