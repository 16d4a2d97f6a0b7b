//! A run by the device's own instructions, hidden from its compiler, with a test for the operands that they get wrong.

use std::collections::BTreeMap;

use naga::BinaryOperator::{Add, ExclusiveOr, InclusiveOr, Less, Subtract};
use naga::MathFunction;

use super::super::operation::Arithmetic;
use super::super::{Hardware, Value, Writer};
use super::bounds::{Bounds, Format};
use super::{Node, Origin};
use crate::shader::ir::{Operation, Type, Unary, Width};

/// The most tests that are first made in a cheaper form, which keeps the tested floats in registers.
const MAX_SCREENED: usize = 64;

/// The forms in which a node's value is at hand.
#[derive(Clone, Copy)]
struct Known {
    bits: Value,
    /// A float of which the compiler knows nothing.
    hidden: Option<Value>,
    /// Whether a NaN may have other bits than it should.
    has_any_nan: bool,
    bounds: Bounds,
}

/// That a float is zero, or has a size of at least `2^floor`.
struct Test {
    ty: Type,
    bits: Value,
    floor: i32,
}

/// What the results of a fast path rest on.
#[derive(Default)]
pub(super) struct Doubt {
    /// The node that each is of.
    tests: BTreeMap<usize, Test>,
    /// Whether the library's functions may have set `in_doubt`.
    has_calls: bool,
}

struct FastPath<'w, 'a> {
    out: &'w mut Writer<'a>,
    known: Vec<Known>,
    doubt: Doubt,
}

impl Writer<'_> {
    /// The values of the nodes `outputs`, and what could make them wrong.
    pub(super) fn fast_path(
        &mut self,
        nodes: &[Node],
        outputs: &[usize],
    ) -> (Vec<Value>, Option<Doubt>) {
        let mut path = FastPath {
            out: self,
            known: Vec::new(),
            doubt: Doubt::default(),
        };
        for node in nodes {
            let known = path.node(node);
            path.known.push(known);
        }
        let values = outputs
            .iter()
            .map(|&at| path.bits(at, nodes[at].width))
            .collect();
        let doubt = Some(path.doubt).filter(|it| it.has_calls || !it.tests.is_empty());
        (values, doubt)
    }

    pub(super) fn if_in_doubt(&mut self, doubt: Doubt, then: impl FnOnce(&mut Self)) {
        let mut flagged = self.truth(false);
        if doubt.has_calls {
            let flag = self.library_variable("in_doubt");
            flagged = self.code.load(flag);
        }
        let tests: Vec<_> = doubt.tests.into_values().collect();
        let decide = |this: &mut Self| {
            let fails = this.any_fails(&tests, flagged);
            this.when(fails, then);
        };
        if tests.is_empty() || tests.len() > MAX_SCREENED {
            return decide(self);
        }
        // One comparison tells that a float is small or zero. Telling which takes more.
        let suspect = tests.iter().fold(flagged, |any, test| {
            let float = self.typed(test.ty, test.bits);
            let size = self.math(MathFunction::Abs, &[float]);
            let floor = self.constant(test.ty.width(), test.threshold());
            let floor = self.typed(test.ty, floor);
            let is_small = self.code.binary(Less, size, floor);
            self.code.binary(InclusiveOr, any, is_small)
        });
        self.when(suspect, decide);
    }

    /// Twice a float's bits, less one, order it by size but put zero last. So the least of many can be tested at once.
    fn any_fails(&mut self, tests: &[Test], flagged: Value) -> Value {
        let mut least = BTreeMap::<u32, Value>::new();
        for test in tests {
            let words = self.split(test.bits, test.ty.bits() / 32);
            let (top, one) = (words[words.len() - 1], self.word(1));
            let mut twice = self.code.binary(Add, top, top);
            if let [low, _] = words[..] {
                let sticky = self.math(MathFunction::Min, &[low, one]);
                twice = self.code.binary(InclusiveOr, twice, sticky);
            }
            let key = self.code.binary(Subtract, twice, one);
            let threshold = 2 * (test.threshold() >> (test.ty.bits() - 32)) as u32 - 1;
            (least.entry(threshold))
                .and_modify(|all| *all = self.math(MathFunction::Min, &[*all, key]))
                .or_insert(key);
        }
        least.into_iter().fold(flagged, |any, (threshold, key)| {
            let fails = self.with_word(key, Less, threshold);
            self.code.binary(InclusiveOr, any, fails)
        })
    }
}

impl Test {
    /// The bits of `2^floor`.
    fn threshold(&self) -> u64 {
        self.ty.float_bits(libm::ldexp(1.0, self.floor))
    }
}

fn float_type(width: Width) -> Type {
    match width {
        Width::Bits64 => Type::F64,
        _ => Type::F32,
    }
}

