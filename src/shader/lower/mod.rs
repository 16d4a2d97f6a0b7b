//! From a [`Program`] to the scalar IR.
//!
//! One walk over the entry point inlines calls, splits values into scalars, folds constants and unrolls
//! short loops. It keeps every variable in registers. If one turns out to be indexed at run time, the walk
//! starts again with that one in memory.

mod address;
mod bits;
mod builtins;
mod code;
pub(super) mod elementary;
mod expression;
pub(super) mod liberties;
mod loops;
mod number;
mod operators;
mod statement;
mod subgroup;
mod types;
mod variables;

use std::rc::Rc;

use naga::valid::FunctionInfo;
use naga::{Expression, Function, Handle, Module, Span, TypeInner};
use rustc_hash::{FxHashMap, FxHashSet};

use super::ir::{self, Label};
use super::variation::Variation;
use super::{Program, limits};
use crate::error::{Error, Result};
use address::Address;
pub(super) use code::{Cell, Code};
pub(super) use number::Number;
use types::Types;
use variables::{Cells, Name, Placement};

/// Recurses as deep as the kernel nests: call it, and drop its result, under [`with_deep_stack`](super::with_deep_stack).
pub(crate) fn lower(program: &Program) -> Result<ir::Kernel> {
    Ok(lower_varied(program, None)?.0)
}

/// Also returns whether [`Shortcut::Cancellation`](super::variation::Shortcut) left nothing of some sum.
pub(crate) fn lower_varied(
    program: &Program,
    variation: Option<Variation>,
) -> Result<(ir::Kernel, bool)> {
    if let Some(lifted) = &program.lifted {
        // PTX's sums are rounded to nearest, as written.
        return Ok((super::lift::varied(program, lifted, variation)?, true));
    }
    let mut placement = Placement::default();
    loop {
        let mut code = Code::new(program.options.strict_float);
        code.variation = variation;
        let mut lowerer = Lowerer::new(program, &code, &placement);
        lowerer.entry_point()?;
        if lowerer.misplaced.is_empty() {
            return Ok((lowerer.finish(), code.compensates.get()));
        }
        let misplaced = lowerer.misplaced;
        placement.move_to_memory(misplaced);
    }
}

type Scalars<'a> = Rc<[Number<'a>]>;

/// What an expression stands for. A pointer and what it points to look alike: a variable that nothing
/// writes is only its scalars, and a value that is indexed at run time is read from memory when it is used.
#[derive(Clone)]
enum Value<'a> {
    Scalars(Scalars<'a>),
    Cells(Cells<'a>),
    Memory(Address),
}

/// One inlined call.
struct Frame<'a> {
    function: &'a Function,
    info: &'a FunctionInfo,
    arguments: Vec<Value<'a>>,
    locals: Vec<Value<'a>>,
    values: Vec<Option<Value<'a>>>,
    result: Vec<Cell>,
    exits: Exits,
}

/// The blocks that `return`, `break` and `continue` leave.
#[derive(Clone, Copy, Default)]
struct Exits {
    on_return: Option<Label>,
    on_break: Option<Label>,
    on_continue: Option<Label>,
}

struct Lowerer<'a> {
    program: &'a Program,
    module: &'a Module,
    code: &'a Code,
    types: Types<'a>,
    line_starts: Vec<usize>,
    frame: Frame<'a>,
    globals: Vec<Value<'a>>,
    constants: FxHashMap<Handle<Expression>, Scalars<'a>>,
    placement: &'a Placement,
    /// The variables that are in registers, but should not be.
    misplaced: FxHashSet<Name>,
    memories: variables::Memories<'a>,
    unrolling: loops::Unrolling,
    /// How many scalars have been handled.
    work: u64,
}

impl<'a> Frame<'a> {
    fn new(function: &'a Function, info: &'a FunctionInfo, arguments: Vec<Value<'a>>) -> Self {
        Self {
            function,
            info,
            arguments,
            locals: Vec::new(),
            values: vec![None; function.expressions.len()],
            result: Vec::new(),
            exits: Exits::default(),
        }
    }
}

impl<'a> Lowerer<'a> {
    fn new(program: &'a Program, code: &'a Code, placement: &'a Placement) -> Self {
        let module = &program.module;
        let entry = &module.entry_points[0].function;
        let breaks = program.source.text.match_indices('\n');
        Self {
            program,
            module,
            code,
            types: Types::new(module),
            line_starts: [0].into_iter().chain(breaks.map(|at| at.0 + 1)).collect(),
            frame: Frame::new(entry, program.info.get_entry_point(0), Vec::new()),
            globals: Vec::new(),
            constants: FxHashMap::default(),
            placement,
            misplaced: FxHashSet::default(),
            memories: variables::Memories::default(),
            unrolling: loops::Unrolling::new(module),
            work: 0,
        }
    }

    fn entry_point(&mut self) -> Result<()> {
        self.declare_globals()?;
        for argument in &self.frame.function.arguments {
            let input = self.input(argument.ty, &argument.binding)?;
            self.frame.arguments.push(Value::Scalars(input.into()));
        }
        self.function_body(None)
    }

    fn finish(self) -> ir::Kernel {
        let (body, registers, labels) = self.code.finish();
        let options = &self.program.options;
        let mut kernel = ir::Kernel {
            body,
            registers,
            labels,
            workgroup_size: self.program.interface.workgroup_size,
            strict_float: options.strict_float,
            workgroup: self.memories.workgroup,
            zero_workgroup: !options.skip_workgroup_zeroing,
            private: self.memories.private,
            tables: self.memories.tables,
        };
        kernel.tidy();
        kernel
    }

    fn line(&self, span: Span) -> u32 {
        span.to_range().map_or(0, |range| {
            (self.line_starts).partition_point(|&start| start <= range.start) as u32
        })
    }

    fn type_of(&self, expression: Handle<Expression>) -> &'a TypeInner {
        let info: &'a FunctionInfo = self.frame.info;
        info[expression].ty.inner_with(&self.module.types)
    }

    /// Counts `scalars` against the limits, before they take any memory.
    fn spend(&mut self, scalars: u32) -> Result<()> {
        self.work += u64::from(scalars);
        limits::check_lowered(self.program, self.code.size() as u64, self.work)
    }

    fn leaves(&mut self, ty: &TypeInner) -> Result<Vec<types::Leaf>> {
        self.spend(self.types.count(ty))?;
        Ok(self.types.leaves(ty))
    }
}

/// For what validation and [`refuse_unsupported`](super::reflect::refuse_unsupported) let no kernel have.
fn unexpected(what: impl std::fmt::Debug) -> Error {
    Error::internal(format!("cannot lower {what:?}"))
}
