"""Fit every gene to the encoded cells and their population tree."""

from dataclasses import replace

import numpy as np

from scmend._kernels.glm import CellTerms, GeneTerms
from scmend._kernels.simd import pad_columns
from scmend._matrix import CellGroups, ValidatedCounts
from scmend._models.thinning.cell_encoder import CellStructure
from scmend._models.thinning.dispersions import estimate_dispersions
from scmend._models.thinning.encoder import Encoder, compute_loading_covariance
from scmend._models.thinning.group_effects import (
    GroupEffect,
    find_group_effects,
    match_group_totals,
)
from scmend._models.thinning.hyperparameters import HYPERPARAMETERS as HP
from scmend._models.thinning.kmeans import compute_label_means
from scmend._models.thinning.loadings import LatentDistribution, Regression, fit_loadings
from scmend._models.thinning.node_effects import compute_pooled_rates, estimate_leaf_totals
from scmend._models.thinning.parameters import Parameters, StructuredGenes, UnstructuredGenes
from scmend._models.thinning.raking import RakingResult, rake_margins
from scmend._models.thinning.row_factors import equalize_count_weights, select_rescaled_genes
from scmend._models.thinning.statistics import GeneStatistics
from scmend._models.thinning.sufficient_statistics import (
    SufficientStatistics,
    accumulate_statistics,
)
from scmend._models.thinning.tiling import sum_expected_counts
from scmend._models.thinning.variation_tests import (
    find_constant_nodes,
    find_rate_differences,
    find_variable_genes,
)
from scmend._utils.context import ExecutionContext
from scmend._utils.indexing import get_stratified_indices
from scmend._utils.tree_utils import tree_take
from scmend._utils.types import BoolArray, FloatArray, IntArray


def fit_genes(
    validated: ValidatedCounts,
    groups: CellGroups,
    statistics: GeneStatistics,
    structure: CellStructure,
    context: ExecutionContext,
) -> RakingResult:
    """Encode all cells, and estimate the parameters of all genes."""
    counts = structure.cell_encoder.prepare_counts(validated, context)
    sums = accumulate_statistics(counts, groups, statistics, structure, context)
    encoder = structure.cell_encoder.encoder
    sample_cells = tree_take(sums.cells, statistics.sample_indices)

    is_input = np.isin(statistics.columns, encoder.columns)
    follows_latent, differences = context.pool.call_both(
        lambda: find_variable_genes(is_input, statistics, sums, encoder, context),
        lambda: (
            find_rate_differences(is_input, sums, context),
            find_group_effects(groups, sums, context),
        ),
    )
    rates_differ, effects = differences
    differs_by_group = np.zeros_like(follows_latent)
    for effect in effects:
        differs_by_group[effect.genes] = True
    is_structured = follows_latent | rates_differ[-1] | differs_by_group
    unstructured_fit, regression = context.pool.call_both(
        lambda: _fit_unstructured_genes(is_structured, sample_cells, statistics, sums, context),
        lambda: _fit_regression(np.flatnonzero(follows_latent), encoder, statistics, sums, context),
    )
    unstructured, is_rescaled = unstructured_fit
    genes = np.flatnonzero(is_structured | is_rescaled)
    effects = [replace(effect, genes=np.searchsorted(genes, effect.genes)) for effect in effects]

    loadings = regression.compute_loadings(genes)
    leaf_fit, has_no_trend = context.pool.call_both(
        lambda: _fit_leaf_totals(genes, loadings, sums, context),
        lambda: find_constant_nodes(regression, encoder, statistics, sums, context),
    )
    is_constant = ~(rates_differ | is_rescaled)
    is_constant[:, regression.genes] &= has_no_trend
    pooling_nodes = sums.tree.find_highest_nodes(is_constant.take(genes, 1))
    terms, leaf_totals = _pool_leaf_terms(genes, loadings, *leaf_fit, pooling_nodes, sums)
    target_totals = sums.stratum_sums[..., genes]
    group_factors = _fit_group_factors(terms, leaf_totals, target_totals, effects, sums, context)
    terms = terms._replace(group_factors=group_factors)
    dispersion = estimate_dispersions(genes, terms, sample_cells, statistics, context)

    parameters = Parameters(
        count_cap=statistics.count_cap,
        cell_encoder=structure.cell_encoder,
        stratum_offsets=sums.leaf_populations * target_totals.shape[1],
        structured=StructuredGenes(
            columns=statistics.columns[genes],
            differs_by_group=differs_by_group[genes],
            terms=terms,
            dispersion=pad_columns(dispersion),
            raking_factors=np.ones_like(group_factors),
        ),
        unstructured=unstructured,
        typical_count=statistics.rate * statistics.median_library_size,
    )
    return rake_margins(counts, parameters, sums.cells, target_totals, effects, context)


def _fit_unstructured_genes(
    is_structured: BoolArray,
    sample_cells: CellTerms,
    statistics: GeneStatistics,
    sums: SufficientStatistics,
    context: ExecutionContext,
) -> tuple[UnstructuredGenes, BoolArray]:
    """Return the unstructured genes, and those that must take the row factors instead."""
    genes = np.flatnonzero(~is_structured)
    rates = statistics.rate[statistics.columns]
    factors = pad_columns(rates[None, genes])
    terms = GeneTerms(factors[:0], np.zeros_like(factors), factors, np.ones_like(factors))
    labels = np.zeros_like(sample_cells.leaf)
    cells = sample_cells._replace(latent=sample_cells.latent[:, :0], leaf=labels, stratum=labels)
    dispersion = estimate_dispersions(genes, terms, cells, statistics, context)
    means = rates * statistics.median_library_size
    weights, row_sum_sd = equalize_count_weights(
        means[genes], dispersion, means[is_structured].sum()
    )

    observed = np.vstack([sums.leaf_sums, sums.stratum_sums.sum(0)])
    expected = np.outer(observed.sum(1), rates.astype(np.float32))
    min_fraction = row_sum_sd / (2 * HP.max_row_factor_sd * statistics.median_library_size)
    is_rescaled = select_rescaled_genes(observed, expected, ~is_structured, min_fraction).any(0)

    table = np.zeros((3, len(statistics.count_cap)))
    table[:, statistics.columns[genes]] = rates[genes], dispersion, weights
    table[:, statistics.columns[is_rescaled]] = 0
    return UnstructuredGenes(table[0], table[1], table[2], np.ones(table.shape[1])), is_rescaled


