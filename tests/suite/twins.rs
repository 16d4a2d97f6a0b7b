//! A user's PTX or CUDA C, run by CUDA in place of the WGSL.

use isogpu::{Backend, Device, ErrorKind, Result, Twin};

use crate::common::{each_device, skip};

pub const SCALE: &str = "
    @group(0) @binding(0) var<storage, read_write> data: array<u32>;
    @group(0) @binding(1) var<uniform> factor: u32;
    @compute @workgroup_size(4) fn scale(@builtin(global_invocation_id) id: vec3u) {
        data[id.x] *= factor;
    }";

/// Each twin adds where the WGSL multiplies, which shows which of the two ran.
pub const PTX: &str = "
    // .entry commented_out(.param .u8 x)
    .version 6.3
    .target sm_50
    .address_size 64
    .visible .entry add(.param .u64 data, .param .u32 factor) {
        .reg .b32 %r<3>;
        .reg .b64 %address;
        ld.param.u64 %address, [data];
        ld.param.u32 %r0, [factor];
        mov.u32 %r1, %tid.x;
        mad.wide.u32 %address, %r1, 4, %address;
        ld.global.u32 %r2, [%address];
        add.u32 %r2, %r2, %r0;
        st.global.u32 [%address], %r2;
        ret;
    }";

pub const CUDA_C: &str = "
    __global__ void other(float* unused) {}
    __global__ void scale(unsigned* data, unsigned length, unsigned factor) {
        if (threadIdx.x < length) data[threadIdx.x] += factor;
    }";

pub fn run(gpu: &Device, twin: Twin) -> Result<Vec<u32>> {
    // SAFETY: each twin that compiles touches at most the four words that it is given.
    let kernel = unsafe { gpu.kernel_builder(SCALE).twin(twin) }.build()?;
    let mut data = gpu.upload(&[1, 2, 3, 4])?;
    let call = kernel.call().bind_mut("data", &mut data);
    call.uniform("factor", 10u32).threads(4).launch()?;
    data.download()
}

fn is_cuda(gpu: &Device) -> bool {
    gpu.info().id.backend() == Backend::Cuda
}

#[test]
fn cuda_runs_the_twin_and_every_other_backend_the_wgsl() {
    each_device(|gpu| {
        for twin in [Twin::ptx(PTX), Twin::cuda_c(CUDA_C)] {
            match run(gpu, twin) {
                Err(error) if error.text("feature") == Some("nvrtc") => skip(error),
                result if is_cuda(gpu) => assert_eq!(result, Ok(vec![11, 12, 13, 14])),
                result => assert_eq!(result, Ok(vec![10, 20, 30, 40])),
            }
        }
    });
}

#[test]
fn a_twin_that_does_not_compile_shows_its_compilers_message() {
    each_device(|gpu| {
        if !is_cuda(gpu) {
            return;
        }
        let error = run(gpu, Twin::ptx(PTX.replace("add.u32", "sum.u32"))).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::KernelRejected);
        assert!(error.detail().unwrap().contains("line 14"), "{error}");

        let error = run(gpu, Twin::cuda_c(CUDA_C.replace("+= factor", "+= factr"))).unwrap_err();
        if error.text("feature") == Some("nvrtc") {
            return skip(error);
        }
        assert_eq!(error.kind(), ErrorKind::InvalidKernel);
        assert!(
            error.message().contains("twin.cu(4)") && error.message().contains("factr"),
            "{error}"
        );
    });
}

#[cfg(feature = "cli")]
#[test]
fn the_command_says_when_the_twin_did_not_run() {
    let folder = crate::run_command::Folder::with_kernel(SCALE);
    folder.write("k.ptx", PTX);
    folder.save("in.npy", &[4], &[1u32, 2, 3, 4]);
    let line =
        "run k.wgsl --threads 4 --set factor=10 --in data=in.npy --out data=out.npy --twin k.ptx";
    crate::common::each_device_id(|id| {
        let outcome = folder
            .json(&format!("{line} --allow-native --device {id}"))
            .succeeds();
        let is_cuda = id.backend() == Backend::Cuda;
        assert_eq!(
            outcome.remarks.contains("only CUDA runs the twin"),
            !is_cuda
        );
        assert_eq!(
            folder.load::<u32>("out.npy").1[3],
            if is_cuda { 14 } else { 40 }
        );
    });
}
