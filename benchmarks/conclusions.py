"""Test conclusions drawn from each method's output: ``make bench-conclusions``."""

from functools import partial

from benchmarks import datasets, experiments
from benchmarks.comparison import Scenario, run_comparison


def _create_effect_scenario(cell_type: str, gene_count: int, batch_key: str | None) -> partial:
    return partial(
        experiments.measure_type_specific_effect,
        cell_type=cell_type,
        gene_count=gene_count,
        batch_key=batch_key,
    )


SCENARIOS: dict[str, Scenario] = {
    **{
        f"null-{name}": partial(experiments.measure_null_genes, name=name)
        for name in ("pbmc3k", "pancreas_endocrine")
    },
    "effect-monocytes": _create_effect_scenario(experiments.MONOCYTES, 40, "arm"),
    "effect-cd4": _create_effect_scenario(experiments.CD4_T_CELLS, 20, "arm"),
    "effect-nk": _create_effect_scenario(experiments.NK_CELLS, 20, "arm"),
    "effect-one-gene": _create_effect_scenario(experiments.CD4_T_CELLS, 1, "arm"),
    "unannotated-monocytes": _create_effect_scenario(experiments.MONOCYTES, 40, None),
    "unannotated-cd4": _create_effect_scenario(experiments.CD4_T_CELLS, 20, None),
    "random-labels-used": partial(experiments.measure_random_labels, batch_key="arm"),
    "random-labels-ignored": partial(experiments.measure_random_labels, batch_key=None),
    "donor-gene": experiments.measure_donor_gene,
    "knockouts": experiments.measure_knockouts,
    "lineage": experiments.measure_lineage_genes,
    **{
        f"leakage-{name}": partial(experiments.measure_leakage, name=name)
        for name in ("zheng_sorted", "pbmc3k", "pancreas_endocrine")
    },
    "shallow-pbmc3k": partial(experiments.measure_leakage, name="pbmc3k", depth_fraction=0.15),
    # The mean library size falls from 1,987 to 250.
    "shallow-zheng_sorted": partial(
        experiments.measure_leakage, name="zheng_sorted", depth_fraction=0.126
    ),
    **{
        f"rare-{name}-{cell_count}x{marker_count}": partial(
            experiments.measure_rare_population,
            name=name,
            cell_count=cell_count,
            marker_count=marker_count,
        )
        for name in datasets.UMI_DATASETS
        for cell_count, marker_count in ((25, 20), (25, 5), (10, 5))
    },
    "gradients": experiments.measure_gradients,
    "integration": experiments.measure_integration,
}

if __name__ == "__main__":
    run_comparison("Conclusions", SCENARIOS, seed_count=3)
