//! Visits a function's blocks, to change them.

use naga::{Block, Statement};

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
