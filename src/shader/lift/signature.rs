//! A kernel's parameters and variables as the bindings of an [`Interface`].

use std::collections::BTreeSet;
use std::sync::Arc;

use super::allocations::{Allocation, Allocations, Origin, Pointer};
use super::declarations::MARKER;
use super::limits::MAX_ALLOCATIONS;
use super::provenance::{Provenance, Touch, in_parameter};
use super::refusal::{Outcome, Refusal};
use super::registers::Registers;
use super::syntax::{Body, Function, Space};
use super::{CType, Declarations, Passing, Place, layouts};
use crate::io::DType;
use crate::shader::{Binding, Layout, SlotKind};

/// What the source says of a kernel, as far as the PTX records it.
pub(super) struct Signature {
    declarations: Declarations,
    pub names: Vec<String>,
    /// Of each parameter whose type is known in full.
    types: Vec<Option<CType>>,
    /// Each pointer, with what it points to.
    pointers: Vec<(Pointer, CType)>,
}

fn declarations(text: &str) -> Outcome<Declarations> {
    let Some((before, after)) = text.rsplit_once(MARKER) else {
        return Ok(Declarations::default());
    };
    serde_json::from_str(after.lines().next().unwrap_or_default()).map_err(|error| {
        let line = before.matches('\n').count() as u32 + 2;
        Refusal::damaged(line, format!("the declarations are damaged: {error}"))
    })
}

impl Signature {
    pub fn new(text: &str, kernel: &Function) -> Outcome<Self> {
        let mut declarations = declarations(text)?;
        let fields = declarations.kernels.remove(kernel.name);
        let mismatch = || {
            Refusal::damaged(
                kernel.line,
                "the declarations do not match the kernel's parameters",
            )
        };
        if fields
            .as_ref()
            .is_some_and(|it| it.len() != kernel.parameters.len())
        {
            return Err(mismatch());
        }
        let mut signature = Self {
            declarations,
            names: Vec::new(),
            types: Vec::new(),
            pointers: Vec::new(),
        };
        for (at, parameter) in kernel.parameters.iter().enumerate() {
            let field = fields.as_ref().map(|it| &it[at]);
            // The members of a parameter pack share one name.
            let is_usable = |name: &String| {
                name.starts_with(|it: char| !it.is_ascii_digit()) && !signature.names.contains(name)
            };
            let name = field
                .map(|it| it.name.clone())
                .filter(is_usable)
                .unwrap_or_else(|| at.to_string());
            let ty = field.map(|it| &it.ty).filter(|it| it.bytes().is_some());
            if let Some(ty) = ty {
                if ty.bytes().map(u64::from) != Some(parameter.bytes()) {
                    return Err(mismatch());
                }
                signature.find_pointers(ty, at, 0, &name);
            }
            signature.names.push(name);
            signature.types.push(ty.cloned());
        }
        Ok(signature)
    }

    fn find_pointers(&mut self, ty: &CType, parameter: usize, offset: u32, name: &str) {
        match ty {
            _ if self.pointers.len() > MAX_ALLOCATIONS || !ty.has_pointer() => {}
            CType::Pointer { to, is_const } => {
                let (name, is_const) = (name.to_owned(), *is_const);
                let pointer = Pointer {
                    parameter,
                    offset,
                    name,
                    is_const,
                };
                self.pointers.push((pointer, CType::clone(to)));
            }
            CType::Array { element, length } => {
                let stride = element.bytes().unwrap_or_default();
                for at in 0..*length.min(&(MAX_ALLOCATIONS as u32 + 1)) {
                    self.find_pointers(
                        element,
                        parameter,
                        offset + at * stride,
                        &format!("{name}[{at}]"),
                    );
                }
            }
            CType::Struct { fields, .. } => {
                for field in fields {
                    let name = format!("{name}.{}", field.name);
                    self.find_pointers(&field.ty, parameter, offset + field.offset, &name);
                }
            }
            CType::Scalar(_) | CType::Unknown => {}
        }
    }

    pub fn pointers(&self) -> Vec<Pointer> {
        self.pointers.iter().map(|it| it.0.clone()).collect()
    }

