//! Where FXC inlines a function, a `return` inside a `switch` and another loop or `switch` may leave only those. So it
//! becomes a flag and breaks, and the function returns after the outermost `switch`.

use naga::{
    Block, Expression, Function, Handle, Literal, LocalVariable, Module, Scalar, Span, Statement,
    Type, TypeInner,
};

use crate::shader::passes::builder::{Builder, Value};

pub(super) fn move_out_of_switches(module: &mut Module) {
    let inner = TypeInner::Scalar(Scalar::BOOL);
    let flag_type = (module.types).insert(Type { name: None, inner }, Span::UNDEFINED);
    for (_, function) in module.functions.iter_mut() {
        rewrite(function, flag_type);
    }
}

fn rewrite(function: &mut Function, flag_type: Handle<Type>) {
    let mut mover = Mover {
        code: Builder {
            function: std::mem::take(function),
            ..Builder::default()
        },
        flag_type,
        exit: None,
    };
    let mut body = mover.code.open();
    mover.block(&mut body, 0, false);
    mover.code.close(body);
    // Every case of a last `switch` may have returned.
    let last = mover.code.function.body.last();
    if let Some(exit) = mover.exit
        && !matches!(last, Some(Statement::Return { .. }))
    {
        exit.take(&mut mover.code);
    }
    *function = mover.code.function;
}

/// Pointers to whether the function is returning, and to its result.
#[derive(Clone, Copy)]
struct Exit {
    flag: Value,
    result: Option<Value>,
}

impl Exit {
    fn take(self, code: &mut Builder) {
        let value = self.result.map(|it| code.load(it));
        code.push(Statement::Return { value });
    }
}

struct Mover {
    code: Builder,
    flag_type: Handle<Type>,
    exit: Option<Exit>,
}

impl Mover {
    fn exit(&mut self) -> Exit {
        *self.exit.get_or_insert_with(|| {
            let result_type = self.code.function.result.as_ref().map(|it| it.ty);
            let mut variable = |ty| {
                let (name, init) = (None, None);
                let variables = &mut self.code.function.local_variables;
                let variable = variables.append(LocalVariable { name, ty, init }, Span::UNDEFINED);
                self.code.value(Expression::LocalVariable(variable))
            };
            Exit {
                flag: variable(self.flag_type),
                result: result_type.map(variable),
            }
        })
    }

    /// Returns whether `block` may now end in a `break` that stands for a `return`. `depth` counts the loops and
    /// switches around it.
    fn block(&mut self, block: &mut Block, depth: usize, in_switch: bool) -> bool {
        let mut breaks = false;
        for (mut statement, span) in std::mem::take(block).span_into_iter() {
            let mut was_left = false;
            match &mut statement {
                &mut Statement::Return { value } if in_switch && depth > 1 => {
                    let Exit { flag, result } = self.exit();
                    if let Some((result, value)) = result.zip(value) {
                        self.code.store(result, value);
                    }
                    let yes = self.code.value(Expression::Literal(Literal::Bool(true)));
                    self.code.store(flag, yes);
                    (statement, breaks) = (Statement::Break, true);
                }
                Statement::Block(body) => breaks |= self.block(body, depth, in_switch),
                Statement::If { accept, reject, .. } => {
                    breaks |=
                        self.block(accept, depth, in_switch) | self.block(reject, depth, in_switch);
                }
                Statement::Loop { body, .. } => was_left = self.block(body, depth + 1, in_switch),
                Statement::Switch { cases, .. } => {
                    for case in cases {
                        was_left |= self.block(&mut case.body, depth + 1, true);
                    }
                }
                _ => {}
            }
            self.code.span = span;
            self.code.push(statement);
            if was_left {
                let exit = self.exit();
                let is_returning = self.code.load(exit.flag);
                self.code.when(is_returning, |code| match in_switch {
                    true => code.push(Statement::Break),
                    false => exit.take(code),
                });
                breaks |= in_switch;
            }
            block.extend_block(self.code.open());
        }
        breaks
    }
}
