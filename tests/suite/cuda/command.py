"""CUDA kernels through the command, as their users would try them.

Its arguments are the command, a comma-separated list of devices, and the names of the tests to run.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

ISOGPU, DEVICES = sys.argv[1], sys.argv[2].split(",")
EACH_DEVICE = " ".join(f"--device {it}" for it in DEVICES)
NO_COMPILER = {"ISOGPU_NVRTC": "absent", "ISOGPU_NVCC": "absent"}

SCALE = """__global__ void scale(const float* x, float* y, float factor, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = x[i] * factor;
}
"""


def write(name: str, text: str) -> None:
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def call(line: str, status: int = 0, *words: str, **variables: str) -> str:
    """Both of its outputs, or standard output alone under --json."""
    command = [ISOGPU, *line.split(), *words]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | variables, check=False
    )
    assert done.returncode == status, (line, done.returncode, done.stdout, done.stderr)
    return done.stdout if "--json" in line else done.stdout + done.stderr


def says(text: str, *parts: str) -> None:
    assert all(part in text for part in parts), (parts, text)


def holds(name: str, values: object, dtype: str) -> None:
    found = np.load(name)
    assert found.dtype == dtype and np.array_equal(found, values), (name, found)


def error_on_each_device(line: str) -> Any:
    """The error, which has to be the same everywhere."""
    errors = [json.loads(call(f"{line} --device {it} --json", 1))["error"] for it in DEVICES]
    assert all(".rs:" not in it["message"] for it in errors), errors
    assert all(it == errors[0] for it in errors), errors
    return errors[0]


def to_ptx(name: str, source: str) -> None:
    write(f"{name}.cu", source)
    call(f"translate {name}.cu --to ptx --untouched -o {name}.ptx")


def parameters() -> None:
    to_ptx("k", SCALE)
    x = np.arange(100, dtype="f4")
    np.save("x.npy", x)
    launch = "--block 32 --threads 100"
    for device in DEVICES:
        named = "--in x=x.npy --out y=y.npy --set factor=2.5 --set n=100"
        call(f"run k.cu {launch} {named} --device {device}")
        holds("y.npy", x * 2.5, "f4")
    numbered = "--in 0=x.npy --out 1=y.npy --set 2=-2 --set 3=100"
    call(f"run k.ptx {launch} {numbered}", **NO_COMPILER)
    holds("y.npy", x * -2, "f4")

    # PTX from elsewhere has no names or types.
    write("bare.ptx", Path("k.ptx").read_text().split("// isogpu")[0])
    call(f"check bare.ptx {launch} {numbered.replace('-2', '3')} --device cpu --save r")
    holds("y.npy", x * 3, "f4")

    says(call(f"run k.ptx --threads 100 {numbered}", 2), "--block")
    says(call(f"run k.ptx {launch} --in x=x.npy --out y=y.npy --set n=1", 2), "`factor`")
    says(call(f"run k.ptx {launch} {numbered} --set m=1", 2), "`m` is no parameter")
    says(call(f"run k.ptx {launch} {numbered} -DN=1", 2), "go with a .cu file")
    write("k.wgsl", "@compute @workgroup_size(1) fn main() {}")
    says(call(f"run k.wgsl {launch}", 2), "is WGSL")


def structs_and_variables() -> None:
    source = """#include <stdint.h>
    struct Base { int8_t shift; };
    struct Rows : Base { const double* values; uint16_t strides[2]; float2 scale; };
    struct Item { int key; float weight; };
    __constant__ int table[3] = {1, 2, 3};
    __device__ unsigned launches = 40;
    __global__ void gather(Rows rows, Item* items, const int* bias, bool flip) {
      int i = threadIdx.x;
      float weight = rows.values[i * rows.strides[1]] * rows.scale.y;
      items[i] = {table[i] + rows.shift + (bias ? *bias : 0), flip ? -weight : weight};
      atomicAdd(&launches, 1);
    }
    """
    to_ptx("k", source)
    np.save("v.npy", np.arange(6.0))
    line = (
        "k.ptx --block 3 --workgroups 1 --in rows.values=v.npy --set rows.shift=-5 "
        "--set 0.strides=0,2 --set scale=0,0.5 --set flip=true --shape bias=0 "
        "--out items=items.npy --out launches=n.npy"
    )
    for device in DEVICES:
        call(f"run {line} --device {device}")
        holds("items.npy", [[-4, 0], [-3, -1], [-2, -2]], "f8")
        holds("n.npy", 43, "u4")
    native = "--allow-native" * ("cuda:0" in DEVICES)
    line += f" --set table=10,20,30 --set launches=7 {EACH_DEVICE} {native} --save r"
    table = call(f"check {line}")
    assert ("cuda:0 native" in table and "skipped" not in table) == bool(native), table
    holds("items.npy", [[5, 0], [15, -1], [25, -2]], "f8")
    holds("n.npy", 10, "u4")

    [entry] = json.loads(call("inspect k.ptx --json"))["entry_points"]
    assert (entry["name"], entry["workgroup_size"]) == ("gather", None)
    written = {it["name"] for it in entry["bindings"] if it["writable"]}
    assert written == {"items", "launches"}, entry
    says(call("inspect k.ptx"), "rows.values", "variable", "struct Item")


def compiler_options() -> None:
    write("headers/step.h", "#define STEP 3\n")
    write("src/beside.h", "#define START 100\n")
    source = """#include "beside.h"
    #include <step.h>
    template <class T, int N> __global__ void ramp(T* out) {
      out[threadIdx.x] = START + threadIdx.x * STEP + N + OFFSET + FLAG + __CUDA_ARCH__; // é
    }"""
    line = (
        "run src/k.cu --block 2 --workgroups 1 --out out=o.npy -I headers -DOFFSET=(2,20) -D FLAG"
    )
    for encoding in ("utf-8-sig", "utf-16", "cp1252"):
        Path("src/k.cu").write_bytes(source.replace("\n", "\r\n").encode(encoding))
        call(f"{line} --arch 80", 0, "--entry", "ramp<short, 7>")
        holds("o.npy", [928, 931], "i2")

    write("wrong.cu", "__global__ void k(int* a) {\n  a[0] = missing;\n}\n")
    says(call("inspect wrong.cu", 2), "wrong.cu(2)", '"missing" is undefined')
    says(call("inspect wrong.cu", 2, **NO_COMPILER), "pip install nvidia-cuda-nvrtc", "cuda-nvcc")
    write("wrong.ptx", "hello\n")
    says(call("inspect wrong.ptx", 2), "wrong.ptx:1", ".version")


def host_code() -> None:
    source = """#include <vector>
    #include "guard.h"
    namespace {
    __global__ void count(int* data, int length) {
      if (threadIdx.x <= LAST(length)) data[threadIdx.x] = threadIdx.x;
    }
    }
    int main() { std::vector<int> host(4); count<<<1, 8>>>(nullptr, host.size()); }
    """
    write("program/main.cu", source)
    write("program/guard.h", "#define LAST(n) n\n")
    line = "run program/main.cu --block 8 --workgroups 1 --shape data=4 --set length=4 --json"
    error = json.loads(call(line, 1))["error"]
    assert (error["file"], error["line"], error["variable"]) == ("program/main.cu", 5, "data")
    says(call("inspect program/main.cu", 2, ISOGPU_NVCC="absent"), "need nvcc", "cuda-nvcc")
    says(call("inspect program/main.cu", 2, "-I", "$(touch ran)"), "nvcc cannot take")
    assert not Path("ran").exists()


FAULTS = r"""#include <assert.h>
extern "C" {
__global__ void global(int* data, int at) { data[at + threadIdx.x] = 1; }
__global__ void wild(int* data, int at) { *(at ? (int*)0x100 : data) = 1; }
__global__ void askew(int* data, int at) { *(int*)((char*)data + at) = 1; }
__global__ void shared(int* data, int at) { __shared__ int s[4]; s[at] = 1; *data = s[*data]; }
__global__ void local(int* data, int at) { int own[4] = {1, 2, 3, *data}; *data = own[at]; }
__global__ void asserts(int* data, int at) { assert(at < 2); }
__global__ void traps(int* data, int at) { if (at) __trap(); }
__global__ void prints(int* data, int at) { printf("%d %5.2f %s %llx\n", at, 0.5, "ok", 1ull << 40); }
__global__ void in_step(int* data, int at) {
  __shared__ volatile int s[32];
  s[threadIdx.x] = at;
  data[threadIdx.x] = s[threadIdx.x ^ 1];
}
__global__ void unwritten(int* data, int at) { __shared__ int s[4]; s[at] = 1; *data = s[*data]; }
__global__ void textured(int* data, cudaTextureObject_t at) { *data = tex1Dfetch<int>(at, 0); }
}
"""


def faults() -> None:
    to_ptx("k", FAULTS)

    def launch(entry: str, at: int, block: int = 1) -> str:
        grid = f"--block {block} --workgroups 1 --shape data={max(block, 4)}"
        return f"run k.ptx --entry {entry} {grid} --set at={at}"

    error = error_on_each_device(launch("global", 1, 4))
    fields = [
        error[it] for it in ("kind", "file", "line", "variable", "offset", "length", "thread")
    ]
    assert fields == ["out-of-bounds", "k.cu", 3, "data", 16, 16, [3, 0, 0]], error
    for entry, at, kind, line in [
        ("wild", 1, "out-of-bounds", 4),
        ("askew", 2, "misaligned-access", 5),
        ("shared", 4, "out-of-bounds", 6),
        ("local", 4, "out-of-bounds", 7),
        ("asserts", 2, "assertion-failed", 8),
        ("traps", 1, "assertion-failed", 9),
    ]:
        error = error_on_each_device(launch(entry, at))
        assert (error["kind"], error["line"]) == (kind, line), error
    for device in DEVICES:
        says(call(f"{launch('prints', -3)} --device {device}"), "-3  0.50 ok 10000000000")

    says(call(f"{launch('in_step', 1, 32)} --sanitize --json", 1), "data-race", "k.cu:14")
    says(call(f"{launch('unwritten', 1)} --sanitize --json", 1), "uninitialized-read", "k.cu:16")
    unwritten = "check k.ptx --entry unwritten --block 1 --threads 1 --shape data=4 --set at=1"
    says(call(f"{unwritten} --device cpu --sanitize-for 60", 1), "nothing has written")
    says(call(launch("textured", 0), 2), "texture", "k.cu:17")
    says(call(f"{launch('global', 0, 512)} --like webgpu", 2), "256")


ATOMICS = """
__global__ void cleared(int* a) { if (threadIdx.x == 0) *a = 0; atomicAdd(a, 1); }
__global__ void overwritten(int* a) { atomicOr(a, 1); if (threadIdx.x == 0) *a = 2; }
__global__ void counted(int* a) {
  __shared__ int n; if (threadIdx.x == 0) n = 0; atomicAdd(&n, a[0]);
  __syncthreads(); a[1 + threadIdx.x] = n;
}
__global__ void ordered(int* a) { if (threadIdx.x == 0) *a = 0; __syncthreads(); atomicAdd(a, 1); }
__global__ void swapped(int* a) {
  int old = *a, was; do { was = old; old = atomicCAS(a, was, was + 2); } while (old != was);
}
"""


def atomics_beside_plain_accesses() -> None:
    to_ptx("k", ATOMICS)
    run = "run k.ptx --block 64 --workgroups 1 --shape a=65 --sanitize --entry"
    for entry in ("cleared", "overwritten", "counted"):
        says(call(f"{run} {entry}", 1), "data race", "has an atomic on it", "writes it")
    for entry, total in (("ordered", 64), ("swapped", 128)):
        call(f"{run} {entry} --out a=a.npy")
        holds("a.npy", [total] + [0] * 64, "i4")


def unknown_kernels() -> None:
    write("k.cu", SCALE + "__global__ void past(int* a, int n) { a[threadIdx.x + n] = 1; }\n")
    text = call(f"check k.cu {EACH_DEVICE} --save r", 1)
    says(text, "--block 256", "k scale", "k past", "k.cu:5", "1 failed")


CASE = """[kernels.k]
{kernel}
block = "width"

