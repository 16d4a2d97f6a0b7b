//! Workers, remote machines, reports and `compare`.

use serde_json::Value;

#[cfg(unix)]
use super::this_isogpu;
use super::{DOUBLE, ENDLESS, SORT, folder_with};
use crate::run_command::Folder;

/// Writes `to` as the report `from` with each section changed, under right checksums.
pub(super) fn rewrite(
    folder: &Folder,
    from: &str,
    to: &str,
    mut change: impl FnMut(usize, &mut Vec<u8>),
) {
    let bytes = std::fs::read(folder.path(from)).unwrap();
    let (title, mut rest) = bytes.split_at("isogpu report 1\n".len());
    let mut changed = title.to_vec();
    for number in 0.. {
        let Some((length, body)) = rest.split_first_chunk() else {
            break;
        };
        let (section, after) = body.split_at(u64::from_le_bytes(*length) as usize);
        let (mut section, mut crc) = (section.to_vec(), flate2::Crc::new());
        change(number, &mut section);
        crc.update(&section);
        changed.extend(
            [
                &(section.len() as u64).to_le_bytes()[..],
                &section,
                &crc.sum().to_le_bytes(),
            ]
            .concat(),
        );
        rest = &after[4..];
    }
    folder.write(to, changed);
}

pub(super) fn edit_description(folder: &Folder, from: &str, to: &str, edit: impl Fn(&mut Value)) {
    rewrite(folder, from, to, |number, section| {
        if number == 0 {
            let mut description: Value = serde_json::from_slice(section).unwrap();
            edit(&mut description);
            *section = description.to_string().into_bytes();
        }
    });
}

/// Holds `a.report`, of one case on the CPU.
fn saved(case: &str) -> Folder {
    let folder = folder_with(&[("c.toml", case)]);
    folder
        .call("check c.toml --device cpu --save a.report")
        .succeeds();
    folder
}

#[test]
fn a_hang_is_that_cases_outcome_and_a_new_worker_goes_on() {
    let folder = folder_with(&[("a.toml", ENDLESS), ("b.toml", SORT)]);
    let outcome = folder.call("check . --device cpu --deadline 4").fails();
    assert_eq!(
        (outcome.statuses(0), outcome.statuses(1)),
        (vec!["timed-out"], vec!["passed"])
    );
}

#[cfg(unix)]
#[test]
fn a_crash_is_that_cases_outcome_and_a_new_worker_goes_on() {
    // It dies in the middle of any long reply.
    let script = format!(
        "{} \"$@\" | dd bs=1 count=30000 2> /dev/null; echo 'last words' >&2; kill -9 $$",
        this_isogpu().replace('+', " ")
    );
    let long = SORT.replace("500", "50_000");
    let folder = folder_with(&[("a.toml", &long), ("b.toml", SORT), ("worker.sh", &script)]);
    let outcome = folder
        .call("check . --device cpu --remote sh+worker.sh")
        .fails();
    assert_eq!(
        (outcome.statuses(0), outcome.statuses(1)),
        (vec!["passed", "crashed"], vec!["passed"; 2])
    );
    outcome.says("SIGKILL");
    outcome.says("last words");
}

/// The mock driver faults in a process's third launch, and fails every call from then on.
#[cfg(all(feature = "cuda", target_os = "linux"))]
#[test]
fn a_cuda_fault_is_that_cases_outcome_and_a_new_worker_goes_on() {
    crate::mock_cuda::with_mock("faults", || {
        let launch = "{ launch = 'double', threads = 64, bind.data = 'data' }";
        let faulty = DOUBLE.replace(launch, &format!("{{ repeat = 3, steps = [{launch}] }}"));
        let folder = folder_with(&[
            ("a.toml", &faulty),
            ("b.toml", &SORT.replace("{ sort = 'keys' },", "")),
        ]);
        let outcome = folder.call("check . --device cuda").fails();
        assert_eq!(
            (outcome.statuses(0), outcome.statuses(1)),
            (vec!["error"], vec!["passed"])
        );
        outcome.says("step 1.1 (launch double) in round 1");
        outcome.says("CUDA error 719");
    });
}

#[cfg(unix)]
#[test]
fn a_remote_worker_gets_the_cases_files_and_may_print_a_banner() {
    let script = format!(
        "printf 'Welcome\\nno newline'; cd /; exec {} \"$@\"",
        this_isogpu().replace('+', " ")
    );
    let case = DOUBLE.replace("generate = 'ramp'", "file = 'x.npy'");
    let folder = folder_with(&[("c.toml", &case), ("my worker.sh", &script)]);
    folder.save("x.npy", &[64], &[1.5f32; 64]);
    let outcome = folder
        .call("check c.toml --device cpu --remote sh+'my+worker.sh'")
        .succeeds();
    let remote = &outcome.results(0)[1];
    assert_eq!(
        (&remote["device"], &remote["compared_with"]),
        (&"cpu@remote".into(), &"cpu".into())
    );
    assert_eq!(remote["reads"][0]["first_values"][0], "3.0");
}

#[cfg(unix)]
#[test]
fn a_remote_that_is_no_worker_is_refused_with_its_words() {
    let folder = folder_with(&[
        ("c.toml", SORT),
        ("gone.sh", "echo 'no route' >&2; exit 255"),
        ("newer.sh", "echo 'isogpu reply 2'; cat > /dev/null"),
    ]);
    let refusal = |command: &str, says| {
        folder
            .call(&format!("check c.toml --remote {command}"))
            .is_refused("no-device", says)
    };
    refusal("sh+gone.sh", "no route");
    refusal("sh+newer.sh", "format version 2");
    refusal("./absent", "cannot start");
    folder
        .call("check c.toml --device metal:7")
        .is_refused("no-device", "metal:7");
}

