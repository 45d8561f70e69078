"""Simulate counts with a known ground truth."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import special

from scmend._kernels.csr import dense_to_csr
from scmend._matrix import vstack_to_csr_matrix
from scmend._utils.errors import Message, Parameter, Value
from scmend._utils.indexing import iter_slices
from scmend._utils.parallel import limit_blas_threads
from scmend._utils.types import FloatArray, SeedLike
from scmend._utils.validation import check_number, create_rng

#: Changing it changes the order of the random draws, and so the output for a seed.
_MAX_BLOCK_ENTRIES = 2**21

# The default parameters of the Splat model. BCV is the biological coefficient of variation.
_MEAN_SHAPE = 0.6
_MEAN_RATE = 0.3
_OUTLIER_PROBABILITY = 0.05
_OUTLIER_LOCATION = 4
_OUTLIER_SCALE = 0.5
_LIBRARY_SIZE_SCALE = 0.2
_COMMON_BCV = 0.1
_BCV_DEGREES_OF_FREEDOM = 60


def simulate(
    n_cells: int = 2000,
    n_genes: int = 4000,
    *,
    group_shares: Sequence[float] = (0.1, 0.1, 0.2, 0.2, 0.4),
    depth: float = 59_874.0,
    de_share: float = 0.1,
    de_location: float = 0.1,
    de_scale: float = 0.4,
    dropout: bool = False,
    dropout_midpoint: float = 1.0,
    dropout_shape: float = -0.5,
    rng: SeedLike = 0,
) -> AnnData:
    """Simulate groups of cells with the Splat model (Zappia, Phipson and Oshlack 2017).

    With ``dropout=True``, the defaults are those of the DeepImpute paper's simulation.

    Parameters
    ----------
    n_cells, n_genes
        The shape of the counts.
    group_shares
        The probability that a cell belongs to each group.
    depth
        The median expected library size. The default is exp(11).
    de_share
        The probability that a gene is differentially expressed in a group.
    de_location, de_scale
        The mean and standard deviation of a normal variable whose absolute value, with a random
        sign, is the log fold change of a differentially expressed gene.
    dropout
        Whether to add zero inflation.
    dropout_midpoint, dropout_shape
        An entry is set to zero with probability ``expit(shape * (log(rate) - midpoint))``.
    rng
        A seed or a random generator. A seed gives the same truth with and without dropout.

    Returns
    -------
    An AnnData of shape (n_cells, n_genes) with these fields:

    ``X``
        The observed counts, as float32 CSR.
    ``layers["true_counts"]``
        The counts before dropout.
    ``layers["true_rate"]``
        The Poisson rate of each count, which an ideal imputation would return.
    ``layers["true_mean"]``
        The expected rate given the cell's group and library size.
    ``obs["group"]``
        Each cell's group.
    ``varm["de_factors"]``
        The fold changes, of shape (n_genes, n_groups); 1 for no differential expression.

    Raises
    ------
    ValueError
        If a parameter is out of range, or ``group_shares`` does not sum to 1.

    Examples
    --------
    >>> import scmend
    >>> adata = scmend.simulate(100, 50, group_shares=(0.5, 0.5), depth=1000)
    >>> adata.shape
    (100, 50)
    >>> list(adata.varm["de_factors"])
    ['group1', 'group2']
    """
    check_number("n_cells", n_cells, 1, integer=True)
    check_number("n_genes", n_genes, 1, integer=True)
    check_number("depth", depth, 1e-6, 1e12)
    check_number("de_share", de_share, 0, 1)
    # Larger log fold changes overflow.
    check_number("de_location", de_location, -100, 100)
    check_number("de_scale", de_scale, 0, 100)
    probabilities = _validate_group_shares(group_shares)
    n_cells = int(n_cells)
    n_genes = int(n_genes)
    rng = create_rng(rng)

    base_means = _sample_gene_means(n_genes, rng)
    shape = (len(probabilities), n_genes)
    log_factors = np.abs(rng.normal(de_location, de_scale, shape)) * rng.choice([-1, 1], shape)
    de_factors = np.exp(np.where(rng.random(shape) < de_share, log_factors, 0))
    with limit_blas_threads():
        profiles = base_means * de_factors / (de_factors @ base_means)[:, None]
    groups = rng.choice(len(probabilities), n_cells, p=probabilities)
    library_size = depth * rng.lognormal(0, _LIBRARY_SIZE_SCALE, n_cells)
    bcv_factors = np.sqrt(_BCV_DEGREES_OF_FREEDOM / rng.chisquare(_BCV_DEGREES_OF_FREEDOM, n_genes))

    means, rates = np.empty((2, n_cells, n_genes), np.float32)
    true_blocks = []
    observed_blocks = []
    for rows in iter_slices(n_cells, _MAX_BLOCK_ENTRIES // n_genes):
        mean = np.maximum(library_size[rows, None] * profiles[groups[rows]], 1e-30)
        dispersion = ((_COMMON_BCV + 1 / np.sqrt(mean)) * bcv_factors) ** 2
        rate = rng.gamma(1 / dispersion, mean * dispersion)
        counts = rng.poisson(rate).astype(np.float32)
        # Always drawn, so that a seed gives the same truth with and without dropout.
        uniform = rng.random(rate.shape)
        means[rows] = mean
        rates[rows] = rate
        true_blocks.append(dense_to_csr(counts))
        if dropout:
            log_odds = dropout_shape * (np.log(np.maximum(rate, 1e-300)) - dropout_midpoint)
            counts[uniform < special.expit(log_odds)] = 0
        observed_blocks.append(dense_to_csr(counts) if dropout else true_blocks[-1])

    group_names = _create_names("group", len(probabilities))
    gene_names = _create_names("gene", n_genes)
    return AnnData(
        vstack_to_csr_matrix(observed_blocks, n_genes),
        obs=pd.DataFrame(
            {"group": pd.Categorical.from_codes(groups, group_names)},
            index=_create_names("cell", n_cells),
        ),
        var=pd.DataFrame(index=gene_names),
        varm={"de_factors": pd.DataFrame(de_factors.T, index=gene_names, columns=group_names)},
        layers={
            "true_counts": vstack_to_csr_matrix(true_blocks, n_genes),
            "true_rate": rates,
            "true_mean": means,
        },
    )


def _validate_group_shares(group_shares: Sequence[float]) -> FloatArray:
    """Return ``group_shares`` as probabilities, renormalized to remove rounding errors."""
    probabilities = np.asarray(group_shares, np.float64)
    if (
        probabilities.ndim != 1
        or (probabilities < 0).any()
        or not np.isclose(probabilities.sum(), 1)
    ):
        msg = Message(
            t"{Parameter('group_shares')} must be non-negative numbers that sum to 1; "
            t"got {Value(group_shares)}."
        )
        raise ValueError(msg)
    return probabilities / probabilities.sum()


def _sample_gene_means(n_genes: int, rng: np.random.Generator) -> FloatArray:
    """Sample gamma-distributed means, and replace some with highly expressed outliers."""
    means = rng.gamma(_MEAN_SHAPE, 1 / _MEAN_RATE, n_genes)
    outliers = np.median(means) * rng.lognormal(_OUTLIER_LOCATION, _OUTLIER_SCALE, n_genes)
    return np.where(rng.random(n_genes) < _OUTLIER_PROBABILITY, outliers, means)


def _create_names(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{number}" for number in range(1, count + 1)]
