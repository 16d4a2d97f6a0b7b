//! The parameters and variables that DWARF describes, in the lifter's terms.

use std::cell::Cell;
use std::collections::BTreeMap;

use super::dwarf::{self, Entries, Entry};
use crate::shader::lift::{CType, Declarations, Field};
use crate::shader::twin::parameter_sizes;

/// The standard's `DW_TAG_` constants.
mod tag {
    pub const ARRAY: u64 = 0x01;
    pub const CLASS: u64 = 0x02;
    pub const ENUMERATION: u64 = 0x04;
    pub const PARAMETER: u64 = 0x05;
    pub const MEMBER: u64 = 0x0d;
    pub const POINTER: u64 = 0x0f;
    pub const REFERENCE: u64 = 0x10;
    pub const STRUCT: u64 = 0x13;
    pub const TYPEDEF: u64 = 0x16;
    pub const UNION: u64 = 0x17;
    pub const INHERITANCE: u64 = 0x1c;
    pub const BASE: u64 = 0x24;
    pub const CONST: u64 = 0x26;
    pub const SUBPROGRAM: u64 = 0x2e;
    pub const VARIABLE: u64 = 0x34;
    pub const VOLATILE: u64 = 0x35;
    pub const RESTRICT: u64 = 0x37;
}

/// A type that nests deeper, or comes after this many parts in all, is left to be inferred.
const MAX_DEPTH: usize = 16;
const MAX_PARTS: u32 = 200_000;

/// For the kernels and variables of `ptx`. `debug` is the same source, compiled with `-G`.
pub(super) fn declarations(ptx: &str, debug: &str) -> Declarations {
    let mut found = Declarations::default();
    let Some(entries) = dwarf::read(debug) else {
        return found;
    };
    let types = Types {
        entries: &entries,
        parts: Cell::new(0),
    };
    let by_symbol = |tag| {
        let tagged = entries
            .values()
            .filter(|it| it.tag == tag && !it.is_declaration);
        let named = tagged.filter_map(|it| Some((stable(it.linkage_name.as_ref()?), it)));
        BTreeMap::from_iter(named)
    };
    let (functions, variables) = (by_symbol(tag::SUBPROGRAM), by_symbol(tag::VARIABLE));
    for (symbol, sizes) in parameter_sizes(ptx) {
        let fields = (functions.get(&stable(&symbol))).and_then(|it| types.parameters(it, &sizes));
        found.kernels.extend(fields.map(|it| (symbol, it)));
    }
    for (symbol, bytes) in ptx.lines().filter_map(variable) {
        let declared = variables.get(&stable(symbol));
        let ty = declared.and_then(|it| types.convert(it.ty, false, 0));
        let ty = ty.filter(|it| size(it) == Some(bytes));
        found.variables.extend(ty.map(|it| (symbol.to_owned(), it)));
    }
    found
}

/// A symbol without the name that nvcc gives an anonymous namespace, which differs from one build to the next.
fn stable(symbol: &str) -> String {
    let mut symbol = symbol.to_owned();
    for mark in ["_INTERNAL_", "_GLOBAL__N_"] {
        let Some(at) = symbol.find(mark) else {
            continue;
        };
        let start = symbol[..at]
            .trim_end_matches(|it: char| it.is_ascii_digit())
            .len();
        let length = symbol[start..at].parse::<usize>().ok();
        if let Some(rest) = length.and_then(|it| symbol[at..].get(it..)) {
            symbol = format!("{}{rest}", &symbol[..start]);
        }
    }
    symbol
}

/// The symbol and size that a line such as `.const .align 4 .b8 table[16];` declares.
fn variable(line: &str) -> Option<(&str, u32)> {
    let head = line.split(['=', ';']).next()?;
    let is_variable = head
        .split_whitespace()
        .any(|it| it == ".global" || it == ".const");
    let symbol = head.split('[').next()?.split_whitespace().last()?;
    Some((
        symbol,
        crate::shader::twin::declared_bytes(is_variable.then_some(head)?)?,
    ))
}

fn size(ty: &CType) -> Option<u32> {
    match ty {
        CType::Scalar(name) => Some(name.parse::<crate::DType>().ok()?.size() as u32),
        CType::Pointer { .. } => Some(8),
        CType::Array { element, length } => size(element)?.checked_mul(*length),
        CType::Struct { bytes, .. } => Some(*bytes),
        CType::Unknown => None,
    }
}

fn scalar(name: &str) -> CType {
    CType::Scalar(name.to_owned())
}

fn array(element: CType, length: u32) -> CType {
    let element = Box::new(element);
    CType::Array { element, length }
}

/// For bytes that have no one layout, such as a union's.
fn words(bytes: u32) -> CType {
    match bytes % 4 {
        0 => array(scalar("u32"), bytes / 4),
        _ => array(scalar("u8"), bytes),
    }
}

fn is_vector(name: &str) -> bool {
    let element = name.strip_suffix(['1', '2', '3', '4']).unwrap_or_default();
    let integers = ["char", "short", "int", "long", "longlong"];
    ["float", "double"].contains(&element)
        || integers.contains(&element.strip_prefix('u').unwrap_or(element))
}

struct Types<'a> {
    entries: &'a Entries,
    parts: Cell<u32>,
}

