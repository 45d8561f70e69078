"""The steps of ``compare_groups`` that Python and R share."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from scmend._differential import compare_counts, log_summary, plan_comparisons
from scmend._matrix import ValidatedCounts
from scmend._models import filter_sample_names, is_auto, select_sample_columns, validate_options
from scmend._utils.context import ExecutionContext, open_context
from scmend._utils.types import BoolArray, SeedLike
from scmend._utils.validation import create_rng, validate_columns


def run_comparisons(
    read_counts: Callable[[ExecutionContext], ValidatedCounts],
    read_annotations: Callable[[list[str]], pd.DataFrame],
    column_names: Sequence[str],
    *,
    groupby: str,
    groups: Any = "all",
    reference: Any = "rest",
    sample_key: str | Sequence[str] | None = "auto",
    within: str | None = None,
    covariates: str | Sequence[str] | None = None,
    mask: BoolArray | None = None,
    n_jobs: int | None = None,
    rng: SeedLike = 0,
) -> tuple[pd.DataFrame, list[str]]:
    """Return the table of ``tl.compare_groups``, and the columns that identified the samples.

    ``read_annotations`` loads those of the per-cell ``column_names`` that are needed.
    """
    keys = {
        parameter: validate_columns(parameter, names, column_names)
        for parameter, names in (
            ("groupby", [groupby]),
            ("within", None if within is None else [within]),
            ("covariates", covariates),
            ("sample_key", None if is_auto(sample_key) else sample_key),
        )
    }
    candidates = filter_sample_names(column_names) if is_auto(sample_key) else []
    required = [name for names in keys.values() for name in names]
    annotations = read_annotations(list(dict.fromkeys(required + candidates)))
    sample_keys = keys["sample_key"] or _find_sample_keys(annotations[candidates], groupby)
    generator = create_rng(rng)
    with open_context("comparing", n_jobs=n_jobs) as context:
        validated = read_counts(context)
        has_counts = np.zeros(len(annotations), bool)
        has_counts[validated.cell_indices] = True
        plan = plan_comparisons(
            annotations,
            has_counts,
            groupby=groupby,
            groups=groups,
            reference=reference,
            within=within,
            sample_keys=sample_keys,
            covariates=keys["covariates"],
        )
        table = compare_counts(validated, plan, generator, context, mask)
    log_summary(plan, table)
    return table, sample_keys


def _find_sample_keys(candidates: pd.DataFrame, groupby: str) -> list[str]:
    """Apply the rule of ``batch_key="auto"``. ``groupby`` counts only if no other column does."""
    for table in (candidates.drop(columns=groupby, errors="ignore"), candidates):
        if (selected := select_sample_columns(table, validate_options())) is not None:
            return list(selected)
    return []
