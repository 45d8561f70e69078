"""Posterior means and their margins, against dense NumPy arithmetic."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scmend._kernels import posterior
from scmend._kernels.glm import CellTerms, GeneTerms
from scmend._kernels.simd import pad_columns
from scmend._matrix import primitives, torch_margins  # noqa: F401 (registers the primitive)
from scmend._matrix.torch_primitives import TorchBlock
from support import to_csr_block

SHAPES = st.tuples(
    st.integers(1, 60),
    st.integers(0, 70),
    st.integers(1, 30),
    st.integers(1, 9),
    st.integers(0, 99),
)


def simulate_block(shape, *, rounding_multiplier=1.0, is_reference_shared=True):
    """Return the kernels' arguments, and the dense expected counts and posterior means."""
    n_cells, n_genes, n_unstructured, n_dims, seed = shape
    n_columns = n_genes + n_unstructured
    rng = np.random.default_rng(seed)
    columns = rng.permutation(n_columns)[:n_genes]
    latent = rng.normal(size=(n_cells, n_dims)).astype("f")
    exposure = rng.random(n_cells).astype("f")
    size = rng.uniform(1, 5, (n_cells, 1))
    reference_size = rng.uniform(1, 5, (1 if is_reference_shared else n_cells, 1))
    leaf, stratum = rng.integers(3, size=(2, n_cells))
    loadings = rng.normal(0, 0.5, (n_dims, n_genes))
    variable_table = rng.random((3, n_genes)) < 0.5
    leaf_factors, group_factors, raking_factors = rng.random((3, 3, n_genes))
    dispersion = rng.lognormal(size=n_genes)
    counts = rng.poisson(1, (n_cells, n_columns))
    cap = rng.integers(1, 4, n_columns)
    intercept, slope = rng.random((2, n_columns))

    capped = np.minimum(counts, cap)
    is_variable = np.zeros(counts.shape, bool)
    is_variable[:, columns] = mask = variable_table[leaf]
    prior = np.zeros(counts.shape)
    terms = np.where(mask, exposure[:, None] * np.exp(latent @ loadings), size)
    prior[:, columns] = terms * leaf_factors[leaf] * group_factors[stratum]
    odds = dispersion * np.where(mask, 1, reference_size / size)
    means = intercept * size + slope * capped
    gain = (1 + odds * capped[:, columns]) / (1 + odds * prior[:, columns])
    means[:, columns] = raking_factors[stratum] * prior[:, columns] * gain

    genes = GeneTerms(*map(pad_columns, (loadings, variable_table, leaf_factors, group_factors)))
    cells = CellTerms(latent, exposure, size.ravel(), leaf, stratum)
    variable = posterior.VariableGenes.from_terms(genes, columns, n_columns)
    terms = posterior.PosteriorTerms(
        pad_columns(dispersion[None]),
        pad_columns(raking_factors),
        np.delete([intercept, slope], columns, 1).astype("f", "C"),
        cap.astype("f"),
        rounding_multiplier,
    )
    return SimpleNamespace(
        rows=to_csr_block(counts),
        terms=(posterior.Runs.from_cells(cells, reference_size.ravel()), genes, variable, terms),
        cells=cells,
        variable=variable,
        is_variable=is_variable,
        prior=prior,
        means=means,
    )


@given(SHAPES, st.booleans(), st.booleans())
def test_values_match_numpy(shape, is_rounded, is_reference_shared):
    multiplier = posterior.ROUNDING_MULTIPLIER if is_rounded else 1.0
    block = simulate_block(
        shape, rounding_multiplier=multiplier, is_reference_shared=is_reference_shared
    )
    factors = np.random.default_rng(0).uniform(0.5, 2, (len(block.means), 2))
    out = np.full(block.means.shape, np.nan, "f")
    posterior.write_values(block.rows, *block.terms, factors, out)
    expected = block.means * np.where(block.is_variable, factors[:, :1], factors[:, 1:])
    np.testing.assert_allclose(out[block.is_variable], expected[block.is_variable], rtol=2e-5)
    # A rounded rate has 8 significant bits.
    np.testing.assert_allclose(out, expected, rtol=2e-5 + (2**-8 if is_rounded else 0))


@pytest.mark.parametrize("back_end", ["numba", "torch"])
@given(shape=SHAPES)
def test_margins_match_numpy(back_end, shape):
    block = simulate_block(shape)
    rows = block.rows if back_end == "numba" else TorchBlock.from_block(block.rows, "cpu")
    strata, labels = np.unique(block.cells.stratum, return_inverse=True)
    totals = np.zeros((len(strata), block.variable.offset), "f")
    row_sums = primitives.compute_margins(rows, *block.terms, 2, labels, totals)
    for index, values in enumerate([block.prior, block.means]):
        sums = [np.sum(values, 1, where=mask) for mask in (block.is_variable, ~block.is_variable)]
        np.testing.assert_allclose(row_sums[:, index].T, sums, rtol=2e-5)

    factors = np.column_stack(posterior.compute_row_factors(block.cells.library_size, *sums, 2))
    rescaled = block.means * np.where(block.is_variable, factors[:, :1], factors[:, 1:])
    np.testing.assert_allclose(rescaled.sum(1), block.cells.library_size)
    expected = [rescaled[labels == label].sum(0) for label in range(len(strata))]
    np.testing.assert_allclose(totals[:, block.variable.rate_indices], expected, rtol=1e-4)
