//! The sort, against the standard library's stable sort.

#[cfg(feature = "cli")]
mod command;
mod large;
pub mod limits;
pub mod model;

use isogpu::{Backend, Device, DeviceBuilder, DeviceKind, Profile};

use crate::common::{each_device, each_device_with, skip};
use model::{Case, FORMATS, Random, SPREADS, Spread};

/// Every device, and again through the WGSL on those that have kernels of their own.
pub fn each_path_with(
    configure: impl Fn(DeviceBuilder) -> DeviceBuilder,
    mut body: impl FnMut(&Device),
) {
    each_device_with(&configure, |gpu| {
        body(gpu);
        let id = gpu.info().id;
        if matches!(id.backend(), Backend::Cuda | Backend::Cpu) {
            let builder = Device::builder().device(id).portable_ops(true);
            println!("with portable_ops:");
            body(&configure(builder).open().unwrap());
        }
    });
}

pub fn each_path(body: impl FnMut(&Device)) {
    each_path_with(|builder| builder, body);
}

fn sorted_values<K: isogpu::Number>(gpu: &Device, keys: &[K]) -> Vec<u32> {
    let mut values = gpu
        .upload(&(0..keys.len() as u32).collect::<Vec<_>>())
        .unwrap();
    gpu.sort_pairs(&mut gpu.upload(keys).unwrap(), &mut values)
        .unwrap();
    values.download().unwrap()
}

#[test]
fn integers_that_other_sorts_got_wrong() {
    each_path(|gpu| {
        let mut keys = gpu.upload(&(0..1000u32).rev().collect::<Vec<_>>()).unwrap();
        gpu.sort(&mut keys).unwrap();
        assert!(keys.download().unwrap().into_iter().eq(0..1000));

        let keys: Vec<u32> = (0..100_000).map(|index| index % 257).collect();
        let by_key = (0..257).flat_map(|key| (key..100_000).step_by(257));
        assert!(sorted_values(gpu, &keys).into_iter().eq(by_key));

        let mut keys = gpu
            .upload(&model::keys::<u32>(&mut Random(1), 4097, Spread::Skewed))
            .unwrap();
        let mut values = gpu.upload(&(0..4097u32).collect::<Vec<_>>()).unwrap();
        for round in 0..100 {
            let sorter = gpu.sorter().descending(round % 2 == 0);
            sorter.sort_pairs(&mut keys, &mut values).unwrap();
        }
        let mut values = values.download().unwrap();
        values.sort_unstable();
        assert!(values.into_iter().eq(0..4097));
    });
}

#[test]
fn floats_that_other_sorts_got_wrong() {
    each_path(|gpu| {
        assert_eq!(sorted_values(gpu, &[0.0f32, -0.0, 0.0, -0.0]), [0, 1, 2, 3]);

        let mut keys = gpu.upload(&[0.25f32, -3.0, 7.0, -0.5]).unwrap();
        gpu.sorter().descending(true).sort(&mut keys).unwrap();
        assert_eq!(keys.download().unwrap(), [7.0, 0.25, -0.5, -3.0]);

        let mut keys = gpu.upload(&[2, 0, 1].map(f32::from_bits)).unwrap();
        gpu.sort(&mut keys).unwrap();
        assert_eq!(keys.cast::<u32>().unwrap().download().unwrap(), [0, 1, 2]);
    });
}

#[test]
fn nothing_and_one_key_are_sorted() {
    each_path(|gpu| {
        for (rows, row_len) in [(0, 0), (0, 5), (1, 1), (9, 1)] {
            Case::new(rows, row_len, 0).check_pairs::<u32, u32>(gpu);
        }
        assert!(
            gpu.argsort(&gpu.alloc::<f64>(0).unwrap())
                .unwrap()
                .is_empty()
        );
        gpu.sorter().sort_slice::<u32>(&mut []).unwrap();
    });
}

