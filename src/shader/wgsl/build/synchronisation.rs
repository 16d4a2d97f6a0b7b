//! The built-in functions by which threads work together: barriers, atomics and subgroup operations.

use naga::{
    AddressSpace, AtomicFunction, Barrier, BinaryOperator, CollectiveOperation, Direction,
    Expression, GatherMode, PredeclaredType, Scalar, Span, Statement, SubgroupOperation, TypeInner,
    VectorSize,
};

use super::numeric::Class;
use super::{Builder, Code, Stage, Value};
use crate::shader::wgsl::constant;
use crate::shader::wgsl::refusal::{Checked, refuse};
use crate::shader::wgsl::types::{Shape, Type, is_writable};

#[derive(Clone, Copy)]
pub(super) enum Operation {
    Barrier(Barrier),
    UniformLoad,
    AtomicLoad,
    AtomicStore,
    Atomic(AtomicFunction),
    CompareExchange,
    Ballot,
    Elect,
    Collective(SubgroupOperation, CollectiveOperation),
    Gather(GatherMode),
    /// From the lane that one more argument gives.
    GatherFrom(fn(Code) -> GatherMode),
}

/// By what follows `atomic` or `textureAtomic` in its name.
pub(super) fn atomic_function(name: &str) -> Option<AtomicFunction> {
    Some(match name {
        "Add" => AtomicFunction::Add,
        "Sub" => AtomicFunction::Subtract,
        "And" => AtomicFunction::And,
        "Or" => AtomicFunction::InclusiveOr,
        "Xor" => AtomicFunction::ExclusiveOr,
        "Min" => AtomicFunction::Min,
        "Max" => AtomicFunction::Max,
        "Exchange" => AtomicFunction::Exchange { compare: None },
        _ => return None,
    })
}

pub(super) fn operation(name: &str) -> Option<Operation> {
    use CollectiveOperation::{ExclusiveScan, InclusiveScan, Reduce};
    use {Operation as O, SubgroupOperation as S};
    Some(match name {
        "workgroupBarrier" => O::Barrier(Barrier::WORK_GROUP),
        "storageBarrier" => O::Barrier(Barrier::STORAGE),
        "textureBarrier" => O::Barrier(Barrier::TEXTURE),
        "subgroupBarrier" => O::Barrier(Barrier::SUB_GROUP),
        "workgroupUniformLoad" => O::UniformLoad,
        "atomicLoad" => O::AtomicLoad,
        "atomicStore" => O::AtomicStore,
        "atomicCompareExchangeWeak" => O::CompareExchange,
        "subgroupBallot" => O::Ballot,
        "subgroupElect" => O::Elect,
        "subgroupAll" => O::Collective(S::All, Reduce),
        "subgroupAny" => O::Collective(S::Any, Reduce),
        "subgroupAdd" => O::Collective(S::Add, Reduce),
        "subgroupMul" => O::Collective(S::Mul, Reduce),
        "subgroupMin" => O::Collective(S::Min, Reduce),
        "subgroupMax" => O::Collective(S::Max, Reduce),
        "subgroupAnd" => O::Collective(S::And, Reduce),
        "subgroupOr" => O::Collective(S::Or, Reduce),
        "subgroupXor" => O::Collective(S::Xor, Reduce),
        "subgroupExclusiveAdd" => O::Collective(S::Add, ExclusiveScan),
        "subgroupExclusiveMul" => O::Collective(S::Mul, ExclusiveScan),
        "subgroupInclusiveAdd" => O::Collective(S::Add, InclusiveScan),
        "subgroupInclusiveMul" => O::Collective(S::Mul, InclusiveScan),
        "subgroupBroadcastFirst" => O::Gather(GatherMode::BroadcastFirst),
        "subgroupBroadcast" => O::GatherFrom(GatherMode::Broadcast),
        "subgroupShuffle" => O::GatherFrom(GatherMode::Shuffle),
        "subgroupShuffleDown" => O::GatherFrom(GatherMode::ShuffleDown),
        "subgroupShuffleUp" => O::GatherFrom(GatherMode::ShuffleUp),
        "subgroupShuffleXor" => O::GatherFrom(GatherMode::ShuffleXor),
        "quadBroadcast" => O::GatherFrom(GatherMode::QuadBroadcast),
        "quadSwapX" => O::Gather(GatherMode::QuadSwap(Direction::X)),
        "quadSwapY" => O::Gather(GatherMode::QuadSwap(Direction::Y)),
        "quadSwapDiagonal" => O::Gather(GatherMode::QuadSwap(Direction::Diagonal)),
        _ => O::Atomic(atomic_function(name.strip_prefix("atomic")?)?),
    })
}

