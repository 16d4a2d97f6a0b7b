//! Finds a function's texture operations, and replaces each with a call.

use naga::common::wgsl::TypeContext;
use naga::proc::TypeResolution;
use naga::valid::FunctionInfo;
use naga::{
    AtomicFunction, Barrier, Block, Expression, Function, GlobalVariable, Handle, ImageQuery,
    Module, Range, SampleLevel, ScalarKind, Span, Statement,
};

use crate::shader::passes::walk::replace_statements;

type Value = Handle<Expression>;

#[derive(Clone, Copy, Debug)]
pub(super) enum Level {
    Zero,
    Given,
    Gradient,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Operation {
    Load,
    Store,
    /// By the name of the built-in that does it to a buffer.
    Atomic(&'static str),
    Dimensions,
    Levels,
    Layers,
    Sample(Level),
    Gather(u32),
}

#[derive(Debug)]
pub(super) struct Argument {
    pub name: &'static str,
    /// As WGSL spells it.
    pub ty: String,
    pub is_signed: bool,
    value: Value,
}

/// One call of a texture built-in.
#[derive(Debug)]
pub(super) struct Use {
    pub operation: Operation,
    pub texture: Handle<GlobalVariable>,
    pub sampler: Option<Handle<GlobalVariable>>,
    /// The sampler's own address modes do not apply.
    pub clamps_to_edge: bool,
    pub arguments: Vec<Argument>,
    pub span: Span,
}

impl Use {
    pub fn argument(&self, name: &str) -> Option<&Argument> {
        self.arguments.iter().find(|it| it.name == name)
    }

    pub fn takes(&self, name: &str) -> bool {
        self.argument(name).is_some()
    }
}

/// A function of a valid module, none of whose parameters is a texture or a sampler.
pub(super) struct Finder<'a> {
    pub module: &'a Module,
    pub function: &'a Function,
    pub info: &'a FunctionInfo,
}

impl Finder<'_> {
    /// In the order in which [`replace_uses`](Self::replace_uses) meets them.
    pub fn uses(&self) -> Vec<Use> {
        let mut uses = Vec::new();
        self.replace_uses(&mut self.function.clone(), |used| {
            uses.push(used);
            None
        });
        uses
    }

    /// Makes each use in `function`, which is a copy of this one, a call of what `callee` returns for it.
    pub fn replace_uses(
        &self,
        function: &mut Function,
        mut callee: impl FnMut(Use) -> Option<Handle<Function>>,
    ) {
        let mut call = |used: Use, result: Option<Value>| {
            let arguments = used.arguments.iter().map(|it| it.value).collect();
            Some(Statement::Call {
                function: callee(used)?,
                arguments,
                result,
            })
        };
        let expressions = &mut function.expressions;
        let mut replace = |mut statement: Statement, span, block: &mut Block| {
            match &mut statement {
                Statement::Emit(range) => {
                    for value in range.clone() {
                        let called = self.expression(value).and_then(|it| call(it, Some(value)));
                        if let Some(Statement::Call { function, .. }) = called {
                            expressions[value] = Expression::CallResult(function);
                        }
                        let emit = Statement::Emit(Range::new_from_bounds(value, value));
                        block.push(called.unwrap_or(emit), span);
                    }
                    return;
                }
                Statement::ControlBarrier(scope) | Statement::MemoryBarrier(scope)
                    if scope.contains(Barrier::TEXTURE) =>
                {
                    *scope = scope.difference(Barrier::TEXTURE) | Barrier::STORAGE;
                }
                _ => {}
            }
            let called = self
                .statement(&statement, span)
                .and_then(|it| call(it, None));
            block.push(called.unwrap_or(statement), span);
        };
        replace_statements(&mut function.body, &mut replace);
    }

    fn global(&self, value: Value) -> Option<Handle<GlobalVariable>> {
        match self.function.expressions[value] {
            Expression::GlobalVariable(global) => Some(global),
            _ => None,
        }
    }

