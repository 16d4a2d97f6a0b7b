//! The integration tests, in one binary so that they link once.

mod agreement;
mod arrays;
mod bounds;
mod buffers;
mod builtins;
#[cfg(feature = "cli")]
mod command_line;
mod common;
mod compilers;
mod counts;
mod cuda;
mod devices;
mod direct3d;
mod faults;
mod fft;
#[cfg(feature = "cli")]
mod files;
#[cfg(feature = "cli")]
mod inspect_command;
mod interop;
mod kernel_source;
mod language;
mod launches;
mod layouts;
mod lowering;
mod miscompilations;
#[cfg(all(feature = "cuda", target_os = "linux"))]
mod mock_cuda;
#[cfg(feature = "cli")]
mod parity;
mod portability;
mod printf;
mod profiler;
mod propagate;
mod ptx;
mod queue;
mod random_kernels;
#[rustfmt::skip]
mod released_0_1;
mod rounding;
#[cfg(feature = "cli")]
mod run_command;
mod sanitizer;
mod scan;
#[cfg(feature = "cli")]
mod selftest;
mod sort;
mod strict;
mod textures;
#[cfg(feature = "cli")]
mod translate_command;
mod tuning;
mod twins;
#[cfg(feature = "cli")]
mod unknown_kernels;
