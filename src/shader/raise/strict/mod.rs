//! Strict arithmetic.
//!
//! Float operations that follow each other are gathered into a *run*. The [`fast`] path computes a run with the
//! device's own instructions, and notes whether any result is in doubt. Only then does the [`slow`] path compute it
//! again, with integers. Drivers inline every call, so one branch for a run keeps the code far smaller, and the fast
//! path far quicker, than one for each operation.

mod bounds;
mod fast;
mod loads;
mod schedule;
mod slow;

use naga::{BinaryOperator, MathFunction};
use rustc_hash::{FxHashMap, FxHashSet};

use super::operation::{Arithmetic, operands};
use super::{Value, Writer};
use crate::shader::ir::{Input, Memory, Operand, Operation, Register, Statement, Type, Width};
pub(super) use schedule::Run;

#[derive(Default)]
pub(super) struct State {
    hidden_zero: Option<Value>,
    /// The results of loads of which the compiler knows nothing.
    unknown: FxHashSet<Register>,
    /// The variables of each width that no run is using.
    spare: FxHashMap<Width, Vec<Value>>,
}

pub(super) fn is_arithmetic(statement: &Statement) -> bool {
    matches!(*statement, Statement::Assign { operation, .. } if Arithmetic::of(operation).is_some())
}

/// One value of a run.
struct Node {
    width: Width,
    origin: Origin,
}

enum Origin {
    Constant(u64),
    Earlier(Value),
    /// From memory, so the compiler knows nothing of it.
    Loaded(Value),
    /// With the node for each operand.
    Computed(Operation, Vec<usize>),
}

impl Node {
    fn arithmetic(&self) -> Option<(Arithmetic, Type)> {
        match self.origin {
            Origin::Computed(operation, _) => Arithmetic::of(operation),
            _ => None,
        }
    }
}

impl Writer<'_> {
    /// A workgroup's number is below their count, but no compiler knows that.
    pub(super) fn start_strict(&mut self) {
        let [group, groups] =
            [Input::WorkgroupId(0), Input::Workgroups(0)].map(|it| self.input(it));
        let least = self.math(MathFunction::Min, &[group, groups]);
        let zero = self.code.binary(BinaryOperator::Subtract, least, group);
        let variable = self.library_variable("hidden_zero");
        self.code.store(variable, zero);
        self.strict.hidden_zero = Some(zero);
        // Workgroup memory starts with a store of zeros.
        let zeroed = (0..self.kernel.workgroup.len())
            .map(Memory::Workgroup)
            .collect();
        loads::find_unknown(&self.kernel.body, zeroed, &mut self.strict.unknown);
    }

    /// The same bits, of which a compiler knows nothing. Only in a strict kernel.
    ///
    /// It adds the zero, since two exclusive ors would cancel.
    fn hide(&mut self, ty: Type, bits: Value) -> Value {
        let Some(zero) = self.strict.hidden_zero else {
            return bits;
        };
        let zeros = self.join(&vec![zero; ty.bits() as usize / 32]);
        self.code.binary(BinaryOperator::Add, bits, zeros)
    }

    /// The bits of a float, or a mask for one.
    pub(super) fn float_constant(&mut self, ty: Type, bits: u64) -> Value {
        let constant = self.constant(ty.width(), bits);
        self.hide(ty, constant)
    }

    /// A run of one operation, on `values`.
    pub(super) fn strict_alone(
        &mut self,
        operation: Operation,
        ty: Type,
        values: &[Value],
    ) -> Value {
        let sources = (0..values.len()).collect();
        let origins = (values.iter().copied().map(Origin::Earlier))
            .chain([Origin::Computed(operation, sources)]);
        let width = ty.width();
        let nodes: Vec<_> = origins.map(|origin| Node { width, origin }).collect();
        self.compute(&nodes, &[values.len()])[0]
    }

    /// Does the assignments of a run.
    fn assign_all(&mut self, assignments: &[(Register, Operation)]) {
        let mut nodes = Vec::new();
        let mut held = FxHashMap::<(Operand, Width), usize>::default();
        let mut reads = FxHashMap::<Register, u32>::default();
        for &(result, operation) in assignments {
            let (width, mut sources) = (self.width(result), Vec::new());
            for (operand, width) in operands(operation, width) {
                if let Operand::Register(register) = operand {
                    *reads.entry(register).or_default() += 1;
                }
                sources.push(*held.entry((operand, width)).or_insert_with(|| {
                    let origin = match operand {
                        Operand::Constant(bits) => Origin::Constant(bits),
                        Operand::Register(register)
                            if self.strict.unknown.contains(&register)
                                && !self.registers[register.index()].is_variable =>
                        {
                            Origin::Loaded(self.read(register))
                        }
                        Operand::Register(register) => Origin::Earlier(self.read(register)),
                    };
                    nodes.push(Node { width, origin });
                    nodes.len() - 1
                }));
            }
            let node = match operation {
                Operation::Copy(_) => sources[0],
                _ => {
                    let origin = Origin::Computed(operation, sources);
                    nodes.push(Node { width, origin });
                    nodes.len() - 1
                }
            };
            held.insert((Operand::Register(result), width), node);
        }

        let mut results: Vec<_> = assignments.iter().map(|it| it.0).collect();
        results.sort_unstable();
        results.dedup();
        results.retain(|result| {
            let home = self.registers[result.index()];
            home.is_variable || home.reads > reads.get(result).copied().unwrap_or(0)
        });
        let outputs: Vec<_> = (results
            .iter()
            .map(|&it| held[&(Operand::Register(it), self.width(it))]))
        .collect();
        for (result, value) in results.into_iter().zip(self.compute(&nodes, &outputs)) {
            self.write(result, value);
        }
    }

    /// The values of the nodes `outputs`.
    fn compute(&mut self, nodes: &[Node], outputs: &[usize]) -> Vec<Value> {
        let mut types = nodes.iter().filter_map(Node::arithmetic);
        let fast = (types.all(|(_, ty)| self.target.hardware(ty).is_some()))
            .then(|| self.fast_path(nodes, outputs));
        if let Some((values, None)) = fast {
            return values;
        }
        let variables: Vec<_> = outputs
            .iter()
            .map(|&at| self.borrow_variable(nodes[at].width))
            .collect();
        let results: Vec<_> = outputs
            .iter()
            .copied()
            .zip(variables.iter().copied())
            .collect();
        match fast {
            Some((values, Some(doubt))) => {
                for (&variable, value) in variables.iter().zip(values) {
                    self.code.store(variable, value);
                }
                self.if_in_doubt(doubt, |this| this.slow_path(nodes, &results));
            }
            _ => self.slow_path(nodes, &results),
        }
        let values = variables.iter().map(|&it| self.code.load(it)).collect();
        for (at, variable) in results {
            self.return_variable(nodes[at].width, variable);
        }
        values
    }

    /// A variable that holds zero. Setting it tells a compiler that what it held is not needed.
    fn borrow_variable(&mut self, width: Width) -> Value {
        let spare = self.strict.spare.entry(width).or_default().pop();
        let variable = spare.unwrap_or_else(|| self.variable("held", width));
        let zero = self.constant(width, 0);
        self.code.store(variable, zero);
        variable
    }

    fn return_variable(&mut self, width: Width, variable: Value) {
        self.strict.spare.entry(width).or_default().push(variable);
    }
}
