//! Fills uniforms from settings such as `count=5`, `params.scale=0.5` or `origin=1,2,3`.

use super::packing::{Packing, count_scalars, for_each_leaf};
use crate::error::{Error, Result};
use crate::io::{DType, Fit, Scalar};
use crate::shader::{Binding, Layout, Parts};

/// A number as WGSL or a person writes it: `7`, `-0x1f`, `2.5e3`, `true`.
pub(super) fn parse_number(name: &str, text: &str) -> Result<Scalar> {
    let text = text.trim();
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let hexadecimal = digits.strip_prefix("0x");
    let hexadecimal = hexadecimal.and_then(|digits| u64::from_str_radix(digits, 16).ok());
    let integer = match text {
        "true" => Some(1),
        "false" => Some(0),
        _ => (hexadecimal.map(|value| sign * i128::from(value))).or(text.parse().ok()),
    };
    let number = integer.map(Scalar::Integer);
    number
        .or(text.parse().ok().map(Scalar::Real))
        .ok_or_else(|| Error::invalid_argument(format!("`{name}`: `{text}` is not a number")))
}

/// A part of a uniform that has a name.
struct Field<'a> {
    offset: usize,
    layout: &'a Layout,
}

/// A uniform that is being filled in.
pub(super) struct Uniform<'a> {
    binding: &'a Binding,
    bytes: Vec<u8>,
    /// By byte, whether a scalar that starts there has been set.
    is_set: Vec<bool>,
}

impl<'a> Uniform<'a> {
    pub fn new(binding: &'a Binding) -> Self {
        let size = binding.fixed_bytes as usize;
        Self {
            binding,
            bytes: vec![0; size],
            is_set: vec![false; size],
        }
    }

    pub fn name(&self) -> &'a str {
        &self.binding.name
    }

    pub fn is_untouched(&self) -> bool {
        !self.is_set.contains(&true)
    }

    /// The part that `path` leads to from the uniform's name: `["scale"]` for `params.scale`.
    fn field(&self, path: &[&str]) -> Option<Field<'a>> {
        let (offset, layout) = match path {
            [] => (0, &*self.binding.layout),
            _ => self.binding.layout.find(&path.join("."))?,
        };
        let offset = offset as usize;
        Some(Field { offset, layout })
    }

    pub fn has(&self, path: &[&str]) -> bool {
        self.field(path).is_some()
    }

    /// Sets the part at `path` to a list of numbers. Floats are rounded; integers must fit.
    pub fn set(&mut self, path: &[&str], text: &str) -> Result<()> {
        let name = [&[self.name()], path].concat().join(".");
        let packing = Packing::new(self.binding);
        let field =
            (self.field(path)).ok_or_else(|| packing.mismatch(format!("there is no `{name}`")))?;
        let numbers = text.split(',').map(|number| parse_number(&name, number));
        let numbers = numbers.collect::<Result<Vec<_>>>()?;
        let (given, needed) = (numbers.len(), count_scalars(field.layout, 0));
        if given != needed {
            let problem = format!("`{name}` takes {needed} comma-separated values, not {given}");
            return Err(packing.mismatch(problem));
        }

        let mut numbers = numbers.into_iter();
        for_each_leaf(field.layout, field.offset, 0, &mut |leaf| {
            let number = numbers.next().unwrap_or(Scalar::Integer(0));
            let slot = &mut self.bytes[leaf.offset..][..leaf.dtype.size()];
            // PTX does not say whether an integer has a sign.
            let other_sign = match leaf.dtype {
                _ if !super::cuda::is_guessed(self.binding) => leaf.dtype,
                DType::I8 => DType::U8,
                DType::I16 => DType::U16,
                DType::I32 => DType::U32,
                DType::I64 => DType::U64,
                other => other,
            };
            if [leaf.dtype, other_sign]
                .into_iter()
                .all(|it| number.store(it, slot) > Fit::Rounded)
            {
                let problem = format!(
                    "`{name}` is set to {number}, which {} cannot hold",
                    leaf.dtype
                );
                return Err(packing.mismatch(problem));
            }
            match std::mem::replace(&mut self.is_set[leaf.offset], true) {
                true => Err(packing.mismatch(format!("`{name}` is set twice"))),
                false => Ok(()),
            }
        })
    }

    /// The uniform's bytes, once every part of it has been set.
    pub fn finish(self) -> Result<Vec<u8>> {
        match self.unset().first() {
            Some((name, _)) => {
                Err(Packing::new(self.binding).mismatch(format!("`{name}` is not set")))
            }
            None => Ok(self.bytes),
        }
    }

    /// The name and type of each part that is still to be set.
    pub fn unset(&self) -> Vec<(String, &'a Layout)> {
        self.unset_in(self.name().to_owned(), 0, &self.binding.layout)
    }

    fn unset_in(
        &self,
        name: String,
        offset: usize,
        layout: &'a Layout,
    ) -> Vec<(String, &'a Layout)> {
        match &layout.parts {
            Parts::Struct(members) => Vec::from_iter(members.iter().flat_map(|member| {
                let name = format!("{name}.{}", member.name);
                self.unset_in(name, offset + member.offset as usize, &member.layout)
            })),
            _ => Vec::from_iter((!self.is_set[offset]).then_some((name, layout))),
        }
    }
}
