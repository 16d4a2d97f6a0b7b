//! PTX that is damaged, unknown, refused by name or over a limit. None of this needs a compiler.

use std::time::{Duration, Instant};

use isogpu::{CudaCompiler, Device, Error, ErrorKind, Language, Translator};

use crate::random_kernels::Random;

/// A kernel whose `body` starts on line 4.
fn module(declarations: &str, body: &str) -> String {
    format!(
        ".version 8.0 .target sm_90 .address_size 64 {declarations}
        .entry k(.param .u64 data) .reqntid 64 {{ .reg .b32 %r<9>; .reg .b64 %a<9>; .reg .pred %p<9>;
        ld.param.u64 %a0, [data]; ld.global.u32 %r0, [%a0]; setp.eq.u32 %p0, %r0, 0;
        {body}
        ret; }}"
    )
}

fn refusal(declarations: &str, body: &str) -> Error {
    let ptx = module(declarations, body);
    Translator::new(&ptx).interface().map(drop).expect_err(body)
}

#[test]
fn damage_is_refused_with_its_line() {
    for (body, words) in [
        ("add.s32 %r1, %r0;", "takes a result and 2 operands"),
        ("add.s32 %r1, %r0, %r99;", "`%r99` is not declared"),
        (
            "add.s64 %r1, %r0, %r0;",
            "does not have the instruction's type",
        ),
        ("add.s32 %r1 %r0, 1;", "expected `,` or `;`"),
        ("bra NOWHERE;", "`NOWHERE` is not declared"),
        ("A: A: mov.u32 %r1, 0;", "defined twice"),
        ("@%r0 ret;", "must be a predicate"),
        ("mov.u32 %r1, 1é;", "PTX has no"),
        ("/* ret;", "never ends"),
        ("ld.global.v2.u32 %r1, [%a0];", "moves 2 values"),
    ] {
        let error = refusal("", body);
        let found = (error.kind(), error.number("line"));
        assert_eq!(found, (ErrorKind::InvalidKernel, Some(4)), "{error}");
        assert!(error.message().contains(words), "{error}");
    }
}

#[test]
fn what_is_not_supported_is_named_with_its_line() {
    let functions =
        ".extern .func cudaLaunchDevice(); .extern .func malloc(); .extern .func far();";
    for (body, words) in [
        (
            "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%a1, %a2}, {%a0}, {%a0}, {%a1, %a2};",
            "tensor-core",
        ),
        (
            "tex.1d.v4.s32.s32 {%r1, %r2, %r3, %r4}, [%a0, {%r0}];",
            "textures",
        ),
        ("mov.u32 %r1, %envreg1;", "grid-wide syncs"),
        ("barrier.cluster.arrive;", "clusters"),
        ("mov.u32 %r1, %cluster_ctarank;", "clusters"),
        ("call cudaLaunchDevice;", "launches from the device"),
        ("call malloc;", "allocating memory"),
        ("call far;", "another file"),
        ("bar.sync 1, 32;", "part of a block"),
        (
            "@%p0 bra B; A: add.s32 %r0, %r0, 1; B: add.s32 %r0, %r0, 2; bra A;",
            "irreducible",
        ),
        ("frobnicate.s32 %r1, %r0;", "`frobnicate.s32`"),
        ("add.sideways.s32 %r1, %r0, 1;", "`add.sideways.s32`"),
    ] {
        let error = refusal(functions, body);
        let found = (error.kind(), error.number("line"));
        assert_eq!(found, (ErrorKind::Unsupported, Some(4)), "{error}");
        assert!(error.message().contains(words), "{error}");
    }
    let error = refusal(".func again() { call again; }", "call again;");
    assert!(error.message().contains("recursion (`again`)"), "{error}");
}

#[test]
fn what_is_over_a_limit_is_refused() {
    let chain = (0..70).map(|at| format!(".func f{}() {{ call f{at}; }}", at + 1));
    let chain = String::from_iter(chain) + ".func f0() { ret; }";
    let loops = String::from_iter((0..70).map(|at| format!("L{at}: add.s32 %r0, %r0, 1;")))
        + &String::from_iter((0..70).rev().map(|at| format!("@%p0 bra L{at};")));
    for (declarations, body, words) in [
        (&*chain, "call f70;", "nesting of calls"),
        ("", &loops, "nesting of loops"),
        ("", &("{".repeat(70) + &"}".repeat(70)), "nesting of braces"),
        ("", ".local .b8 own[300000];", "local memory"),
        ("", ".shared .b8 all[3000000];", "shared memory"),
        (
            ".global .b8 far[2000000000];",
            "mov.u64 %a1, far;",
            "variables",
        ),
    ] {
        let error = refusal(declarations, body);
        let message = error.message();
        assert!(
            message.contains(words) && message.contains("over the limit"),
            "{error}"
        );
    }
}

/// Each kernel of `ptx` in a module of its own, as words with the space that follows them.
fn kernels_of(ptx: &str) -> Vec<Vec<String>> {
    let ptx = ptx.split("\n\t.file").next().unwrap();
    let (mut shared, mut kernels) = (String::new(), Vec::new());
    for piece in ptx.split_inclusive("\n}\n") {
        let (before, kernel) = piece.split_at(piece.find(".entry").unwrap_or(piece.len()));
        shared += before.trim_end_matches(".visible ");
        kernels.extend((!kernel.is_empty()).then_some(kernel));
    }
    let words = |kernel| {
        let text = format!("{shared}{kernel}");
        let lines = text.split_inclusive('\n').map(|it| it.trim_start());
        let lines = lines.filter(|it| !it.starts_with("//") && !it.starts_with(".loc\t"));
        let words =
            lines.flat_map(|it| it.split_inclusive([' ', '\n', '.', ',', ';', '[', ']', '+']));
        words.map(str::to_owned).collect()
    };
    kernels.into_iter().map(words).collect()
}

