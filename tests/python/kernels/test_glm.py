"""Means of the Poisson GLM, against NumPy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from scmend._kernels import glm
from scmend._kernels.simd import pad_columns

SHAPES = st.tuples(st.integers(1, 40), st.integers(1, 200), st.integers(1, 50), st.integers(0, 99))


@given(SHAPES)
def test_expected_counts_match_numpy(shape):
    n_cells, n_genes, n_dims, seed = shape
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=(n_cells, n_dims)).astype("f")
    exposure = rng.random(n_cells).astype("f")
    library_size = rng.uniform(1, 5, (n_cells, 1))
    leaf, stratum = rng.integers(3, size=(2, n_cells))
    loadings = rng.normal(0, 0.5, (n_dims, n_genes))
    variable_table = rng.random((3, n_genes)) < 0.5
    leaf_factors, group_factors = rng.random((2, 3, n_genes))
    genes = glm.GeneTerms(
        *map(pad_columns, (loadings, variable_table, leaf_factors, group_factors))
    )
    cells = glm.CellTerms(latent, exposure, library_size.ravel(), leaf, stratum)
    out = np.full((n_cells, genes.loadings.shape[1]), np.nan, "f")

    glm.compute_expected_counts(cells, genes, glm.pack_loadings(genes.loadings), out)
    is_variable = variable_table[leaf]
    factors = leaf_factors[leaf] * group_factors[stratum]
    prior = (
        np.where(is_variable, exposure[:, None] * np.exp(latent @ loadings), library_size) * factors
    )
    np.testing.assert_allclose(out[:, :n_genes], prior, rtol=2e-5)
    assert not out[:, n_genes:].any()
