//! Wrong calls.

use isogpu::array::{Array, Index, Random, broadcast_shapes, idx};
use isogpu::{DType, Device, ErrorKind, Profile, Result};

use super::{each_checked_device, ramp};
use crate::common::each_device_with;

#[test]
fn a_wrong_call_is_refused_at_once_with_its_numbers() {
    each_checked_device(|gpu| {
        let (x, row) = (ramp(gpu, &[2, 3])?, ramp(gpu, &[4])?);
        let one = Array::ones(gpu, &[], DType::U8)?;
        let long = one.broadcast_to(&[1 << 40])?;
        let refusals: [(Result<Array>, &str); 23] = [
            (x.tensordot(&x, &[0], &[1]), "[2] and [3] do not pair up"),
            (&x + &row, "the shapes [2, 3] and [4] do not broadcast"),
            (x.sum(2), "axis 2 is not in an array of 2 axes"),
            (x.sum([0, -2]), "axis 0 is named twice"),
            (x.sort(-3), "axis -3"),
            (x.fft(5), "axis 5"),
            (one.cumulative_sum(0), "axis 0 is not in an array of 0 axes"),
            (x.reshape(&[7]), "[2, 3] cannot take the shape [7]"),
            (x.matmul(&x), "[2, 3] and [2, 3] have no matrix product"),
            (Array::concat(&[&x, &x.transpose()], 0), "[2, 3] and [3, 2]"),
            (
                Array::zeros(gpu, &[1 << 40, 1 << 40], DType::U8),
                "[1099511627776, 1099511627776] overflows",
            ),
            (&long + long.expand_dims(1), "overflows"),
            (long.tile(&[1 << 40]), "overflows"),
            (
                Array::zeros(gpu, &[1; 65], DType::U8),
                "at most 64 axes, not 65",
            ),
            (
                Array::from_slice(gpu, &[1u8], &[2]),
                "has 2 elements, not 1",
            ),
            (&one + 256, "256 is not a value of u8"),
            (&x & &x, "`bitwise_and` does not take f32"),
            (x.get(idx![..0])?.max(..), "`max` needs an element"),
            (x.get(idx![0, 0, 0]), "3 indices are too many"),
            (x.get(idx![..;0]), "step cannot be 0"),
            (x.quantile(1.5, ..), "not 1.5"),
            (x.as_strided(1, &[2], &[-2]), "from element -1 to 1, of 6"),
            (
                Random::new(gpu, 0).integers(0..=256, &[1], DType::U8),
                "from 0 to 256",
            ),
        ];
        for (outcome, words) in refusals {
            let error = outcome.expect_err(words);
            assert_eq!(error.kind(), ErrorKind::InvalidArgument, "{error}");
            assert!(error.message().contains(words), "{error}");
        }
        let error = x.mean(-7).unwrap_err();
        assert_eq!(
            (error.number("axis"), error.number("ndim")),
            (Some(-7), Some(2))
        );
        assert!(broadcast_shapes(&[[2, 1], [1, 3], [3, 3]]).is_err());
        assert_eq!(broadcast_shapes(&[&[2, 1][..], &[3], &[]])?, [2, 3]);
        assert!(x.assign(&row).is_err() && long.assign(0).is_err());
        assert!(row.as_strided(0, &[3, 2], &[1, 1])?.assign(0).is_err());

        let error = Array::zeros(gpu, &[1 << 50], DType::F32).unwrap_err();
        assert_eq!(
            (error.kind(), error.number("requested")),
            (ErrorKind::LimitExceeded, Some(1 << 52))
        );
        assert_eq!(
            long.unstack(0).unwrap_err().number("requested"),
            Some(1 << 40)
        );
        let error = (&long + 1)?.eval().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::LimitExceeded);
        let foreign = ramp(&Device::open("cpu")?, &[3])?;
        assert_eq!((&x * foreign).unwrap_err().kind(), ErrorKind::WrongDevice);
        assert_eq!(x.to_vec::<f32>()?, [0.0, 1.0, 2.0, 3.0, 4.0, 5.0]);
        Ok(())
    });
}

#[test]
fn an_index_out_of_bounds_names_the_line() {
    each_checked_device(|gpu| {
        let x = ramp(gpu, &[2, 3])?;
        let error = x.get(idx![Index::Ellipsis, -4]).unwrap_err();
        assert_eq!(
            (error.kind(), error.number("index")),
            (ErrorKind::OutOfBounds, Some(-4))
        );

        for bad in [3, -4, 1 << 32, i64::MIN] {
            let indices = Array::from_slice(gpu, &[0, bad, -3], &[3])?;
            let expect = |outcome: Result<Vec<f32>>, line: u32| {
                let error = outcome.unwrap_err();
                assert_eq!(error.kind(), ErrorKind::OutOfBounds, "{error}");
                assert_eq!(
                    (error.number("index"), error.number("length")),
                    (Some(bad.into()), Some(3))
                );
                assert!(
                    error.message().contains(&format!("{}:{line}:", file!())),
                    "{error}"
                );
            };
            let (taken, line) = (x.take(&indices, 1)?, line!());
            expect((taken + 1)?.sum(0)?.to_vec(), line);

            let target = ramp(gpu, &[3])?;
            let ((), line) = (target.put(&indices, 7, 0)?, line!());
            expect(target.to_vec(), line);
        }
        let huge = Array::from_slice(gpu, &[u64::MAX], &[1])?;
        assert_eq!(
            x.take(&huge, 1)?.to_vec::<f32>().unwrap_err().kind(),
            ErrorKind::OutOfBounds
        );
        assert_eq!(x.sum(..)?.to_vec::<f32>()?, [15.0]);
        Ok(())
    });
}

#[test]
fn a_device_without_f64_refuses_only_that() {
    each_device_with(
        |builder| builder.like(Profile::load("webgpu").unwrap()),
        |gpu| {
            let error = Array::zeros(gpu, &[1], DType::C128).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::MissingFeature);
            let wide = Array::from_slice(gpu, &[1i64 << 40, -3], &[2]).unwrap();
            assert_eq!(
                wide.astype(DType::F64).unwrap_err().kind(),
                ErrorKind::MissingFeature
            );
            assert_eq!(
                (&wide * 5).unwrap().to_vec::<i64>().unwrap(),
                [5 << 40, -15]
            );
            let bytes = Array::from_slice(gpu, &[4u8], &[]).unwrap();
            assert_eq!((300 / bytes).unwrap().to_vec::<f32>().unwrap(), [75.0]);
            assert_eq!((&wide / 2).unwrap().dtype(), DType::F32);
        },
    );
}
