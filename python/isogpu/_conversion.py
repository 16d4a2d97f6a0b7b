"""Other objects as arrays, and arrays in other types and on other devices."""

from typing import Any

import numpy as np

from . import _native, _sharing
from ._devices import DeviceLike, resolve
from ._native import Array, Device
from ._typing import DTypeLike


def asarray(
    obj: Any,
    /,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike = None,
    copy: bool | None = None,
) -> Array:
    """`obj` as an array: a number, nested lists, a buffer, or any library's array.

    An array on a CUDA device is shared, and stays there unless `device` names another. One on the
    host is copied, so that a program means the same on every device; `copy=False` shares it with
    the CPU device. Python's floats take the device's default float.
    """
    if isinstance(obj, Array):
        x = obj
    elif _sharing.is_on_cuda(obj):
        x = _sharing.import_cuda(obj, device, copy)
    elif copy is False:
        x = _share_host(obj, resolve(device))
    else:
        return _upload(obj, dtype, resolve(device))
    if dtype is None and device is None and not copy:
        return x
    converted = astype(x, x.dtype if dtype is None else dtype, copy=bool(copy), device=device)
    if copy is False and converted is not x:
        raise ValueError("another type or device needs a copy, and `copy` is False")
    return converted


def _share_host(obj: Any, device: Device) -> Array:
    if device.backend != "cpu" or isinstance(obj, int | float | complex | list | tuple):
        raise ValueError(f"a {type(obj).__name__} needs a copy on {device}, and `copy` is False")
    try:
        host = obj if hasattr(obj, "__dlpack__") else np.asarray(obj)
        return _sharing.from_dlpack(host, device=device, copy=False)
    except BufferError as error:
        raise ValueError(f"the array needs a copy, and `copy` is False: {error}") from error


def _upload(obj: Any, dtype: DTypeLike | None, device: Device) -> Array:
    if isinstance(obj, np.ndarray) and hasattr(obj, "mask"):
        raise TypeError("a masked array would lose its mask; pass its `filled()`")
    host = np.asarray(obj, dtype=dtype, order="C")
    wanted = host.dtype.newbyteorder("=")
    is_untyped = dtype is None and isinstance(obj, float | complex | list | tuple)
    if is_untyped and wanted.kind in "fc" and device.default_float == np.float32:
        wanted = {"d": np.dtype("f"), "D": np.dtype("F")}.get(wanted.char, wanted)
    return _native.upload(device, host.astype(wanted, copy=False))


def operand(obj: object, device: Device) -> Array | None:
    """What an operator makes of its other operand. None leaves the operator to that."""
    if isinstance(obj, np.generic) and obj.dtype.kind not in "biufc":
        return None
    is_known = isinstance(obj, np.ndarray | np.generic | list | tuple | range | float | complex)
    return asarray(obj, device=device) if is_known else None


def beside(obj: Any, partner: Array) -> Array:
    """`obj` as an array. One of ours stays where it is, and others go to `partner`'s device."""
    return obj if isinstance(obj, Array) else asarray(obj, device=partner.device)


def astype(x: Array, dtype: DTypeLike, /, *, copy: bool = True, device: DeviceLike = None) -> Array:
    """`x` in another type, or on another device. Integers wrap, and floats are truncated."""
    x = asarray(x)
    if device is not None and (target := resolve(device)) != x.device:
        # Either device may lack the other's type.
        if np.dtype(dtype).itemsize <= x.dtype.itemsize and np.dtype(dtype).char not in "dD":
            x = astype(x, dtype, copy=False)
        x, copy = _native.to_device(x, target), False
    return _native.astype(x, dtype) if copy or x.dtype != dtype else x