/// Most changes swap a word for one that is spelt much like it, so that many get past the parser.
fn mutate(words: &mut Vec<String>, donor: &[String], random: &mut Random) {
    const NUMBERS: [&str; 8] = [
        "0",
        "-1",
        "3",
        "33",
        "65536",
        "2147483648",
        "4294967295",
        "-9223372036854775808",
    ];
    let mut below = |count: usize| (random.bits() % count as u64) as usize;
    let (at, from) = (below(words.len()), below(donor.len()));
    let end_of_line = |words: &[String], at: usize| {
        let rest = words[at..].iter().position(|it| it.ends_with('\n'));
        rest.map_or(words.len(), |it| at + it + 1)
    };
    let line = |words: &[String], at| {
        let start = end_of_line(words, at);
        start..end_of_line(words, start)
    };
    let own = words[at].clone();
    let kind = |word: &str| {
        (
            word.starts_with('%'),
            word.starts_with('$'),
            word.chars().last(),
        )
    };
    match below(10) {
        0 => drop(words.drain(line(words, at))),
        1 => drop(words.splice(line(words, at), donor[line(donor, from)].to_vec())),
        2 => {
            let copy = words[line(words, below(words.len()))].to_vec();
            let start = line(words, at).start;
            words.splice(start..start, copy);
        }
        3 => words[at] = char::from(below(256) as u8).to_string(),
        4 | 5 => {
            let is_number = |it: &&mut String| it.starts_with(|it: char| it.is_ascii_digit());
            if let Some(word) = words[at..].iter_mut().find(is_number) {
                word.replace_range(
                    ..word
                        .trim_end_matches(|it: char| !it.is_alphanumeric())
                        .len(),
                    NUMBERS[below(8)],
                );
            }
        }
        _ => {
            let source = if own.starts_with(['%', '$']) {
                &words[below(words.len())..]
            } else {
                &donor[from..]
            };
            words[at] = source
                .iter()
                .find(|it| kind(it) == kind(&own))
                .unwrap_or(&own)
                .clone();
        }
    }
}

/// `ISOGPU_FUZZ_SECONDS` makes it go on for that long, and adds the test kernels to what it starts from.
#[test]
fn mutated_ptx_is_lifted_or_refused_with_its_line() {
    let seconds = std::env::var("ISOGPU_FUZZ_SECONDS").map_or(0, |it| it.parse().unwrap());
    let mut corpus = kernels_of(include_str!("../../../benches/kernels.ptx"));
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suite/cuda/kernels");
    for name in [
        "control", "floats", "halves", "integers", "memory", "newer", "threads",
    ] {
        if seconds > 0 {
            let compiler =
                CudaCompiler::new().compute_capability(if name == "newer" { 90 } else { 75 });
            let ptx = compiler.compile_file(format!("{folder}/{name}.cu"));
            corpus.extend(kernels_of(&ptx.unwrap()));
        }
    }
    let cpu = Device::builder()
        .device("cpu".parse().unwrap())
        .open()
        .unwrap();
    let end = Instant::now() + Duration::from_secs(seconds);
    let (mut lifted, mut refused) = (0, 0);
    // Processes that go on at once try different seeds.
    let first = if seconds > 0 {
        u64::from(std::process::id()) << 32
    } else {
        0
    };
    for seed in (first..).take_while(|&seed| seed < first + 300 || Instant::now() < end) {
        let mut random = Random(seed);
        let [own, donor] = [(); 2].map(|()| &corpus[random.bits() as usize % corpus.len()]);
        let mut words = own.clone();
        (0..=seed % 3).for_each(|_| mutate(&mut words, donor, &mut random));
        let ptx = words.concat();
        if !ptx.starts_with(".version ") {
            continue;
        }
        let translator = Translator::new(&ptx).workgroup_size([64, 1, 1]);
        let attempt = std::panic::AssertUnwindSafe(|| match seed % 16 {
            0 => translator.to(Language::Spirv).map(drop),
            1..8 => translator.to(Language::Ptx).map(drop),
            _ => cpu
                .kernel_builder(&ptx)
                .workgroup_size([64, 1, 1])
                .build()
                .map(drop),
        });
        match std::panic::catch_unwind(attempt) {
            Ok(Ok(())) => lifted += 1,
            Ok(Err(error)) if is_explained(&error) => refused += 1,
            other => panic!("{ptx}\nseed {seed}: {other:?}"),
        }
    }
    println!("{lifted} lifted, and {refused} refused");
    assert!(lifted > 50 && refused > 50);
}

fn is_explained(error: &Error) -> bool {
    let is_of_the_whole = ["no kernel", "one of its kernels", "32-bit addresses"]
        .iter()
        .any(|it| error.message().contains(it));
    match error.kind() {
        ErrorKind::InvalidKernel | ErrorKind::Unsupported => {
            is_of_the_whole || error.number("line").is_some()
        }
        kind => kind == ErrorKind::LimitExceeded,
    }
}
