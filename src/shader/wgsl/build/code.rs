//! Appends expressions and statements to the function that is being built, and spells out constants.

use naga::{Arena, Block, Expression, Handle, LocalVariable, Range, Scalar, Span, Statement};
use rustc_hash::FxHashMap;

use super::{Builder, Code, Form, Value};
use crate::shader::wgsl::constant::{self, Constant, Evaluated};
use crate::shader::wgsl::refusal::Checked;
use crate::shader::wgsl::types::{Shape, Type};

/// What has been made of each composite constant, by the address of its parts. Parts are shared, so without
/// this a short kernel could take exponential time. Each entry keeps its key's address in use.
#[derive(Default)]
pub(super) struct Constants {
    converted: FxHashMap<(*const Constant, Scalar), (Constant, Constant)>,
    spelt: FxHashMap<(*const Constant, Type), (Constant, Code)>,
    named: FxHashMap<Code, Handle<naga::Constant>>,
}

impl Constants {
    /// `value` with each scalar of the type `from` converted. `frexp`'s result has others too.
    pub fn convert(&mut self, value: &Constant, from: Scalar, to: Scalar) -> Evaluated {
        let parts = match value {
            Constant::Parts(parts) => parts,
            Constant::Int(_) if constant::is_float(from) => return Ok(value.clone()),
            Constant::Zeros => return Ok(Constant::Zeros),
            _ => return constant::convert(value, from, to),
        };
        let key = (parts.as_ptr(), to);
        if let Some((_, converted)) = self.converted.get(&key).filter(|_| from.is_abstract()) {
            return Ok(converted.clone());
        }
        let converted = parts.iter().map(|it| self.convert(it, from, to));
        let converted: Constant = converted.collect::<Evaluated>()?;
        if from.is_abstract() {
            (self.converted).insert(key, (value.clone(), converted.clone()));
        }
        Ok(converted)
    }
}

