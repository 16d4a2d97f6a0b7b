//! Writes a function's body, with arithmetic as a graph that is printed only where it is needed.
//!
//! A value carries a constant factor that has not been applied yet. The next sum takes it up in an `fma`,
//! so signs, quarter turns and half of each constant twiddle cost nothing.

use std::fmt::{Display, Write};

use num_complex::Complex64;

use super::super::problem::Precision;

/// `factor` times a node of the graph. A factor of 0 is a known zero.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scalar {
    node: usize,
    factor: f64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Value {
    pub re: Scalar,
    pub im: Scalar,
}

enum Node {
    /// An expression that can stand anywhere in its scope.
    Ready(String),
    Waiting {
        expression: String,
        operands: Vec<usize>,
    },
}

pub(super) struct Writer {
    precision: Precision,
    text: String,
    depth: usize,
    nodes: Vec<Node>,
    names: usize,
}

impl Scalar {
    pub const ZERO: Self = Self {
        node: 0,
        factor: 0.0,
    };

    pub fn times(self, factor: f64) -> Self {
        Self {
            factor: self.factor * factor,
            ..self
        }
    }

    fn is_zero(self) -> bool {
        self.factor == 0.0
    }
}

impl Value {
    pub const ZERO: Self = Self {
        re: Scalar::ZERO,
        im: Scalar::ZERO,
    };

    pub fn times(self, factor: f64) -> Self {
        Self {
            re: self.re.times(factor),
            im: self.im.times(factor),
        }
    }

    pub fn times_i(self) -> Self {
        Self {
            re: self.im.times(-1.0),
            im: self.re,
        }
    }

    pub fn conj(self) -> Self {
        Self {
            re: self.re,
            im: self.im.times(-1.0),
        }
    }

    pub fn is_zero(self) -> bool {
        self.re.is_zero() && self.im.is_zero()
    }
}

impl Writer {
    pub fn new(precision: Precision) -> Self {
        Self {
            precision,
            text: String::new(),
            depth: 1,
            nodes: Vec::new(),
            names: 0,
        }
    }

    pub fn finish(self) -> String {
        self.text
    }

    pub fn line(&mut self, text: impl Display) {
        let _ = writeln!(self.text, "{:1$}{text}", "", 2 * self.depth);
    }

    pub fn open(&mut self, head: impl Display) {
        self.line(format_args!("{head} {{"));
        self.depth += 1;
    }

    pub fn close(&mut self) {
        self.depth -= 1;
        self.line("}");
    }

    pub fn new_name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    /// Declares a new name for `expression`, here.
    pub fn bind(&mut self, stem: &str, expression: impl Display) -> String {
        let name = self.new_name(stem);
        self.line(format_args!("let {name} = {expression};"));
        name
    }

    /// Evaluates an expression of the type `Complex`, here.
    pub fn load(&mut self, expression: impl Display) -> Value {
        let name = self.bind("z", expression);
        self.complex(&name)
    }

    /// A `Complex` that already has a name.
    pub fn complex(&mut self, name: &str) -> Value {
        Value {
            re: self.scalar(format!("{name}.x")),
            im: self.scalar(format!("{name}.y")),
        }
    }

    /// A `Real` that already has a name.
    pub fn scalar(&mut self, name: String) -> Scalar {
        self.nodes.push(Node::Ready(name));
        Scalar {
            node: self.nodes.len() - 1,
            factor: 1.0,
        }
    }

    /// Prints all that `value` needs, and returns an expression for it.
    pub fn print(&mut self, value: Value) -> String {
        let (re, im) = (self.print_scalar(value.re), self.print_scalar(value.im));
        format!("Complex({re}, {im})")
    }

    pub fn print_scalar(&mut self, scalar: Scalar) -> String {
        if scalar.is_zero() {
            return self.literal(0.0);
        }
        let scalar = self.signed(scalar);
        self.print_node(scalar.node);
        self.operand(scalar)
    }

    fn print_node(&mut self, node: usize) {
        if let Node::Waiting {
            expression,
            operands,
        } = &mut self.nodes[node]
        {
            let (expression, operands) = (std::mem::take(expression), std::mem::take(operands));
            self.nodes[node] = Node::Ready(format!("v{node}"));
            operands
                .into_iter()
                .for_each(|operand| self.print_node(operand));
            self.line(format_args!("let v{node} = {expression};"));
        }
    }

