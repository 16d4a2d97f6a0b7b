//! The case format, and the built-in suite.

use serde_json::{Value, json};

use super::{DOUBLE, SORT, check_on_cpu, folder_with};

#[test]
fn the_built_in_suite_passes_and_blames_the_right_steps() {
    let folder = folder_with(&[]);
    let outcome = folder.check_everywhere("--save all.report").succeeds();
    assert!(std::fs::metadata(folder.path("all.report")).unwrap().len() < 2 << 20);
    let cases = outcome.json["cases"].as_array().unwrap();
    assert!(cases.len() >= 20);
    for (name, blamed, noticed) in [
        ("overrun-in-a-loop", "launch store", json!("read d")),
        ("loss-in-a-loop", "launch store", json!("allocate d")),
        ("wrapped-index", "launch couple", json!("sync")),
        ("late-fault", "launch store", json!("sync")),
        ("late-fault-blocking", "launch store", Value::Null),
    ] {
        let at = cases.iter().position(|it| it["name"] == name).unwrap();
        for result in outcome.results(at) {
            let errors = result["errors"].as_array().unwrap();
            assert!(!errors.is_empty());
            for error in errors {
                assert_eq!(
                    (&error["blamed"]["action"], &error["noticed"]["action"]),
                    (&json!(blamed), &noticed),
                    "{name}"
                );
                assert!(
                    !error["error"]["message"].as_str().unwrap().contains(".rs"),
                    "{error}"
                );
            }
        }
    }
}

/// Stored cases and reports depend on these for ever.
#[test]
fn generators_and_fingerprints_never_change() {
    let outcome = check_on_cpu(
        "steps = [{ read = 'a' }, { read = 'b' }, { read = 'c' }, { read = 'd' }, { read = 'e' }, { read = 'f' }]
         seed = 7
         sizes.n = [1, 3]
         [buffers]
         a = { type = 'u64', shape = 2, generate = 'uniform' }
         b = { type = 'i32', shape = 'n', generate = 'uniform', low = -50, high = 50 }
         c = { type = 'f64', shape = 2, generate = 'normal' }
         d = { type = 'c64', shape = 1, generate = 'phase' }
         e = { type = 'u8', shape = 3, generate = 'bits', seed = 1 }
         f = { type = 'f32', shape = 2, generate = 'uniform' }",
    )
    .succeeds();
    let reads = outcome.results(0)[0]["reads"].as_array().unwrap();
    let values = Value::from_iter(reads.iter().map(|it| it["first_values"].clone()));
    assert_eq!(
        (values, &outcome.json["cases"][0]["fingerprint"]),
        (
            json!([
                ["10828851929978696713", "10480656230011130871"],
                ["14", "-13"],
                ["-0.03756378202626162", "-0.43291153253284737"],
                ["0.86265475-0.5057932j"],
                ["48", "103", "171"],
                ["-0.93675977", "-0.85218066"]
            ]),
            &json!("5c036ed4a3183738")
        )
    );
}

#[test]
fn a_fingerprint_follows_the_work_and_not_its_spelling() {
    let fingerprint = |text: &str| check_on_cpu(text).json["cases"][0]["fingerprint"].clone();
    let respelt = "version = 1\nname = 'other' # why not\n[buffers.keys]\ngenerate = 'uniform'\nshape = 500\n\
        type = 'u32'\n[[steps]]\nsort = 'keys'\ndescending = false\n[[steps]]\nread = 'keys'";
    assert_eq!(fingerprint(SORT), fingerprint(respelt));
    assert_ne!(fingerprint(SORT), fingerprint(&SORT.replace("500", "501")));
    assert_ne!(fingerprint(SORT), fingerprint(&format!("seed = 1\n{SORT}")));
}

#[test]
fn a_case_saved_on_windows_is_the_same_case() {
    let text = DOUBLE
        .replace("generate = 'ramp'", "file = 'data\\x.csv'")
        .replace("read = 'data'", "read = 'data', expect.fill = 3");
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let folder = folder_with(&[("unix.toml", &text), ("bom.toml", &windows)]);
    folder.write(
        "utf16.toml",
        Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes)),
    );
    std::fs::create_dir(folder.path("data")).unwrap();
    folder.write("data/x.csv", "x\r\n".to_owned() + &"1.5\r\n".repeat(64));
    let outcome = folder.call("check . --device cpu").succeeds();
    let fingerprint = |case: usize| outcome.json["cases"][case]["fingerprint"].as_str().unwrap();
    assert_eq!([fingerprint(0), fingerprint(1)], [fingerprint(2); 2]);
}

