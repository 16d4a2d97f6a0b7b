//! Each kind of plan, in each way that it can be used.

use isogpu::Norm;

use super::case::Case;
use super::{cramped, each_path, has_f64};

#[test]
fn rows_that_fit_in_a_workgroup() {
    each_path(
        |builder| builder,
        |gpu| {
            for (len, batch) in [(1, 3), (2, 5), (12, 70), (60, 3), (101, 5), (2 * 53, 3)] {
                Case::new(&[len], batch).every_way::<f32>(gpu);
            }
            for len in [1000, 1009, 4096] {
                Case::new(&[len], 3).in_place::<f32>(gpu);
            }
            Case::new(&[4096], 2).convolution::<f32>(gpu, true);
            if has_f64(gpu) {
                Case::new(&[77], 3).every_way::<f64>(gpu);
                for len in [107, 1009, 2048] {
                    Case::new(&[len], 2).in_place::<f64>(gpu);
                }
            }
        },
    );
}

#[test]
fn any_axes_with_any_norm() {
    each_path(
        |builder| builder,
        |gpu| {
            Case::new(&[6, 5, 8], 2)
                .norm(Norm::Ortho)
                .every_way::<f32>(gpu);
            Case::new(&[20, 3, 7], 2)
                .axes(&[2, 0])
                .norm(Norm::Forward)
                .every_way::<f32>(gpu);
            Case::new(&[3, 61, 3], 1).axes(&[1]).every_way::<f32>(gpu);
            Case::new(&[2, 1, 3, 2, 1, 2, 2, 3], 1)
                .axes(&[7, 1, 2, 5])
                .out_of_place::<f32>(gpu);
            Case::new(&[4, 3], 2).axes(&[]).out_of_place::<f32>(gpu);
        },
    );
}

#[test]
fn lines_longer_than_a_workgroup_holds() {
    each_path(cramped(1024, 1 << 20), |gpu| {
        // Two passes, three, one with Rader's method, and Bluestein's around all.
        for len in [240, 4 * 4096, 6 * 61, 131] {
            Case::new(&[len], 3).every_way::<f32>(gpu);
        }
        Case::new(&[2, 150, 3], 2).axes(&[1]).every_way::<f32>(gpu);
        Case::new(&[131, 137], 1).convolution::<f32>(gpu, true);
        Case::new(&[23 * 29], 2).every_way::<f32>(gpu);
    });
}

#[test]
fn batches_and_lines_larger_than_a_binding() {
    each_path(cramped(1024, 4096 + 256), |gpu| {
        Case::new(&[16], 100).every_way::<f32>(gpu);
        Case::new(&[1200], 2).every_way::<f32>(gpu);
        Case::new(&[1031], 1).every_way::<f32>(gpu);
        Case::new(&[6, 200], 1).every_way::<f32>(gpu);
    });
}
