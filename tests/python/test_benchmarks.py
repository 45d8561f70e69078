"""The code that compares methods in benchmarks/, without the peers' environments."""

import numpy as np
import pytest
from scipy import sparse

from benchmarks import experiments, overview, scores
from benchmarks.comparison import run_comparison


def test_overview_table_matches_topic_pages():
    assert overview.OVERVIEW_PATH.read_text("utf-8") == overview.render_overview()


def test_neighbor_accuracy_weights_labels_equally():
    # The two cells of label "c" are outvoted by their neighbors of label "a".
    labels = np.repeat(["a", "b", "c"], [30, 30, 2])
    embedding = np.random.default_rng(0).normal(size=(62, 2)) + 100 * (labels == "b")[:, None]
    assert scores.compute_neighbor_accuracy(embedding, labels) == pytest.approx(2 / 3)


@pytest.mark.parametrize(("batch_shift", "expected"), [(0, 1), (100, 0)])
def test_batch_mixing_detects_separated_batches(batch_shift, expected):
    rng = np.random.default_rng(0)
    batches, labels = rng.integers(2, size=(2, 1000))
    embedding = rng.normal(size=(1000, 2)) + np.c_[batch_shift * batches, 100 * labels]
    actual = scores.compute_batch_mixing(embedding, batches, labels)
    assert actual == pytest.approx(expected, abs=0.05)


def test_comparison_averages_seeds_and_skips_slow_peers(monkeypatch, capsys):
    def measure_gain(method, seed):
        counts = sparse.csr_matrix(np.full((1001, 1), seed, np.float32))
        return {"gain": experiments.impute(method, counts, seed).mean()}

    monkeypatch.setattr("sys.argv", ["accuracy", "large", "--methods", "counts", "scvi"])
    monkeypatch.setattr("benchmarks.comparison.silence_warnings", lambda: None)
    run_comparison("Accuracy", {"large": measure_gain, "other": measure_gain}, seed_count=3)
    assert capsys.readouterr().out.endswith("| large | Held-out gain | 1.0000 | not run |\n")
