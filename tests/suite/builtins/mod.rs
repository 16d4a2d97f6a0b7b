//! WGSL means what its specification says, on every device.

mod accuracy;
mod deviations;
pub mod kernel;
mod memory;
mod table;
mod threads;

use isogpu::Feature::{self, *};

use crate::ptx::each_device_and_ptxas;

fn check_everywhere(text: &str, features: &[Feature]) {
    each_device_and_ptxas(|gpu| table::check(gpu, text, features));
}

#[test]
fn integers_and_booleans() {
    check_everywhere(include_str!("tables/integers.txt"), &[]);
}

#[test]
fn bits_and_packing() {
    check_everywhere(include_str!("tables/bits.txt"), &[]);
}

#[test]
fn floats_vectors_and_matrices() {
    check_everywhere(include_str!("tables/floats.txt"), &[]);
}

#[test]
fn strict_floats() {
    check_everywhere(include_str!("tables/strict.txt"), &[StrictFloat]);
}

#[test]
fn half_floats() {
    check_everywhere(include_str!("tables/f16.txt"), &[F16]);
    let strict = include_str!("tables/f16_strict.txt");
    check_everywhere(strict, &[F16, F64, Int64, StrictFloat]);
}

#[test]
fn double_floats() {
    check_everywhere(include_str!("tables/f64.txt"), &[F64, Int64]);
}

#[test]
fn long_integers() {
    check_everywhere(include_str!("tables/int64.txt"), &[Int64]);
}

#[test]
fn short_integers() {
    check_everywhere(include_str!("tables/int16.txt"), &[Int16]);
}

#[test]
fn statements_functions_and_pointers() {
    check_everywhere(include_str!("tables/language.txt"), &[]);
}

#[test]
fn constants_and_overrides_give_the_same_answers() {
    for text in [
        include_str!("tables/integers.txt"),
        include_str!("tables/bits.txt"),
        include_str!("tables/floats.txt"),
        include_str!("tables/f16.txt"),
        include_str!("tables/f64.txt"),
        include_str!("tables/int64.txt"),
        include_str!("tables/int16.txt"),
    ] {
        for source in [table::Operands::Constants, table::Operands::Overrides] {
            let refused = table::check_before_run_time(text, source);
            assert!(refused < 0.35, "{refused} of the rows were refused");
        }
    }
}

#[test]
#[should_panic(expected = "1u + 1u gives")]
fn a_wrong_row_fails() {
    check_everywhere("1u + 1u => 3u", &[]);
}
