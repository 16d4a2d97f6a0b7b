//! The stages of a tile that is larger than workgroup memory.
//!
//! A stage leaves its real parts in the tile, and keeps its imaginary parts in registers. Once the next stage has taken
//! the real parts, the imaginary ones follow through the same places. Registers cannot be indexed, so each round
//! of a thread's butterflies is written out.

use super::exchange::Elements;
use super::ports::Points;
use super::stages::{Operation, Visit};
use super::writer::Value;
use super::{Generator, finishing_order, times};

/// One part of each of a thread's points in some stage.
pub(super) struct Held {
    stage: usize,
    run: usize,
    /// The name of the array.
    name: String,
}

/// One butterfly's points.
struct Butterfly<'a> {
    points: &'a Points,
    in_tile: &'a str,
    /// The places of its points in the tile, and their indices in a [`Held`].
    places: Vec<(String, usize)>,
}

impl Generator<'_> {
    /// Follows a barrier, if the stage before has left `imaginary` parts. Returns those that this one leaves.
    pub(super) fn visit_in_parts(
        &mut self,
        visit: &Visit,
        imaginary: Option<Held>,
    ) -> Option<Held> {
        let &Visit::Stage {
            stage,
            run,
            ref operations,
        } = visit
        else {
            return None;
        };
        let real = imaginary.map(|imaginary| self.exchange(&imaginary, stage, run));
        let ends = operations.last() == Some(&Operation::Write);
        let left = (!ends).then(|| self.hold(stage, run));
        self.each_butterfly(stage, run, |this, butterfly| {
            let mut values: Vec<Value> = (real.iter())
                .flat_map(|real| butterfly.places.iter().map(move |place| (real, place)))
                .map(|(real, (place, at))| {
                    (this.out).load(format_args!("Complex({}[{at}], {place})", real.name))
                })
                .collect();
            let line_start = &times(butterfly.in_tile, this.layout.line_stride);
            for &operation in operations {
                values = this.operate(operation, stage, butterfly.points, line_start, values);
            }
            let Some(Held { name, .. }) = &left else {
                return;
            };
            for index in finishing_order(values.len()) {
                let (value, (place, at)) = (values[index], &butterfly.places[index]);
                let [re, im] = [value.re, value.im].map(|part| this.out.print_scalar(part));
                (this.out).line(format_args!("{place} = {re}; {name}[{at}] = {im};"));
            }
        });
        left
    }

    /// Takes the real parts for `stage` from the tile, and puts `imaginary` there instead.
    fn exchange(&mut self, imaginary: &Held, stage: usize, run: usize) -> Held {
        let real = self.hold(stage, run);
        self.each_butterfly(stage, run, |this, butterfly| {
            for (place, at) in &butterfly.places {
                (this.out).line(format_args!("{}[{at}] = {place};", real.name));
            }
        });
        self.out.line("workgroupBarrier();");
        self.each_butterfly(imaginary.stage, imaginary.run, |this, butterfly| {
            for (place, at) in &butterfly.places {
                (this.out).line(format_args!("{place} = {}[{at}];", imaginary.name));
            }
        });
        self.out.line("workgroupBarrier();");
        real
    }

    fn hold(&mut self, stage: usize, run: usize) -> Held {
        let (name, radix) = (self.out.new_name("held"), self.tile.method.radices[stage]);
        let len = self.tile.rounds(radix) * radix;
        (self.out).line(format_args!("var {name}: array<Real, {len}>;"));
        Held { stage, run, name }
    }

    fn each_butterfly(
        &mut self,
        stage: usize,
        run: usize,
        mut body: impl FnMut(&mut Self, &Butterfly<'_>),
    ) {
        let radix = self.tile.method.radices[stage];
        let step = self.tile.method.points() / radix;
        for round in 0..self.tile.rounds(radix) {
            self.in_round(round, run, step, radix, |this, points, in_tile| {
                let elements = Elements::Strided {
                    first: this.first_slot(stage, in_tile, &points.first),
                    stride: this.layout.strides[stage],
                };
                let place = |index| (this.element(&elements, index), round * radix + index);
                let butterfly = Butterfly {
                    points,
                    in_tile,
                    places: (0..radix).map(place).collect(),
                };
                body(this, &butterfly);
            });
        }
    }
}
