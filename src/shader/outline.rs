//! What WGSL text declares, found with no device.

use std::sync::Arc;

use naga::{Expression, Literal, Module, ShaderStage};

use super::{Interface, Shader, Translator, layout, parse, with_deep_stack};
use crate::error::Result;
use crate::io::DType;

/// An `override` declaration.
#[derive(Clone, Debug, PartialEq)]
pub struct Override {
    name: String,
    id: Option<u16>,
    dtype: DType,
    is_required: bool,
    default: Option<f64>,
}

impl Override {
    /// The name that it is set by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its `@id`, which it can also be set by.
    pub fn id(&self) -> Option<u16> {
        self.id
    }

    /// Its type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Whether it has no default, so that a kernel which uses it must be given a value.
    pub fn is_required(&self) -> bool {
        self.is_required
    }

    /// Its default, unless it has none or that depends on another override. `true` is 1.
    pub fn default_value(&self) -> Option<f64> {
        self.default
    }
}

impl Translator<'_> {
    /// The names of the `@compute` entry points, in the order of their declaration.
    pub fn entry_points(&self) -> Result<Vec<String>> {
        let entries = self.module()?.entry_points.into_iter();
        let computing = entries.filter(|entry| entry.stage == ShaderStage::Compute);
        Ok(computing.map(|entry| entry.name).collect())
    }

    /// The overrides that the text declares, whichever entry points use them.
    pub fn overrides(&self) -> Result<Vec<Override>> {
        let module = self.module()?;
        let overrides = module.overrides.iter().filter_map(|(_, declared)| {
            Some(Override {
                // naga makes nameless ones, for the expressions that size arrays and workgroups.
                name: declared.name.clone()?,
                id: declared.id,
                dtype: layout::dtype_of(module.types[declared.ty].inner.scalar()?),
                is_required: declared.init.is_none(),
                default: declared.init.and_then(|init| number(&module, init)),
            })
        });
        Ok(overrides.collect())
    }

    /// What the entry point expects, with the overrides that have been set.
    pub fn interface(&self) -> Result<Interface> {
        let shader = Shader::parse(self.source(), self.options.clone())?;
        Ok(Arc::unwrap_or_clone(shader.interface))
    }

    fn module(&self) -> Result<Module> {
        with_deep_stack(|| Ok(parse::module(self.source())?.1))
    }
}

fn number(module: &Module, expression: naga::Handle<Expression>) -> Option<f64> {
    Some(match module.global_expressions[expression] {
        Expression::Constant(it) => return number(module, module.constants[it].init),
        Expression::ZeroValue(_) => 0.0,
        Expression::Literal(literal) => match literal {
            Literal::Bool(it) => it.into(),
            Literal::U16(it) => it.into(),
            Literal::I16(it) => it.into(),
            Literal::U32(it) => it.into(),
            Literal::I32(it) => it.into(),
            Literal::U64(it) => it as f64,
            Literal::I64(it) | Literal::AbstractInt(it) => it as f64,
            Literal::F16(it) => it.into(),
            Literal::F32(it) => it.into(),
            Literal::F64(it) | Literal::AbstractFloat(it) => it,
        },
        _ => return None,
    })
}
