//! Between the spectrum `X` of `2m` real points, and the spectrum `Z` of the same memory as `m` complex points.
//!
//! With `s = Z[k] + conj(Z[m − k])`, `d = Z[k] − conj(Z[m − k])` and `w = exp(−πik/m)`, the even points' spectrum is
//! `s / 2` and the odd points' is `d / 2i`. So `2 X[k] = s − iwd` and `2 X[m − k] = conj(s + iwd)`. The way back has the same
//! form, with `i conj(w)` in place of `−iw`. A thread takes `k` and `m − k` together, for `k` up to `m / 2`.

use super::super::plan::{Action, Operand, Pairing};
use super::super::tables::root;
use super::exchange::Elements;
use super::ports::Points;
use super::writer::Value;
use super::{Generator, plus, times};

/// Up to this many twiddles are each in the table. Above, they are products of two.
const UNFACTORED_TWIDDLES: usize = 1024;

/// Where `k` and `m − k` are.
struct Pair {
    slots: [String; 2],
    /// Whether `k` is 0, if it can be.
    is_origin: Option<String>,
    /// From the thread's first `k`.
    distance: usize,
}

impl Generator<'_> {
    /// The number of the line at `in_tile`, and what must be below `end_line` for that to be there.
    ///
    /// A tile's first half has lines `l`, and its second half their partners. The lines 0 and `lines / 2` are their own
    /// partners, and share a place.
    pub(super) fn paired_line(
        &mut self,
        Pairing { lines }: Pairing,
        in_tile: &str,
    ) -> (String, String) {
        let (half, pairs) = (self.tile.lines / 2, lines / 2);
        let pair = self.out.bind(
            "pair",
            format_args!("first_line / 2u + {in_tile} % {half}u"),
        );
        let low = self.out.bind("at", format_args!("{pair} % {pairs}u"));
        let high = format!("select({lines}u - {low}, {pairs}u, {low} == 0u)");
        let line =
            format!("{pair} / {pairs}u * {lines}u + select({low}, {high}, {in_tile} >= {half}u)");
        (self.out.bind("line", line), format!("2u * {pair}"))
    }

    pub(super) fn pairs(&mut self, Pairing { lines }: Pairing, run: usize) {
        let (stage, len) = (self.tile.method.radices.len() - 1, self.pass.len);
        let (radix, all) = (self.tile.method.radices[stage], lines * len);
        self.each_item(run, len / radix, radix, |this, points, in_tile| {
            let (line, mut partner) = match lines {
                1 => ("0u".to_owned(), in_tile.to_owned()),
                _ => (
                    this.out
                        .bind("at", format_args!("{} % {lines}u", points.line)),
                    String::new(),
                ),
            };
            if lines > 1 {
                let (count, is_own) = (this.tile.lines, format!("{line} % {}u == 0u", lines / 2));
                partner = format!(
                    "select(({in_tile} + {}u) % {count}u, {in_tile}, {is_own})",
                    count / 2
                );
            }
            let k = this.out.bind(
                "k",
                format_args!("{line} + {}", times(&points.first, lines)),
            );
            let mirrored = format!(
                "{}u - {} + u32({line} == 0u)",
                points.step - 1,
                points.first
            );
            let (mirrored, stride) = (this.out.bind("first", mirrored), this.layout.strides[stage]);
            let own = this.first_slot(stage, in_tile, &points.first);
            let theirs = this.first_slot(stage, &partner, &mirrored);
            let behind = this.out.bind(
                "slot",
                format_args!("{theirs} + u32({k} == 0u) * {stride}u"),
            );

            let (reach, twiddle) = (all / radix, this.pair_twiddle(&k, all / radix, all));
            let starts = this.spectrum_starts(points, &k, all);
            for index in 0..=radix / 2 {
                let left = all / 2 - index * reach;
                let is_guarded = left + 1 < reach;
                this.out.open(if is_guarded {
                    format!("if {k} <= {left}u")
                } else {
                    String::new()
                });
                let partner = match index {
                    0 => format!(
                        "select({}, {own}, {k} == 0u)",
                        plus(&theirs, (radix - 1) * stride)
                    ),
                    _ => format!("{behind} + {}u - {stride}u", (radix - index) * stride),
                };
                let pair = Pair {
                    slots: [plus(&own, index * stride), this.out.bind("slot", partner)],
                    is_origin: (index == 0).then(|| format!("{k} == 0u")),
                    distance: index * reach,
                };
                let twiddle = this
                    .out
                    .rotate(twiddle, root(index as u64, 2 * radix as u64));
                this.pair(&pair, &starts, twiddle);
                this.out.close();
            }
        });
    }

    /// `exp(−πik / all)`, for `k` below `count`.
    fn pair_twiddle(&mut self, k: &str, count: usize, all: usize) -> Value {
        let low = match count {
            ..=UNFACTORED_TWIDDLES => count,
            _ => count.isqrt().next_power_of_two(),
        };
        let table = self.table("pairs", 0, || {
            let ks = (0..low).chain((0..count).step_by(low));
            ks.map(|k| root(k as u64, 2 * all as u64)).collect()
        });
        let mut twiddle = self.out.load(format_args!(
            "table[{}]",
            plus(&format!("{k} % {low}u"), table)
        ));
        if low < count {
            let high = self.out.load(format_args!(
                "table[{}]",
                plus(&format!("{k} / {low}u"), table + low)
            ));
            twiddle = self.out.multiply(twiddle, high);
            // Each pair has a scope of its own.
            let product = self.out.print(twiddle);
            twiddle = self.out.load(product);
        }
        twiddle
    }

    /// The real signal's spectrum, or the one that it is multiplied by.
    fn half_spectrum(&self) -> &Operand {
        match &self.pass.action {
            Action::Forward => &self.pass.target.operand,
            Action::Inverse => &self.pass.source.operand,
            Action::Convolve(spectrum) => spectrum,
        }
    }

    /// The addresses of the thread's first `k` and of `all − k`.
    fn spectrum_starts(&mut self, points: &Points, k: &str, all: usize) -> [String; 2] {
        let own = self.index(&self.half_spectrum().address.clone(), points, None);
        let partner = self
            .out
            .bind("at", format_args!("{own} + {all}u - 2u * {k}"));
        [own, partner]
    }

    fn pair(&mut self, pair: &Pair, [own, partner]: &[String; 2], twiddle: Value) {
        let (pass, name) = (self.pass, self.half_spectrum().place.name());
        let elements = [
            format!("{name}[{}]", plus(own, pair.distance)),
            format!("{name}[{partner} - {}u]", pair.distance),
        ];
        let in_tile = pair
            .slots
            .clone()
            .map(|first| self.element(&Elements::Strided { first, stride: 0 }, 0));
        let mut values = match pass.action {
            Action::Inverse => elements.clone().map(|it| {
                let value = self.out.load(it);
                self.incoming(value)
            }),
            _ => {
                let packed = in_tile.clone().map(|it| self.out.load(it));
                self.combine(packed, twiddle.times_i().times(-1.0))
                    .map(|it| it.times(0.5))
            }
        };
        for (value, element) in values.iter_mut().zip(&elements) {
            match pass.action {
                Action::Forward => {
                    let written = self.outgoing(*value);
                    let written = self.out.print(written);
                    self.out.line(format_args!("{element} = {written};"));
                }
                Action::Convolve(_) => {
                    let factor = self.out.load(element);
                    *value = self.out.multiply(*value, factor);
                }
                Action::Inverse => {}
            }
        }
        if pass.action == Action::Forward {
            return;
        }
        // A real signal's spectrum has no imaginary part at either end.
        for (value, is_origin) in values.iter_mut().zip(pair.is_origin.iter().cycle()) {
            let im = self.out.print_scalar(value.im);
            let name = self
                .out
                .bind("y", format_args!("select({im}, Real(), {is_origin})"));
            value.im = self.out.scalar(name);
        }
        for (value, element) in self
            .combine(values, twiddle.conj().times_i())
            .into_iter()
            .zip(in_tile)
        {
            // The stages that follow transform forwards, between two conjugations.
            let value = self.out.print(value.conj());
            self.out.line(format_args!("{element} = {value};"));
        }
    }

    /// `s + factor × d` and `conj(s − factor × d)`.
    fn combine(&mut self, [own, partner]: [Value; 2], factor: Value) -> [Value; 2] {
        let (sum, difference) = (
            self.out.add(own, partner.conj()),
            self.out.subtract(own, partner.conj()),
        );
        let turned = self.out.multiply(difference, factor);
        [
            self.out.add(sum, turned),
            self.out.subtract(sum, turned).conj(),
        ]
    }
}