impl Builder<'_> {
    fn expressions(&mut self) -> &mut Arena<Expression> {
        &mut self.frame.function.expressions
    }

    /// Adds an expression that a statement defines, or that needs no evaluation.
    pub(super) fn declare(&mut self, expression: Expression, span: Span) -> Code {
        self.expressions().append(expression, span)
    }

    /// Evaluates `expression` at the end of the current block.
    pub(super) fn emit(&mut self, expression: Expression, span: Span) -> Code {
        let code = self.declare(expression, span);
        if let Some(Statement::Emit(range)) = self.frame.function.body.last_mut()
            && let Some((first, last)) = range.first_and_last()
            && last.index() + 1 == code.index()
        {
            *range = Range::new_from_bounds(first, code);
        } else {
            self.push(Statement::Emit(Range::new_from_bounds(code, code)), span);
        }
        code
    }

    pub(super) fn compute(&mut self, ty: Type, expression: Expression, span: Span) -> Value {
        Value::computed(ty, self.emit(expression, span))
    }

    pub(super) fn push(&mut self, statement: Statement, span: Span) {
        self.frame.function.body.push(statement, span);
    }

    /// Adds the statement that `make` gives for `result`, which is of the type `ty`.
    pub(super) fn define(
        &mut self,
        (result, ty): (Expression, Type),
        span: Span,
        make: impl FnOnce(Code) -> Statement,
    ) -> Value {
        let result = self.declare(result, span);
        self.push(make(result), span);
        Value::computed(ty, result)
    }

    /// Tells naga of `ty`, if it is a struct that a built-in function returns. Compaction keeps all that it
    /// is told of, so this waits until one is computed at run time.
    pub(super) fn register_result(&mut self, ty: Type) {
        if let Some(kind) = self.types.result_kind(ty).filter(|_| self.is_needed) {
            (self.module.special_types.predeclared_types).insert(kind.clone(), ty);
        }
    }

    /// What `build` adds, as a block of its own.
    pub(super) fn nested<T>(
        &mut self,
        build: impl FnOnce(&mut Self) -> Checked<T>,
    ) -> Checked<(Block, T)> {
        let enclosing = std::mem::take(&mut self.frame.function.body);
        let built = build(self)?;
        Ok((
            std::mem::replace(&mut self.frame.function.body, enclosing),
            built,
        ))
    }

    /// Checks code that can never run, and leaves it out.
    pub(super) fn unreachable<T>(
        &mut self,
        build: impl FnOnce(&mut Self) -> Checked<T>,
    ) -> Checked<T> {
        let names = self.frame.function.named_expressions.len();
        let (_, built) = self.nested(build)?;
        self.frame.function.named_expressions.truncate(names);
        Ok(built)
    }

    /// Gives `code` a name for reports, which also keeps it if nothing uses it.
    pub(super) fn label(&mut self, code: Code, name: &str) {
        let names = &mut self.frame.function.named_expressions;
        names.entry(code).or_insert_with(|| name.to_owned());
    }

    /// A pointer to a new local variable.
    pub(super) fn local(
        &mut self,
        name: Option<&str>,
        ty: Type,
        init: Option<Code>,
        span: Span,
    ) -> Code {
        let name = name.map(str::to_owned);
        let variables = &mut self.frame.function.local_variables;
        let variable = variables.append(LocalVariable { name, ty, init }, span);
        self.declare(Expression::LocalVariable(variable), span)
    }

    /// The literals among the components of `code`. A `let` can be one without being a constant.
    pub(super) fn literals(&self, code: Code) -> Vec<Constant> {
        use naga::Literal as L;
        match self.frame.function.expressions[code] {
            Expression::Literal(literal) => vec![match literal {
                L::I16(it) => Constant::Int(it.into()),
                L::U16(it) => Constant::Int(it.into()),
                L::I32(it) => Constant::Int(it.into()),
                L::U32(it) => Constant::Int(it.into()),
                L::I64(it) => Constant::Int(it.into()),
                L::U64(it) => Constant::Int(it.into()),
                _ => return Vec::new(),
            }],
            Expression::Splat { value, .. } => self.literals(value),
            Expression::Compose { ref components, .. } => components
                .iter()
                .flat_map(|&it| self.literals(it))
                .collect(),
            _ => Vec::new(),
        }
    }

    /// Passes `value` through a variable. naga's validator would hold a literal to the rules for constants.
    pub(super) fn hide(&mut self, value: &Value, span: Span) -> Code {
        let (pointer, value) = (
            self.local(None, value.ty, None, span),
            self.code(value, span),
        );
        self.push(Statement::Store { pointer, value }, span);
        self.emit(Expression::Load { pointer }, span)
    }

    /// `value`, which must be concrete, as an expression.
    pub(super) fn code(&mut self, value: &Value, span: Span) -> Code {
        self.named_code(value, None, span)
    }

    /// As [`code`](Self::code). A constant array or struct is declared once, as `name`.
    pub(super) fn named_code(&mut self, value: &Value, name: Option<&str>, span: Span) -> Code {
        let (ty, constant) = match &value.form {
            Form::Computed(code) => return *code,
            Form::Known(constant, _) => (value.ty, constant),
        };
        let expression = match (constant, self.types.shape(ty)) {
            (Constant::Zeros, _) => Expression::ZeroValue(ty),
            (_, Some((Shape::Scalar, scalar))) => Expression::Literal(constant.literal(scalar)),
            (_, Some(_)) => {
                let part = self.types.part(ty, 0);
                let parts = constant.parts().iter();
                let parts =
                    parts.map(|it| self.code(&Value::known(part, it.clone(), value.stage()), span));
                let components = parts.collect();
                return self.emit(Expression::Compose { ty, components }, span);
            }
            (_, None) => {
                let init = self.global_code(ty, constant, span);
                let declared = self.constants.named.entry(init).or_insert_with(|| {
                    let name = Some(name.map_or_else(|| self.types.name(ty), str::to_owned));
                    (self.module.constants).append(naga::Constant { name, ty, init }, span)
                });
                Expression::Constant(*declared)
            }
        };
        self.declare(expression, span)
    }

    /// `constant` as an expression of the module.
    pub(super) fn global_code(&mut self, ty: Type, constant: &Constant, span: Span) -> Code {
        let expression = match (constant, self.types.shape(ty)) {
            (Constant::Parts(parts), _) => {
                let key = (parts.as_ptr(), ty);
                if let Some((_, code)) = self.constants.spelt.get(&key) {
                    return *code;
                }
                let components = parts.iter().enumerate().map(|(at, part)| {
                    let ty = self.types.part(ty, at);
                    self.global_code(ty, part, span)
                });
                let components = components.collect();
                let code = (self.module.global_expressions)
                    .append(Expression::Compose { ty, components }, span);
                self.constants.spelt.insert(key, (constant.clone(), code));
                return code;
            }
            (_, Some((_, scalar))) => Expression::Literal(constant.literal(scalar)),
            (_, None) => Expression::ZeroValue(ty),
        };
        self.module.global_expressions.append(expression, span)
    }

    pub(super) fn codes(&mut self, values: &[Value], span: Span) -> Vec<Code> {
        values.iter().map(|it| self.code(it, span)).collect()
    }

    /// A vector's parts are spliced in where they are spelt out, since naga's SPIR-V writer flattens only
    /// two levels of constant ones.
    pub(super) fn compose(&mut self, ty: Type, parts: &[Value], span: Span) -> Value {
        let mut components = self.codes(parts, span);
        if let Some((Shape::Vector(_), _)) = self.types.shape(ty) {
            let spliced = |&part: &Code| match self.frame.function.expressions[part] {
                Expression::Compose { ref components, .. } => components.clone(),
                Expression::Splat { size, value } => vec![value; size as usize],
                _ => vec![part],
            };
            components = components.iter().flat_map(spliced).collect();
        }
        self.compute(ty, Expression::Compose { ty, components }, span)
    }
}
