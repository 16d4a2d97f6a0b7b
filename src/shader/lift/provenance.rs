//! Which allocations each register may point into, and how many of its low bits are zero.
//!
//! Both take no account of the order of instructions, which loses little: a compiler gives nearly every value a
//! register of its own. Safety rests on neither. They choose which checks are made, and each access is then checked.

use std::collections::VecDeque;

use smallvec::SmallVec;

use super::allocations::{Allocations, Origin};
use super::registers::Registers;
use super::syntax::{Body, Instruction, Operand, Scalar, Space};

/// A larger set stands for every allocation.
const MAX_MEMBERS: usize = 64;
/// No access needs more.
pub(super) const MAX_ZEROS: u32 = 4;

/// Of allocations, in order.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Set(SmallVec<[u16; 4]>);

impl Set {
    fn of(number: usize) -> Self {
        Self(SmallVec::from_slice(&[number as u16]))
    }

    fn is_everything(&self) -> bool {
        self.0.len() > MAX_MEMBERS
    }

    /// Returns whether it grew.
    fn add(&mut self, other: &Self) -> bool {
        let before = self.0.len();
        for member in &other.0 {
            if let (Err(at), false) = (self.0.binary_search(member), self.is_everything()) {
                self.0.insert(at, *member);
            }
        }
        self.0.len() > before
    }

    pub fn members(&self, allocations: &Allocations) -> Vec<usize> {
        match self.is_everything() {
            true => (0..allocations.all.len()).collect(),
            false => self.0.iter().map(|&it| it.into()).collect(),
        }
    }
}

/// What a load, a store or an atomic does.
#[derive(Clone, Copy)]
pub(super) struct Touch<'i, 'a> {
    pub base: &'i Operand<'a>,
    pub offset: u64,
    /// `None` for a generic address.
    pub space: Option<Space>,
    pub scalar: Scalar,
    pub count: u32,
    pub reads: bool,
    pub writes: bool,
}

impl<'i, 'a> Touch<'i, 'a> {
    pub fn of(instruction: &'i Instruction<'a>) -> Option<Self> {
        let (at, reads, writes) = match instruction.name() {
            "ld" | "ldu" => (1, true, false),
            "st" => (0, false, true),
            "atom" => (1, true, true),
            "red" => (0, true, true),
            _ => return None,
        };
        let Operand::Address(base, offset) = instruction.operands.get(at)? else {
            return None;
        };
        let count = [("v2", 2), ("v4", 4)]
            .into_iter()
            .find(|it| instruction.has(it.0));
        Some(Self {
            base,
            offset: *offset,
            space: instruction.words().find_map(Space::parse),
            scalar: instruction.scalar().filter(|it| it.bits >= 8)?,
            count: count.map_or(1, |it| it.1),
            reads,
            writes,
        })
    }

    pub fn bytes(&self) -> u32 {
        self.scalar.bytes() * self.count
    }
}

/// The parameter that an address is a constant way into, and that offset.
pub(super) fn in_parameter(
    body: &Body,
    registers: &Registers,
    touch: &Touch,
) -> Option<(usize, u64)> {
    let (mut base, mut offset) = (touch.base, touch.offset);
    for _ in 0..4 {
        let usage = match *base {
            Operand::Variable(variable, more) => {
                let is_parameter = body.variables[variable].declared.space == Space::Parameter;
                return is_parameter.then_some((variable, offset.wrapping_add(more)));
            }
            Operand::Register(register) => {
                Some(&registers.usages[register]).filter(|it| it.is_value)?
            }
            _ => return None,
        };
        let definition = &body.instructions[usage.writes[0].instruction];
        (base, offset) = match (definition.name(), definition.sources()) {
            ("mov" | "cvta", [from]) => (from, offset),
            ("add", [from, Operand::Integer(more)]) => (from, offset.wrapping_add(*more)),
            _ => return None,
        };
    }
    None
}

pub(super) struct Provenance {
    sets: Vec<Set>,
    pub zeros: Vec<u32>,
    /// Their addresses are in memory, so a load may give one.
    escaped: Set,
    /// Their addresses have gone where the analysis does not follow.
    exposed: Set,
}

