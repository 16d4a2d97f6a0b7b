//! Portable GPU computing, with the same results and the same errors on every backend.

mod backend;
#[cfg(feature = "cli")]
mod cli;
mod device;
mod error;
mod info;
mod io;
mod ops;
mod parity;
mod shader;
mod workload;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::cli_main;
pub use device::{
    Buffer, Call, Device, DeviceBuilder, Extent, Faults, Kernel, KernelBuilder, MemoryUse,
    Recovered, Sequence, Skipped, Survey, View, ViewMut,
};
pub use error::{Error, ErrorKind, Result};
pub use info::{Backend, DeviceId, DeviceInfo, DeviceKind, Feature, Limits, Profile};
pub use num_complex::Complex;
pub use ops::fft::{Fft, FftBuilder, FftDescription, Norm, Real, RealFft};
pub use ops::scan::Reduction;
pub use ops::sort::{Number, Sorter};
pub use parity::{Agreement, Comparable, Disagreement, assert_devices_agree};
pub use shader::{Language, Translator, Twin};
pub use workload::propagate;
