//! `printf` and `assert` in a kernel.

use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};

use isogpu::{Device, Error, ErrorKind, Feature, Kernel, Language, Printout, Profile, Translator};

use crate::common::{each_device, each_device_id, each_device_with};

fn listen(gpu: &Device) -> Receiver<Printout> {
    let (sender, receiver) = channel();
    gpu.on_print(move |printout| drop(sender.send(printout)));
    receiver
}

fn texts(printed: &Receiver<Printout>) -> Vec<String> {
    let lines = printed.try_iter().flat_map(|printout| printout.lines);
    lines.map(|line| line.text).collect()
}

/// `body` starts on line 3.
fn with_body(body: &str) -> String {
    format!(
        "enable f16; @group(0) @binding(0) var<storage, read_write> data: array<u32>;
        @compute @workgroup_size(4) fn main(@builtin(global_invocation_id) id: vec3u) {{ let i = id.x;
        {body} }}"
    )
}

/// And in strict mode, which reaches wgpu by another way.
fn under_each_policy(gpu: &Device, source: &str) -> Vec<Kernel> {
    let builder = || gpu.kernel_builder(source);
    // SAFETY: these tests' kernels stay in bounds wherever they use this.
    let unchecked = unsafe { builder().unchecked() };
    let mut builders = vec![builder(), builder().ignore_out_of_bounds(), unchecked];
    builders.extend(
        gpu.info()
            .has(Feature::StrictFloat)
            .then(|| builder().strict_float(true)),
    );
    builders.into_iter().map(|it| it.build().unwrap()).collect()
}

#[test]
fn lines_come_by_launch_and_thread_under_every_policy() {
    let source = r#"@group(0) @binding(0) var<uniform> tag: i32;
        fn show(round: u32) {
            printf("%d: round %u\n",
                tag, round,);
        }
        @compute @workgroup_size(2, 2) fn main(@builtin(global_invocation_id) id: vec3u) {
            for (var round = 0u; round < id.x; round++) { show(round); }
            workgroupBarrier();
            if id.x == 0 { printf("nothing"); return; }
        }"#;
    each_device(|gpu| {
        let printed = listen(gpu);
        for kernel in under_each_policy(gpu, source) {
            let mut expected = Vec::new();
            for tag in [7, -1] {
                kernel
                    .call()
                    .uniform("tag", tag)
                    .threads([4, 2])
                    .launch()
                    .unwrap();
                for (x, y) in (0..8).map(|at| (at % 4, at / 4)) {
                    expected.extend(
                        (0..x).map(|round| (3, [x, y, 0], format!("{tag}: round {round}"))),
                    );
                    expected.extend((x == 0).then(|| (9, [x, y, 0], "nothing".to_owned())));
                }
            }
            gpu.sync().unwrap();
            let Printout { lines, dropped, .. } = printed.try_recv().unwrap();
            assert_eq!(
                (&*lines[0].kernel, &*lines[0].file, dropped),
                ("main", "kernel.wgsl", 0)
            );
            assert_eq!(
                Vec::from_iter(lines.into_iter().map(|it| (it.line, it.thread, it.text))),
                expected
            );
        }
        gpu.sync().unwrap();
        assert!(printed.try_recv().is_err());
    });
}

