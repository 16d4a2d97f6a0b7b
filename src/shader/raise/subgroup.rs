//! Subgroup operations.

use naga::BinaryOperator::{Add, And, Divide, ExclusiveOr, Less, Multiply, NotEqual, Subtract};
use naga::{
    BuiltIn, CollectiveOperation, Expression, GatherMode, Statement, SubgroupOperation, TypeInner,
};

use super::{Value, Writer, scalar};
use crate::shader::ir::{
    self, Binary, Input, Lane, Operation, Register, Span, Subgroup, Type, Width,
};

impl Writer<'_> {
    /// naga gives a thread's lane only in workgroups of one dimension. In others it is counted as the kernel
    /// starts, while every thread is active.
    pub(super) fn count_lanes(&mut self) {
        let mut needs_lanes = false;
        ir::walk(&self.kernel.body, &mut |statement| {
            use ir::Statement::{Assign, Subgroup};
            needs_lanes |= matches!(
                statement,
                Subgroup { .. }
                    | Assign {
                        operation: Operation::Input(Input::Lane),
                        ..
                    }
            );
        });
        if needs_lanes && !self.is_one_row() {
            let one = self.word(1);
            self.lane = Some(self.collective(Binary::Add, Type::U32, one, Span::Exclusive));
        }
    }

    fn is_one_row(&self) -> bool {
        self.kernel.workgroup_size[1..] == [1, 1]
    }

    pub(super) fn lane(&mut self) -> Value {
        (self.lane).unwrap_or_else(|| self.built_in(BuiltIn::SubgroupInvocationId))
    }

    pub(super) fn subgroup_id(&mut self) -> Value {
        if self.is_one_row() {
            return self.built_in(BuiltIn::SubgroupId);
        }
        let mut index = self.input(Input::LocalId(2));
        for axis in [1, 0] {
            let rows = self.with_word(index, Multiply, self.kernel.workgroup_size[axis as usize]);
            let own = self.input(Input::LocalId(axis));
            index = self.code.binary(Add, rows, own);
        }
        let size = self.input(Input::SubgroupSize);
        self.code.binary(Divide, index, size)
    }

    pub(super) fn subgroup(&mut self, result: Register, op: Subgroup) {
        let width = self.width(result);
        let value = match op {
            Subgroup::Ballot { condition, word } => {
                let condition = self.operand(condition, Width::Bool);
                let ballot = self.ballot(condition);
                self.code.element(ballot, word.into())
            }
            Subgroup::Shuffle { value, lane } => {
                let (value, mode) = (self.operand(value, width), self.gather_mode(lane));
                self.gather(value, width, mode)
            }
            Subgroup::Combine {
                op,
                ty,
                value,
                span,
            } => {
                let value = self.operand(value, width);
                let has_any_order =
                    !self.kernel.strict_float && matches!(op, Binary::Add | Binary::Multiply);
                match width == Width::Bits32 && (!ty.is_float() || has_any_order) {
                    true => self.collective(op, ty, value, span),
                    false => self.scan(op, ty, value, span),
                }
            }
        };
        self.write(result, value);
    }

    fn ballot(&mut self, condition: Value) -> Value {
        let (result, predicate) = (
            self.code.declare(Expression::SubgroupBallotResult),
            Some(condition),
        );
        self.code
            .push(Statement::SubgroupBallot { result, predicate });
        result
    }

    fn gather_mode(&mut self, lane: Lane) -> GatherMode {
        let (Lane::At(operand) | Lane::Xor(operand) | Lane::Up(operand) | Lane::Down(operand)) =
            lane
        else {
            return GatherMode::BroadcastFirst;
        };
        let (operand, size) = (
            self.operand(operand, Width::Bits32),
            self.input(Input::SubgroupSize),
        );
        let last = self.with_word(size, Subtract, 1);
        let operand = self.code.binary(And, operand, last);
        let op = match lane {
            Lane::Up(_) => Subtract,
            Lane::Down(_) => Add,
            Lane::Xor(_) => ExclusiveOr,
            _ => return GatherMode::Shuffle(operand),
        };
        let own = self.lane();
        let other = self.code.binary(op, own, operand);
        let exists = self.code.binary(Less, other, size);
        GatherMode::Shuffle(self.code.select(exists, other, own))
    }

    fn gather(&mut self, argument: Value, width: Width, mode: GatherMode) -> Value {
        let ty = self.bits_type(width);
        let result = self
            .code
            .declare(Expression::SubgroupOperationResult { ty });
        self.code.push(Statement::SubgroupGather {
            mode,
            argument,
            result,
        });
        result
    }

    /// The device's own instruction.
    fn collective(&mut self, op: Binary, ty: Type, value: Value, span: Span) -> Value {
        let op = match op {
            Binary::Multiply => SubgroupOperation::Mul,
            Binary::Min => SubgroupOperation::Min,
            Binary::Max => SubgroupOperation::Max,
            Binary::And => SubgroupOperation::And,
            Binary::Or => SubgroupOperation::Or,
            Binary::Xor => SubgroupOperation::Xor,
            _ => SubgroupOperation::Add,
        };
        let collective_op = match span {
            Span::All => CollectiveOperation::Reduce,
            Span::Inclusive => CollectiveOperation::InclusiveScan,
            Span::Exclusive => CollectiveOperation::ExclusiveScan,
        };
        let (argument, result_type) = (
            self.typed(ty, value),
            self.add_type(TypeInner::Scalar(scalar(ty))),
        );
        let result = self
            .code
            .declare(Expression::SubgroupOperationResult { ty: result_type });
        self.code.push(Statement::SubgroupCollectiveOperation {
            op,
            collective_op,
            argument,
            result,
        });
        self.bits(ty, result)
    }

    /// Combines in the order that the IR prescribes. Each thread holds the lane of its partner, `d` active lanes
    /// before it, and doubles `d` by taking its partner's partner. A thread with no partner holds its own lane.
    fn scan(&mut self, op: Binary, ty: Type, value: Value, span: Span) -> Value {
        let (width, own, size) = (ty.width(), self.lane(), self.input(Input::SubgroupSize));
        let all = self.truth(true);
        let active = self.ballot(all);
        let previous = self.call("active_lane_before", &[active, own, own]);

        let total = self.variable("total", width);
        let [partner, distance] =
            ["partner", "distance"].map(|name| self.variable(name, Width::Bits32));
        for (variable, first) in [
            (total, value),
            (partner, previous),
            (distance, self.word(1)),
        ] {
            self.code.store(variable, first);
        }
        self.repeat(|this| {
            let [sum, lane, step] = [total, partner, distance].map(|it| this.code.load(it));
            let goes_on = this.code.binary(Less, step, size);
            let is_over = this.not(goes_on);
            this.break_if(is_over);
            let earlier = this.gather(sum, width, GatherMode::Shuffle(lane));
            let further = this.gather(lane, Width::Bits32, GatherMode::Shuffle(lane));
            let combined = this.binary(op, ty, earlier, sum);
            let [has_partner, has_further] =
                [own, further].map(|it| this.code.binary(NotEqual, lane, it));
            let sum = this.code.select(has_partner, combined, sum);
            let lane = this.code.select(has_further, further, own);
            for (variable, next) in [
                (total, sum),
                (partner, lane),
                (distance, this.with_word(step, Multiply, 2)),
            ] {
                this.code.store(variable, next);
            }
        });

        let inclusive = self.code.load(total);
        match span {
            Span::Inclusive => inclusive,
            Span::All => {
                let last = self.call("active_lane_before", &[active, size, own]);
                self.gather(inclusive, width, GatherMode::Shuffle(last))
            }
            Span::Exclusive => {
                let identity = u64::from(op == Binary::Multiply);
                let identity = if ty.is_float() {
                    ty.float_bits(identity as f64)
                } else {
                    identity
                };
                let identity = self.constant(width, identity);
                let before = self.gather(inclusive, width, GatherMode::Shuffle(previous));
                let has_previous = self.code.binary(NotEqual, previous, own);
                self.code.select(has_previous, before, identity)
            }
        }
    }
}