impl Provenance {
    pub fn of(body: &Body, registers: &Registers, allocations: &Allocations) -> Self {
        let mut found = Self {
            sets: vec![Set::default(); body.registers.len()],
            zeros: vec![MAX_ZEROS; body.registers.len()],
            escaped: Set::default(),
            exposed: Set::default(),
        };
        for address in body.variables.iter().flat_map(|it| &it.addresses) {
            found.escaped.add(&Set::of(address.variable));
        }
        let instructions = &body.instructions;
        let loads = (0..instructions.len()).filter(|&at| loads_pointer(&instructions[at]));
        let loads = Vec::from_iter(loads);
        let (mut pending, mut is_pending) = (
            VecDeque::from_iter(0..instructions.len()),
            vec![true; instructions.len()],
        );
        while let Some(at) = pending.pop_front() {
            is_pending[at] = false;
            let mut again = |at: usize| {
                if !std::mem::replace(&mut is_pending[at], true) {
                    pending.push_back(at);
                }
            };
            let (instruction, touch) = (&instructions[at], Touch::of(&instructions[at]));
            if touch.is_some_and(|it| it.writes) {
                let values = instruction
                    .sources()
                    .iter()
                    .filter(|it| !matches!(it, Operand::Address(..)));
                if found.escaped.add(&found.union(values)) {
                    loads.iter().copied().for_each(&mut again);
                }
            }
            let zeros = found.zeros_of_result(instruction);
            let results = instruction.result().map_or(&[][..], Operand::parts);
            for (part, result) in results.iter().enumerate() {
                let (set, zeros) = match (&touch, allocations.parts.get(&at)) {
                    (Some(touch), _) => match in_parameter(body, registers, touch) {
                        Some((parameter, offset)) => {
                            let bytes = u64::from(touch.scalar.bytes());
                            let start = offset.wrapping_add(part as u64 * bytes);
                            let mut pointers = allocations.pointers[parameter].iter();
                            let pointer = pointers.find(|it| start.wrapping_sub(it.0.into()) < 8);
                            let zeros = if bytes == 8 { MAX_ZEROS } else { 0 };
                            pointer.map_or((Set::default(), 0), |it| (Set::of(it.1), zeros))
                        }
                        None => (found.loaded(instruction, touch, allocations), 0),
                    },
                    (_, Some(&part)) => (Set::of(part), zeros),
                    _ => (found.computed(instruction), zeros),
                };
                result.registers(&mut |register| {
                    let is_pointer = body.registers[register].bits > 1;
                    let grew = is_pointer && found.sets[register].add(&set);
                    if grew || zeros < found.zeros[register] {
                        found.zeros[register] = found.zeros[register].min(zeros);
                        registers.usages[register]
                            .reads
                            .iter()
                            .for_each(|it| again(it.instruction));
                    }
                });
            }
        }
        found.exposed.add(&found.escaped.clone());
        found
    }

    pub fn set(&self, operand: &Operand) -> Set {
        self.union([operand])
    }

