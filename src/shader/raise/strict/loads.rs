//! Finds the loads whose results a compiler cannot know, and which need no hiding. It can know what the same
//! thread has stored since the last barrier.

use rustc_hash::FxHashSet;

use crate::shader::ir::{Memory, Register, Scope, Statement, walk};

/// `recent` has the memories that may have been stored to since the last barrier.
pub(super) fn find_unknown(
    body: &[Statement],
    mut recent: FxHashSet<Memory>,
    found: &mut FxHashSet<Register>,
) {
    for statement in body {
        let before = recent.clone();
        walk(std::slice::from_ref(statement), &mut |inner| {
            if let Statement::Store { access, .. } | Statement::Atomic { access, .. } = inner {
                recent.insert(access.memory);
            }
        });
        match statement {
            Statement::Load { results, access } => {
                let is_shared = matches!(access.memory, Memory::Slot(_) | Memory::Workgroup(_));
                if is_shared && !recent.contains(&access.memory) {
                    found.extend(results);
                }
            }
            Statement::Barrier {
                scope: Scope::Workgroup {
                    workgroup: true, ..
                },
                ..
            } => {
                recent.retain(|it| !matches!(it, Memory::Workgroup(_)));
            }
            Statement::Loop(body) => find_unknown(body, recent.clone(), found),
            _ => statement
                .bodies()
                .for_each(|nested| find_unknown(nested, before.clone(), found)),
        }
    }
}
