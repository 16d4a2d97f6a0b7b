"""The exceptions: one class for each kind of error that the library has."""

import json
from typing import Any, ClassVar

_BY_KIND: dict[str, type["Error"]] = {}


class Error(Exception):
    """A failure, with the same `kind` and `fields` on every backend.

    Each field, such as `index`, `limit` or `caller`, is an attribute too. `detail` has the driver's
    own words, if it gave any.
    """

    kind: ClassVar[str] = "internal"

    def __init__(self, message: str, detail: str | None = None, **fields: Any) -> None:
        super().__init__(f"{message} ({detail})" if detail else message)
        self.message, self.detail, self.fields = message, detail, fields

    def __init_subclass__(cls, kind: str | None = None) -> None:
        cls.__module__ = "isogpu" if kind else cls.__module__
        if kind:
            cls.kind, _BY_KIND[kind] = kind, cls

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["fields"][name]
        except KeyError:
            raise AttributeError(f"the error has no field `{name}`") from None


Error.__module__ = "isogpu"


class DeviceError(Error, RuntimeError):
    """The device is at fault, so the same work may succeed on another."""


class NoDeviceError(Error, RuntimeError, kind="no-device"):
    """The device that was asked for does not exist here."""


class InvalidArgumentError(Error, ValueError, kind="invalid-argument"):
    """An argument makes no sense on any device.

    Where NumPy raises `TypeError`, `IndexError` or `OverflowError`, this is one of those too.
    """


class WrongDeviceError(Error, ValueError, kind="wrong-device"):
    """The arrays of one call are on different devices."""


class LimitExceededError(DeviceError, MemoryError, kind="limit-exceeded"):
    """A size is over a limit of this device."""


class OutOfMemoryError(DeviceError, MemoryError, kind="out-of-memory"):
    """The device has too little free memory."""


class MissingFeatureError(DeviceError, TypeError, kind="missing-feature"):
    """The work needs a feature, such as `f64`, that this device lacks."""


class KernelRejectedError(DeviceError, kind="kernel-rejected"):
    """The driver refused a valid kernel."""


class DeviceLostError(DeviceError, kind="device-lost"):
    """The device stopped working, and stays so."""


class InvalidKernelError(Error, ValueError, kind="invalid-kernel"):
    """The kernel's source is wrong."""


class UnsupportedError(Error, NotImplementedError, kind="unsupported"):
    """The kernel, file or size is valid, but isogpu does not handle it."""


class InvalidBindingError(Error, TypeError, kind="invalid-binding"):
    """A kernel's argument is missing, unknown, aliased, too short or of the wrong type."""


class OutOfBoundsError(Error, IndexError, kind="out-of-bounds"):
    """An index was outside its array."""


class MisalignedAccessError(Error, RuntimeError, kind="misaligned-access"):
    """A CUDA kernel made an access that is not aligned to its size."""


class DataRaceError(Error, RuntimeError, kind="data-race"):
    """The sanitiser saw two threads touch the same memory with nothing to order them."""


class UninitializedReadError(Error, RuntimeError, kind="uninitialized-read"):
    """The sanitiser saw a read of shared memory that nothing had written."""


class DivergentBarrierError(Error, RuntimeError, kind="divergent-barrier"):
    """Some threads of a workgroup missed a barrier that others reached."""


class AssertionFailedError(Error, AssertionError, kind="assertion-failed"):
    """The condition of an `assert` in a kernel was false."""


class FileError(Error, OSError, kind="io"):
    """A file could not be opened, read or written."""


class InvalidFileError(Error, ValueError, kind="invalid-file"):
    """A file's contents are wrong."""


class DivergedError(Error, ArithmeticError, kind="diverged"):
    """A numerical method blew up or did not converge."""


class InternalError(Error, RuntimeError, kind="internal"):
    """A fault in isogpu itself."""


class InvalidTypeError(InvalidArgumentError, TypeError):
    """An operation does not take this element type."""


class InvalidIndexError(InvalidArgumentError, IndexError):
    """An axis or an index does not fit the array."""


class InvalidNumberError(InvalidArgumentError, OverflowError):
    """An element type cannot hold this number."""


def from_json(text: str, is_indexing: bool) -> Error:
    fields = json.loads(text)
    made = _BY_KIND.get(fields.pop("kind"), Error)
    if made is InvalidArgumentError:
        if {"value", "dtype"} <= fields.keys():
            made = InvalidNumberError
        elif is_indexing or {"axis", "ndim"} <= fields.keys():
            made = InvalidIndexError
        elif "dtype" in fields:
            made = InvalidTypeError
    return made(**fields)


def to_json(error: BaseException) -> str | None:
    if not isinstance(error, Error):
        return None
    parts = {"kind": error.kind, "message": error.message, "detail": error.detail}
    return json.dumps(parts | error.fields)