    /// In parameters of unknown type, a 64-bit integer is a pointer if an address comes from it.
    pub fn infer_pointers(&mut self, body: &Body, registers: &Registers) -> Outcome<()> {
        let mut words = BTreeSet::new();
        for touch in body.instructions.iter().filter_map(Touch::of) {
            if let Some((parameter, offset)) = in_parameter(body, registers, &touch)
                && self.types[parameter].is_none()
                && touch.scalar.bits == 64
                && touch.scalar.is_integer()
                && offset.is_multiple_of(8)
                && offset.saturating_add(touch.bytes().into())
                    <= body.variables[parameter].declared.bytes()
            {
                words.extend((0..touch.count).map(|part| (parameter, offset as u32 + 8 * part)));
            }
        }
        if words.is_empty() {
            return Ok(());
        }
        let first_guess = body.variables.len() + self.pointers.len();
        for (parameter, offset) in words {
            let name = match body.variables[parameter].declared.is_array {
                true => format!("{}.{offset}", self.names[parameter]),
                false => self.names[parameter].clone(),
            };
            let pointer = Pointer {
                parameter,
                offset,
                name,
                is_const: false,
            };
            self.pointers.push((pointer, CType::Unknown));
        }
        let allocations = Allocations::new(body, "", &self.names, &self.pointers(), 0)?;
        let provenance = Provenance::of(body, registers, &allocations);
        let addresses = body.instructions.iter().filter_map(|it| match it.name() {
            "cvta" if it.has("to") => it.sources().first(),
            _ => Touch::of(it).map(|touch| touch.base),
        });
        let mut sets = Vec::from_iter(addresses.map(|it| provenance.set(it).members(&allocations)));
        // An integer that is only ever added to a known pointer is an offset.
        sets.sort_by_key(Vec::len);
        let is_marked = |at: usize| match allocations.all[at].origin {
            Origin::Pointer { parameter, .. } if at >= first_guess => {
                body.variables[parameter].declared.is_pointer
            }
            _ => true,
        };
        let mut is_pointer = Vec::from_iter((0..allocations.all.len()).map(is_marked));
        for set in sets {
            if !set.iter().any(|&it| is_pointer[it]) {
                set.into_iter().for_each(|it| is_pointer[it] = true);
            }
        }
        let mut kept = is_pointer[body.variables.len()..].iter();
        self.pointers.retain(|_| kept.next() == Some(&true));
        self.pointers.sort_by_key(|it| it.0.parameter);
        Ok(())
    }

    pub fn bindings(&self, body: &Body, allocations: &Allocations) -> Bindings {
        let mut bindings = Bindings {
            of_allocation: vec![None; allocations.all.len()],
            ..Bindings::default()
        };
        for (parameter, ty) in self.types.iter().enumerate() {
            let (declared, allocation) = (
                &body.variables[parameter].declared,
                &allocations.all[parameter],
            );
            let bytes = declared.bytes() as u32;
            let start = bindings.reserve(bytes);
            bindings.starts.push(start);
            let pointers = &allocations.pointers[parameter];
            if declared.is_array || pointers.is_empty() {
                let guess = layouts::guess(declared.scalar);
                let layout = ty.as_ref().and_then(|it| it.layout(true));
                let mut binding = binding(allocation, layout, guess, Some(parameter));
                binding.kind = SlotKind::Uniform;
                binding.is_optional |= 8 * pointers.len() as u32 == bytes
                    || ty.as_ref().is_some_and(CType::is_only_pointers);
                bindings.add(
                    parameter,
                    allocation,
                    binding,
                    Place::Value { parameter },
                    start,
                );
            }
            for &(offset, number) in pointers {
                let (allocation, to) = (
                    &allocations.all[number],
                    &self.pointers[number - body.variables.len()].1,
                );
                let layout = to.layout(false).map(|it| layouts::array(it, None));
                let mut binding = binding(
                    allocation,
                    layout,
                    layouts::guess(allocation.used.scalar),
                    Some(parameter),
                );
                // Its address may be compared with null.
                binding.is_optional &= allocations.all[parameter].used.sizes == 0;
                let extent = bindings.reserve(8);
                let passing = bindings.add(
                    number,
                    allocation,
                    binding,
                    Place::Pointer { parameter, offset },
                    extent,
                );
                passing.address = Some((start + offset, allocations.address(number, true)));
            }
        }
        for (number, variable) in body.variables.iter().enumerate() {
            let (declared, allocation) = (&variable.declared, &allocations.all[number]);
            if allocation.origin != Origin::Variable
                || !matches!(allocation.space, Space::Global | Space::Constant)
            {
                continue;
            }
            let ty = self.declarations.variables.get(declared.name);
            let layout = ty
                .filter(|it| it.bytes() == allocation.bytes)
                .and_then(|it| it.layout(false));
            let mut binding = binding(
                allocation,
                layout,
                layouts::guess(allocation.used.scalar.or(declared.scalar)),
                None,
            );
            if bindings.all.iter().any(|it| it.name == binding.name) {
                binding.name = format!("::{}", declared.name);
            }
            binding.is_optional = true;
            let (symbol, contents) = (
                declared.name.to_owned(),
                contents(body, allocations, number),
            );
            bindings.add(
                number,
                allocation,
                binding,
                Place::Variable { symbol, contents },
                0,
            );
        }
        bindings.packed_bytes = bindings.packed_bytes.next_multiple_of(16);
        bindings
    }
}