#[test]
fn mistakes_are_refused_with_their_cause_and_place() {
    let buffer = "buffers.x = { type = 'f32', shape = 4 }";
    let nested = format!(
        "steps = [{}{}]",
        "{ repeat = 1, steps = [".repeat(10),
        "] }".repeat(10)
    );
    for (text, says) in [
        ("stepz = []", "line 2: unknown field `stepz`"),
        (
            "[[steps]]\nread = 'x'\n[[steps]]\nsort = 'x'\nbackwards = true",
            "line 4: unknown field `backwards`",
        ),
        (
            "[[steps]]\nrepeat = 2\nsteps = [\n{ read = 'x', tolerance.ulp = 1 }]",
            "line 5: unknown field `ulp`",
        ),
        ("steps = [{ read = '' }]", "line 2: `read` cannot be empty"),
        (
            "steps = [{ sync = false }]",
            "`sync` cannot be empty or false",
        ),
        ("steps = [{ raed = 'x' }]", "this one has `raed`"),
        (
            "steps = [{ read = 'x', fails = 'oops' }]",
            "line 2: unknown variant `oops`",
        ),
        ("steps = [{ read = 'x' }", "line 2"),
        ("version = 2\nnew_key = 1", "format version 2"),
        ("", "no steps"),
        (
            "steps = [{ read = 'y' }]",
            "step 1 (read y): there is no buffer `y`",
        ),
        (
            "steps = [{ repeat = 2, steps = [{ read = 'x' }, { free = 'x' }] }]",
            "step 1.1 (read x) in round 2: `x` has been freed",
        ),
        (
            "steps = [{ read = 'x', expect.values = [1, 2] }]",
            "2 elements do not have the shape (4,)",
        ),
        ("steps = [{ fft = 'x' }]", "a transform is of c64"),
        (
            "buffers.y = { type = 'u8', values = [256] }",
            "buffer `y`: value 0 is 256, which u8 cannot hold",
        ),
        (
            "buffers.y = { type = 'u8', values = [[1, 2], [3]] }",
            "not all of one length",
        ),
        (
            "buffers.y = { type = 'u8', shape = 2, generate = 'ramp', high = 3 }",
            "`high` does not go with",
        ),
        (
            "buffers.y = { type = 'u8', shape = 2 }\nsteps = [{ read = 'y', tolerance.absolute = -1 }]",
            "finite, and not negative",
        ),
        (
            "buffers.y = { type = 'u8', shape = 5_000_000_000, fill = 1 }",
            "over the limit of 4294967296",
        ),
        (
            "steps = [{ repeat = 9_999_999_999, steps = [] }]",
            "over the limit of 10000000 steps",
        ),
        (
            "steps = [{ repeat = 10_001, steps = [{ read = 'x' }] }]",
            "over the limit of 10000 reads",
        ),
        (
            "like = 'some.json'\nsteps = [{ read = 'x' }]",
            "has to be one of",
        ),
        (&nested, "deeper than the limit of 8"),
    ] {
        let outcome = check_on_cpu(&format!("{buffer}\n{text}"));
        outcome.is_refused("invalid-file", says);
        outcome.says("c.toml");
    }
    check_on_cpu("buffers.x.file = 'gone.npy'").is_refused("io", "gone.npy");
    check_on_cpu(&DOUBLE.replace("'f32'", "'u32'"))
        .is_refused("invalid-binding", "it takes f32, not u32");
}

#[test]
fn a_buffer_whose_size_overflows_is_over_the_limit() {
    let huge = DOUBLE.replace(
        "shape = 64, generate = 'ramp'",
        "shape = 9223372036854775807",
    );
    check_on_cpu(&huge.replace("{ read = 'data' }", "{ sync = true }"))
        .fails()
        .says("limit-exceeded");
}

#[test]
fn native_code_needs_the_users_flag() {
    let checked = DOUBLE.replace(
        "read = 'data'",
        "read = 'data', expect = { generate = 'ramp', step = 2 }",
    );
    for key in [
        "out_of_bounds = 'unchecked'",
        "twin.ptx = 'not even read on the CPU'",
    ] {
        let folder = folder_with(&[("c.toml", &format!("{checked}\nkernels.double.{key}"))]);
        folder
            .call("check c.toml --device cpu")
            .is_refused("invalid-argument", "--allow-native");
        let allowed = folder
            .call("check c.toml --device cpu --allow-native")
            .succeeds();
        assert_eq!(
            allowed.remarks.contains("no twin runs"),
            key.starts_with("twin")
        );
    }
}

#[test]
fn the_reference_follows_copies_rows_axes_and_real_transforms() {
    let case = "
        steps = [
            { copy = 'keys', into = 'sorted' },
            { sort = 'sorted', values = 'order', descending = true },
            { read = 'sorted' },
            { read = 'order' },
            { fft = 'real', into = 'half', axes = [2, 0], norm = 'forward' },
            { read = 'half' },
            { fft = 'any', into = 'real', axes = [2, 0], inverse = true },
            { read = 'real' },
        ]
        [buffers]
        keys = { type = 'f64', shape = [3, 50], generate = 'bits' }
        sorted = { type = 'f64', shape = [3, 50] }
        order = { type = 'u64', shape = [3, 50], generate = 'ramp' }
        real = { type = 'f32', shape = [6, 2, 5], generate = 'normal' }
        half = { type = 'c64', shape = [4, 2, 5] }
        any = { type = 'c64', shape = [4, 2, 5], generate = 'normal' }";
    let outcome = folder_with(&[("c.toml", case)])
        .check_everywhere("c.toml")
        .succeeds();
    for result in outcome.results(0) {
        assert_eq!(result["compared_with"], Value::Null);
        assert!(
            result["reads"]
                .as_array()
                .unwrap()
                .iter()
                .all(|it| it["distance"]["agrees"] == true)
        );
    }
}

