// Shows how a device rounds. Every operand comes from a buffer, so that nothing is folded.

// a = 1 + 2^-12 twice and -(1 + 2^-11), each twice over; then a subnormal, 1 and 100,000.
@group(0) @binding(0) var<storage, read> operands: array<f32>;
@group(0) @binding(1) var<storage, read_write> answers: array<f32>;

@compute @workgroup_size(1)
fn arithmetic() {
    answers[0] = operands[0] * operands[1] + operands[2];
    answers[1] = fma(operands[3], operands[4], operands[5]);
    answers[2] = operands[6] * operands[7];
    let one = operands[7];
    let rounds = u32(operands[8]);
    var sum = 0.0;
    for (var round = 0u; round < rounds; round++) {
        sum += one;
    }
    answers[3] = sum;
}
