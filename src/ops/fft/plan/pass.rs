//! A pass: many short transforms, and where their points are. One launch does one pass.
//!
//! The lines of a pass form a box, and every index that it needs is linear in a line's coordinates and in
//! the point's number. So rows, columns, the steps of a long transform and plain copies are all passes.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use super::method::Algorithm;
use super::tile::Tile;

/// Memory that a pass can use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(in crate::ops::fft) enum FftPlace {
    Input,
    Output,
    Spectrum,
    Scratch(Scratch),
    /// Bluestein's chirp for this length.
    Chirp(usize),
    /// The spectrum that Bluestein's method convolves with.
    ChirpSpectrum {
        len: usize,
        padded: usize,
    },
}

/// What a piece of scratch memory holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(in crate::ops::fft) enum Scratch {
    /// Lines between the passes of a long transform.
    Between,
    /// The spectrum of a real array, transformed back along all axes but the last.
    HalfSpectrum,
    /// Lines that are spread over more than one binding, packed together.
    PackedLines,
    /// Likewise, their part of the spectrum.
    PackedSpectrum,
}

/// `offset + point × its number + Σ dims × the line's coordinates`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(in crate::ops::fft) struct Form {
    pub offset: usize,
    pub point: usize,
    pub dims: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::ops::fft) struct Operand {
    pub place: FftPlace,
    /// In elements.
    pub address: Form,
}

/// Where a pass reads or writes, and what happens to each value on the way.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::ops::fft) struct Port {
    pub operand: Operand,
    pub is_real: bool,
    pub is_conjugate: bool,
    /// Whether each line has a point after its last: a [`Pairing`]'s spectrum.
    pub has_nyquist: bool,
    /// Whether the call's direction and scale apply here.
    pub is_outermost: bool,
    pub edge: Option<Edge>,
}

/// For a line that is shorter in memory than in the transform.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::ops::fft) struct Edge {
    /// The place along the whole line. Within one pass, the coordinates add less than `point`.
    pub position: Form,
    /// What one position adds to the address.
    pub stride: usize,
    /// Positions from here on read as zero, and are not written.
    pub limit: usize,
    /// Whether positions over `limit / 2` are the conjugates of those below.
    pub is_mirrored: bool,
    /// The length of a chirp that each value is multiplied by.
    pub chirp: Option<usize>,
}

/// The factors between the passes of a long transform: `exp(−2πi × line × point / (lines × len))`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::ops::fft) struct Twist {
    pub line: Form,
    pub lines: usize,
}

/// The signal is real, and is taken two points at a time. The pass that has this also turns the spectrum of those pairs
/// into the signal's, or back, which needs its points `k` and `−k` in one tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::ops::fft) struct Pairing {
    /// The lines over which one spectrum is spread: 1, or an even number. They are the fastest dimension.
    pub lines: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::ops::fft) enum Action {
    /// The twist comes first.
    Forward,
    /// The twist is undone last.
    Inverse,
    /// `Forward`, a product with this spectrum, and `Inverse`.
    Convolve(Operand),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::ops::fft) struct Pass {
    pub len: usize,
    /// The box of lines, fastest dimension first.
    pub counts: Vec<usize>,
    pub source: Port,
    pub target: Port,
    pub twist: Option<Twist>,
    pub pairing: Option<Pairing>,
    pub action: Action,
}

/// A pass, with the way that workgroups share it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::ops::fft) struct FftStep {
    pub pass: Pass,
    pub tile: Tile,
}

impl FftPlace {
    /// The name of its binding.
    pub fn name(self) -> Cow<'static, str> {
        Cow::Borrowed(match self {
            Self::Input => "input",
            Self::Output => "output",
            Self::Spectrum => "spectrum",
            Self::Scratch(Scratch::Between) => "between",
            Self::Scratch(Scratch::HalfSpectrum) => "half_spectrum",
            Self::Scratch(Scratch::PackedLines) => "packed_lines",
            Self::Scratch(Scratch::PackedSpectrum) => "packed_spectrum",
            Self::Chirp(len) => return format!("chirp_{len}").into(),
            Self::ChirpSpectrum { len, .. } => return format!("chirp_spectrum_{len}").into(),
        })
    }
}

