//! Expressions, and the names of types.

use naga::keywords::wgsl::RESERVED_SET;
use naga::{Scalar, UnaryOperator};

use super::tokens::Kind;
use super::tree::{Expression, OPERATORS, Path, Target, Term, Use};
use super::{Parser, numbers};
use crate::shader::wgsl::constant::Constant;
use crate::shader::wgsl::refusal::{Checked, invalid};

impl<'a> Parser<'a, '_> {
    pub(super) fn expression(&mut self) -> Checked<Expression<'a>> {
        self.binary(0)
    }

    /// Where WGSL asks for brackets, as in `a & b | c`, C's precedence is taken instead.
    fn binary(&mut self, weakest: u8) -> Checked<Expression<'a>> {
        let start = self.peek().span;
        let mut left = self.unary()?;
        loop {
            let token = self.peek();
            let is_candidate = token.kind == Kind::Symbol && !matches!(token.text, ")" | "," | ";");
            let found = is_candidate.then(|| OPERATORS.iter().find(|it| it.0 == token.text));
            let Some(&(_, operator, strength)) = found.flatten().filter(|it| it.2 > weakest) else {
                return Ok(left);
            };
            self.next();
            let right = self.binary(strength)?;
            left = Expression {
                kind: Term::Binary(operator, Box::new([left, right])),
                span: self.since(start),
            };
        }
    }

    pub(super) fn unary(&mut self) -> Checked<Expression<'a>> {
        let make: fn(Box<Expression<'a>>) -> Term<'a> = match self.peek().text {
            "-" => |it| Term::Unary(UnaryOperator::Negate, it),
            "!" => |it| Term::Unary(UnaryOperator::LogicalNot, it),
            "~" => |it| Term::Unary(UnaryOperator::BitwiseNot, it),
            "&" => Term::AddressOf,
            "*" => Term::Dereference,
            _ => return self.postfix(),
        };
        let start = self.next().span;
        Ok(Expression {
            kind: make(Box::new(self.unary()?)),
            span: self.since(start),
        })
    }

    fn postfix(&mut self) -> Checked<Expression<'a>> {
        let start = self.peek().span;
        let mut base = self.primary()?;
        loop {
            let kind = if self.eat("[") {
                let index = self.expression()?;
                self.expect("]")?;
                Term::Index(Box::new([base, index]))
            } else if self.eat(".") {
                Term::Member(Box::new(base), self.word()?)
            } else {
                return Ok(base);
            };
            let span = self.since(start);
            base = Expression { kind, span };
        }
    }

    fn primary(&mut self) -> Checked<Expression<'a>> {
        let token = self.peek();
        let kind = match (token.kind, token.text) {
            (_, "(") => {
                self.next();
                let inner = self.expression()?;
                return self.expect(")").map(|()| inner);
            }
            (Kind::Number, _) => {
                let number = numbers::parse(self.next().text);
                let (scalar, value) = number.map_err(|why| invalid(token.span, why))?;
                Term::Literal(scalar, value)
            }
            (_, "true" | "false") => {
                Term::Literal(Scalar::BOOL, Constant::Bool(self.next().text == "true"))
            }
            (Kind::Text, _) => Term::Text(self.next().text),
            (Kind::Word, word) if !RESERVED_SET.contains(word) || self.ahead(1).text == "::" => {
                let path = self.path()?;
                match self.eat("(") {
                    true => Term::Call(path, self.list(")", Self::expression)?),
                    false => Term::Path(path),
                }
            }
            _ => return self.expected("an expression"),
        };
        let span = self.since(token.span);
        Ok(Expression { kind, span })
    }

    pub(super) fn path(&mut self) -> Checked<Path<'a>> {
        let (mut modules, mut name) = (Vec::new(), self.word()?);
        let start = name.span;
        while self.eat("::") {
            modules.push(std::mem::replace(&mut name, self.word()?).text);
        }
        name.span = self.since(start);
        let local = match modules.is_empty() && !self.dormant {
            true => self.scopes.find(name)?,
            false => None,
        };
        let target = local.map(Target::Local).unwrap_or_else(|| {
            self.file.uses.push(Use { modules, name });
            Target::Global(self.file.uses.len() - 1)
        });

        let template = match self.peek().kind == Kind::TemplateStart && self.eat("<") {
            true => self.list(">", Self::expression)?,
            false => Vec::new(),
        };
        Ok(Path {
            name: name.text,
            target,
            template,
            span: self.since(start),
        })
    }
}
