"""Tools that annotate or evaluate an AnnData, following the conventions of ``scanpy.tl``."""

from scmend.tl._audit import audit
from scmend.tl._cluster_fit import cluster_fit
from scmend.tl._compare_groups import compare_groups
from scmend.tl._consensus_clusters import consensus_clusters
from scmend.tl._evaluate import evaluate
from scmend.tl._gene_correlation import gene_correlation
from scmend.tl._pool_estimates import pool_estimates
from scmend.tl._project_reference import project_reference
from scmend.tl._spread_labels import spread_labels

__all__ = [
    "audit",
    "cluster_fit",
    "compare_groups",
    "consensus_clusters",
    "evaluate",
    "gene_correlation",
    "pool_estimates",
    "project_reference",
    "spread_labels",
]
