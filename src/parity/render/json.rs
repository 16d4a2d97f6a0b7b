//! The verdict under `--json`.

use serde_json::{Value, json};

use crate::parity::difference::spell;
use crate::parity::report::{Observation, Run};
use crate::parity::verdict::{Cell, Verdict};

/// How many of a read's values are shown. A saved report has the rest.
const FIRST_VALUES: usize = 8;

pub(crate) fn json(verdict: &Verdict<'_>) -> Value {
    let cases = verdict.rows().map(|(record, case)| {
        let results = record.runs.iter().zip(&case.cells).map(|(run, cell)| {
            json!({
                "device": verdict.label(run),
                "status": cell.status,
                "summary": cell.summary,
                "details": cell.details,
                "compared_with": cell.peer.map(|it| verdict.label(&record.runs[it])),
                "ms": run.outcome.milliseconds,
                "times": run.outcome.times,
                "peak_bytes": run.outcome.peak_bytes,
                "errors": run.outcome.failures,
                "reads": reads(run, cell),
            })
        });
        let findings = verdict.explanation(record, case).into_iter();
        json!({
            "name": record.name,
            "fingerprint": record.fingerprint,
            "status": match (case.has_failed(), case.was_compared()) {
                (true, _) => "failed",
                (false, true) => "passed",
                (false, false) => "not-compared",
            },
            "seed": record.seed,
            "seeds_tried": record.seeds_tried,
            "spread_runs": record.spread_runs,
            "races": record.races,
            "results": Vec::from_iter(results),
            "findings": Vec::from_iter(findings.map(|(kind, text)| json!({ "kind": kind, "text": text }))),
        })
    });
    json!({
        "ok": verdict.is_success(),
        "summary": verdict.summary(),
        "machines": verdict.report.machines,
        "devices": verdict.report.devices,
        "cases": Vec::from_iter(cases),
        "unmatched": verdict.unmatched,
    })
}

fn reads(run: &Run, cell: &Cell) -> Vec<Value> {
    let first_values = |read: &Observation| {
        let array = read.values.as_ref()?;
        let values = array.scalars().take(FIRST_VALUES);
        Some(Vec::from_iter(values.map(|it| spell(array.dtype(), it))))
    };
    let reads = run
        .reads
        .iter()
        .zip(&cell.distances)
        .map(|(read, distance)| {
            json!({
                "place": read.place,
                "buffer": read.buffer,
                "tolerance": read.criterion.tolerance,
                "spread_measured": read.criterion.spread.is_some(),
                "distance": distance,
                "first_values": first_values(read),
            })
        });
    reads.collect()
}
