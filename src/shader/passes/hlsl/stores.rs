//! Stores that naga's HLSL loses, and those that FXC refuses.
//!
//! naga keeps a struct's matrix of two rows as separate columns, and its functions that store to one are given a copy.
//! So such a matrix is stored by columns, each with a constant index.
//!
//! With an index that is known only at run time, FXC cannot store to a component of a vector, a column of a matrix, or
//! an element of an array in a thread's own struct. Such a store becomes one for each value of the index, each under a
//! test. A function that is given a pointer to such a part gets a copy, which is then stored.
//!
//! It also ends in an internal error on stores to neighbouring elements of workgroup memory that come in some orders,
//! such as 0, 4, 1, 5, 2, 6, 3, 7. So a run of stores at constant offsets from one index is sorted.

use naga::valid::FunctionInfo;
use naga::{
    AddressSpace, BinaryOperator, Block, Expression, Function, Literal, LocalVariable, Module,
    Scalar, Statement, TypeInner, VectorSize,
};

use crate::shader::passes::builder::{Builder, Value};
use crate::shader::passes::walk::{for_each_block, replace_statements};
use crate::shader::passes::{access_chain, fixed_length};
use crate::shader::{parse, reflect};

/// The registers that FXC has for a thread. It refuses a larger variable anyway, and sooner without the tests.
const MOST_CHOICES: u32 = 4096;

pub(super) fn split(module: &mut Module, is_fxc: bool) {
    let Ok(info) = parse::validate(module) else {
        return;
    };
    let infos = (module.functions.iter().map(|it| &info[it.0])).chain([info.get_entry_point(0)]);
    let rewritten = reflect::functions(module).zip(infos);
    let rewritten =
        rewritten.map(|(function, info)| with_static_stores(module, function, info, is_fxc));
    let rewritten: Vec<_> = rewritten.collect();
    let called = module.functions.iter_mut().map(|it| it.1);
    let entries = module.entry_points.iter_mut().map(|it| &mut it.function);
    for (function, rewritten) in called.chain(entries).zip(rewritten) {
        *function = rewritten;
    }
}

fn with_static_stores(
    module: &Module,
    old: &Function,
    info: &FunctionInfo,
    is_fxc: bool,
) -> Function {
    let mut code = Builder {
        function: old.clone(),
        ..Builder::default()
    };
    let mut body = code.open();
    if is_fxc {
        for_each_block(&mut body, &mut |block| sort_stores(module, old, block));
    }
    replace_statements(&mut body, &mut |mut statement, span, block| {
        code.span = span;
        let mut stores = Vec::new();
        match &mut statement {
            Statement::Store { pointer, value } => {
                if let Some(path) = Path::if_needed(module, old, info, *pointer, is_fxc) {
                    store(&mut code, path.start, &path.links, *value);
                    return block.extend_block(code.open());
                }
            }
            Statement::Call {
                function,
                arguments,
                ..
            } => {
                let parameters = &module.functions[*function].arguments;
                for (argument, parameter) in arguments.iter_mut().zip(parameters) {
                    if let TypeInner::Pointer { base, space } = module.types[parameter.ty].inner
                        && space == AddressSpace::Function
                        && let Some(path) = Path::if_needed(module, old, info, *argument, is_fxc)
                    {
                        *argument = copy_of(&mut code, *argument, base);
                        stores.push((path, *argument));
                    }
                }
            }
            _ => {}
        }
        code.push(statement);
        for (path, copy) in stores {
            let value = code.load(copy);
            store(&mut code, path.start, &path.links, value);
        }
        block.extend_block(code.open());
    });
    code.close(body);
    code.function
}

/// A pointer to a new variable that holds what `pointer` leads to.
fn copy_of(code: &mut Builder, pointer: Value, ty: naga::Handle<naga::Type>) -> Value {
    let variable = LocalVariable {
        name: None,
        ty,
        init: None,
    };
    let variable = code.function.local_variables.append(variable, code.span);
    let (copy, value) = (
        code.value(Expression::LocalVariable(variable)),
        code.load(pointer),
    );
    code.store(copy, value);
    copy
}

/// The way to a part of a variable, from the last pointer on it that can be stored through.
struct Path {
    start: Value,
    links: Vec<Link>,
}

enum Link {
    Fixed(u32),
    Variable {
        index: Value,
        choices: u32,
    },
    /// The last of a path: each of so many columns.
    Columns(u32),
}

