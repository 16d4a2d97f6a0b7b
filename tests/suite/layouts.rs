//! Layouts that are checked, uniforms by member, reflection and untyped buffers.

use bytemuck::{Pod, Zeroable};
use isogpu::reflect::BindingKind;
use isogpu::{Call, Complex, DType, Device, Error, ErrorKind, Feature, Translator, UntypedBuffer};

use crate::common::each_device;

/// A struct of the caller's own, of which only the size is known.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
struct Own<const WORDS: usize>([f32; WORDS]);

const STRUCTS: &str = "
    struct Body { position: vec3f, velocity: vec3f }
    struct Weighed { mass: f32, position: vec3f }
    struct Plain { x: f32, y: f32, z: f32 }
    struct Counted { count: u32, points: array<vec3f> }
    struct Wrapped { points: array<vec3f, 6> }
    struct Pair { a: vec3f, b: vec3f }";

/// Binds `len` elements to a variable of the type `ty`. These checks come before any driver, so the CPU stands for all.
fn bind<T: Pod>(ty: &str, len: usize) -> isogpu::Result<()> {
    let gpu = Device::open("cpu")?;
    let source = format!(
        "{STRUCTS} @group(0) @binding(0) var<storage> data: {ty};
        @compute @workgroup_size(1) fn main() {{ _ = &data; }}"
    );
    let data = gpu.alloc::<T>(len)?;
    let kernel = gpu.kernel(&source, "main")?;
    assert_eq!(kernel.interface().bindings().len(), 1);
    kernel.call().bind("data", &data).threads(1).launch()
}

#[track_caller]
fn assert_refused(error: &Error, says: &str) {
    assert_eq!(error.kind(), ErrorKind::InvalidBinding, "{error}");
    assert!(error.message().contains(says), "{error}");
}

#[test]
fn elements_that_cut_across_the_kernels_are_refused_with_both_strides() {
    #[track_caller]
    fn refused<T: Pod>(ty: &str, stride: i128) -> Error {
        // Whether or not the bytes happen to be a whole number of the kernel's elements.
        let [error, _] = [48, 49].map(|len| {
            let (error, given) = (bind::<T>(ty, len).unwrap_err(), size_of::<T>());
            assert_refused(&error, &format!("{stride} bytes"));
            assert_refused(&error, &format!("{given} bytes"));
            assert_eq!(error.number("required"), Some(stride), "{error}");
            assert_eq!(error.number("given"), Some(given as i128), "{error}");
            error
        });
        error
    }
    refused::<[f32; 3]>("array<vec3f>", 16);
    refused::<[u32; 3]>("array<vec3u>", 16);
    refused::<[f64; 3]>("array<vec3<f64>>", 32);
    refused::<[f32; 3]>("array<vec3f, 6>", 16);
    refused::<[f32; 3]>("array<vec4f>", 16);
    refused::<[f32; 3]>("array<vec2f>", 8);
    refused::<[f32; 3]>("array<mat3x3f>", 48);
    refused::<[f32; 3]>("array<array<vec3f, 3>>", 48);
    refused::<[f32; 3]>("mat4x3f", 16);
    refused::<[f32; 3]>("Counted", 16);
    refused::<[f32; 3]>("Wrapped", 16);
    refused::<[f32; 3]>("Pair", 32);
    refused::<[f32; 4]>("array<Plain>", 12);
    refused::<Complex<f32>>("array<vec3f>", 16);
    refused::<[[f32; 3]; 3]>("array<mat3x3f>", 48);
    refused::<[[f32; 3]; 4]>("array<vec3f>", 16);
    refused::<Own<3>>("array<vec3f>", 16);
    refused::<Own<6>>("array<Body>", 32);
    let error = refused::<Own<4>>("array<Weighed>", 32);
    assert_refused(&error, "`position: vec3<f32>` at offset 16");
}

#[test]
fn scalars_padded_rows_and_whole_multiples_bind() {
    for ty in [
        "array<vec3f>",
        "array<Body>",
        "array<mat3x3f>",
        "Counted",
        "Wrapped",
        "Pair",
    ] {
        bind::<u8>(ty, 384).unwrap();
        bind::<f32>(ty, 96).unwrap();
        bind::<[f32; 4]>(ty, 24).unwrap();
        bind::<Own<4>>(ty, 24).unwrap();
    }
    bind::<[f32; 3]>("array<f32>", 5).unwrap();
    bind::<[f32; 3]>("array<Plain>", 5).unwrap();
    bind::<[f32; 3]>("array<array<f32, 6>>", 4).unwrap();
    bind::<[f32; 3]>("vec3f", 2).unwrap();
    bind::<[[f32; 3]; 4]>("array<vec4f>", 2).unwrap();
    bind::<[[f32; 4]; 3]>("array<vec3f>", 2).unwrap();
    bind::<[f32; 4]>("array<Weighed>", 2).unwrap();
    bind::<[u8; 3]>("array<vec4u>", 16).unwrap();
    bind::<[u8; 6]>("array<u32>", 2).unwrap();
    bind::<Complex<f32>>("array<vec4f>", 6).unwrap();
    bind::<Complex<f32>>("array<mat2x2f>", 6).unwrap();
    bind::<Own<8>>("array<Body>", 3).unwrap();
    bind::<Own<16>>("array<Body>", 3).unwrap();
    bind::<Own<9>>("Pair", 3).unwrap();
    bind::<Own<12>>("Counted", 1).unwrap();
}

