"""Element-wise functions. They are lazy, and their operands broadcast."""

from . import _native
from ._native import Array, binary, unary
from ._typing import Operand


def abs(x: Array, /) -> Array:
    """The size, which for a complex number is real."""
    return unary("abs", x)


def acos(x: Array, /) -> Array:
    """The inverse cosine."""
    return unary("acos", x)


def acosh(x: Array, /) -> Array:
    """The inverse hyperbolic cosine."""
    return unary("acosh", x)


def asin(x: Array, /) -> Array:
    """The inverse sine."""
    return unary("asin", x)


def asinh(x: Array, /) -> Array:
    """The inverse hyperbolic sine."""
    return unary("asinh", x)


def atan(x: Array, /) -> Array:
    """The inverse tangent."""
    return unary("atan", x)


def atanh(x: Array, /) -> Array:
    """The inverse hyperbolic tangent."""
    return unary("atanh", x)


def bitwise_invert(x: Array, /) -> Array:
    """`~x`."""
    return unary("bitwise_invert", x)


def ceil(x: Array, /) -> Array:
    """Rounds up."""
    return unary("ceil", x)


def conj(x: Array, /) -> Array:
    """The complex conjugate."""
    return unary("conj", x)


def cos(x: Array, /) -> Array:
    """The cosine, of radians."""
    return unary("cos", x)


def cosh(x: Array, /) -> Array:
    """The hyperbolic cosine."""
    return unary("cosh", x)


def exp(x: Array, /) -> Array:
    """`e` to the power `x`."""
    return unary("exp", x)


def expm1(x: Array, /) -> Array:
    """`exp(x) - 1`, accurate near 0."""
    return unary("expm1", x)


def floor(x: Array, /) -> Array:
    """Rounds down."""
    return unary("floor", x)


def imag(x: Array, /) -> Array:
    """The imaginary part, as a new array."""
    return unary("imag", x)


def isfinite(x: Array, /) -> Array:
    """Whether it is neither infinite nor a NaN."""
    return unary("isfinite", x)


def isinf(x: Array, /) -> Array:
    """Whether it is infinite, or has an infinite part."""
    return unary("isinf", x)


def isnan(x: Array, /) -> Array:
    """Whether it is a NaN, or has one."""
    return unary("isnan", x)


def log(x: Array, /) -> Array:
    """The natural logarithm."""
    return unary("log", x)


def log10(x: Array, /) -> Array:
    """The logarithm to base 10."""
    return unary("log10", x)


def log1p(x: Array, /) -> Array:
    """`log(1 + x)`, accurate near 0."""
    return unary("log1p", x)


def log2(x: Array, /) -> Array:
    """The logarithm to base 2."""
    return unary("log2", x)


def logical_not(x: Array, /) -> Array:
    """Whether it is zero."""
    return unary("logical_not", x)


def negative(x: Array, /) -> Array:
    """`-x`."""
    return unary("negative", x)


def positive(x: Array, /) -> Array:
    """`+x`: a copy."""
    return unary("positive", x)


def real(x: Array, /) -> Array:
    """The real part, as a new array."""
    return unary("real", x)


def reciprocal(x: Array, /) -> Array:
    """`1 / x`."""
    return unary("reciprocal", x)


def round(x: Array, /) -> Array:
    """Rounds to the nearest whole number, and a tie to the even one."""
    return unary("round", x)


def sign(x: Array, /) -> Array:
    """-1, 0 or 1, or a complex number over its size."""
    return unary("sign", x)


def signbit(x: Array, /) -> Array:
    """Whether its sign bit is set, as that of -0.0 is."""
    return unary("signbit", x)


def sin(x: Array, /) -> Array:
    """The sine, of radians."""
    return unary("sin", x)


def sinh(x: Array, /) -> Array:
    """The hyperbolic sine."""
    return unary("sinh", x)


def sqrt(x: Array, /) -> Array:
    """The square root."""
    return unary("sqrt", x)


def square(x: Array, /) -> Array:
    """`x * x`."""
    return unary("square", x)


def tan(x: Array, /) -> Array:
    """The tangent, of radians."""
    return unary("tan", x)


def tanh(x: Array, /) -> Array:
    """The hyperbolic tangent."""
    return unary("tanh", x)


def trunc(x: Array, /) -> Array:
    """Rounds towards 0."""
    return unary("trunc", x)


def add(x1: Operand, x2: Operand, /) -> Array:
    """`x1 + x2`. Integers wrap."""
    return binary("add", x1, x2)


def atan2(x1: Operand, x2: Operand, /) -> Array:
    """The angle of the point whose y is `x1` and whose x is `x2`."""
    return binary("atan2", x1, x2)


