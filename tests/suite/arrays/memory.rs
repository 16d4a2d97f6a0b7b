//! Arrays beside buffers and the user's kernels.

use isogpu::array::{Array, Scalar, idx};
use isogpu::{DType, UntypedBuffer};

use super::{each_checked_device, ramp};

#[test]
fn a_buffer_goes_in_and_out_with_no_copy() {
    each_checked_device(|gpu| {
        let buffer = gpu.upload(&[7u8; 1001])?;
        let peak = gpu.memory().peak;
        let x = Array::from_buffer(gpu, buffer, &[7, 143])?;
        x.set(idx![-1, 1..], 9)?;
        let buffer = x.into_buffer::<u8>()?;
        assert_eq!(gpu.memory().peak, peak);
        assert_eq!(buffer.download()?, [&[7; 859][..], &[9; 142]].concat());

        let truths = UntypedBuffer::from(gpu.upload(&[0u8, 1, 1])?).reinterpret(DType::Bool)?;
        assert_eq!(
            Array::from_buffer(gpu, truths, &[3])?.sum(..)?.item()?,
            Scalar::Int(2)
        );
        Ok(())
    });
}

#[test]
fn an_array_binds_to_a_kernel() {
    let source = "@group(0) @binding(0) var<storage> terms: array<f32>;
        @group(0) @binding(1) var<storage, read_write> sums: array<f32>;
        @compute @workgroup_size(1) fn add(@builtin(global_invocation_id) id: vec3u) { sums[id.x] += terms[id.x]; }";
    each_checked_device(|gpu| {
        let (kernel, x) = (gpu.kernel(source, "add")?, ramp(gpu, &[2, 3])?);
        let (before, terms) = ((&x + 0)?, (ramp(gpu, &[3])? * 10)?.flip(0)?);
        let add_to = |sums: &Array| {
            kernel
                .call()
                .bind_array("terms", &terms)
                .bind_array_mut("sums", sums)
                .threads(3)
                .launch()
        };
        add_to(&x.get(idx![1])?)?;
        assert_eq!(x.to_vec::<f32>()?, [0.0, 1.0, 2.0, 23.0, 14.0, 5.0]);
        assert_eq!(before.max(..)?.item()?, Scalar::Float(5.0));
        assert!(add_to(&x.transpose()).is_err() && add_to(&x.astype(DType::I32)?).is_err());
        Ok(())
    });
}

#[test]
fn a_shared_array_is_read_when_an_expression_is_made() {
    each_checked_device(|gpu| {
        let x = ramp(gpu, &[2, 2])?;
        let earlier = (&x + 1)?;
        let column = x.get(idx![.., 1])?;
        let (mut memory, first) = column.share()?;
        assert_eq!((memory.len(), first, column.strides()), (4, 1, &[2][..]));
        let (later, copy) = ((&column * 2)?, x.copy()?);
        memory.typed_mut::<f32>()?.fill(9.0)?;
        assert_eq!(earlier.to_vec::<f32>()?, [1.0, 2.0, 3.0, 4.0]);
        assert_eq!(later.to_vec::<f32>()?, [2.0, 6.0]);
        assert_eq!(copy.to_vec::<f32>()?, [0.0, 1.0, 2.0, 3.0]);

        let (again, _) = x.share()?;
        x.assign(Array::from_buffer(gpu, again, &[2, 2])?.transpose())?;
        x.assign(&x + copy)?;
        drop((x, column));
        assert_eq!(memory.typed::<f32>()?.download()?, [9.0, 10.0, 11.0, 12.0]);
        Ok(())
    });
}
