//! Filters and gathers, against Vulkan's "Image Operations" worked in `f64`.

use isogpu::AddressMode::{self, ClampToEdge, MirrorRepeat, Repeat};
use isogpu::FilterMode::{self, Linear, Nearest};
use isogpu::{CompareFunction, Device, Image, ImageFormat, Sampler};

use super::{fractions, kernel};
use crate::common::each_device;

type Texel = [f64; 4];

/// An image of random texels, on the host.
struct Model {
    size: [usize; 3],
    layers: usize,
    levels: Vec<Vec<[f32; 4]>>,
}

impl Model {
    fn new(size: [usize; 3], layers: usize, levels: usize) -> Self {
        let mut random = fractions(7);
        let mut model = Self {
            size,
            layers,
            levels: Vec::new(),
        };
        for level in 0..levels {
            let count = model.size_of(level).iter().product::<usize>() * layers;
            let texels = (0..count).map(|_| [(); 4].map(|()| random.next().unwrap()));
            model.levels.push(texels.collect());
        }
        model
    }

    fn size_of(&self, level: usize) -> [usize; 3] {
        self.size.map(|axis| (axis >> level).max(1))
    }

    fn texel(&self, level: usize, layer: usize, [x, y, z]: [usize; 3]) -> Texel {
        let [width, height, _] = self.size_of(level);
        self.levels[level][((layer + z) * height + y) * width + x].map(f64::from)
    }

    fn wrapped(
        &self,
        level: usize,
        layer: usize,
        cell: [i64; 3],
        modes: [AddressMode; 3],
    ) -> Texel {
        let at = [0, 1, 2].map(|axis| {
            let (i, size) = (cell[axis], self.size_of(level)[axis] as i64);
            let mirror = |n: i64| if n >= 0 { n } else { -(1 + n) };
            (match modes[axis] {
                Repeat => i.rem_euclid(size),
                MirrorRepeat => size - 1 - mirror(i.rem_euclid(2 * size) - size),
                _ => i.clamp(0, size - 1),
            }) as usize
        });
        self.texel(level, layer, at)
    }

    /// `fetch` gives the texel of a cell.
    fn filter(
        &self,
        level: usize,
        at: [f64; 3],
        filter: FilterMode,
        fetch: impl Fn([i64; 3]) -> Texel,
    ) -> Texel {
        let scaled = [0, 1, 2].map(|axis| at[axis] * self.size_of(level)[axis] as f64);
        if filter == Nearest {
            return fetch(scaled.map(|it| it.floor() as i64));
        }
        let corners = (0..8).map(|corner: i64| {
            let step = [0, 1, 2].map(|axis| corner >> axis & 1);
            let cell = [0, 1, 2].map(|axis| (scaled[axis] - 0.5).floor() as i64 + step[axis]);
            let weights =
                [0, 1, 2].map(|axis| 1.0 - (scaled[axis] - 0.5 - cell[axis] as f64).abs());
            (weights.iter().product(), fetch(cell))
        });
        weighted(corners)
    }

    fn upload(&self, gpu: &Device) -> Image {
        let builder = gpu
            .image(ImageFormat::Rgba32Float, self.size)
            .layers(self.layers as u32);
        let mut image = builder
            .mip_levels(self.levels.len() as u32)
            .alloc()
            .unwrap();
        for (level, texels) in (0..).zip(&self.levels) {
            image.level_mut(level).unwrap().write(texels).unwrap();
        }
        image
    }
}

fn weighted(terms: impl IntoIterator<Item = (f64, Texel)>) -> Texel {
    let add = |sum: Texel, (weight, texel): (f64, Texel)| {
        [0, 1, 2, 3].map(|at| sum[at] + weight * texel[at])
    };
    terms.into_iter().fold([0.0; 4], add)
}

/// A position from -1.5 to 2.5, a level from -1 to 5, and a layer from -1 to 3.
#[derive(Clone, Copy, Debug)]
struct Query {
    at: [f64; 3],
    level: f64,
    layer: i32,
}

const QUERIES: usize = 1024;

