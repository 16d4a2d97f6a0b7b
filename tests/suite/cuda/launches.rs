//! CUDA kernels through the library: each way to bind and launch one, and each way for it to fail.

use std::sync::OnceLock;

use isogpu::{CudaCompiler, Device, ErrorKind, Kernel, Language, Translator};

use super::compile;
use crate::common::each_device;
use crate::portability::{complaint, has_checker};

const SOURCE: &str = r#"struct Line { const int* xs; int slope; };
    template <class T> __global__ void apply(Line line, T* ys) {
        ys[threadIdx.x] = line.xs[threadIdx.x] * line.slope + OFFSET;
    }
    __global__ void widen(const unsigned char* bytes, short* shorts, const short* bias) {
        unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
        shorts[i] = bytes[i] + 1000 * gridDim.x + (bias ? *bias : 0);
    }
    __global__ void vectors(float4* data) { data[threadIdx.x] = {1, 2, 3, 4}; }
    __device__ int total = 5;
    __global__ void count(int* seen, int step) { *seen = total += step; }
    __global__ void reach(int* data, long long at) { data[0] = data[at]; }
    __global__ void search(const int* data, int* found) {
        __shared__ int place;
        int at = 0;
        while (data[at] != 7) at++;
        place = at;
        __syncthreads();
        *found = place;
    }
    __global__ void neighbours(int* data, int at) {
        int first[4] = {1, 2, 3, data[0]}, second[4] = {5, 6, 7, data[1]};
        first[at] = 9;
        data[0] = first[data[2]] + second[data[3]];
    }
    __global__ void dynamic(int* data, int at) {
        extern __shared__ int pool[];
        pool[at] = 1;
        *data = pool[*data];
    }
    __global__ void sum(float* data) {
        __shared__ float parts[2];
        float own = __expf(data[threadIdx.x]);
        for (int step = 16; step; step /= 2) own += __shfl_down_sync(-1, own, step);
        if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = own;
        __syncthreads();
        if (threadIdx.x == 0) printf("%f\n", data[0] = (double)parts[0] / parts[1]);
    }
    __global__ void twin(int* data) { *data = 1; }
    __global__ void twin(float* data) { *data = 2; }"#;

fn ptx() -> Option<&'static str> {
    static PTX: OnceLock<Option<String>> = OnceLock::new();
    let compiler = CudaCompiler::new()
        .define("OFFSET", 0.5)
        .instantiate("apply<float>");
    PTX.get_or_init(|| compile(compiler, SOURCE)).as_deref()
}

fn build(gpu: &Device, ptx: &str, entry: &str, threads: u32) -> Kernel {
    let builder = gpu.kernel_builder(ptx).entry(entry).dynamic_shared_bytes(8);
    builder.workgroup_size([threads, 1, 1]).build().unwrap()
}

fn each_kernel(entry: &str, threads: u32, body: impl Fn(&Device, Kernel)) {
    if let Some(ptx) = ptx() {
        each_device(|gpu| body(gpu, build(gpu, ptx, entry, threads)));
    }
}

#[test]
fn a_struct_binds_by_name_and_its_overrun_is_named() {
    each_kernel("apply", 3, |gpu, kernel| {
        let run = |xs: &[i32]| {
            let (xs, mut ys) = (gpu.upload(xs)?, gpu.alloc::<f32>(3)?);
            let call = kernel.call().bind("line.xs", &xs).uniform("line.slope", -2);
            call.bind_mut("1", &mut ys).workgroups(1).launch()?;
            ys.download()
        };
        assert_eq!(run(&[1, 2, 3]), Ok(vec![-1.5, -3.5, -5.5]));
        let error = run(&[1, 2]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::OutOfBounds);
        assert_eq!(
            (error.text("variable"), error.number("line")),
            (Some("line.xs"), Some(3))
        );
    });
}

#[test]
fn views_start_and_end_at_any_element() {
    each_kernel("widen", 3, |gpu, kernel| {
        let (bytes, null) = (
            gpu.upload(&[1u8, 2, 3, 4, 5]).unwrap(),
            gpu.alloc::<i16>(0).unwrap(),
        );
        let run = |range: std::ops::Range<usize>, has_bias| {
            let mut shorts = gpu.upload(&[-1i16, 10, -3, -4, -5, -6, -7])?;
            let (before, mut after) = shorts.split_at_mut(3)?;
            let (bytes, bias) = (bytes.view(range)?, before.view(1..2)?);
            let call = kernel
                .call()
                .bind("bytes", &bytes)
                .bind_mut("shorts", &mut after);
            call.bind("bias", if has_bias { &bias } else { &null })
                .workgroups(1)
                .launch()?;
            drop(bias);
            drop((before, after));
            shorts.download()
        };
        assert_eq!(run(1..4, true), Ok(vec![-1, 10, -3, 1012, 1013, 1014, -7]));
        assert_eq!(run(0..3, false), Ok(vec![-1, 10, -3, 1001, 1002, 1003, -7]));
        let error = run(1..3, true).unwrap_err();
        assert_eq!(
            (error.number("offset"), error.number("length")),
            (Some(2), Some(2))
        );
    });
    each_kernel("vectors", 1, |gpu, kernel| {
        let mut data = gpu.alloc::<f32>(8).unwrap();
        let mut askew = data.view_mut(1..5).unwrap();
        let error = kernel
            .call()
            .bind_mut("data", &mut askew)
            .threads(1)
            .launch()
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidBinding, "{error}");
    });
}

