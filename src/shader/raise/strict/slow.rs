//! A run by integer arithmetic, which is right for all operands.
//!
//! The routines are long, so each is called from one place, in a loop. A round takes the last routine's result, does
//! the run's other operations up to its next arithmetic, and sets that one's arguments.

use naga::BinaryOperator::{Add, Equal};
use naga::{Statement, SwitchCase, SwitchValue};

use super::super::operation::Arithmetic;
use super::super::{Value, Writer};
use super::{Node, Origin};
use crate::shader::ir::{Type, Width};

/// A function of the library, and the variables for its arguments. The first also takes the result.
struct Routine {
    name: &'static str,
    ty: Type,
    arguments: Vec<Value>,
}

struct SlowPath<'w, 'a> {
    out: &'w mut Writer<'a>,
    nodes: &'w [Node],
    /// Each output's node and variable.
    results: &'w [(usize, Value)],
    /// For each node, the last that reads it.
    last_reader: Vec<usize>,
    /// The values that the present round has at hand.
    values: Vec<Option<Value>>,
    /// The variable that carries each node to later rounds.
    carriers: Vec<Option<Value>>,
    /// Every variable that has been borrowed, and those of them that are free.
    borrowed: Vec<(Width, Value)>,
    free: Vec<(Width, Value)>,
    /// The statements that go before the loop.
    setup: naga::Block,
}

impl Writer<'_> {
    /// Stores each node of `results` in its variable.
    pub(super) fn slow_path(&mut self, nodes: &[Node], results: &[(usize, Value)]) {
        let mut last_reader = vec![0; nodes.len()];
        for (at, node) in nodes.iter().enumerate() {
            if let Origin::Computed(_, sources) = &node.origin {
                sources.iter().for_each(|&source| last_reader[source] = at);
            }
        }
        let mut path = SlowPath {
            out: self,
            nodes,
            results,
            last_reader,
            values: vec![None; nodes.len()],
            carriers: vec![None; nodes.len()],
            borrowed: Vec::new(),
            free: Vec::new(),
            setup: naga::Block::new(),
        };
        match nodes.iter().filter_map(Node::arithmetic).count() {
            0 | 1 => path.straight(),
            _ => path.in_rounds(),
        }
        for (width, variable) in path.borrowed {
            self.return_variable(width, variable);
        }
    }
}

impl SlowPath<'_, '_> {
    fn straight(&mut self) {
        for at in 0..self.nodes.len() {
            let value = match self.arguments(at) {
                Some((name, ty, arguments)) => self.out.call_for(ty, name, &arguments),
                None => self.exact(at),
            };
            self.define(at, value, usize::MAX);
        }
    }

    fn in_rounds(&mut self) {
        let [round, chosen] = [(); 2].map(|()| self.borrow(Width::Bits32));
        let (mut routines, mut cases) = (Vec::<Routine>::new(), Vec::new());
        let ends = (0..self.nodes.len()).filter(|&at| self.nodes[at].arithmetic().is_some());
        let ends: Vec<_> = ends.chain([self.nodes.len()]).collect();
        let (mut start, mut result) = (0, None);
        for (number, end) in (0..).zip(ends) {
            let enclosing = self.out.code.open();
            self.values.fill(None);
            for at in start..end {
                let value = match result.take() {
                    Some(variable) => self.out.code.load(variable),
                    None => self.exact(at),
                };
                self.define(at, value, end);
            }
            let mut routine = u32::MAX;
            if let Some((name, ty, values)) = self.arguments(end) {
                let known = routines
                    .iter()
                    .position(|it| (it.name, it.ty) == (name, ty));
                let index = known.unwrap_or_else(|| {
                    let arguments = values.iter().map(|_| self.borrow(ty.width())).collect();
                    routines.push(Routine {
                        name,
                        ty,
                        arguments,
                    });
                    routines.len() - 1
                });
                for (&variable, value) in routines[index].arguments.iter().zip(values) {
                    self.out.code.store(variable, value);
                }
                (routine, result) = (index as u32, Some(routines[index].arguments[0]));
            }
            let routine = self.out.word(routine);
            self.out.code.store(chosen, routine);
            self.release(end);
            start = end;
            cases.push(SwitchCase {
                value: result.map_or(SwitchValue::Default, |_| SwitchValue::U32(number)),
                body: self.out.code.close(enclosing),
                fall_through: false,
            });
        }

        self.out.code.function.body.append(&mut self.setup);
        // A compiler that knew the count of rounds might unroll them.
        if let Some(zero) = self.out.strict.hidden_zero {
            self.out.code.store(round, zero);
        }
        self.out.repeat(|out| {
            let selector = out.code.load(round);
            out.code.push(Statement::Switch { selector, cases });
            let chosen = out.code.load(chosen);
            let is_over = out.with_word(chosen, Equal, u32::MAX);
            out.break_if(is_over);
            for (index, routine) in (0..).zip(&routines) {
                let is_chosen = out.with_word(chosen, Equal, index);
                out.when(is_chosen, |out| {
                    let arguments: Vec<_> = routine
                        .arguments
                        .iter()
                        .map(|&it| out.code.load(it))
                        .collect();
                    let result = out.call_for(routine.ty, routine.name, &arguments);
                    out.code.store(routine.arguments[0], result);
                });
            }
            let next = out.with_word(selector, Add, 1);
            out.code.store(round, next);
        });
    }

