"""Arrays with their elements rearranged. Most results are views."""

import math
from collections.abc import Sequence

from . import _native
from ._conversion import asarray, beside
from ._native import Array
from ._typing import Axes, ShapeLike, axes_of, axis_of, integers, lengths


def reshape(x: Array, /, shape: ShapeLike, *, copy: bool | None = None) -> Array:
    """The same elements, in row-major order, with another shape. One length may be -1."""
    x, wanted = asarray(x), integers(shape)
    if wanted.count(-1) == 1:
        known = -math.prod(wanted)
        if known <= 0 or x.size % known:
            raise ValueError(f"an array of shape {x.shape} cannot take the shape {shape}")
        wanted[wanted.index(-1)] = x.size // known
    result = _native.reshape(x.copy() if copy else x, lengths(wanted))
    if copy is False and not result._shares_memory(x):
        raise ValueError(f"the view needs a copy to take the shape {shape}, and `copy` is False")
    return result


def flat(x: Array) -> Array:
    return _native.reshape(x, [x.size])


def permute_dims(x: Array, /, axes: Sequence[int]) -> Array:
    """A view whose axis `i` is the axis `axes[i]` of `x`."""
    return _native.permute_dims(x, integers(axes))


def moveaxis(x: Array, source: int | Sequence[int], destination: int | Sequence[int], /) -> Array:
    """A view with some axes moved. The others keep their order."""
    x = asarray(x)
    moved, places = axes_of(source, x.ndim), axes_of(destination, x.ndim)
    if len(moved) != len(places):
        raise ValueError(f"the axes {source} cannot move to the places {destination}")
    order = [axis for axis in range(x.ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return permute_dims(x, order)


def matrix_transpose(x: Array, /) -> Array:
    """A view with the last two axes swapped."""
    return moveaxis(x, -2, -1)


def expand_dims(x: Array, /, axis: int | Sequence[int] = 0) -> Array:
    """A view with new axes of length 1, at these places in the result."""
    x = asarray(x)
    ndim = x.ndim + len(integers(axis))
    new = axes_of(axis, ndim)
    return x[tuple(None if at in new else slice(None) for at in range(ndim))]


def squeeze(x: Array, /, axis: Axes = None) -> Array:
    """A view without these axes, which must have length 1, or else without all such axes."""
    return _native.squeeze(x, axis)


def flip(x: Array, /, *, axis: Axes = None) -> Array:
    """A view that runs backwards along these axes, or along all."""
    return _native.flip(x, axis)


def broadcast_shapes(*shapes: ShapeLike) -> tuple[int, ...]:
    """The shape to which arrays of all these shapes broadcast."""
    return tuple(_native.broadcast_shapes([lengths(shape) for shape in shapes]))


def broadcast_to(x: Array, /, shape: ShapeLike) -> Array:
    """A view that repeats elements to fill `shape`. If it repeats any, it cannot be written."""
    return _native.broadcast_to(x, lengths(shape))


def together(arrays: Sequence[Array]) -> list[Array]:
    """All as arrays. Those that are not ours go to the device of the first that is."""
    partner = next((it for it in arrays if isinstance(it, Array)), None)
    return [asarray(it) if partner is None else beside(it, partner) for it in arrays]


def broadcast_arrays(*arrays: Array) -> tuple[Array, ...]:
    """Views of the arrays, all with one shape."""
    parts = together(arrays)
    shape = broadcast_shapes(*(it.shape for it in parts))
    return tuple(broadcast_to(it, shape) for it in parts)


def concat(arrays: Sequence[Array], /, *, axis: int | None = 0) -> Array:
    """The arrays one after another along `axis`, or with None, flattened."""
    parts = together(arrays)
    return _native.concat([flat(it) for it in parts] if axis is None else parts, axis or 0)


def stack(arrays: Sequence[Array], /, *, axis: int = 0) -> Array:
    """The arrays, which have one shape, along a new axis."""
    return concat([expand_dims(it, axis) for it in together(arrays)], axis=axis)


def unstack(x: Array, /, *, axis: int = 0) -> tuple[Array, ...]:
    """A view for each place along `axis`."""
    first = moveaxis(x, axis, 0)
    return tuple(first[at] for at in range(len(first)))


def roll(x: Array, /, shift: int | Sequence[int], *, axis: Axes = None) -> Array:
    """Moves the elements along the axes. Those that leave one end enter at the other."""
    x = asarray(x)
    if axis is None:
        return reshape(roll(flat(x), shift, axis=0), x.shape)
    shifts, axes = integers(shift), integers(axis)
    if len(shifts) == 1 or len(axes) == 1:
        shifts, axes = shifts * len(axes), axes * len(shifts)
    if len(shifts) != len(axes):
        raise ValueError(f"the shifts {shift} do not go with the axes {axis}")
    for places, along in zip(shifts, axes, strict=True):
        x = _native.roll(x, places % (x.shape[axis_of(along, x.ndim)] or 1), along)
    return x if axes else x.copy()


def repeat(x: Array, repeats: int | Array, /, *, axis: int | None = None) -> Array:
    """Each element along `axis`, or of the flattened array, so many times in a row."""
    x = asarray(x)
    return _native.repeat(flat(x) if axis is None else x, repeats, axis or 0)


def tile(x: Array, repetitions: ShapeLike, /) -> Array:
    """The whole array, so many times along each of the last axes."""
    return _native.tile(x, lengths(repetitions))


def take(x: Array, indices: Array, /, *, axis: int | None = None) -> Array:
    """The elements at `indices` along `axis`, or of the flattened array."""
    x = asarray(x)
    return _native.take(flat(x) if axis is None else x, beside(indices, x), axis or 0)


def take_along_axis(x: Array, indices: Array, /, *, axis: int = -1) -> Array:
    """As `take`, where each line along `axis` has indices of its own, such as an `argsort`'s."""
    x = asarray(x)
    return _native.take_along_axis(x, beside(indices, x), axis)
