"""The scale of the output: expected counts, or their logarithm after normalization."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from scmend._kernels.output import log1p_inplace
from scmend._matrix.droplets import find_cell_indices
from scmend._utils.errors import Argument, Message, Parameter, Value
from scmend._utils.types import FloatArray
from scmend._utils.validation import check_choice

SCALES = ("counts", "log1p")
_MAX_TARGET_SUM = 1e12


@dataclass(frozen=True)
class Scale:
    """Divide each cell by its size factor, and then take ``log(1 + x)``.

    Parameters
    ----------
    size_factors
        Positive numbers of shape (n_cells,), or ``None`` to keep each cell's library size.
    log_base
        The base of the logarithm, above 1. ``None`` takes no logarithm.

    Examples
    --------
    >>> import numpy as np, scmend
    >>> counts = np.random.default_rng(0).poisson(2, (50, 40))
    >>> scale = scmend.Scale(counts.sum(1) / 100, log_base=2)
    >>> values = scmend.fit(counts).apply(counts).block(scale=scale)
    >>> round(float((2 ** values[0] - 1).sum()))
    100
    """

    size_factors: FloatArray | None = None
    log_base: float | None = None

    @classmethod
    def log1p(cls, depth: FloatArray, target_sum: float) -> Scale:
        """Return the natural log1p scale after normalizing sizes ``depth`` to ``target_sum``."""
        return cls(np.where(depth > 0, depth / target_sum, 1), math.e)

    def multipliers(self, n_cells: int) -> FloatArray:
        """Validate the scale, and return the reciprocal size factors, of shape (n_cells,)."""
        if self.log_base is not None and not 1 < self.log_base < math.inf:
            msg = t"{Parameter('log_base')} must be above 1; got {Value(self.log_base)}."
            raise ValueError(Message(msg))
        if self.size_factors is None:
            return np.ones(n_cells)
        factors = np.asarray(self.size_factors, np.float64)
        if factors.shape != (n_cells,) or not (np.isfinite(factors) & (factors > 0)).all():
            msg = t"{Parameter('size_factors')} must be {n_cells:,} positive numbers, one per cell."
            raise ValueError(Message(msg))
        return 1 / factors

    def finish(self, values: FloatArray) -> None:
        """Apply the logarithm, if any, to a float32 matrix in place."""
        if self.log_base is not None:
            log1p_inplace(values, 1 / math.log(self.log_base))


class OutputScale(NamedTuple):
    """The scale that a call's options resolve to."""

    transform: Scale
    #: The entries of ``uns[key]["params"]``.
    parameters: dict[str, Any]
    #: A phrase for the summary log message.
    description: str


def check_scale(scale: object, target_sum: float | None) -> None:
    """Raise ``ValueError`` for an unknown ``scale``, or an invalid or unused ``target_sum``."""
    check_choice("scale", scale, SCALES)
    if target_sum is None:
        return
    if scale != "log1p":
        msg = (
            t"{Parameter('target_sum')} only applies to {Argument('scale', 'log1p')}; expected "
            t"counts keep each cell's library size."
        )
        raise ValueError(Message(msg))
    if not (isinstance(target_sum, Real) and 0 < target_sum <= _MAX_TARGET_SUM):
        msg = (
            t"{Parameter('target_sum')} must be a positive number up to {_MAX_TARGET_SUM:g}; "
            t"got {Value(target_sum)}."
        )
        raise ValueError(Message(msg))


def compute_cell_median(values: FloatArray, library_size: FloatArray) -> float:
    """Return the median of per-barcode ``values`` without empty droplets, or 1 if all are empty."""
    cell_values = values[find_cell_indices(library_size)]
    return float(np.median(cell_values)) if len(cell_values) else 1.0


def resolve_scale(
    library_size: FloatArray,
    log_base: float | None,
    *,
    target_sum: float | None = None,
    size_factors: FloatArray | None = None,
    size_factor_source: str = "X",
) -> OutputScale:
    """Return the scale of expected counts if ``log_base`` is ``None``, and else a log scale.

    Cells are divided by ``size_factors``, which come from ``size_factor_source``, or else are
    normalized to ``target_sum``, which defaults to the median library size. A size factor of 0,
    as of a cell without counts, is replaced with 1.
    """
    if log_base is None:
        return OutputScale(Scale(), {"scale": "counts"}, "expected counts")
    logarithm = "log1p" if log_base == math.e else f"base-{log_base:g} log1p"
    if size_factors is None:
        target_sum = float(target_sum or compute_cell_median(library_size, library_size))
        return OutputScale(
            Scale(Scale.log1p(library_size, target_sum).size_factors, log_base),
            {"scale": "log1p", "target_sum": target_sum},
            f"{logarithm} of counts per {target_sum:,g}",
        )
    size_factors = np.where(size_factors > 0, size_factors, 1)
    # Rounded to the precision of the float32 values that the factors were recovered from.
    target_sum = float(f"{compute_cell_median(library_size / size_factors, library_size):.6g}")
    return OutputScale(
        Scale(size_factors, log_base),
        {"scale": "log1p", "target_sum": target_sum, "size_factors": size_factor_source},
        f"{logarithm} of counts over the size factors of {size_factor_source}",
    )
