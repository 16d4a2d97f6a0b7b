//! Every kernel that isogpu ships, in the language of each backend, through that language's tools.
//!
//! No MSL compiler runs outside macOS, so MSL is only translated. HLSL goes to Microsoft's compilers in `compilers`.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;

use isogpu::propagate::{Field, Method, Propagation};
use isogpu::{Backend, Complex, Device, Kernel, Language, Profile, Reduction, Result};
use rayon::prelude::*;

use crate::common::{device_ids, skip, skip_without};
use crate::ptx::{assemble, assembler_targets};

/// The command that checks a file in `language`, whose path goes last.
fn checker(language: Language) -> Option<&'static str> {
    match language {
        Language::Ptx => Some("ptxas --gpu-name sm_53 --opt-level 0"),
        // Vulkan's own rules would refuse the strides that naga gives to workgroup arrays, which drivers ignore.
        Language::Spirv => Some("spirv-val --target-env spv1.3"),
        _ => None,
    }
}

/// Whether the tool for `language` is installed. If not, the test says that it skipped it.
pub fn has_checker(language: Language) -> bool {
    if language == Language::Ptx && !assembler_targets().contains(&53) {
        skip_without("a ptxas for sm_53");
        return false;
    }
    let Some(tool) = checker(language).and_then(|line| line.split(' ').next()) else {
        return false;
    };
    let is_found = Command::new(tool).arg("--version").output().is_ok();
    if !is_found {
        skip_without(tool);
    }
    is_found
}

/// What the tool for `language` has against `code`.
pub fn complaint(language: Language, code: &[u8]) -> Option<String> {
    let mut words = checker(language)?.split(' ');
    let mut command = Command::new(words.next()?);
    let folder = tempfile::tempdir().unwrap();
    let file = format!("kernel.{language}");
    std::fs::write(folder.path().join(&file), code).unwrap();
    let output = command
        .args(words)
        .arg(file)
        .current_dir(&folder)
        .output()
        .unwrap();
    let text = [output.stdout, output.stderr].concat();
    (!output.status.success()).then(|| String::from_utf8_lossy(&text).into_owned())
}

/// Fails unless spirv-val accepts each of `kernels` that can be written as SPIR-V.
pub fn validate_spirv(kernels: &[Kernel]) {
    static IS_INSTALLED: OnceLock<bool> = OnceLock::new();
    if !IS_INSTALLED.get_or_init(|| has_checker(Language::Spirv)) {
        return;
    }
    let complaints = kernels.par_iter().filter_map(|kernel| {
        let complaint = match kernel.translate(Language::Spirv, 0) {
            Ok(code) => complaint(Language::Spirv, &code)?,
            Err(error) if error.message().contains("strict float") => return None,
            Err(error) => error.to_string(),
        };
        Some(format!("{}\n{complaint}\n", kernel.wgsl()))
    });
    let complaints: String = complaints.collect();
    assert!(complaints.is_empty(), "{complaints}");
}

/// Recording builds an operation's kernels, and runs none.
pub fn build_operations(gpu: &Device) -> Result<()> {
    let count = gpu.alloc(1)?;
    for len in [100, 100_000] {
        let (mut keys, mut values) = (gpu.alloc::<f32>(len)?, gpu.alloc::<u32>(len)?);
        gpu.record(|| {
            gpu.sort_pairs(&mut keys, &mut values)?;
            gpu.scan(&mut values, Reduction::Sum)?;
            gpu.exclusive_scan(&mut keys, Reduction::Max)?;
            gpu.sorter().len_from(&count).argsort(&keys)?;
            gpu.scanner(Reduction::Sum)
                .len_from(&count)
                .scan(&mut values)?;
            gpu.argsort(&keys).map(drop)
        })?;
    }
    // Keys that no one binding holds are sorted in runs and merged.
    let over_a_binding = gpu.limits().binding_bytes as usize / 8 + 1;
    if over_a_binding < 20_000_000 {
        let mut keys = gpu.alloc::<u64>(over_a_binding)?;
        gpu.record(|| gpu.sort(&mut keys))?;
    }
    for shape in [&[4096][..], &[1000], &[1009], &[1 << 16], &[30, 77]] {
        let fft = gpu.fft::<f32>(shape).plan()?;
        let (mut data, spectrum) = (gpu.alloc(fft.len())?, gpu.alloc(fft.len())?);
        gpu.record(|| {
            fft.forward(&mut data)?;
            fft.convolve(&mut data, &spectrum)
        })?;
    }
    let real = gpu.fft::<f32>(&[510]).plan_real()?;
    let (mut signal, mut spectrum) = (gpu.alloc(real.real_len())?, gpu.alloc(real.spectrum_len())?);
    gpu.record(|| {
        real.forward(&signal, &mut spectrum)?;
        real.inverse(&spectrum, &mut signal)
    })?;
    Ok(())
}

