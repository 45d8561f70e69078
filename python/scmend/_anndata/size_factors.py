"""An AnnData's own size factors: recovered from X, and stored with an imputation."""

import numpy as np
from anndata import AnnData

from scmend._anndata.accessors import get_gene_mask, get_layer_or_none, load_dataframe
from scmend._matrix import CountMatrix, recover_size_factors
from scmend._utils.errors import Message
from scmend._utils.types import FloatArray


def find_size_factors(adata: AnnData, layer: str | None, counts: CountMatrix) -> FloatArray | None:
    """Return the size factors that relate X to the ``counts`` of ``layer``, or ``None``."""
    normalized = None if layer is None else get_layer_or_none(adata, None)
    if normalized is None or normalized.dtype.kind != "f":
        return None
    return recover_size_factors(counts, normalized, get_gene_mask(adata.var))


def read_size_factors(adata: AnnData, key: str) -> FloatArray | None:
    """Return the size factors of the imputation ``key``; ``None`` if it used library sizes."""
    if "size_factors" not in adata.uns[key]["params"]:
        return None
    if (column := f"{key}_size_factor") not in adata.obs:
        msg = t"obs[{column!r}] is missing, and defines the scale of {key!r}. Impute again."
        raise KeyError(Message(msg))
    return np.asarray(load_dataframe(adata.obs, [column])[column], np.float64)
