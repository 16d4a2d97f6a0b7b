//! Proves indices in range, so that they need no check.
//!
//! Each 32-bit integer gets an interval, from its operands and from the conditions that lead to it.
//! That covers masks, remainders, a thread's place in its workgroup, unsigned loop counters, and an
//! index that the kernel has itself compared with `arrayLength`.

use naga::valid::FunctionInfo;
use naga::{
    BinaryOperator, Block, BuiltIn, Expression, Function, GlobalVariable, Handle, Literal,
    MathFunction, Module, Scalar, Statement, TypeInner,
};
use rustc_hash::FxHashMap;

use super::builder::Value;
use super::{access_chain, fixed_length};

/// For each expression of `function`, whether it is an access that may be out of bounds.
pub(super) fn unproven_accesses(
    module: &Module,
    function: &Function,
    info: &FunctionInfo,
) -> Vec<bool> {
    let count = function.expressions.len();
    let mut analysis = Analysis {
        module,
        function,
        info,
        computed: vec![Interval::ANY; count],
        twin: function.expressions.iter().map(|it| it.0).collect(),
        first_with: FxHashMap::default(),
        writes: vec![0; function.local_variables.len()],
        assumed: vec![Assumption::NONE; count],
        undo: Vec::new(),
        unproven: vec![false; count],
    };
    analysis.block(&function.body);
    analysis.unproven
}

/// Both ends are included.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Interval {
    low: i64,
    high: i64,
}

impl Interval {
    const ANY: Self = Self::new(i64::MIN, i64::MAX);

    const fn new(low: i64, high: i64) -> Self {
        Self { low, high }
    }

    fn meet(self, other: Self) -> Self {
        Self::new(self.low.max(other.low), self.high.min(other.high))
    }

    fn within(self, other: Self) -> bool {
        other.low <= self.low && self.high <= other.high
    }

    /// The result of `op` before it wraps. Only operands that cannot be negative are followed.
    fn apply(self, op: BinaryOperator, right: Self) -> Option<Self> {
        use BinaryOperator as B;
        let (a, b) = (self, right);
        if a.low < 0 || b.low < 0 {
            let mask = [a, b].into_iter().find(|it| it.low >= 0);
            return mask
                .filter(|_| op == B::And)
                .map(|it| Self::new(0, it.high));
        }
        Some(match op {
            B::Add => Self::new(a.low + b.low, a.high + b.high),
            B::Subtract => Self::new(a.low - b.high, a.high - b.low),
            B::Multiply => Self::new(a.low.checked_mul(b.low)?, a.high.checked_mul(b.high)?),
            // Dividing by zero gives the dividend, and its remainder is zero.
            B::Divide => Self::new(0, a.high / b.low.max(1)),
            B::Modulo => Self::new(0, a.high.min((b.high - 1).max(0))),
            B::And => Self::new(0, a.high.min(b.high)),
            B::InclusiveOr | B::ExclusiveOr => {
                let bits = i64::BITS - (a.high | b.high).leading_zeros();
                Self::new(0, (1 << bits) - 1)
            }
            B::ShiftLeft if b.high < 32 => Self::new(a.low << b.low, a.high << b.high),
            B::ShiftRight if b.high < 32 => Self::new(a.low >> b.high, a.high >> b.low),
            _ => return None,
        })
    }
}

/// What the conditions on the way here say about a value.
#[derive(Clone, Copy)]
struct Assumption {
    interval: Interval,
    /// It is less than the length of this variable's runtime-sized array.
    inside: Option<Handle<GlobalVariable>>,
}

impl Assumption {
    const NONE: Self = Self {
        interval: Interval::ANY,
        inside: None,
    };
}

/// Two expressions with one key have one value, wherever both can be used.
#[derive(PartialEq, Eq, Hash)]
enum Key {
    /// A local variable, between two writes to it.
    Local {
        variable: usize,
        writes: u32,
    },
    Component {
        of: Value,
        index: u32,
    },
}

struct Analysis<'a> {
    module: &'a Module,
    function: &'a Function,
    info: &'a FunctionInfo,
    computed: Vec<Interval>,
    /// The first expression with the same [`Key`]. Assumptions are filed under it.
    twin: Vec<Value>,
    first_with: FxHashMap<Key, Value>,
    writes: Vec<u32>,
    assumed: Vec<Assumption>,
    undo: Vec<(Value, Assumption)>,
    unproven: Vec<bool>,
}

