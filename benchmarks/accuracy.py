"""Score each method's output against independent measurements: ``make bench-accuracy``."""

from functools import partial

from benchmarks import datasets, experiments
from benchmarks.comparison import Scenario, run_comparison

SCENARIOS: dict[str, Scenario] = {
    **{
        f"held-out-{name}": partial(experiments.measure_held_out_counts, name=name)
        for name in datasets.UMI_DATASETS
    },
    "gating": experiments.measure_gating,
    **{
        f"latent-{name}": partial(experiments.measure_neighbor_accuracy, name=name)
        for name in ("zheng_sorted", "pbmc3k", "pancreas_endocrine", "han_bladder")
    },
}

if __name__ == "__main__":
    run_comparison("Accuracy", SCENARIOS, seed_count=1)
