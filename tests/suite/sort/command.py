"""Compares `isogpu sort` with NumPy. The arguments are the command and a device."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

ISOGPU, DEVICE = sys.argv[1:]
random = np.random.default_rng(1)


def sort(arguments, status=0):
    command = [ISOGPU, "sort", "--json", "--device", DEVICE, *arguments.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == status, (arguments, done.stderr)
    return json.loads(done.stdout)


def expect(name, wanted):
    found = np.load(name)
    assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), name
    assert found.tobytes() == wanted.tobytes(), name


def refused(arguments, words):
    Path("old.npy").write_text("old")
    message = sort(arguments + " -o old.npy", status=2)["error"]["message"]
    assert words in message, message
    assert Path("old.npy").read_text() == "old"


for dtype in ["u4", "i4", "f4", "u8", "i8", "f8", "u1", "i2", "f2"]:
    keys = np.frombuffer(random.bytes(600 * int(dtype[1])), dtype).reshape(2, 3, 100).copy()
    if dtype[0] == "f":
        keys[..., :6] = [0.0, -0.0, np.nan, -np.nan, -np.inf, 0.0]
    np.save("keys.npy", np.asfortranarray(keys))
    assert sort("keys.npy -o out.npy")["shape"] == [2, 3, 100]
    expect("out.npy", np.sort(keys, kind="stable"))

keys = random.integers(0, 50, 5000, dtype="u4")
values = random.random(5000)
np.save("keys.npy", keys)
np.save("values.npy", values)
order = np.argsort(~keys, kind="stable")
sort("keys.npy -o order.npy --argsort --descending")
expect("order.npy", order.astype("i8"))
sort("keys.npy -o keys.npy --descending --values values.npy --values-out values.npy")
expect("keys.npy", keys[order])
expect("values.npy", values[order])

for shape in [(0,), (3, 0), (0, 3)]:
    np.save("empty.npy", np.zeros(shape, "f4"))
    sort("empty.npy -o out.npy")
    expect("out.npy", np.zeros(shape, "f4"))

np.save("complex.npy", np.zeros(5000, "c16"))
np.save("scalar.npy", np.float32(1))
refused("complex.npy", "not c128")
refused("scalar.npy", "no axis")
refused("missing.npy", "missing.npy")
refused("keys.npy --values complex.npy --values-out out.npy", "at most 8 bytes")
refused("keys.npy --values empty.npy --values-out out.npy", "5000")
refused("keys.npy --values values.npy --values-out ./old.npy", "the same file")
refused("keys.npy --values values.npy", "--values-out")
