//! Stable sorts of keys, pairs and rows.

mod cpu;
mod cuda;
mod key;
mod plan;
mod portable;
mod run;
mod slices;
mod tiles;
mod tuning;

use bytemuck::Pod;

use crate::device::{Buffer, Device, Length, Region, blame_caller};
use crate::error::{Error, Result};

pub use key::Number;
pub(crate) use key::{Format, Kind, Word};
use run::Arrays;
use slices::Slices;

/// A sort with other than the default settings. [`Device::sorter`] makes one.
///
/// Every sort is stable, and equals `numpy.sort(kind="stable")` bit for bit: −0 equals +0, every NaN is
/// greatest and equal to every other, and each key keeps its bits. After a refusal or a failed
/// allocation the input is as it was.
///
/// ```
/// # let gpu = isogpu::Device::best()?;
/// let mut rows = gpu.upload(&[1.5f32, -2.0, 7.0, 0.0, 9.0, 3.0])?;
/// let sorter = gpu.sorter().descending(true).row_len(3);
/// assert_eq!(sorter.argsort(&rows)?.download()?, [2, 0, 1, 1, 2, 0]);
/// sorter.sort(&mut rows)?;
/// assert_eq!(rows.download()?, [7.0, 1.5, -2.0, 9.0, 3.0, 0.0]);
/// # Ok::<(), isogpu::Error>(())
/// ```
#[derive(Clone, Copy)]
#[must_use]
pub struct Sorter<'a> {
    device: &'a Device,
    descending: bool,
    row_len: Option<usize>,
    count: Option<&'a Buffer<u32>>,
    progress: &'a (dyn Fn(f64) + Sync),
}

impl Device {
    /// Sorts `keys` in ascending order. [`Sorter`] defines the order, and has the other settings.
    #[track_caller]
    pub fn sort<K: Number>(&self, keys: &mut Buffer<K>) -> Result<()> {
        self.sorter().sort(keys)
    }

    /// Sorts `keys` in ascending order, and moves each value, of 4 or 8 bytes, with its key.
    ///
    /// ```
    /// # let gpu = isogpu::Device::best()?;
    /// let mut keys = gpu.upload(&[3u32, 1, 2])?;
    /// let mut values = gpu.upload(&[30u32, 10, 20])?;
    /// gpu.sort_pairs(&mut keys, &mut values)?;
    /// assert_eq!(values.download()?, [10, 20, 30]);
    /// # Ok::<(), isogpu::Error>(())
    /// ```
    #[track_caller]
    pub fn sort_pairs<K: Number, V: Pod>(
        &self,
        keys: &mut Buffer<K>,
        values: &mut Buffer<V>,
    ) -> Result<()> {
        self.sorter().sort_pairs(keys, values)
    }

    /// The indices that would sort `keys` in ascending order.
    #[track_caller]
    pub fn argsort<K: Number>(&self, keys: &Buffer<K>) -> Result<Buffer<u32>> {
        self.sorter().argsort(keys)
    }

    /// Starts to describe a sort that is descending, of many rows, or of a slice on the host.
    pub fn sorter(&self) -> Sorter<'_> {
        Sorter {
            device: self,
            descending: false,
            row_len: None,
            count: None,
            progress: &|_| (),
        }
    }
}

impl<'a> Sorter<'a> {
    /// Puts the greatest key first. Equal keys still keep their order.
    pub fn descending(mut self, descending: bool) -> Self {
        self.descending = descending;
        self
    }

    /// Sorts each row of `len` consecutive keys on its own.
    pub fn row_len(mut self, len: usize) -> Self {
        self.row_len = Some(len);
        self
    }

    /// Sorts only as many keys, from the start, as the one element of `count` says when the sort runs.
    /// The rest stay as they are. It does not go with [`row_len`](Self::row_len), or with slices.
    ///
    /// A count beyond the keys moves none, and is an [`OutOfBounds`](crate::ErrorKind::OutOfBounds)
    /// error at the next wait.
    ///
    /// ```
    /// # let gpu = isogpu::Device::best()?;
    /// let (mut keys, alive) = (gpu.upload(&[9u32, 4, 7, 1, 0])?, gpu.upload(&[3u32])?);
    /// gpu.sorter().len_from(&alive).sort(&mut keys)?;
    /// assert_eq!(keys.download()?, [4, 7, 9, 1, 0]);
    /// # Ok::<(), isogpu::Error>(())
    /// ```
    pub fn len_from(mut self, count: &'a Buffer<u32>) -> Self {
        self.count = Some(count);
        self
    }

