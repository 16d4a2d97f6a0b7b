//! Makes every thread of a workgroup reach every barrier, and imitates subgroups of 32 lanes in workgroup memory.
//!
//! CUDA lets a thread end while others still have barriers to pass, and lets one warp exchange values while the rest of
//! its block is elsewhere. Other APIs allow a barrier only where the whole workgroup goes the same way. So around each
//! barrier and subgroup operation, a thread that would have branched away *idles* instead: it notes the block whose
//! end it waits for, and skips all but the barriers until then. A loop goes on while any thread is not idle.
//!
//! An idle thread skips writes, so a register may then be read before any write. naga starts each variable as zero.

use super::{
    Access, Atomic, Binary, Compare, Index, Input, Kernel, Label, Lane, Memory, Operand, Operation,
    Register, Scope, Statement, Subgroup, Type, Variable, Width, walk,
};

const LANES: u64 = 32;

struct Rewriter<'k> {
    kernel: &'k mut Kernel,
    imitates_subgroups: bool,
    /// Zero, or one more than the label that the thread waits for.
    waiting: Register,
    /// The thread's local index, and its subgroup's.
    thread: Register,
    subgroup: Register,
    /// A word for each thread, for each subgroup, and for the workgroup.
    exchange: Memory,
    ballots: Memory,
    busy: Memory,
    out: Vec<Statement>,
}

fn wait_at_fences(body: &mut [Statement]) {
    for statement in body {
        if let Statement::Barrier {
            scope: scope @ Scope::Memory { .. },
            ..
        } = statement
        {
            *scope = Scope::Workgroup {
                workgroup: true,
                storage: true,
            };
        }
        statement.bodies_mut().for_each(|it| wait_at_fences(it));
    }
}

impl Kernel {
    /// Makes each fence a barrier, for a device that would.
    pub fn wait_at_fences(&mut self) {
        wait_at_fences(&mut self.body);
    }

    /// Only for a kernel whose subgroup operations are ballots and shuffles, as a lifted one's are.
    pub fn keep_in_step(&mut self, imitates_subgroups: bool) {
        let (body, [x, y, z]) = (std::mem::take(&mut self.body), self.workgroup_size);
        let subgroups = (x * y * z).div_ceil(LANES as u32);
        let sizes = [
            ("isogpu_exchange", subgroups * LANES as u32),
            ("isogpu_ballots", subgroups),
            ("isogpu_busy", 1),
        ];
        let [exchange, ballots, busy] = sizes.map(|(name, words)| {
            let (name, bytes) = (name.to_owned(), 4 * words);
            self.workgroup.push(Variable { name, bytes });
            Memory::Workgroup(self.workgroup.len() - 1)
        });
        let unset = Register(0);
        let mut rewriter = Rewriter {
            kernel: self,
            imitates_subgroups,
            waiting: unset,
            thread: unset,
            subgroup: unset,
            exchange,
            ballots,
            busy,
            out: Vec::new(),
        };
        rewriter.start([x, y]);
        rewriter.list(body);
        self.body = rewriter.out;
    }
}

fn waits_for(label: Label) -> Operand {
    Operand::Constant(u64::from(label.0) + 1)
}

fn access(memory: Memory, index: Option<Register>) -> Access {
    Access {
        memory,
        indices: Vec::from_iter(index.map(|register| Index {
            register,
            stride: 4,
        })),
        offset: 0,
        scalar_bytes: 4,
        line: 0,
        is_volatile: false,
    }
}