pub fn propagate(gpu: &Device) -> Result<()> {
    let pulse = [Complex::from(0.1f32); 256];
    // 128 points have fused kernels.
    for (method, raman_fraction, points) in [
        (Method::Rk4ip, 0.18, 64),
        (Method::Rk4ip, 0.18, 128),
        (Method::Rk4ip, 0.0, 128),
        (Method::Mpa, 0.0, 64),
    ] {
        let job = Propagation::builder(Field::new(2, &pulse[..2 * points])?)
            .betas(&[0.0, 0.0, 0.0, 0.0, -1.0, -1.0])
            .coupling(&[1e10; 16])
            .raman_fraction(raman_fraction)
            .method(method);
        job.wavelength(1550e-9)
            .dt(0.1)
            .length(1e-3)
            .steps(1)
            .build()?
            .run(gpu)?;
    }
    Ok(())
}

/// The text of each WGSL file under `folder`.
pub fn shader_files(folder: &Path) -> BTreeMap<String, String> {
    let mut files = BTreeMap::new();
    for path in folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        if path.is_dir() {
            files.extend(shader_files(&path));
        } else if path.extension().is_some_and(|it| it == "wgsl") {
            files.insert(
                path.display().to_string(),
                std::fs::read_to_string(path).unwrap(),
            );
        }
    }
    files
}

#[test]
fn every_built_in_shader_and_example_is_valid_in_every_language() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let id = device_ids().iter().find(|id| id.backend() != Backend::Cpu);
    let Some(&id) = id.filter(|_| root.join("shaders").is_dir()) else {
        return skip("it needs the source tree, and a device that sorts with shaders");
    };
    let builder = Device::builder().device(id).portable_ops(true);
    let profiles =
        ["apple-m1", "webgpu"].map(|name| builder.clone().like(Profile::load(name).unwrap()));
    let gpus = profiles.map(|builder| builder.open().unwrap());
    gpus.iter().for_each(Device::keep_kernels);
    gpus.iter().try_for_each(build_operations).unwrap();
    propagate(&gpus[0]).unwrap();
    for folder in ["examples", "shaders/memory", "shaders/probes"] {
        for (name, text) in shader_files(&root.join(folder)) {
            gpus[0].kernel_builder(&text).name(name).build().unwrap();
        }
    }

    // Looking back needs forward progress, which neither profile has. A block needs wide subgroups.
    let cpu = Device::builder().device("cpu".parse().unwrap());
    let cpu = cpu.portable_ops(true).open().unwrap();
    let mut keys = cpu.alloc::<u32>(100_000).unwrap();
    let looking_back = || {
        cpu.sort(&mut keys)?;
        cpu.sort(&mut *keys.view_mut(..4000)?)?;
        cpu.scan(&mut keys, Reduction::Sum)?;
        cpu.scan(&mut *keys.cast_mut::<u64>()?, Reduction::Sum)
    };
    cpu.record(looking_back).unwrap();

    let kernels: Vec<Kernel> = gpus
        .iter()
        .chain([&cpu])
        .flat_map(Device::built_kernels)
        .collect();
    let mut files = shader_files(&root.join("shaders"));
    // These are in no kernel's text. Strict modules call them, and `strict::translation` checks those.
    files.retain(|name, _| !Path::new(name).starts_with(root.join("shaders/strict")));
    // A kernel has only the functions that it calls of these, and `arrays::languages` checks those.
    files.retain(|name, _| !Path::new(name).starts_with(root.join("shaders/array")));
    for (name, text) in files {
        // Some operations write a file's loops out, so only its opening is sure to stay.
        let opening = text.split("\n\n").next().unwrap();
        let is_built = kernels.iter().any(|kernel| kernel.wgsl().contains(opening));
        assert!(is_built, "no operation in this test builds {name}");
    }
    (kernels.par_iter()).for_each(|kernel| assemble(|sm| kernel.translate(Language::Ptx, sm)));
    for language in [Language::Spirv, Language::Msl, Language::Hlsl] {
        let is_checked = has_checker(language);
        let complaints = kernels.par_iter().filter_map(|kernel| {
            let complaint = match kernel.translate(language, 53) {
                Ok(code) => is_checked.then(|| complaint(language, &code)).flatten()?,
                Err(error) => error.to_string(),
            };
            Some(format!("{kernel:?} as {language}: {complaint}\n"))
        });
        let complaints: String = complaints.collect();
        assert!(complaints.is_empty(), "{complaints}");
    }
}