    fn borrow(&mut self, width: Width) -> Value {
        let mut variable = None;
        let mut cleared = self
            .out
            .nested(|out| variable = Some(out.borrow_variable(width)));
        self.setup.append(&mut cleared);
        self.borrowed.extend(variable.map(|it| (width, it)));
        self.borrowed[self.borrowed.len() - 1].1
    }

    /// Frees the carriers of the nodes that nothing after `end` reads.
    fn release(&mut self, end: usize) {
        for at in 0..end {
            if let Some(variable) = self.carriers[at].take_if(|_| self.last_reader[at] <= end) {
                self.free.push((self.nodes[at].width, variable));
            }
        }
    }

    /// Records a node's value, in a round that goes up to the arguments of the node `end`.
    fn define(&mut self, at: usize, value: Value, end: usize) {
        self.values[at] = Some(value);
        for &(_, variable) in self.results.iter().filter(|it| it.0 == at) {
            self.out.code.store(variable, value);
        }
        let Node { width, origin } = &self.nodes[at];
        if self.last_reader[at] > end && matches!(origin, Origin::Computed(..)) {
            let carrier = match self.free.iter().position(|it| it.0 == *width) {
                Some(index) => self.free.swap_remove(index).1,
                None => self.borrow(*width),
            };
            self.out.code.store(carrier, value);
            self.carriers[at] = Some(carrier);
        }
    }

    fn value(&mut self, at: usize) -> Value {
        match (self.values[at], self.carriers[at]) {
            (Some(value), _) => value,
            (None, Some(carrier)) => self.out.code.load(carrier),
            (None, None) => self.exact(at),
        }
    }

    /// A node that is not arithmetic.
    fn exact(&mut self, at: usize) -> Value {
        let node = &self.nodes[at];
        match node.origin {
            Origin::Constant(bits) => self.out.constant(node.width, bits),
            Origin::Earlier(value) | Origin::Loaded(value) => value,
            Origin::Computed(operation, ref sources) => {
                let values: Vec<_> = sources.iter().map(|&it| self.value(it)).collect();
                self.out.operation(operation, &values)
            }
        }
    }

    /// The routine that computes a node, and its arguments, if the node is arithmetic.
    fn arguments(&mut self, at: usize) -> Option<(&'static str, Type, Vec<Value>)> {
        let node = self.nodes.get(at)?;
        let ((op, ty), Origin::Computed(_, sources)) = (node.arithmetic()?, &node.origin) else {
            return None;
        };
        let values: Vec<_> = sources.iter().map(|&it| self.value(it)).collect();
        let fma = match self.out.target.hardware(ty).is_some_and(|it| it.fuses) {
            true => "careful_fma",
            false => "slow_fma",
        };
        let mut constant = |value| self.out.float_constant(ty, ty.float_bits(value));
        let (name, arguments) = match op {
            Arithmetic::Add => (fma, vec![values[0], constant(1.0), values[1]]),
            Arithmetic::Subtract => (fma, vec![values[1], constant(-1.0), values[0]]),
            Arithmetic::Multiply => (fma, vec![values[0], values[1], constant(-0.0)]),
            Arithmetic::MultiplyAdd => (fma, values),
            Arithmetic::Divide => ("slow_quotient", values),
            Arithmetic::Sqrt => ("slow_root", values),
        };
        Some((name, ty, arguments))
    }
}
