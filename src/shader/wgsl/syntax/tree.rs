//! The syntax tree of one file, with what `@if` turns off left out.

use std::ops::Range;

use naga::{BinaryOperator, Scalar, Span, UnaryOperator};

use crate::shader::wgsl::constant::Constant;

#[derive(Default)]
pub struct File<'a> {
    pub imports: Vec<Import<'a>>,
    pub declarations: Vec<Declaration<'a>>,
    /// Each use of a name that is not local to a function.
    pub uses: Vec<Use<'a>>,
    pub enables_f16: bool,
    /// The names that `@if` tests.
    pub conditions: Vec<&'a str>,
    /// The imports and uses that `@if` turns off, and that other conditions would turn on.
    pub dormant_imports: Vec<Import<'a>>,
    pub dormant_uses: Vec<Use<'a>>,
}

#[derive(Clone, Copy)]
pub struct Name<'a> {
    pub text: &'a str,
    pub span: Span,
}

pub struct Import<'a> {
    pub path: Vec<&'a str>,
    pub name: Name<'a>,
}

pub struct Use<'a> {
    /// What comes before the last `::`.
    pub modules: Vec<&'a str>,
    pub name: Name<'a>,
}

pub struct Attribute<'a> {
    pub name: Name<'a>,
    pub arguments: Vec<Expression<'a>>,
}

pub struct Declaration<'a> {
    /// Empty for a `const_assert`.
    pub name: Name<'a>,
    pub attributes: Vec<Attribute<'a>>,
    pub kind: Declared<'a>,
    /// Its part of [`File::uses`].
    pub uses: Range<usize>,
}

pub enum Declared<'a> {
    Const(Definition<'a>),
    Override(Definition<'a>),
    /// With its address space and access mode.
    Var(Vec<Name<'a>>, Definition<'a>),
    Alias(Path<'a>),
    Struct(Vec<Field<'a>>),
    Function(Function<'a>),
    Assertion(Expression<'a>),
}

pub struct Definition<'a> {
    pub name: Name<'a>,
    pub ty: Option<Path<'a>>,
    pub value: Option<Expression<'a>>,
}

/// A struct's member, or a function's parameter.
pub struct Field<'a> {
    pub attributes: Vec<Attribute<'a>>,
    pub name: Name<'a>,
    pub ty: Path<'a>,
}

pub struct Function<'a> {
    pub parameters: Vec<Field<'a>>,
    pub result: Option<Path<'a>>,
    pub body: Block<'a>,
}

pub type Block<'a> = Vec<Statement<'a>>;

pub struct Statement<'a> {
    pub kind: Action<'a>,
    pub span: Span,
}

/// A `for` or a `while` is written as a `loop`. Declarations have the number of their local name.
pub enum Action<'a> {
    Const(usize, Definition<'a>),
    Let(usize, Definition<'a>),
    Var(usize, Definition<'a>),
    Assign(Expression<'a>, Option<BinaryOperator>, Expression<'a>),
    /// `++` adds and `--` subtracts.
    Increment(Expression<'a>, BinaryOperator),
    /// `_ = value`.
    Ignore(Expression<'a>),
    Call(Path<'a>, Vec<Expression<'a>>),
    Block(Block<'a>),
    If(Expression<'a>, Block<'a>, Block<'a>),
    Switch(Expression<'a>, Vec<Clause<'a>>),
    Loop {
        body: Block<'a>,
        continuing: Block<'a>,
        break_if: Option<Expression<'a>>,
    },
    Break,
    Continue,
    Return(Option<Expression<'a>>),
    Discard,
    Assertion(Expression<'a>),
}

pub struct Clause<'a> {
    /// `None` is `default`.
    pub selectors: Vec<Option<Expression<'a>>>,
    pub body: Block<'a>,
}

pub struct Expression<'a> {
    pub kind: Term<'a>,
    pub span: Span,
}

pub enum Term<'a> {
    Literal(Scalar, Constant),
    /// With its quotes.
    Text(&'a str),
    Path(Path<'a>),
    Call(Path<'a>, Vec<Expression<'a>>),
    Unary(UnaryOperator, Box<Expression<'a>>),
    AddressOf(Box<Expression<'a>>),
    Dereference(Box<Expression<'a>>),
    Binary(BinaryOperator, Box<[Expression<'a>; 2]>),
    Index(Box<[Expression<'a>; 2]>),
    Member(Box<Expression<'a>>, Name<'a>),
}

/// The name of a value, a type or a function, with its template list.
pub struct Path<'a> {
    pub name: &'a str,
    pub target: Target,
    pub template: Vec<Expression<'a>>,
    pub span: Span,
}

#[derive(Clone, Copy)]
pub enum Target {
    /// A function's names are numbered from 0, its parameters first.
    Local(usize),
    /// An index into [`File::uses`].
    Global(usize),
}

impl<'a> Expression<'a> {
    /// The name that this is, if it is nothing more.
    pub fn word(&self) -> Option<&'a str> {
        match &self.kind {
            Term::Path(path) if path.template.is_empty() => Some(path.name),
            _ => None,
        }
    }
}

/// Each binary operator, with how tightly it binds.
pub const OPERATORS: [(&str, BinaryOperator, u8); 18] = {
    use BinaryOperator as B;
    [
        ("*", B::Multiply, 10),
        ("/", B::Divide, 10),
        ("%", B::Modulo, 10),
        ("+", B::Add, 9),
        ("-", B::Subtract, 9),
        ("<<", B::ShiftLeft, 8),
        (">>", B::ShiftRight, 8),
        ("<", B::Less, 7),
        ("<=", B::LessEqual, 7),
        (">", B::Greater, 7),
        (">=", B::GreaterEqual, 7),
        ("==", B::Equal, 6),
        ("!=", B::NotEqual, 6),
        ("&", B::And, 5),
        ("^", B::ExclusiveOr, 4),
        ("|", B::InclusiveOr, 3),
        ("&&", B::LogicalAnd, 2),
        ("||", B::LogicalOr, 1),
    ]
};

pub fn symbol(operator: BinaryOperator) -> &'static str {
    let found = OPERATORS.iter().find(|it| it.1 == operator);
    found.map_or("", |it| it.0)
}
