//! Rebuilds one function with its accesses guarded and its runtime-sized arrays seen through windows.

mod guards;
mod uses;

use naga::valid::FunctionInfo;
use naga::{
    AddressSpace, BinaryOperator, Block, Expression, Function, Handle, Literal, LocalVariable,
    MathFunction, Scalar, ScalarKind, Statement, SwitchCase, Type, TypeInner, VectorSize,
};
use rustc_hash::FxHashMap;

use super::builder::{Builder, Value};
use super::entry::Inputs;
use super::{Output, access_chain, operands};
use crate::shader::BoundsPolicy;
use guards::{Check, Fault};
use uses::Uses;
pub(super) use uses::find_uses;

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
        let function = Function {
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
            code: Builder {
                function,
                ..Builder::default()
            },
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
        self.reporter = inputs.finish(reports);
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
            Expression::Math {
                fun: fun @ (MathFunction::Unpack4xI8 | MathFunction::Unpack4xU8),
                arg,
                ..
            } => self.values[old.index()] = Some(self.unpack_bytes(arg, fun)),
            Expression::Math {
                fun: MathFunction::Unpack2x16snorm,
                ..
            } => self.values[old.index()] = Some(self.at_least_minus_one(old, VectorSize::Bi)),
            Expression::Math {
                fun: MathFunction::Unpack4x8snorm,
                ..
            } => self.values[old.index()] = Some(self.at_least_minus_one(old, VectorSize::Quad)),
            Expression::As { expr, target } => {
                let widened = self.widen_with_own_sign(expr, target);
                self.values[old.index()] = Some(self.code.convert(widened, target));
            }
            _ => {
                let expression = self.copy(old);
                self.values[old.index()] = Some(self.code.value(expression));
            }
        }
    }

    /// An integer that widens keeps its value. naga's SPIR-V extends it by the target's sign instead, which
    /// makes `i64(0xffffffffu)` -1, so the width changes here and only the sign is left to change.
    fn widen_with_own_sign(&mut self, old: Value, target: Scalar) -> Value {
        use ScalarKind::{Sint, Uint};
        let value = self.value(old);
        let source = self.type_of(old).scalar().unwrap_or(target);
        match (source.kind, target.kind) {
            (Sint, Uint) | (Uint, Sint) if source.width < target.width => {
                let width = target.width;
                self.code.convert(value, Scalar { width, ..source })
            }
            _ => value,
        }
    }

    /// naga's SPIR-V unpacks through a vector of 8-bit integers, from which NVIDIA's driver 580 can give
    /// components of more than eight bits. Shifts need no such type.
    fn unpack_bytes(&mut self, old: Value, fun: MathFunction) -> Value {
        let size = VectorSize::Quad;
        let mut value = self.value(old);
        if fun == MathFunction::Unpack4xI8 {
            value = self.code.convert(value, Scalar::I32);
        }
        let copies = self.code.value(Expression::Splat { size, value });
        let [up, down] = [[24, 16, 8, 0], [24; 4]].map(|counts| {
            let counts = counts.map(|count| self.code.word(count));
            self.code.compose(self.output.words(size), counts.to_vec())
        });
        let at_top = self.code.binary(BinaryOperator::ShiftLeft, copies, up);
        self.code.binary(BinaryOperator::ShiftRight, at_top, down)
    }

    /// naga's HLSL unpacks the least integer to a little under -1.
    fn at_least_minus_one(&mut self, old: Value, size: VectorSize) -> Value {
        let unpacked = self.copy(old);
        let unpacked = self.code.value(unpacked);
        let value = self.code.value(Expression::Literal(Literal::F32(-1.0)));
        let least = self.code.value(Expression::Splat { size, value });
        self.code.value(Expression::Math {
            fun: MathFunction::Max,
            arg: unpacked,
            arg1: Some(least),
            arg2: None,
            arg3: None,
        })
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
}
