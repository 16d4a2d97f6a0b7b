//! Whether a buffer's elements line up with the WGSL type that it is bound to.
//!
//! Rust tells only an element's size, and for a few types its scalar. That cannot prove a layout right, so a
//! buffer is refused only where its elements cut across the kernel's.

use std::any::{TypeId, type_name};

use half::f16;
use num_complex::Complex;

use crate::io::{DType, Element};
use crate::shader::{Layout, Parts};

/// What is known of the caller's type for a value, or for a buffer's elements.
#[derive(Clone, Copy, Debug)]
pub(super) struct HostType {
    pub name: &'static str,
    pub bytes: u64,
    /// What it is made of. Bytes and the caller's own structs have none, and bind to any scalars.
    pub scalar: Option<DType>,
    /// Whether it is four arrays of three scalars, which have the size of three padded vectors.
    is_four_triples: bool,
}

impl HostType {
    pub fn of<T: 'static>() -> Self {
        fn made_of<S: Element>(id: TypeId) -> (Option<DType>, bool) {
            let forms = [
                TypeId::of::<S>(),
                TypeId::of::<Complex<S>>(),
                TypeId::of::<[S; 2]>(),
                TypeId::of::<[S; 3]>(),
                TypeId::of::<[S; 4]>(),
            ];
            let scalar = forms.contains(&id).then_some(S::DTYPE);
            (scalar, id == TypeId::of::<[[S; 3]; 4]>())
        }
        macro_rules! each {
            ($($scalar:ty)*) => { [$(made_of::<$scalar>(TypeId::of::<T>())),*] };
        }
        let found = each!(f32 u32 i32 f64 u64 i64 f16 u16 i16);
        Self {
            name: type_name::<T>(),
            bytes: size_of::<T>() as u64,
            scalar: found.iter().find_map(|it| it.0),
            is_four_triples: found.iter().any(|it| it.1),
        }
    }

    pub fn of_dtype(dtype: DType) -> Self {
        Self {
            name: dtype.name(),
            bytes: dtype.size() as u64,
            scalar: Some(dtype.real()).filter(|scalar| scalar.size() > 1),
            is_four_triples: false,
        }
    }

    /// The element of `layout`, and its stride, that a buffer of `buffer_bytes` of this type would scramble.
    pub fn misfit(self, layout: &Layout, buffer_bytes: u64) -> Option<(&Layout, u32)> {
        // Scalars are laid out by hand, with whatever padding the kernel needs.
        let is_raw =
            self.bytes <= 4 || self.scalar.is_some_and(|it| it.size() as u64 == self.bytes);
        let is_whole = self.bytes >= layout.size().into()
            && (layout.runtime_sized_tail().is_none()
                || self.bytes == buffer_bytes && layout.array().is_none());
        if is_raw || is_whole {
            return None;
        }
        let Some((element, stride)) = main_array(layout) else {
            return self
                .splits_a_vector(layout, 0)
                .then_some((layout, layout.size()));
        };
        let fits = match u64::from(stride) {
            _ if matches!(element.parts, Parts::Scalar(_)) => true,
            stride if self.bytes.is_multiple_of(stride) => {
                !(self.is_four_triples && element.is_vector && element.length() == Some(3))
            }
            stride if stride.is_multiple_of(self.bytes) => {
                // A struct that has room for every member is meant as the whole element, and lacks its padding.
                let is_unpadded = self.scalar.is_none() && unpadded_bytes(element) <= self.bytes;
                !is_unpadded && !self.splits_a_vector(element, 0)
            }
            _ => false,
        };
        (!fits).then_some((element, stride))
    }

    /// Whether a vector of `layout`, which starts at `offset`, is neither inside one element nor whole elements.
    fn splits_a_vector(self, layout: &Layout, offset: u64) -> bool {
        let (start, size) = (offset % self.bytes, u64::from(layout.size()));
        match &layout.parts {
            _ if start + size <= self.bytes => false,
            _ if layout.is_vector => start != 0 || !size.is_multiple_of(self.bytes),
            Parts::Scalar(_) => false,
            Parts::Array {
                length,
                stride,
                element,
            } => {
                let starts = (0..length.unwrap_or(1)).map(|at| u64::from(at * stride));
                // The pattern repeats once an element of each starts at the same byte again.
                let mut starts = starts.take_while(|&it| it == 0 || !it.is_multiple_of(self.bytes));
                starts.any(|it| self.splits_a_vector(element, offset + it))
            }
            Parts::Struct(members) => (members.iter())
                .any(|it| self.splits_a_vector(it.layout(), offset + u64::from(it.offset))),
        }
    }
}

/// The element and stride of the array that `layout` is, wraps, or ends in at run time.
fn main_array(layout: &Layout) -> Option<(&Layout, u32)> {
    match layout.members() {
        [] => layout.array(),
        [only] => main_array(only.layout()),
        [.., last] => layout
            .runtime_sized_tail()
            .and_then(|_| main_array(last.layout())),
    }
}

fn unpadded_bytes(layout: &Layout) -> u64 {
    match &layout.parts {
        Parts::Scalar(_) => layout.size().into(),
        Parts::Array {
            length, element, ..
        } => u64::from(length.unwrap_or(1)) * unpadded_bytes(element),
        Parts::Struct(members) => members.iter().map(|it| unpadded_bytes(it.layout())).sum(),
    }
}
