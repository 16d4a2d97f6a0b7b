//! The code that hands chunks from one step of a kernel to the next.

use super::super::plan::{FftJob, FftStep, PassPipeline};
use super::writer::Writer;

/// `progress` starts as zeros. After the ticket counter, it counts the finished tiles of each chunk and step.
pub(super) fn write(
    out: &mut Writer,
    job: &FftJob,
    pipeline: &PassPipeline,
    mut body: impl FnMut(&mut Writer, &FftStep),
) {
    let tiles = job.chunk_tiles(pipeline);
    let (all, counters, subarrays) = (
        tiles.iter().sum::<usize>(),
        tiles.len() - 1,
        pipeline.chunk_subarrays,
    );
    // A tile waits only for those with earlier tickets, which have started and so will finish.
    out.line("if thread == 0u { drawn = atomicAdd(&progress[0], 1u); }");
    out.line("let ticket = workgroupUniformLoad(&drawn);");
    let mut start = 0;
    for (index, step) in job.steps.iter().enumerate() {
        let lines = pipeline.subarray_lines[index];
        // Both wrap below zero, and then fail the test.
        let tile = out.bind("tile", format_args!("ticket % {all}u - {start}u"));
        let chunk = out.bind(
            "chunk",
            format_args!("ticket / {all}u - {}u", index * pipeline.lag),
        );
        out.open(format_args!(
            "if ({tile} < {}u) & ({chunk} < (launch.count + {}u) / {subarrays}u)",
            tiles[index],
            subarrays - 1
        ));
        out.line(format_args!(
            "let first_line = {chunk} * {}u + {tile} * {}u;",
            subarrays * lines,
            step.tile.lines
        ));
        out.line(format_args!(
            "let end_line = min(({chunk} + 1u) * {subarrays}u, launch.count) * {lines}u;"
        ));
        let counter = |step: usize| format!("&progress[{chunk} * {counters}u + {}u]", step + 1);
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
