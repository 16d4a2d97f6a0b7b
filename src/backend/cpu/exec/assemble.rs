//! From the IR to steps over places.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::Settings;
use super::address::Address;
use super::analysis::{Analysis, Item, ScopeKind};
use super::arithmetic::{self, Function, Places};
use super::machine::{Instruction, Masked};
use super::memory::{Action, Transfer};
use super::registers::{Layout, RegisterPlace, Shape};
use super::rounding;
use super::sanitizer::Seen;
use super::subgroup::{self, Combination};
use crate::error::{Error, Result};
use crate::shader::ir::{
    Access, Atomic, Binary, Fusion, Input, Kernel, Lane, Memory, Operand, Operation, Register,
    Scope, Statement, Subgroup, Type, Unary, Width,
};
use crate::shader::variation::scramble;

/// Spare registers, by purpose. Those below this hold an instruction's flushed operands.
const INTERMEDIATE: usize = 3;
const BEFORE_MERGE: usize = 4;

/// A kernel's steps, and what has to be in place before the first.
pub(super) struct Code {
    pub steps: Vec<Instruction>,
    pub layout: Layout,
    /// Keyed by the bits, and whether there are 64 of them.
    pub constants: FxHashMap<(u64, bool), RegisterPlace>,
    pub inputs: FxHashMap<Input, RegisterPlace>,
    /// The variables, numbered as regions, and the size of the smallest scalar in each.
    pub memories: Vec<(Memory, u32)>,
    /// How many masks of waiting lanes the steps use.
    pub masks: usize,
    pub addresses: usize,
}

/// `watched` says which memory the sanitiser sees. The sums of a kernel that `compensates` never round at random.
pub(super) fn assemble(
    kernel: &Kernel,
    analysis: &Analysis,
    lanes: usize,
    settings: Settings,
    compensates: bool,
    watched: &dyn Fn(Memory) -> bool,
) -> Result<Code> {
    let mut assembler = Assembler {
        kernel,
        analysis,
        settings,
        compensates,
        watched,
        code: Code {
            steps: Vec::new(),
            layout: Layout::new(lanes),
            constants: FxHashMap::default(),
            inputs: FxHashMap::default(),
            memories: Vec::new(),
            masks: 0,
            addresses: 0,
        },
        places: vec![None; kernel.registers.len()],
        spares: FxHashMap::default(),
        regions: FxHashMap::default(),
        position: 0,
    };
    assembler.place_registers()?;
    assembler.body()?;
    Ok(assembler.code)
}

struct Assembler<'a> {
    kernel: &'a Kernel,
    analysis: &'a Analysis<'a>,
    settings: Settings,
    compensates: bool,
    watched: &'a dyn Fn(Memory) -> bool,
    code: Code,
    places: Vec<Option<RegisterPlace>>,
    spares: FxHashMap<(usize, Shape), RegisterPlace>,
    regions: FxHashMap<Memory, usize>,
    /// Of the item in hand.
    position: usize,
}

fn malformed(what: impl std::fmt::Debug) -> Error {
    Error::internal(format!("the CPU cannot execute {what:?}"))
}