/// The feature that a call needs, its arguments, and what C prints for them. `i` is 0, which no compiler knows.
const FORMATS: &[(Option<Feature>, &str, &str)] = &[
    (
        None,
        r#""%d|%5d|%-5d|%05d|%+d|% d", -7, 42, 42, -42, i, 3"#,
        "-7|   42|42   |-0042|+0| 3",
    ),
    (
        None,
        r#""%u %x %#X %#o %.4d %.0d|%c", -1, i + 255, 0xabcu, 8, 12, 0, 65"#,
        "4294967295 ff 0XABC 010 0012 |A",
    ),
    (
        None,
        r#""%d %d %d", i - 1, -2147483647 - 1, i == 0 && i < 1"#,
        "4294967295 -2147483648 1",
    ),
    (
        None,
        r#""%f %.2f %8.3f %-6.1f|%#.0f %.0f", 1.5, -0.125, 3.14159, 2.0, 3.0, 2.5"#,
        "1.500000 -0.12    3.142 2.0   |3. 2",
    ),
    (
        None,
        r#""%e %.1E %+010.2e", 12345.678, 1e-10, 0.0"#,
        "1.234568e+04 1.0E-10 +00.00e+00",
    ),
    (
        None,
        r#""%g %g %g %g %g %.3g %#g", 1e5, 1e6, 1e-4, 1.5e-5, 0.0, 999.9, 2.0"#,
        "100000 1e+06 0.0001 1.5e-05 0 1e+03 2.00000",
    ),
    (
        None,
        r#""%05f %G", bitcast<f32>(i + 0xff800000), bitcast<f32>(i + 0x7fc00000)"#,
        " -inf NAN",
    ),
    (
        None,
        r#""%u %.1f %d", id, vec2(1.0, -2.0), vec2(true, false)"#,
        "(0, 0, 0) (1.0, -2.0) (1, 0)",
    ),
    (
        None,
        r#""100%% \"é\" // ) /* ;\t\\", /* , */ "#,
        "100% \"é\" // ) /* ;\t\\",
    ),
    (
        None,
        r#""%u %u", array<vec2<u32>, 2>(vec2(5), vec2(6))[i].x, max(i, 9)"#,
        "5 9",
    ),
    (Some(Feature::F16), r#""%g", f16(i) + 0.25h"#, "0.25"),
    (
        Some(Feature::Int16),
        r#""%hd %hx", i16(i) - i16(2), i16(-1)"#,
        "-2 ffff",
    ),
    (
        Some(Feature::F64),
        r#""%.17g %lf", f64(i) + 0.1lf, vec2(1lf, 2lf)"#,
        "0.10000000000000001 (1.000000, 2.000000)",
    ),
    (
        Some(Feature::Int64),
        r#""%lld %llx", i64(i) - 5000000000li, 0x123456789abclu"#,
        "-5000000000 123456789abc",
    ),
];

fn printing(formats: &[(Option<Feature>, &str, &str)]) -> String {
    let calls = formats.iter().map(|it| format!("printf({});\n", it.1));
    with_body(&format!(
        "if i == data[0] {{ {} }}",
        String::from_iter(calls)
    ))
}

#[test]
fn formats_give_what_c_gives() {
    each_device(|gpu| {
        let printed = listen(gpu);
        let mut formats = FORMATS.to_vec();
        formats.retain(|it| it.0.is_none_or(|feature| gpu.info().has(feature)));
        let mut data = gpu.alloc::<u32>(1).unwrap();
        let kernel = gpu.kernel(&printing(&formats), "main").unwrap();
        kernel
            .call()
            .bind_mut("data", &mut data)
            .threads(4)
            .launch()
            .unwrap();
        data.download().unwrap();
        assert_eq!(
            texts(&printed),
            Vec::from_iter(formats.iter().map(|it| it.2))
        );
    });
}

#[test]
fn every_language_can_print_and_assert() {
    let portable = Vec::from_iter(
        FORMATS
            .iter()
            .copied()
            .filter(|it| it.0 != Some(Feature::F64)),
    );
    let asserting = with_body(r#"assert(i < 3, "%u", i);"#);
    for language in [
        Language::Ptx,
        Language::Spirv,
        Language::Msl,
        Language::Hlsl,
    ] {
        for source in [&printing(&portable), &asserting] {
            Translator::new(source).unchecked().to(language).unwrap();
        }
    }
}

#[test]
fn a_flood_is_cut_short_and_counted() {
    each_device(|gpu| {
        let printed = listen(gpu);
        let kernel = gpu
            .kernel(
                &with_body(r#"printf("%u", i); assert(i != 99999);"#),
                "main",
            )
            .unwrap();
        kernel.call().threads(100_000).launch().unwrap();
        assert_eq!(gpu.sync().unwrap_err().kind(), ErrorKind::AssertionFailed);
        let printout = printed.try_recv().unwrap();
        // A line of one value takes 28 bytes, and the last KiB of the MiB is kept for the longest line.
        assert_eq!((printout.lines.len(), printout.dropped), (37_412, 62_588));
        assert!(
            printout
                .lines
                .iter()
                .all(|it| it.text == it.thread[0].to_string())
        );
        assert!(
            printout
                .to_string()
                .ends_with("62588 more printed lines were dropped, for want of room\n")
        );

        kernel.call().threads(4).launch().unwrap();
        gpu.sync().unwrap();
        assert_eq!(
            printed.try_recv().map(|it| (it.lines.len(), it.dropped)),
            Ok((4, 0))
        );
    });
}

#[test]
fn replays_and_split_grids_print_too() {
    let like = |builder: isogpu::DeviceBuilder| builder.like(Profile::load("webgpu").unwrap());
    each_device_with(like, |gpu| {
        let printed = listen(gpu);
        let kernel = gpu
            .kernel(
                &with_body(r#"if i % 262144 == 1 { printf("%u", i); }"#),
                "main",
            )
            .unwrap();
        kernel.call().workgroups(65_537).launch().unwrap();
        gpu.sync().unwrap();
        assert_eq!(texts(&printed), ["1", "262145"]);

        let sequence = gpu.record(|| kernel.call().threads(4).launch()).unwrap();
        for _ in 0..2 {
            sequence.run().unwrap();
            sequence.run().unwrap();
            gpu.sync().unwrap();
            assert_eq!(texts(&printed), ["1", "1"]);
        }
    });
}

#[test]
fn every_kind_of_wait_has_handed_over_its_own_lines_when_it_ends() {
    for blocking in [false, true] {
        each_device_id(|id| {
            let gpu = &Device::builder()
                .device(id)
                .blocking(blocking)
                .open()
                .unwrap();
            let seen = Arc::new(Mutex::new(Vec::new()));
            let kept = Arc::clone(&seen);
            gpu.on_print(move |it| {
                kept.lock()
                    .unwrap()
                    .extend(it.lines.into_iter().map(|line| line.text))
            });
            let source = with_body(r#"if i == 0 { printf("%u", data[0]); }"#);
            let work = |tag: u32| {
                let mut data = gpu.upload(&[tag]).unwrap();
                let kernel = gpu.kernel(&source, "main").unwrap();
                kernel
                    .call()
                    .bind_mut("data", &mut data)
                    .threads(4)
                    .launch()
                    .unwrap();
                drop(kernel);
                match tag % 3 {
                    0 => gpu.sync().unwrap(),
                    1 => drop(data.download().unwrap()),
                    _ => drop(data.download_async().unwrap().wait().unwrap()),
                }
                assert!(seen.lock().unwrap().contains(&tag.to_string()));
            };
            std::thread::scope(|scope| {
                for thread in 0..4 {
                    scope.spawn(move || (12 * thread..12 * thread + 12).for_each(work));
                }
            });
            assert_eq!(seen.lock().unwrap().len(), 48);
        });
    }
}

#[test]
fn a_failed_assertion_poisons_what_the_launch_wrote_under_every_policy() {
    let source = with_body(
        r#"data[i] += 1;
        assert(data[i] <
            3, "%d is %.1f", i, f32(data[i]));"#,
    );
    each_device(|gpu| {
        for kernel in under_each_policy(gpu, &source) {
            let (mut data, other) = (
                gpu.upload(&[0u32, 0, 1, 0]).unwrap(),
                gpu.upload(&[5u32]).unwrap(),
            );
            kernel
                .call()
                .bind_mut("data", &mut data)
                .threads(4)
                .launch()
                .unwrap();
            assert_eq!(data.download().unwrap(), [1, 1, 2, 1]);

            kernel
                .call()
                .bind_mut("data", &mut data)
                .threads(4)
                .launch()
                .unwrap();
            let error = gpu.sync().unwrap_err();
            let start = "the assertion `data[i] < 3` failed: 2 is 3.0, in kernel `main` at kernel.wgsl:4, \
                thread (2, 0, 0), launched at ";
            assert!(
                error.message().starts_with(start) && error.message().contains(file!()),
                "{error}"
            );
            assert_eq!(
                (error.kind(), error.text("condition")),
                (ErrorKind::AssertionFailed, Some("data[i] < 3"))
            );
            assert_eq!(
                (data.download(), other.download()),
                (Err(error), Ok(vec![5]))
            );
            data.fill(0).unwrap();
            data.download().unwrap();
        }
    });
}

#[test]
fn a_threads_first_fault_is_the_one_that_is_told() {
    each_device(|gpu| {
        for (body, kind) in [
            ("assert(data[i + 9] == 1);", ErrorKind::OutOfBounds),
            (
                "assert(i + 9 < arrayLength(&data),); data[i + 9] = 1;",
                ErrorKind::AssertionFailed,
            ),
        ] {
            let mut data = gpu.upload(&[1u32; 4]).unwrap();
            let kernel = gpu.kernel(&with_body(body), "main").unwrap();
            kernel
                .call()
                .bind_mut("data", &mut data)
                .threads(4)
                .launch()
                .unwrap();
            assert_eq!(data.download().unwrap_err().kind(), kind);
        }
    });
}

#[test]
fn a_call_works_in_a_module_in_a_loops_header_and_in_code_that_never_runs() {
    let module = r#"fn show(it: ptr<storage, u32, read_write>) {
        for (printf("from"); *it < 2; printf("%u", *it)) { *it += 1; }
        assert(*it == 2);
        return;
        printf("never %u", *it); assert(false);
    }"#;
    let source = format!(
        "import package::debug::show; {}",
        with_body("if i == 0 { show(&data[0]); show(&data[1]); }")
    );
    each_device(|gpu| {
        let printed = listen(gpu);
        let kernel = gpu
            .kernel_builder(&source)
            .module("debug.wesl", module)
            .build()
            .unwrap();
        let mut data = gpu.upload(&[0u32, 3]).unwrap();
        kernel
            .call()
            .bind_mut("data", &mut data)
            .threads(4)
            .launch()
            .unwrap();
        let error = gpu.sync().unwrap_err();
        assert_eq!(
            (error.text("file"), error.number("line")),
            (Some("debug.wesl"), Some(3)),
            "{error}"
        );
        let expected =
            ["from", "1", "2", "from"].map(|it| format!("debug.wesl:2: thread (0, 0, 0): {it}\n"));
        assert_eq!(printed.try_recv().unwrap().to_string(), expected.concat());
    });
}

#[test]
fn a_kernels_own_functions_and_comments_are_left_alone() {
    let own =
        "fn assert(a: u32) { data[a] = 7; } fn printf(a: u32) -> u32 { return a; } // printf(\"";
    let gpu = Device::open("cpu").unwrap();
    let mut data = gpu.alloc::<u32>(4).unwrap();
    let kernel = gpu
        .kernel(&(with_body("assert(printf(i));") + own), "main")
        .unwrap();
    kernel
        .call()
        .bind_mut("data", &mut data)
        .threads(4)
        .launch()
        .unwrap();
    assert_eq!(data.download().unwrap(), [7; 4]);
}

fn refusal(body: &str) -> Option<Error> {
    Translator::new(&with_body(body)).to(Language::Spirv).err()
}

#[test]
fn a_wrong_call_is_refused_with_its_line() {
    let too_many = format!(r#"printf("{}"{});"#, "%u".repeat(33), ",i".repeat(33));
    for (body, says) in [
        (r#"printf("%u %u", i);"#, "takes 2 value(s), not 1"),
        (
            r#"printf("%f", i);"#,
            "value 1 is u32, which `%f` cannot print; use `%d`",
        ),
        (r#"printf("%u %x", i, 1.0);"#, "value 2 is f32"),
        (r#"printf("%s", i);"#, "`%s` is not one of"),
        (r#"printf("%", i);"#, "`%` is not one of"),
        (r#"printf("%999d", i);"#, "at most 100"),
        (r#"printf("%f", mat2x2f());"#, "not a scalar or a vector"),
        (r#"printf("%u", "i");"#, "is a string"),
        (r#"printf("\q");"#, "escapes"),
        (r#"printf("open);"#, "never closed"),
        (r#"printf("%u",, i);"#, "expected an expression"),
        (r#"let n = printf("a");"#, "returns no value"),
        ("printf(i);", "expected a format"),
        ("assert();", "takes a condition"),
        (
            r#"assert(i > 0, "%u %u", id, i);"#,
            "is 16, over the limit of 12",
        ),
        (
            r#"printf("a"); printf("%u", missing); assert(true);"#,
            "missing",
        ),
        ("assert(id);", "bool"),
        (&too_many, "is 33, over the limit of 32"),
    ] {
        let error = refusal(body).expect(body);
        assert_eq!(
            (error.kind(), error.number("line")),
            (ErrorKind::InvalidKernel, Some(3)),
            "{error}"
        );
        let message = error.message();
        assert!(message.contains(says) && message.contains(body), "{error}");
    }
}

#[test]
fn no_damage_to_a_call_causes_a_panic() {
    let body = r#"assert(array<u32, 1>()[i] < 2, "é\"%-5.2lu", /*x*/ i,); printf("%g", 1.0);"#;
    for (at, character) in body.char_indices() {
        let damaged = format!("{}{}", &body[..at], &body[at + character.len_utf8()..]);
        let error = refusal(&damaged);
        assert!(
            error
                .as_ref()
                .is_none_or(|it| it.kind() == ErrorKind::InvalidKernel),
            "{damaged}: {error:?}"
        );
    }
}

#[test]
fn printing_is_no_race() {
    let gpu = Device::builder()
        .device("cpu".parse().unwrap())
        .sanitize(true)
        .open()
        .unwrap();
    let printed = listen(&gpu);
    let kernel = gpu
        .kernel(&with_body(r#"printf("%u", i);"#), "main")
        .unwrap();
    kernel.call().threads(8).launch().unwrap();
    gpu.sync().unwrap();
    assert_eq!(texts(&printed).concat(), "01234567");
}

#[cfg(feature = "cli")]
#[test]
fn the_commands_show_printed_lines_and_failed_assertions() {
    let body = r#"printf("%u%c", i, 27); data[i] = i; assert(arrayLength(&data) == 4);"#;
    let folder = crate::run_command::Folder::with_kernel(with_body(body));
    let line = r"k.wgsl:3: thread (2, 0, 0): 2\u{1b}";
    for command in ["run", "check --device cpu --save k.report"] {
        let outcome = folder
            .json(&format!("{command} k.wgsl --threads 4 --out data=out.npy"))
            .succeeds();
        assert_eq!(
            outcome.remarks.matches(line).count(),
            1,
            "{}",
            outcome.remarks
        );
    }
    let failed = folder.json("run k.wgsl --threads 8 --out data=failed.npy");
    assert_eq!(
        (failed.status, &failed.json["error"]["kind"]),
        (1, &"assertion-failed".into())
    );
    assert!(failed.remarks.contains(line) && !folder.path("failed.npy").exists());
}
