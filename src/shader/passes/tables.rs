//! Splits a constant array that is too long for one SPIR-V instruction into an array of pages.

use naga::{BinaryOperator, Constant, Expression, Handle, Span, TypeInner};

use super::builder::{Builder, Value};
use super::{Output, rewrite};
use crate::error::Result;
use crate::shader::limits::MAX_PARTS;
use crate::shader::reflect;

const PAGE_BITS: u32 = 12;

fn is_too_long(expression: &Expression) -> bool {
    matches!(expression, Expression::Compose { components, .. } if components.len() > MAX_PARTS)
}

impl Output<'_> {
    /// Splits each long constant that the kernel only ever indexes, and refuses any other.
    pub(super) fn split_long_tables(&mut self) -> Result<()> {
        let module = &self.shader.module;
        for (handle, constant) in module.constants.iter() {
            if is_too_long(&module.global_expressions[constant.init])
                && self.is_only_indexed(handle)
            {
                self.split(handle);
            }
        }
        let arenas = reflect::functions(module).map(|it| &it.expressions);
        for arena in arenas.chain([&self.module.global_expressions]) {
            for (handle, expression) in arena.iter().filter(|it| is_too_long(it.1)) {
                if let Expression::Compose { components, .. } = expression {
                    let what =
                        "the length of an array that is copied or is a part of another value";
                    let (found, limit) = (components.len() as u64, MAX_PARTS as u64);
                    return Err((self.shader.source).over_limit(
                        arena.get_span(handle),
                        what,
                        found,
                        limit,
                    ));
                }
            }
        }
        Ok(())
    }

    fn is_only_indexed(&self, table: Handle<Constant>) -> bool {
        let module = &self.shader.module;
        let init = module.constants[table].init;
        let holds_it = |it: &Expression| matches!(it, Expression::Compose { components, .. } if components.contains(&init));
        let is_shared = module.global_expressions.iter().any(|it| holds_it(it.1))
            || module
                .global_variables
                .iter()
                .any(|it| it.1.init == Some(init));
        let is_copied = reflect::functions(module).any(|function| {
            let uses = rewrite::find_uses(function);
            let is_table = |it: Value| function.expressions[it] == Expression::Constant(table);
            function
                .expressions
                .iter()
                .any(|it| is_table(it.0) && uses[it.0.index()].whole)
                || function
                    .local_variables
                    .iter()
                    .any(|it| it.1.init.is_some_and(is_table))
        });
        !is_shared && !is_copied
    }

    fn split(&mut self, table: Handle<Constant>) {
        let module = &self.shader.module;
        let Constant { ty, init, .. } = module.constants[table];
        let (Expression::Compose { components, .. }, &TypeInner::Array { base, .. }) =
            (&module.global_expressions[init], &module.types[ty].inner)
        else {
            return;
        };
        let page = self.add_array(base, 1 << PAGE_BITS);
        let book = self.add_array(page, components.len().div_ceil(1 << PAGE_BITS));
        let expressions = &mut self.module.global_expressions;
        expressions[init] = Expression::ZeroValue(base);
        let mut compose = |ty, components| {
            expressions.append(Expression::Compose { ty, components }, Span::UNDEFINED)
        };
        let pages = components.chunks(1 << PAGE_BITS).map(|elements| {
            let mut elements = elements.to_vec();
            elements.resize(1 << PAGE_BITS, elements[0]);
            compose(page, elements)
        });
        let pages = pages.collect();
        let constant = &mut self.module.constants[table];
        (constant.ty, constant.init) = (book, compose(book, pages));
    }

    pub(super) fn is_split(&self, expression: &Expression) -> bool {
        matches!(*expression, Expression::Constant(it) if self.module.constants[it].init != self.shader.module.constants[it].init)
    }
}

/// Element `index`, a `u32`, of a table that has been split.
pub(super) fn element(code: &mut Builder, table: Value, index: Value) -> Expression {
    let [bits, mask] = [PAGE_BITS, (1 << PAGE_BITS) - 1].map(|it| code.word(it));
    let page = code.binary(BinaryOperator::ShiftRight, index, bits);
    Expression::Access {
        index: code.binary(BinaryOperator::And, index, mask),
        base: code.value(Expression::Access {
            base: table,
            index: page,
        }),
    }
}
