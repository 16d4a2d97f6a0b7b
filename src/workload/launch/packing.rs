//! Moves values between a plain array and the bytes that WGSL's layout rules give a binding.
//!
//! An array holds a binding's scalars in the order of their declaration, with no padding.

use crate::error::{Error, ErrorKind, Result};
use crate::io::{Array, DType, Fit, Scalar, Shape};
use crate::shader::{Binding, Layout, Parts};

/// One scalar of a binding.
#[derive(Clone, Copy)]
pub(super) struct Leaf {
    pub offset: usize,
    pub dtype: DType,
}

/// Visits the scalars of `layout` in order. A runtime-sized array has `elements` elements.
pub(super) fn for_each_leaf(
    layout: &Layout,
    offset: usize,
    elements: usize,
    visit: &mut impl FnMut(Leaf) -> Result<()>,
) -> Result<()> {
    match &layout.parts {
        Parts::Scalar(dtype) => visit(Leaf {
            offset,
            dtype: *dtype,
        }),
        Parts::Array {
            length,
            stride,
            element,
        } => (0..length.map_or(elements, |length| length as usize))
            .try_for_each(|at| for_each_leaf(element, offset + at * *stride as usize, 0, visit)),
        Parts::Struct(members) => members.iter().try_for_each(|member| {
            for_each_leaf(
                &member.layout,
                offset + member.offset as usize,
                elements,
                visit,
            )
        }),
    }
}

/// How many scalars `layout` holds when its runtime-sized array has `elements` elements.
pub(super) fn count_scalars(layout: &Layout, elements: usize) -> usize {
    match &layout.parts {
        Parts::Scalar(_) => 1,
        Parts::Array {
            length, element, ..
        } => count_scalars(element, 0).saturating_mul(length.map_or(elements, |it| it as usize)),
        Parts::Struct(members) => {
            let counts = members.iter().map(|it| count_scalars(&it.layout, elements));
            counts.fold(0, usize::saturating_add)
        }
    }
}

/// The shape of a value of fixed size: `(4, 3)` for a `mat4x3`. A struct's scalars make one axis.
fn fixed_shape(layout: &Layout) -> Vec<usize> {
    match &layout.parts {
        Parts::Scalar(_) => Vec::new(),
        Parts::Array {
            length, element, ..
        } => [vec![length.unwrap_or(0) as usize], fixed_shape(element)].concat(),
        Parts::Struct(_) => vec![count_scalars(layout, 0)],
    }
}

/// The narrowest of the types that could hold all of a struct's different scalars.
fn common_dtype(layout: &Layout) -> DType {
    match &layout.parts {
        Parts::Scalar(dtype) => *dtype,
        Parts::Array { element, .. } => common_dtype(element),
        Parts::Struct(members) => (members.iter().map(|it| common_dtype(&it.layout)))
            .reduce(|a, b| match (a.is_integer(), b.is_integer()) {
                _ if a == b => a,
                (true, true) => DType::I64,
                _ => DType::F64,
            })
            .unwrap_or(DType::U32),
    }
}

/// The array that stands for a binding's contents.
#[derive(Clone, Debug)]
pub(super) struct Form {
    pub dtype: DType,
    pub shape: Vec<usize>,
    /// The length of the binding's runtime-sized array.
    pub elements: usize,
}

/// A binding's type, seen as arrays.
pub(super) struct Packing<'a> {
    binding: &'a Binding,
    /// Apart from the padding, `struct { data: array<T> }` is an `array<T>`.
    layout: &'a Layout,
}

impl<'a> Packing<'a> {
    pub fn new(binding: &'a Binding) -> Self {
        let layout = match binding.layout.members() {
            [only] => &only.layout,
            _ => &binding.layout,
        };
        Self { binding, layout }
    }

    pub fn dtype(&self) -> DType {
        common_dtype(self.layout)
    }

