import anndata
import numpy as np
import pytest
from scipy import optimize, sparse, special
from sklearn.neighbors import kneighbors_graph

from scmend import tl
from scmend._clustering.label_propagation import PropagationOptions, minimize_energy

RING_CODES = np.repeat([0, 1, 2], 500)


@pytest.fixture(scope="module")
def ring_graph():
    """The neighbor graph of three concentric, noisy rings."""
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, 1500)
    points = np.column_stack([np.cos(angles), np.sin(angles)]) * (2 + 2 * RING_CODES)[:, None]
    return kneighbors_graph(points + rng.normal(0, 0.4, points.shape), 7)


@pytest.fixture
def rings(ring_graph):
    """The rings with 4% of their labels, and three unlabeled cells that are disconnected."""
    graph = sparse.block_diag([ring_graph, [[0, 1], [1, 0]], [[0]]], "csr")
    adata = anndata.AnnData(shape=(1503, 0), obsp={"connectivities": graph})
    labels = [f"ring{code}" if index % 25 == 0 else "?" for index, code in enumerate(RING_CODES)]
    adata.obs["partial"] = labels + ["?"] * 3
    return adata


@pytest.mark.parametrize(("alpha", "decay"), [(1e-4, 0), (1e-2, 0.15)])
def test_minimize_energy_matches_lbfgs(context, ring_graph, alpha, decay):
    graph = sparse.csr_array(ring_graph.maximum(ring_graph.T), dtype=np.float32)
    labeled_indices = np.r_[:60, 500:520, 1000:1005]
    codes = RING_CODES[labeled_indices]
    laplacian = sparse.diags((1 + decay) * graph.sum(1)) - graph.astype(float)
    weights = np.bincount(codes)[codes] ** -0.5
    weights /= weights.sum()

    def compute_energy(flat_scores):
        scores = flat_scores.reshape(-1, 3)
        gradient = alpha * (laplacian @ scores)
        log_p = special.log_softmax(scores[labeled_indices], 1)
        energy = np.sum(scores * gradient) / 2 - weights @ log_p[np.arange(len(codes)), codes]
        gradient[labeled_indices] += weights[:, None] * (np.exp(log_p) - np.eye(3)[codes])
        return energy, gradient.ravel()

    expected = optimize.minimize(
        compute_energy, np.zeros(4500), jac=True, method="L-BFGS-B", tol=1e-14
    )
    options = PropagationOptions(alpha=alpha, decay=decay)
    actual = minimize_energy(graph, labeled_indices, codes, options, context)
    assert compute_energy(actual.ravel().astype(float))[0] == pytest.approx(expected.fun, rel=1e-3)
    assert np.mean(actual.argmax(1) == expected.x.reshape(-1, 3).argmax(1)) > 0.99


def test_spread_labels_recovers_rings(rings):
    tl.spread_labels(rings, "partial", unlabelled=["?"])
    actual = rings.obs["partial_spread"].to_numpy(str)
    assert np.mean(actual[:1500] == np.char.add("ring", RING_CODES.astype(str))) > 0.9
    assert actual[1500:].tolist() == ["unknown"] * 3
    assert (actual[:1500:25] == rings.obs["partial"][:1500:25]).all()
    assert rings.uns["partial_spread"]["n_labelled"] == 60


def test_spread_labels_accepts_one_numeric_label(rings):
    rings.obs["single"] = [7] + [None] * 1502
    tl.spread_labels(rings, "single")
    assert set(rings.obs["single_spread"][:500]) == {"7.0"}


def test_spread_labels_reaches_cells_whose_scores_underflow():
    chain = sparse.eye(2000, k=1, format="csr")
    adata = anndata.AnnData(shape=(2000, 0), obsp={"connectivities": chain})
    adata.obs["ends"] = ["a", *[None] * 1998, "b"]
    tl.spread_labels(adata, "ends")
    assert adata.obs["ends_spread"].tolist() == ["a"] * 1000 + ["b"] * 1000


@pytest.mark.parametrize(
    ("options", "error_type", "message"),
    [
        ({}, ValueError, "has a label already"),
        ({"unlabelled": "??"}, ValueError, "Unknown unlabelled"),
        ({"unlabelled": "?", "neighbors_key": "other"}, KeyError, "Run sc.pp.neighbors"),
    ],
)
def test_spread_labels_rejects_invalid_options(rings, options, error_type, message):
    with pytest.raises(error_type, match=message):
        tl.spread_labels(rings, "partial", **options)
    assert list(rings.obs) == ["partial"]
