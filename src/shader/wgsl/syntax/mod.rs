//! A recursive-descent parser for WGSL, with WESL's imports and `@if`.
//!
//! It also resolves a function's local names, and checks what depends only on where a statement stands.

mod declarations;
mod expressions;
mod nesting;
mod numbers;
mod scopes;
mod statements;
mod tokens;
pub(super) mod tree;

use naga::keywords::wgsl::RESERVED_SET;
use naga::{BinaryOperator, Span, UnaryOperator};

use super::constant::Constant;
use super::refusal::{Checked, refuse};
use scopes::Scopes;
use tokens::{Kind, Token};
use tree::{Attribute, Expression, File, Name, Term};

/// Parses `text`, which starts `offset` bytes into the kernel's source. `holds` gives each condition's value.
pub(super) fn parse<'a>(
    text: &'a str,
    offset: usize,
    holds: &dyn Fn(&str) -> bool,
) -> Checked<File<'a>> {
    let tokens = tokens::tokens(text, offset)?;
    nesting::check(&tokens)?;
    let mut parser = Parser {
        tokens,
        at: 0,
        holds,
        file: File::default(),
        scopes: Scopes::default(),
        dormant: false,
    };
    parser.file()?;
    Ok(parser.file)
}

struct Parser<'a, 'b> {
    tokens: Vec<Token<'a>>,
    at: usize,
    holds: &'b dyn Fn(&str) -> bool,
    file: File<'a>,
    scopes: Scopes<'a>,
    /// Inside something that `@if` has turned off.
    dormant: bool,
}

/// After an `@if` or `@elif`, whether any branch of its chain was taken.
type Chain = Option<bool>;