impl Types<'_> {
    fn children(&self, entry: &Entry) -> impl Iterator<Item = &Entry> {
        entry.children.iter().filter_map(|it| self.entries.get(it))
    }

    fn parameters(&self, function: &Entry, sizes: &[u32]) -> Option<Vec<Field>> {
        let declared = Vec::from_iter(
            self.children(function)
                .filter(|it| it.tag == tag::PARAMETER),
        );
        if declared.len() != sizes.len() {
            return None;
        }
        let mut uses = BTreeMap::<&str, u32>::new();
        declared
            .iter()
            .for_each(|it| *uses.entry(&it.name).or_default() += 1);
        let fields = declared.iter().zip(sizes).map(|(parameter, &bytes)| {
            let ty = self.convert(parameter.ty, true, 0);
            Field {
                // The parameters of a pack share a name.
                name: match uses[parameter.name.as_str()] {
                    1 => parameter.name.clone(),
                    _ => String::new(),
                },
                offset: 0,
                ty: ty
                    .filter(|it| size(it) == Some(bytes))
                    .unwrap_or(CType::Unknown),
            }
        });
        Some(fields.collect())
    }

    /// The type under any aliases and qualifiers, the last alias, and whether it is `const`.
    fn resolve(&self, mut offset: Option<usize>) -> Option<(&Entry, &str, bool)> {
        let (mut alias, mut is_const) = ("", false);
        for _ in 0..64 {
            let entry = self.entries.get(&offset?)?;
            match entry.tag {
                tag::TYPEDEF => alias = &entry.name,
                tag::CONST => is_const = true,
                tag::VOLATILE | tag::RESTRICT => {}
                _ => return Some((entry, alias, is_const)),
            }
            offset = entry.ty;
        }
        None
    }

    /// Only a parameter's own pointers can be bound. One that is in memory is a number.
    fn convert(&self, offset: Option<usize>, binds: bool, depth: usize) -> Option<CType> {
        self.parts.set(self.parts.get().saturating_add(1));
        if depth > MAX_DEPTH || self.parts.get() > MAX_PARTS {
            return None;
        }
        let (entry, alias, _) = self.resolve(offset)?;
        let bytes = entry.bytes.and_then(|it| u32::try_from(it).ok());
        let number = |letter: char| {
            let ty = scalar(&format!("{letter}{}", bytes?.checked_mul(8)?));
            size(&ty).map(|_| ty)
        };
        match entry.tag {
            tag::POINTER | tag::REFERENCE if binds => {
                let to = self.convert(entry.ty, false, depth + 1);
                Some(CType::Pointer {
                    to: Box::new(to.unwrap_or(CType::Unknown)),
                    is_const: self.resolve(entry.ty).is_some_and(|it| it.2),
                })
            }
            tag::POINTER | tag::REFERENCE => Some(scalar("u64")),
            // The standard's `DW_ATE_` constants.
            tag::BASE => match entry.encoding? {
                2 => Some(scalar("bool")),
                4 => number('f'),
                5 | 6 => number('i'),
                _ => number('u'),
            }
            .or(bytes.map(words)),
            tag::ENUMERATION => number(if bytes? < 4 { 'u' } else { 'i' }),
            tag::ARRAY => {
                let axes = Vec::from_iter(self.children(entry).take(MAX_DEPTH));
                let element = self.convert(entry.ty, binds, depth + axes.len().max(1))?;
                axes.iter().rev().try_fold(element, |element, axis| {
                    let length = u32::try_from(axis.length?).ok().filter(|&it| it > 0)?;
                    Some(array(element, length))
                })
            }
            tag::UNION => bytes.map(words),
            tag::STRUCT | tag::CLASS if !entry.is_declaration => {
                let name = if entry.name.is_empty() {
                    alias
                } else {
                    &entry.name
                };
                self.record(entry, name, bytes.filter(|&it| it > 0)?, binds, depth)
            }
            _ => None,
        }
    }

    fn record(
        &self,
        entry: &Entry,
        name: &str,
        bytes: u32,
        binds: bool,
        depth: usize,
    ) -> Option<CType> {
        match name {
            "__half" => return Some(scalar("f16")),
            "__nv_bfloat16" => return Some(scalar("u16")),
            "__half2" => return Some(array(scalar("f16"), 2)),
            _ if self.children(entry).any(|it| it.is_bit_field) => return Some(words(bytes)),
            _ => {}
        }
        let mut fields = Vec::new();
        let is_stored =
            |it: &&Entry| matches!(it.tag, tag::MEMBER | tag::INHERITANCE) && !it.is_declaration;
        for member in self.children(entry).filter(is_stored) {
            let offset = u32::try_from(member.offset?).ok()?;
            match self.convert(member.ty, binds, depth + 1)? {
                // A base's members, and an anonymous struct's, are named as if they were this one's.
                CType::Struct { fields: inner, .. }
                    if member.name.is_empty() || member.name.starts_with("__b_") =>
                {
                    for field in inner {
                        let offset = field.offset.checked_add(offset)?;
                        fields.push(Field { offset, ..field });
                    }
                }
                ty => {
                    let name = member.name.clone();
                    fields.push(Field { name, offset, ty });
                }
            }
        }
        let vector = (fields.first().filter(|_| is_vector(name)))
            .map(|it| array(it.ty.clone(), fields.len() as u32));
        let name = if name.is_empty() { "struct" } else { name }.to_owned();
        (vector.filter(|it| size(it) == Some(bytes))).or(Some(CType::Struct {
            name,
            bytes,
            fields,
        }))
    }
}
