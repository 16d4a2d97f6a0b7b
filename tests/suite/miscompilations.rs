//! Expressions that a driver's compiler has got wrong, and that isogpu writes another way.

use isogpu::{Language, Translator};

use crate::common::each_device;

type Case = (&'static str, fn(i32, i32, i32) -> i32);

const CASES: &[Case] = &[
    ("max(abs(a), b)", |a, b, _| a.wrapping_abs().max(b)),
    ("max(max(b, -a), c)", |a, b, c| {
        b.max(a.wrapping_neg()).max(c)
    }),
    ("min(min(-b, a), c)", |a, b, c| {
        b.wrapping_neg().min(a).min(c)
    }),
    ("max(max(c * -1, a), 7)", |a, _, c| {
        c.wrapping_neg().max(a).max(7)
    }),
    ("clamp(abs(c), a, b)", |a, b, c| {
        c.wrapping_abs().max(a).min(b)
    }),
    ("i32(countOneBits(unpack4xU8(u32(a))[b & 3]))", |a, b, _| {
        a.to_le_bytes()[b as usize & 3].count_ones() as i32
    }),
    ("unpack4xI8(u32(a))[b & 3]", |a, b, _| {
        (a.to_le_bytes()[b as usize & 3] as i8).into()
    }),
];

fn source(expression: &str) -> String {
    format!(
        "@group(0) @binding(0) var<storage, read_write> data: array<vec4i>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {{
            let a = data[id.x].x; let b = data[id.x].y; let c = data[id.x].z;
            data[id.x].w = {expression};
        }}"
    )
}

#[test]
fn chains_of_extremes_keep_their_negations_and_bytes_their_width() {
    let values = [i32::MIN, -0x1234_5678, -9, 0, 2, 5, 0x7fff_80fe, i32::MAX];
    let rows: Vec<_> = (0..512)
        .map(|at| [values[at % 8], values[at / 8 % 8], values[at / 64], 0])
        .collect();
    each_device(|gpu| {
        for (expression, expected) in CASES {
            let kernel = gpu.kernel(&source(expression), "main").unwrap();
            let mut data = gpu.upload(&rows).unwrap();
            kernel
                .call()
                .bind_mut("data", &mut data)
                .threads(512)
                .launch()
                .unwrap();
            for [a, b, c, found] in data.download().unwrap() {
                assert_eq!(found, expected(a, b, c), "{expression} of {a}, {b}, {c}");
            }
        }
    });
}

/// This holds the workaround in place on machines that have no such GPU.
#[test]
fn the_ptx_has_no_signed_extreme_for_the_driver_to_fuse() {
    for (expression, _) in CASES {
        let ptx = Translator::new(&source(expression))
            .to(Language::Ptx)
            .unwrap();
        let ptx = String::from_utf8(ptx).unwrap();
        assert!(
            !ptx.contains(" max.s32") && !ptx.contains(" min.s32"),
            "{expression}"
        );
    }
}
