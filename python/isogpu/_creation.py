"""Arrays that are made from nothing. They take no memory until they are needed."""

from . import _native
from ._conversion import asarray
from ._devices import DeviceLike, resolve
from ._dtypes import default_dtype
from ._manipulation import together
from ._native import Array
from ._typing import DTypeLike, Scalar, ShapeLike, lengths


def full(
    shape: ShapeLike,
    fill_value: Scalar,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike = None,
) -> Array:
    """An array whose elements are all `fill_value`."""
    device = resolve(device)
    dtype = default_dtype(fill_value, device) if dtype is None else dtype
    return _native.full(device, lengths(shape), fill_value, dtype)


def zeros(shape: ShapeLike, *, dtype: DTypeLike | None = None, device: DeviceLike = None) -> Array:
    """An array of zeros."""
    return full(shape, 0.0, dtype=dtype, device=device)


def ones(shape: ShapeLike, *, dtype: DTypeLike | None = None, device: DeviceLike = None) -> Array:
    """An array of ones."""
    return full(shape, 1.0, dtype=dtype, device=device)


def empty(shape: ShapeLike, *, dtype: DTypeLike | None = None, device: DeviceLike = None) -> Array:
    """The same as `zeros`, so that no result depends on what memory held."""
    return zeros(shape, dtype=dtype, device=device)


def full_like(
    x: Array, /, fill_value: Scalar, *, dtype: DTypeLike | None = None, device: DeviceLike = None
) -> Array:
    """As `full`, with the shape of `x`, and by default its type and device."""
    x = asarray(x)
    dtype = x.dtype if dtype is None else dtype
    return full(x.shape, fill_value, dtype=dtype, device=device or x.device)


def zeros_like(x: Array, /, *, dtype: DTypeLike | None = None, device: DeviceLike = None) -> Array:
    """As `full_like`, of 0."""
    return full_like(x, 0, dtype=dtype, device=device)


def ones_like(x: Array, /, *, dtype: DTypeLike | None = None, device: DeviceLike = None) -> Array:
    """As `full_like`, of 1."""
    return full_like(x, 1, dtype=dtype, device=device)


def empty_like(x: Array, /, *, dtype: DTypeLike | None = None, device: DeviceLike = None) -> Array:
    """The same as `zeros_like`."""
    return zeros_like(x, dtype=dtype, device=device)


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike = None,
) -> Array:
    """`start`, `start + step` and so on, up to but without `stop`. One number alone is `stop`."""
    device, bounds = resolve(device), (0, start, step) if stop is None else (start, stop, step)
    if dtype is None:
        is_whole = all(default_dtype(bound, device).kind in "biu" for bound in bounds)
        dtype = "int64" if is_whole else device.default_float
    return _native.arange(device, bounds, dtype)


def linspace(
    start: complex,
    stop: complex,
    /,
    num: int,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike = None,
    endpoint: bool = True,
) -> Array:
    """`num` evenly spaced numbers from `start` to `stop`, or without `endpoint` to a step before."""
    device, [num] = resolve(device), lengths(num)
    if dtype is None:
        is_complex = any(default_dtype(end, device).kind == "c" for end in (start, stop))
        dtype = default_dtype(0j if is_complex else 0.0, device)
    return _native.linspace(device, (start, stop), num + (not endpoint), dtype)[:num]


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    *,
    k: int = 0,
    dtype: DTypeLike | None = None,
    device: DeviceLike = None,
) -> Array:
    """A matrix with ones on the diagonal that is `k` above the main one."""
    device, (rows, columns) = (
        resolve(device),
        lengths([n_rows, n_rows if n_cols is None else n_cols]),
    )
    return _native.eye(device, (rows, columns), k, device.default_float if dtype is None else dtype)


def tril(x: Array, /, *, k: int = 0) -> Array:
    """The matrices of the last two axes, with zeros above the diagonal `k`."""
    return _native.triangle("tril", x, k)


def triu(x: Array, /, *, k: int = 0) -> Array:
    """The matrices of the last two axes, with zeros below the diagonal `k`."""
    return _native.triangle("triu", x, k)


def meshgrid(*arrays: Array, indexing: str = "xy") -> tuple[Array, ...]:
    """Each vector along an axis of its own in one grid. `"xy"` swaps the first two axes."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f'indexing is "xy" or "ij", not {indexing!r}')
    return tuple(_native.meshgrid(together(arrays), indexing == "xy"))
