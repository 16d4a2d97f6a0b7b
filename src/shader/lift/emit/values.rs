//! Reading and writing operands, and the instructions that only move bits.
//!
//! A register of 8 or 16 bits is held in 32, with zeros above.

use super::{Emitter, Home};
use crate::shader::Role;
use crate::shader::ir::{Input, Type};
use crate::shader::lift::allocations::Origin;
use crate::shader::lift::refusal::{Outcome, Refusal};
use crate::shader::lift::syntax::{Kind, Modifiers, Operand, Reg, Scalar, Space};
use crate::shader::lower::Number;

/// The low `bits` of a number, extended as its type asks.
pub(super) fn extend(value: Number, bits: u32) -> Number {
    let spare = i64::from(value.ty.bits().saturating_sub(bits));
    match value.ty.is_signed_integer() {
        _ if spare == 0 => value,
        true => (value << spare) >> spare,
        false => value & ((1i64 << bits) - 1),
    }
}

/// The same bits in a type of another width.
pub(super) fn resize(value: Number, to: Type) -> Number {
    value.bits().convert(to.width().unsigned()).read_as(to)
}

/// The `index`th field of `bits` bits, extended as `ty` asks.
pub(super) fn field(value: Number, index: u32, bits: u32, ty: Type) -> Number {
    extend(resize(value.bits() >> i64::from(index * bits), ty), bits)
}

/// The reverse of [`field`]: the low `bits` of each part, from the lowest.
pub(super) fn join<'a>(parts: &[Number<'a>], bits: u32, ty: Type) -> Number<'a> {
    let placed = (0..)
        .zip(parts)
        .map(|(at, part)| resize(extend(part.bits(), bits), ty).bits() << i64::from(at * bits));
    placed
        .fold(parts[0].code.constant(ty, 0).bits(), |all, it| all | it)
        .read_as(ty)
}

