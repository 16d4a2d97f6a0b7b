//! Cuts a length into the passes that take least time, by a model of the device.

use rustc_hash::FxHashMap;

use super::super::numbers::divisors;
use super::machine::Machine;
use super::method::{Algorithm, Method, padded_lengths};
use super::pass::Pass;
use super::tile;

/// The instructions that a GPU runs for each point in the time of one trip to its memory.
const INSTRUCTIONS_PER_TRIP: f64 = 125.0;

/// The lines along one axis.
#[derive(Clone, Copy, Debug)]
pub(super) struct Demand {
    pub len: usize,
    pub lines: usize,
    /// How many lie side by side. Rows have 1.
    pub neighbours: usize,
    pub is_convolution: bool,
    /// Whether the last pass has a [`Pairing`](super::Pairing).
    pub is_paired: bool,
}

impl Demand {
    pub fn of(whole: &Pass) -> Self {
        Self {
            len: whole.len,
            lines: whole.lines(),
            neighbours: whole.counts[0],
            is_convolution: whole.spectrum().is_some(),
            is_paired: whole.pairing.is_some(),
        }
    }
}

/// The length and the method of each pass.
pub(super) type Factors = Vec<(usize, Method)>;

pub(super) enum Split {
    Passes(Factors),
    /// Bluestein's method around a convolution of `padded` points, which takes these passes.
    Chirp {
        padded: usize,
        factors: Factors,
    },
}

#[derive(Clone)]
struct Choice {
    /// In trips of the whole data.
    time: f64,
    factors: Factors,
}

struct Search<'a> {
    machine: &'a Machine,
    demand: Demand,
    divisors: Vec<usize>,
    methods: FxHashMap<(usize, bool), Option<Method>>,
    /// The best way to finish, by the length that is left.
    endings: FxHashMap<usize, Option<Choice>>,
}

/// `None` only on a device with next to no workgroup memory, or for a length that cannot be paired.
pub(super) fn split(machine: &Machine, demand: Demand) -> Option<Split> {
    if let Some(choice) = Search::run(machine, demand) {
        return Some(Split::Passes(choice.factors));
    }
    if demand.is_paired {
        return None;
    }
    let choices = padded_lengths(demand.len).filter_map(|padded| {
        let convolution = Demand {
            len: padded,
            is_convolution: true,
            ..demand
        };
        Some((padded, Search::run(machine, convolution)?))
    });
    let time = |(padded, choice): &(usize, Choice)| *padded as f64 * choice.time;
    let (padded, choice) = choices.min_by(|a, b| time(a).total_cmp(&time(b)))?;
    Some(Split::Chirp {
        padded,
        factors: choice.factors,
    })
}

impl<'a> Search<'a> {
    fn run(machine: &'a Machine, demand: Demand) -> Option<Choice> {
        let mut divisors = divisors(demand.len);
        divisors.retain(|&len| len <= machine.tile_points().max(1) && (len > 1 || demand.len == 1));
        let mut search = Self {
            machine,
            demand,
            divisors,
            methods: FxHashMap::default(),
            endings: FxHashMap::default(),
        };
        search.finish(demand.len)
    }

    /// The best passes for the last `left` of the length.
    fn finish(&mut self, left: usize) -> Option<Choice> {
        if let Some(known) = self.endings.get(&left) {
            return known.clone();
        }
        let mut best: Option<Choice> = None;
        for index in 0..self.divisors.len() {
            let len = self.divisors[index];
            if left.is_multiple_of(len)
                && let Some(choice) = self.start_with(len, left)
                && best.as_ref().is_none_or(|best| choice.time < best.time)
            {
                best = Some(choice);
            }
        }
        self.endings.insert(left, best.clone());
        best
    }

    fn start_with(&mut self, len: usize, left: usize) -> Option<Choice> {
        let (machine, demand) = (self.machine, self.demand);
        let (is_first, is_last) = (left == demand.len, len == left);
        let allows_rader = is_first && !(is_last && demand.is_convolution);
        let method = (self.methods.entry((len, allows_rader)))
            .or_insert_with(|| Method::best(machine, len, allows_rader))
            .clone()?;
        if demand.is_paired && is_last {
            let has_partner =
                (demand.len / left).is_multiple_of(2) && 2 * len <= machine.workgroup_points;
            let is_alone = is_first && len <= machine.workgroup_points;
            if method.algorithm != Algorithm::Direct || !(is_alone || has_partner) {
                return None;
            }
        }
        // The first pass reads across what is left, and the others work across what is done.
        let across = if is_first {
            left / len
        } else {
            demand.len / left
        };
        let time = match (demand.is_convolution, is_last) {
            (false, _) => self.time(len, &method, across, 1.0),
            (true, false) => 2.0 * self.time(len, &method, across, 1.0),
            (true, true) => self.time(len, &method, across, 2.0),
        };
        let mut choice = Choice {
            time,
            factors: vec![(len, method)],
        };
        if !is_last {
            let rest = self.finish(left / len)?;
            choice.time += rest.time;
            choice.factors.extend(rest.factors);
        }
        Some(choice)
    }

    fn time(&self, len: usize, method: &Method, across: usize, transforms: f64) -> f64 {
        let (machine, demand) = (self.machine, self.demand);
        let points = demand.len as f64 * demand.lines as f64;
        let lines = demand.lines.saturating_mul(demand.len / len);
        let neighbours = across.saturating_mul(demand.neighbours);
        let columns = tile::columns(machine, method, lines).min(neighbours);
        let mut memory: f64 = match columns * machine.precision.complex_bytes() {
            _ if columns == neighbours => 1.0,
            128.. => 1.0,
            64.. => 1.05,
            32.. => 1.25,
            16.. => 2.2,
            _ => 4.0,
        };
        if columns * method.room() > machine.points(machine.modest_tile_bytes) {
            memory += 0.1;
        }
        let arithmetic = transforms * method.instructions() / len as f64 / INSTRUCTIONS_PER_TRIP;
        // Of equal splits, the best is the most even, with the shorter length where the work is doubled.
        let unevenness = 1e-6 * len as f64 * transforms.powi(2);
        // The two overlap, but not wholly.
        let busy = memory.max(arithmetic) + 0.15 * memory.min(arithmetic) + unevenness;
        // With few lines, the time is that of one tile on one compute unit.
        let units = machine.compute_units as f64;
        let one_tile = (0.3 + arithmetic) * (columns * len) as f64 * units / points;
        busy.max(one_tile) + machine.launch_points as f64 * units / points
    }
}
