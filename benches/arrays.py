"""The rows of `isogpu bench array/` in CuPy, and those of `cpu-array/` in NumPy.

python3 benches/arrays.py array/add/8192 cpu-array/mask/4096
"""

import importlib
import json
import sys
import time
from collections.abc import Callable
from typing import Any


def rows(xp: Any, a: Any, b: Any) -> dict[str, Callable[[], Any]]:
    side = len(a)
    start = a[: side // 4] + 1j * b[: side // 4]
    linear = xp.exp(xp.arange(side, dtype=xp.float32) * (2j * xp.pi / side))
    tiny_a, tiny_b = a[0, :1000].copy(), b[0, :1000].copy()

    def softmax() -> Any:
        powers = xp.exp(a - a.max(1, keepdims=True))
        return powers / powers.sum(1, keepdims=True)

    def stencil() -> Any:
        return a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] - a[1:-1, 1:-1] * 4

    def split_step() -> Any:
        field = start
        for _ in range(4):
            field = xp.fft.ifft(xp.fft.fft(field) * linear)
            field = field * xp.exp(xp.square(xp.abs(field)) * 0.1j)
        return field.real

    def tiny() -> Any:
        x = tiny_a
        for _ in range(100):
            x = xp.abs(x * 0.9 + tiny_b) - 0.5
        return x

    return {
        "add": lambda: a + b,
        "chain": lambda: xp.sqrt(a * a + b * b) * xp.exp(a * -0.5) + xp.abs(b - 1),
        "distance": lambda: ((a - b) ** 2).sum(),
        "sum-columns": lambda: a.sum(0),
        "sum-rows": lambda: a.sum(1),
        "softmax": softmax,
        "stencil": stencil,
        "transposed": lambda: a + b.T,
        "mask": lambda: a[a > 1],
        "split-step": split_step,
        "tiny": tiny,
        "matmul": lambda: a @ b,
    }


def mean_ms(work: Callable[[], Any], sync: Callable[[], None], warm_ups: int, runs: int) -> float:
    for _ in range(warm_ups):
        assert work().dtype == "float32"
    sync()
    start = time.perf_counter()
    for _ in range(runs):
        work()
    sync()
    return (time.perf_counter() - start) * 1e3 / runs


def main() -> None:
    results = []
    for name in sys.argv[1:]:
        family, row, side = name.split("/")
        library = "cupy" if family == "array" else "numpy"
        xp = importlib.import_module(library)
        data = xp.random.default_rng(1).random((2, int(side), int(side)), dtype=xp.float32) * 4 - 2
        work = rows(xp, *data).get(row)
        if work is None:
            continue
        if library == "cupy":
            ms = mean_ms(work, xp.cuda.Device().synchronize, 5, 40)
        else:
            ms = mean_ms(work, lambda: None, 1, 5)
        results.append({"name": name, "device": library, "ms": ms})
    print(json.dumps(results))


if __name__ == "__main__":
    main()
