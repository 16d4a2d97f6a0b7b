//! Collects a kernel's statements, and remembers which values are already in a register.
//!
//! Every operand that it hands out is a constant or a register that is written once, so it keeps its
//! value. Only a [`Cell`] changes, and reading one gives a copy.

use std::cell::RefCell;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::number::Number;
use crate::shader::ir::{
    Access, Binary, Label, Operand, Operation, Register, Statement, Type, Unary, Width,
};

/// An `If` whose arms have no more statements than this, all cheap, becomes selects.
const MAX_FLATTENED: usize = 12;

/// One scalar of a variable that lives in registers.
#[derive(Clone, Copy)]
pub(in crate::shader) struct Cell {
    register: Register,
    ty: Type,
}

/// It is shared, so that [`Number`]s can be combined with operators.
#[derive(Default)]
pub(in crate::shader) struct Code {
    pub strict: bool,
    pub variation: Option<crate::shader::variation::Variation>,
    /// Whether the variation has cancelled terms of a sum, and whether all of them.
    pub has_cancelled: std::cell::Cell<bool>,
    pub compensates: std::cell::Cell<bool>,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    /// The statements of every list that is open, outermost first.
    statements: Vec<Statement>,
    /// The loads that come before everything else, and what each gave.
    prologue: Vec<Statement>,
    preloaded: FxHashMap<Access, Register>,
    /// How many statements there are in all.
    size: usize,
    /// Whether control never gets to the end of the innermost list.
    unreachable: bool,
    registers: Vec<Width>,
    definitions: Vec<Option<Operation>>,
    /// How many `Break`s name each label.
    breaks: Vec<u32>,
    /// The operations whose result is at hand here. A cell's value is that of a `Copy` of it.
    known: FxHashMap<Operation, Operand>,
    /// What each change to `known` replaced.
    undo: Vec<(Operation, Option<Operand>)>,
    /// The cells that have been written.
    written: Vec<Register>,
}

/// A moment to which a [`State`] can go back.
#[derive(Clone, Copy)]
struct Mark {
    statements: usize,
    undo: usize,
    written: usize,
}

fn value_of(cell: Register) -> Operation {
    Operation::Copy(Operand::Register(cell))
}

fn is_cheap(statement: &Statement) -> bool {
    use Binary::{Divide, Remainder};
    let Statement::Assign { operation, .. } = statement else {
        return false;
    };
    !matches!(
        operation,
        Operation::Binary(Divide | Remainder, ..) | Operation::Unary(Unary::Sqrt, ..)
    )
}

impl State {
    fn register(&mut self, ty: Type, definition: Option<Operation>) -> Register {
        self.registers.push(ty.width());
        self.definitions.push(definition);
        Register(self.registers.len() as u32 - 1)
    }

    fn push(&mut self, statement: Statement) {
        self.size += 1;
        self.statements.push(statement);
    }

    fn set_known(&mut self, operation: Operation, value: Option<Operand>) {
        let before = match value {
            Some(value) => self.known.insert(operation, value),
            None => self.known.remove(&operation),
        };
        if before != value {
            self.undo.push((operation, before));
        }
    }

    /// Takes out the statements since `mark`, and goes back to what was known there.
    fn close(&mut self, mark: Mark) -> Vec<Statement> {
        for (operation, before) in self.undo.drain(mark.undo..).rev() {
            match before {
                Some(value) => self.known.insert(operation, value),
                None => self.known.remove(&operation),
            };
        }
        self.unreachable = false;
        self.statements.split_off(mark.statements)
    }

    /// Where paths meet, a cell that any of them wrote has no known value.
    fn join(&mut self, mark: Mark) {
        let mut written = self.written.split_off(mark.written);
        written.sort_unstable();
        written.dedup();
        for &cell in &written {
            self.set_known(value_of(cell), None);
        }
        self.written.append(&mut written);
    }
}

impl Code {
    pub fn new(strict: bool) -> Self {
        Self {
            strict,
            ..Self::default()
        }
    }

