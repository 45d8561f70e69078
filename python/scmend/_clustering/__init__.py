"""Consensus clustering, reference projection, label propagation and ClusterFit."""

from scmend._clustering.cluster_fit import refit_embedding
from scmend._clustering.consensus import ConsensusOptions, find_consensus_clusters
from scmend._clustering.label_propagation import PropagationOptions, propagate_labels
from scmend._clustering.labels import Labels
from scmend._clustering.neighbors import build_neighbor_graph
from scmend._clustering.novelty import CalibrationCells
from scmend._clustering.reference import (
    ProjectionOptions,
    compute_reference_profiles,
    project_onto_reference,
)

__all__ = [
    "CalibrationCells",
    "ConsensusOptions",
    "Labels",
    "ProjectionOptions",
    "PropagationOptions",
    "build_neighbor_graph",
    "compute_reference_profiles",
    "find_consensus_clusters",
    "project_onto_reference",
    "propagate_labels",
    "refit_embedding",
]