def _fit_regression(
    genes: IntArray,
    encoder: Encoder,
    statistics: GeneStatistics,
    sums: SufficientStatistics,
    context: ExecutionContext,
) -> Regression:
    """Regress the counts of ``genes`` on the latent vectors."""
    cells = sums.cells
    # The prior mean is the decoder's loadings for all other genes together.
    prior_mean = encoder.decoder_weights[:, -1]
    prior_covariance = HP.loading_prior_scale * compute_loading_covariance(encoder.decoder_weights)
    offset = cells.exposure * np.exp((cells.latent @ prior_mean).clip(-40, 40), dtype=np.float64)
    distribution = LatentDistribution.from_cells(
        cells.latent, offset, sums.landmark, prior_covariance, context.pool.map
    )
    fit = fit_loadings(
        sums.latent_sums.T[genes],
        statistics.total[genes],
        statistics.quasi_likelihood_weight[genes],
        distribution,
        context,
    )
    return Regression(genes, fit, distribution, prior_mean)


def _fit_leaf_totals(
    genes: IntArray, loadings: FloatArray, sums: SufficientStatistics, context: ExecutionContext
) -> tuple[FloatArray, FloatArray]:
    """Return the counts (n_leaves, n_genes) that the loadings give, and the corrected ones."""
    n_leaves = sums.tree.n_leaves
    library_size = sums.node_library_size[:n_leaves]
    ones = np.ones((1, loadings.shape[1]), np.float32)
    # A uniform sample would have too few cells of a rare leaf to estimate its sum.
    sample_cells = tree_take(sums.cells, get_stratified_indices(sums.cells.leaf, HP.sample_size))
    labels = np.zeros_like(sample_cells.leaf)
    expected = sum_expected_counts(
        sample_cells._replace(leaf=labels, stratum=labels),
        GeneTerms(loadings, ones, ones, ones),
        sample_cells.leaf,
        n_leaves,
        context,
    )
    sampled_size = np.bincount(sample_cells.leaf, sample_cells.library_size, n_leaves)[:, None]
    expected *= library_size / np.maximum(sampled_size, 1e-6)
    expected = np.maximum(expected[:, : len(genes)], 1e-20)
    return expected, estimate_leaf_totals(genes, expected, sums, context)


def _pool_leaf_terms(
    genes: IntArray,
    loadings: FloatArray,
    expected: FloatArray,
    fitted: FloatArray,
    pooling_nodes: IntArray,
    sums: SufficientStatistics,
) -> tuple[GeneTerms, FloatArray]:
    """Return the terms without group effects, and the counts that they give in each leaf."""
    library_size = sums.node_library_size[: sums.tree.n_leaves]
    rates = compute_pooled_rates(fitted, pooling_nodes, sums)
    is_pooled = pooling_nodes >= 0
    observed = sums.leaf_sums.take(genes, 1)
    is_pooled &= ~select_rescaled_genes(
        observed, rates * library_size, is_pooled, HP.min_rescaled_fraction
    )
    factors = np.where(is_pooled, rates, fitted / expected)
    ones = np.ones((1, loadings.shape[1]), np.float32)
    terms = GeneTerms(loadings, pad_columns(~is_pooled), pad_columns(factors), ones)
    return terms, np.where(is_pooled, rates * library_size, fitted)


def _fit_group_factors(
    terms: GeneTerms,
    leaf_totals: FloatArray,
    observed: FloatArray,
    effects: list[GroupEffect],
    sums: SufficientStatistics,
    context: ExecutionContext,
) -> FloatArray:
    """Return the factors (n_strata, n_genes): observed over expected where there is an effect.

    The expected counts are those of the mean cell of each leaf and stratum, scaled to the leaf's
    total. A difference that the latent vectors already explain is therefore not counted twice.
    """
    cells = sums.cells
    n_strata = observed.shape[0] * observed.shape[1]
    keys, labels = np.unique(cells.leaf * n_strata + cells.stratum, return_inverse=True)
    leaf, stratum = np.divmod(keys, n_strata)
    latent, library_size = compute_label_means(cells.latent, labels, cells.library_size)
    exposure = np.bincount(labels, cells.exposure).astype(np.float32)
    mean_cells = CellTerms(latent, exposure, library_size, leaf, np.zeros_like(leaf))
    unscaled = sum_expected_counts(mean_cells, terms, leaf, len(leaf_totals), context)
    scale = pad_columns(leaf_totals) / np.maximum(unscaled, 1e-20)
    terms = terms._replace(leaf_factors=terms.leaf_factors * scale)
    expected = sum_expected_counts(mean_cells, terms, stratum, n_strata, context)
    expected = expected[:, : observed.shape[2]].reshape(observed.shape)
    factors, _ = match_group_totals(effects, observed, expected, HP.min_effect_count, context)
    return pad_columns(factors.reshape(n_strata, -1))
