//! One launch of a kernel.

use std::fmt;

use bytemuck::Pod;

use super::bindings::{Bound, Given};
use super::buffer::Buffer;
use super::grid::{self, Extent, Shape};
use super::host_type::HostType;
use super::kernel::Inner;
use super::list::{CommandList, Effects};
use super::region::Region;
use super::textures::TextureArguments;
use crate::backend::{Argument, Command, Dispatch};
use crate::error::{Error, Result};
use crate::shader::{Role, SlotKind, Variant};

/// A launch that is being described. Any mistake in it is returned by [`launch`](Self::launch), before
/// anything runs.
#[must_use = "nothing runs until `launch` is called"]
pub struct Call<'a> {
    pub(super) kernel: &'a Inner,
    /// One for each of the interface's bindings.
    given: Vec<Option<Given>>,
    shape: Option<Shape>,
    pub(super) mistake: Option<Error>,
    pub(super) textures: TextureArguments<'a>,
}

/// A binding's argument, with the region behind it.
enum Ready {
    Storage {
        region: Region,
        bound: Bound,
        is_written: bool,
    },
    Value(Vec<u8>),
}

impl<'a> Call<'a> {
    pub(super) fn new(kernel: &'a Inner) -> Self {
        let given = kernel
            .shader
            .interface
            .bindings
            .iter()
            .map(|_| None)
            .collect();
        Self {
            kernel,
            given,
            shape: None,
            mistake: None,
            textures: TextureArguments::default(),
        }
    }

    /// Binds a buffer to the `var<storage, read>` called `name`.
    pub fn bind<T: Pod>(self, name: &str, buffer: &'a Buffer<T>) -> Self {
        self.give(
            name,
            Given::Storage {
                region: buffer.region().clone(),
                may_write: false,
            },
            Some(HostType::of::<T>()),
        )
    }

    /// Binds a buffer to the `var<storage, read_write>` called `name`.
    pub fn bind_mut<T: Pod>(self, name: &str, buffer: &'a mut Buffer<T>) -> Self {
        self.give(
            name,
            Given::Storage {
                region: buffer.region().clone(),
                may_write: true,
            },
            Some(HostType::of::<T>()),
        )
    }

    /// Sets the `var<uniform>` or `var<immediate>` called `name`. The value has WGSL's layout and size.
    ///
    /// `name` may also be a member, such as `"params.dt"`, or just `"dt"` if only one uniform has it. Then every
    /// member must be set, and isogpu adds the padding between them.
    pub fn uniform<T: Pod>(self, name: &str, value: T) -> Self {
        self.give(
            name,
            Given::Value(bytemuck::bytes_of(&value).to_vec()),
            Some(HostType::of::<T>()),
        )
    }

    /// As [`uniform`](Self::uniform), from bytes.
    pub fn uniform_bytes(self, name: &str, bytes: &[u8]) -> Self {
        self.give(name, Given::Value(bytes.to_vec()), None)
    }

    pub(crate) fn bind_region(self, name: &str, region: &Region) -> Self {
        self.give(
            name,
            Given::Storage {
                region: region.clone(),
                may_write: true,
            },
            None,
        )
    }

    /// Launches at least this many threads. The count rounds up to whole workgroups, and the surplus
    /// threads run, so the kernel has to guard itself.
    pub fn threads(mut self, threads: impl Extent) -> Self {
        self.shape = Some(Shape::Threads(threads.counts()));
        self
    }

    /// Launches this many workgroups.
    pub fn workgroups(mut self, workgroups: impl Extent) -> Self {
        self.shape = Some(Shape::Workgroups(workgroups.counts()));
        self
    }

    pub(super) fn give(mut self, name: &str, given: Given, host: Option<HostType>) -> Self {
        let outcome = self.kernel.give(&mut self.given, name, given, host);
        self.mistake = self.mistake.or(outcome.err());
        self
    }

