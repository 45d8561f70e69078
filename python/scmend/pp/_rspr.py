"""Noise reduction of bulk expression matrices."""

from typing import Any, TypedDict, Unpack, overload

import pandas as pd
from anndata import AnnData
from anndata.acc import LayerAcc
from numpy.typing import NDArray
from scipy import sparse

from scmend import _anndata
from scmend._rspr import DEFAULT_FDR, DEFAULT_N_REPEATS, reduce_noise
from scmend._utils.types import FloatArray, SeedLike


class _Options(TypedDict, total=False):
    layer: str | None
    key_added: str
    use: LayerAcc | str | None
    out: LayerAcc | str | bool
    subset_size: int | None
    n_repeats: int
    fdr: float
    sigma: float | None
    n_jobs: int | None
    rng: SeedLike
    copy: bool


# mypy does not follow anndata, pandas or SciPy here, so it takes their types for Any.
@overload
def rspr(data: NDArray[Any], **options: Unpack[_Options]) -> FloatArray: ...
@overload
def rspr(data: AnnData, **options: Unpack[_Options]) -> AnnData | FloatArray | None: ...
@overload
def rspr(data: pd.DataFrame, **options: Unpack[_Options]) -> pd.DataFrame: ...  # type: ignore[overload-cannot-match]
@overload
def rspr(data: sparse.sparray | sparse.spmatrix, **options: Unpack[_Options]) -> FloatArray: ...  # type: ignore[overload-cannot-match]
def rspr(
    data: AnnData | pd.DataFrame | NDArray[Any] | sparse.sparray | sparse.spmatrix,
    *,
    layer: str | None = None,
    key_added: str = "rspr",
    use: LayerAcc | str | None = None,
    out: LayerAcc | str | bool = False,
    subset_size: int | None = None,
    n_repeats: int = DEFAULT_N_REPEATS,
    fdr: float = DEFAULT_FDR,
    sigma: float | None = None,
    n_jobs: int | None = None,
    rng: SeedLike = 0,
    copy: bool = False,
) -> AnnData | pd.DataFrame | FloatArray | None:
    """Reduce the noise in a bulk, microarray or pseudobulk matrix while keeping small features.

    This is row-specific, sorted principal component-guided noise reduction (RSPR-NR; Foley and
    Katagiri 2008), reconstructed from the paper's outline. In random subsets of the genes, each
    gene keeps the principal coordinates that exceed the order statistics of noise.

    The noise must have about the same variance in all entries, so pass log values, not counts.

    Parameters
    ----------
    data
        An AnnData, array or DataFrame of real values, of shape (n_samples, n_genes), with 3 to
        2,000 samples and at least two more genes than samples.
    layer
        The layer with the values. ``None`` reads ``X``.
    key_added
        The name of the new layer, and of its entry in ``uns``.
    use
        scanpy's spelling of ``layer``: ``"layers.log2"``, ``"X"``, or such an accessor.
    out
        scanpy's spelling of ``key_added``: an accessor, such as ``"layers.rspr"``.
        ``True`` stores nothing, and returns the values.
    subset_size
        The number of genes in a subset. ``None`` means 200, or five per sample if that is more.
    n_repeats
        The number of random partitions into subsets, whose results are averaged.
    fdr
        The level of the Benjamini-Hochberg procedure. It controls how much is kept, and is not a
        guaranteed error rate.
    sigma
        The standard deviation of the noise. ``None`` estimates it in each subset.
    n_jobs
        The number of threads. ``None`` uses all available cores.
    rng
        The seed or generator for the partitions.
    copy
        Whether to return a modified copy instead of writing to an AnnData.

    Returns
    -------
    For a matrix, a float64 array or DataFrame with the same shape and scale. For an AnnData, a copy
    if ``copy=True``, or else ``None``; it sets ``layers[key_added]``, and ``uns[key_added]`` with
    ``"sigma"`` and ``"params"``.

    Raises
    ------
    KeyError
        If ``layer`` does not exist.
    TypeError
        If ``data`` is not a numeric matrix, or ``layer`` is set for a matrix.
    ValueError
        If the shape or an option is out of range, a value is not finite, or ``key_added`` would
        overwrite other data.

    Examples
    --------
    >>> import numpy as np, scmend
    >>> rng = np.random.default_rng(0)
    >>> signal = np.outer(rng.normal(size=20), rng.normal(size=400))
    >>> denoised = scmend.pp.rspr(signal + rng.normal(0, 0.5, signal.shape))
    >>> bool((denoised - signal).std() < 0.25)
    True
    """
    options: dict[str, Any] = {
        "subset_size": subset_size,
        "n_repeats": n_repeats,
        "fdr": fdr,
        "sigma": sigma,
    }
    layer = _anndata.resolve_keyword(data, "layers", use=use, layer=layer)
    key_added = _anndata.resolve_keyword(
        data, "layers", default="rspr", out=out, key_added=key_added
    )
    if not isinstance(data, AnnData):
        _anndata.check_layer_is_none(layer)
        values = reduce_noise(data, **options, n_jobs=n_jobs, rng=rng).values
        if isinstance(data, pd.DataFrame):
            return pd.DataFrame(values, data.index, data.columns, copy=False)
        return values
    if out is not True:
        _anndata.check_key(data, "rspr", key_added, layer)
        _anndata.check_writable(data, copy=copy)
    matrix = _anndata.as_lazy_array(_anndata.get_layer(data, layer))
    result = reduce_noise(matrix, **options, n_jobs=n_jobs, rng=rng)
    if out is True:
        return result.values
    parameters = _anndata.drop_none_values({"layer": _anndata.get_layer_name(layer), **options})
    fields: dict[str, Any] = {
        "layers": {key_added: result.values},
        "uns": {key_added: {"params": parameters, "sigma": result.sigma}},
    }
    return _anndata.write_fields(data, fields, copy=copy)
