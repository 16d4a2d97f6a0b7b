"""Reductions, scans and products. Each is one kernel with the expression that it reads."""

from collections.abc import Sequence

from . import _native
from ._conversion import asarray, astype
from ._creation import full
from ._manipulation import concat, flat, together
from ._native import Array, reduce
from ._typing import Axes, DTypeLike, axis_of, integers


def _total(name: str, x: Array, axis: Axes, dtype: DTypeLike | None, keepdims: bool) -> Array:
    if dtype is None:
        return reduce(name, x, axis, keepdims, 0)
    return astype(reduce(name, astype(x, dtype, copy=False), axis, keepdims, 0), dtype, copy=False)


def sum(
    x: Array, /, *, axis: Axes = None, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Array:
    """The sum along the axes. By default integers are added in 64 bits."""
    return _total("sum", x, axis, dtype, keepdims)


def prod(
    x: Array, /, *, axis: Axes = None, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Array:
    """The product along the axes. By default integers are multiplied in 64 bits."""
    return _total("prod", x, axis, dtype, keepdims)


def mean(
    x: Array, /, *, axis: Axes = None, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Array:
    """The mean along the axes. That of nothing is NaN."""
    return _total("mean", x, axis, dtype, keepdims)


def var(
    x: Array, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False
) -> Array:
    """The squared distances from the mean, over their number less `correction`."""
    return reduce("var", x, axis, keepdims, correction)


def std(
    x: Array, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False
) -> Array:
    """The square root of `var`."""
    return reduce("std", x, axis, keepdims, correction)


def min(x: Array, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    """The least along the axes, or a NaN if there is one."""
    return reduce("min", x, axis, keepdims, 0)


def max(x: Array, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    """The greatest along the axes, or a NaN if there is one."""
    return reduce("max", x, axis, keepdims, 0)


def argmin(x: Array, /, *, axis: int | None = None, keepdims: bool = False) -> Array:
    """The place of the first NaN, or else of the first least element."""
    return reduce("argmin", x, axis, keepdims, 0)


def argmax(x: Array, /, *, axis: int | None = None, keepdims: bool = False) -> Array:
    """The place of the first NaN, or else of the first greatest element."""
    return reduce("argmax", x, axis, keepdims, 0)


def all(x: Array, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    """Whether all along the axes are not zero."""
    return reduce("all", x, axis, keepdims, 0)


def any(x: Array, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    """Whether any along the axes is not zero."""
    return reduce("any", x, axis, keepdims, 0)


def count_nonzero(x: Array, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    """How many along the axes are not zero."""
    return reduce("count_nonzero", x, axis, keepdims, 0)


def _running(
    name: str, x: Array, axis: int | None, dtype: DTypeLike | None, initial: int | None
) -> Array:
    x = asarray(x, dtype=dtype)
    if axis is None and x.ndim > 1:
        raise ValueError(f"`{name}` of an array of {x.ndim} axes needs an `axis`")
    x = x if x.ndim else flat(x)
    axis = axis_of(axis or 0, x.ndim)
    totals = asarray(_native.scan(name, x, axis), dtype=dtype)
    if initial is None:
        return totals
    shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    return concat([full(shape, initial, dtype=totals.dtype, device=x.device), totals], axis=axis)


def cumulative_sum(
    x: Array,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Array:
    """The running sums along `axis`. With `include_initial`, a 0 comes first."""
    return _running("cumulative_sum", x, axis, dtype, 0 if include_initial else None)


def cumulative_prod(
    x: Array,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Array:
    """The running products along `axis`. With `include_initial`, a 1 comes first."""
    return _running("cumulative_prod", x, axis, dtype, 1 if include_initial else None)


def diff(
    x: Array,
    /,
    *,
    axis: int = -1,
    n: int = 1,
    prepend: Array | None = None,
    append: Array | None = None,
) -> Array:
    """The differences between neighbours along `axis`, taken `n` times."""
    x = asarray(x)
    if n < 0:
        raise ValueError(f"the order of a difference cannot be {n}")
    if prepend is not None or append is not None:
        x = concat([it for it in (prepend, x, append) if it is not None], axis=axis)
    for _ in range(n):
        x = _native.scan("diff", x, axis)
    return x


def matmul(x1: Array, x2: Array, /) -> Array:
    """`x1 @ x2`, with floats multiplied and added in their full precision."""
    return _native.binary("matmul", x1, x2)


def vecdot(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    """The sum along `axis` of `conj(x1) * x2`."""
    x1, x2 = together([x1, x2])
    return _native.vecdot(x1, x2, axis)


def tensordot(
    x1: Array, x2: Array, /, *, axes: int | tuple[Sequence[int], Sequence[int]] = 2
) -> Array:
    """The products of `x1` and `x2`, summed over pairs of axes, or its last and their first."""
    x1, x2 = together([x1, x2])
    if isinstance(axes, int):
        if axes < 0:
            raise ValueError(f"a product cannot sum over {axes} axes")
        axes = range(-axes, 0), range(axes)
    return _native.tensordot(x1, x2, integers(axes[0]), integers(axes[1]))
