// Where a texel lies in its image's buffer.
//
// The host defines DIMENSIONS, ARRAYED, LEVELS, FIRST_ROW, CHECKS and REPORTS, and the variables `extents` and
// `first_fault`.

// Past the end of every image, so that the access is dropped.
const NOWHERE = 0xffffffffu;

// A level's width, height, and depth or layers, and the index of its first texel.
fn extent(level: u32) -> vec4u {
    if LEVELS == 1u {
        return extents[FIRST_ROW];
    } else {
        return extents[FIRST_ROW + min(level, LEVELS - 1u)];
    }
}

fn index_of(at: vec3u, size: vec4u) -> u32 {
    return (at.z * size.y + at.y) * size.x + at.x + select(size.w, 0u, LEVELS == 1u);
}

// `fault` is a site plus one, an index and a length. One condition makes this three selects on a GPU.
fn report(outside: bool, fault: vec3u) {
    if REPORTS {
        if outside & (first_fault.x == 0u) {
            first_fault = vec4u(fault, 0u);
        }
    }
}

// An access has four sites, from `site` on: for x, y, z or the layer, and the level.
fn locate(site: u32, at: vec3u, level: u32) -> u32 {
    let size = extent(level);
    var index = index_of(at, size);
    if CHECKS {
        var outside = at.x >= size.x;
        var fault = vec3u(site + 1u, at.x, size.x);
        if DIMENSIONS > 1u {
            fault = select(vec3u(site + 2u, at.y, size.y), fault, outside);
            outside |= at.y >= size.y;
        }
        if DIMENSIONS > 2u || ARRAYED {
            fault = select(vec3u(site + 3u, at.z, size.z), fault, outside);
            outside |= at.z >= size.z;
        }
        fault = select(fault, vec3u(site + 4u, level, LEVELS), level >= LEVELS);
        outside |= level >= LEVELS;
        report(outside, fault);
        index = select(index, NOWHERE, outside);
    }
    return index;
}

fn dimensions(site: u32, level: u32) -> vec3u {
    report(level >= LEVELS, vec3u(site + 4u, level, LEVELS));
    return select(extent(level).xyz, vec3u(), level >= LEVELS);
}
