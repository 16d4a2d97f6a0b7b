//! The limits on a kernel that hold on every device. They keep the compiler's time, memory and stack bounded.

use naga::valid::ModuleInfo;
use naga::{AddressSpace, Block, Function, Module, Span, Statement, TypeInner};

use super::{Source, reflect};
use crate::error::Result;

pub(crate) const MAX_SOURCE_BYTES: usize = 4 << 20;
/// Of `(`, `[` and `{` together.
const MAX_BRACKET_DEPTH: usize = 100;
/// Each operator of `a + b + c` nests once more, and so does each `else` of a chain.
const MAX_NESTING: u64 = 2_000;
const MAX_TYPE_DEPTH: u64 = 64;
const MAX_CALL_DEPTH: u64 = 128;
/// In expressions and statements.
const MAX_INLINED_SIZE: u64 = 1 << 20;
/// With vectors, matrices, structs and arrays split into scalars, as CUDA and the CPU need them.
const MAX_SCALAR_OPERATIONS: u64 = 1 << 21;
/// The scalars in all values that are made or copied whole.
const MAX_SCALARS: u64 = 1 << 23;
/// `var<private>` and the local variables of one chain of calls.
const MAX_PRIVATE_BYTES: u64 = 256 << 10;
/// One constant, or one array or struct that is copied whole. A writer may spell out each of its scalars.
const MAX_VALUE_BYTES: u64 = 4 << 20;
/// Every device has a lower limit of its own. This one holds for translation too.
const MAX_WORKGROUP_BYTES: u64 = 16 << 20;

/// Checks what has to be known before the parser, which recurses, sees the text.
pub(super) fn check_text(source: &Source) -> Result<()> {
    let text = source.text.as_bytes();
    if text.len() > MAX_SOURCE_BYTES {
        let (found, limit) = (text.len() as u64, MAX_SOURCE_BYTES as u64);
        return Err(source.over_limit(Span::UNDEFINED, "the size in bytes", found, limit));
    }

    let mut chain = Chain::default();
    let mut enclosing: Vec<Chain> = Vec::new();
    let mut at = 0;
    while at < text.len() {
        let (token, length) = next_token(&text[at..]);
        match token {
            Token::Open => {
                let outer = chain.depth() + 1;
                chain.operators += 1;
                enclosing.push(chain);
                chain = Chain {
                    outer,
                    ..Chain::default()
                };
            }
            Token::Close => chain = enclosing.pop().unwrap_or_default(),
            Token::EndOfBlock => {
                chain = enclosing.pop().unwrap_or_default();
                chain.operators = 0;
            }
            Token::Separator => chain.operators = 0,
            Token::Operator => chain.operators += 1,
            Token::Else => chain.elses += 1,
            Token::If if !chain.after_else => chain.elses = 0,
            Token::If | Token::Word | Token::Blank => {}
        }
        if token != Token::Blank {
            chain.after_else = token == Token::Else;
        }

        let span = Span::new(at as u32, (at + length) as u32);
        if enclosing.len() > MAX_BRACKET_DEPTH {
            let (found, limit) = (enclosing.len() as u64, MAX_BRACKET_DEPTH as u64);
            return Err(source.over_limit(span, "the nesting of brackets", found, limit));
        }
        if chain.depth() > MAX_NESTING {
            let what = "the nesting of operators and `else` branches";
            return Err(source.over_limit(span, what, chain.depth(), MAX_NESTING));
        }
        at += length;
    }
    Ok(())
}

/// How deep the syntax tree can be at one level of brackets.
#[derive(Clone, Copy, Default)]
struct Chain {
    outer: u64,
    operators: u64,
    elses: u64,
    after_else: bool,
}

