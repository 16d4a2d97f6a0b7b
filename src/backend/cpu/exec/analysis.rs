//! Which values differ between lanes, where lanes can part, and how long each register lives.

use crate::shader::ir::{Input, Kernel, Memory, Operand, Operation, Register, Statement};

/// After this many rounds everything counts as varying, which is only slower.
const MAX_ROUNDS: usize = 32;

/// A list of statements.
pub(super) struct Scope {
    pub kind: ScopeKind,
    /// The positions of its [`Item::Open`] and [`Item::Close`].
    start: usize,
    end: usize,
    parent: usize,
    /// The innermost loop around or at this scope.
    in_loop: Option<usize>,
    /// The innermost divergent scope around or at this one: where some lanes may wait while others run.
    in_divergent: Option<usize>,
    /// A branch on a varying condition, or a block that only some lanes may break.
    pub divergent: bool,
}

#[derive(Clone, Copy)]
pub(super) enum ScopeKind {
    Accept {
        condition: Operand,
        has_reject: bool,
    },
    Reject {
        condition: Operand,
    },
    Block,
    Loop,
}

/// The kernel as a flat list. The numbers are those of scopes.
#[derive(Clone, Copy)]
pub(super) enum Item<'a> {
    Open(usize),
    Close(usize),
    Break(usize),
    /// Any statement but control flow.
    Plain(&'a Statement),
}

/// When a register holds a value. The item at position `p` reads at time `2p` and writes at `2p + 1`.
#[derive(Clone, Copy)]
pub(super) struct Life {
    pub start: usize,
    pub end: usize,
    pub writes: u32,
}

pub(super) struct Analysis<'a> {
    /// Each with the scope that it is in. Scope 0 is the kernel's body.
    pub items: Vec<(Item<'a>, usize)>,
    pub scopes: Vec<Scope>,
    pub lives: Vec<Option<Life>>,
    pub varying: Vec<bool>,
    workgroup_size: [u32; 3],
    /// Whether a batch can hold several workgroups.
    pub merges_workgroups: bool,
    /// Whether a loop reads storage atomically, and so may be waiting for another workgroup.
    pub waits: bool,
    pub has_loops: bool,
}

impl<'a> Analysis<'a> {
    pub fn new(kernel: &'a Kernel, may_merge: bool) -> Self {
        let mut analysis = Self {
            items: Vec::new(),
            scopes: Vec::new(),
            lives: vec![None; kernel.registers.len()],
            varying: vec![false; kernel.registers.len()],
            workgroup_size: kernel.workgroup_size,
            merges_workgroups: may_merge && kernel.workgroup.is_empty(),
            waits: false,
            has_loops: false,
        };
        let mut blocks = vec![0; kernel.labels as usize];
        analysis.flatten(ScopeKind::Block, &kernel.body, 0, &mut blocks);
        analysis.merges_workgroups &= !analysis.waits;
        analysis.find_lives();
        if (0..MAX_ROUNDS).all(|_| analysis.spread_divergence()) {
            analysis.varying.fill(true);
            for scope in &mut analysis.scopes {
                scope.divergent |= matches!(scope.kind, ScopeKind::Block);
            }
            analysis.spread_divergence();
        }
        analysis
    }

    fn flatten(
        &mut self,
        kind: ScopeKind,
        body: &'a [Statement],
        parent: usize,
        blocks: &mut [usize],
    ) {
        let scope = self.scopes.len();
        let in_loop = match kind {
            ScopeKind::Loop => Some(scope),
            _ => self.scopes.get(parent).and_then(|parent| parent.in_loop),
        };
        self.has_loops |= in_loop.is_some();
        self.scopes.push(Scope {
            kind,
            start: self.items.len(),
            end: 0,
            parent,
            in_loop,
            in_divergent: None,
            divergent: false,
        });
        self.items.push((Item::Open(scope), parent));
        for statement in body {
            match statement {
                &Statement::If {
                    condition,
                    ref accept,
                    ref reject,
                } => {
                    let has_reject = !reject.is_empty();
                    let kind = ScopeKind::Accept {
                        condition,
                        has_reject,
                    };
                    self.flatten(kind, accept, scope, blocks);
                    if has_reject {
                        self.flatten(ScopeKind::Reject { condition }, reject, scope, blocks);
                    }
                }
                Statement::Block { label, body } => {
                    blocks[label.0 as usize] = self.scopes.len();
                    self.flatten(ScopeKind::Block, body, scope, blocks);
                }
                Statement::Loop(body) => self.flatten(ScopeKind::Loop, body, scope, blocks),
                Statement::Break(label) => {
                    let block = blocks[label.0 as usize];
                    self.items.push((Item::Break(block), scope));
                }
                plain => {
                    self.merges_workgroups &= !matches!(plain, Statement::Subgroup { .. });
                    self.waits |= in_loop.is_some()
                        && matches!(plain, Statement::Atomic { result: Some(_), access, .. }
                            if matches!(access.memory, Memory::Slot(_)));
                    self.waits |= in_loop.is_some()
                        && matches!(plain, Statement::Load { access, .. } if access.is_volatile && matches!(access.memory, Memory::Slot(_)));
                    self.items.push((Item::Plain(plain), scope));
                }
            }
        }
        self.scopes[scope].end = self.items.len();
        self.items.push((Item::Close(scope), parent));
    }

