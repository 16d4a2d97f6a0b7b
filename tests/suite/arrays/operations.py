"""What the random programs leave out, against NumPy. The argument names a part, or is `all`."""

import sys
from typing import Any

import numpy as np
from twins import (
    TYPES,
    Host,
    Remote,
    call,
    complaints,
    expect,
    finish,
    on_device,
    random_array,
    several,
    upload,
)  # fmt: skip

random = np.random.default_rng(1)
FLOATS = [it for it in TYPES if it.kind == "f"]


def near(want: Any, ulps: float, dtype: Any) -> Any:
    """That many units in the last place of the largest of `want`."""
    largest = np.max(np.abs(want), initial=0, where=np.isfinite(want))
    return ulps * float(np.finfo(on_device(np.dtype(dtype))).eps) * float(largest)


def expect_all(what: str, remotes: list[Remote], wanted: Any) -> None:
    for remote, want in zip(remotes, wanted, strict=True):
        expect(what, remote, want)


def with_specials(shape: Any, dtype: Any) -> Host:
    x = random_array(random, shape, dtype, 40)
    for special in [np.nan, np.inf, -np.inf, -0.0] * (x.dtype.kind == "f"):
        x[random.random(shape) < 0.02] = special
    return x


def promotion() -> None:
    remotes = {dtype: upload(np.ones(2, dtype)) for dtype in TYPES}
    for left, remote in remotes.items():
        others: list[Any] = [*remotes.values(), True, 1, 1.0, 1j]
        for other in others:
            right = np.ones(2, other.dtype) if hasattr(other, "dtype") else other
            for name in ("add", "divide", "less")[
                : 3 - ("c" in (left.kind, np.asarray(right).dtype.kind))
            ]:
                got = call(name, remote, other).dtype
                if got != on_device(getattr(np, name)(np.ones(2, left), right).dtype):
                    complaints.append(f"{name} of {left} and {right!r} is {got}")
    signed, unsigned = np.array([-1, 2**62 + 1, 2**62]), np.array([2**64 - 1, 2**62, 2**62], "u8")
    for name in ("equal", "less", "greater_equal"):
        expect(f"exact {name}", call(name, signed, unsigned), getattr(np, name)(signed, unsigned))
        for scalar in (-1, 300):
            x = np.array([0, 255], "u1")
            expect(f"{name} than {scalar}", call(name, x, scalar), getattr(np, name)(x, scalar))


def creation() -> None:
    ranges: list[tuple[Any, Any, Any, str]] = [
        (0, 1003, 1, "i4"), (100, -100, -7, "i1"), (5, 5, 1, "u1"), (0, 9, -1, "i8"),
        (2**63, 2**63 + 50, 9, "u8"), (-1.0, 2.1, 0.25, "f4"), (0, 5, 1, "c8"),
    ]  # fmt: skip
    for start, stop, step, name in ranges:
        want = np.arange(start, stop, step, name)
        expect(f"arange {start}", call("arange", start, stop, step, want.dtype), want)
    for count in (0, 1, 2, 77):
        for end, dtype in ((0.7, np.dtype("f4")), (2 - 1j, np.dtype("c8"))):
            want = np.linspace(-3, end, count, dtype=dtype)
            allowed = near(want, 2, dtype) * (np.arange(count) % max(count - 1, 1) > 0)
            expect("linspace", call("linspace", -3, end, count, dtype), want, allowed)
    for count in (1, 6, 7):
        for name in ("fftfreq", "rfftfreq"):
            want = getattr(np.fft, name)(count, 0.3).astype("f4")
            expect(name, call(name, count, 0.3, want.dtype), want, near(want, 1, "f4"))
    expect("eye", call("eye", 3, 5, -1, np.dtype("u1")), np.eye(3, 5, -1, "u1"))
    expect("full", call("full", [2, 3], -2.5, np.dtype("f2")), np.full([2, 3], -2.5, "f2"))
    x = random_array(random, (2, 4, 5), "i2")
    times = np.array([2, 0, 1, 3])
    expect("tril", call("tril", x, 1), np.tril(x, 1))
    expect("triu", call("triu", x, -1), np.triu(x, -1))
    expect("tile", call("tile", x, [2, 1, 3, 2]), np.tile(x, [2, 1, 3, 2]))
    expect("repeat", call("repeat", x, 3, -2), np.repeat(x, 3, -2))
    expect("repeat each", call("repeat", x, times, 1), np.repeat(x, times, 1))
    expect("diff", call("diff", x, 1), np.diff(x, axis=1))
    expect("stack", call("stack", [upload(x), upload(-x)], -1), np.stack([x, -x], -1))
    expect("clip", call("clip", x, -3, 2**40), np.clip(x, -3, None))
    expect("moveaxis", call("moveaxis", x, 0, -1), np.moveaxis(x, 0, -1))
    expect("fftshift", call("fftshift", x, [1, 2]), np.fft.fftshift(x, (1, 2)))
    expect("ifftshift", call("ifftshift", x, None), np.fft.ifftshift(x))
    expect_all("unstack", several("unstack", upload(x), -2), np.unstack(x, axis=-2))
    rows, pair = [x[0, 0], x[0, :, 0], x[:, 0, 0]], [x[:, :1], x[0, :, :1]]
    for order in ("xy", "ij"):
        grids = several("meshgrid", [upload(it) for it in rows], order)
        expect_all("meshgrid", grids, np.meshgrid(*rows, indexing=order))
    views = several("broadcast_arrays", [upload(it) for it in pair])
    expect_all("broadcast_arrays", views, np.broadcast_arrays(*pair))


