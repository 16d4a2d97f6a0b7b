"""Fourier transforms of any length: the array API standard's `fft` extension."""

from collections.abc import Sequence

from . import _native
from ._conversion import asarray
from ._devices import DeviceLike, resolve
from ._native import Array, Device
from ._typing import Axes, DTypeLike, axes_of, integers, lengths

__all__ = [
    "fft",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfftn",
    "rfft",
    "rfftfreq",
    "rfftn",
]

Lengths = Sequence[int] | None


def _one(name: str, x: Array, n: int | None, axis: int, norm: str) -> Array:
    return _native.transform(name, asarray(x), [axis], None if n is None else lengths(n), norm)


def _many(name: str, x: Array, s: Lengths, axes: Lengths, norm: str) -> Array:
    x, sizes = asarray(x), None if s is None else integers(s)
    along = axes_of(
        range(-(x.ndim if sizes is None else len(sizes)), 0) if axes is None else axes, x.ndim
    )
    if sizes is not None:
        if len(sizes) != len(along):
            raise ValueError(f"the lengths {s} do not go with the axes {axes}")
        pairs = zip(sizes, along, strict=True)
        sizes = lengths([x.shape[axis] if size == -1 else size for size, axis in pairs])
    return _native.transform(name, x, along, sizes, norm)


def fft(x: Array, /, *, n: int | None = None, axis: int = -1, norm: str = "backward") -> Array:
    """The transform along `axis`, which is first cut or padded to `n` points."""
    return _one("fft", x, n, axis, norm)


def fftn(x: Array, /, *, s: Lengths = None, axes: Lengths = None, norm: str = "backward") -> Array:
    """As `fft`, along `axes`, or along all."""
    return _many("fft", x, s, axes, norm)


def ifft(x: Array, /, *, n: int | None = None, axis: int = -1, norm: str = "backward") -> Array:
    """The inverse of `fft`."""
    return _one("ifft", x, n, axis, norm)


def ifftn(x: Array, /, *, s: Lengths = None, axes: Lengths = None, norm: str = "backward") -> Array:
    """As `ifft`, along `axes`, or along all."""
    return _many("ifft", x, s, axes, norm)


def rfft(x: Array, /, *, n: int | None = None, axis: int = -1, norm: str = "backward") -> Array:
    """The transform of real numbers, with `n // 2 + 1` points."""
    return _one("rfft", x, n, axis, norm)


def rfftn(x: Array, /, *, s: Lengths = None, axes: Lengths = None, norm: str = "backward") -> Array:
    """As `rfft`, along `axes`, or along all."""
    return _many("rfft", x, s, axes, norm)


def irfft(x: Array, /, *, n: int | None = None, axis: int = -1, norm: str = "backward") -> Array:
    """The inverse of `rfft`, with `n` points. By default that is even."""
    return _one("irfft", x, n, axis, norm)


def irfftn(
    x: Array, /, *, s: Lengths = None, axes: Lengths = None, norm: str = "backward"
) -> Array:
    """As `irfft`, along `axes`, or along all."""
    return _many("irfft", x, s, axes, norm)


def hfft(x: Array, /, *, n: int | None = None, axis: int = -1, norm: str = "backward") -> Array:
    """The real transform of a Hermitian signal, of which `x` is the first half."""
    return _one("hfft", x, n, axis, norm)


def ihfft(x: Array, /, *, n: int | None = None, axis: int = -1, norm: str = "backward") -> Array:
    """The inverse of `hfft`."""
    return _one("ihfft", x, n, axis, norm)


def _frequencies(is_real: bool, n: int, d: float, dtype: DTypeLike | None, device: Device) -> Array:
    dtype = device.default_float if dtype is None else dtype
    return _native.frequencies(device, is_real, lengths(n)[0], d, dtype)


def fftfreq(
    n: int, /, *, d: float = 1.0, dtype: DTypeLike | None = None, device: DeviceLike = None
) -> Array:
    """The frequency of each point of an `fft` of `n` samples that are `d` apart."""
    return _frequencies(False, n, d, dtype, resolve(device))


def rfftfreq(
    n: int, /, *, d: float = 1.0, dtype: DTypeLike | None = None, device: DeviceLike = None
) -> Array:
    """As `fftfreq`, for `rfft`."""
    return _frequencies(True, n, d, dtype, resolve(device))


def fftshift(x: Array, /, *, axes: Axes = None) -> Array:
    """Moves the frequency 0 to the middle."""
    return _native.shift("fftshift", x, axes)


def ifftshift(x: Array, /, *, axes: Axes = None) -> Array:
    """The inverse of `fftshift`."""
    return _native.shift("ifftshift", x, axes)
