//! Portable GPU computing, with the same results and the same errors on every backend.
//!
//! A [`Device`] is a GPU under CUDA, Vulkan, Metal or DX12, or the CPU in its place. It owns [`Buffer`]s,
//! and queues work on them: [sorts](Sorter), [scans](Device::scan), [transforms](Fft) and your own WGSL
//! [`Kernel`]s. Calls return at once; [`Buffer::download`] and [`Device::sync`] wait.
//!
//! ```
//! let gpu = isogpu::Device::best()?;
//! for why in gpu.skipped() {
//!     eprintln!("passed over {why}");
//! }
//!
//! let mut keys = gpu.upload(&[3u32, 1, 2])?;
//! let mut values = gpu.upload(&[30u32, 10, 20])?;
//! gpu.sort_pairs(&mut keys, &mut values)?;
//! assert_eq!(values.download()?, [10, 20, 30]);
//! # Ok::<(), isogpu::Error>(())
//! ```
//!
//! An [`Error`] names the operation at fault, in the same words on every backend:
//!
//! ```
//! # let gpu = isogpu::Device::best()?;
//! let source = "@group(0) @binding(0) var<storage, read_write> data: array<u32>;
//!     @compute @workgroup_size(4) fn count(@builtin(local_invocation_index) i: u32) { data[i] = i; }";
//! let mut data = gpu.alloc::<u32>(3)?;
//! gpu.kernel(source, "count")?.call().bind_mut("data", &mut data).threads(4).launch()?;
//!
//! let error = data.download().unwrap_err();
//! assert_eq!(error.kind(), isogpu::ErrorKind::OutOfBounds);
//! assert!(error.message().starts_with("index 3 is out of bounds for `data`"));
//! # Ok::<(), isogpu::Error>(())
//! ```
//!
//! - An [`Array`] does NumPy's everyday work, with no kernel to write.
//! - [`DeviceBuilder::run`] retries a job on the next device when one fails, and [`Faults`] tests that.
//! - [`DeviceBuilder::like`] imposes another device's limits.
//! - [`assert_values_agree`] runs a closure on every device, for `cargo test`.
//! - [`Device::record`] makes a [`Sequence`] of launches that replays with little host work.
//! - [`Buffer::download_async`] and [`Device::sync_async`] return a [`Pending`] in place of waiting.
//! - [`interop`] shares the application's own wgpu device or CUDA memory.
//! - [`Device::profiler`] times each kernel.

// Parts of the lower layers serve only one backend, interop or the command. The full build finds what is really unused.
#![cfg_attr(
    not(all(feature = "cudarc-0-19", feature = "wgpu-31", feature = "cli")),
    allow(dead_code, unused_imports)
)]

pub mod array;
mod backend;
#[cfg(feature = "cli")]
mod cli;
mod device;
mod error;
mod info;
pub mod interop;
mod io;
mod ops;
mod parity;
pub mod reflect;
mod shader;
mod workload;

pub use array::Array;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::{cli_embedded, cli_main};
pub use device::{
    Buffer, Call, CallSite, Device, DeviceBuilder, Extent, Faults, Kernel, KernelBuilder,
    KernelTime, MemoryUse, Pending, PrintedLine, Printout, Profiler, Recovered, Sequence, Skipped,
    Survey, Trace, UntypedBuffer, View, ViewMut,
};
pub use device::{Image, ImageBuilder, ImageView, ImageViewMut};
pub use error::{Error, ErrorKind, Result};
pub use half::f16;
pub use info::{
    Backend, DeviceId, DeviceInfo, DeviceKind, Feature, Limits, Profile, ShaderCompiler,
};
pub use io::{DType, Element};
pub use num_complex::Complex;
pub use ops::fft::{Fft, FftBuilder, FftDescription, Norm, Real, RealFft};
pub use ops::scan::{Reduction, Scanner};
pub use ops::sort::{Number, Sorter};
pub use ops::tuning::Tuned;
pub use parity::{
    Agreement, Comparable, Comparison, Disagreement, assert_devices_agree, assert_values_agree,
};
pub use shader::{AddressMode, CompareFunction, FilterMode, ImageFormat, Sampler};
pub use shader::{CudaCompiler, Language, Translator, Twin, read_kernel};
pub use workload::propagate;
#[doc(hidden)]
pub use workload::random as random_kernels;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/arrays.md")]
struct ArraysPage;
