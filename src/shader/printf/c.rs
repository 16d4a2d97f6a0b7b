//! The messages of a kernel that was CUDA C, whose formats say what their values are.

use std::sync::Arc;

use super::{Format, Message};
use crate::shader::limits::{MAX_FORMAT_BYTES, MAX_PRINTED_VALUES};

/// The constants that `%s` can print: each one's address and first bytes, in order. Zeros follow those.
#[derive(Clone, Debug, Default)]
pub(crate) struct Strings(Arc<[(u64, Vec<u8>)]>);

impl Strings {
    pub fn new(constants: impl Iterator<Item = (u64, Vec<u8>)>) -> Self {
        let mut constants = Vec::from_iter(constants);
        constants.sort_unstable_by_key(|it| it.0);
        Self(constants.into())
    }

    pub fn at(&self, address: u64) -> Option<String> {
        let (start, bytes) = self.0[..self.0.partition_point(|it| it.0 <= address)].last()?;
        let rest = bytes.get(usize::try_from(address - start).ok()?..)?;
        Some(String::from_utf8_lossy(rest.split(|&it| it == 0).next()?).into_owned())
    }
}

impl Message {
    /// A `printf`.
    pub fn of_c(format: &str, strings: Strings) -> Result<Self, String> {
        if format.len() as u64 > MAX_FORMAT_BYTES {
            return Err(format!(
                "its format is over the limit of {MAX_FORMAT_BYTES} bytes"
            ));
        }
        let format = Format::parse_c(format, strings)?;
        let values = Vec::from_iter(format.c_types().map(|dtype| (dtype, 1)));
        if values.len() as u64 > MAX_PRINTED_VALUES {
            return Err(format!(
                "it is over the limit of {MAX_PRINTED_VALUES} values"
            ));
        }
        let condition = None;
        Ok(Self {
            condition,
            format,
            values,
        })
    }

    pub fn assertion(condition: String) -> Self {
        Self {
            condition: Some(condition),
            ..Self::trap("")
        }
    }

    /// A failure that has no condition, and says `why`.
    pub fn trap(why: &str) -> Self {
        Self {
            condition: Some(String::new()),
            format: Format::plain(why),
            values: Vec::new(),
        }
    }

    /// The bytes that each value takes among a C function's arguments.
    pub fn sizes(&self) -> impl Iterator<Item = u32> {
        self.values.iter().map(|it| it.0.size().max(4) as u32)
    }
}
