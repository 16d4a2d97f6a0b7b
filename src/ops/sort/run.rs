//! Carries out a sort. Every kernel is built and all scratch is taken before the first launch, so that a
//! failure of either leaves the input as it was.

use super::key::Format;
use super::plan::{Method, Plan, SortBatch, SortStep, Style, TableBytes, Wishes};
use super::portable::Form;
use super::{cpu, cuda, portable, tuning};
use crate::backend::BINDING_ALIGNMENT;
use crate::device::{Device, Length, Part, Region, Share};
use crate::error::{Error, ErrorKind, Result};
use crate::ops::or_else_plainer;

/// Keys and their values, on a device.
#[derive(Clone)]
pub(super) struct Arrays {
    pub keys: Region,
    pub values: Option<Region>,
}

impl Arrays {
    pub fn allocate(gpu: &Device, format: Format, len: u64) -> Result<Self> {
        let array = |size: u32| gpu.scratch(len * u64::from(size));
        let values = (format.value_bytes > 0).then(|| array(format.value_bytes));
        Ok(Self {
            keys: array(format.key_bytes)?,
            values: values.transpose()?,
        })
    }

    fn part(&self, format: Format, first: u64, len: u64) -> Self {
        let part =
            |array: &Region, size: u32| array.slice(first * u64::from(size), len * u64::from(size));
        Self {
            keys: part(&self.keys, format.key_bytes),
            values: (self.values.as_ref()).map(|values| part(values, format.value_bytes)),
        }
    }

    pub fn copy_from(&self, source: &Self) -> Result<()> {
        self.keys.copy_from(&source.keys)?;
        (self.values.iter().zip(&source.values)).try_for_each(|(to, from)| to.copy_from(from))
    }
}

/// The counts of a radix sort. `shaders/sort/count.wgsl` says what they hold.
pub(super) struct Tables {
    pub tiles: Region,
    pub totals: Region,
}

impl Tables {
    fn allocate(gpu: &Device, bytes: TableBytes) -> Result<Self> {
        Ok(Self {
            tiles: gpu.scratch(bytes.tiles)?,
            totals: gpu.scratch(bytes.totals)?,
        })
    }
}

/// The kernels of one [`Method`].
enum Kernels {
    Short(portable::Short),
    Radix(portable::Radix),
    CudaBlock(cuda::Block),
    CudaRadix(cuda::Radix),
}

impl Kernels {
    fn build(gpu: &Device, form: Form, method: Method) -> Result<Self> {
        let format = form.format;
        Ok(match method {
            Method::Short => Self::Short(portable::Short::build(gpu, form, None)?),
            Method::Block(tile) => Self::Short(portable::Short::build(gpu, form, Some(tile))?),
            Method::Radix(tile) => Self::Radix(portable::Radix::build(gpu, form, tile)?),
            Method::CudaBlock(tile) => Self::CudaBlock(cuda::Block::build(gpu, format, tile)?),
            Method::CudaRadix(tile) => Self::CudaRadix(cuda::Radix::build(gpu, format, tile)?),
        })
    }
}

/// How one row is sorted if the driver takes every kernel.
pub(super) fn preferred_method(
    gpu: &Device,
    format: Format,
    len: u64,
    wishes: Wishes,
) -> Result<Method> {
    let style = match () {
        _ if gpu.runs_native_cuda() => Style::Tuned,
        _ if gpu.info().needs_small_kernels() => Style::Plain,
        _ => Style::Unrolled,
    };
    Ok(Plan::new(gpu.info(), (style, wishes), format, 1, len)?.method)
}

