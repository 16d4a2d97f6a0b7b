//! One launch of a kernel.

use std::fmt;

use bytemuck::Pod;
use smallvec::SmallVec;

use super::bindings::{Bound, Given};
use super::buffer::Buffer;
use super::count::Share;
use super::dispatches::{Counts, Dispatches, Piece};
use super::grid::{Extent, Shape};
use super::host_type::HostType;
use super::kernel::Inner;
use super::list::{CommandList, Effects};
use super::region::Region;
use super::site::blame_caller;
use super::textures::TextureArguments;
use crate::backend::{Argument, BINDING_ALIGNMENT, Bytes, Command, Dispatch};
use crate::error::{Error, Result};
use crate::shader::{Role, SlotKind, Variant};

/// A launch that is being described. Any mistake in it is returned by [`launch`](Self::launch), before
/// anything runs.
#[must_use = "nothing runs until `launch` is called"]
pub struct Call<'a> {
    pub(super) kernel: &'a Inner,
    /// One for each of the interface's bindings.
    given: Vec<Option<Given>>,
    /// With counts, the most that they may come to.
    shape: Option<(Shape, Option<Counts>)>,
    pub(super) mistake: Option<Error>,
    pub(super) textures: TextureArguments<'a>,
}

/// A binding's argument, with the region behind it.
pub(super) enum Ready {
    Storage {
        region: Region,
        bound: Bound,
        is_written: bool,
    },
    Value(Bytes),
    Stored(Region),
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
            Given::Value(Bytes::from_slice(bytemuck::bytes_of(&value))),
            Some(HostType::of::<T>()),
        )
    }

    /// As [`uniform`](Self::uniform), from bytes.
    pub fn uniform_bytes(self, name: &str, bytes: &[u8]) -> Self {
        self.give(name, Given::Value(Bytes::from_slice(bytes)), None)
    }

    /// As [`uniform`](Self::uniform), with what `value` holds when the launch runs, so it can differ
    /// between the runs of a [`Sequence`](super::Sequence). It takes one of the device's storage bindings.
    pub fn uniform_from<T: Pod>(self, name: &str, value: &Buffer<T>) -> Self {
        self.give(
            name,
            Given::Stored(value.region().clone()),
            Some(HostType::of::<T>()),
        )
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
        self.shape = Some((Shape::Threads(threads.counts()), None));
        self
    }

    /// Launches this many workgroups.
    pub fn workgroups(mut self, workgroups: impl Extent) -> Self {
        self.shape = Some((Shape::Workgroups(workgroups.counts()), None));
        self
    }

    /// As [`threads`](Self::threads), with the one to three counts that `threads` holds when the launch
    /// runs. They are read before the kernel starts, so it may change them.
    ///
    /// If one is over `at_most`, nothing runs, and the next wait returns
    /// [`OutOfBounds`](crate::ErrorKind::OutOfBounds).
    ///
    /// ```
    /// # let gpu = isogpu::Device::best()?;
    /// let source = "@group(0) @binding(0) var<uniform> alive: u32;
    ///     @group(0) @binding(1) var<storage, read_write> ages: array<u32>;
    ///     @compute @workgroup_size(64) fn age(@builtin(global_invocation_id) id: vec3u) {
    ///         if id.x < alive { ages[id.x] += 1; }
    ///     }";
    /// let (mut ages, alive) = (gpu.alloc::<u32>(5)?, gpu.upload(&[3u32])?);
    /// let age = gpu.kernel(source, "age")?;
    /// let call = age.call().threads_from(&alive, ages.len()).uniform_from("alive", &alive);
    /// call.bind_mut("ages", &mut ages).launch()?;
    /// assert_eq!(ages.download()?, [1, 1, 1, 0, 0]);
    /// # Ok::<(), isogpu::Error>(())
    /// ```
    pub fn threads_from(mut self, threads: &Buffer<u32>, at_most: impl Extent) -> Self {
        let counts = Counts::Given(threads.region().clone());
        self.shape = Some((Shape::Threads(at_most.counts()), Some(counts)));
        self
    }

    /// As [`threads_from`](Self::threads_from), with counts of workgroups.
    pub fn workgroups_from(mut self, workgroups: &Buffer<u32>, at_most: impl Extent) -> Self {
        let counts = Counts::Given(workgroups.region().clone());
        self.shape = Some((Shape::Workgroups(at_most.counts()), Some(counts)));
        self
    }

    /// Launches the workgroups of `share`, and gives it to the kernel's uniform of that name.
    pub(crate) fn launch_counted(mut self, share: &Share) -> Result<()> {
        let at_most = Shape::Workgroups([share.most_workgroups.into(), 1, 1]);
        self.shape = Some((at_most, Some(Counts::Share(share.clone()))));
        (self.give("share", Given::Stored(share.region().clone()), None)).launch()
    }

    /// Launches `share` if there is one, and else `workgroups`.
    pub(crate) fn launch_share(self, share: Option<&Share>, workgroups: u32) -> Result<()> {
        match share {
            Some(share) => self.launch_counted(share),
            None => self.workgroups(workgroups).launch(),
        }
    }

    pub(super) fn give(mut self, name: &str, given: Given, host: Option<HostType>) -> Self {
        let outcome = self.kernel.give(&mut self.given, name, given, host);
        self.mistake = self.mistake.or(outcome.err());
        self
    }

    /// Checks the launch and queues it.
    #[track_caller]
    pub fn launch(self) -> Result<()> {
        let _blame = blame_caller();
        let is_stored = |given: &Option<Given>| matches!(given, Some(Given::Stored(_)));
        let has_variables =
            (self.kernel.shader.lifted.as_ref()).is_some_and(|it| it.has_variables());
        // A check or a copy may come first.
        match matches!(self.shape, Some((_, Some(_))))
            || has_variables
            || self.given.iter().any(is_stored)
        {
            true => self.kernel.shared.operation(|| self.submit()),
            false => self.submit(),
        }
    }

    fn submit(self) -> Result<()> {
        let Self {
            kernel,
            mut given,
            shape,
            mistake,
            textures,
        } = self;
        kernel.shared.health.alive()?;
        mistake.map_or(Ok(()), Err)?;
        let (specialized, extents) = textures.specialize(kernel)?;
        let kernel = specialized.as_deref().unwrap_or(kernel);
        let lifted = kernel.shader.lifted.as_deref();
        lifted.map_or(Ok(()), |it| kernel.supply_defaults(it, &mut given))?;
        let mut ready = SmallVec::new();
        prepare(kernel, given, &mut ready)?;
        let shape = shape
            .ok_or_else(|| Error::invalid_argument("a launch needs `threads` or `workgroups`"));
        let dispatches = shape.and_then(|(shape, counts)| kernel.dispatches(shape, counts));
        let Dispatches {
            grid,
            pieces,
            counted,
        } = dispatches.map_err(|error| kernel.about(error))?;
        if pieces.is_empty() {
            return Ok(());
        }

        let variant = Variant {
            split_grid: pieces.len() > 1,
            windows: !kernel.shared.capabilities.free_bindings && needs_windows(&ready),
            counted: counted.as_ref().map(|&(how, _)| how),
            stored_values: settle_stored_values(kernel, &mut ready)?,
            null_pointers: lifted.map_or(Ok(Vec::new()), |it| kernel.check_pointers(it, &ready))?,
        };
        let compiled = kernel.compiled(&variant)?;
        let parameters = lifted.map_or(Ok(Vec::new()), |it| {
            kernel.pack_parameters(it, &mut ready, variant.windows)
        })?;
        let windows = if variant.windows && lifted.is_none() {
            open_windows(kernel, &mut ready)?
        } else {
            Vec::new()
        };

        let ticket = compiled.roles.iter().position(|&role| role == Role::Ticket);
        let mut list = CommandList::default();
        for Piece {
            first,
            workgroups,
            indirect,
        } in pieces
        {
            let mut effects = Effects {
                origin: Some(compiled.label.origin()),
                ticket,
                ..Effects::default()
            };
            if let Some((_, counts)) = &counted {
                effects.read.push(counts.access());
            }
            let mut arguments = Vec::with_capacity(compiled.roles.len());
            for &role in &compiled.roles {
                arguments.push(match role {
                    Role::Binding(index) => match &ready[index] {
                        Ready::Stored(region) => {
                            effects.read.push(region.access());
                            fixed_storage(region)
                        }
                        Ready::Value(bytes) => Argument::bytes(bytes),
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
                                span: bound.span_in(region),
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
                    Role::Log => kernel.shared.log()?,
                    Role::Parameters => Argument::bytes(&parameters),
                    // The list fills this in.
                    Role::Ticket => Argument::Bytes(Bytes::new()),
                    Role::Counts => match &counted {
                        Some((_, counts)) => fixed_storage(counts),
                        None => {
                            return Err(Error::internal(
                                "a kernel reads counts that its launch lacks",
                            ));
                        }
                    },
                    Role::Grid => {
                        let vectors = [first, grid].map(|[x, y, z]| [x, y, z, 0]);
                        Argument::bytes(bytemuck::bytes_of(&vectors))
                    }
                    Role::Extents => Argument::bytes(&extents),
                    Role::Windows => Argument::bytes(bytemuck::cast_slice(&windows)),
                });
            }
            let command = Command::Launch(Dispatch {
                kernel: compiled.kernel.clone(),
                workgroups,
                indirect: indirect.as_ref().map(Region::span),
                arguments,
            });
            list.push(command, effects);
        }
        kernel.shared.submit(list)
    }
}

