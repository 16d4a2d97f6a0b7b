use proptest::prelude::*;

use super::types::declarations;
use crate::shader::lift::CType;

/// `__global__ void k(const float* x)`, as `-G` describes it.
fn described(damage: &[(usize, u8)]) -> String {
    let abbreviations = [
        [1, 0x2e, 1, 0x6e, 0x08, 0, 0].as_slice(),
        &[2, 0x05, 0, 0x03, 0x08, 0x49, 0x11, 0, 0],
        &[3, 0x0f, 0, 0x49, 0x11, 0, 0],
        &[4, 0x26, 0, 0x49, 0x11, 0, 0],
        &[5, 0x24, 0, 0x3e, 0x0b, 0x0b, 0x0b, 0, 0, 0],
    ];
    let entries = [
        [0, 0, 0, 0, 2, 0, 0, 0, 0, 0, 8].as_slice(),
        &[1, b'k', 0, 2, b'x', 0, 19, 0],
        &[3, 21, 4, 23, 5, 4, 4],
    ];
    let (mut bytes, split) = (abbreviations.concat(), abbreviations.concat().len());
    bytes.extend(entries.concat());
    for &(at, byte) in damage {
        let at = at % bytes.len();
        bytes[at] = byte;
    }
    let [abbreviations, entries] = [&bytes[..split], &bytes[split..]]
        .map(|it| String::from_iter(it.iter().map(|byte| format!(".b8 {byte}\n"))));
    format!(
        ".entry k(.param .u64 k_param_0) {{}}\n.section .debug_abbrev {{\n{abbreviations}}}\n\
         .section .debug_info {{\n{entries}}}\n"
    )
}

#[test]
fn a_parameter_gets_its_name_and_type() {
    let ptx = described(&[]);
    let found = declarations(&ptx, &ptx);
    let [parameter] = &found.kernels["k"][..] else {
        panic!("{found:?}");
    };
    let to = Box::new(CType::Scalar("f32".to_owned()));
    assert_eq!(
        (&*parameter.name, &parameter.ty),
        ("x", &CType::Pointer { to, is_const: true })
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn damaged_debugging_information_never_changes_the_parameter_count(
        damage in prop::collection::vec((0..100usize, prop_oneof![0..56u8, any::<u8>()]), 1..4),
    ) {
        let ptx = described(&damage);
        prop_assert!(declarations(&ptx, &ptx).kernels.values().all(|it| it.len() == 1));
    }
}
