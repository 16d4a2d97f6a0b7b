// The lengths of a sort of one row, where the job has only the most that they can be.

// This launch's share of the count, from shaders/count/share.wgsl.
@group(0) @binding(8) var<uniform> share: vec4u;

fn in_use(capacity: u32) -> u32 { return share.w; }
fn row_len() -> u32 { return share.w; }
fn row_tiles() -> u32 { return (row_len() + TILE - 1u) / TILE; }
fn row_chunks() -> u32 { return min(row_tiles(), job.row_chunks); }
fn chunk_tiles() -> u32 { return (row_tiles() + row_chunks() - 1u) / row_chunks(); }
