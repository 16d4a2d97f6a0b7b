//! NVIDIA's other GPUs, and what their drivers may do.

use std::time::Duration;

use isogpu::{Backend, Device, ErrorKind, Profile};

use super::{launch, with_mock};
use crate::faults::STORE;
use crate::queue::lifetimes::log_of;

#[test]
fn every_card_downloads_sorts_and_plans_within_its_limits() {
    with_mock("every-card", || {
        let mut cards = Device::list().devices;
        cards.retain(|info| info.id.backend() == Backend::Cuda);
        assert_eq!(cards.len(), 7);
        let data: Vec<u32> = (0..3_000_000).collect();
        for info in cards {
            println!("on {}", info.name);
            let builder = Device::builder().device(info.id);
            let gpu = builder.clone().open().unwrap();
            let mut keys = gpu.upload(&data).unwrap();
            assert!(keys.download().unwrap() == data);
            // A kernel makes the short downloads of whole words, except on the Nano.
            let bytes = keys.cast::<u8>().unwrap();
            for (start, len) in [(4, 4), (8, 16_384), (8, 16_388), (1, 4), (4, 3)] {
                let mut found = vec![0; len];
                bytes.read(start, &mut found).unwrap();
                assert!(found == bytemuck::cast_slice::<_, u8>(&data)[start..start + len]);
            }
            drop(bytes);
            gpu.sort(&mut keys).unwrap();
            gpu.argsort(&keys).unwrap();
            assert!(
                !format!("{:?}", gpu.built_kernels()).contains("sort/sweep"),
                "the tuned PTX was refused"
            );
            // With 99 KiB, the columns' tile leaves no room for a pipeline's ticket.
            gpu.fft::<f32>(&[3168, 128]).batch(12).plan().unwrap();

            if info.kind == isogpu::DeviceKind::Discrete {
                let like = builder.like(Profile::load(&info.name).unwrap());
                assert_eq!(like.open().unwrap().limits(), gpu.limits());
            }
        }
    });
}

#[test]
fn a_refused_download_loses_the_device_for_every_reader() {
    with_mock("refuses-a-download", || {
        let gpu = Device::open("cuda:4").unwrap();
        let error = gpu.upload(&[7u32]).unwrap().download().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::DeviceLost);
        assert_eq!(gpu.sync().unwrap_err().kind(), ErrorKind::DeviceLost);
    });
}

#[test]
fn a_toolkits_stub_does_not_hide_the_driver() {
    with_mock("beside-a-stub", || {
        assert_eq!(Device::open("cuda").unwrap().info().name, "Mock Nano");
    });
}

#[test]
fn a_clock_that_reads_zero_gives_no_time() {
    with_mock("stopped-clock", || {
        let gpu = Device::open("cuda").unwrap();
        let (kernel, pause) = (
            gpu.kernel(STORE, "store").unwrap(),
            Duration::from_millis(5),
        );
        let time = gpu.time(|| {
            std::thread::sleep(pause);
            launch(&gpu, &kernel)
        });
        assert!(time.unwrap() >= pause, "the host's clock stands in");

        let profiler = gpu.profiler().unwrap();
        launch(&gpu, &kernel).unwrap();
        let error = profiler.finish().unwrap_err();
        assert_eq!(
            (error.kind(), error.text("feature")),
            (ErrorKind::MissingFeature, Some("timestamps"))
        );
    });
}

#[test]
fn an_operation_whose_kernel_is_rejected_takes_a_plainer_method_and_logs_it() {
    with_mock("rejects-rare-kernels", || {
        let gpu = Device::open("cuda").unwrap();
        let log = log_of(|| {
            gpu.sort(&mut gpu.alloc::<u32>(100_000).unwrap()).unwrap();
            let fft = gpu.fft::<f32>(&[1009]).plan().unwrap();
            fft.forward(&mut gpu.alloc(1009).unwrap()).unwrap();
            assert!(fft.describe().unwrap().kernels[0].contains("Rader"));
        });
        for operation in ["a sort", "a transform"] {
            let line = format!("a plainer method is tried operation=\"{operation}\"");
            assert!(log.contains(&line), "{log}");
        }
        let kernels = gpu.built_kernels();
        assert!(
            format!("{kernels:?}").contains("sort/scatter"),
            "{kernels:?}"
        );
        assert!(kernels.iter().any(|it| it.wgsl().contains("Bluestein")));
    });
}