impl<'a> Parser<'a, '_> {
    fn peek(&self) -> Token<'a> {
        self.ahead(0)
    }

    fn ahead(&self, count: usize) -> Token<'a> {
        self.tokens[(self.at + count).min(self.tokens.len() - 1)]
    }

    fn next(&mut self) -> Token<'a> {
        self.at += 1;
        self.tokens[(self.at - 1).min(self.tokens.len() - 1)]
    }

    fn is(&self, text: &str) -> bool {
        self.peek().text == text
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.is(text);
        self.at += usize::from(found);
        found
    }

    fn expect(&mut self, text: &str) -> Checked<()> {
        match self.eat(text) {
            true => Ok(()),
            false => self.expected(&format!("`{text}`")),
        }
    }

    fn expected<T>(&self, what: &str) -> Checked<T> {
        let token = self.peek();
        let found = match token.kind {
            Kind::End => "the end of the file".to_owned(),
            _ => format!("`{}`", token.text),
        };
        refuse(token.span, format!("expected {what}, found {found}"))
    }

    /// From `start` to the end of the last token taken.
    fn since(&self, start: Span) -> Span {
        start.until(&self.tokens[self.at.clamp(1, self.tokens.len()) - 1].span)
    }

    fn word(&mut self) -> Checked<Name<'a>> {
        if self.peek().kind != Kind::Word {
            return self.expected("a name");
        }
        let Token { text, span, .. } = self.next();
        Ok(Name { text, span })
    }

    /// A word that may be declared.
    fn name(&mut self) -> Checked<Name<'a>> {
        let name @ Name { text, span } = self.word()?;
        if RESERVED_SET.contains(text) {
            return refuse(span, format!("`{text}` is a reserved word"));
        }
        if text == "_" || text.starts_with("__") {
            return refuse(span, "a name cannot be `_`, or start with `__`");
        }
        Ok(name)
    }

    /// Items with commas between them and perhaps after the last, up to and including `end`.
    fn list<T>(
        &mut self,
        end: &str,
        mut item: impl FnMut(&mut Self) -> Checked<T>,
    ) -> Checked<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(end) {
            items.push(item(self)?);
            if !self.eat(",") && !self.is(end) {
                return self.expected(&format!("`,` or `{end}`"));
            }
        }
        Ok(items)
    }

    fn attributes(&mut self) -> Checked<Vec<Attribute<'a>>> {
        let mut attributes = Vec::<Attribute>::new();
        while self.eat("@") {
            let (name, uses) = (self.word()?, self.file.uses.len());
            let is_bare = matches!(name.text, "else" | "compute" | "must_use");
            let arguments = match !is_bare && self.eat("(") {
                true => self.list(")", Self::expression)?,
                false => Vec::new(),
            };
            // These take words of their own, which no declaration can shadow.
            if let "if" | "elif" | "builtin" | "interpolate" | "diagnostic" = name.text {
                self.file.uses.truncate(uses);
            }
            if name.text == "diagnostic" {
                check_diagnostic(name.span, &arguments)?;
            } else if attributes.iter().any(|it| it.name.text == name.text) {
                return refuse(name.span, format!("`@{}` is given twice", name.text));
            } else if !ATTRIBUTES.contains(&name.text) {
                return refuse(name.span, format!("there is no attribute `@{}`", name.text));
            } else {
                attributes.push(Attribute { name, arguments });
            }
        }
        Ok(attributes)
    }

    /// Parses attributes and then an item, which is dropped if an `@if`, `@elif` or `@else` says so.
    fn conditional<T>(
        &mut self,
        chain: &mut Chain,
        item: impl FnOnce(&mut Self, Vec<Attribute<'a>>) -> Checked<T>,
    ) -> Checked<Option<T>> {
        let (uses, imports) = (self.file.uses.len(), self.file.imports.len());
        let mut attributes = self.attributes()?;
        let is_condition = |it: &Attribute| matches!(it.name.text, "if" | "elif" | "else");
        let position = attributes.iter().position(is_condition);
        let is_kept = match position.map(|at| attributes.remove(at)) {
            Some(attribute) => self.branch_is_taken(&attribute, chain)?,
            None => {
                *chain = None;
                true
            }
        };
        let was_dormant = self.dormant;
        self.dormant |= !is_kept;
        let item = item(self, attributes)?;
        self.dormant = was_dormant;
        if !is_kept {
            let file = &mut self.file;
            file.dormant_uses.extend(file.uses.drain(uses..));
            file.dormant_imports.extend(file.imports.drain(imports..));
        }
        Ok(is_kept.then_some(item))
    }

    fn branch_is_taken(&mut self, attribute: &Attribute<'a>, chain: &mut Chain) -> Checked<bool> {
        let Name { text, span } = attribute.name;
        let holds = match (text, &attribute.arguments[..]) {
            ("else", _) => true,
            (_, [condition]) => self.condition(condition)?,
            _ => return refuse(span, format!("`@{text}` takes one condition")),
        };
        let earlier = match (text, *chain) {
            ("if", _) => false,
            (_, Some(taken)) => taken,
            (_, None) => return refuse(span, format!("`@{text}` must follow an `@if`")),
        };
        *chain = (text != "else").then_some(earlier || holds);
        Ok(holds && !earlier)
    }

    fn condition(&mut self, condition: &Expression<'a>) -> Checked<bool> {
        Ok(match &condition.kind {
            Term::Literal(_, Constant::Bool(value)) => *value,
            Term::Path(path) if path.template.is_empty() => {
                self.file.conditions.push(path.name);
                (self.holds)(path.name)
            }
            Term::Unary(UnaryOperator::LogicalNot, operand) => !self.condition(operand)?,
            Term::Binary(BinaryOperator::LogicalAnd, both) => {
                self.condition(&both[0])? & self.condition(&both[1])?
            }
            Term::Binary(BinaryOperator::LogicalOr, either) => {
                self.condition(&either[0])? | self.condition(&either[1])?
            }
            _ => {
                let message =
                    "a condition may have only names, `true`, `false`, `!`, `&&` and `||`";
                return refuse(condition.span, message);
            }
        })
    }
}

/// Those of other stages are here because a file may hold their entry points too.
const ATTRIBUTES: &[&str] = &[
    "align",
    "any_hit",
    "binding",
    "blend_src",
    "builtin",
    "closest_hit",
    "coherent",
    "compute",
    "early_depth_test",
    "elif",
    "else",
    "fragment",
    "group",
    "id",
    "if",
    "incoming_payload",
    "interpolate",
    "invariant",
    "location",
    "mesh",
    "miss",
    "must_use",
    "payload",
    "per_primitive",
    "publish",
    "ray_generation",
    "size",
    "task",
    "vertex",
    "volatile",
    "workgroup_size",
];

/// isogpu raises none of the diagnostics that can be filtered, so a filter need only be well formed.
fn check_diagnostic(span: Span, arguments: &[Expression]) -> Checked<()> {
    match arguments {
        [severity, _] if matches!(severity.word(), Some("error" | "warning" | "info" | "off")) => {
            Ok(())
        }
        _ => refuse(
            span,
            "`diagnostic` takes `error`, `warning`, `info` or `off`, and then a rule",
        ),
    }
}

/// Refuses any of `attributes` that is not `allowed` on `what`.
pub(super) fn allow_only(attributes: &[Attribute], allowed: &[&str], what: &str) -> Checked<()> {
    let mut names = attributes.iter().map(|it| it.name);
    match names.find(|name| !allowed.contains(&name.text)) {
        Some(Name { text, span }) => refuse(span, format!("`@{text}` does not apply to {what}")),
        None => Ok(()),
    }
}
