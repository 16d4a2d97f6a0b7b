//! A kernel on one device. `isogpu.Kernel` builds one for each device that it meets.

use std::path::PathBuf;

use isogpu::reflect::{Binding, BindingKind, Layout};
use isogpu::{CudaCompiler, Kernel};
use pyo3::prelude::*;

use crate::array::PyArray;
use crate::convert::Type;
use crate::device::PyDevice;
use crate::errors::OrRaise;
use crate::runtime::{self, Held, run};

/// The attributes of `isogpu._kernel.Options`.
#[derive(FromPyObject)]
pub struct Options {
    name: String,
    entry: Option<String>,
    block: Option<[u32; 3]>,
    shared_bytes: u32,
    overrides: Vec<(String, f64)>,
    defines: Vec<(String, String)>,
    include: Vec<PathBuf>,
}

#[pyfunction]
pub fn read_kernel(py: Python<'_>, path: PathBuf) -> PyResult<String> {
    runtime::detach(py, || isogpu::read_kernel(path)).or_raise(py)
}

/// The PTX of `source`, or else of the file that the options name.
#[pyfunction]
pub fn compile_cuda(
    py: Python<'_>,
    source: Option<String>,
    options: Options,
    strict: bool,
) -> PyResult<String> {
    let mut compiler = CudaCompiler::new().strict_float(strict);
    compiler = options
        .include
        .into_iter()
        .fold(compiler, CudaCompiler::include);
    compiler =
        (options.defines.into_iter()).fold(compiler, |it, (name, value)| it.define(name, value));
    if let Some(instance) = options.entry.filter(|it| it.contains('<')) {
        compiler = compiler.instantiate(instance);
    }
    let compile = || match source {
        Some(source) => compiler.compile(&options.name, &source),
        None => compiler.compile_file(&options.name),
    };
    runtime::detach(py, compile).or_raise(py)
}

#[pyclass(name = "Kernel", frozen)]
pub struct PyKernel(Held<Kernel>);

impl PyKernel {
    /// By name, or for PTX by position.
    fn find(&self, name: &str) -> Option<&Binding> {
        let interface = self.0.interface();
        let position = name.parse().ok();
        let at_position = || {
            interface
                .bindings()
                .iter()
                .find(|it| position.is_some() && it.number() == position)
        };
        interface.binding(name).or_else(at_position)
    }

    /// The type of a binding, or of a member such as `params.dt` or `dt`.
    fn layout(&self, name: &str) -> Option<&Layout> {
        if let Some(binding) = self.find(name) {
            return binding.layout();
        }
        let bindings = self.0.interface().bindings();
        let mut values = bindings
            .iter()
            .filter(|it| it.kind() != BindingKind::Storage);
        values.find_map(|value| {
            let member = name
                .strip_prefix(value.name())
                .and_then(|it| it.strip_prefix('.'));
            Some(value.layout()?.find(member.unwrap_or(name))?.1)
        })
    }
}

#[pymethods]
impl PyKernel {
    #[new]
    fn new(py: Python<'_>, device: &PyDevice, source: &str, options: Options) -> PyResult<Self> {
        let build = || {
            let mut builder = device.gpu().kernel_builder(source).name(options.name);
            builder = builder.dynamic_shared_bytes(options.shared_bytes);
            if let Some(entry) = options.entry {
                builder = builder.entry(entry);
            }
            if let Some(block) = options.block {
                builder = builder.workgroup_size(block);
            }
            let overrides = options.overrides.into_iter();
            overrides
                .fold(builder, |it, (name, value)| it.set(name, value))
                .build()
        };
        run(py, build).map(|kernel| Self(Held::new(kernel)))
    }

    /// Whether the binding `name` is a buffer, and whether the kernel may write it.
    fn binding(&self, name: &str) -> Option<(bool, bool)> {
        (self.find(name)).map(|it| (it.kind() == BindingKind::Storage, it.is_writable()))
    }

    /// The type of the scalars in what `name` names, if it has just one.
    fn scalar_type(&self, name: &str) -> Option<Type> {
        self.layout(name)?.dtype().map(Type)
    }

    /// The size of what `name` names.
    fn size(&self, name: &str) -> Option<u32> {
        self.layout(name).map(Layout::size)
    }

    /// Each of `arrays` comes with whether the kernel may write it.
    fn launch(
        &self,
        py: Python<'_>,
        arrays: Vec<(String, Bound<'_, PyArray>, bool)>,
        values: Vec<(String, Vec<u8>)>,
        extent: [u64; 3],
        counts_threads: bool,
    ) -> PyResult<()> {
        let arrays = arrays.iter().map(|(name, x, is_written)| {
            let array = if *is_written {
                x.get().writable()?
            } else {
                x.get().array()
            };
            Ok((name, array, *is_written))
        });
        let arrays = arrays.collect::<PyResult<Vec<_>>>()?;
        run(py, || {
            let mut call = self.0.call();
            for (name, array, is_written) in arrays {
                call = if is_written {
                    call.bind_array_mut(name, array)
                } else {
                    call.bind_array(name, array)
                };
            }
            call = values
                .iter()
                .fold(call, |call, (name, bytes)| call.uniform_bytes(name, bytes));
            if counts_threads {
                call.threads(extent)
            } else {
                call.workgroups(extent)
            }
            .launch()
        })
    }
}
