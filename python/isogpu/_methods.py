"""The methods of `Array` that need not be quick. Importing this gives them to the class."""

import math
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import numpy as np

from . import _conversion, _elementwise, _manipulation, _native, _reductions, _sharing
from ._devices import DeviceLike
from ._native import Array
from ._typing import Axes, DTypeLike

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


def __array_namespace__(self: Array, /, *, api_version: str | None = None) -> ModuleType:
    """The module `isogpu`."""
    if api_version is not None and api_version not in API_VERSIONS:
        raise ValueError(f"the standard's versions are {API_VERSIONS}, not {api_version!r}")
    return sys.modules["isogpu"]


def __array__(self: Array, dtype: DTypeLike | None = None, copy: bool | None = None) -> Any:
    """Waits for its elements, as a new NumPy array."""
    if copy is not False:
        return np.asarray(_native.download(self), dtype=dtype)
    if self.device.backend != "cpu" or dtype is not None and self.dtype != dtype:
        raise ValueError(f"{self.dtype} on {self.device} needs a copy, and `copy` is False")
    return np.from_dlpack(self)


def _number(self: Array) -> Any:
    if self.ndim:
        raise TypeError(f"only an array with no axes is a number, and this has shape {self.shape}")
    return self.item()


def __bool__(self: Array) -> bool:
    if self.size != 1:
        raise ValueError(f"{self.size} elements have no one truth value; use `any` or `all`")
    return bool(self.item())


def __int__(self: Array) -> int:
    return int(_number(self))


def __float__(self: Array) -> float:
    return float(_number(self))


def __complex__(self: Array) -> complex:
    return complex(_number(self))


def __index__(self: Array) -> int:
    if self.dtype.kind not in "iu":
        raise TypeError(f"an array of {self.dtype} is no index")
    return int(self)


def __iter__(self: Array) -> Iterator[Array]:
    return (self[at] for at in range(len(self)))


def __contains__(self: Array, value: Any) -> bool:
    return bool(_reductions.any(self == value))


def __reduce__(self: Array) -> tuple[Any, ...]:
    """It is unpickled on the default device."""
    return _conversion.asarray, (_native.download(self),)


def __copy__(self: Array, memo: object = None) -> Array:
    return self.copy()


def _text(self: Array, prefix: str, separator: str) -> str:
    """As NumPy shows it. Of a long array only the edges are fetched."""
    options = np.get_printoptions()
    edge, is_long = options["edgeitems"], self.size > options["threshold"]
    for axis, length in enumerate(self.shape if is_long else ()):
        if length > 2 * edge:
            # The one in the middle is shown as "...".
            self = _manipulation.take(self, [*range(edge), 0, *range(-edge, 0)], axis=axis)  # type: ignore[arg-type]
    threshold = 0 if is_long else math.inf
    return np.array2string(
        _native.download(self),
        prefix=prefix,
        separator=separator,
        threshold=threshold,  # type: ignore[arg-type]
    )


def __str__(self: Array) -> str:
    return _text(self, "", " ")


def __repr__(self: Array) -> str:
    text = _text(self, "Array(", ", ")
    shape = f", shape={self.shape}" if "..." in text or self.size == 0 else ""
    return f"Array({text}{shape}, dtype={self.dtype}, device={self.device.id!r})"


def __format__(self: Array, spec: str) -> str:
    return format(self.item() if self.ndim == 0 and spec else str(self), spec)


def to_device(self: Array, device: DeviceLike, /, *, stream: None = None) -> Array:
    """The array on `device`: itself if it is there, and else a copy."""
    if stream is not None:
        raise ValueError("a device has one queue, so `stream` must be None")
    return _conversion.astype(self, self.dtype, copy=False, device=device)


def tolist(self: Array) -> Any:
    """Waits for its elements, as nested lists."""
    return _native.download(self).tolist()


def reshape(self: Array, *shape: Any, order: str = "C") -> Array:
    """As `isogpu.reshape`. The lengths may be separate arguments."""
    if order != "C":
        raise ValueError(f'order must be "C", not {order!r}')
    return _manipulation.reshape(self, shape[0] if len(shape) == 1 else shape)


def transpose(self: Array, *axes: Any) -> Array:
    """A view with the axes in this order, or reversed."""
    order = axes[0] if len(axes) == 1 else axes or None
    return _manipulation.permute_dims(self, range(self.ndim)[::-1] if order is None else order)


def ravel(self: Array) -> Array:
    """The elements along one axis. It is a view where strides allow."""
    return _manipulation.flat(self)


def flatten(self: Array) -> Array:
    """A copy with one axis."""
    return _manipulation.flat(self.copy())


def cumsum(self: Array, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """The running sums along `axis`, or of the flattened array."""
    return _reductions.cumulative_sum(ravel(self) if axis is None else self, axis=axis, dtype=dtype)


def __round__(self: Array, ndigits: int | None = None) -> Any:
    return round(_number(self), ndigits)


def _reduction(function: Callable[..., Array]) -> Callable[..., Array]:
    """With the arguments that NumPy's methods have, since `np.sum(x)` calls `x.sum`."""

    def method(
        self: Array,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: None = None,
        **more: Any,
    ) -> Array:
        if out is not None:
            raise TypeError("`out` is not supported; assign the result")
        if "ddof" in more:
            more["correction"] = more.pop("ddof")
        if dtype is not None and function in (_reductions.var, _reductions.std):
            self = _conversion.astype(self, dtype)
        elif dtype is not None:
            more["dtype"] = dtype
        return function(self, axis=axis, **more)

    method.__name__, method.__doc__ = function.__name__, function.__doc__
    return method


_METHODS = [
    *(__array_namespace__, __array__, __iter__, __contains__, __reduce__, __copy__),
    *(__bool__, __int__, __float__, __complex__, __index__, __str__, __repr__, __format__),
    *(to_device, tolist, reshape, transpose, ravel, flatten, cumsum, __round__),
    *(_conversion.astype, _elementwise.conj, _manipulation.squeeze),
    *(
        _reduction(getattr(_reductions, name))
        for name in [
            "sum",
            "prod",
            "mean",
            "var",
            "std",
            "min",
            "max",
            "argmin",
            "argmax",
            "all",
            "any",
        ]
    ),
]
_ATTRIBUTES = {getattr(method, "__name__"): method for method in _METHODS} | {  # noqa: B009
    "__deepcopy__": __copy__,
    "__dlpack__": _sharing.dlpack,
    "__dlpack_device__": _sharing.dlpack_device,
    "__cuda_array_interface__": property(_sharing.cuda_array_interface),
    # NumPy's operators then leave the work to ours.
    "__array_priority__": 100,
    "__hash__": None,
    "T": property(transpose, doc="A view with the axes reversed."),
    "nbytes": property(lambda self: self.size * self.dtype.itemsize),
    "mT": property(_manipulation.matrix_transpose),
    "real": property(_elementwise.real),
    "imag": property(_elementwise.imag),
}
for _name, _attribute in _ATTRIBUTES.items():
    setattr(Array, _name, _attribute)
