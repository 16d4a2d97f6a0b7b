//! The two examples that use arrays.

#[allow(dead_code)]
#[path = "../../../examples/image_pipeline.rs"]
mod image_pipeline;
#[allow(dead_code)]
#[path = "../../../examples/split_step.rs"]
mod split_step;

use super::{affords_many_kernels, each_checked_device};

#[test]
fn solitons_have_their_shape_again_after_a_period() {
    each_checked_device(|gpu| {
        if !affords_many_kernels(gpu) {
            return Ok(());
        }
        let [before, after] = split_step::solve(gpu, 300)?;
        let change = ((after - &before)?.abs()?.max(1)? / before.max(1))?.to_vec::<f32>()?;
        assert!(
            change.iter().all(|&it| it < 0.02) && change[0] < 1e-3,
            "{change:?}"
        );
        Ok(())
    });
}

#[test]
fn the_picture_is_what_plain_loops_make() {
    const SIDE: usize = 67;
    each_checked_device(|gpu| {
        if !affords_many_kernels(gpu) {
            return Ok(());
        }
        let dull = image_pipeline::dull_picture(gpu, SIDE)?.eval()?;
        let (pixels, enhanced) = (
            dull.to_vec::<u8>()?,
            image_pipeline::enhance(&dull)?.to_vec::<u8>()?,
        );
        let grey = |at: usize| {
            (0..3)
                .map(|it| f64::from(pixels[3 * at + it]) * [0.2126, 0.7152, 0.0722][it])
                .sum()
        };
        let blur = |value: &dyn Fn(usize) -> f64| (value(0) + 2.0 * value(1) + value(2)) / 4.0;
        let corners = (0..SIDE - 2).flat_map(|y| (0..SIDE - 2).map(move |x| y * SIDE + x));
        let smooth: Vec<_> = corners
            .map(|at| blur(&|y| blur(&|x| grey(at + y * SIDE + x))))
            .collect();
        let mut sorted = smooth.clone();
        sorted.sort_by(f64::total_cmp);
        let [low, high] = [0.01, 0.99].map(|share| {
            let place = share * (sorted.len() - 1) as f64;
            let at = place as usize;
            sorted[at] + (sorted[at + 1] - sorted[at]) * place.fract()
        });
        assert_eq!(enhanced.len(), smooth.len());
        for (&byte, value) in enhanced.iter().zip(smooth) {
            let expected = ((value - low) / (high - low)).clamp(0.0, 1.0).powf(0.8) * 255.0;
            assert!(
                (f64::from(byte) - expected).abs() < 0.51,
                "{byte} against {expected}"
            );
        }
        Ok(())
    });
}
