"""Parity in tests: one function on every device, and the verdict on two arrays.

The package also gives pytest the fixture `isogpu_device`, which runs a test on every device.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._conversion import asarray
from ._devices import Profile, Settings, leaves, on_device
from ._native import Array, Device

__all__ = ["Comparison", "Disagreement", "assert_agree", "assert_devices_agree", "compare"]


class _Tolerance(NamedTuple):
    exact: bool
    ulps: int | None
    absolute: float | None
    relative: float | None

    def checked(self) -> "_Tolerance":
        if any(it is not None and not 0 <= it < math.inf for it in self[1:]):
            raise ValueError("a tolerance is finite, and not negative")
        return self


class Comparison:
    """The verdict on two arrays. It is true if they agree."""

    def __init__(self, agrees: bool, explanation: str) -> None:
        self.agrees = agrees
        self.explanation = explanation
        """How far apart they are, and which elements are worst."""

    def __bool__(self) -> bool:
        return self.agrees

    def __repr__(self) -> str:
        return f"{'agree' if self.agrees else 'differ'}: {self.explanation}"


class Disagreement(AssertionError):
    """Results or errors differed, or too few devices could be compared."""

    def __init__(self, explanation: str, odd_one_out: str | None = None) -> None:
        super().__init__(explanation)
        self.odd_one_out = odd_one_out
        """The one device that differs, if at least two others agree."""


def _array(value: Any) -> Array:
    return value if isinstance(value, Array) else asarray(value, device="cpu")


def compare(
    got: Any,
    expected: Any,
    *,
    exact: bool = False,
    ulps: int | None = None,
    absolute: float | None = None,
    relative: float | None = None,
) -> Comparison:
    """Compares two arrays of any library, on any devices. Types and shapes must be equal.

    They agree if they meet any of the bounds that are given: for each element, units in the last
    place or an `absolute` distance; or for the whole, a `relative` L2 norm. With none, integers
    must be equal, and floats within 4 units.
    """
    tolerance = _Tolerance(exact, ulps, absolute, relative).checked()
    return Comparison(*_native.compare(_array(got), _array(expected), tolerance))


def assert_agree(got: Any, expected: Any, **tolerance: Any) -> None:
    """Raises `Disagreement` unless `compare` finds that they agree."""
    __tracebackhide__ = True
    verdict = compare(got, expected, **tolerance)
    if not verdict:
        raise Disagreement(verdict.explanation)


def assert_devices_agree(
    function: Callable[..., Any],
    *,
    devices: Sequence[str] | None = None,
    like: Profile = None,
    strict_float: bool = False,
    sanitize: bool = False,
    allow_single_device: bool = False,
    exact: bool = False,
    ulps: int | None = None,
    absolute: float | None = None,
    relative: float | None = None,
) -> Any:
    """Runs `function` on every device, and returns its result on the CPU if they all agree.

    The device is the default while it runs, and is passed to it if it requires an argument. It
    returns an array or a number, or tuples, lists and dicts of them, and runs again for each.

    The tolerance is that of `compare`. By default, floats may also be as far apart as rounding
    moves them, and to measure that the function runs up to 33 more times on the CPU.

    An error that every device raises alike is raised. A device that lacks a feature is left out.
    """
    __tracebackhide__ = True
    run = on_device(function)
    # The first result, and the path to each of its parts.
    results: list[tuple[Any, list[str]]] = []
    settings = Settings(like=like, sanitize=sanitize)
    tolerance = _Tolerance(exact, ulps, absolute, relative).checked()

    def check(at: int) -> None:
        __tracebackhide__ = True

        def part(device: Device) -> Array:
            value = run(device._with_strict_float(strict_float))
            parts = list(leaves(value))
            if not results:
                results.append((value, [path for path, _ in parts]))
            if not parts or any(leaf is None for _, leaf in parts):
                raise TypeError("the function must return the arrays that are to be compared")
            if [path for path, _ in parts] != results[0][1]:
                raise Disagreement(f"{device} gave {len(parts)} results, and another device others")
            leaf = parts[at][1]
            array = leaf if isinstance(leaf, Array) else _array(np.asarray(leaf))
            array.compute()
            array.device.synchronize()
            return array

        found = _native.check_agreement(part, devices, settings, tolerance, allow_single_device)
        if found is not None:
            path = results[0][1][at] if results else ""
            raise Disagreement(f"result{path}: {found[0]}" if path else found[0], found[1])

    check(0)
    for at in range(1, len(results[0][1])):
        check(at)
    return results[0][0]
