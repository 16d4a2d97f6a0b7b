"""The element types, which are NumPy's `dtype`s, and what can be asked of them and of devices."""

from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._devices import DeviceLike, devices, resolve
from ._native import Array, Device
from ._typing import DType, DTypeLike, Scalar

_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}
# float16 is not among the standard's.
_STANDARD = [
    np.dtype(code)
    for code in ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8", "c8", "c16"]
]
Kind = DTypeLike | tuple[DTypeLike, ...]


class FloatInfo(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


class IntegerInfo(NamedTuple):
    bits: int
    max: int
    min: int
    dtype: DType


def _dtype(it: Array | DTypeLike) -> DType:
    return it.dtype if isinstance(it, Array) else np.dtype(it)


def default_dtype(value: Any, device: Device) -> DType:
    """The type of an array that holds only `value`."""
    if isinstance(value, Array | np.generic | np.ndarray) and not isinstance(
        value, float | complex
    ):
        return value.dtype
    if isinstance(value, int):
        return np.dtype(bool if isinstance(value, bool) else np.int64)
    return np.promote_types(device.default_float, "F" if isinstance(value, complex) else "f")


def finfo(type: Array | DTypeLike, /) -> FloatInfo:
    """The limits of a float type, or of the parts of a complex one."""
    it = np.finfo(_dtype(type))
    limits = float(it.eps), float(it.max), float(it.min), float(it.smallest_normal)
    return FloatInfo(it.bits, *limits, it.dtype)


def iinfo(type: Array | DTypeLike, /) -> IntegerInfo:
    """The limits of an integer type."""
    it = np.iinfo(_dtype(type))
    return IntegerInfo(it.bits, it.max, it.min, it.dtype)


def isdtype(dtype: DTypeLike, kind: Kind) -> bool:
    """Whether `dtype` is `kind`: a type, a name such as `"real floating"`, or a tuple of those."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, one) for one in kind)
    if not isinstance(kind, str):
        return bool(np.dtype(dtype) == kind)
    if kind not in _KINDS:
        raise ValueError(f"{kind!r} is not one of the kinds {list(_KINDS)}")
    return np.dtype(dtype).kind in _KINDS[kind]


def result_type(*arrays_and_dtypes: Array | DTypeLike | Scalar) -> DType:
    """The type in which these are combined, on the device of the first array or the default."""
    device = resolve(next((it.device for it in arrays_and_dtypes if isinstance(it, Array)), None))
    typed, numbers = [], []
    for it in arrays_and_dtypes:
        if isinstance(it, np.generic | np.ndarray):
            typed.append(it.dtype)
        elif isinstance(it, int | float | complex):
            numbers.append(default_dtype(it, device))
        else:
            typed.append(_dtype(it))
    if not typed:
        raise ValueError("`result_type` needs an array or a type")
    result = typed[0]
    for dtype in typed:
        result = _native.promote_types(device, result, dtype)
    for dtype in numbers:
        if "buifc".index(dtype.kind) > "buifc".index(result.kind.replace("u", "i")):
            result = np.promote_types(result, "F") if result.kind == "f" else dtype
    return result


def can_cast(from_: Array | DTypeLike, to: DTypeLike, /) -> bool:
    """Whether promotion can turn `from_` into `to`."""
    return np.can_cast(_dtype(from_), np.dtype(to))


class __array_namespace_info__:
    """What this namespace and its devices can do."""

    def capabilities(self) -> dict[str, bool | int]:
        """Which of the standard's optional features are there."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> Device:
        """Where arrays are made unless a call names a device."""
        return resolve(None)

    def devices(self) -> tuple[Device, ...]:
        """Every device, and the default one first if that has settings of its own."""
        found, default = devices(), resolve(None)
        return found if default in found else (default, *found)

    def default_dtypes(self, *, device: DeviceLike = None) -> dict[str, DType]:
        """The types that Python's numbers get."""
        examples = {"real floating": 0.0, "complex floating": 0j, "integral": 0, "indexing": 0}
        return {kind: default_dtype(it, resolve(device)) for kind, it in examples.items()}

    def dtypes(self, *, device: DeviceLike = None, kind: Kind | None = None) -> dict[str, DType]:
        """Those of the standard's types that the device has."""
        lacked = "" if resolve(device).default_float == np.float64 else "dD"
        had = (it for it in _STANDARD if it.char not in lacked)
        return {it.name: it for it in had if kind is None or isdtype(it, kind)}
