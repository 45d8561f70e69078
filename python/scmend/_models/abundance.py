"""Verify a gene order that no names confirm, by comparing abundances with the model's."""

import numpy as np
import pandas as pd

from scmend._utils.types import FloatArray

#: On all genes, single cell types of public data score 0.75 or more, and shuffled genes about 0.
MIN_AGREEMENT = 0.5
#: Fewer genes with counts, or a lower coefficient of variation, cannot identify an order.
_MIN_GENE_COUNT = 10
_MIN_ABUNDANCE_CV = 0.3


def compute_abundance_agreement(expected: FloatArray, observed: FloatArray) -> float:
    """Return how well two (n_genes,) abundances agree: 1 in the same order, about 0 if shuffled.

    The statistic is the covariance of the square roots of ``observed`` with the ranks of
    ``expected``, divided by its maximum over all gene orders. So it stays high for few or shallow
    cells. It is 1 if the abundances cannot identify an order.
    """
    if (
        np.count_nonzero(observed) < _MIN_GENE_COUNT
        or expected.std() <= _MIN_ABUNDANCE_CV * expected.mean()
    ):
        return 1.0
    ranks = pd.Series(expected).rank().to_numpy()
    centered_ranks = ranks - ranks.mean()
    weights = np.sqrt(observed)
    max_covariance = np.sum(np.sort(centered_ranks) * np.sort(weights))
    return float(np.sum(centered_ranks * weights) / max_covariance) if np.ptp(weights) else 1.0
