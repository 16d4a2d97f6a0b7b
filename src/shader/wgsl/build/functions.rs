//! Functions and entry points, and calls to the kernel's own functions.
//!
//! No backend takes a texture, or a pointer to storage, uniform or workgroup memory, as a parameter. A function
//! that has one is built again for each variable and path that it is given, and gets only the path's indices.

use std::ops::Range;
use std::rc::Rc;

use naga::{
    AddressSpace, Binding, EntryPoint, Expression, Function, FunctionArgument, FunctionResult,
    GlobalVariable, Handle, ShaderStage, Span, Statement, TypeInner,
};

use super::declarations::{INTERFACE_ATTRIBUTES, find};
use super::{Builder, Code, Frame, Item, Operand, Value};
use crate::shader::limits::{MAX_CALL_DEPTH, MAX_INLINED_SIZE};
use crate::shader::wgsl::refusal::{Checked, check_limit, refuse};
use crate::shader::wgsl::syntax::allow_only;
use crate::shader::wgsl::syntax::tree::{self, Declared, Name};
use crate::shader::wgsl::types::Type;

pub(super) struct Signature {
    declaration: usize,
    parameters: Vec<Type>,
    result: Option<Type>,
    pub must_use: bool,
    /// Of the longest chain of calls that starts here.
    depth: u64,
    /// Of a compute entry point.
    workgroup_size: Option<[u32; 3]>,
}

/// The way from a variable to what an argument points to.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Route {
    variable: Handle<GlobalVariable>,
    /// Each with its place in the source, which a report gives if it is out of bounds.
    steps: Vec<(PathStep, Option<Range<usize>>)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum PathStep {
    Fixed(u32),
    /// By an index of this type, which the caller passes.
    Indexed(Type),
}

#[rustfmt::skip]
const STAGES: [&str; 9] = [
    "compute", "vertex", "fragment", "task", "mesh", "ray_generation", "any_hit", "closest_hit", "miss",
];