/// Evaluates `expression` of `image`, `with`, `at`, `level` and `layer` for many queries, and compares with `wanted`.
fn compare(
    gpu: &Device,
    (ty, image): (&str, &Image),
    (sampler_type, sampler): (&str, Sampler),
    expression: &str,
    wanted: impl Fn(Query) -> Texel,
) {
    let mut random = fractions(11);
    let mut next = |from: f32, to: f32| from + (to - from) * random.next().unwrap();
    let queries = (0..QUERIES).map(|_| {
        [
            next(-1.5, 2.5),
            next(-1.5, 2.5),
            next(-1.5, 2.5),
            next(-1.0, 5.0),
        ]
    });
    let queries = Vec::from_iter(queries);
    let variables = [
        &format!("var image: {ty}"),
        &format!("var how: {sampler_type}"),
        "var<storage, read_write> data: array<vec4f>",
    ];
    let body = format!(
        "let at = data[id.x].xyz; let level = data[id.x].w; let layer = i32(id.x % 5) - 1;
        data[id.x] = vec4f({expression});"
    );
    let (sample, mut data) = (
        kernel(gpu, &variables, &body),
        gpu.upload(&queries).unwrap(),
    );
    let call = sample
        .call()
        .bind_image("image", image)
        .sampler("how", sampler);
    call.bind_mut("data", &mut data)
        .threads(QUERIES)
        .launch()
        .unwrap();

    for ((index, query), got) in (0..).zip(queries).zip(data.download().unwrap()) {
        let [x, y, z, level] = query.map(f64::from);
        let (at, layer) = ([x, y, z], index % 5 - 1);
        let query = Query { at, level, layer };
        let wanted = wanted(query);
        // A position in texels, which is under 32 here, is rounded to an `f32`.
        let is_close = (0..4).all(|at| (f64::from(got[at]) - wanted[at]).abs() < 4e-6);
        assert!(
            is_close,
            "{expression} of {ty}, {sampler:?}, {query:?}: {got:?}, not {wanted:?}"
        );
    }
}

#[test]
fn every_filter_and_address_mode_in_every_dimension() {
    let textures = [
        (
            "texture_1d<f32>",
            Model::new([7, 1, 1], 1, 1),
            "at.x, level",
            [0; 3],
        ),
        (
            "texture_2d<f32>",
            Model::new([11, 6, 1], 1, 1),
            "at.xy, level",
            [0; 3],
        ),
        (
            "texture_2d<f32>",
            Model::new([11, 6, 1], 1, 4),
            "at.xy, level, vec2(-8, 7)",
            [-8, 7, 0],
        ),
        (
            "texture_2d_array<f32>",
            Model::new([5, 9, 1], 3, 3),
            "at.xy, layer, level",
            [0; 3],
        ),
        (
            "texture_3d<f32>",
            Model::new([6, 5, 9], 1, 3),
            "at, level, vec3(1, 0, -2)",
            [1, 0, -2],
        ),
    ];
    let samplers = [
        (
            [Nearest; 3],
            [ClampToEdge, Repeat, MirrorRepeat],
            [0.0, 32.0],
        ),
        (
            [Linear; 3],
            [Repeat, MirrorRepeat, ClampToEdge],
            [0.0, 32.0],
        ),
        (
            [Linear, Nearest, Linear],
            [MirrorRepeat, ClampToEdge, Repeat],
            [0.0, 1.25],
        ),
        ([Nearest, Linear, Nearest], [ClampToEdge; 3], [0.25, 32.0]),
    ];
    each_device(|gpu| {
        for (ty, model, arguments, offset) in &textures {
            let image = model.upload(gpu);
            for ([mag, min, mipmap], modes, [least, most]) in samplers {
                let sampler = Sampler::nearest()
                    .mag_filter(mag)
                    .min_filter(min)
                    .mipmap_filter(mipmap);
                let sampler = sampler.address_modes(modes).lod_clamp(least, most);
                let expression = format!("textureSampleLevel(image, how, {arguments})");
                compare(
                    gpu,
                    (ty, &image),
                    ("sampler", sampler),
                    &expression,
                    |query| {
                        let lod = query.level.clamp(least.into(), most.into());
                        let layer = (query.layer.max(0) as usize).min(model.layers - 1);
                        let last = model.levels.len() - 1;
                        let at_level = |level: f64| {
                            let level = (level as usize).min(last);
                            model.filter(
                                level,
                                query.at,
                                if lod > 0.0 { min } else { mag },
                                |cell| {
                                    model.wrapped(
                                        level,
                                        layer,
                                        [0, 1, 2].map(|at| cell[at] + offset[at]),
                                        modes,
                                    )
                                },
                            )
                        };
                        match mipmap {
                            Nearest => at_level((lod + 0.5).ceil() - 1.0),
                            _ => weighted([
                                (1.0 - lod.fract(), at_level(lod)),
                                (lod.fract(), at_level(lod + 1.0)),
                            ]),
                        }
                    },
                );
            }
        }
    });
}

