//! Loads, stores and fences.

use super::Emitter;
use super::addresses::{Request, Target};
use crate::shader::ir::{Memory, Operation, Scope, Statement, Type};
use crate::shader::lift::provenance::{Touch, in_parameter};
use crate::shader::lift::refusal::Outcome;
use crate::shader::lift::syntax::{Modifiers, Operand, Scalar, Space};
use crate::shader::lower::{Cell, Number};
use crate::shader::{BoundsPolicy, ir};

/// What an instruction's modifiers say of the order of memory.
#[derive(Clone, Copy)]
pub(super) struct Order {
    /// Another thread may write the place meanwhile.
    is_strong: bool,
    releases: bool,
    acquires: bool,
    is_for_device: bool,
}

impl Order {
    /// Also takes the space, and the hints for the caches.
    pub fn take(m: &mut Modifiers) -> Self {
        m.take_with(Space::parse);
        m.ignore(|it| it.starts_with("L1::") || it.starts_with("L2::") && it != "L2::cache_hint");
        m.ignore(|it| {
            matches!(
                it,
                "weak" | "nc" | "ca" | "cs" | "lu" | "wb" | "wt" | "mmio"
            )
        });
        let order = m.take_any(&[
            "volatile", "cv", "cg", "relaxed", "acquire", "release", "acq_rel", "sc",
        ]);
        Self {
            is_strong: order.is_some_and(|it| it != "cg"),
            releases: matches!(order, Some("release" | "acq_rel" | "sc")),
            acquires: matches!(order, Some("acquire" | "acq_rel" | "sc")),
            is_for_device: m.take_any(&["cta", "gl", "gpu", "sys"]) != Some("cta"),
        }
    }
}

impl<'a> Emitter<'a> {
    fn push_fence(&self, order: Order) {
        let (scope, line) = (
            Scope::Memory {
                device: order.is_for_device,
            },
            self.place,
        );
        self.code.push(Statement::Barrier { scope, line });
    }

    pub(super) fn fence(&mut self, m: &mut Modifiers) -> Outcome<()> {
        self.push_fence(Order::take(m));
        m.operands::<0>().map(drop)
    }

    /// Writes `access` between the fences that `order` asks for.
    pub(super) fn in_order<T>(
        &mut self,
        order: Order,
        access: impl FnOnce(&mut Self) -> Outcome<T>,
    ) -> Outcome<T> {
        if order.releases {
            self.push_fence(order);
        }
        let result = access(self);
        if order.acquires && self.code.is_reachable() {
            self.push_fence(order);
        }
        result
    }

