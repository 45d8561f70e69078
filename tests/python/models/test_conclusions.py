"""Conclusions drawn from the default model's output: a subset of ``make bench-conclusions``."""

import numpy as np
import pytest

from benchmarks import scores
from benchmarks.conclusions import SCENARIOS

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("load")]


def run_scenario(name, method="scmend"):
    return SCENARIOS[name](method, 0)


@pytest.mark.parametrize(
    ("name", "min_retained"),
    [
        ("effect-monocytes", 0.9),
        ("unannotated-monocytes", 0.7),
        ("unannotated-cd4", 0.7),
    ],
)
def test_effect_stays_in_its_cell_type(name, min_retained):
    actual = run_scenario(name)
    assert actual["effect_retained"] >= min_retained
    assert actual["control_significant"] <= 0.05
    assert abs(actual["control_change"]) <= 0.05


def test_effect_in_t_cells_is_retained_on_average():
    # The target is for the mean of three seeds, and a single seed can fall below it.
    runs = [SCENARIOS["effect-cd4"]("scmend", seed) for seed in range(3)]
    assert np.mean([run["effect_retained"] for run in runs]) >= 0.9
    assert max(run["control_significant"] for run in runs) <= 0.05


def test_random_labels_add_no_significant_genes():
    expected = run_scenario("random-labels-ignored")["significant_count"]
    assert run_scenario("random-labels-used")["significant_count"] <= expected


def test_donor_gene_stays_off_with_default_arguments():
    assert run_scenario("donor-gene")["off_mean"] <= 0.02


def test_every_knockout_retains_its_effect():
    assert run_scenario("knockouts")["min_retained"] >= 0.9


def test_lineage_genes_do_not_mark_subtypes():
    actual = run_scenario("lineage")
    assert actual["subtype_significant"] <= 0.1
    assert actual["subtype_markers"] <= 0.01


@pytest.mark.parametrize(
    ("name", "max_leakage"),
    [
        ("leakage-zheng_sorted", 1.03),
        ("leakage-pbmc3k", 1.04),
        ("leakage-pancreas_endocrine", 1.1),
        ("shallow-pbmc3k", 1.07),
        ("shallow-zheng_sorted", 1.15),
    ],
)
def test_marker_leakage_is_bounded(name, max_leakage):
    assert run_scenario(name)["leakage"] <= max_leakage


@pytest.mark.parametrize(
    "name", ["rare-han_bladder-25x20", "rare-pancreas_endocrine-25x5", "rare-pbmc3k-10x5"]
)
def test_rare_population_retains_its_markers(name):
    assert run_scenario(name)["markers_retained"] >= 0.75


def test_gradients_stay_smooth_and_retain_a_transient_peak():
    actual = run_scenario("gradients")
    baseline = run_scenario("gradients", "counts")
    assert actual["largest_step"] <= baseline["largest_step"]
    assert actual["trend_error"] <= baseline["trend_error"]
    assert actual["peak_retained"] == pytest.approx(1, abs=0.1)


def test_largest_step_distinguishes_a_step_from_a_ramp():
    ramp = np.arange(300.0)[:, None]
    library_size = np.ones(300)
    assert scores.compute_largest_step(ramp >= 150, library_size) == pytest.approx(1)
    assert scores.compute_largest_step(ramp, library_size) == pytest.approx(10 / 250)
