//! The CPU's sort: split on the highest digit that varies until a bucket fits in cache, then finish
//! each bucket from its lowest digit up.

use std::mem::take;
use std::sync::atomic::{AtomicU64, Ordering};

use bytemuck::Pod;

use super::key::{Format, Order, Word, with_format};
use crate::ops::tasks::{Task, run_all};

const BINS: usize = 256;
const INSERTION_KEYS: usize = 32;
/// Below this, clearing and summing a table for each digit costs more than a split.
const FEWEST_FOR_PASSES: usize = 128;
/// A bucket of this size and its spare stay in a core's own cache.
const CACHED_BYTES: usize = 384 << 10;
/// Enough work to be worth handing to another core.
const TASK_KEYS: usize = 1 << 14;

/// Keys and their values. Without values, `V` has no size.
pub(super) struct Pairs<'a, W, V> {
    pub keys: &'a mut [W],
    pub values: &'a mut [V],
}

impl<'a, W: Word, V: Pod> Pairs<'a, W, V> {
    pub fn from_bytes(keys: &'a mut [u8], values: &'a mut [u8]) -> Self {
        let keys: &mut [W] = bytemuck::cast_slice_mut(keys);
        let values = match size_of::<V>() {
            // Elements of no size take no memory, so nothing is leaked.
            0 => vec![V::zeroed(); keys.len()].leak(),
            _ => bytemuck::cast_slice_mut(values),
        };
        Self { keys, values }
    }

    /// Removes the first `len` pairs, and returns them.
    pub fn take_front(&mut self, len: usize) -> Self {
        let (keys, values);
        (keys, self.keys) = take(&mut self.keys).split_at_mut(len);
        (values, self.values) = take(&mut self.values).split_at_mut(len);
        Self { keys, values }
    }

    fn copy_from(&mut self, source: &Self) {
        self.keys.copy_from_slice(source.keys);
        self.values.copy_from_slice(source.values);
    }
}

/// Sorts each row. `buffers` are the keys, the values, and a spare of the same size for each.
pub(super) fn sort(format: Format, row_len: usize, buffers: [&mut [u8]; 4]) {
    with_format!(format, sort_rows(format, row_len, buffers));
}

fn sort_rows<W: Word, V: Pod + Send + Sync, const FLOAT: bool>(
    format: Format,
    row_len: usize,
    [keys, values, spare_keys, spare_values]: [&mut [u8]; 4],
) {
    let order = Order::<W, FLOAT>::new(format);
    let mut data = Pairs::<W, V>::from_bytes(keys, values);
    let mut spare = Pairs::from_bytes(spare_keys, spare_values);
    let mut tasks: Vec<Task<'_>> = Vec::new();
    while !data.keys.is_empty() {
        let len = data.keys.len().min(TASK_KEYS.next_multiple_of(row_len));
        let (mut rows, mut spare) = (data.take_front(len), spare.take_front(len));
        tasks.push(Box::new(move || {
            while !rows.keys.is_empty() {
                let (row, spare) = (rows.take_front(row_len), spare.take_front(row_len));
                if row.keys.is_sorted_by(|&a, &b| order.of(a) > order.of(b)) {
                    row.keys.reverse();
                    row.values.reverse();
                } else {
                    sort_bucket(order, row, spare, false);
                }
            }
        }));
    }
    run_all(tasks);
}

/// Sorts `data`, and leaves the result in `spare` if `into_spare`.
fn sort_bucket<'a, W: Word, V: Pod + Send + Sync, const FLOAT: bool>(
    order: Order<W, FLOAT>,
    mut data: Pairs<'a, W, V>,
    mut spare: Pairs<'a, W, V>,
    into_spare: bool,
) {
    let len = data.keys.len();
    if len <= INSERTION_KEYS {
        insertion_sort(order, &mut data);
    } else if !data.keys.is_sorted_by_key(|&key| order.of(key)) {
        let varying = varying_bits(order, data.keys);
        let (lowest, end) = (varying.trailing_zeros(), varying.ilog2() + 1);
        let is_cached = len * (size_of::<W>() + size_of::<V>()) <= CACHED_BYTES;
        let passes = (end - lowest).div_ceil(8);
        if is_cached && len >= FEWEST_FOR_PASSES && passes <= 4 {
            return sort_by_passes(order, data, spare, lowest, passes, into_spare);
        }
        let sizes = split(order, &data, &mut spare, end.saturating_sub(8));
        let mut tasks: Vec<Task<'_>> = Vec::new();
        for size in sizes.into_iter().filter(|&size| size > 0) {
            let (bucket, spare) = (spare.take_front(size), data.take_front(size));
            let finish = move || sort_bucket(order, bucket, spare, !into_spare);
            match len < TASK_KEYS {
                true => finish(),
                false => tasks.push(Box::new(finish)),
            }
        }
        return run_all(tasks);
    }
    if into_spare {
        spare.copy_from(&data);
    }
}