/// Plans the fastest sort whose kernels the driver takes, and builds them.
fn prepare(
    gpu: &Device,
    format: Format,
    [rows, row_len]: [u64; 2],
    is_counted: bool,
    wishes: Wishes,
) -> Result<(Plan, Kernels, Option<portable::Merge>)> {
    let build = |style| {
        let form = Form {
            format,
            is_counted,
            is_plain: style == Style::Plain,
        };
        let plan = Plan::new(gpu.info(), (style, wishes), format, rows, row_len)?;
        let kernels = Kernels::build(gpu, form, plan.method)?;
        let merge = (plan.spare_lens[1] > 0).then(|| portable::Merge::build(gpu, form));
        Ok((plan, kernels, merge.transpose()?))
    };
    let portable = || match gpu.info().needs_small_kernels() {
        true => build(Style::Plain),
        false => or_else_plainer("a sort", || build(Style::Unrolled), || build(Style::Plain)),
    };
    // The committed PTX takes its lengths from the host.
    if !gpu.runs_native_cuda() || is_counted {
        return portable();
    }
    match build(Style::Tuned) {
        // The refusal was logged when it was first met.
        Err(error) if error.kind() == ErrorKind::KernelRejected => portable(),
        outcome => outcome,
    }
}

/// With a `length`, there is one row, of which only that much is sorted.
pub(super) fn sort(
    gpu: &Device,
    format: Format,
    row_len: u64,
    data: &Arrays,
    length: Option<&Length>,
) -> Result<()> {
    let len = data.keys.bytes() / u64::from(format.key_bytes);
    if len == 0 || row_len == 1 {
        return gpu.flush();
    }
    if gpu.runs_on_host() {
        return sort_on_host(gpu, format, row_len, data, length);
    }
    // What is best for a whole buffer says nothing of the part that a length leaves in use.
    let wishes = match length {
        None => tuning::wishes(gpu, format, [len / row_len, row_len])?,
        Some(_) => Wishes::default(),
    };
    sort_on_device(gpu, format, row_len, data, length, wishes)
}

pub(super) fn sort_on_device(
    gpu: &Device,
    format: Format,
    row_len: u64,
    data: &Arrays,
    length: Option<&Length>,
    wishes: Wishes,
) -> Result<()> {
    let rows = data.keys.bytes() / u64::from(format.key_bytes) / row_len;
    let (plan, kernels, merge) = prepare(gpu, format, [rows, row_len], length.is_some(), wishes)?;
    let spare = |index: usize| {
        let len = plan.spare_lens[index];
        (len > 0)
            .then(|| Arrays::allocate(gpu, format, len))
            .transpose()
    };
    let spares = [spare(0)?, spare(1)?];
    let tables = (spares[0].as_ref()).map(|_| Tables::allocate(gpu, plan.tables));
    let tables = tables.transpose()?;
    let spare = |index: usize, len| match (&spares[index], &tables) {
        (Some(spare), Some(tables)) => Ok((spare.part(format, 0, len), tables)),
        _ => Err(Error::internal("a sort's plan lacks its scratch")),
    };

    let sort_batch = |first, batch: SortBatch| {
        let len = u64::from(batch.rows) * u64::from(batch.row_len);
        let data = data.part(format, first, len);
        let length = length.map(|length| length.skip(first));
        let length = length.as_ref();
        match &kernels {
            Kernels::Short(kernels) => kernels.sort(batch, &data, length),
            Kernels::CudaBlock(kernels) => kernels.sort(batch, &data),
            Kernels::Radix(kernels) => {
                let (spare, tables) = spare(0, len)?;
                kernels.sort(batch, &data, &spare, tables, length)
            }
            Kernels::CudaRadix(kernels) => {
                let (spare, tables) = spare(0, len)?;
                kernels.sort(batch, &data, &spare, tables)
            }
        }
    };
    let merge_pair = |merge: &portable::Merge, first, [left, right]: [u64; 2]| {
        let runs = [
            data.part(format, first, left),
            data.part(format, first + left, right),
        ];
        let merged = [spare(0, left)?.0, spare(1, right)?.0];
        let share = length.map(|it| it.skip(first).share(portable::Merge::part(left + right)));
        let share = share.transpose()?;
        merge.write(&runs, &merged, share.as_ref())?;
        match share {
            // Merging again copies just what is in use.
            Some(share) => merge.write(&merged, &runs, Some(&share)),
            None => (runs.iter().zip(&merged)).try_for_each(|(run, merged)| run.copy_from(merged)),
        }
    };
    gpu.operation(|| {
        plan.steps.iter().try_for_each(|&step| match step {
            SortStep::Sort { first, batch } => sort_batch(first, batch),
            SortStep::Merge { first, lens } => {
                (merge.iter()).try_for_each(|merge| merge_pair(merge, first, lens))
            }
        })
    })
}

