"""The functions that R calls, by remote name.

R passes every argument by keyword, so the keys here and the functions' parameter names must match
the calls of ``call_python()`` in the R package.
"""

from collections.abc import Callable
from typing import Any

from scmend._models import check_same_model, check_same_output, filter_sample_names
from scmend._r_bridge import (
    clustering,
    differential,
    evaluation,
    imputation,
    missing,
    report,
    uncertainty,
)

REMOTE_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "filter_sample_names": filter_sample_names,
    "check_same_model": check_same_model,
    "check_same_output": check_same_output,
    "fit_model": imputation.fit_model,
    "save_model": imputation.save_model,
    "load_model": imputation.load_model,
    "impute_counts": imputation.impute_counts,
    "open_compact_result": imputation.open_compact_result,
    "write_block": imputation.write_block,
    "correlate_genes": imputation.correlate_genes,
    "summarize_posterior": uncertainty.summarize_posterior,
    "split_counts": uncertainty.split_counts,
    "find_consensus_clusters": clustering.find_consensus_clusters,
    "compute_reference_profiles": clustering.compute_reference_profiles,
    "project_onto_reference": clustering.project_onto_reference,
    "propagate_labels": clustering.propagate_labels,
    "refit_embedding": clustering.refit_embedding,
    "compare_groups": differential.compare_groups,
    "run_rspr": evaluation.run_rspr,
    "start_benchmark": evaluation.start_benchmark,
    "score_estimate": evaluation.score_r_estimate,
    "write_report": report.write_report,
    "fill_missing": missing.fill_missing,
    "pool_estimates": missing.pool_estimates,
}
