"""Test pseudobulk counts with samples as the units: a moderated likelihood ratio test."""

import numpy as np
from scipy import special

from scmend._differential.cell_test import PSEUDOCOUNT, GeneTests
from scmend._differential.design import SampleDesign
from scmend._differential.glm import BlockedRegression, compute_deviances
from scmend._differential.moderation import compute_moderated_scores, moderate_variances
from scmend._differential.normalization import MIN_EXPECTED_COUNT, estimate_log_offset
from scmend._differential.sums import CellSums
from scmend._utils.types import FloatArray

#: The support of the prior on a gene's squared coefficient of variation between samples.
_SAMPLE_DISPERSIONS = np.geomspace(1e-3, 8, 14)[:, None]
_INITIAL_DISPERSION = 0.02
#: Genes get a separate prior between these ranks of abundance.
_PRIOR_RANKS = (300, 1000, 3000)
#: A unit with a smaller fitted count has no residual degree of freedom.
_MIN_FITTED_COUNT = 0.05


def run_sample_test(sums: CellSums, design: SampleDesign) -> GeneTests:
    """Test the first column of ``design.matrix``; ``sums`` has one set for each unit.

    A unit's negative binomial dispersion has two parts. The one from sampling cells is measured
    within units. The one between samples is uncertain, so the p-value averages over its posterior.
    """
    counts = sums.counts
    cell_dispersions = _estimate_cell_dispersions(sums)
    sizes = _estimate_sizes(sums, cell_dispersions, design)
    regression = BlockedRegression(design.blocks, design.matrix)

    arm_codes = design.matrix[:, 0].astype(np.int64)

    # The first fit finds the dispersions and the composition offset for the second.
    sample_dispersions = np.full(counts.shape[1], _INITIAL_DISPERSION)
    for is_final in (False, True):
        dispersions = cell_dispersions + sample_dispersions
        full = regression.fit(counts, sizes, dispersions)
        deviances = compute_deviances(counts, full.means, dispersions)
        weights = full.means / (1 + dispersions * full.means)
        influence = regression.compute_influence(weights)
        unit_df = np.maximum((1 - influence.leverages) * (full.means > _MIN_FITTED_COUNT), 1e-6)
        memberships = _moderate_by_abundance(
            counts.sum(0),
            deviances,
            unit_df.sum(0),
            _compute_variance_ratios(unit_df, weights, sample_dispersions),
        )
        if not is_final:
            sample_dispersions = np.exp(np.log(_SAMPLE_DISPERSIONS.ravel()) @ memberships)
            variances = (influence.contrasts**2 * weights).sum(0)
            min_counts = np.minimum(*(counts[arm_codes == arm].sum(0) for arm in range(2)))
            genes = min_counts >= MIN_EXPECTED_COUNT * len(counts)
            offset = estimate_log_offset(full.coefficients[0, genes], variances[genes])
            sizes = sizes * np.exp(offset * design.matrix[:, :1])

    null = BlockedRegression(design.blocks, design.matrix[:, 1:]).fit(counts, sizes, dispersions)
    gains = np.maximum(compute_deviances(counts, null.means, dispersions) - deviances, 0)
    inflation = 1 + dispersions * null.means
    weights = null.means / inflation
    contrasts = regression.compute_influence(weights).contrasts
    unit_variances = np.maximum(contrasts**2 * weights, 1e-300)
    ratios = _compute_variance_ratios(unit_variances, weights, sample_dispersions)
    scores = compute_moderated_scores(np.sqrt(gains), ratios, memberships)
    # A few extreme cells can dominate a sum, which no dispersion describes. The score statistic
    # with the cells' own variance bounds the evidence.
    cell_squares = sums.sum_squared_residuals(counts / sums.sizes)
    cell_variances = ((contrasts / inflation) ** 2 * cell_squares).sum(0)
    estimates = (contrasts / inflation * (counts - null.means)).sum(0)
    scores = np.minimum(scores, np.abs(estimates) / np.sqrt(np.maximum(cell_variances, 1e-300)))

    # Pseudocounts at the null fit keep the fold change finite if one arm has no counts.
    arm_totals = np.array([null.means[arm_codes == arm].sum(0) for arm in range(2)])
    fractions = PSEUDOCOUNT / arm_totals[arm_codes]
    augmented_sizes = sizes * (1 + fractions)
    augmented = regression.fit(counts + fractions * null.means, augmented_sizes, dispersions)
    weights = augmented.means / (1 + dispersions * augmented.means)
    variances = (regression.compute_influence(weights).contrasts ** 2 * weights).sum(0)
    mean_ratios = (memberships * ratios).sum(0)
    return GeneTests(
        np.sign(full.coefficients[0]) * scores,
        2 * special.ndtr(-scores),
        augmented.coefficients[0],
        np.sqrt(np.maximum(variances * mean_ratios, 1e-12)),
        np.sqrt(np.maximum(unit_variances.sum(0) * mean_ratios, 1e-12)),
    )


def _compute_variance_ratios(
    unit_weights: FloatArray, glm_weights: FloatArray, sample_dispersions: FloatArray
) -> FloatArray:
    """Return the mean ratio of true to assumed variance, for each candidate dispersion and gene."""
    slopes = np.average(glm_weights, 0, unit_weights)
    return 1 + (_SAMPLE_DISPERSIONS - sample_dispersions) * slopes


def _moderate_by_abundance(
    totals: FloatArray, deviances: FloatArray, df: FloatArray, ratios: FloatArray
) -> FloatArray:
    memberships = np.empty_like(ratios)
    ranks = [rank for rank in _PRIOR_RANKS if 2 * rank <= len(totals)]
    for genes in np.split(np.argsort(-totals), ranks):
        memberships[:, genes] = moderate_variances(deviances[genes], df[genes], ratios[:, genes])
    return memberships


def _estimate_cell_dispersions(sums: CellSums) -> FloatArray:
    """Return the squared CV that sampling cells gives each unit and gene, beyond Poisson noise."""
    inverse_cell_counts = sums.squared_sizes / sums.sizes**2
    poisson_squares = sums.counts * (1 - inverse_cell_counts)
    excess = (sums.sum_squared_residuals(sums.counts / sums.sizes) - poisson_squares).sum(0)
    scales = (poisson_squares * sums.counts * inverse_cell_counts).sum(0)
    # The scale is 0 if each unit with counts is a single cell.
    ratios = np.divide(excess, scales, out=np.zeros_like(scales), where=scales > 1e-9)
    return np.maximum(ratios, 0) * inverse_cell_counts


def _estimate_sizes(
    sums: CellSums, cell_dispersions: FloatArray, design: SampleDesign
) -> FloatArray:
    """Return the library sizes (n_units, 1), corrected for composition within each block."""
    blocks = sums.merge_sets(np.arange(len(design.blocks)), design.blocks)
    expected = np.maximum(sums.sizes * (blocks.counts / blocks.sizes)[design.blocks], PSEUDOCOUNT)
    log_ratios = np.log((sums.counts + PSEUDOCOUNT) / expected)
    variances = 1 / expected + cell_dispersions
    offsets = [
        [estimate_log_offset(log_ratios[unit, genes], variances[unit, genes])]
        for unit, genes in enumerate(expected >= MIN_EXPECTED_COUNT)
    ]
    return sums.sizes * np.exp(offsets)
