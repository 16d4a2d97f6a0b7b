//! Sorts that meet a limit, run out of memory, or are refused.

use std::sync::Mutex;

use isogpu::{Device, DeviceBuilder, ErrorKind, Faults, Profile};

use super::model::{Case, Random, Spread, keys};
use super::{each_path, each_path_with};
use crate::common::each_device;

/// Makes a device whose bindings and grids are so small that little work has to be split.
pub fn cramped(builder: DeviceBuilder) -> DeviceBuilder {
    let mut info = Device::open("cpu").unwrap().info().clone();
    info.limits.binding_bytes = 40 << 10;
    info.limits.workgroups = [100, 1, 1];
    builder.like(Profile::from(&info))
}

#[test]
fn an_array_over_the_binding_limit_is_split() {
    each_path_with(cramped, |gpu| {
        for (seed, (rows, row_len)) in
            (0..).zip([(1, 5089), (1, 26_001), (2, 15_265), (9, 2500), (999, 7)])
        {
            Case::new(rows, row_len, seed).check_pairs::<f32, u64>(gpu);
        }
        let case = Case::new(5, 7001, 0);
        let keys = case.keys::<u32>();
        let found = gpu
            .sorter()
            .row_len(7001)
            .argsort(&gpu.upload(&keys).unwrap())
            .unwrap();
        let expected = case
            .origins(&keys)
            .into_iter()
            .map(|origin| origin as u32 % 7001);
        assert!(found.download().unwrap().into_iter().eq(expected));
    });
}

#[test]
fn scratch_is_one_copy_and_a_tenth_from_the_pool() {
    for (rows, row_len) in [(1, 200_000), (20, 9000)] {
        each_device(|gpu| {
            let mut keys = gpu
                .upload(&Case::new(rows, row_len, 0).keys::<u32>())
                .unwrap();
            let input = gpu.memory().live;
            let mut sort = || {
                gpu.sorter()
                    .row_len(row_len)
                    .sort(&mut keys)
                    .and_then(|()| gpu.sync())
            };
            sort().unwrap();
            let first = gpu.memory();
            assert!(first.peak - input <= input + input / 10, "{first:?}");
            sort().unwrap();
            assert_eq!(gpu.memory().driver_allocations, first.driver_allocations);
        });
    }
}

#[test]
fn a_wrong_call_is_refused_and_changes_nothing() {
    each_device(|gpu| {
        let mut keys = gpu.upload(&[3u32, 1, 2]).unwrap();
        let error = gpu
            .sort_pairs(&mut keys, &mut gpu.alloc::<u32>(2).unwrap())
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
        assert_eq!(
            (error.number("keys"), error.number("values")),
            (Some(3), Some(2))
        );

        let narrow = gpu.sort_pairs(&mut keys, &mut gpu.alloc::<u16>(3).unwrap());
        let ragged = gpu.sorter().row_len(2).sort(&mut keys);
        let no_row = gpu.sorter().row_len(0).argsort(&keys).map(drop);
        let short = gpu.sorter().sort_slice_pairs(&mut [1u32, 2], &mut [1u32]);
        for outcome in [narrow, ragged, no_row, short] {
            assert_eq!(outcome.unwrap_err().kind(), ErrorKind::InvalidArgument);
        }

        let other = Device::open("cpu").unwrap();
        let foreign = gpu.sort_pairs(&mut keys, &mut other.alloc::<u32>(3).unwrap());
        for outcome in [foreign, other.sort(&mut keys)] {
            assert_eq!(outcome.unwrap_err().kind(), ErrorKind::WrongDevice);
        }

        assert_eq!(keys.download().unwrap(), [3, 1, 2]);
        gpu.sort(&mut keys).unwrap();
        assert_eq!(keys.download().unwrap(), [1, 2, 3]);
    });
}

#[test]
fn whichever_allocation_fails_the_input_is_as_it_was() {
    each_path_with(cramped, |gpu| {
        let before = Case::new(1, 12_000, 0).keys::<u32>();
        let (mut keys, mut values) = (gpu.upload(&before).unwrap(), gpu.upload(&before).unwrap());
        let mut failures = 0;
        loop {
            gpu.inject(Faults::new().fail_allocation(failures + 1));
            let Err(error) = gpu.sort_pairs(&mut keys, &mut values) else {
                break;
            };
            assert_eq!(error.kind(), ErrorKind::OutOfMemory);
            assert!(keys.download().unwrap() == before && values.download().unwrap() == before);
            failures += 1;
        }
        assert!(failures >= 2);
        assert!(values.download().unwrap().is_sorted());
    });
}

#[test]
fn slices_larger_than_the_device_are_sorted_in_runs() {
    each_device(|gpu| {
        gpu.inject(Faults::new().limit_memory(700 << 10));
        for (seed, (rows, row_len)) in
            (0..).zip([(1, 150_000), (2, 70_001), (50, 2500), (1, 40_000)])
        {
            let case = Case::new(rows, row_len, seed);
            let before = (
                case.keys::<f64>(),
                keys::<u32>(&mut Random(9), rows * row_len, Spread::Uniform),
            );
            let (mut keys, mut values) = before.clone();
            let shares = Mutex::new(Vec::new());
            let report = |share| shares.lock().unwrap().push(share);
            let sorter = gpu.sorter().descending(case.descending).row_len(row_len);
            sorter
                .progress(&report)
                .sort_slice_pairs(&mut keys, &mut values)
                .unwrap();

            let origins = case.origins(&before.0);
            case.assert_gathered(&keys, &before.0, &origins);
            case.assert_gathered(&values, &before.1, &origins);
            let shares = shares.into_inner().unwrap();
            assert!(
                shares.is_sorted() && shares.last() == Some(&1.0),
                "{shares:?}"
            );
        }
    });
}

#[test]
fn a_slice_is_as_it_was_when_the_device_is_lost() {
    each_path(|gpu| {
        let before = Case::new(1, 60_000, 0).keys::<u32>();
        let mut keys = before.clone();
        let report = |_| gpu.inject(Faults::new().lose_device_at(1));
        gpu.inject(Faults::new().limit_memory(200 << 10));
        match gpu.sorter().progress(&report).sort_slice(&mut keys) {
            // The CPU's own sort takes no device memory, and so reports only when it is done.
            Ok(()) => assert!(gpu.memory().peak == 0 && keys.is_sorted()),
            Err(error) => assert!(error.kind() == ErrorKind::DeviceLost && keys == before),
        }
    });
}