impl Rewriter<'_> {
    fn register(&mut self, width: Width) -> Register {
        self.kernel.registers.push(width);
        Register(self.kernel.registers.len() as u32 - 1)
    }

    fn label(&mut self) -> Label {
        self.kernel.labels += 1;
        Label(self.kernel.labels - 1)
    }

    fn assign(&mut self, width: Width, operation: Operation) -> Register {
        let result = self.register(width);
        self.out.push(Statement::Assign { result, operation });
        result
    }

    fn word(&mut self, op: Binary, a: Register, b: Operand) -> Register {
        self.assign(
            Width::Bits32,
            Operation::Binary(op, Type::U32, Operand::Register(a), b),
        )
    }

    fn test(&mut self, op: Compare, a: Register, b: Operand) -> Operand {
        Operand::Register(self.assign(
            Width::Bool,
            Operation::Compare(op, Type::U32, Operand::Register(a), b),
        ))
    }

    fn is_active(&mut self) -> Operand {
        self.test(Compare::Equal, self.waiting, Operand::Constant(0))
    }

    fn set_waiting(&self, value: Operand) -> Statement {
        let (result, operation) = (self.waiting, Operation::Copy(value));
        Statement::Assign { result, operation }
    }

    fn when(&mut self, condition: Operand, accept: Vec<Statement>) {
        let reject = Vec::new();
        self.out.push(Statement::If {
            condition,
            accept,
            reject,
        });
    }

    fn barrier(&mut self, storage: bool) {
        let (scope, line) = (
            Scope::Workgroup {
                workgroup: true,
                storage,
            },
            0,
        );
        self.out.push(Statement::Barrier { scope, line });
    }

    fn start(&mut self, [x, y]: [u32; 2]) {
        let mut index = self.assign(Width::Bits32, Operation::Input(Input::LocalId(2)));
        for (axis, size) in [(1, y), (0, x)] {
            let own = self.assign(Width::Bits32, Operation::Input(Input::LocalId(axis)));
            let rows = self.word(Binary::Multiply, index, Operand::Constant(size.into()));
            index = self.word(Binary::Add, rows, Operand::Register(own));
        }
        (self.thread, self.subgroup) = (
            index,
            self.word(Binary::Divide, index, Operand::Constant(LANES)),
        );
        self.waiting = self.assign(Width::Bits32, Operation::Copy(Operand::Constant(0)));
    }

    /// Whether every thread must pass through `statement`.
    fn needs_all(&self, statement: &Statement) -> bool {
        match statement {
            Statement::Barrier {
                scope: Scope::Workgroup { .. },
                ..
            } => true,
            Statement::Barrier {
                scope: Scope::Subgroup,
                ..
            }
            | Statement::Subgroup { .. } => self.imitates_subgroups,
            other => other.bodies().flatten().any(|it| self.needs_all(it)),
        }
    }

    fn list(&mut self, body: Vec<Statement>) {
        let mut run = Vec::new();
        for statement in body {
            if self.needs_all(&statement) {
                self.unless_idle(std::mem::take(&mut run));
                self.together(statement);
            } else {
                run.push(statement);
            }
        }
        self.unless_idle(run);
    }

    fn unless_idle(&mut self, mut body: Vec<Statement>) {
        if body.is_empty() {
            return;
        }
        let mut own = rustc_hash::FxHashSet::default();
        walk(&body, &mut |it| {
            if let Statement::Block { label, .. } = it {
                own.insert(*label);
            }
        });
        let label = self.label();
        if self.redirect(&mut body, &|it| own.contains(&it), label) {
            body = vec![Statement::Block { label, body }];
        }
        let is_active = self.is_active();
        self.when(is_active, body);
    }

    /// Has each `Break` of a block that is not its own leave `end` and idle. Returns whether there was one.
    fn redirect(
        &self,
        body: &mut Vec<Statement>,
        is_own: &impl Fn(Label) -> bool,
        end: Label,
    ) -> bool {
        let nested = body.iter_mut().flat_map(Statement::bodies_mut);
        let found = nested
            .map(|it| self.redirect(it, is_own, end))
            .filter(|&it| it)
            .count()
            > 0;
        match body.last() {
            Some(&Statement::Break(label)) if !is_own(label) => {
                body.pop();
                body.extend([self.set_waiting(waits_for(label)), Statement::Break(end)]);
                true
            }
            _ => found,
        }
    }

    fn block(&mut self, label: Label, body: Vec<Statement>) {
        self.list(body);
        let has_arrived = self.test(Compare::Equal, self.waiting, waits_for(label));
        self.when(has_arrived, vec![self.set_waiting(Operand::Constant(0))]);
    }

    fn together(&mut self, statement: Statement) {
        match statement {
            Statement::If {
                condition,
                accept,
                reject,
            } => {
                let condition =
                    Operand::Register(self.assign(Width::Bool, Operation::Copy(condition)));
                for (holds, mut arm) in [(true, accept), (false, reject)] {
                    let label = self.label();
                    let (skip, stay) = (vec![Statement::Break(label)], Vec::new());
                    let (accept, reject) = if holds { (stay, skip) } else { (skip, stay) };
                    if !arm.is_empty() {
                        arm.insert(
                            0,
                            Statement::If {
                                condition,
                                accept,
                                reject,
                            },
                        );
                        self.block(label, arm);
                    }
                }
            }
            Statement::Block { label, body } => self.block(label, body),
            Statement::Loop(body) => {
                let (label, before) = (self.label(), std::mem::take(&mut self.out));
                self.list(body);
                let (is_active, one) = (self.is_active(), Operand::Constant(1));
                let busy = self.gather(access(self.busy, None), is_active, one);
                let is_over = self.test(Compare::Equal, busy, Operand::Constant(0));
                self.when(is_over, vec![Statement::Break(label)]);
                let body = vec![Statement::Loop(std::mem::replace(&mut self.out, before))];
                self.out.push(Statement::Block { label, body });
            }
            Statement::Barrier {
                scope: Scope::Subgroup,
                ..
            } => self.barrier(true),
            Statement::Subgroup { result, op } => {
                let value = match op {
                    Subgroup::Ballot { condition, .. } => self.ballot(condition),
                    Subgroup::Shuffle { value, lane } => {
                        self.shuffle(value, lane, self.kernel.registers[result.index()])
                    }
                    Subgroup::Combine { .. } => unreachable!("no lifted kernel combines"),
                };
                // An idle thread keeps what an earlier round gave it.
                let operation = Operation::Copy(Operand::Register(value));
                self.unless_idle(vec![Statement::Assign { result, operation }]);
            }
            barrier => self.out.push(barrier),
        }
    }

    /// The `bits` of every thread that `votes`, or-ed together in the word at `access`.
    fn gather(&mut self, access: Access, votes: Operand, bits: Operand) -> Register {
        let result = self.register(Width::Bits32);
        let step = |op, result| Statement::Atomic {
            result,
            op,
            ty: Type::U32,
            access: access.clone(),
        };
        self.out
            .push(step(Atomic::Store(Operand::Constant(0)), None));
        self.barrier(false);
        self.when(votes, vec![step(Atomic::Update(Binary::Or, bits), None)]);
        self.barrier(false);
        self.out.push(step(Atomic::Load, Some(result)));
        self.barrier(false);
        result
    }

    fn lane(&mut self) -> Register {
        self.word(Binary::And, self.thread, Operand::Constant(LANES - 1))
    }

    fn ballot(&mut self, condition: Operand) -> Register {
        let (is_active, lane) = (self.is_active(), Operand::Register(self.lane()));
        let votes = self.assign(
            Width::Bool,
            Operation::Binary(Binary::And, Type::Bool, is_active, condition),
        );
        let bit = self.assign(
            Width::Bits32,
            Operation::Binary(Binary::ShiftLeft, Type::U32, Operand::Constant(1), lane),
        );
        let [votes, bit] = [votes, bit].map(Operand::Register);
        self.gather(access(self.ballots, Some(self.subgroup)), votes, bit)
    }

    fn shuffle(&mut self, value: Operand, lane: Lane, width: Width) -> Register {
        let (own, last) = (self.lane(), Operand::Constant(LANES - 1));
        let (op, by) = match lane {
            Lane::At(by) => (None, by),
            Lane::Xor(by) => (Some(Binary::Xor), by),
            Lane::Up(by) => (Some(Binary::Subtract), by),
            Lane::Down(by) => (Some(Binary::Add), by),
            Lane::First => unreachable!("no lifted kernel reads the first lane"),
        };
        let by = self.assign(
            Width::Bits32,
            Operation::Binary(Binary::And, Type::U32, by, last),
        );
        let other = op.map_or(by, |op| self.word(op, own, Operand::Register(by)));
        let condition = self.test(Compare::LessEqual, other, last);
        let [accept, reject] = [other, own].map(Operand::Register);
        let other = self.assign(
            Width::Bits32,
            Operation::Select {
                condition,
                accept,
                reject,
            },
        );
        let first = self.word(Binary::Subtract, self.thread, reject);
        let source = self.word(Binary::Add, first, Operand::Register(other));
        if width == Width::Bits32 {
            return self.exchange(value, source);
        }
        let convert = |from, to, value| Operation::Convert { from, to, value };
        let shift =
            |op, value, count| Operation::Binary(op, Type::U64, value, Operand::Constant(count));
        let [low, high] = [0, 32].map(|count| {
            let moved = self.assign(width, shift(Binary::ShiftRight, value, count));
            let word = self.assign(
                Width::Bits32,
                convert(Type::U64, Type::U32, Operand::Register(moved)),
            );
            let word = self.exchange(Operand::Register(word), source);
            let wide = self.assign(
                width,
                convert(Type::U32, Type::U64, Operand::Register(word)),
            );
            Operand::Register(self.assign(
                width,
                shift(Binary::ShiftLeft, Operand::Register(wide), count),
            ))
        });
        self.assign(width, Operation::Binary(Binary::Or, Type::U64, low, high))
    }

    fn exchange(&mut self, word: Operand, source: Register) -> Register {
        let result = self.register(Width::Bits32);
        self.out.push(Statement::Store {
            values: vec![word],
            access: access(self.exchange, Some(self.thread)),
        });
        self.barrier(false);
        self.out.push(Statement::Load {
            results: vec![result],
            access: access(self.exchange, Some(source)),
        });
        self.barrier(false);
        result
    }
}
