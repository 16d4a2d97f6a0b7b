//! Which registers are plain expressions, and which need a variable.

use super::{Value, Writer};
use crate::shader::ir::{Operand, Register, Statement, Width};

#[derive(Clone, Copy, Default)]
pub(super) struct Home {
    /// The register's value or, for a variable, the pointer to it. `None` until it is first written.
    value: Option<Value>,
    /// It is written more than once, or read outside the list that writes it.
    pub is_variable: bool,
    pub reads: u32,
    /// The number of the list that writes it.
    list: Option<usize>,
}

/// `open` tells, for each list so far, whether the walk is inside it.
fn survey(body: &[Statement], homes: &mut [Home], open: &mut Vec<bool>) {
    let list = open.len();
    open.push(true);
    for statement in body {
        statement.reads(|register| {
            let home = &mut homes[register.index()];
            home.reads += 1;
            home.is_variable |= !home.list.is_some_and(|list| open[list]);
        });
        for register in statement.writes() {
            let home = &mut homes[register.index()];
            home.is_variable |= home.list.replace(list).is_some();
        }
        statement
            .bodies()
            .for_each(|nested| survey(nested, homes, open));
    }
    open[list] = false;
}

impl Writer<'_> {
    pub(super) fn place_registers(&mut self) {
        self.registers = vec![Home::default(); self.kernel.registers.len()];
        survey(&self.kernel.body, &mut self.registers, &mut Vec::new());
    }

    pub(super) fn width(&self, register: Register) -> Width {
        self.kernel.registers[register.index()]
    }

    fn home(&mut self, register: Register) -> Value {
        self.registers[register.index()].value.unwrap_or_else(|| {
            let pointer = self.variable(&format!("r{}", register.0), self.width(register));
            *self.registers[register.index()].value.insert(pointer)
        })
    }

    pub(super) fn read(&mut self, register: Register) -> Value {
        let home = self.home(register);
        match self.registers[register.index()].is_variable {
            true => self.code.load(home),
            false => home,
        }
    }

    /// `width` is needed for a constant.
    pub(super) fn operand(&mut self, operand: Operand, width: Width) -> Value {
        match operand {
            Operand::Register(register) => self.read(register),
            Operand::Constant(bits) => self.constant(width, bits),
        }
    }

    pub(super) fn write(&mut self, register: Register, value: Value) {
        if self.registers[register.index()].is_variable {
            let pointer = self.home(register);
            return self.code.store(pointer, value);
        }
        self.registers[register.index()].value = Some(value);
    }
}
