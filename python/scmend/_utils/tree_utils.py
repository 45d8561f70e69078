"""Index and concatenate trees: arrays with one row per cell, in tuples nested to any depth."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from scmend._utils.types import IntArray


def _map_leaves(function: Callable[..., Any], *trees: Any) -> Any:
    first = trees[0]
    if not isinstance(first, tuple):
        return function(*trees)
    children = (_map_leaves(function, *subtrees) for subtrees in zip(*trees, strict=True))
    return getattr(first, "_make", tuple)(children)


def tree_take[T](tree: T, indices: slice | IntArray) -> T:
    """Index each array of ``tree`` with ``indices`` on its first axis."""
    return _map_leaves(lambda array: array[indices], tree)


def tree_concatenate[T](trees: Sequence[T]) -> T:
    """Concatenate the corresponding arrays of ``trees`` on their first axis."""
    return _map_leaves(lambda *arrays: np.concatenate(arrays), *trees)
