//! Portable GPU computing, with the same results and the same errors on every backend.

mod backend;
mod error;
mod info;
mod shader;

pub use error::{Error, ErrorKind, Result};
pub use info::{Backend, DeviceId, DeviceInfo, DeviceKind, Feature, Limits, Profile};