const LIT: &str = "
    struct Light { colour: vec3f, power: f32 }
    struct Params { count: u32, light: Light, scale: f32 }
    struct Other { scale: f32 }
    @group(0) @binding(0) var<storage, read_write> out: array<f32>;
    @group(1) @binding(2) var<uniform> params: Params;
    @group(1) @binding(3) var<uniform> other: Other;
    @group(1) @binding(4) var<uniform> spare: Other;
    @compute @workgroup_size(1) fn main() {
        out[0] = f32(params.count);
        out[1] = params.light.colour.z;
        out[2] = params.light.power;
        out[3] = params.scale * other.scale;
    }";

#[test]
fn a_uniform_is_set_by_its_members() {
    each_device(|gpu| {
        let kernel = gpu.kernel(LIT, "main").unwrap();
        let mut out = gpu.alloc::<f32>(4).unwrap();
        let call = kernel.call().bind_mut("out", &mut out);
        call.uniform("params.scale", 2f32)
            .uniform("count", 7u32)
            .uniform("params.light.colour", [1f32, 2.0, 3.0])
            .uniform_bytes("light.power", &4f32.to_ne_bytes())
            .uniform("other", 2.5f32)
            .uniform("spare.scale", 0f32)
            .threads(1)
            .launch()
            .unwrap();
        assert_eq!(out.download().unwrap(), [7.0, 3.0, 4.0, 5.0]);
    });
}

