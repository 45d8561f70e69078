import anndata
import numpy as np
import pytest
import torch
from scipy import sparse

import scmend
from scmend._utils.errors import Message

FAST_OPTIONS = {"method": "deepimpute", "sub_outputdim": 32, "NN_lim": 96, "max_epochs": 4}
ACTIVATIONS = {"relu": lambda x: np.maximum(x, 0), "tanh": np.tanh, "linear": lambda x: x}


@pytest.fixture(scope="module")
def counts():
    return scmend.simulate(300, 250, depth=1500, de_location=1, de_share=0.3).X


@pytest.fixture(scope="module")
def result(counts):
    return scmend.fit(counts, **FAST_OPTIONS).apply(counts)


def strip_padding(gene_indices):
    return [row[row >= 0] for row in gene_indices]


def predict_reference(networks, counts):
    """Return the target genes and their predictions, by the published forward pass in float64."""
    log_counts = np.log1p(counts.toarray().astype(float))
    matrices = networks.weights[::2]
    biases = networks.weights[1::2]
    targets = strip_padding(networks.targets)
    predictions = []
    for index, predictors in enumerate(strip_padding(networks.predictors)):
        values = log_counts[:, predictors]
        for matrix, bias, activation in zip(matrices, biases, networks.activations, strict=False):
            weights = matrix[index, : values.shape[1]]
            values = ACTIVATIONS[activation](values @ weights + bias[index])
        softplus = np.logaddexp(0, values @ matrices[-1][index] + biases[-1][index])
        predictions.append(np.expm1(softplus)[:, : len(targets[index])])
    return np.concatenate(targets), np.hstack(predictions)


def test_gene_selection_matches_published_rules(counts):
    dense = counts.toarray().astype(float)
    options = FAST_OPTIONS | {"NN_lim": 70, "mode": "progressive", "ntop": 3}
    networks = scmend.fit(counts, **options).networks
    ranking = np.argsort(-dense.var(0, ddof=1) / (1 + dense.mean(0)))
    np.testing.assert_array_equal(networks.targets, ranking[:96].reshape(3, 32))
    variable_genes = np.flatnonzero(dense.std(0) > 0)
    for targets, actual in zip(networks.targets, strip_padding(networks.predictors), strict=True):
        candidates = np.setdiff1d(variable_genes, targets)
        correlation = np.corrcoef(dense[:, targets].T, dense[:, candidates].T)[:32, 32:]
        assert set(actual) == set(candidates[np.argsort(-np.abs(correlation))[:, :3]].ravel())


@pytest.mark.parametrize("policy", ["smooth", "restore", "max"])
def test_policy_matches_reference(counts, result, policy):
    genes, predicted = predict_reference(result.model.networks, counts)
    dense = counts.toarray()
    expected = {
        "smooth": predicted,
        "restore": np.where(dense[:, genes] > 0, dense[:, genes], predicted),
        "max": np.maximum(dense[:, genes], predicted),
    }
    actual = scmend.pp.impute(counts, model=result.model, policy=policy)
    np.testing.assert_allclose(actual[:, genes], expected[policy], rtol=5e-3)
    np.testing.assert_array_equal(np.delete(actual, genes, 1), np.delete(dense, genes, 1))


@pytest.mark.slow
def test_deepimpute_beats_gene_means_on_masked_entries(counts):
    training, held_out = scmend.pp.mask_counts(counts, method="uniform", n_per_cell=5)
    adata = anndata.AnnData(training)
    scmend.pp.impute(adata, method="deepimpute", sub_outputdim=40, max_epochs=150)
    targets = np.log1p(held_out.toarray())
    log_counts = np.log1p(training.toarray())
    weighted_means = (log_counts**2).sum(0) / log_counts.sum(0).clip(1e-9)

    def compute_mse(predictions):
        return np.mean((predictions - targets)[targets > 0] ** 2)

    assert compute_mse(np.log1p(adata.layers["imputed"])) < 0.9 * compute_mse(weighted_means)
    assert 5 < adata.uns["imputed"]["fit"]["trained_epochs"] < 150
    assert adata.uns["imputed"]["fit"]["test_correlation"] > 0.8


def test_early_stopping_restores_best_epoch(counts):
    n_validation_calls = 0

    def compute_increasing_loss(observed, predicted):
        nonlocal n_validation_calls
        if not predicted.requires_grad:
            n_validation_calls += 1
        return observed * (observed - predicted) ** 2 + 100 * n_validation_calls

    options = FAST_OPTIONS | {"max_epochs": 50, "patience": 3, "loss": compute_increasing_loss}
    actual = scmend.fit(counts, **options, n_jobs=1)
    expected = scmend.fit(counts, **FAST_OPTIONS | {"max_epochs": 1})
    assert actual.findings()["trained_epochs"] == 4
    np.testing.assert_equal(actual.networks.weights, expected.networks.weights)


def test_result_depends_on_seed_but_not_on_threads_or_block(counts, result):
    torch_rng_state = torch.get_rng_state()
    torch_thread_count = torch.get_num_threads()
    expected = result.block()
    np.testing.assert_array_equal(scmend.pp.impute(counts, n_jobs=1, **FAST_OPTIONS), expected)
    genes = result.model.networks.targets[::-1, 3]
    np.testing.assert_array_equal(result.block([7, 2], genes), expected[[7, 2]][:, genes])
    assert not np.array_equal(scmend.pp.impute(counts, rng=1, **FAST_OPTIONS), expected)
    assert torch.equal(torch.get_rng_state(), torch_rng_state)
    assert torch.get_num_threads() == torch_thread_count


