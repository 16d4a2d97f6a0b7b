//! Expressions.

use std::borrow::Cow;

use naga::{Binding, BuiltIn, Expression, Handle, RelationalFunction, Scalar, TypeInner};

use super::builtins::Call;
use super::number::Number;
use super::types::{self, narrow, widen};
use super::{Lowerer, Scalars, Value, operators, unexpected};
use crate::error::Result;
use crate::shader::ir::{Input, Memory, Type};

impl<'a> Lowerer<'a> {
    /// What no `Emit` covers (variables, constants, initial values) is evaluated on first use.
    pub(super) fn value(&mut self, expression: Handle<Expression>) -> Result<Value<'a>> {
        match &self.frame.values[expression.index()] {
            Some(value) => Ok(value.clone()),
            None => self.evaluate(expression),
        }
    }

    pub(super) fn scalars(&mut self, expression: Handle<Expression>) -> Result<Scalars<'a>> {
        let value = self.value(expression)?;
        self.load(value, self.type_of(expression), 0)
    }

    pub(super) fn scalar(&mut self, expression: Handle<Expression>) -> Result<Number<'a>> {
        Ok(self.widened(expression)?[0])
    }

    /// A scalar, vector or matrix, ready to be computed with.
    pub(super) fn widened(&mut self, expression: Handle<Expression>) -> Result<Vec<Number<'a>>> {
        let (scalars, scalar) = (self.scalars(expression)?, self.scalar_of(expression)?);
        Ok(scalars.iter().map(|&it| widen(it, scalar)).collect())
    }

    pub(super) fn scalar_of(&self, expression: Handle<Expression>) -> Result<Scalar> {
        let ty = self.type_of(expression);
        ty.scalar().ok_or_else(|| unexpected(ty))
    }

    /// The type of `expression`, or of what it points to.
    pub(super) fn pointee(&self, expression: Handle<Expression>) -> Cow<'a, TypeInner> {
        match self.type_of(expression) {
            TypeInner::Pointer { base, .. } => Cow::Borrowed(&self.module.types[*base].inner),
            &TypeInner::ValuePointer { size, scalar, .. } => Cow::Owned(match size {
                Some(size) => TypeInner::Vector { size, scalar },
                None => TypeInner::Scalar(scalar),
            }),
            ty => Cow::Borrowed(ty),
        }
    }

    pub(super) fn evaluate(&mut self, handle: Handle<Expression>) -> Result<Value<'a>> {
        self.spend(1)?;
        let value = match self.frame.function.expressions[handle] {
            Expression::FunctionArgument(at) => self.frame.arguments[at as usize].clone(),
            Expression::GlobalVariable(it) => self.globals[it.index()].clone(),
            Expression::LocalVariable(it) => self.frame.locals[it.index()].clone(),
            Expression::Access { base, index } => {
                let index = self.scalar(index)?.convert(Type::U32);
                if !matches!(self.value(base)?, Value::Memory(_)) {
                    self.unrolling.indexed_registers += 1;
                }
                self.element(base, index, &self.pointee(handle))?
            }
            Expression::AccessIndex { base, index } => match self.pointee(base).as_ref() {
                TypeInner::Struct { members, .. } => {
                    let (whole, start) = (self.value(base)?, self.types.member(members, index));
                    self.part(whole, start, &self.pointee(handle))
                }
                _ => self.element(base, self.code.word(index), &self.pointee(handle))?,
            },
            _ => Value::Scalars(self.gather(handle)?),
        };
        self.define(handle, value)
    }

    /// An expression that is no place. These only move scalars.
    fn gather(&mut self, handle: Handle<Expression>) -> Result<Scalars<'a>> {
        let expressions = &self.frame.function.expressions;
        Ok(match expressions[handle] {
            Expression::Load { pointer } => {
                let (from, line) = (
                    self.value(pointer)?,
                    self.line(expressions.get_span(handle)),
                );
                self.load(from, &self.pointee(pointer), line)?
            }
            Expression::Swizzle {
                size,
                vector,
                pattern,
            } => {
                let vector = self.scalars(vector)?;
                let pattern = pattern[..size as usize].iter();
                pattern.map(|&at| vector[at as usize]).collect()
            }
            Expression::Select {
                condition,
                accept,
                reject,
            } => {
                let condition = self.scalars(condition)?;
                let (accept, reject) = (self.scalars(accept)?, self.scalars(reject)?);
                let choices = accept.iter().zip(&reject[..]).zip(condition.iter().cycle());
                choices.map(|((&a, &b), it)| it.select(a, b)).collect()
            }
            Expression::Bitcast { expr, .. } => {
                let (from, to) = (self.scalar_of(expr)?, self.scalar_of(handle)?);
                super::bits::bitcast(&self.scalars(expr)?, from, to).into()
            }
            Expression::ArrayLength(array) => match self.value(array)? {
                Value::Memory(address) => match address.memory {
                    Memory::Slot(slot) => [self.code.input(Input::Length(slot))].into(),
                    other => return Err(unexpected(other)),
                },
                _ => return Err(unexpected("the length of a fixed array")),
            },
            Expression::Unary { .. }
            | Expression::Binary { .. }
            | Expression::Relational { .. }
            | Expression::As { .. }
            | Expression::Math { .. } => {
                let computed = self.compute(handle)?;
                let leaves = self.leaves(self.type_of(handle))?;
                let pairs = computed.into_iter().zip(leaves);
                pairs.map(|(it, leaf)| narrow(it, leaf.scalar)).collect()
            }
            ref other => self.construct(other, Self::scalars)?,
        })
    }

    fn compute(&mut self, handle: Handle<Expression>) -> Result<Vec<Number<'a>>> {
        Ok(match self.frame.function.expressions[handle] {
            Expression::Unary { op, expr } => {
                let operand = self.widened(expr)?.into_iter();
                match op {
                    naga::UnaryOperator::Negate => operand.map(|it| -it).collect(),
                    _ => operand.map(|it| !it).collect(),
                }
            }
            Expression::Binary { op, left, right } => {
                let (a, b) = (self.widened(left)?, self.widened(right)?);
                operators::binary(op, (&a, self.type_of(left)), (&b, self.type_of(right)))
            }
            Expression::Relational { fun, argument } => {
                let operand = self.widened(argument)?.into_iter();
                match fun {
                    RelationalFunction::All => Vec::from_iter(operand.reduce(|a, b| a & b)),
                    RelationalFunction::Any => Vec::from_iter(operand.reduce(|a, b| a | b)),
                    other => return Err(unexpected(other)),
                }
            }
            Expression::As { expr, target } => {
                let (operand, from) = (self.widened(expr)?.into_iter(), self.scalar_of(expr)?);
                (operand.map(|it| operators::convert(it, from, target))).collect()
            }
            Expression::Math {
                fun,
                arg,
                arg1,
                arg2,
                arg3,
            } => {
                let arguments = [Some(arg), arg1, arg2, arg3].into_iter().flatten();
                let call = Call {
                    arguments: (arguments.map(|it| self.widened(it))).collect::<Result<_>>()?,
                    scalar: self.scalar_of(arg)?,
                    ty: self.type_of(arg),
                };
                self.varied_built_in(fun, &call)?
            }
            ref other => return Err(unexpected(other)),
        })
    }

    /// The value of one of the module's constant expressions.
    pub(super) fn constant(&mut self, handle: Handle<Expression>) -> Result<Scalars<'a>> {
        if let Some(scalars) = self.constants.get(&handle) {
            return Ok(scalars.clone());
        }
        let scalars = self.construct(&self.module.global_expressions[handle], Self::constant)?;
        self.constants.insert(handle, scalars.clone());
        Ok(scalars)
    }

    /// The expressions that the module's constants are made of too.
    fn construct(
        &mut self,
        expression: &Expression,
        operand: fn(&mut Self, Handle<Expression>) -> Result<Scalars<'a>>,
    ) -> Result<Scalars<'a>> {
        Ok(match *expression {
            Expression::Literal(literal) => [types::literal(self.code, literal)].into(),
            Expression::Constant(it) => self.constant(self.module.constants[it].init)?,
            Expression::ZeroValue(ty) => self.zeros(&self.module.types[ty].inner)?,
            Expression::Splat { size, value } => operand(self, value)?.repeat(size as usize).into(),
            Expression::Compose { ty, ref components } => {
                self.spend(self.types.count(&self.module.types[ty].inner))?;
                let mut scalars = Vec::new();
                for &component in components {
                    scalars.extend_from_slice(&operand(self, component)?);
                }
                scalars.into()
            }
            ref other => return Err(unexpected(other)),
        })
    }

    /// One of the entry point's arguments, or a member of one.
    pub(super) fn input(
        &self,
        ty: Handle<naga::Type>,
        binding: &Option<Binding>,
    ) -> Result<Vec<Number<'a>>> {
        if let TypeInner::Struct { members, .. } = &self.module.types[ty].inner {
            let members = members.iter().map(|it| self.input(it.ty, &it.binding));
            return Ok(members.collect::<Result<Vec<_>>>()?.concat());
        }
        let code = self.code;
        let size = self.program.interface.workgroup_size.map(i64::from);
        let axes = |each: &dyn Fn(u8) -> Number<'a>| (0..3).map(each).collect();
        let group = |axis| code.input(Input::WorkgroupId(axis));
        let local = |axis| match size[axis as usize] {
            1 => code.word(0),
            _ => code.input(Input::LocalId(axis)),
        };
        let lanes = || code.input(Input::SubgroupSize);
        Ok(match binding.as_ref().and_then(Binding::to_built_in) {
            Some(BuiltIn::GlobalInvocationId) => {
                axes(&|axis| group(axis) * size[axis as usize] + local(axis))
            }
            Some(BuiltIn::LocalInvocationId) => axes(&local),
            Some(BuiltIn::LocalInvocationIndex) => {
                vec![(local(2) * size[1] + local(1)) * size[0] + local(0)]
            }
            Some(BuiltIn::WorkGroupId) => axes(&group),
            Some(BuiltIn::WorkGroupSize) => axes(&|axis| code.word(size[axis as usize] as u32)),
            Some(BuiltIn::NumWorkGroups) => axes(&|axis| code.input(Input::Workgroups(axis))),
            Some(BuiltIn::NumSubgroups) => {
                vec![(lanes() + (size.iter().product::<i64>() - 1)) / lanes()]
            }
            Some(BuiltIn::SubgroupId) => vec![code.input(Input::SubgroupId)],
            Some(BuiltIn::SubgroupSize) => vec![lanes()],
            Some(BuiltIn::SubgroupInvocationId) => vec![code.input(Input::Lane)],
            other => return Err(unexpected(other)),
        })
    }
}
