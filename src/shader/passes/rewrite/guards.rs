//! Checks indices, and guards what uses them.
//!
//! Indexing only notes a [`Check`]. The load, store or atomic that uses the pointer is what gets
//! guarded, so a pointer that is out of bounds and never used is no error. Nothing but that one
//! operation goes under the guard, so barriers and subgroup operations stay where they were.

use naga::common::wgsl::TypeContext;
use naga::{
    AddressSpace, BinaryOperator, Expression, Scalar, ScalarKind, Statement, TypeInner, VectorSize,
};

use super::Rewriter;
use crate::shader::Role;
use crate::shader::passes::builder::{Builder, Value};
use crate::shader::passes::{fixed_length, tables};

/// One condition for an access to be in bounds.
#[derive(Clone, Copy)]
pub(super) struct Check {
    pub passes: Value,
    pub fault: Fault,
}

/// What to report if a check fails, laid out as in `Output::first_fault`.
#[derive(Clone, Copy)]
pub(super) enum Fault {
    Words([Value; 4]),
    /// A caller's check of a pointer argument, which it passes as one more argument.
    Passed(Value),
}

impl Rewriter<'_, '_> {
    /// The new form of the access `old` into `base`. Adds its check, if it needs one.
    pub(super) fn access(&mut self, old: Value, base: Value) -> Expression {
        let first_element = self.window(base, 0);
        let is_split = self.output.is_split(&self.old.expressions[base]);
        if !self.unproven[old.index()] && first_element.is_none() && !is_split {
            return self.copy(old);
        }
        let (given, scalar) = match self.old.expressions[old] {
            Expression::Access { index, .. } => (self.value(index), self.type_of(index).scalar()),
            Expression::AccessIndex { index, .. } => (self.code.word(index), None),
            _ => unreachable!("only an access has a base"),
        };
        let scalar = scalar.unwrap_or(Scalar::U32);
        let mut index = match (scalar.kind, scalar.width) {
            (ScalarKind::Uint, 4) => given,
            (ScalarKind::Sint, 2) => {
                let extended = self.code.convert(given, Scalar::I32);
                self.code.convert(extended, Scalar::U32)
            }
            _ => self.code.convert(given, Scalar::U32),
        };

        if self.unproven[old.index()] {
            // No array has 2^31 elements, so a negative index compares as too large.
            let length = self.length(base);
            let mut passes = self.code.binary(BinaryOperator::Less, index, length);
            let mut high = self.code.word(0);
            if scalar.width == 8 {
                let bits = self.code.word(32);
                let shifted = self.code.binary(BinaryOperator::ShiftRight, given, bits);
                high = self.code.convert(shifted, Scalar::U32);
                let fits = self.code.is_zero(high);
                passes = self.code.binary(BinaryOperator::LogicalAnd, passes, fits);
            }
            let site = self
                .output
                .add_site(self.code.span, self.name(base), scalar);
            let fault = Fault::Words([self.code.word(site + 1), index, length, high]);
            self.checks[old.index()].push(Check { passes, fault });

            if self.uses[old.index()].unguarded || self.type_of(base).pointer_space().is_none() {
                let zero = self.code.word(0);
                index = self.code.select(passes, index, zero);
            }
        }
        if let Some(first) = first_element {
            index = self.code.binary(BinaryOperator::Add, index, first);
        }
        let base = self.value(base);
        match is_split {
            true => tables::element(&mut self.code, base, index),
            false => Expression::Access { base, index },
        }
    }

    /// A word of the window through which the kernel sees `array`, if it has one.
    fn window(&mut self, array: Value, word: usize) -> Option<Value> {
        let shader = self.output.shader;
        if !self.output.variant.windows || self.fixed_length(array).is_some() {
            return None;
        }
        let variable = self.old.originating_global(array)?;
        let binding = shader.slots.iter().position(|it| it.global == variable)?;
        let windows = self.output.slot(Role::Windows);
        Some(self.code.read(windows, &[binding, word]))
    }

    fn fixed_length(&self, base: Value) -> Option<u32> {
        fixed_length(&self.output.shader.module, self.type_of(base))
    }

    pub(super) fn length(&mut self, base: Value) -> Value {
        if let Some(length) = self.fixed_length(base) {
            return self.code.word(length);
        }
        self.window(base, 1).unwrap_or_else(|| {
            let array = self.value(base);
            self.code.value(Expression::ArrayLength(array))
        })
    }