def test_result_is_independent_of_container(counts, result, container):
    actual = scmend.pp.impute(container(counts), **FAST_OPTIONS)
    np.testing.assert_array_equal(actual, result.block())


def test_saved_model_and_compact_form_round_trip(counts, result, tmp_path):
    result.model.save(tmp_path / "model.npz")
    adata = anndata.AnnData(counts)
    scmend.pp.impute(adata, model=tmp_path / "model.npz", lazy=True, policy="max")
    scmend.write(tmp_path / "out.h5ad", adata, compact=True)
    subset = anndata.read_h5ad(tmp_path / "out.h5ad")[10:, adata.var["imputed_filled"]]
    assert subset.n_vars == 96
    expected = result.block(slice(10, None), result.model.is_imputed, estimate="max")
    np.testing.assert_array_equal(scmend.get.imputed(subset, subset.var_names), expected)


def test_impute_rejects_model_of_another_method(counts):
    with pytest.raises(ValueError, match="the model is 'thinning'"):
        scmend.pp.impute(counts, method="deepimpute", model=scmend.fit(counts))


def test_absent_predictor_is_fixed_at_training_mean(counts):
    names = [f"g{j}" for j in range(250)]
    model = scmend.fit(counts, gene_names=names, **FAST_OPTIONS)
    absent = model.networks.predictors[0, :5]
    present = np.setdiff1d(np.arange(250), absent)[::-1]
    dense = counts.toarray()
    actual = model.apply(dense[:, present], gene_names=np.take(names, present)).block()
    dense[:, absent] = np.expm1(np.log1p(dense[:, absent]).mean(0))
    expected = model.apply(dense, check_counts=False).block()[:, present]
    np.testing.assert_allclose(actual, expected, rtol=5e-3)


def test_predictions_are_capped_at_twice_the_largest_training_log(counts, result):
    model = result.model
    values = model.apply(counts * 1e8).block(None, model.is_imputed, estimate="smooth")
    assert values.max() == pytest.approx((1 + counts.max()) ** 2 - 1)


@pytest.mark.parametrize(
    ("options", "n_targets"),
    [
        ({"genes_to_impute": ["gene3"]}, 1),
        ({"genes_to_impute": [f"gene{j}" for j in range(40)], "sub_outputdim": 16}, 40),
        ({"n_pred": 20, "NN_lim": 64.0, "sub_outputdim": 32}, 64),
        ({"cell_subset": 50.0, "NN_lim": 10, "sub_outputdim": 10, "loss": "mae"}, 10),
        ({"cell_subset": 0.02, "minVMR": 1e9, "sub_outputdim": 8}, 8),
        (
            {
                "architecture": [
                    {"type": "dropout", "rate": 0.1},
                    {"type": "dense", "neurons": 20, "activation": "tanh", "extra": 1},
                    {"type": "dense", "neurons": 9},
                ]
            },
            300,
        ),
    ],
)
@pytest.mark.slow
def test_edge_case_options_match_reference(adata, options, n_targets, tmp_path):
    options = {"method": "deepimpute", "max_epochs": 2} | options
    genes, predicted = predict_reference(scmend.fit(adata, **options).networks, adata.X)
    expected = adata.X.toarray()
    expected[:, genes] = np.where(expected[:, genes] > 0, expected[:, genes], predicted)
    scmend.pp.impute(adata, **options)
    assert len(genes) == n_targets
    assert set(np.flatnonzero(adata.var["imputed_filled"])) == set(genes)
    np.testing.assert_allclose(adata.layers["imputed"], expected, rtol=5e-3)
    adata.write_h5ad(tmp_path / "out.h5ad")


def test_deepimpute_handles_few_cells_and_skips_antibodies():
    counts = np.random.default_rng(0).poisson([0.5] * 6 + [90], (8, 7))
    adata = anndata.AnnData(sparse.csr_matrix(counts))
    adata.var["feature_types"] = ["Gene Expression"] * 6 + ["Antibody Capture"]
    scmend.pp.impute(adata, method="deepimpute", max_epochs=2)
    assert adata.var["imputed_filled"].tolist() == [True] * 6 + [False]
    assert (adata.layers["imputed"] > 0).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_key": "cohort"}, "does not support groups"),
        ({"estimate": "draw"}, "Unknown estimate or policy 'draw'"),
        ({"policy": "restor"}, "Did you mean 'restore'"),
        ({"policy": "max", "estimate": "max"}, "Pass one"),
        ({"dropout": True}, "an option of method='thinning'"),
        ({"method": "thinning", "NN_lim": 5}, "an option of method='deepimpute'"),
        ({"method": "thinning", "policy": "max"}, "Unknown option 'policy'"),
        ({"NN_lim": 5, "minVMR": 2}, "Pass one"),
        ({"genes_to_impute": ["gene1", "nope"]}, "unknown: 'nope'"),
        ({"cell_subset": 1e-4}, "cell_subset=0.0001 selects 0 of 400"),
        ({"batch_size": 0}, "batch_size must be an integer >= 1"),
        ({"architecture": []}, "at least one dense layer"),
        ({"architecture": 256}, "architecture must be a list of dicts"),
        ({"loss": lambda y, p: p * np.nan + y}, "never finite"),
    ],
)
def test_deepimpute_rejects_invalid_options(adata, options, message):
    with pytest.raises((TypeError, ValueError, FloatingPointError), match=message) as error:
        scmend.pp.impute(adata, **{"method": "deepimpute"} | options)
    assert isinstance(error.value.args[0], Message)
    assert not adata.layers
