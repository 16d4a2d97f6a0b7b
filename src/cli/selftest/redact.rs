//! Takes paths and the host's name out of a report. They get there in what drivers and crashed workers say.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::parity::report::Report;

pub(super) struct Redactor {
    /// They may hold spaces, so they cannot be told from text by their form.
    folders: Vec<String>,
    host_names: Vec<String>,
}

impl Redactor {
    pub fn for_this_machine() -> Self {
        let own_file = std::env::current_exe().ok();
        let folders = [own_file, std::env::current_dir().ok(), std::env::home_dir()];
        let folders = folders
            .into_iter()
            .flatten()
            .filter(|it| it.parent().is_some());
        let variables = ["HOSTNAME", "COMPUTERNAME"].map(|name| std::env::var(name).ok());
        let names = (variables.into_iter()).chain([std::fs::read_to_string("/etc/hostname").ok()]);
        Self {
            folders: folders.map(|it| it.display().to_string()).collect(),
            host_names: names.flatten().map(|it| it.trim().to_owned()).collect(),
        }
    }

    pub fn redact(&self, report: &mut Report) -> Result<()> {
        for machine in &mut report.machines {
            (machine.missing.iter_mut()).try_for_each(|it| self.within(&mut it.error))?;
            (machine.benchmarks.iter_mut()).for_each(|it| it.remark = self.text(&it.remark));
        }
        for case in &mut report.cases {
            self.within(&mut case.findings)?;
            for run in &mut case.runs {
                self.within(&mut run.stop)?;
                self.within(&mut run.outcome)?;
            }
        }
        Ok(())
    }

    /// Redacts every text in `part`.
    fn within<T: Serialize + DeserializeOwned>(&self, part: &mut T) -> Result<()> {
        let redacted = serde_json::to_value(&*part).and_then(|mut value| {
            self.value(&mut value);
            serde_json::from_value(value)
        });
        *part = redacted
            .map_err(|error| Error::internal(format!("cannot redact the report: {error}")))?;
        Ok(())
    }

    fn value(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.text(text),
            Value::Array(items) => items.iter_mut().for_each(|it| self.value(it)),
            Value::Object(fields) => fields.values_mut().for_each(|it| self.value(it)),
            _ => {}
        }
    }

    fn text(&self, text: &str) -> String {
        let text =
            (self.folders.iter()).fold(text.to_owned(), |text, it| text.replace(it, "/folder"));
        let ends_word = |it: char| it.is_whitespace() || "\"'`()[]<>=,;".contains(it);
        let pieces = text.split_inclusive(ends_word).flat_map(|piece| {
            let word = piece
                .trim_end_matches(ends_word)
                .trim_end_matches(['.', ':']);
            let is_host = |name: &String| {
                word.split('@')
                    .any(|it| !it.is_empty() && it.eq_ignore_ascii_case(name))
            };
            let shown = match word {
                _ if is_path(word) => "<path>",
                _ if self.host_names.iter().any(is_host) => "<host>",
                _ => word,
            };
            [shown, &piece[word.len()..]]
        });
        pieces.collect()
    }
}

/// A relative one, such as `src/main.rs` or the kernel `sort/count`, tells nothing of the machine.
fn is_path(word: &str) -> bool {
    let is_rooted = word.starts_with('/') && word.chars().any(char::is_alphabetic);
    is_rooted || word.starts_with("~/") || word.contains('\\') || word.contains(":/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_and_the_host_go_and_the_rest_stays() {
        let redactor = Redactor {
            folders: vec!["/Users/A B".to_owned()],
            host_names: vec!["orin-7".to_owned(), String::new()],
        };
        for (text, expected) in [
            (
                "panicked at /opt/x/lib.rs:3:4:\nboom",
                "panicked at <path>:\nboom",
            ),
            (
                r"C:\Users\A B\Shader@0x1(3,4): error",
                "<path> <path>(3,4): error",
            ),
            (
                "cannot start `/Users/A B/bin/isogpu`",
                "cannot start `<path>`",
            ),
            ("file=~/x, or file:///x", "file=<path>, or <path>"),
            ("me@Orin-7 or orin-7: lost", "<host> or <host>: lost"),
            (
                "kernel `sort/count`:  1 / 2 // é",
                "kernel `sort/count`:  1 / 2 // é",
            ),
        ] {
            assert_eq!(redactor.text(text), expected);
        }
    }
}
