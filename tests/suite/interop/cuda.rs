//! The application's own CUDA code.

use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaStream, DevicePtr, result};
use isogpu::interop::{cuda, cudarc_0_19};
use isogpu::{Backend, Device, ErrorKind, Reduction};

use crate::common::{device_ids, skip};
use crate::queue::keep_busy;

fn on_cuda(body: impl Fn(&Device, &Arc<CudaStream>)) {
    let Some(&id) = device_ids().iter().find(|id| id.backend() == Backend::Cuda) else {
        return skip("there is no CUDA device");
    };
    let gpu = Device::builder().device(id).blocking(false).open().unwrap();
    let context = CudaContext::new(id.index() as usize).unwrap();
    body(&gpu, &context.default_stream());
    body(&gpu, &context.new_stream().unwrap());
}

#[test]
fn a_slice_is_sorted_where_it_lies_in_the_order_of_both_streams() {
    on_cuda(|gpu, stream| {
        const LEN: u32 = 1 << 22;
        let reversed = stream
            .clone_htod(&(0..LEN).rev().collect::<Vec<_>>())
            .unwrap();
        let mut slice = stream.alloc_zeros::<u32>(LEN as usize).unwrap();
        let mut ballast = stream.alloc_zeros::<u8>(1 << 30).unwrap();
        let mut delay = || (0..50).for_each(|_| stream.memset_zeros(&mut ballast).unwrap());
        let address = slice.device_ptr(stream).0;

        delay();
        stream.memcpy_dtod(&reversed, &mut slice).unwrap();
        let mut keys = cudarc_0_19::take(gpu, slice).unwrap();
        gpu.sort(&mut keys).unwrap();
        keep_busy(gpu, 1 << 18);
        keys.write(0, &[9]).unwrap();
        let meddle = gpu.record(|| keys.fill(0)).unwrap();
        let sorted = cudarc_0_19::lend(&mut keys, stream, |view| {
            assert_eq!(view.device_ptr(stream).0, address);
            assert_eq!(meddle.run().unwrap_err().kind(), ErrorKind::InvalidArgument);
            let sorted = stream.clone_dtoh(view).unwrap();
            delay();
            stream.memcpy_dtod(&reversed, view).unwrap();
            sorted
        });
        assert!(
            sorted
                .unwrap()
                .into_iter()
                .eq([9].into_iter().chain(1..LEN))
        );
        assert!(keys.download().unwrap().into_iter().eq((0..LEN).rev()));
        meddle.run().unwrap();

        let empty = cudarc_0_19::take(gpu, stream.null::<u32>().unwrap()).unwrap();
        assert!(empty.download().unwrap().is_empty());
    });
}

#[test]
fn a_pointer_is_checked_and_its_owner_outlives_the_work() {
    on_cuda(|gpu, stream| {
        let slice = Arc::new(stream.clone_htod(&[1u32; 5000]).unwrap());
        let (start, raw) = (slice.device_ptr(stream).0, stream.cu_stream().cast());
        // SAFETY: the slice is its own owner, only one buffer is used at a time, and the stream is alive.
        let wrap =
            |pointer, len| unsafe { cuda::wrap::<u32>(gpu, pointer, len, raw, Arc::clone(&slice)) };

        let mut inner = wrap(start + 12, 4000).unwrap();
        gpu.scan(&mut inner, Reduction::Sum).unwrap();
        gpu.sorter().descending(true).sort(&mut inner).unwrap();
        // SAFETY: the stream is alive, and the buffer is acquired before it is dropped.
        assert_eq!(unsafe { cuda::release(&inner, raw) }, Ok(start + 12));
        let expected = [1; 3].into_iter().chain((1..=4000).rev()).chain([1; 997]);
        assert!(stream.clone_dtoh(&*slice).unwrap().into_iter().eq(expected));
        // SAFETY: the stream is alive.
        unsafe { cuda::acquire(&inner, raw) }.unwrap();
        assert_eq!(Arc::strong_count(&slice), 2);
        drop(inner);
        gpu.sync().unwrap();
        assert_eq!(Arc::strong_count(&slice), 1);

        let host = [0u32; 4];
        for (pointer, len) in [
            (start, 1 << 38),
            (start + 2, 1),
            (0, 1),
            (host.as_ptr() as u64, 4),
        ] {
            assert_eq!(
                wrap(pointer, len).unwrap_err().kind(),
                ErrorKind::InvalidArgument
            );
        }
        // SAFETY: the allocation is the buffer's alone, and is never freed.
        let plain = unsafe { result::malloc_sync(4096) }.unwrap();
        wrap(plain, 1024).unwrap();
        assert_eq!(
            wrap(plain + 4, 1024).unwrap_err().number("given"),
            Some(4092)
        );
        gpu.sync().unwrap();
    });
}

#[test]
fn the_callers_context_stays_current() {
    on_cuda(|gpu, stream| {
        let work = || {
            let before = result::ctx::get_current().unwrap();
            let mut keys = Device::open("cuda").unwrap().upload(&[2u32, 1]).unwrap();
            keys.fill(1).and_then(|()| keys.download()).unwrap();
            gpu.time(|| gpu.sort(&mut gpu.alloc::<u32>(9)?)).unwrap();
            drop(keys);
            assert_eq!(result::ctx::get_current().unwrap(), before);
            before
        };
        let own = CudaContext::new_non_primary(stream.context().ordinal(), 0).unwrap();
        own.bind_to_thread().unwrap();
        assert_eq!(work(), Some(own.cu_ctx()));
        let foreign = own.default_stream().alloc_zeros::<u32>(4).unwrap();
        assert_eq!(
            cudarc_0_19::take(gpu, foreign).unwrap_err().kind(),
            ErrorKind::WrongDevice
        );
        std::thread::scope(|scope| drop(scope.spawn(|| assert_eq!(work(), None))));
    });
}

#[test]
fn another_backend_takes_no_pointer() {
    let cpu = Device::open("cpu").unwrap();
    // SAFETY: both are refused before they use the pointer or the stream.
    let errors = unsafe {
        [
            cuda::wrap::<u32>(&cpu, 256, 1, null_mut(), ()).unwrap_err(),
            cuda::release(&cpu.alloc::<u32>(1).unwrap(), null_mut()).unwrap_err(),
        ]
    };
    assert_eq!(
        errors.map(|error| error.kind()),
        [ErrorKind::WrongDevice; 2]
    );
}
