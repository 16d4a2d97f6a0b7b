// Sums over a workgroup's first BINS threads, with no subgroup operations.

var<workgroup> addends: array<u32, BINS>;
var<workgroup> sixteens: array<u32, BINS / 16u>;

// The sum of `value` over the threads before this one. Every thread calls it, and may do so again at once.
fn sum_before(value: u32, thread: u32) -> u32 {
    var sum = 0u;
    if thread < BINS {
        addends[thread] = value;
    }
    workgroupBarrier();
    if thread < BINS {
        for (var other = 0u; other < 15u; other++) {
            sum += select(0u, addends[(thread & ~15u) + other], other < thread % 16u);
        }
        if thread % 16u == 15u {
            sixteens[thread / 16u] = sum + value;
        }
    }
    workgroupBarrier();
    if thread < BINS {
        for (var other = 0u; other < 15u; other++) {
            sum += select(0u, sixteens[other], other < thread / 16u);
        }
    }
    return sum;
}
