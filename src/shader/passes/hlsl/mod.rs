//! Rewrites what naga's HLSL gets wrong, and what is valid HLSL but beyond FXC.

mod returns;
mod stores;

use naga::{Expression, Function, MathFunction, Module};

use crate::info::ShaderCompiler;

pub(crate) fn rewrite_for_hlsl(module: &mut Module, compiler: ShaderCompiler) {
    let is_fxc = compiler == ShaderCompiler::Fxc;
    stores::split(module, is_fxc);
    if is_fxc {
        returns::move_out_of_switches(module);
    }
    let called = module.functions.iter_mut().map(|it| it.1);
    let entries = module.entry_points.iter_mut().map(|it| &mut it.function);
    called.chain(entries).for_each(name_unbracketed);
}

/// naga writes these as operators with no brackets around them, so `x / atanh(y)` divides by a half. What has a name
/// gets a statement of its own.
fn name_unbracketed(function: &mut Function) {
    use MathFunction::{Atanh, Pack4xU8, Pack4xU8Clamp};
    for (value, expression) in function.expressions.iter() {
        if let Expression::Math {
            fun: Atanh | Pack4xU8 | Pack4xU8Clamp,
            ..
        } = expression
        {
            let name = function.named_expressions.entry(value);
            name.or_insert_with(|| "term".to_owned());
        }
    }
}