    /// The body, the registers, and the number of labels.
    pub fn finish(&self) -> (Vec<Statement>, Vec<Width>, u32) {
        let mut state = self.state.take();
        state.prologue.append(&mut state.statements);
        (state.prologue, state.registers, state.breaks.len() as u32)
    }

    pub fn size(&self) -> usize {
        self.state.borrow().size
    }

    pub fn is_reachable(&self) -> bool {
        !self.state.borrow().unreachable
    }

    pub fn push(&self, statement: Statement) {
        self.state.borrow_mut().push(statement);
    }

    /// A register for a statement's result, and its value.
    pub fn result(&self, ty: Type) -> (Register, Number<'_>) {
        let register = self.state.borrow_mut().register(ty, None);
        (register, self.number(ty, Operand::Register(register)))
    }

    /// The result of `operation`, which is computed only if it is neither constant nor at hand.
    pub fn compute(&self, ty: Type, operation: Operation) -> Number<'_> {
        let mut state = self.state.borrow_mut();
        let constant = operation.evaluate().map(Operand::Constant);
        // A `Select` between two constants does not tell its width.
        let earlier = state
            .known
            .get(&operation)
            .copied()
            .filter(|known| match known {
                Operand::Register(register) => state.registers[register.index()] == ty.width(),
                Operand::Constant(_) => true,
            });
        let known = constant.or(earlier);
        let operand = known.unwrap_or_else(|| {
            let result = state.register(ty, Some(operation));
            state.push(Statement::Assign { result, operation });
            state.set_known(operation, Some(Operand::Register(result)));
            Operand::Register(result)
        });
        self.number(ty, operand)
    }

    /// One scalar that never changes, loaded once as the kernel starts.
    pub fn preload(&self, ty: Type, access: Access) -> Number<'_> {
        let mut state = self.state.borrow_mut();
        let register = state.preloaded.get(&access).copied().unwrap_or_else(|| {
            let register = state.register(ty, None);
            state.preloaded.insert(access.clone(), register);
            let results = vec![register];
            state.prologue.push(Statement::Load { results, access });
            register
        });
        self.number(ty, Operand::Register(register))
    }

    pub fn definition(&self, register: Register) -> Option<Operation> {
        self.state.borrow().definitions[register.index()]
    }

    /// A cell that must be written before it is read.
    pub fn cell(&self, ty: Type) -> Cell {
        let register = self.state.borrow_mut().register(ty, None);
        Cell { register, ty }
    }

    pub fn read(&self, cell: Cell) -> Number<'_> {
        self.compute(cell.ty, value_of(cell.register))
    }

    pub fn write(&self, cell: Cell, value: Number) {
        let mut state = self.state.borrow_mut();
        if state.known.get(&value_of(cell.register)) == Some(&value.operand) {
            return;
        }
        state.push(Statement::Assign {
            result: cell.register,
            operation: Operation::Copy(value.operand),
        });
        state.set_known(value_of(cell.register), Some(value.operand));
        state.written.push(cell.register);
    }

    /// Stops assuming that `cell` has the value that it was last given.
    pub fn forget(&self, cell: Cell) {
        let mut state = self.state.borrow_mut();
        state.set_known(value_of(cell.register), None);
    }

    fn mark(&self) -> Mark {
        let state = self.state.borrow();
        Mark {
            statements: state.statements.len(),
            undo: state.undo.len(),
            written: state.written.len(),
        }
    }

    /// An `If`. `arm` builds the statements for each value that `condition` can have.
    pub fn branch<E>(
        &self,
        condition: Number,
        arm: impl FnMut(bool) -> Result<(), E>,
    ) -> Result<(), E> {
        self.fork(condition, MAX_FLATTENED, arm)
    }

    /// As [`when`](Self::when), for a condition that seldom holds. It stays a branch however cheap the body is.
    pub fn seldom(&self, condition: Number, mut body: impl FnMut()) {
        let Ok(()) = self.fork(condition, 0, |holds| {
            if holds {
                body();
            }
            Ok::<_, std::convert::Infallible>(())
        });
    }

    fn fork<E>(
        &self,
        condition: Number,
        most_flattened: usize,
        mut arm: impl FnMut(bool) -> Result<(), E>,
    ) -> Result<(), E> {
        if let Some(bits) = condition.constant() {
            return arm(bits != 0);
        }
        let mark = self.mark();
        let mut falls_through = false;
        let mut build = |holds| {
            arm(holds)?;
            falls_through |= self.is_reachable();
            Ok(self.state.borrow_mut().close(mark))
        };
        let (accept, reject) = (build(true)?, build(false)?);
        if accept.len() + reject.len() <= most_flattened
            && accept.iter().chain(&reject).all(is_cheap)
        {
            self.flatten(condition, [accept, reject]);
            return Ok(());
        }
        let mut state = self.state.borrow_mut();
        state.join(mark);
        state.push(Statement::If {
            condition: condition.operand,
            accept,
            reject,
        });
        state.unreachable = !falls_through;
        Ok(())
    }

    /// Computes both arms of an `If`, and selects what each cell gets. Most are `&&` and `||`.
    fn flatten(&self, condition: Number, arms: [Vec<Statement>; 2]) {
        let mut outcomes = BTreeMap::<Register, [Option<Operand>; 2]>::new();
        for (arm, statements) in arms.into_iter().enumerate() {
            for statement in statements {
                match statement {
                    Statement::Assign {
                        result,
                        operation: Operation::Copy(value),
                    } if self.definition(result).is_none() => {
                        outcomes.entry(result).or_default()[arm] = Some(value);
                    }
                    _ => self.state.borrow_mut().statements.push(statement),
                }
            }
        }
        for (register, values) in outcomes {
            let ty = self.state.borrow().registers[register.index()].unsigned();
            let cell = Cell { register, ty };
            let [accept, reject] =
                values.map(|value| value.map_or_else(|| self.read(cell), |it| self.number(ty, it)));
            self.write(cell, condition.select(accept, reject));
        }
    }

    /// Runs the statements of `body` only where `condition` holds.
    pub fn when(&self, condition: Number, mut body: impl FnMut()) {
        let Ok(()) = self.branch(condition, |holds| {
            if holds {
                body();
            }
            Ok::<_, std::convert::Infallible>(())
        });
    }

    /// A `Block`, or only its statements if none of them leaves it early.
    pub fn block<E>(&self, body: impl FnOnce(Label) -> Result<(), E>) -> Result<(), E> {
        let mark = self.mark();
        let index = self.state.borrow().breaks.len();
        self.state.borrow_mut().breaks.push(0);
        let label = Label(index as u32);
        body(label)?;

        let mut state = self.state.borrow_mut();
        if matches!(state.statements.last(), Some(Statement::Break(last)) if *last == label) {
            state.statements.pop();
            state.breaks[index] -= 1;
            state.unreachable = false;
        }
        if state.breaks[index] > 0 {
            let body = state.close(mark);
            state.join(mark);
            state.push(Statement::Block { label, body });
        }
        Ok(())
    }

    pub fn leave(&self, label: Label) {
        let mut state = self.state.borrow_mut();
        state.breaks[label.0 as usize] += 1;
        state.push(Statement::Break(label));
        state.unreachable = true;
    }

    /// A `Loop`. First [`forget`](Self::forget) every older cell that `body` writes.
    pub fn repeat<E>(&self, body: impl FnOnce() -> Result<(), E>) -> Result<(), E> {
        let mark = self.mark();
        body()?;
        let mut state = self.state.borrow_mut();
        let body = state.close(mark);
        state.push(Statement::Loop(body));
        state.unreachable = true;
        Ok(())
    }

    /// Builds some statements to learn about them, and throws them away.
    pub fn trial<T>(&self, build: impl FnOnce() -> T) -> T {
        let (mark, size) = (self.mark(), self.size());
        let learnt = build();
        let mut state = self.state.borrow_mut();
        crate::shader::ir::walk(&state.close(mark), &mut |statement| {
            if let Statement::Break(label) = statement {
                state.breaks[label.0 as usize] -= 1;
            }
        });
        state.written.truncate(mark.written);
        state.size = size;
        learnt
    }
}
