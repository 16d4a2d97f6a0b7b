//! One table, with cases down and devices across, and then what went wrong.

use std::fmt::Write;

use clap::builder::styling::{AnsiColor, Style};

use super::{by_device, duration, notes, printable};
use crate::parity::verdict::{Status, Verdict};

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const GOOD: Style = AnsiColor::Green.on_default();
const BAD: Style = AnsiColor::Red.on_default().bold();
const DOUBTFUL: Style = AnsiColor::Yellow.on_default();

/// A longer name spoils its own row, rather than the whole table.
const MAX_WIDTH: usize = 60;

fn style(status: Status) -> Style {
    match status {
        Status::Passed => GOOD,
        _ if status.is_failure() => BAD,
        _ => DOUBTFUL,
    }
}

fn widest<'a>(texts: impl IntoIterator<Item = &'a String>) -> usize {
    let widths = texts.into_iter().map(|text| text.chars().count());
    widths.max().unwrap_or(0).min(MAX_WIDTH)
}

pub(crate) fn terminal(verdict: &Verdict<'_>) -> String {
    let mut text = match verdict.is_of_files() {
        true => table(verdict),
        false => devices(verdict) + "\n" + &table(verdict),
    };
    for (record, case) in verdict.rows() {
        let lines = notes(verdict, record, case);
        if !lines.is_empty() {
            let style = if case.has_failed() { BAD } else { BOLD };
            let _ = writeln!(text, "\n{style}{}{style:#}", printable(&record.name));
            text.extend(lines.iter().map(|line| format!("  {}\n", printable(line))));
        }
    }
    if !verdict.unmatched.is_empty() {
        let _ = writeln!(
            text,
            "\n{BOLD}{} that do not match up{BOLD:#}",
            verdict.title()
        );
        text.extend(
            verdict
                .unmatched
                .iter()
                .map(|line| format!("  {}\n", printable(line))),
        );
    }
    let style = if verdict.is_success() { GOOD } else { BAD };
    let races = String::from_iter(verdict.races().map(|it| format!("{DIM}{it}{DIM:#}\n")));
    format!("{text}\n{races}{style}{}{style:#}\n", verdict.summary())
}

fn devices(verdict: &Verdict<'_>) -> String {
    let report = verdict.report;
    let labels = Vec::from_iter(report.devices.iter().map(|it| printable(&it.label)));
    let width = widest(&labels);
    let lines = report
        .devices
        .iter()
        .zip(&labels)
        .filter_map(|(device, label)| {
            let (info, machine) = (device.info.as_ref()?, &report.machines[device.machine]);
            let mut about = format!(
                "{} ({}; {} {})",
                info.name, info.driver, machine.arch, machine.os
            );
            if let Some(like) = &info.like {
                let _ = write!(
                    about,
                    ", imitating the limits of {like} but not its arithmetic"
                );
            }
            Some(format!(
                "{BOLD}{label:width$}{BOLD:#}  {}\n",
                printable(&about)
            ))
        });
    lines.collect()
}

fn table(verdict: &Verdict<'_>) -> String {
    let names = Vec::from_iter(verdict.rows().map(|it| printable(&it.0.name)));
    let width = widest(&names).max(verdict.noun().len());
    let mut heading = format!("{:width$}", verdict.noun());
    let mut lines = Vec::from_iter(names.iter().map(|name| format!("{name:width$}")));
    let rows = Vec::from_iter(
        verdict
            .rows()
            .map(|(record, case)| by_device(verdict, record, case)),
    );
    for (at, device) in verdict.report.devices.iter().enumerate() {
        let column = || rows.iter().map(|row| row[at]);
        let results = Vec::from_iter(column().map(|it| {
            it.map_or("-".to_owned(), |(_, cell)| {
                format!("{} {}", cell.status.word(), cell.summary)
                    .trim_end()
                    .to_owned()
            })
        }));
        let times =
            Vec::from_iter(column().map(|it| it.map(|it| duration(it.0)).unwrap_or_default()));
        let (label, time_width) = (printable(&device.label), widest(&times));
        let width = widest(&results).max(widest([&label]).saturating_sub(time_width + 1));
        let _ = write!(heading, "   {label:0$}", width + 1 + time_width);
        for (((line, cell), result), time) in
            lines.iter_mut().zip(column()).zip(&results).zip(&times)
        {
            let style = cell.map_or(DIM, |it| style(it.1.status));
            let _ = write!(
                line,
                "   {style}{result:width$}{style:#} {DIM}{time:>time_width$}{DIM:#}"
            );
        }
    }
    format!(
        "{BOLD}{}{BOLD:#}\n{}\n",
        heading.trim_end(),
        lines.join("\n")
    )
}
