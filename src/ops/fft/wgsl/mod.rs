//! Writes the kernel for one step of a plan.
//!
//! A workgroup takes a tile of lines through one stage for each radix. The first stage reads device memory
//! and the last one writes it. A convolution turns round in its last stage, in registers, and comes back
//! through the same stages, so its spectrum is never put in order.

mod butterfly;
mod layout;
mod ports;
mod stages;
mod writer;

use num_complex::Complex64;
use rustc_hash::FxHashMap;

use self::layout::Layout;
use self::stages::Visit;
use self::writer::Writer;
use super::plan::{Machine, Pass, Step, Tile};
use super::problem::Precision;

/// What each launch tells its kernel. `execute::Launch` fills it in.
const LAUNCH: &str = "\
struct Launch {
  // What the result's real and imaginary parts are multiplied by.
  scale: Complex,
  // -1 conjugates the input.
  direction: Real,
  lines: u32,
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
pub(super) struct Generated {
    pub source: String,
    /// For the binding `table`, if it is not empty.
    pub table: Vec<Complex64>,
    /// Likewise for `slots`.
    pub slots: Vec<u32>,
    pub workgroup_points: usize,
}

struct Generator<'a> {
    pass: &'a Pass,
    tile: &'a Tile,
    layout: Layout,
    out: Writer,
    table: Vec<Complex64>,
    /// Where each part of `table` starts.
    parts: FxHashMap<(&'static str, usize), usize>,
    slots: Vec<u32>,
}

pub(super) fn generate(machine: &Machine, step: &Step) -> Generated {
    let Step { pass, tile } = step;
    let visits = stages::visits(step);
    let accesses: Vec<(usize, usize)> = visits.iter().filter_map(Visit::access).collect();
    let mut generator = Generator {
        pass,
        tile,
        layout: Layout::new(machine, tile, &accesses),
        out: Writer::new(machine.precision),
        table: Vec::new(),
        parts: FxHashMap::default(),
        slots: Vec::new(),
    };
    for (index, visit) in visits.iter().enumerate() {
        if index > 0 {
            generator.out.line("workgroupBarrier();");
        }
        generator.visit(visit);
    }
    let workgroup_points = if visits.len() > 1 {
        generator.layout.points
    } else {
        0
    };
    let header = generator.header(machine.precision, workgroup_points);
    Generated {
        source: format!("{header}{}}}\n", generator.out.finish()),
        table: generator.table,
        slots: generator.slots,
        workgroup_points,
    }
}

impl Generator<'_> {
    fn is_in_place(&self) -> bool {
        self.pass.source.operand.place == self.pass.target.operand.place
    }

    fn source_name(&self) -> &'static str {
        if self.is_in_place() {
            "output"
        } else {
            "input"
        }
    }

    fn target_name(&self) -> &'static str {
        "output"
    }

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

    fn header(&self, precision: Precision, workgroup_points: usize) -> String {
        let (pass, tile) = (self.pass, self.tile);
        let element = |is_real| if is_real { "Real" } else { "Complex" };
        let has_chirp = |port| pass.chirp_span(port).is_some();
        let bindings = [
            (true, "output", element(pass.target.is_real)),
            (!self.is_in_place(), "input", element(pass.source.is_real)),
            (pass.spectrum().is_some(), "spectrum", "Complex"),
            (has_chirp(&pass.source), "source_chirp", "Complex"),
            (has_chirp(&pass.target), "target_chirp", "Complex"),
            (!self.table.is_empty(), "table", "Complex"),
            (!self.slots.is_empty(), "slots", "u32"),
        ];

        let mut text = String::new();
        let mut line = |line: std::fmt::Arguments<'_>| text += &format!("{line}\n");
        line(format_args!(
            "// Lines of {} points, {} at a time: {}.",
            pass.len, tile.lines, tile.method
        ));
        if precision == Precision::Double {
            line(format_args!("enable wgpu_f64;"));
        }
        line(format_args!(
            "alias Real = {};\nalias Complex = vec2<Real>;\n{LAUNCH}",
            precision.name()
        ));
        line(format_args!(
            "@group(0) @binding(0) var<uniform> launch: Launch;"
        ));
        for (number, (_, name, element)) in (1..).zip(bindings.iter().filter(|binding| binding.0)) {
            let access = if *name == "output" {
                "read_write"
            } else {
                "read"
            };
            line(format_args!(
                "@group(0) @binding({number}) var<storage, {access}> {name}: array<{element}>;"
            ));
        }
        if workgroup_points > 0 {
            line(format_args!(
                "var<workgroup> tile: array<Complex, {workgroup_points}>;"
            ));
        }
        line(format_args!(
            "@compute @workgroup_size({})\n\
             fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {{\n  \
             let first_line = {};",
            tile.threads,
            times("(group.y * launch.grid_width + group.x)", tile.lines),
        ));
        text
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
