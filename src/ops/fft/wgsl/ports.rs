//! The code that moves points between device memory and registers.

use super::super::plan::{Action, Edge, FftPlace, Form, Port, Twist};
use super::super::tables::root;
use super::writer::{Scalar, Value};
use super::{Generator, plus, times};

/// Up to this many lines, each has its own twiddles. Above, they are products of two.
const UNFACTORED_LINES: usize = 512;

/// The points `first + index × step` of one line, for `index` below `count`. `first` is below `step`.
pub(super) struct Points {
    /// The line's number in the launch.
    pub line: String,
    pub first: String,
    pub step: usize,
    pub count: usize,
}

/// Whether something holds for a point.
#[derive(Clone, PartialEq)]
pub(super) enum Holds {
    Never,
    Always,
    If(String),
}

/// The indices of a port for the first of some [`Points`].
struct Start {
    address: String,
    position: String,
}

impl Holds {
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Never, _) | (_, Self::Never) => Self::Never,
            (Self::Always, other) | (other, Self::Always) => other,
            (Self::If(a), Self::If(b)) => Self::If(format!("({a}) & ({b})")),
        }
    }
}

impl Points {
    /// Whether point `index` is one of the first `len`.
    pub fn is_below(&self, index: usize, len: usize) -> Holds {
        match len.saturating_sub(index * self.step) {
            0 => Holds::Never,
            left if left >= self.step => Holds::Always,
            left => Holds::If(format!("{} < {left}u", self.first)),
        }
    }
}

