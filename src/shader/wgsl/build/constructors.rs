//! Value constructors and `bitcast`.

use std::num::NonZeroU32;

use naga::{ArraySize, Expression, Scalar, ScalarKind, Span, TypeInner};

use super::{Builder, Stage, Value, latest};
use crate::shader::limits::MAX_VALUE_BYTES;
use crate::shader::wgsl::constant::{self, Constant};
use crate::shader::wgsl::refusal::{Checked, check_limit, refuse};
use crate::shader::wgsl::types::{self, Shape, Type};

impl Builder<'_> {
    /// `vec3(…)` and the like, or `array(…)` if there is no `shape`, whose arguments decide the type.
    pub(super) fn infer(
        &mut self,
        name: &str,
        shape: Option<Shape>,
        arguments: &[Value],
        span: Span,
    ) -> Checked<Value> {
        let ty = match (shape, self.common_leaf(arguments), arguments.first()) {
            (Some(shape @ Shape::Vector(_)), _, None) => {
                Some(self.types.shaped(shape, Scalar::ABSTRACT_INT))
            }
            (Some(shape @ Shape::Vector(_)), Some(leaf), _) => Some(self.types.shaped(shape, leaf)),
            (Some(shape), leaf, _) => {
                let leaf = types::common([leaf, Some(Scalar::ABSTRACT_FLOAT)]);
                leaf.map(|leaf| self.types.shaped(shape, leaf))
            }
            (None, leaf, Some(first)) if self.types.facts(first.ty).is_constructible() => {
                let element = match leaf {
                    Some(leaf) => self.types.with_leaf(first.ty, leaf, span)?,
                    None => first.ty,
                };
                let count = NonZeroU32::new(arguments.len() as u32).unwrap_or(NonZeroU32::MIN);
                Some(
                    self.types
                        .array(element, ArraySize::Constant(count), span)?,
                )
            }
            (None, ..) => None,
        };
        match ty {
            Some(ty) => self.construct(ty, arguments, span),
            None => self.no_overload(name, arguments, span),
        }
    }

    pub(super) fn construct(
        &mut self,
        ty: Type,
        arguments: &[Value],
        span: Span,
    ) -> Checked<Value> {
        if !self.types.facts(ty).is_constructible() {
            return refuse(
                span,
                format!("`{}` has no constructor", self.types.name(ty)),
            );
        }
        if arguments.is_empty() {
            return Ok(Value::known(ty, self.zero(ty), Stage::Const));
        }
        let size = self.types.facts(ty).size;
        check_limit(
            span,
            "the size of one value in bytes",
            size,
            MAX_VALUE_BYTES,
        )?;
        let value = match (self.types.shape(ty), arguments) {
            (Some((shape, scalar)), [only])
                if self.types.shape(only.ty).is_some_and(|it| it.0 == shape) =>
            {
                Some(self.cast(only, scalar, span)?)
            }
            (Some((Shape::Scalar, _)), _) => None,
            (Some((Shape::Vector(size), _)), [only]) => {
                let component = self.types.part(ty, 0);
                self.try_as(only, component, span)?
                    .map(|it| self.splat(&it, size, span))
            }
            (Some((Shape::Vector(size), scalar)), _) => {
                self.vector(ty, size as usize, scalar, arguments, span)?
            }
            (Some((Shape::Matrix(columns, rows), scalar)), _)
                if arguments.len() == columns as usize * rows as usize =>
            {
                let column = self.types.part(ty, 0);
                let columns = arguments.chunks(rows as usize);
                let columns =
                    columns.map(|it| self.vector(column, rows as usize, scalar, it, span));
                let columns = columns.collect::<Checked<Option<Vec<_>>>>()?;
                columns.map(|it| self.join(ty, &it, span))
            }
            _ => self.aggregate(ty, arguments, span)?,
        };
        match value {
            Some(value) => Ok(value),
            None => self.no_overload(&self.types.name(ty), arguments, span),
        }
    }

    fn vector(
        &mut self,
        ty: Type,
        size: usize,
        scalar: Scalar,
        arguments: &[Value],
        span: Span,
    ) -> Checked<Option<Value>> {
        let (mut wanted, mut count) = (Vec::new(), 0);
        for argument in arguments {
            let (shape, components) = match self.types.shape(argument.ty) {
                Some((shape @ Shape::Vector(size), _)) => (shape, size as usize),
                _ => (Shape::Scalar, 1),
            };
            wanted.push(self.types.shaped(shape, scalar));
            count += components;
        }
        let Some(parts) = self
            .try_all_as(arguments, &wanted, span)?
            .filter(|_| count == size)
        else {
            return Ok(None);
        };
        Ok(Some(match latest(&parts) {
            Stage::Run => self.compose(ty, &parts, span),
            stage => {
                let components = parts
                    .iter()
                    .filter_map(Value::constant)
                    .flat_map(Constant::parts);
                Value::known(ty, components.cloned().collect(), stage)
            }
        }))
    }

    /// A matrix of columns, an array or a struct.
    fn aggregate(&mut self, ty: Type, arguments: &[Value], span: Span) -> Checked<Option<Value>> {
        let count = match &self.types[ty] {
            TypeInner::Struct { members, .. } => members.len(),
            _ => self.types.element(ty).and_then(|it| it.1).unwrap_or(0) as usize,
        };
        if arguments.len() != count {
            let (name, found) = (self.types.name(ty), arguments.len());
            return refuse(
                span,
                format!("`{name}` is made of {count} values, not {found}"),
            );
        }
        let wanted: Vec<_> = (0..count).map(|at| self.types.part(ty, at)).collect();
        let parts = self.try_all_as(arguments, &wanted, span)?;
        Ok(parts.map(|it| self.join(ty, &it, span)))
    }

    pub(super) fn join(&mut self, ty: Type, parts: &[Value], span: Span) -> Value {
        match latest(parts) {
            Stage::Run => self.compose(ty, parts, span),
            stage => Value::known(
                ty,
                parts.iter().filter_map(Value::constant).cloned().collect(),
                stage,
            ),
        }
    }

    pub(super) fn bitcast(&mut self, ty: Type, arguments: &[Value], span: Span) -> Checked<Value> {
        let numeric = |this: &Self, ty| {
            let shape = this.types.shape(ty);
            shape.filter(|it| !matches!(it.0, Shape::Matrix(..)) && it.1 != Scalar::BOOL)
        };
        let refusal = |this: &Self| {
            this.no_overload(
                &format!("bitcast<{}>", this.types.name(ty)),
                arguments,
                span,
            )
        };
        let ([value], Some((shape, to))) = (arguments, numeric(self, ty)) else {
            return refusal(self);
        };
        let Some((from_shape, from)) = numeric(self, value.ty) else {
            return refusal(self);
        };
        let from = match from.kind {
            ScalarKind::AbstractInt if shape == from_shape && to != Scalar::F32 => to,
            ScalarKind::AbstractFloat if shape == from_shape && constant::is_float(to) => to,
            _ => types::concrete(from),
        };
        let value = self.cast(value, from, span)?;
        let is_regrouped = [(from, to), (to, from)]
            .iter()
            .any(|it| it.0 == Scalar::F16 && it.1.width == 4);
        let sizes = [ty, value.ty].map(|it| self.types.facts(it).size);
        if sizes[0] != sizes[1] || (shape != from_shape && !is_regrouped) {
            return refusal(self);
        }
        if let Some(known) = value.constant() {
            // This is how kernels spell an infinity or a NaN, though no constant may be one.
            let result = constant::bitcast(known, from, to);
            if result.is_ok() || self.frame.needs_constant {
                return self.evaluated(ty, result, value.stage(), span);
            }
        }
        let expr = self.code(&value, span);
        Ok(self.compute(ty, Expression::Bitcast { expr, ty }, span))
    }
}
