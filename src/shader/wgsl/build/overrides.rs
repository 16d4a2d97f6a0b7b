//! Gives `override` declarations their values.

use naga::{Scalar, Span, TypeInner};

use super::{Builder, Item, Stage, Value};
use crate::error::ErrorKind;
use crate::shader::wgsl::constant::{self, Constant};
use crate::shader::wgsl::refusal::{Checked, Refusal, refuse};
use crate::shader::wgsl::syntax::tree::{Declared, Definition};
use crate::shader::{Override, layout, quoted_list};

fn wrong_argument<T>(span: Span, message: String) -> Checked<T> {
    Err(Refusal::new(ErrorKind::InvalidArgument, span, message))
}

/// `value` as a `scalar`. Only a float may be rounded.
fn represent(scalar: Scalar, value: f64) -> Option<Constant> {
    match scalar {
        Scalar::BOOL => (value == 0.0 || value == 1.0).then_some(Constant::Bool(value == 1.0)),
        _ if constant::is_float(scalar) => constant::float(scalar, value).ok(),
        // From 2^53 on, the `f64` may not be the integer that was meant.
        _ if value.fract() != 0.0 || value.abs() >= 2f64.powi(53) => None,
        _ => constant::exact(scalar, value as i128).ok(),
    }
}

impl Builder<'_> {
    pub(super) fn override_declaration(
        &mut self,
        index: usize,
        definition: &Definition,
    ) -> Checked<Item> {
        let declaration = &self.linked.declarations[index].1;
        let (name, span) = (definition.name.text, definition.name.span);
        let id = self.number_attribute(&declaration.attributes, "id", 0)?;
        let Ok(id) = id.map(u16::try_from).transpose() else {
            return refuse(span, "an override's id must be below 65536");
        };
        if id.is_some_and(|id| !self.override_ids.insert(id)) {
            return refuse(span, format!("`{name}` has the id of another override"));
        }
        let is_named =
            |it: &&(String, u64)| it.0 == name || id.is_some_and(|id| it.0 == id.to_string());
        let given = self
            .settings
            .iter()
            .rfind(is_named)
            .map(|it| f64::from_bits(it.1));

        // A default that is not used cannot be in error.
        let was_needed = self.is_needed;
        self.is_needed &= given.is_none();
        let (ty, default) =
            self.definition(definition, Stage::Override, "an override's default")?;
        self.is_needed = was_needed;
        let TypeInner::Scalar(scalar) = self.types[ty] else {
            return refuse(
                span,
                format!(
                    "an override must be a scalar, not `{}`",
                    self.types.name(ty)
                ),
            );
        };
        let fixed = default.as_ref().filter(|it| it.stage() == Stage::Const);
        let declared = Override {
            name: name.to_owned(),
            id,
            dtype: layout::dtype_of(scalar),
            is_required: default.is_none(),
            default: fixed.and_then(Value::constant).map(Constant::float),
        };
        self.overrides.insert(index, declared);

        let default = default.as_ref().and_then(Value::constant);
        let value = match (given.map(|it| represent(scalar, it).ok_or(it)), default) {
            (Some(Ok(value)), _) => value,
            (Some(Err(value)), _) => {
                return wrong_argument(span, format!("the override `{name}` cannot hold {value}"));
            }
            (None, Some(default)) => default.clone(),
            (None, None) => {
                if self.is_needed && self.unset_override.is_none() {
                    let message =
                        format!("the override `{name}` has no default, so it must be set");
                    self.unset_override =
                        Some(Refusal::new(ErrorKind::InvalidArgument, span, message));
                }
                Constant::zero(scalar)
            }
        };
        Ok(Item::Value(Value::known(ty, value, Stage::Override)))
    }

    /// Comes before the declarations are built, so that a misspelt name is not taken for a missing value.
    pub(super) fn check_setting_names(&self) -> Checked<()> {
        let declarations = self.linked.declarations.iter().map(|it| &it.1);
        let overrides = declarations.filter(|it| matches!(it.kind, Declared::Override(_)));
        let conditions = &self.linked.conditions;
        let names: Vec<_> = overrides
            .map(|it| it.name.text)
            .chain(conditions.iter().copied())
            .collect();
        for (name, bits) in self.settings {
            let value = f64::from_bits(*bits);
            let message = if !names.contains(&name.as_str()) && name.parse::<u16>().is_err() {
                format!(
                    "there is no override `{name}`; the kernel has {}",
                    quoted_list(&names)
                )
            } else if conditions.contains(name.as_str()) && represent(Scalar::BOOL, value).is_none()
            {
                format!("the condition `{name}` is true or false, not {value}")
            } else {
                continue;
            };
            return wrong_argument(Span::UNDEFINED, message);
        }
        Ok(())
    }

    pub(super) fn check_setting_ids(&self) -> Checked<()> {
        let mut ids = self
            .settings
            .iter()
            .filter(|it| it.0.parse::<u16>().is_ok());
        let declared: Vec<_> = self.override_ids.iter().map(u16::to_string).collect();
        match ids.find(|it| !declared.contains(&it.0)) {
            Some((id, _)) => {
                let message = format!(
                    "there is no override `{id}`; the kernel's ids are {}",
                    quoted_list(&declared)
                );
                wrong_argument(Span::UNDEFINED, message)
            }
            None => Ok(()),
        }
    }
}
