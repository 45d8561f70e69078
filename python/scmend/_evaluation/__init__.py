"""Evaluate imputation methods from the counts alone, by count splitting and control genes."""

from scmend._evaluation.audit import compare_means
from scmend._evaluation.benchmark import DEFAULT_MAX_CELLS, HoldoutBenchmark, sample_cells
from scmend._evaluation.correlation import check_correlation_size, compute_expression_correlation
from scmend._evaluation.driver import BASELINE_NAME, start_evaluation
from scmend._evaluation.metric_info import METRICS, get_display_names
from scmend._evaluation.metrics import cluster_cells
from scmend._evaluation.preprocessing import (
    compute_principal_components,
    log_normalize_dense,
    select_variable_genes,
)
from scmend._evaluation.scoring import score_estimate
from scmend._evaluation.splitting import CountSplit, CountSplitter, EntryMasker
from scmend._evaluation.verdict import Verdict, compute_verdict

__all__ = [
    "BASELINE_NAME",
    "DEFAULT_MAX_CELLS",
    "METRICS",
    "CountSplit",
    "CountSplitter",
    "EntryMasker",
    "HoldoutBenchmark",
    "Verdict",
    "check_correlation_size",
    "cluster_cells",
    "compare_means",
    "compute_expression_correlation",
    "compute_principal_components",
    "compute_verdict",
    "get_display_names",
    "log_normalize_dense",
    "sample_cells",
    "score_estimate",
    "select_variable_genes",
    "start_evaluation",
]
