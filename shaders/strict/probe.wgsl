// Shows what a device's floats do. src/shader/raise/probe.rs fills in the operands, and judges the results.
// This file is included for one width, with the width in place of the suffix N.

struct Row { operands: array<Bits_N, 3>, results: array<Bits_N, 12> }

@group(0) @binding(0) var<storage, read_write> rows: array<Row>;

fn constant(bits: Bits_N) -> Float_N { return hide_N(float_N(bits)); }
fn plus(a: Float_N, b: Float_N) -> Float_N { return fma(a, constant(ONE_N), b); }
fn minus(a: Float_N, b: Float_N) -> Float_N { return fma(b, constant(ONE_N | SIGN_N), a); }
fn times(a: Float_N, b: Float_N) -> Float_N { return fma(a, b, constant(SIGN_N)); }

fn give(row: u32, at: u32, result: Float_N) { rows[row].results[at] = bits_N(result); }

@compute @workgroup_size(1)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) groups: vec3u) {
    hidden_zero = min(group.x, groups.x) - group.x;
    let row = group.x;
    let operands = rows[row].operands;
    let a = constant(operands[0]);
    let b = constant(operands[1]);
    let c = constant(operands[2]);

    give(row, 0, a + b);
    give(row, 1, a * b);
    give(row, 2, fma(a, b, c));
    give(row, 3, fma(a, b, float_N(bits_N(a * b) ^ (SIGN_N + Bits_N(hidden_zero)))));

    give(row, 4, plus(a, plus(b, c)));
    give(row, 5, minus(minus(plus(a, b), a), b));
    give(row, 6, minus(times(a, b), c));
    give(row, 7, plus(times(a, b), times(a, c)));
    give(row, 8, times(times(a, c), b));
    give(row, 9, minus(c, c));

    rows[row].results[10] = quotient_N(operands[0], operands[1]);
    rows[row].results[11] = root_N(operands[0] & ~SIGN_N);
}
