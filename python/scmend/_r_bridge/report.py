"""The Python side of R's ``report``, the only function of the R package that needs anndata."""

from typing import Any

import numpy as np
import pandas as pd

from scmend._evaluation import DEFAULT_MAX_CELLS, sample_cells
from scmend._matrix import as_csr_array, validate_counts
from scmend._r_bridge.inputs import to_count_matrix, to_gene_mask, to_group_labels
from scmend._r_bridge.interface import R_INTERFACE
from scmend._utils.context import open_context
from scmend._utils.types import FloatArray
from scmend._utils.validation import create_rng

type _Columns = dict[str, list[str | None]]


def write_report(
    counts: Any,
    source: str,  # noqa: ARG001
    options: dict[str, Any],
    path: str,
    others: dict[str, Any],
    genes: Any = None,
    labels: _Columns | None = None,
    umap: FloatArray | None = None,
    max_cells: int = DEFAULT_MAX_CELLS,
    gene_names: list[str] | None = None,
    feature_types: Any = None,
    outer_cell_names: list[str] | None = None,
    groups: _Columns | None = None,
    annotations: _Columns | None = None,
    unused_annotations: _Columns | None = None,
) -> dict[str, Any]:
    """Write the report on a sample of cells; return its scores, verdicts and differing genes.

    ``genes`` has one-based indices. ``unused_annotations`` are the sample columns that
    ``block = NULL`` withholds from the methods.
    """
    from scmend import _report

    counts = to_count_matrix(counts, gene_names, outer_cell_names)
    n_cells, n_genes = counts.shape
    check_counts = options.pop("check_counts", True)
    n_jobs = options.pop("n_jobs", None)
    seed = options.pop("rng")
    with open_context("sampling", n_jobs=n_jobs) as context:
        is_gene = to_gene_mask(counts, feature_types)
        validated = validate_counts(counts, is_gene, context, check_counts=check_counts)
        cell_indices = sample_cells(validated, max_cells, create_rng(seed))
        sample_counts = as_csr_array(validated.counts.read_rows(cell_indices, context), n_genes)
    columns = (groups or annotations or unused_annotations or {}) | (labels or {})
    obs = to_group_labels(columns or None)
    obs = pd.DataFrame(index=range(n_cells)) if obs is None else obs
    var = pd.DataFrame(index=gene_names or [str(index + 1) for index in range(n_genes)])
    if feature_types is not None:
        var["feature_types"] = feature_types
    sample = _report.create_sample(sample_counts, obs.iloc[cell_indices].rename(index=str), var)
    if umap is not None:
        sample.obsm[_report.UMAP_KEY] = umap[cell_indices]
    table, audit = _report.write_report(
        sample,
        path,
        options,
        others=others,
        genes=None if genes is None else np.isin(np.arange(1, n_genes + 1), genes),
        layer=None,
        batch_key=list(groups) if groups else None if unused_annotations else "auto",
        label_key=next(iter(labels or ()), None),
        max_cells=max_cells,
        check_counts=check_counts,
        n_jobs=n_jobs,
        rng=seed,
        n_cells=n_cells,
        interface=R_INTERFACE,
    )
    differing = audit[audit["differs"]].drop(columns="differs")
    return {
        "scores": table.to_dict("list"),
        "verdicts": table.attrs["verdicts"],
        "audit": {name: column.to_numpy(object).tolist() for name, column in differing.items()},
    }
