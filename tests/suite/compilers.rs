//! Kernels for other vendors' compilers. `.ci/compilers` runs these tests with `ISOGPU_TEST_KERNELS` set to a
//! folder, and then hands each compiler its part of that.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};

use isogpu::random_kernels::{self, Dialect, Random, Scalar};
use isogpu::{
    Device, DeviceBuilder, Feature, Kernel, Language, Number, Profile, Reduction, Result,
    Translator,
};

use crate::portability::{build_operations, propagate, shader_files};
use crate::random_kernels::seeds;

/// Each compiler, a profile of a device that uses it, and its language.
const COMPILERS: [(&str, &str, Language); 3] = [
    ("fxc", "dx12-fxc", Language::Hlsl),
    ("dxc", "apple-m1", Language::Hlsl),
    ("radeon", "rx-6800", Language::Spirv),
];

fn folder() -> Option<PathBuf> {
    std::env::var_os("ISOGPU_TEST_KERNELS").map(PathBuf::from)
}

/// Equal kernels get one file.
fn save(group: &str, name: &str, code: &[u8]) {
    let Some(folder) = folder().map(|it| it.join(group)) else {
        return;
    };
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(code) as u32;
    let name = name.replace(|it: char| !it.is_ascii_alphanumeric(), "-");
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join(format!("{name}-{hash:08x}")), code).unwrap();
}

/// For other tests, whose HLSL both compilers must take. FXC has no subgroups or 64-bit integers.
pub fn save_hlsl(code: &[u8]) {
    let text = String::from_utf8_lossy(code);
    if !text.contains("Wave") && !text.contains("int64_t") {
        save("fxc/other", "test", code);
    }
    save("dxc/other", "test", code);
}

fn save_for(group: &str, language: Language, kernels: &[Kernel]) {
    for kernel in kernels {
        let name = format!("{kernel:?}");
        let name = name["Kernel(".len()..].split(' ').next().unwrap();
        let code = kernel.translate(language, 0).unwrap();
        save(group, name, &code);
        // `assert` is isogpu's own.
        let lines = kernel.wgsl().split_inclusive('\n');
        let standard = String::from_iter(lines.filter(|it| !it.trim().starts_with("assert(")));
        save("tint", name, standard.as_bytes());
    }
}

/// For other tests, whose built-in kernels need no feature.
pub fn save_built_in(kernels: &[Kernel]) {
    for (compiler, _, language) in COMPILERS.into_iter().filter(|_| folder().is_some()) {
        save_for(&format!("{compiler}/built-in"), language, kernels);
    }
}

fn sort_pairs<K: Number, V: Number>(gpu: &Device) -> Result<()> {
    [100, 100_000].into_iter().try_for_each(|len| {
        let (mut keys, mut values) = (gpu.alloc::<K>(len)?, gpu.alloc::<V>(len)?);
        gpu.record(|| {
            gpu.sort(&mut keys)
                .and_then(|()| gpu.sort_pairs(&mut keys, &mut values))
        })
        .map(drop)
    })
}

/// The widest and the narrowest sorts, and the widest scans.
fn wide_types(gpu: &Device) -> Result<()> {
    sort_pairs::<u32, u64>(gpu)?;
    sort_pairs::<f64, u64>(gpu)?;
    let (mut longs, mut doubles) = (gpu.alloc::<i64>(5000)?, gpu.alloc::<f64>(5000)?);
    gpu.record(|| {
        gpu.scan(&mut longs, Reduction::Sum)?;
        gpu.scan(&mut doubles, Reduction::Min)
    })
    .map(drop)
}

/// The longest kernels of the FFT, and a sample of its others.
fn transforms(gpu: &Device) -> Result<()> {
    let sample = seeds(0..6).map(|seed| {
        let mut random = Random(seed);
        let axes = random.between(1, 2);
        Vec::from_iter((0..axes).map(|_| random.between(2, 6000 / axes.pow(4)) as usize))
    });
    let lengths = [509, 769, 1009, 1021, 2048].map(|len| vec![len]);
    for shape in lengths.into_iter().chain(sample) {
        let batch = (1 << 22) / shape.iter().product::<usize>();
        gpu.fft::<f32>(&shape).batch(batch).plan()?;
    }
    if gpu.info().has(Feature::F64) {
        gpu.fft::<f64>(&[1000]).batch(1000).plan()?;
        gpu.fft::<f64>(&[1009]).batch(1000).plan()?;
    }
    Ok(())
}

fn built_by(
    builder: DeviceBuilder,
    device: &str,
    build: impl Fn(&Device) -> Result<()>,
) -> Vec<Kernel> {
    let gpu = builder
        .device(device.parse().unwrap())
        .portable_ops(true)
        .open()
        .unwrap();
    gpu.keep_kernels();
    build(&gpu).unwrap();
    gpu.built_kernels()
}