#[test]
fn gradients_choose_the_level_and_the_base_level_clamps() {
    let model = Model::new([16, 8, 1], 1, 4);
    let at_level = |level, at, mode| {
        model.filter(level, at, Linear, |it| {
            model.wrapped(level, 0, it, [mode; 3])
        })
    };
    let sampler = Sampler::linear()
        .mipmap_filter(Nearest)
        .address_mode(Repeat);
    each_device(|gpu| {
        let image = model.upload(gpu);
        let (texture, sampler) = (("texture_2d<f32>", &image), ("sampler", sampler));
        let expression =
            "textureSampleGrad(image, how, at.xy, vec2(at.z, level) / 16, vec2(0, 0.25))";
        compare(gpu, texture, sampler, expression, |query| {
            let lod = query.at[2].hypot(query.level / 2.0).max(2.0).log2();
            at_level(lod.round() as usize, query.at, Repeat)
        });
        let expression = "textureSampleBaseClampToEdge(image, how, at.xy)";
        compare(gpu, texture, sampler, expression, |query| {
            at_level(0, query.at, ClampToEdge)
        });
    });
}

/// The cells that a gather returns, in its order.
fn gathered(model: &Model, at: [f64; 3]) -> [[i64; 3]; 4] {
    let [x, y] = [0, 1].map(|axis| (at[axis] * model.size[axis] as f64 - 0.5).floor() as i64);
    [[x, y + 1, 0], [x + 1, y + 1, 0], [x + 1, y, 0], [x, y, 0]]
}

#[test]
fn a_gather_takes_one_channel_of_four_texels() {
    let model = Model::new([7, 5, 1], 2, 2);
    let modes = [Repeat, MirrorRepeat, Repeat];
    let sampler = ("sampler", Sampler::nearest().address_modes(modes));
    each_device(|gpu| {
        let image = model.upload(gpu);
        let expression = "textureGather(2, image, how, at.xy, layer, vec2(3, -1))";
        compare(
            gpu,
            ("texture_2d_array<f32>", &image),
            sampler,
            expression,
            |query| {
                let layer = query.layer.clamp(0, 1) as usize;
                gathered(&model, query.at)
                    .map(|[x, y, z]| model.wrapped(0, layer, [x + 3, y - 1, z], modes)[2])
            },
        );

        let numbers = Vec::from_iter((0..35).map(|at| [at, -at]));
        let image = gpu
            .image(ImageFormat::Rg8Sint, [7, 5])
            .upload::<[i8; 2]>(&numbers)
            .unwrap();
        let sampler = ("sampler", Sampler::nearest());
        let expression = "textureGather(1, image, how, at.xy)";
        compare(
            gpu,
            ("texture_2d<i32>", &image),
            sampler,
            expression,
            |query| {
                gathered(&model, query.at)
                    .map(|[x, y, _]| -(y.clamp(0, 4) * 7 + x.clamp(0, 6)) as f64)
            },
        );
    });
}

#[test]
fn a_depth_is_compared_before_it_is_filtered() {
    let model = Model::new([7, 5, 1], 1, 1);
    let depths = Vec::from_iter(model.levels[0].iter().map(|texel| texel[0]));
    let depth = |cell| model.wrapped(0, 0, cell, [ClampToEdge; 3])[0];
    each_device(|gpu| {
        let image = gpu
            .image(ImageFormat::R32Float, [7, 5])
            .upload(&depths)
            .unwrap();
        let texture = ("texture_depth_2d", &image);
        let expression = "textureSampleLevel(image, how, at.xy, 0)";
        compare(
            gpu,
            texture,
            ("sampler", Sampler::linear()),
            expression,
            |query| model.filter(0, query.at, Linear, |cell| [depth(cell); 4]),
        );
        let comparing = |function| ("sampler_comparison", Sampler::linear().compare(function));
        let expression = "textureSampleCompareLevel(image, how, at.xy, at.z)";
        compare(
            gpu,
            texture,
            comparing(CompareFunction::Less),
            expression,
            |query| {
                model.filter(0, query.at, Linear, |cell| {
                    [f64::from(query.at[2] < depth(cell)); 4]
                })
            },
        );
        let expression = "textureGatherCompare(image, how, at.xy, at.z)";
        compare(
            gpu,
            texture,
            comparing(CompareFunction::GreaterEqual),
            expression,
            |query| gathered(&model, query.at).map(|cell| f64::from(query.at[2] >= depth(cell))),
        );
    });
}

/// For each face: the direction of its normal, of its u and of its v.
const FACES: [[[f64; 3]; 3]; 6] = [
    [[1., 0., 0.], [0., 0., -1.], [0., -1., 0.]],
    [[-1., 0., 0.], [0., 0., 1.], [0., -1., 0.]],
    [[0., 1., 0.], [1., 0., 0.], [0., 0., 1.]],
    [[0., -1., 0.], [1., 0., 0.], [0., 0., -1.]],
    [[0., 0., 1.], [1., 0., 0.], [0., -1., 0.]],
    [[0., 0., -1.], [-1., 0., 0.], [0., -1., 0.]],
];

