//! An RK4IP step with the transforms fused into the arithmetic around them.
//!
//! At the usual sizes a step is bound by launches, and whole transforms of a few modes leave most of a
//! GPU idle. So a transform is split into eight rows by N/8 columns. Every kernel finishes one
//! transform, does the work in that domain, and starts the next: four launches for a nonlinear term,
//! or two without the Raman effect, and each of them many workgroups wide.

use std::f64::consts::TAU;

use super::coupling::Coupling;
use super::kernels::{Float, Kernels, source};
use super::rk4ip::{Rk4ipStep, STAGES, State, Tables};
use crate::{Buffer, Complex, DeviceKind, ErrorKind, Kernel, Result};

const POINTS: std::ops::RangeInclusive<usize> = 128..=32_768;
const MAX_PASSES: usize = 5;
/// For a workgroup to take, the faster first. Fewer would not fill a 32-byte sector of memory in f32.
const COLUMNS: [usize; 2] = [8, 4];
/// With more, the weights cannot fit in workgroup memory.
const MAX_TERMS: usize = 128;

/// The spectrum in its natural order, which the step itself does not keep.
pub(super) struct Ordered<T> {
    begin: Kernel,
    unshuffle: Kernel,
    threads: [usize; 2],
    frequencies: Buffer<u32>,
    roots: Buffer<Complex<T>>,
    spectrum: Buffer<Complex<T>>,
}

impl<T: Float> Ordered<T> {
    /// Takes up `spectrum`, ahead of a step.
    pub fn begin(
        &mut self,
        spectrum: &Buffer<Complex<T>>,
        state: &mut State<T>,
        work: &mut Buffer<Complex<T>>,
    ) -> Result<()> {
        self.spectrum.copy_from(spectrum)?;
        (state.call(&self.begin, 0))
            .bind_mut("ordered", &mut self.spectrum)
            .bind("frequencies", &self.frequencies)
            .bind("roots", &self.roots)
            .bind_mut("work", work)
            .workgroups([8, self.threads[1]])
            .launch()
    }

    pub fn update(&mut self, shuffled: &mut Buffer<Complex<T>>) -> Result<&Buffer<Complex<T>>> {
        (self.unshuffle.call())
            .bind_mut("spectrum", shuffled)
            .bind("frequencies", &self.frequencies)
            .bind_mut("ordered", &mut self.spectrum)
            .threads(self.threads)
            .launch()?;
        Ok(&self.spectrum)
    }
}

/// None if the problem is not of this kind, or its kernels do not fit the device.
pub(super) fn record_step<T: Float>(
    kernels: &Kernels<T>,
    coupling: &Coupling,
    spectrum: &Buffer<Complex<T>>,
) -> Result<Option<Rk4ipStep<T>>> {
    let points = kernels.model.points();
    // The CPU backend's own transforms are far faster than any kernel that it interprets.
    let applies = (kernels.gpu.info().kind != DeviceKind::Cpu || kernels.gpu.has_portable_ops())
        && points.is_power_of_two()
        && POINTS.contains(&points)
        && (1..=MAX_TERMS).contains(&coupling.terms.len())
        && !coupling.rows.is_empty();
    match applies {
        true => if_it_fits(record(kernels, coupling, spectrum)),
        false => Ok(None),
    }
}

/// For a step that is this `part` of the model's.
pub(super) fn tables<T: Float>(kernels: &Kernels<T>, part: f64) -> Result<Tables<T>> {
    let (model, points) = (kernels.model, kernels.model.points());
    let frequencies = Split::new(points).frequencies();
    let propagators = Vec::from_iter(model.propagators(part / 2.0));
    let steepening = Vec::from_iter(model.steepening());
    let factors =
        shuffled(&steepening, &frequencies).flat_map(|it| [0.0, it * part / points as f64]);
    Ok(Tables {
        propagators: kernels.upload_propagators(shuffled(&propagators, &frequencies))?,
        factors: kernels.upload_real(2 * points, factors)?,
    })
}

