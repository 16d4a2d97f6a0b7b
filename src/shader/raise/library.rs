//! The functions of `shaders/strict`, from which every module starts.

use naga::{Expression, Function, GlobalVariable, Handle, Module, Statement};
use rustc_hash::FxHashMap;

use super::{Hardware, Target, Value, Writer};
use crate::error::{Error, Result};
use crate::shader::ir::Type;

const SHARED: &str = concat!(
    "enable wgpu_f64;\n",
    "var<private> hidden_zero: u32;\n",
    "var<private> in_doubt: bool;\n",
    include_str!("../../../shaders/strict/words.wgsl"),
    include_str!("../../../shaders/strict/formats.wgsl"),
);

const FOR_EACH_WIDTH: &str = concat!(
    include_str!("../../../shaders/strict/exact.wgsl"),
    include_str!("../../../shaders/strict/slow.wgsl"),
    include_str!("../../../shaders/strict/fast.wgsl"),
);

/// The library as it suits `target`, and then the WGSL `more`.
pub(super) fn parse(target: &Target, more: &str) -> Result<Module> {
    let mut text = SHARED.to_owned();
    for ty in [Type::F32, Type::F64] {
        let hardware = target.hardware(ty).unwrap_or_default();
        text += &for_width(&(choices(hardware) + FOR_EACH_WIDTH), ty);
    }
    text += more;
    naga::front::wgsl::parse_str(&text)
        .map_err(|error| Error::internal(error.emit_to_string(&text)))
}

pub(super) fn for_width(template: &str, ty: Type) -> String {
    template.replace("_N", &format!("_{}", ty.bits()))
}

fn choices(hardware: Hardware) -> String {
    let fence = match hardware.keeps_order {
        true => "x",
        false => "hide_N(x)",
    };
    let residual = match hardware.fuses {
        true => "fence_N(fma(-a, b, c))",
        false => "split_residual_N(c, a, b)",
    };
    format!(
        "fn fence_N(x: Float_N) -> Float_N {{ return {fence}; }}\n\
         fn residual_N(c: Float_N, a: Float_N, b: Float_N) -> Float_N {{ return {residual}; }}\n"
    )
}

/// The library's items, by name.
pub(super) struct Library {
    functions: FxHashMap<String, Handle<Function>>,
    variables: FxHashMap<String, Handle<GlobalVariable>>,
}

impl Library {
    pub fn of(module: &Module) -> Self {
        let (functions, variables) = (module.functions.iter(), module.global_variables.iter());
        Self {
            functions: (functions.filter_map(|(at, it)| Some((it.name.clone()?, at)))).collect(),
            variables: (variables.filter_map(|(at, it)| Some((it.name.clone()?, at)))).collect(),
        }
    }
}

impl Writer<'_> {
    pub(super) fn call(&mut self, name: &str, arguments: &[Value]) -> Value {
        let function = self.library.functions[name];
        let result = self.code.declare(Expression::CallResult(function));
        self.code.push(Statement::Call {
            function,
            arguments: arguments.to_vec(),
            result: Some(result),
        });
        result
    }

    /// Calls the form of a function that has the width of `ty`.
    pub(super) fn call_for(&mut self, ty: Type, name: &str, arguments: &[Value]) -> Value {
        self.call(&format!("{name}_{}", ty.bits()), arguments)
    }

    /// A pointer to one of the library's variables.
    pub(super) fn library_variable(&mut self, name: &str) -> Value {
        self.code.pointer(self.library.variables[name], &[])
    }
}
