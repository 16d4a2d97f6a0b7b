//! What a kernel does between its barriers.

use super::super::numbers::generator_powers;

use super::super::plan::{Action, Algorithm, FftStep, Pairing, Tile};
use super::super::tables::{chirp, chirp_spectrum, rader_spectrum, root};
use super::butterfly::butterfly;
use super::exchange::Elements;
use super::layout::other_digits;
use super::ports::{Holds, Points};
use super::writer::Value;
use super::{Generator, finishing_order, plus, times};

/// Something that a thread does to the points of one butterfly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Operation {
    Read,
    Write,
    /// The stage's twiddles, then its butterfly.
    Down,
    /// The transpose of `Down`. A sweep of these transforms the result of a sweep of those.
    Up,
    Conjugate,
    TimesSpectrum,
    TimesChirp,
    TimesChirpSpectrum,
    TimesRaderSpectrum,
}

/// The code between two barriers.
pub(super) enum Visit {
    /// Reads lines into workgroup memory in Rader's order.
    Gather,
    /// Writes them from there.
    Scatter,
    /// The work of a [`Pairing`], in the order of the last stage.
    Pairs {
        pairing: Pairing,
        stage: usize,
        run: usize,
    },
    Stage {
        stage: usize,
        /// As in `Tile`.
        run: usize,
        operations: Vec<Operation>,
    },
}

impl Visit {
    /// The stage and the run.
    pub fn access(&self) -> Option<(usize, usize)> {
        match *self {
            Self::Stage { stage, run, .. } | Self::Pairs { stage, run, .. } => Some((stage, run)),
            Self::Gather | Self::Scatter => None,
        }
    }
}

pub(super) fn visits(FftStep { pass, tile }: &FftStep) -> Vec<Visit> {
    use Operation::*;

    let last = tile.method.radices.len() - 1;
    let at = |stage: usize, operations: &[Operation]| -> Vec<(usize, Operation)> {
        operations
            .iter()
            .map(|&operation| (stage, operation))
            .collect()
    };
    let down: Vec<_> = (0..=last).map(|stage| (stage, Down)).collect();
    let up: Vec<_> = (0..=last).rev().map(|stage| (stage, Up)).collect();
    if let Some(pairing) = pass.pairing {
        let there = by_stage(tile, &[at(0, &[Read]), down].concat());
        let back = by_stage(tile, &[up, at(0, &[Write])].concat());
        let (there, run, back) = match pass.action {
            Action::Forward => (there, tile.target_run, Vec::new()),
            Action::Inverse => (Vec::new(), tile.source_run, back),
            Action::Convolve(_) => (there, tile.target_run, back),
        };
        let pairs = Visit::Pairs {
            pairing,
            stage: last,
            run,
        };
        return there.into_iter().chain([pairs]).chain(back).collect();
    }
    let there_and_back = |turn: &[Operation]| [&down[..], &at(last, turn), &up].concat();
    let chirped = there_and_back(&[TimesChirpSpectrum, Conjugate]);
    let (start, end) = (
        at(0, &[Read, TimesChirp]),
        at(0, &[Conjugate, TimesChirp, Write]),
    );
    let program = match (tile.method.algorithm, pass.spectrum()) {
        (Algorithm::Direct, None) => vec![at(0, &[Read]), down.clone(), at(last, &[Write])],
        (Algorithm::Direct, Some(_)) => {
            vec![
                at(0, &[Read]),
                there_and_back(&[TimesSpectrum, Conjugate]),
                at(0, &[Write]),
            ]
        }
        (Algorithm::Rader, _) => vec![there_and_back(&[TimesRaderSpectrum])],
        (Algorithm::Bluestein, None) => vec![start, chirped, end],
        // The chirps that end one transform and start the other cancel.
        (Algorithm::Bluestein, Some(_)) => {
            let turn = at(0, &[Conjugate, TimesSpectrum, Conjugate]);
            vec![start, chirped.clone(), turn, chirped, end]
        }
    };

    let stages = by_stage(tile, &program.concat());
    match tile.method.algorithm {
        Algorithm::Rader => [Visit::Gather]
            .into_iter()
            .chain(stages)
            .chain([Visit::Scatter])
            .collect(),
        Algorithm::Direct | Algorithm::Bluestein => stages,
    }
}

