//! Names, indexing, members and pointers.

use naga::{AddressSpace, Expression, Span, SwizzleComponent, TypeInner};

use super::{Builder, Form, Item, Operand, Reference, Stage, Value, type_names};
use crate::shader::wgsl::constant::{self, Constant};
use crate::shader::wgsl::refusal::{Checked, refuse};
use crate::shader::wgsl::syntax::tree::{self, Name, Path, Target, Term};
use crate::shader::wgsl::types::{self, Shape, Type};

pub(super) const COMPONENTS: [SwizzleComponent; 4] = SwizzleComponent::XYZW;

impl Builder<'_> {
    pub(super) fn value(&mut self, expression: &tree::Expression) -> Checked<Value> {
        let operand = self.operand(expression)?;
        self.load(operand, expression.span)
    }

    pub(super) fn values(&mut self, expressions: &[tree::Expression]) -> Checked<Vec<Value>> {
        expressions.iter().map(|it| self.value(it)).collect()
    }

    pub(super) fn value_as(&mut self, expression: &tree::Expression, ty: Type) -> Checked<Value> {
        let value = self.value(expression)?;
        self.expect(&value, ty, expression.span)
    }

    pub(super) fn concrete_value(&mut self, expression: &tree::Expression) -> Checked<Value> {
        let value = self.value(expression)?;
        self.concrete(value, expression.span)
    }

    pub(super) fn load(&mut self, operand: Operand, span: Span) -> Checked<Value> {
        match operand {
            Operand::Value(value) => Ok(value),
            Operand::Reference(Reference { pointer, ty, .. }) => {
                self.check_copyable(ty, span)?;
                Ok(self.compute(ty, Expression::Load { pointer }, span))
            }
            Operand::Swizzle(vector, pattern) => {
                let vector = self.load(Operand::Reference(vector), span)?;
                Ok(self.swizzle(&vector, &pattern, span))
            }
        }
    }

    /// Refuses to read or write a whole `ty` that cannot be.
    pub(super) fn check_copyable(&self, ty: Type, span: Span) -> Checked<()> {
        let why = match self.types[ty] {
            _ if self.types.facts(ty).is_constructible() => return Ok(()),
            TypeInner::Atomic(_) => "needs `atomicLoad(&…)` or `atomicStore(&…, …)`",
            _ if self.types.facts(ty).has_atomic => "has atomics, so it cannot be copied whole",
            _ => "has no fixed size, so it cannot be copied whole",
        };
        refuse(span, format!("`{}` {why}", self.types.name(ty)))
    }

    pub(super) fn operand(&mut self, expression: &tree::Expression) -> Checked<Operand> {
        let span = expression.span;
        let value = match &expression.kind {
            Term::Literal(scalar, constant) => {
                self.check_enabled(*scalar, span)?;
                Value::known(self.types.scalar(*scalar), constant.clone(), Stage::Const)
            }
            Term::Text(text) => {
                return refuse(
                    span,
                    format!("{text} is a string, which WGSL has no type for"),
                );
            }
            Term::Path(path) => return self.named(path),
            Term::Call(callee, arguments) => match self.call(callee, arguments, span, false)? {
                Some(value) => value,
                None => return refuse(span, format!("`{}` returns no value", callee.name)),
            },
            Term::Unary(operator, operand) => {
                let operand = self.value(operand)?;
                self.unary(*operator, operand, span)?
            }
            Term::Binary(operator, operands) => {
                self.binary_expression(*operator, operands, span)?
            }
            Term::AddressOf(operand) => self.address_of(operand)?,
            Term::Dereference(pointer) => {
                let pointer = self.value(pointer)?;
                return match self.pointee(&pointer) {
                    Some(reference) => Ok(Operand::Reference(reference)),
                    None => refuse(
                        span,
                        format!("`*` needs a pointer, not `{}`", self.types.name(pointer.ty)),
                    ),
                };
            }
            Term::Index(operands) => return self.index(&operands[0], &operands[1], span),
            Term::Member(base, name) => return self.member(base, *name, span),
        };
        Ok(Operand::Value(value))
    }

    fn named(&mut self, path: &Path) -> Checked<Operand> {
        let Path { name, span, .. } = *path;
        let operand = match (path.target, self.item(path)?) {
            (Target::Local(number), _) => self.frame.locals.get(number).cloned().flatten(),
            (_, Some(Item::Value(value))) => Some(Operand::Value(value)),
            (_, Some(Item::Variable(variable))) => {
                let naga::GlobalVariable { ty, space, .. } = self.module.global_variables[variable];
                let pointer = self.declare(Expression::GlobalVariable(variable), span);
                Some(match space {
                    AddressSpace::Handle => Operand::Value(Value::computed(ty, pointer)),
                    _ => Operand::Reference(Reference::whole(pointer, ty, space)),
                })
            }
            (_, Some(_)) => None,
            (_, None) if self.predeclared_type(path)?.is_some() => None,
            (_, None) => return type_names::undeclared(path),
        };
        match operand {
            Some(operand) if path.template.is_empty() => Ok(operand),
            Some(_) => refuse(
                span,
                format!("`{name}` takes no template list; put a comparison in brackets"),
            ),
            None => refuse(span, format!("`{name}` is not a value")),
        }
    }

    fn address_of(&mut self, operand: &tree::Expression) -> Checked<Value> {
        match self.operand(operand)? {
            Operand::Reference(it) if !it.is_component => {
                let (base, space) = (it.ty, it.space);
                let ty = self.types.simple(TypeInner::Pointer { base, space });
                Ok(Value::computed(ty, it.pointer))
            }
            Operand::Value(_) => refuse(operand.span, "`&` needs a `var`, or a part of one"),
            _ => refuse(
                operand.span,
                "a pointer cannot point to a vector's component",
            ),
        }
    }

    pub(super) fn pointee(&self, pointer: &Value) -> Option<Reference> {
        match (&self.types[pointer.ty], &pointer.form) {
            (&TypeInner::Pointer { base, space }, &Form::Computed(pointer)) => {
                Some(Reference::whole(pointer, base, space))
            }
            _ => None,
        }
    }

    /// What is to be indexed or to have a member taken, for which a pointer needs no `*`.
    fn composite(&mut self, expression: &tree::Expression) -> Checked<(Operand, Type)> {
        let mut operand = self.operand(expression)?;
        if let Operand::Value(value) = &operand
            && let Some(reference) = self.pointee(value)
        {
            operand = Operand::Reference(reference);
        }
        let ty = self.type_of(&operand);
        Ok((operand, ty))
    }

    pub(super) fn type_of(&mut self, operand: &Operand) -> Type {
        match operand {
            Operand::Value(Value { ty, .. }) | Operand::Reference(Reference { ty, .. }) => *ty,
            Operand::Swizzle(vector, pattern) => self.swizzled(vector.ty, pattern),
        }
    }

    /// Part `index` of `whole`, which must have one.
    pub(super) fn part(&mut self, whole: Operand, index: u32, span: Span) -> Operand {
        match whole {
            Operand::Value(Value { ty, form }) => {
                let ty = self.types.part(ty, index as usize);
                Operand::Value(match form {
                    Form::Known(Constant::Parts(parts), stage) => {
                        Value::known(ty, parts[index as usize].clone(), stage)
                    }
                    Form::Known(_, stage) => Value::known(ty, self.zero(ty), stage),
                    Form::Computed(base) => {
                        self.compute(ty, Expression::AccessIndex { base, index }, span)
                    }
                })
            }
            Operand::Reference(whole) => {
                let base = whole.pointer;
                self.inside(whole, index, Expression::AccessIndex { base, index }, span)
            }
            Operand::Swizzle(vector, pattern) => {
                self.part(Operand::Reference(vector), pattern[index as usize], span)
            }
        }
    }

    fn inside(&mut self, whole: Reference, index: u32, access: Expression, span: Span) -> Operand {
        Operand::Reference(Reference {
            pointer: self.emit(access, span),
            ty: self.types.part(whole.ty, index as usize),
            space: whole.space,
            is_component: matches!(self.types[whole.ty], TypeInner::Vector { .. }),
        })
    }

    fn index(
        &mut self,
        base: &tree::Expression,
        index: &tree::Expression,
        span: Span,
    ) -> Checked<Operand> {
        let (name, index_span) = (base.word(), index.span);
        let ((mut base, ty), index) = (self.composite(base)?, self.concrete_value(index)?);
        let Some((_, length)) = self.types.element(ty) else {
            return refuse(span, format!("`{}` cannot be indexed", self.types.name(ty)));
        };
        if !matches!(self.types.shape(index.ty), Some((Shape::Scalar, it)) if constant::is_integer(it))
        {
            let found = self.types.name(index.ty);
            return refuse(
                index_span,
                format!("an index must be an integer, not `{found}`"),
            );
        }
        if let Operand::Value(value) = &mut base
            && index.stage() > Stage::Const
        {
            *value = self.concrete(value.clone(), span)?;
            if let Form::Known(_, stage) = &mut value.form {
                *stage = Stage::Override;
            }
        }

        let literal = match index.form {
            Form::Known(ref constant, _) => Some(constant.int()),
            Form::Computed(code) => self.literals(code).first().map(Constant::int),
        };
        let end = length.map_or(i128::MAX, i128::from);
        let is_outside = literal.is_some_and(|it| !(0..end).contains(&it));
        // A constant that no array is long enough for is still valid, and is checked at run time.
        let within = literal.filter(|&it| !is_outside && it <= i32::MAX.into());
        let within = within.map(|it| it as u32);
        if let Form::Known(constant, stage) = &index.form
            && (is_outside || within.is_some())
        {
            if is_outside {
                let (found, ty) = (constant.int(), self.types.name(ty));
                self.constant_error(
                    *stage,
                    span,
                    &format!("index {found} is out of bounds for `{ty}`"),
                )?;
            }
            return Ok(self.part(base, within.unwrap_or(0), span));
        }

        if let Operand::Swizzle(..) = base {
            base = Operand::Value(self.load(base, span)?);
        }
        if let Operand::Value(value) = &mut base {
            let code = self.named_code(value, name, span);
            if let (Some(name), Some(_)) = (name, self.types.shape(ty)) {
                self.label(code, name);
            }
            value.form = Form::Computed(code);
        }
        let code = match (within, literal) {
            (Some(index), _) => return Ok(self.part(base, index, span)),
            (None, Some(_)) => self.hide(&index, span),
            (None, None) => self.code(&index, span),
        };
        self.frame.index_types.insert(code, index.ty);
        let access = |base| Expression::Access { base, index: code };
        Ok(match base {
            Operand::Value(whole) => {
                let (ty, base) = (self.types.part(whole.ty, 0), self.code(&whole, span));
                Operand::Value(self.compute(ty, access(base), span))
            }
            Operand::Reference(whole) | Operand::Swizzle(whole, _) => {
                self.inside(whole, 0, access(whole.pointer), span)
            }
        })
    }

    fn member(&mut self, base: &tree::Expression, name: Name, span: Span) -> Checked<Operand> {
        let (base, ty) = self.composite(base)?;
        let indices = match &self.types[ty] {
            TypeInner::Struct { members, .. } => {
                let found = members
                    .iter()
                    .position(|it| it.name.as_deref() == Some(name.text));
                found.map(|at| vec![at as u32])
            }
            &TypeInner::Vector { size, .. } if name.text.len() <= 4 => {
                ["xyzw", "rgba"].into_iter().find_map(|letters| {
                    let position = |letter| Some(letters[..size as usize].find(letter)? as u32);
                    name.text.chars().map(position).collect()
                })
            }
            _ => None,
        };
        let Some(pattern) = indices else {
            let message = format!("`{}` has no member `{}`", self.types.name(ty), name.text);
            return refuse(name.span, message);
        };
        Ok(match base {
            _ if pattern.len() == 1 => self.part(base, pattern[0], span),
            Operand::Value(vector) => Operand::Value(self.swizzle(&vector, &pattern, span)),
            Operand::Reference(vector) => Operand::Swizzle(vector, pattern),
            Operand::Swizzle(vector, first) => Operand::Swizzle(
                vector,
                pattern.iter().map(|&at| first[at as usize]).collect(),
            ),
        })
    }

    fn swizzled(&mut self, vector: Type, pattern: &[u32]) -> Type {
        match (self.types.shape(vector), types::vector_size(pattern.len())) {
            (Some((_, scalar)), Some(size)) => self.types.shaped(Shape::Vector(size), scalar),
            _ => vector,
        }
    }

    fn swizzle(&mut self, vector: &Value, pattern: &[u32], span: Span) -> Value {
        let ty = self.swizzled(vector.ty, pattern);
        match vector.form {
            Form::Known(ref constant, stage) => {
                let parts = pattern
                    .iter()
                    .map(|&at| constant.parts()[at as usize].clone());
                Value::known(ty, parts.collect(), stage)
            }
            Form::Computed(vector) => {
                let swizzle = Expression::Swizzle {
                    size: types::vector_size(pattern.len()).unwrap_or(naga::VectorSize::Quad),
                    vector,
                    pattern: [0, 1, 2, 3]
                        .map(|at| COMPONENTS[*pattern.get(at).unwrap_or(&0) as usize]),
                };
                self.compute(ty, swizzle, span)
            }
        }
    }
}

impl Reference {
    pub(super) fn whole(pointer: super::Code, ty: Type, space: AddressSpace) -> Self {
        Self {
            pointer,
            ty,
            space,
            is_component: false,
        }
    }
}
