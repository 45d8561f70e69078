"""The Python side of R's posterior summaries and ``split_counts``."""

from typing import Any

import numpy as np

from scmend._evaluation import CountSplitter
from scmend._matrix import ImputedMatrix, validate_counts
from scmend._models import PosteriorSummary
from scmend._r_bridge.inputs import to_count_matrix, to_gene_mask, to_zero_based
from scmend._utils.context import open_context
from scmend._utils.types import FloatArray
from scmend._utils.validation import create_rng

_SUMMARY_FACTORIES: dict[str, Any] = {
    "sd": PosteriorSummary.for_sd,
    "interval": PosteriorSummary.for_interval,
    "tail_probability": PosteriorSummary.for_tail_probability,
}


def summarize_posterior(
    values: ImputedMatrix, genes: Any, summary: str, arguments: list[Any], n_jobs: int | None = None
) -> list[FloatArray]:
    """Return a genes x cells matrix for each statistic of ``summary``; ``genes`` is one-based."""
    tables = _SUMMARY_FACTORIES[summary](*arguments).compute(values, to_zero_based(genes), n_jobs)
    return [table.T for table in tables]


def split_counts(
    counts: Any,
    source: str,  # noqa: ARG001
    options: dict[str, Any],
    **annotations: Any,
) -> list[Any]:
    """Return the training and the test counts, as sparse genes x cells matrices."""
    splitter = CountSplitter(options.get("keep", np.nan))
    counts = to_count_matrix(
        counts, annotations.get("gene_names"), annotations.get("outer_cell_names")
    )
    is_gene = to_gene_mask(counts, annotations.get("feature_types"))
    with open_context("splitting counts", n_jobs=options.get("n_jobs")) as context:
        validated = validate_counts(counts, is_gene, context, check_counts=options["check_counts"])
        split = splitter(validated.counts, create_rng(options["rng"]), context)
    return [matrix.astype(np.float64).T for matrix in split]
