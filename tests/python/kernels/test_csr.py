"""Sparse sums and products, against NumPy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from scmend._kernels import csr
from support import csr_block_to_dense, to_csr_block

SHAPES = st.tuples(st.integers(1, 40), st.integers(1, 200), st.integers(1, 50), st.integers(0, 99))


@given(SHAPES)
def test_sparse_products_match_numpy(shape):
    n_cells, n_genes, n_dims, seed = shape
    rng = np.random.default_rng(seed)
    x = rng.poisson(0.6, (n_cells + 2, n_genes))
    right = rng.normal(size=(n_genes, n_dims))
    left = rng.normal(size=(n_cells, n_dims))
    rows = to_csr_block(x).slice_rows(1, n_cells + 1)
    x = x[1:-1]
    np.testing.assert_allclose(csr.matmul(rows, right), x @ right, atol=1e-4)
    np.testing.assert_allclose(csr.matmul_transposed(rows, left, n_genes), x.T @ left, atol=1e-4)
    np.testing.assert_array_equal(csr.sum_rows(rows), x.sum(1))
    np.testing.assert_array_equal(csr.sum_columns(rows, n_genes), x.sum(0))
    scale = rng.lognormal(0, 3, n_cells)
    normalized = csr_block_to_dense(csr.log_normalize(rows, scale), n_genes)
    np.testing.assert_allclose(normalized, np.log1p(x * scale[:, None]), rtol=1e-6)