impl Builder<'_> {
    pub(super) fn synchronise(
        &mut self,
        name: &str,
        operation: Operation,
        arguments: &[Value],
        span: Span,
    ) -> Checked<Option<Value>> {
        use Operation as O;
        let result = match (operation, arguments) {
            (O::Barrier(barrier), []) => {
                self.push(Statement::ControlBarrier(barrier), span);
                return Ok(None);
            }
            (O::AtomicLoad | O::AtomicStore | O::Atomic(_) | O::CompareExchange, [_, ..]) => {
                return self.atomic(name, operation, arguments, span);
            }
            (O::UniformLoad, [pointer]) => self.uniform_load(pointer, span),
            (O::Ballot, [] | [_]) => self.ballot(arguments.first(), span)?,
            (O::Elect, []) => {
                let (before, none) = (self.active_lanes_before(span)?, self.word(0));
                Some(self.binary(BinaryOperator::Equal, before, none, span)?)
            }
            (O::Collective(op, collective_op), [value]) => {
                let applies = |scalar| match op {
                    SubgroupOperation::All | SubgroupOperation::Any => scalar == Scalar::BOOL,
                    SubgroupOperation::And | SubgroupOperation::Or | SubgroupOperation::Xor => {
                        constant::is_integer(scalar)
                    }
                    _ => scalar != Scalar::BOOL,
                };
                let value = self.leaf(value).is_some_and(applies).then_some(value);
                self.across_lanes(value, span, |argument, result| {
                    Statement::SubgroupCollectiveOperation {
                        op,
                        collective_op,
                        argument,
                        result,
                    }
                })?
            }
            (O::Gather(mode), [value]) => self.gather(value, mode, span)?,
            (O::GatherFrom(mode), [value, lane]) => match self.lane(mode, lane, span)? {
                Some(mode) => self.gather(value, mode, span)?,
                None => None,
            },
            _ => None,
        };
        result.map_or_else(
            || self.no_overload(name, arguments, span),
            |it| Ok(Some(it)),
        )
    }

    fn atomic(
        &mut self,
        name: &str,
        operation: Operation,
        arguments: &[Value],
        span: Span,
    ) -> Checked<Option<Value>> {
        let target = self
            .pointee(&arguments[0])
            .map(|it| (it.pointer, &self.types[it.ty]));
        let Some((pointer, &TypeInner::Atomic(scalar))) = target else {
            let found = self.types.name(arguments[0].ty);
            return refuse(
                span,
                format!("`{name}` needs a pointer to an atomic, not `{found}`"),
            );
        };
        let space = self.types[arguments[0].ty].pointer_space();
        if !matches!(operation, Operation::AtomicLoad) && !space.is_some_and(is_writable) {
            return refuse(span, format!("`{name}` needs `var<storage, read_write>`"));
        }
        let count = match operation {
            Operation::AtomicLoad => 0,
            Operation::CompareExchange => 2,
            _ => 1,
        };
        let applies = constant::is_integer(scalar)
            || matches!(
                &name["atomic".len()..],
                "Load" | "Store" | "Add" | "Sub" | "Exchange"
            );
        if !constant::is_integer(scalar)
            && matches!(operation, Operation::Atomic(_))
            && space == Some(AddressSpace::WorkGroup)
        {
            return refuse(
                span,
                format!("`{name}` on a float needs `var<storage, read_write>`"),
            );
        }
        let ty = self.types.scalar(scalar);
        let Some(values) = self
            .try_all_as(&arguments[1..], &[ty; 2][..count], span)?
            .filter(|_| applies)
        else {
            return self.no_overload(name, arguments, span);
        };
        let (fun, value, ty) = match (operation, &self.codes(&values, span)[..]) {
            (Operation::Atomic(fun), &[value]) => (fun, value, ty),
            (_, &[compare, value]) => {
                let ty = self
                    .types
                    .result(PredeclaredType::AtomicCompareExchangeWeakResult(scalar))?;
                let compare = Some(compare);
                (AtomicFunction::Exchange { compare }, value, ty)
            }
            (_, &[value]) => {
                self.push(Statement::Store { pointer, value }, span);
                return Ok(None);
            }
            _ => return Ok(Some(self.compute(ty, Expression::Load { pointer }, span))),
        };
        self.register_result(ty);
        let comparison = count == 2;
        let result = (Expression::AtomicResult { ty, comparison }, ty);
        Ok(Some(self.define(result, span, |result| {
            Statement::Atomic {
                pointer,
                fun,
                value,
                result: Some(result),
            }
        })))
    }

    /// Metal has a 64-bit minimum and maximum only if they return nothing. Call this after a call statement.
    pub(super) fn drop_wide_atomic_result(&mut self) {
        let function = &mut self.frame.function;
        if let Some(Statement::Atomic {
            fun: AtomicFunction::Min | AtomicFunction::Max,
            result,
            ..
        }) = function.body.last_mut()
        {
            result.take_if(|it| {
                matches!(function.expressions[*it],
                Expression::AtomicResult { ty, .. } if self.types.facts(ty).size == 8)
            });
        }
    }

    pub(super) fn active_lanes_before(&mut self, span: Span) -> Checked<Value> {
        let scan =
            Operation::Collective(SubgroupOperation::Add, CollectiveOperation::ExclusiveScan);
        let (name, one) = ("subgroupExclusiveAdd", [self.word(1)]);
        let count = self.synchronise(name, scan, &one, span)?;
        count.map_or_else(|| self.no_overload(name, &one, span), Ok)
    }

    fn uniform_load(&mut self, pointer: &Value, span: Span) -> Option<Value> {
        let target = self
            .pointee(pointer)
            .filter(|it| it.space == AddressSpace::WorkGroup)?;
        let ty = match self.types[target.ty] {
            TypeInner::Atomic(scalar) => self.types.scalar(scalar),
            _ => self
                .types
                .facts(target.ty)
                .is_constructible()
                .then_some(target.ty)?,
        };
        let (pointer, result) = (
            target.pointer,
            Expression::WorkGroupUniformLoadResult { ty },
        );
        Some(self.define((result, ty), span, |result| {
            Statement::WorkGroupUniformLoad { pointer, result }
        }))
    }

    fn ballot(&mut self, predicate: Option<&Value>, span: Span) -> Checked<Option<Value>> {
        if predicate.is_some_and(|it| it.ty != self.types.scalar(Scalar::BOOL)) {
            return Ok(None);
        }
        let predicate = predicate.map(|it| self.code(it, span));
        let ty = self
            .types
            .shaped(Shape::Vector(VectorSize::Quad), Scalar::U32);
        let result = (Expression::SubgroupBallotResult, ty);
        Ok(Some(self.define(result, span, |result| {
            Statement::SubgroupBallot { result, predicate }
        })))
    }

    fn lane(
        &mut self,
        mode: fn(Code) -> GatherMode,
        lane: &Value,
        span: Span,
    ) -> Checked<Option<GatherMode>> {
        if !matches!(self.types.shape(lane.ty), Some((Shape::Scalar, it)) if Class::Integer.admit(it).is_some())
        {
            return Ok(None);
        }
        let lane = self.cast(lane, Scalar::U32, span)?;
        let code = self.code(&lane, span);
        match mode(code) {
            mode if lane.stage() < Stage::Run || !self.literals(code).is_empty() => Ok(Some(mode)),
            GatherMode::Broadcast(_) => refuse(
                span,
                "the lane must be a constant expression; `subgroupShuffle` takes any",
            ),
            GatherMode::QuadBroadcast(_) => refuse(span, "the lane must be a constant expression"),
            mode => Ok(Some(mode)),
        }
    }

    fn gather(&mut self, value: &Value, mode: GatherMode, span: Span) -> Checked<Option<Value>> {
        let is_number = self.leaf(value) != Some(Scalar::BOOL);
        self.across_lanes(is_number.then_some(value), span, |argument, result| {
            Statement::SubgroupGather {
                mode,
                argument,
                result,
            }
        })
    }

    /// An operation on a scalar or a vector that gives another of its type.
    fn across_lanes(
        &mut self,
        value: Option<&Value>,
        span: Span,
        make: impl FnOnce(Code, Code) -> Statement,
    ) -> Checked<Option<Value>> {
        let is_simple = |ty: Type| {
            matches!(
                self.types.shape(ty),
                Some((Shape::Scalar | Shape::Vector(_), _))
            )
        };
        let Some(value) = value.filter(|it| is_simple(it.ty)) else {
            return Ok(None);
        };
        let value = self.concrete(value.clone(), span)?;
        let (ty, argument) = (value.ty, self.code(&value, span));
        let result = (Expression::SubgroupOperationResult { ty }, ty);
        Ok(Some(
            self.define(result, span, |result| make(argument, result)),
        ))
    }
}