#[test]
fn every_format_is_sorted_both_ways() {
    each_device(|gpu| {
        for (seed, check) in (0..).zip(FORMATS) {
            for (rows, row_len) in [(5, 300), (1, 700), (2, 4100), (1, 20_011)] {
                for (index, spread) in
                    (0..).zip([Spread::Edges, Spread::Uniform, Spread::SomeBytes])
                {
                    let is_wanted = |&descending: &bool| {
                        gpu.info().kind != DeviceKind::Software
                            || (index < 2
                                && row_len % 3 != 1
                                && descending == ((seed + index) % 2 == 0))
                    };
                    for descending in [false, true].into_iter().filter(is_wanted) {
                        let case = Case::new(rows, row_len, seed);
                        check(
                            Case {
                                spread,
                                descending,
                                ..case
                            },
                            gpu,
                        );
                    }
                }
            }
        }
    });
}

#[test]
fn lengths_around_every_tile_boundary() {
    each_device(|gpu| {
        // CUDA's tiles are multiples of 512.
        let tiles: Vec<usize> = match gpu.info().is_hardware() {
            true => (512..=24_576).step_by(512).chain([256, 3840]).collect(),
            false => vec![32, 128, 1024, 2048, 3360, 3840, 7680],
        };
        let lens = tiles
            .into_iter()
            .flat_map(|len| [len - 1, len, len + 1])
            .chain(2..20);
        for (seed, len) in (0..).zip(lens) {
            Case::new(1, len, seed).check_pairs::<u32, u32>(gpu);
            Case::new(1 + len % 3, len, seed + 1).check_keys::<f64>(gpu);
        }
    });
}

#[test]
fn every_spread_of_keys_over_many_tiles() {
    each_device(|gpu| {
        for (seed, spread) in (0..).zip(SPREADS) {
            let case = |rows, row_len| Case {
                spread,
                ..Case::new(rows, row_len, seed)
            };
            case(1, 100_000).check_keys::<i32>(gpu);
            case(1, 40_000).check_pairs::<u64, u32>(gpu);
            case(7, 2500).check_keys::<i32>(gpu);
        }
    });
}

#[test]
fn every_profile_sorts() {
    for (seed, name) in (0..).zip(crate::common::distinct_profiles()) {
        each_path_with(
            |builder| builder.like(Profile::load(name).unwrap()),
            |gpu| {
                println!("like {name}");
                Case::new(3, 1000, seed).check_pairs::<i64, u64>(gpu);
                Case::new(2, 3361, seed + 1).check_pairs::<i64, u64>(gpu);
                Case::new(1, 20_000, 8 * seed).check_keys::<u32>(gpu);
            },
        );
    }
}

/// Where atomics rank the keys, `checked_ops` also makes every tile need its repair.
#[test]
fn no_kernel_leaves_its_bounds() {
    for name in ["jetson-orin-nano", "apple-m1", "webgpu"] {
        each_path_with(
            |builder| builder.checked_ops(true).like(Profile::load(name).unwrap()),
            |gpu| {
                [0, 17]
                    .into_iter()
                    .for_each(|format| check_each_method(gpu, format))
            },
        );
    }
}

fn check_each_method(gpu: &Device, format: usize) {
    for (seed, (rows, row_len)) in
        (format as u64..).zip([(3, 700), (2, 4100), (1, 9001), (1, 12_001)])
    {
        FORMATS[format](Case::new(rows, row_len, seed), gpu);
    }
}

#[test]
fn every_cuda_kernel_repairs_its_tiles() {
    each_device_with(
        |builder| {
            builder
                .checked_ops(true)
                .like(Profile::load("jetson-orin-nano").unwrap())
        },
        |gpu| match gpu.info().id.backend() {
            Backend::Cuda => (0..FORMATS.len()).for_each(|format| check_each_method(gpu, format)),
            _ => skip(format_args!("{} is not CUDA", gpu.info().id)),
        },
    );
}

