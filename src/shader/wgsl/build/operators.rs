//! Unary and binary operators.

use naga::{BinaryOperator as B, Expression, Scalar, ScalarKind, Span, Statement, UnaryOperator};

use super::{Builder, Form, Stage, Value, latest};
use crate::shader::wgsl::constant::{self, Constant};
use crate::shader::wgsl::refusal::{Checked, refuse};
use crate::shader::wgsl::syntax::tree;
use crate::shader::wgsl::types::{self, Shape};

impl Builder<'_> {
    pub(super) fn unary(
        &mut self,
        op: UnaryOperator,
        operand: Value,
        span: Span,
    ) -> Checked<Value> {
        let (symbol, applies): (_, fn(Scalar) -> bool) = match op {
            UnaryOperator::Negate => ('-', |it| {
                !matches!(it.kind, ScalarKind::Uint | ScalarKind::Bool)
            }),
            UnaryOperator::LogicalNot => ('!', |it| it == Scalar::BOOL),
            UnaryOperator::BitwiseNot => ('~', constant::is_integer),
        };
        let ty = operand.ty;
        let scalar = match self.types.shape(ty) {
            Some((Shape::Scalar | Shape::Vector(_), scalar)) if applies(scalar) => scalar,
            _ => {
                return refuse(
                    span,
                    format!("`{symbol}` does not apply to `{}`", self.types.name(ty)),
                );
            }
        };
        match operand.form {
            Form::Known(value, stage) => {
                self.evaluated(ty, constant::unary(op, scalar, &value), stage, span)
            }
            Form::Computed(expr) => Ok(self.compute(ty, Expression::Unary { op, expr }, span)),
        }
    }

    pub(super) fn binary_expression(
        &mut self,
        op: B,
        [left, right]: &[tree::Expression; 2],
        span: Span,
    ) -> Checked<Value> {
        let left = self.value(left)?;
        if matches!(op, B::LogicalAnd | B::LogicalOr) && left.ty == self.types.scalar(Scalar::BOOL)
        {
            return self.short_circuit(op == B::LogicalOr, left, right, span);
        }
        let right = self.value(right)?;
        self.binary(op, left, right, span)
    }

    /// `right` is evaluated only if `left` is not `decisive`.
    fn short_circuit(
        &mut self,
        decisive: bool,
        left: Value,
        right: &tree::Expression,
        span: Span,
    ) -> Checked<Value> {
        let ty = left.ty;
        let condition = match left.form {
            Form::Computed(condition) => condition,
            Form::Known(ref known, _) => {
                let is_decided = known.is_true() == decisive;
                let was_skipped = self.frame.is_skipped;
                self.frame.is_skipped |= is_decided;
                let right = match is_decided {
                    true => self.unreachable(|this| this.value_as(right, ty))?,
                    false => self.value_as(right, ty)?,
                };
                self.frame.is_skipped = was_skipped;
                let result = if is_decided { &left } else { &right };
                return Ok(match (result.constant(), latest([&left, &right])) {
                    (Some(value), stage) if stage < Stage::Run => {
                        Value::known(ty, value.clone(), stage)
                    }
                    _ => Value::computed(ty, self.code(result, span)),
                });
            }
        };

        let pointer = self.local(None, ty, None, span);
        let assign = |this: &mut Self, value: Value| {
            let value = this.code(&value, span);
            this.push(Statement::Store { pointer, value }, span);
        };
        let decided = Value::known(ty, Constant::Bool(decisive), Stage::Const);
        let (accept, ()) =
            self.nested(|this| this.value_as(right, ty).map(|it| assign(this, it)))?;
        let (reject, ()) = self.nested(|this| {
            assign(this, decided);
            Ok(())
        })?;
        let (op, expr) = (UnaryOperator::LogicalNot, condition);
        let choice = Statement::If {
            condition: if decisive {
                self.emit(Expression::Unary { op, expr }, span)
            } else {
                condition
            },
            accept,
            reject,
        };
        self.push(choice, span);
        Ok(self.compute(ty, Expression::Load { pointer }, span))
    }

    pub(super) fn binary(
        &mut self,
        op: B,
        left: Value,
        right: Value,
        span: Span,
    ) -> Checked<Value> {
        let Some(overload) = self.overload(op, &left, &right) else {
            let [a, b] = [&left, &right].map(|it| self.types.name(it.ty));
            return refuse(
                span,
                format!("there is no operator `{a} {} {b}`", tree::symbol(op)),
            );
        };
        let Overload { scalar, shapes, .. } = overload;
        let mut left = self.cast(&left, scalar, span)?;
        let mut right = self.cast(&right, overload.right, span)?;
        let ty = self.types.shaped(overload.result.0, overload.result.1);

        let stage = latest([&left, &right]);
        if let Form::Known(value, stage) = &right.form
            && let Err(why) = constant::check_right_operand(op, scalar, value)
        {
            self.constant_error(*stage, span, &why)?;
        }
        if let (Some(a), Some(b)) = (left.constant(), right.constant()) {
            let is_product = op == B::Multiply
                && !shapes.contains(&Shape::Scalar)
                && shapes.iter().any(|it| matches!(it, Shape::Matrix(..)));
            let result = match is_product {
                true => constant::product(scalar, a, b),
                false => constant::binary(op, scalar, a, b),
            };
            if result.is_ok() || !self.defers(scalar) {
                return self.evaluated(ty, result, stage, span);
            }
        }

        match shapes {
            _ if op == B::Multiply => {}
            [Shape::Scalar, Shape::Vector(size)] => left = self.splat(&left, size, span),
            [Shape::Vector(size), Shape::Scalar] => right = self.splat(&right, size, span),
            _ => {}
        }
        let (left, mut code) = (self.code(&left, span), self.code(&right, span));
        if matches!(op, B::Divide | B::Modulo | B::ShiftLeft | B::ShiftRight) {
            let literals = self.literals(code).into_iter().collect();
            if constant::check_right_operand(op, scalar, &literals).is_err() {
                code = self.hide(&right, span);
            }
        }
        let binary = |op| Expression::Binary {
            op,
            left,
            right: code,
        };
        if op == B::NotEqual && constant::is_float(scalar) {
            // naga's SPIR-V would ask for an ordered comparison, which is false for a NaN.
            let equal = self.compute(ty, binary(B::Equal), span);
            return self.unary(UnaryOperator::LogicalNot, equal, span);
        }
        Ok(self.compute(ty, binary(op), span))
    }

    fn overload(&self, op: B, left: &Value, right: &Value) -> Option<Overload> {
        let ((a, left_scalar), (b, right_scalar)) =
            (self.types.shape(left.ty)?, self.types.shape(right.ty)?);
        let same = (a == b && !matches!(a, Shape::Matrix(..))).then_some(a);
        if let B::ShiftLeft | B::ShiftRight = op {
            let applies =
                constant::is_integer(left_scalar) && types::converts(right_scalar, Scalar::U32);
            let scalar = match right.stage() {
                Stage::Const => left_scalar,
                _ => types::concrete(left_scalar),
            };
            return Some(Overload {
                shapes: [a, b],
                scalar,
                right: Scalar::U32,
                result: (same.filter(|_| applies)?, scalar),
            });
        }

        let scalar = self.common_leaf([left, right])?;
        let (is_bool, is_float) = (scalar == Scalar::BOOL, constant::is_float(scalar));
        let result = match op {
            B::Equal | B::NotEqual => (same?, Scalar::BOOL),
            B::Less | B::LessEqual | B::Greater | B::GreaterEqual => {
                (same.filter(|_| !is_bool)?, Scalar::BOOL)
            }
            B::And | B::InclusiveOr => (same.filter(|_| !is_float)?, scalar),
            B::ExclusiveOr => (same.filter(|_| !is_float && !is_bool)?, scalar),
            B::LogicalAnd | B::LogicalOr => {
                (same.filter(|&it| is_bool && it == Shape::Scalar)?, scalar)
            }
            _ => (arithmetic_shape(op, a, b).filter(|_| !is_bool)?, scalar),
        };
        Some(Overload {
            shapes: [a, b],
            scalar,
            right: scalar,
            result,
        })
    }
}

struct Overload {
    shapes: [Shape; 2],
    /// Of the left operand.
    scalar: Scalar,
    right: Scalar,
    result: (Shape, Scalar),
}

fn arithmetic_shape(op: B, left: Shape, right: Shape) -> Option<Shape> {
    use Shape::{Matrix, Scalar, Vector};
    match (op, left, right) {
        (_, Scalar, it @ (Scalar | Vector(_))) | (_, it @ Vector(_), Scalar) => Some(it),
        (_, Vector(_), Vector(_)) | (B::Add | B::Subtract, ..) => (left == right).then_some(left),
        (B::Multiply, Scalar, it) | (B::Multiply, it, Scalar) => Some(it),
        (B::Multiply, Matrix(columns, rows), Vector(size)) => {
            (columns == size).then_some(Vector(rows))
        }
        (B::Multiply, Vector(size), Matrix(columns, rows)) => {
            (rows == size).then_some(Vector(columns))
        }
        (B::Multiply, Matrix(inner, rows), Matrix(columns, other)) => {
            (inner == other).then_some(Matrix(columns, rows))
        }
        _ => None,
    }
}
