//! Everything that a pointer can point into, and the address that each has.
//!
//! A kernel never sees a device's addresses. Each allocation has a constant one of its own, far from all others, so
//! arithmetic, comparison and storing of pointers are those of plain integers, and alike on every backend.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHashMap;

use super::limits::*;
use super::names::{bare, demangle};
use super::refusal::{Outcome, Refusal};
use super::syntax::{Body, Operand, Scalar, Space};

/// The distance between two allocations in global memory, and in the other spaces, as powers of two.
const GLOBAL_SPACING: u32 = 40;
const NEAR_SPACING: u32 = 22;
/// A generic address is this plus the 32-bit address in any space but the global one.
pub(super) const WINDOW: u64 = 0x7f << 32;

/// The compiler's own constants up to this size are part of the code.
const MAX_TABLE_BYTES: u64 = 8 << 10;

/// A pointer among the kernel's parameters.
#[derive(Clone, Debug)]
pub(super) struct Pointer {
    pub parameter: usize,
    pub offset: u32,
    pub name: String,
    pub is_const: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    /// It is the variable with the same number.
    Variable,
    /// A variable that the host never sees, such as a string.
    Table,
    Pointer {
        parameter: usize,
        offset: u32,
    },
    /// One array in a function's local memory.
    Part {
        frame: usize,
        start: u32,
    },
}

/// What the kernel may do to an allocation.
#[derive(Clone, Default)]
pub(super) struct Use {
    pub reads: bool,
    pub writes: bool,
    pub has_atomics: bool,
    /// An atomic of 16 bits, which is made on a whole word.
    pub has_narrow_atomics: bool,
    /// The sizes of the accesses, or-ed together.
    pub sizes: u32,
    /// The narrowest type that it is accessed as.
    pub scalar: Option<Scalar>,
}

pub(super) struct Allocation {
    pub name: String,
    pub space: Space,
    pub origin: Origin,
    /// `None` where the launch decides.
    pub bytes: Option<u32>,
    /// A store that may as well be meant for another allocation is not meant for this one.
    pub is_const: bool,
    pub used: Use,
}

pub(super) struct Allocations {
    pub all: Vec<Allocation>,
    /// The [`Origin::Part`] that an instruction takes the address of.
    pub parts: FxHashMap<usize, usize>,
    /// For each parameter, the offset and the allocation of each pointer in it.
    pub pointers: Vec<Vec<(u32, usize)>>,
    /// Makes a pointer that another kernel stored a wild one.
    salt: u64,
}

fn is_internal(name: &str) -> bool {
    let starts = ["$", "__cudart", "__unnamed", "__const_", "_ZTV", "__nv_"];
    starts.iter().any(|it| name.starts_with(it))
}

fn check_sizes(body: &Body) -> Outcome<()> {
    let limits = [
        (
            &[Space::Parameter][..],
            "the parameters' size in bytes",
            MAX_PARAMETER_BYTES.into(),
        ),
        (
            &[Space::Local],
            "a thread's local memory in bytes",
            MAX_LOCAL_BYTES,
        ),
        (
            &[Space::Shared],
            "the shared memory in bytes",
            MAX_SHARED_BYTES,
        ),
        (
            &[Space::Constant],
            "the constant memory in bytes",
            MAX_SHARED_BYTES,
        ),
        (
            &[Space::Global],
            "the size of the variables in bytes",
            MAX_VARIABLE_BYTES,
        ),
    ];
    for (spaces, what, limit) in limits {
        let mut total = 0u64;
        let declared = body.variables.iter().map(|it| &it.declared);
        for variable in declared.filter(|it| spaces.contains(&it.space)) {
            total = total.saturating_add(variable.bytes());
            if total > limit {
                return Err(Refusal::over_limit(variable.line, what, limit));
            }
            if variable.bytes() == 0 && !(variable.space == Space::Shared && variable.is_extern) {
                return Err(Refusal::damaged(
                    variable.line,
                    format!("`{}` has no size", variable.name),
                ));
            }
        }
    }
    Ok(())
}

