// The lengths of a sort, where the host knows them.

fn in_use(capacity: u32) -> u32 { return capacity; }
fn row_len() -> u32 { return job.row_len; }
fn row_tiles() -> u32 { return job.row_tiles; }
fn row_chunks() -> u32 { return job.row_chunks; }
fn chunk_tiles() -> u32 { return job.chunk_tiles; }