/// The first bytes of a variable, with the addresses in them.
pub(super) fn contents(body: &Body, allocations: &Allocations, variable: usize) -> Vec<u8> {
    let mut contents = body.variables[variable].contents.clone();
    for it in &body.variables[variable].addresses {
        let address = allocations
            .address(it.variable, it.is_generic)
            .wrapping_add(it.offset);
        contents[it.at.clone()]
            .copy_from_slice(&(address >> it.shift).to_le_bytes()[..it.at.len()]);
    }
    contents
}

fn binding(
    allocation: &Allocation,
    layout: Option<Arc<Layout>>,
    guess: DType,
    position: Option<usize>,
) -> Binding {
    let scalar = layout.as_ref().map_or(Some(guess), |it| it.dtype());
    let layout = layout.unwrap_or_else(|| layouts::guessed(guess, allocation.bytes));
    Binding {
        name: allocation.name.clone(),
        kind: SlotKind::Storage {
            writable: allocation.used.writes,
        },
        place: position.map(|it| naga::ResourceBinding {
            group: 0,
            binding: it as u32,
        }),
        type_name: layout.name().to_owned(),
        fixed_bytes: allocation.bytes.unwrap_or(0),
        stride: allocation.bytes.is_none().then(|| layout.size()),
        scalar,
        layout,
        texture: None,
        is_sampler: false,
        is_optional: allocation.used.sizes == 0,
    }
}

/// The bindings, and how the parameters are packed into one uniform.
#[derive(Default)]
pub(super) struct Bindings {
    pub all: Vec<Binding>,
    pub places: Vec<Place>,
    pub passings: Vec<Passing>,
    pub of_allocation: Vec<Option<usize>>,
    /// Of each parameter in the uniform.
    pub starts: Vec<u32>,
    pub packed_bytes: u32,
}

impl Bindings {
    fn reserve(&mut self, bytes: u32) -> u32 {
        let start = self
            .packed_bytes
            .next_multiple_of(bytes.next_power_of_two().min(16));
        self.packed_bytes = start + bytes;
        start
    }

    fn add(
        &mut self,
        number: usize,
        allocation: &Allocation,
        binding: Binding,
        place: Place,
        at: u32,
    ) -> &mut Passing {
        let used = &allocation.used;
        self.of_allocation[number] = Some(self.all.len());
        self.all.push(binding);
        self.places.push(place);
        self.passings.push(Passing {
            at,
            address: None,
            widest: 1 << (used.sizes | 1).ilog2(),
            narrowest: 1 << (used.sizes | 16).trailing_zeros(),
            needs_whole_words: used.has_narrow_atomics,
            is_read: used.reads && !used.has_atomics,
        });
        &mut self.passings[self.all.len() - 1]
    }
}