#[test]
fn padded_types_are_packed_for_the_kernel() {
    let case = "
        steps = [
            { repeat = 2, steps = [{ launch = 'k', threads = 2, bind.points = 'p', set.by = { shift = [1, 2, 3] } }] },
            { read = 'p', expect.values = [[2, 4, 6], [12, 14, 16]] },
        ]
        buffers.p = { type = 'f32', values = [[0, 0, 0], [10, 10, 10]] }
        kernels.k.source = '''
            struct By { shift: vec3f }
            @group(0) @binding(0) var<storage, read_write> points: array<vec3f>;
            @group(0) @binding(1) var<uniform> by: By;
            @compute @workgroup_size(2) fn k(@builtin(global_invocation_id) id: vec3u) { points[id.x] += by.shift; }'''";
    folder_with(&[("c.toml", case)])
        .check_everywhere("c.toml")
        .succeeds();
}

#[test]
fn an_error_has_to_be_of_the_expected_kind_step_and_fields() {
    let case = |first: &str, second: &str| {
        let launch = "launch = 'double', bind.data = 'data', threads";
        let steps = format!("steps = [{{ {launch} = 64 {first} }}, {{ {launch} = 65 {second} }}]");
        check_on_cpu(&format!(
            "{steps}\n{}",
            &DOUBLE[DOUBLE.find("buffers").unwrap()..]
        ))
    };
    let expected = ", fails = 'out-of-bounds'";
    case("", expected).succeeds();
    let twice = |second| {
        let launch = "launch = 'double', bind.data = 'data', threads = 65";
        let steps =
            format!("steps = [{{ {launch} {expected} }}, {second}]").replace("LAUNCH", launch);
        check_on_cpu(&format!(
            "{steps}\n{}",
            &DOUBLE[DOUBLE.find("buffers").unwrap()..]
        ))
    };
    twice("{ LAUNCH, fails = 'out-of-bounds' }").succeeds();
    twice("{ LAUNCH }")
        .fails()
        .says("step 2 (launch double) was out of bounds too");
    twice("{ read = 'data', expect.fill = 0 }")
        .fails()
        .says("step 2 (read data) gave no values");
    case("", "")
        .fails()
        .says("step 2 (launch double): out-of-bounds");
    case("", ", fails = 'device-lost'")
        .fails()
        .says("step 2 (launch double): out-of-bounds");
    case(expected, expected)
        .fails()
        .says("step 1 (launch double) did not fail with out-of-bounds");
    case("", &format!("{expected}, fails_with.length = 9"))
        .fails()
        .says("`length` is 64, not 9");
}

#[test]
fn a_loop_whose_memory_grows_is_not_flat() {
    let outcome = check_on_cpu(
        "steps = [{ repeat = 4, flat_memory = true, steps = [{ read = 'late', every = 3 }] }]
         buffers.late = { type = 'u32', shape = 1000 }",
    );
    outcome.fails().says("live bytes went from 0 to 4000");
}

#[test]
fn a_missing_feature_is_a_skip_and_a_run_of_skips_fails() {
    let double =
        "steps = [{ fft = 'x' }, { read = 'x' }]\nbuffers.x = { type = 'c128', shape = 8 }";
    let folder = folder_with(&[("a.toml", double), ("b.toml", SORT)]);
    let outcome = folder
        .call("check . --device cpu --like apple-m1")
        .succeeds();
    assert_eq!(
        (outcome.statuses(0), outcome.statuses(1)),
        (vec!["skipped"], vec!["passed"])
    );
    outcome.says("`f64`");
    folder
        .call("check a.toml --device cpu --like apple-m1")
        .fails();
    folder
        .call("check a.toml --device cpu --like apple-m1 --save a.report")
        .fails();
}

#[test]
fn one_device_and_no_expectation_is_success_only_if_it_is_saved() {
    let folder = folder_with(&[("c.toml", DOUBLE)]);
    let outcome = folder.call("check c.toml --device cpu").fails();
    assert!(
        outcome.json["summary"]
            .as_str()
            .unwrap()
            .starts_with("nothing was compared")
    );
    folder
        .call("check c.toml --device cpu --save c.report")
        .succeeds();
}

#[test]
fn a_known_difference_passes_until_it_goes_away() {
    let known = "known = [{ device = 'cpu', reason = 'see the ticket' }]";
    let wrong = SORT.replace("read = 'keys'", "read = 'keys', expect.fill = 0");
    assert_eq!(
        check_on_cpu(&format!("{known}\n{wrong}"))
            .succeeds()
            .statuses(0),
        ["known"]
    );
    check_on_cpu(&format!("{known}\n{SORT}"))
        .fails()
        .says("has gone away: see the ticket");
    check_on_cpu(&format!("{}\n{wrong}", known.replace("cpu", "metal"))).fails();
}
