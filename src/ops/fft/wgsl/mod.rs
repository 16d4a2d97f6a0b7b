//! Writes the kernel for one step of a plan.
//!
//! A workgroup takes a tile of lines through one stage for each radix. The first stage reads device memory
//! and the last one writes it. A convolution turns round in its last stage, in registers, and comes back
//! through the same stages, so its spectrum is never put in order.

mod butterfly;
mod exchange;
mod layout;
mod pairs;
mod parts;
mod pipeline;
mod ports;
mod stages;
mod writer;

use std::collections::BTreeMap;

use num_complex::Complex64;
use rustc_hash::FxHashMap;

use self::layout::Layout;
use self::stages::Visit;
use self::writer::Writer;
use super::plan::{FftJob, FftPlace, FftStep, Machine, Pass, Tile};
use super::problem::Precision;

/// What each launch tells its kernel. `execute::Launch` fills it in.
const LAUNCH: &str = "\
struct Launch {
  // What the result's real and imaginary parts are multiplied by.
  scale: Complex,
  // -1 conjugates the input.
  direction: Real,
  // The lines, or in a pipeline the subarrays.
  count: u32,
  grid_width: u32,
  twist_line: u32,
  source_address: u32,
  source_position: u32,
  source_chirp: u32,
  target_address: u32,
  target_position: u32,
  target_chirp: u32,
}";

/// A kernel, and the constants that it reads.
#[derive(Default)]
pub(super) struct Generated {
    pub source: String,
    /// For the binding `table`, if it is not empty.
    pub table: Vec<Complex64>,
    /// Likewise for `slots`.
    pub slots: Vec<u32>,
    /// The length of `tile`, and the complex points that would take as much memory.
    elements: usize,
    pub workgroup_points: usize,
}

/// Writes one step.
struct Generator<'a> {
    pass: &'a Pass,
    tile: &'a Tile,
    is_strict: bool,
    loops_over_tile: bool,
    /// Whether each line has to be held against `end_line`.
    guards_lines: bool,
    layout: Layout,
    out: &'a mut Writer,
    table: &'a mut Vec<Complex64>,
    slots: &'a mut Vec<u32>,
    /// Where each of this step's parts of `table` and `slots` starts.
    parts: FxHashMap<(&'static str, usize), usize>,
}

pub(super) fn generate(machine: &Machine, job: &FftJob) -> Generated {
    let (mut kernel, mut out) = (Generated::default(), Writer::new(machine.precision));
    out.line("let workgroup = group.y * launch.grid_width + group.x;");
    match &job.pipeline {
        Some(pipeline) => pipeline::write(&mut out, job, pipeline, |out, step| {
            kernel.step(&machine.in_pipeline(), out, step)
        }),
        None => {
            out.line(format_args!(
                "let first_line = {};",
                times("workgroup", job.steps[0].tile.lines)
            ));
            out.line("let end_line = launch.count;");
            kernel.step(machine, &mut out, &job.steps[0]);
        }
    }
    kernel.source = format!(
        "{}\n{}}}\n",
        kernel.header(machine.precision, job).join("\n"),
        out.finish()
    );
    kernel
}

impl Generated {
    /// Transforms a tile from `first_line` on, and no line from `end_line` on.
    fn step(&mut self, machine: &Machine, out: &mut Writer, step: &FftStep) {
        let visits = stages::visits(step);
        let accesses: Vec<(usize, usize)> = visits.iter().filter_map(Visit::access).collect();
        // A guard on each part would cost registers. Elsewhere it keeps a compiler from hoisting too much.
        let guards_lines = !(step.tile.in_parts && step.has_whole_tiles());
        let mut generator = Generator {
            pass: &step.pass,
            tile: &step.tile,
            is_strict: machine.is_strict,
            loops_over_tile: machine.loops_over_tile,
            guards_lines,
            layout: Layout::new(machine, &step.tile, &accesses),
            out,
            table: &mut self.table,
            slots: &mut self.slots,
            parts: FxHashMap::default(),
        };
        if !guards_lines {
            generator.out.open("if first_line < end_line");
        }
        let overwrites_others = stages::overwrites_other_threads(step, &visits);
        let mut held = None;
        for (index, visit) in visits.iter().enumerate() {
            if index == 1 && overwrites_others {
                generator.out.line("storageBarrier();");
            }
            if index > 0 {
                generator.out.line("workgroupBarrier();");
                self.elements = self.elements.max(generator.layout.points);
                let parts = 1 + usize::from(step.tile.in_parts);
                self.workgroup_points = self.elements.div_ceil(parts);
            }
            match step.tile.in_parts {
                true => held = generator.visit_in_parts(visit, held),
                false => generator.visit(visit),
            }
        }
        if !guards_lines {
            generator.out.close();
        }
    }

