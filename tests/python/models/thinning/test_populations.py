"""Effects stay in the cell populations that have them, on simulated counts with known truth."""

import numpy as np
import pytest

from support import assert_totals_kept, fit_and_apply

N_CELLS = 1800
LINEAGE_GENES = slice(200, 300)
TREATED_GENES = slice(300, 310)
DONOR_GENE = 310


@pytest.fixture(scope="module")
def cells():
    """Types 0 and 1 form one lineage, and 2 and 3 another. Only type 2 responds to treatment."""
    rng = np.random.default_rng(0)
    cell_type = rng.integers(4, size=N_CELLS)
    is_treated = rng.random(N_CELLS) < 0.5
    donor = rng.integers(6, size=N_CELLS)
    profiles = np.tile(rng.lognormal(-0.5, 1, 500), (4, 1))
    profiles[:, :200] *= 3 * rng.lognormal(0, 1, (2, 200)).repeat(2, 0)
    profiles[:, :50] *= rng.lognormal(0, 0.7, (4, 50))
    profiles[:, LINEAGE_GENES] = np.outer([1, 1, 0.25, 0.25], rng.uniform(0.2, 1.5, 100))
    profiles[:, TREATED_GENES] = 1.5
    # Equal totals, so that a constant rate is also a constant fraction of the library.
    profiles[:, :200] *= (1500 - profiles[:, 200:].sum(1, keepdims=True)) / profiles[:, :200].sum(
        1, keepdims=True
    )
    rates = profiles[cell_type]
    rates[is_treated & (cell_type == 2), TREATED_GENES] /= 4
    rates[:, DONOR_GENE] = np.where(donor < 3, 2, 0.004)
    counts = rng.poisson(rates * rng.lognormal(0, 0.3, (N_CELLS, 1)))
    return counts, cell_type, np.column_stack([is_treated, donor])


@pytest.fixture(scope="module")
def result(cells):
    return fit_and_apply(cells[0], cells[2])


def get_fraction_with_tied_zeros(values, counts):
    return np.mean([len(set(a[b == 0])) <= 1 for a, b in zip(values.T, counts.T, strict=True)])


def test_totals_are_kept(cells, result):
    assert_totals_kept(result.block(), cells[0])


def test_lineage_genes_keep_their_ties_within_the_lineage(cells, result):
    counts, cell_type, _ = cells
    assert result.model.gene_summary()["structured"][LINEAGE_GENES].all()
    values = result.block(cell_type < 2, LINEAGE_GENES, scale="log1p")
    assert get_fraction_with_tied_zeros(values, counts[cell_type < 2, LINEAGE_GENES]) >= 0.9


@pytest.mark.slow
def test_leaves_that_divide_noise_do_not_break_ties(cells):
    """Without the parent's confirmation of a difference between siblings, the mean is 0.90."""
    counts, cell_type, _ = cells
    fractions = [
        get_fraction_with_tied_zeros(
            fit_and_apply(counts, rng=seed).block(cell_type < 2, LINEAGE_GENES, scale="log1p"),
            counts[cell_type < 2, LINEAGE_GENES],
        )
        for seed in range(8)
    ]
    assert np.mean(fractions) >= 0.93


def test_treatment_effect_stays_in_its_cell_type(cells, result):
    counts, cell_type, groups = cells
    values = result.block(None, TREATED_GENES) / counts.sum(1, keepdims=True)
    is_treated = groups[:, 0] == 1
    changes = [
        np.log2(values[in_type & is_treated].mean(0) / values[in_type & ~is_treated].mean(0))
        for in_type in cell_type == np.arange(4)[:, None]
    ]
    assert np.median(changes[2]) < -1.8
    assert np.abs(np.delete(changes, 2, 0)).max() < 0.05


def test_donor_effect_is_shared_by_all_types(cells, result):
    donor = cells[2][:, 1]
    values = result.block(None, [DONOR_GENE])
    assert values[donor >= 3].mean() < 0.02
    assert values[donor < 3].min() > 0.3


@pytest.mark.parametrize("n_groups", [2, 8, 60])
def test_random_groups_have_no_effect(cells, n_groups):
    groups = np.random.default_rng(n_groups).integers(n_groups, size=N_CELLS)
    result = fit_and_apply(cells[0], groups)
    assert not result.model.gene_summary()["differs_by_group"].any()


def test_latent_representation_is_centered(result):
    assert np.abs(result.latent.mean(0)).max() < 1e-3 * result.latent.std()


@pytest.mark.parametrize("seed", [2, 3])
def test_effect_that_divides_a_cell_type_is_kept(seed):
    rng = np.random.default_rng(seed)
    cell_type = rng.integers(3, size=900)
    is_treated = rng.random(900) < 0.5
    profiles = np.tile(rng.lognormal(-0.5, 1.2, 300), (3, 1))
    profiles[:, :90] *= rng.lognormal(0, 1, (3, 90))
    profiles[:, -10:] = 1.5
    rates = profiles[cell_type]
    rates[is_treated & (cell_type == 0), -10:] /= 4
    counts = rng.poisson(rates)
    values = fit_and_apply(counts, is_treated).block(None, slice(-10, None))
    treated, control = (values[(cell_type == 0) & arm].mean() for arm in (is_treated, ~is_treated))
    assert np.log2(treated / control) < -1.8


def test_nearly_empty_group_does_not_unpool_genes(cells):
    counts = cells[0].copy()
    counts[0] = 0
    counts[0, 311 + counts[:, 311:].sum(0).argmin()] = 1
    expected, actual = (
        fit_and_apply(counts, groups).model.gene_summary()["structured"].sum()
        for groups in (None, np.arange(N_CELLS) == 0)
    )
    assert actual == expected
