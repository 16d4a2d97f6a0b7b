//! Tint, the WGSL compiler of Chrome, as a second opinion on which of our kernels are valid.
//!
//! `ISOGPU_TINT` is a folder in which npm has installed the package `webgpu`.

use std::io::{Seek, Write};
use std::process::Command;

use isogpu::Feature;

use super::{answers, refusals};
use crate::common::skip_without;

/// Tint's error for each of `sources`.
pub fn errors(sources: &[&str]) -> Option<Vec<Option<String>>> {
    if std::env::var_os("ISOGPU_TINT").is_none() {
        skip_without("Tint");
        return None;
    }
    let mut input = tempfile::tempfile().unwrap();
    input
        .write_all(&serde_json::to_vec(sources).unwrap())
        .unwrap();
    input.rewind().unwrap();
    let mut node = Command::new("node");
    node.args(["--input-type=module", "--eval", include_str!("tint.mjs")]);
    let output = node.stdin(input).output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let text = String::from_utf8(output.stdout).unwrap();
    serde_json::from_str(text.lines().last().unwrap()).unwrap()
}

#[test]
fn tint_accepts_the_kernels_that_we_run() {
    let is_standard = |features: &[Feature]| {
        features
            .iter()
            .all(|it| matches!(it, Feature::F16 | Feature::Subgroups))
    };
    let answers = answers()
        .into_iter()
        .filter(|it| is_standard(&it.features) && !it.title.starts_with("beyond the standard"));
    let owned: Vec<_> = answers
        .map(|it| it.source)
        .chain(crate::random_kernels::standard_kernels())
        .collect();
    let sources: Vec<_> = owned.iter().map(String::as_str).collect();
    let errors: String = errors(&sources).into_iter().flatten().flatten().collect();
    assert!(errors.is_empty(), "{errors}");
}

#[test]
fn tint_refuses_the_kernels_that_we_refuse() {
    let refusals = refusals();
    let invalid = refusals.iter().filter(|it| it.is_invalid_wgsl);
    let sources: Vec<_> = invalid.map(|it| it.source.as_str()).collect();
    for (error, source) in errors(&sources).into_iter().flatten().zip(&sources) {
        assert!(error.is_some(), "Tint accepts {source}");
    }
}
