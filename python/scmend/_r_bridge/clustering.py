"""The clustering and labeling functions that R calls. Indices for R start at 1."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from scmend import _clustering
from scmend._clustering import (
    CalibrationCells,
    ConsensusOptions,
    Labels,
    ProjectionOptions,
    PropagationOptions,
)
from scmend._matrix import (
    ImputedExpression,
    NormalizedExpression,
    ObservedExpression,
)
from scmend._r_bridge.inputs import to_count_matrix, to_gene_mask
from scmend._utils.context import ExecutionContext, open_context
from scmend._utils.types import FloatArray
from scmend._utils.validation import create_rng


def find_consensus_clusters(
    labels: dict[str, Any], options: dict[str, Any], **inputs: Any
) -> dict[str, Any]:
    """Return the consensus clusters of the factors in ``labels``."""
    labelings = {name: _decode_factor(factor) for name, factor in labels.items()}
    with open_context("clustering", n_jobs=options.pop("n_jobs", None)) as context:
        consensus_options = ConsensusOptions(**options)
        observed, expression = _read_expression(context, **inputs)
        result = _clustering.find_consensus_clusters(
            observed, expression, labelings, consensus_options, context
        )
    return {
        "clusters": _encode_factor(result.clusters),
        "attached": result.is_attached,
        "groups": _encode_factor(result.groups),
        "cuts": {f"deep_split_{split}": _encode_factor(cut) for split, cut in result.cuts.items()},
        "components": result.components,
        "genes": result.gene_indices + 1.0,
        "markers": result.markers.assign(gene=result.markers["gene"] + 1).to_dict("list"),
        "table": result.table.to_numpy(float),
        "table_names": [list(names) for names in result.table.axes],
    }


def compute_reference_profiles(
    labels: Any, options: dict[str, Any], **inputs: Any
) -> dict[str, Any]:
    """Return the genes x types profiles of labeled cells, and arrays that R passes back."""
    gene_names = pd.Index(inputs["gene_names"])
    with open_context("averaging", n_jobs=options.get("n_jobs")) as context:
        observed, _ = _read_expression(context, **inputs)
        profiles, (cells, type_indices, type_sizes) = _clustering.compute_reference_profiles(
            observed, _decode_factor(labels), gene_names, context
        )
    arrays = cells.data, cells.indices, cells.indptr, type_indices, type_sizes
    return {
        "values": profiles.to_numpy(),
        "names": [list(names) for names in profiles.axes],
        "calibration": [array.astype(np.float64) for array in arrays],
    }


def project_onto_reference(
    reference: dict[str, Any],
    options: dict[str, Any],
    calibration: list[FloatArray] | None = None,
    **inputs: Any,
) -> dict[str, Any]:
    """Return each cell's type in the genes x types table ``reference``."""
    gene_names = pd.Index(inputs["gene_names"])
    profiles = pd.DataFrame(**reference)
    cells = None if calibration is None else _unpack_calibration(calibration, len(profiles))
    with open_context("projecting", n_jobs=options.pop("n_jobs", None)) as context:
        projection_options = ProjectionOptions(**options)
        observed, expression = _read_expression(context, **inputs)
        result = _clustering.project_onto_reference(
            observed, expression, gene_names, profiles, cells, projection_options, context
        )
    return {
        "labels": _encode_factor(result.labels),
        "correlation": result.correlation,
        "clusters": _encode_factor(result.clusters),
        "scores": result.scores.to_numpy(),
        "genes": result.gene_indices + 1.0,
    }


def propagate_labels(
    points: FloatArray, k: float, labels: Any, options: dict[str, Any]
) -> dict[str, Any]:
    """Propagate ``labels`` along the ``k``-nearest-neighbor graph of the embedding ``points``."""
    with open_context("spreading", n_jobs=options.pop("n_jobs", None)) as context:
        propagation_options = PropagationOptions(**options)
        graph = _clustering.build_neighbor_graph(points, k, context)
        result = _clustering.propagate_labels(
            graph, _decode_factor(labels), propagation_options, context
        )
    return {"labels": _encode_factor(result.labels), "score": result.score}


def refit_embedding(points: FloatArray, options: dict[str, Any], **inputs: Any) -> dict[str, Any]:
    """Run ClusterFit on the embedding ``points``."""
    rng = create_rng(options["rng"])
    with open_context("refitting", n_jobs=options.get("n_jobs")) as context:
        observed, _ = _read_expression(context, **inputs)
        result = _clustering.refit_embedding(
            observed, points, options.get("n_clusters"), rng, context
        )
    return {
        "embedding": result.embedding,
        "n_clusters": result.n_clusters,
        "accuracy": result.accuracy,
    }


def _read_expression(
    context: ExecutionContext,
    counts: Any,
    source: str,  # noqa: ARG001 (the dispatcher uses it in error messages)
    scale: str,
    gene_names: list[str] | None = None,
    feature_types: Any = None,
    imputed: FloatArray | None = None,
    imputed_scale: str = "counts",
) -> tuple[ObservedExpression, NormalizedExpression]:
    """Return the observed values, and the genes x cells ``imputed`` ones or else the observed."""
    counts = to_count_matrix(counts, gene_names)
    is_gene = to_gene_mask(counts, feature_types)
    observed = ObservedExpression.from_counts(counts, is_gene, scale, context)
    if imputed is None:
        return observed, observed
    return observed, ImputedExpression.from_observed(
        observed, lambda cells, genes: imputed.T[np.ix_(cells, genes)], imputed_scale
    )


def _unpack_calibration(arrays: list[FloatArray], n_genes: int) -> CalibrationCells:
    """Restore the ``"calibration"`` arrays that :func:`compute_reference_profiles` returned."""
    indices, indptr, type_indices, type_sizes = (np.asarray(x, np.int64) for x in arrays[1:])
    values = sparse.csr_array(
        (arrays[0], indices, indptr), (len(type_indices), n_genes), np.float32
    )
    return CalibrationCells(values, type_indices, type_sizes)


def _decode_factor(factor: dict[str, Any]) -> pd.Categorical:
    """Convert an R factor, in which the code 0 is missing, to a categorical."""
    return pd.Categorical.from_codes(np.asarray(factor["codes"], np.int64) - 1, factor["names"])


def _encode_factor(labels: Labels) -> dict[str, Any]:
    """Convert ``labels`` to the codes and levels of an R factor, in which 0 is missing."""
    return {"codes": labels.codes + 1.0, "names": labels.names}