/// A key that ties with what fills the last tile must not be lost behind it when lanes are out of order.
#[test]
fn the_greatest_keys_survive_a_repair() {
    each_device_with(
        |builder| builder.checked_ops(true),
        |gpu| {
            let low_ones =
                |index: u32| ((index * 7919 % 65_521) << 16) | (0xffff - index % 2 * 0x0101);
            // These differ from the filling only in digits that need no pass.
            let high_zeros = |index: u32| 0xffff - index % 3 * 0x0101;
            for (len, key) in [
                (9003, low_ones as fn(u32) -> u32),
                (3003, low_ones),
                (3003, high_zeros),
            ] {
                let mut keys = Vec::from_iter((0..len).map(key));
                let mut buffer = gpu.upload(&keys).unwrap();
                gpu.sort(&mut buffer).unwrap();
                keys.sort_unstable();
                assert!(buffer.download().unwrap() == keys);
            }
        },
    );
}

#[test]
fn no_kernel_has_a_race() {
    let cpu = "cpu".parse().unwrap();
    if !crate::common::device_ids().contains(&cpu) {
        return skip("the CPU is not under test");
    }
    for name in ["jetson-nano", "apple-m1", "webgpu"] {
        let builder = Device::builder()
            .device(cpu)
            .like(Profile::load(name).unwrap());
        let gpu = builder
            .portable_ops(true)
            .checked_ops(true)
            .sanitize(true)
            .open()
            .unwrap();
        Case::new(3, 500, 0).check_pairs::<u64, u32>(&gpu);
        Case::new(1, 12_000, 0).check_pairs::<u32, u64>(&gpu);
        Case::new(2, 4000, 7).check_pairs::<u64, u64>(&gpu);
    }
}

#[test]
fn argsort_numbers_each_row_and_keeps_the_keys() {
    each_path(|gpu| {
        for case in [Case::new(1, 5000, 1), Case::new(40, 33, 3)] {
            let keys = case.keys::<f32>();
            let buffer = gpu.upload(&keys).unwrap();
            let sorter = gpu
                .sorter()
                .descending(case.descending)
                .row_len(case.row_len);
            let expected = || {
                case.origins(&keys)
                    .into_iter()
                    .map(|origin| (origin % case.row_len) as u64)
            };
            let found = sorter.argsort(&buffer).unwrap().download().unwrap();
            assert!(found.into_iter().map(u64::from).eq(expected()));
            assert!(
                sorter
                    .argsort_slice(&keys)
                    .unwrap()
                    .into_iter()
                    .eq(expected())
            );
            let unmoved: Vec<usize> = (0..keys.len()).collect();
            case.assert_gathered(&buffer.download().unwrap(), &keys, &unmoved);
        }
    });
}

#[test]
fn views_of_one_buffer_are_sorted_and_nothing_around_them() {
    each_path(|gpu| {
        for len in [100, 9000] {
            let case = Case::new(1, 2 * len + 9, 0);
            let mut expected = case.keys::<u32>();
            let mut buffer = gpu.upload(&expected).unwrap();
            let (mut front, mut back) = buffer.split_at_mut(len + 4).unwrap();
            let (mut keys, mut values) = (
                front.view_mut(3..3 + len).unwrap(),
                back.view_mut(..len).unwrap(),
            );
            gpu.sort_pairs(&mut keys, &mut values).unwrap();

            let mut pairs: Vec<_> = (0..len)
                .map(|at| (expected[3 + at], expected[len + 4 + at]))
                .collect();
            pairs.sort_by_key(|pair| pair.0);
            for (at, pair) in pairs.into_iter().enumerate() {
                (expected[3 + at], expected[len + 4 + at]) = pair;
            }
            assert!(buffer.download().unwrap() == expected);
        }
    });
}

#[test]
fn a_recorded_sort_runs_on_new_keys() {
    each_path(|gpu| {
        let mut buffer = gpu.alloc::<u32>(20_000).unwrap();
        let sort = gpu.record(|| gpu.sort(&mut buffer)).unwrap();
        for seed in [0, 2, 3] {
            let case = Case::new(1, 20_000, seed);
            let keys = case.keys::<u32>();
            buffer.write(0, &keys).unwrap();
            sort.run().unwrap();
            case.assert_gathered(&buffer.download().unwrap(), &keys, &case.origins(&keys));
        }
    });
}
