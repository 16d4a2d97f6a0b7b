//! The declarations of a file, except functions and overrides.

use naga::{AddressSpace, GlobalVariable, MemoryDecorations, ResourceBinding, Scalar, TypeInner};
use rustc_hash::FxHashSet;

use super::{Builder, Item, Stage, Value, type_names};
use crate::shader::wgsl::refusal::{Checked, refuse};
use crate::shader::wgsl::syntax::allow_only;
use crate::shader::wgsl::syntax::tree::{
    self, Attribute, Declaration, Declared, Definition, Field, Name,
};
use crate::shader::wgsl::types::{self, Member, Type};

/// What a member or a parameter can have that concerns an entry point.
pub(super) const INTERFACE_ATTRIBUTES: [&str; 6] = [
    "blend_src",
    "builtin",
    "interpolate",
    "invariant",
    "location",
    "per_primitive",
];

pub(super) fn find<'a, 'b>(
    attributes: &'a [Attribute<'b>],
    name: &str,
) -> Option<&'a Attribute<'b>> {
    attributes.iter().find(|it| it.name.text == name)
}

impl Builder<'_> {
    pub(super) fn declaration(&mut self, index: usize) -> Checked<Item> {
        let declaration = &self.linked.declarations[index].1;
        let (allowed, what): (&[&str], _) = match &declaration.kind {
            Declared::Function(function) => return self.function_declaration(index, function),
            Declared::Override(_) => (&["id"], "an override"),
            Declared::Var(..) => (&["group", "binding", "coherent", "volatile"], "a variable"),
            _ => (&[], "this declaration"),
        };
        allow_only(&declaration.attributes, allowed, what)?;
        match &declaration.kind {
            Declared::Const(definition) => self.const_declaration(definition).map(Item::Value),
            Declared::Override(definition) => self.override_declaration(index, definition),
            Declared::Var(qualifiers, definition) => {
                self.variable(declaration, qualifiers, definition)
            }
            Declared::Alias(path) => self.sized_type(path, Stage::Override).map(Item::Type),
            Declared::Struct(fields) => self.structure(declaration.name, fields).map(Item::Type),
            Declared::Assertion(condition) => self.assertion(condition).map(|()| Item::Nothing),
            Declared::Function(_) => Ok(Item::Nothing),
        }
    }

    /// The type, and the value if there is one. That is `what`, and must be known by `stage`. Only a `const`
    /// can stay abstract.
    pub(super) fn definition(
        &mut self,
        definition: &Definition,
        stage: Stage,
        what: &str,
    ) -> Checked<(Type, Option<Value>)> {
        let ty = definition.ty.as_ref().map(|it| self.ty(it)).transpose()?;
        let Some(expression) = &definition.value else {
            return Ok((ty.unwrap_or_else(|| self.types.scalar(Scalar::BOOL)), None));
        };
        let value = match stage {
            Stage::Run => self.value(expression)?,
            _ => self.known(expression, stage, what)?,
        };
        let value = match (ty, stage) {
            (Some(ty), _) => self.expect(&value, ty, expression.span)?,
            (None, Stage::Const) => value,
            (None, _) => self.concrete(value, expression.span)?,
        };
        Ok((value.ty, Some(value)))
    }

    pub(super) fn const_declaration(&mut self, definition: &Definition) -> Checked<Value> {
        let (_, value) = self.definition(definition, Stage::Const, "the value of a `const`")?;
        value.map_or_else(
            || refuse(definition.name.span, "a `const` needs a value"),
            Ok,
        )
    }

    pub(super) fn assertion(&mut self, condition: &tree::Expression) -> Checked<()> {
        let value = self.known(condition, Stage::Const, "the condition of `const_assert`")?;
        let ty = self.types.scalar(Scalar::BOOL);
        match self.expect(&value, ty, condition.span)?.constant() {
            Some(holds) if holds.is_true() => Ok(()),
            _ => refuse(condition.span, "this `const_assert` is false"),
        }
    }

    pub(super) fn number_attribute(
        &mut self,
        attributes: &[Attribute],
        name: &str,
        least: u32,
    ) -> Checked<Option<u32>> {
        let number = find(attributes, name).map(|attribute| match &attribute.arguments[..] {
            [only] => self.count(only, least, Stage::Const, &format!("`@{name}`")),
            _ => refuse(attribute.name.span, format!("`@{name}` takes one number")),
        });
        number.transpose()
    }

    fn variable(
        &mut self,
        declaration: &Declaration,
        qualifiers: &[Name],
        definition: &Definition,
    ) -> Checked<Item> {
        let (Name { text: name, span }, attributes) = (definition.name, &declaration.attributes);
        let space = match *qualifiers {
            [] => AddressSpace::Handle,
            [space] => type_names::address_space(space, None)?,
            [space, mode] => type_names::address_space(space, Some(mode))?,
            _ => return refuse(span, "`var` takes an address space and an access mode"),
        };
        if definition.value.is_some()
            && !matches!(space, AddressSpace::Private | AddressSpace::Handle)
        {
            let space = types::space_name(space);
            return refuse(
                span,
                format!("a `var<{space}>` cannot have an initial value"),
            );
        }
        let (ty, value) = match &definition.ty {
            Some(path) if space == AddressSpace::WorkGroup => {
                (self.sized_type(path, Stage::Override)?, None)
            }
            _ => self.definition(definition, Stage::Override, "a variable's initial value")?,
        };
        match (space, &self.types[ty]) {
            (AddressSpace::Handle, TypeInner::Image { .. } | TypeInner::Sampler { .. }) => {}
            (AddressSpace::Handle | AddressSpace::Function, _) => {
                let message = format!(
                    "`{name}` needs an address space for a global variable, such as `var<private>`"
                );
                return refuse(span, message);
            }
            _ => self.check_storable(ty, space, span)?,
        }

        let is_bound = matches!(
            space,
            AddressSpace::Storage { .. } | AddressSpace::Uniform | AddressSpace::Handle
        );
        let group = self.number_attribute(attributes, "group", 0)?;
        let binding = match (
            group,
            self.number_attribute(attributes, "binding", 0)?,
            is_bound,
        ) {
            (Some(group), Some(binding), true) => Some(ResourceBinding { group, binding }),
            (None, None, false) => None,
            (.., true) => {
                return refuse(span, format!("`{name}` needs both `@group` and `@binding`"));
            }
            (.., false) => {
                return refuse(span, format!("`{name}` cannot have `@group` or `@binding`"));
            }
        };
        let mut memory_decorations = MemoryDecorations::empty();
        memory_decorations.set(
            MemoryDecorations::COHERENT,
            find(attributes, "coherent").is_some(),
        );
        memory_decorations.set(
            MemoryDecorations::VOLATILE,
            find(attributes, "volatile").is_some(),
        );
        if !memory_decorations.is_empty() && !matches!(space, AddressSpace::Storage { .. }) {
            return refuse(
                span,
                "only a `var<storage>` can be `@coherent` or `@volatile`",
            );
        }
        let variable = GlobalVariable {
            name: Some(name.to_owned()),
            space,
            binding,
            ty,
            init: value
                .as_ref()
                .and_then(Value::constant)
                .map(|it| self.global_code(ty, it, span)),
            memory_decorations,
        };
        Ok(Item::Variable(
            self.module.global_variables.append(variable, span),
        ))
    }

    fn structure(&mut self, name: Name, fields: &[Field]) -> Checked<Type> {
        if fields.is_empty() {
            return refuse(name.span, "a struct needs at least one member");
        }
        let allowed = [&INTERFACE_ATTRIBUTES[..], &["align", "size"]].concat();
        let (mut members, mut names) = (Vec::new(), FxHashSet::default());
        for (at, field) in fields.iter().enumerate() {
            allow_only(&field.attributes, &allowed, "a member")?;
            let ty = self.ty(&field.ty)?;
            let (Name { text, span }, facts) = (field.name, self.types.facts(ty));
            let align = self
                .number_attribute(&field.attributes, "align", 1)?
                .map(u64::from);
            let size = self
                .number_attribute(&field.attributes, "size", 1)?
                .map(u64::from);
            let is_last_array =
                at + 1 == fields.len() && matches!(self.types[ty], TypeInner::Array { .. });
            let problem = if !names.insert(text) {
                "is declared twice".to_owned()
            } else if !facts.is_plain {
                format!("cannot be of the type `{}`", self.types.name(ty))
            } else if facts.is_runtime_sized && !is_last_array {
                "has no fixed size, which only a last member that is an array may lack".to_owned()
            } else if align.is_some_and(|it| !it.is_power_of_two() || it < facts.align) {
                format!(
                    "needs an `@align` that is a power of two, and at least {}",
                    facts.align
                )
            } else if size.is_some_and(|it| it < facts.size) {
                format!("needs a `@size` of at least {}", facts.size)
            } else {
                members.push(Member {
                    name: text,
                    ty,
                    align,
                    size,
                    binding: self.built_in_input(field, ty)?,
                });
                continue;
            };
            return refuse(span, format!("`{text}` {problem}"));
        }
        self.types.structure(name.text, members, name.span)
    }
}
