//! Carries out a sort.

use super::cpu;
use super::key::Format;
use crate::device::{Device, Region};
use crate::error::{Error, ErrorKind, Result};

pub(super) fn sort(
    gpu: &Device,
    format: Format,
    row_len: u64,
    keys: &Region,
    values: Option<&Region>,
) -> Result<()> {
    if keys.bytes() == 0 {
        return Ok(());
    }
    if !gpu.runs_on_host() {
        return Err(Error::new(ErrorKind::Unsupported, "only the CPU sorts"));
    }
    let values = values.cloned().unwrap_or_else(|| keys.slice(0, 0));
    let spares = [gpu.scratch(keys.bytes())?, gpu.scratch(values.bytes())?];
    let written = [[keys.clone(), values], spares].concat();
    gpu.run_on_host("sort", &written, &[], move |written, _| {
        if let [keys, values, spare_keys, spare_values] = written {
            cpu::sort(
                format,
                row_len as usize,
                [keys, values, spare_keys, spare_values],
            );
        }
        Ok(())
    })
}

pub(super) fn number_rows(gpu: &Device, indices: &Region, row_len: u32) -> Result<()> {
    let numbers: Vec<u32> = (0..row_len)
        .cycle()
        .take(indices.bytes() as usize / 4)
        .collect();
    gpu.owns(indices)?;
    indices.write(bytemuck::cast_slice(&numbers))
}
