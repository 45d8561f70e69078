"""The stored form of DeepImpute's parameters. The keys and dtypes here are the file format."""

from itertools import batched, pairwise
from typing import Any

import numpy as np

from scmend._models.deepimpute.options import ACTIVATIONS
from scmend._models.deepimpute.parameters import SubNetworks
from scmend._models.serialization import ArchiveReader


def serialize_networks(networks: SubNetworks) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the entries of the JSON header, and the arrays by stored key."""
    arrays = {
        "predictors": networks.predictors,
        "targets": networks.targets,
        "means": networks.predictor_means,
        "axes": networks.principal_axes,
        "ceiling": np.float64(networks.max_prediction),
        "trained_epochs": np.int64(networks.n_epochs),
        "test_correlation": np.float64(networks.validation_correlation),
        "test_mse": np.float64(networks.validation_mse),
    }
    for index, (matrix, bias) in enumerate(batched(networks.weights, 2, strict=True)):
        arrays[f"layer{index}.matrix"] = matrix
        arrays[f"layer{index}.bias"] = bias
    return {"activations": networks.activations}, arrays


def deserialize_networks(archive: ArchiveReader) -> SubNetworks:
    """Invert :func:`serialize_networks`, and check that all shapes and gene indices are valid."""
    names = archive.header.get("activations")
    activations = list(map(str, names)) if isinstance(names, list) else []
    is_valid = bool(activations) and set(activations) <= set(ACTIVATIONS)
    archive.require(is_valid, "its activations are missing or unknown")

    def read_gene_indices(key: str, axis: str) -> Any:
        n_genes = archive.sizes["genes"]
        return archive.read_array(key, np.int64, "networks", axis, minimum=-1, upper_bound=n_genes)

    axes = [f"width{index}" for index in range(len(activations) + 2)]
    predictors = read_gene_indices("predictors", axes[0])
    targets = read_gene_indices("targets", axes[-1])
    weights = []
    for index, (inputs, outputs) in enumerate(pairwise(axes)):
        weights += [
            archive.read_array(f"layer{index}.matrix", np.float32, "networks", inputs, outputs),
            archive.read_array(f"layer{index}.bias", np.float32, "networks", outputs),
        ]
    # The principal axes span the last hidden layers of all sub-networks.
    archive.sizes["hidden"] = weights[-3].size
    return SubNetworks(
        predictors=predictors,
        targets=targets,
        predictor_means=archive.read_array("means", np.float32, "networks", axes[0]),
        weights=weights,
        activations=activations,
        principal_axes=archive.read_array("axes", np.float32, "hidden", "components"),
        max_prediction=archive.read_array("ceiling", np.float64).item(),
        n_epochs=archive.read_array("trained_epochs", np.int64).item(),
        validation_correlation=archive.read_array("test_correlation", np.float64).item(),
        validation_mse=archive.read_array("test_mse", np.float64).item(),
    )