#[test]
fn a_mistake_in_a_member_gives_its_offset() {
    let gpu = Device::open("cpu").unwrap();
    let kernel = gpu.kernel(LIT, "main").unwrap();
    let refused = |set: fn(Call<'_>) -> Call<'_>, says: &str, offset| {
        let mut out = gpu.alloc::<f32>(4).unwrap();
        let call = kernel.call().bind_mut("out", &mut out);
        let error = set(call.uniform("other.scale", 1f32))
            .threads(1)
            .launch()
            .unwrap_err();
        assert_refused(&error, says);
        assert_eq!(error.number("offset"), offset, "{error}");
    };
    refused(
        |call| call.uniform("count", 1u32),
        "`params.light.colour`, at offset 16, is not set",
        Some(16),
    );
    refused(
        |call| call.uniform("count", 1u32).uniform("light", [0f32; 4]),
        "`params.scale`, at offset 32, is not set",
        Some(32),
    );
    refused(
        |call| call.uniform("params.scale", 1f64),
        "`params.scale`, at offset 32, holds f32, not f64",
        Some(32),
    );
    refused(
        |call| call.uniform("light.colour", [0f32; 4]),
        "takes 12 bytes, padding included, not 16",
        Some(16),
    );
    refused(
        |call| {
            call.uniform("light", [0f32; 4])
                .uniform("light.power", 1f32)
        },
        "is set twice",
        Some(28),
    );
    refused(
        |call| {
            call.uniform("params", Own([0.0; 12]))
                .uniform("count", 1u32)
        },
        "is set twice",
        Some(0),
    );
    refused(
        |call| {
            call.uniform("count", 1u32)
                .uniform("params", Own([0.0; 12]))
        },
        "is bound twice",
        None,
    );
    refused(
        |call| call.uniform("scale", 1f32),
        "could be any of `params.scale`, `other.scale`",
        None,
    );
    refused(
        |call| call.uniform("params.size", 1f32),
        "`scale: f32` at offset 32",
        None,
    );
    refused(
        |call| call.uniform("params", Own([0.0; 6])),
        "`light: Light` at offset 16",
        None,
    );
}

#[test]
fn reflection_gives_what_wgsls_rules_give() {
    let source = "enable f16;
        const SOME = 3u;
        override width = SOME;
        @id(7) override gain: f32;
        override twice = 2 * width;
        struct Cell { flag: atomic<u32>, @align(32) turn: mat2x3h, @size(20) rest: vec2u }
        struct Grid { count: u32, cells: array<Cell> }
        @group(1) @binding(0) var<storage, read_write> grid: Grid;
        @group(0) @binding(4) var<uniform> origin: vec3f;
        var<immediate> seed: u32;
        var<workgroup> tile: array<u32, twice + 2>;
        @compute @workgroup_size(width, 2) fn step() { grid.count = seed + tile[0] + u32(origin.x); }
        @compute @workgroup_size(1) fn idle() {}";
    let translator = Translator::new(source);
    assert_eq!(translator.entry_points().unwrap(), ["step", "idle"]);
    let overrides = translator.overrides().unwrap();
    let overrides = overrides.iter().map(|it| {
        (
            it.name(),
            it.id(),
            it.dtype(),
            it.is_required(),
            it.default_value(),
        )
    });
    assert_eq!(
        Vec::from_iter(overrides),
        [
            ("width", None, DType::U32, false, Some(3.0)),
            ("gain", Some(7), DType::F32, true, None),
            ("twice", None, DType::U32, false, None),
        ]
    );

    let step = translator
        .entry("step")
        .set("width", 5)
        .interface()
        .unwrap();
    assert_eq!(
        (step.entry(), step.workgroup_size(), step.workgroup_bytes()),
        ("step", [5, 2, 1], 48)
    );
    assert_eq!(*step.features(), [Feature::F16, Feature::Immediates].into());
    let bindings = step.bindings().iter();
    let bindings = bindings.map(|it| {
        (
            it.name(),
            it.group(),
            it.number(),
            it.kind(),
            it.is_writable(),
            it.type_name(),
        )
    });
    assert_eq!(
        Vec::from_iter(bindings),
        [
            (
                "origin",
                Some(0),
                Some(4),
                BindingKind::Uniform,
                false,
                "vec3<f32>"
            ),
            ("grid", Some(1), Some(0), BindingKind::Storage, true, "Grid"),
            ("seed", None, None, BindingKind::Immediate, false, "u32"),
        ]
    );

    let grid = step.binding("grid").unwrap().layout().unwrap();
    let (offset, cells) = grid.find("cells").unwrap();
    assert_eq!(
        (offset, cells.stride(), cells.length(), cells.dtype()),
        (32, Some(96), None, None)
    );
    let members = cells.element().unwrap().members();
    let described = members.iter().map(|it| {
        (
            it.name(),
            it.offset(),
            it.layout().size(),
            it.layout().dtype(),
        )
    });
    assert_eq!(
        Vec::from_iter(described),
        [
            ("flag", 0, 4, Some(DType::U32)),
            ("turn", 32, 16, Some(DType::F16)),
            ("rest", 48, 8, Some(DType::U32))
        ]
    );
    let turn = members[1].layout();
    assert_eq!(
        (turn.length(), turn.stride(), turn.element().unwrap().name()),
        (Some(2), Some(8), "vec3<f16>")
    );
}

#[test]
fn an_untyped_buffer_is_checked_as_a_typed_one_is() {
    let source = "@group(0) @binding(0) var<storage> pairs: array<vec2f>;
        @group(0) @binding(1) var<storage, read_write> sums: array<f32>;
        @compute @workgroup_size(2) fn main(@builtin(local_invocation_index) i: u32) { sums[i] = pairs[i].x + pairs[i].y; }";
    each_device(|gpu| {
        let kernel = gpu.kernel(source, "main").unwrap();
        let launch = |pairs: &UntypedBuffer, sums: &mut UntypedBuffer| {
            let call = kernel.call().bind_untyped("pairs", pairs);
            call.bind_untyped_mut("sums", sums).threads(2).launch()
        };
        let pairs = gpu.upload(&[Complex::new(1f32, 2.0), Complex::new(3.0, 4.0)]);
        let mut pairs = UntypedBuffer::from(pairs.unwrap());
        assert_eq!(
            (pairs.dtype(), pairs.len(), pairs.bytes().len()),
            (DType::C64, 2, 16)
        );
        pairs
            .bytes_mut()
            .unwrap()
            .write(0, &5f32.to_ne_bytes())
            .unwrap();

        let dtype = kernel
            .interface()
            .binding("sums")
            .unwrap()
            .layout()
            .unwrap()
            .dtype();
        let mut sums = gpu.alloc_untyped(dtype.unwrap(), 2).unwrap();
        launch(&pairs, &mut sums).unwrap();
        assert_eq!(sums.typed::<f32>().unwrap().download().unwrap(), [7.0, 7.0]);
        assert_eq!(
            sums.typed_mut::<u32>().unwrap_err().message(),
            "the buffer holds f32, not u32"
        );

        let words = gpu.upload_untyped(DType::U32, &[0; 16]).unwrap();
        assert_refused(
            &launch(&words, &mut sums).unwrap_err(),
            "holds f32, not u32",
        );
        launch(&gpu.alloc_untyped(DType::U8, 16).unwrap(), &mut sums).unwrap();
        assert_eq!(
            sums.into_typed::<f32>().unwrap().download().unwrap(),
            [0.0, 0.0]
        );

        let kinds = [
            gpu.upload_untyped(DType::F64, &[0; 12]),
            gpu.alloc_untyped(DType::C128, usize::MAX),
        ];
        assert_eq!(
            kinds.map(|it| it.unwrap_err().kind()),
            [ErrorKind::InvalidArgument, ErrorKind::LimitExceeded]
        );
    });
}
