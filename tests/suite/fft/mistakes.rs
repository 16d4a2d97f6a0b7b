//! Calls that are wrong, or have nothing to do.

use isogpu::{Complex, Device, ErrorKind, Faults, Profile};

use super::{cramped, each_path};
use crate::common::{device_ids, each_device, each_device_with};

#[test]
fn wrong_shapes_and_axes_are_refused_with_their_numbers() {
    each_device(|gpu| {
        for (axes, wrong) in [
            (&[2][..], 2),
            (&[-3], -3),
            (&[1, -1], -1),
            (&[isize::MIN], isize::MIN),
        ] {
            let error = gpu.fft::<f32>(&[4, 4]).axes(axes).plan().unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidArgument);
            assert_eq!(
                (error.number("axis"), error.number("dimensions")),
                (Some(wrong as i128), Some(2))
            );
        }
        for dimensions in [0, 9] {
            let error = gpu.fft::<f32>(&vec![1; dimensions]).plan().unwrap_err();
            assert_eq!(error.number("dimensions"), Some(dimensions as i128));
        }
        let error = gpu
            .fft::<f32>(&[1 << 20, 0, 1 << 20])
            .batch(1 << 30)
            .plan()
            .unwrap_err();
        assert_eq!(
            (error.kind(), error.number("batch")),
            (ErrorKind::InvalidArgument, Some(1 << 30))
        );
        let error = gpu
            .fft::<f32>(&[1 << 10])
            .batch(1 << 45)
            .plan()
            .unwrap_err();
        assert_eq!(
            (error.kind(), error.number("requested")),
            (ErrorKind::LimitExceeded, Some(1 << 58))
        );
        let error = gpu.fft::<f32>(&[4]).axes(&[]).plan_real().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
    });
}

#[test]
fn a_buffer_must_match_the_plan_and_its_device() {
    each_device(|gpu| {
        let fft = gpu.fft::<f32>(&[4]).batch(2).plan().unwrap();
        let real = gpu.fft::<f32>(&[4]).batch(2).plan_real().unwrap();
        let (mut right, mut short) = (
            gpu.upload(&[Complex::ONE; 8]).unwrap(),
            gpu.alloc(7).unwrap(),
        );
        for (outcome, required) in [
            (fft.forward(&mut short), 8),
            (fft.inverse_into(&short, &mut right), 8),
            (fft.forward_into(&right, &mut short), 8),
            (fft.convolve(&mut right, &short), 4),
            (real.forward(&gpu.alloc(8).unwrap(), &mut short), 6),
            (real.inverse(&short, &mut gpu.alloc(8).unwrap()), 6),
        ] {
            let error = outcome.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidArgument);
            assert_eq!(
                (error.number("given"), error.number("required")),
                (Some(7), Some(required))
            );
        }
        let mut foreign = Device::open("cpu").unwrap().alloc(8).unwrap();
        assert_eq!(
            fft.forward(&mut foreign).unwrap_err().kind(),
            ErrorKind::WrongDevice
        );

        fft.forward(&mut right).unwrap();
        assert_eq!(right.download().unwrap()[4], Complex::new(4.0, 0.0));
    });
}

#[test]
fn nothing_transforms_to_nothing() {
    each_path(
        |builder| builder,
        |gpu| {
            for (shape, batch) in [(&[0][..], 1), (&[8], 0), (&[3, 0, 2], 2)] {
                let (mut complex, mut real) = (gpu.alloc(0).unwrap(), gpu.alloc(0).unwrap());
                let fft = gpu.fft::<f32>(shape).batch(batch).plan().unwrap();
                fft.forward(&mut complex).unwrap();
                assert!(fft.is_empty() && fft.describe().is_ok());
                let fft = gpu.fft::<f32>(shape).batch(batch).plan_real().unwrap();
                fft.forward(&real, &mut complex).unwrap();
                fft.inverse(&complex, &mut real).unwrap();
                assert!(real.download().unwrap().is_empty());
            }
        },
    );
}

#[test]
fn f64_is_refused_by_name_where_it_is_missing() {
    let like = |builder: isogpu::DeviceBuilder| builder.like(Profile::load("apple-m1").unwrap());
    each_device_with(like, |gpu| {
        let error = gpu.fft::<f64>(&[8]).plan().unwrap_err();
        assert_eq!(
            (error.kind(), error.text("feature")),
            (ErrorKind::MissingFeature, Some("f64"))
        );
    });

    let mut tried = Vec::new();
    let outcome = like(Device::builder().devices(device_ids().to_vec())).run(|gpu| {
        tried.push(gpu.info().id);
        gpu.fft::<f64>(&[8]).plan()
    });
    assert!(outcome.is_err());
    assert_eq!(tried, device_ids(), "the fallback moves on");
}

#[test]
fn a_transform_without_room_for_its_scratch_fails_and_changes_nothing() {
    each_path(cramped(1024, 1 << 20), |gpu| {
        let fft = gpu.fft::<f32>(&[256]).plan().unwrap();
        let mut data = gpu.upload(&[Complex::ONE; 256]).unwrap();
        if fft.describe().unwrap().scratch_bytes > 0 {
            gpu.inject(Faults::new().fail_allocation(1));
            assert_eq!(
                fft.forward(&mut data).unwrap_err().kind(),
                ErrorKind::OutOfMemory
            );
        }
        fft.forward(&mut data).unwrap();
        assert_eq!(
            data.download().unwrap()[..2],
            [Complex::new(256.0, 0.0), Complex::ZERO]
        );
    });
}
