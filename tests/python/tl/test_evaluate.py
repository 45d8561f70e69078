import anndata
import numpy as np
import pandas as pd
import pytest

import scmend
from benchmarks.scores import sum_axis
from scmend._utils.errors import Message
from scmend.tl import evaluate
from support import get_layer_names


def impute_mean(adata):
    return np.outer(sum_axis(adata.X, 1), sum_axis(adata.X, 0)) / adata.X.sum()


def oversmooth(adata):
    """Replace each cell by the mean profile of eight cells of its type."""
    library_size = sum_axis(adata.X, 1)[:, None]
    by_type = (adata.to_df() / library_size).groupby(adata.obs["kind"])
    return by_type.transform(lambda values: values[:8].mean()) * library_size


def test_evaluate_ranks_methods(adata):
    original = adata.copy()
    methods = ["thinning", impute_mean, oversmooth, {"estimate": "smooth"}]
    table = evaluate(adata, methods, label_key="kind")
    names = ["counts", "thinning", "impute_mean", "oversmooth", "estimate=smooth"]
    assert list(table.index) == names
    baseline, thinning, mean, oversmoothed, _ = table.itertuples()
    assert thinning.held_out_gain > baseline.held_out_gain + 0.03
    assert mean.gain_as_is == pytest.approx(0, abs=1e-6)
    assert thinning.masked_mse < baseline.masked_mse / 3
    assert thinning.false_markers < 0.1
    assert oversmoothed.false_markers > 0.5
    assert thinning.false_correlations < 0.01
    assert oversmoothed.false_correlations > 0.3
    assert thinning.ari > 0.99
    assert abs(mean.ari) < 0.05
    assert table.attrs["n_held_out"] == pytest.approx(adata.X.sum() / 10, rel=0.1)
    assert not (original.X != adata.X).nnz
    assert (get_layer_names(adata), list(adata.uns), list(adata.var)) == (set(), [], [])


def pool_by(*keys):
    """Return a method that gives each group of cells its pooled profile."""

    def impute(adata):
        totals = adata.to_df().groupby([adata.obs[key] for key in keys]).transform("sum")
        return totals.div(totals.sum(axis=1), axis=0).mul(sum_axis(adata.X, 1), axis=0)

    return impute


def test_evaluate_scores_type_specific_effects(adata):
    methods = {
        "default": "thinning",
        "interaction": pool_by("kind", "condition_0"),
        "types": pool_by("kind"),
        "conditions": pool_by("condition_0"),
    }
    table = evaluate(adata, methods)
    retained = table["effect_retained"]
    spillover = table["effect_spillover"]
    assert retained[["counts", "interaction"]].tolist() == pytest.approx([1, 1], abs=0.01)
    assert retained["types"] == pytest.approx(0, abs=0.01)
    # A third of the cells respond, so one effect for all cells has about a third of the size.
    assert [retained["conditions"], spillover["conditions"]] == pytest.approx([0.3, 0.3], abs=0.1)
    assert retained["default"] > 0.75
    assert spillover[["counts", "interaction", "default"]].max() < 0.1
    assert table["lineage_markers"]["types"] > 0.15
    assert table["lineage_markers"][["counts", "default"]].max() < 0.1


def test_evaluate_withholds_the_condition_with_the_samples(adata):
    def score(**options):
        return evaluate(adata, **options)["effect_retained"]["thinning"]

    assert score(batch_key=None) == score()
    adata.obs["donor"] = adata.obs["cohort"]
    assert score(batch_key=None) < score() - 0.05


def test_evaluate_accepts_the_largest_number_of_groups(adata):
    adata.obs["pair"] = np.arange(adata.n_obs) // 2
    table = evaluate(adata[:100].copy(), batch_key="pair")
    assert table["masked_mse"]["thinning"] < table["masked_mse"]["counts"]
    assert table["effect_retained"].isna().all()


def test_evaluate_allows_functions_to_reorder_or_mutate_their_input(adata):
    def reverse(train):
        train.X = train.X.toarray()
        return train[::-1, ::-1]

    def overwrite(train):
        train.X.data[:] = 1
        return train.X

    table = evaluate(adata, [overwrite, reverse]).drop(columns="seconds")
    pd.testing.assert_series_equal(table.loc["reverse"], table.loc["counts"], check_names=False)
    assert "ari" not in table


def test_evaluate_samples_the_same_cells_from_a_backed_file(adata, tmp_path):
    adata.write_h5ad(tmp_path / "in.h5ad")
    backed = anndata.read_h5ad(tmp_path / "in.h5ad", backed="r")
    expected = evaluate(adata, max_cells=150, batch_key="cohort")
    actual = evaluate(backed, max_cells=150, batch_key="cohort", n_jobs=1)
    assert actual.attrs["n_cells"] == 150
    pd.testing.assert_frame_equal(actual.drop(columns="seconds"), expected.drop(columns="seconds"))


@pytest.mark.parametrize(
    ("methods", "options", "error_type", "message"),
    [
        ("thining", {}, ValueError, "Did you mean 'thinning'"),
        ([impute_mean, impute_mean], {}, ValueError, "unique names"),
        ({"counts": impute_mean}, {}, ValueError, "other than 'counts'"),
        ({"a": lambda x: scmend.pp.impute(x, copy=True)}, {}, ValueError, "the layer 'imputed'"),
        ([3], {}, TypeError, "Each element of methods must be .* got 3"),
        (3, {}, TypeError, "Each element of methods must be .* got 3"),
        ("deepimpute", {"batch_key": "cohort"}, ValueError, "does not support groups"),
        ({"in place": lambda _: None}, {}, ValueError, "'in place' must .* 400 cells.* NoneType"),
        ({"nan": lambda x: np.full(x.shape, np.nan)}, {}, ValueError, "missing or infinite"),
        ([], {"label_key": "kinds"}, KeyError, "Did you mean 'kind'"),
        ([], {"label_key": "constant"}, ValueError, "label_key must have two or more labels"),
        ([], {"max_cells": 5}, ValueError, "max_cells must"),
    ],
)
def test_evaluate_rejects_invalid_arguments(adata, methods, options, error_type, message):
    adata.obs["constant"] = "a"
    with pytest.raises(error_type, match=message):
        evaluate(adata, methods, **options)


def test_evaluate_rejects_too_few_cells(adata):
    with pytest.raises(ValueError, match="at least 20 cells x 5 genes; got 10 cells") as error:
        evaluate(adata[:10].copy())
    assert isinstance(error.value.args[0], Message)
