"""Seeded random numbers, which are the same on every device. They are not NumPy's numbers."""

import os

from . import _native
from ._devices import DeviceLike, resolve
from ._native import Array
from ._typing import DTypeLike, ShapeLike, lengths

__all__ = ["Generator", "default_rng"]


class Generator:
    """A source of arrays on one device. `default_rng` makes one."""

    def __init__(self, seed: int, device: DeviceLike = None) -> None:
        self._device = resolve(device)
        self._source = _native.Random(self._device, seed)

    def _float(self, dtype: DTypeLike | None) -> DTypeLike:
        return self._device.default_float if dtype is None else dtype

    def random(self, size: ShapeLike = (), dtype: DTypeLike | None = None) -> Array:
        """Floats from 0 up to but without 1."""
        return self._source.uniform(lengths(size), self._float(dtype))

    def standard_normal(self, size: ShapeLike = (), dtype: DTypeLike | None = None) -> Array:
        """Normal floats or complex numbers, with mean 0 and variance 1."""
        return self._source.normal(lengths(size), self._float(dtype))

    def integers(
        self, low: int, high: int | None = None, size: ShapeLike = (), dtype: DTypeLike = "int64"
    ) -> Array:
        """Integers from `low` up to but without `high`. One number alone is `high`."""
        ends = (0, low - 1) if high is None else (low, high - 1)
        return self._source.integers(ends, lengths(size), dtype)

    def permutation(self, n: int) -> Array:
        """The numbers below `n`, in a random order."""
        return self._source.permutation(lengths(n)[0])


def default_rng(seed: int | None = None, *, device: DeviceLike = None) -> Generator:
    """A source that starts from `seed`, which has 64 bits, or from a random one."""
    return Generator(int.from_bytes(os.urandom(8), "little") if seed is None else seed, device)