impl Generator<'_> {
    /// `form` at the first of `points`, from the launch's `offset` on.
    pub(super) fn index(&mut self, form: &Form, points: &Points, offset: Option<&str>) -> String {
        let counts = &self.pass.counts;
        let mut terms: Vec<String> = offset
            .map(|name| format!("launch.{name}"))
            .into_iter()
            .collect();
        let mut faster = 1;
        for (dim, (&step, &count)) in form.dims.iter().zip(counts).enumerate() {
            let mut coordinate = points.line.clone();
            if faster > 1 {
                coordinate = format!("{coordinate} / {faster}u");
            }
            if dim + 1 < counts.len() {
                coordinate = format!("{coordinate} % {count}u");
            }
            terms.extend((step > 0).then(|| times(&coordinate, step)));
            faster *= count;
        }
        terms.push(times(&points.first, form.point));
        self.out.bind("at", terms.join(" + "))
    }

    fn start(&mut self, port: &Port, points: &Points, side: &str) -> Start {
        let Some(edge) = &port.edge else {
            return Start {
                address: self.index(&port.operand.address, points, None),
                position: String::new(),
            };
        };
        Start {
            address: self.index(
                &port.operand.address,
                points,
                Some(&format!("{side}_address")),
            ),
            position: self.index(&edge.position, points, Some(&format!("{side}_position"))),
        }
    }

    /// Point `index`'s position along the whole line, and whether it is there in memory.
    fn locate(&self, port: &Port, start: &Start, points: &Points, index: usize) -> (String, Holds) {
        let in_pass = points.is_below(index, self.pass.len);
        let Some(edge) = &port.edge else {
            return (String::new(), in_pass);
        };
        let reach = points.step * edge.position.point;
        let position = plus(&start.position, index * reach);
        let in_line = match edge.limit.saturating_sub(index * reach) {
            0 => Holds::Never,
            left if left >= reach && self.pass.len > 1 => Holds::Always,
            _ => Holds::If(format!("{position} < {}u", edge.limit)),
        };
        (position, in_pass.and(in_line))
    }

    /// A name for `element`, which is of the type `ty`, where it is there, and else for zero.
    pub(super) fn read_if(&mut self, is_there: &Holds, element: &str, ty: &str) -> String {
        let Holds::If(condition) = is_there else {
            return self.out.bind("z", element);
        };
        let name = self.out.new_name("z");
        self.out.line(format_args!(
            "var {name} = {ty}(); if {condition} {{ {name} = {element}; }}"
        ));
        name
    }

    /// Runs `statement` where `holds` says so.
    pub(super) fn do_if(&mut self, holds: &Holds, statement: &str) {
        match holds {
            Holds::Never => {}
            Holds::Always => self.out.line(statement),
            Holds::If(condition) => self
                .out
                .line(format_args!("if {condition} {{ {statement} }}")),
        }
    }

    fn chirp(
        &mut self,
        edge: &Option<Edge>,
        side: &str,
        position: &str,
        holds: &Holds,
    ) -> Option<Value> {
        let table = FftPlace::Chirp(edge.as_ref()?.chirp?).name();
        let name = self.read_if(
            holds,
            &format!("{table}[{position} - launch.{side}_chirp]"),
            "Complex",
        );
        Some(self.out.complex(&name))
    }

    pub(super) fn read(&mut self, points: &Points) -> Vec<Value> {
        let (pass, port) = (self.pass, &self.pass.source);
        let start = self.start(port, points, "source");
        let mut values: Vec<Value> = (0..points.count)
            .map(|index| self.read_point(&start, points, index))
            .collect();
        match (&pass.action, &pass.twist) {
            (Action::Inverse, _) => values.iter_mut().for_each(|value| *value = value.conj()),
            (_, Some(twist)) => self.twist(twist, points, &mut values),
            (_, None) => {}
        }
        values
    }

    fn read_point(&mut self, start: &Start, points: &Points, index: usize) -> Value {
        let port = &self.pass.source;
        let (position, holds) = self.locate(port, start, points, index);
        if holds == Holds::Never {
            return Value::ZERO;
        }
        let mut address = plus(
            &start.address,
            index * points.step * port.operand.address.point,
        );
        let mirror = port.edge.as_ref().filter(|edge| edge.is_mirrored);
        // How far the position is past the middle, twice over.
        let past = mirror.map(|edge| {
            let past = self.out.bind(
                "past",
                format_args!("i32(2u * ({position})) - {}i", edge.limit),
            );
            address = format!(
                "{address} - {}",
                times(&format!("u32(max({past}, 0i))"), edge.stride)
            );
            past
        });
        let element = format!("{}[{address}]", port.operand.place.name());
        let mut value = match port.is_real {
            true => {
                let name = self.read_if(&holds, &element, "Real");
                Value {
                    re: self.out.scalar(name),
                    im: Scalar::ZERO,
                }
            }
            false => {
                let name = self.read_if(&holds, &element, "Complex");
                self.out.complex(&name)
            }
        };
        if let Some(past) = past {
            let im = self.out.print_scalar(value.im);
            let is_real = format!("({past} == 0i) | ({position} == 0u)");
            let mirrored = format!("select(select({im}, -{im}, {past} > 0i), Real(), {is_real})");
            let name = self.out.bind("y", mirrored);
            value.im = self.out.scalar(name);
        }
        value = self.incoming(value);
        match self.chirp(&port.edge, "source", &position, &holds) {
            Some(chirp) => self.out.multiply(value, chirp),
            None => value,
        }
    }

    /// With the source's signs.
    pub(super) fn incoming(&mut self, mut value: Value) -> Value {
        if self.pass.source.is_outermost {
            let sign = self.out.scalar("launch.direction".to_owned());
            value.im = self.out.product(value.im, sign);
        }
        if self.pass.source.is_conjugate {
            value.conj()
        } else {
            value
        }
    }

    /// With the target's sign and scale.
    pub(super) fn outgoing(&mut self, mut value: Value) -> Value {
        if self.pass.target.is_conjugate {
            value = value.conj();
        }
        if self.pass.target.is_outermost {
            let scale = self.out.complex("launch.scale");
            value.re = self.out.product(value.re, scale.re);
            value.im = self.out.product(value.im, scale.im);
        }
        value
    }

    pub(super) fn write(&mut self, points: &Points, mut values: Vec<Value>) {
        let (pass, port) = (self.pass, &self.pass.target);
        if pass.action != Action::Forward {
            if let Some(twist) = &pass.twist {
                self.twist(twist, points, &mut values);
            }
            values.iter_mut().for_each(|value| *value = value.conj());
        }
        let start = self.start(port, points, "target");
        for index in super::finishing_order(points.count) {
            let (position, holds) = self.locate(port, &start, points, index);
            if holds == Holds::Never {
                continue;
            }
            let mut value = values[index];
            if let Some(chirp) = self.chirp(&port.edge, "target", &position, &holds) {
                value = self.out.multiply(value, chirp);
            }
            let value = self.outgoing(value);
            let value = match port.is_real {
                true => self.out.print_scalar(value.re),
                false => self.out.print(value),
            };
            let address = plus(
                &start.address,
                index * points.step * port.operand.address.point,
            );
            let store = format!("{}[{address}] = {value};", port.operand.place.name());
            self.do_if(&holds, &store);
        }
    }

    /// Multiplies by the twiddles between passes. The table has only the factors of the first point and
    /// of steps by powers of two; the others are their products.
    fn twist(&mut self, twist: &Twist, points: &Points, values: &mut [Value]) {
        let len = self.pass.len;
        let count = len.div_ceil(points.step).min(points.count);
        let doublings = count.next_power_of_two().ilog2() as usize;
        let (low, high) = match twist.lines {
            lines @ ..=UNFACTORED_LINES => (lines, 0),
            lines => {
                let low = lines.isqrt().next_power_of_two();
                (low, lines.div_ceil(low))
            }
        };
        let table = self.table("twist", 0, || {
            let steps = (0..doublings).map(|bit| points.step << bit);
            let lines = || (0..low).chain((0..high).map(|index| index * low));
            let row = |point: usize| {
                lines()
                    .map(move |line| root(point as u64 * line as u64, (twist.lines * len) as u64))
            };
            steps.chain(0..points.step).flat_map(row).collect()
        });

        let line = self.index(&twist.line, points, Some("twist_line"));
        let columns = match high {
            0 => vec![line],
            _ => vec![
                self.out.bind("at", format_args!("{line} % {low}u")),
                self.out
                    .bind("at", format_args!("{line} / {low}u + {low}u")),
            ],
        };
        let width = low + high;
        let mut factor = |row: usize, more: &str| {
            let parts: Vec<Value> = (columns.iter())
                .map(|column| {
                    let index = plus(&format!("{column}{more}"), table + row * width);
                    self.out.load(format_args!("table[{index}]"))
                })
                .collect();
            parts[1..]
                .iter()
                .fold(parts[0], |all, &part| self.out.multiply(all, part))
        };
        let mut factors = vec![factor(
            doublings,
            &format!(" + {}", times(&points.first, width)),
        )];
        let steps: Vec<Value> = (0..doublings).map(|bit| factor(bit, "")).collect();
        for index in 1..count {
            let bit = index.trailing_zeros() as usize;
            factors.push(self.out.multiply(factors[index - (1 << bit)], steps[bit]));
        }
        for (value, factor) in values.iter_mut().zip(factors) {
            *value = self.out.multiply(*value, factor);
        }
    }
}
