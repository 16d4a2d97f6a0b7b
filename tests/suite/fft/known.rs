//! Transforms whose results are known, among them those that other libraries have got wrong.

use std::f64::consts::TAU;

use isogpu::{Backend, Complex, Device, Profile};

use super::case::{Case, Float, noise, relative_error, widened};
use super::reference::C64;
use super::{cramped, each_path, has_f64, on_hardware};
use crate::common::{each_device, each_device_with};

/// An impulse at index 1 gives `exp(−2πik/n)`. Of a long result, some runs of points are read.
fn impulse<T: Float>(gpu: &Device, len: usize, limit: f64) {
    const RUN: usize = 50_000;
    let mut data = gpu.alloc::<Complex<T>>(len).unwrap();
    data.write(1, &[Complex::new(T::rounded(1.0), T::rounded(0.0))])
        .unwrap();
    gpu.fft::<T>(&[len])
        .plan()
        .unwrap()
        .forward(&mut data)
        .unwrap();
    let run = RUN.min(len);
    for start in (0..=7).map(|part| (len - run) * part / 7) {
        let found = widened(&data.view(start..start + run).unwrap().download().unwrap());
        let expected: Vec<C64> = (start..start + run)
            .map(|k| C64::cis(-TAU * (k as f64 / len as f64)))
            .collect();
        let error = relative_error(&found, &expected);
        assert!(
            error <= limit,
            "{len} points, from {start} on, are off by {error:e}"
        );
    }
}

#[test]
fn long_impulses_with_32_kib_of_workgroup_memory() {
    each_device_with(cramped(32 << 10, u64::MAX), |gpu| {
        (21..=24).for_each(|power| impulse::<f32>(gpu, 1 << power, 5e-7));
    });
}

#[test]
fn an_impulse_whose_chirp_passes_32_bits() {
    each_path(|builder| builder, |gpu| impulse::<f32>(gpu, 46_349, 1e-6));
}

#[test]
fn on_hardware_the_longest_lines() {
    on_hardware(|gpu| {
        if gpu.limits().buffer_bytes < 3 << 30 {
            return crate::common::skip("the longest lines need buffers of 3 GiB");
        }
        impulse::<f32>(gpu, 1 << 27, 5e-7);
        impulse::<f32>(gpu, 16_777_259, 1e-6);
        if has_f64(gpu) {
            impulse::<f64>(gpu, 1 << 27, 2e-15);
            impulse::<f64>(gpu, 5_000_011, 2e-15);
        }
        // One line of twice a binding.
        let like = Device::builder()
            .device(gpu.info().id)
            .like(Profile::load("intel-uhd").unwrap());
        impulse::<f32>(&like.open().unwrap(), 1 << 25, 5e-7);
    });
}

#[test]
fn real_ones_with_16_kib_of_workgroup_memory() {
    each_path(cramped(16 << 10, u64::MAX), |gpu| {
        let fft = gpu.fft::<f32>(&[4096]).plan_real().unwrap();
        let mut spectrum = gpu.alloc(fft.spectrum_len()).unwrap();
        fft.forward(&gpu.upload(&[1.0; 4096]).unwrap(), &mut spectrum)
            .unwrap();
        let mut expected = vec![Complex::ZERO; 2049];
        expected[0].re = 4096.0;
        assert_eq!(spectrum.download().unwrap(), expected);
    });
}

#[test]
fn real_ramps_come_back() {
    each_path(
        |builder| builder,
        |gpu| {
            for len in [34, 510] {
                let ramp: Vec<f32> = (0..len).map(|index| index as f32).collect();
                let fft = gpu.fft::<f32>(&[len]).plan_real().unwrap();
                let (mut spectrum, mut back) =
                    (gpu.alloc(len / 2 + 1).unwrap(), gpu.alloc(len).unwrap());
                fft.forward(&gpu.upload(&ramp).unwrap(), &mut spectrum)
                    .unwrap();
                fft.inverse(&spectrum, &mut back).unwrap();
                for (found, expected) in back.download().unwrap().into_iter().zip(ramp) {
                    assert!(
                        (found - expected).abs() < 1e-6 * len as f32,
                        "{found} for {expected}"
                    );
                }
            }
        },
    );
}

