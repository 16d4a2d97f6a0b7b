//! Matches what a caller binds to what the kernel declares.

use super::host_type::HostType;
use super::kernel::{Inner, Kernel};
use super::members::{self, Members};
use super::region::Region;
use crate::backend::{BINDING_ALIGNMENT, Bytes, Span};
use crate::error::{Error, ErrorKind, Result};
use crate::shader::{Binding, Interface, Layout, SlotKind};

/// What was given for one binding.
#[derive(Debug)]
pub(super) enum Given {
    Storage {
        region: Region,
        may_write: bool,
    },
    Value(Bytes),
    Members(Members),
    /// A value that is in device memory.
    Stored(Region),
}

impl Kernel {
    /// What the kernel expects: its bindings and their layouts.
    pub fn interface(&self) -> &Interface {
        &self.0.shader.interface
    }
}

/// A storage binding that has passed every check.
pub(super) struct Bound {
    /// In the allocation of the binding's region.
    pub offset: u64,
    pub bytes: u64,
    /// What `arrayLength` returns.
    pub elements: u32,
}

impl Inner {
    /// A refusal that ends with what the kernel expects.
    pub(super) fn refuse(&self, name: &str, problem: impl std::fmt::Display) -> Error {
        self.refusal(format_args!("`{name}` {problem}"))
            .with("binding", name)
    }

    fn refusal(&self, sentence: std::fmt::Arguments<'_>) -> Error {
        let expected = self.shader.interface.declarations();
        let message = format!("{sentence}. The kernel expects {expected}");
        self.about(Error::new(ErrorKind::InvalidBinding, message))
    }

    fn refuse_member(&self, uniform: &Binding, name: &str, offset: u32, problem: &str) -> Error {
        self.refusal(format_args!("`{name}`, at offset {offset}, {problem}"))
            .with("binding", uniform.name.as_str())
            .with("member", name)
            .with("offset", offset)
    }

    /// Checks `given`, and puts it in its place among `all`, which has one for each binding.
    pub(super) fn give(
        &self,
        all: &mut [Option<Given>],
        name: &str,
        given: Given,
        host: Option<HostType>,
    ) -> Result<()> {
        let interface = &self.shader.interface;
        let variable = || name.split('.').next().unwrap_or(name);
        let by_position = || {
            let position = self.shader.lifted.as_ref().and(name.parse().ok())?;
            (interface.bindings.iter()).position(|it| it.number() == Some(position))
        };
        match (
            (interface.bindings.iter().position(|it| it.name == name)).or_else(by_position),
            given,
        ) {
            (Some(index), _) if all[index].is_some() => Err(self.refuse(name, "is bound twice")),
            (Some(index), given) => {
                self.check_given(&interface.bindings[index], all[index].insert(given), host)
            }
            (None, _) if interface.unused.iter().any(|unused| unused == variable()) => Ok(()),
            (None, Given::Value(value)) => self.give_member(all, name, &value, host),
            (None, _) => Err(self.refuse(name, "is not one of its bindings")),
        }
    }

    fn give_member(
        &self,
        all: &mut [Option<Given>],
        name: &str,
        value: &[u8],
        host: Option<HostType>,
    ) -> Result<()> {
        let interface = &self.shader.interface;
        let found = members::find(interface, name).map_err(|problem| self.refuse(name, problem))?;
        let uniform = &interface.bindings[found.index];
        let refuse = |problem: &str| self.refuse_member(uniform, name, found.offset, problem);
        check_scalar(found.layout, host, refuse)?;
        check_size(found.layout, value.len() as u64, refuse)?;
        let so_far = all[found.index].get_or_insert_with(|| Given::Members(Members::new(uniform)));
        if let Given::Members(members) = so_far
            && members.set(found.offset, value)
        {
            return Ok(());
        }
        Err(refuse("is set twice"))
    }

    /// The bytes of a uniform, if all of its members have been set.
    pub(super) fn finish(&self, uniform: &Binding, members: Members) -> Result<Vec<u8>> {
        let Some((path, offset)) = members.first_unset(&uniform.layout, 0) else {
            return Ok(members.bytes);
        };
        let name = format!("{}{path}", uniform.name);
        Err(self.refuse_member(uniform, &name, offset, "is not set"))
    }

    /// Checks all that concerns `given` alone.
    fn check_given(&self, binding: &Binding, given: &Given, host: Option<HostType>) -> Result<()> {
        let refuse = |problem: &str| self.refuse(&binding.name, problem);
        match (binding.kind, given) {
            (SlotKind::Storage { writable }, Given::Storage { region, may_write }) => {
                if writable && !may_write {
                    return Err(refuse("is `read_write`, so it needs `bind_mut`"));
                }
                check_scalar(&binding.layout, host, refuse)?;
                let owned = region.belongs_to(&self.shared);
                owned.map_err(|error| self.about(error))?;
                host.map_or(Ok(()), |host| {
                    check_stride(&binding.layout, host, region, refuse)
                })
            }
            (SlotKind::Storage { .. }, Given::Stored(_)) => {
                Err(refuse("is no uniform, so it needs `bind`"))
            }
            // A CUDA kernel's variable can be set by value.
            (SlotKind::Storage { .. }, _) if !binding.is_optional || binding.stride.is_some() => {
                Err(refuse("takes a buffer, not a value"))
            }
            (_, Given::Value(value)) => {
                check_scalar(&binding.layout, host, refuse)?;
                check_size(&binding.layout, value.len() as u64, refuse)
            }
            (_, Given::Stored(region)) => {
                let owned = region.belongs_to(&self.shared);
                owned.map_err(|error| self.about(error))?;
                check_scalar(&binding.layout, host, refuse)?;
                check_size(&binding.layout, region.bytes(), refuse)
            }
            _ => Err(refuse("takes a value, through `uniform`, not a buffer")),
        }
    }