/// A visit for each run of operations that are in one stage.
fn by_stage(tile: &Tile, program: &[(usize, Operation)]) -> Vec<Visit> {
    let visit = |together: &[(usize, Operation)]| Visit::Stage {
        stage: together[0].0,
        run: match together[0].1 {
            Operation::Read => tile.source_run,
            _ => tile.target_run,
        },
        operations: together.iter().map(|&(_, operation)| operation).collect(),
    };
    program.chunk_by(|a, b| a.0 == b.0).map(visit).collect()
}

/// Whether a thread may write what another has read from device memory, so that a barrier has to order the two.
pub(super) fn overwrites_other_threads(FftStep { pass, tile }: &FftStep, visits: &[Visit]) -> bool {
    let points_of = |visit: &Visit| match *visit {
        Visit::Gather => (None, tile.source_run),
        Visit::Scatter => (None, tile.target_run),
        Visit::Pairs { run, .. } => (None, run),
        Visit::Stage { stage, run, .. } => (Some(tile.method.radices[stage]), run),
    };
    let (source, target) = (&pass.source, &pass.target);
    let writes_own_points = visits.first().map(points_of) == visits.last().map(points_of)
        && (&source.operand, source.is_real) == (&target.operand, target.is_real)
        && !source.edge.as_ref().is_some_and(|edge| edge.is_mirrored);
    pass.is_in_place() && !writes_own_points
}

