use std::sync::Arc;

use crate::shader::{BoundsPolicy, Options, Role, Shader, Source, Variant};

fn shader(body: &str, bounds: BoundsPolicy) -> Shader {
    let text = format!(
        "struct Scene {{ count: atomic<u32>, lights: array<vec4f> }}
        @group(0) @binding(0) var<storage, read_write> data: array<u32>;
        @group(0) @binding(1) var<storage, read> other: array<u32>;
        @group(0) @binding(2) var<storage, read_write> scene: Scene;
        var<workgroup> tile: array<array<u32, 16>, 64>;
        const TABLE = array(array(1u, 2u), array(3u, 4u));
        fn set_to(p: ptr<function, u32>, to: u32) {{ *p = to; }}
        fn clear(p: ptr<function, u32>) {{ set_to(p, 0u); }}
        @compute @workgroup_size(64)
        fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_id) local: vec3u,
                @builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) groups: vec3u) {{
            let i = id.x;
            {body}
        }}"
    );
    let name = "test.wgsl".to_owned();
    let options = Options {
        bounds,
        ..Options::default()
    };
    Shader::parse(Arc::new(Source { name, text }), options).unwrap()
}

fn guarded(body: &str) -> Vec<String> {
    let program = shader(body, BoundsPolicy::Report).program(Variant::default());
    let sites = program.unwrap().sites.into_iter();
    sites.map(|site| site.variable).collect()
}

#[test]
fn indices_that_are_provably_in_range_get_no_check() {
    for body in [
        "tile[local.x][i & 15u] = 1u;",
        "tile[i % 64u][i >> 28u] = 1u;",
        "tile[min(i, 63u)][clamp(i32(i), 0, 15)] = 1u;",
        "tile[local.x / 2u + 32u][select(3u, 15u, i > 9u)] = 1u;",
        "for (var k = 0u; k < 16u; k++) { tile[0][k] = k; }",
        "if local.x > 0u { tile[local.x - 1u][0] = 1u; }",
        "if id.x >= arrayLength(&data) { return; } data[id.x] = 1u;",
        "if i < arrayLength(&scene.lights) { scene.lights[i].x = 1.0; }",
    ] {
        assert_eq!(guarded(body), [""; 0], "{body}");
    }
}

#[test]
fn indices_that_only_look_in_range_are_checked() {
    for (body, variable) in [
        ("tile[local.x + 1u][0] = 1u;", "tile"),
        ("tile[local.x - 1u][0] = 1u;", "tile"),
        ("tile[i32(i) % 64][0] = 1u;", "tile"),
        ("tile[min(i32(i), 63)][0] = 1u;", "tile"),
        ("tile[(i + 1u) / (i & 1u)][0] = 1u;", "tile"),
        (
            "for (var k = 0u; k <= 16u; k++) { tile[0][k] = k; }",
            "tile[0]",
        ),
        (
            "for (var k = 0u; k < 16u;) { k++; tile[0][k] = k; }",
            "tile[0]",
        ),
        (
            "var k = i; if k < 16u { set_to(&k, i); tile[0][k] = k; }",
            "tile[0]",
        ),
        (
            "var k = i; if k < 16u { loop { tile[0][k] = k; k++; if k > i { break; } } }",
            "tile[0]",
        ),
        (
            "var k = i; loop { if k >= 16u { continue; } continuing { tile[0][k] = k; break if true; } }",
            "tile[0]",
        ),
        ("if i < 16u { } tile[0][i] = 1u;", "tile[0]"),
        ("if i <= arrayLength(&data) { data[i] = 1u; }", "data"),
        ("if i < arrayLength(&other) { data[i] = 1u; }", "data"),
        ("data[0] = 1u;", "data"),
        ("scene.lights[i].x = 1.0;", "scene.lights"),
    ] {
        assert_eq!(guarded(body), [variable], "{body}");
    }
}

#[test]
fn every_variant_of_every_policy_is_a_valid_module() {
    let body = "var local_array = array(1u, 2u, 3u);
        clear(&local_array[i]);
        let column = mat2x2f(1, 2, 3, 4)[i];
        let loaded = workgroupUniformLoad(&tile[group.x][groups.y]);
        if i == 9u { return; }
        data[i64(i)] = TABLE[i][other[i]] + u32(column[i]) + loaded + arrayLength(&other);
        scene.lights[i32(i)][i] = f32(atomicAdd(&scene.count, local_array[i]));";
    for bounds in [
        BoundsPolicy::Report,
        BoundsPolicy::Ignore,
        BoundsPolicy::Unchecked,
    ] {
        for (split_grid, windows) in [(false, false), (true, false), (false, true), (true, true)] {
            let variant = Variant {
                split_grid,
                windows,
                ..Variant::default()
            };
            let program = shader(body, bounds).program(variant).unwrap();
            let has = |role| program.slots.iter().any(|slot| slot.role == role);
            assert_eq!(has(Role::Report), bounds == BoundsPolicy::Report);
            assert_eq!(has(Role::Grid), split_grid);
            assert_eq!(has(Role::Windows), windows);
            assert_eq!(program.sites.is_empty(), bounds == BoundsPolicy::Unchecked);
        }
    }
}
