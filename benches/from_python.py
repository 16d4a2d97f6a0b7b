"""Times the array rows from Python, in isogpu and in CuPy, and the package's own overheads.

python3 benches/from_python.py [--side N] DEVICE...
"""

import argparse
import importlib
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import isogpu as xp
import numpy as np
from arrays import mean_ms, rows


def import_ms() -> float:
    script = (
        "import numpy, time; t = time.perf_counter(); import isogpu; print(time.perf_counter() - t)"
    )
    runs = [float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(5)]
    return statistics.median(runs) * 1e3


def operation_us(device: xp.Device) -> float:
    """A round has four operations. The launches that they come to are included."""
    x = step = xp.asarray(np.ones(16, np.float32), device=device)
    times = []
    for _ in range(5):
        xp.synchronize(x)
        start = time.perf_counter()
        for _ in range(5000):
            x = xp.abs(x * 0.5 + step) - 0.5
        times.append((time.perf_counter() - start) / 20_000)
    assert x.tolist() == [1] * 16
    return statistics.median(times) * 1e6


def our_ms(work: Callable[[], Any], device: xp.Device, expected: Any) -> float:
    got = np.asarray(work())
    assert np.linalg.norm(got - expected) <= 1e-3 * np.linalg.norm(expected)
    return mean_ms(lambda: work().compute(), device.synchronize, 5, 40)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", nargs="+", type=xp.Device)
    parser.add_argument("--side", type=int, default=8192)
    options = parser.parse_args()
    print(f"import: {import_ms():.0f} ms beyond NumPy's")
    for device in options.device:
        print(f"a small operation on {device}: {operation_us(device):.2f} µs")

    cupy = importlib.import_module("cupy")
    data = np.random.default_rng(1).random((2, options.side, options.side), np.float32) * 4 - 2
    ratios: dict[xp.Device, dict[str, float]] = {device: {} for device in options.device}
    for name, baseline in rows(cupy, *cupy.asarray(data)).items():
        theirs = mean_ms(baseline, cupy.cuda.Device().synchronize, 5, 40)
        for device, found in ratios.items():
            with xp.default_device(device):
                work = rows(xp, xp.asarray(data[0]), xp.asarray(data[1]))[name]
            found[name] = theirs / our_ms(work, device, baseline().get())
        print(f"| `{name}` | {theirs:.4g} |", *(f"{it[name]:.2f} |" for it in ratios.values()))
    for device, found in ratios.items():
        print(f"{device}: a geometric mean of {statistics.geometric_mean(found.values()):.2f}")


if __name__ == "__main__":
    main()