/// Each row of `table`, in the order of `frequencies`.
fn shuffled<E: Copy>(table: &[E], frequencies: &[u32]) -> impl Iterator<Item = E> {
    let rows = table.chunks(frequencies.len());
    rows.flat_map(move |row| frequencies.iter().map(move |&k| row[k as usize]))
}

fn if_it_fits<T>(built: Result<T>) -> Result<Option<T>> {
    match built {
        Err(error) if error.kind() == ErrorKind::LimitExceeded => Ok(None),
        Err(error) if error.kind() == ErrorKind::KernelRejected => {
            tracing::warn!(%error, "the driver rejected a fused kernel, so separate ones are tried");
            Ok(None)
        }
        other => other.map(Some),
    }
}

fn record<T: Float>(
    kernels: &Kernels<T>,
    coupling: &Coupling,
    spectrum: &Buffer<Complex<T>>,
) -> Result<Rk4ipStep<T>> {
    let Kernels { gpu, model, .. } = *kernels;
    let (modes, points, rows) = (model.modes(), model.points(), coupling.rows.len());
    let split = Split::new(points);
    let response = model.response()?;
    let [wide, narrow] = COLUMNS;
    let columns = |count| Columns::new(kernels, coupling, response.is_some(), count);
    let columns = if_it_fits(columns(wide))?.map_or_else(|| columns(narrow), Ok)?;
    let source = source!("rows.wgsl", "four.wgsl", "runge_kutta.wgsl");
    let build = |entry| kernels.build(&source, entry, &split.constants());
    let stage = build("stage")?;

    let frequencies = split.frequencies();
    let upload_factors = |table: &[Complex<f64>]| {
        let scaled = shuffled(table, &frequencies).map(|factor| factor / points as f64);
        kernels.upload_complex(&Vec::from_iter(scaled))
    };
    let raman = response
        .map(|response| Ok((build("respond")?, upload_factors(&response)?)))
        .transpose()?;
    let mut work = gpu.alloc::<Complex<T>>(modes * points)?;
    let mut potential = gpu.alloc::<Complex<T>>(if raman.is_some() { rows * points } else { 0 })?;
    let mut state = State::new(kernels, gpu.alloc(modes * points)?, tables(kernels, 1.0)?)?;

    let mut ordered = Ordered {
        begin: build("begin")?,
        unshuffle: build("unshuffle")?,
        threads: kernels.plane_threads(),
        frequencies: gpu.upload(&frequencies)?,
        roots: kernels.upload_complex(&split.roots())?,
        spectrum: gpu.alloc(modes * points)?,
    };
    ordered.begin(spectrum, &mut state, &mut work)?;

    let sequence = gpu.record(|| {
        STAGES.into_iter().try_for_each(|number| {
            columns.launch(0, &mut work, &mut potential)?;
            if let Some((respond, response)) = &raman {
                (respond.call())
                    .bind_mut("work", &mut potential)
                    .bind("roots", &ordered.roots)
                    .bind("factors", response)
                    .workgroups([8, rows])
                    .launch()?;
                columns.launch(1, &mut work, &mut potential)?;
            }
            (state.call(&stage, number))
                .bind_mut("work", &mut work)
                .bind("roots", &ordered.roots)
                .workgroups([8, modes])
                .launch()
        })
    })?;
    Ok(Rk4ipStep {
        state,
        work,
        sequence,
        ordered: Some(ordered),
    })
}

/// The kernels of `columns.wgsl`, and their tables.
struct Columns<T> {
    /// `couple` and `polarise`, or only `kerr`.
    entries: Vec<Kernel>,
    workgroups: usize,
    weights: Buffer<T>,
    pairs: Buffer<[u32; 2]>,
    row_of: Buffer<u32>,
}

