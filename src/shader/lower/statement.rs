//! Statements, and the inlining of calls.

use naga::{AtomicFunction, Barrier, Block, Expression, Function, Handle, Statement, SwitchValue};

use super::types::held_as;
use super::variables::Name;
use super::{Frame, Lowerer, Value, unexpected};
use crate::error::Result;
use crate::shader::ir::{self, Atomic, Binary, Label, Scope, Type};

impl Lowerer<'_> {
    /// Lowers the frame's function, which is `handle` or else the entry point.
    pub(super) fn function_body(&mut self, handle: Option<Handle<Function>>) -> Result<()> {
        let function = self.frame.function;
        for (argument, expression) in function.expressions.iter() {
            if let Expression::FunctionArgument(_) = expression {
                self.evaluate(argument)?;
            }
        }
        for (local, variable) in function.local_variables.iter() {
            let initial = variable.init.map(|it| self.scalars(it)).transpose()?;
            let ty = &self.module.types[variable.ty].inner;
            let value = self.declare(Name::Local(handle, local), &variable.name, ty, initial)?;
            self.frame.locals.push(value);
        }
        self.code.block(|label| {
            self.frame.exits.on_return = Some(label);
            self.statements(&function.body)
        })
    }

    pub(super) fn statements(&mut self, block: &Block) -> Result<()> {
        for (statement, span) in block.span_iter() {
            if !self.code.is_reachable() {
                break;
            }
            self.spend(1)?;
            self.statement(statement, self.line(*span))?;
        }
        Ok(())
    }

    pub(super) fn statement(&mut self, statement: &Statement, line: u32) -> Result<()> {
        let exits = self.frame.exits;
        match *statement {
            Statement::Emit(ref range) => {
                (range.clone()).try_for_each(|it| self.evaluate(it).map(drop))
            }
            Statement::Block(ref body) => self.statements(body),
            Statement::If {
                condition,
                ref accept,
                ref reject,
            } => self.code.branch(self.scalar(condition)?, |holds| {
                self.statements(if holds { accept } else { reject })
            }),
            Statement::Switch {
                selector,
                ref cases,
            } => self.switch(selector, cases),
            Statement::Loop {
                ref body,
                ref continuing,
                break_if,
            } => self.lower_loop(&super::loops::Loop {
                body,
                continuing,
                break_if,
            }),
            Statement::Break => self.leave(exits.on_break),
            Statement::Continue => self.leave(exits.on_continue),
            Statement::Return { value } => {
                if let Some(value) = value {
                    for (&value, &cell) in self.scalars(value)?.iter().zip(&self.frame.result) {
                        self.code.write(cell, value);
                    }
                }
                self.leave(exits.on_return)
            }
            Statement::ControlBarrier(kinds) => {
                self.barrier(kinds, line);
                Ok(())
            }
            Statement::Store { pointer, value } => {
                let (to, values) = (self.value(pointer)?, self.scalars(value)?);
                self.store(to, &self.pointee(pointer), &values, line)
            }
            Statement::Atomic {
                pointer,
                fun,
                value,
                result,
            } => self.atomic_function(pointer, fun, value, result, line),
            Statement::WorkGroupUniformLoad { pointer, result } => {
                self.barrier(Barrier::WORK_GROUP, line);
                let from = self.value(pointer)?;
                let loaded = self.load(from, &self.pointee(pointer), line)?;
                self.barrier(Barrier::WORK_GROUP, line);
                self.define_result(result, loaded)
            }
            Statement::Call {
                function,
                ref arguments,
                result,
            } => self.call(function, arguments, result),
            _ => self.subgroup_operation(statement),
        }
    }

    fn leave(&self, block: Option<Label>) -> Result<()> {
        let block = block.ok_or_else(|| unexpected("a jump out of nothing"))?;
        self.code.leave(block);
        Ok(())
    }

    fn barrier(&self, kinds: Barrier, line: u32) {
        let scope = match kinds {
            Barrier::SUB_GROUP => Scope::Subgroup,
            _ => Scope::Workgroup {
                workgroup: kinds.contains(Barrier::WORK_GROUP),
                storage: kinds.contains(Barrier::STORAGE),
            },
        };
        self.code.push(ir::Statement::Barrier { scope, line });
    }

    /// A test for each clause in turn, with the default last. A clause is a run of cases of which only
    /// the last has statements.
    fn switch(&mut self, selector: Handle<Expression>, cases: &[naga::SwitchCase]) -> Result<()> {
        let (code, selector) = (self.code, self.scalar(selector)?);
        let is_default = |case: &naga::SwitchCase| case.value == SwitchValue::Default;
        let mut clauses: Vec<_> = cases.split_inclusive(|case| !case.fall_through).collect();
        clauses.sort_by_key(|clause| clause.iter().any(is_default));

        let outer = self.frame.exits;
        let lowered = code.block(|end| {
            self.frame.exits.on_break = Some(end);
            for clause in clauses.into_iter().take_while(|_| code.is_reachable()) {
                let matches = clause.iter().map(|case| match case.value {
                    SwitchValue::I32(value) => selector.equals(i64::from(value)),
                    SwitchValue::U32(value) => selector.equals(i64::from(value)),
                    SwitchValue::Default => code.constant(Type::Bool, 1),
                });
                let chosen = matches.fold(code.constant(Type::Bool, 0), |a, b| a | b);
                code.branch(chosen, |holds| {
                    if holds {
                        clause.iter().try_for_each(|it| self.statements(&it.body))?;
                        if code.is_reachable() {
                            code.leave(end);
                        }
                    }
                    Result::Ok(())
                })?;
            }
            Ok(())
        });
        self.frame.exits = outer;
        lowered
    }

    fn call(
        &mut self,
        handle: Handle<Function>,
        arguments: &[Handle<Expression>],
        result: Option<Handle<Expression>>,
    ) -> Result<()> {
        let function = &self.module.functions[handle];
        let arguments = arguments.iter().map(|&it| self.value(it));
        let arguments = arguments.collect::<Result<_>>()?;
        let mut frame = Frame::new(function, &self.program.info[handle], arguments);
        if let Some(result) = &function.result {
            let leaves = self.leaves(&self.module.types[result.ty].inner)?;
            let cells = leaves.iter().map(|it| self.code.cell(held_as(it.scalar)));
            frame.result = cells.collect();
        }

        let caller = std::mem::replace(&mut self.frame, frame);
        let lowered = self.function_body(Some(handle));
        let callee = std::mem::replace(&mut self.frame, caller);
        lowered?;
        if let Some(result) = result.filter(|_| self.code.is_reachable()) {
            let returned = callee.result.iter().map(|&cell| self.code.read(cell));
            self.define_result(result, returned.collect())?;
        }
        Ok(())
    }

    fn atomic_function(
        &mut self,
        pointer: Handle<Expression>,
        function: AtomicFunction,
        value: Handle<Expression>,
        result: Option<Handle<Expression>>,
        line: u32,
    ) -> Result<()> {
        let Value::Memory(address) = self.value(pointer)? else {
            return Err(unexpected("an atomic in a register"));
        };
        let (scalar, value) = (self.scalar_of(value)?, self.scalar(value)?);
        let update = |op| Atomic::Update(op, value.operand);
        let mut expected = None;
        let op = match function {
            AtomicFunction::Add => update(Binary::Add),
            AtomicFunction::Subtract => Atomic::Update(Binary::Add, (-value).operand),
            AtomicFunction::And => update(Binary::And),
            AtomicFunction::ExclusiveOr => update(Binary::Xor),
            AtomicFunction::InclusiveOr => update(Binary::Or),
            AtomicFunction::Min => update(Binary::Min),
            AtomicFunction::Max => update(Binary::Max),
            AtomicFunction::Exchange { compare: None } => Atomic::Exchange(value.operand),
            AtomicFunction::Exchange { compare: Some(it) } => Atomic::CompareExchange {
                expected: expected.insert(self.scalar(it)?).operand,
                value: value.operand,
            },
        };
        let before = self.atomic(&address, scalar, op, line);
        if let Some(result) = result {
            let exchanged = expected.map(|it| before.bits().equals(it.bits()));
            self.define_result(result, [before].into_iter().chain(exchanged).collect())?;
        }
        Ok(())
    }
}
