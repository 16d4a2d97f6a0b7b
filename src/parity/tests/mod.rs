//! Tests that need the crate's insides. The commands are tested in `tests/suite/parity`.

mod mutation;
mod sweep;

use num_complex::Complex;

use super::difference::Difference;
use crate::io::{Array, Element};
use crate::workload::case::{Attachments, Case, Plan};
use crate::workload::tolerance::Tolerance;

fn case(text: &str) -> Case {
    Case::parse(text, Attachments::new()).unwrap()
}

fn between<T: Element>(got: &[T], expected: &[T], tolerance: &str) -> Difference {
    let [got, expected] = [got, expected].map(|it| Array::from_slice(&[it.len()], it).unwrap());
    Difference::between(
        &got,
        &expected,
        &toml::from_str::<Tolerance>(tolerance).unwrap().into(),
    )
}

#[test]
fn exact_means_the_same_bits() {
    assert!(between(&[f32::NAN], &[f32::NAN], "").agrees);
    assert!(!between(&[0.0f32], &[-0.0], "").agrees);
    assert!(!between(&[f32::NAN], &[-f32::NAN], "").agrees);
    assert!(between(&[0.0, f32::NAN], &[-0.0, -f32::NAN], "ulps = 0").agrees);
    // f64 cannot tell these apart.
    assert!(!between(&[u64::MAX], &[u64::MAX - 2], "absolute = 1.0").agrees);
    assert!(between(&[u64::MAX], &[u64::MAX - 2], "absolute = 2.0").agrees);
    assert!(!between(&[1u32], &[1, 1], "").agrees);
}

#[test]
fn ulps_are_counted_through_zero() {
    let tiny = f32::from_bits(2);
    let difference = between(&[1.0, tiny], &[1.0, -tiny], "ulps = 3");
    assert_eq!((difference.agrees, difference.outside), (false, 1));
    assert_eq!(
        (difference.worst[0].index, difference.worst[0].ulps),
        (1, 4)
    );
    assert!(between(&[1.0, tiny], &[1.0, -tiny], "ulps = 4").agrees);
}

#[test]
fn no_tolerance_covers_a_stray_nan_or_infinity() {
    for tolerance in [
        "relative = 1e9",
        "absolute = 1e300",
        "ulps = 9223372036854775807",
    ] {
        for stray in [f32::NAN, f32::INFINITY] {
            assert!(!between(&[1.0, stray], &[1.0, f32::MAX], tolerance).agrees);
            assert!(!between(&[1.0, f32::MAX], &[1.0, stray], tolerance).agrees);
        }
    }
}

#[test]
fn relative_error_holds_at_any_magnitude() {
    for scale in [1e-250, 1.0, 1e250] {
        let (got, expected) = ([3.0 * scale, 4.005 * scale], [3.0 * scale, 4.0 * scale]);
        assert!(between(&got, &expected, "relative = 1.1e-3").agrees);
        assert!(!between(&got, &expected, "relative = 0.9e-3").agrees);
    }
    assert!(!between(&[1e-30f32], &[0.0], "relative = 0.5").agrees);
}

#[test]
fn scaled_ulps_forgive_cancellation_but_hide_nothing_behind_a_large_element() {
    assert!(between(&[1.0f32, 2.0, 1e-7], &[1.0, 2.0, 0.0], "scaled_ulps = 32").agrees);
    assert!(
        !between(
            &[1e10f32, 1.0, 1.001],
            &[1e10, 1.0, 1.0],
            "scaled_ulps = 32"
        )
        .agrees
    );
}

#[test]
fn the_worst_elements_come_first() {
    let mut got = vec![0u32; 10_000];
    for (index, error) in [(3, 5), (9999, 9), (4, 1), (5000, 7), (70, 2), (71, 8)] {
        got[index] = error;
    }
    let difference = between(&got, &vec![0; 10_000], "");
    let worst = Vec::from_iter(difference.worst.iter().map(|it| it.index));
    assert_eq!((difference.outside, worst), (6, vec![9999, 71, 5000, 3]));
    assert_eq!(difference.profile.last(), Some(&9.0));
}

/// The mildest such fault: one butterfly of the last stage uses its neighbour's twiddle.
#[test]
fn the_default_tolerance_catches_one_wrong_twiddle() {
    for len in [64, 1024, 4096] {
        let text = format!(
            "steps = [{{ fft = 'x' }}, {{ read = 'x' }}]
             buffers.x = {{ type = 'c64', shape = {len}, generate = 'normal' }}"
        );
        let expected = Plan::new(&case(&text), false)
            .unwrap()
            .expectations()
            .unwrap()
            .remove(0);
        let right = expected.values.unwrap();
        for k in 0..len / 2 {
            let mut wrong = Array::clone(&right);
            let bins = wrong.as_mut_slice::<Complex<f32>>().unwrap();
            let (even, odd) = (
                (bins[k] + bins[k + len / 2]) / 2.0,
                (bins[k] - bins[k + len / 2]) / 2.0,
            );
            // A twiddle that multiplies almost nothing does no harm.
            if odd.norm() > 0.2 * (len as f32).sqrt() {
                let odd = odd * Complex::cis(std::f32::consts::TAU / len as f32);
                (bins[k], bins[k + len / 2]) = (even + odd, even - odd);
                assert!(
                    !Difference::between(&wrong, &right, &expected.criterion).agrees,
                    "{len}, {k}"
                );
            }
        }
    }
}

#[test]
fn a_case_survives_being_written_and_read() {
    for case in crate::workload::suite::cases().unwrap() {
        let again = self::case(&case.to_toml().unwrap());
        assert_eq!(again.document.steps, case.document.steps);
        assert_eq!(again.fingerprint().unwrap(), case.fingerprint().unwrap());
    }
}
