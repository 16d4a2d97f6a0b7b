//! Buffers, views, transfers and the pool.

use isogpu::{Device, ErrorKind, Faults, Profile};

use crate::common::{each_device, each_device_id, each_device_with};

const MIB: usize = 1 << 20;

fn pattern(len: usize) -> Vec<u8> {
    (0..len)
        .map(|index| (index * 131 + index / 251) as u8 | 1)
        .collect()
}

#[test]
fn any_number_of_bytes_goes_up_and_down() {
    each_device(|gpu| {
        for len in [0, 1, 3, 4, 25, 65_536, 65_541, 8 * MIB, 35 * MIB + 3] {
            let data = pattern(len);
            let buffer = gpu.upload(&data).unwrap();
            assert_eq!(buffer.len(), len);
            assert!(buffer.download().unwrap() == data, "{len} bytes");
        }
    });
}

#[test]
fn many_small_uploads_keep_their_own_data() {
    each_device(|gpu| {
        let upload = |value| gpu.upload(&vec![value; 9_000]).unwrap();
        let buffers: Vec<_> = (0..1000u32).map(upload).collect();
        for (value, buffer) in (0..).zip(buffers).step_by(7) {
            assert!(buffer.download().unwrap() == vec![value; 9_000]);
        }
    });
}

#[test]
fn ranges_at_every_alignment_leave_their_neighbours_alone() {
    each_device(|gpu| {
        let source = pattern(32);
        let on_device = gpu.upload(&source).unwrap();
        for (start, len) in (0..5).flat_map(|start| [0, 1, 2, 4, 7, 12].map(|len| (start, len))) {
            let mut expected = vec![0xAA; 80];
            let mut buffer = gpu.upload(&expected).unwrap();
            let at = |base: usize| base + start..base + start + len;

            buffer.write(start, &source[..len]).unwrap();
            expected[at(0)].copy_from_slice(&source[..len]);
            buffer.view_mut(at(20)).unwrap().fill(0).unwrap();
            expected[at(20)].fill(0);
            buffer.view_mut(at(40)).unwrap().fill(7).unwrap();
            expected[at(40)].fill(7);
            buffer
                .view_mut(at(60))
                .unwrap()
                .copy_from(&on_device.view(4..4 + len).unwrap())
                .unwrap();
            expected[at(60)].copy_from_slice(&source[4..4 + len]);

            assert_eq!(
                buffer.download().unwrap(),
                expected,
                "{len} bytes at {start}"
            );
            let mut part = vec![0; len];
            buffer.read(start, &mut part).unwrap();
            assert_eq!(part, source[..len]);
        }
    });
}

#[test]
fn one_half_of_a_buffer_copies_to_the_other() {
    each_device(|gpu| {
        let mut buffer = gpu.upload(&[1u32, 2, 3, 0, 0, 0]).unwrap();
        let (front, mut back) = buffer.split_at_mut(3).unwrap();
        back.copy_from(&front).unwrap();
        assert_eq!(buffer.download().unwrap(), [1, 2, 3, 1, 2, 3]);
    });
}

#[test]
fn a_long_fill_repeats_an_element_of_odd_size() {
    each_device(|gpu| {
        let mut buffer = gpu.alloc::<[u8; 3]>(3_000_001).unwrap();
        buffer.fill([1, 2, 3]).unwrap();
        assert!(
            buffer
                .download()
                .unwrap()
                .iter()
                .all(|&element| element == [1, 2, 3])
        );
    });
}

#[test]
fn long_fills_and_copies_stay_inside_their_views() {
    fn fill<T: bytemuck::Pod + PartialEq>(gpu: &isogpu::Device, value: T) {
        let len = 200_000 / size_of::<T>();
        let mut buffer = gpu.alloc::<T>(len).unwrap();
        buffer.view_mut(3..len - 2).unwrap().fill(value).unwrap();
        let mut expected = vec![T::zeroed(); len];
        expected[3..len - 2].fill(value);
        assert!(buffer.download().unwrap() == expected, "{}", size_of::<T>());
    }
    let configure = |builder| crate::sort::limits::cramped(builder).portable_ops(true);
    crate::common::each_device_with(configure, |gpu| {
        fill(gpu, 7u8);
        fill(gpu, 0x0102u16);
        fill(gpu, -1.5f32);
        fill(gpu, [1u32, 2]);
        fill(gpu, [1u64, 2]);

        let data: Vec<u8> = (0..1_200_000u32).map(|it| (it % 251) as u8).collect();
        let source = gpu.upload(&data).unwrap();
        for (from, to, len) in [(0, 0, data.len()), (5, 261, 1_100_003), (4, 8, 1_100_000)] {
            let mut target = gpu.alloc::<u8>(data.len()).unwrap();
            let part = source.view(from..from + len).unwrap();
            target
                .view_mut(to..to + len)
                .unwrap()
                .copy_from(&part)
                .unwrap();
            let mut expected = vec![0; data.len()];
            expected[to..to + len].copy_from_slice(&data[from..from + len]);
            assert!(target.download().unwrap() == expected, "{from} to {to}");
        }
    });
}

