"""Each element-wise function and conversion against NumPy, on special values and over all sizes.

Arguments: the types, with commas; `subnormals` or `normal`; and the functions, or `all`.
"""

import sys
from typing import Any

import numpy as np
from twins import TYPES, Host, RefusedError, Remote, call, complaints, expect, finish, upload

UNARY = """abs acos acosh asin asinh atan atanh bitwise_invert ceil conj cos cosh exp expm1 floor imag
    isfinite isinf isnan log log10 log1p log2 logical_not negative positive real round sign signbit
    sin sinh sqrt square tan tanh trunc reciprocal"""
BINARY = """add atan2 bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor
    copysign divide equal floor_divide greater greater_equal hypot less less_equal logaddexp
    logical_and logical_or logical_xor maximum minimum multiply nextafter not_equal pow remainder
    subtract"""
# In units of the last place, against the function in higher precision. The others are exact.
APPROXIMATE = """acos acosh asin asinh atan atan2 atanh cos cosh exp expm1 hypot log log10 log1p log2
    logaddexp pow sin sinh tan tanh"""
ULPS = dict.fromkeys(APPROXIMATE.split(), 4) | dict.fromkeys(["divide", "reciprocal", "sqrt"], 1)
COMPLEX_ULPS = 6
# The standard gives complex numbers no order.
ORDERED = "greater greater_equal less less_equal maximum minimum"
KEEPS_SUBNORMALS = sys.argv[2] == "subnormals"
random = np.random.default_rng(0)


def special_values(dtype: np.dtype[Any]) -> Host:
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        near = [0, 1, 2, 3, 7, 8, 31, 32, 33, 63, 64, 2**24 + 1, 2**31, 2**32, 2**32 + 1, 2**53 + 1]
        whole = [low, low + 1, high - 1, high, *near, *(-it for it in near)]
        return np.array([it for it in whole if low <= it <= high], dtype)
    info = np.finfo(dtype)
    sizes = [0, 0.5, 1, 1.5, 2, 2.5, 3, 10, 1000, np.pi, info.tiny, info.max, np.inf]
    sizes += [info.smallest_subnormal, info.tiny / 3] if KEEPS_SUBNORMALS else []
    if dtype.kind == "c":
        parts = np.array([0, -0.0, 0.5, 1, -1, 2, -3, np.inf, -np.inf, np.nan], info.dtype)
        return np.stack(np.meshgrid(parts, parts), -1).ravel().view(dtype)
    return np.array([*sizes, *(-float(it) for it in sizes), np.nan], dtype)