impl Chain {
    fn depth(self) -> u64 {
        self.outer + self.operators + self.elses
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Token {
    Open,
    Close,
    EndOfBlock,
    Separator,
    Operator,
    If,
    Else,
    Word,
    /// Space or a comment.
    Blank,
}

/// The token that starts `text`, and its length.
fn next_token(text: &[u8]) -> (Token, usize) {
    let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    match text {
        [b'/', b'/', ..] => (Token::Blank, line_length(text)),
        [b'/', b'*', ..] => (Token::Blank, block_comment_length(text)),
        [b'(' | b'[' | b'{', ..] => (Token::Open, 1),
        [b')' | b']', ..] => (Token::Close, 1),
        [b'}', ..] => (Token::EndOfBlock, 1),
        [b',' | b';', ..] => (Token::Separator, 1),
        [first, ..] if in_word(first) => {
            let length = text.iter().take_while(|byte| in_word(byte)).count();
            match &text[..length] {
                b"if" => (Token::If, length),
                b"else" => (Token::Else, length),
                _ => (Token::Word, length),
            }
        }
        [b'.', b'0'..=b'9', ..] => (Token::Word, 1),
        [first, ..] if first.is_ascii_punctuation() => (Token::Operator, 1),
        _ => (Token::Blank, 1),
    }
}

/// WGSL ends a line at any of Unicode's line breaks.
fn line_length(text: &[u8]) -> usize {
    let breaks_at = |&at: &usize| {
        matches!(
            text[at..],
            [b'\n'..=b'\r', ..] | [0xc2, 0x85, ..] | [0xe2, 0x80, 0xa8 | 0xa9, ..]
        )
    };
    (0..text.len()).find(breaks_at).unwrap_or(text.len())
}

fn block_comment_length(text: &[u8]) -> usize {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 && at < text.len() {
        (depth, at) = match text[at..] {
            [b'/', b'*', ..] => (depth + 1, at + 2),
            [b'*', b'/', ..] => (depth - 1, at + 2),
            _ => (depth, at + 1),
        };
    }
    at
}

/// Checks how deep arrays and structs nest, which much of the compiler recurses over.
pub(super) fn check_types(source: &Source, module: &Module) -> Result<()> {
    let mut depths: Vec<u64> = Vec::with_capacity(module.types.len());
    for (handle, ty) in module.types.iter() {
        let depth_of = |ty: naga::Handle<naga::Type>| depths.get(ty.index()).copied();
        let inner = match &ty.inner {
            TypeInner::Array { base, .. } => depth_of(*base),
            TypeInner::Struct { members, .. } => members
                .iter()
                .filter_map(|member| depth_of(member.ty))
                .max(),
            _ => None,
        };
        let depth = inner.map_or(0, |inner| inner + 1);
        if depth > MAX_TYPE_DEPTH {
            let span = module.types.get_span(handle);
            return Err(source.over_limit(span, "the nesting of types", depth, MAX_TYPE_DEPTH));
        }
        depths.push(depth);
    }
    Ok(())
}

/// Checks what the module's one entry point comes to with every call inlined.
pub(super) fn check_entry_point(source: &Source, module: &Module) -> Result<()> {
    let mut callees = Vec::with_capacity(module.functions.len());
    for (_, function) in module.functions.iter() {
        callees.push(Cost::of_function(module, function, &callees));
    }
    let cost = Cost::of_function(module, &module.entry_points[0].function, &callees);
    let limits = [
        ("the depth of calls", cost.call_depth, MAX_CALL_DEPTH),
        ("the nesting of blocks", cost.block_depth, MAX_NESTING),
        (
            "the number of operations after inlining",
            cost.size,
            MAX_INLINED_SIZE,
        ),
        (
            "a thread's private and local memory in bytes",
            cost.local_bytes + bytes_in(module, AddressSpace::Private),
            MAX_PRIVATE_BYTES,
        ),
        (
            "the workgroup memory in bytes",
            bytes_in(module, AddressSpace::WorkGroup),
            MAX_WORKGROUP_BYTES,
        ),
    ];
    match limits.into_iter().find(|(_, found, limit)| found > limit) {
        Some((what, found, limit)) => Err(source.over_limit(Span::UNDEFINED, what, found, limit)),
        None => Ok(()),
    }
}

/// Checks what the entry point has come to so far as scalar code.
pub(super) fn check_lowered(source: &Source, operations: u64, scalars: u64) -> Result<()> {
    let (what, found, limit) = if operations > MAX_SCALAR_OPERATIONS {
        let what = "the number of scalar operations after inlining";
        (what, operations, MAX_SCALAR_OPERATIONS)
    } else if scalars > MAX_SCALARS {
        ("the number of scalars in all values", scalars, MAX_SCALARS)
    } else {
        return Ok(());
    };
    Err(source.over_limit(Span::UNDEFINED, what, found, limit))
}

/// Checks the size of each value that the module computes or loads.
pub(super) fn check_values(source: &Source, module: &Module, info: &ModuleInfo) -> Result<()> {
    let called = module.functions.iter().map(|(handle, _)| &info[handle]);
    let infos = called.chain([info.get_entry_point(0)]);
    for (function, info) in reflect::functions(module).zip(infos) {
        for (value, _) in function.expressions.iter() {
            let bytes = info[value].ty.handle().map_or(0, |ty| size_of(module, ty));
            if bytes > MAX_VALUE_BYTES {
                let span = function.expressions.get_span(value);
                let what = "the size of one value in bytes";
                return Err(source.over_limit(span, what, bytes, MAX_VALUE_BYTES));
            }
        }
    }
    Ok(())
}

/// The size of all variables in `space`, each rounded up to 16 bytes as WebGPU counts them.
pub(super) fn bytes_in(module: &Module, space: AddressSpace) -> u64 {
    let variables = module.global_variables.iter();
    variables
        .filter(|(_, variable)| variable.space == space)
        .map(|(_, variable)| size_of(module, variable.ty).next_multiple_of(16))
        .sum()
}

fn size_of(module: &Module, ty: naga::Handle<naga::Type>) -> u64 {
    let size = module.types[ty].inner.try_size(module.to_ctx());
    size.unwrap_or(u32::MAX).into()
}

/// What some code comes to with its calls inlined.
#[derive(Clone, Copy, Default)]
struct Cost {
    size: u64,
    call_depth: u64,
    block_depth: u64,
    local_bytes: u64,
}

impl Cost {
    fn of_function(module: &Module, function: &Function, callees: &[Cost]) -> Self {
        let body = Self::of_block(&function.body, callees);
        let locals = function.local_variables.iter();
        let own_bytes: u64 = locals.map(|(_, local)| size_of(module, local.ty)).sum();
        Self {
            size: body.size.saturating_add(function.expressions.len() as u64),
            call_depth: body.call_depth + 1,
            block_depth: body.block_depth,
            local_bytes: body.local_bytes + own_bytes,
        }
    }

    fn of_block(block: &Block, callees: &[Cost]) -> Self {
        let nested = |block| Self::of_block(block, callees);
        let costs = block.iter().map(|statement| match statement {
            Statement::Block(body) => nested(body),
            Statement::If { accept, reject, .. } => nested(accept).and(nested(reject)),
            Statement::Loop {
                body, continuing, ..
            } => nested(body).and(nested(continuing)),
            Statement::Switch { cases, .. } => {
                let bodies = cases.iter().map(|case| nested(&case.body));
                bodies.fold(Self::default(), Self::and)
            }
            Statement::Call { function, .. } => callees[function.index()],
            _ => Self::default(),
        });
        let all = costs.fold(Self::default(), Self::and);
        Self {
            size: all.size.saturating_add(block.len() as u64),
            block_depth: all.block_depth + 1,
            ..all
        }
    }

    fn and(self, other: Self) -> Self {
        Self {
            size: self.size.saturating_add(other.size),
            call_depth: self.call_depth.max(other.call_depth),
            block_depth: self.block_depth.max(other.block_depth),
            local_bytes: self.local_bytes.max(other.local_bytes),
        }
    }
}
