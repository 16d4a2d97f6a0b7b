"""Compares `isogpu fft`, whose path is the first argument, with numpy.fft."""

import subprocess
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray


def check(data: NDArray[Any], options: str, expected: NDArray[Any], dtype: str) -> None:
    np.save("in.npy", data)
    command = [sys.argv[1], "fft", "in.npy", "-o", "out.npy", "--device", "cpu", *options.split()]
    subprocess.run(command, check=True)
    found = np.load("out.npy")
    assert (found.dtype, found.shape) == (dtype, expected.shape), (
        options,
        found.dtype,
        found.shape,
    )
    limit = 1e-6 if dtype in ("complex64", "float32") else 2e-15
    assert np.linalg.norm(found - expected) <= limit * np.linalg.norm(expected), options


random = np.random.default_rng(1)
real = random.normal(size=(3, 10, 7))
both = real + 1j * random.normal(size=real.shape)
whole = random.integers(-100, 100, real.shape)

check(both, "", np.fft.fft(both), "complex128")
check(both.astype("complex64"), "--inverse", np.fft.ifft(both), "complex64")
check(real.astype("float32"), "--axes 1", np.fft.fft(real, axis=1), "complex64")
check(whole.astype("float16"), "", np.fft.fft(whole), "complex64")
check(whole.astype("int16"), "--norm ortho", np.fft.fft(whole, norm="ortho"), "complex128")
check(whole.astype("int16"), "--dtype f32", np.fft.fft(whole), "complex64")
check(whole > 0, "--real", np.fft.rfft(whole > 0), "complex128")
check(
    both,
    "--axes -1,0 --norm forward",
    np.fft.fftn(both, axes=(-1, 0), norm="forward"),
    "complex128",
)
check(real, "--real --axes 2,1", np.fft.rfftn(real, axes=(2, 1)), "complex128")
check(both, "--real --inverse --axes 0,2", np.fft.irfftn(both, axes=(0, 2)), "float64")
check(real.astype("float32"), "--real --inverse", np.fft.irfft(real), "float32")
for n in [1, 4, 13, 30]:
    check(both, f"-n {n} --axes 1", np.fft.fft(both, n, axis=1), "complex128")
    check(real, f"-n {n} --real", np.fft.rfft(real, n), "complex128")
    check(both, f"-n {n} --real --inverse", np.fft.irfft(both, n), "float64")
check(np.zeros((0, 4)), "--real", np.zeros((0, 3)), "complex128")
