"""Powers and logarithms, in forms that vectorise or that cannot overflow."""

from __future__ import annotations

import math

from streamgda.kernels.runtime.language import LANES, Floats, float_bits, from_bits, kernel, summing

LEAST_PRODUCT = 1e-150
_SIGN_AND_EXPONENT = -(2**52)
_ROOT_2 = math.sqrt(2)
LOG_2 = math.log(2)
LEAST_EXPONENT = -1022  # of a normal float
ROUNDER = 1.5 * 2.0**52  # added to a float, it leaves the nearest whole number in the low bits
# Taylor's series of 2**x. It is within 1e-14 for |x| <= 1/2.
_1, _2, _3, _4, _5, _6, _7, _8, _9, _10, _11 = (LOG_2**n / math.factorial(n) for n in range(1, 12))


@kernel
def nearest_power_of_two(value: float) -> float:
    return from_bits(float_bits(value * _ROOT_2) & _SIGN_AND_EXPONENT)


@kernel
def multiply_in_logs(log: float, product: float, factor: float) -> tuple[float, float]:
    """Multiply exp(log) * product by a factor, taking a logarithm only when range demands it."""
    both = product * factor
    if LEAST_PRODUCT < both < 1 / LEAST_PRODUCT:
        return log, both
    return log + math.log(product) + math.log(factor), 1.0


@kernel
def _split(value: float) -> tuple[float, int]:
    """A positive normal float as a factor near 1 and a power of two."""
    power = float_bits(value * _ROOT_2) >> 52
    return from_bits(float_bits(value) - (power - 1023 << 52)), power - 1023


@kernel
def add_logs(sums: Floats, values: Floats, size: int) -> None:
    """sums += log(values), which it overwrites in whole lanes. Unlike `math.log` it vectorises."""
    for i in range((size + LANES - 1) & -LANES):
        near, power = _split(values[i])
        s = (near - 1) / (near + 1)  # the logarithm is 2 atanh(s), and |s| < 0.18
        a, b = s * s, (s * s) * (s * s)
        even = 1 + b * (1 / 5 + b * (1 / 9 + b * (1 / 13 + b * (1 / 17))))
        odd = 1 / 3 + b * (1 / 7 + b * (1 / 11 + b * (1 / 15 + b * (1 / 19))))
        values[i] = power * LOG_2 + 2 * s * (even + a * odd)
    for i in range(size):
        sums[i] += values[i]


@summing
def log_of_product(values: Floats, width: int) -> float:
    """Of the values that are not zero."""
    log, powers = 0.0, 0
    for start in range(0, width, 1024):  # that many factors near 1 cannot overflow
        product = 1.0
        for i in range(start, min(start + 1024, width)):
            near, power = _split(values[i] if values[i] > 0 else 1.0)
            product *= near
            powers += power
        log += math.log(product)
    return log + powers * LOG_2


@kernel
def exp(x: float) -> float:
    """For x <= 0. Unlike `math.exp` it vectorises."""
    exponent = x * (1 / LOG_2)
    rounded = exponent + ROUNDER
    rest = exponent - (rounded - ROUNDER)
    square = rest * rest  # two short chains are quicker than one long one
    odd = _1 + square * (_3 + square * (_5 + square * (_7 + square * (_9 + square * _11))))
    even = 1 + square * (_2 + square * (_4 + square * (_6 + square * (_8 + square * _10))))
    power = (odd * rest + even) * from_bits(float_bits(rounded) + 1023 << 52)
    return 0.0 if exponent < LEAST_EXPONENT else power
