"""The steps of an evaluation that Python and R share."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence

import pandas as pd

from scmend._evaluation.benchmark import HoldoutBenchmark
from scmend._evaluation.scoring import score_estimate
from scmend._matrix import CellGroups, ValidatedCounts, as_count_matrix
from scmend._models import (
    FitOptions,
    fit_or_apply,
    select_sample_columns,
    split_options,
    validate_options,
)
from scmend._utils.context import ExecutionContext, open_context
from scmend._utils.errors import Message, Parameter, Value
from scmend._utils.types import SeedLike
from scmend._utils.validation import create_rng, format_names

#: The name of the row that scores the counts without imputation.
BASELINE_NAME = "counts"


def start_evaluation(
    read_counts: Callable[[ExecutionContext], ValidatedCounts],
    names: Sequence[str],
    builtin_methods: Mapping[str, object],
    *,
    groups: pd.DataFrame | None,
    labels: Collection[object] | None,
    select_groups: bool = False,
    ignores_samples: bool = False,
    max_cells: int,
    n_jobs: int | None,
    rng: SeedLike,
) -> tuple[HoldoutBenchmark, dict[str, dict[str, float]]]:
    """Build a benchmark, and score the baseline and the built-in methods on it.

    The caller runs the user's functions in their own language, and passes each result to
    :func:`score_estimate`.

    Parameters
    ----------
    read_counts
        Reads and validates the counts. It is called after the methods have been validated.
    names
        The row names of all methods, including the user's functions.
    builtin_methods
        A method name or a mapping of options, by row name.
    select_groups
        Apply the rule of ``batch_key="auto"`` to ``groups``, for each method and the sampled cells.
    ignores_samples
        Whether the user withholds sample annotations that exist. The simulated condition is then
        withheld too, so that it is treated like the real ones.
    groups, labels
        The batches and the cell types of all cells.
    max_cells, n_jobs, rng
        See :func:`scmend.tl.evaluate`.

    Returns
    -------
    The benchmark, and the metrics by row name.
    """
    _check_method_names(names)
    rng = create_rng(rng)
    seed = int(rng.integers(2**31))
    options_by_name = {
        name: _validate_method(method, None if select_groups else groups, n_jobs, seed)
        for name, method in builtin_methods.items()
    }
    with open_context("splitting counts", n_jobs=n_jobs) as context:
        validated = read_counts(context)
        benchmark = HoldoutBenchmark.from_counts(validated, labels, max_cells, rng, context)
    if groups is not None:
        groups = groups.iloc[benchmark.cell_indices]
    scores = {BASELINE_NAME: score_estimate(benchmark, benchmark.counts, 0, BASELINE_NAME)}
    for name, options in options_by_name.items():
        method_groups = groups
        if select_groups and groups is not None:
            method_groups = select_sample_columns(groups, options)
        if options.model_class.supports_groups and not ignores_samples:
            method_groups = _add_condition(benchmark, method_groups)
        scores[name] = _score_builtin_method(benchmark, name, options, method_groups)
    return benchmark, scores


def _check_method_names(names: Sequence[str]) -> None:
    if BASELINE_NAME in names or len(set(names)) < len(names):
        msg = Message(
            t"{Parameter('methods')} must have unique names other than {Value(BASELINE_NAME)}; "
            t"got {format_names(names)}. Name each method explicitly."
        )
        raise ValueError(msg)


def _validate_method(
    method: object, groups: pd.DataFrame | None, n_jobs: int | None, seed: int
) -> FitOptions:
    if not isinstance(method, str | Mapping):
        msg = Message(
            t"Each element of {Parameter('methods')} must be a method name, named options or a "
            t"function; got {Value(method)}."
        )
        raise TypeError(msg)
    arguments = {"method": method} if isinstance(method, str) else method
    options = validate_options(
        **split_options(arguments, ("method", "estimate", "device")),
        check_counts=False,
        n_jobs=n_jobs,
        rng=seed,
    )
    if groups is not None:
        options.model_class.validate_groups(groups, len(groups))
    return options


def _add_condition(benchmark: HoldoutBenchmark, groups: pd.DataFrame | None) -> pd.DataFrame | None:
    """Return ``groups`` with the simulated condition, unless that makes too many groups."""
    n_cells = len(benchmark.cell_indices)
    extended = benchmark.add_condition(
        pd.DataFrame(index=range(n_cells)) if groups is None else groups
    )
    try:
        CellGroups.from_labels(extended, n_cells)
    except ValueError:
        return groups
    return extended


def _score_builtin_method(
    benchmark: HoldoutBenchmark, name: str, options: FitOptions, groups: pd.DataFrame | None
) -> dict[str, float]:
    start = time.perf_counter()
    result = fit_or_apply(as_count_matrix(benchmark.counts, benchmark.gene_names), options, groups)
    estimate = result.block(estimate=options.estimate, n_jobs=options.n_jobs)
    return score_estimate(benchmark, estimate, time.perf_counter() - start, name)
