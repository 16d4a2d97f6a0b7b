"""Names for what functions take."""

import operator
from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np

from ._errors import InvalidIndexError
from ._native import Array

DType = np.dtype[Any]
DTypeLike = DType | type | str
Scalar = bool | int | float | complex
Operand = Array | Scalar
Axes = int | Sequence[int] | None
ShapeLike = SupportsIndex | Sequence[SupportsIndex]


def integers(value: Any) -> list[int]:
    """One integer, or a sequence of them."""
    try:
        return [operator.index(value)]
    except TypeError:
        return [operator.index(item) for item in value]


def lengths(shape: ShapeLike) -> list[int]:
    found = integers(shape)
    if any(not 0 <= length < 2**63 for length in found):
        raise ValueError(f"a length cannot be negative or need over 63 bits, as in {shape}")
    return found


def axis_of(axis: int, ndim: int) -> int:
    """`axis`, counted from the start."""
    if not -ndim <= operator.index(axis) < ndim:
        raise InvalidIndexError(
            f"axis {axis} is not in an array of {ndim} axes", axis=axis, ndim=ndim
        )
    return axis % ndim


def axes_of(axes: int | Sequence[int], ndim: int) -> list[int]:
    found = [axis_of(axis, ndim) for axis in integers(axes)]
    if len(set(found)) < len(found):
        raise ValueError(f"an axis is named twice in {axes}")
    return found
