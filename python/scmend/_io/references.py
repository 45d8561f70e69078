"""Find the files that lazy arrays read, so that a write does not replace them."""

import _thread
import os
from pathlib import Path
from typing import Any

import cloudpickle
import h5py
import numpy as np


class _PathCollector(cloudpickle.Pickler):
    """A pickler that records paths.

    The dask arrays of ``anndata.experimental.read_lazy`` hold their paths in closures, which only a
    traversal of the whole graph can reach.
    """

    paths: set[Path]

    def persistent_id(self, value: Any) -> int | None:
        """Record the path of ``value``, and skip objects that are large or cannot be pickled."""
        if isinstance(value, h5py.HLObject):
            if value.id.valid:
                self.paths.add(Path(value.file.filename).resolve())
        elif isinstance(value, Path):
            self.paths.add(value.resolve())
        elif not isinstance(value, np.ndarray | _thread.LockType):
            return None
        return 0


def is_path_referenced(path: Path, values: Any) -> bool:
    """Return whether the dask arrays and datasets nested in ``values`` read from ``path``."""
    with Path(os.devnull).open("wb") as null_device:
        collector = _PathCollector(null_device)
        collector.paths = set()
        collector.dump(values)
    return any(referenced.is_relative_to(path.resolve()) for referenced in collector.paths)
