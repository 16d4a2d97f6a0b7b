"""DLPack and the CUDA array interface, both ways."""

from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._devices import DeviceLike, chosen, resolve
from ._errors import InvalidArgumentError, WrongDeviceError
from ._native import Array, Device
from ._typing import DType

# DLPack's numbers for devices, and for CUDA's streams.
HOST, CUDA, PINNED = 1, 2, 3
NO_STREAM, DEFAULT_STREAM = -1, 1


def is_on_cuda(obj: Any) -> bool:
    if hasattr(obj, "__dlpack_device__"):
        return bool(obj.__dlpack_device__()[0] == CUDA)
    return hasattr(obj, "__cuda_array_interface__")


def _holder(name: str, wanted: DeviceLike) -> Device:
    """The device called `name`, with the settings of the wanted or default one if that is it."""
    device = chosen.get() if wanted is None else resolve(wanted)
    return device if device is not None and device.id == name else Device(name)


def from_dlpack(x: Any, /, *, device: DeviceLike = None, copy: bool | None = None) -> Array:
    """Another library's array, with no copy if it is on CUDA or the host.

    It stays where it is unless `device` names another. Memory that does not start and end at a
    multiple of 4 bytes, or whose elements are not aligned, is copied.
    """
    if isinstance(x, Array):
        shared, is_copy = x[...], False
    else:
        shared, is_copy = _import_dlpack(x, device, copy)
    if device is not None and resolve(device) != shared.device:
        if copy is False:
            raise ValueError(f"the array needs a copy on {device}, and `copy` is False")
        return _native.to_device(shared, resolve(device))
    if is_copy and copy is False:
        raise BufferError("the memory is not in whole words, so it needs a copy")
    return shared.copy() if copy else shared


def _import_dlpack(x: Any, device: DeviceLike, copy: bool | None) -> tuple[Array, bool]:
    kind, index = x.__dlpack_device__()
    if kind not in (HOST, CUDA, PINNED):
        if copy is False:
            raise BufferError(f"memory of DLPack's device type {int(kind)} needs a copy")
        capsule = x.__dlpack__(max_version=(1, 0), dl_device=(HOST, 0), copy=True)
        return _native.import_dlpack(_holder("cpu", device), capsule)[0], True
    holder = _holder(f"cuda:{index}" if kind == CUDA else "cpu", device)
    stream = {"stream": DEFAULT_STREAM} if kind == CUDA else {}
    try:
        try:
            capsule = x.__dlpack__(max_version=(1, 0), **stream)
        except TypeError:
            capsule = x.__dlpack__(**stream)
        return _native.import_dlpack(holder, capsule)
    except (BufferError, InvalidArgumentError) as refusal:
        if kind == CUDA or copy is False or not hasattr(x, "__array__"):
            raise BufferError(str(refusal)) from refusal
    host = np.asarray(x, order="C")
    return _native.upload(holder, host.astype(host.dtype.newbyteorder("="), copy=False)), True


class Described(NamedTuple):
    address: int
    shape: tuple[int, ...]
    strides: list[int]
    dtype: DType
    is_read_only: bool
    stream: int


def _describe(interface: dict[str, Any]) -> Described:
    shape, dtype = tuple(interface["shape"]), np.dtype(interface["typestr"])
    if interface.get("mask") is not None or not dtype.isnative:
        raise TypeError("a CUDA array with a mask, or with swapped bytes, cannot be taken")
    packed = [dtype.itemsize * int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]
    strides = interface.get("strides") or packed
    if len(strides) != len(shape) or any(stride % dtype.itemsize for stride in strides):
        raise BufferError(f"the strides {strides} are not whole elements of {dtype}, one per axis")
    address, is_read_only = interface["data"]
    stream = interface.get("stream") or DEFAULT_STREAM
    strides = [stride // dtype.itemsize for stride in strides]
    return Described(address or 0, shape, strides, dtype, bool(is_read_only), stream)


def import_cuda(obj: Any, device: DeviceLike, copy: bool | None) -> Array:
    """Shares a CUDA array on its own device."""
    if hasattr(obj, "__dlpack__"):
        shared, is_copy = _import_dlpack(obj, device, copy)
    else:
        shared, is_copy = _import_pointer(obj, device)
    if is_copy and copy is False:
        raise ValueError("the memory is not in whole words, so it needs a copy")
    return shared


def _import_pointer(obj: Any, device: DeviceLike) -> tuple[Array, bool]:
    described = _describe(obj.__cuda_array_interface__)
    # The interface does not say which GPU it is on.
    index = 0
    while True:
        try:
            return _native.import_pointer(_holder(f"cuda:{index}", device), obj, described)
        except WrongDeviceError:
            index += 1


def dlpack_device(self: Array, /) -> tuple[int, int]:
    """Where a DLPack capsule has its elements: on a CUDA device, or else on the host."""
    backend, _, index = self.device.id.partition(":")
    return (CUDA, int(index)) if backend == "cuda" else (HOST, 0)


def dlpack(
    self: Array,
    /,
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """A DLPack capsule. It shares memory on CUDA and the CPU, and elsewhere holds a host copy."""
    own = dlpack_device(self)
    wanted = own if dl_device is None else (int(dl_device[0]), dl_device[1])
    if wanted not in (own, (HOST, 0)):
        raise BufferError(f"an array on {self.device} cannot go to DLPack's device {wanted}")
    is_copy = bool(copy)
    if wanted[0] == HOST and self.device.backend != "cpu":
        if copy is False:
            raise BufferError(f"an array on {self.device} needs a copy to reach the host")
        self, is_copy = _native.to_device(self, Device("cpu")), True
    elif copy:
        self = self.copy()
    if wanted[0] == HOST or stream == NO_STREAM:
        stream = None
    elif stream is not None and stream <= 0:
        raise ValueError(f"{stream} is not a stream of DLPack's; CUDA's default one is 1")
    is_versioned = max_version is not None and max_version[0] >= 1
    return _native.export_dlpack(self, stream, is_versioned, is_copy)


def cuda_array_interface(self: Array) -> dict[str, Any]:
    """Version 3 of the CUDA array interface. Only an array on CUDA has it."""
    if self.device.backend != "cuda":
        raise AttributeError(f"an array on {self.device} has no `__cuda_array_interface__`")
    address, is_read_only, strides = _native.export_pointer(self)
    return {
        "version": 3,
        "shape": self.shape,
        "typestr": self.dtype.str,
        "data": (address if self.size else 0, is_read_only),
        "strides": tuple(stride * self.dtype.itemsize for stride in strides),
        "stream": DEFAULT_STREAM,
    }