    /// Has a sort of slices call `report`, now and then, with the share of its work that is done.
    pub fn progress(mut self, report: &'a (dyn Fn(f64) + Sync)) -> Self {
        self.progress = report;
        self
    }

    /// Sorts `keys`.
    #[track_caller]
    pub fn sort<K: Number>(&self, keys: &mut Buffer<K>) -> Result<()> {
        let _blame = blame_caller();
        self.with_length(keys.len(), |length| {
            self.sort_regions(self.format::<K>(0), keys.region(), None, length)
        })
    }

    /// Sorts `keys`, and moves each value, of 4 or 8 bytes, with its key.
    #[track_caller]
    pub fn sort_pairs<K: Number, V: Pod>(
        &self,
        keys: &mut Buffer<K>,
        values: &mut Buffer<V>,
    ) -> Result<()> {
        let _blame = blame_caller();
        let format = self.pair_format::<K, V>(keys.len(), values.len())?;
        self.with_length(keys.len(), |length| {
            self.sort_regions(format, keys.region(), Some(values.region()), length)
        })
    }

    /// The indices that would sort `keys`, counted from the start of each row.
    ///
    /// With [`len_from`](Self::len_from) there is room for an index of every key. Those past the count
    /// start as zeros, and are never written.
    #[track_caller]
    pub fn argsort<K: Number>(&self, keys: &Buffer<K>) -> Result<Buffer<u32>> {
        let _blame = blame_caller();
        let gpu = self.device;
        gpu.owns(keys.region())?;
        let row_len = self.checked_row_len(keys.len())? as u64;
        if row_len > u32::MAX.into() {
            let what = "an argsort with 32-bit indices";
            return Err(Error::over_limit(what, row_len, u32::MAX.into(), "keys"));
        }
        let indices = match self.count {
            Some(_) => gpu
                .unrecorded(|| gpu.alloc::<u32>(keys.len()))?
                .region()
                .clone(),
            None => gpu.scratch(keys.len() as u64 * 4)?,
        };
        self.with_length(keys.len(), |length| {
            let format = self.format::<K>(4);
            let copy = gpu.scratch(keys.region().bytes())?;
            if let Some(length) = length {
                let out = Arrays {
                    keys: copy.clone(),
                    values: Some(indices.clone()),
                };
                run::label(gpu, format, keys.region(), &out, length)?;
            } else {
                copy.copy_from(keys.region())?;
                run::number_rows(gpu, &indices, row_len as u32)?;
            }
            self.sort_regions(format, &copy, Some(&indices), length)
        })?;
        Ok(Buffer::from_region(indices))
    }

    /// Sorts `keys` on the host, and waits. What the device cannot hold at once is sorted in runs, which
    /// the host merges. The host needs room for a copy. After any error `keys` is as it was.
    ///
    /// ```
    /// # let gpu = isogpu::Device::best()?;
    /// let mut keys = vec![2i64, -7, 0];
    /// gpu.sorter().sort_slice(&mut keys)?;
    /// assert_eq!(keys, [-7, 0, 2]);
    /// # Ok::<(), isogpu::Error>(())
    /// ```
    #[track_caller]
    pub fn sort_slice<K: Number>(&self, keys: &mut [K]) -> Result<()> {
        let _blame = blame_caller();
        self.sort_slices(self.format::<K>(0), keys, &mut [])
    }

    /// As [`sort_slice`](Self::sort_slice), and moves each value, of 4 or 8 bytes, with its key.
    #[track_caller]
    pub fn sort_slice_pairs<K: Number, V: Pod>(
        &self,
        keys: &mut [K],
        values: &mut [V],
    ) -> Result<()> {
        let _blame = blame_caller();
        let format = self.pair_format::<K, V>(keys.len(), values.len())?;
        self.sort_slices(format, keys, bytemuck::cast_slice_mut(values))
    }