#[test]
fn an_inverse_real_transform_leaves_its_input_alone() {
    each_path(
        |builder| builder,
        |gpu| {
            // NumPy ignores the imaginary parts at both ends, whatever they are.
            for ignored in [0.0, f32::INFINITY] {
                let given = [(10.0, ignored), (-2.0, 2.0), (-2.0, ignored)]
                    .map(|(re, im)| Complex::new(re, im));
                let (fft, spectrum) = (
                    gpu.fft::<f32>(&[4]).plan_real().unwrap(),
                    gpu.upload(&given).unwrap(),
                );
                for _ in 0..2 {
                    let mut signal = gpu.alloc(4).unwrap();
                    fft.inverse(&spectrum, &mut signal).unwrap();
                    assert_eq!(signal.download().unwrap(), [1.0, 2.0, 3.0, 4.0]);
                }
                assert_eq!(spectrum.download().unwrap(), given);
            }
        },
    );
}

#[test]
fn a_nan_stays_in_its_row() {
    each_path(cramped(1024, 1 << 20), |gpu| {
        for len in [16, 2 * 29, 61, 131] {
            let (case, mut data) = (Case::new(&[len], 3), noise::<f32>(3 * len, 1));
            let expected = case.expected::<f32>(widened(&data), false);
            data[len].re = f32::NAN;
            let mut buffer = gpu.upload(&data).unwrap();
            case.builder::<f32>(gpu)
                .plan()
                .unwrap()
                .forward(&mut buffer)
                .unwrap();
            let found = widened(&buffer.download().unwrap());
            assert!(found[len..2 * len].iter().all(|z| z.is_nan()), "{len}");
            for row in [0..len, 2 * len..3 * len] {
                assert!(
                    relative_error(&found[row.clone()], &expected[row]) < 1e-6,
                    "{len}"
                );
            }
        }
    });
}

#[test]
fn views_and_sequences() {
    each_path(cramped(1024, 1 << 20), |gpu| {
        let (case, data) = (Case::new(&[256], 2), noise::<f32>(1030, 1));
        let (fft, mut buffer) = (
            case.builder::<f32>(gpu).plan().unwrap(),
            gpu.upload(&data).unwrap(),
        );
        let sequence = gpu.record(|| {
            let (input, mut output) = buffer.split_at_mut(515)?;
            let mut output = output.view_mut(1..513)?;
            fft.forward_into(&*input.view(3..)?, &mut output)?;
            fft.forward(&mut output)
        });
        assert_eq!(
            buffer.download().unwrap(),
            data,
            "recording ran the transform"
        );
        // The sequence has to keep its tables and its scratch.
        gpu.trim();
        gpu.upload(&noise::<f32>(512, 2)).unwrap();
        sequence.unwrap().run().unwrap();

        let found = buffer.download().unwrap();
        assert_eq!(
            (&found[..516], &found[1028..]),
            (&data[..516], &data[1028..])
        );
        let once = case.expected::<f32>(widened(&data[3..515]), false);
        assert!(
            relative_error(
                &widened(&found[516..1028]),
                &case.expected::<f32>(once, false)
            ) < 5e-7
        );
    });
}

#[test]
fn plans_are_kept_and_describe_themselves() {
    each_device(|gpu| {
        let fft = gpu.fft::<f32>(&[64]).batch(5).plan().unwrap();
        let (kernels, memory) = (gpu.built_kernels().len(), gpu.memory());
        gpu.fft::<f32>(&[64])
            .batch(5)
            .norm(isogpu::Norm::Ortho)
            .plan()
            .unwrap();
        assert_eq!((gpu.built_kernels().len(), gpu.memory()), (kernels, memory));

        let description = fft.describe().unwrap();
        assert_eq!(
            (
                description.launches,
                description.trips,
                description.scratch_bytes
            ),
            (1, 1.0, 0)
        );
        assert!(
            description
                .to_string()
                .starts_with("1. transform 64 points"),
            "{description}"
        );
        if gpu.info().id.backend() != Backend::Cpu {
            assert_eq!(fft.describe_convolution().unwrap().kernels.len(), 1);
        }
    });
}
