//! Which expressions an expression or a statement reads.
//!
//! Textures have become buffers, and ray queries and cooperative matrices were refused, before any pass runs.

use naga::{AtomicFunction, Expression, GatherMode, Handle, Statement};

type Operand<'a> = &'a mut Handle<Expression>;

pub(super) fn of_expression(expression: &mut Expression) -> Vec<Operand<'_>> {
    use Expression as E;
    match expression {
        E::Compose { components, .. } => components.iter_mut().collect(),
        E::AccessIndex { base: only, .. }
        | E::Splat { value: only, .. }
        | E::Swizzle { vector: only, .. }
        | E::Load { pointer: only }
        | E::Unary { expr: only, .. }
        | E::Relational { argument: only, .. }
        | E::As { expr: only, .. }
        | E::Bitcast { expr: only, .. }
        | E::ArrayLength(only) => vec![only],
        E::Access { base, index } => vec![base, index],
        E::Binary { left, right, .. } => vec![left, right],
        E::Select {
            condition,
            accept,
            reject,
        } => vec![condition, accept, reject],
        E::Math {
            arg,
            arg1,
            arg2,
            arg3,
            ..
        } => {
            let operands = [Some(arg), arg1.as_mut(), arg2.as_mut(), arg3.as_mut()];
            operands.into_iter().flatten().collect()
        }
        _ => Vec::new(),
    }
}

/// What a statement that holds no block reads, and the expression that it defines.
pub(super) fn of_statement(statement: &mut Statement) -> (Vec<Operand<'_>>, Option<Operand<'_>>) {
    use Statement as S;
    match statement {
        S::Return { value } => (value.iter_mut().collect(), None),
        S::Store { pointer, value } => (vec![pointer, value], None),
        S::Atomic {
            pointer,
            fun: AtomicFunction::Exchange {
                compare: Some(compare),
            },
            value,
            result,
        } => (vec![pointer, compare, value], result.as_mut()),
        S::Atomic {
            pointer,
            value,
            result,
            ..
        } => (vec![pointer, value], result.as_mut()),
        S::WorkGroupUniformLoad { pointer, result } => (vec![pointer], Some(result)),
        S::Call {
            arguments, result, ..
        } => (arguments.iter_mut().collect(), result.as_mut()),
        S::SubgroupBallot { result, predicate } => (predicate.iter_mut().collect(), Some(result)),
        S::SubgroupGather {
            mode:
                GatherMode::Broadcast(lane)
                | GatherMode::Shuffle(lane)
                | GatherMode::ShuffleDown(lane)
                | GatherMode::ShuffleUp(lane)
                | GatherMode::ShuffleXor(lane)
                | GatherMode::QuadBroadcast(lane),
            argument,
            result,
        } => (vec![argument, lane], Some(result)),
        S::SubgroupGather {
            argument, result, ..
        }
        | S::SubgroupCollectiveOperation {
            argument, result, ..
        }
        | S::SubgroupBallotFindBit {
            argument, result, ..
        } => (vec![argument], Some(result)),
        _ => (Vec::new(), None),
    }
}
