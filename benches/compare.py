"""Times isogpu and NVIDIA's libraries in one run, and prints the baseline's time over ours.

    python3 benches/compare.py [FILTER] [--device D]...

Needs nvcc, and PyTorch for the propagation row. Each baseline is a program that takes the names of
rows as arguments and prints those it knows in the JSON of `isogpu bench`.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import TypedDict

BENCHES = Path(__file__).resolve().parent
TARGET = BENCHES.parent / "target"

# The baseline of each family of rows. A family is the first part of a name, after any variant.
BASELINES = {
    "sort": "baseline.cu",
    "presorted": "baseline.cu",
    "reversed": "baseline.cu",
    "all-equal": "baseline.cu",
    "two-valued": "baseline.cu",
    "few-valued": "baseline.cu",
    "pinned": "baseline.cu",
    "fill": "baseline.cu",
    "fft": "baseline.cu",
    "convolve": "baseline.cu",
    "rfft": "baseline.cu",
    "irfft": "baseline.cu",
    "rconvolve": "baseline.cu",
    "single": "baseline.cu",
    "scan": "baseline.cu",
    "reduce": "baseline.cu",
    "round-trip": "baseline.cu",
    # It has no baseline, and is not a variant of another row.
    "tuning": "",
    "alloc-loop": "baseline.cu",
    "upload": "baseline.cu",
    "download": "baseline.cu",
    "copy": "baseline.cu",
    "kernel": "kernels.cu",
    "propagate": "propagate.py",
    "array": "arrays.py",
    "cpu-array": "arrays.py",
}


class Row(TypedDict):
    name: str
    device: str
    ms: float


def rows_from(command: list[str]) -> list[Row]:
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed with status {done.returncode}\n{done.stdout}")
    rows: list[Row] = json.loads(done.stdout)
    return rows


def without_variant(name: str) -> str:
    """`like-apple-m1/sort/u32/4096` is compared with the baseline's `sort/u32/4096`."""
    parts = name.split("/")
    while len(parts) > 1 and parts[0] not in BASELINES:
        parts.pop(0)
    return "/".join(parts)


def baseline_command(source: Path, build: Path, prebuilt: bool) -> list[str]:
    if source.suffix == ".py":
        return [sys.executable, str(source)]
    program = build / source.stem
    if not prebuilt:
        build.mkdir(parents=True, exist_ok=True)
        nvcc = ["nvcc", "-O3", "-std=c++17", "-arch=native", "-lcufft"]
        subprocess.run([*nvcc, str(source), "-o", str(program)], check=True)
    return [str(program)]


def time_baselines(names: list[str], build: Path, prebuilt: bool) -> dict[str, float]:
    times: dict[str, float] = {}
    for source in dict.fromkeys(BASELINES.values()):
        wanted = [name for name in names if BASELINES.get(name.split("/")[0]) == source]
        if wanted and source:
            rows = rows_from(baseline_command(BENCHES / source, build, prebuilt) + wanted)
            times.update((row["name"], row["ms"]) for row in rows)
    return times


def print_table(ours: list[Row], baseline: dict[str, float]) -> None:
    devices = list(dict.fromkeys(row["device"] for row in ours))
    times = {(row["name"], row["device"]): row["ms"] for row in ours}
    print("| row | baseline, ms |" + "".join(f" {device}, ms | ratio |" for device in devices))
    print("|---|--:|" + "--:|--:|" * len(devices))
    for name in dict.fromkeys(row["name"] for row in ours):
        theirs = baseline.get(without_variant(name))
        cells = [f"`{name}`", f"{theirs:.4g}" if theirs else ""]
        for device in devices:
            ms = times.get((name, device))
            cells += [f"{ms:.4g}" if ms else "", f"{theirs / ms:.2f}" if theirs and ms else ""]
        print("| " + " | ".join(cells) + " |")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("filter", nargs="*", help="only the rows whose names hold one of these")
    parser.add_argument("--device", action="append", default=[], help="default: every GPU")
    parser.add_argument("--isogpu", help="the command to time; default: a release build by cargo")
    parser.add_argument("--prebuilt", type=Path, help="a folder of baselines that nvcc has built")
    parser.add_argument("--json", type=Path, help="also save both sides' times here")
    options = parser.parse_args()

    manifest = str(BENCHES.parent / "Cargo.toml")
    cargo = ["cargo", "run", "--quiet", "--release", "--manifest-path", manifest, "--"]
    isogpu = [options.isogpu] if options.isogpu else cargo
    devices = [f"--device={device}" for device in options.device]
    ours = rows_from([*isogpu, "bench", "--json", *options.filter, *devices])

    # A transfer is also set beside one from pinned memory, which isogpu's callers need not have.
    transfers = [row for row in ours if row["name"].startswith(("upload/", "download/"))]
    ours += [{**row, "name": f"pinned/{row['name']}"} for row in transfers]

    names = list(dict.fromkeys(without_variant(row["name"]) for row in ours))
    build = (options.prebuilt or TARGET / "baselines").resolve()
    baseline = time_baselines(names, build, prebuilt=options.prebuilt is not None)
    print_table(ours, baseline)
    if options.json:
        options.json.write_text(json.dumps({"isogpu": ours, "baseline": baseline}, indent=1))


if __name__ == "__main__":
    main()