impl Form {
    /// The largest value over `len` points of a box.
    fn last(&self, len: usize, counts: &[usize]) -> usize {
        let dims = self.dims.iter().zip(counts);
        self.offset
            + self.point * (len - 1)
            + dims.map(|(step, count)| step * (count - 1)).sum::<usize>()
    }

    /// The same index, with the point's number cut into digits of these weights. The digits become
    /// dimensions after the first, which runs across neighbouring lines.
    pub fn with_digits(&self, point: usize, digits: &[usize]) -> Self {
        let mut dims = self.dims.clone();
        dims.splice(1..1, digits.iter().map(|weight| weight * self.point));
        Self {
            offset: self.offset,
            point: point * self.point,
            dims,
        }
    }
}

impl Operand {
    pub fn with_digits(&self, point: usize, digits: &[usize]) -> Self {
        Self {
            place: self.place,
            address: self.address.with_digits(point, digits),
        }
    }
}

impl Port {
    pub fn plain(place: FftPlace, address: Form) -> Self {
        Self {
            operand: Operand { place, address },
            is_real: false,
            is_conjugate: false,
            has_nyquist: false,
            is_outermost: false,
            edge: None,
        }
    }

    /// For whole lines: ends them at `limit`, or sooner if they already end.
    pub fn cut_at(&mut self, limit: usize) -> &mut Edge {
        let address = &self.operand.address;
        self.edge.get_or_insert_with(|| Edge {
            position: Form {
                offset: 0,
                point: 1,
                dims: vec![0; address.dims.len()],
            },
            stride: address.point,
            limit,
            is_mirrored: false,
            chirp: None,
        })
    }

    pub fn forms_mut(&mut self) -> impl Iterator<Item = &mut Form> {
        let position = self.edge.as_mut().map(|edge| &mut edge.position);
        std::iter::once(&mut self.operand.address).chain(position)
    }

    pub fn with_digits(&self, point: usize, digits: &[usize]) -> Self {
        let mut port = self.clone();
        (port.forms_mut()).for_each(|form| *form = form.with_digits(point, digits));
        port
    }
}

impl Edge {
    /// The positions inside the limit. If there is none, the last stands in, since a binding cannot be empty.
    fn positions(&self, len: usize, counts: &[usize]) -> (usize, usize) {
        let inside = |position: usize| position.min(self.limit - 1);
        (
            inside(self.position.offset),
            inside(self.position.last(len, counts)),
        )
    }
}

impl Pass {
    pub fn lines(&self) -> usize {
        self.counts.iter().product()
    }

    pub fn is_in_place(&self) -> bool {
        self.source.operand.place == self.target.operand.place
    }

    pub fn spectrum(&self) -> Option<&Operand> {
        match &self.action {
            Action::Convolve(spectrum) => Some(spectrum),
            Action::Forward | Action::Inverse => None,
        }
    }

    pub fn forms_mut(&mut self) -> impl Iterator<Item = &mut Form> {
        let spectrum = match &mut self.action {
            Action::Convolve(spectrum) => Some(&mut spectrum.address),
            Action::Forward | Action::Inverse => None,
        };
        (self.source.forms_mut().chain(self.target.forms_mut()))
            .chain(self.twist.as_mut().map(|twist| &mut twist.line))
            .chain(spectrum)
    }

    /// The elements of its place that `operand` touches.
    pub fn span(&self, operand: &Operand) -> Range<usize> {
        operand.address.offset..operand.address.last(self.len, &self.counts) + 1
    }

    pub fn port_span(&self, port: &Port) -> Range<usize> {
        let span = self.span(&port.operand);
        let Some(edge) = &port.edge else {
            return span.start..span.end + usize::from(port.has_nyquist);
        };
        let (mut first, mut last) = edge.positions(self.len, &self.counts);
        if edge.is_mirrored && last > edge.limit / 2 {
            (first, last) = (
                first.min(edge.limit - last),
                (edge.limit - first).min(edge.limit / 2),
            );
        }
        let start = span.start - edge.position.offset * edge.stride;
        let end = span.end - edge.position.last(self.len, &self.counts) * edge.stride;
        start + first * edge.stride..end + last * edge.stride
    }

    pub fn spectrum_span(&self, spectrum: &Operand) -> Range<usize> {
        let span = self.span(spectrum);
        span.start..span.end + usize::from(self.pairing.is_some())
    }

