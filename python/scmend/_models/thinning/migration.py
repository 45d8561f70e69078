"""Convert a model in format version 3 to version 4."""

from typing import Any

import numpy as np
from scipy import special

from scmend._models.serialization import ArchiveReader
from scmend._models.thinning.encoder import Encoder
from scmend._models.thinning.leaves import RARE_SCORE_SCALE
from scmend._models.thinning.serialization import encoder_to_arrays


def migrate_version_3(archive: ArchiveReader) -> dict[str, Any]:
    """Return the arrays of version 4 that a version 3 archive lacks.

    Its clusters and rare populations become the leaves of one population, and every structured
    gene is variable in all of them. Stored cells therefore keep their values. A new cell may get
    a neighboring leaf, because leaves are now chosen by a Poisson mixture.
    """

    def read(key: str, axes: str, dtype: type = np.float32, minimum: float = -np.inf) -> Any:
        return archive.read_array(key, dtype, *axes.split(), minimum=minimum)

    leaf_factors = read("structured.cluster_factors", "leaves structured")
    tables = np.stack(
        [
            read(f"structured.{name}", "strata structured")
            for name in ("group_levels", "total_factors")
        ]
    )
    differs_by_group = read("structured.differs_by_group", "structured", np.bool_)
    arrays = {
        "structured.is_variable": np.ones(leaf_factors.shape, bool),
        "structured.leaf_factors": leaf_factors,
        "structured.shared_factors": tables[:, -1:].reshape(2, -1),
        "structured.stratum_factors": tables[:, :, differs_by_group],
        "leaves.stratum_offsets": np.zeros(len(leaf_factors), np.int64),
    }

    if "encoder.genes" in archive:
        metric = read("encoder.metric", "states states")
        latent = read("clusters.centres", "common states") @ np.linalg.pinv(metric)
        logits = latent @ read("encoder.decoder_weights", "states inputs+1")
        logits += read("encoder.decoder_bias", "inputs+1")
        factors = read("clusters.factors", "inputs common")
        archive.require(logits.shape[1] == len(factors) + 1, "its decoder is inconsistent")
        rates = special.softmax(logits, 1).T[:-1] * factors
        gene_weights = read("clusters.evidence", "inputs")[:, None]
    else:
        archive.add_arrays(encoder_to_arrays(Encoder.create_constant()))
        rates = gene_weights = np.ones((0, 1))

    rare_bias = RARE_SCORE_SCALE * read("rare.bias", "rare", np.float64)
    input_columns = read("encoder.genes", "inputs", np.int64)
    is_marker = input_columns[:, None] == read("rare.genes", "markers", np.int64)
    marker_rates = is_marker @ read("rare.share", "markers", np.float64)[:, None]
    target_sum = read("encoder.target_depth", "", np.float64)
    # Version 3 counted a marker once if it was an outlier, which takes about this many molecules.
    outlier_count = 3 + 4 * marker_rates * target_sum
    rare_weights = is_marker @ read("rare.weights", "markers rare", np.float64)
    rare_weights *= RARE_SCORE_SCALE / outlier_count
    converted = {
        "encoder.embedding_mean": np.zeros(len(read("encoder.metric", "states states"))),
        "leaves.count_weights": np.hstack([np.log(rates.clip(1e-30)) * gene_weights, rare_weights]),
        "leaves.rates": np.hstack([rates * gene_weights, 2 * marker_rates * rare_weights]),
        "leaves.bias": np.pad(rare_bias, (rates.shape[1], 0)),
    }
    return arrays | {
        key: np.ascontiguousarray(array, np.float32) for key, array in converted.items()
    }
