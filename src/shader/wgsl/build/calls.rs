//! Finds what a call refers to.

use naga::{ArraySize, Expression, Scalar, Span, TypeInner};

use super::numeric::{self, Class};
use super::{Builder, Item, Value, synchronisation, type_names};
use crate::shader::wgsl::refusal::{Checked, refuse};
use crate::shader::wgsl::syntax::tree::{self, Path, Target};

impl Builder<'_> {
    /// A call that `is_statement` drops its result, which most built-in functions do not allow.
    pub(super) fn call(
        &mut self,
        callee: &Path,
        arguments: &[tree::Expression],
        span: Span,
        is_statement: bool,
    ) -> Checked<Option<Value>> {
        let name = callee.name;
        let (result, must_use) = match (callee.target, self.item(callee)?) {
            (_, Some(Item::Function(signature))) if callee.template.is_empty() => (
                self.call_function(&signature, arguments, span)?,
                signature.must_use,
            ),
            (_, Some(Item::Type(_))) => {
                let (ty, arguments) = (self.ty(callee)?, self.values(arguments)?);
                (Some(self.construct(ty, &arguments, span)?), true)
            }
            (Target::Global(_), None) => (
                self.predeclared(callee, arguments, span)?,
                !name.contains("atomic"),
            ),
            (_, Some(Item::Nothing)) => {
                return refuse(span, format!("the entry point `{name}` cannot be called"));
            }
            _ => return refuse(callee.span, format!("`{name}` is not a function")),
        };
        if is_statement && must_use && result.is_some() {
            return refuse(
                span,
                format!("the result of `{name}` must be used; `_ = …` drops it"),
            );
        }
        Ok(result)
    }

    fn predeclared(
        &mut self,
        callee: &Path,
        arguments: &[tree::Expression],
        span: Span,
    ) -> Checked<Option<Value>> {
        let name = callee.name;
        if let ("bitcast", [ty]) = (name, &callee.template[..]) {
            let (ty, arguments) = (self.type_argument(ty)?, self.values(arguments)?);
            return self.bitcast(ty, &arguments, span).map(Some);
        }
        let shape = type_names::shape(name)
            .filter(|it| it.1.is_empty())
            .map(|it| it.0);
        if callee.template.is_empty() && (shape.is_some() || name == "array") {
            let arguments = self.values(arguments)?;
            return self.infer(name, shape, &arguments, span).map(Some);
        }
        if let Some(ty) = self.predeclared_type(callee)? {
            let arguments = self.values(arguments)?;
            return self.construct(ty, &arguments, span).map(Some);
        }
        if name == "bitcast" {
            return refuse(span, "`bitcast` needs one type, as in `bitcast<u32>(x)`");
        }
        if !callee.template.is_empty() {
            type_names::refuse_unsupported(name, span)?;
            return refuse(callee.span, format!("`{name}` takes no template list"));
        }
        match name {
            "printf" => return self.printf(arguments, span).map(|()| None),
            "assert" => return self.assert(arguments, span).map(|()| None),
            _ => {}
        }
        if super::textures::is_texture_function(name) {
            return self.texture_function(name, arguments, span);
        }
        if let Some(operation) = synchronisation::operation(name) {
            let arguments = self.values(arguments)?;
            return self.synchronise(name, operation, &arguments, span);
        }

        let stem = name.trim_end_matches("Coarse").trim_end_matches("Fine");
        let is_derivative = matches!(stem, "dpdx" | "dpdy" | "fwidth");
        if !numeric::is_numeric(name) && name != "arrayLength" && !is_derivative {
            return type_names::undeclared(callee);
        }
        let arguments = self.values(arguments)?;
        let result = match (name, &arguments[..]) {
            ("arrayLength", [array]) => self.array_length(array, span),
            (_, [value]) if is_derivative => {
                self.check_fragment_only(name, span)?;
                let scalar = self.leaf(value).and_then(|it| Class::Float.admit(it));
                scalar
                    .map(|_| self.concrete(value.clone(), span))
                    .transpose()?
                    .map(|value| {
                        // The function is thrown away, so only the type matters.
                        Value::computed(value.ty, self.code(&value, span))
                    })
            }
            _ => self.numeric(name, &arguments, span)?,
        };
        result.map_or_else(
            || self.no_overload(name, &arguments, span),
            |it| Ok(Some(it)),
        )
    }

    pub(super) fn no_overload<T>(&self, name: &str, arguments: &[Value], span: Span) -> Checked<T> {
        let found = self.type_list(arguments);
        refuse(
            span,
            format!("there is no `{name}({found})`: the arguments have the wrong types or number"),
        )
    }

    pub(super) fn check_fragment_only(&self, name: &str, span: Span) -> Checked<()> {
        let advice = match name {
            "textureSample" | "textureSampleBias" => "; use `textureSampleLevel`",
            "textureSampleCompare" => "; use `textureSampleCompareLevel`",
            _ => "",
        };
        match self.is_needed {
            true => refuse(
                span,
                format!("`{name}` is only for fragment shaders{advice}"),
            ),
            false => Ok(()),
        }
    }

    fn array_length(&mut self, pointer: &Value, span: Span) -> Option<Value> {
        let array = self.pointee(pointer)?;
        let TypeInner::Array {
            size: ArraySize::Dynamic,
            ..
        } = self.types[array.ty]
        else {
            return None;
        };
        let ty = self.types.scalar(Scalar::U32);
        Some(self.compute(ty, Expression::ArrayLength(array.pointer), span))
    }
}
