//! One page that needs no network and runs no script.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;

use super::plot::{Plot, Series};
use super::{by_device, duration, markup, notes};
use crate::parity::difference::Difference;
use crate::parity::report::{Observation, Record, Subject};
use crate::parity::verdict::{CaseVerdict, Status, Verdict, describe_failure};

/// Of the errors that a case expects, the page shows this many.
const EXPECTED_ERRORS: usize = 8;
const TIMED_STEPS: usize = 100;

pub(crate) fn html(verdict: &Verdict<'_>) -> String {
    let class = if verdict.is_success() { "good" } else { "bad" };
    let mut rows = Vec::from_iter(verdict.rows().enumerate());
    rows.sort_by_key(|(_, (_, case))| !case.has_failed());
    let cases = String::from_iter(
        rows.iter()
            .map(|&(at, (record, case))| section(verdict, at, record, case)),
    );
    let unmatched = match verdict.unmatched.is_empty() {
        true => String::new(),
        false => format!(
            "<h2>{} that do not match up</h2>{}",
            verdict.title(),
            block(&verdict.unmatched)
        ),
    };
    format!(
        "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>isogpu parity: {summary}</title>\n<style>\n{style}</style></head>\n<body>\n\
         <h1>isogpu parity</h1><p id=\"summary\" class=\"{class}\">{summary}</p>{races}\n\
         {matrix}\n{unmatched}<h2>{title}</h2>\n{cases}{machines}\n</body></html>\n",
        summary = markup(&verdict.summary()),
        races = String::from_iter(verdict.races().map(|it| format!("<p>{}</p>", markup(&it)))),
        style = include_str!("page.css"),
        matrix = matrix(verdict),
        title = verdict.title(),
        machines = match verdict.is_of_files() {
            true => String::new(),
            false => format!("<h2>Machines</h2>\n{}", machines(verdict)),
        },
    )
}

fn block(lines: &[String]) -> String {
    match lines {
        [] => String::new(),
        _ => format!(
            "<pre>{}</pre>",
            Vec::from_iter(lines.iter().map(|it| markup(it))).join("\n")
        ),
    }
}

fn table(verdict: &Verdict<'_>, id: &str, rows: &str) -> String {
    let heads = verdict.report.devices.iter().map(|device| {
        format!(
            "<th>{}<small>{}</small></th>",
            markup(&device.label),
            markup(device.info.as_ref().map_or("", |it| &it.name))
        )
    });
    format!(
        "<div class=\"scroll\"><table id=\"{id}\"><thead><tr><th></th>{}</tr></thead>\n<tbody>\n{rows}</tbody></table></div>",
        String::from_iter(heads)
    )
}

fn matrix(verdict: &Verdict<'_>) -> String {
    let mut rows = String::new();
    for (at, (record, case)) in verdict.rows().enumerate() {
        let _ = write!(
            rows,
            "<tr><th><a href=\"#case-{at}\">{}</a></th>",
            markup(&record.name)
        );
        for cell in by_device(verdict, record, case) {
            let Some((run, cell)) = cell else {
                rows += "<td></td>";
                continue;
            };
            let class = match cell.status {
                Status::Passed => "good",
                status if status.is_failure() => "bad",
                _ => "doubt",
            };
            let (word, summary, time) = (cell.status.word(), markup(&cell.summary), duration(run));
            let _ = write!(
                rows,
                "<td class=\"{class}\"><b>{word}</b> {summary} <small>{time}</small></td>"
            );
        }
        rows += "</tr>\n";
    }
    table(verdict, "matrix", &rows)
}

