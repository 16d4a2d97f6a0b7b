//! `isogpu._native`: the library's public API, for the Python package beside this folder.
//!
//! Operators and indexing are here, since they must be quick. The standard's signatures, and whatever can be put
//! together from these calls, are in Python.

mod array;
mod blame;
mod convert;
mod device;
mod dlpack;
mod elementwise;
mod errors;
mod functions;
mod host;
mod index;
mod kernel;
mod parity;
mod propagate;
mod random;
mod runtime;
mod sharing;

use std::ffi::OsString;

use pyo3::prelude::*;

/// Runs the `isogpu` command, which `launcher` starts again, and returns its exit status.
#[pyfunction]
fn command_line(py: Python<'_>, launcher: Vec<OsString>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| isogpu::cli_embedded(launcher, arguments))
}

#[pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use super::{
        array::PyArray,
        blame::set_own_folder,
        command_line,
        device::{PyDevice, best_device, survey},
        dlpack::{export_dlpack, import_dlpack},
        elementwise::{binary, clip, select, unary},
        functions::{
            arange, argsort, astype, broadcast_shapes, broadcast_to, concat, eye, flip,
            frequencies, full, histogram, isin, linspace, meshgrid, nonzero, permute_dims,
            promote_types, quantiles, reduce, repeat, reshape, roll, scan, searchsorted, shift,
            sort, squeeze, take, take_along_axis, tensordot, tile, to_device, top_k, transform,
            triangle, unique, unique_all, vecdot,
        },
        host::{download, upload},
        kernel::{PyKernel, compile_cuda, read_kernel},
        parity::{check_agreement, compare, run_with_fallback},
        propagate::PyPropagation,
        random::PyRandom,
        runtime::{after_fork, before_exit},
        sharing::{export_pointer, import_pointer},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