impl FastPath<'_, '_> {
    fn node(&mut self, node: &Node) -> Known {
        let plain = |bits, bounds| Known {
            bits,
            hidden: None,
            has_any_nan: false,
            bounds,
        };
        let (operation, sources) = match node.origin {
            Origin::Constant(bits) => {
                let bounds = Bounds::of_constant(float_type(node.width), bits);
                return plain(self.out.constant(node.width, bits), bounds);
            }
            Origin::Loaded(bits) if node.width == Width::Bits32 => {
                let hidden = Some(self.out.typed(Type::F32, bits));
                return Known {
                    hidden,
                    ..plain(bits, Bounds::UNKNOWN)
                };
            }
            Origin::Earlier(bits) | Origin::Loaded(bits) => return plain(bits, Bounds::UNKNOWN),
            Origin::Computed(operation, ref sources) => (operation, sources),
        };
        if let Some((op, ty)) = node.arithmetic() {
            return self.arithmetic(op, ty, sources);
        }
        let widths = super::operands(operation, node.width).into_iter();
        let values: Vec<_> = (sources.iter().zip(widths))
            .map(|(&at, it)| self.bits(at, it.1))
            .collect();
        let bits = self.out.operation(operation, &values);
        match operation {
            // Their masks are hidden.
            Operation::Unary(Unary::Negate | Unary::Abs, ty, _) => Known {
                hidden: Some(self.out.typed(ty, bits)),
                ..plain(bits, self.known[sources[0]].bounds)
            },
            _ => plain(bits, Bounds::UNKNOWN),
        }
    }

    /// The node's bits, exactly as the IR has them.
    fn bits(&mut self, at: usize, width: Width) -> Value {
        let known = &mut self.known[at];
        if std::mem::take(&mut known.has_any_nan) {
            known.bits = self
                .out
                .call_for(float_type(width), "canonical", &[known.bits]);
        }
        known.bits
    }

    fn hidden(&mut self, at: usize, ty: Type) -> Value {
        let Known { bits, hidden, .. } = &mut self.known[at];
        *hidden.get_or_insert_with(|| {
            let bits = self.out.hide(ty, *bits);
            self.out.typed(ty, bits)
        })
    }

    fn constant(&mut self, ty: Type, value: f64) -> Value {
        let bits = self.out.float_constant(ty, ty.float_bits(value));
        self.out.typed(ty, bits)
    }

    /// Tests the operands, so that `op` meets no subnormal, and gives the bounds of its result.
    fn guard(&mut self, op: Arithmetic, ty: Type, sources: &[usize]) -> Bounds {
        let format = Format::of(ty);
        let bounds = |this: &Self| Vec::from_iter(sources.iter().map(|&at| this.known[at].bounds));
        for (&at, floor) in sources.iter().zip(format.demands(op, &bounds(self))) {
            let known = &mut self.known[at];
            if known.bounds.floor < floor {
                known.bounds = format.raised(known.bounds, floor);
                let bits = known.bits;
                self.doubt.tests.insert(at, Test { ty, bits, floor });
            }
        }
        format.result(op, &bounds(self))
    }

    fn call(&mut self, ty: Type, function: &str, arguments: &[Value]) -> Value {
        if !std::mem::replace(&mut self.doubt.has_calls, true) {
            let (flag, clear) = (self.out.library_variable("in_doubt"), self.out.truth(false));
            self.out.code.store(flag, clear);
        }
        self.out.call_for(ty, function, arguments)
    }

    fn arithmetic(&mut self, op: Arithmetic, ty: Type, sources: &[usize]) -> Known {
        let hardware = self.out.target.hardware(ty).unwrap_or_default();
        let is_split = op == Arithmetic::MultiplyAdd && !hardware.fuses;
        let bounds = match hardware.keeps_subnormals && !is_split {
            true => Bounds::UNKNOWN,
            false => self.guard(op, ty, sources),
        };
        if let Arithmetic::Divide | Arithmetic::Sqrt = op {
            let operands: Vec<_> = sources.iter().map(|&at| self.known[at].bits).collect();
            let function = if op == Arithmetic::Sqrt {
                "root"
            } else {
                "quotient"
            };
            let bits = self.call(ty, function, &operands);
            let (hidden, has_any_nan) = (Some(self.out.typed(ty, bits)), false);
            return Known {
                bits,
                hidden,
                has_any_nan,
                bounds,
            };
        }
        let floats: Vec<_> = sources.iter().map(|&at| self.hidden(at, ty)).collect();
        let float = match is_split {
            true => self.call(ty, "split_fma", &floats),
            false => self.instruction(op, ty, hardware, floats),
        };
        Known {
            bits: self.out.bits(ty, float),
            hidden: Some(float),
            has_any_nan: !is_split && !hardware.has_canonical_nan,
            bounds,
        }
    }

    /// One instruction on hidden floats, whose result is hidden too.
    fn instruction(
        &mut self,
        mut op: Arithmetic,
        ty: Type,
        hardware: Hardware,
        mut floats: Vec<Value>,
    ) -> Value {
        if hardware.keeps_order {
            let operands = match op {
                Arithmetic::Add => [floats[0], self.constant(ty, 1.0), floats[1]],
                Arithmetic::Subtract => [floats[1], self.constant(ty, -1.0), floats[0]],
                Arithmetic::Multiply => [floats[0], floats[1], self.constant(ty, -0.0)],
                _ => [floats[0], floats[1], floats[2]],
            };
            return self.out.arithmetic(Arithmetic::MultiplyAdd, &operands);
        }
        if op == Arithmetic::Subtract {
            // Else `x - x` would become zero, even for an infinity.
            let (bits, sign) = (
                self.out.bits(ty, floats[1]),
                self.out.float_constant(ty, ty.float_bits(-0.0)),
            );
            let negated = self.out.code.binary(ExclusiveOr, bits, sign);
            (op, floats[1]) = (Arithmetic::Add, self.out.typed(ty, negated));
        }
        let result = self.out.arithmetic(op, &floats);
        let bits = self.out.bits(ty, result);
        let bits = self.out.hide(ty, bits);
        self.out.typed(ty, bits)
    }
}