impl Generator<'_> {
    pub(super) fn visit(&mut self, visit: &Visit) {
        match visit {
            Visit::Gather => self.gather(),
            Visit::Scatter => self.scatter(),
            Visit::Pairs { pairing, run, .. } => self.pairs(*pairing, *run),
            Visit::Stage {
                stage,
                run,
                operations,
            } => self.stage(*stage, *run, operations),
        }
    }

    /// Runs `body` for `step` sets of `count` points in each line of the tile. It is also given the
    /// line's number in the tile.
    pub(super) fn each_item(
        &mut self,
        run: usize,
        step: usize,
        count: usize,
        body: impl FnOnce(&mut Self, &Points, &str),
    ) {
        let (items, threads) = (self.tile.lines * step, self.tile.threads);
        if items <= threads {
            return self.in_round(0, run, step, count, body);
        }
        self.out.open(format_args!(
            "for (var item = thread; item < {items}u; item += {threads}u)"
        ));
        self.with_item(run, step, count, body);
        self.out.close();
    }

    /// One round of [`each_item`](Self::each_item), in which a thread has one item at most.
    pub(super) fn in_round(
        &mut self,
        round: usize,
        run: usize,
        step: usize,
        count: usize,
        body: impl FnOnce(&mut Self, &Points, &str),
    ) {
        let done = round * self.tile.threads;
        self.out.open(match self.tile.lines * step - done {
            left if left < self.tile.threads => format!("if thread < {left}u"),
            _ => String::new(),
        });
        self.out
            .line(format_args!("let item = {};", plus("thread", done)));
        self.with_item(run, step, count, body);
        self.out.close();
    }

    fn with_item(
        &mut self,
        run: usize,
        step: usize,
        count: usize,
        body: impl FnOnce(&mut Self, &Points, &str),
    ) {
        let lines = self.tile.lines;
        let in_tile = match run {
            _ if lines == 1 => "0u".to_owned(),
            _ if run == lines => format!("item % {run}u"),
            1 => format!("item / {step}u"),
            _ => format!("item % {run}u + item / {}u * {run}u", run * step),
        };
        let in_tile = self.out.bind("in_tile", in_tile);
        let (line, guarded) = match self.pass.pairing.filter(|it| it.lines > 1) {
            Some(pairing) => self.paired_line(pairing, &in_tile),
            None => {
                let line = self
                    .out
                    .bind("line", format_args!("first_line + {in_tile}"));
                (line.clone(), line)
            }
        };
        let points = Points {
            line,
            first: self
                .out
                .bind("first", format_args!("item / {run}u % {step}u")),
            step,
            count,
        };
        self.out.open(match self.guards_lines {
            true => format!("if {guarded} < end_line"),
            false => String::new(),
        });
        body(self, &points, &in_tile);
        self.out.close();
    }

    /// Where in workgroup memory the butterfly numbered `first` of a stage starts.
    pub(super) fn first_slot(&mut self, stage: usize, in_tile: &str, first: &str) -> String {
        let radices = &self.tile.method.radices;
        let (mut terms, mut faster) = (vec![times(in_tile, self.layout.line_stride)], 1);
        for digit in other_digits(radices.len(), stage) {
            let coordinate = format!("{first} / {faster}u % {}u", radices[digit]);
            terms.push(times(&coordinate, self.layout.strides[digit]));
            faster *= radices[digit];
        }
        self.out.bind("slot", terms.join(" + "))
    }

    fn stage(&mut self, stage: usize, run: usize, operations: &[Operation]) {
        let radices = &self.tile.method.radices;
        let radix = radices[stage];
        let butterflies = self.tile.method.points() / radix;
        self.each_item(run, butterflies, radix, |this, points, in_tile| {
            let line_start = &times(in_tile, this.layout.line_stride);
            let elements = Elements::Strided {
                first: this.first_slot(stage, in_tile, &points.first),
                stride: this.layout.strides[stage],
            };
            let mut values = match operations[0] {
                Operation::Read => Vec::new(),
                _ => this.load_from_tile(&elements, radix),
            };
            for &operation in operations {
                values = this.operate(operation, stage, points, line_start, values);
            }
            if operations.last() != Some(&Operation::Write) {
                this.store_to_tile(&elements, &values, finishing_order(radix));
            }
        });
    }

    pub(super) fn operate(
        &mut self,
        operation: Operation,
        stage: usize,
        points: &Points,
        line_start: &str,
        mut values: Vec<Value>,
    ) -> Vec<Value> {
        let (len, padded) = (self.pass.len, self.tile.method.points());
        let is_strict = self.is_strict;
        match operation {
            Operation::Read => return self.read(points),
            Operation::Write => self.write(points, std::mem::take(&mut values)),
            Operation::Down => {
                self.twiddle(stage, points, &mut values);
                return butterfly(self.out, &values);
            }
            Operation::Up => {
                values = butterfly(self.out, &values);
                self.twiddle(stage, points, &mut values);
            }
            Operation::Conjugate => values.iter_mut().for_each(|value| *value = value.conj()),
            Operation::TimesSpectrum => self.times_spectrum(points, &mut values),
            Operation::TimesChirp => {
                // Whole steps long, so that no index needs a guard.
                let chirps = (0..len.next_multiple_of(points.step)).map(|k| chirp(k, len));
                let table = self.table("chirp", 0, || chirps.collect());
                self.times_table(table, points, &mut values[..len.div_ceil(points.step)]);
            }
            Operation::TimesChirpSpectrum => {
                let table = self.table("spectrum", 0, || chirp_spectrum(len, padded, is_strict));
                self.times_table(table, points, &mut values);
            }
            Operation::TimesRaderSpectrum => {
                // The line's first point adds to every result, and the sum of all is the first result.
                let (sum, spare) = (
                    self.out.print(values[0]),
                    plus(line_start, self.layout.spare),
                );
                self.out.line("var origin = Complex();");
                self.out.line(format_args!(
                    "if {} == 0u {{ origin = tile[{spare}]; tile[{spare}] = origin + {sum}; }}",
                    points.first
                ));
                let table = self.table("spectrum", 0, || {
                    rader_spectrum(&generator_powers(len), is_strict)
                });
                self.times_table(table, points, &mut values);
                let origin = self.out.load("origin");
                values[0] = self.out.add(values[0], origin);
            }
        }
        values
    }

    fn times_table(&mut self, table: usize, points: &Points, values: &mut [Value]) {
        for (index, value) in values.iter_mut().enumerate() {
            let index = plus(&points.first, table + index * points.step);
            let factor = self.out.load(format_args!("table[{index}]"));
            *value = self.out.multiply(*value, factor);
        }
    }

    /// Points past the pass's length, which only Bluestein's method has, become zero.
    fn times_spectrum(&mut self, points: &Points, values: &mut [Value]) {
        let Some(spectrum) = self.pass.spectrum() else {
            return;
        };
        let start = self.index(&spectrum.address, points, None);
        for (index, value) in values.iter_mut().enumerate() {
            let holds = points.is_below(index, self.pass.len);
            if holds == Holds::Never {
                *value = Value::ZERO;
                continue;
            }
            let index = plus(&start, index * points.step * spectrum.address.point);
            let factor = self.read_if(
                &holds,
                &format!("{}[{index}]", spectrum.place.name()),
                "Complex",
            );
            let factor = self.out.complex(&factor);
            *value = self.out.multiply(*value, factor);
        }
    }

    /// Loads are dearer than products, so most twiddles are the product of two from the table.
    fn twiddle(&mut self, stage: usize, points: &Points, values: &mut [Value]) {
        let (radix, done) = (
            values.len(),
            self.tile.method.radices[..stage].iter().product::<usize>(),
        );
        if done == 1 || radix == 1 {
            return;
        }
        let low = (radix - 1).isqrt() + 1.min(radix);
        let powers: Vec<usize> = (1..low).chain((low..radix).step_by(low)).collect();
        let table = self.table("twiddles", stage, || {
            let row = |&power: &usize| {
                (0..done).map(move |k| root((power * k) as u64, (done * radix) as u64))
            };
            powers.iter().flat_map(row).collect()
        });
        let column = self
            .out
            .bind("at", format_args!("{} % {done}u", points.first));
        let mut factors = vec![Value::ZERO; radix];
        for (row, &power) in powers.iter().enumerate() {
            factors[power] = self
                .out
                .load(format_args!("table[{}]", plus(&column, table + row * done)));
        }
        for power in 1..radix {
            if factors[power].is_zero() {
                factors[power] = self
                    .out
                    .multiply(factors[power % low], factors[power - power % low]);
            }
            values[power] = self.out.multiply(values[power], factors[power]);
        }
    }

    /// Runs `body` for all points of the tile, with their elements of workgroup memory.
    fn each_permuted(&mut self, run: usize, body: impl FnOnce(&mut Self, &Points, Elements)) {
        let (len, tile) = (self.pass.len, self.tile);
        let step = (tile.threads / tile.lines)
            .max(4)
            .max(len.div_ceil(64))
            .min(len);
        let count = len.div_ceil(step);
        // Points past the end have a slot, to need no guard for it, but do not use it.
        let start = *self.parts.entry(("slots", 0)).or_insert(self.slots.len());
        self.slots.resize(start + step * count, 0);
        self.slots[start] = self.layout.spare as u32;
        for (place, point) in generator_powers(len).into_iter().enumerate() {
            self.slots[start + point] = self.layout.slot(&tile.method.radices, place) as u32;
        }
        self.each_item(run, step, count, |this, points, in_tile| {
            let line = this
                .out
                .bind("slot", times(in_tile, this.layout.line_stride));
            let elements = this.look_up(line, plus(&points.first, start), points);
            body(this, points, elements);
        });
    }

    fn gather(&mut self) {
        self.each_permuted(self.tile.source_run, |this, points, elements| {
            let values = this.read(points);
            let whole = this.pass.len / points.step;
            this.store_to_tile(&elements, &values[..whole], 0..whole);
            if let Some(&last) = values.get(whole) {
                let store = format!(
                    "{} = {};",
                    this.element(&elements, whole),
                    this.out.print(last)
                );
                this.do_if(&points.is_below(whole, this.pass.len), &store);
            }
        });
    }

    fn scatter(&mut self) {
        self.each_permuted(self.tile.target_run, |this, points, elements| {
            let values = this.load_from_tile(&elements, points.count);
            this.write(points, values);
        });
    }
}