    /// The part of `region` that `binding` covers. `least_bytes` is the size of its type with one element.
    pub(super) fn measure(
        &self,
        binding: &Binding,
        least_bytes: u32,
        region: &Region,
    ) -> Result<Bound> {
        let (name, offset, mut bytes) = (&binding.name, region.offset(), region.bytes());
        let header = u64::from(binding.fixed_bytes);
        let plain_array_stride = binding.stride.filter(|_| header == 0).map(u64::from);
        if bytes < least_bytes.into() && !(bytes == 0 && plain_array_stride.is_some()) {
            let problem =
                format_args!("needs at least {least_bytes} bytes, and the buffer has {bytes}");
            return Err(self
                .refuse(name, problem)
                .with("required", least_bytes)
                .with("given", bytes));
        }
        let elements = match binding.stride.map(u64::from) {
            Some(stride) if !(bytes - header).is_multiple_of(stride) => {
                let problem = format_args!(
                    "has elements of {stride} bytes, padding included, and {} bytes are not a whole number of them",
                    bytes - header
                );
                return Err(self.refuse(name, problem).with("given", bytes));
            }
            Some(stride) => (bytes - header) / stride,
            None => {
                bytes = header;
                1
            }
        };
        let starts_at_element =
            plain_array_stride.is_some_and(|stride| offset.is_multiple_of(stride));
        if !offset.is_multiple_of(BINDING_ALIGNMENT) && !starts_at_element {
            let step = plain_array_stride.unwrap_or(BINDING_ALIGNMENT);
            let problem = format_args!(
                "needs a view that starts at a multiple of {step} bytes, not at byte {}",
                offset
            );
            return Err(self.refuse(name, problem));
        }
        self.check_binding_size(name, bytes)?;
        Ok(Bound {
            offset,
            bytes,
            elements: elements as u32,
        })
    }

    pub(super) fn check_binding_size(&self, name: &str, bytes: u64) -> Result<()> {
        match self.shared.info.limits.binding_bytes {
            limit if bytes <= limit => Ok(()),
            limit => {
                let error =
                    Error::over_limit(format_args!("the binding `{name}`"), bytes, limit, "bytes");
                Err(self.about(error).with("binding", name))
            }
        }
    }
}

fn check_scalar(
    layout: &Layout,
    host: Option<HostType>,
    refuse: impl Fn(&str) -> Error,
) -> Result<()> {
    match (layout.dtype(), host.and_then(|host| host.scalar)) {
        (Some(declared), Some(given)) if declared != given => {
            Err(refuse(&format!("holds {declared}, not {given}")))
        }
        _ => Ok(()),
    }
}

fn check_size(layout: &Layout, given: u64, refuse: impl Fn(&str) -> Error) -> Result<()> {
    let required = layout.size();
    if given == u64::from(required) {
        return Ok(());
    }
    let members = members::offsets(layout);
    let problem = format!("takes {required} bytes, padding included, not {given}{members}");
    Err(refuse(&problem)
        .with("required", required)
        .with("given", given))
}

fn check_stride(
    layout: &Layout,
    host: HostType,
    region: &Region,
    refuse: impl Fn(&str) -> Error,
) -> Result<()> {
    let Some((element, stride)) = host.misfit(layout, region.bytes()) else {
        return Ok(());
    };
    let problem = format!(
        "has a stride of {stride} bytes for `{}`{}, and the buffer has one of {} bytes for `{}`. Give the elements \
         WGSL's padding, or `cast` the buffer to scalars if its bytes are laid out as the kernel reads them",
        element.name(),
        members::offsets(element),
        host.bytes,
        host.name,
    );
    Err(refuse(&problem)
        .with("required", stride)
        .with("given", host.bytes))
}

impl Bound {
    pub fn span_in(&self, region: &Region) -> Span {
        Span {
            offset: self.offset,
            bytes: self.bytes,
            ..region.span()
        }
    }

    /// For a binding that has been given another region.
    pub fn cover(&mut self, region: &Region) {
        (self.offset, self.bytes) = (region.offset(), region.bytes());
    }

    /// Whether every driver can bind exactly this range.
    pub fn is_bindable_anywhere(&self) -> bool {
        self.bytes > 0
            && self.bytes.is_multiple_of(4)
            && self.offset.is_multiple_of(BINDING_ALIGNMENT)
    }

    /// Moves the start back to the nearest element that every driver can bind at, and returns by how many elements.
    pub fn widen(&mut self, stride: u32) -> u32 {
        let mut skipped = 0;
        while !self.offset.is_multiple_of(BINDING_ALIGNMENT) {
            self.offset -= u64::from(stride);
            self.bytes += u64::from(stride);
            skipped += 1;
        }
        skipped
    }
}