/// The anchor is inside the `details`, so that following a link opens it.
fn section(verdict: &Verdict<'_>, at: usize, record: &Record, case: &CaseVerdict) -> String {
    let mut lines = notes(verdict, record, case);
    if let Some(run) = record.runs.first() {
        let expected = run
            .outcome
            .failures
            .iter()
            .filter(|it| it.is_expected)
            .take(EXPECTED_ERRORS);
        let label = verdict.label(run);
        lines.extend(expected.map(|it| format!("{label}, as expected: {}", describe_failure(it))));
    }
    let plots = [
        location(verdict, record, case),
        growth(verdict, record, case),
    ];
    format!(
        "<details{}><summary><span{}>{}</span><span class=\"about\">{}</span></summary>\
         <div id=\"case-{at}\">{}<div class=\"plots\">{}</div>{}<small>{}</small></div></details>\n",
        if case.has_failed() { " open" } else { "" },
        if case.has_failed() {
            " class=\"bad\""
        } else {
            ""
        },
        markup(&record.name),
        markup(&record.about),
        block(&lines),
        String::from_iter(plots.iter().flatten().filter_map(Plot::figure)),
        times(verdict, at, record, case),
        match verdict.is_of_files() {
            true => String::new(),
            false => format!(
                "fingerprint {}, seed {}",
                markup(&record.fingerprint),
                record.seed
            ),
        },
    )
}

/// Each step's mean time on each device.
fn times(verdict: &Verdict<'_>, at: usize, record: &Record, case: &CaseVerdict) -> String {
    let all = record.runs.iter().map(|run| &run.outcome.times);
    let steps = all.max_by_key(|it| it.len()).into_iter().flatten();
    let runs = by_device(verdict, record, case);
    let rows = String::from_iter(steps.take(TIMED_STEPS).map(|step| {
        let cells = runs.iter().map(|run| {
            let own =
                run.and_then(|it| it.0.outcome.times.iter().find(|it| it.place == step.place));
            own.map_or("<td></td>".to_owned(), |it| {
                format!("<td>{:.3} ms</td>", it.mean_ms())
            })
        });
        format!(
            "<tr><th>{}</th>{}</tr>\n",
            markup(&step.place.to_string()),
            String::from_iter(cells)
        )
    }));
    match rows.is_empty() {
        true => rows,
        false => table(verdict, &format!("times-{at}"), &rows),
    }
}

/// The run with the most reads, and the read that says most: the first that differs, or else the farthest.
fn telling_read<'a>(record: &'a Record, case: &CaseVerdict) -> Option<(&'a [Observation], usize)> {
    let reads = &record.runs.iter().max_by_key(|run| run.reads.len())?.reads;
    let distances = case
        .cells
        .iter()
        .flat_map(|cell| cell.distances.iter().enumerate());
    let sizes = distances.filter_map(|(at, it)| Some((at, it.as_ref()?.relative_l2?)));
    let farthest = sizes.max_by(|a, b| a.1.total_cmp(&b.1)).map(|it| it.0);
    let first = case.cells.iter().filter_map(|cell| cell.first_read).min();
    Some((reads, first.or(farthest)?))
}

fn series(
    verdict: &Verdict<'_>,
    record: &Record,
    case: &CaseVerdict,
    values: impl Fn(&[Option<Difference>]) -> Option<Vec<f64>>,
) -> Vec<Series> {
    let series = record
        .runs
        .iter()
        .zip(&case.cells)
        .filter_map(|(run, cell)| {
            let against = cell
                .peer
                .map(|it| format!(" against {}", verdict.label(&record.runs[it])));
            Some(Series {
                label: format!("{}{}", verdict.label(run), against.unwrap_or_default()),
                device: Some(run.device),
                values: values(&cell.distances).filter(|it| !it.is_empty())?,
            })
        });
    series.collect()
}

fn location(verdict: &Verdict<'_>, record: &Record, case: &CaseVerdict) -> Option<Plot> {
    let (reads, at) = telling_read(record, case)?;
    let elements = case
        .cells
        .iter()
        .find_map(|it| it.distances.get(at)?.as_ref())?
        .elements;
    Some(Plot {
        title: format!("Where the error lies: {}", reads[at].place),
        axis: "element, with the largest absolute error near it",
        ends: ["0".to_owned(), elements.saturating_sub(1).to_string()],
        series: series(verdict, record, case, |distances| {
            Some(
                distances
                    .get(at)?
                    .as_ref()?
                    .profile
                    .iter()
                    .map(|&it| it.into())
                    .collect(),
            )
        }),
    })
}

