//! The code that hands parcels from one step of a kernel to the next.

use super::super::plan::{Job, Relay, Step};
use super::writer::Writer;

/// `progress` starts as zeros. After the ticket counter, it counts the finished tiles of each parcel and step.
pub(super) fn write(
    out: &mut Writer,
    job: &Job,
    relay: &Relay,
    mut body: impl FnMut(&mut Writer, &Step),
) {
    let tiles = job.parcel_tiles(relay);
    let (all, counters, slabs) = (
        tiles.iter().sum::<usize>(),
        tiles.len() - 1,
        relay.parcel_slabs,
    );
    // A tile waits only for those with earlier tickets, which have started and so will finish.
    out.line("if thread == 0u { drawn = atomicAdd(&progress[0], 1u); }");
    out.line("let ticket = workgroupUniformLoad(&drawn);");
    let mut start = 0;
    for (index, step) in job.steps.iter().enumerate() {
        let lines = relay.slab_lines[index];
        // Both wrap below zero, and then fail the test.
        let tile = out.bind("tile", format_args!("ticket % {all}u - {start}u"));
        let parcel = out.bind(
            "parcel",
            format_args!("ticket / {all}u - {}u", index * relay.lag),
        );
        out.open(format_args!(
            "if ({tile} < {}u) & ({parcel} < (launch.count + {}u) / {slabs}u)",
            tiles[index],
            slabs - 1
        ));
        out.line(format_args!(
            "let first_line = {parcel} * {}u + {tile} * {}u;",
            slabs * lines,
            step.tile.lines
        ));
        out.line(format_args!(
            "let end_line = min(({parcel} + 1u) * {slabs}u, launch.count) * {lines}u;"
        ));
        let counter = |step: usize| format!("&progress[{parcel} * {counters}u + {}u]", step + 1);
        if let Some(before) = index.checked_sub(1) {
            let is_pending = format!("atomicLoad({}) < {}u", counter(before), tiles[before]);
            out.line(format_args!(
                "if thread == 0u {{ while {is_pending} {{}} }}"
            ));
            out.line("storageBarrier();");
        }
        body(out, step);
        if index < counters {
            out.line("storageBarrier();");
            out.line(format_args!(
                "if thread == 0u {{ atomicAdd({}, 1u); }}",
                counter(index)
            ));
        }
        out.close();
        start += tiles[index];
    }
}
