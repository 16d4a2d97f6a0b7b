// Keys and their digits. src/ops/sort/portable.rs puts `Key`, `Value` and the constants before this, and
// planned.wgsl or counted.wgsl, through which kernels read the job's lengths.

struct Job {
    // The bits to invert in a rank, for signed keys and for descending order.
    flip: vec2u,
    row_len: u32,
    rows: u32,
    row_tiles: u32,
    // The workgroups that count a row, and the tiles that each of them takes.
    row_chunks: u32,
    chunk_tiles: u32,
    // Which digit, from the lowest.
    place: u32,
    // 31 reverses each team of order.wgsl, which makes every tile need its repair; else 0.
    lane_flip: u32,
    // Which no compiler can know.
    zero: u32,
}

@group(0) @binding(0) var<uniform> job: Job;

const THREADS = 256u;
const BINS = 256u;
const PLACES = 4u * KEY_WORDS;

// Ascends in the sorted output.
fn rank_of(key: Key) -> vec2u {
    return plain_rank(key) ^ job.flip;
}

fn digit_of(key: Key, place: u32) -> u32 {
    let rank = rank_of(key);
    return (select(rank.y, rank.x, (KEY_WORDS == 2u) & (place < 4u)) >> (place % 4u * 8u)) & 255u;
}

// Where a chunk's count of `bin` is in the table of count.wgsl.
fn chunk_entry(chunk: u32, bin: u32) -> u32 {
    return (job.rows * job.row_tiles + chunk) * BINS + bin;
}