    /// Has `make` write the access for the allocation that the address is in. It gives `results` values of `ty`,
    /// which are zeros where there is none.
    pub(super) fn reach(
        &mut self,
        touch: &Touch,
        line: u32,
        (results, ty): (u32, Type),
        make: &dyn Fn(&mut Self, Target<'a>, &Request<'a>) -> Vec<Number<'a>>,
    ) -> Outcome<Vec<Number<'a>>> {
        let (code, kernel) = (self.code, self.kernel);
        let is_narrow =
            matches!(*touch.base, Operand::Register(it) if kernel.body.registers[it].bits < 64);
        let mut base = self.read(
            touch.base,
            if is_narrow { Scalar::U32 } else { Scalar::U64 },
            line,
        )?;
        if let (&Operand::Variable(variable, offset), None) = (touch.base, touch.space) {
            base = code.constant(
                Type::U64,
                kernel
                    .allocations
                    .address(variable, true)
                    .wrapping_add(offset),
            );
        }
        let request = Request {
            base,
            offset: touch.offset,
            space: touch.space,
            scalar_bytes: touch.scalar.bytes(),
            bytes: touch.bytes(),
            verb: match (touch.reads, touch.writes) {
                (true, true) => "an atomic operation",
                (true, false) => "a load",
                (false, _) => "a store",
            },
        };
        let mut candidates = kernel.provenance.candidates(
            &kernel.allocations,
            touch.base,
            touch.space,
            touch.writes,
        );
        // The launch provides only for what the analysis saw, and it does not see `printf` read its arguments.
        candidates.retain(|&it| {
            let own = &kernel.allocations.all[it];
            own.space == Space::Local || own.used.sizes & touch.bytes() != 0
        });
        let zeros = vec![code.constant(ty, 0); results as usize];
        if let ([only], true) = (&candidates[..], kernel.provenance.is_known(touch.base)) {
            let target = self.locate(&request, *only);
            return Ok(target.map_or(zeros, |it| make(self, it, &request)));
        }
        candidates.retain(|&it| self.pointer(it, true) != 0);
        self.settle_checks();
        let cells: Vec<Cell> = zeros.iter().map(|_| code.cell(ty)).collect();
        let write = |values: Vec<Number>| {
            cells
                .iter()
                .zip(values)
                .for_each(|(&cell, it)| code.write(cell, it))
        };
        write(zeros);
        let mut is_somewhere = code.constant(Type::Bool, 0);
        for allocation in candidates {
            self.check_size(line)?;
            if !code.is_reachable() {
                break;
            }
            let is_here = self.is_near(request.address(), allocation, touch.space.is_none());
            is_somewhere = is_somewhere | is_here;
            self.only_where(is_here, |this| {
                if let Some(target) = this.locate(&request, allocation) {
                    write(make(this, target, &request));
                }
                Ok(())
            })?;
        }
        if self.options.bounds == BoundsPolicy::Report {
            self.check_wild(&request, is_somewhere);
        }
        Ok(cells.iter().map(|&it| code.read(it)).collect())
    }

    /// Adds `statement`, to run where `is_valid`. Elsewhere its results are zeros.
    pub(super) fn push_where(&self, is_valid: Number, statement: Statement) {
        if is_valid.constant().is_some() {
            return self.code.push(statement);
        }
        for &result in statement.writes() {
            let operation = Operation::Copy(ir::Operand::Constant(0));
            self.code.push(Statement::Assign { result, operation });
        }
        let (condition, accept, reject) = (is_valid.operand, vec![statement], Vec::new());
        self.code.push(Statement::If {
            condition,
            accept,
            reject,
        });
    }

    fn adjust(&self, target: &mut Target, is_strong: bool) {
        let is_shared = match target.access.memory {
            Memory::Slot(at) => {
                self.memories.slots[at].kind == crate::shader::SlotKind::Storage { writable: true }
            }
            memory => matches!(memory, Memory::Workgroup(_)),
        };
        target.access.is_volatile |= is_strong && is_shared;
    }

    /// The bits of each scalar.
    pub(super) fn load(
        &mut self,
        touch: &Touch,
        is_strong: bool,
        line: u32,
    ) -> Outcome<Vec<Number<'a>>> {
        let (kernel, ty) = (self.kernel, touch.scalar.held_as().width().unsigned());
        let mut values = self.reach(touch, line, (touch.count, ty), &|this, mut target, _| {
            this.adjust(&mut target, is_strong);
            let (results, values) = (0..touch.count).map(|_| this.code.result(ty)).unzip();
            this.push_where(
                target.is_valid,
                Statement::Load {
                    results,
                    access: target.access,
                },
            );
            values
        })?;
        // As a constant, a pointer's address cancels out of every offset.
        if let Some((parameter, offset)) =
            in_parameter(&kernel.body, &kernel.registers, touch).filter(|_| ty == Type::U64)
        {
            for (part, value) in (0..).zip(&mut values) {
                let mut pointers = kernel.allocations.pointers[parameter].iter();
                if let Some(pointer) =
                    pointers.find(|it| u64::from(it.0) == offset.wrapping_add(8 * part))
                {
                    *value = self.code.constant(ty, self.pointer(pointer.1, true));
                }
            }
        }
        Ok(values)
    }

    /// `ld` and `st`.
    pub(super) fn transfer(&mut self, m: &mut Modifiers) -> Outcome<()> {
        let (order, line) = (Order::take(m), m.instruction.line);
        let (scalar, _) = (m.scalar(|it| it.bits >= 8)?, m.take_any(&["v2", "v4"]));
        m.finish()?;
        let touch =
            Touch::of(m.instruction).ok_or_else(|| m.instruction.damaged("has no address"))?;
        let operands = m.operands::<2>()?[usize::from(touch.writes)].parts();
        if touch.bytes() > 16 {
            return Err(m.instruction.unsupported("accesses of more than 128 bits"));
        }
        if operands.len() != touch.count as usize {
            return Err(m
                .instruction
                .damaged(format_args!("moves {} values", touch.count)));
        }
        if touch.reads {
            let values = self.in_order(order, |this| this.load(&touch, order.is_strong, line))?;
            return (operands.iter().zip(values))
                .try_for_each(|(to, value)| self.write(to, scalar, value, line));
        }
        let values = operands
            .iter()
            .map(|it| Ok(self.read(it, scalar, line)?.operand));
        let values = values.collect::<Outcome<Vec<_>>>()?;
        let store = |this: &mut Self, mut target: Target<'a>, _: &Request| {
            this.adjust(&mut target, order.is_strong);
            this.push_where(
                target.is_valid,
                Statement::Store {
                    values: values.clone(),
                    access: target.access,
                },
            );
            Vec::new()
        };
        self.in_order(order, |this| {
            this.reach(&touch, line, (0, Type::U32), &store)
        })
        .map(drop)
    }
}
