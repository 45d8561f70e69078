"""Type aliases."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.floating[Any]]
type IntArray = NDArray[np.integer[Any]]
type BoolArray = NDArray[np.bool_]
#: An index along one axis. ``None`` selects the whole axis.
type AxisIndexer = slice | Sequence[int] | IntArray | BoolArray | None
type SeedLike = int | np.random.Generator | None
#: ``map``, or the ``map`` of a thread pool.
type MapFunction = Callable[..., Iterable[Any]]
