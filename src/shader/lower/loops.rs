//! Loops. A short one with a fixed number of rounds is unrolled, which keeps the arrays that its counter
//! indexes in registers.

use naga::{Block, Expression, Function, GlobalVariable, Handle, Module, Statement};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Lowerer, Value};
use crate::error::Result;
use crate::shader::ir::Label;

const MAX_ROUNDS: usize = 256;
/// The most statements that a loop may unroll to.
const MAX_UNROLLED: usize = 400;
/// The same, for a loop that indexes what is in registers.
const MAX_UNROLLED_FOR_REGISTERS: usize = 20_000;
/// Nothing more is unrolled once this many scalars have been handled, so no kernel is refused for it.
const MAX_WORK: u64 = 1 << 20;

pub(super) struct Loop<'b> {
    pub body: &'b Block,
    pub continuing: &'b Block,
    pub break_if: Option<Handle<Expression>>,
}

pub(super) struct Unrolling {
    /// The globals that each function may write, callees included. The entry point is last.
    written_globals: Vec<FxHashSet<Handle<GlobalVariable>>>,
    /// How often something in registers has been indexed by an expression.
    pub indexed_registers: u64,
    /// How many rounds of each loop are worth unrolling, by the address of its body.
    affordable_rounds: FxHashMap<*const Block, usize>,
}

impl Unrolling {
    pub fn new(module: &Module) -> Self {
        let mut unrolling = Self {
            written_globals: Vec::new(),
            indexed_registers: 0,
            affordable_rounds: FxHashMap::default(),
        };
        for function in crate::shader::reflect::functions(module) {
            let writes = unrolling.writes(module, function, &function.body);
            unrolling.written_globals.push(writes.globals);
        }
        unrolling
    }

    pub fn is_ever_written(&self, global: Handle<GlobalVariable>) -> bool {
        (self.written_globals.last()).is_some_and(|written| written.contains(&global))
    }

    fn writes(&self, module: &Module, function: &Function, block: &Block) -> Writes {
        let mut writes = Writes::default();
        naga::proc::any_statement(block, &mut |statement| {
            match statement {
                Statement::Store { pointer, .. } => writes.add(function, *pointer),
                Statement::Call {
                    function: callee,
                    arguments,
                    ..
                } => {
                    writes.globals.extend(&self.written_globals[callee.index()]);
                    let parameters = &module.functions[*callee].arguments;
                    for (&argument, parameter) in arguments.iter().zip(parameters) {
                        if module.types[parameter.ty].inner.pointer_space().is_some() {
                            writes.add(function, argument);
                        }
                    }
                }
                _ => {}
            }
            false
        });
        writes
    }
}

/// The variables that some statements may write.
#[derive(Default)]
struct Writes {
    globals: FxHashSet<Handle<GlobalVariable>>,
    /// Expressions for local variables and pointer arguments.
    others: FxHashSet<Handle<Expression>>,
}

impl Writes {
    fn add(&mut self, function: &Function, pointer: Handle<Expression>) {
        match function.expressions[pointer] {
            Expression::Access { base, .. } | Expression::AccessIndex { base, .. } => {
                self.add(function, base)
            }
            Expression::GlobalVariable(global) => _ = self.globals.insert(global),
            _ => _ = self.others.insert(pointer),
        }
    }
}

impl Lowerer<'_> {
    pub(super) fn lower_loop(&mut self, it: &Loop) -> Result<()> {
        let (code, outer) = (self.code, self.frame.exits);
        let lowered = code.block(|end| {
            self.frame.exits.on_break = Some(end);
            // The last of these only finds that the loop is over.
            for _ in 0..self.rounds_to_unroll(it, end)? {
                if code.is_reachable() && self.work < MAX_WORK {
                    self.round(it, end)?;
                }
            }
            if !code.is_reachable() {
                return Ok(());
            }
            self.forget_written(it.body)?;
            self.forget_written(it.continuing)?;
            code.repeat(|| self.round(it, end))
        });
        self.frame.exits = outer;
        lowered
    }

    fn round(&mut self, it: &Loop, end: Label) -> Result<()> {
        let code = self.code;
        code.block(|next| {
            self.frame.exits.on_continue = Some(next);
            self.statements(it.body)
        })?;
        self.statements(it.continuing)?;
        if let Some(condition) = it.break_if.filter(|_| code.is_reachable()) {
            code.when(self.scalar(condition)?, || code.leave(end));
        }
        Ok(())
    }

    fn forget_written(&mut self, block: &Block) -> Result<()> {
        let writes = (self.unrolling).writes(self.module, self.frame.function, block);
        let globals = writes.globals.iter();
        let mut variables: Vec<_> = globals.map(|it| self.globals[it.index()].clone()).collect();
        for pointer in writes.others {
            variables.push(self.value(pointer)?);
        }
        for variable in variables {
            if let Value::Cells(cells) = variable {
                self.spend(cells.all.len() as u32)?;
                cells.all.iter().for_each(|&cell| self.code.forget(cell));
            }
        }
        Ok(())
    }

    /// Any answer is safe, since an ordinary loop follows the unrolled rounds if they do not end it.
    fn rounds_to_unroll(&mut self, it: &Loop, end: Label) -> Result<usize> {
        let code = self.code;
        if self.work >= MAX_WORK {
            return Ok(0);
        }
        let Some(rounds) = code.trial(|| self.count_rounds(it)) else {
            return Ok(0);
        };
        let key = std::ptr::from_ref(it.body);
        if rounds > 1 && !self.unrolling.affordable_rounds.contains_key(&key) {
            let (size, indexed) = (code.size(), self.unrolling.indexed_registers);
            let grown = code.trial(|| self.round(it, end).map(|()| code.size() - size))?;
            let most = match self.unrolling.indexed_registers > indexed {
                true => MAX_UNROLLED_FOR_REGISTERS,
                false => MAX_UNROLLED,
            };
            (self.unrolling.affordable_rounds).insert(key, most / grown.max(1));
        }
        let affordable = rounds <= 1 || rounds <= self.unrolling.affordable_rounds[&key];
        Ok(if affordable { rounds + 1 } else { 0 })
    }

    /// Runs only the condition and the step of a `for` loop, for as long as they are constant.
    fn count_rounds(&mut self, it: &Loop) -> Option<usize> {
        let is_emit = |statement: &&Statement| matches!(statement, Statement::Emit(_));
        let header = it.body.iter().take_while(is_emit).count();
        let Statement::If {
            condition,
            accept,
            reject,
        } = it.body.get(header)?
        else {
            return None;
        };
        let goes_on = match (&accept[..], &reject[..]) {
            ([], [Statement::Break]) => 1,
            ([Statement::Break], []) => 0,
            _ => return None,
        };
        let is_simple = |it: &Statement| is_emit(&it) || matches!(it, Statement::Store { .. });
        if it.continuing.is_empty() || it.break_if.is_some() || !it.continuing.iter().all(is_simple)
        {
            return None;
        }
        self.forget_written(it.body).ok()?;
        for round in 0..=MAX_ROUNDS {
            for statement in &it.body[..header] {
                self.statement(statement, 0).ok()?;
            }
            if self.scalar(*condition).ok()?.constant()? != goes_on {
                return Some(round);
            }
            self.statements(it.continuing).ok()?;
        }
        None
    }
}
