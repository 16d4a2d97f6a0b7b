//! Conversions of values, and what becomes of an error in a constant expression.

use naga::{Expression, Scalar, Span, VectorSize};

use super::{Builder, Form, Stage, Value};
use crate::shader::wgsl::constant::{self, Constant, Evaluated};
use crate::shader::wgsl::refusal::{Checked, refuse};
use crate::shader::wgsl::syntax::tree;
use crate::shader::wgsl::types::{self, Shape, Type};

impl Builder<'_> {
    pub(super) fn leaf(&self, value: &Value) -> Option<Scalar> {
        self.types.facts(value.ty).leaf
    }

    /// The scalar that all of `values` convert to.
    pub(super) fn common_leaf<'v>(
        &self,
        values: impl IntoIterator<Item = &'v Value>,
    ) -> Option<Scalar> {
        types::common(values.into_iter().map(|it| self.leaf(it)))
    }

    /// For a message: "f32, vec2<u32>".
    pub(super) fn type_list(&self, values: &[Value]) -> String {
        let names: Vec<_> = values
            .iter()
            .take(17)
            .map(|it| self.types.name(it.ty))
            .collect();
        names.join(", ")
    }

    pub(super) fn zero(&mut self, ty: Type) -> Constant {
        match self.types.shape(ty) {
            None => Constant::Zeros,
            Some((Shape::Scalar, scalar)) => Constant::zero(scalar),
            Some((Shape::Vector(count) | Shape::Matrix(count, _), _)) => {
                let part = self.types.part(ty, 0);
                std::iter::repeat_n(self.zero(part), count as usize).collect()
            }
        }
    }

    pub(super) fn word(&mut self, value: u32) -> Value {
        let ty = self.types.scalar(Scalar::U32);
        Value::known(ty, Constant::Int(value.into()), Stage::Const)
    }

    /// Refuses an error in the values that are known at `stage`, unless they are never to be computed.
    pub(super) fn constant_error(&self, stage: Stage, span: Span, why: &str) -> Checked<()> {
        match stage {
            _ if self.frame.is_skipped => Ok(()),
            Stage::Const => refuse(span, why),
            Stage::Override if self.is_needed && self.unset_override.is_none() => {
                refuse(span, format!("with these overrides, {why}"))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn evaluated(
        &mut self,
        ty: Type,
        result: Evaluated,
        stage: Stage,
        span: Span,
    ) -> Checked<Value> {
        let constant = match result {
            Ok(constant) => constant,
            Err(why) => self
                .constant_error(stage, span, &why)
                .map(|()| self.zero(ty))?,
        };
        Ok(Value::known(ty, constant, stage))
    }

    /// Whether an operation on constants of the type `scalar` that overflows is left to run time instead.
    /// The specification has no rule for the types that it lacks.
    pub(super) fn defers(&self, scalar: Scalar) -> bool {
        let is_extra = matches!(
            scalar,
            Scalar::I16 | Scalar::U16 | Scalar::I64 | Scalar::U64 | Scalar::F64
        );
        is_extra && !self.frame.needs_constant
    }

    /// `value` with its scalars converted to `to`, as a constructor would.
    pub(super) fn cast(&mut self, value: &Value, to: Scalar, span: Span) -> Checked<Value> {
        let Some(from) = self.leaf(value).filter(|&from| from != to) else {
            return Ok(value.clone());
        };
        let ty = self.types.with_leaf(value.ty, to, span)?;
        if let Form::Known(constant, stage) = &value.form {
            let result = self.constants.convert(constant, from, to);
            if result.is_ok() || !self.defers(from) {
                return self.evaluated(ty, result, *stage, span);
            }
        }
        let expr = self.code(value, span);
        Ok(self.compute(ty, Expression::As { expr, target: to }, span))
    }

    pub(super) fn concrete(&mut self, value: Value, span: Span) -> Checked<Value> {
        match self.leaf(&value) {
            Some(leaf) if leaf.is_abstract() => self.cast(&value, types::concrete(leaf), span),
            _ => Ok(value),
        }
    }

    /// `value` as a `ty`, if it is one or converts to one automatically.
    pub(super) fn try_as(&mut self, value: &Value, ty: Type, span: Span) -> Checked<Option<Value>> {
        if value.ty == ty {
            return Ok(Some(value.clone()));
        }
        match (self.leaf(value), self.types.facts(ty).leaf) {
            (Some(from), Some(to))
                if types::converts(from, to) && self.types.with_leaf(value.ty, to, span)? == ty =>
            {
                self.cast(value, to, span).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// All of `values` as `types`, if they are as many and each converts automatically.
    pub(super) fn try_all_as(
        &mut self,
        values: &[Value],
        types: &[Type],
        span: Span,
    ) -> Checked<Option<Vec<Value>>> {
        if values.len() != types.len() {
            return Ok(None);
        }
        let pairs = values.iter().zip(types);
        pairs
            .map(|(value, &ty)| self.try_as(value, ty, span))
            .collect()
    }

    pub(super) fn expect(&mut self, value: &Value, ty: Type, span: Span) -> Checked<Value> {
        if let Some(value) = self.try_as(value, ty, span)? {
            return Ok(value);
        }
        let (expected, found) = (self.types.name(ty), self.types.name(value.ty));
        let shapes = [ty, value.ty].map(|it| self.types.shape(it).map(|it| it.0));
        let advice = match shapes[0].is_some() && shapes[0] == shapes[1] {
            true => format!("; convert it with `{expected}(…)`"),
            false => String::new(),
        };
        refuse(
            span,
            format!("expected `{expected}`, found `{found}`{advice}"),
        )
    }

    pub(super) fn splat(&mut self, value: &Value, size: VectorSize, span: Span) -> Value {
        let scalar = self.leaf(value).unwrap_or(Scalar::BOOL);
        let ty = self.types.shaped(Shape::Vector(size), scalar);
        match value.form {
            Form::Known(ref part, stage) => {
                let parts = std::iter::repeat_n(part.clone(), size as usize);
                Value::known(ty, parts.collect(), stage)
            }
            Form::Computed(value) => self.compute(ty, Expression::Splat { size, value }, span),
        }
    }

    /// The value of `expression`, which is `what` and so must be known by `stage`.
    pub(super) fn known(
        &mut self,
        expression: &tree::Expression,
        stage: Stage,
        what: &str,
    ) -> Checked<Value> {
        let needed = std::mem::replace(&mut self.frame.needs_constant, true);
        let value = self.value(expression)?;
        self.frame.needs_constant = needed;
        let problem = match (value.stage(), stage) {
            (found, _) if found <= stage => return Ok(value),
            (Stage::Override, _) => "a constant expression, which an override is not",
            (_, Stage::Const) => "a constant expression",
            _ => "a constant or override expression",
        };
        refuse(expression.span, format!("{what} must be {problem}"))
    }

    /// As [`known`](Self::known), for an integer from `least` to `u32::MAX`.
    pub(super) fn count(
        &mut self,
        expression: &tree::Expression,
        least: u32,
        stage: Stage,
        what: &str,
    ) -> Checked<u32> {
        let value = self.known(expression, stage, what)?;
        let (Some((Shape::Scalar, scalar)), Some(constant)) =
            (self.types.shape(value.ty), value.constant())
        else {
            return refuse(expression.span, format!("{what} must be an integer"));
        };
        if !constant::is_integer(scalar) {
            return refuse(expression.span, format!("{what} must be an integer"));
        }
        let why = match (constant.int(), u32::try_from(constant.int())) {
            (_, Ok(count)) if count >= least => return Ok(count),
            (count, _) if count < least.into() => {
                format!("{what} is {count}, and must be at least {least}")
            }
            (count, _) => format!("{what} is {count}, which does not fit in `u32`"),
        };
        self.constant_error(value.stage(), expression.span, &why)
            .map(|()| least)
    }
}
