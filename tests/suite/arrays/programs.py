"""Seeded random programs of views, broadcasts, assignments and reductions, against NumPy.

Arguments: the first seed, the one after the last, and about how many elements an array has. Values
stay small and whole, so every result is exact.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from twins import (
    TYPES,
    Host,
    Remote,
    call,
    complaints,
    expect,
    finish,
    on_device,
    random_array,
    several,
    upload,
)  # fmt: skip

STEPS = 24


@dataclass
class Twin:
    host: Host
    remote: Remote


class Program:
    def __init__(self, seed: int, size: int) -> None:
        self.random, self.size = np.random.default_rng(seed), size
        self.log = [f"seed {seed}"]
        self.arrays = [self.fresh(self.shape())]

    def pick(self, choices: Any) -> Any:
        return choices[self.random.integers(len(choices))]

    def chance(self, share: float) -> bool:
        return bool(self.random.random() < share)

    def shape(self) -> list[int]:
        ndim = self.pick([0, 1, 1, 2, 2, 2, 3, 3, 4])
        shares = self.random.dirichlet(np.ones(ndim)) if ndim else []
        lens = [int(self.size**it) + self.pick([0, 1]) for it in shares]
        return [0 if self.chance(0.02) else it + -it % 4 * self.chance(0.4) for it in lens]

    def fresh(self, shape: Any, dtype: Any = None) -> Twin:
        host = random_array(self.random, shape, dtype or self.pick(TYPES))
        return Twin(host, upload(host))

    def like(self, shape: tuple[int, ...], near: Twin) -> Twin:
        """An array that broadcasts to `shape`. If it can, it shares memory with `near`."""
        if near.host.shape == shape and self.chance(0.5):
            axes = [it for it in range(len(shape)) if self.chance(0.5)]
            return Twin(np.flip(near.host[...], axes)[...], call("flip", near.remote, axes))
        known = [it for it in self.arrays if it.host.shape == shape]
        if known and self.chance(0.5):
            return self.pick(known)  # type: ignore[no-any-return]
        own = [1 if self.chance(0.2) else it for it in shape[self.pick([0, 0, 0, 1]) :]]
        order = self.random.permutation(len(own)).tolist()
        stored = self.fresh([own[order.index(it)] for it in range(len(own))])
        return Twin(stored.host.transpose(order), call("permute_dims", stored.remote, order))

    def do(self, host: Any, name: str, *arguments: Any) -> Twin:
        described = [
            f"{it.host.dtype}{it.host.shape}" if isinstance(it, Twin) else it for it in arguments
        ]
        self.log.append(f"{name} {described}")
        remote = call(name, *(it.remote if isinstance(it, Twin) else it for it in arguments))
        host = np.asarray(host)
        # New arrays are contiguous on the device, whatever order NumPy would have kept.
        if host.base is None or name not in ("get", "permute_dims", "broadcast_to", "reshape"):
            host = host.astype(on_device(host.dtype), order="C")
        return Twin(host, remote)

    def index(self, shape: tuple[int, ...]) -> list[Any]:
        index: list[Any] = []
        for length in shape:
            ends = [
                self.pick([None, None, int(self.random.integers(-length - 1, length + 2))])
                for _ in "ab"
            ]
            if length and self.chance(0.15):
                index.append(int(self.random.integers(-length, length)))
            else:
                index.append(slice(ends[0], ends[1], self.pick([1, 1, 1, 1, 2, 3, -1, -2])))
            if self.chance(0.05):
                index.append(None)
        return [*index[: self.pick([None, None, None, -1])], ...]

    def picking_index(self, shape: tuple[int, ...]) -> list[Any]:
        if self.chance(0.4):
            shares = self.random.random(shape[: self.pick([None, None, 1])])
            return [np.asarray(shares < self.random.random())]
        picked = self.pick([(), (3,), (2, 5), (self.size // 20,)])
        return [
            np.asarray(self.random.integers(-it, it, picked[self.pick([0, 0, 1]) :]))
            if it and self.chance(0.5)
            else self.pick([slice(None), slice(0, 2), *[0] * (it > 0)])
            for it in shape
        ] + [...]

    def view(self, x: Twin) -> Twin:
        index = self.index(x.host.shape)
        return self.do(x.host[tuple(index)], "get", x, index)

    def permute(self, x: Twin) -> Twin:
        order = self.random.permutation(x.host.ndim).tolist()
        return self.do(x.host.transpose(order), "permute_dims", x, order)

    def broadcast(self, x: Twin) -> Twin:
        shape = [2, *(3 if it == 1 else it for it in x.host.shape)]
        return self.do(np.broadcast_to(x.host, shape), "broadcast_to", x, shape)

    def reshape(self, x: Twin) -> Twin:
        first = self.pick([it for it in range(1, 13) if x.host.size % it == 0])
        shape = self.pick(
            [[x.host.size], [first, x.host.size // first], [x.host.size // first, 1, first]]
        )
        return self.do(x.host.reshape(shape), "reshape", x, shape)

    def combine(self, x: Twin) -> Twin:
        other = self.like(x.host.shape, x)
        y: Any = self.pick([other, other, other, 2, True])
        name = self.pick(["add", "add", "multiply", "not_equal", "select"])
        host = y.host if isinstance(y, Twin) else y
        if name == "select":
            return self.do(np.where(other.host, host, x.host), name, other, y, x)
        return self.do(getattr(np, name)(x.host, host), name, x, y)

    def convert(self, x: Twin) -> Twin:
        is_float = x.host.dtype.kind == "f"
        kinds = "cb" if x.host.dtype.kind == "c" else "bifc" if is_float else "biufc"
        dtype = self.pick([it for it in TYPES if it.kind in kinds])
        whole = x.host.astype("i8") if is_float else x.host
        return self.do(whole.astype(dtype), "astype", x, dtype)

    def reduce(self, x: Twin) -> Twin:
        axes = [it - self.pick([0, x.host.ndim]) for it in range(x.host.ndim) if self.chance(0.5)]
        is_ordered = x.host.dtype.kind != "c" and x.host.size > 0
        name = self.pick(
            ["sum", "sum", "any", "all", *["min", "max", "argmin", "argmax"] * is_ordered]
        )
        keeps = self.chance(0.5)
        if name.startswith("arg"):
            host = getattr(np, name)(x.host, axes[0] if axes else None, keepdims=keeps)
            return self.do(host, name, x, axes[:1] or None, keeps)
        wide = x.host.astype("f4") if x.host.dtype == "f2" else x.host
        host = np.asarray(getattr(np, name)(wide, tuple(axes), keepdims=keeps))
        return self.do(
            host.astype("f2") if wide is not x.host and host.dtype == "f4" else host,
            name,
            x,
            axes,
            keeps,
        )

    def along_axis(self, x: Twin) -> Twin:
        if x.host.ndim == 0:
            return x
        axis = int(self.random.integers(-x.host.ndim, x.host.ndim))
        match self.pick(["cumulative_sum", "roll", "concat", "sort"]):
            case "roll":
                return self.do(np.roll(x.host, -7, axis), "roll", x, -7, axis)
            case "concat":
                other = self.fresh(x.host.shape)
                return self.do(
                    np.concat([x.host, other.host], axis), "concat", [x.remote, other.remote], axis
                )
            case "sort":
                return self.do(np.sort(x.host, axis), "sort", x, axis)
        return self.do(np.cumsum(x.host, axis), "cumulative_sum", x, axis)

    def gather(self, x: Twin) -> Twin:
        index = self.picking_index(x.host.shape)
        remote = [upload(it) if isinstance(it, np.ndarray) else it for it in index]
        return self.do(x.host[tuple(index)], "get", x, remote)

    def assign(self, x: Twin) -> Twin:
        if not x.host.flags.writeable:
            return x
        index = self.pick([self.index, self.index, self.picking_index, lambda _: [...]])(
            x.host.shape
        )
        source = self.like(np.shape(x.host[tuple(index)]), x)
        if self.chance(0.5):
            source = self.do(source.host + source.host, "add", source, source)
        if not np.can_cast(source.host.dtype, x.host.dtype, "same_kind"):
            source = self.do(source.host != 0, "not_equal", source, 0)
        self.log.append(f"set {x.host.dtype}{x.host.shape} {index} {source.host.shape}")
        x.host[tuple(index)] = source.host.copy()
        remote = [upload(it) if isinstance(it, np.ndarray) else it for it in index]
        several("set", x.remote, remote, source.remote)
        return x

    def check(self, x: Twin) -> Twin:
        expect("\n  ".join(self.log), x.remote, x.host)
        return x

    def is_exact(self, host: Host) -> bool:
        """Whether it is small enough to go on with."""
        sizes = np.abs(host.astype("c16"))
        most = 30 if host.dtype == "f2" else 200
        return bool(host.size <= 8 * self.size and np.all(sizes <= most) and sizes.sum() < 2**23)

    def run(self) -> None:
        steps: list[Callable[[Twin], Twin]] = [self.view, self.combine, self.assign] * 3
        steps += [self.permute, self.reduce] * 2
        steps += [
            self.broadcast,
            self.reshape,
            self.convert,
            self.along_axis,
            self.gather,
            self.check,
        ]
        for _ in range(STEPS):
            step = self.pick(steps)
            x = self.pick(self.arrays[-3:] if self.chance(0.7) else self.arrays)
            # NumPy rounds each running sum of these, and adds in an order of its own.
            if step == self.along_axis and x.host.dtype == "f2" and x.host.size > 60:
                continue
            if not self.is_exact(x.host):
                continue
            result = step(x)
            if not self.is_exact(result.host):
                self.check(result)
            elif result is not x:
                self.arrays.append(result)
            if len(self.arrays) > 2 and self.chance(0.15):
                del self.arrays[self.random.integers(len(self.arrays))]
        for x in self.arrays:
            self.check(x)


for seed in range(int(sys.argv[1]), int(sys.argv[2])):
    program = Program(seed, int(sys.argv[3]))
    try:
        program.run()
    except Exception as error:
        error.add_note("\n  ".join(program.log))
        raise
    if complaints:
        break
finish()
