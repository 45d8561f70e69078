"""Violin plots with a binned density estimate, which costs one pass over the values."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D
from scipy import ndimage

from scmend._utils.types import FloatArray

_N_GRID_POINTS = 200
_HALF_WIDTH = 0.19


def draw_violins(
    ax: Axes, values: FloatArray, groups: pd.Categorical, offset: float, color: str
) -> Line2D:
    """Draw a violin and a mean for each group, and return the means' artist for the legend."""
    samples = [values[groups.codes == code] for code in range(len(groups.categories))]
    positions = np.arange(len(samples)) + offset
    outlines = [
        _compute_outline(sample, position)
        for sample, position in zip(samples, positions, strict=True)
        # A constant sample has no kernel density estimate.
        if np.ptp(sample) > 1e-6
    ]
    ax.add_collection(PolyCollection(outlines, facecolors=color, alpha=0.55, linewidths=0))
    return ax.plot(positions, [sample.mean() for sample in samples], "o", color=color, ms=3.5)[0]


def _compute_outline(sample: FloatArray, position: float) -> FloatArray:
    """Return the vertices of the Gaussian density estimate, with Scott's bandwidth."""
    sample = sample.astype(np.float64)
    grid, step = np.linspace(sample.min(), sample.max(), _N_GRID_POINTS, retstep=True)
    counts = np.bincount(np.rint((sample - grid[0]) / step).astype(np.int64))
    bandwidth = sample.std(ddof=1) * len(sample) ** -0.2
    density = ndimage.gaussian_filter1d(counts, bandwidth / step, output=float, mode="constant")
    widths = _HALF_WIDTH * density / density.max()
    return np.column_stack([position + np.r_[widths, -widths[::-1]], np.r_[grid, grid[::-1]]])
