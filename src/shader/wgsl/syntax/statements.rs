//! Statements.

use naga::{BinaryOperator, Span};

use super::scopes::Construct;
use super::tree::{Action, Block, Clause, Expression, OPERATORS, Statement, Term};
use super::{Parser, allow_only};
use crate::shader::wgsl::refusal::{Checked, refuse};

impl<'a> Parser<'a, '_> {
    fn block(&mut self) -> Checked<Block<'a>> {
        self.scoped(Self::unscoped_block)
    }

    /// A block whose names belong to the scope that is already open.
    pub(super) fn unscoped_block(&mut self) -> Checked<Block<'a>> {
        self.statements(|_| Ok(false))
    }

    pub(super) fn scoped<T>(&mut self, parse: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<T> {
        self.scopes.open();
        let parsed = parse(self);
        self.scopes.close();
        parsed
    }

    fn inside<T>(
        &mut self,
        construct: Construct,
        parse: impl FnOnce(&mut Self) -> Checked<T>,
    ) -> Checked<T> {
        self.scopes.enclosing.push(construct);
        let parsed = parse(self);
        self.scopes.enclosing.pop();
        parsed
    }

    fn open_brace(&mut self) -> Checked<()> {
        allow_only(&self.attributes()?, &[], "a block")?;
        self.expect("{")
    }

    /// Statements in braces. `last` takes what may only end this kind of block, if that comes next.
    fn statements(
        &mut self,
        mut last: impl FnMut(&mut Self) -> Checked<bool>,
    ) -> Checked<Block<'a>> {
        self.open_brace()?;
        let (mut block, mut chain) = (Block::new(), None);
        while !self.eat("}") {
            if self.eat(";") {
                continue;
            }
            let statement = self.conditional(&mut chain, |this, attributes| {
                allow_only(&attributes, &[], "a statement")?;
                match last(this)? {
                    true if this.dormant || this.is("}") || this.is("@") => Ok(None),
                    true => this.expected("`}`"),
                    false => this.spanned(Self::action).map(Some),
                }
            })?;
            block.extend(statement.flatten());
        }
        Ok(block)
    }

    fn spanned(&mut self, parse: fn(&mut Self) -> Checked<Action<'a>>) -> Checked<Statement<'a>> {
        let start = self.peek().span;
        Ok(Statement {
            kind: parse(self)?,
            span: self.since(start),
        })
    }

    fn action(&mut self) -> Checked<Action<'a>> {
        let (token, is_checked) = (self.peek(), !self.dormant);
        let action = match token.text {
            "{" => return self.block().map(Action::Block),
            "if" => return self.if_statement(),
            "switch" => return self.switch(),
            "loop" => return self.scoped(Self::loop_statement),
            "for" => return self.scoped(Self::for_statement),
            "while" => {
                self.next();
                let condition = self.expression()?;
                return self.counted_loop(Some(condition), None);
            }
            "break" | "continue" | "discard" | "return" | "const_assert" => {
                match self.next().text {
                    "break" if self.is("if") => {
                        return refuse(token.span, "`break if` can only end a `continuing` block");
                    }
                    "break" => Action::Break,
                    "continue" => Action::Continue,
                    "discard" => Action::Discard,
                    "return" if self.is(";") => Action::Return(None),
                    "return" => Action::Return(Some(self.expression()?)),
                    _ => Action::Assertion(self.expression()?),
                }
            }
            _ => self.declaration_or_update()?,
        };
        match action {
            Action::Break if is_checked => self.scopes.check_break(token.span)?,
            Action::Continue if is_checked => self.scopes.check_continue(token.span)?,
            Action::Return(_) if is_checked => self.scopes.check_return(token.span)?,
            _ => {}
        }
        self.expect(";").map(|()| action)
    }

    fn declaration_or_update(&mut self) -> Checked<Action<'a>> {
        let keyword = self.peek();
        let make = match keyword.text {
            "const" => Action::Const,
            "let" => Action::Let,
            "var" => Action::Var,
            _ => return self.update(),
        };
        self.next();
        if keyword.text == "var"
            && !matches!(
                &self.qualifiers()?[..],
                [] | [super::Name {
                    text: "function",
                    ..
                }]
            )
        {
            let message = "a variable in a function must be in the `function` address space";
            return refuse(keyword.span, message);
        }
        let definition = self.definition(keyword.text != "var")?;
        let number = match self.dormant {
            true => 0,
            false => (self.scopes).declare(definition.name, keyword.text == "const")?,
        };
        Ok(make(number, definition))
    }

    /// An assignment, an increment or a call.
    fn update(&mut self) -> Checked<Action<'a>> {
        if self.eat("_") {
            self.expect("=")?;
            return self.expression().map(Action::Ignore);
        }
        let target = self.unary()?;
        if self.eat("=") {
            return Ok(Action::Assign(target, None, self.expression()?));
        }
        for (sign, operator) in [("+", BinaryOperator::Add), ("-", BinaryOperator::Subtract)] {
            if self.is(sign) && self.ahead(1).text == sign {
                self.at += 2;
                return Ok(Action::Increment(target, operator));
            }
        }
        let compound = self.peek().text.strip_suffix('=');
        let compound = compound.filter(|it| !matches!(*it, "<" | ">"));
        if let Some(&(_, operator, _)) = OPERATORS.iter().find(|it| Some(it.0) == compound) {
            self.next();
            return Ok(Action::Assign(target, Some(operator), self.expression()?));
        }
        match target.kind {
            Term::Call(callee, arguments) => Ok(Action::Call(callee, arguments)),
            _ => self.expected("an assignment"),
        }
    }

    fn if_statement(&mut self) -> Checked<Action<'a>> {
        self.next();
        let (condition, accept) = (self.expression()?, self.block()?);
        let reject = match self.eat("else") {
            true if self.is("if") => vec![self.spanned(Self::if_statement)?],
            true => self.block()?,
            false => Block::new(),
        };
        Ok(Action::If(condition, accept, reject))
    }

    fn switch(&mut self) -> Checked<Action<'a>> {
        self.next();
        let selector = self.expression()?;
        self.open_brace()?;
        let (mut clauses, mut chain) = (Vec::new(), None);
        while !self.eat("}") {
            clauses.extend(self.conditional(&mut chain, |this, attributes| {
                allow_only(&attributes, &[], "a case")?;
                this.inside(Construct::Switch, Self::clause)
            })?);
        }
        Ok(Action::Switch(selector, clauses))
    }

    fn clause(&mut self) -> Checked<Clause<'a>> {
        if !self.eat("case") && !self.is("default") {
            return self.expected("`case` or `default`");
        }
        let mut selectors = Vec::new();
        loop {
            selectors.push(match self.eat("default") {
                true => None,
                false => Some(self.expression()?),
            });
            if !self.eat(",") || matches!(self.peek().text, ":" | "{" | "@") {
                break;
            }
        }
        self.eat(":");
        let body = self.block()?;
        Ok(Clause { selectors, body })
    }

    fn loop_statement(&mut self) -> Checked<Action<'a>> {
        self.next();
        let (mut continuing, mut break_if) = (Block::new(), None);
        let last = |this: &mut Self| {
            if !this.eat("continuing") {
                return Ok(false);
            }
            if this.dormant {
                return this.scoped(Self::continuing).map(|_| true);
            }
            this.scopes.start_continuing();
            (continuing, break_if) = this.scoped(Self::continuing)?;
            Ok(true)
        };
        let body = self.inside(NEW_LOOP, |this| this.statements(last))?;
        Ok(Action::Loop {
            body,
            continuing,
            break_if,
        })
    }

    fn continuing(&mut self) -> Checked<(Block<'a>, Option<Expression<'a>>)> {
        let mut break_if = None;
        let block = self.statements(|this| {
            if !this.is("break") || this.ahead(1).text != "if" {
                return Ok(false);
            }
            this.at += 2;
            let condition = this.expression()?;
            if !this.dormant {
                break_if = Some(condition);
            }
            this.expect(";").map(|()| true)
        })?;
        Ok((block, break_if))
    }

    fn for_statement(&mut self) -> Checked<Action<'a>> {
        let start = self.next().span;
        self.expect("(")?;
        let first = self.up_to(";", |this| this.spanned(Self::declaration_or_update))?;
        let condition = self.up_to(";", Self::expression)?;
        let update = self.up_to(")", |this| this.spanned(Self::update))?;
        let repeated = Statement {
            kind: self.counted_loop(condition, update)?,
            span: self.since(start),
        };
        Ok(Action::Block(first.into_iter().chain([repeated]).collect()))
    }

    /// An item that may be left out, and then `end`.
    fn up_to<T>(&mut self, end: &str, item: fn(&mut Self) -> Checked<T>) -> Checked<Option<T>> {
        let item = (!self.is(end)).then(|| item(self)).transpose()?;
        self.expect(end).map(|()| item)
    }

    /// The body of a `for` or a `while`, made into a `loop`.
    fn counted_loop(
        &mut self,
        condition: Option<Expression<'a>>,
        update: Option<Statement<'a>>,
    ) -> Checked<Action<'a>> {
        let at = |span: Span, kind| Statement { kind, span };
        let test = condition.map(|condition| {
            let span = condition.span;
            let leave = vec![at(span, Action::Break)];
            at(span, Action::If(condition, Block::new(), leave))
        });
        let body = self.inside(NEW_LOOP, |this| {
            this.spanned(|this| this.block().map(Action::Block))
        })?;
        Ok(Action::Loop {
            body: test.into_iter().chain([body]).collect(),
            continuing: update.into_iter().collect(),
            break_if: None,
        })
    }
}

const NEW_LOOP: Construct = Construct::Loop {
    first_continue: None,
};