fn insertion_sort<W: Word, V: Pod, const FLOAT: bool>(
    order: Order<W, FLOAT>,
    Pairs { keys, values }: &mut Pairs<'_, W, V>,
) {
    for next in 1..keys.len() {
        let (key, value) = (keys[next], values[next]);
        let mut hole = next;
        while hole > 0 && order.of(keys[hole - 1]) > order.of(key) {
            (keys[hole], values[hole]) = (keys[hole - 1], values[hole - 1]);
            hole -= 1;
        }
        (keys[hole], values[hole]) = (key, value);
    }
}

/// The keys that each core takes at a time.
fn chunk_len(len: usize) -> usize {
    (len.div_ceil(4 * rayon::current_num_threads())).max(8 * TASK_KEYS)
}

fn varying_bits<W: Word, const FLOAT: bool>(order: Order<W, FLOAT>, keys: &[W]) -> u64 {
    let (first, all) = (order.of(keys[0]), &AtomicU64::new(0));
    let mut tasks: Vec<Task<'_>> = Vec::new();
    for chunk in keys.chunks(chunk_len(keys.len())) {
        tasks.push(Box::new(move || {
            let differences = chunk.iter().map(|&key| order.of(key) ^ first);
            let bits = differences.fold(W::zeroed(), |all, bits| all | bits);
            all.fetch_or(bits.into(), Ordering::Relaxed);
        }));
    }
    run_all(tasks);
    all.load(Ordering::Relaxed)
}

/// The size of each bin in each chunk.
fn count<W: Word, const FLOAT: bool>(
    order: Order<W, FLOAT>,
    keys: &[W],
    shift: u32,
) -> Vec<[usize; BINS]> {
    let chunks = keys.chunks(chunk_len(keys.len()));
    let mut counts = vec![[0; BINS]; chunks.len()];
    let mut tasks: Vec<Task<'_>> = Vec::new();
    for (chunk, counts) in chunks.zip(&mut counts) {
        tasks.push(Box::new(move || {
            for &key in chunk {
                counts[digit(order.of(key), shift)] += 1;
            }
        }));
    }
    run_all(tasks);
    counts
}

#[inline]
fn digit<W: Word>(rank: W, shift: u32) -> usize {
    usize::from((rank >> shift).into() as u8)
}

/// Moves `from` to `to` in the order of one digit, on all cores, and returns each bucket's size.
fn split<W: Word, V: Pod + Send + Sync, const FLOAT: bool>(
    order: Order<W, FLOAT>,
    from: &Pairs<'_, W, V>,
    to: &mut Pairs<'_, W, V>,
    shift: u32,
) -> [usize; BINS] {
    let counts = count(order, from.keys, shift);
    // Each chunk gets its own part of each bucket.
    let mut rest = Pairs {
        keys: &mut *to.keys,
        values: &mut *to.values,
    };
    let mut parts: Vec<_> = counts.iter().map(|_| Vec::with_capacity(BINS)).collect();
    for bin in 0..BINS {
        for (parts, counts) in parts.iter_mut().zip(&counts) {
            let part = rest.take_front(counts[bin]);
            parts.push((part.keys.iter_mut(), part.values.iter_mut()));
        }
    }
    let len = chunk_len(from.keys.len());
    let mut tasks: Vec<Task<'_>> = Vec::new();
    for ((keys, values), mut parts) in
        (from.keys.chunks(len).zip(from.values.chunks(len))).zip(parts)
    {
        tasks.push(Box::new(move || {
            let parts = &mut parts[..BINS];
            for (&key, &value) in keys.iter().zip(values) {
                let (key_slots, value_slots) = &mut parts[digit(order.of(key), shift)];
                if let Some(slot) = key_slots.next() {
                    *slot = key;
                }
                if size_of::<V>() > 0
                    && let Some(slot) = value_slots.next()
                {
                    *slot = value;
                }
            }
        }));
    }
    run_all(tasks);
    std::array::from_fn(|bin| counts.iter().map(|counts| counts[bin]).sum())
}

/// One pass for each of at most four digits, from bit `lowest` up.
fn sort_by_passes<'a, W: Word, V: Pod, const FLOAT: bool>(
    order: Order<W, FLOAT>,
    mut from: Pairs<'a, W, V>,
    mut to: Pairs<'a, W, V>,
    lowest: u32,
    passes: u32,
    into_spare: bool,
) {
    let mut tables = [[0u32; BINS]; 4];
    for &key in &*from.keys {
        let digits = ((order.of(key) >> lowest).into() as u32).to_le_bytes();
        for (table, digit) in tables.iter_mut().zip(digits).take(passes as usize) {
            table[usize::from(digit)] += 1;
        }
    }
    for (pass, table) in (0..passes).zip(&mut tables) {
        let mut before = 0;
        for entry in table.iter_mut() {
            before += std::mem::replace(entry, before);
        }
        let (shift, keys, values) = (lowest + 8 * pass, &mut *to.keys, &mut *to.values);
        for (&key, &value) in from.keys.iter().zip(&*from.values) {
            let next = &mut table[digit(order.of(key), shift)];
            let place = *next as usize;
            *next += 1;
            keys[place] = key;
            if size_of::<V>() > 0 {
                values[place] = value;
            }
        }
        std::mem::swap(&mut from, &mut to);
    }
    if (passes % 2 == 1) != into_spare {
        to.copy_from(&from);
    }
}
