"""The posterior distribution of each entry's expression, and its summaries."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from scmend._kernels.csr import CSRBlock
from scmend._matrix import GeneSelector, ImputedMatrix
from scmend._models.gamma import Gamma
from scmend._utils.context import ExecutionContext, open_context
from scmend._utils.errors import Argument, Message, Parameter, Value
from scmend._utils.memory import check_memory
from scmend._utils.types import FloatArray, IntArray
from scmend._utils.validation import check_number

#: The posterior treats the fitted means and dispersions as known. Without this factor, which was
#: chosen on simulations, 90% intervals cover about 88% of the true rates.
_VARIANCE_INFLATION = 1.1


class RateDistributions(NamedTuple):
    """What a model knows about the Poisson rates of a block (n_cells, n_genes)."""

    prior: Gamma
    posterior: Gamma
    #: An unbiased estimate of each rate from its own count.
    observed: FloatArray


#: Takes the counts of fixed genes and the second argument of a ``PredictFunction``.
type PosteriorFunction = Callable[[CSRBlock, Any], RateDistributions]


def has_posterior(method: str) -> bool:
    """Return whether the models of ``method`` define ``create_posterior_function``."""
    return method == "thinning"


def check_has_posterior(method: str) -> None:
    """Raise ``ValueError`` unless the models of ``method`` have a posterior."""
    if not has_posterior(method):
        msg = t"{Argument('method', method)} has no posterior distribution. Use the default method."
        raise ValueError(Message(msg))


def map_distributions[T](
    function: Callable[[RateDistributions, FloatArray], T],
    matrix: ImputedMatrix,
    cells: IntArray,
    genes: IntArray,
    context: ExecutionContext,
) -> Iterator[T]:
    """Yield ``function(distributions, multipliers)`` for blocks of ``cells``, in one pass.

    ``cells`` and ``genes`` are distinct and ascending. ``multipliers`` (n_cells, 1) converts counts
    to the scale of ``matrix``, before any logarithm.
    """
    model: Any = matrix.model
    compute_distributions = model.create_posterior_function(matrix.model_columns[genes])
    if matrix.counts.is_gene_major:
        matrix = replace(matrix, counts=matrix.counts.read_columns(genes))
        genes = np.arange(len(genes))
    select_genes = GeneSelector.from_indices(genes, matrix.counts.n_genes)

    def process_block(rows: CSRBlock, cell_parameters: Any, multipliers: FloatArray) -> T:
        distributions = compute_distributions(select_genes(rows), cell_parameters)
        return function(distributions, multipliers[:, None])

    return matrix.stream_blocks(process_block, cells, len(genes), context)


@dataclass(frozen=True)
class PosteriorSummary:
    """Statistics of each entry's posterior, on the scale of an imputed matrix."""

    #: Each takes the posterior before the logarithm, and the logarithm's base or ``None``.
    statistics: tuple[Callable[[Gamma, float | None], FloatArray], ...]

    @classmethod
    def for_sd(cls) -> PosteriorSummary:
        """Return the summary with the standard deviation."""
        return cls((_compute_sd,))

    @classmethod
    def for_interval(cls, level: float) -> PosteriorSummary:
        """Return the summary with the bounds of the equal-tailed credible interval."""
        if not (isinstance(level, Real) and 0 < level < 1):
            msg = t"{Parameter('level')} must be a number above 0 and below 1; got {Value(level)}."
            raise ValueError(Message(msg))
        return cls(tuple(partial(_compute_quantile, (1 + sign * level) / 2) for sign in (-1, 1)))

    @classmethod
    def for_tail_probability(cls, threshold: float) -> PosteriorSummary:
        """Return the summary with the probability of exceeding ``threshold``."""
        check_number("threshold", threshold, 0)
        return cls((partial(_compute_tail_probability, threshold),))

    def compute(self, matrix: ImputedMatrix, genes: IntArray, n_jobs: int | None) -> FloatArray:
        """Return float32 (n_statistics, n_cells, n_genes), with NaN for an unmodeled feature."""
        n_cells = matrix.counts.shape[0]
        shape = len(self.statistics), n_cells, len(genes)
        check_memory(shape[1:], 4 * math.prod(shape))
        out = np.empty(shape, np.float32)
        if not out.size:
            return out
        distinct_genes, inverse_indices = np.unique(genes, return_inverse=True)
        log_base = matrix.scale.log_base

        def summarize_block(rates: RateDistributions, multipliers: FloatArray) -> FloatArray:
            mean = rates.posterior.mean * multipliers
            posterior = Gamma(mean, rates.posterior.shape / _VARIANCE_INFLATION)
            values = [statistic(posterior, log_base) for statistic in self.statistics]
            return np.array(values, np.float32)[..., inverse_indices]

        start = 0
        with open_context("summarizing the posterior", n_jobs=n_jobs) as context:
            cells = np.arange(n_cells)
            for block in map_distributions(summarize_block, matrix, cells, distinct_genes, context):
                out[:, start : start + block.shape[1]] = block
                start += block.shape[1]
        model: Any = matrix.model
        out[..., ~model.is_gene[matrix.model_columns[genes]]] = np.nan
        return out


def _compute_sd(posterior: Gamma, log_base: float | None) -> FloatArray:
    sd = np.sqrt(posterior.compute_moments(log=log_base is not None)[1])
    return sd if log_base is None else sd / math.log(log_base)


def _compute_quantile(probability: float, posterior: Gamma, log_base: float | None) -> FloatArray:
    quantile = posterior.compute_quantile(probability)
    return quantile if log_base is None else np.log1p(quantile) / math.log(log_base)


def _compute_tail_probability(
    threshold: float, posterior: Gamma, log_base: float | None
) -> FloatArray:
    # An overflow gives infinity, whose probability is 0.
    with np.errstate(over="ignore"):
        bound = np.asarray(threshold, float)
        bound = bound if log_base is None else np.expm1(bound * math.log(log_base))
        return posterior.compute_tail_probability(bound)
