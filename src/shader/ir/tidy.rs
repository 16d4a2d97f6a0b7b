//! Removes what lowering leaves behind: results that nothing reads, and most copies of variables.

use rustc_hash::FxHashSet;

use super::{Kernel, Label, Operand, Operation, Register, Statement, walk};

impl Kernel {
    pub fn tidy(&mut self) {
        self.remove_unread();
        remove_overwritten(&mut self.body);
        self.remove_unread();
        self.read_variables_in_place();
        self.renumber();
    }

    /// Removes the statements on which no store, atomic or branch depends.
    fn remove_unread(&mut self) {
        let mut sources = Vec::new();
        let mut pending = Vec::new();
        walk(&self.body, &mut |statement| match is_pure(statement) {
            true => statement.reads(|source| {
                sources.extend(statement.writes().iter().map(|&result| (result, source)));
            }),
            false => statement.reads(|register| pending.push(register)),
        });
        sources.sort_unstable();

        let mut needed = vec![false; self.registers.len()];
        while let Some(register) = pending.pop() {
            if !std::mem::replace(&mut needed[register.index()], true) {
                let own = &sources[sources.partition_point(|it| it.0 < register)..];
                pending.extend(own.iter().take_while(|it| it.0 == register).map(|it| it.1));
            }
        }
        retain_needed(&mut self.body, &needed);
    }

    /// Drops `copy = variable` where the variable keeps its value for as long as the copy is read.
    ///
    /// A register that is written once is written before each read, in the same round of any loop.
    fn read_variables_in_place(&mut self) {
        let mut timeline = Timeline {
            written: vec![Vec::new(); self.registers.len()],
            last_read: vec![0; self.registers.len()],
            ..Timeline::default()
        };
        timeline.record(&self.body);

        let mut stands_for: Vec<_> = (0..self.registers.len() as u32).map(Register).collect();
        let Timeline {
            written, last_read, ..
        } = &timeline;
        for &(copy, variable) in &timeline.copies {
            let (&[copied], changes) = (&written[copy.index()][..], &written[variable.index()])
            else {
                continue;
            };
            let next_change = changes.get(changes.partition_point(|&time| time < copied));
            if stands_for[variable.index()] == variable
                && changes.len() > 1
                && next_change.is_none_or(|&time| time >= last_read[copy.index()])
            {
                stands_for[copy.index()] = variable;
            }
        }
        rename(&mut self.body, &mut |register| stands_for[register.index()]);
    }

    /// Makes `next = operation; variable = next` one statement, where nothing else uses `next`. A GPU's compiler does
    /// this itself.
    pub fn assign_in_place(&mut self) {
        let mut uses = vec![0u32; self.registers.len()];
        walk(&self.body, &mut |statement| {
            statement.reads(|register| uses[register.index()] += 1);
            (statement.writes().iter()).for_each(|register| uses[register.index()] += 1);
        });
        merge_copies(&mut self.body, &uses);
    }

    /// Numbers the registers that are left from 0.
    fn renumber(&mut self) {
        let old = std::mem::take(&mut self.registers);
        let mut new = vec![None; old.len()];
        rename(&mut self.body, &mut |register| {
            *new[register.index()].get_or_insert_with(|| {
                self.registers.push(old[register.index()]);
                Register(self.registers.len() as u32 - 1)
            })
        });
    }
}

fn is_pure(statement: &Statement) -> bool {
    use Statement::{Assign, Load, Subgroup};
    matches!(statement, Assign { .. } | Load { .. } | Subgroup { .. })
}

fn retain_needed(body: &mut Vec<Statement>, needed: &[bool]) {
    let is_needed = |register: &Register| needed[register.index()];
    body.retain_mut(|statement| {
        for nested in statement.bodies_mut() {
            retain_needed(nested, needed);
        }
        match statement {
            Statement::Atomic { result, .. } => *result = result.filter(is_needed),
            Statement::If { accept, reject, .. } => return accept.len() + reject.len() > 0,
            Statement::Block { label, body } => drop_final_breaks(body, *label),
            _ => {}
        }
        !is_pure(statement) || statement.writes().iter().any(is_needed)
    });
}

