"""The invariants in docs/model.md, on simulated counts."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_info

import scmend
from benchmarks import scores
from support import (
    assert_totals_kept,
    fit_and_apply,
    get_structured_mask,
    simulate_null_means,
    to_dense,
)


@st.composite
def count_matrices(draw):
    """Draw groups, and small counts of any depth and structure with empty rows and columns."""
    rng = np.random.default_rng(draw(st.integers(0, 10_000)))
    n_cells = draw(st.sampled_from([1, 2, 10, 20, 130, 500]))
    n_genes = draw(st.sampled_from([1, 3, 7, 33, 200]))
    profiles = np.tile(rng.lognormal(draw(st.sampled_from([-3, 0, 3, 9])), 1.5, n_genes), (3, 1))
    profiles *= rng.lognormal(0, 1.5, (3, n_genes)) ** (
        rng.random(n_genes) < draw(st.sampled_from([0, 0.1, 1]))
    )
    dispersion = draw(st.sampled_from([0.01, 0.3, 5]))
    mean = profiles[rng.integers(3, size=n_cells)] * rng.lognormal(0, 0.5, (n_cells, 1))
    counts = rng.poisson(mean * rng.gamma(1 / dispersion, dispersion, (n_cells, n_genes)))
    counts[rng.random(n_cells) < 0.1] = 0
    counts[:, rng.random(n_genes) < 0.1] = 0
    counts[0, 0] += 1
    return counts, rng.integers(draw(st.integers(1, 4)), size=n_cells)


@settings(max_examples=120)
@given(count_matrices())
@pytest.mark.slow
def test_output_is_finite_and_preserves_totals(case):
    counts, groups = case
    result = fit_and_apply(counts, groups)
    values = result.block()
    assert_totals_kept(values, counts)
    differs = result.model.gene_summary()["differs_by_group"]
    for group in np.unique(groups):
        expected, actual = (
            x[groups == group][:, differs].sum(0, dtype="d") for x in (counts, values)
        )
        np.testing.assert_allclose(actual[expected >= 100], expected[expected >= 100], rtol=0.02)
    for estimate in ("smooth", "draw"):
        values = result.block(estimate=estimate, scale="log1p")
        assert np.isfinite(values).all()
        assert values.min() >= 0
        assert not values[~counts.any(1)].any()
        assert not values[:, ~counts.any(0)].any()


def test_donor_specific_gene_stays_zero_in_other_donors(adata):
    counts = to_dense(adata.X)
    donor = adata.obs["cohort"].to_numpy()
    counts[:, -1] = np.random.default_rng(0).poisson(1.5 * (donor == "a"))
    result = fit_and_apply(counts, donor)
    assert not result.block(donor == "b", [-1]).any()
    assert result.block(donor == "a", [-1]).min() > 0.2
    assert np.flatnonzero(result.model.gene_summary()["differs_by_group"]).tolist() == [299]


def test_unseen_group_gets_pooled_mean(adata):
    counts = to_dense(adata.X)
    donor = adata.obs["cohort"].to_numpy()
    counts[:, -1] = np.random.default_rng(0).poisson(np.where(donor == "a", 3, 1))
    model = scmend.fit(counts, groups=donor)
    means = {}
    for name in "abc":
        values = model.apply(counts, groups=[name] * 400).block(estimate="smooth")
        np.testing.assert_allclose(values.sum(1, dtype="d"), counts.sum(1), rtol=1e-6)
        means[name] = values[:, -1].mean()
    assert means == pytest.approx({"a": 3, "b": 1, "c": 2}, rel=0.15)


@pytest.mark.parametrize("with_structure", [True, False])
def test_unstructured_genes_preserve_ranks_and_ties(adata, with_structure):
    counts = (
        to_dense(adata.X)
        if with_structure
        else np.random.default_rng(0).poisson(simulate_null_means(400, 300))
    )
    result = fit_and_apply(counts)
    unstructured = np.flatnonzero(~get_structured_mask(result))
    assert len(unstructured) > 100
    before = counts[:, unstructured] / counts.sum(1, keepdims=True, dtype="d")
    after = result.block(None, unstructured, scale="log1p")
    order = np.argsort(before, 0)
    output_steps = np.diff(np.take_along_axis(after, order, 0), axis=0)
    input_steps = np.diff(np.take_along_axis(before, order, 0), axis=0)
    assert (output_steps >= -2e-7 * after.max(0)).all()
    assert (output_steps[input_steps > 1e-4] > 0).all()
    assert all(len(set(a[b == 0])) <= 1 for a, b in zip(after.T, before.T, strict=True))


@pytest.mark.parametrize("options", [{}, {"method": "deepimpute", "NN_lim": 32, "max_epochs": 1}])
def test_blocks_do_not_keep_the_model_alive(adata, options):
    result = scmend.fit(adata.X, **options).apply(adata.X)
    result.block(slice(5))
    model = weakref.ref(result.model)
    del result
    gc.collect()
    assert model() is None


def test_large_counts_are_nearly_unchanged():
    rng = np.random.default_rng(0)
    mean = simulate_null_means(300, 200, log_mean=9)
    mean[:150, :40] *= 3
    counts = rng.poisson(mean * rng.gamma(5, 0.2, mean.shape))
    assert np.quantile(np.abs(scmend.pp.impute(counts) / counts.clip(1) - 1), 0.99) < 0.02


def test_error_is_reduced_for_downsampled_counts():
    adata = scmend.simulate(800, 1000, depth=20_000, de_location=0.8)
    counts = np.random.default_rng(0).binomial(to_dense(adata.X).astype(int), 0.05)
    truth = adata.layers["true_rate"] * 0.05
    assert (
        scores.compute_log_mse(scmend.pp.impute(counts), truth)
        < scores.compute_log_mse(counts, truth) / 8
    )


@pytest.fixture(scope="module")
def result(_session_adata):
    return fit_and_apply(_session_adata.X, _session_adata.obs["cohort"])


@settings(max_examples=60)
@given(
    st.lists(st.integers(-400, 399), max_size=70) | st.slices(400),
    st.lists(st.integers(-300, 299), max_size=40) | st.slices(300),
    st.sampled_from(["posterior", "smooth", "draw"]),
    st.sampled_from(["counts", "log1p"]),
)
def test_block_equals_slice_of_full_output(result, cells, genes, estimate, scale):
    full = result.block(estimate=estimate, scale=scale)
    block = result.block(cells, genes, estimate=estimate, scale=scale)
    np.testing.assert_array_equal(block, full[cells][:, genes])


@pytest.mark.slow
def test_result_depends_on_rng_and_not_on_n_jobs(adata):
    first = scmend.pp.impute(adata.X, estimate="draw", n_jobs=1)
    for n_jobs in (2, 5):
        np.testing.assert_array_equal(
            scmend.pp.impute(adata.X, estimate="draw", n_jobs=n_jobs), first
        )
    same = scmend.pp.impute(adata.X, estimate="draw", rng=np.random.default_rng(0))
    np.testing.assert_array_equal(same, first)
    assert not np.array_equal(scmend.pp.impute(adata.X, estimate="draw", rng=1), first)


def test_impute_is_fit_then_apply_then_block(adata, result):
    scmend.pp.impute(adata, batch_key="cohort")
    np.testing.assert_array_equal(adata.layers["imputed"], result.block())


def test_concurrent_calls_agree_and_restore_global_state(adata):
    def get_global_state():
        pools = {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}
        seeds = np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()  # noqa: NPY002
        workers = [t for t in threading.enumerate() if t.name.startswith("scmend")]
        return pools, seeds, torch.get_num_threads(), workers

    expected = scmend.pp.impute(adata.X)
    before = get_global_state()
    with ThreadPoolExecutor(3) as pool:
        for values in pool.map(scmend.pp.impute, [adata.X] * 3):
            np.testing.assert_array_equal(values, expected)
    assert get_global_state() == before
