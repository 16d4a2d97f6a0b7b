//! One shape, run in each way that a plan can be used and held to the promised accuracy.

use isogpu::{Complex, Device, FftBuilder, Norm, Real};

use super::reference::{C64, transform};

pub trait Float: Real + Into<f64> + PartialEq + std::fmt::Debug {
    const IS_DOUBLE: bool;
    fn rounded(value: f64) -> Self;
}

impl Float for f32 {
    const IS_DOUBLE: bool = false;
    fn rounded(value: f64) -> Self {
        value as f32
    }
}

impl Float for f64 {
    const IS_DOUBLE: bool = true;
    fn rounded(value: f64) -> Self {
        value
    }
}

#[derive(Clone, Debug)]
pub struct Case {
    pub shape: Vec<usize>,
    pub batch: usize,
    pub axes: Vec<usize>,
    pub norm: Norm,
}

/// Seeded random bits.
pub fn bits(seed: u64) -> impl Iterator<Item = u64> {
    (1u64..).map(move |index| {
        let mut bits = (seed << 40)
            .wrapping_add(index)
            .wrapping_mul(0x9E37_79B9_7F4A_7C15);
        bits = (bits ^ bits >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        bits ^ bits >> 31
    })
}

pub fn noise<T: Float>(len: usize, seed: u64) -> Vec<Complex<T>> {
    let part = |bits: u64| T::rounded(bits as i64 as f64 / i64::MAX as f64);
    let values = bits(seed).map(|bits| Complex::new(part(bits), part(bits.rotate_left(32))));
    values.take(len).collect()
}

pub fn widened<T: Float>(values: &[Complex<T>]) -> Vec<C64> {
    values
        .iter()
        .map(|z| C64::new(z.re.into(), z.im.into()))
        .collect()
}

pub fn relative_error(found: &[C64], expected: &[C64]) -> f64 {
    assert_eq!(found.len(), expected.len());
    let wrong: f64 = found
        .iter()
        .zip(expected)
        .map(|(a, b)| (a - b).norm_sqr())
        .sum();
    (wrong / expected.iter().map(|z| z.norm_sqr()).sum::<f64>()).sqrt()
}

fn is_smooth(mut len: usize) -> bool {
    for prime in [2, 3, 5, 7, 11, 13] {
        while len.is_multiple_of(prime) {
            len /= prime;
        }
    }
    len == 1
}

impl Case {
    pub fn new(shape: &[usize], batch: usize) -> Self {
        Self {
            shape: shape.to_vec(),
            batch,
            axes: (0..shape.len()).collect(),
            norm: Norm::Backward,
        }
    }

    pub fn axes(mut self, axes: &[usize]) -> Self {
        self.axes = axes.to_vec();
        self
    }

    pub fn norm(mut self, norm: Norm) -> Self {
        self.norm = norm;
        self
    }

    pub fn builder<T: Float>(&self, gpu: &Device) -> FftBuilder<T> {
        let axes: Vec<isize> = self.axes.iter().map(|&axis| axis as isize).collect();
        gpu.fft(&self.shape)
            .batch(self.batch)
            .axes(&axes)
            .norm(self.norm)
    }

    fn len(&self) -> usize {
        self.batch * self.shape.iter().product::<usize>()
    }

    fn scale(&self, is_inverse: bool) -> f64 {
        let points = self
            .axes
            .iter()
            .map(|&axis| self.shape[axis])
            .product::<usize>() as f64;
        match (self.norm, is_inverse) {
            (Norm::Ortho, _) => 1.0 / points.sqrt(),
            (Norm::Backward, true) | (Norm::Forward, false) => 1.0 / points,
            _ => 1.0,
        }
    }

    pub fn expected<T: Float>(&self, mut values: Vec<C64>, is_inverse: bool) -> Vec<C64> {
        let shape = [&[self.batch], &self.shape[..]].concat();
        for axis in &self.axes {
            transform(&mut values, &shape, axis + 1, is_inverse, T::IS_DOUBLE);
        }
        let scale = self.scale(is_inverse);
        values.into_iter().map(|z| z * scale).collect()
    }

    /// The errors of several transforms add as independent ones do.
    fn assert_close<T: Float>(&self, what: &str, transforms: f64, found: &[C64], expected: &[C64]) {
        let limit = match T::IS_DOUBLE {
            true => 2e-15,
            false if self.axes.iter().all(|&axis| is_smooth(self.shape[axis])) => 5e-7,
            false => 1e-6,
        };
        let (error, precision) = (relative_error(found, expected), std::any::type_name::<T>());
        assert!(
            error <= limit * transforms.sqrt(),
            "{what} in {precision} of {self:?} is off by {error:e}"
        );
    }

    /// Forward, and then inverse from the same data. Both use the same kernels.
    pub fn in_place<T: Float>(&self, gpu: &Device) {
        let (fft, data) = (
            self.builder::<T>(gpu).plan().unwrap(),
            noise::<T>(self.len(), 1),
        );
        for is_inverse in [false, true] {
            let mut buffer = gpu.upload(&data).unwrap();
            match is_inverse {
                true => fft.inverse(&mut buffer).unwrap(),
                false => fft.forward(&mut buffer).unwrap(),
            }
            let found = widened(&buffer.download().unwrap());
            let what = if is_inverse { "inverse" } else { "forward" };
            self.assert_close::<T>(
                what,
                1.0,
                &found,
                &self.expected::<T>(widened(&data), is_inverse),
            );
        }
    }

    pub fn out_of_place<T: Float>(&self, gpu: &Device) {
        let (fft, data) = (
            self.builder::<T>(gpu).plan().unwrap(),
            noise::<T>(self.len(), 2),
        );
        let (input, mut output) = (gpu.upload(&data).unwrap(), gpu.alloc(data.len()).unwrap());
        for is_inverse in [false, true] {
            match is_inverse {
                true => fft.inverse_into(&input, &mut output).unwrap(),
                false => fft.forward_into(&input, &mut output).unwrap(),
            }
            let found = widened(&output.download().unwrap());
            let what = if is_inverse {
                "inverse_into"
            } else {
                "forward_into"
            };
            self.assert_close::<T>(
                what,
                1.0,
                &found,
                &self.expected::<T>(widened(&data), is_inverse),
            );
        }
        assert!(
            input.download().unwrap() == data,
            "{self:?} changed its input"
        );
    }

    pub fn convolution<T: Float>(&self, gpu: &Device, is_in_place: bool) {
        let (fft, data) = (
            self.builder::<T>(gpu).plan().unwrap(),
            noise::<T>(self.len(), 3),
        );
        let factors = noise::<T>(self.len() / self.batch, 4);
        let (mut buffer, spectrum) = (gpu.upload(&data).unwrap(), gpu.upload(&factors).unwrap());
        if is_in_place {
            fft.convolve(&mut buffer, &spectrum).unwrap();
        } else {
            let input = std::mem::replace(&mut buffer, gpu.alloc(data.len()).unwrap());
            fft.convolve_into(&input, &spectrum, &mut buffer).unwrap();
            assert!(
                input.download().unwrap() == data,
                "{self:?} changed its input"
            );
        }
        let (forward, factors) = (self.expected::<T>(widened(&data), false), widened(&factors));
        let products = forward
            .iter()
            .zip(factors.iter().cycle())
            .map(|(a, b)| a * b);
        let expected = self.expected::<T>(products.collect(), true);
        self.assert_close::<T>(
            "convolve",
            2.0,
            &widened(&buffer.download().unwrap()),
            &expected,
        );
    }

    pub fn real<T: Float>(&self, gpu: &Device) {
        let fft = self.builder::<T>(gpu).plan_real().unwrap();
        let (&axis, others) = self.axes.split_last().unwrap();
        let (len, inner) = (
            self.shape[axis],
            self.shape[axis + 1..].iter().product::<usize>(),
        );
        let half = len / 2 + 1;
        let as_complex = |values: &[T]| {
            values
                .iter()
                .map(|&x| C64::from(x.into()))
                .collect::<Vec<_>>()
        };

        let data: Vec<T> = noise::<T>(self.len(), 5).iter().map(|z| z.re).collect();
        let mut real = gpu.upload(&data).unwrap();
        let mut spectrum = gpu.alloc(fft.spectrum_len()).unwrap();
        fft.forward(&real, &mut spectrum).unwrap();
        let whole = self.expected::<T>(as_complex(&data), false);
        let expected: Vec<C64> = (whole.chunks(len * inner))
            .flat_map(|block| block[..half * inner].to_vec())
            .collect();
        self.assert_close::<T>(
            "rfft",
            1.0,
            &widened(&spectrum.download().unwrap()),
            &expected,
        );
        assert!(
            real.download().unwrap() == data,
            "{self:?} changed its input"
        );

        // Not the spectrum of a real array, so that the parts which NumPy ignores are there.
        let given = noise::<T>(fft.spectrum_len(), 6);
        spectrum.write(0, &given).unwrap();
        fft.inverse(&spectrum, &mut real).unwrap();
        let rest = Self {
            shape: fft.spectrum_shape(),
            ..self.clone().axes(others)
        };
        let halves = rest.expected::<T>(widened(&given), true);
        let mirrored = (0..self.len()).map(|index| {
            let (block, point, line) = (index / (len * inner), index / inner % len, index % inner);
            let z = halves[(block * half + point.min(len - point)) * inner + line];
            if point < half { z } else { z.conj() }
        });
        let expected = self
            .clone()
            .axes(&[axis])
            .expected::<T>(mirrored.collect(), true);
        let expected: Vec<C64> = expected.iter().map(|z| z.re.into()).collect();
        self.assert_close::<T>(
            "irfft",
            1.0,
            &as_complex(&real.download().unwrap()),
            &expected,
        );
        assert!(
            spectrum.download().unwrap() == given,
            "{self:?} changed its input"
        );
    }

    /// Its spectrum is a real array's, so the complex convolution is the reference.
    pub fn real_convolution<T: Float>(&self, gpu: &Device, is_in_place: bool) {
        let fft = self.builder::<T>(gpu).plan_real().unwrap();
        let real = |len, seed| Vec::from_iter(noise::<T>(len, seed).iter().map(|z| z.re));
        let as_complex = |values: &[T]| Vec::from_iter(values.iter().map(|&x| C64::from(x.into())));
        let (one, data) = (
            Self {
                batch: 1,
                ..self.clone()
            },
            real(self.len(), 7),
        );
        let factors = one.expected::<T>(as_complex(&real(one.len(), 8)), false);
        let axis = self.axes[self.axes.len() - 1];
        let (len, inner) = (
            self.shape[axis],
            self.shape[axis + 1..].iter().product::<usize>(),
        );
        let half = factors
            .chunks(len * inner)
            .flat_map(|block| &block[..(len / 2 + 1) * inner]);
        let half = Vec::from_iter(half.map(|z| Complex::new(T::rounded(z.re), T::rounded(z.im))));

        let (mut buffer, spectrum) = (gpu.upload(&data).unwrap(), gpu.upload(&half).unwrap());
        if is_in_place {
            fft.convolve(&mut buffer, &spectrum).unwrap();
        } else {
            let input = std::mem::replace(&mut buffer, gpu.alloc(data.len()).unwrap());
            fft.convolve_into(&input, &spectrum, &mut buffer).unwrap();
            assert!(
                input.download().unwrap() == data,
                "{self:?} changed its input"
            );
        }
        let forward = self.expected::<T>(as_complex(&data), false);
        let products = forward
            .iter()
            .zip(factors.iter().cycle())
            .map(|(a, b)| a * b);
        let expected = self.expected::<T>(products.collect(), true);
        self.assert_close::<T>(
            "real convolve",
            2.0,
            &as_complex(&buffer.download().unwrap()),
            &expected,
        );
    }

    pub fn every_way<T: Float>(&self, gpu: &Device) {
        self.in_place::<T>(gpu);
        self.out_of_place::<T>(gpu);
        self.convolution::<T>(gpu, self.len().is_multiple_of(2));
        self.real::<T>(gpu);
        self.real_convolution::<T>(gpu, self.batch.is_multiple_of(2));
    }
}