/// Removes the breaks that go where control would go anyway.
fn drop_final_breaks(body: &mut Vec<Statement>, block: Label) {
    match body.last_mut() {
        Some(Statement::Break(label)) if *label == block => drop(body.pop()),
        Some(Statement::If { accept, reject, .. }) => {
            drop_final_breaks(accept, block);
            drop_final_breaks(reject, block);
        }
        _ => {}
    }
}

/// Removes each assignment that a later one in the same list replaces before it can be read.
fn remove_overwritten(body: &mut Vec<Statement>) {
    let mut overwritten = FxHashSet::default();
    body.reverse();
    body.retain_mut(|statement| {
        statement.bodies_mut().for_each(remove_overwritten);
        if let Statement::Assign { result, .. } = statement
            && !overwritten.insert(*result)
        {
            return false;
        }
        if !overwritten.is_empty() {
            walk(std::slice::from_ref(statement), &mut |inner| match inner {
                Statement::Break(_) => overwritten = FxHashSet::default(),
                _ => inner.reads(|register| _ = overwritten.remove(&register)),
            });
        }
        true
    });
    body.reverse();
}

fn rename(body: &mut Vec<Statement>, new_name: &mut impl FnMut(Register) -> Register) {
    body.retain_mut(|statement| {
        statement.reads_mut(|register| *register = new_name(*register));
        for register in statement.writes_mut() {
            *register = new_name(*register);
        }
        for nested in statement.bodies_mut() {
            rename(nested, new_name);
        }
        copy_in(statement).is_none_or(|(to, from)| to != from)
    });
}

fn merge_copies(body: &mut Vec<Statement>, uses: &[u32]) {
    body.dedup_by(|later, earlier| match (copy_in(later), earlier) {
        (Some((to, from)), Statement::Assign { result, .. })
            if *result == from && uses[from.index()] == 2 =>
        {
            *result = to;
            true
        }
        _ => false,
    });
    for nested in body.iter_mut().flat_map(Statement::bodies_mut) {
        merge_copies(nested, uses);
    }
}

fn copy_in(statement: &Statement) -> Option<(Register, Register)> {
    match *statement {
        Statement::Assign {
            result,
            operation: Operation::Copy(Operand::Register(source)),
        } => Some((result, source)),
        _ => None,
    }
}

/// When registers are written and read, in the order of the text.
#[derive(Default)]
struct Timeline {
    now: u32,
    written: Vec<Vec<u32>>,
    /// A read in a loop, of what was written before the loop, counts as at the loop's end.
    last_read: Vec<u32>,
    copies: Vec<(Register, Register)>,
    /// For each loop around the present: when it began, and the older registers that it reads.
    loops: Vec<(u32, Vec<Register>)>,
}

impl Timeline {
    fn record(&mut self, body: &[Statement]) {
        for statement in body {
            self.now += 1;
            statement.reads(|register| self.read(register));
            for register in statement.writes() {
                self.written[register.index()].push(self.now);
            }
            self.copies.extend(copy_in(statement));
            match statement {
                Statement::Loop(body) => self.record_loop(body),
                _ => statement.bodies().for_each(|nested| self.record(nested)),
            }
        }
    }

    fn read(&mut self, register: Register) {
        self.last_read[register.index()] = self.now;
        let first_written = self.written[register.index()].first().copied();
        let older = (self.loops).partition_point(|it| Some(it.0) < first_written);
        if let Some((_, reads)) = self.loops.get_mut(older) {
            reads.push(register);
        }
    }

    fn record_loop(&mut self, body: &[Statement]) {
        self.loops.push((self.now, Vec::new()));
        self.record(body);
        self.now += 1;
        for register in self.loops.pop().into_iter().flat_map(|it| it.1) {
            self.last_read[register.index()] = self.now;
        }
    }
}
