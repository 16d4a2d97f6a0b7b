//! Memory that a safe program can reach by two ways at once: through sequences, and through swapped views.

use std::mem::swap;
use std::sync::atomic::{AtomicBool, Ordering};

use isogpu::{Buffer, ErrorKind, Reduction};

use crate::common::{each_device, each_device_with};

/// Runs `work` while another thread calls `other` again and again.
fn against(other: impl Fn() + Sync, work: impl FnOnce()) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                other();
                std::thread::sleep(std::time::Duration::from_micros(200));
            }
        });
        let _stop = Stop(&is_done);
        work();
    });
}

#[test]
fn another_threads_sequence_never_comes_between_the_launches_of_an_operation() {
    const LEN: u32 = 20_000;
    let scattered: Vec<u32> = (0..LEN)
        .map(|index| index.wrapping_mul(2_654_435_761))
        .collect();
    let mut sorted = scattered.clone();
    sorted.sort_unstable();
    let counted: Vec<u32> = (1..=LEN).collect();
    for is_blocking in [false, true] {
        each_device_with(
            |builder| {
                builder
                    .portable_ops(true)
                    .checked_ops(true)
                    .blocking(is_blocking)
            },
            |gpu| {
                let source = gpu.upload(&scattered).unwrap();
                let mut keys = gpu.alloc::<u32>(LEN as usize).unwrap();
                let clear = gpu.record(|| keys.fill(0)).unwrap();
                let mut after = |start: &Buffer<u32>, work: &dyn Fn(&mut Buffer<u32>)| {
                    keys.copy_from(start).unwrap();
                    work(&mut keys);
                    keys.download().unwrap()
                };
                let ones = gpu.upload(&[1u32; LEN as usize]).unwrap();
                let is_clear = |keys: &[u32]| keys.iter().all(|&key| key == 0);
                against(
                    || clear.run().unwrap(),
                    || {
                        for _ in 0..6 {
                            let keys = after(&source, &|keys| gpu.sort(keys).unwrap());
                            assert!(keys == sorted || is_clear(&keys));
                            let sums =
                                after(&ones, &|keys| gpu.scan(keys, Reduction::Sum).unwrap());
                            assert!(sums == counted || is_clear(&sums));
                        }
                    },
                );
                gpu.sync().unwrap();
            },
        );
    }
}

#[test]
fn two_threads_may_run_one_sequence() {
    each_device(|gpu| {
        let keys: Vec<u32> = (0..20_000u32).rev().collect();
        let (source, mut sorted) = (gpu.upload(&keys).unwrap(), gpu.alloc(keys.len()).unwrap());
        let sort = gpu.record(|| {
            sorted
                .copy_from(&source)
                .and_then(|()| gpu.sort(&mut sorted))
        });
        let sort = sort.unwrap();
        let run_and_look = || {
            sort.run().unwrap();
            assert!(sorted.download().unwrap().into_iter().eq(0..20_000));
        };
        against(run_and_look, || (0..5).for_each(|_| run_and_look()));
    });
}

#[test]
fn a_swap_through_a_view_exchanges_the_contents() {
    each_device(|gpu| {
        let (mut whole, mut other) = (
            gpu.upload(&[1u32, 2, 3, 4]).unwrap(),
            gpu.upload(&[8, 9]).unwrap(),
        );
        let mut view = whole.view_mut(1..3).unwrap();
        swap(&mut *view, &mut other);
        view.write(0, &[7]).unwrap();
        assert_eq!(whole.download().unwrap(), [1, 7, 9, 4]);
        assert_eq!(other.download().unwrap(), [2, 3]);

        other.fill(0).unwrap();
        assert_eq!(whole.download().unwrap(), [1, 7, 9, 4]);
        *whole.view_mut(2..).unwrap() = gpu.upload(&[5, 6]).unwrap();
        assert_eq!(whole.download().unwrap(), [1, 7, 5, 6]);

        let (mut front, mut back) = whole.split_at_mut(2).unwrap();
        swap(&mut *front, &mut *back);
        swap(&mut *back.view_mut(..).unwrap(), &mut other);
        assert_eq!(whole.download().unwrap(), [5, 6, 0, 0]);
        assert_eq!(other.download().unwrap(), [1, 7]);
    });
}

#[test]
fn views_of_two_buffers_can_be_swapped() {
    each_device(|gpu| {
        let (mut a, mut b) = (
            gpu.upload(&[1u32, 2]).unwrap(),
            gpu.upload(&[3u32, 4]).unwrap(),
        );
        swap(
            &mut *a.view_mut(1..).unwrap(),
            &mut *b.view_mut(..1).unwrap(),
        );
        a.write(0, &[0]).unwrap();
        assert_eq!(
            [a.download().unwrap(), b.download().unwrap()],
            [[0, 3], [2, 4]]
        );
    });
}

#[test]
fn a_swap_with_a_buffer_of_another_length_is_an_error() {
    each_device(|gpu| {
        let (mut whole, mut other) = (
            gpu.upload(&[1u32, 2, 3]).unwrap(),
            gpu.upload(&[9]).unwrap(),
        );
        swap(&mut *whole.view_mut(..2).unwrap(), &mut other);
        let error = whole.download().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
        assert!(error.message().contains("swapped"), "{error}");
        assert_eq!(other.download().unwrap(), [1, 2]);
        whole.fill(5).unwrap();
        assert_eq!(whole.download().unwrap(), [5; 3]);
    });
}