#[test]
fn reused_memory_starts_as_zeros() {
    each_device(|gpu| {
        for len in [5, 1000, 3 * MIB + 1, 40 * MIB] {
            drop(gpu.upload(&vec![0xFFu8; len]).unwrap());
            let before = gpu.memory().driver_allocations;
            let reused = gpu.alloc::<u8>(len).unwrap();
            assert_eq!(gpu.memory().driver_allocations, before);
            assert!(reused.download().unwrap() == vec![0; len]);
        }
    });
}

#[test]
fn live_pooled_and_peak_bytes_follow_the_buffers() {
    each_device(|gpu| {
        let usage = || (gpu.memory().live, gpu.memory().pooled, gpu.memory().peak);
        let (first, second) = (
            gpu.alloc::<u32>(1024).unwrap(),
            gpu.alloc::<u32>(2048).unwrap(),
        );
        assert_eq!(usage(), (12_288, 0, 12_288));
        drop(second);
        assert_eq!(usage(), (4096, 8192, 12_288));
        gpu.trim();
        assert_eq!(usage(), (4096, 0, 12_288));
        assert_eq!(first.download().unwrap(), [0; 1024]);
    });
}

#[test]
fn the_pool_stays_under_its_cap() {
    each_device_with(
        |builder| builder.pool_cap(3 * MIB as u64),
        |gpu| {
            let buffers: Vec<_> = [1, 1, 1, 1, 8]
                .map(|size| gpu.alloc::<u8>(size * MIB).unwrap())
                .into();
            drop(buffers);
            assert_eq!(gpu.memory().pooled, 3 * MIB as u64);
        },
    );
}

#[test]
fn running_out_of_memory_empties_the_pool_and_tries_again() {
    each_device_with(
        |builder| builder.faults(Faults::new().limit_memory(10 * MIB as u64)),
        |gpu| {
            drop(gpu.alloc::<u8>(6 * MIB).unwrap());
            assert_eq!(gpu.memory().pooled, 6 * MIB as u64);
            let large = gpu.alloc::<u8>(8 * MIB).unwrap();
            assert_eq!(gpu.memory().pooled, 0);

            let error = gpu.alloc::<u8>(3 * MIB).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::OutOfMemory);
            assert_eq!(error.number("requested"), Some(3 * MIB as i128));
            drop(large);
            assert_eq!(gpu.upload(&[7u32]).unwrap().download().unwrap(), [7]);
        },
    );
}

#[test]
fn an_oversized_buffer_is_refused_with_both_numbers() {
    each_device_with(
        |builder| builder.like(Profile::load("webgpu").unwrap()),
        |gpu| {
            let error = gpu.alloc::<u8>(300 * MIB).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::LimitExceeded);
            assert_eq!(
                error.to_string(),
                "the buffer needs 314572800 bytes, over the device's limit of 268435456"
            );
            assert_eq!(
                gpu.alloc::<u64>(usize::MAX).unwrap_err().kind(),
                ErrorKind::LimitExceeded
            );
            assert_eq!(gpu.upload(&[7u32]).unwrap().download().unwrap(), [7]);
        },
    );
}

#[test]
fn a_wrong_range_or_length_is_refused_with_the_numbers() {
    each_device(|gpu| {
        let mut buffer = gpu.upload(&[1u32, 2, 3]).unwrap();
        let error = buffer.write(2, &[0, 0]).unwrap_err();
        assert_eq!(
            error.to_string(),
            "elements 2..4 are not inside a buffer of 3"
        );
        let others = [
            buffer.read(usize::MAX, &mut [0]).unwrap_err(),
            buffer.view(..=usize::MAX).unwrap_err(),
            buffer.view(4..).unwrap_err(),
            buffer.cast::<u64>().unwrap_err(),
            buffer.cast::<()>().unwrap_err(),
            buffer.copy_from(&gpu.alloc(4).unwrap()).unwrap_err(),
            gpu.alloc::<()>(1).unwrap_err(),
        ];
        for error in others {
            assert_eq!(error.kind(), ErrorKind::InvalidArgument, "{error}");
        }
        assert_eq!(buffer.download().unwrap(), [1, 2, 3]);
    });
}

#[test]
fn a_buffer_of_another_device_is_refused() {
    each_device(|gpu| {
        let foreign = Device::open("cpu").unwrap().upload(&[1u32]).unwrap();
        let error = gpu.alloc(1).unwrap().copy_from(&foreign).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::WrongDevice);
        assert_eq!(error.text("owner"), Some("cpu"));
    });
}

#[test]
fn a_buffer_outlives_its_device_handle() {
    each_device_id(|id| {
        let buffer = Device::builder()
            .device(id)
            .open()
            .unwrap()
            .upload(&[4u32, 5])
            .unwrap();
        assert_eq!(buffer.download().unwrap(), [4, 5]);
    });
}
