//! Sorts, scans and reductions of a length that is in a buffer.

use bytemuck::cast_slice;
use isogpu::{Buffer, Device, ErrorKind, Profile, Reduction, Result};

use super::{assert_holds, bad_count};
use crate::common::{device_ids, each_device, skip};
use crate::sort::limits::cramped;
use crate::sort::model::{Case, Key, Random, Spread, keys};
use crate::sort::{each_path, each_path_with};

/// Records a sort of pairs and an argsort once, and runs them at each of `lens`.
fn check_sorts<K: Key, V: Key>(gpu: &Device, capacity: usize, lens: &[usize], descending: bool) {
    let mut count = gpu.alloc::<u32>(1).unwrap();
    let (mut sorted, mut moved) = (gpu.alloc(capacity).unwrap(), gpu.alloc(capacity).unwrap());
    let mut indices = None;
    let sort = gpu.record(|| {
        let sorter = gpu.sorter().descending(descending).len_from(&count);
        indices = Some(sorter.argsort(&sorted)?);
        sorter.sort_pairs::<K, V>(&mut sorted, &mut moved)
    });
    let (sort, indices) = (sort.unwrap(), indices.unwrap());
    let mut expected_indices = vec![0; capacity];
    for (seed, &len) in (0..).zip(lens) {
        println!("{len} of {capacity}");
        let all_keys = Case::new(1, capacity, seed).keys::<K>();
        let values = keys::<V>(&mut Random(seed), capacity, Spread::Uniform);
        sorted.write(0, &all_keys).unwrap();
        moved.write(0, &values).unwrap();
        count.write(0, &[len as u32]).unwrap();
        sort.run().unwrap();

        let case = Case {
            descending,
            ..Case::new(1, len.max(1), seed)
        };
        let mut origins = case.origins(&all_keys[..len]);
        for (slot, &origin) in expected_indices.iter_mut().zip(&origins) {
            *slot = origin as u32;
        }
        assert!(indices.download().unwrap() == expected_indices);
        origins.extend(len..capacity);
        case.assert_gathered(&sorted.download().unwrap(), &all_keys, &origins);
        case.assert_gathered(&moved.download().unwrap(), &values, &origins);
    }
}

#[test]
fn a_sort_follows_its_count_and_leaves_the_rest() {
    each_path(|gpu| {
        check_sorts::<f32, u32>(gpu, 700, &[700, 0, 1, 2, 333], true);
        check_sorts::<f32, u32>(
            gpu,
            30_000,
            &[30_000, 0, 1, 300, 3841, 11_264, 22_529],
            false,
        );
        check_sorts::<u32, u32>(gpu, 1, &[0, 1], false);
        check_sorts::<u32, u32>(gpu, 0, &[0], false);
    });
    // More tiles than a large GPU runs at once.
    each_device(|gpu| match gpu.info().is_hardware() {
        true => {
            check_sorts::<u32, u32>(gpu, 3_500_000, &[3_300_001, 77], false);
            check_sorts::<f64, u64>(gpu, 1_700_000, &[1_700_000], true);
        }
        false => skip(format_args!("{} is too slow for millions", gpu.info().id)),
    });
}

#[test]
fn a_sort_that_may_not_look_back_stays_in_bounds() {
    let webgpu = Profile::load("webgpu").unwrap();
    each_path_with(
        |builder| builder.checked_ops(true).like(webgpu.clone()),
        |gpu| check_sorts::<i64, u32>(gpu, 40_000, &[40_000, 0, 5, 1569, 17_000], true),
    );
}

#[test]
fn a_count_reaches_across_bindings() {
    each_path_with(
        |builder| cramped(builder).checked_ops(true),
        |gpu| {
            let lens = [16_001, 0, 4001, 4002, 9000];
            check_sorts::<f32, u64>(gpu, 16_001, &lens, false);
            check_scans::<u64>(gpu, Reduction::Sum, &[3; 12_000], &[12_000, 0, 4096, 4097]);
        },
    );
}

#[test]
fn the_count_may_share_a_buffer_with_the_keys() {
    each_path(|gpu| {
        let mut numbers: Vec<u32> = (0..5000)
            .map(|index| 4000 + index * 7919 % 10_007)
            .collect();
        numbers[0] = 4000;
        let mut buffer = gpu.upload(&numbers).unwrap();
        let (first, mut rest) = buffer.split_at_mut(1).unwrap();
        gpu.sorter().len_from(&first).sort(&mut rest).unwrap();
        numbers[1..=4000].sort_unstable();
        assert!(buffer.download().unwrap() == numbers);
    });
}

