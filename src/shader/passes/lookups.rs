//! Constant tables for lavapipe.
//!
//! SPIR-V indexes a constant by copying it to a variable, and lavapipe's time to compile that copy grows with the
//! square of its length: about two minutes for 2,048 elements. A tree of `select` needs no copy.

use naga::{
    BinaryOperator, Constant, Expression, Function, FunctionResult, Handle, Module, Scalar, Span,
    Statement, Type, TypeInner,
};

use super::builder::Builder;
use super::helpers::replace_with_calls;
use crate::shader::{parse, reflect};

/// A table up to this long costs little to copy.
const SHORT: u32 = 64;

/// A table, and the type of its index.
type Lookup = (Handle<Constant>, Scalar);

/// Replaces each read from a long constant array of scalars or vectors with a call to a function that selects it.
pub(crate) fn select_from_tables(module: &mut Module) {
    if module
        .constants
        .iter()
        .all(|it| elements(module, it.0).is_none())
    {
        return;
    }
    let Ok(info) = parse::validate(module) else {
        return;
    };
    let infos = (module.functions.iter().map(|it| &info[it.0])).chain([info.get_entry_point(0)]);
    let found = reflect::functions(module)
        .zip(infos)
        .map(|(function, info)| {
            let lookups = function
                .expressions
                .iter()
                .filter_map(|(value, expression)| {
                    let &Expression::Access { base, index } = expression else {
                        return None;
                    };
                    let Expression::Constant(table) = function.expressions[base] else {
                        return None;
                    };
                    let scalar = info[index].ty.inner_with(&module.types).scalar()?;
                    elements(module, table).map(|_| (value, (table, scalar), vec![index]))
                });
            lookups.collect()
        });
    let found = found.collect();
    replace_with_calls(module, found, helper);
}

/// The type and number of the elements of a table that is worth selecting from.
fn elements(module: &Module, table: Handle<Constant>) -> Option<(Handle<Type>, u32)> {
    let array @ &TypeInner::Array { base, .. } = &module.types[module.constants[table].ty].inner
    else {
        return None;
    };
    module.types[base].inner.vector_size_and_scalar()?;
    Some((base, array.components().filter(|&length| length > SHORT)?))
}

fn helper(module: &mut Module, &(table, scalar): &Lookup) -> Function {
    let inner = TypeInner::Scalar(scalar);
    let index_type = (module.types).insert(Type { name: None, inner }, Span::UNDEFINED);
    let (ty, length) = elements(module, table).unwrap_or((index_type, 0));
    let mut code = Builder::default();
    code.function.result = Some(FunctionResult { ty, binding: None });
    let index = code.parameter("index", index_type, None);
    let (index, whole) = (
        code.convert(index, Scalar::U32),
        code.value(Expression::Constant(table)),
    );

    // Each bit of the index halves the candidates.
    let mut candidates: Vec<_> = (0..length as usize)
        .map(|at| code.element(whole, at))
        .collect();
    for bit in 0..length.next_power_of_two().ilog2() {
        let mask = code.word(1 << bit);
        let masked = code.binary(BinaryOperator::And, index, mask);
        let is_even = code.is_zero(masked);
        let pairs = candidates.chunks(2);
        candidates =
            (pairs.map(|pair| code.select(is_even, pair[0], pair[pair.len() - 1]))).collect();
    }
    code.push(Statement::Return {
        value: candidates.pop(),
    });
    code.function
}
