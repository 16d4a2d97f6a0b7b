// Cube maps. The faces are the layers +x, -x, +y, -y, +z and -z, and a filter reaches across their edges.

fn face_of(direction: vec3f) -> u32 {
    let size = abs(direction);
    let is_negative = vec3u(direction < vec3f());
    let x_or_y = select(is_negative.x, 2u + is_negative.y, size.y >= size.x);
    return select(x_or_y, 4u + is_negative.z, size.z >= max(size.x, size.y));
}

// A direction's components along a face's u, its v and its normal.
fn seen_from(face: u32, d: vec3f) -> vec3f {
    let side = select(1.0, -1.0, (face & 1u) == 1u);
    let x_or_y = select(vec3f(-side * d.z, -d.y, side * d.x), vec3f(d.x, side * d.z, side * d.y), face >= 2u);
    return select(x_or_y, vec3f(side * d.x, -d.y, side * d.z), face >= 4u);
}

// The inverse of `seen_from`.
fn direction_of(face: u32, s: vec3f) -> vec3f {
    let side = select(1.0, -1.0, (face & 1u) == 1u);
    let x_or_y = select(vec3f(side * s.z, -s.y, -side * s.x), vec3f(s.x, side * s.z, side * s.y), face >= 2u);
    return select(x_or_y, vec3f(side * s.x, -s.y, side * s.z), face >= 4u);
}

fn step_on_face(direction: vec3f, change: vec3f) -> vec3f {
    let face = face_of(direction);
    let seen = seen_from(face, direction);
    let moved = seen_from(face, change);
    return vec3f(0.5 * (moved.xy * seen.z - seen.xy * moved.z) / (seen.z * seen.z), 0.0);
}

// A cell one step off its face is the nearest texel of the next face. In half texels from the cube's centre, all
// of this is whole numbers, and so exact.
fn cube_texel(lookup: Lookup, cell: vec2i, size: vec4u) -> vec4u {
    let length = f32(size.x);
    let own = lookup.layer % 6u;
    let direction = direction_of(own, vec3f(2.0 * vec2f(cell) + 1.0 - length, length));
    let face = face_of(direction);
    let at = clamp((seen_from(face, direction).xy + length - 1.0) * 0.5, vec2f(), vec2f(length - 1.0));
    return compared(lookup, fetch(index_of(vec3u(vec2u(at), lookup.layer - own + face), size)));
}

fn cube_footprint(lookup: Lookup, cell: vec2i, size: vec4u) -> Footprint {
    let t00 = cube_texel(lookup, cell, size);
    let t10 = cube_texel(lookup, cell + vec2i(1, 0), size);
    let t01 = cube_texel(lookup, cell + vec2i(0, 1), size);
    let t11 = cube_texel(lookup, cell + vec2i(1, 1), size);
    let before = cell < vec2i();
    let after = cell + 1 >= vec2i(size.xy);
    return Footprint(
        unless_corner(before.x & before.y, t00, t10, t01, t11),
        unless_corner(after.x & before.y, t10, t00, t01, t11),
        unless_corner(before.x & after.y, t01, t00, t10, t11),
        unless_corner(after.x & after.y, t11, t00, t10, t01),
    );
}

// Only three texels meet at a cube's corner. Their mean stands in for the fourth.
fn unless_corner(is_corner: bool, value: vec4u, a: vec4u, b: vec4u, c: vec4u) -> vec4u {
    let mean = (bitcast<vec4f>(a) + bitcast<vec4f>(b) + bitcast<vec4f>(c)) * (1.0 / 3.0);
    return select(value, bitcast<vec4u>(mean), is_corner & !IS_INTEGER);
}