    /// The part of its chirp that `port` touches.
    pub fn chirp_span(&self, port: &Port) -> Option<(FftPlace, Range<usize>)> {
        let edge = port.edge.as_ref()?;
        let (first, last) = edge.positions(self.len, &self.counts);
        Some((FftPlace::Chirp(edge.chirp?), first..last + 1))
    }

    /// Each place that the pass touches, with the elements, and whether they are real.
    pub fn spans(&self) -> impl Iterator<Item = (FftPlace, Range<usize>, bool)> {
        let ports = [&self.source, &self.target];
        let data = ports.map(|port| (port.operand.place, self.port_span(port), port.is_real));
        let chirps = ports.into_iter().filter_map(|port| self.chirp_span(port));
        let spectrum = self
            .spectrum()
            .map(|spectrum| (spectrum.place, self.spectrum_span(spectrum)));
        data.into_iter().chain(
            chirps
                .chain(spectrum)
                .map(|(place, span)| (place, span, false)),
        )
    }

    /// Only the lines whose coordinate along `dim` is in `range`.
    pub fn part(&self, dim: usize, range: Range<usize>) -> Self {
        let mut part = self.clone();
        part.counts[dim] = range.len();
        (part.forms_mut()).for_each(|form| form.offset += range.start * form.dims[dim]);
        part
    }

    /// Parts of at most `most` lines, and at least one, cut along the slowest dimensions.
    pub fn parts(&self, most: usize) -> Vec<Self> {
        let lines = self.lines();
        let slowest = self.counts.iter().rposition(|&count| count > 1);
        let Some(dim) = slowest.filter(|_| lines > most) else {
            return vec![self.clone()];
        };
        pieces(self.counts[dim], most / (lines / self.counts[dim]))
            .flat_map(|range| self.part(dim, range).parts(most))
            .collect()
    }

    /// The same pass with as few dimensions as can describe it, and at least one.
    pub fn simplified(mut self) -> Self {
        for dim in (0..self.counts.len()).rev() {
            if self.counts[dim] == 1 && self.counts.len() > 1 {
                self.remove(dim);
            }
        }
        for dim in (1..self.counts.len()).rev() {
            let count = self.counts[dim - 1];
            if (self.forms_mut()).all(|form| form.dims[dim] == form.dims[dim - 1] * count) {
                self.counts[dim - 1] *= self.counts[dim];
                self.remove(dim);
            }
        }
        self
    }

    fn remove(&mut self, dim: usize) {
        self.counts.remove(dim);
        for form in self.forms_mut() {
            form.dims.remove(dim);
        }
    }
}

/// `0..count` in pieces of at most `most`, and at least one.
pub(super) fn pieces(count: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    // Multiples of this start at addresses that every backend can bind.
    const ALIGNED: usize = 64;
    let size = match most {
        _ if most >= count => count,
        ALIGNED.. => most - most % ALIGNED,
        _ => most.max(1),
    };
    (0..count)
        .step_by(size)
        .map(move |start| start..count.min(start + size))
}

impl FftStep {
    pub fn uses_workgroup_memory(&self) -> bool {
        let method = &self.tile.method;
        method.radices.len() > 1
            || method.algorithm == Algorithm::Rader
            || self.pass.pairing.is_some()
    }

    /// Whether a tile has all of its lines or none, however many the slowest dimension has.
    pub fn has_whole_tiles(&self) -> bool {
        let faster = self.pass.counts.iter().rev().skip(1);
        faster.product::<usize>().is_multiple_of(self.tile.lines)
    }
}

impl fmt::Display for FftStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { pass, tile } = self;
        let action = match (&pass.action, pass.len) {
            (Action::Convolve(_), 1) => return f.write_str("multiply"),
            (_, 1) => return f.write_str("copy"),
            (Action::Forward, _) => "transform",
            (Action::Inverse, _) => "transform back",
            (Action::Convolve(_), _) => "convolve",
        };
        write!(
            f,
            "{action} {} {} ({}), {} lines to {} threads{}",
            pass.len,
            if pass.pairing.is_some() {
                "pairs of real points"
            } else {
                "points"
            },
            tile.method,
            tile.lines,
            tile.threads,
            if tile.in_parts { ", in parts" } else { "" }
        )
    }
}