/// Checks that every binding is there, is large enough, and is not written under another name.
fn prepare(
    kernel: &Inner,
    given: Vec<Option<Given>>,
    ready: &mut SmallVec<[Ready; 8]>,
) -> Result<()> {
    let bindings = &kernel.shader.interface.bindings;
    for (index, (binding, given)) in bindings.iter().zip(given).enumerate() {
        let region = match given.ok_or_else(|| kernel.refuse(&binding.name, "is not bound"))? {
            Given::Storage { region, .. } => region,
            Given::Value(bytes) => {
                ready.push(Ready::Value(bytes));
                continue;
            }
            Given::Stored(region) => {
                ready.push(Ready::Stored(region));
                continue;
            }
            Given::Members(members) => {
                ready.push(Ready::Value(kernel.finish(binding, members)?.into()));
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
        let bound = kernel.measure(binding, kernel.shader.least_bytes(index), &region)?;
        ready.push(Ready::Storage {
            region,
            bound,
            is_written,
        });
    }
    Ok(())
}

/// Returns the indices of the values that are in device memory. It copies any that does not start where
/// a binding can, or that shares an allocation with storage, which a variant may bind for writing.
fn settle_stored_values(kernel: &Inner, ready: &mut [Ready]) -> Result<Vec<usize>> {
    let mut indices = Vec::new();
    for index in 0..ready.len() {
        let Ready::Stored(value) = &ready[index] else {
            continue;
        };
        let is_shared = |other: &Ready| matches!(other, Ready::Storage { region, .. } if region.shares_allocation(value));
        if !value.offset().is_multiple_of(BINDING_ALIGNMENT) || ready.iter().any(is_shared) {
            let copy = kernel.device().scratch(value.bytes())?;
            copy.copy_from(value)?;
            ready[index] = Ready::Stored(copy);
        }
        indices.push(index);
    }
    Ok(indices)
}

fn fixed_storage(region: &Region) -> Argument {
    Argument::Storage {
        span: region.span(),
        elements: 1,
    }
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
            _ => None,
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
            if bound.bytes == 0 {
                *region = Region::allocate(&kernel.shared, stride.into(), || ())?;
                bound.cover(region);
            }
            let first = bound.widen(stride);
            kernel.check_binding_size(&binding.name, bound.bytes)?;
            Ok([first, bound.elements, 0, 0])
        })
        .collect()
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Call({})", self.kernel.name)
    }
}