impl Analysis<'_> {
    fn block(&mut self, block: &Block) {
        self.block_given(None, block);
    }

    fn block_given(&mut self, condition: Option<(Value, bool)>, block: &Block) {
        let mark = self.undo.len();
        if let Some((condition, holds)) = condition {
            self.assume(condition, holds);
        }
        block.iter().for_each(|statement| self.statement(statement));
        for (value, before) in self.undo.drain(mark..).rev() {
            self.assumed[value.index()] = before;
        }
    }

    fn statement(&mut self, statement: &Statement) {
        match statement {
            Statement::Emit(range) => range.clone().for_each(|value| self.evaluate(value)),
            Statement::Block(body) => self.block(body),
            Statement::If {
                condition,
                accept,
                reject,
            } => {
                self.block_given(Some((*condition, true)), accept);
                self.block_given(Some((*condition, false)), reject);
                if leaves(accept) != leaves(reject) {
                    self.assume(*condition, leaves(reject));
                }
            }
            Statement::Switch { cases, .. } => cases.iter().for_each(|it| self.block(&it.body)),
            Statement::Loop {
                body, continuing, ..
            } => {
                // A write anywhere in the loop comes before all of its next round.
                for block in [body, continuing] {
                    naga::proc::any_statement(block, &mut |inner| {
                        self.count_writes(inner);
                        false
                    });
                }
                self.block(body);
                self.block(continuing);
            }
            _ => self.count_writes(statement),
        }
    }

    fn count_writes(&mut self, statement: &Statement) {
        let pointers = match statement {
            Statement::Store { pointer, .. } => std::slice::from_ref(pointer),
            Statement::Call { arguments, .. } => arguments,
            _ => return,
        };
        let function = self.function;
        for link in pointers.iter().flat_map(|&it| access_chain(function, it)) {
            if let Expression::LocalVariable(local) = function.expressions[link] {
                self.writes[local.index()] += 1;
            }
        }
    }

    fn evaluate(&mut self, value: Value) {
        if let Some(key) = self.key(value) {
            self.twin[value.index()] = *self.first_with.entry(key).or_insert(value);
        }
        if let (Some(interval), Some(all)) = (self.compute(value), self.type_interval(value)) {
            // A result that may wrap could be anything.
            if interval.within(all) {
                self.computed[value.index()] = interval;
            }
        }
        self.unproven[value.index()] = match self.function.expressions[value] {
            Expression::Access { base, index } => !self.is_in_range(base, index),
            Expression::AccessIndex { base, .. } => self.length(base).is_none(),
            _ => false,
        };
    }

    fn key(&self, value: Value) -> Option<Key> {
        let expressions = &self.function.expressions;
        match expressions[value] {
            Expression::Load { pointer } => match expressions[pointer] {
                Expression::LocalVariable(local) => Some(Key::Local {
                    variable: local.index(),
                    writes: self.writes[local.index()],
                }),
                _ => None,
            },
            Expression::AccessIndex { base, index } => {
                let of = self.twin[base.index()];
                Some(Key::Component { of, index })
            }
            _ => None,
        }
    }

    fn compute(&self, value: Value) -> Option<Interval> {
        let of = |operand: Value| self.interval(operand);
        match self.function.expressions[value] {
            Expression::Binary { op, left, right } => of(left)?.apply(op, of(right)?),
            Expression::As { expr, .. } | Expression::Bitcast { expr, .. } => of(expr),
            Expression::Select { accept, reject, .. } => {
                let (a, b) = (of(accept)?, of(reject)?);
                Some(Interval::new(a.low.min(b.low), a.high.max(b.high)))
            }
            Expression::Math {
                fun,
                arg,
                arg1,
                arg2,
                ..
            } => {
                let min =
                    |a: Interval, b: Interval| Interval::new(a.low.min(b.low), a.high.min(b.high));
                let max =
                    |a: Interval, b: Interval| Interval::new(a.low.max(b.low), a.high.max(b.high));
                let (a, b) = (of(arg)?, of(arg1?)?);
                match fun {
                    MathFunction::Min => Some(min(a, b)),
                    MathFunction::Max => Some(max(a, b)),
                    MathFunction::Clamp => Some(min(max(a, b), of(arg2?)?)),
                    _ => None,
                }
            }
            Expression::AccessIndex { base, index } => {
                let is_local_id = self.built_in(base)? == BuiltIn::LocalInvocationId;
                let size = self.module.entry_points[0].workgroup_size;
                is_local_id.then(|| Interval::new(0, i64::from(size[index as usize]) - 1))
            }
            _ => None,
        }
    }

    /// What `value` can be here. `None` unless it is a 32-bit integer.
    fn interval(&self, value: Value) -> Option<Interval> {
        let all = self.type_interval(value)?;
        let expression = match self.function.expressions[value] {
            Expression::Constant(constant) => {
                &self.module.global_expressions[self.module.constants[constant].init]
            }
            ref other => other,
        };
        let exactly = |value: i64| Interval::new(value, value);
        let own = match *expression {
            Expression::Literal(Literal::U32(value)) => exactly(value.into()),
            Expression::Literal(Literal::I32(value)) => exactly(value.into()),
            _ if self.built_in(value) == Some(BuiltIn::LocalInvocationIndex) => {
                let size = self.module.entry_points[0].workgroup_size;
                Interval::new(0, size.into_iter().map(i64::from).product::<i64>() - 1)
            }
            _ => self.computed[value.index()],
        };
        let known = all.meet(own).meet(self.assumption(value).interval);
        // Assumptions contradict each other in code that never runs.
        Some(if known.low <= known.high { known } else { all })
    }

    fn assumption(&self, value: Value) -> Assumption {
        self.assumed[self.twin[value.index()].index()]
    }

    fn type_interval(&self, value: Value) -> Option<Interval> {
        match *self.info[value].ty.inner_with(&self.module.types) {
            TypeInner::Scalar(Scalar::U32) => Some(Interval::new(0, u32::MAX.into())),
            TypeInner::Scalar(Scalar::I32) => Some(Interval::new(i32::MIN.into(), i32::MAX.into())),
            _ => None,
        }
    }

    fn built_in(&self, value: Value) -> Option<BuiltIn> {
        let Expression::FunctionArgument(at) = self.function.expressions[value] else {
            return None;
        };
        let binding = self.function.arguments[at as usize].binding.as_ref();
        binding?.to_built_in()
    }

    fn length(&self, base: Value) -> Option<u32> {
        fixed_length(
            self.module,
            self.info[base].ty.inner_with(&self.module.types),
        )
    }

    fn is_in_range(&self, base: Value, index: Value) -> bool {
        match self.length(base) {
            Some(length) => self
                .interval(index)
                .is_some_and(|it| it.within(Interval::new(0, i64::from(length) - 1))),
            None => {
                let inside = self.assumption(index).inside;
                inside.is_some() && inside == self.function.originating_global(base)
            }
        }
    }

    /// Takes it, for the rest of the block, that `condition` is `holds`.
    fn assume(&mut self, condition: Value, holds: bool) {
        use BinaryOperator as B;
        let Expression::Binary { op, left, right } = self.function.expressions[condition] else {
            return;
        };
        // From here, `less + gap <= more`.
        let (less, gap, more) = match (op, holds) {
            (B::Less, true) | (B::GreaterEqual, false) => (left, 1, right),
            (B::LessEqual, true) | (B::Greater, false) => (left, 0, right),
            (B::Greater, true) | (B::LessEqual, false) => (right, 1, left),
            (B::GreaterEqual, true) | (B::Less, false) => (right, 0, left),
            _ => return,
        };
        let (Some(lower), Some(upper)) = (self.interval(less), self.interval(more)) else {
            return;
        };
        let inside = match self.function.expressions[more] {
            Expression::ArrayLength(array) if gap == 1 => self.function.originating_global(array),
            _ => None,
        };
        self.narrow(less, Interval::new(i64::MIN, upper.high - gap), inside);
        self.narrow(more, Interval::new(lower.low + gap, i64::MAX), None);
    }

    fn narrow(&mut self, value: Value, to: Interval, inside: Option<Handle<GlobalVariable>>) {
        let (twin, before) = (self.twin[value.index()], self.assumption(value));
        self.undo.push((twin, before));
        self.assumed[twin.index()] = Assumption {
            interval: before.interval.meet(to),
            inside: inside.or(before.inside),
        };
    }
}

/// Whether control never runs off the end of `block`.
fn leaves(block: &Block) -> bool {
    matches!(
        block.last(),
        Some(Statement::Return { .. } | Statement::Break | Statement::Continue)
    )
}
