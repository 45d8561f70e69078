"""Differential expression between groups of cells, with p-values from the counts."""

from scmend._differential.design import plan_comparisons
from scmend._differential.driver import RESULT_COLUMNS, compare_counts, log_summary

__all__ = ["RESULT_COLUMNS", "compare_counts", "log_summary", "plan_comparisons"]