    fn union<'i, 'a: 'i>(&self, operands: impl IntoIterator<Item = &'i Operand<'a>>) -> Set {
        let mut all = Set::default();
        for operand in operands {
            operand.leaves(&mut |leaf| match *leaf {
                Operand::Register(register) => _ = all.add(&self.sets[register]),
                Operand::Variable(variable, _) => _ = all.add(&Set::of(variable)),
                _ => {}
            });
        }
        all
    }

    fn loaded(&self, instruction: &Instruction, touch: &Touch, allocations: &Allocations) -> Set {
        let mut set = Set::default();
        if loads_pointer(instruction) && touch.space != Some(Space::Parameter) {
            set.add(&self.escaped);
        }
        if !touch.scalar.is_float() {
            let read = self.set(touch.base).members(allocations);
            for pointer in read
                .iter()
                .filter_map(|&it| allocations.pointers.get(it))
                .flatten()
            {
                set.add(&Set::of(pointer.1));
            }
        }
        set
    }

    fn computed(&mut self, instruction: &Instruction) -> Set {
        let sources = instruction.sources();
        let (kept, lost): (&[Operand], &[Operand]) = match (instruction.name(), sources) {
            ("and", [_, Operand::Integer(..0x10_0000)])
            | ("setp" | "set" | "$printf" | "isspacep", _) => (&[], &[]),
            ("mad", [_, _, _]) => (&sources[2..], &sources[..2]),
            ("mul" | "div" | "rem" | "shl" | "shr", _) => (&[], sources),
            _ => (sources, &[]),
        };
        self.exposed.add(&self.union(lost));
        self.union(kept)
    }

    fn zeros_of_result(&self, instruction: &Instruction) -> u32 {
        let zeros = |operand: &Operand| match *operand {
            Operand::Register(register) => self.zeros[register],
            Operand::Integer(value) | Operand::Variable(_, value) => {
                value.trailing_zeros().min(MAX_ZEROS)
            }
            _ => 0,
        };
        let is_plain = |word| {
            let is_type = Scalar::parse(word).map(Scalar::is_integer);
            is_type.unwrap_or(matches!(word, "lo" | "wide" | "to") || Space::parse(word).is_some())
        };
        if !instruction.words().all(is_plain)
            || !matches!(instruction.result(), Some(Operand::Register(_)))
        {
            return 0;
        }
        let found = match (instruction.name(), instruction.sources()) {
            ("mov" | "cvta" | "cvt", [a]) | ("$extract", [a, Operand::Integer(0), _]) => zeros(a),
            ("$insert", [Operand::Integer(0), a, Operand::Integer(0), _]) => zeros(a),
            ("add" | "sub" | "or" | "xor" | "min" | "max", [a, b]) | ("selp", [a, b, _]) => {
                zeros(a).min(zeros(b))
            }
            ("and", [a, b]) => zeros(a).max(zeros(b)),
            ("mul", [a, b]) => zeros(a) + zeros(b),
            ("mad", [a, b, c]) => (zeros(a) + zeros(b)).min(zeros(c)),
            ("shl", [a, Operand::Integer(count @ ..64)]) => zeros(a) + *count as u32,
            ("shl", [a, _]) => zeros(a),
            _ => 0,
        };
        found.min(MAX_ZEROS)
    }

    /// The allocations that an address from `base` may be in.
    pub fn candidates(
        &self,
        allocations: &Allocations,
        base: &Operand,
        space: Option<Space>,
        writes: bool,
    ) -> Vec<usize> {
        let is_in_space = |&number: &usize| match (space, allocations.all[number].space) {
            // A function's parameter is copied to local memory when its address is taken.
            (None, _) | (Some(Space::Parameter), Space::Local) => true,
            (Some(wanted), own) => wanted == own,
        };
        let mut found = self.set(base).members(allocations);
        let is_known = !found.is_empty();
        if !is_known && matches!(base, Operand::Register(_)) {
            found = self.exposed.members(allocations);
        }
        found.retain(is_in_space);
        if writes {
            // Only where nothing else can be meant has `const` been cast away.
            let is_cast = is_known
                && found.len() == 1
                && matches!(allocations.all[found[0]].origin, Origin::Pointer { .. });
            found.retain(|&it| is_cast || !allocations.all[it].is_const);
        }
        if found.len() > 1 {
            found
                .iter_mut()
                .for_each(|it| *it = allocations.whole(*it).0);
            found.sort_unstable();
            found.dedup();
        }
        found
    }

    /// Whether `base` comes from a pointer. If not, its candidates are only a guess.
    pub fn is_known(&self, base: &Operand) -> bool {
        !self.set(base).0.is_empty()
    }

    /// Notes in each allocation what the kernel may do to it.
    pub fn note_uses(&self, body: &Body, allocations: &mut Allocations) {
        for (instruction, touch) in body
            .instructions
            .iter()
            .filter_map(|it| Some((it, Touch::of(it)?)))
        {
            for number in self.candidates(allocations, touch.base, touch.space, touch.writes) {
                let (used, scalar) = (&mut allocations.all[number].used, touch.scalar.lane());
                let is_atomic = matches!(instruction.name(), "atom" | "red");
                (used.reads, used.writes) = (used.reads | touch.reads, used.writes | touch.writes);
                used.has_atomics |= is_atomic;
                used.has_narrow_atomics |= is_atomic && touch.scalar.bits < 32;
                used.sizes |= touch.bytes();
                let rank = |it: Scalar| (it.bits, !it.is_float());
                used.scalar = used
                    .scalar
                    .filter(|&it| rank(it) <= rank(scalar))
                    .or(Some(scalar));
            }
        }
    }
}

fn loads_pointer(instruction: &Instruction) -> bool {
    let is_wide = |it: Scalar| it.bits == 64 && it.is_integer();
    matches!(instruction.name(), "ld" | "ldu" | "atom") && instruction.scalar().is_some_and(is_wide)
}
