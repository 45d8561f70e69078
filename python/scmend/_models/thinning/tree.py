"""The binary tree of cell populations."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scmend._models.thinning.kmeans import compute_squared_distances
from scmend._utils.types import BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class PopulationTree:
    """A tree whose nodes are numbered as in SciPy: the leaves, then the merges, the root last."""

    #: Shape (n_leaves - 1, 2): the children of node ``n_leaves + k``.
    children: IntArray

    @classmethod
    def from_ward_linkage(cls, centers: FloatArray, sizes: FloatArray) -> PopulationTree:
        """Merge clusters with these centers and numbers of cells by Ward's criterion."""
        centers = centers.astype(np.float64)
        sizes = sizes.astype(np.float64)
        n_leaves = len(centers)
        nodes = np.arange(n_leaves)
        children = np.zeros((n_leaves - 1, 2), np.int64)
        for merge in range(n_leaves - 1):
            costs = compute_squared_distances(centers, centers) / np.add.outer(1 / sizes, 1 / sizes)
            np.fill_diagonal(costs, np.inf)
            pair = list(divmod(costs.argmin(), len(costs)))
            children[merge] = nodes[pair]
            centers[pair[0]] = sizes[pair] @ centers[pair] / sizes[pair].sum()
            sizes[pair[0]] = sizes[pair].sum()
            nodes[pair[0]] = n_leaves + merge
            centers = np.delete(centers, pair[1], 0)
            sizes = np.delete(sizes, pair[1])
            nodes = np.delete(nodes, pair[1])
        return cls(children)

    @property
    def n_leaves(self) -> int:
        """The number of leaves."""
        return len(self.children) + 1

    @cached_property
    def membership(self) -> FloatArray:
        """Indicators (n_nodes, n_leaves); ``membership @ leaf_sums`` gives the node sums."""
        membership = np.eye(2 * self.n_leaves - 1, self.n_leaves, dtype=np.float32)
        for node, children in self.iter_merges():
            membership[node] = membership[children].sum(0)
        return membership

    def iter_merges(self) -> Iterator[tuple[int, IntArray]]:
        """Yield each internal node and its two children, from the bottom up."""
        return enumerate(self.children, self.n_leaves)

    def iter_levels(self) -> Iterator[tuple[IntArray, IntArray]]:
        """Yield the internal nodes at each depth, and their children (2, n), from the top down."""
        nodes = np.array([2 * self.n_leaves - 2])
        while len(parents := nodes[nodes >= self.n_leaves]):
            nodes = self.children[parents - self.n_leaves].T
            yield parents, nodes

    def cut(self, max_count: int) -> tuple[PopulationTree, IntArray]:
        """Return the top of the tree with up to ``max_count`` leaves, and its nodes' numbers."""
        n_nodes = len(self.membership)
        merges = np.arange(n_nodes - min(max_count, self.n_leaves) + 1, n_nodes)
        children = self.children[merges - self.n_leaves]
        nodes = np.union1d(children, [n_nodes - 1])
        return PopulationTree(np.searchsorted(nodes, children)), nodes

    def get_leaf_populations(self, max_count: int) -> IntArray:
        """Return the leaf of ``cut(max_count)`` that contains each leaf."""
        top, nodes = self.cut(max_count)
        return self.membership[nodes[: top.n_leaves]].argmax(0)

    def find_highest_nodes(self, is_marked: BoolArray) -> IntArray:
        """Return each leaf's highest marked ancestor, or itself; -1 if there is none.

        ``is_marked`` has the shape (n_nodes, n_genes), and the result (n_leaves, n_genes).
        """
        highest = np.where(is_marked, np.arange(len(is_marked), dtype=np.int16)[:, None], -1)
        for parents, children in self.iter_levels():
            # An ancestor has a higher number than its descendants.
            highest[children] = np.maximum(highest[children], highest[parents])
        return highest[: self.n_leaves]