impl Builder<'_> {
    fn is_routed(&self, parameter: Type) -> bool {
        match self.types[parameter] {
            TypeInner::Pointer { space, .. } => {
                !matches!(space, AddressSpace::Function | AddressSpace::Private)
            }
            _ => !self.types.facts(parameter).is_plain,
        }
    }

    pub(super) fn function_declaration(
        &mut self,
        index: usize,
        function: &tree::Function,
    ) -> Checked<Item> {
        let declaration = &self.linked.declarations[index].1;
        let (name, attributes) = (declaration.name, &declaration.attributes);
        let stage = STAGES.into_iter().find(|it| find(attributes, it).is_some());
        match stage {
            None => allow_only(
                attributes,
                &["must_use", "workgroup_size"],
                "a function that is not an entry point",
            )?,
            Some("compute") => allow_only(
                attributes,
                &["compute", "workgroup_size"],
                "a compute entry point",
            )?,
            Some(_) => {}
        }
        let mut signature = self.signature(index, function, stage.is_some())?;
        if signature.must_use && signature.result.is_none() {
            return refuse(
                name.span,
                "`@must_use` needs a function that returns a value",
            );
        }
        if stage == Some("compute") {
            if let Some(result) = &function.result {
                return refuse(result.span, "a compute entry point returns no value");
            }
            signature.workgroup_size = Some(self.workgroup_size(declaration)?);
        }

        // With no routes, this only checks a function that needs them.
        let (built, depth) = self.function(&signature, None)?;
        signature.depth = depth + 1;
        if self.is_needed {
            check_limit(
                name.span,
                "the depth of calls",
                signature.depth,
                MAX_CALL_DEPTH,
            )?;
        }
        if let Some(workgroup_size) = signature.workgroup_size {
            self.module
                .entry_points
                .extend(self.is_needed.then(|| EntryPoint {
                    name: name.text.to_owned(),
                    stage: ShaderStage::Compute,
                    early_depth_test: None,
                    workgroup_size,
                    workgroup_size_overrides: None,
                    function: built,
                    mesh_info: None,
                    task_payload: None,
                    incoming_ray_payload: None,
                }));
        } else if stage.is_none() {
            if self.is_needed && !signature.parameters.iter().any(|&it| self.is_routed(it)) {
                let handle = self.module.functions.append(built, name.span);
                self.instances.insert((index, Vec::new()), handle);
            }
            return Ok(Item::Function(Rc::new(signature)));
        }
        Ok(Item::Nothing)
    }

    fn signature(
        &mut self,
        index: usize,
        function: &tree::Function,
        is_entry: bool,
    ) -> Checked<Signature> {
        let mut parameters = Vec::new();
        for field in &function.parameters {
            let allowed = if is_entry {
                &INTERFACE_ATTRIBUTES[..]
            } else {
                &[]
            };
            allow_only(&field.attributes, allowed, "this parameter")?;
            let ty = self.ty(&field.ty)?;
            if self.types.facts(ty).is_plain {
                self.check_copyable(ty, field.ty.span)?;
            }
            parameters.push(ty);
        }
        let result = function.result.as_ref().map(|path| match self.ty(path)? {
            ty if self.types.facts(ty).is_constructible() => Ok(ty),
            ty => refuse(
                path.span,
                format!("a function cannot return `{}`", self.types.name(ty)),
            ),
        });
        Ok(Signature {
            declaration: index,
            parameters,
            result: result.transpose()?,
            must_use: find(&self.linked.declarations[index].1.attributes, "must_use").is_some(),
            depth: 0,
            workgroup_size: None,
        })
    }

    /// Builds a function, and gives the depth of the calls that it makes too.
    fn function(
        &mut self,
        signature: &Signature,
        routes: Option<&[Route]>,
    ) -> Checked<(Function, u64)> {
        let (file, declaration) = &self.linked.declarations[signature.declaration];
        let Declared::Function(function) = &declaration.kind else {
            return refuse(declaration.name.span, "this is not a function");
        };
        let caller = std::mem::replace(&mut self.frame, Frame::in_file(*file));
        self.frame.function.name = Some(declaration.name.text.to_owned());
        self.frame.function.result = signature
            .result
            .map(|ty| FunctionResult { ty, binding: None });
        let mut routes = routes.unwrap_or_default().iter();
        for (field, &ty) in function.parameters.iter().zip(&signature.parameters) {
            let code = match self.is_routed(ty).then(|| routes.next()) {
                Some(Some(route)) => self.follow(route, field.name),
                is_routed => {
                    self.frame.is_draft |= is_routed.is_some();
                    let code = match signature.workgroup_size {
                        Some(size) => {
                            let input = self.input(field, ty, size)?;
                            self.code(&input, field.name.span)
                        }
                        None => self.parameter(field.name, ty, None),
                    };
                    self.label(code, field.name.text);
                    code
                }
            };
            self.frame
                .locals
                .push(Some(Operand::Value(Value::computed(ty, code))));
        }

        let (flow, span) = (self.statements(&function.body)?, declaration.name.span);
        match signature.result {
            None => naga::proc::ensure_block_returns(&mut self.frame.function.body),
            Some(_) if flow.goes_on => {
                return refuse(
                    span,
                    format!("`{}` can end with no `return`", declaration.name.text),
                );
            }
            Some(_)
                if matches!(
                    self.frame.function.body.last(),
                    Some(Statement::Return { .. })
                ) => {}
            // It is never reached, but the writers do not know that.
            Some(ty) => {
                let value = Some(self.declare(Expression::ZeroValue(ty), span));
                self.push(Statement::Return { value }, span);
            }
        }
        let frame = std::mem::replace(&mut self.frame, caller);
        Ok((frame.function, frame.call_depth))
    }

    pub(super) fn parameter(&mut self, name: Name, ty: Type, binding: Option<Binding>) -> Code {
        let arguments = &mut self.frame.function.arguments;
        let position = arguments.len() as u32;
        arguments.push(FunctionArgument {
            name: Some(name.text.to_owned()),
            ty,
            binding,
        });
        self.declare(Expression::FunctionArgument(position), name.span)
    }

    /// Remakes the caller's pointer, with a parameter for each of its indices.
    fn follow(&mut self, route: &Route, name: Name) -> Code {
        let variable = self.declare(Expression::GlobalVariable(route.variable), name.span);
        route.steps.iter().fold(variable, |base, (step, place)| {
            let access = match *step {
                PathStep::Fixed(index) => Expression::AccessIndex { base, index },
                PathStep::Indexed(ty) => {
                    let index = self.parameter(name, ty, None);
                    self.frame.index_types.insert(index, ty);
                    Expression::Access { base, index }
                }
            };
            self.emit(access, place.clone().map(Span::from).unwrap_or_default())
        })
    }

    /// The route of `pointer`, whose indices are added to `arguments`. A draft's parameter has none.
    fn route(&self, pointer: Code, arguments: &mut Vec<Code>) -> Option<Route> {
        let expressions = &self.frame.function.expressions;
        let (mut route, step) = match expressions[pointer] {
            Expression::GlobalVariable(variable) => {
                return Some(Route {
                    variable,
                    steps: Vec::new(),
                });
            }
            Expression::AccessIndex { base, index } => {
                (self.route(base, arguments)?, PathStep::Fixed(index))
            }
            Expression::Access { base, index } => {
                let route = self.route(base, arguments)?;
                arguments.push(index);
                (
                    route,
                    PathStep::Indexed(*self.frame.index_types.get(&index)?),
                )
            }
            _ => return None,
        };
        route
            .steps
            .push((step, expressions.get_span(pointer).to_range()));
        Some(route)
    }

    pub(super) fn call_function(
        &mut self,
        signature: &Signature,
        given: &[tree::Expression],
        span: Span,
    ) -> Checked<Option<Value>> {
        let name = self.linked.declarations[signature.declaration].1.name;
        let (wanted, found) = (signature.parameters.len(), given.len());
        if wanted != found {
            let plural = if wanted == 1 { "" } else { "s" };
            return refuse(
                span,
                format!(
                    "`{}` takes {wanted} argument{plural}, not {found}",
                    name.text
                ),
            );
        }
        let (mut arguments, mut routes) = (Vec::new(), Vec::new());
        for (expression, &ty) in given.iter().zip(&signature.parameters) {
            let value = self.value_as(expression, ty)?;
            let code = self.code(&value, expression.span);
            match self.is_routed(ty) {
                true => routes.extend(self.route(code, &mut arguments)),
                false => arguments.push(code),
            }
        }
        self.frame.call_depth = self.frame.call_depth.max(signature.depth);
        if self.frame.is_draft || !self.is_needed {
            // The caller is thrown away, so only the type matters.
            let result = |ty| Value::computed(ty, self.declare(Expression::ZeroValue(ty), span));
            return Ok(signature.result.map(result));
        }

        let key = (signature.declaration, routes);
        let function = match self.instances.get(&key) {
            Some(&function) => function,
            None => {
                let (built, _) = self.function(signature, Some(&key.1))?;
                self.size += built.expressions.len() as u64;
                check_limit(
                    span,
                    "the number of operations after inlining",
                    self.size,
                    MAX_INLINED_SIZE,
                )?;
                let function = self.module.functions.append(built, name.span);
                *self.instances.entry(key).or_insert(function)
            }
        };
        let result = signature
            .result
            .map(|ty| (ty, self.declare(Expression::CallResult(function), span)));
        let call = Statement::Call {
            function,
            arguments,
            result: result.map(|it| it.1),
        };
        self.push(call, span);
        Ok(result.map(|(ty, code)| Value::computed(ty, code)))
    }
}