fn growth(verdict: &Verdict<'_>, record: &Record, case: &CaseVerdict) -> Option<Plot> {
    let (reads, at) = telling_read(record, case)?;
    let shown = Vec::from_iter((0..reads.len()).filter(|&it| reads[it].buffer == reads[at].buffer));
    let &[first, .., last] = &shown[..] else {
        return None;
    };
    let mut series = series(verdict, record, case, |distances| {
        let distances = shown.iter().map_while(|&it| distances.get(it)?.as_ref());
        Some(distances.map(|it| it.relative_l2.unwrap_or(0.0)).collect())
    });
    series.retain(|it| it.values.len() == shown.len());
    let limits = shown
        .iter()
        .map(|&it| reads[it].criterion.tolerance.relative);
    series.extend(limits.collect::<Option<_>>().map(|values| Series {
        label: "tolerance".to_owned(),
        device: None,
        values,
    }));
    Some(Plot {
        title: format!("How it grows: relative L2 error of {}", reads[at].buffer),
        axis: "each read, in order",
        ends: [first, last].map(|it| match reads[it].place.round {
            Some(round) => format!("round {round}"),
            None => format!("step {}", reads[it].place.step),
        }),
        series,
    })
}

fn machines(verdict: &Verdict<'_>) -> String {
    let columns = Vec::from_iter(verdict.report.devices.iter().map(|it| facts(verdict, it)));
    let mut seen = HashSet::new();
    let names = columns
        .iter()
        .flatten()
        .map(|it| &it.0)
        .filter(|&it| seen.insert(it));
    let by_name = Vec::from_iter(
        columns
            .iter()
            .map(|it| BTreeMap::from_iter(it.iter().cloned())),
    );
    let rows = names.map(|name| {
        let values = by_name
            .iter()
            .map(|it| it.get(name).map_or(String::new(), |it| markup(it)));
        let values = Vec::from_iter(values);
        let class = if values.iter().all(|it| *it == values[0]) {
            "same"
        } else {
            "unlike"
        };
        format!(
            "<tr class=\"{class}\"><th>{}</th><td>{}</td></tr>\n",
            markup(name),
            values.join("</td><td>")
        )
    });
    table(verdict, "machines", &String::from_iter(rows))
}

fn facts(verdict: &Verdict<'_>, device: &Subject) -> Vec<(String, String)> {
    let Some(info) = &device.info else {
        return Vec::new();
    };
    let machine = &verdict.report.machines[device.machine];
    let features = Vec::from_iter(info.features.iter().map(|it| it.name()));
    let general = [
        ("kind", Some(info.kind.to_string())),
        ("driver", Some(info.driver.clone())),
        ("limits imitate", info.like.clone()),
        (
            "host",
            Some(format!(
                "{} {}, {} cores",
                machine.arch, machine.os, machine.cores
            )),
        ),
        ("isogpu", Some(machine.isogpu.clone())),
        ("features", Some(features.join(", "))),
    ];
    let general = general
        .into_iter()
        .filter_map(|(name, value)| Some((name.to_owned(), value?)));
    let limits = serde_json::to_value(&info.limits).unwrap_or_default();
    let limits = limits
        .as_object()
        .into_iter()
        .flatten()
        .filter(|it| !it.1.is_null());
    let limits = limits.map(|(name, value)| {
        let value = value.to_string().replace(['[', ']'], "").replace(',', ", ");
        (format!("limit: {}", name.replace('_', " ")), value)
    });
    general.chain(device.probes.rows()).chain(limits).collect()
}
