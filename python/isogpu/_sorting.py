"""Sorting, searching and sets. Sorts are stable; -0.0 equals 0.0, and NaNs are greatest."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from . import _native
from ._conversion import asarray, beside
from ._creation import linspace
from ._manipulation import flat, together
from ._native import Array
from ._typing import Axes, Operand, lengths


class UniqueAll(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCounts(NamedTuple):
    values: Array
    counts: Array


class UniqueInverse(NamedTuple):
    values: Array
    inverse_indices: Array


class TopK(NamedTuple):
    values: Array
    indices: Array


def sort(x: Array, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Array:
    """A sorted copy. It is always stable."""
    return _native.sort(x, axis, descending)


def argsort(x: Array, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Array:
    """The indices along `axis` that would `sort` it."""
    return _native.argsort(x, axis, descending)


def top_k(x: Array, k: int, /, *, axis: int = -1, mode: str = "largest") -> TopK:
    """The `k` largest or `"smallest"` along `axis`, in order, and their indices."""
    if mode not in ("largest", "smallest"):
        raise ValueError(f'mode is "largest" or "smallest", not {mode!r}')
    return TopK(*_native.top_k(x, lengths(k)[0], axis, mode == "largest"))


def searchsorted(
    x1: Array, x2: Operand, /, *, side: str = "left", sorter: Array | None = None
) -> Array:
    """The places at which `x2` would go into `x1`, which ascends, or does so in `sorter`'s order."""
    if side not in ("left", "right"):
        raise ValueError(f'side is "left" or "right", not {side!r}')
    x1 = asarray(x1)
    return _native.searchsorted(x1 if sorter is None else x1[sorter], x2, side == "right")


def nonzero(x: Array, /) -> tuple[Array, ...]:
    """For each axis, the indices of the elements that are not zero. It waits for their number."""
    return tuple(_native.nonzero(x))


def isin(x1: Array | int, x2: Array | int, /, *, invert: bool = False) -> Array:
    """Whether each element of `x1` is among those of `x2`."""
    if isinstance(x2, int):
        found = _native.binary("equal", x1, x2)
    elif isinstance(x1, int):
        found = _native.reduce("any", _native.binary("equal", x2, x1), None, False, 0)
    else:
        found = _native.isin(*together([x1, x2]))
    return ~found if invert else found


def unique_values(x: Array, /) -> Array:
    """The distinct elements, in ascending order. Every NaN is distinct."""
    return _native.unique(x)


def unique_all(x: Array, /) -> UniqueAll:
    """`unique_values`, where each first occurs, each element's place among them, and counts."""
    return UniqueAll(*_native.unique_all(x))


def unique_counts(x: Array, /) -> UniqueCounts:
    """`unique_values`, and how often each occurs."""
    found = unique_all(x)
    return UniqueCounts(found.values, found.counts)


def unique_inverse(x: Array, /) -> UniqueInverse:
    """`unique_values`, and each element's place among them."""
    found = unique_all(x)
    return UniqueInverse(found.values, found.inverse_indices)


def quantile(
    x: Array, q: float | Sequence[float], /, *, axis: Axes = None, keepdims: bool = False
) -> Array:
    """The number below which the share `q` of the elements lies, as NumPy's default method has it."""
    shares = np.asarray(q, dtype=float)
    found = _native.quantiles(x, shares.ravel().tolist(), axis, keepdims)
    return _native.reshape(found, shares.shape + found.shape[1:])


def median(x: Array, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    """The `quantile` of 0.5."""
    return quantile(x, 0.5, axis=axis, keepdims=keepdims)


def histogram(
    x: Array, /, bins: int | Array = 10, range: tuple[float, float] | None = None
) -> tuple[Array, Array]:
    """The number of elements in each bin, and the bins' edges. `bins` is their number, or those."""
    x = flat(asarray(x))
    if not isinstance(bins, int | np.integer):
        edges = beside(bins, x)
        return _native.histogram(x, edges), edges
    if range is None:
        range = (float(x.min()), float(x.max())) if x.size else (0, 1)
    low, high = range if range[0] != range[1] else (range[0] - 0.5, range[0] + 0.5)
    if not (low < high and np.isfinite(high - low)):
        raise ValueError(f"a histogram cannot have the range {range}")
    dtype = np.promote_types(x.dtype, "f") if x.dtype.kind == "f" else None
    edges = linspace(low, high, bins + 1, dtype=dtype, device=x.device)
    return _native.histogram(x, edges), edges
