//! Rebuilds one function with its accesses guarded and its runtime-sized arrays seen through windows.
//!
//! Indexing only notes a [`Check`]. The load, store or atomic that uses the pointer is what gets
//! guarded, so a pointer that is out of bounds and never used is no error. Nothing but that one
//! operation goes under the guard, so barriers and subgroup operations stay where they were.

use naga::common::wgsl::TypeContext;
use naga::valid::FunctionInfo;
use naga::{
    AddressSpace, BinaryOperator, Block, Expression, Function, Handle, Literal, LocalVariable,
    Scalar, ScalarKind, Statement, SwitchCase, Type, TypeInner, VectorSize,
};
use rustc_hash::FxHashMap;

use super::builder::{Builder, Value};
use super::entry::{self, Inputs};
use super::{Output, access_chain, fixed_length, operands};
use crate::shader::{BoundsPolicy, Role};

/// One condition for an access to be in bounds.
#[derive(Clone, Copy)]
struct Check {
    passes: Value,
    fault: Fault,
}

/// What to report if a check fails, laid out as in [`Output::first_fault`].
#[derive(Clone, Copy)]
enum Fault {
    Words([Value; 4]),
    /// A caller's check of a pointer argument, which it passes as one more argument.
    Passed(Value),
}

/// Where an expression of the old function is used.
#[derive(Clone, Copy, Default)]
struct Uses {
    /// Otherwise than as the base of an access.
    whole: bool,
    /// By an operation that cannot go under a guard, so that a bad index must give way to 0.
    unguarded: bool,
}

pub(super) struct Rewriter<'a, 'b> {
    output: &'a mut Output<'b>,
    old: &'b Function,
    info: &'b FunctionInfo,
    unproven: Vec<bool>,
    uses: Vec<Uses>,
    code: Builder,
    /// The new form of each old expression.
    values: Vec<Option<Value>>,
    /// What must pass, outermost first, before each old expression may be used.
    checks: Vec<Vec<Check>>,
    temporaries: FxHashMap<(Handle<Type>, AddressSpace, Option<usize>), Value>,
    /// In an entry point that has something to report: the function to call, and its argument.
    reporter: Option<(Handle<Function>, Value)>,
}

impl<'a, 'b> Rewriter<'a, 'b> {
    pub fn new(
        output: &'a mut Output<'b>,
        old: &'b Function,
        info: &'b FunctionInfo,
        unproven: Vec<bool>,
    ) -> Self {
        let mut code = Builder::default();
        code.function = Function {
            name: old.name.clone(),
            arguments: old.arguments.clone(),
            result: old.result.clone(),
            local_variables: old.local_variables.clone(),
            diagnostic_filter_leaf: old.diagnostic_filter_leaf,
            ..Function::default()
        };
        Self {
            output,
            old,
            info,
            unproven,
            uses: find_uses(old),
            code,
            values: vec![None; old.expressions.len()],
            checks: vec![Vec::new(); old.expressions.len()],
            temporaries: FxHashMap::default(),
            reporter: None,
        }
    }

    /// `handle` is `None` for the entry point, which must come last.
    pub fn run(mut self, handle: Option<Handle<Function>>) -> Function {
        match handle {
            Some(handle) => self.receive_checks(handle),
            None => self.receive_inputs(),
        }
        self.statements(&self.old.body);
        if !matches!(self.old.body.last(), Some(Statement::Return { .. })) {
            self.report();
        }
        for (handle, local) in self.old.local_variables.iter() {
            let init = local.init.map(|init| self.value(init));
            self.code.function.local_variables[handle].init = init;
        }
        for (old, name) in &self.old.named_expressions {
            let new = self.value(*old);
            self.code
                .function
                .named_expressions
                .insert(new, name.clone());
        }
        self.code.function
    }