    /// What a report calls `base`: `tile`, `tile[]` or `scene.lights`.
    fn name(&self, base: Value) -> String {
        let module = &self.output.shader.module;
        let declared = match self.old.expressions[base] {
            Expression::GlobalVariable(it) => module.global_variables[it].name.as_ref(),
            Expression::LocalVariable(it) => self.old.local_variables[it].name.as_ref(),
            Expression::Constant(it) => module.constants[it].name.as_ref(),
            Expression::FunctionArgument(at) => self.old.arguments[at as usize].name.as_ref(),
            _ => self.old.named_expressions.get(&base),
        };
        match (declared, &self.old.expressions[base]) {
            (Some(name), _) => name.clone(),
            (_, Expression::Load { pointer }) => self.name(*pointer),
            (_, Expression::Access { base, .. }) => format!("{}[]", self.name(*base)),
            (_, Expression::AccessIndex { base, index }) => {
                let whole = match self.type_of(*base) {
                    TypeInner::Pointer { base, .. } => &module.types[*base].inner,
                    value => value,
                };
                let member = match whole {
                    TypeInner::Struct { members, .. } => members[*index as usize].name.as_ref(),
                    _ => None,
                };
                match member {
                    Some(member) => format!("{}.{member}", self.name(*base)),
                    None => format!("{}[{index}]", self.name(*base)),
                }
            }
            _ => module
                .to_ctx()
                .type_resolution_to_string(&self.info[base].ty),
        }
    }

    /// Runs `operation` only if the checks on `target` pass. Otherwise `result` becomes zero.
    pub(super) fn guard(
        &mut self,
        target: Value,
        result: Option<Value>,
        operation: impl FnOnce(&mut Builder),
    ) {
        let checks = self.checks[target.index()].iter().map(|check| check.passes);
        let and = |a, b| self.code.binary(BinaryOperator::LogicalAnd, a, b);
        let Some(condition) = checks.reduce(and) else {
            return operation(&mut self.code);
        };

        let carried = result.map(|old| (old, self.zeroed_carrier(old)));
        let accept = self.nested(|this| {
            operation(&mut this.code);
            if let Some((old, carrier)) = carried {
                let value = this.value(old);
                this.code.store(carrier, value);
            }
        });
        let reject = self.nested(|this| {
            if this.reports() {
                this.keep_if_first(target);
            }
        });
        self.code.push(Statement::If {
            condition,
            accept,
            reject,
        });
        if let Some((old, carrier)) = carried {
            self.values[old.index()] = Some(self.code.load(carrier));
        }
    }

    /// A variable that carries the value of `old` out of its guard.
    fn zeroed_carrier(&mut self, old: Value) -> Value {
        let ty = self.output.type_handle(&self.info[old].ty);
        let carrier = self.temporary(ty, AddressSpace::Function, None);
        let zero = self.code.value(Expression::ZeroValue(ty));
        self.code.store(carrier, zero);
        carrier
    }

    /// Notes that a check on `target` has failed, unless the thread has been out of bounds before.
    fn keep_if_first(&mut self, target: Value) {
        let checks = self.checks[target.index()].clone();
        let Some((last, others)) = checks.split_last() else {
            return;
        };
        let innermost = self.fault(last.fault);
        let fault = self.first_failure(others, innermost);

        let pointer = self.code.pointer(self.output.first_fault(), &[]);
        let earlier = self.code.load(pointer);
        let site = self.code.element(earlier, 0);
        let is_first = self.code.is_zero(site);
        let kept = self.code.select(is_first, fault, earlier);
        self.code.store(pointer, kept);
    }

    pub(super) fn fault_or_zero(&mut self, pointer: Value) -> Value {
        let zero = Expression::ZeroValue(self.output.words(VectorSize::Quad));
        let zero = self.code.value(zero);
        self.first_failure(&self.checks[pointer.index()].clone(), zero)
    }

    /// The fault of the first of `checks` that fails, or `otherwise`.
    fn first_failure(&mut self, checks: &[Check], otherwise: Value) -> Value {
        checks.iter().rev().fold(otherwise, |later, check| {
            let fault = self.fault(check.fault);
            self.code.select(check.passes, later, fault)
        })
    }

    fn fault(&mut self, fault: Fault) -> Value {
        match fault {
            Fault::Passed(vector) => vector,
            Fault::Words(words) => {
                let ty = self.output.words(VectorSize::Quad);
                self.code.compose(ty, words.to_vec())
            }
        }
    }
}