    /// The lines before the body of `main`.
    fn header(&self, precision: Precision, job: &FftJob) -> Vec<String> {
        let mut lines: Vec<String> = job.steps.iter().map(|step| format!("// {step}")).collect();
        lines.extend((precision == Precision::Double).then(|| "enable wgpu_f64;".to_owned()));
        lines.push(format!(
            "alias Real = {};\nalias Complex = vec2<Real>;\n{LAUNCH}",
            precision.name()
        ));

        let spans = job.steps.iter().flat_map(|step| step.pass.spans());
        let places: BTreeMap<FftPlace, bool> =
            spans.map(|(place, _, is_real)| (place, is_real)).collect();
        let mut variables = vec!["var<uniform> launch: Launch".to_owned()];
        variables.extend(places.into_iter().map(|(place, is_real)| {
            let writer = job
                .steps
                .iter()
                .position(|step| step.pass.target.operand.place == place);
            let declaration = match writer {
                None => "var<storage, read>",
                Some(step) if step + 1 == job.steps.len() => "var<storage, read_write>",
                Some(_) => "@coherent var<storage, read_write>",
            };
            format!(
                "{declaration} {}: array<{}>",
                place.name(),
                if is_real { "Real" } else { "Complex" }
            )
        }));
        let constants = [
            (
                !self.table.is_empty(),
                "var<storage, read> table: array<Complex>",
            ),
            (
                !self.slots.is_empty(),
                "var<storage, read> slots: array<u32>",
            ),
            (
                job.pipeline.is_some(),
                "var<storage, read_write> progress: array<atomic<u32>>",
            ),
        ];
        variables.extend(constants.iter().filter(|it| it.0).map(|it| it.1.to_owned()));
        let numbered = variables.iter().enumerate();
        lines.extend(
            numbered.map(|(number, variable)| format!("@group(0) @binding({number}) {variable};")),
        );

        if self.elements > 0 {
            let in_parts = job.steps.iter().any(|step| step.tile.in_parts);
            lines.push(format!(
                "var<workgroup> tile: array<{}, {}>;",
                if in_parts { "Real" } else { "Complex" },
                self.elements
            ));
        }
        lines.extend(
            job.pipeline
                .iter()
                .map(|_| "var<workgroup> drawn: u32;".to_owned()),
        );
        lines.push(format!(
            "@compute @workgroup_size({})\n\
             fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {{",
            job.steps[0].tile.threads
        ));
        lines
    }
}

impl Generator<'_> {
    /// Where the part of the table with this name and number starts. `make` gives it the first time.
    fn table(
        &mut self,
        name: &'static str,
        number: usize,
        make: impl FnOnce() -> Vec<Complex64>,
    ) -> usize {
        // Each part starts a cache line.
        const ALIGNMENT: usize = 16;
        *self.parts.entry((name, number)).or_insert_with(|| {
            let start = self.table.len().next_multiple_of(ALIGNMENT);
            self.table.resize(start, Complex64::ZERO);
            self.table.extend(make());
            start
        })
    }
}

/// Indices are `u32`, and wrap: only those that are used have to be in range.
fn plus(index: &str, offset: usize) -> String {
    match offset {
        0 => index.to_owned(),
        _ => format!("{index} + {}u", offset as u32),
    }
}

fn times(index: &str, factor: usize) -> String {
    match factor {
        1 => index.to_owned(),
        _ => format!("{index} * {}u", factor as u32),
    }
}

/// The order in which to store a butterfly's results, so that those which share sums go together and
/// their registers are soon free.
fn finishing_order(count: usize) -> impl Iterator<Item = usize> {
    (0..count).map(move |turn| match (count % 2, turn % 2) {
        (0, _) => turn / 2 + turn % 2 * (count / 2),
        (_, 1) => turn.div_ceil(2),
        _ => (count - turn / 2) % count,
    })
}