#[test]
fn a_cube_is_filtered_across_its_edges_and_corners() {
    const SIZE: i64 = 3;
    let model = Model::new([SIZE as usize, SIZE as usize, 1], 12, 1);
    let centre = |face: usize, cell: [i64; 3]| {
        let [u, v] = [0, 1].map(|axis| (2 * cell[axis] + 1) as f64 / SIZE as f64 - 1.0);
        let [normal, along_u, along_v] = FACES[face];
        [0, 1, 2].map(|axis| normal[axis] + u * along_u[axis] + v * along_v[axis])
    };
    let dot = |a: [f64; 3], b: [f64; 3]| (0..3).map(|axis| a[axis] * b[axis]).sum::<f64>();
    // A cell off its face is the nearest texel of another face. Off a corner, it is the mean of the three there.
    let texel = |cube: usize, own: usize, cell: [i64; 3]| {
        let off = cell[..2]
            .iter()
            .filter(|it| !(0..SIZE).contains(it))
            .count();
        let all = (0..6)
            .flat_map(|face| (0..SIZE * SIZE).map(move |at| (face, [at % SIZE, at / SIZE, 0])));
        let mut all = Vec::from_iter(all.filter(|it| off != 1 || it.0 != own));
        let distance = |&(face, other): &(usize, [i64; 3])| {
            let between = [0, 1, 2].map(|axis| centre(face, other)[axis] - centre(own, cell)[axis]);
            dot(between, between)
        };
        all.sort_by(|a, b| distance(a).total_cmp(&distance(b)));
        let count = if off == 2 { 3 } else { 1 };
        let value = |(face, at): (usize, [i64; 3])| {
            model.texel(0, 6 * cube + face, at.map(|it| it as usize))
        };
        weighted(
            all[..count]
                .iter()
                .map(|&it| (1.0 / count as f64, value(it))),
        )
    };
    const SIDE: i64 = SIZE + 2;
    let cells = (0..12)
        .flat_map(|face| (0..SIDE * SIDE).map(move |at| (face, [at % SIDE - 1, at / SIDE - 1, 0])));
    let texels = Vec::from_iter(cells.map(|(face, cell)| texel(face / 6, face % 6, cell)));
    each_device(|gpu| {
        let image = model.upload(gpu);
        for filter in [Nearest, Linear] {
            let sampler = (
                "sampler",
                Sampler::nearest().mag_filter(filter).address_mode(Repeat),
            );
            let expression = "textureSampleLevel(image, how, at, layer, 0)";
            compare(
                gpu,
                ("texture_cube_array<f32>", &image),
                sampler,
                expression,
                |query| {
                    let facing = |face: &usize| dot(FACES[*face][0], query.at);
                    let face = (0..6)
                        .max_by(|a, b| facing(a).total_cmp(&facing(b)))
                        .unwrap();
                    let [u, v] = [1, 2]
                        .map(|axis| dot(FACES[face][axis], query.at) / facing(&face) / 2.0 + 0.5);
                    let layer = i64::from(query.layer.clamp(0, 1)) * 6 + face as i64;
                    model.filter(0, [u, v, 0.5], filter, |[x, y, _]| {
                        texels[((layer * SIDE + y + 1) * SIDE + x + 1) as usize]
                    })
                },
            );
        }
    });
}

#[test]
fn a_position_that_is_not_finite_takes_the_same_texel_everywhere() {
    let positions = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 3e38, -3e38, 1e9];
    let variables = [
        "var image: texture_2d<f32>",
        "var how: sampler",
        "var<storage, read_write> data: array<f32>",
    ];
    let body = "if id.x < 6 { data[id.x] = textureSampleLevel(image, how, vec2(data[id.x]), data[id.x]).x; }";
    each_device(|gpu| {
        let image = gpu
            .image(ImageFormat::R32Float, [3, 1])
            .upload(&[1f32, 2.0, 3.0])
            .unwrap();
        let (sample, mut data) = (
            kernel(gpu, &variables, body),
            gpu.upload(&positions).unwrap(),
        );
        let call = sample
            .call()
            .bind_image("image", &image)
            .sampler("how", Sampler::linear());
        call.bind_mut("data", &mut data)
            .threads(6)
            .launch()
            .unwrap();
        assert_eq!(data.download().unwrap(), [3.0, 3.0, 1.0, 3.0, 1.0, 3.0]);
    });
}