    /// The type of each element, if the binding is just an array.
    fn element(&self) -> Option<&'a Layout> {
        self.layout.element()
    }

    pub fn mismatch(&self, problem: impl std::fmt::Display) -> Error {
        let Binding {
            name, type_name, ..
        } = self.binding;
        let message = format!("`{name}: {type_name}`: {problem}");
        Error::new(ErrorKind::InvalidBinding, message).with("binding", name.as_str())
    }

    pub fn bytes(&self, form: &Form) -> usize {
        let stride = self.binding.stride.unwrap_or(0) as usize;
        (form.elements.saturating_mul(stride)).saturating_add(self.binding.fixed_bytes as usize)
    }

    /// The form with one element for each point of `grid`, or the only form of a fixed-size binding.
    pub fn form_over(&self, grid: &[usize]) -> Form {
        let elements = product(grid);
        let shape = match (self.binding.stride, self.element()) {
            (None, _) => fixed_shape(self.layout),
            (Some(_), Some(element)) => [grid, &fixed_shape(element)].concat(),
            (Some(_), None) => vec![count_scalars(self.layout, elements)],
        };
        Form {
            dtype: self.dtype(),
            shape,
            elements,
        }
    }

    /// The form for a shape that the user asked for, which may leave out the axes of each element.
    pub fn form_with(&self, shape: &[usize]) -> Result<Form> {
        let axes = self.element().map(fixed_shape).unwrap_or_default();
        let is_whole = shape.len() > axes.len() && shape.ends_with(&axes);
        match is_whole || self.binding.stride.is_none() {
            true => self.form_of(self.dtype(), shape),
            false => self.form_of(self.dtype(), &[shape, &axes].concat()),
        }
    }

    /// Checks that an array of this type and shape is a value of the binding's type.
    pub fn form_of(&self, dtype: DType, shape: &[usize]) -> Result<Form> {
        let parts = if dtype.is_complex() { &[2][..] } else { &[] };
        let axes = [shape, parts].concat();
        let (scalars, fixed) = (product(&axes), count_scalars(self.layout, 0));
        let each = count_scalars(self.layout, 1) - fixed;
        let elements = scalars.saturating_sub(fixed).checked_div(each).unwrap_or(0);
        let refuse = |needed: String| {
            let shape = Shape(shape);
            Err(self.mismatch(format!("the shape {shape} does not fit; it takes {needed}")))
        };
        if scalars != count_scalars(self.layout, elements) {
            return refuse(match (fixed, each) {
                (_, 0) => format!("{fixed} values"),
                (0, _) => format!("{each} values for each element"),
                _ => format!("{fixed} values, and then {each} for each element"),
            });
        }
        // Rows of four would otherwise pass for a third more `vec3`s.
        let in_element = self.element().map_or(1, |it| count_scalars(it, 0));
        let mut rows = (0..=axes.len()).map(|from| product(&axes[from..]));
        if axes.len() > 1 && !rows.any(|row| row == in_element) {
            return refuse(format!("rows of {in_element} values, or a single axis"));
        }
        Ok(Form {
            dtype,
            shape: shape.to_vec(),
            elements,
        })
    }

    /// The axes over which such an array has elements, if the binding ends in a runtime-sized array.
    pub fn grid(&self, dtype: DType, shape: &[usize]) -> Option<Vec<usize>> {
        self.binding.stride?;
        let form = self.form_of(dtype, shape).or(self.form_with(shape)).ok()?;
        let mut grids = (1..=shape.len()).map(|axes| &shape[..axes]);
        let grid = grids.find(|grid| product(grid) == form.elements);
        Some(grid.map_or(vec![form.elements], <[usize]>::to_vec))
    }

    /// Whether each element is two floats, which a complex number can stand for.
    pub fn holds_pairs(&self) -> bool {
        let is_float =
            self.binding.scalar.is_some() && matches!(self.dtype(), DType::F32 | DType::F64);
        is_float && self.element().is_some_and(|it| count_scalars(it, 0) == 2)
    }

    /// Whether the array's bytes are the binding's.
    pub fn is_dense(&self, form: &Form) -> bool {
        let scalars = count_scalars(self.layout, form.elements);
        self.binding.scalar.is_some()
            && scalars.saturating_mul(self.dtype().size()) == self.bytes(form)
    }

    /// Rounds each decimal of a table to the float that it will fill, since few decimals are exactly one.
    /// A whole number stays, so that [`Packing::pack`] refuses it if it would change.
    pub fn round_decimals(&self, table: &mut Array) -> Result<()> {
        /// Beyond this, a decimal such as `1e30` is whole only because it was read as an `f64`.
        const LARGEST_WHOLE: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
        let form = self.form_of(table.dtype(), table.shape());
        let Some(form) = form.ok().filter(|form| form.dtype == DType::F64) else {
            return Ok(());
        };
        let mut slots = table.bytes_mut().chunks_exact_mut(size_of::<f64>());
        for_each_leaf(&self.binding.layout, 0, form.elements, &mut |leaf| {
            let slot = slots.next().unwrap_or_default();
            let value: f64 = bytemuck::pod_read_unaligned(slot);
            let narrow = &mut [0; 8][..leaf.dtype.size()];
            let is_whole = value.fract() == 0.0 && value.abs() <= LARGEST_WHOLE;
            if !is_whole && Scalar::Real(value).store(leaf.dtype, narrow) == Fit::Rounded {
                Scalar::load(leaf.dtype, narrow).store(DType::F64, slot);
            }
            Ok(())
        })
    }

    /// The binding's contents for `array`, as the bytes of the array that comes back.
    pub fn pack(&self, array: Array) -> Result<(Array, Form)> {
        let dtype = match array.dtype().is_complex() && self.holds_pairs() {
            true => self.dtype().complex(),
            false => self.dtype(),
        };
        let form = self.form_of(dtype, array.shape())?;
        let lossy = |error: Error| self.mismatch(error.message());
        let array = match self.binding.scalar {
            Some(_) => array.convert(dtype).map_err(lossy)?,
            None => array,
        };
        if self.is_dense(&form) {
            return Ok((array, form));
        }

        let mut packed = Array::zeros(DType::U8, &[self.bytes(&form)])?;
        let from = match self.binding.scalar {
            Some(_) => dtype.real(),
            None => array.dtype(),
        };
        let mut values = array.bytes().chunks_exact(from.size()).enumerate();
        for_each_leaf(&self.binding.layout, 0, form.elements, &mut |leaf| {
            let slot = &mut packed.bytes_mut()[leaf.offset..][..leaf.dtype.size()];
            let (at, value) = values.next().unwrap_or_default();
            self.copy(at, (from, value), (leaf.dtype, slot))
        })?;
        Ok((packed, form))
    }

    /// The array for the bytes that `read` fills in.
    pub fn unpack(&self, form: &Form, read: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Array> {
        let mut array = Array::zeros(form.dtype, &form.shape)?;
        if self.is_dense(form) {
            read(array.bytes_mut())?;
            return Ok(array);
        }

        let mut packed = Array::zeros(DType::U8, &[self.bytes(form)])?;
        read(packed.bytes_mut())?;
        let to = form.dtype.real();
        let mut slots = array.bytes_mut().chunks_exact_mut(to.size()).enumerate();
        for_each_leaf(&self.binding.layout, 0, form.elements, &mut |leaf| {
            let value = &packed.bytes()[leaf.offset..][..leaf.dtype.size()];
            let (at, slot) = slots.next().unwrap_or_default();
            self.copy(at, (leaf.dtype, value), (to, slot))
        })?;
        Ok(array)
    }

    /// Copies the scalar numbered `at`, unless that would change its value.
    fn copy(&self, at: usize, from: (DType, &[u8]), to: (DType, &mut [u8])) -> Result<()> {
        if from.0 == to.0 {
            to.1.copy_from_slice(from.1);
            return Ok(());
        }
        let value = Scalar::load(from.0, from.1);
        match value.store(to.0, to.1) {
            Fit::Exact => Ok(()),
            _ => Err(self.mismatch(format!("value {at} is {value}, which {} cannot hold", to.0))),
        }
    }
}

fn product(axes: &[usize]) -> usize {
    axes.iter().copied().fold(1, usize::saturating_mul)
}