#[test]
fn compare_finds_the_odd_one_out() {
    let folder = saved(DOUBLE);
    rewrite(&folder, "a.report", "b.report", |_, _| {});
    rewrite(&folder, "a.report", "odd.report", |number, section| {
        if number == 1 {
            section[40..44].copy_from_slice(&21f32.to_le_bytes());
        }
    });
    folder.call("compare a.report b.report").succeeds();
    let pair = folder.call("compare a.report odd.report").fails();
    assert_eq!(
        (pair.statuses(0), pair.findings("odd-one-out")),
        (vec!["baseline", "differs"], String::new())
    );
    let three = folder.call("compare odd.report a.report b.report").fails();
    assert_eq!(three.statuses(0), ["differs", "passed", "passed"]);
    assert_eq!(three.findings("odd-one-out"), "cpu@odd");
    three.says("[10] 21.0 against 20.0");
}

#[test]
fn a_case_that_fails_on_one_machine_only_is_a_difference() {
    let wide = DOUBLE
        .replace("size(64)", "size(512)")
        .replace("shape = 64", "shape = 512");
    let folder = saved(&wide);
    folder
        .call("check c.toml --device cpu --like webgpu --save b.report")
        .fails();
    let outcome = folder.call("compare a.report b.report").fails();
    assert_eq!(outcome.results(0)[1]["summary"], "limit-exceeded");
}

#[test]
fn compare_lists_the_cases_that_do_not_match_up() {
    let folder = saved(DOUBLE);
    folder.write("d.toml", SORT);
    folder
        .call("check . --device cpu --save more.report")
        .succeeds();
    let outcome = folder.call("compare a.report more.report").succeeds();
    assert!(
        outcome.json["unmatched"][0]
            .as_str()
            .unwrap()
            .ends_with("is only in more")
    );

    folder
        .call("check c.toml --device cpu --seed 5 --save other.report")
        .succeeds();
    let outcome = folder.call("compare a.report other.report").fails();
    assert!(
        outcome.json["unmatched"][1]
            .as_str()
            .unwrap()
            .contains("another case has its name")
    );
}

#[test]
fn a_damaged_report_is_refused_with_the_cause_and_place() {
    let folder = saved(DOUBLE);
    let good = std::fs::read(folder.path("a.report")).unwrap();
    let refused = |says: &str| {
        let outcome = folder.call("compare a.report bad.report");
        outcome.is_refused("invalid-file", says);
        outcome.says("bad.report");
    };
    let flipped = |at: usize| {
        Vec::from_iter(
            good.iter()
                .enumerate()
                .map(|(it, byte)| byte ^ u8::from(it == at)),
        )
    };
    for (bytes, says) in [
        (Vec::new(), "cut short at byte 0"),
        (
            good[..100].to_vec(),
            "cut short at byte 100, in the description",
        ),
        (good[..good.len() - 9].to_vec(), "in array 1 of 1"),
        (flipped(200), "the description, from byte 24 on, is corrupt"),
        (flipped(good.len() - 9), "array 1 of 1, from byte"),
        (flipped(22), "cut short"),
        ([&good[..], b"x"].concat(), "more bytes"),
        (
            [b"isogpu report 2", &good[15..]].concat(),
            "format version 2",
        ),
        (
            [b"isogpu report 1\r", &good[15..]].concat(),
            "line ends were changed",
        ),
        (b"{}".to_vec(), "does not start as an isogpu report"),
    ] {
        folder.write("bad.report", bytes);
        refused(says);
    }
    for (pointer, says) in [
        ("/body/cases/0/runs/0/device", "not listed"),
        (
            "/body/cases/0/runs/0/reads/0/array",
            "values that are not there",
        ),
        ("/body/devices/0/machine", "on no machine"),
        ("/arrays/0/shape/0", "corrupt"),
    ] {
        edit_description(&folder, "a.report", "bad.report", |it| {
            *it.pointer_mut(pointer).unwrap() = (1u64 << 40).into()
        });
        refused(says);
    }
    edit_description(&folder, "a.report", "later.report", |it| {
        it["body"]["added_later"] = true.into()
    });
    folder.call("compare a.report later.report").succeeds();
}

#[test]
fn arrays_archives_tables_and_folders_are_compared() {
    crate::common::run_with_numpy(include_str!("dumps.py"), &[]);
}

/// It also proves that version 1 of the format still opens.
#[test]
fn the_recorded_h100_report_agrees_with_this_machine() {
    let recorded = include_bytes!("../../../reports/h100.report");
    assert!(recorded.len() < 2 << 20);
    let folder = folder_with(&[]);
    folder.write("h100.report", recorded);
    folder.call("check --device cpu --only sort-floats --only fft-steps --only wrong-calls --save here.report").succeeds();
    let outcome = folder.call("compare here.report h100.report").succeeds();
    assert_eq!(outcome.json["cases"].as_array().unwrap().len(), 3);
    assert!(
        outcome
            .results(0)
            .iter()
            .any(|it| it["device"] == "cuda:0@h100")
    );
}