#[test]
fn a_grid_may_be_counted_on_the_device_or_launched_in_pieces() {
    each_kernel("widen", 1, |gpu, kernel| {
        const MANY: usize = 70_000;
        let (bytes, null) = (
            gpu.upload(&[3u8; MANY]).unwrap(),
            gpu.alloc::<i16>(0).unwrap(),
        );
        let (mut shorts, two) = (
            gpu.alloc::<i16>(MANY).unwrap(),
            gpu.upload(&[2u32]).unwrap(),
        );
        let call = || kernel.call().bind("bytes", &bytes).bind("bias", &null);
        call()
            .bind_mut("shorts", &mut shorts)
            .workgroups_from(&two, 9)
            .launch()
            .unwrap();
        assert_eq!(shorts.download().unwrap()[..3], [2003, 2003, 0]);
        call()
            .bind_mut("shorts", &mut shorts)
            .workgroups(MANY)
            .launch()
            .unwrap();
        assert!(shorts.download().unwrap() == [(3 + 1000 * MANY) as i16; MANY]);
    });
}

#[test]
fn a_variable_starts_afresh_unless_a_buffer_holds_it() {
    each_kernel("count", 1, |gpu, kernel| {
        let (mut seen, mut total) = (gpu.alloc::<i32>(1).unwrap(), gpu.upload(&[100]).unwrap());
        let step = gpu.upload(&[2]).unwrap();
        let call = || kernel.call().uniform_from("step", &step).threads(1);
        let afresh = gpu
            .record(|| call().bind_mut("seen", &mut seen).launch())
            .unwrap();
        for held in [102, 104] {
            afresh.run().unwrap();
            assert_eq!(seen.download().unwrap(), [7]);
            call()
                .bind_mut("seen", &mut seen)
                .bind_mut("total", &mut total)
                .launch()
                .unwrap();
            assert_eq!(total.download().unwrap(), [held]);
        }
    });
}

#[test]
fn no_offset_wraps_back_into_its_buffer() {
    each_kernel("reach", 1, |gpu, kernel| {
        for at in [-1i64, 2, 1 << 30, (1 << 32) + 1, -(1 << 32), 1 << 50] {
            let mut data = gpu.upload(&[1, 2]).unwrap();
            let call = kernel.call().bind_mut("data", &mut data).uniform("at", at);
            let error = call
                .threads(1)
                .launch()
                .and_then(|()| data.download())
                .unwrap_err();
            assert_eq!(error.kind(), ErrorKind::OutOfBounds, "{error}");
            let words = match at < 1 << 40 {
                true => format!("at offset {} is out of bounds for `data`", 4 * at),
                false => "is in no allocation".to_owned(),
            };
            assert!(error.message().contains(&words), "{error}");
        }
    });
}

#[test]
fn a_search_that_runs_off_the_end_stops() {
    each_kernel("search", 1, |gpu, kernel| {
        let (data, mut found) = (gpu.upload(&[1, 2]).unwrap(), gpu.alloc::<i32>(1).unwrap());
        let call = kernel
            .call()
            .bind("data", &data)
            .bind_mut("found", &mut found);
        let error = call
            .threads(1)
            .launch()
            .and_then(|()| found.download())
            .unwrap_err();
        assert_eq!(
            (error.number("offset"), error.number("line")),
            (Some(8), Some(16)),
            "{error}"
        );
    });
}

#[test]
fn an_array_ends_where_its_neighbour_starts() {
    for (entry, last, line) in [("neighbours", 3, 23), ("dynamic", 1, 28)] {
        each_kernel(entry, 1, |gpu, kernel| {
            let run = |at: i32| {
                let mut data = gpu.alloc::<i32>(4)?;
                kernel
                    .call()
                    .bind_mut("data", &mut data)
                    .uniform("at", at)
                    .threads(1)
                    .launch()?;
                data.download()
            };
            run(last).unwrap();
            for at in [-1, last + 1] {
                let error = run(at).unwrap_err();
                assert_eq!(
                    (error.kind(), error.number("line")),
                    (ErrorKind::OutOfBounds, Some(line))
                );
            }
        });
    }
}

#[test]
fn ignored_overruns_load_zero() {
    let Some(ptx) = ptx() else { return };
    each_device(|gpu| {
        let builder = gpu
            .kernel_builder(ptx)
            .entry("reach")
            .workgroup_size([1; 3]);
        let (kernel, mut data) = (
            builder.ignore_out_of_bounds().build().unwrap(),
            gpu.upload(&[1, 2]).unwrap(),
        );
        kernel
            .call()
            .bind_mut("data", &mut data)
            .uniform("at", 2i64)
            .threads(1)
            .launch()
            .unwrap();
        assert_eq!(data.download().unwrap(), [0, 2]);
    });
}

#[test]
fn each_kernel_has_a_name_and_a_valid_translation() {
    let Some(ptx) = ptx() else { return };
    let entries = Translator::new(ptx).entry_points().unwrap();
    assert!(
        entries.contains(&"_Z4twinPf".to_owned()) && entries.contains(&"apply<float>".to_owned())
    );
    for language in [
        Language::Ptx,
        Language::Spirv,
        Language::Msl,
        Language::Hlsl,
    ] {
        let is_checked = language != Language::Msl && has_checker(language);
        for entry in &entries {
            let translator = Translator::new(ptx).entry(entry).dynamic_shared_bytes(8);
            // Some are meant for one thread, and FXC refuses a race that it can see.
            let size = [if language == Language::Hlsl { 1 } else { 64 }, 1, 1];
            let code = translator.workgroup_size(size).to(language).unwrap();
            if language == Language::Hlsl {
                crate::compilers::save_hlsl(&code);
            }
            assert_eq!(
                is_checked.then(|| complaint(language, &code)).flatten(),
                None,
                "{entry}"
            );
        }
    }
}
