//! How each expression of a function is used.

use naga::{Expression, Function, Statement};

use crate::shader::passes::builder::Value;
use crate::shader::passes::{access_chain, operands};

#[derive(Clone, Copy, Default)]
pub(in crate::shader::passes) struct Uses {
    /// Otherwise than as the base of an access.
    pub whole: bool,
    /// By an operation that cannot go under a guard, so that a bad index must give way to 0.
    pub unguarded: bool,
}

pub(in crate::shader::passes) fn find_uses(function: &Function) -> Vec<Uses> {
    let mut uses = vec![Uses::default(); function.expressions.len()];
    let mut whole: Vec<Value> = function.named_expressions.keys().copied().collect();
    for (_, expression) in function.expressions.iter() {
        match expression {
            Expression::AccessIndex { .. } => {}
            Expression::Access { index, .. } => whole.push(*index),
            other => whole.extend(
                operands::of_expression(&mut other.clone())
                    .iter()
                    .map(|it| **it),
            ),
        }
    }
    naga::proc::any_statement(&function.body, &mut |statement| {
        match statement {
            Statement::Emit(_) | Statement::Block(_) => {}
            Statement::If { condition, .. } => whole.push(*condition),
            Statement::Switch { selector, .. } => whole.push(*selector),
            Statement::Loop { break_if, .. } => whole.extend(break_if),
            simple => whole.extend(
                operands::of_statement(&mut simple.clone())
                    .0
                    .iter()
                    .map(|it| **it),
            ),
        }
        let pointers = match statement {
            Statement::WorkGroupUniformLoad { pointer, .. } => std::slice::from_ref(pointer),
            Statement::Call { arguments, .. } => arguments,
            _ => &[],
        };
        for link in pointers.iter().flat_map(|&it| access_chain(function, it)) {
            uses[link.index()].unguarded = true;
        }
        false
    });
    for value in whole {
        uses[value.index()].whole = true;
    }
    uses
}
