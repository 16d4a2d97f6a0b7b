//! Replaces expressions with calls to new functions.

use std::hash::Hash;

use naga::{Arena, Block, Expression, Function, Module, Range, Span, Statement};
use rustc_hash::FxHashMap;

use super::builder::Value;
use super::walk::{for_each_block, renumber_calls};

/// An expression, the key of the function that replaces it, and that function's arguments.
type Replacement<K> = (Value, K, Vec<Value>);

/// `found` has a list for each function, the entry point last. `helper` makes the function for a key.
pub(super) fn replace_with_calls<K: Clone + Eq + Hash>(
    module: &mut Module,
    found: Vec<Vec<Replacement<K>>>,
    helper: impl Fn(&mut Module, &K) -> Function,
) {
    if found.iter().all(Vec::is_empty) {
        return;
    }
    // A function must come after those that it calls, so the new ones go first.
    let mut functions = Arena::new();
    let mut helpers = FxHashMap::default();
    for (_, key, _) in found.iter().flatten() {
        helpers
            .entry(key.clone())
            .or_insert_with(|| functions.append(helper(module, key), Span::UNDEFINED));
    }
    let moved: Vec<_> = (module.functions.drain())
        .map(|(_, function, span)| functions.append(function, span))
        .collect();
    module.functions = functions;

    let called = module.functions.iter_mut().skip(helpers.len());
    let entries = module.entry_points.iter_mut().map(|it| &mut it.function);
    for (function, found) in called.map(|it| it.1).chain(entries).zip(found) {
        renumber_calls(function, &moved);
        let calls = found.into_iter().map(|(value, key, arguments)| {
            let helper = helpers[&key];
            function.expressions[value] = Expression::CallResult(helper);
            let call = Statement::Call {
                function: helper,
                arguments,
                result: Some(value),
            };
            (value, call)
        });
        let mut calls = calls.collect();
        for_each_block(&mut function.body, &mut |block| place(block, &mut calls));
    }
}

/// Puts each of `calls` where its result used to be evaluated.
fn place(block: &mut Block, calls: &mut FxHashMap<Value, Statement>) {
    for (statement, span) in std::mem::take(block).span_into_iter() {
        let Statement::Emit(values) = statement else {
            block.push(statement, span);
            continue;
        };
        for value in values {
            let evaluation = Statement::Emit(Range::new_from_bounds(value, value));
            block.push(calls.remove(&value).unwrap_or(evaluation), span);
        }
    }
}
