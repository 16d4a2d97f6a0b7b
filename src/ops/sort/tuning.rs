//! What there is to tune in a radix sort.

use super::key::{Format, Kind};
use super::plan::{Method, Wishes};
use super::run::{self, Arrays};
use super::{portable, tiles};
use crate::device::{Buffer, Device, Region};
use crate::error::{Error, Result};
use crate::ops::tuning::{self, Choice, Knob, Subject, Trial};

const ITEMS: Knob = Knob {
    name: "items",
    values: &[7, 11, 15, 19, 23, 27, 31],
};
const THREADS: Knob = Knob {
    name: "threads",
    values: &[512, 1024],
};
const LOOK_BACK: Knob = Knob {
    name: "look_back",
    values: &[0],
};
/// Whether keys are ranked by `order.wgsl`, which is slow where atomics are served out of order.
const ORDER: Knob = Knob {
    name: "order",
    values: &[0],
};

/// The keys that stand for each class of sorts. A class reaches to four times as many.
const CLASSES: [(&str, u64); 3] = [("small", 1 << 16), ("medium", 1 << 20), ("large", 1 << 24)];

/// The sorts of one row that have one format and class.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Sorts {
    format: Format,
    class: usize,
}

pub(super) fn wishes(gpu: &Device, format: Format, [rows, row_len]: [u64; 2]) -> Result<Wishes> {
    if rows > 1 || row_len < CLASSES[0].1 / 4 {
        return Ok(Wishes::default());
    }
    let kind = if format.is_float() {
        Kind::Float
    } else {
        Kind::Unsigned
    };
    let sorts = Sorts {
        format: Format {
            kind,
            descending: false,
            ..format
        },
        class: CLASSES
            .iter()
            .position(|it| row_len < 4 * it.1)
            .unwrap_or(CLASSES.len() - 1),
    };
    Ok(*gpu.cached(sorts, || Ok(wishes_of(&tuning::choice(gpu, sorts))))?)
}

fn wishes_of(choice: &Choice) -> Wishes {
    Wishes {
        items: choice.get(&ITEMS),
        threads: choice.get(&THREADS),
        avoids_look_back: choice.get(&LOOK_BACK).is_some(),
        avoids_order: choice.get(&ORDER).is_some(),
    }
}

impl Sorts {
    fn len(&self) -> u64 {
        CLASSES[self.class].1
    }

    fn data(&self, gpu: &Device) -> Result<Arrays> {
        let arrays = Arrays::allocate(gpu, self.format, self.len())?;
        for (region, skipped) in regions(&arrays).zip(0..) {
            let words = tuning::noise(region.bytes() as usize / 4 + skipped).skip(skipped);
            region.write(bytemuck::cast_slice(&Vec::from_iter(words)))?;
        }
        Ok(arrays)
    }
}

fn regions(arrays: &Arrays) -> impl Iterator<Item = &Region> {
    [&arrays.keys].into_iter().chain(&arrays.values)
}

fn download(arrays: &Arrays) -> Result<Vec<Vec<u8>>> {
    regions(arrays)
        .map(|it| Buffer::from_region(it.clone()).download())
        .collect()
}

impl Subject for Sorts {
    fn name(&self) -> String {
        let kind = if self.format.is_float() { 'f' } else { 'u' };
        let values =
            (self.format.value_bytes > 0).then(|| format!("+u{}", 8 * self.format.value_bytes));
        format!(
            "sort/{kind}{}{}/{}",
            8 * self.format.key_bytes,
            values.unwrap_or_default(),
            CLASSES[self.class].0
        )
    }

    fn knobs(&self) -> &'static [Knob] {
        &[ORDER, LOOK_BACK, THREADS, ITEMS]
    }

    fn describe(&self, gpu: &Device, choice: &Choice) -> Result<String> {
        Ok(
            match run::preferred_method(gpu, self.format, self.len(), wishes_of(choice))? {
                Method::Radix(tile) | Method::Block(tile) => {
                    format!("{tile:?}{}", portable::RADIX_SOURCES)
                }
                Method::CudaRadix(tile) | Method::CudaBlock(tile) => {
                    format!("{}{}", tile.items, tile.kernel.ptx(self.format))
                }
                Method::Short => tiles::SHORT_ITEMS.to_string(),
            },
        )
    }

    fn prepare<'a>(&'a self, gpu: &'a Device) -> Result<Box<Trial<'a>>> {
        let (cpu, len) = (Device::open("cpu")?, self.len());
        let sorted = self.data(&cpu)?;
        run::sort(&cpu, self.format, len, &sorted, None)?;
        let (expected, unsorted) = (download(&sorted)?, self.data(gpu)?);
        let data = Arrays::allocate(gpu, self.format, len)?;
        Ok(Box::new(move |choice| {
            let restore = || data.copy_from(&unsorted);
            let sort =
                || run::sort_on_device(gpu, self.format, len, &data, None, wishes_of(choice));
            restore().and_then(|()| sort())?;
            match download(&data)? == expected {
                true => tuning::time(gpu, restore, sort),
                false => Err(Error::internal("the keys are not sorted as on the CPU")),
            }
        }))
    }
}