/// With these, [`merge`] needs the sort's merge.
fn with_small_bindings(profile: &Profile) -> Profile {
    let cpu = Device::builder().device("cpu".parse().unwrap());
    let mut info = cpu.like(profile.clone()).open().unwrap().info().clone();
    info.limits.binding_bytes = 1 << 20;
    Profile::from(&info)
}

fn merge(gpu: &Device) -> Result<()> {
    let (mut keys, mut values) = (gpu.alloc::<u64>(200_000)?, gpu.alloc::<u64>(200_000)?);
    gpu.record(|| gpu.sort_pairs(&mut keys, &mut values))?;
    assert!(format!("{:?}", gpu.built_kernels()).contains("sort/merge"));
    Ok(())
}

/// The plans depend on the driver, so the first Vulkan device has to be a GPU. It need not execute anything.
#[test]
#[ignore = "for .ci/compilers"]
fn save_the_built_in_kernels() {
    assert!(Device::open("vulkan").unwrap().info().is_hardware());
    for (compiler, profile, language) in COMPILERS {
        let profile = Profile::load(profile).unwrap();
        // Only tests run the checked ones, so they may take longer.
        for (is_checked, group) in [(false, "built-in"), (true, "other")] {
            let on = |device, profile: &Profile, build: &dyn Fn(&Device) -> Result<()>| {
                let builder = Device::builder().like(profile.clone());
                let kernels = built_by(builder.checked_ops(is_checked), device, build);
                save_for(&format!("{compiler}/{group}"), language, &kernels);
            };
            on("vulkan", &profile, &|gpu| {
                build_operations(gpu).and_then(|()| wide_types(gpu))
            });
            if !is_checked {
                on("vulkan", &profile, &transforms);
            }
            on("cpu", &profile, &propagate);
            on("cpu", &with_small_bindings(&profile), &merge);
            // Only a device with forward progress looks back, which DX12's never are.
            if compiler == "radeon" {
                on(
                    "cpu",
                    &Profile::load("jetson-nano").unwrap(),
                    &sort_pairs::<u32, u32>,
                );
            }
        }
    }
}

#[test]
#[ignore = "for .ci/compilers"]
fn the_radeon_has_its_profiles_limits() {
    let real = Device::open("vulkan").unwrap().info().clone();
    let builder = Device::builder().like(Profile::load("rx-6800").unwrap());
    let imitated = builder.device(real.id).open().unwrap();
    assert_eq!(imitated.info().features, real.features);
    assert_eq!(imitated.limits(), &real.limits);
}

#[test]
#[ignore = "for .ci/compilers"]
fn save_the_examples_and_random_kernels() {
    let save_all = |group, name: &str, source: &str, compilers: &[(&str, &str, Language)]| {
        for (compiler, _, language) in compilers {
            let code = Translator::new(source).to(*language).unwrap();
            save(&format!("{compiler}/{group}"), name, &code);
        }
    };
    for (folder, group) in [
        ("examples", "other"),
        ("shaders/memory", "built-in"),
        ("shaders/probes", "built-in"),
        ("src/interop", "built-in"),
    ] {
        for (path, source) in shader_files(&Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)) {
            let name = Path::new(&path).file_stem().unwrap().to_str().unwrap();
            let needs_dxc = source.contains("subgroup");
            save_all(group, name, &source, &COMPILERS[usize::from(needs_dxc)..]);
        }
    }
    let mut rich = Dialect {
        subgroups: true,
        uneven_break_if: true,
        ..Dialect::portable()
    };
    rich.scalars.extend([Scalar::I64, Scalar::U64, Scalar::F16]);
    for seed in seeds(0..20) {
        let (name, portable) = (
            format!("random-{seed}"),
            random_kernels::kernel(seed, &Dialect::portable()),
        );
        save_all("other", &name, &portable, &COMPILERS[..1]);
        save_all(
            "other",
            &name,
            &random_kernels::kernel(seed, &rich),
            &COMPILERS[1..],
        );
        save("tint", &name, portable.as_bytes());
    }
}

#[test]
#[ignore = "for .ci/compilers"]
fn tint_accepts_the_saved_kernels() {
    let files = folder()
        .unwrap()
        .join("tint")
        .read_dir()
        .unwrap()
        .map(|it| it.unwrap().path());
    let mut files = Vec::from_iter(files.map(|it| (std::fs::read_to_string(&it).unwrap(), it)));
    files.retain(|(source, _)| !source.contains("enable wgpu_f64"));
    assert!(files.len() > 50);
    let sources = Vec::from_iter(files.iter().map(|it| it.0.as_str()));
    let errors = crate::language::tint::errors(&sources)
        .unwrap()
        .into_iter()
        .zip(&files);
    let errors = String::from_iter(
        errors.filter_map(|(error, file)| Some(format!("{}: {}\n", file.1.display(), error?))),
    );
    assert!(errors.is_empty(), "{errors}");
}
