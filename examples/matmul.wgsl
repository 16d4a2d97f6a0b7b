// c = a * b, for n by n matrices in row-major order. Launch n by n threads.
//
// A workgroup walks along one strip of tiles of `a` and one of `b`, and holds a tile of each in
// workgroup memory, so that each value that it fetches is used TILE times.

const TILE = 16u;

@group(0) @binding(0) var<storage, read> a: array<f32>;
@group(0) @binding(1) var<storage, read> b: array<f32>;
@group(0) @binding(2) var<storage, read_write> c: array<f32>;
@group(0) @binding(3) var<uniform> n: u32;

var<workgroup> a_tile: array<array<f32, TILE>, TILE>;
var<workgroup> b_tile: array<array<f32, TILE>, TILE>;

@compute @workgroup_size(TILE, TILE)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_id) local: vec3u) {
    let row = id.y;
    let column = id.x;
    var sum = 0.0;
    for (var start = 0u; start < n; start += TILE) {
        var from_a = 0.0;
        var from_b = 0.0;
        if row < n && start + local.x < n {
            from_a = a[row * n + start + local.x];
        }
        if column < n && start + local.y < n {
            from_b = b[(start + local.y) * n + column];
        }
        a_tile[local.y][local.x] = from_a;
        b_tile[local.y][local.x] = from_b;
        workgroupBarrier();
        for (var k = 0u; k < TILE; k++) {
            sum += a_tile[local.y][k] * b_tile[k][local.x];
        }
        workgroupBarrier();
    }
    if row < n && column < n {
        c[row * n + column] = sum;
    }
}
