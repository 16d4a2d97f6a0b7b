//! Statements, and the ways in which control can leave them.

use naga::{
    AddressSpace, BinaryOperator, Block, Expression, Scalar, Span, Statement, SwitchCase,
    SwitchValue, TypeInner,
};
use rustc_hash::FxHashSet;

use super::{Builder, Code, Operand, Reference, Stage, Value};
use crate::shader::wgsl::constant::{self, Constant};
use crate::shader::wgsl::refusal::{Checked, refuse};
use crate::shader::wgsl::syntax::tree::{self, Action, Clause, Definition};
use crate::shader::wgsl::types;

/// Where control can go from a statement, besides out of the function.
#[derive(Clone, Copy)]
pub(super) struct Flow {
    pub goes_on: bool,
    breaks: bool,
    continues: bool,
}

impl Flow {
    const STOPS: Self = Self {
        goes_on: false,
        breaks: false,
        continues: false,
    };
    const GOES_ON: Self = Self {
        goes_on: true,
        ..Self::STOPS
    };

    fn or(self, other: Self) -> Self {
        Self {
            goes_on: self.goes_on || other.goes_on,
            breaks: self.breaks || other.breaks,
            continues: self.continues || other.continues,
        }
    }
}

impl Builder<'_> {
    pub(super) fn statements(&mut self, block: &[tree::Statement]) -> Checked<Flow> {
        let mut flow = Flow::GOES_ON;
        for statement in block {
            if flow.goes_on {
                flow.goes_on = false;
                flow = flow.or(self.statement(statement)?);
            } else {
                self.unreachable(|this| this.statement(statement))?;
            }
        }
        Ok(flow)
    }

    fn block(&mut self, block: &[tree::Statement]) -> Checked<(Block, Flow)> {
        self.nested(|this| this.statements(block))
    }

    fn statement(&mut self, statement: &tree::Statement) -> Checked<Flow> {
        let span = statement.span;
        let (built, flow) = match &statement.kind {
            Action::Block(body) => {
                let (body, flow) = self.block(body)?;
                (Statement::Block(body), flow)
            }
            Action::If(condition, accept, reject) => {
                let condition = self.condition(condition)?;
                let ((accept, first), (reject, second)) =
                    (self.block(accept)?, self.block(reject)?);
                (
                    Statement::If {
                        condition,
                        accept,
                        reject,
                    },
                    first.or(second),
                )
            }
            Action::Switch(selector, clauses) => self.switch(selector, clauses, span)?,
            Action::Loop {
                body,
                continuing,
                break_if,
            } => self.repeat(body, continuing, break_if.as_ref())?,
            Action::Break => (
                Statement::Break,
                Flow {
                    breaks: true,
                    ..Flow::STOPS
                },
            ),
            Action::Continue => (
                Statement::Continue,
                Flow {
                    continues: true,
                    ..Flow::STOPS
                },
            ),
            Action::Return(value) => (self.return_statement(value.as_ref(), span)?, Flow::STOPS),
            simple => return self.simple_statement(simple, span).map(|()| Flow::GOES_ON),
        };
        self.push(built, span);
        Ok(flow)
    }

    fn simple_statement(&mut self, action: &Action, span: Span) -> Checked<()> {
        let (number, operand) = match action {
            Action::Const(number, definition) => {
                (number, Operand::Value(self.const_declaration(definition)?))
            }
            Action::Let(number, definition) => (number, self.let_declaration(definition, span)?),
            Action::Var(number, definition) => (number, self.var_declaration(definition, span)?),
            Action::Assign(target, operator, value) => {
                let right = |this: &mut Self| Ok((this.value(value)?, value.span));
                return self.assign(target, *operator, span, right).map(drop);
            }
            Action::Increment(target, operator) => return self.increment(target, *operator, span),
            Action::Ignore(value) => {
                let value = self.value(value)?;
                if value.stage() == Stage::Run {
                    let code = self.code(&value, span);
                    self.label(code, "phony");
                }
                return Ok(());
            }
            Action::Call(callee, arguments) => {
                self.call(callee, arguments, span, true)?;
                self.drop_wide_atomic_result();
                return Ok(());
            }
            Action::Assertion(condition) => return self.assertion(condition),
            _ => return self.check_fragment_only("discard", span),
        };
        let locals = &mut self.frame.locals;
        locals.resize(locals.len().max(number + 1), None);
        locals[*number] = Some(operand);
        Ok(())
    }

    /// A `let` is computed at run time, whatever its value is made of.
    fn let_declaration(&mut self, definition: &Definition, span: Span) -> Checked<Operand> {
        let name = definition.name.text;
        let (ty, Some(value)) = self.definition(definition, Stage::Run, "")? else {
            return refuse(span, "a `let` needs a value");
        };
        let code = self.named_code(&value, Some(name), span);
        self.label(code, name);
        Ok(Operand::Value(Value::computed(ty, code)))
    }

    fn var_declaration(&mut self, definition: &Definition, span: Span) -> Checked<Operand> {
        let (ty, value) = self.definition(definition, Stage::Run, "")?;
        self.check_storable(ty, AddressSpace::Function, span)?;
        let is_first_time =
            !self.frame.is_in_loop && value.as_ref().is_none_or(|it| it.stage() < Stage::Run);
        let mut value = value.map(|it| self.code(&it, span));
        let init = value.take_if(|_| is_first_time);
        let pointer = self.local(Some(definition.name.text), ty, init, span);
        if !is_first_time {
            let value = value.unwrap_or_else(|| self.declare(Expression::ZeroValue(ty), span));
            self.push(Statement::Store { pointer, value }, span);
        }
        Ok(Operand::Reference(Reference::whole(
            pointer,
            ty,
            AddressSpace::Function,
        )))
    }

    fn increment(
        &mut self,
        target: &tree::Expression,
        operator: BinaryOperator,
        span: Span,
    ) -> Checked<()> {
        let one = Value::known(
            self.types.scalar(Scalar::ABSTRACT_INT),
            Constant::Int(1),
            Stage::Const,
        );
        let ty = self.assign(target, Some(operator), span, |_| Ok((one, span)))?;
        match self.types[ty] {
            TypeInner::Scalar(scalar) if constant::is_integer(scalar) => Ok(()),
            _ => refuse(
                span,
                format!(
                    "`++` and `--` need an integer, not `{}`",
                    self.types.name(ty)
                ),
            ),
        }
    }

    /// Returns the type of the target.
    fn assign(
        &mut self,
        target: &tree::Expression,
        operator: Option<BinaryOperator>,
        span: Span,
        right: impl FnOnce(&mut Self) -> Checked<(Value, Span)>,
    ) -> Checked<types::Type> {
        let (target_span, target) = (target.span, self.operand(target)?);
        let ty = self.type_of(&target);
        let (reference, pattern) = match &target {
            Operand::Reference(reference) => (*reference, &[][..]),
            Operand::Swizzle(reference, pattern) => (*reference, &pattern[..]),
            Operand::Value(value) if self.pointee(value).is_some() => {
                return refuse(
                    target_span,
                    "a pointer cannot be assigned; `*` gives what it points to",
                );
            }
            Operand::Value(_) => {
                return refuse(
                    target_span,
                    "only a `var`, or a part of one, can be assigned",
                );
            }
        };
        self.check_copyable(ty, target_span)?;
        if !types::is_writable(reference.space) {
            return refuse(
                target_span,
                "this is read-only; a kernel writes to a `var<storage, read_write>`",
            );
        }
        if pattern.iter().collect::<FxHashSet<_>>().len() < pattern.len() {
            return refuse(
                target_span,
                "a swizzle that is assigned cannot repeat a component",
            );
        }

        let old = operator
            .map(|_| self.load(target.clone(), target_span))
            .transpose()?;
        let (mut value, value_span) = right(self)?;
        if let (Some(operator), Some(old)) = (operator, old) {
            value = self.binary(operator, old, value, span)?;
        }
        let value = self.expect(&value, ty, value_span)?;
        self.store(target, value, span).map(|()| ty)
    }

    fn store(&mut self, target: Operand, value: Value, span: Span) -> Checked<()> {
        match &target {
            Operand::Swizzle(_, pattern) => (0..pattern.len() as u32).try_for_each(|at| {
                let component = self.part(Operand::Value(value.clone()), at, span);
                let (target, component) = (
                    self.part(target.clone(), at, span),
                    self.load(component, span)?,
                );
                self.store(target, component, span)
            }),
            &Operand::Reference(Reference { pointer, .. }) => {
                let value = self.code(&value, span);
                self.push(Statement::Store { pointer, value }, span);
                Ok(())
            }
            Operand::Value(_) => Ok(()),
        }
    }

    pub(super) fn condition(&mut self, condition: &tree::Expression) -> Checked<Code> {
        let ty = self.types.scalar(Scalar::BOOL);
        let value = self.value_as(condition, ty)?;
        Ok(self.code(&value, condition.span))
    }

    fn return_statement(
        &mut self,
        value: Option<&tree::Expression>,
        span: Span,
    ) -> Checked<Statement> {
        let value = match (value, self.frame.function.result.as_ref().map(|it| it.ty)) {
            (None, None) => None,
            (Some(value), Some(ty)) => Some(self.value_as(value, ty)?),
            (Some(_), None) => return refuse(span, "this function has no return type"),
            (None, Some(ty)) => {
                return refuse(
                    span,
                    format!("this function must return `{}`", self.types.name(ty)),
                );
            }
        };
        let value = value.map(|it| self.code(&it, span));
        Ok(Statement::Return { value })
    }

    fn repeat(
        &mut self,
        body: &[tree::Statement],
        continuing: &[tree::Statement],
        break_if: Option<&tree::Expression>,
    ) -> Checked<(Statement, Flow)> {
        let was_in_loop = std::mem::replace(&mut self.frame.is_in_loop, true);
        let (body, flow) = self.block(body)?;
        let tail = |this: &mut Self| {
            this.statements(continuing)?;
            break_if.map(|it| this.condition(it)).transpose()
        };
        let (continuing, break_if) = match flow.goes_on || flow.continues {
            true => self.nested(tail)?,
            false => self.unreachable(tail).map(|_| (Block::new(), None))?,
        };
        self.frame.is_in_loop = was_in_loop;
        let goes_on = flow.breaks || break_if.is_some();
        Ok((
            Statement::Loop {
                body,
                continuing,
                break_if,
            },
            Flow {
                goes_on,
                ..Flow::STOPS
            },
        ))
    }

    fn switch(
        &mut self,
        selector: &tree::Expression,
        clauses: &[Clause],
        span: Span,
    ) -> Checked<(Statement, Flow)> {
        let mut values = vec![self.value(selector)?];
        for label in clauses.iter().flat_map(|it| &it.selectors).flatten() {
            values.push(self.known(label, Stage::Const, "a case")?);
        }
        let is_unsigned = values
            .iter()
            .find_map(|it| self.leaf(it).filter(|it| !it.is_abstract()))
            == Some(Scalar::U32);
        let ty = self.types.scalar(if is_unsigned {
            Scalar::U32
        } else {
            Scalar::I32
        });
        let chosen = self.expect(&values[0], ty, selector.span)?;
        let selector = self.code(&chosen, selector.span);

        let (mut cases, mut flow) = (Vec::<SwitchCase>::new(), Flow::STOPS);
        let (mut values, mut seen) = (values.iter().skip(1), FxHashSet::default());
        for clause in clauses {
            for label in &clause.selectors {
                let span = label.as_ref().map_or(span, |it| it.span);
                let number = label.as_ref().and_then(|_| values.next());
                let number = number.map(|it| self.expect(it, ty, span)).transpose()?;
                let value = match number.as_ref().and_then(Value::constant) {
                    Some(number) if is_unsigned => SwitchValue::U32(number.int() as u32),
                    Some(number) => SwitchValue::I32(number.int() as i32),
                    None => SwitchValue::Default,
                };
                if !seen.insert(value) {
                    return refuse(span, "the `switch` has this case twice");
                }
                cases.push(SwitchCase {
                    value,
                    body: Block::new(),
                    fall_through: true,
                });
            }
            let (body, own) = self.block(&clause.body)?;
            if let Some(last) = cases.last_mut() {
                (last.body, last.fall_through) = (body, false);
            }
            flow = flow.or(own);
        }
        if !seen.contains(&SwitchValue::Default) {
            return refuse(span, "a `switch` needs a `default`");
        }
        flow.goes_on |= std::mem::take(&mut flow.breaks);
        Ok((Statement::Switch { selector, cases }, flow))
    }
}
