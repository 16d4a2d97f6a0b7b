//! A verdict for people and for programs.
//!
//! Names and messages come from cases, reports and drivers, so each format escapes all of them.

mod html;
mod json;
mod junit;
mod plot;
mod terminal;

pub(crate) use html::html;
pub(crate) use json::json;
pub(crate) use junit::junit;
pub(crate) use terminal::terminal;

use super::report::{Finding, Record, Run};
use super::verdict::{CaseVerdict, Cell, Status, Verdict};

/// Spells out the characters that would drive a terminal, reorder text, or be illegal in XML.
pub(crate) fn printable(text: &str) -> String {
    let is_unsafe = |character: char| {
        character.is_control()
            || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match is_unsafe(character) {
            true => shown.extend(character.escape_default()),
            false => shown.push(character),
        }
    }
    shown
}

/// For the text or a quoted attribute of HTML or XML.
fn markup(text: &str) -> String {
    (printable(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;"))
    .replace('"', "&quot;")
    .replace('\'', "&#39;")
}

/// The case's run on each device, if it had one.
fn by_device<'a>(
    verdict: &Verdict<'_>,
    record: &'a Record,
    case: &'a CaseVerdict,
) -> Vec<Option<(&'a Run, &'a Cell)>> {
    let mut cells = vec![None; verdict.report.devices.len()];
    for (run, cell) in record.runs.iter().zip(&case.cells) {
        cells[run.device] = Some((run, cell));
    }
    cells
}

fn duration(run: &Run) -> String {
    match run.outcome.milliseconds {
        _ if run.stop.is_some() || run.outcome.skipped.is_some() => String::new(),
        0.0 => String::new(),
        ms if ms < 10.0 => format!("{ms:.1} ms"),
        ms if ms < 1000.0 => format!("{ms:.0} ms"),
        ms => format!("{:.1} s", ms / 1000.0),
    }
}

/// All that there is to say about a case beyond its row, unescaped.
fn notes(verdict: &Verdict<'_>, record: &Record, case: &CaseVerdict) -> Vec<String> {
    let mut groups = Vec::<(Vec<&str>, &[String])>::new();
    for (run, cell) in record
        .runs
        .iter()
        .zip(&case.cells)
        .filter(|it| !it.1.details.is_empty())
    {
        match groups.iter_mut().find(|it| it.1 == cell.details) {
            Some(group) => group.0.push(verdict.label(run)),
            None => groups.push((vec![verdict.label(run)], &cell.details)),
        }
    }
    let mut lines = Vec::new();
    if case.has_failed() && record.seeds_tried > 1 {
        lines.push(format!(
            "seed {} is the first of {} to fail",
            record.seed, record.seeds_tried
        ));
    }
    for (labels, details) in groups {
        lines.push(format!("{}: {}", labels.join(", "), details[0]));
        lines.extend_from_slice(&details[1..]);
    }
    if case.cells.iter().any(|it| it.status == Status::Error) {
        let sound = record
            .runs
            .iter()
            .zip(&case.cells)
            .filter(|it| it.1.details.is_empty());
        let sound = Vec::from_iter(sound.map(|it| verdict.label(it.0))).join(", ");
        lines.extend((!sound.is_empty()).then(|| format!("no such error on {sound}")));
    }
    let mut explanation = verdict.explanation(record, case);
    explanation.sort_by_key(|it| it.0 == Finding::REPRODUCE);
    lines.extend(
        explanation
            .into_iter()
            .map(|(kind, text)| match kind.as_str() {
                "non-deterministic" => format!("{kind}: {text}"),
                _ => format!("{}: {text}", kind.replace('-', " ")),
            }),
    );
    lines
}