def bitwise_and(x1: Operand, x2: Operand, /) -> Array:
    """`x1 & x2`."""
    return binary("bitwise_and", x1, x2)


def bitwise_left_shift(x1: Operand, x2: Operand, /) -> Array:
    """`x1 << x2`. A shift by the width or more gives 0."""
    return binary("bitwise_left_shift", x1, x2)


def bitwise_or(x1: Operand, x2: Operand, /) -> Array:
    """`x1 | x2`."""
    return binary("bitwise_or", x1, x2)


def bitwise_right_shift(x1: Operand, x2: Operand, /) -> Array:
    """`x1 >> x2`, which keeps the sign."""
    return binary("bitwise_right_shift", x1, x2)


def bitwise_xor(x1: Operand, x2: Operand, /) -> Array:
    """`x1 ^ x2`."""
    return binary("bitwise_xor", x1, x2)


def copysign(x1: Operand, x2: Operand, /) -> Array:
    """The size of `x1`, with the sign of `x2`."""
    return binary("copysign", x1, x2)


def divide(x1: Operand, x2: Operand, /) -> Array:
    """`x1 / x2`, which for integers is a float."""
    return binary("divide", x1, x2)


def equal(x1: Operand, x2: Operand, /) -> Array:
    """`x1 == x2`."""
    return binary("equal", x1, x2)


def floor_divide(x1: Operand, x2: Operand, /) -> Array:
    """`x1 // x2`. An integer over 0 is 0."""
    return binary("floor_divide", x1, x2)


def greater(x1: Operand, x2: Operand, /) -> Array:
    """`x1 > x2`."""
    return binary("greater", x1, x2)


def greater_equal(x1: Operand, x2: Operand, /) -> Array:
    """`x1 >= x2`."""
    return binary("greater_equal", x1, x2)


def hypot(x1: Operand, x2: Operand, /) -> Array:
    """`sqrt(x1**2 + x2**2)`, with no needless overflow."""
    return binary("hypot", x1, x2)


def less(x1: Operand, x2: Operand, /) -> Array:
    """`x1 < x2`."""
    return binary("less", x1, x2)


def less_equal(x1: Operand, x2: Operand, /) -> Array:
    """`x1 <= x2`."""
    return binary("less_equal", x1, x2)


def logaddexp(x1: Operand, x2: Operand, /) -> Array:
    """`log(exp(x1) + exp(x2))`, with no needless overflow."""
    return binary("logaddexp", x1, x2)


def logical_and(x1: Operand, x2: Operand, /) -> Array:
    """Whether both are not zero."""
    return binary("logical_and", x1, x2)


def logical_or(x1: Operand, x2: Operand, /) -> Array:
    """Whether either is not zero."""
    return binary("logical_or", x1, x2)


def logical_xor(x1: Operand, x2: Operand, /) -> Array:
    """Whether just one is not zero."""
    return binary("logical_xor", x1, x2)


def maximum(x1: Operand, x2: Operand, /) -> Array:
    """The greater, or a NaN if either is one."""
    return binary("maximum", x1, x2)


def minimum(x1: Operand, x2: Operand, /) -> Array:
    """The lesser, or a NaN if either is one."""
    return binary("minimum", x1, x2)


def multiply(x1: Operand, x2: Operand, /) -> Array:
    """`x1 * x2`."""
    return binary("multiply", x1, x2)


def nextafter(x1: Operand, x2: Operand, /) -> Array:
    """The next float after `x1` in the direction of `x2`."""
    return binary("nextafter", x1, x2)


def not_equal(x1: Operand, x2: Operand, /) -> Array:
    """`x1 != x2`."""
    return binary("not_equal", x1, x2)


def pow(x1: Operand, x2: Operand, /) -> Array:
    """`x1 ** x2`."""
    return binary("pow", x1, x2)


def remainder(x1: Operand, x2: Operand, /) -> Array:
    """`x1 % x2`, with the sign of `x2`. An integer modulo 0 is 0."""
    return binary("remainder", x1, x2)


def subtract(x1: Operand, x2: Operand, /) -> Array:
    """`x1 - x2`."""
    return binary("subtract", x1, x2)


def clip(x: Array, /, min: Operand | None = None, max: Operand | None = None) -> Array:
    """`x`, but at least `min` and at most `max`."""
    return _native.clip(x, min, max)


def where(condition: Array, x1: Operand, x2: Operand, /) -> Array:
    """`x1` where `condition` is not zero, and `x2` elsewhere."""
    return _native.select(condition, x1, x2)
