"""The dynamic hybrid tree cut (Langfelder, Zhang and Horvath 2008), without its PAM stage.

A branch is a cluster if it has the minimum size, the scatter of its core is small, and the gap
between that scatter and the height at which it merges is large.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import pdist

from scmend._clustering.ward import Dendrogram, compute_ward_linkage
from scmend._utils.context import ExecutionContext
from scmend._utils.types import BoolArray, FloatArray, IntArray

#: For each ``deep_split``, the maximum core scatter, as a fraction of the range of heights.
_MAX_CORE_SCATTERS = (0.64, 0.73, 0.82, 0.91, 0.95)
MAX_DEEP_SPLIT = len(_MAX_CORE_SCATTERS) - 1


@dataclass(slots=True, eq=False)
class _Branch:
    """A basic branch, which lists its leaves, or a composite of several clusters."""

    size: int
    #: The leaves in merge order; ``None`` for a composite branch.
    members: list[int] | None
    #: The height at which the branch joined a composite branch, if it did.
    attach_height: float | None = None

    def absorb(self, other: _Branch) -> None:
        """Move the leaves of ``other`` into this branch."""
        self.size += other.size
        if self.members is not None:
            self.members += other.members or ()
        other.members = None


class _CutCriteria(NamedTuple):
    """The thresholds for a cluster, on the scale of the dendrogram's heights."""

    points: FloatArray
    min_size: int
    min_height: float
    max_core_scatter: float
    min_gap: float

    def compute_core_scatter(self, members: list[int]) -> float:
        """Return the mean pairwise distance among the ``members`` that merged first."""
        base_size = self.min_size / 2 + 1
        core_size = len(members)
        if core_size > base_size:
            core_size = int(base_size + math.sqrt(core_size - base_size))
        return float(pdist(self.points[members[:core_size]]).mean())

    def must_merge(self, branch: _Branch, height: float) -> bool:
        """Return whether ``branch`` is basic and fails the criteria at the merge ``height``."""
        if branch.members is None:
            return False
        if branch.size < self.min_size or height < self.min_height:
            return True
        scatter = self.compute_core_scatter(branch.members)
        return scatter > self.max_core_scatter or height - scatter < self.min_gap


def cut_tree(tree: Dendrogram, points: FloatArray, min_size: int, deep_split: int) -> IntArray:
    """Return cluster codes (n_points,), numbered by descending size; -1 is unassigned."""
    codes = np.full(len(points), -1)
    if len(points) < 2:
        return codes
    min_height = tree.heights[max(1, round(0.05 * (len(points) - 1))) - 1]
    height_range = 0.99 * (tree.heights[-1] - min_height)
    cut_height = min_height + height_range
    n_merges = int(np.searchsorted(tree.heights, cut_height, side="right"))
    if n_merges < min_size:
        return codes
    fraction = _MAX_CORE_SCATTERS[deep_split]
    criteria = _CutCriteria(
        points,
        min_size,
        min_height,
        max_core_scatter=min_height + fraction * height_range,
        min_gap=0.75 * (1 - fraction) * height_range,
    )
    clusters = []
    for branch in _build_branches(tree, n_merges, criteria):
        if branch.members is None or branch.size < min_size:
            continue
        scatter = criteria.compute_core_scatter(branch.members)
        height = cut_height if branch.attach_height is None else branch.attach_height
        if scatter < criteria.max_core_scatter and height - scatter > criteria.min_gap:
            clusters.append(branch.members)
    for code, members in enumerate(sorted(clusters, key=len, reverse=True)):
        codes[members] = code
    return codes


def _build_branches(tree: Dendrogram, n_merges: int, criteria: _CutCriteria) -> list[_Branch]:
    """Replay the first ``n_merges`` merges, and return the branches that began as two leaves."""
    n_leaves = len(criteria.points)
    branch_by_merge: list[_Branch] = []
    basic_branches = []
    merges = zip(tree.children[:n_merges].tolist(), tree.heights[:n_merges].tolist(), strict=True)
    for (left, right), height in merges:
        if right < n_leaves:
            parent = _Branch(2, [left, right])
            basic_branches.append(parent)
        elif left < n_leaves:
            parent = branch_by_merge[right - n_leaves]
            parent.absorb(_Branch(1, [left]))
        else:
            branches = (branch_by_merge[left - n_leaves], branch_by_merge[right - n_leaves])
            smaller, larger = sorted(branches, key=lambda branch: branch.size)
            if criteria.must_merge(smaller, height):
                parent = larger
                parent.absorb(smaller)
            elif criteria.must_merge(larger, height):
                parent = smaller
                parent.absorb(larger)
            else:
                smaller.attach_height = height
                larger.attach_height = height
                parent = _Branch(smaller.size + larger.size, None)
        branch_by_merge.append(parent)
    return basic_branches


def cluster_cells(
    points: FloatArray,
    is_cell: BoolArray,
    min_size: int,
    deep_splits: Iterable[int],
    context: ExecutionContext,
) -> dict[int, IntArray]:
    """Return the cut of Ward's dendrogram for each of ``deep_splits``; empty droplets get -1."""
    cell_points = points[is_cell]
    tree = compute_ward_linkage(cell_points, context)
    codes_by_split = {deep_split: np.full(len(points), -1) for deep_split in deep_splits}
    for deep_split, codes in codes_by_split.items():
        codes[is_cell] = cut_tree(tree, cell_points, min_size, deep_split)
    return codes_by_split


def assign_to_nearest_centroid(codes: IntArray, points: FloatArray) -> IntArray:
    """Replace each -1 in ``codes`` with the cluster whose centroid is nearest, or 0 if none is."""
    is_unassigned = codes < 0
    if is_unassigned.all():
        return np.zeros_like(codes)
    centroids = np.array([points[codes == code].mean(0) for code in range(codes.max() + 1)])
    distances = np.sum(centroids**2, 1) - 2 * points[is_unassigned] @ centroids.T
    result = codes.copy()
    result[is_unassigned] = distances.argmin(1)
    return result