def statistics() -> None:
    for shape in ((70001,), (3, 9001), (9001, 3), (130, 17, 66)):
        x = random.normal(1000, 1, shape).astype("f4")
        remote, wide = upload(x), x.astype("f8")
        for axes in (None, [0], [-1]):
            axis = axes and axes[0]
            for name, ulps in (("sum", 4), ("mean", 4), ("var", 400)):
                extra = {"ddof": 1} if name == "var" else {}
                want = getattr(np, name)(wide, axis, **extra).astype("f4")
                expect(
                    f"{name} {shape} {axes}",
                    call(name, remote, axes, False, 1.0),
                    want,
                    near(want, ulps, "f4"),
                )
        whole = random_array(random, shape, "i4", 1000)
        for axis in (0, -1):
            expect(f"cumsum {shape}", call("cumulative_sum", whole, axis), np.cumsum(whole, axis))
            want = np.maximum.accumulate(x, axis)
            expect(f"cummax {shape}", call("cumulative_max", remote, axis), want)
    for dtype in FLOATS:
        x = with_specials((40, 30), dtype)
        for name in ("min", "max", "argmin", "argmax", "count_nonzero", "median"):
            want = getattr(np, name)(x, 1)
            expect(
                f"{name} of {dtype}",
                call(name, x, [1]),
                want,
                ignored=np.isinf(want) & (name == "median"),
            )
    small = random.integers(1, 4, (5, 11)).astype("u1")
    expect("prod", call("prod", small, [1]), np.prod(small, 1))
    expect("cumprod", call("cumulative_prod", small, 0), np.cumprod(small, 0))
    expect("mean of integers", call("mean", small, [0]), small.mean(0), near(small, 1, "f8"))
    z = random_array(random, (6, 50), "c8")
    expect("complex std", call("std", z, [1], False, 0.0), z.std(1), near(z, 4, "f4"))
    expect("mean of nothing", call("mean", np.ones((0, 2), "f4"), [0]), np.full(2, np.nan, "f4"))
    x = random.normal(size=(7, 33, 5)).astype("f4")
    for q in (0.0, 0.123, 0.9, 1.0):
        want = np.quantile(x, q, (0, 2), keepdims=True).astype("f4")
        expect(f"quantile {q}", call("quantile", x, q, [0, 2], True), want, near(x, 4, "f4"))


