//! Shows the CPU which accesses are side by side, so that it need not compute and compare each thread's index.

use super::{Access, Binary, Index, Input, Kernel, Operand, Operation, Register, Statement, walk};

/// Bounds the work for one access.
const MAX_TERMS: usize = 8;

impl Kernel {
    /// Takes apart each index that is the thread's `x` plus values that are not `varying`.
    pub fn split_indices(&mut self, varying: &[bool]) {
        let mut sums = Sums {
            writes: vec![0; self.registers.len()],
            operations: vec![None; self.registers.len()],
            varying,
        };
        walk(&self.body, &mut |statement| {
            for result in statement.writes() {
                sums.writes[result.index()] += 1;
            }
            if let &Statement::Assign { result, operation } = statement {
                sums.operations[result.index()] = Some(operation);
            }
        });
        if sums.split_all(&mut self.body) {
            self.tidy();
        }
    }
}

struct Sums<'a> {
    writes: Vec<u32>,
    operations: Vec<Option<Operation>>,
    varying: &'a [bool],
}

impl Sums<'_> {
    fn split_all(&self, body: &mut [Statement]) -> bool {
        let mut has_split = false;
        for statement in body {
            for nested in statement.bodies_mut() {
                has_split |= self.split_all(nested);
            }
            if let Statement::Load { access, .. } | Statement::Store { access, .. } = statement
                && let Some(split) = self.split(access)
            {
                (*access, has_split) = (split, true);
            }
        }
        has_split
    }

    /// A register that is written once still has its value wherever a sum of it is read.
    fn is_settled(&self, register: Register) -> bool {
        self.writes[register.index()] == 1
    }

    fn varies(&self, operand: Operand) -> bool {
        matches!(operand, Operand::Register(it) if self.varying[it.index()])
    }

    fn split(&self, access: &Access) -> Option<Access> {
        let at = (access.indices.iter()).position(|it| self.varying[it.register.index()])?;
        let (mut split, stride) = (access.clone(), access.indices[at].stride);
        for terms in 0..MAX_TERMS {
            let rest = Some(split.indices[at].register).filter(|&it| self.is_settled(it))?;
            let (own, shared) = match self.operations[rest.index()]? {
                Operation::Input(Input::LocalId(0)) => return (terms > 0).then_some(split),
                Operation::Copy(own) => (own, Operand::Constant(0)),
                Operation::Binary(Binary::Add, ty, a, b) if !ty.is_float() => {
                    match self.varies(a) {
                        true => (a, b),
                        false => (b, a),
                    }
                }
                _ => return None,
            };
            match shared {
                Operand::Constant(count) => {
                    split.offset = (split.offset).wrapping_add(stride.wrapping_mul(count as u32));
                }
                Operand::Register(register)
                    if self.is_settled(register) && !self.varies(shared) =>
                {
                    split.indices.push(Index { register, stride });
                }
                Operand::Register(_) => return None,
            }
            let Operand::Register(own) = own else {
                return None;
            };
            split.indices[at].register = own;
        }
        None
    }
}
