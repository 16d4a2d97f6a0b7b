//! Subgroup operations.

use naga::{CollectiveOperation, Direction, GatherMode, Statement, SubgroupOperation};

use super::number::Number;
use super::types::narrow;
use super::{Lowerer, unexpected};
use crate::error::Result;
use crate::shader::ir::{self, Binary, Input, Lane, Span, Subgroup, Type};

impl<'a> Lowerer<'a> {
    pub(super) fn subgroup_operation(&mut self, statement: &Statement) -> Result<()> {
        let (result, scalars) = match *statement {
            Statement::SubgroupBallot { result, predicate } => {
                let condition = predicate.map(|it| self.scalar(it)).transpose()?;
                let condition = condition.unwrap_or(self.code.constant(Type::Bool, 1));
                (result, self.ballot(condition).into())
            }
            Statement::SubgroupGather {
                mode,
                argument,
                result,
            } => {
                let (lane, values) = (self.lane(mode)?, self.scalars(argument)?);
                let shuffled = values.iter().map(|&it| self.shuffle(it, lane));
                (result, shuffled.collect())
            }
            Statement::SubgroupCollectiveOperation {
                op,
                collective_op,
                argument,
                result,
            } => {
                let (scalar, values) = (self.scalar_of(argument)?, self.widened(argument)?);
                let combined = values.iter().map(|&it| self.combine(op, collective_op, it));
                (result, combined.map(|it| narrow(it, scalar)).collect())
            }
            ref other => return Err(unexpected(other)),
        };
        self.define_result(result, scalars)
    }

    fn exchange(&self, ty: Type, op: Subgroup) -> Number<'a> {
        let (result, value) = self.code.result(ty);
        self.code.push(ir::Statement::Subgroup { result, op });
        value
    }

    fn ballot(&self, condition: Number<'a>) -> [Number<'a>; 4] {
        let condition = condition.operand;
        [0, 1, 2, 3].map(|word| self.exchange(Type::U32, Subgroup::Ballot { condition, word }))
    }

    fn any(&self, condition: Number<'a>) -> Number<'a> {
        let [a, b, c, d] = self.ballot(condition);
        (a | b | c | d).differs(0)
    }

    fn shuffle(&self, value: Number<'a>, lane: Lane) -> Number<'a> {
        if value.ty == Type::Bool {
            return self.shuffle(value.convert(Type::U32), lane).differs(0);
        }
        let (ty, value) = (value.ty, value.operand);
        self.exchange(ty, Subgroup::Shuffle { value, lane })
    }

    fn lane(&mut self, mode: GatherMode) -> Result<Lane> {
        let code = self.code;
        let mut word = |it| Result::Ok(self.scalar(it)?.convert(Type::U32));
        Ok(match mode {
            GatherMode::BroadcastFirst => Lane::First,
            GatherMode::Broadcast(it) | GatherMode::Shuffle(it) => Lane::At(word(it)?.operand),
            GatherMode::ShuffleDown(it) => Lane::Down(word(it)?.operand),
            GatherMode::ShuffleUp(it) => Lane::Up(word(it)?.operand),
            GatherMode::ShuffleXor(it) => Lane::Xor(word(it)?.operand),
            GatherMode::QuadBroadcast(it) => {
                Lane::At(((code.input(Input::Lane) & !3) | (word(it)? & 3)).operand)
            }
            GatherMode::QuadSwap(direction) => Lane::Xor(ir::Operand::Constant(match direction {
                Direction::X => 1,
                Direction::Y => 2,
                Direction::Diagonal => 3,
            })),
        })
    }

    fn combine(
        &self,
        op: SubgroupOperation,
        span: CollectiveOperation,
        value: Number<'a>,
    ) -> Number<'a> {
        let op = match op {
            SubgroupOperation::All => return !self.any(!value),
            SubgroupOperation::Any => return self.any(value),
            SubgroupOperation::Add => Binary::Add,
            SubgroupOperation::Mul => Binary::Multiply,
            SubgroupOperation::Min => Binary::Min,
            SubgroupOperation::Max => Binary::Max,
            SubgroupOperation::And => Binary::And,
            SubgroupOperation::Or => Binary::Or,
            SubgroupOperation::Xor => Binary::Xor,
        };
        let span = match span {
            CollectiveOperation::Reduce => Span::All,
            CollectiveOperation::InclusiveScan => Span::Inclusive,
            CollectiveOperation::ExclusiveScan => Span::Exclusive,
        };
        // The first lane's value takes part in no arithmetic that would make its NaN the usual one.
        let value = match self.code.strict && value.ty.is_float() {
            true => value.equals(value).select(value, f64::NAN),
            false => value,
        };
        let (ty, value) = (value.ty, value.operand);
        self.exchange(
            ty,
            Subgroup::Combine {
                op,
                ty,
                value,
                span,
            },
        )
    }
}
