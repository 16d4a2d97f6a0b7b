import isogpu as xp
import numpy as np
import pytest

SCALE = """
struct Params { factor: f32, count: u32, shift: vec2f }
override bias: f32 = 0;
@group(0) @binding(0) var<storage> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<uniform> params: Params;
@compute @workgroup_size(4) fn scale(@builtin(global_invocation_id) id: vec3u) {
    if id.x < params.count { y[id.x] = x[id.x] * params.factor + params.shift.y + bias; }
}"""

SAXPY = """__global__ void saxpy(float a, const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i] + y[i] + BIAS;
}"""

STORE = """.version 7.0
.target sm_75
.address_size 64
.visible .entry store(.param .u64 to, .param .u32 value) {
  .reg .b64 %a<2>;
  .reg .b32 %v;
  ld.param.u64 %a0, [to];
  ld.param.u32 %v, [value];
  cvta.to.global.u64 %a1, %a0;
  st.global.u32 [%a1+4], %v;
  ret;
}"""


def test_wgsl_takes_arrays_and_members_by_name(isogpu_device, tmp_path):
    (tmp_path / "scale.wgsl").write_text(SCALE)
    x, y = xp.arange(6, dtype=xp.float32)[::2], xp.zeros(3, dtype=xp.float32)
    before = y + 0
    xp.Kernel(SCALE)(x=x + 1, y=y, factor=2, count=3, shift=(0, 0.5), threads=3)
    assert (y.tolist(), before.tolist()) == ([2.5, 6.5, 10.5], [0, 0, 0])

    kernel = xp.Kernel(tmp_path / "scale.wgsl", overrides={"bias": 1})
    kernel(x=[1, 2], y=y[1:], params={"factor": 3, "count": 2, "shift": 1j}, workgroups=1)
    assert y.tolist() == [2.5, 5, 8]


def test_cuda_c_runs_on_every_device(isogpu_device, needs):
    needs("nvidia.cuda_nvrtc")
    x, y = np.arange(100, dtype=np.float32), xp.ones(100, dtype=xp.float32)
    saxpy = xp.Kernel(SAXPY, block=32, defines={"BIAS": 2})
    saxpy(a=0.5, x=x, y=y, n=100, threads=100)
    assert y.tolist() == (x / 2 + 3).tolist()
    saxpy(a=1, x=x, y=y, n=101, threads=101)
    with pytest.raises(xp.OutOfBoundsError, match="kernel.cu:3"):
        xp.synchronize(y)


def test_ptx_takes_its_parameters_by_position(isogpu_device):
    to = xp.zeros(2, dtype=xp.uint32)
    xp.Kernel(STORE, block=1)({0: to, 1: 7}, threads=1)
    assert to.tolist() == [0, 7]


@pytest.mark.parametrize(
    ("wrong", "error", "words"),
    [
        ({"count": 1.5}, xp.InvalidBindingError, "`count` takes uint32"),
        ({"count": -1}, OverflowError, "cannot hold -1"),
        ({"cuont": 1}, xp.InvalidBindingError, "`cuont` is not one of its bindings"),
        ({"x": np.ones(3, np.int32)}, xp.InvalidBindingError, "`x`"),
        ({"y": np.ones(3, np.float32)}, xp.InvalidBindingError, "takes an isogpu array"),
        ({"workgroups": 1}, TypeError, "either"),
    ],
)
def test_a_wrong_argument_is_refused_by_name(wrong, error, words):
    x = xp.ones(3, dtype=xp.float32)
    right = {"x": x, "y": x + 1, "factor": 1, "count": 3, "shift": (0, 0), "threads": 3}
    with pytest.raises(error, match=words):
        xp.Kernel(SCALE)(**right | wrong)