fn sort_on_host(
    gpu: &Device,
    format: Format,
    row_len: u64,
    data: &Arrays,
    length: Option<&Length>,
) -> Result<()> {
    let spare = Arrays::allocate(gpu, format, data.keys.bytes() / u64::from(format.key_bytes))?;
    let share = length.map(|length| length.share(Part::first(row_len)));
    let read = share.transpose()?.map(|share| share.region().clone());
    let both = |Arrays { keys, values }| [keys.clone(), values.unwrap_or(keys.slice(0, 0))];
    let written = [both(data.clone()), both(spare)].concat();
    gpu.run_on_host("sort", &written, read.as_slice(), move |written, read| {
        let [keys, values, spare_keys, spare_values] = written else {
            return Ok(());
        };
        let (mut row_len, mut len) = (row_len as usize, keys.len() / format.key_bytes as usize);
        if let [share] = read {
            row_len = Share::len_on_host(share).unwrap_or(0);
            len = row_len;
        }
        let [key_bytes, value_bytes] =
            [format.key_bytes, format.value_bytes].map(|size| len * size as usize);
        let buffers = [
            &mut keys[..key_bytes],
            &mut values[..value_bytes],
            &mut spare_keys[..key_bytes],
            &mut spare_values[..value_bytes],
        ];
        if len > 1 {
            cpu::sort(format, row_len, buffers);
        }
        Ok(())
    })
}

/// Copies the first `length` of `keys` to `out`, each with its index for a value.
pub(super) fn label(
    gpu: &Device,
    format: Format,
    keys: &Region,
    out: &Arrays,
    length: &Length,
) -> Result<()> {
    let size = u64::from(format.key_bytes);
    let len = keys.bytes() / size;
    if gpu.runs_on_host() {
        let written: Vec<_> = [&out.keys]
            .into_iter()
            .chain(&out.values)
            .cloned()
            .collect();
        let read = [
            keys.clone(),
            length.share(Part::first(len))?.region().clone(),
        ];
        return gpu.run_on_host("argsort", &written, &read, move |written, read| {
            if let ([copy, indices], [keys, share]) = (written, read) {
                let len = Share::len_on_host(share).unwrap_or(0);
                let bytes = len * size as usize;
                copy[..bytes].copy_from_slice(&keys[..bytes]);
                let slots = bytemuck::cast_slice_mut::<u8, u32>(&mut indices[..4 * len]);
                (slots.iter_mut().zip(0..)).for_each(|(slot, index)| *slot = index);
            }
            Ok(())
        });
    }
    let most = (gpu.limits().binding_bytes.saturating_sub(BINDING_ALIGNMENT) / size).max(1);
    (0..len).step_by(most as usize).try_for_each(|first| {
        let len = most.min(len - first);
        let (keys, out) = (
            keys.slice(first * size, len * size),
            out.part(format, first, len),
        );
        portable::label(gpu, format, &keys, &out, first as u32, length)
    })
}

/// Sets each of `indices` to its own index in its row.
pub(super) fn number_rows(gpu: &Device, indices: &Region, row_len: u32) -> Result<()> {
    if gpu.runs_on_host() {
        return gpu.run_on_host(
            "argsort",
            std::slice::from_ref(indices),
            &[],
            move |written, _| {
                let slots = bytemuck::cast_slice_mut::<u8, u32>(written[0]).iter_mut();
                (slots.zip((0..row_len).cycle())).for_each(|(slot, index)| *slot = index);
                Ok(())
            },
        );
    }
    let most = (gpu.limits().binding_bytes / BINDING_ALIGNMENT).max(1) * BINDING_ALIGNMENT;
    (0..indices.bytes())
        .step_by(most as usize)
        .try_for_each(|offset| {
            let piece = indices.slice(offset, most.min(indices.bytes() - offset));
            portable::number(
                gpu,
                &piece,
                (offset / 4 % u64::from(row_len)) as u32,
                row_len,
            )
        })
}
