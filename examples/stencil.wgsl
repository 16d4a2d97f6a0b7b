// One explicit step of the heat equation on a grid with insulated edges. Launch width by height threads.

struct Grid {
    width: u32,
    height: u32,
    // The diffusivity times the time step, over the square of the spacing. Stable up to 0.25.
    rate: f32,
}

@group(0) @binding(0) var<storage, read> before: array<f32>;
@group(0) @binding(1) var<storage, read_write> after: array<f32>;
@group(0) @binding(2) var<uniform> grid: Grid;

fn at(x: u32, y: u32) -> f32 {
    return before[y * grid.width + x];
}

@compute @workgroup_size(32, 8)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let x = id.x;
    let y = id.y;
    if x >= grid.width || y >= grid.height {
        return;
    }
    let centre = at(x, y);
    let around = at(max(x, 1u) - 1u, y) + at(min(x + 1u, grid.width - 1u), y)
        + at(x, max(y, 1u) - 1u) + at(x, min(y + 1u, grid.height - 1u));
    after[y * grid.width + x] = centre + grid.rate * (around - 4.0 * centre);
}
