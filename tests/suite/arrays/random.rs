//! Seeded random numbers.

use isogpu::array::{Array, Random};
use isogpu::{DType, Device, Result};

use super::each_checked_device;

/// Threefry-2x32-20, as its paper has it.
fn threefry(counter: [u32; 2], key: [u32; 2]) -> [u32; 2] {
    let keys = [key[0], key[1], key[0] ^ key[1] ^ 0x1bd1_1bda];
    let [mut a, mut b] = [0, 1].map(|at| counter[at].wrapping_add(key[at]));
    for round in 0..20 {
        a = a.wrapping_add(b);
        b = b.rotate_left([13, 15, 26, 6, 17, 29, 16, 24][round % 8]) ^ a;
        if round % 4 == 3 {
            let turn = round / 4 + 1;
            a = a.wrapping_add(keys[turn % 3]);
            b = b
                .wrapping_add(keys[(turn + 1) % 3])
                .wrapping_add(turn as u32);
        }
    }
    [a, b]
}

#[test]
fn the_bits_are_threefrys() {
    // The generator's published answer for zeros.
    assert_eq!(threefry([0; 2], [0; 2]), [0x6b20_0159, 0x99ba_4efe]);
    each_checked_device(|gpu| {
        let mut random = Random::new(gpu, 7 << 32 | 5);
        for draw in 0..2 {
            let bits = random.integers(0..=u64::MAX.into(), &[3, 11], DType::U64)?;
            let expected: Vec<_> = (0..33).map(|at| threefry([at, draw], [5, 7])).collect();
            assert_eq!(
                bytemuck::cast_slice::<u64, [u32; 2]>(&bits.to_vec()?),
                expected
            );
        }
        Ok(())
    });
}

fn draws(gpu: &Device) -> Result<[Vec<f32>; 4]> {
    let (mut random, shape) = (Random::new(gpu, 11), [20_000]);
    let floats = |drawn: Result<Array>| drawn?.astype(DType::F32)?.to_vec();
    Ok([
        floats(random.uniform(&shape, DType::F32))?,
        floats(random.normal(&shape, DType::F32))?,
        floats(random.integers(-3..=6, &shape, DType::I8))?,
        floats(random.permutation(shape[0]))?,
    ])
}

#[test]
fn every_device_draws_the_same_from_the_right_distributions() {
    let expected = draws(&Device::open("cpu").unwrap()).unwrap();
    let len = expected[0].len() as f64;
    let moments = [(0.5, 1.0 / 12.0), (0.0, 1.0), (1.5, 99.0 / 12.0)];
    for (values, (mean, variance)) in expected.iter().zip(moments) {
        let standard = || {
            values
                .iter()
                .map(|&it| (f64::from(it) - mean) / f64::sqrt(variance))
        };
        assert!(standard().sum::<f64>().abs() < 4.0 * len.sqrt());
        assert!((standard().map(|it| it * it).sum::<f64>() - len).abs() < 6.0 * len.sqrt());
    }
    let mut order = expected[3].clone();
    assert!(!order.is_sorted());
    order.sort_by(f32::total_cmp);
    assert!(order.iter().enumerate().all(|(at, &it)| it == at as f32));
    each_checked_device(|gpu| {
        assert!(draws(gpu)? == expected);
        Ok(())
    });
}