    /// The old expressions that stand for arguments, each with its position.
    fn arguments(&self) -> impl Iterator<Item = (Value, u32)> + use<'b> {
        let expressions = self.old.expressions.iter();
        expressions.filter_map(|(old, expression)| match expression {
            Expression::FunctionArgument(at) => Some((old, *at)),
            _ => None,
        })
    }

    fn receive_checks(&mut self, handle: Handle<Function>) {
        for doubtful in self.output.doubtful_parameters[handle.index()].clone() {
            let ty = self.output.words(VectorSize::Quad);
            let fault = self.code.parameter("isogpu_fault", ty, None);
            let site = self.code.element(fault, 0);
            let check = Check {
                passes: self.code.is_zero(site),
                fault: Fault::Passed(fault),
            };
            for (old, _) in self.arguments().filter(|(_, at)| *at == doubtful) {
                self.checks[old.index()].push(check);
            }
        }
    }

    fn receive_inputs(&mut self) {
        let has_sites = !self.output.sites.is_empty() || self.unproven.contains(&true);
        let reports = has_sites && self.reports();
        let arguments = self.arguments();
        let mut inputs = Inputs::new(self.output, &mut self.code);
        let seen = inputs.adjust_all(&self.old.arguments);
        for (old, at) in arguments {
            self.values[old.index()] = Some(seen[at as usize]);
        }
        if reports {
            let thread = inputs.global_id();
            self.reporter = Some((entry::add_reporter(self.output), thread));
        }
    }

    fn reports(&self) -> bool {
        self.output.shader.options.bounds == BoundsPolicy::Report
    }

    fn report(&mut self) {
        if let Some((function, thread)) = self.reporter {
            self.code.push(Statement::Call {
                function,
                arguments: vec![thread],
                result: None,
            });
        }
    }

    /// The new form of `old`. What no `Emit` covers (variables, constants, results) is copied on first use.
    fn value(&mut self, old: Value) -> Value {
        if let Some(new) = self.values[old.index()] {
            return new;
        }
        let expression = self.copy(old);
        let span = self.old.expressions.get_span(old);
        let new = self.code.function.expressions.append(expression, span);
        *self.values[old.index()].insert(new)
    }

    fn copy(&mut self, old: Value) -> Expression {
        let mut expression = self.old.expressions[old].clone();
        for operand in operands::of_expression(&mut expression) {
            *operand = self.value(*operand);
        }
        expression
    }

    fn type_of(&self, old: Value) -> &'b TypeInner {
        self.info[old]
            .ty
            .inner_with(&self.output.shader.module.types)
    }

    fn nested(&mut self, build: impl FnOnce(&mut Self)) -> Block {
        let (enclosing, span) = (self.code.open(), self.code.span);
        build(self);
        self.code.span = span;
        self.code.close(enclosing)
    }

    fn block(&mut self, block: &Block) -> Block {
        self.nested(|this| this.statements(block))
    }

    fn statements(&mut self, block: &Block) {
        for (statement, span) in block.span_iter() {
            self.code.span = *span;
            self.statement(statement);
        }
    }

    fn statement(&mut self, statement: &Statement) {
        let new = match statement {
            Statement::Emit(range) => return range.clone().for_each(|old| self.evaluate(old)),
            Statement::Block(body) => Statement::Block(self.block(body)),
            Statement::If {
                condition,
                accept,
                reject,
            } => Statement::If {
                condition: self.value(*condition),
                accept: self.block(accept),
                reject: self.block(reject),
            },
            Statement::Switch { selector, cases } => Statement::Switch {
                selector: self.value(*selector),
                cases: (cases.iter())
                    .map(|case| SwitchCase {
                        body: self.block(&case.body),
                        ..*case
                    })
                    .collect(),
            },
            Statement::Loop {
                body,
                continuing,
                break_if,
            } => Statement::Loop {
                body: self.block(body),
                continuing: self.block(continuing),
                break_if: break_if.map(|condition| self.value(condition)),
            },
            _ => return self.simple_statement(statement),
        };
        self.code.push(new);
    }

    fn simple_statement(&mut self, old: &Statement) {
        let mut new = old.clone();
        let (reads, result) = operands::of_statement(&mut new);
        let old_result = result.as_deref().copied();
        for operand in reads.into_iter().chain(result) {
            *operand = self.value(*operand);
        }

        match (old, &mut new) {
            (Statement::Store { pointer, .. } | Statement::Atomic { pointer, .. }, _) => {
                self.guard(*pointer, old_result, |code| code.push(new));
            }
            (Statement::WorkGroupUniformLoad { pointer, .. }, _) => {
                // It is a barrier too, so it runs whatever the index, and only its result is guarded.
                self.code.push(new);
                self.guard(*pointer, old_result, |_| {});
            }
            (
                Statement::Call {
                    function,
                    arguments: old_arguments,
                    ..
                },
                Statement::Call { arguments, .. },
            ) => {
                for at in self.output.doubtful_parameters[function.index()].clone() {
                    arguments.push(self.fault_or_zero(old_arguments[at as usize]));
                }
                let lent: Vec<_> = (old_arguments.iter().zip(arguments).enumerate())
                    .filter_map(|(at, (&old, argument))| self.lend_copy(at, old, argument))
                    .collect();
                self.code.push(new);
                for (part, copy) in lent {
                    let value = self.code.load(copy);
                    self.code.store(part, value);
                }
            }
            (Statement::Return { .. }, _) => {
                self.report();
                self.code.push(new);
            }
            _ => self.code.push(new),
        }
    }

    /// SPIR-V passes pointers only to whole variables. If the argument `old` points to a part of one,
    /// makes `argument` point to a copy, and returns both. WGSL forbids the aliasing that would tell.
    fn lend_copy(
        &mut self,
        position: usize,
        old: Value,
        argument: &mut Value,
    ) -> Option<(Value, Value)> {
        let space = self.type_of(old).pointer_space()?;
        access_chain(self.old, old).nth(1)?;
        let ty = self
            .output
            .type_handle(&self.type_of(old).pointer_base_type()?);
        let copy = self.temporary(ty, space, Some(position));
        let value = self.code.load(*argument);
        self.code.store(copy, value);
        Some((std::mem::replace(argument, copy), copy))
    }

    /// A pointer to this function's scratch variable for an argument's position, or for guards.
    fn temporary(
        &mut self,
        ty: Handle<Type>,
        space: AddressSpace,
        position: Option<usize>,
    ) -> Value {
        let name = "isogpu_temporary";
        *self
            .temporaries
            .entry((ty, space, position))
            .or_insert_with(|| {
                if space != AddressSpace::Function {
                    return self
                        .code
                        .pointer(self.output.add_variable(name, space, ty), &[]);
                }
                let (name, init) = (Some(name.to_owned()), None);
                let locals = &mut self.code.function.local_variables;
                let local = locals.append(LocalVariable { name, ty, init }, self.code.span);
                self.code.value(Expression::LocalVariable(local))
            })
    }

    fn evaluate(&mut self, old: Value) {
        self.code.span = self.old.expressions.get_span(old);
        match self.old.expressions[old] {
            Expression::Access { base, .. } | Expression::AccessIndex { base, .. } => {
                self.checks[old.index()] = self.checks[base.index()].clone();
                let access = self.access(old, base);
                self.values[old.index()] = Some(self.code.value(access));
                // Waiting for the end of `table[i][j]` saves a copy of the row.
                if self.type_of(old).pointer_space().is_none() && self.uses[old.index()].whole {
                    self.guard(old, Some(old), |_| {});
                    self.checks[old.index()].clear();
                }
            }
            Expression::Load { pointer } => {
                let load = self.copy(old);
                let new = self.code.declare(load);
                self.values[old.index()] = Some(new);
                self.guard(pointer, Some(old), |code| code.emit(new));
            }
            Expression::ArrayLength(array) => self.values[old.index()] = Some(self.length(array)),
            Expression::Binary {
                op: op @ (BinaryOperator::ShiftLeft | BinaryOperator::ShiftRight),
                left,
                right,
            } => {
                let (value, count) = (self.value(left), self.shift_count(left, right));
                self.values[old.index()] = Some(self.code.binary(op, value, count));
            }
            _ => {
                let expression = self.copy(old);
                self.values[old.index()] = Some(self.code.value(expression));
            }
        }
    }

    /// WGSL takes a shift's count modulo the width. SPIR-V leaves a larger one undefined, and naga
    /// passes it on as it is.
    fn shift_count(&mut self, shifted: Value, old: Value) -> Value {
        let bits = 8 * u32::from(self.type_of(shifted).scalar_width().unwrap_or(4));
        let count = self.value(old);
        if matches!(self.old.expressions[old], Expression::Literal(Literal::U32(it)) if it < bits) {
            return count;
        }
        let mut mask = self.code.word(bits - 1);
        if let TypeInner::Vector { size, .. } = *self.type_of(old) {
            mask = self.code.value(Expression::Splat { size, value: mask });
        }
        self.code.binary(BinaryOperator::And, count, mask)
    }

    /// The new form of the access `old` into `base`. Adds its check, if it needs one.
    fn access(&mut self, old: Value, base: Value) -> Expression {
        let first_element = self.window(base, 0);
        if !self.unproven[old.index()] && first_element.is_none() {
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
        Expression::Access { base, index }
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

    fn length(&mut self, base: Value) -> Value {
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
    fn guard(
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

    fn fault_or_zero(&mut self, pointer: Value) -> Value {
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

fn find_uses(function: &Function) -> Vec<Uses> {
    let mut uses = vec![Uses::default(); function.expressions.len()];
    let mut whole: Vec<Value> = function.named_expressions.keys().copied().collect();
    for (_, expression) in function.expressions.iter() {
        match expression {
            Expression::AccessIndex { .. } => {}
            Expression::Access { index, .. } => whole.push(*index),
            other => whole.extend(
                operands::of_expression(&mut other.clone())
                    .iter()
                    .map(|it| **it),
            ),
        }
    }
    naga::proc::any_statement(&function.body, &mut |statement| {
        match statement {
            Statement::Emit(_) | Statement::Block(_) => {}
            Statement::If { condition, .. } => whole.push(*condition),
            Statement::Switch { selector, .. } => whole.push(*selector),
            Statement::Loop { break_if, .. } => whole.extend(break_if),
            simple => whole.extend(
                operands::of_statement(&mut simple.clone())
                    .0
                    .iter()
                    .map(|it| **it),
            ),
        }
        let pointers = match statement {
            Statement::WorkGroupUniformLoad { pointer, .. } => std::slice::from_ref(pointer),
            Statement::Call { arguments, .. } => arguments,
            _ => &[],
        };
        for link in pointers.iter().flat_map(|&it| access_chain(function, it)) {
            uses[link.index()].unguarded = true;
        }
        false
    });
    for value in whole {
        uses[value.index()].whole = true;
    }
    uses
}
