//! Time as a result. No test here depends on how fast the machine is.

use super::machines::edit_description;
use super::{DOUBLE, check_on_cpu, folder_with};

fn looped(on_launch: &str, on_repeat: &str) -> String {
    let launch = "{ launch = 'double', threads = 64, bind.data = 'data' ";
    let steps = format!(
        "{{ sort = 'data' }}, {{ repeat = 3 {on_repeat}, steps = [{launch}{on_launch} }}] "
    );
    DOUBLE.replace(launch, &steps)
}

#[test]
fn each_step_is_timed_and_can_be_bounded() {
    let folder = folder_with(&[("c.toml", &looped(", max_ms = 60_000", ""))]);
    let outcome = folder.check_everywhere("c.toml --save a.report").succeeds();
    for result in outcome
        .results(0)
        .iter()
        .filter(|it| it["status"] != "skipped")
    {
        let times = result["times"].as_array().unwrap();
        let steps = Vec::from_iter(
            times
                .iter()
                .map(|it| format!("{} {}", it["place"]["step"], it["rounds"])),
        );
        assert_eq!(steps, [r#""1" 1"#, r#""2.1" 3"#]);
        assert!(times[1]["total_ms"].as_f64() > times[1]["slowest_round_ms"].as_f64());
    }
    check_on_cpu(&looped(", max_ms = 1e-9", ""))
        .fails()
        .says("step 2.1 (launch double) took");
    check_on_cpu(&looped("", ", max_ms = 1e-9"))
        .fails()
        .says("step 2 (repeat) took");
    check_on_cpu(&looped(", max_ms = -1", "")).is_refused("invalid-file", "`max_ms`");
}

#[test]
fn a_slower_step_and_a_launch_past_a_watchdog_are_named() {
    let folder = folder_with(&[("c.toml", &looped("", ""))]);
    folder
        .call("check c.toml --device cpu --save a.report")
        .succeeds();
    for (name, ms) in [("quick.report", 100.0), ("slow.report", 3000.0)] {
        edit_description(&folder, "a.report", name, |report| {
            let step = &mut report["body"]["cases"][0]["runs"][0]["outcome"]["times"][1];
            (step["total_ms"], step["slowest_launch_ms"]) = ((3.0 * ms).into(), ms.into());
        });
    }
    let outcome = folder.call("compare quick.report slow.report").succeeds();
    assert_eq!(
        outcome.findings("slower"),
        "step 2.1 (launch double) took 3000.000 ms on cpu@slow, and 100.000 ms on cpu@quick"
    );
    assert_eq!(
        outcome.findings("watchdog"),
        "a launch of step 2.1 (launch double) took 3.0 s on cpu@slow, which is past Windows's 2 s"
    );
    assert_eq!(
        folder
            .call("compare slow.report quick.report")
            .findings("slower"),
        ""
    );
}
