//! `isogpu selftest`.

use crate::common::isogpu;
use crate::run_command::Folder;

#[test]
fn one_file_holds_the_cases_the_probes_and_the_times_and_opens_again() {
    let folder = Folder::with_kernel("");
    let line = "selftest --device cpu --only kernel-integers --only random-39 --only matmul --time-limit 3000";
    let ran = folder.json(line).succeeds().json;
    let shown = folder.json("selftest --show isogpu.report").succeeds().json;
    assert_eq!(ran, shown);
    let names = Vec::from_iter(
        ran["cases"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| &it["name"]),
    );
    assert_eq!(names, ["kernel-integers", "random-39"]);
    assert!(!ran["devices"][0]["probes"].as_object().unwrap().is_empty());
    let benchmarks = ran["machines"][0]["benchmarks"].as_array().unwrap();
    assert_eq!(benchmarks.len(), 1, "only the CPU's size: {benchmarks:?}");
    assert!(benchmarks[0]["ms"].as_f64().unwrap() > 0.0);

    let bytes = std::fs::read(folder.path("isogpu.report")).unwrap();
    let text = String::from_utf8_lossy(&bytes);
    for path in [folder.path(""), isogpu().get_program().into()] {
        assert!(!text.contains(path.to_str().unwrap().trim_end_matches('/')));
    }
    folder
        .json("compare isogpu.report isogpu.report")
        .succeeds();
}

#[test]
fn what_there_was_no_time_for_is_listed_and_is_no_pass() {
    let folder = Folder::with_kernel("");
    let outcome = folder.json("selftest --device cpu --time-limit 0.001");
    assert_eq!(outcome.status, 1);
    assert!(
        outcome
            .remarks
            .contains("no time for allocation-loop, random-0,"),
        "{}",
        outcome.remarks
    );
    assert_eq!(
        outcome.json["machines"][0]["benchmarks"][0]["remark"],
        "there was no time for it"
    );
    assert!(folder.path("isogpu.report").is_file());
}
