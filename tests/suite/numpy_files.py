"""Passes files from NumPy through the isogpu command, which is the first argument, and back."""

import itertools
import subprocess
import sys

import numpy as np

random = np.random.default_rng(1)


def isogpu(line):
    subprocess.run([sys.argv[1], *line.split(), "--device", "cpu"], check=True)


forms = itertools.cycle(itertools.product([(1, 0), (2, 0), (3, 0)], "<>", "CF"))
codes = ["b1", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]
for code, (version, byte_order, order) in zip(codes, forms, strict=False):
    keys = random.uniform(0, 100, (3, 4, 5)).astype(byte_order + code, order=order)
    with open("keys.npy", "wb") as file:
        np.lib.format.write_array(file, keys, version=version)
    isogpu("sort keys.npy -o sorted.npy")
    np.testing.assert_array_equal(np.load("sorted.npy"), np.sort(keys), err_msg=code)

signal = random.normal(size=(3, 8)) + 1j * random.normal(size=(3, 8))
np.save("signal.npy", np.asfortranarray(signal.astype(">c16")))
np.savetxt("signal.txt", signal, header="three rows")
np.savetxt("signal.csv", signal, delimiter=",")
signal.astype("<c16").tofile("signal.bin")
for source in ["signal.npy", "signal.txt", "signal.csv", "signal.bin --dtype c128 --shape 3,8"]:
    isogpu(f"fft {source} -o spectrum.csv")
    spectrum = np.loadtxt("spectrum.csv", dtype=complex, delimiter=",")
    np.testing.assert_allclose(spectrum, np.fft.fft(signal), atol=1e-14, rtol=0, err_msg=source)
