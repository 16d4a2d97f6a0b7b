//! Names and operands.

use super::body::{Meaning, Reader};
use super::tokens::{Cursor, parse_integer};
use super::{Operand, Reg};
use crate::shader::lift::refusal::{Outcome, Refusal};

/// Functions have addresses from here on, only so that a call can tell them apart.
const FIRST_FUNCTION: u64 = 0x10_0000;

pub(super) fn function_address(number: usize) -> Operand<'static> {
    Operand::Integer(FIRST_FUNCTION + 16 * number as u64)
}

fn number(text: &str, is_negative: bool) -> Option<Operand<'static>> {
    let sign = u64::from(is_negative);
    let hex = || u64::from_str_radix(&text[2..], 16).ok();
    Some(match (text.as_bytes(), parse_integer(text)) {
        ([b'0', b'f' | b'F', digits @ ..], _) if digits.len() == 8 => {
            Operand::Single((hex()? ^ sign << 31) as u32)
        }
        ([b'0', b'd' | b'D', digits @ ..], _) if digits.len() == 16 => {
            Operand::Double(hex()? ^ sign << 63)
        }
        (_, Some(value)) if is_negative => Operand::Integer(value.wrapping_neg()),
        (_, Some(value)) => Operand::Integer(value),
        _ if !text.contains(['.', 'e', 'E']) => return None,
        _ => Operand::Double(text.parse::<f64>().ok()?.to_bits() ^ sign << 63),
    })
}

impl<'a> Reader<'_, 'a> {
    /// What `name` stands for in the function that is being read.
    pub(super) fn meaning(&mut self, name: &'a str) -> Option<Meaning> {
        for scope in self.frame.scopes.iter_mut().rev() {
            if let Some(found) = scope.names.get(name) {
                return Some(found.clone());
            }
            // `%r<100>` declares `%r0` to `%r99`, each of which gets its number when it is first used.
            let stem = name.trim_end_matches(|it: char| it.is_ascii_digit());
            if let Some(&(count, scalar)) = scope.ranges.get(stem)
                && name[stem.len()..].parse().is_ok_and(|it: u32| it < count)
            {
                self.body.registers.push(scalar);
                let register = Meaning::Register(self.body.registers.len() - 1);
                return Some(scope.names.entry(name).or_insert(register).clone());
            }
        }
        None
    }

    pub(super) fn register(&mut self, cursor: &mut Cursor<'_, 'a>) -> Outcome<Reg> {
        match self.meaning(cursor.peek()) {
            Some(Meaning::Register(register)) => cursor.name().map(|_| register),
            _ => Err(cursor.expected("a register")),
        }
    }

    pub(super) fn label(&mut self, cursor: &mut Cursor<'_, 'a>) -> Outcome<usize> {
        match self.meaning(cursor.peek()) {
            Some(Meaning::Label(label, _)) => cursor.name().map(|_| label),
            _ => Err(cursor.expected("a label")),
        }
    }

    /// Any `+ 4` or `- 4`.
    pub(super) fn offset(cursor: &mut Cursor) -> Outcome<u64> {
        match cursor.eat("+") || cursor.peek() == "-" {
            true => cursor.integer(),
            false => Ok(0),
        }
    }

    /// A constant or a name.
    pub(super) fn simple_operand(&mut self, cursor: &mut Cursor<'_, 'a>) -> Outcome<Operand<'a>> {
        if cursor.eat("!") {
            return self.register(cursor).map(Operand::Not);
        }
        let is_negative = cursor.eat("-");
        if is_negative || cursor.peek().starts_with(|it: char| it.is_ascii_digit()) {
            let value = number(cursor.peek(), is_negative);
            let value = value.ok_or_else(|| cursor.expected("a number"))?;
            cursor.next();
            return Ok(value);
        }
        let (line, name, module) = (cursor.line(), cursor.name()?, self.module);
        let variable = match self.meaning(name) {
            Some(Meaning::Register(register)) => return Ok(Operand::Register(register)),
            Some(Meaning::Label(label, _)) => return Ok(Operand::Label(label)),
            Some(Meaning::Variable(variable)) => variable,
            Some(Meaning::Argument(_)) => {
                let what = format_args!("taking the address of `{name}`");
                return Err(Refusal::unsupported(line, what));
            }
            None => match (
                module.variables.get(name),
                module.function_numbers.get(name),
            ) {
                (Some(declared), _) => self.variable(declared)?,
                (_, Some(&number)) => return Ok(function_address(number)),
                _ if name == "_" => return Ok(Operand::Sink),
                _ if name == "WARP_SZ" => return Ok(Operand::Integer(32)),
                _ if name.starts_with('%') => return Ok(Operand::Special(name)),
                _ => return Err(Refusal::damaged(line, format!("`{name}` is not declared"))),
            },
        };
        Ok(Operand::Variable(variable, Self::offset(cursor)?))
    }

    pub(super) fn operand(&mut self, cursor: &mut Cursor<'_, 'a>) -> Outcome<Operand<'a>> {
        if cursor.eat("[") {
            let (base, offset) = (self.simple_operand(cursor)?, Self::offset(cursor)?);
            cursor.expect("]")?;
            return Ok(Operand::Address(Box::new(base), offset));
        }
        if cursor.eat("{") {
            let mut parts = vec![self.simple_operand(cursor)?];
            while cursor.eat(",") {
                parts.push(self.simple_operand(cursor)?);
            }
            return cursor.expect("}").map(|()| Operand::Vector(parts));
        }
        let first = self.simple_operand(cursor)?;
        Ok(match cursor.eat("|") {
            true => Operand::Both(Box::new([first, self.simple_operand(cursor)?])),
            false => first,
        })
    }
}
