//! What a kernel does with its bindings.

use naga::valid::GlobalUse;
use naga::{Handle, Type, TypeInner};

use super::Shader;

impl Shader {
    /// For each of the interface's bindings, whether the kernel reads what it holds as data. One with atomics is taken
    /// to hold counters.
    pub fn reads(&self) -> Vec<bool> {
        if let Some(lifted) = &self.lifted {
            return lifted.passings.iter().map(|it| it.is_read).collect();
        }
        // Types follow their parts in the arena.
        let mut has_atomics: Vec<bool> = Vec::new();
        for (_, ty) in self.module.types.iter() {
            let part = |ty: Handle<Type>| has_atomics[ty.index()];
            has_atomics.push(match &ty.inner {
                TypeInner::Atomic(_) => true,
                TypeInner::Array { base, .. } => part(*base),
                TypeInner::Struct { members, .. } => members.iter().any(|it| part(it.ty)),
                _ => false,
            });
        }
        let reads = self.slots.iter().map(|slot| {
            self.info.get_entry_point(0)[slot.global].contains(GlobalUse::READ)
                && !has_atomics[self.module.global_variables[slot.global].ty.index()]
        });
        reads.collect()
    }
}