impl Allocations {
    /// `parameters` has their names.
    pub fn new(
        body: &Body,
        symbol: &str,
        parameters: &[String],
        pointers: &[Pointer],
        dynamic_shared_bytes: u32,
    ) -> Outcome<Self> {
        check_sizes(body)?;
        let variables = body.variables.iter().enumerate().map(|(at, variable)| {
            let declared = &variable.declared;
            let (space, is_internal) = (declared.space, is_internal(declared.name));
            let is_module_level = matches!(space, Space::Global | Space::Constant);
            let is_table = is_module_level && is_internal && declared.bytes() <= MAX_TABLE_BYTES;
            Allocation {
                name: match space {
                    Space::Parameter => parameters[at].clone(),
                    Space::Local => "local memory".to_owned(),
                    Space::Shared => bare(&demangle(declared.name)),
                    _ => demangle(declared.name),
                },
                space,
                origin: if is_table {
                    Origin::Table
                } else {
                    Origin::Variable
                },
                bytes: Some(match declared.is_extern {
                    true => dynamic_shared_bytes,
                    false => declared.bytes() as u32,
                }),
                is_const: is_table || matches!(space, Space::Constant | Space::Parameter),
                used: Use::default(),
            }
        });
        let mut hasher = rustc_hash::FxHasher::default();
        symbol.hash(&mut hasher);
        let mut allocations = Self {
            all: variables.collect(),
            parts: FxHashMap::default(),
            pointers: vec![Vec::new(); parameters.len()],
            salt: hasher.finish() % 61,
        };
        for pointer in pointers {
            let (parameter, offset) = (pointer.parameter, pointer.offset);
            allocations.pointers[parameter].push((offset, allocations.all.len()));
            allocations.all.push(Allocation {
                name: pointer.name.clone(),
                space: Space::Global,
                origin: Origin::Pointer { parameter, offset },
                bytes: None,
                is_const: pointer.is_const,
                used: Use::default(),
            });
        }
        if allocations.all.len() > MAX_ALLOCATIONS {
            let what = "the number of parameters, pointers in them and variables";
            return Err(Refusal::over_limit(0, what, MAX_ALLOCATIONS));
        }
        allocations.split_frames(body);
        Ok(allocations)
    }

    /// A function's local arrays lie side by side in one variable. Compilers take the address of each as
    /// `add.u64 %rd, %SP, start`, and go on from there with `add.s64`.
    fn split_frames(&mut self, body: &Body) {
        let mut frames = FxHashMap::from_iter(body.frame_pointers.iter().map(|&it| (it, None)));
        let mut starts = Vec::new();
        for (at, instruction) in body.instructions.iter().enumerate() {
            let frame_of = |register| frames.get(&register).copied().flatten();
            let (to, frame) = match (instruction.name(), &instruction.operands[..]) {
                ("mov", &[Operand::Register(to), Operand::Variable(frame, 0)]) => (to, Some(frame)),
                ("cvta", &[Operand::Register(to), Operand::Register(from)]) => (to, frame_of(from)),
                ("add", &[_, Operand::Register(from), Operand::Integer(start)])
                    if instruction.opcode == "add.u64" =>
                {
                    let is_inside = |&it: &usize| {
                        self.all[it].space == Space::Local
                            && Some(start) < self.all[it].bytes.map(u64::from)
                    };
                    starts.extend(
                        frame_of(from)
                            .filter(is_inside)
                            .map(|it| (it, start as u32, at)),
                    );
                    continue;
                }
                _ => continue,
            };
            frames.entry(to).and_modify(|it| *it = frame);
        }
        starts.sort_unstable();
        let mut groups = starts.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)).peekable();
        while let Some(group) = groups
            .next()
            .filter(|_| self.all.len() < 2 * MAX_ALLOCATIONS)
        {
            let (frame, start, _) = group[0];
            let next = groups
                .peek()
                .filter(|it| it[0].0 == frame)
                .map(|it| it[0].1);
            self.parts
                .extend(group.iter().map(|it| (it.2, self.all.len())));
            self.all.push(Allocation {
                name: "a local array".to_owned(),
                space: Space::Local,
                origin: Origin::Part { frame, start },
                bytes: next.or(self.all[frame].bytes).map(|end| end - start),
                is_const: false,
                used: Use::default(),
            });
        }
    }

    /// Whether threads may hand each other data through a buffer. A barrier that orders none is cheaper.
    pub fn has_shared_buffer(&self) -> bool {
        let mut buffers = self.all.iter().filter(|it| it.space == Space::Global);
        buffers.any(|it| it.used.writes)
    }

    /// The allocation that holds the bytes of this one, and where they start in it.
    pub fn whole(&self, number: usize) -> (usize, u32) {
        match self.all[number].origin {
            Origin::Part { frame, start } => (frame, start),
            _ => (number, 0),
        }
    }

    /// Its address in its own space, or else its generic one.
    pub fn address(&self, number: usize, is_generic: bool) -> u64 {
        let (whole, start) = self.whole(number);
        let tag = whole as u64 + 1;
        match self.all[whole].space {
            Space::Global => (self.salt << 10 | tag) << GLOBAL_SPACING,
            _ => (tag << NEAR_SPACING) + u64::from(start) + if is_generic { WINDOW } else { 0 },
        }
    }

    /// An address that is nearer than this to an allocation's is taken to be meant for it.
    pub fn reach(&self, number: usize) -> u64 {
        match self.all[number].space {
            Space::Global => 1 << (GLOBAL_SPACING - 1),
            _ => 1 << (NEAR_SPACING - 1),
        }
    }
}