/// Holds the counted operations to the bits of the same ones on a view.
fn check_scans<T: Key>(gpu: &Device, reduction: Reduction, numbers: &[T], lens: &[usize]) {
    let bytes = |buffer: &Buffer<T>| cast_slice::<T, u8>(&buffer.download().unwrap()).to_vec();
    let buffers = || [(); 2].map(|()| gpu.upload(numbers).unwrap());
    let (original, [mut inclusive, mut exclusive]) = (gpu.upload(numbers).unwrap(), buffers());
    let (mut count, mut totals) = (gpu.alloc(1).unwrap(), gpu.alloc::<T>(3).unwrap());
    let work = gpu.record(|| {
        let scanner = gpu.scanner(reduction).len_from(&count);
        inclusive.copy_from(&original)?;
        exclusive.copy_from(&original)?;
        scanner.reduce_into(&original, &mut *totals.view_mut(1..2)?)?;
        scanner.scan(&mut inclusive)?;
        scanner.exclusive_scan(&mut exclusive)
    });
    let work = work.unwrap();
    for &len in lens {
        println!("{reduction:?} of {len} of {}", numbers.len());
        count.write(0, &[len as u32]).unwrap();
        work.run().unwrap();
        let [mut first, mut second] = buffers();
        let total = gpu.reduce(&first.view(..len).unwrap(), reduction).unwrap();
        gpu.scan(&mut first.view_mut(..len).unwrap(), reduction)
            .unwrap();
        gpu.exclusive_scan(&mut second.view_mut(..len).unwrap(), reduction)
            .unwrap();
        assert!(bytes(&inclusive) == bytes(&first));
        assert!(bytes(&exclusive) == bytes(&second));
        assert_eq!(
            bytes(&totals),
            cast_slice::<T, u8>(&[T::zeroed(), total, T::zeroed()])
        );

        let waited = gpu
            .scanner(reduction)
            .len_from(&count)
            .reduce(&original)
            .unwrap();
        assert_eq!(
            cast_slice::<T, u8>(&[waited]),
            cast_slice::<T, u8>(&[total])
        );
    }
}

#[test]
fn a_scan_has_the_bits_of_the_same_scan_on_a_view() {
    let mut random = Random(5);
    let floats: Vec<f32> = (0..(1 << 20) + 5)
        .map(|_| random.below(1 << 24) as f32 / 1e3)
        .collect();
    let edges = keys::<f64>(&mut random, 3000, Spread::Edges);
    each_path(|gpu| {
        check_scans(
            gpu,
            Reduction::Sum,
            &floats[..5000],
            &[5000, 0, 1, 1024, 1025],
        );
        check_scans(gpu, Reduction::Sum, &[-0.0f32; 2000], &[1024, 1, 0]);
        let strict = gpu.with_strict_float(true);
        check_scans(&strict, Reduction::Sum, &[1e-40f32; 2000], &[1500, 0]);
        check_scans(gpu, Reduction::Min, &edges, &[2049, 0, 3]);
        check_scans::<i32>(gpu, Reduction::Max, &[], &[0]);
    });
    each_device(|gpu| check_scans(gpu, Reduction::Sum, &floats, &[floats.len(), 70_000, 9]));
}

#[test]
fn a_reduction_goes_into_a_buffer() {
    each_path(|gpu| {
        let mut numbers = gpu.upload(&(0..3001i32).collect::<Vec<_>>()).unwrap();
        let (front, mut last) = numbers.split_at_mut(3000).unwrap();
        gpu.reduce_into(&front, Reduction::Sum, &mut last).unwrap();
        assert_eq!(last.download().unwrap(), [2999 * 1500]);
        let nothing = front.view(..0).unwrap();
        gpu.reduce_into(&nothing, Reduction::Min, &mut last)
            .unwrap();
        assert_eq!(last.download().unwrap(), [i32::MAX]);
    });
}

