//! Does several rounds of a short counted loop at once.

use rustc_hash::FxHashMap;

use super::{
    Binary, Compare, Kernel, Label, Operand, Operation, Register, Statement, Type, Width, walk,
};

const ROUNDS: u64 = 4;
/// The most statements in a loop that is unrolled.
const MAX_STATEMENTS: usize = 64;

/// A loop that goes on while `counter < end`, adds `step` to it in each round, and has no other way out.
struct Count {
    /// The statements before the test.
    header: usize,
    goes_on: Register,
    counter: Register,
    end: Operand,
    step: u64,
}

impl Count {
    /// `all_writes` tells how often the kernel writes each register.
    fn of(body: &[Statement], all_writes: &[u32]) -> Option<Self> {
        let header = body
            .iter()
            .position(|it| !matches!(it, Statement::Assign { .. }))?;
        let (mut size, mut is_plain, mut written) = (0, true, Vec::new());
        walk(&body[header + 1..], &mut |statement| {
            use Statement::{Assign, If, Load, Store};
            size += 1;
            is_plain &= matches!(
                statement,
                Assign { .. } | If { .. } | Load { .. } | Store { .. }
            );
            written.extend_from_slice(statement.writes());
        });
        let Statement::If {
            condition,
            accept,
            reject,
        } = &body[header]
        else {
            return None;
        };
        let assigned = |list: &[Statement], operand| {
            list.iter().find_map(|statement| match *statement {
                Statement::Assign { result, operation } if Operand::Register(result) == operand => {
                    Some(operation)
                }
                _ => None,
            })
        };
        let writes = |operand| {
            written
                .iter()
                .filter(|&&it| Operand::Register(it) == operand)
                .count()
        };
        let (test, rest) = (&body[..header], &body[header + 1..]);
        let Operation::Compare(Compare::Less, Type::U32 | Type::I32, counter, end) =
            assigned(test, *condition)?
        else {
            return None;
        };
        let Operation::Copy(next) = assigned(rest, counter)? else {
            return None;
        };
        let Operation::Binary(Binary::Add, Type::U32 | Type::I32, base, Operand::Constant(step)) =
            assigned(rest, next)?
        else {
            return None;
        };
        let is_counted = matches!((&accept[..], &reject[..]), ([], [Statement::Break(_)]))
            && base == counter
            && [counter, next, end].map(writes) == [1, 1, 0]
            // The test is made once more than before, so it must change no variable.
            && test.iter().flat_map(Statement::writes).all(|it| all_writes[it.index()] == 1)
            && matches!(assigned(test, end), None | Some(Operation::Input(_)))
            && step < 1 << 24;
        match (*condition, counter) {
            (Operand::Register(goes_on), Operand::Register(counter))
                if is_counted && is_plain && size <= MAX_STATEMENTS =>
            {
                Some(Self {
                    header,
                    goes_on,
                    counter,
                    end,
                    step,
                })
            }
            _ => None,
        }
    }
}

impl Kernel {
    /// Puts a loop of several rounds, with one test for them all, before each counted loop whose body is `wanted`.
    /// The original does the rounds that are left.
    pub fn unroll(&mut self, wanted: &impl Fn(&[Statement]) -> bool) {
        let mut writes = vec![0u32; self.registers.len()];
        walk(&self.body, &mut |it| {
            it.writes().iter().for_each(|it| writes[it.index()] += 1)
        });
        let mut body = std::mem::take(&mut self.body);
        self.unroll_in(&mut body, &writes, wanted);
        self.body = body;
    }

    fn unroll_in(
        &mut self,
        list: &mut Vec<Statement>,
        writes: &[u32],
        wanted: &impl Fn(&[Statement]) -> bool,
    ) {
        for nested in list.iter_mut().flat_map(Statement::bodies_mut) {
            self.unroll_in(nested, writes, wanted);
        }
        // Nothing follows a loop in its list.
        if let Some(Statement::Loop(body)) = list.last()
            && let Some(count) = Count::of(body, writes).filter(|_| wanted(body))
        {
            let unrolled = self.unrolled(body, &count, writes);
            list.insert(list.len() - 1, unrolled);
        }
    }

    fn add_register(&mut self, width: Width) -> Register {
        self.registers.push(width);
        Register(self.registers.len() as u32 - 1)
    }

    /// Copies `statements`, with new registers for those that are written only there.
    fn copy(
        &mut self,
        statements: &[Statement],
        writes: &[u32],
        names: &mut FxHashMap<Register, Register>,
    ) -> Vec<Statement> {
        let mut copies = statements.to_vec();
        for statement in &mut copies {
            statement.reads_mut(|it| *it = names.get(it).copied().unwrap_or(*it));
            for result in statement
                .writes_mut()
                .iter_mut()
                .filter(|it| writes[it.index()] == 1)
            {
                let new = self.add_register(self.registers[result.index()]);
                names.insert(std::mem::replace(result, new), new);
            }
            for nested in statement.bodies_mut() {
                *nested = self.copy(nested, writes, names);
            }
        }
        copies
    }

    fn unrolled(&mut self, body: &[Statement], count: &Count, writes: &[u32]) -> Statement {
        let (header, rest) = (&body[..count.header], &body[count.header + 1..]);
        let (label, mut names) = (Label(self.labels), FxHashMap::default());
        self.labels += 1;

        let mut rounds = self.copy(header, writes, &mut names);
        let mut assign = |width, operation| {
            let result = self.add_register(width);
            rounds.push(Statement::Assign { result, operation });
            Operand::Register(result)
        };
        let end = match count.end {
            Operand::Register(end) => Operand::Register(names.get(&end).copied().unwrap_or(end)),
            constant => constant,
        };
        let (counter, goes_on) = (
            Operand::Register(count.counter),
            Operand::Register(names[&count.goes_on]),
        );
        let left = assign(
            Width::Bits32,
            Operation::Binary(Binary::Subtract, Type::U32, end, counter),
        );
        let needed = Operand::Constant((ROUNDS - 1) * count.step);
        let is_enough = assign(
            Width::Bool,
            Operation::Compare(Compare::Less, Type::U32, needed, left),
        );
        let condition = assign(
            Width::Bool,
            Operation::Binary(Binary::And, Type::Bool, goes_on, is_enough),
        );
        let (accept, reject) = (Vec::new(), vec![Statement::Break(label)]);
        rounds.push(Statement::If {
            condition,
            accept,
            reject,
        });
        for _ in 0..ROUNDS {
            rounds.extend(self.copy(header, writes, &mut names));
            rounds.extend(self.copy(rest, writes, &mut names));
        }
        let body = vec![Statement::Loop(rounds)];
        Statement::Block { label, body }
    }
}