    /// The indices that would sort `keys` on the host, counted from the start of each row.
    #[track_caller]
    pub fn argsort_slice<K: Number>(&self, keys: &[K]) -> Result<Vec<u64>> {
        let row_len = self.checked_row_len(keys.len())? as u64;
        let mut copy = slices::host_zeros(keys.len())?;
        copy.copy_from_slice(keys);
        let mut indices = slices::host_zeros(keys.len())?;
        for (slot, index) in indices.iter_mut().zip((0..row_len).cycle()) {
            *slot = index;
        }
        self.sort_slice_pairs(&mut copy, &mut indices)?;
        Ok(indices)
    }

    fn sort_slices<K: Pod>(&self, format: Format, keys: &mut [K], values: &mut [u8]) -> Result<()> {
        if self.count.is_some() {
            let message = "a sort of slices cannot take its length from the device";
            return Err(Error::invalid_argument(message));
        }
        let row_len = self.checked_row_len(keys.len())?;
        let keys = bytemuck::cast_slice_mut(keys);
        slices::sort(
            self.device,
            format,
            row_len,
            Slices { keys, values },
            self.progress,
        )
    }

    fn format<K: Number>(&self, value_bytes: u32) -> Format {
        Format {
            kind: K::KIND,
            descending: self.descending,
            key_bytes: size_of::<K>() as u32,
            value_bytes,
        }
    }

    fn pair_format<K: Number, V>(&self, keys: usize, values: usize) -> Result<Format> {
        let size = size_of::<V>();
        if size != 4 && size != 8 {
            let message = format!("a sort's values must have 4 or 8 bytes each, not {size}");
            return Err(Error::invalid_argument(message).with("given", size));
        }
        if keys != values {
            let message = format!("a sort needs a value for each of {keys} keys, not {values}");
            return Err(Error::invalid_argument(message)
                .with("keys", keys)
                .with("values", values));
        }
        Ok(self.format::<K>(size as u32))
    }

    fn checked_row_len(&self, len: usize) -> Result<usize> {
        match self.row_len.unwrap_or(len) {
            row_len if len.is_multiple_of(row_len) => Ok(row_len),
            row_len => {
                let message = format!("{len} keys are not whole rows of {row_len}");
                Err(Error::invalid_argument(message)
                    .with("length", len)
                    .with("row", row_len))
            }
        }
    }

    /// Runs `sort`, in one operation with the check of the count if there is one.
    fn with_length(
        &self,
        capacity: usize,
        sort: impl FnOnce(Option<&Length>) -> Result<()>,
    ) -> Result<()> {
        let gpu = self.device;
        match (self.count, self.row_len) {
            (None, _) => sort(None),
            (Some(count), None) => {
                gpu.operation(|| sort(Some(&gpu.checked_length(count, capacity as u64)?)))
            }
            (Some(_), Some(_)) => Err(Error::invalid_argument(
                "a sort of rows cannot take its length from the device",
            )),
        }
    }

    fn sort_regions(
        &self,
        format: Format,
        keys: &Region,
        values: Option<&Region>,
        length: Option<&Length>,
    ) -> Result<()> {
        let gpu = self.device;
        gpu.owns(keys)?;
        if let Some(values) = values {
            gpu.owns(values)?;
            if values.overlaps(keys) {
                let message = "a sort's keys and values share memory";
                return Err(Error::invalid_argument(message));
            }
        }
        let len = keys.bytes() / u64::from(format.key_bytes);
        let row_len = self.checked_row_len(len as usize)? as u64;
        let (keys, values) = (keys.clone(), values.cloned());
        run::sort(gpu, format, row_len, &Arrays { keys, values }, length)
    }
}

/// The look-back kernels repair a tile whose lanes were served out of order. No GPU is known to need that,
/// so `checked_ops` tests it by reversing them.
fn lane_flip(gpu: &Device) -> u32 {
    if gpu.checks_ops() { 31 } else { 0 }
}

impl std::fmt::Debug for Sorter<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Sorter")
            .field("device", self.device)
            .field("descending", &self.descending)
            .field("row_len", &self.row_len)
            .field("count", &self.count)
            .finish_non_exhaustive()
    }
}
