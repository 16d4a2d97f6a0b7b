#!/usr/bin/env python3
"""Runs the CUDA test kernels on every device, against what a host compiler makes of the same text.

Options that are not listed go to `isogpu check`: --device, --only, --allow-native and so on.
"""

import argparse
import ctypes
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import random_kernels
from numpy.typing import NDArray

KERNELS = Path(__file__).resolve().parent / "kernels"
THREADS, ROWS = 128, 32
SEEDS_IN_A_FILE = 10
# Undefined behaviour ends the process, so a kernel that passes has none on these operands.
HOST_COMPILER = (
    "c++ -x c++ -std=c++17 -shared -fPIC -w -frounding-math -ffp-contract=off "
    "-fno-strict-aliasing -fsanitize=undefined -fno-sanitize-recover"
)
CASE = """[kernels.k]
file = "{ptx}"
entry = "{entry}"
block = 64
shared = 1024
strict_float = {strict}

[buffers]
in = {{ file = "in.npy" }}
out = {{ type = "u32", shape = [{rows}, {threads}] }}

[[steps]]
launch = "k"
workgroups = 2
bind = {{ in = "in", out = "out" }}

[[steps]]
read = "out"
expect.file = "{entry}.npy"
"""


def operands() -> NDArray[np.uint32]:
    """Three rows of each type, laid out as harness.cuh reads them."""
    draw = np.random.RandomState(1)

    def rows(awkward: list[float], dtype: str, others: NDArray[np.generic]) -> NDArray[np.uint32]:
        values, at = np.array(awkward, dtype), np.arange(64)
        table = others.astype(dtype)
        table[:2, :64] = values[at % 8], values[at // 8]
        words = table.view(np.uint32).reshape(3, THREADS, -1)
        return words.transpose(0, 2, 1).reshape(-1, THREADS)

    def reals(decades: int) -> NDArray[np.float64]:
        powers = draw.randint(-decades, decades, (3, THREADS))
        return draw.standard_normal((3, THREADS)) * 10.0**powers

    words = draw.randint(0, 2**64, (2, 3, THREADS), np.uint64)
    narrow = [0, 1, 2**31 - 1, 2**31, 2**32 - 1, 0x7C00FFFF, 0x00018000, 0xFBFF0080]
    wide = [0, 1, 2**32 - 1, 2**32, 2**53 + 1, 2**63 - 1, 2**63, 2**64 - 1]
    tables = [
        rows([*narrow], "u4", words[0]),
        rows([0.0, -0.0, 1e-40, -2.5, 2.0**31, 3e38, -np.inf, np.nan], "f4", reals(11)),
        rows([*wide], "u8", words[1]),
        rows([0.0, -0.0, 1e-310, -2.5, 2.0**63, 1e308, np.inf, np.nan], "f8", reals(20)),
    ]
    return np.concatenate(tables)


def compile_both_ways(isogpu: str, source: Path) -> None:
    to_ptx = [isogpu, "translate", source.name, "--to", "ptx", "--untouched", "--strict-float"]
    to_ptx += ["--arch", "90"] if source.stem == "newer" else []
    to_host = [*HOST_COMPILER.split(), source.name]
    for command, suffix in ((to_ptx, ".ptx"), (to_host, ".so")):
        subprocess.run([*command, "-o", source.stem + suffix], cwd=source.parent, check=True)


def write_cases(source: Path, words: NDArray[np.uint32]) -> list[str]:
    host = ctypes.CDLL(str(source.with_suffix(".so")))
    ptx = source.with_suffix(".ptx")
    bodies = {it.split("(")[0]: it for it in ptx.read_text().split(".entry ")}
    entries = re.findall(r"^KERNEL\((\w+)\)", source.read_text(), re.MULTILINE)
    for entry in entries:
        expected = np.zeros((ROWS, THREADS), np.uint32)
        host.launch(getattr(host, entry), words.ctypes, expected.ctypes)
        assert expected.any(), f"{entry} gives nothing"
        np.save(source.with_name(f"{entry}.npy"), expected)
        # Only strict mode fixes every bit of a float, and not every device has it.
        has_floats = re.search(r"\.f(16|32|64)\b|\bcall\b", bodies[entry])
        strict = "true" if has_floats else "false"
        case = CASE.format(ptx=ptx.name, entry=entry, strict=strict, rows=ROWS, threads=THREADS)
        source.with_name(f"{entry}.toml").write_text(case)
    return [str(source.with_name(f"{entry}.toml")) for entry in entries]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("isogpu", help="the command to test")
    parser.add_argument("folder", type=Path, help="an empty folder, for the cases")
    parser.add_argument("--seeds", metavar="A..B", help="random kernels, in place of kernels/")
    parser.add_argument(
        "--slow", action="append", default=[], metavar="DEVICE", help="one that skips floats.cu"
    )
    arguments, others = parser.parse_known_args()
    folder: Path = arguments.folder.resolve()
    isogpu = str(Path(shutil.which(arguments.isogpu) or arguments.isogpu).resolve())

    skipped = shutil.ignore_patterns("*.cu") if arguments.seeds else None
    shutil.copytree(KERNELS, folder, ignore=skipped, dirs_exist_ok=True)
    if arguments.seeds:
        seeds = range(*map(int, arguments.seeds.split("..")))
        for at in range(0, len(seeds), SEEDS_IN_A_FILE):
            text = random_kernels.source(seeds[at : at + SEEDS_IN_A_FILE])
            (folder / f"from_{seeds[at]}.cu").write_text(text)

    sources, words = sorted(folder.glob("*.cu")), operands()
    np.save(folder / "in.npy", words)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda source: compile_both_ways(isogpu, source), sources))
    cases = {source.stem: write_cases(source, words) for source in sources}
    long = cases.pop("floats", [])
    short = [case for each in cases.values() for case in each]
    slow = [f"--device={device}" for device in arguments.slow]
    commands = [[isogpu, "check", *short, *others, *slow]]
    if long and (not slow or any(it.startswith("--device") for it in others)):
        commands.append([isogpu, "check", *long, *others])
    # A test that fails shows standard error.
    sys.exit(max(subprocess.run(it, stdout=sys.stderr, check=False).returncode for it in commands))


if __name__ == "__main__":
    main()
