//! Scans and reductions, against a loop.

use isogpu::{Device, ErrorKind, Feature, Profile, Reduction};

use crate::common::{device_ids, each_device, skip};
use crate::sort::limits::cramped;
use crate::sort::model::{Key, Random, Spread, keys};
use crate::sort::{each_path, each_path_with};

#[track_caller]
fn check<T: Key>(
    gpu: &Device,
    numbers: &[T],
    reduction: Reduction,
    identity: T,
    combine: fn(T, T) -> T,
) {
    let mut running = vec![identity];
    for &number in numbers {
        running.push(combine(running[running.len() - 1], number));
    }
    let same = |found: &[T], expected: &[T]| {
        let (name, len) = (std::any::type_name::<T>(), numbers.len());
        let bytes = bytemuck::cast_slice::<T, u8>;
        assert!(
            bytes(found) == bytes(expected),
            "{reduction:?} of {len} {name}"
        );
    };
    let mut buffer = gpu.upload(numbers).unwrap();
    same(
        &[gpu.reduce(&buffer, reduction).unwrap()],
        &running[numbers.len()..],
    );
    gpu.scan(&mut buffer, reduction).unwrap();
    same(&buffer.download().unwrap(), &running[1..]);
    buffer.write(0, numbers).unwrap();
    gpu.exclusive_scan(&mut buffer, reduction).unwrap();
    same(&buffer.download().unwrap(), &running[..numbers.len()]);
}

fn check_extremes<T: Key>(gpu: &Device, least: T, greatest: T) {
    let min = |a: T, b: T| {
        if !a.is_nan() && (b.is_nan() || b < a) {
            b
        } else {
            a
        }
    };
    let max = |a: T, b: T| {
        if !a.is_nan() && (b.is_nan() || b > a) {
            b
        } else {
            a
        }
    };
    let mut random = Random(3);
    for (len, spread) in [
        (0, Spread::Equal),
        (9, Spread::Edges),
        (40, Spread::Edges),
        (2049, Spread::Uniform),
        (3000, Spread::Descending),
    ] {
        let numbers = keys::<T>(&mut random, len, spread);
        check(gpu, &numbers, Reduction::Min, greatest, min);
        check(gpu, &numbers, Reduction::Max, least, max);
    }
}

fn check_sums(gpu: &Device, len: usize) {
    let mut random = Random(len as u64);
    check(
        gpu,
        &keys(&mut random, len, Spread::Uniform),
        Reduction::Sum,
        0,
        i32::wrapping_add,
    );
    check(
        gpu,
        &keys(&mut random, len, Spread::Uniform),
        Reduction::Sum,
        0,
        u64::wrapping_add,
    );
}

#[test]
fn integer_sums_wrap_at_every_level_of_the_tree() {
    each_path(|gpu| {
        [0, 1, 5, 1023, 1024, 1025, 5000]
            .into_iter()
            .for_each(|len| check_sums(gpu, len))
    });
    each_device(|gpu| check_sums(gpu, (1 << 20) + 1));
}

/// A scan of one pass takes tiles of 4,096 or 16,384, in groups of 16, and its last 1 to 64 numbers apart.
#[test]
fn lengths_around_the_tiles_of_one_pass() {
    each_path(|gpu| {
        for whole in [4096, 16_384, 17 * 4096] {
            for more in [0, 1, 63, 64, 65] {
                check_sums(gpu, whole + more);
            }
        }
    });
}

#[test]
fn a_view_is_scanned_and_nothing_around_it() {
    each_path(|gpu| {
        for start in [3, 64] {
            let (mut buffer, end) = (gpu.upload(&[1u32; 9000]).unwrap(), start + 8002);
            let mut view = buffer.view_mut(start..end).unwrap();
            gpu.scan(&mut view, Reduction::Sum).unwrap();
            drop(view);
            let sum = |at: usize| if (start..end).contains(&at) { at - start + 1 } else { 1 } as u32;
            assert!(
                buffer
                    .download()
                    .unwrap()
                    .into_iter()
                    .eq((0..9000).map(sum))
            );
        }
    });
}

/// Enough for groups of 256 tiles, whose totals are handed on twice.
#[test]
fn the_order_of_a_long_float_sum_does_not_depend_on_timing() {
    let mut random = Random(6);
    let numbers = Vec::from_iter((0..4_500_001).map(|_| random.below(1 << 24) as f32 / 1e3));
    let sums = |gpu: &Device| {
        let mut buffer = gpu.upload(&numbers).unwrap();
        gpu.exclusive_scan(&mut buffer, Reduction::Sum).unwrap();
        buffer.download().unwrap()
    };
    let on_cpu = sums(&Device::open("cpu").unwrap());
    each_path(|gpu| assert!(sums(gpu) == on_cpu));
}

