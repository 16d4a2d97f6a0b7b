"""A backend for `scipy.fft`, which takes and returns NumPy arrays.

    import scipy.fft, isogpu.scipy_fft
    with scipy.fft.set_backend(isogpu.scipy_fft):
        spectrum = scipy.fft.rfft(signal)

It works on the default device. What it cannot do it leaves to SciPy: cosine, sine and Hankel
transforms, `hfftn`, long doubles, doubles on a device without them, and any call that is wrong.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from . import fft
from ._conversion import asarray
from ._errors import DeviceError, UnsupportedError
from ._native import Array

__ua_domain__ = "numpy.scipy.fft"

_ONE_AXIS = ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
_MANY_AXES = ("fft", "ifft", "rfft", "irfft")


def __ua_function__(method: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    name = method.__name__
    if name in _ONE_AXIS:
        size, along = "n", "axis"
    elif name[:-1] in _MANY_AXES and name[-1] in "2n":
        size, along = "s", "axes"
    else:
        return NotImplemented
    given = dict(zip(["x", size, along, "norm"], args, strict=False)) | kwargs
    x, options = given["x"], {key: given[key] for key in (size, along, "norm") if key in given}
    if name[-1] == "2":
        name, options = name[:-1] + "n", {"axes": (-2, -1)} | options
    # Another library's array is SciPy's to convert, and to give back in kind.
    is_ours = isinstance(x, Array)
    if given.get("plan") is not None or not isinstance(x, Array | np.ndarray | list | tuple):
        return NotImplemented
    try:
        result = getattr(fft, name)(x if is_ours else _floats(np.asarray(x)), **options)
        return result if is_ours else np.asarray(result)
    except (DeviceError, UnsupportedError, TypeError, ValueError):
        return NotImplemented


def _floats(x: Any) -> Array:
    """SciPy transforms integers in double precision, whatever the device's default."""
    return asarray(x, dtype="float64" if x.dtype.kind in "biu" else None)
