//! Transforms, scans and reductions give one answer, whatever the device and its limits.

use bytemuck::{Pod, cast_slice, pod_collect_to_vec};
use isogpu::{Complex, Device, Feature, Profile, Real, Reduction, Result};
use sha2::{Digest, Sha256};

use super::{Random, cpu};
use crate::common::{affords_long_strict_kernels, each_device, each_device_with};

/// From -1 to 1.
fn noise(len: usize) -> impl Iterator<Item = f32> {
    let mut random = Random(len as u64);
    (0..len).map(move |_| (random.bits() as i32) as f32 / 2147483648.0)
}

/// The results of a transform there and back, a convolution, and a real transform there and back.
fn transforms<T: Real>(
    gpu: &Device,
    shape: &[usize],
    numbers: &[T],
    all_kinds: bool,
) -> Result<Vec<Vec<T>>> {
    let builder = gpu.fft::<T>(shape).batch(2);
    let (fft, complex): (_, &[Complex<T>]) = (builder.clone().plan()?, cast_slice(numbers));
    let mut data = gpu.upload(complex)?;
    fft.forward(&mut data)?;
    let mut results = vec![pod_collect_to_vec(&data.download()?)];
    fft.inverse(&mut data)?;
    results.push(pod_collect_to_vec(&data.download()?));
    if all_kinds {
        fft.convolve(&mut data, &gpu.upload(&complex[..fft.len() / 2])?)?;
        results.push(pod_collect_to_vec(&data.download()?));
        let real = builder.plan_real()?;
        let (mut signal, mut spectrum) = (
            gpu.upload(&numbers[..real.real_len()])?,
            gpu.alloc(real.spectrum_len())?,
        );
        real.forward(&signal, &mut spectrum)?;
        real.inverse(&spectrum, &mut signal)?;
        results.extend([
            pod_collect_to_vec(&spectrum.download()?),
            signal.download()?,
        ]);
    }
    Ok(results)
}

fn bytes<T: Pod>(results: &[Vec<T>]) -> Vec<u8> {
    cast_slice(&results.concat()).to_vec()
}

fn like(name: &str) -> impl Fn(isogpu::DeviceBuilder) -> isogpu::DeviceBuilder {
    move |builder| builder.like(Profile::load(name).unwrap())
}

#[test]
fn transforms_have_the_same_bits_on_every_device() {
    for (shape, scale, all_kinds) in [
        (&[6, 4][..], 1.0, true),
        (&[12], 1e-38, false),
        (&[19], 1.0, false),
        (&[2187], 1.0, false),
        (&[1009], 1.0, false),
        (&[256], 1e-12, true),
    ] {
        let numbers: Vec<_> = noise(4 * shape.iter().product::<usize>())
            .map(|it| it * scale)
            .collect();
        let expected = bytes(&transforms(&cpu(), shape, &numbers, all_kinds).unwrap());
        each_device(|gpu| {
            if shape[0] > 12 && !affords_long_strict_kernels(gpu) {
                return;
            }
            let found =
                transforms(&gpu.with_strict_float(true), shape, &numbers, all_kinds).unwrap();
            assert!(bytes(&found) == expected, "{shape:?}");
        });
    }
    let numbers: Vec<_> = noise(4 * 12).map(f64::from).collect();
    let expected = bytes(&transforms(&cpu(), &[12], &numbers, false).unwrap());
    each_device(|gpu| {
        if gpu.info().has(Feature::F64) {
            let found = transforms(&gpu.with_strict_float(true), &[12], &numbers, false).unwrap();
            assert!(bytes(&found) == expected);
        }
    });
}

/// A direct length, two passes, Rader's method, and Bluestein's in a workgroup and in passes.
const LENGTHS: [usize; 5] = [1000, 8192, 1009, 167, 4099];

/// The digest holds the bits in place from release to release, and from one kind of host to another.
#[test]
fn transforms_are_accurate_and_do_not_depend_on_limits_or_on_the_host() {
    let builder = Device::builder().device("cpu".parse().unwrap());
    let small = like("raspberry-pi-5")(builder.clone())
        .open()
        .unwrap()
        .with_strict_float(true);
    let (usual, mut digest) = (builder.open().unwrap(), Sha256::new());
    for len in LENGTHS {
        let numbers: Vec<_> = noise(4 * len).collect();
        let strict = transforms(&cpu(), &[len], &numbers, true).unwrap();
        assert!(
            bytes(&transforms(&small, &[len], &numbers, true).unwrap()) == bytes(&strict),
            "{len}"
        );
        digest.update(bytes(&strict));

        let wide: Vec<_> = numbers.iter().copied().map(f64::from).collect();
        for (found, exact) in strict
            .iter()
            .zip(transforms(&usual, &[len], &wide, true).unwrap())
        {
            let error: f64 = found
                .iter()
                .zip(&exact)
                .map(|(&a, b)| (f64::from(a) - b).powi(2))
                .sum();
            let size: f64 = exact.iter().map(|it| it * it).sum();
            assert!((error / size).sqrt() < 1e-6, "{len}");
        }
    }
    assert_eq!(
        format!("{:x}", digest.finalize())[..16],
        *"89e9e79230e78518"
    );
}

#[test]
fn sums_keep_subnormals_and_have_one_nan() {
    let sums = |gpu: &Device, numbers: &[f32]| -> Result<Vec<u32>> {
        let (mut inclusive, mut exclusive) = (gpu.upload(numbers)?, gpu.upload(numbers)?);
        let total = gpu.reduce(&inclusive, Reduction::Sum)?;
        gpu.scan(&mut inclusive, Reduction::Sum)?;
        gpu.exclusive_scan(&mut exclusive, Reduction::Sum)?;
        Ok(pod_collect_to_vec(
            &[vec![total], inclusive.download()?, exclusive.download()?].concat(),
        ))
    };
    let ordinary: Vec<_> = noise(5000).collect();
    let subnormal = [f32::from_bits(3); 5000];
    let undefined = [
        1.0,
        f32::INFINITY,
        f32::NEG_INFINITY,
        f32::from_bits(0xffc0_1234),
        2.0,
    ];
    let expected = [&ordinary[..], &subnormal, &undefined]
        .map(|numbers| (numbers, sums(&cpu(), numbers).unwrap()));
    assert_eq!([expected[1].1[0], expected[2].1[0]], [15_000, 0x7fff_ffff]);
    each_device_with(like("webgpu"), |gpu| {
        for (numbers, expected) in &expected {
            assert!(sums(&gpu.with_strict_float(true), numbers).unwrap() == *expected);
        }
    });
}

#[cfg(feature = "cli")]
#[test]
fn the_fft_command_writes_one_file_on_every_device() {
    let folder = tempfile::tempdir().unwrap();
    let numbers: Vec<_> = noise(2 * 20).map(|it| it * 1e-38).collect();
    std::fs::write(folder.path().join("in.bin"), cast_slice(&numbers)).unwrap();
    let cpu = cpu();
    let mut data = cpu.upload::<Complex<f32>>(cast_slice(&numbers)).unwrap();
    cpu.fft(&[20]).plan().unwrap().forward(&mut data).unwrap();
    let expected = bytes(&[data.download().unwrap()]);
    crate::common::each_device_id(|id| {
        let arguments = format!("fft in.bin --dtype c64 -o out.bin --strict-float --device {id}");
        let output = crate::common::isogpu()
            .current_dir(&folder)
            .args(arguments.split(' '))
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        assert_eq!(
            std::fs::read(folder.path().join("out.bin")).unwrap(),
            expected
        );
    });
}