    fn used(
        &self,
        operation: Operation,
        image: Value,
        span: Span,
        arguments: &[(&'static str, Option<Value>)],
    ) -> Option<Use> {
        let arguments = arguments.iter().filter_map(|&(name, value)| {
            let ty = self.info[value?].ty.inner_with(&self.module.types);
            Some(Argument {
                name,
                ty: self
                    .module
                    .to_ctx()
                    .type_resolution_to_string(&TypeResolution::Value(ty.clone())),
                is_signed: ty.scalar_kind() == Some(ScalarKind::Sint),
                value: value?,
            })
        });
        Some(Use {
            operation,
            texture: self.global(image)?,
            sampler: None,
            clamps_to_edge: false,
            arguments: arguments.collect(),
            span,
        })
    }

    fn expression(&self, value: Value) -> Option<Use> {
        let span = self.function.expressions.get_span(value);
        match self.function.expressions[value] {
            Expression::ImageLoad {
                image,
                coordinate,
                array_index,
                level,
                ..
            } => {
                let arguments = [
                    ("at", Some(coordinate)),
                    ("layer", array_index),
                    ("level", level),
                ];
                self.used(Operation::Load, image, span, &arguments)
            }
            Expression::ImageQuery { image, query } => {
                let (operation, level) = match query {
                    ImageQuery::Size { level } => (Operation::Dimensions, level),
                    ImageQuery::NumLevels => (Operation::Levels, None),
                    ImageQuery::NumLayers => (Operation::Layers, None),
                    ImageQuery::NumSamples => return None,
                };
                self.used(operation, image, span, &[("level", level)])
            }
            Expression::ImageSample {
                image,
                sampler,
                gather,
                coordinate,
                array_index,
                offset,
                level,
                depth_ref,
                clamp_to_edge,
            } => {
                let (kind, level, [dx, dy]) = match level {
                    SampleLevel::Zero => (Level::Zero, None, [None; 2]),
                    SampleLevel::Exact(level) => (Level::Given, Some(level), [None; 2]),
                    SampleLevel::Gradient { x, y } => (Level::Gradient, None, [x, y].map(Some)),
                    SampleLevel::Auto | SampleLevel::Bias(_) => return None,
                };
                let gather = gather.map(|channel| Operation::Gather(channel.index()));
                let arguments = [
                    ("at", Some(coordinate)),
                    ("layer", array_index),
                    ("offset", offset),
                    ("reference", depth_ref),
                    ("level", level),
                    ("dx", dx),
                    ("dy", dy),
                ];
                Some(Use {
                    sampler: Some(self.global(sampler)?),
                    clamps_to_edge: clamp_to_edge,
                    ..self.used(
                        gather.unwrap_or(Operation::Sample(kind)),
                        image,
                        span,
                        &arguments,
                    )?
                })
            }
            _ => None,
        }
    }

    fn statement(&self, statement: &Statement, span: Span) -> Option<Use> {
        let (Statement::ImageStore {
            image,
            coordinate,
            array_index,
            value,
        }
        | Statement::ImageAtomic {
            image,
            coordinate,
            array_index,
            value,
            ..
        }) = *statement
        else {
            return None;
        };
        let operation = match statement {
            Statement::ImageAtomic { fun, .. } => Operation::Atomic(match fun {
                AtomicFunction::Add => "atomicAdd",
                AtomicFunction::And => "atomicAnd",
                AtomicFunction::InclusiveOr => "atomicOr",
                AtomicFunction::ExclusiveOr => "atomicXor",
                AtomicFunction::Min => "atomicMin",
                AtomicFunction::Max => "atomicMax",
                AtomicFunction::Subtract | AtomicFunction::Exchange { .. } => return None,
            }),
            _ => Operation::Store,
        };
        let arguments = [
            ("at", Some(coordinate)),
            ("layer", array_index),
            ("value", Some(value)),
        ];
        self.used(operation, image, span, &arguments)
    }
}