    fn find_lives(&mut self) {
        for (position, &(item, _)) in self.items.iter().enumerate() {
            let mut touch = |register: Register, writes: u32| {
                let time = 2 * position + writes as usize;
                let life = self.lives[register.index()].get_or_insert(Life {
                    start: time,
                    end: time,
                    writes: 0,
                });
                life.end = time;
                life.writes += writes;
            };
            match item {
                Item::Plain(statement) => {
                    statement.reads(|register| touch(register, 0));
                    statement
                        .writes()
                        .iter()
                        .for_each(|&result| touch(result, 1));
                }
                Item::Open(scope) => {
                    if let ScopeKind::Accept { condition, .. } = self.scopes[scope].kind
                        && let Operand::Register(register) = condition
                    {
                        touch(register, 0);
                    }
                }
                Item::Close(_) | Item::Break(_) => {}
            }
        }

        // A register that crosses the edge of a loop lives through all of it.
        let loops_around = |time: usize| {
            let innermost = self.scopes[self.items[time / 2].1].in_loop;
            let outer = |&inner: &usize| self.scopes[self.scopes[inner].parent].in_loop;
            std::iter::successors(innermost, outer).map(|scope| &self.scopes[scope])
        };
        for life in self.lives.iter_mut().flatten() {
            let Life { start, end, .. } = *life;
            let left = loops_around(start).take_while(|scope| 2 * scope.end < end);
            life.start = left.last().map_or(start, |scope| 2 * scope.start);
            let entered = loops_around(end).take_while(|scope| 2 * scope.start > start);
            life.end = entered.last().map_or(end, |scope| 2 * scope.end);
        }
    }

    /// One pass over the kernel. Returns whether it learnt anything.
    fn spread_divergence(&mut self) -> bool {
        let mut changed = false;
        let mut raise = |flag: &mut bool, to: bool| {
            changed |= to && !*flag;
            *flag |= to;
        };
        for (position, &(item, around)) in self.items.iter().enumerate() {
            let in_divergent = self.scopes[around].in_divergent;
            match item {
                Item::Open(number) => {
                    let scope = &mut self.scopes[number];
                    if let ScopeKind::Accept { condition, .. } | ScopeKind::Reject { condition } =
                        scope.kind
                        && let Operand::Register(condition) = condition
                    {
                        scope.divergent = self.varying[condition.index()];
                    }
                    scope.in_divergent = scope.divergent.then_some(number).or(in_divergent);
                }
                Item::Break(block) => {
                    let parts = in_divergent.is_some_and(|scope| scope > block);
                    raise(&mut self.scopes[block].divergent, parts);
                }
                Item::Plain(statement) => {
                    let results = statement.writes();
                    let mut varies = self.varies_by_itself(statement);
                    statement.reads(|register| varies |= self.varying[register.index()]);
                    varies |= results.iter().any(|&result| {
                        self.varying[result.index()] || self.needs_mask(result, position)
                    });
                    for result in results {
                        raise(&mut self.varying[result.index()], varies);
                    }
                }
                Item::Close(_) => {}
            }
        }
        changed
    }

    /// Whether lanes that skip the write at `position` may still need what they have in `register`.
    pub fn needs_mask(&self, register: Register, position: usize) -> bool {
        let divergent = self.scopes[self.items[position].1].in_divergent;
        let life_and_scope = self.lives[register.index()].zip(divergent);
        life_and_scope.is_some_and(|(life, scope)| {
            life.start != 2 * position + 1 && life.end > 2 * self.scopes[scope].end
        })
    }

    fn varies_by_itself(&self, statement: &Statement) -> bool {
        match statement {
            &Statement::Assign { operation, .. } => {
                matches!(operation, Operation::Input(input) if self.input_varies(input))
            }
            Statement::Load { access, .. } => matches!(access.memory, Memory::Private(_)),
            _ => true,
        }
    }

    /// Whether `input` is each lane's own number.
    pub fn numbers_lanes(&self, input: Input) -> bool {
        input == Input::LocalId(0) && self.workgroup_size[1..] == [1, 1] && !self.merges_workgroups
    }

    pub fn input_varies(&self, input: Input) -> bool {
        match input {
            Input::LocalId(axis) => self.workgroup_size[usize::from(axis)] > 1,
            Input::Lane | Input::SubgroupId => true,
            Input::WorkgroupId(_) => self.merges_workgroups,
            Input::Workgroups(_) | Input::SubgroupSize | Input::Length(_) => false,
        }
    }
}