impl Path {
    fn if_needed(
        module: &Module,
        function: &Function,
        info: &FunctionInfo,
        pointer: Value,
        is_fxc: bool,
    ) -> Option<Self> {
        let type_of = |pointer: Value| info[pointer].ty.inner_with(&module.types);
        let pointee = |pointer| type_of(pointer).pointer_base_type();
        let mut chain = Vec::from_iter(access_chain(function, pointer));
        chain.reverse();
        let is_own_struct = match type_of(pointer).pointer_space()? {
            // A buffer is bytes at any offset.
            AddressSpace::Storage { .. } => return None,
            AddressSpace::WorkGroup => false,
            _ => matches!(
                pointee(chain[0])?.inner_with(&module.types),
                TypeInner::Struct { .. }
            ),
        };
        let is_refused = |&link: &Value| match function.expressions[link] {
            Expression::Access { base, .. } => pointee(base).is_some_and(|it| {
                is_own_struct || !matches!(it.inner_with(&module.types), TypeInner::Array { .. })
            }),
            _ => false,
        };
        let is_struct = |link: Value| {
            pointee(link)
                .is_some_and(|it| matches!(it.inner_with(&module.types), TypeInner::Struct { .. }))
        };
        let two_rows = |link: Value| match *pointee(link)?.inner_with(&module.types) {
            TypeInner::Matrix {
                columns,
                rows: VectorSize::Bi,
                ..
            } => Some(columns as u32),
            _ => None,
        };
        let split_matrix = (chain.iter().position(|&link| two_rows(link).is_some()))
            .filter(|&at| chain[..at].iter().any(|&link| is_struct(link)));
        let refused = chain.iter().position(is_refused).filter(|_| is_fxc);
        let first = refused.into_iter().chain(split_matrix).min()?;
        let columns = split_matrix
            .and_then(|_| two_rows(pointer))
            .map(Link::Columns);
        let mut all_choices = 1u32;
        let links = chain[first..].iter().map(|&link| {
            Some(match function.expressions[link] {
                Expression::Access { base, index } => {
                    let choices = fixed_length(module, type_of(base))?;
                    all_choices = all_choices.saturating_mul(choices);
                    Link::Variable { index, choices }
                }
                Expression::AccessIndex { index, .. } => Link::Fixed(index),
                _ => return None,
            })
        });
        let path = Self {
            start: chain[first - 1],
            links: links.chain(columns.map(Some)).collect::<Option<_>>()?,
        };
        (all_choices <= MOST_CHOICES).then_some(path)
    }
}

/// Stores `value` to the part of `base` that `links` lead to.
fn store(code: &mut Builder, base: Value, links: &[Link], value: Value) {
    let store_to = |code: &mut Builder, index: u32| {
        let part = code.element(base, index as usize);
        store(code, part, &links[1..], value);
    };
    match links.first() {
        None => code.store(base, value),
        Some(&Link::Fixed(index)) => store_to(code, index),
        Some(&Link::Columns(count)) => {
            for at in 0..count as usize {
                let (to, column) = (code.element(base, at), code.element(value, at));
                code.store(to, column);
            }
        }
        Some(&Link::Variable { index, choices }) => {
            let index = code.convert(index, Scalar::U32);
            for choice in 0..choices {
                let word = code.word(choice);
                let is_chosen = code.binary(BinaryOperator::Equal, index, word);
                code.when(is_chosen, |code| store_to(code, choice));
            }
        }
    }
}

/// For a store to `array[index + offset]` in workgroup memory: the array and the index, and the offset.
fn neighbour(
    module: &Module,
    function: &Function,
    statement: &Statement,
) -> Option<((usize, Value), u32)> {
    let expressions = &function.expressions;
    let &Statement::Store { pointer, .. } = statement else {
        return None;
    };
    let Expression::Access { base, index } = expressions[pointer] else {
        return None;
    };
    let Expression::GlobalVariable(array) = expressions[base] else {
        return None;
    };
    let (index, offset) = match expressions[index] {
        Expression::Binary {
            op: BinaryOperator::Add,
            left,
            right,
        } => match expressions[right] {
            Expression::Literal(Literal::U32(offset)) => (left, offset),
            Expression::Literal(Literal::I32(offset)) => (left, offset.cast_unsigned()),
            _ => (index, 0),
        },
        _ => (index, 0),
    };
    (module.global_variables[array].space == AddressSpace::WorkGroup)
        .then_some(((array.index(), index), offset))
}

/// Holds the stores of a run back until something could tell, and then makes them in the order of their offsets.
fn sort_stores(module: &Module, function: &Function, block: &mut Block) {
    let may_see = |value: Value, array: usize| match function.expressions[value] {
        Expression::Load { pointer } => function
            .originating_global(pointer)
            .is_some_and(|it| it.index() == array),
        _ => false,
    };
    let (mut run, mut held) = (None, Vec::new());
    let release = |held: &mut Vec<(u32, Statement, naga::Span)>, block: &mut Block| {
        held.sort_by_key(|it| it.0);
        held.drain(..)
            .for_each(|(_, store, span)| block.push(store, span));
    };
    for (statement, span) in std::mem::take(block).span_into_iter() {
        if let Some((start, offset)) = neighbour(module, function, &statement) {
            if run.replace(start) != Some(start) {
                release(&mut held, block);
            }
            held.push((offset, statement, span));
            continue;
        }
        let is_blind = match (&statement, run) {
            (Statement::Emit(values), Some((array, _))) => {
                !values.clone().any(|it| may_see(it, array))
            }
            _ => false,
        };
        if !is_blind {
            release(&mut held, block);
        }
        block.push(statement, span);
    }
    release(&mut held, block);
}