impl<T: Float> Columns<T> {
    fn new(
        kernels: &Kernels<T>,
        coupling: &Coupling,
        has_raman: bool,
        columns: usize,
    ) -> Result<Self> {
        let Coupling {
            terms,
            rows,
            row_of,
        } = coupling;
        let modes = kernels.model.modes();
        let most_threads = kernels.gpu.limits().workgroup_threads.clamp(64, 512) as usize;
        // Every item of the field has a thread, and so has every term besides.
        let threads = ((modes + rows.len()) * columns)
            .clamp(64, most_threads)
            .max(modes * columns + terms.len());
        let build = |&(entry, held): &(&str, usize)| {
            let constants = [
                ("COLUMNS", columns),
                ("THREADS", threads.next_multiple_of(32)),
                ("ROWS", rows.len()),
                ("TERMS", terms.len()),
                (
                    "REAL_TERMS",
                    terms.iter().filter(|term| !term.is_imaginary).count(),
                ),
                ("HELD", held),
            ];
            kernels.build(&source!("columns.wgsl", "four.wgsl"), entry, &constants)
        };
        let entries: &[_] = match has_raman {
            true => &[("couple", modes), ("polarise", modes + rows.len())],
            false => &[("kerr", modes + rows.len())],
        };
        let padded_rows = || (0..rows.len().next_multiple_of(2)).map(|row| rows.get(row));
        let weights: Vec<f64> = (0..terms.len())
            .flat_map(|term| padded_rows().map(move |row| row.map_or(0.0, |row| row[term])))
            .collect();
        let pairs: Vec<_> = terms
            .iter()
            .map(|term| term.modes.map(|mode| mode as u32))
            .collect();
        Ok(Self {
            entries: entries.iter().map(build).collect::<Result<_>>()?,
            workgroups: kernels.model.points() / 8 / columns,
            weights: kernels.upload_real(weights.len(), weights)?,
            pairs: kernels.gpu.upload(&pairs)?,
            row_of: kernels.gpu.upload(row_of)?,
        })
    }

    fn launch(
        &self,
        entry: usize,
        work: &mut Buffer<Complex<T>>,
        potential: &mut Buffer<Complex<T>>,
    ) -> Result<()> {
        (self.entries[entry].call())
            .bind_mut("work", work)
            .bind_mut("potential", potential)
            .bind("weights", &self.weights)
            .bind("pairs", &self.pairs)
            .bind("row_of", &self.row_of)
            .workgroups(self.workgroups)
            .launch()
    }
}

/// How `rows.wgsl` transforms a row: some passes of radix 4 with twiddles, and a last one without.
struct Split {
    length: usize,
    passes: usize,
}

impl Split {
    fn new(points: usize) -> Self {
        let length = points / 8;
        Self {
            length,
            passes: (length.ilog2() as usize - 1) / 2,
        }
    }

    fn last_radix(&self) -> usize {
        self.length >> (2 * self.passes)
    }

    fn constants(&self) -> [(&'static str, usize); 3] {
        [
            ("LENGTH", self.length),
            ("PASSES", self.passes),
            ("LAST_RADIX", self.last_radix()),
        ]
    }

    fn roots(&self) -> Vec<Complex<f64>> {
        let root = |k: usize| Complex::cis(TAU * k as f64 / (8 * self.length) as f64);
        let outer = (0..8).flat_map(|row| (0..self.length).map(move |column| row * column));
        let levels = (0..MAX_PASSES)
            .flat_map(|level| (0..self.length / 4).map(move |k| (8 * k) << (2 * level)));
        outer.chain(levels).map(root).collect()
    }

    /// The frequency that each place of a shuffled spectrum holds.
    fn frequencies(&self) -> Vec<u32> {
        let (threads, last_radix) = (self.length / 4, self.last_radix());
        let frequency = |place: usize| {
            let (row, element, thread) =
                (place / self.length, place / threads % 4, place % threads);
            // The last pass leaves a thread with four neighbours, whose digits are in reverse.
            let slot = 4 * thread + element;
            let digits = (0..self.passes).map(|pass| (slot / last_radix) >> (2 * pass) & 3);
            (row + 8 * digits.fold(slot % last_radix, |higher, digit| 4 * higher + digit)) as u32
        };
        (0..8 * self.length).map(frequency).collect()
    }
}
