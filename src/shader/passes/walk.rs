//! Visits a function's blocks, to change them.

use naga::{Block, Expression, Function, Handle, Span, Statement};

/// Visits the blocks inside `block`, and then `block`, so that what `visit` adds is not visited.
pub(super) fn for_each_block(block: &mut Block, visit: &mut impl FnMut(&mut Block)) {
    for statement in block.iter_mut() {
        let inner = match statement {
            Statement::Block(body) => vec![body],
            Statement::If { accept, reject, .. } => vec![accept, reject],
            Statement::Loop {
                body, continuing, ..
            } => vec![body, continuing],
            Statement::Switch { cases, .. } => cases.iter_mut().map(|it| &mut it.body).collect(),
            _ => continue,
        };
        for block in inner {
            for_each_block(block, visit);
        }
    }
    visit(block);
}

/// Rebuilds `block` and the blocks inside it. `replace` pushes what is to stand for each statement.
pub(in crate::shader) fn replace_statements(
    block: &mut Block,
    replace: &mut impl FnMut(Statement, Span, &mut Block),
) {
    for_each_block(block, &mut |block| {
        for (statement, span) in std::mem::take(block).span_into_iter() {
            replace(statement, span, block);
        }
    });
}

/// Has each call go to where `moved` says that its callee now is.
pub(in crate::shader) fn renumber_calls(function: &mut Function, moved: &[Handle<Function>]) {
    for (_, expression) in function.expressions.iter_mut() {
        if let Expression::CallResult(callee) = expression {
            *callee = moved[callee.index()];
        }
    }
    for_each_block(&mut function.body, &mut |block| {
        for statement in block.iter_mut() {
            if let Statement::Call { function, .. } = statement {
                *function = moved[function.index()];
            }
        }
    });
}
