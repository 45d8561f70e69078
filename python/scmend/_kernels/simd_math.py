"""``exp`` and ``log1p`` on SIMD vectors, accurate to a few float32 ULPs."""

import math
from typing import Any

from scmend._kernels.jit import jit_inline
from scmend._kernels.simd import binary_exponent, clip, fma, power_of_two

#: For arguments up to this magnitude, a product of two exponentials is a normal float32.
MAX_EXPONENT = 40.0
_LN2 = math.log(2)
_SQRT2 = math.sqrt(2)
# Adding and then subtracting this rounds a float32 to the nearest integer.
_ROUNDING_OFFSET = 1.5 * 2**23


@jit_inline
def exp(x: Any) -> Any:
    """Compute ``exp(x)``, with ``x`` clipped to a magnitude of ``MAX_EXPONENT``."""
    x = clip(x, -MAX_EXPONENT, MAX_EXPONENT)
    exponent = fma(x, 1 / _LN2, _ROUNDING_OFFSET) - _ROUNDING_OFFSET
    r = fma(exponent, -_LN2, x)
    series = fma(fma(fma(r, 1 / 720, 1 / 120), r, 1 / 24), r, 1 / 6)
    return fma(fma(fma(series, r, 0.5), r, 1.0), r, 1.0) * power_of_two(exponent)


@jit_inline
def log1p(x: Any) -> Any:
    """Compute ``log(1 + x)``, for -1 < ``x`` < 1e37."""
    exponent = binary_exponent(fma(x, _SQRT2, _SQRT2))
    scale = power_of_two(0.0 - exponent)
    reduced = fma(x, scale, scale - 1.0)
    s = reduced / (reduced + 2.0)
    square = s * s
    series = fma(fma(fma(fma(square, 2 / 9, 2 / 7), square, 2 / 5), square, 2 / 3), square, 2.0)
    return fma(exponent, _LN2, series * s)
