//! The IR's memories. Each is declared when it is first used.

use rustc_hash::FxHashMap;

use super::Emitter;
use crate::shader::ir::{Access, Memory, Type, Variable};
use crate::shader::lift::allocations::Origin;
use crate::shader::lift::program::Wanted;
use crate::shader::lift::signature::contents;
use crate::shader::lift::syntax::{Body, Instruction, Space};
use crate::shader::lower::Number;
use crate::shader::{Role, SlotKind, log, report};

#[derive(Default)]
pub(super) struct Memories {
    pub slots: Vec<Wanted>,
    pub workgroup: Vec<Variable>,
    pub private: Vec<Variable>,
    pub tables: Vec<Vec<u8>>,
    of_allocation: FxHashMap<usize, Memory>,
    /// The word in which `bar.red` counts.
    tally: Option<Memory>,
    /// Workgroups hand data to each other, so no cache may keep a buffer's old contents.
    pub is_coherent: bool,
}

/// Whether an instruction orders memory among all the device's threads.
fn orders_device(instruction: &Instruction) -> bool {
    let is_order = |it| matches!(it, "acquire" | "release" | "acq_rel");
    let orders =
        matches!(instruction.name(), "membar" | "fence") || instruction.words().any(is_order);
    orders && !instruction.has("cta")
}

impl Memories {
    pub fn new(body: &Body) -> Self {
        Self {
            is_coherent: body.instructions.iter().any(orders_device),
            ..Self::default()
        }
    }
}

impl<'a> Emitter<'a> {
    /// CUDA's rounds read the counts, whether the kernel does or not.
    pub(super) fn reserve_slots(&mut self) {
        if self.variant.counted.is_some() {
            self.slot(Role::Counts);
        }
    }

    pub(super) fn slot(&mut self, role: Role) -> Memory {
        let slots = &mut self.memories.slots;
        if let Some(known) = slots.iter().position(|it| it.role == role) {
            return Memory::Slot(known);
        }
        let (bindings, written) = (&self.kernel.bindings, SlotKind::Storage { writable: true });
        let read = SlotKind::Storage { writable: false };
        let (name, kind, bytes) = match role {
            Role::Binding(at) => {
                let binding = &bindings.all[at];
                let kind = match binding.kind {
                    SlotKind::Storage { writable } if writable || self.variant.windows => written,
                    _ => read,
                };
                (binding.name.as_str(), kind, binding.layout.size())
            }
            Role::Report => ("isogpu_report", written, 4 * report::WORDS as u32),
            Role::Log => ("isogpu_log", written, 4 * log::WORDS as u32),
            Role::Counts => ("isogpu_counts", read, 16),
            Role::Ticket => ("isogpu_ticket", SlotKind::Uniform, 16),
            Role::Grid => ("isogpu_grid", SlotKind::Uniform, 32),
            _ => (
                "isogpu_parameters",
                SlotKind::Uniform,
                bindings.packed_bytes,
            ),
        };
        slots.push(Wanted {
            name: name.to_owned(),
            role,
            kind,
            bytes,
            has_atomics: false,
        });
        Memory::Slot(slots.len() - 1)
    }

    /// The word that is `offset` bytes into `memory`.
    pub(super) fn word_at(&self, memory: Memory, offset: u32) -> Access {
        Access {
            memory,
            indices: Vec::new(),
            offset,
            scalar_bytes: 4,
            line: self.place,
            is_volatile: false,
        }
    }

    /// A word that the launch gives in the slot of `role`.
    pub(super) fn launch_word(&mut self, role: Role, offset: u32) -> Number<'a> {
        let memory = self.slot(role);
        self.code.preload(
            Type::U32,
            Access {
                line: 0,
                ..self.word_at(memory, offset)
            },
        )
    }

    pub(super) fn tally(&mut self) -> Memory {
        let Memories {
            tally, workgroup, ..
        } = &mut self.memories;
        *tally.get_or_insert_with(|| {
            let (name, bytes) = ("isogpu_tally".to_owned(), 4);
            workgroup.push(Variable { name, bytes });
            Memory::Workgroup(workgroup.len() - 1)
        })
    }

    /// An allocation's length in bytes.
    pub(super) fn length(&mut self, allocation: usize) -> Number<'a> {
        let (kernel, binding) = (self.kernel, self.kernel.bindings.of_allocation[allocation]);
        match (kernel.allocations.all[allocation].bytes, binding) {
            (None, Some(at)) => {
                self.launch_word(Role::Parameters, kernel.bindings.passings[at].at + 4)
            }
            (bytes, _) => self.code.word(bytes.unwrap_or(0)),
        }
    }

    /// The memory that holds an allocation, and the byte at which it starts there.
    pub(super) fn home(&mut self, allocation: usize) -> (Memory, Number<'a>) {
        let (kernel, code) = (self.kernel, self.code);
        let (whole, start) = kernel.allocations.whole(allocation);
        let own = &kernel.allocations.all[whole];
        if let Some(at) = kernel.bindings.of_allocation[whole]
            .filter(|it| own.space != Space::Parameter || self.variant.stored_values.contains(it))
        {
            let start = match own.bytes.is_none() && self.variant.windows {
                true => self.launch_word(Role::Parameters, kernel.bindings.passings[at].at),
                false => code.word(0),
            };
            let memory = self.slot(Role::Binding(at));
            if let Memory::Slot(slot) = memory {
                self.memories.slots[slot].has_atomics = own.used.has_atomics;
            }
            return (memory, start);
        }
        if own.space == Space::Parameter {
            return (
                self.slot(Role::Parameters),
                code.word(kernel.bindings.starts[whole]),
            );
        }
        let Memories {
            of_allocation,
            workgroup,
            private,
            tables,
            ..
        } = &mut self.memories;
        let memory = *of_allocation.entry(whole).or_insert_with(|| {
            let (name, bytes) = (own.name.clone(), own.bytes.unwrap_or(0).next_multiple_of(4));
            if own.origin == Origin::Table {
                let mut table = contents(&kernel.body, &kernel.allocations, whole);
                table.resize(bytes as usize, 0);
                tables.push(table);
                Memory::Table(tables.len() - 1)
            } else if own.space == Space::Shared {
                workgroup.push(Variable { name, bytes });
                Memory::Workgroup(workgroup.len() - 1)
            } else {
                private.push(Variable { name, bytes });
                Memory::Private(private.len() - 1)
            }
        });
        (memory, code.word(start))
    }
}
