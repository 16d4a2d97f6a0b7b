//! Checks a call of `printf` or `assert`, and leaves the [`Marker`]s for it.

use naga::{Block, Expression, Literal, Scalar, Span, Statement};

use super::Builder;
use crate::shader::layout::dtype_of;
use crate::shader::limits::{MAX_ASSERTED_WORDS, MAX_FORMAT_BYTES, MAX_PRINTED_VALUES};
use crate::shader::printf::{self, Format, Marker};
use crate::shader::wgsl::refusal::{Checked, check_limit, invalid, refuse};
use crate::shader::wgsl::syntax::tree::{self, Term};
use crate::shader::wgsl::types::Shape;

impl Builder<'_> {
    pub(super) fn printf(&mut self, arguments: &[tree::Expression], span: Span) -> Checked<()> {
        self.message(None, arguments, span)
    }

    pub(super) fn assert(&mut self, arguments: &[tree::Expression], span: Span) -> Checked<()> {
        let [written, message @ ..] = arguments else {
            return refuse(span, "`assert` takes a condition");
        };
        let condition = self.condition(written)?;
        let (reject, ()) = self.nested(|this| this.message(Some(written.span), message, span))?;
        let check = Statement::If {
            condition,
            accept: Block::new(),
            reject,
        };
        self.push(check, span);
        Ok(())
    }

    /// `arguments` are a format and its values, which an assertion may leave out.
    fn message(
        &mut self,
        condition: Option<Span>,
        arguments: &[tree::Expression],
        span: Span,
    ) -> Checked<()> {
        let (text, written) = match arguments {
            [] if condition.is_some() => (String::new(), arguments),
            [first, rest @ ..] => (string(first)?, rest),
            [] => return refuse(span, EXPECTED_FORMAT),
        };
        check_limit(
            span,
            "a format's size in bytes",
            text.len() as u64,
            MAX_FORMAT_BYTES,
        )?;
        check_limit(
            span,
            "the number of values",
            written.len() as u64,
            MAX_PRINTED_VALUES,
        )?;
        let (mut values, mut types) = (Vec::new(), Vec::new());
        for expression in written {
            let value = self.value(expression)?;
            let value = self.concrete(value, expression.span)?;
            types.push(match self.types.shape(value.ty) {
                Some((Shape::Scalar, scalar)) => (dtype_of(scalar), 1),
                Some((Shape::Vector(count), scalar)) => (dtype_of(scalar), count as usize),
                _ => {
                    return refuse(
                        expression.span,
                        "this is not a scalar or a vector; print its parts",
                    );
                }
            });
            values.push((value.ty, self.code(&value, expression.span)));
        }
        let checked = Format::parse(&text).and_then(|format| format.check(&types));
        checked.map_err(|problem| invalid(span, problem))?;
        if condition.is_some() {
            let (what, bytes) = (
                "the size in bytes of an assertion's values",
                4 * printf::words(&types),
            );
            check_limit(span, what, bytes as u64, 4 * MAX_ASSERTED_WORDS as u64)?;
        }

        let flag = self.types.scalar(Scalar::BOOL);
        let marker = self.local(Some(&Marker::name(condition, &text)), flag, None, span);
        for (ty, value) in values {
            let pointer = self.local(Some(Marker::VALUE), ty, None, span);
            self.push(Statement::Store { pointer, value }, span);
        }
        let (pointer, value) = (
            marker,
            self.declare(Expression::Literal(Literal::Bool(true)), span),
        );
        self.push(Statement::Store { pointer, value }, span);
        Ok(())
    }
}

const EXPECTED_FORMAT: &str = "expected a format in double quotes, and then its values";

/// What a string in double quotes stands for.
fn string(expression: &tree::Expression) -> Checked<String> {
    let Term::Text(quoted) = expression.kind else {
        return refuse(expression.span, EXPECTED_FORMAT);
    };
    let (mut chars, mut string) = (quoted[1..quoted.len() - 1].chars(), String::new());
    while let Some(next) = chars.next() {
        string.push(match (next == '\\').then(|| chars.next()) {
            None => next,
            Some(Some('n')) => '\n',
            Some(Some('t')) => '\t',
            Some(Some(itself @ ('\\' | '"' | '\''))) => itself,
            _ => {
                return refuse(
                    expression.span,
                    r#"a string's escapes are \n, \t, \\, \' and \""#,
                );
            }
        });
    }
    Ok(string)
}
