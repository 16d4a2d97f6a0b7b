"""Choosing a device, waiting for it, and falling back from it."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Generic, NamedTuple, TypeVar

from . import _native
from ._errors import Error
from ._native import Array, Device

DeviceLike = Device | str | None
Profile = str | os.PathLike[str] | None
T = TypeVar("T")

chosen: ContextVar[Device | None] = ContextVar("isogpu.device", default=None)


class Faults(NamedTuple):
    """Failures to inject into a device, to test recovery. Each count starts at 1."""

    fail_allocation: int | None = None
    """That buffer fails with `OutOfMemoryError`."""
    limit_memory: int | None = None
    """The driver runs out of memory once it has handed out so many bytes."""
    lose_device_at: int | None = None
    """The device is lost at that call to its driver."""
    lose_device_at_launch: int | None = None
    """The device is lost in that launch, and a later call fails."""


class Settings(NamedTuple):
    like: Profile = None
    sanitize: bool = False
    blocking: bool | None = None
    faults: Faults | None = None


def resolve(device: DeviceLike) -> Device:
    if device is None:
        return chosen.get() or _native.best_device()
    return device if isinstance(device, Device) else Device(device)


def devices() -> tuple[Device, ...]:
    """Opens every device of this machine. The best comes first, and software adapters last."""
    return tuple(map(Device, _native.survey()))


@contextmanager
def default_device(device: Device | str) -> Iterator[Device]:
    """Inside the `with`, this thread makes arrays on `device` unless a call names another."""
    token = chosen.set(resolve(device))
    try:
        yield resolve(None)
    finally:
        chosen.reset(token)


def synchronize(*arrays: Array) -> None:
    """Computes the arrays, waits for their devices, and raises any fault in the work.

    With no arrays, it waits for the default device.
    """
    for device in {Array.compute(array).device for array in arrays} or {resolve(None)}:
        device.synchronize()


def leaves(value: object, path: str = "") -> Iterator[tuple[str, object]]:
    """What is in nested tuples, lists and dicts, with the brackets that lead to each."""
    if isinstance(value, dict | tuple | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, f"{path}[{key!r}]")
    else:
        yield path, value


def on_device(function: Callable[..., T]) -> Callable[[Device], T]:
    """Runs `function` with a default device, which it is also given if it requires an argument."""
    import inspect

    parameters = inspect.signature(function).parameters.values()
    takes_device = any(
        it.default is it.empty and it.kind in (it.POSITIONAL_ONLY, it.POSITIONAL_OR_KEYWORD)
        for it in parameters
    )

    def run(device: Device) -> T:
        with default_device(device):
            return function(device) if takes_device else function()

    return run


class Recovered(Generic[T]):
    """What `run_with_fallback` gives."""

    def __init__(self, value: T, device: Device, given_up: list[tuple[str, Error]]) -> None:
        self.value = value
        """What the function returned."""
        self.device = device
        """The device that it succeeded on."""
        self.given_up = given_up
        """The devices that it failed on first, and how."""

    def __repr__(self) -> str:
        return f"Recovered({self.value!r}, device={self.device!r}, given_up={self.given_up!r})"


def run_with_fallback(
    function: Callable[..., T],
    *,
    devices: Sequence[str] | None = None,
    like: Profile = None,
    faults: Faults | None = None,
) -> Recovered[T]:
    """Runs `function` on the best device, and after a `DeviceError` again on the next.

    The device is the default while it runs, and is passed to it if it requires an argument.
    Arrays that it returns are computed. Only the first device has the `faults`.
    """
    run = on_device(function)

    def computed(device: Device) -> Any:
        value = run(device)
        arrays = [leaf for _, leaf in leaves(value) if isinstance(leaf, Array)]
        for array in arrays:
            array.compute()
        device.synchronize()
        return value

    settings = Settings(like=like, faults=faults)
    return Recovered(*_native.run_with_fallback(computed, devices, settings))
