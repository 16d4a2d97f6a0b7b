//! JUnit XML, with a suite for each device.

use super::{by_device, markup, notes};
use crate::parity::verdict::{Status, Verdict};

struct Test {
    name: String,
    seconds: f64,
    /// `failure`, `error` or `skipped`, with its message and its lines.
    outcome: Option<(&'static str, String, Vec<String>)>,
}

pub(crate) fn junit(verdict: &Verdict<'_>) -> String {
    let devices = &verdict.report.devices;
    let mut suites = Vec::from_iter(devices.iter().map(|it| (it.label.as_str(), Vec::new())));
    for (record, case) in verdict.rows() {
        for (suite, cell) in suites.iter_mut().zip(by_device(verdict, record, case)) {
            let Some((run, cell)) = cell else { continue };
            let element = match cell.status {
                Status::Passed | Status::Baseline => None,
                Status::Differs | Status::Race | Status::Fixed => Some("failure"),
                Status::Error | Status::Crashed | Status::TimedOut => Some("error"),
                Status::Skipped | Status::Known | Status::NotCompared => Some("skipped"),
            };
            let message = cell
                .details
                .first()
                .map_or("nothing to compare with", String::as_str);
            suite.1.push(Test {
                name: record.name.clone(),
                seconds: run.outcome.milliseconds / 1000.0,
                outcome: element.map(|it| (it, message.to_owned(), notes(verdict, record, case))),
            });
        }
    }
    // Or a CI server that reads only this file would show such a run as green.
    if !verdict.is_success() && verdict.failed() == 0 {
        let test = Test {
            name: match verdict.compared() {
                0 => "something was compared".to_owned(),
                _ => "every array is on every side".to_owned(),
            },
            seconds: 0.0,
            outcome: Some(("failure", verdict.summary(), verdict.unmatched.clone())),
        };
        suites.push(("isogpu", vec![test]));
    }
    let suites = String::from_iter(suites.iter().map(|(name, tests)| suite(name, tests)));
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"isogpu\">\n{suites}</testsuites>\n"
    )
}

fn suite(name: &str, tests: &[Test]) -> String {
    let name = markup(name);
    let count = |element| {
        tests
            .iter()
            .flat_map(|it| &it.outcome)
            .filter(|it| it.0 == element)
            .count()
    };
    let cases = tests.iter().map(|test| {
        let inside = test.outcome.as_ref().map(|(element, message, lines)| {
            let lines = Vec::from_iter(lines.iter().map(|it| markup(it))).join("\n");
            format!(
                "<{element} message=\"{}\">{lines}</{element}>",
                markup(message)
            )
        });
        format!(
            "    <testcase classname=\"{name}\" name=\"{}\" time=\"{:.3}\">{}</testcase>\n",
            markup(&test.name),
            test.seconds,
            inside.unwrap_or_default()
        )
    });
    format!(
        "  <testsuite name=\"{name}\" tests=\"{}\" failures=\"{}\" errors=\"{}\" skipped=\"{}\">\n{}  </testsuite>\n",
        tests.len(),
        count("failure"),
        count("error"),
        count("skipped"),
        String::from_iter(cases)
    )
}
