#!/usr/bin/env python3
"""Rebuilds kernels/sort/ptx from the CUDA C beside it, with NVRTC 10.2.

That version prints PTX 6.5, the newest that a Jetson Nano loads, and needs no GPU:

    micromamba create --prefix ~/nvrtc --channel conda-forge --no-deps cudatoolkit=10.2.89
    LD_LIBRARY_PATH=~/nvrtc/lib python3 kernels/sort/build.py
"""

import argparse
import ctypes
import re
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
TABLE = HERE.parents[1] / "src/ops/sort/tiles.rs"
ROW = re.compile(r"^ +(\w+) (\d+) (\d+) (\d+) (\d+) (\d+);$", re.MULTILINE)
MACROS = ("KEY_BYTES", "VALUE_BYTES", "THREADS", "ITEMS", "RESIDENT")
OPTIONS = ("--gpu-architecture=compute_50", "--std=c++14", "--device-as-default-execution-space")


def strings(texts: list[str]) -> "ctypes.Array[ctypes.c_char_p]":
    return (ctypes.c_char_p * len(texts))(*(text.encode() for text in texts))


def compile_to_ptx(nvrtc: ctypes.CDLL, source: Path, macros: dict[str, str]) -> str:
    # As options, the macros would also rewrite NVRTC's own header.
    text = "".join(f"#define {name} {value}\n" for name, value in macros.items())
    text += "#line 1\n" + source.read_text()
    headers = sorted(HERE.glob("*.cuh"))
    program = ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(
        ctypes.byref(program),
        text.encode(),
        source.name.encode(),
        len(headers),
        strings([header.read_text() for header in headers]),
        strings([header.name for header in headers]),
    )

    def fetch(what: str) -> str:
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
        return buffer.value.decode()

    if nvrtc.nvrtcCompileProgram(program, len(OPTIONS), strings(list(OPTIONS))) != 0:
        sys.exit(fetch("ProgramLog"))
    ptx = fetch("PTX")
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return ptx


def build_all(nvrtc: ctypes.CDLL) -> dict[Path, str]:
    built = {}
    for stage, *numbers in ROW.findall(TABLE.read_text()):
        key, value, threads = numbers[:3]
        for kind, is_float in (("int", "0"), ("float", "1")):
            macros = dict(zip(MACROS, numbers, strict=True), FLOAT_KEYS=is_float)
            path = HERE / "ptx" / f"{stage}_{kind}{key}_{value}_{threads}.ptx"
            built[path] = compile_to_ptx(nvrtc, HERE / f"{stage}.cu", macros)
    return built


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--check", action="store_true", help="fail if any PTX is out of date")
    is_check = parser.parse_args().check
    try:
        nvrtc = ctypes.CDLL("libnvrtc.so.10.2")
    except OSError as error:
        sys.exit(f"{error}; --help says where to get it")

    built = build_all(nvrtc)
    present = {path: path.read_text() for path in HERE.glob("ptx/*.ptx")}
    stale = sorted(path for path in {*built, *present} if built.get(path) != present.get(path))
    if is_check and stale:
        sys.exit("out of date: " + ", ".join(path.name for path in stale))
    for path in stale:
        if path in built:
            path.write_text(built[path])
        else:
            path.unlink()
    print(f"{len(built)} kernels, {len(stale)} changed")


if __name__ == "__main__":
    main()
