//! Uniforms that are read from a buffer.

use isogpu::{ErrorKind, Feature};

use crate::common::{each_device, skip};

const AFFINE: &str = "
    struct Line { offsets: array<vec4u, 3>, slope: u32 }
    @group(0) @binding(0) var<uniform> line: Line;
    @group(0) @binding(1) var<uniform> bias: u32;
    @group(0) @binding(2) var<storage, read_write> data: array<u32>;
    fn offset(of_line: ptr<uniform, vec4u>) -> u32 { return (*of_line).y; }
    @compute @workgroup_size(3) fn main(@builtin(local_invocation_index) i: u32) {
        data[i] = data[i] * line.slope + offset(&line.offsets[i]) + bias;
    }";

const LINE: [u32; 16] = [0, 10, 0, 0, 0, 20, 0, 0, 0, 30, 0, 0, 2, 0, 0, 0];

#[test]
fn any_uniform_comes_from_any_view() {
    each_device(|gpu| {
        let kernel = gpu.kernel(AFFINE, "main").unwrap();
        for start in [0, 1, 64] {
            let mut words = gpu.alloc::<u32>(128).unwrap();
            words.write(start, &LINE).unwrap();
            words.write(127, &[100]).unwrap();
            let (line, bias) = (words.view(start..start + 16), words.view(127..));
            let (line, bias) = (line.unwrap(), bias.unwrap());
            let mut data = gpu.upload(&[1u32, 2, 3]).unwrap();
            for call in [
                kernel
                    .call()
                    .uniform_from("line", &line)
                    .uniform("bias", 100u32),
                kernel
                    .call()
                    .uniform("line", LINE)
                    .uniform_from("bias", &bias),
                kernel
                    .call()
                    .uniform_from("line", &line)
                    .uniform_from("bias", &bias),
            ] {
                call.bind_mut("data", &mut data)
                    .threads(3)
                    .launch()
                    .unwrap();
            }
            assert_eq!(data.download().unwrap(), [778, 856, 934]);
        }
    });
}

#[test]
fn a_uniform_keeps_its_value_while_the_kernel_overwrites_it() {
    each_device(|gpu| {
        let kernel = gpu.kernel(AFFINE, "main").unwrap();
        let mut data = gpu.upload(&[5u32, 6, 7]).unwrap();
        let call = kernel.call().uniform("line", LINE);
        let call = call.uniform_from("bias", &data.view(..1).unwrap());
        call.bind_mut("data", &mut data)
            .threads(3)
            .launch()
            .unwrap();
        assert_eq!(data.download().unwrap(), [25, 37, 49]);
    });
}

#[test]
fn a_uniform_changes_between_the_runs_of_a_sequence() {
    each_device(|gpu| {
        let kernel = gpu.kernel(AFFINE, "main").unwrap();
        for start in [0, 1] {
            let mut data = gpu.alloc::<u32>(4).unwrap();
            let mut settings = gpu.alloc::<u32>(2).unwrap();
            let step = gpu.record(|| {
                let call = kernel.call().uniform("line", LINE);
                let call = call.uniform_from("bias", &*settings.view(start..=start)?);
                let mut data = data.view_mut(1..)?;
                call.bind_mut("data", &mut data).threads(3).launch()
            });
            let step = step.unwrap();
            for bias in [1, 100, 10_000] {
                settings.write(start, &[bias]).unwrap();
                step.run().unwrap();
            }
            assert_eq!(data.download().unwrap(), [0, 10_274, 10_344, 10_414]);
        }
    });
}

#[test]
fn an_immediate_comes_from_a_buffer() {
    let source = "var<immediate> step: vec2f;
        @group(0) @binding(0) var<storage, read_write> sum: f32;
        @compute @workgroup_size(1) fn main() { sum = step.x + step.y; }";
    each_device(|gpu| {
        if !gpu.info().has(Feature::Immediates) {
            return skip(format_args!("{} has no immediates", gpu.info().id));
        }
        let kernel = gpu.kernel(source, "main").unwrap();
        let (step, mut sum) = (
            gpu.upload(&[1.5f32, 2.0]).unwrap(),
            gpu.alloc::<f32>(1).unwrap(),
        );
        let call = kernel.call().uniform_from("step", &step);
        call.bind_mut("sum", &mut sum).threads(1).launch().unwrap();
        assert_eq!(sum.download().unwrap(), [3.5]);
    });
}

#[test]
fn a_lone_f16_comes_from_a_buffer() {
    let source = "enable f16;
        @group(0) @binding(0) var<uniform> half: f16;
        @group(0) @binding(1) var<storage, read_write> whole: f32;
        @compute @workgroup_size(1) fn main() { whole = f32(half); }";
    each_device(|gpu| {
        if !gpu.info().has(Feature::F16) {
            return skip(format_args!("{} has no f16", gpu.info().id));
        }
        let kernel = gpu.kernel(source, "main").unwrap();
        let halves = gpu.upload(&[1.5, 2.5].map(half::f16::from_f32)).unwrap();
        let mut whole = gpu.alloc::<f32>(1).unwrap();
        for (at, expected) in [(0, 1.5), (1, 2.5)] {
            let call = kernel
                .call()
                .uniform_from("half", &halves.view(at..=at).unwrap());
            call.bind_mut("whole", &mut whole)
                .threads(1)
                .launch()
                .unwrap();
            assert_eq!(whole.download().unwrap(), [expected]);
        }
    });
}

#[test]
fn a_buffer_that_does_not_match_is_refused() {
    each_device(|gpu| {
        let kernel = gpu.kernel(AFFINE, "main").unwrap();
        let (words, floats) = (gpu.alloc::<u32>(2).unwrap(), gpu.alloc::<f32>(1).unwrap());
        for (call, words) in [
            (kernel.call().uniform_from("bias", &words), "takes 4 bytes"),
            (kernel.call().uniform_from("bias", &floats), "not f32"),
            (kernel.call().uniform_from("data", &words), "needs `bind`"),
        ] {
            let error = call.threads(3).launch().unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidBinding);
            assert!(error.message().contains(words), "{error}");
        }
        let foreign = isogpu::Device::open("cpu")
            .unwrap()
            .alloc::<u32>(1)
            .unwrap();
        let call = kernel.call().uniform_from("bias", &foreign);
        assert_eq!(call.launch().unwrap_err().kind(), ErrorKind::WrongDevice);
    });
}
