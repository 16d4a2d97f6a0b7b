//! Damages a kernel's text a little, so that it often stays valid in a way that no author would write.

use super::Random;

/// What the generator never writes.
pub const SPECIMENS: &[&str] = &[
    include_str!("../../../examples/histogram.wgsl"),
    include_str!("../../../examples/matmul.wgsl"),
    include_str!("../../../examples/nbody.wgsl"),
    include_str!("../../../examples/stencil.wgsl"),
    "enable f16;
    override SIZE = 8u;
    override SCALE: f32 = 2.0;
    struct Head { @size(32) count: atomic<u32>, turn: mat3x2<f32>, items: array<vec3<i32>> }
    struct Ids { @builtin(local_invocation_index) local: u32, @builtin(num_workgroups) groups: vec3<u32> }
    const TABLE = array(vec2(1, 2), vec2(3, 4));
    @group(0) @binding(0) var<storage, read_write> head: Head;
    @group(0) @binding(1) var<uniform> turns: array<mat2x4<f32>, 3>;
    @group(1) @binding(0) var<storage, read_write> sums: array<atomic<u32>, 4>;
    var<immediate> pushed: vec4<u32>;
    var<workgroup> tile: array<vec2<f32>, SIZE>;
    var<private> own: array<f32, 2> = array(SCALE, 1.0);
    fn bump(p: ptr<private, f32>) -> f32 { *p += 1; return *p; }
    @compute @workgroup_size(SIZE, 1) fn main(ids: Ids, @builtin(subgroup_invocation_id) lane: u32) {
        let old = atomicCompareExchangeWeak(&sums[lane], 1u, pushed[ids.local]);
        head.items[ids.local] = vec3<i32>(TABLE[old.old_value], 1);
        tile[lane] = head.turn * vec3<f32>(bump(&own[lane]));
        let seen = workgroupUniformLoad(&tile[ids.groups.x]);
        let parts = frexp(seen * SCALE);
        head.turn[lane][1] = subgroupAdd(turns[2][lane].x) + modf(parts.fract).whole.y;
        own[0] = max(abs(seen.x), f32(subgroupShuffle(parts.exp, 1u).y));
        atomicAdd(&head.count, arrayLength(&head.items) << subgroupBallot(old.exchanged).x);
        storageBarrier();
    }",
];

/// Words that can often stand for one another.
const FAMILIES: &[&str] = &[
    "i32 u32 f32 f16 f64 i64 u64 i16 u16 bool",
    "vec2 vec3 vec4 mat2x2 mat3x2 mat2x4 mat4x3 array atomic",
    "0 1 2 3 5 31 32 64 255 65536 2147483647 4294967295 1e38 0.0 true",
    "0u 1u 3u 32u 33u 1024u 0x40000000u 0x7fffffffu 0xffffffffu 1li 1lu 1h 1lf",
    "+ - * / % & | ^ < > ! ~",
    "let var const override",
    "break continue return discard",
    "function private workgroup storage uniform immediate",
    "abs sign floor fract round sqrt sin exp log length normalize transpose determinant frexp modf all any \
    countOneBits firstLeadingBit reverseBits quantizeToF16 pack2x16float unpack4x8snorm subgroupAdd subgroupMax \
    subgroupAnd subgroupInclusiveMul subgroupBroadcastFirst quadSwapX dpdx",
    "min max dot step pow atan2 cross distance reflect ldexp subgroupShuffle subgroupShuffleUp subgroupBroadcast",
    "clamp select fma mix smoothstep extractBits refract faceForward",
    "atomicAdd atomicSub atomicMin atomicMax atomicAnd atomicXor atomicExchange atomicStore",
    "workgroupBarrier storageBarrier subgroupBarrier textureBarrier",
];

fn tokens(mut text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let word = text.find(|c: char| !c.is_alphanumeric() && c != '_');
        let (token, rest) = text.split_at(word.unwrap_or(text.len()).max(first.len_utf8()));
        tokens.push(token);
        text = rest;
    }
    tokens
}

pub fn mutate(source: &str, random: &mut Random) -> String {
    let moves_lines = random.one_in(4);
    let mut pieces = match moves_lines {
        true => source.split_inclusive('\n').collect(),
        false => tokens(source),
    };
    let count = pieces.len() as u32;
    loop {
        let [at, other] = [(); 2].map(|()| random.below(count) as usize);
        let mut families = FAMILIES.iter().map(|it| it.split(' ').collect::<Vec<_>>());
        match (
            families.find(|it| it.contains(&pieces[at])),
            random.below(40),
        ) {
            // One type for another throughout keeps most expressions valid.
            (Some(family), 0..8) => {
                let (old, new) = (pieces[at], random.pick(&family));
                pieces
                    .iter_mut()
                    .filter(|it| **it == old)
                    .for_each(|it| *it = new);
            }
            (Some(family), _) => pieces[at] = random.pick(&family),
            (None, 0) => pieces[at] = "",
            (None, 1) => pieces.insert(at, pieces[other]),
            (None, 2) => pieces.swap(at, other),
            (None, _) => continue,
        }
        return pieces.concat();
    }
}
