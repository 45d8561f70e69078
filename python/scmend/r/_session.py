"""Call the R package's container functions, whose source ships with the Python package.

This uses ``rpy2.rinterface``, which ignores any conversion rules that the user has activated.
"""

from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from scmend._utils.errors import Message

try:
    # Importing robjects starts R.
    from rpy2 import rinterface, robjects  # noqa: F401
except ModuleNotFoundError as error:
    msg = Message("Reading R objects requires R and rpy2. Install the extra 'scmend[r]'.")
    raise ModuleNotFoundError(msg, name=error.name) from error

_SOURCE_FILES = (
    "conditions.R",
    "container-ownership.R",
    "container-python.R",
    "container-se.R",
    "container-seurat.R",
    "container.R",
    "counts.R",
    "log_scale.R",
)
_R_MODES = {"b": "logical", "i": "integer", "f": "double"}
_DTYPES = {"logical": bool, "integer": np.int32}
_NULLABLE_DTYPES = {"logical": "boolean", "integer": "Int32"}
_base = rinterface.baseenv


@cache
def _load_environment() -> Any:
    environment = _base["new.env"](parent=_base)
    for name in _SOURCE_FILES:
        _base["sys.source"](str(files("scmend_r") / name), environment)
    return environment


def call_r(function_name: str, *arguments: Any) -> Any:
    """Call a function of the R package, and raise its errors as ``ValueError``."""
    value = _load_environment()["try_call"](function_name, *map(_convert_to_r, arguments))
    if "error" in value.rclass:
        raise ValueError(Message(_base["conditionMessage"](value)[0]))
    return value


def _convert_to_r(value: Any) -> Any:
    """Convert ``value`` to an R object. Matrices are transposed."""
    if value is None:
        return rinterface.NULL
    if isinstance(value, dict):
        return _base["list"](**{name: _convert_to_r(item) for name, item in value.items()})
    if isinstance(value, list):
        return rinterface.StrSexpVector(value)
    if sparse.issparse(value):
        arrays = (value.indptr, value.indices, value.data, np.array(value.shape[::-1]))
        return _load_environment()["create_sparse_matrix"](*map(_convert_array, arrays))
    if isinstance(value, np.ndarray):
        return _convert_array(value)
    # A seed may exceed R's 32-bit integers.
    return float(value) if isinstance(value, int | np.integer) else value


def _convert_array(array: np.ndarray) -> Any:
    vector = _base["vector"](_R_MODES[array.dtype.kind], float(array.size))
    np.asarray(vector.memoryview())[:] = array.ravel()
    if array.ndim == 2:
        # R's matrices are column-major, so this is the transpose.
        vector.do_slot_assign("dim", rinterface.IntSexpVector(array.shape[::-1]))
    return vector


def convert_from_r(value: Any) -> Any:
    """Convert NULL, a named list, a data frame, strings or a matrix. Matrices are transposed."""
    if value is rinterface.NULL:
        return None
    if "dgCMatrix" in value.rclass:
        slots = ("x", "i", "p", "Dim")
        *arrays, shape = (np.array(value.do_slot(slot).memoryview()) for slot in slots)
        return sparse.csr_matrix(tuple(arrays), shape[::-1], dtype=np.float32)
    if "character" in value.rclass:
        return list(map(str, value))
    if "matrix" in value.rclass:
        return _read_doubles(value).reshape(tuple(value.do_slot("dim"))[::-1])
    items = zip(value.names if len(value) else (), value, strict=True)
    if "data.frame" in value.rclass:
        columns = {name: _convert_column(column) for name, column in items}
        return pd.DataFrame(columns, pd.RangeIndex(_base["nrow"](value)[0]))
    return {name: convert_from_r(item) for name, item in items}


def _read_doubles(vector: Any) -> np.ndarray:
    """Copy ``vector`` as float64, since rpy2 exposes an integer ``NA`` as the minimum int32."""
    doubles = _base["as.double"](vector)
    return np.array(doubles.memoryview())


def _convert_column(column: Any) -> Any:
    values = _read_doubles(column)
    r_classes = tuple(column.rclass)
    if "factor" in r_classes:
        codes = np.nan_to_num(values).astype(int) - 1
        categories = convert_from_r(_base["levels"](column))
        return pd.Categorical.from_codes(codes, categories, "ordered" in r_classes)
    is_missing = np.isnan(values)
    dtypes = _NULLABLE_DTYPES if is_missing.any() else _DTYPES
    # R's NA is a signaling NaN, so it is replaced with the quiet one.
    return pd.Series(np.where(is_missing, np.nan, values)).astype(dtypes.get(r_classes[0], float))
