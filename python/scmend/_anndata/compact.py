"""The compact form in an AnnData: the model in ``uns``, and records in ``obsm`` and ``varm``."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from anndata import AnnData

from scmend._anndata.accessors import get_layer_or_none, load_dataframe
from scmend._anndata.concatenation import check_imputation_is_uniform
from scmend._anndata.size_factors import read_size_factors
from scmend._matrix import ChangedCountsError, ImputedMatrix, Scale, as_count_matrix, is_dask_array
from scmend._models import CompactResult
from scmend._utils.errors import Argument, Message, Value


def apply_to_compact_matrix[T](
    adata: AnnData, key: str, function: Callable[[ImputedMatrix], T], n_jobs: int | None
) -> T:
    """Call ``function`` on the matrix that the compact form under ``key`` defines.

    The counts are in the layer that was imputed or, since users move them, in ``layers["counts"]``
    or X. They are verified as ``function`` reads them, so it may be called once for each.
    """
    check_imputation_is_uniform(adata, key)
    entry = adata.uns.get(key)
    filled_column = f"{key}_filled"
    has_records = f"{key}_cells" in adata.obsm and f"{key}_genes" in adata.varm
    if not (has_records and filled_column in adata.var and "model" in (entry or ())):
        msg = (
            t"The object holds no compact result {Value(key)}. Impute with the default method, or "
            t"with {Argument('lazy', value=True)}, to store one."
        )
        raise KeyError(Message(msg))
    compact = CompactResult(entry["model"], adata.obsm[f"{key}_cells"], adata.varm[f"{key}_genes"])
    parameters = entry["params"]
    options = {name: parameters.get(name) for name in ("estimate", "scale", "target_sum")}
    if (size_factors := read_size_factors(adata, key)) is not None:
        options |= {"scale": Scale(size_factors, math.e), "target_sum": None}
    options["filled"] = np.asarray(load_dataframe(adata.var, [filled_column])[filled_column], bool)
    errors = []
    for layer in dict.fromkeys([parameters.get("layer"), "counts", None]):
        if (counts := get_layer_or_none(adata, layer)) is not None:
            try:
                result = compact.to_result(as_count_matrix(counts), n_jobs)
                return function(result.to_imputed_matrix(**options))
            except ChangedCountsError as error:
                errors.append(error)
    raise errors[0] if errors else ChangedCountsError("they are no longer in the object")


def get_lazy_matrix(layer: Any) -> ImputedMatrix | None:
    """Return the matrix behind an unmodified lazy layer, or ``None`` for any other layer."""
    if not is_dask_array(layer):
        return None
    from scmend._matrix.imputed_dask import get_imputed_matrix

    return get_imputed_matrix(layer)