    fn literal(&self, value: f64) -> String {
        match self.precision {
            Precision::Single => format!("{:?}f", value as f32),
            Precision::Double => format!("{value:?}lf"),
        }
    }

    fn name(&self, node: usize) -> String {
        match &self.nodes[node] {
            Node::Ready(name) => name.clone(),
            Node::Waiting { .. } => format!("v{node}"),
        }
    }

    /// For a factor of ±1.
    fn operand(&self, scalar: Scalar) -> String {
        let sign = if scalar.factor < 0.0 { "-" } else { "" };
        format!("{sign}{}", self.name(scalar.node))
    }

    fn node(&mut self, expression: String, operands: &[Scalar], factor: f64) -> Scalar {
        let operands = operands.iter().map(|operand| operand.node).collect();
        self.nodes.push(Node::Waiting {
            expression,
            operands,
        });
        Scalar {
            node: self.nodes.len() - 1,
            factor,
        }
    }

    /// The same number with a factor of ±1 or 0.
    fn signed(&mut self, scalar: Scalar) -> Scalar {
        if scalar.is_zero() || scalar.factor.abs() == 1.0 {
            return scalar;
        }
        let product = format!(
            "{} * {}",
            self.name(scalar.node),
            self.literal(scalar.factor)
        );
        self.node(product, &[scalar], 1.0)
    }

    pub fn sum(&mut self, a: Scalar, b: Scalar) -> Scalar {
        if a.is_zero() || b.is_zero() {
            return if a.is_zero() { b } else { a };
        }
        // The factor that stays outside is 1 if either is, and else the larger, which cannot overflow.
        let rank = |scalar: Scalar| {
            (
                scalar.factor.abs() == 1.0,
                scalar.factor.abs(),
                scalar.factor,
            )
        };
        let (outer, inner) = if rank(a) >= rank(b) { (a, b) } else { (b, a) };
        let (x, y) = (self.name(outer.node), self.name(inner.node));
        let expression = match inner.factor / outer.factor {
            1.0 => format!("{x} + {y}"),
            -1.0 => format!("{x} - {y}"),
            ratio => format!("fma({y}, {}, {x})", self.literal(ratio)),
        };
        self.node(expression, &[outer, inner], outer.factor)
    }

    pub fn product(&mut self, a: Scalar, b: Scalar) -> Scalar {
        if a.is_zero() || b.is_zero() {
            return Scalar::ZERO;
        }
        let expression = format!("{} * {}", self.name(a.node), self.name(b.node));
        self.node(expression, &[a, b], a.factor * b.factor)
    }

    /// `a × b + c`.
    fn product_sum(&mut self, a: Scalar, b: Scalar, c: Scalar) -> Scalar {
        let factor = a.factor * b.factor;
        if factor == 0.0 || factor.abs() != c.factor.abs() {
            let product = self.product(a, b);
            return self.sum(product, c);
        }
        let addend = self.operand(Scalar {
            factor: c.factor / factor,
            ..c
        });
        let expression = format!(
            "fma({}, {}, {addend})",
            self.name(a.node),
            self.name(b.node)
        );
        self.node(expression, &[a, b, c], factor)
    }

    pub fn add(&mut self, a: Value, b: Value) -> Value {
        Value {
            re: self.sum(a.re, b.re),
            im: self.sum(a.im, b.im),
        }
    }

    pub fn subtract(&mut self, a: Value, b: Value) -> Value {
        self.add(a, b.times(-1.0))
    }

    pub fn multiply(&mut self, a: Value, b: Value) -> Value {
        let (re, im) = (
            self.product(a.im.times(-1.0), b.im),
            self.product(a.im, b.re),
        );
        Value {
            re: self.product_sum(a.re, b.re, re),
            im: self.product_sum(a.re, b.im, im),
        }
    }

    pub fn rotate(&mut self, value: Value, by: Complex64) -> Value {
        self.add(value.times(by.re), value.times_i().times(by.im))
    }
}