#[test]
fn a_count_beyond_its_buffer_is_reported_and_touches_nothing() {
    type Operation = fn(&Device, &Buffer<u32>, &mut Buffer<u32>, &mut Buffer<u32>) -> Result<()>;
    #[rustfmt::skip]
    let operations: [(u32, Operation); 5] = [
        (line!(), |gpu, count, data, _| gpu.sorter().len_from(count).sort(data)),
        (line!(), |gpu, count, data, _| gpu.sorter().len_from(count).argsort(data).map(drop)),
        (line!(), |gpu, count, data, _| gpu.scanner(Reduction::Sum).len_from(count).scan(data)),
        (line!(), |gpu, count, data, _| gpu.scanner(Reduction::Min).len_from(count).exclusive_scan(data)),
        (line!(), |gpu, count, data, out| gpu.scanner(Reduction::Sum).len_from(count).reduce_into(data, out)),
    ];
    each_path(|gpu| {
        for (len, bad) in [(0, 1), (100, u32::MAX), (5000, 5001)] {
            let numbers: Vec<u32> = (0..len + 9).rev().collect();
            for (line, operation) in operations {
                let (mut data, mut out) =
                    (gpu.upload(&numbers).unwrap(), gpu.upload(&[7]).unwrap());
                let mut part = data.view_mut(..len as usize).unwrap();
                operation(gpu, &gpu.upload(&[bad]).unwrap(), &mut part, &mut out).unwrap();
                let words =
                    format!("a count of {bad} is out of bounds for a buffer of length {len}");
                let error = bad_count(gpu, line);
                assert!(error.message().starts_with(&words), "{error}");
                assert_holds(gpu, &data, &numbers);
                assert_holds(gpu, &out, &[7]);
            }
        }
    });
}

#[test]
fn a_recorded_sort_recovers_from_a_bad_count() {
    each_path(|gpu| {
        let numbers: Vec<u32> = (0..5000).rev().collect();
        let (mut data, mut count) = (gpu.upload(&numbers).unwrap(), gpu.upload(&[5001]).unwrap());
        let work = gpu.record(|| {
            gpu.sorter().len_from(&count).sort(&mut data)?;
            gpu.scanner(Reduction::Max).len_from(&count).scan(&mut data)
        });
        let work = work.unwrap();
        work.run().unwrap();
        assert_eq!(data.download().unwrap_err().kind(), ErrorKind::OutOfBounds);

        count.write(0, &[5000]).unwrap();
        data.write(0, &numbers).unwrap();
        work.run().unwrap();
        assert!(data.download().unwrap().into_iter().eq(0..5000));
    });
}

#[test]
fn wrong_calls_are_refused_at_once() {
    each_device(|gpu| {
        let [mut data, mut two, one] = [8, 2, 1].map(|len| gpu.alloc::<u32>(len).unwrap());
        let (sorter, scanner) = (gpu.sorter(), gpu.scanner(Reduction::Sum));
        for outcome in [
            sorter.len_from(&two).sort(&mut data),
            sorter.len_from(&one).row_len(4).sort(&mut data),
            sorter.len_from(&one).sort_slice(&mut [2u32, 1]),
            scanner.len_from(&two).scan(&mut data),
            scanner.reduce_into(&data, &mut two),
        ] {
            assert_eq!(outcome.unwrap_err().kind(), ErrorKind::InvalidArgument);
        }
        let mut foreign = Device::open("cpu").unwrap().alloc::<u32>(1).unwrap();
        for outcome in [
            gpu.sorter().len_from(&foreign).sort(&mut data),
            gpu.reduce_into(&data, Reduction::Sum, &mut foreign),
        ] {
            assert_eq!(outcome.unwrap_err().kind(), ErrorKind::WrongDevice);
        }
    });
}

#[test]
fn no_kernel_has_a_race() {
    let cpu = "cpu".parse().unwrap();
    if !device_ids().contains(&cpu) {
        return skip("the CPU is not under test");
    }
    for name in ["jetson-nano", "webgpu"] {
        let builder = Device::builder()
            .device(cpu)
            .like(Profile::load(name).unwrap());
        let builder = builder.portable_ops(true).checked_ops(true).sanitize(true);
        let gpu = builder.open().unwrap();
        check_sorts::<u32, u32>(&gpu, 20_000, &[12_000], false);
        check_scans(&gpu, Reduction::Sum, &[1u32; 3000], &[1500, 0]);
    }
}