    /// Checks the launch and queues it.
    #[track_caller]
    pub fn launch(self) -> Result<()> {
        let Self {
            kernel,
            given,
            shape,
            mistake,
            textures,
        } = self;
        kernel.shared.health.alive()?;
        mistake.map_or(Ok(()), Err)?;
        let (specialized, extents) = textures.specialize(kernel)?;
        let kernel = specialized.as_deref().unwrap_or(kernel);
        let mut ready = prepare(kernel, given)?;
        let shape = shape
            .ok_or_else(|| Error::invalid_argument("a launch needs `threads` or `workgroups`"));
        let grid = shape.and_then(|shape| shape.workgroups(kernel.shader.interface.workgroup_size));
        let grid = grid.map_err(|error| kernel.about(error))?;
        if grid.contains(&0) {
            return Ok(());
        }

        let limit = kernel.shared.info.limits.workgroups;
        let pieces = grid::pieces(grid, limit).map_err(|error| kernel.about(error))?;
        let variant = Variant {
            split_grid: (0..3).any(|axis| grid[axis] > limit[axis]),
            windows: !kernel.shared.capabilities.free_bindings && needs_windows(&ready),
        };
        let compiled = kernel.compiled(variant)?;
        let windows = if variant.windows {
            open_windows(kernel, &mut ready)?
        } else {
            Vec::new()
        };

        let origin = compiled.label.origin();
        let ticket = compiled.roles.iter().position(|&role| role == Role::Ticket);
        let mut list = CommandList::default();
        for (first, workgroups) in pieces {
            let mut effects = Effects {
                read: Vec::new(),
                written: Vec::new(),
                origin: Some(origin.clone()),
                ticket,
            };
            let mut arguments = Vec::with_capacity(compiled.roles.len());
            for &role in &compiled.roles {
                arguments.push(match role {
                    Role::Binding(index) => match &ready[index] {
                        Ready::Value(bytes) => Argument::Bytes(bytes.clone()),
                        Ready::Storage {
                            region,
                            bound,
                            is_written,
                        } => {
                            if *is_written {
                                &mut effects.written
                            } else {
                                &mut effects.read
                            }
                            .push(region.access());
                            Argument::Storage {
                                span: bound.span.clone(),
                                elements: bound.elements,
                            }
                        }
                    },
                    Role::Report => {
                        let span = kernel.shared.report.clone();
                        Argument::Storage {
                            elements: (span.bytes / 4) as u32,
                            span,
                        }
                    }
                    // The list fills this in.
                    Role::Ticket => Argument::Bytes(Vec::new()),
                    Role::Grid => {
                        let vectors = [first, grid].map(|[x, y, z]| [x, y, z, 0]);
                        Argument::Bytes(bytemuck::bytes_of(&vectors).to_vec())
                    }
                    Role::Extents => Argument::Bytes(extents.clone()),
                    Role::Windows => Argument::Bytes(bytemuck::cast_slice(&windows).to_vec()),
                });
            }
            let command = Command::Launch(Dispatch {
                kernel: compiled.kernel.clone(),
                workgroups,
                indirect: None,
                arguments,
            });
            list.push(command, effects);
        }
        kernel.shared.submit(list)
    }
}

/// Checks that every binding is there, is large enough, and is not written under another name.
fn prepare(kernel: &Inner, given: Vec<Option<Given>>) -> Result<Vec<Ready>> {
    let bindings = &kernel.shader.interface.bindings;
    let least_bytes = &kernel.compiled(Variant::default())?.slot_bytes;
    let mut ready = Vec::with_capacity(bindings.len());
    for ((binding, given), &least_bytes) in bindings.iter().zip(given).zip(least_bytes) {
        let region = match given.ok_or_else(|| kernel.refuse(&binding.name, "is not bound"))? {
            Given::Storage { region, .. } => region,
            Given::Value(bytes) => {
                ready.push(Ready::Value(bytes));
                continue;
            }
            Given::Members(members) => {
                ready.push(Ready::Value(kernel.finish(binding, members)?));
                continue;
            }
        };
        let is_written = binding.kind == SlotKind::Storage { writable: true };
        let alias = ready.iter().position(|earlier| {
            matches!(earlier, Ready::Storage { region: other, is_written: other_is_written, .. }
                if (is_written || *other_is_written) && other.overlaps(&region))
        });
        if let Some(alias) = alias {
            let problem = format_args!(
                "shares memory with `{}`, and one of them is written",
                bindings[alias].name
            );
            return Err(kernel.refuse(&binding.name, problem));
        }
        let bound = kernel.measure(binding, least_bytes, &region)?;
        ready.push(Ready::Storage {
            region,
            bound,
            is_written,
        });
    }
    Ok(ready)
}

/// Whether a driver without free bindings would refuse these as they are.
fn needs_windows(ready: &[Ready]) -> bool {
    let storage = || {
        ready.iter().filter_map(|ready| match ready {
            Ready::Storage {
                region,
                bound,
                is_written,
            } => Some((region, bound, *is_written)),
            Ready::Value(_) => None,
        })
    };
    storage().any(|(region, bound, is_written)| {
        !bound.is_bindable_anywhere()
            || is_written
                && storage()
                    .any(|(other, _, is_written)| !is_written && other.shares_allocation(region))
    })
}

/// Widens each binding to what any driver can bind, and returns the part that the kernel is to see.
fn open_windows(kernel: &Inner, ready: &mut [Ready]) -> Result<Vec<[u32; 4]>> {
    let bindings = kernel.shader.interface.bindings.iter();
    (bindings.zip(ready))
        .map(|(binding, ready)| {
            let (Ready::Storage { region, bound, .. }, Some(stride)) = (ready, binding.stride)
            else {
                return Ok([0; 4]);
            };
            if bound.span.bytes == 0 {
                *region = Region::allocate(&kernel.shared, stride.into(), || ())?;
                bound.span = region.span();
            }
            let first = bound.widen(stride);
            kernel.check_binding_size(&binding.name, bound.span.bytes)?;
            Ok([first, bound.elements, 0, 0])
        })
        .collect()
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Call({})", self.kernel.name)
    }
}