/// A GPU with a large cache gives each tile two workgroups once the numbers outgrow that.
#[test]
fn sums_of_more_numbers_than_a_cache_holds() {
    fn compare<T: Key>(gpu: &Device, numbers: impl Iterator<Item = T>) {
        let numbers = Vec::from_iter(numbers);
        let [found, expected] = [gpu, &Device::open("cpu").unwrap()].map(|gpu| {
            let mut buffer = gpu.upload(&numbers).unwrap();
            gpu.scan(&mut buffer, Reduction::Sum).unwrap();
            buffer.download().unwrap()
        });
        assert!(found == expected, "{}", std::any::type_name::<T>());
    }
    each_device(|gpu| {
        if !gpu.info().is_hardware() {
            return skip(format_args!("{} is not a GPU", gpu.info().id));
        }
        let noise = |len: u32| (0..len).map(|at| at.wrapping_mul(0x9E37_79B9) as i32);
        compare(gpu, noise(140_000_001).map(|it| it as f32));
        compare(gpu, noise(20_000_001).map(i64::from));
        if gpu.info().has(Feature::F64) {
            compare(gpu, noise(20_000_001).map(|it| f64::from(it) / 7.0));
        }
    });
}

#[test]
fn least_and_greatest_of_every_type() {
    each_path(|gpu| {
        check_extremes(gpu, u32::MIN, u32::MAX);
        check_extremes(gpu, i32::MIN, i32::MAX);
        check_extremes(gpu, u64::MIN, u64::MAX);
        check_extremes(gpu, i64::MIN, i64::MAX);
        check_extremes(gpu, f32::NEG_INFINITY, f32::INFINITY);
        check_extremes(gpu, f64::NEG_INFINITY, f64::INFINITY);
    });
}

#[test]
fn float_sums_round_alike_everywhere() {
    let mut random = Random(5);
    let numbers: Vec<f32> = (0..70_000)
        .map(|_| random.below(1 << 24) as f32 / 1e3)
        .collect();
    let sums = |gpu: &Device| {
        let mut buffer = gpu.upload(&numbers).unwrap();
        gpu.scan(&mut buffer, Reduction::Sum).unwrap();
        buffer.download().unwrap()
    };
    let on_cpu = sums(&Device::open("cpu").unwrap());
    let mut exact = 0.0;
    for (&number, &sum) in numbers.iter().zip(&on_cpu) {
        exact += f64::from(number);
        assert!(
            (f64::from(sum) - exact).abs() <= 1e-6 * exact,
            "{sum} for {exact}"
        );
    }
    each_path(|gpu| {
        assert!(sums(gpu) == on_cpu);
        let whole: Vec<f64> = (0..3000)
            .map(|index| f64::from(index) * 1e9 + 1.0)
            .collect();
        match gpu.info().has(Feature::F64) {
            true => check(gpu, &whole, Reduction::Sum, 0.0, |a, b| a + b),
            false => skip(format_args!("{} has no f64", gpu.info().id)),
        }
    });
}

#[test]
fn only_a_sum_of_f64_needs_a_64_bit_type() {
    each_path_with(
        |builder| builder.like(Profile::load("webgpu").unwrap()),
        |gpu| {
            check_sums(gpu, 2000);
            let numbers = gpu.upload(&[1.5f64, -2.5]).unwrap();
            assert_eq!(gpu.reduce(&numbers, Reduction::Min).unwrap(), -2.5);
            let error = gpu.reduce(&numbers, Reduction::Sum).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::MissingFeature);
        },
    );
}

#[test]
fn an_array_over_the_binding_limit_is_split() {
    each_path_with(
        |builder| cramped(builder).checked_ops(true),
        |gpu| check_sums(gpu, 25_001),
    );
}

#[test]
fn no_kernel_has_a_race() {
    let cpu = "cpu".parse().unwrap();
    if !device_ids().contains(&cpu) {
        return skip("the CPU is not under test");
    }
    let builder = Device::builder().device(cpu).portable_ops(true);
    let builder = builder.sanitize(true);
    check_sums(&builder.open().unwrap(), 17 * 4096 + 70);
    let without_progress = builder.like(Profile::load("webgpu").unwrap());
    check_sums(&without_progress.open().unwrap(), 2500);
}
