// Filtering and gathering, by the formulas of Vulkan's "Image Operations", which WebGPU follows.
//
// The host defines `fetch`, IS_CUBE, and the sampler: ADDRESS_MODE, MAG_LINEAR, MIN_LINEAR, MIPMAP_LINEAR,
// SAMPLER_ROW, COMPARES and `passes`.

struct Lookup {
    at: vec3f,
    layer: u32,
    offset: vec3i,
    reference: f32,
}

// Two by two texels, named by their x and y.
struct Footprint {
    t00: vec4u,
    t10: vec4u,
    t01: vec4u,
    t11: vec4u,
}

// Keeps a position, even a NaN, where it converts to the same integer everywhere.
fn bounded(position: vec3f) -> vec3f {
    const FAR = vec3f(0x1p30f);
    let is_near = (bitcast<vec3u>(position) & vec3u(0x7fffffffu)) < vec3u(157u << 23u);
    return select(select(FAR, -FAR, bitcast<vec3i>(position) < vec3i()), position, is_near);
}

// In texels from the first texel's centre. `round` keeps a driver from fusing the product with the subtraction,
// so that all backends pick the same texels and weights.
fn from_first_centre(at: vec3f, size: vec4u) -> vec3f {
    return bounded(round(at * (vec3f(size.xyz) * 0x1p23f)) * 0x1p-23f - 0.5);
}

fn wrap(cell: i32, length: u32, mode: u32) -> u32 {
    // Mirrored about the image's first edge.
    let distance = u32(cell ^ (cell >> 31u));
    let repeated = distance % length;
    let mirrored = distance % (2u * length);
    var wrapped = min(u32(max(cell, 0)), length - 1u);
    wrapped = select(wrapped, select(repeated, length - 1u - repeated, cell < 0), mode == REPEAT);
    return select(wrapped, min(mirrored, 2u * length - 1u - mirrored), mode == MIRROR_REPEAT);
}

fn texel(lookup: Lookup, cell: vec3i, size: vec4u) -> vec4u {
    var at = vec3u(wrap(cell.x, size.x, ADDRESS_MODE.x), 0u, lookup.layer);
    if DIMENSIONS > 1u {
        at.y = wrap(cell.y, size.y, ADDRESS_MODE.y);
    }
    if DIMENSIONS > 2u {
        at.z = wrap(cell.z, size.z, ADDRESS_MODE.z);
    }
    return compared(lookup, fetch(index_of(at, size)));
}

fn compared(lookup: Lookup, value: vec4u) -> vec4u {
    if COMPARES {
        let reference = select(lookup.reference, saturate(lookup.reference), ENCODING == UNORM);
        return vec4u(bitcast<u32>(f32(passes(reference, bitcast<f32>(value.x)))));
    } else {
        return value;
    }
}

fn footprint(lookup: Lookup, cell: vec3i, size: vec4u) -> Footprint {
    if IS_CUBE {
        return cube_footprint(lookup, cell.xy, size);
    } else {
        return Footprint(
            texel(lookup, cell, size),
            texel(lookup, cell + vec3i(1, 0, 0), size),
            texel(lookup, cell + vec3i(0, 1, 0), size),
            texel(lookup, cell + vec3i(1, 1, 0), size),
        );
    }
}

fn blend(a: vec4u, b: vec4u, weight: f32) -> vec4u {
    let start = bitcast<vec4f>(a);
    return bitcast<vec4u>(start + (bitcast<vec4f>(b) - start) * weight);
}

fn bilinear(texels: Footprint, weight: vec3f) -> vec4u {
    return blend(blend(texels.t00, texels.t10, weight.x), blend(texels.t01, texels.t11, weight.x), weight.y);
}

fn linear(lookup: Lookup, size: vec4u) -> vec4u {
    let position = from_first_centre(lookup.at, size);
    let cell = vec3i(floor(position)) + lookup.offset;
    let weight = position - floor(position);
    if DIMENSIONS == 1u {
        return blend(texel(lookup, cell, size), texel(lookup, cell + vec3i(1, 0, 0), size), weight.x);
    } else if DIMENSIONS == 2u {
        return bilinear(footprint(lookup, cell, size), weight);
    } else {
        let near = bilinear(footprint(lookup, cell, size), weight);
        return blend(near, bilinear(footprint(lookup, cell + vec3i(0, 0, 1), size), weight), weight.z);
    }
}

fn nearest(lookup: Lookup, size: vec4u) -> vec4u {
    return texel(lookup, vec3i(floor(bounded(lookup.at * vec3f(size.xyz)))) + lookup.offset, size);
}

fn filtered(lookup: Lookup, level: u32, is_minified: bool) -> vec4u {
    if MAG_LINEAR && MIN_LINEAR {
        return linear(lookup, extent(level));
    } else if !MAG_LINEAR && !MIN_LINEAR {
        return nearest(lookup, extent(level));
    } else if is_minified == MIN_LINEAR {
        return linear(lookup, extent(level));
    } else {
        return nearest(lookup, extent(level));
    }
}

fn look_up(at: vec3f, layer: u32, offset: vec3i, reference: f32) -> Lookup {
    let layers = extent(0u).z;
    if IS_CUBE {
        let face = face_of(at);
        let seen = seen_from(face, at);
        let cube = min(layer, layers / 6u - 1u);
        return Lookup(vec3f(seen.xy / seen.z * 0.5 + 0.5, 0.0), cube * 6u + face, offset, reference);
    } else {
        return Lookup(at, select(0u, min(layer, layers - 1u), ARRAYED), offset, reference);
    }
}

fn sample_level(lookup: Lookup, requested: f32) -> vec4u {
    let allowed = bitcast<vec2f>(extents[SAMPLER_ROW].xy);
    let lod = clamp(bounded(vec3f(requested)).x, allowed.x, allowed.y);
    let level = min(lod, f32(LEVELS - 1u));
    if LEVELS == 1u {
        return filtered(lookup, 0u, lod > 0.0);
    } else if MIPMAP_LINEAR {
        var value = filtered(lookup, u32(level), lod > 0.0);
        let weight = level - floor(level);
        if weight > 0.0 {
            value = blend(value, filtered(lookup, u32(level) + 1u, true), weight);
        }
        return value;
    } else {
        return filtered(lookup, u32(ceil(level + 0.5)) - 1u, lod > 0.0);
    }
}

// The level at which one pixel, over which `at` changes by `dx` and `dy`, covers one texel.
fn level_of(at: vec3f, dx: vec3f, dy: vec3f) -> f32 {
    var steps = mat2x3f(dx, dy);
    if IS_CUBE {
        steps = mat2x3f(step_on_face(at, dx), step_on_face(at, dy));
    }
    let size = vec3f(extent(0u).xyz);
    let x = steps[0] * size;
    let y = steps[1] * size;
    return 0.5 * log2(max(max(dot(x, x), dot(y, y)), 0x1p-100f));
}

// In the order of WGSL's `textureGather`.
fn gather(lookup: Lookup) -> array<vec4u, 4> {
    let size = extent(0u);
    let texels = footprint(lookup, vec3i(floor(from_first_centre(lookup.at, size))) + lookup.offset, size);
    return array(texels.t01, texels.t11, texels.t10, texels.t00);
}
