//! The variables that a kernel uses, and what they start as.

use super::body::Reader;
use super::tokens::{Cursor, parse_integer};
use super::{Declaration, Kind, Operand, Scalar, Space};
use crate::shader::ir::Type;
use crate::shader::lift::limits::{MAX_ALLOCATIONS, MAX_INITIALISED_BYTES};
use crate::shader::lift::refusal::{Outcome, Refusal, TEXTURES};

pub(in crate::shader::lift) struct Variable<'a> {
    pub declared: Declaration<'a>,
    /// Its first bytes. The rest are zeros.
    pub contents: Vec<u8>,
    pub addresses: Vec<Relocation>,
}

/// Part of an initialiser that is a variable's address.
pub(in crate::shader::lift) struct Relocation {
    /// The bytes of the contents that it fills.
    pub at: std::ops::Range<usize>,
    pub variable: usize,
    pub offset: u64,
    pub is_generic: bool,
    /// Where it fills one byte, how far that is from the address's lowest bit.
    pub shift: u32,
}

impl Operand<'_> {
    /// The bits of a constant, as a value of type `scalar`.
    pub fn constant(&self, scalar: Scalar) -> Option<u64> {
        let is_wide = scalar.bits == 64;
        Some(match *self {
            Self::Integer(value) if scalar.kind == Kind::Predicate => (value != 0).into(),
            Self::Integer(_) if scalar.is_float() => return None,
            Self::Integer(value) => value,
            _ if scalar.bits < 32 || scalar.is_pair => return None,
            Self::Single(bits) if is_wide => Type::F32.float(bits.into()).to_bits(),
            Self::Single(bits) => bits.into(),
            Self::Double(bits) if is_wide => bits,
            Self::Double(bits) => Type::F32.float_bits(f64::from_bits(bits)),
            _ => return None,
        })
    }
}

impl<'a> Reader<'_, 'a> {
    /// The number of a variable, which is added when it is first met.
    pub(super) fn variable(&mut self, declared: &Declaration<'a>) -> Outcome<usize> {
        let (line, name) = (declared.line, declared.name);
        // All `extern __shared__` arrays start at the same byte. A function that is inlined twice has one of each.
        let is_dynamic = declared.space == Space::Shared && declared.is_extern;
        let key = if is_dynamic { 0 } else { name.as_ptr().addr() };
        if let Some(&known) = self.variable_numbers.get(&key) {
            return Ok(known);
        }
        let refusal = match declared.scalar {
            _ if declared.is_texture => Some(format!("{TEXTURES} (`{name}`)")),
            _ if declared.is_extern && !is_dynamic => Some(format!(
                "variables that are defined in another file (`{name}`)"
            )),
            None | Some(Scalar::PREDICATE) => Some(format!("the type of `{name}`")),
            _ => None,
        };
        if let Some(what) = refusal {
            return Err(Refusal::unsupported(line, what));
        }
        let variables = &mut self.body.variables;
        if variables.len() >= MAX_ALLOCATIONS {
            let what = "the number of parameters and variables";
            return Err(Refusal::over_limit(line, what, MAX_ALLOCATIONS));
        }
        self.variable_numbers.insert(key, variables.len());
        variables.push(Variable {
            declared: declared.clone(),
            contents: Vec::new(),
            addresses: Vec::new(),
        });
        Ok(variables.len() - 1)
    }

    /// Reads the initialisers, which may bring in more variables.
    pub(super) fn initialise_variables(&mut self) -> Outcome<()> {
        let (mut number, mut total) = (0, 0u64);
        while let Some(declared) = self
            .body
            .variables
            .get(number)
            .map(|it| it.declared.clone())
        {
            if let Some((at, scalar)) = declared.initialiser.zip(declared.scalar) {
                if !matches!(declared.space, Space::Global | Space::Constant) {
                    let message = format!("`{}` cannot have an initialiser", declared.name);
                    return Err(Refusal::damaged(declared.line, message));
                }
                let tokens = &self.module.tokens;
                self.initialise(number, scalar, Cursor { tokens, at })?;
                total += self.body.variables[number].contents.len() as u64;
            }
            if total > MAX_INITIALISED_BYTES {
                let what = "the size of the initialisers in bytes";
                return Err(Refusal::over_limit(
                    declared.line,
                    what,
                    MAX_INITIALISED_BYTES,
                ));
            }
            number += 1;
        }
        Ok(())
    }

    fn initialise(
        &mut self,
        number: usize,
        scalar: Scalar,
        mut cursor: Cursor<'_, 'a>,
    ) -> Outcome<()> {
        let (mut contents, mut addresses) = (Vec::new(), Vec::new());
        let (mut depth, mut rows) = (0usize, 0);
        loop {
            while cursor.eat("{") {
                (depth, rows) = (depth + 1, rows + 1);
            }
            if cursor.peek() != "}" {
                // `0xff00(name)` is one byte of an address.
                let mask = parse_integer(cursor.peek()).filter(|_| cursor.ahead(1) == "(");
                cursor.at += 2 * usize::from(mask.is_some());
                let shift = mask.map_or(0, |it| it.trailing_zeros() & 63);
                let is_generic = cursor.peek() == "generic" && cursor.ahead(1) == "(";
                cursor.at += 2 * usize::from(is_generic);
                let (before, value) = (cursor, self.simple_operand(&mut cursor)?);
                if is_generic {
                    cursor.expect(")")?;
                }
                let more = if cursor.eat("+") {
                    cursor.integer()?
                } else {
                    0
                };
                if mask.is_some() {
                    cursor.expect(")")?;
                }
                let at = contents.len()..contents.len() + scalar.bytes() as usize;
                let bits = if let Operand::Variable(variable, offset) = value {
                    addresses.push(Relocation {
                        at: at.clone(),
                        variable,
                        offset: offset.wrapping_add(more),
                        is_generic,
                        shift,
                    });
                    0
                } else {
                    let bits = value.constant(scalar);
                    let bits = bits.ok_or_else(|| before.expected("a constant of its type"))?;
                    bits.wrapping_add(more) >> shift
                };
                contents.extend_from_slice(&bits.to_le_bytes()[..at.len()]);
            }
            while depth > 0 && cursor.eat("}") {
                depth -= 1;
            }
            if depth == 0 {
                break;
            }
            cursor.expect(",")?;
        }
        let variable = &mut self.body.variables[number];
        let (declared, given) = (&mut variable.declared, contents.len() as u64);
        if declared.count == 0 {
            declared.count = given / u64::from(scalar.bytes());
        }
        // Nested lists are read as one, which is right only if none is short.
        if given > declared.bytes() || rows > 1 && given < declared.bytes() {
            let message = format!(
                "the initialiser of `{}` has the wrong length",
                declared.name
            );
            return Err(Refusal::damaged(declared.line, message));
        }
        (variable.contents, variable.addresses) = (contents, addresses);
        Ok(())
    }
}
