"""MATLAB files, archives, sound, and text under any name."""

import gzip
import io
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from common import call
from scipy.io import loadmat, savemat, wavfile

random = np.random.default_rng(1)


def same(found: Any, right: Any) -> None:
    np.testing.assert_array_equal(found, right, strict=True)


def reads_as(source: str, right: Any) -> None:
    """`compare` checks the type, the shape and every value."""
    np.save("right.npy", right)
    call(f"compare {source} right.npy --tolerance exact", 0, "1 passed")


# Every class, compressed or not, and back.
codes = ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"]
arrays = {f"v{at}": random.uniform(0, 100, (3, 4, 5)).astype(it) for at, it in enumerate(codes)}
signal = random.normal(size=(3, 2, 7)) + 1j * random.normal(size=(3, 2, 7))
every = arrays | {"single": signal.astype("c8"), "double": signal}
np.savez("every.npz", **every)
for is_compressed in [False, True]:
    savemat("every.mat", every, do_compression=is_compressed)
    call("compare every.mat every.npz --tolerance exact", 0, "13 passed")
for name, array in arrays.items():
    call(f"sort every.mat:{name} -o out.mat:sorted")
    same(loadmat("out.mat", mat_dtype=True)["sorted"], np.sort(array))
for name in ["single", "double"]:
    for output in ["out.mat", "out.npz", "out.npy"]:
        call(f"fft every.npz:{name} -o {output}")
    same(loadmat("out.mat")["arr_0"], np.load("out.npy"))
    same(np.load("out.npz")["arr_0"], np.load("out.npy"))
np.save("half.npy", np.array([2.5, -1], "f2"))
call("sort half.npy -o out.mat")
same(loadmat("out.mat")["arr_0"], np.array([[-1, 2.5]], "f4"))

# Inside structs and cells. A row or a column has one axis.
column = np.array([3.0, 1, 2])
runs = np.array([(column,), (2 * column,)], dtype=[("x", "O")])
cells = np.array(["text", 3 * column], dtype="O")
nested = {"fibre": {"name": "a", "core": {"n": column}}, "runs": runs, "cells": cells}
savemat("nested.mat", nested, do_compression=True, oned_as="column")
for name, factor in [("fibre.core.n", 1), ("runs(2).x", 2), ("cells{2}", 3)]:
    reads_as(f"nested.mat:{name}", factor * column)
call("sort nested.mat -o out.npy", 2, "`fibre.core.n`", "FILE.mat:NAME")
call("sort nested.mat:fibre -o out.npy", 2, "holds `fibre.name`, `fibre.core.n`")
call("sort nested.mat:fibre.name -o out.npy", 2, "but text")
call("sort nested.mat:absent -o out.npy", 2, "no variable `absent`")

# An output never takes other arrays with it.
before = Path("every.mat").read_bytes()
call("sort every.mat:v1 -o every.mat", 2, "replaces the whole file")
call("sort half.npy -o every.mat:more", 2, "replaces the whole file")
assert Path("every.mat").read_bytes() == before
call("sort half.npy -o new.mat:1st", 2, "not a MATLAB variable's name")
call("sort half.npy -o out.h5", 0, "warning: isogpu does not write .h5")

# A few bytes that promise 16 GiB, and a changed byte that only the checksum shows.
matrix = struct.pack("<12I4s2I", 14, 2**31 + 48, 6, 8, 6, 0, 5, 8, 2**16, 2**15, 1, 1, b"x", 0, 0)
packed = zlib.compress(matrix)
Path("huge.mat").write_bytes(before[:128] + struct.pack("<2I", 15, len(packed)) + packed)
call("sort huge.mat -o out.npy", 2, "over the limit of 1073741824")
savemat("plain.mat", {"x": column})
packed = zlib.compress(Path("plain.mat").read_bytes()[128:], 0).replace(b"\x08\x40", b"\x09\x40")
Path("flipped.mat").write_bytes(before[:128] + struct.pack("<2I", 15, len(packed)) + packed)
call("sort flipped.mat -o out.npy", 2, "damaged")

# Sound.
for code in ["u1", "i2", "i4", "f4", "f8"]:
    samples = random.uniform(0, 100, (9, 2) if code != "i4" else 9).astype(code)
    wavfile.write("sound.wav", 8000, samples)
    reads_as("sound.wav", samples)
call("sort sound.wav --column 1 -o out.npy", 0, "8000 Hz")
same(np.load("out.npy"), np.sort(samples[:, 1]))
Path("cut.wav").write_bytes(Path("sound.wav").read_bytes()[:-8])
call("sort cut.wav -o out.npy", 2, "cut short")
# 24 bits, after a chunk of odd length; and as it comes through a pipe, with no length.
chunks = (
    b"WAVEfmt " + struct.pack("<I2H2I2H", 16, 1, 1, 8000, 24000, 3, 24) + b"LIST\1\0\0\0a\0data"
)
Path("deep.wav").write_bytes(b"RIFF\x34\0\0\0" + chunks + b"\6\0\0\0\1\2\3\4\5\xff")
deep = wavfile.read("deep.wav")[1]
reads_as("deep.wav", deep)
piped = b"RIFF\xff\xff\xff\xff" + chunks + b"\xff\xff\xff\xff\1\2\3\4\5\xff"
same(np.load(io.BytesIO(call("sort - -o -", given=piped))), np.sort(deep))

# --dtype never turns text or a header into numbers.
Path("numbers.dat").write_text("3.5\n1.5\n2.5\n")
Path("octave.mat").write_text("# name: x\n# type: matrix\n# rows: 1\n 3.5 1.5 2.5\n")
savemat("renamed.dat", {"x": [3.5, 1.5, 2.5]}, appendmat=False)
np.array([3.5, 1.5, 2.5], "<f4").tofile("raw.dat")
for source in ["numbers.dat", "octave.mat", "renamed.dat", "raw.dat"]:
    call(f"sort {source} --dtype f32 -o out.npy")
    same(np.load("out.npy"), np.array([1.5, 2.5, 3.5], "f4"))
Path("prose").write_text("The 3 bears")
call("sort prose --dtype u8 -o out.bin")
assert Path("out.bin").read_bytes() == bytes(sorted(b"The 3 bears"))
Path("numbers.gz").write_bytes(gzip.compress(b"1\n2\n"))
call("sort numbers.gz --dtype u8 -o out.npy", 2, "gzip")

many = random.normal(size=(2, 1, 2, 3, 2, 1, 2, 2, 4))
np.save("many.npy", many)
call("fft many.npy --axes 3 -o out.npy")
np.testing.assert_allclose(np.load("out.npy"), np.fft.fft(many, axis=3), rtol=0, atol=1e-14)
