//! Kernels that are not strict, which no device sends this way yet. `tests/suite/strict` runs the others.

use std::sync::Arc;

use super::Target;
use crate::shader::translate::write_msl;
use crate::shader::{Options, Shader, Source, Variant, with_deep_stack};

#[test]
fn a_kernel_that_is_not_strict_keeps_the_instructions_of_the_device() {
    let text = "@group(0) @binding(0) var<storage, read_write> data: array<f32>;
        @compute @workgroup_size(64) fn main(@builtin(local_invocation_index) i: u32) {
            let x = data[i];
            data[i] = subgroupAdd(exp2(x) * log2(x) + inverseSqrt(x)) / sqrt(x);
        }";
    let (name, text) = ("kernel.wgsl".to_owned(), text.to_owned());
    let shader = Shader::parse(Arc::new(Source { name, text }), Options::default()).unwrap();
    let program = shader.program(Variant::default()).unwrap();
    let raised = with_deep_stack(|| program.raised(&Target::least(&program))).unwrap();
    let msl = String::from_utf8(write_msl(&raised).unwrap()).unwrap();
    for call in ["exp2(", "log2(", "rsqrt(", "::sqrt(", "fma(", "simd_sum("] {
        assert!(msl.contains(call), "{call} in {msl}");
    }
    assert!(!msl.contains("hidden_zero"), "{msl}");
}
