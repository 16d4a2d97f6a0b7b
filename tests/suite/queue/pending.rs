//! Work that is started, and then polled, waited for or awaited.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::Thread;
use std::time::Duration;

use isogpu::{Device, ErrorKind, Faults};

use super::{GRACE, does_not_wait, eventually_outruns_a_kernel, keep_busy};
use crate::common::{each_device, each_device_id};
use crate::faults::{STORE, store};

/// An executor that polls again only when it is woken.
fn block_on<F: Future>(future: F) -> F::Output {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let waker = Waker::from(Arc::new(Unpark(std::thread::current())));
    let mut future = pin!(future);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => std::thread::park(),
        }
    }
}

#[test]
fn a_compilation_a_sync_and_a_download_can_be_awaited() {
    each_device(|gpu| {
        let job = async {
            let kernel = gpu.kernel_builder(STORE).build_async()?.await?;
            let mut data = gpu.alloc(3)?;
            store(&kernel, &mut data, 1)?;
            keep_busy(gpu, 8);
            gpu.sync_async()?.await?;
            data.download_async()?.await
        };
        assert_eq!(block_on(job), Ok(vec![0, 1, 0]));

        let wrong = gpu.kernel_builder("fn").build_async().unwrap();
        assert_eq!(wrong.wait().unwrap_err().kind(), ErrorKind::InvalidKernel);
    });
}

#[test]
fn a_download_is_of_the_moment_when_it_was_asked_for() {
    each_device(|gpu| {
        for len in [0, 3, 300_001, 5_000_000] {
            let mut data = gpu.alloc::<u32>(len).unwrap();
            let round = |round: u32| (0..len as u32).map(move |index| index ^ round << 28);
            let downloads = [1, 2, 3].map(|number| {
                data.write(0, &round(number).collect::<Vec<_>>()).unwrap();
                let download = data.download_async().unwrap();
                data.fill(0).unwrap();
                (number, download)
            });
            for (number, download) in downloads.into_iter().rev() {
                assert!(
                    download.wait().unwrap().into_iter().eq(round(number)),
                    "{len}"
                );
            }
        }
        let bytes = gpu.upload(b"abcdefg").unwrap();
        assert_eq!(
            bytes.read_async(1, vec![0; 5]).unwrap().wait().unwrap(),
            b"bcdef"
        );
        let error = bytes.read_async(3, vec![0; 5]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
    });
}

#[test]
fn a_download_does_not_wait_for_a_later_kernel() {
    each_device(|gpu| {
        for len in [1, 1 << 20] {
            let data = gpu.upload(&vec![7u32; len]).unwrap();
            eventually_outruns_a_kernel(gpu, |size| {
                let download = data.download_async().unwrap();
                keep_busy(gpu, size);
                let kernel = gpu.sync_async().unwrap();
                assert!(download.wait().unwrap() == vec![7; len]);
                !kernel.wait_timeout(GRACE)
            });
        }
    });
}

#[test]
fn queueing_work_does_not_wait_for_a_kernel_or_for_its_waiter() {
    each_device(|gpu| {
        let kernel = gpu.kernel(STORE, "store").unwrap();
        let (mut words, mut bytes) = (gpu.alloc::<u32>(8).unwrap(), gpu.alloc::<u8>(8).unwrap());
        let large = vec![1u32; 1 << 20];
        does_not_wait(gpu, || {
            words.write(0, &[1]).unwrap();
            bytes.write(1, &[1, 2]).unwrap();
            store(&kernel, &mut words, 0).unwrap();
            drop(gpu.upload(&large).unwrap());
            drop(words.download_async().unwrap());
            drop(gpu.sync_async().unwrap());
            gpu.flush().unwrap();
            assert!(gpu.memory().live > 0);
        });
    });
}

#[test]
fn freeing_memory_does_not_wait_for_a_kernel() {
    each_device_id(|id| {
        let gpu = Device::builder().device(id).pool_cap(0).open().unwrap();
        does_not_wait(&gpu, || drop(gpu.alloc::<u32>(1000).unwrap()));
    });
}

#[test]
fn a_download_hears_only_of_the_faults_before_it() {
    each_device(|gpu| {
        let kernel = gpu.kernel(STORE, "store").unwrap();
        let mut data = gpu.alloc(2).unwrap();
        store(&kernel, &mut data, 0).unwrap();
        let before = data.download_async().unwrap();
        store(&kernel, &mut data, 5).unwrap();
        let poisoned = data.download_async().unwrap();
        data.fill(3).unwrap();
        let replaced = data.download_async().unwrap();
        store(&kernel, &mut data, 6).unwrap();
        let poisoned_again = data.download_async().unwrap();

        assert!(poisoned_again.wait_timeout(Duration::MAX));
        assert_eq!(before.wait().unwrap(), [1, 0]);
        assert_eq!(poisoned.wait().unwrap_err().number("index"), Some(5));
        assert_eq!(replaced.wait().unwrap(), [3, 3]);
        assert_eq!(poisoned_again.wait().unwrap_err().number("index"), Some(6));
        gpu.sync().unwrap();
    });
}

#[test]
fn a_dropped_wait_leaves_its_fault_for_the_next() {
    each_device(|gpu| {
        let mut data = gpu.alloc(1 << 20).unwrap();
        store(&gpu.kernel(STORE, "store").unwrap(), &mut data, u32::MAX).unwrap();
        drop(data.download_async().unwrap());
        let sync = gpu.sync_async().unwrap();
        assert!(sync.wait_timeout(Duration::MAX) && sync.is_ready());
        drop((sync, data));
        assert_eq!(gpu.sync().unwrap_err().kind(), ErrorKind::OutOfBounds);
        assert_eq!((gpu.sync(), gpu.memory().live), (Ok(()), 0));
    });
}

#[test]
fn a_wait_outlives_its_device_and_buffer() {
    each_device_id(|id| {
        let gpu = Device::builder().device(id).open().unwrap();
        let download = gpu.upload(&[4u8, 5]).unwrap().download_async().unwrap();
        drop(gpu);
        assert_eq!(download.wait().unwrap(), [4, 5]);
    });
}

#[test]
fn a_loss_ends_every_pending_wait_with_its_cause() {
    each_device_id(|id| {
        let open = || Device::builder().device(id).open().unwrap();
        eventually_outruns_a_kernel(&open(), |size| {
            let gpu = open();
            let data = gpu.alloc::<u32>(4).unwrap();
            keep_busy(&gpu, size);
            let (sync, download) = (gpu.sync_async().unwrap(), data.download_async().unwrap());
            if sync.wait_timeout(GRACE) {
                return false;
            }
            gpu.inject(Faults::new().lose_device_at(1));
            let loss = gpu.sync().unwrap_err();
            assert_eq!(loss.kind(), ErrorKind::DeviceLost);
            let ends = [sync.wait(), download.wait().map(drop)];
            assert!(
                ends.iter()
                    .flat_map(|end| end.as_ref().err())
                    .all(|it| *it == loss)
            );
            ends.iter().all(Result::is_err) && loss.text("kernel") == Some("busy")
        });
    });
}

#[test]
fn a_recording_cannot_start_a_wait() {
    each_device(|gpu| {
        let data = gpu.alloc::<u32>(1).unwrap();
        let errors = [
            gpu.record(|| gpu.sync_async().map(drop)),
            gpu.record(|| data.download_async().map(drop)),
        ];
        assert_eq!(
            errors.map(|it| it.unwrap_err().kind()),
            [ErrorKind::InvalidArgument; 2]
        );
    });
}