def random_values(dtype: np.dtype[Any], count: int) -> Host:
    if dtype.kind == "c":
        parts = random.normal(size=2 * count) * 10 ** random.uniform(-3, 1.2, 2 * count)
        far = (10 ** random.uniform(-15, 15, count // 4)).repeat(2)
        parts[: len(far)] *= far
        return np.asarray(parts.astype(np.finfo(dtype).dtype).view(dtype))
    any_bits = np.frombuffer(random.bytes(count * dtype.itemsize), dtype)
    if dtype.kind != "f":
        return np.asarray(any_bits >> random.integers(0, 8 * dtype.itemsize, count).astype(dtype))
    usual = random.normal(size=count) * 10 ** random.uniform(-3, 2.5, count)
    near_one = 1 + random.normal(size=count) * 10 ** random.uniform(-7, 0, count)
    all_of_them = np.concatenate(
        [np.where(np.isnan(any_bits), 1, any_bits), usual, usual, near_one]
    )
    return np.asarray(random.permutation(all_of_them)[:count].astype(dtype))


def is_subnormal(values: Host) -> Host:
    if values.dtype.kind not in "fc" or values.dtype == "f2" or KEEPS_SUBNORMALS:
        return np.zeros(values.shape, bool)
    small = [
        (it != 0) & (np.abs(it) < np.finfo(it.dtype).tiny) for it in (values.real, values.imag)
    ]
    return np.asarray(small[0] | small[1])


def reference(name: str, inputs: tuple[Host, ...]) -> Host:
    """NumPy's result, but the standard's where the two differ, and in more digits where it rounds."""
    x = inputs[0]
    if x.dtype.kind == "c" and name in ORDERED.split():
        raise TypeError
    if x.dtype.kind in "biu":
        if name == "reciprocal":
            return np.asarray(1 / x)
        if name in ("round", "conj"):
            return x
        if name == "pow" and x.dtype.kind == "i":
            power = inputs[1]
            return np.where(
                (power < 0) & (np.abs(x) != 1), 0, x ** np.where(power < 0, power & 1, power)
            )
    want = np.asarray(getattr(np, name)(*inputs))
    if name == "floor_divide" and x.dtype.kind == "f":
        want = np.where(np.isinf(x) | np.isinf(inputs[1]), x / inputs[1], want)
    if name == "nextafter":
        want = np.where(x == inputs[1], inputs[1], want).astype(want.dtype)
    if name in ULPS and x.dtype.kind in "fc":
        wide = (
            it.astype(np.clongdouble if x.dtype.kind == "c" else np.longdouble) for it in inputs
        )
        is_finite = np.isfinite(want) | (x.dtype.kind != "c")
        want = np.where(is_finite, getattr(np, name)(*wide).astype(want.dtype), want)
    if x.dtype.kind == "c" and name in ("expm1", "log1p"):
        z = x.astype(np.clongdouble)
        series = z - z**2 / 2 + z**3 / 3 - z**4 / 4 + z**5 / 5
        plain = (
            np.exp(z) - 1
            if name == "expm1"
            else np.where(abs(z) < 1e-3, series + (z**2) ** 3 / -6, want)
        )
        is_plain = (name == "log1p") | ~np.isfinite(z) | (abs(z) > 1)
        want = np.where(is_plain, plain, want).astype(x.dtype)
    if x.dtype.kind == "c" and name == "tanh":
        want = np.where((x.real == 0) & ~np.isfinite(x.imag), complex(0, np.nan), want)
    if x.dtype.kind == "c" and name == "tan":
        want = np.where((x.imag == 0) & ~np.isfinite(x.real), complex(np.nan, 0), want)
    return want


def is_wanted(name: str) -> bool:
    return sys.argv[3] == "all" or name in sys.argv[3].split(",")


def check(name: str, inputs: tuple[Host, ...], remotes: list[Remote]) -> None:
    if not is_wanted(name):
        return
    x, what = inputs[0], f"{name} of {inputs[0].dtype}"
    try:
        want = reference(name, inputs)
    except TypeError:
        try:
            call(name, *remotes)
            complaints.append(f"{what} is not refused")
        except RefusedError as error:
            assert "invalid-argument" in str(error), error
        return
    got = call(name, *remotes)
    allowed: Any = 0
    ignored = np.any([is_subnormal(it) for it in (*inputs, want.astype(got.dtype))], axis=0)
    has_signs: Any = name not in ("maximum", "minimum")
    if got.dtype.kind in "fc":
        info, size = np.finfo(got.dtype), np.abs(want.astype(np.clongdouble))
        ulps: Any = ULPS.get(name, 0)
        if name == "pow":
            # The logarithm's error grows with the exponent.
            turns = np.abs(inputs[1] * np.log(x.astype(np.clongdouble)))
            ulps = ulps + np.nan_to_num(
                2 * turns + abs(inputs[1]) if x.dtype.kind == "c" else turns / 32, posinf=0
            )
        if name == "logaddexp":
            size = np.maximum(size, np.nan_to_num(np.abs(np.maximum(*inputs)), posinf=0))
        if x.dtype.kind == "c" and name not in ("add", "subtract", "negative", "round", "conj"):
            ulps = (name not in ("real", "imag", "positive")) * (
                ulps + COMPLEX_ULPS - 4 * (ulps > 3)
            )
            size = np.where(np.isfinite(size), size, 1)
            # Annex G leaves the signs of many zeros open, and the standard leaves these results so.
            has_signs = np.isfinite(x) & (
                name not in ("pow", "expm1", "log1p", "reciprocal", "sign")
            )
            if name in ("pow", "reciprocal"):
                ignored |= ~np.all(np.isfinite(inputs), axis=0) | (x == 0) | ~np.isfinite(want)
                ignored |= (ulps * info.eps > 0.01) | (size < 1e-30) | (size > 1e30)
            if name in ("sin", "cos", "sinh", "cosh", "asin", "acos", "exp", "expm1"):
                ignored |= open_sign(name, x)
        allowed = ulps * np.maximum(size * info.eps, info.smallest_subnormal)
    expect(what, got, want, allowed, inputs, has_signs, ignored)


def open_sign(name: str, z: Host) -> Any:
    """Where annex G gives an infinity of either sign."""
    along, across = (z.imag, z.real) if name in ("sin", "cos", "asin", "acos") else (z.real, z.imag)
    return np.isinf(along) & ~np.isfinite(across) & (name in ("sin", "sinh"))


def converted(x: Host, to: np.dtype[Any]) -> Host:
    """NumPy leaves floats beyond an integer's range undefined. Ours saturate, at 32 bits or more."""
    if x.dtype.kind != "f" or to.kind not in "iu":
        return x.astype(to)
    info = np.iinfo(f"{to.kind}{max(to.itemsize, 4)}")
    whole = [0 if np.isnan(it) else int(np.clip(float(it), -(2.0**65), 2.0**65)) for it in x]
    return np.array([min(max(it, info.min), info.max) for it in whole], info.dtype).astype(to)


for dtype in TYPES:
    if dtype.name not in sys.argv[1].split(","):
        continue
    special = special_values(dtype)
    pairs = [it.ravel() for it in np.meshgrid(special, special)]
    if dtype.kind != "b":
        pairs = [np.concatenate([it, random_values(dtype, 4001)]) for it in pairs]
    a, b = pairs
    remotes = [upload(a), upload(b)]
    for name in UNARY.split():
        # An integer becomes a float first, and the floats have their own turn.
        if dtype.kind in "fc" or name not in APPROXIMATE.split()[1:]:
            check(name, (a,), remotes[:1])
    for name in BINARY.split():
        check(name, (a, b), remotes)
    for to in TYPES:
        if is_wanted("astype") and (dtype.kind != "c" or to.kind in "cb"):
            want = converted(a, to)
            lost = is_subnormal(a) | is_subnormal(want)
            expect(f"{dtype} as {to}", call("astype", remotes[0], to), want, 0, (a,), True, lost)
finish()
