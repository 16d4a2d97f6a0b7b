//! Copies the functions of one naga module into another.

use naga::{
    Block, Constant, Expression, Function, GlobalVariable, Handle, Literal, Module, Span,
    Statement, Type, TypeInner,
};

use crate::shader::passes::walk::replace_statements;

/// What each of the library's types, constants, variables and functions has become, by index.
#[derive(Default)]
pub(super) struct Linker {
    types: Vec<Handle<Type>>,
    constants: Vec<Handle<Constant>>,
    variables: Vec<Handle<GlobalVariable>>,
    functions: Vec<Handle<Function>>,
}

impl Linker {
    /// Adds the types and constants of `library` to `module`. The library's variables are the module's
    /// `variables`, which take on the types and address spaces that the library declares.
    pub fn new(
        module: &mut Module,
        library: &Module,
        variables: impl Fn(&str) -> Handle<GlobalVariable>,
    ) -> Self {
        let mut linker = Self::default();
        for (_, ty) in library.types.iter() {
            let mut ty = ty.clone();
            match &mut ty.inner {
                TypeInner::Array { base, .. } | TypeInner::Pointer { base, .. } => linker.ty(base),
                TypeInner::Struct { members, .. } => {
                    members.iter_mut().for_each(|it| linker.ty(&mut it.ty))
                }
                _ => {}
            }
            linker.types.push(module.types.insert(ty, Span::UNDEFINED));
        }
        for (_, constant) in library.constants.iter() {
            let constant = Constant {
                name: constant.name.clone(),
                ty: linker.types[constant.ty.index()],
                init: linker.constant_value(module, library, constant.init),
            };
            (linker.constants).push(module.constants.append(constant, Span::UNDEFINED));
        }
        for (_, declared) in library.global_variables.iter() {
            let handle = variables(declared.name.as_deref().unwrap_or_default());
            let variable = &mut module.global_variables[handle];
            (variable.space, variable.ty) = (declared.space, linker.types[declared.ty.index()]);
            linker.variables.push(handle);
        }
        linker
    }

    /// Adds the library's next function, with all of its code attributed to `span`. Of an `if` on a
    /// constant, only the branch that is taken stays.
    pub fn add(
        &mut self,
        module: &mut Module,
        mut function: Function,
        span: Span,
    ) -> Handle<Function> {
        let parameters = function.arguments.iter_mut().map(|it| &mut it.ty);
        let locals = function.local_variables.iter_mut().map(|it| &mut it.1.ty);
        let result = function.result.iter_mut().map(|it| &mut it.ty);
        (parameters.chain(locals).chain(result)).for_each(|ty| self.ty(ty));
        // A name would keep the expressions of a dropped branch alive.
        function.named_expressions.clear();
        for (_, mut expression, _) in function.expressions.take().drain() {
            self.expression(&mut expression);
            function.expressions.append(expression, span);
        }

        let decided = |condition: Handle<Expression>| {
            let value = match &function.expressions[condition] {
                Expression::Constant(it) => &module.global_expressions[module.constants[*it].init],
                other => other,
            };
            match *value {
                Expression::Literal(Literal::Bool(holds)) => Some(holds),
                _ => None,
            }
        };
        let mut copy = |mut statement: Statement, _, block: &mut Block| {
            match &mut statement {
                Statement::Call { function, .. } => *function = self.functions[function.index()],
                Statement::If {
                    condition,
                    accept,
                    reject,
                } => match decided(*condition) {
                    Some(true) => return block.append(accept),
                    Some(false) => return block.append(reject),
                    None => {}
                },
                _ => {}
            }
            block.push(statement, span);
        };
        replace_statements(&mut function.body, &mut copy);
        let handle = module.functions.append(function, span);
        self.functions.push(handle);
        handle
    }

    fn ty(&self, ty: &mut Handle<Type>) {
        *ty = self.types[ty.index()];
    }

    fn expression(&self, expression: &mut Expression) {
        match expression {
            Expression::ZeroValue(ty)
            | Expression::Compose { ty, .. }
            | Expression::Bitcast { ty, .. }
            | Expression::AtomicResult { ty, .. } => self.ty(ty),
            Expression::Constant(it) => *it = self.constants[it.index()],
            Expression::GlobalVariable(it) => *it = self.variables[it.index()],
            Expression::CallResult(it) => *it = self.functions[it.index()],
            _ => {}
        }
    }

    fn constant_value(
        &self,
        module: &mut Module,
        library: &Module,
        value: Handle<Expression>,
    ) -> Handle<Expression> {
        let mut expression = library.global_expressions[value].clone();
        self.expression(&mut expression);
        let parts = match &mut expression {
            Expression::Compose { components, .. } => &mut components[..],
            Expression::Splat { value, .. } => std::slice::from_mut(value),
            _ => &mut [],
        };
        for part in parts {
            *part = self.constant_value(module, library, *part);
        }
        (module.global_expressions).append(expression, Span::UNDEFINED)
    }
}
