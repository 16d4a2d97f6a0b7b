// Sums over a workgroup's threads, with no subgroup operations.

var<workgroup> addends: array<u32, THREADS>;
var<workgroup> sixteens: array<u32, THREADS / 16u>;

// The sum of `value` over the threads before this one. It may be called again at once.
fn sum_before(value: u32, thread: u32) -> u32 {
    addends[thread] = value;
    workgroupBarrier();
    var sum = 0u;
    for (var other = 0u; other < 15u; other++) {
        sum += select(0u, addends[(thread & ~15u) + other], other < thread % 16u);
    }
    if thread % 16u == 15u {
        sixteens[thread / 16u] = sum + value;
    }
    workgroupBarrier();
    for (var other = 0u; other < 15u; other++) {
        sum += select(0u, sixteens[other], other < thread / 16u);
    }
    return sum;
}