[sizes]
width = 4

[buffers]
out = {{ type = "i32", shape = 4 }}

[[steps]]
launch = "k"
workgroups = 1
bind.0 = "out"

[[steps]]
read = "out"
expect.fill = 42
"""
USES_VALUE = "\n__global__ void k(int* out) { out[threadIdx.x] = VALUE; }\n"


def cases() -> None:
    write("case/lib/value.h", '#include "../more.h"\n#define VALUE (MORE + LESS)\n')
    write("case/more.h", "#include <cuda_fp16.h>\n#include <cstdio>\n#define MORE 44\n")
    write("case/k.cu", "#include <value.h>" + USES_VALUE)
    write(
        "case/file.toml", CASE.format(kernel='file = "k.cu"\ninclude = ["lib"]\ndefine.LESS = -2')
    )
    write("case/inline.toml", CASE.format(kernel=f"cuda = '''#define VALUE 42{USES_VALUE}'''"))
    # The remote machine has no compiler.
    remote = f"env ISOGPU_NVRTC=absent ISOGPU_NVCC=absent {ISOGPU}"
    says(call("check case --device cpu --save a", 0, "--remote", remote), "cpu@remote", "2 passed")
    call("check case --device cpu --allow-outside-files --save b")
    says(call("compare a b"), "2 passed")
    assert "other steps" not in call("compare a b")

    write("case/more.h", "#define MORE 45\n")
    call("check case/file.toml --device cpu --shrink", 1)
    says(call("check file.shrunk.toml --device cpu", 1, **NO_COMPILER), "DIFFERS")
    says(call("check --only cuda- " + EACH_DEVICE, **NO_COMPILER), "3 passed")


def confinement() -> None:
    write("private.h", "#define VALUE 42\n")
    write("case/nested.h", '#include "../private.h"\n')
    private = Path("private.h").resolve()
    if os.name == "posix":
        Path("case/link.h").symlink_to(private)
    reaches = [
        '#include "../private.h"',
        f'#include "{private}"',
        f"#include <{private}>",
        '#include "nested.h"',
        '#include "link.h"' if os.name == "posix" else '#include "..\\private.h"',
        '#include "absent/../../private.h"',
        '#define NAME "../private.h"\n#include NAME',
        '/* a\n */ # /* b\n */ inc\\\nlude "../private.h"',
        '%:include "../private.h"',
        '#include_next "../private.h"',
        f'#line 1 "{private}"',
        f'# 1 "{private}"',
        "#include <openssl/ssl.h>",
    ]
    write("case/c.toml", CASE.format(kernel='file = "k.cu"'))
    for reach in reaches:
        write("case/k.cu", reach + USES_VALUE)
        says(call("check case --device cpu", 2), "--allow-outside-files")
    write("case/k.cu", reaches[0] + USES_VALUE)
    call("check case --device cpu --allow-outside-files")

    write("case/k.cu", '// #include "../private.h"\n#define VALUE 42' + USES_VALUE)
    call("check case --device cpu")
    write("outside.cu", "#define VALUE 42" + USES_VALUE)
    for kernel in ('file = "../outside.cu"', 'file = "k.cu"\ninclude = [".."]'):
        write("case/c.toml", CASE.format(kernel=kernel))
        says(call("check case --device cpu", 2), "--allow-outside-files")
    write("case/c.toml", CASE.format(kernel='file = "k.cu"\ndefine.A = "1\\n#include <a>"'))
    says(call("check case --device cpu", 2), "one line")


for test in sys.argv[3:]:
    globals()[test]()
