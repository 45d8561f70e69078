"""Categorical cell labels, and the intersection of two labelings."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from scmend._utils.errors import Message
from scmend._utils.types import BoolArray, IntArray

#: A column with more distinct values than this does not hold cell types.
MAX_LABEL_COUNT = 1000
#: The minimum size of a group that is split from a label, or that is tested for markers.
MIN_GROUP_SIZE = 11
UNKNOWN_LABEL = "unknown"


class Labels(NamedTuple):
    """One categorical label for each cell."""

    #: Indices into ``names``, of shape (n_cells,); -1 is a missing label.
    codes: IntArray
    #: The unique category names.
    names: list[str]

    @classmethod
    def from_values(cls, values: Any, subject: str | Message) -> Labels:
        """Encode ``values``, keeping the order of categories and dropping unused ones.

        ``subject`` names the values in the error for too few or too many categories.
        """
        categorical = pd.Categorical(values).remove_unused_categories()
        label_count = len(categorical.categories)
        if not 0 < label_count <= MAX_LABEL_COUNT:
            msg = Message(
                t"{subject} must have 1 to {MAX_LABEL_COUNT:,} distinct labels; got "
                t"{label_count:,}. Pass a column of cell types or clusters."
            )
            raise ValueError(msg)
        names = make_names_unique(map(str, categorical.categories))
        return cls(categorical.codes.astype(np.int64), names)

    @property
    def sizes(self) -> IntArray:
        """The number of cells with each label."""
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.names))

    def to_categorical(self) -> pd.Categorical:
        """Convert the labels to a pandas categorical."""
        return pd.Categorical.from_codes(self.codes, self.names)

    def mark_unknown(self, is_unknown: BoolArray) -> Labels:
        """Return a copy in which the cells of the mask have the label "unknown"."""
        if not is_unknown.any():
            return self
        names = self.names if UNKNOWN_LABEL in self.names else [*self.names, UNKNOWN_LABEL]
        return Labels(np.where(is_unknown, names.index(UNKNOWN_LABEL), self.codes), names)


def make_names_unique(names: Iterable[str]) -> list[str]:
    """Append " (2)", " (3)" and so on to duplicates, skipping names that already exist."""
    names = list(names)
    reserved_names = set(names)
    occurrences = Counter[str]()
    unique_names = []
    for name in names:
        occurrences[name] += 1
        candidate = name
        if occurrences[name] > 1:
            while (candidate := f"{name} ({occurrences[name]})") in reserved_names:
                occurrences[name] += 1
        unique_names.append(candidate)
        reserved_names.add(candidate)
    return unique_names


def compute_contingency_table(rows: Labels, columns: Labels) -> pd.DataFrame:
    """Count the cells with each pair of labels, omitting cells with a missing label."""
    is_labeled = (rows.codes >= 0) & (columns.codes >= 0)
    shape = (len(rows.names), len(columns.names))
    flat_indices = np.ravel_multi_index((rows.codes[is_labeled], columns.codes[is_labeled]), shape)
    counts = np.bincount(flat_indices, minlength=shape[0] * shape[1]).reshape(shape)
    return pd.DataFrame(counts, rows.names, columns.names)


def intersect_labelings(first: Labels, second: Labels, min_overlap: float) -> Labels:
    """Split the labels of the finer labeling by the coarser one, as scConsensus does.

    An intersection becomes a group if it has ``MIN_GROUP_SIZE`` cells and the fraction
    ``min_overlap`` of the finer label. A cell without a finer label is grouped by the coarser one.
    """
    fine, coarse = sorted(
        (second, first),
        key=lambda labels: (len(labels.names), np.median(labels.sizes)),
        reverse=True,
    )
    table = compute_contingency_table(fine, coarse).to_numpy()
    # Division keeps a fraction of exactly min_overlap, which a rounded product could miss.
    is_group = (table / fine.sizes[:, None] >= min_overlap) & (table >= MIN_GROUP_SIZE)
    is_split = (fine.codes < 0) | is_group[fine.codes, coarse.codes]
    cell_pairs = np.column_stack([fine.codes, np.where(is_split, coarse.codes, -1)])
    pairs, codes = np.unique(cell_pairs, axis=0, return_inverse=True)
    if (pairs[0] < 0).all():
        # Cells with neither label sort first, and keep the code -1.
        pairs = pairs[1:]
        codes -= 1

    def format_group_name(pair: IntArray) -> str:
        components = zip((fine, coarse), pair, strict=True)
        names = (labels.names[code] for labels, code in components if code >= 0)
        return " | ".join(dict.fromkeys(names))

    return Labels(codes.ravel(), make_names_unique(map(format_group_name, pairs)))


def name_clusters_by_majority(cluster_codes: IntArray, labels: Labels) -> Labels:
    """Name each cluster, numbered from 0, after the most frequent of its cells' ``labels``."""
    clusters = Labels(cluster_codes, list(map(str, range(cluster_codes.max() + 1))))
    table = compute_contingency_table(clusters, labels)
    names = table.idxmax(axis=1).where(table.any(axis=1), UNKNOWN_LABEL)
    return Labels(cluster_codes, make_names_unique(names))