impl<'a> Emitter<'a> {
    /// Its bits, unsigned.
    pub(super) fn register(&mut self, register: Reg, line: u32) -> Outcome<Number<'a>> {
        match self.homes[register] {
            Home::Value(value) => {
                value.ok_or_else(|| Refusal::damaged(line, "a register is read that has no value"))
            }
            Home::Cell(cell) => {
                let (value, zeros) = (self.code.read(cell), self.kernel.provenance.zeros[register]);
                if zeros > 0 && value.ty != Type::Bool {
                    self.known.assume_zeros(value, zeros);
                }
                Ok(value)
            }
        }
    }

    /// As [`extend`], unless that is known to change nothing.
    fn narrow(&mut self, value: Number<'a>, bits: u32) -> Number<'a> {
        if bits >= value.ty.bits() {
            return value;
        }
        let (range, sign) = (
            self.known.range(value),
            u32::from(value.ty.is_signed_integer()),
        );
        let end = 1 << (bits - sign);
        match -end <= range.least && range.most < end {
            true => value,
            false => extend(value, bits),
        }
    }

    fn check_width(&self, register: Reg, scalar: Scalar, line: u32) -> Outcome<u32> {
        match self.kernel.body.registers[register].bits {
            bits if bits < scalar.bits || (bits == 1) != (scalar.bits == 1) => Err(
                Refusal::damaged(line, "a register does not have the instruction's type"),
            ),
            bits => Ok(bits),
        }
    }

    /// An operand, as the type that holds `scalar`.
    pub(super) fn read(
        &mut self,
        operand: &Operand,
        scalar: Scalar,
        line: u32,
    ) -> Outcome<Number<'a>> {
        let ty = scalar.held_as();
        let (bits, width) = match *operand {
            Operand::Register(register) => (
                self.register(register, line)?,
                self.check_width(register, scalar, line)?,
            ),
            Operand::Not(register) if ty == Type::Bool => {
                return Ok(!self.read(&Operand::Register(register), scalar, line)?);
            }
            Operand::Special(name) if scalar.is_integer() => (self.special(name, line)?, 32),
            Operand::Variable(variable, offset) if scalar.is_integer() => {
                let address = self.kernel.allocations.address(variable, false);
                (
                    self.code.constant(Type::U64, address.wrapping_add(offset)),
                    64,
                )
            }
            _ => {
                let bits = operand.constant(scalar);
                let bits = bits.ok_or_else(|| {
                    Refusal::damaged(line, "an operand does not have the instruction's type")
                })?;
                (self.code.constant(ty, bits), 64)
            }
        };
        let value = resize(bits, ty);
        Ok(match width > scalar.bits || scalar.kind == Kind::Signed {
            true => self.narrow(value, scalar.bits),
            false => value,
        })
    }

    /// The sources of an instruction that has one result and `N` of them, all of one type.
    pub(super) fn sources<const N: usize>(
        &mut self,
        m: &Modifiers,
        scalar: Scalar,
    ) -> Outcome<[Number<'a>; N]> {
        self.sources_as(m, [scalar; N])
    }

    pub(super) fn sources_as<const N: usize>(
        &mut self,
        m: &Modifiers,
        types: [Scalar; N],
    ) -> Outcome<[Number<'a>; N]> {
        let (instruction, mut values) = (m.instruction, [self.code.word(0); N]);
        if instruction.sources().len() != N || instruction.result().is_none() {
            return Err(instruction.damaged(format_args!("takes a result and {N} operands")));
        }
        for ((value, operand), scalar) in values.iter_mut().zip(instruction.sources()).zip(types) {
            *value = self.read(operand, scalar, instruction.line)?;
        }
        Ok(values)
    }

    /// `value` may have anything above the bits of `scalar`. A wider register gets it extended.
    pub(super) fn write(
        &mut self,
        operand: &Operand,
        scalar: Scalar,
        value: Number<'a>,
        line: u32,
    ) -> Outcome<()> {
        let register = match *operand {
            Operand::Register(register) => register,
            Operand::Sink => return Ok(()),
            _ => return Err(Refusal::damaged(line, "the result is not a register")),
        };
        let (width, mut value) = (
            self.check_width(register, scalar, line)?,
            value.read_as(scalar.held_as()),
        );
        if width > scalar.bits {
            value = self.narrow(
                if scalar.is_float() {
                    value.bits()
                } else {
                    value
                },
                scalar.bits,
            );
            value = if width == 64 {
                value.convert(Type::U64)
            } else {
                value
            };
        }
        let value = self.narrow(value.bits(), width);
        match &mut self.homes[register] {
            Home::Value(home) => *home = Some(value),
            Home::Cell(cell) => self.code.write(*cell, value),
        }
        Ok(())
    }

    /// Writes the instruction's result.
    pub(super) fn give(&mut self, m: &Modifiers, scalar: Scalar, value: Number<'a>) -> Outcome<()> {
        let result = m
            .instruction
            .result()
            .ok_or_else(|| m.instruction.damaged("has no result"))?;
        self.write(result, scalar, value, m.instruction.line)
    }

    /// Writes a result that may be `value|predicate`.
    pub(super) fn give_both(
        &mut self,
        m: &Modifiers,
        scalar: Scalar,
        value: Number<'a>,
        predicate: Number<'a>,
    ) -> Outcome<()> {
        let Some(Operand::Both(both)) = m.instruction.result() else {
            return self.give(m, scalar, value);
        };
        self.write(&both[0], scalar, value, m.instruction.line)?;
        self.write(&both[1], Scalar::PREDICATE, predicate, m.instruction.line)
    }

    pub(super) fn local_id(&self, axis: u8) -> Number<'a> {
        match self.kernel.workgroup_size[usize::from(axis)] {
            1 => self.code.word(0),
            _ => self.code.input(Input::LocalId(axis)),
        }
    }

    pub(super) fn local_index(&self) -> Number<'a> {
        let [x, y, _] = self.kernel.workgroup_size.map(i64::from);
        (self.local_id(2) * y + self.local_id(1)) * x + self.local_id(0)
    }

    pub(super) fn lane(&self) -> Number<'a> {
        self.local_index() & 31
    }

    fn workgroup_id(&mut self, axis: u8) -> Number<'a> {
        let own = self.code.input(Input::WorkgroupId(axis));
        match self.variant.split_grid {
            true => own + self.launch_word(Role::Grid, 4 * u32::from(axis)),
            false => own,
        }
    }

    pub(super) fn global_id(&mut self, axis: u8) -> Number<'a> {
        self.workgroup_id(axis) * i64::from(self.kernel.workgroup_size[usize::from(axis)])
            + self.local_id(axis)
    }

    fn special(&mut self, name: &str, line: u32) -> Outcome<Number<'a>> {
        let (code, size) = (self.code, self.kernel.workgroup_size);
        let (stem, axis) = name.split_once('.').unwrap_or((name, ""));
        let axis = ["x", "y", "z"]
            .iter()
            .position(|&it| it == axis)
            .map(|it| it as u8);
        let own = || code.word(1) << self.lane();
        Ok(match (stem, axis) {
            ("%tid", Some(axis)) => self.local_id(axis),
            ("%ntid", Some(axis)) => code.word(size[usize::from(axis)]),
            ("%ctaid", Some(axis)) => self.workgroup_id(axis),
            ("%nctaid", Some(axis)) => match (self.variant.counted, self.variant.split_grid) {
                (Some(_), _) => self.launch_word(Role::Counts, 4 * u32::from(axis)),
                (_, true) => self.launch_word(Role::Grid, 16 + 4 * u32::from(axis)),
                _ => code.input(Input::Workgroups(axis)),
            },
            _ => match name {
                "%laneid" => self.lane(),
                "%warpid" => self.local_index() >> 5,
                "%nwarpid" => code.word(64),
                "%lanemask_eq" => own(),
                "%lanemask_lt" => own() - 1,
                "%lanemask_le" => own() * 2 - 1,
                "%lanemask_ge" => !(own() - 1),
                "%lanemask_gt" => !(own() * 2 - 1),
                "%dynamic_smem_size" => code.word(self.options.dynamic_shared_bytes),
                "%smid" | "%nsmid" | "%gridid" | "%total_smem_size" => {
                    return Err(Refusal::unsupported(line, format_args!("`{name}`")).at(self.place));
                }
                _ => return Err(Refusal::damaged(line, format!("`{name}` is not declared"))),
            },
        })
    }

    pub(super) fn mov(&mut self, m: &mut Modifiers) -> Outcome<()> {
        let (scalar, [to, from], line) = (m.scalar(|_| true)?, m.operands()?, m.instruction.line);
        let count = to.parts().len().max(from.parts().len()) as u32;
        let part = Scalar::new(Kind::Bits, scalar.bits / count);
        if count > 1 && !(matches!(count, 2 | 4) && part.bits >= 8) {
            return Err(m.instruction.damaged("cannot be split like that"));
        }
        let value = match from {
            Operand::Vector(parts) if count > 1 => {
                let parts = parts.iter().map(|it| self.read(it, part, line));
                join(
                    &parts.collect::<Outcome<Vec<_>>>()?,
                    part.bits,
                    scalar.held_as(),
                )
            }
            _ => self.read(&from.parts()[0], scalar, line)?,
        };
        match to.parts() {
            [whole] => self.write(whole, scalar, value, line),
            parts => (0..).zip(parts).try_for_each(|(at, it)| {
                self.write(it, part, field(value, at, part.bits, Type::U32), line)
            }),
        }
    }

    /// Part of a register that holds a call's argument.
    pub(super) fn argument(&mut self, m: &Modifiers) -> Outcome<()> {
        let line = m.instruction.line;
        match m.instruction.operands[..] {
            [
                _,
                Operand::Register(word),
                Operand::Integer(shift),
                Operand::Type(scalar),
            ] => {
                let value = self.register(word, line)? >> shift as i64;
                self.give(m, scalar, resize(value, scalar.held_as()))
            }
            [
                Operand::Register(word),
                ref rest,
                ref value,
                Operand::Integer(shift),
                Operand::Type(scalar),
            ] => {
                let whole = self.kernel.body.registers[word];
                let (rest, value) = (
                    self.read(rest, whole, line)?,
                    self.read(value, scalar, line)?,
                );
                let mask = (u64::MAX >> (64 - scalar.bits) << shift) as i64;
                self.give(
                    m,
                    whole,
                    rest & !mask | (resize(value, rest.ty) << shift as i64) & mask,
                )
            }
            _ => Err(m.unknown()),
        }
    }

    /// The address that a pointer among the parameters has.
    pub(super) fn pointer(&self, allocation: usize, is_generic: bool) -> u64 {
        let (kernel, nulls) = (self.kernel, &self.variant.null_pointers);
        let is_pointer = matches!(
            kernel.allocations.all[allocation].origin,
            Origin::Pointer { .. }
        );
        match kernel.bindings.of_allocation[allocation] {
            Some(binding) if is_pointer && nulls.contains(&binding) => 0,
            _ => kernel.allocations.address(allocation, is_generic),
        }
    }

    /// `cvta` and `isspacep`.
    pub(super) fn change_space(&mut self, m: &mut Modifiers) -> Outcome<()> {
        use crate::shader::lift::allocations::WINDOW;
        let (is_from_generic, space) = (m.take("to"), m.take_with(Space::parse));
        let space = space.ok_or_else(|| m.unknown())?;
        if m.instruction.name() == "cvta" {
            let scalar = m.scalar(|it| it == Scalar::U64)?;
            let ([address], window) = (
                self.sources(m, scalar)?,
                if space == Space::Global {
                    0
                } else {
                    WINDOW as i64
                },
            );
            return self.give(
                m,
                scalar,
                address + if is_from_generic { -window } else { window },
            );
        }
        let [address] = self.sources(m, Scalar::U64)?;
        let is_inside = if space == Space::Global {
            (address >> 32).differs((WINDOW >> 32) as i64)
        } else {
            let (allocations, base) = (&self.kernel.allocations, &m.instruction.sources()[0]);
            let candidates =
                self.kernel
                    .provenance
                    .candidates(allocations, base, Some(space), false);
            let none = self.code.constant(Type::Bool, 0);
            candidates
                .into_iter()
                .fold(none, |any, it| any | self.is_near(address, it, true))
        };
        self.give(m, Scalar::PREDICATE, is_inside)
    }
}