impl Assembler<'_> {
    fn shape(&self, register: Register) -> Shape {
        Shape {
            varying: self.analysis.varying[register.index()],
            wide: self.width(register) == Width::Bits64,
        }
    }

    fn width(&self, register: Register) -> Width {
        self.kernel.registers[register.index()]
    }

    /// Gives each register the place that was freed last, which is the likeliest to be in cache.
    fn place_registers(&mut self) -> Result<()> {
        let lives = &self.analysis.lives;
        for &(item, _) in &self.analysis.items {
            if let Item::Plain(&Statement::Assign { result, operation }) = item
                && let Operation::Input(input) = operation
                && lives[result.index()].is_some_and(|life| life.writes == 1)
                && self.shape(result).varying == self.analysis.input_varies(input)
            {
                self.places[result.index()] = Some(self.input(input)?);
            }
        }

        let unplaced = (0..lives.len()).filter(|&index| self.places[index].is_none());
        let mut by_start: Vec<_> = unplaced
            .filter_map(|index| Some((lives[index]?, Register(index as u32))))
            .collect();
        by_start.sort_by_key(|(life, _)| life.start);
        let mut alive = BinaryHeap::<Reverse<(usize, Register)>>::new();
        let mut free = FxHashMap::<Shape, Vec<RegisterPlace>>::default();
        for (life, register) in by_start {
            while let Some(&Reverse((end, dead))) = alive.peek()
                && end < life.start
            {
                alive.pop();
                let place = self.places[dead.index()];
                free.entry(self.shape(dead)).or_default().extend(place);
            }
            let shape = self.shape(register);
            let place = match free.entry(shape).or_default().pop() {
                Some(place) => place,
                None => self.code.layout.add(shape)?,
            };
            self.places[register.index()] = Some(place);
            alive.push(Reverse((life.end, register)));
        }
        Ok(())
    }

    fn place(&mut self, operand: Operand, width: Width) -> Result<RegisterPlace> {
        let bits = match operand {
            Operand::Register(register) => {
                let place = self.places[register.index()].filter(|_| self.width(register) == width);
                return place.ok_or_else(|| malformed((register, width)));
            }
            Operand::Constant(1) if width == Width::Bool => u32::MAX.into(),
            Operand::Constant(bits) => bits,
        };
        let (varying, wide) = (false, width == Width::Bits64);
        let Code {
            layout, constants, ..
        } = &mut self.code;
        layout.find_or_add(constants, (bits, wide), Shape { varying, wide })
    }

    fn word(&mut self, word: u32) -> Result<RegisterPlace> {
        self.place(Operand::Constant(word.into()), Width::Bits32)
    }

    fn input(&mut self, input: Input) -> Result<RegisterPlace> {
        let (varying, wide) = (self.analysis.input_varies(input), false);
        let Code { layout, inputs, .. } = &mut self.code;
        layout.find_or_add(inputs, input, Shape { varying, wide })
    }

    fn spare(&mut self, purpose: usize, shape: Shape) -> Result<RegisterPlace> {
        let layout = &mut self.code.layout;
        layout.find_or_add(&mut self.spares, (purpose, shape), shape)
    }

    /// Lays out the control flow. Until the end, a jump holds the number of the scope at whose close it lands.
    fn body(&mut self) -> Result<()> {
        let Analysis { items, scopes, .. } = self.analysis;
        let mut landings = vec![0; scopes.len()];
        let mut masks = vec![0; scopes.len()];
        // The open scopes where lanes wait. With no lane left, control goes to the close of the last.
        let mut divergent = Vec::new();
        let mut position = 0;
        while let Some(&(item, _)) = items.get(position) {
            self.position = position;
            position += 1;
            let steps = &mut self.code.steps;
            match item {
                Item::Plain(statement) => self.statement(statement)?,
                Item::Break(to) => steps.push(match scopes[to].divergent {
                    true => Instruction::Leave {
                        waiting: masks[to],
                        if_none: divergent.last().copied().unwrap_or(0),
                    },
                    false => Instruction::Jump { to },
                }),
                Item::Open(scope) => {
                    (landings[scope], masks[scope]) = (steps.len(), divergent.len());
                    if scopes[scope].divergent {
                        divergent.push(scope);
                        self.code.masks = self.code.masks.max(divergent.len());
                    }
                    let ScopeKind::Accept {
                        condition,
                        has_reject,
                    } = scopes[scope].kind
                    else {
                        continue;
                    };
                    let condition = self.place(condition, Width::Bool)?;
                    self.code.steps.push(match items[position..] {
                        _ if scopes[scope].divergent => Instruction::Split {
                            condition,
                            waiting: masks[scope],
                            if_none: scope,
                        },
                        [(Item::Break(to), _), ..] if !has_reject && !scopes[to].divergent => {
                            position += 1;
                            let when = true;
                            Instruction::JumpIf {
                                condition,
                                when,
                                to,
                            }
                        }
                        _ => Instruction::JumpIf {
                            condition,
                            when: false,
                            to: scope,
                        },
                    });
                }
                Item::Close(scope) => {
                    let (kind, waiting) = (scopes[scope].kind, masks[scope]);
                    if let ScopeKind::Loop = kind {
                        steps.extend(self.analysis.waits.then_some(Instruction::Pause));
                        steps.extend(
                            self.settings
                                .most_rounds
                                .map(|most| Instruction::Round { most }),
                        );
                        steps.push(Instruction::Jump { to: scope });
                        continue;
                    }
                    let reject = match (kind, items.get(position)) {
                        (ScopeKind::Accept { has_reject, .. }, Some(&(Item::Open(next), _))) => {
                            has_reject.then_some(next)
                        }
                        _ => None,
                    };
                    if scopes[scope].divergent {
                        landings[scope] = steps.len();
                        divergent.pop();
                        steps.push(match reject {
                            Some(if_none) => Instruction::Swap { waiting, if_none },
                            None => Instruction::Join {
                                waiting,
                                if_none: divergent.last().copied().unwrap_or(0),
                            },
                        });
                    } else {
                        steps.extend(reject.map(|to| Instruction::Jump { to }));
                        landings[scope] = steps.len();
                    }
                }
            }
        }

        for step in &mut self.code.steps {
            if let Instruction::Jump { to }
            | Instruction::JumpIf { to, .. }
            | Instruction::Split { if_none: to, .. }
            | Instruction::Swap { if_none: to, .. }
            | Instruction::Leave { if_none: to, .. }
            | Instruction::Join { if_none: to, .. } = step
            {
                *to = landings[*to];
            }
        }
        Ok(())
    }

    fn statement(&mut self, statement: &Statement) -> Result<()> {
        let (action, access, operands) = match statement {
            &Statement::Assign { result, operation } => return self.assign(result, operation),
            &Statement::Subgroup { result, op } => return self.subgroup(result, op),
            Statement::Barrier {
                scope: Scope::Memory { .. },
                ..
            } => {
                self.code.steps.push(Instruction::Fence);
                return Ok(());
            }
            &Statement::Barrier { scope, line } => {
                let barrier = Instruction::Barrier { scope, line };
                self.code
                    .steps
                    .extend(self.settings.sanitize.then_some(barrier));
                return Ok(());
            }
            Statement::Load { results, access } => {
                let operands = results.iter().map(|&at| Some(Operand::Register(at)));
                (Action::Load, access, operands.collect())
            }
            Statement::Store { values, access } => {
                let operands = values.iter().copied().map(Some);
                (Action::Store, access, operands.collect())
            }
            &Statement::Atomic {
                result,
                op,
                ty,
                ref access,
            } => {
                let (value, expected) = match op {
                    Atomic::Load => (None, None),
                    Atomic::Store(value) | Atomic::Exchange(value) | Atomic::Update(_, value) => {
                        (Some(value), None)
                    }
                    Atomic::CompareExchange { expected, value } => (Some(value), Some(expected)),
                };
                let operands = vec![result.map(Operand::Register), value, expected];
                (Action::Atomic(op, ty), access, operands)
            }
            _ => return Err(malformed("control flow as a plain statement")),
        };

        let (varying, wide) = (true, access.scalar_bytes == 8);
        let width = if wide { Width::Bits64 } else { Width::Bits32 };
        let mut places = [self.spare(BEFORE_MERGE, Shape { varying, wide })?; 4];
        for (place, operand) in places.iter_mut().zip(&operands) {
            if let &Some(operand) = operand {
                *place = self.place(operand, width)?;
            }
        }
        let is_atomic = matches!(action, Action::Atomic(..));
        let address = self.address(access, if is_atomic { 1 } else { operands.len() })?;
        // What is volatile in a buffer does not race: CUDA's blocks signal to each other by it.
        let is_shared = matches!(access.memory, Memory::Workgroup(_));
        let can_race = is_shared || !access.is_volatile;
        if can_race && (self.watched)(access.memory) {
            let (reads, writes) = match action {
                Action::Load | Action::Atomic(Atomic::Load, _) => (true, false),
                Action::Store | Action::Atomic(Atomic::Store(_) | Atomic::Exchange(_), _) => {
                    (false, true)
                }
                Action::Atomic(..) => (true, true),
            };
            let (address, seen) = (
                Box::new(address),
                Seen {
                    reads,
                    writes,
                    is_atomic,
                },
            );
            self.code.steps.push(Instruction::Watch { address, seen });
        }
        let transfer = Transfer::new(action, address, access.scalar_bytes.into(), places);
        let transfer = transfer.ok_or_else(|| malformed(statement))?;
        self.code
            .steps
            .push(Instruction::Transfer(Box::new(transfer)));
        Ok(())
    }

    /// Sums all the indices but one into a base, the uniform ones first.
    fn address(&mut self, access: &Access, scalars: usize) -> Result<Address> {
        let mut terms = Vec::new();
        for index in &access.indices {
            let place = self.place(Operand::Register(index.register), Width::Bits32)?;
            terms.push((place, index.stride));
        }
        let scalar_bytes = u32::from(access.scalar_bytes);
        let is_aligned = |bytes: u32| bytes.is_multiple_of(scalar_bytes);
        if !is_aligned(access.offset) || !terms.iter().all(|term| is_aligned(term.1)) {
            return Err(malformed(access));
        }

        terms.sort_by_key(|(place, _)| !place.is_uniform());
        let (index, stride) = terms.pop().unwrap_or((self.word(0)?, 0));
        let mut base = self.word(access.offset)?;
        for (index, stride) in terms {
            let (varying, wide) = (!index.is_uniform(), false);
            let operands = [base, index, self.word(stride)?];
            base = self.spare(INTERMEDIATE, Shape { varying, wide })?;
            self.compute(arithmetic::offset(), base, &operands);
        }
        let region = *self.regions.entry(access.memory).or_insert_with(|| {
            self.code.memories.push((access.memory, scalar_bytes));
            self.code.memories.len() - 1
        });
        let (_, smallest) = &mut self.code.memories[region];
        *smallest = scalar_bytes.min(*smallest);
        let mut inputs = self.code.inputs.iter();
        self.code.addresses += 1;
        Ok(Address {
            number: self.code.addresses - 1,
            region,
            base,
            index,
            is_by_lane: inputs.any(|(&it, &at)| at == index && self.analysis.numbers_lanes(it)),
            stride,
            bytes: scalar_bytes * scalars as u32,
            line: access.line,
        })
    }

    fn assign(&mut self, result: Register, operation: Operation) -> Result<()> {
        let (width, wide) = (self.width(result), self.shape(result).wide);
        let is_sign_change = matches!(operation, Operation::Unary(Unary::Negate | Unary::Abs, ..));
        // The function, its operands, the type that it reads them as, and the type that it gives.
        let (function, operands, from, to) = match operation {
            Operation::Input(input) => {
                let input = self.input(input)?;
                return match self.places[result.index()] == Some(input) {
                    true => Ok(()),
                    false => self.write(result, arithmetic::copy(false), &[input]),
                };
            }
            Operation::Copy(value) => {
                let value = self.place(value, width)?;
                return self.write(result, arithmetic::copy(wide), &[value]);
            }
            Operation::Select {
                condition,
                accept,
                reject,
            } => {
                let operands = [
                    self.place(condition, Width::Bool)?,
                    self.place(accept, width)?,
                    self.place(reject, width)?,
                ];
                return self.write(result, arithmetic::select(wide), &operands);
            }
            Operation::Unary(op, ty, a) => {
                let (from, to) = match op {
                    Unary::ToHalf => (Type::F32, Type::U32),
                    Unary::FromHalf => (Type::U32, Type::F32),
                    _ => (ty, ty),
                };
                (arithmetic::unary(op, ty), vec![a], from, to)
            }
            Operation::Binary(op @ (Binary::ShiftLeft | Binary::ShiftRight), ty, a, count) => {
                let function = arithmetic::binary(op, ty).ok_or_else(|| malformed(operation))?;
                let operands = [self.place(a, width)?, self.place(count, Width::Bits32)?];
                return self.write(result, function, &operands);
            }
            Operation::Binary(op, ty, a, b) => (arithmetic::binary(op, ty), vec![a, b], ty, ty),
            Operation::Compare(op, ty, a, b) => {
                (arithmetic::compare(op, ty), vec![a, b], ty, Type::Bool)
            }
            Operation::MultiplyAdd(fusion, ty, operands) => {
                let function = arithmetic::multiply_add(self.fuses(fusion), ty);
                (function, operands.to_vec(), ty, ty)
            }
            Operation::Convert { from, to, value } => {
                (arithmetic::convert(from, to), vec![value], from, to)
            }
        };
        let function = (self.at_random(operation).or(function)).filter(|_| to.width() == width);
        let mut function = function.ok_or_else(|| malformed(operation))?;
        let places = operands.iter().map(|&at| self.place(at, from.width()));
        let mut places = places.collect::<Result<Vec<_>>>()?;
        if is_sign_change {
            return self.write(result, function, &places);
        }

        let flushes = self.settings.flush_subnormals && from == Type::F32;
        if flushes {
            for (purpose, place) in places.iter_mut().enumerate() {
                let (varying, wide) = (!place.is_uniform(), false);
                let flushed = self.spare(purpose, Shape { varying, wide })?;
                self.compute(arithmetic::flush(), flushed, &[*place]);
                *place = flushed;
            }
        }
        if let Operation::MultiplyAdd(fusion, ty, [a, b, _]) = operation
            && !self.fuses(fusion)
            && (flushes || self.rounding_seed().is_some())
        {
            let [multiply, add] = [Binary::Multiply, Binary::Add].map(|op| {
                let random = self.at_random(Operation::Binary(op, ty, a, b));
                (random.or(arithmetic::binary(op, ty))).ok_or_else(|| malformed(op))
            });
            let product = self.spare(INTERMEDIATE, self.shape(result))?;
            self.compute(multiply?, product, &places[..2]);
            if flushes {
                self.compute(arithmetic::flush(), product, &[product]);
            }
            (function, places) = (add?, vec![product, places[2]]);
        }
        self.write_computed(result, to, function, &places)
    }

    fn rounding_seed(&self) -> Option<u32> {
        (self.settings.variation.filter(|it| it.rounding)).map(|it| it.seed)
    }

    /// The form of `operation` that rounds at random, if it is to.
    fn at_random(&self, operation: Operation) -> Option<Function> {
        self.rounding_seed()?;
        match operation {
            Operation::Binary(op, ty, ..) if op == Binary::Multiply || !self.compensates => {
                rounding::binary(op, ty)
            }
            Operation::MultiplyAdd(Fusion::Allowed | Fusion::Asked, ty, _) if !self.compensates => {
                rounding::fused(ty)
            }
            Operation::Unary(Unary::ToHalf, ..) => Some(rounding::to_half()),
            _ => None,
        }
    }

    fn fuses(&self, fusion: Fusion) -> bool {
        // The first two seeds fuse everything and nothing.
        let by_chance = self.rounding_seed().map(|seed| match seed {
            0 | 1 => seed == 0,
            _ => scramble(seed, self.position as u32) & 1 == 0,
        });
        let fuse = self.settings.fuse.or(by_chance);
        match fusion {
            Fusion::Allowed => fuse == Some(true),
            Fusion::Asked => fuse != Some(false),
            Fusion::Needed => true,
        }
    }

    fn subgroup(&mut self, result: Register, op: Subgroup) -> Result<()> {
        let width = self.width(result);
        match op {
            Subgroup::Ballot { condition, word } => {
                let operands = [self.place(condition, Width::Bool)?, self.word(word.into())?];
                self.write(result, subgroup::ballot(), &operands)
            }
            Subgroup::Shuffle { value, lane } => {
                let second = match lane {
                    Lane::First => Operand::Constant(0),
                    Lane::At(by) | Lane::Xor(by) | Lane::Up(by) | Lane::Down(by) => by,
                };
                let operands = [
                    self.place(value, width)?,
                    self.place(second, Width::Bits32)?,
                ];
                let function = subgroup::shuffle(lane, width == Width::Bits64);
                self.write(result, function, &operands)
            }
            Subgroup::Combine {
                op,
                ty,
                value,
                span,
            } => {
                let combined = self.spare(0, self.shape(result))?;
                let places = Places::new(combined, &[self.place(value, ty.width())?]);
                let combination = Combination { op, ty, span };
                self.code
                    .steps
                    .push(Instruction::Combine(combination, places));
                let last = match self.settings.flush_subnormals && ty == Type::F32 {
                    true => arithmetic::flush(),
                    false => arithmetic::copy(width == Width::Bits64),
                };
                self.write(result, last, &[combined])
            }
        }
    }

    /// As `write`, and then does to a float what strict mode and the imitations ask.
    fn write_computed(
        &mut self,
        result: Register,
        ty: Type,
        mut function: Function,
        operands: &[RegisterPlace],
    ) -> Result<()> {
        let flushes = self.settings.flush_subnormals && ty == Type::F32;
        let settle = arithmetic::settle_nan(ty).filter(|_| self.kernel.strict_float);
        let intermediate = [self.spare(INTERMEDIATE, self.shape(result))?];
        let mut operands = operands;
        for next in flushes.then(arithmetic::flush).into_iter().chain(settle) {
            self.compute(function, intermediate[0], operands);
            (function, operands) = (next, &intermediate);
        }
        self.write(result, function, operands)
    }

    fn write(
        &mut self,
        result: Register,
        function: Function,
        operands: &[RegisterPlace],
    ) -> Result<()> {
        let place = self.place(Operand::Register(result), self.width(result))?;
        if !self.analysis.needs_mask(result, self.position) {
            self.compute(function, place, operands);
            return Ok(());
        }
        let shape = self.shape(result);
        let masked = Masked {
            function,
            places: Places::new(place, operands),
            spare: self.spare(BEFORE_MERGE, shape)?,
            merge: arithmetic::merge(shape.wide),
        };
        self.code
            .steps
            .push(Instruction::ComputeActive(Box::new(masked)));
        Ok(())
    }

    fn compute(&mut self, function: Function, result: RegisterPlace, operands: &[RegisterPlace]) {
        let places = Places::new(result, operands);
        self.code.steps.push(Instruction::Compute(function, places));
    }
}