def order() -> None:
    for dtype in map(np.dtype, ("f4", "i1", "u8", "f2", "c8")):
        x = with_specials((9, 130), dtype)
        remote = upload(x)
        for axis in (0, 1):
            ascending = np.argsort(x, axis, stable=True)
            descending = np.flip(
                x.shape[axis] - 1 - np.argsort(np.flip(x, axis), axis, stable=True), axis
            )
            expect(f"argsort {dtype}", call("argsort", remote, axis), ascending)
            want = np.take_along_axis(x, descending, axis)
            expect(
                f"descending {dtype}", call("sort_descending", remote, axis), want, has_signs=True
            )
            for name, indices in (("top_k", descending), ("bottom_k", ascending)):
                indices = np.take(indices, range(4), axis)
                values, places = several(name, remote, 4, axis)
                expect(f"{name} places {dtype}", places, indices)
                expect(f"{name} {dtype}", values, np.take_along_axis(x, indices, axis))
        expect_all(f"unique_all {dtype}", several("unique_all", remote), np.unique_all(x))
        expect(f"unique {dtype}", call("unique", remote), np.unique(x, equal_nan=False))
        expect_all(f"nonzero {dtype}", several("nonzero", remote), np.nonzero(x))
        for others in (x[:2, :20], x[0, :3], x[0, :0]):
            expect(f"isin {dtype}", call("isin", remote, others), np.isin(x, others))
        if dtype.kind != "c":
            table = np.sort(x[:3].ravel())
            expect(
                f"left {dtype}",
                call("searchsorted", table, remote, False),
                np.searchsorted(table, x),
            )
            expect(
                f"right {dtype}",
                call("searchsorted", table, remote, True),
                np.searchsorted(table, x, "right"),
            )
    signed, unsigned = np.array([-1, 2**62 + 1, 5]), np.array([2**64 - 1, 2**62, 5] * 9, "u8")
    expect("exact isin", call("isin", signed, unsigned), [False, False, True])
    x = with_specials(50000, "f4") / 4
    counts, edges = several("histogram", x, 16, -8.0, 8.0)
    expect("edges", edges, np.linspace(-8, 8, 17, dtype="f4"))
    expect("histogram", counts, np.histogram(x, 16, (-8, 8))[0])
    uneven = np.array([-9, 0, 0.1, 5], "f4")
    expect("bin_counts", call("bin_counts", x, uneven), np.histogram(x[np.isfinite(x)], uneven)[0])
    x, indices = np.zeros((4, 6), "i1"), random.integers(-6, 6, (4, 40))
    values, remote = random_array(random, (4, 40), "i1"), upload(x)
    several("put_along_axis", remote, indices, values, 1)
    np.put_along_axis(x, indices, values, 1)
    expect("put_along_axis", remote, x)


def transforms() -> None:
    x = random.normal(size=(3, 2, 10, 7)).astype("f4")
    z = x + 1j * x[::-1]
    cases: list[tuple[str, Host, list[int], Any, str]] = [
        ("fftn", x, [2], None, "backward"), ("ifftn", z, [0, -1], [4, 5], "ortho"),
        ("rfftn", x, [3, 2], None, "forward"), ("irfftn", z, [2], None, "backward"),
        ("irfftn", z, [-1], [9], "backward"), ("fftn", z[:0], [2], None, "backward"),
    ]  # fmt: skip
    cases += [("fftn", random_array(random, (5, 8), "i2"), [0], None, "backward")]
    for name, data, axes, lengths, norm in cases:
        want = getattr(np.fft, name)(data, lengths, axes, norm)
        expect(
            f"{name} {axes}", call(name, data, axes, lengths, norm), want, near(want, 8, want.dtype)
        )
    for name, data, norm in (("hfft", z, "backward"), ("ihfft", x, "forward")):
        want = getattr(np.fft, name)(data, 9, 2, norm)
        expect(name, call(name, data, [2], [9], norm), want, near(want, 8, want.dtype))


def products() -> None:
    cases: list[tuple[Any, Any, str]] = [
        ((70, 33), (33, 129), "f4"), ((2, 1, 20, 64), (3, 64, 16), "f4"), ((7,), (7,), "i1"),
        ((300,), (2, 300, 5), "f4"), ((40, 0), (0, 40), "f4"), ((17, 19), (19, 18), "c8"),
        ((17, 40), (40, 21), "i8"), ((16, 17000), (17000, 16), "i4"), ((20, 9), (9, 20), "bool"),
        ((16, 1, 130, 21), (21, 132), "f4"), ((18, 35), (35, 19), TYPES[-1].name),
    ]  # fmt: skip
    for left, right, dtype in cases:
        a, b = random_array(random, left, dtype), random_array(random, right, dtype)
        expect(f"{left} @ {right} {dtype}", call("matmul", a, b), a @ b)
    a = random_array(random, (45, 37), "f4")
    a[3, -1] = np.inf
    remote = upload(a)
    turned = call("matrix_transpose", remote)
    expect("a @ a.T", call("matmul", remote, turned), (a[:, :, None] * a.T).sum(1))
    expect("a.T @ a", call("matmul", turned, remote), (a.T[:, :, None] * a).sum(1))
    a, b = random_array(random, (3, 20, 4), "f4"), random_array(random, (4, 6, 3, 3), "f4")
    for axes in (([0, -1], [2, 0]), ([], [])):
        expect("tensordot", call("tensordot", a, b, *axes), np.tensordot(a, b, axes))
    z = random_array(random, (4, 9), "c8")
    expect("vecdot", call("vecdot", z, z[1], -1), np.vecdot(z, z[1]))


for part in (promotion, creation, statistics, order, transforms, products):
    if sys.argv[1] in (part.__name__, "all"):
        part()
finish()
