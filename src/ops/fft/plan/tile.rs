//! The lines that one workgroup takes, and the threads that share them.

use super::machine::Machine;
use super::method::{Algorithm, Method};
use super::pass::{Form, Pass};

/// Threads are scheduled in groups of about this many.
const WARP: usize = 32;
/// The least that memory delivers.
const SECTOR_BYTES: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::ops::fft) struct Tile {
    pub method: Method,
    pub lines: usize,
    pub threads: usize,
    /// How many lines neighbouring threads run across before they move on to the next point, so that
    /// they touch neighbouring addresses: 1 for rows, `lines` for columns. Each divides `lines`.
    pub source_run: usize,
    pub target_run: usize,
    /// Whether the points stay in registers between stages, and pass through workgroup memory in two parts: real,
    /// and then imaginary. That takes half of the memory, and three barriers for one.
    pub in_parts: bool,
    /// The registers that a thread is expected to need.
    pub registers: usize,
}

/// The columns of `method` that go in a tile, out of `total`.
pub(super) fn columns(machine: &Machine, method: &Method, total: usize) -> usize {
    let fitting = |points: usize| (points.min(machine.workgroup_points) / method.room()).max(1);
    let sector = machine.points(SECTOR_BYTES);
    let wanted = (machine.points(machine.run_bytes))
        .min(fitting(machine.points(machine.modest_tile_bytes)))
        .min(total / machine.compute_units)
        .max(sector)
        .min(fitting(usize::MAX));
    1 << wanted.ilog2()
}

impl Tile {
    pub fn new(machine: &Machine, pass: &Pass, method: Method) -> Self {
        let method = with_equal_ends(machine, pass, with_long_runs(machine, pass, method));
        let runs = [&pass.source, &pass.target].map(|port| run(pass, &port.operand.address));
        let widest = runs[0].max(runs[1]);
        let butterflies = method.points() / method.largest_radix();
        let fitting = match (method.algorithm, method.radices.len()) {
            (Algorithm::Direct | Algorithm::Bluestein, 1) if pass.pairing.is_none() => usize::MAX,
            _ => (machine.workgroup_points / method.room()).max(1),
        };

        let busy = (machine.least_threads / butterflies).max(1);
        let mut lines = match widest {
            1 => busy.min(fitting),
            _ => {
                let columns = columns(machine, &method, pass.lines());
                columns.max(1 << busy.min(fitting).ilog2())
            }
        };
        // Only half of such a tile's lines are neighbours.
        if pass.pairing.is_some_and(|it| it.lines > 1)
            && (lines == 1
                || 2 * lines
                    <= fitting.min(machine.points(machine.modest_tile_bytes) / method.room()))
        {
            lines *= 2;
        }
        // A few neighbouring lines, as in an array of pairs, stay together.
        let narrow = runs
            .into_iter()
            .filter(|&run| run < lines)
            .max()
            .unwrap_or(1);
        lines -= lines % narrow;
        let [source_run, target_run] = runs.map(|run| match run {
            _ if run >= lines => lines,
            _ if run == narrow => narrow,
            _ => 1,
        });

        let has_stages_alone = method.algorithm != Algorithm::Rader && pass.pairing.is_none();
        let in_parts = method.radices.len() > 1
            && (lines * method.room() > machine.workgroup_points
                || machine.prefers_parts && has_stages_alone);
        let words = machine.precision.complex_bytes() / 4;
        // A convolution holds twiddles and a spectrum beside its points.
        let convolves = pass.spectrum().is_some() || method.algorithm != Algorithm::Direct;
        let other_registers = if convolves { 20 * words } else { 24 };
        let registers = (method.largest_radix() * words * 5 / 4 + other_registers).min(255);
        let most = (machine.workgroup_registers / registers).min(machine.workgroup_threads);
        let threads = threads(&method, lines, most);
        Self {
            threads,
            in_parts,
            method,
            lines,
            source_run,
            target_run,
            registers,
        }
    }

    /// How many butterflies a thread takes in a stage of `radix`, at most.
    pub fn rounds(&self, radix: usize) -> usize {
        (self.lines * self.method.points() / radix).div_ceil(self.threads)
    }
}

/// How many consecutive lines lie closer together than the points of one.
fn run(pass: &Pass, address: &Form) -> usize {
    let dims = address.dims.iter().zip(&pass.counts);
    dims.take_while(|&(&step, _)| step < address.point || pass.len == 1)
        .map(|(_, count)| count)
        .product()
}

/// A short row goes through several stages, so that several threads read it side by side. A stage of radix 1 only
/// passes points between device memory and the tile.
fn with_long_runs(machine: &Machine, pass: &Pass, mut method: Method) -> Method {
    let has_rows = [&pass.source, &pass.target].map(|port| port.operand.address.point == 1);
    let ([radix], true) = (&method.radices[..], has_rows.contains(&true)) else {
        return method;
    };
    let (radix, sector) = (*radix, machine.points(SECTOR_BYTES));
    let small = (2..=radix.isqrt()).rfind(|&small| radix.is_multiple_of(small));
    // Threads that each write a row of their own fill no sector, and that costs more than the tile does.
    let is_staged = machine.stages_short_rows
        && radix >= sector
        && method.algorithm == Algorithm::Direct
        && pass.pairing.is_none();
    match small {
        Some(small) if radix > 2 * sector => method.radices = vec![radix / small, small],
        // A convolution ends in its first stage.
        _ if is_staged && pass.spectrum().is_some() => method.radices = vec![1, radix],
        _ if is_staged => method.radices = vec![radix, 1],
        _ => {}
    }
    method
}

/// Where the first and the last radix are equal, a thread writes the very points that it read, so a pass in place
/// needs no `storageBarrier`.
fn with_equal_ends(machine: &Machine, pass: &Pass, mut method: Method) -> Method {
    let is_free = machine.has_cheap_storage_barrier || !pass.is_in_place();
    // A convolution ends in its first stage anyway, and a strict plan is the same on every device.
    let is_fixed =
        method.algorithm != Algorithm::Direct || pass.spectrum().is_some() || machine.is_strict;
    let radices = &mut method.radices;
    if !is_free
        && !is_fixed
        && radices.first() != radices.last()
        && let Some(at) = radices.windows(2).position(|pair| pair[0] == pair[1])
    {
        let radix = radices[at];
        radices.drain(at..at + 2);
        radices.insert(0, radix);
        radices.push(radix);
    }
    method
}

/// The number of threads, up to `most`, that stands idle least over all stages.
fn threads(method: &Method, lines: usize, most: usize) -> usize {
    let butterflies = |radix: usize| lines * method.points() / radix;
    let most = if most < WARP {
        most.max(1)
    } else {
        most - most % WARP
    };
    let least = butterflies(method.largest_radix()).min(most / 2);
    let slots = |threads: usize| -> usize {
        let rounds = |&radix: &usize| butterflies(radix).div_ceil(threads) * radix;
        threads * method.radices.iter().map(rounds).sum::<usize>()
    };
    let candidates = (least.next_multiple_of(WARP)..=most).step_by(WARP);
    // Of equals, the nearest to one thread for each of the largest butterflies.
    let distance = |threads: usize| threads.abs_diff(butterflies(method.largest_radix()));
    (candidates.filter(|&threads| threads > 0))
        .min_by_key(|&threads| (slots(threads), distance(threads)))
        .unwrap_or(most)
}
