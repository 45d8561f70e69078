"""Helpers that several test files use."""

import re
from pathlib import Path

import numpy as np
from scipy import sparse

import scmend
from scmend._kernels.csr import CSRBlock


def read_doc_examples(language):
    """Return the documentation's code blocks in ``language``, by page name."""
    root = Path(__file__).parents[2]
    block = re.compile(rf"```{language}\n(.*?)```", re.DOTALL)
    pages = [root / "README.md", *sorted(root.glob("docs/*.md"))]
    code_by_page = {page.name: "\n".join(block.findall(page.read_text("utf-8"))) for page in pages}
    return {name: code for name, code in code_by_page.items() if code}


def to_dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)


def get_layer_names(adata):
    """Return the layer names without ``None``, under which anndata lists X."""
    return set(adata.layers) - {None}


def to_csr_block(matrix):
    matrix = sparse.csr_matrix(matrix, dtype=np.float32)
    return CSRBlock(matrix.indptr.astype(np.int64), matrix.indices, matrix.data)


def csr_block_to_dense(block, n_columns):
    return sparse.csr_matrix(
        (block.data, block.indices, block.indptr), (block.n_rows, n_columns)
    ).toarray()


def fit_and_apply(counts, groups=None, **options):
    return scmend.fit(counts, groups=groups, **options).apply(counts, groups=groups)


def get_structured_mask(result):
    return result.model.gene_summary()["structured"]


def simulate_null_means(n_cells, n_genes, seed=0, log_mean=-1.0):
    """Return expected counts that depend only on library size and gene abundance."""
    rng = np.random.default_rng(seed)
    return np.outer(rng.lognormal(0, 0.3, n_cells), rng.lognormal(log_mean, 1.2, n_genes))


def assert_totals_kept(values, counts):
    """Assert that cell totals are exact, and that gene totals are within 2%."""
    counts = to_dense(counts).astype(np.float64)
    assert values.dtype == np.float32
    assert np.isfinite(values).all()
    assert (values >= 0).all()
    np.testing.assert_allclose(values.sum(1, dtype=np.float64), counts.sum(1), rtol=1e-6)
    expected = counts.sum(0)
    actual = values.sum(0, dtype=np.float64)
    is_guaranteed = (expected >= 100) | (expected == 0)
    np.testing.assert_allclose(actual[is_guaranteed], expected[is_guaranteed], rtol=0.02)


def compute_log_correlation(actual, expected):
    return np.corrcoef(np.log1p(actual).ravel(), np.log1p(expected).ravel())[0, 1]
