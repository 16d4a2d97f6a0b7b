//! Matches what a caller binds to what the kernel declares.

use std::any::TypeId;

use num_complex::Complex;

use super::kernel::Inner;
use super::region::Region;
use crate::backend::{BINDING_ALIGNMENT, Span};
use crate::error::{Error, ErrorKind, Result};
use crate::shader::{Binding, SlotKind};

/// What was given for one binding.
#[derive(Debug)]
pub(super) enum Given {
    Storage { region: Region, may_write: bool },
    Value(Vec<u8>),
}

/// The WGSL name of the scalar that `T` is made of. Bytes and the caller's own structs have none, and
/// bind to anything.
pub(super) fn scalar_of<T: 'static>() -> Option<&'static str> {
    fn is_made_of<T: 'static, S: 'static>() -> bool {
        [
            TypeId::of::<S>(),
            TypeId::of::<Complex<S>>(),
            TypeId::of::<[S; 2]>(),
            TypeId::of::<[S; 3]>(),
            TypeId::of::<[S; 4]>(),
        ]
        .contains(&TypeId::of::<T>())
    }
    macro_rules! first_of {
        ($($scalar:ident)*) => { $(if is_made_of::<T, $scalar>() { return Some(stringify!($scalar)); })* };
    }
    use half::f16;
    first_of!(f32 u32 i32 f64 u64 i64 f16 u16 i16);
    None
}

/// A storage binding that has passed every check.
pub(super) struct Bound {
    pub span: Span,
    /// What `arrayLength` returns.
    pub elements: u32,
}

impl Inner {
    /// A refusal that ends with what the kernel expects.
    pub(super) fn refuse(&self, name: &str, problem: impl std::fmt::Display) -> Error {
        let expected = self.shader.interface.declarations();
        let error = Error::new(
            ErrorKind::InvalidBinding,
            format!("`{name}` {problem}. The kernel expects {expected}"),
        );
        self.about(error).with("binding", name)
    }

    /// Checks all that concerns `given` alone.
    pub(super) fn check_given(
        &self,
        binding: &Binding,
        given: &Given,
        scalar: Option<&str>,
    ) -> Result<()> {
        let refuse = |problem: std::fmt::Arguments<'_>| Err(self.refuse(&binding.name, problem));
        match (binding.kind, given) {
            (SlotKind::Storage { .. }, Given::Value(_)) => {
                refuse(format_args!("takes a buffer, not a value"))
            }
            (SlotKind::Uniform | SlotKind::Immediate, Given::Storage { .. }) => refuse(
                format_args!("takes a value, through `uniform`, not a buffer"),
            ),
            (
                SlotKind::Storage { writable: true },
                Given::Storage {
                    may_write: false, ..
                },
            ) => refuse(format_args!("is `read_write`, so it needs `bind_mut`")),
            _ if scalar
                .zip(binding.scalar)
                .is_some_and(|(given, declared)| given != declared) =>
            {
                refuse(format_args!(
                    "holds {}, not {}",
                    binding.scalar.unwrap_or_default(),
                    scalar.unwrap_or_default()
                ))
            }
            (_, Given::Value(bytes)) if bytes.len() != binding.fixed_bytes as usize => {
                let problem = format_args!(
                    "takes {} bytes, padding included, not {}",
                    binding.fixed_bytes,
                    bytes.len()
                );
                Err(self
                    .refuse(&binding.name, problem)
                    .with("required", binding.fixed_bytes)
                    .with("given", bytes.len()))
            }
            (_, Given::Value(_)) => Ok(()),
            (_, Given::Storage { region, .. }) => region
                .belongs_to(&self.shared)
                .map_err(|error| self.about(error)),
        }
    }

    /// The part of `region` that `binding` covers. `least_bytes` is the size of its type with one element.
    pub(super) fn measure(
        &self,
        binding: &Binding,
        least_bytes: u32,
        region: &Region,
    ) -> Result<Bound> {
        let (name, mut span) = (&binding.name, region.span());
        let (header, bytes) = (u64::from(binding.fixed_bytes), span.bytes);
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
                span.bytes = header;
                1
            }
        };
        let starts_at_element =
            plain_array_stride.is_some_and(|stride| span.offset.is_multiple_of(stride));
        if !span.offset.is_multiple_of(BINDING_ALIGNMENT) && !starts_at_element {
            let step = plain_array_stride.unwrap_or(BINDING_ALIGNMENT);
            let problem = format_args!(
                "needs a view that starts at a multiple of {step} bytes, not at byte {}",
                span.offset
            );
            return Err(self.refuse(name, problem));
        }
        self.check_binding_size(name, span.bytes)?;
        Ok(Bound {
            span,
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

impl Bound {
    /// Whether wgpu can bind exactly this range.
    pub fn is_exact_for_wgpu(&self) -> bool {
        self.span.bytes > 0
            && self.span.bytes.is_multiple_of(4)
            && self.span.offset.is_multiple_of(BINDING_ALIGNMENT)
    }

    /// Moves the start back to the nearest element that wgpu can bind at, and returns by how many elements.
    pub fn widen(&mut self, stride: u32) -> u32 {
        let mut skipped = 0;
        while !self.span.offset.is_multiple_of(BINDING_ALIGNMENT) {
            self.span.offset -= u64::from(stride);
            self.span.bytes += u64::from(stride);
            skipped += 1;
        }
        skipped
    }
}
