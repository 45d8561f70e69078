"""Impute missing values in a DataFrame, Series, array or AnnData."""

from collections.abc import Hashable, Mapping
from typing import Any, Literal, TypedDict, Unpack, overload

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.acc import LayerAcc
from numpy.typing import NDArray
from scipy import sparse

from scmend import _anndata
from scmend._matrix import as_dense_array
from scmend._missing import FillResult, check_fill_memory, fill_table, is_identifier, validate_kinds
from scmend._utils.errors import Message, Parameter
from scmend._utils.types import SeedLike

type _Table = NDArray[Any] | pd.DataFrame | pd.Series
type _Output = _Table | list[_Table] | AnnData | None


class _CommonOptions(TypedDict, total=False):
    """The keyword arguments of :func:`fill_missing` that do not affect its return type."""

    kinds: Mapping[Any, str] | None
    time: Hashable | None
    period: int | None
    layer: str | None
    key_added: str
    use: LayerAcc | str | None
    out: LayerAcc | str | bool
    n_jobs: int | None
    rng: SeedLike
    copy: bool


@overload
def fill_missing[T: _Table](
    data: T,
    method: str = ...,
    *,
    n_draws: None = None,
    return_report: Literal[False] = False,
    **options: Unpack[_CommonOptions],
) -> T: ...
@overload
def fill_missing[T: _Table](
    data: T,
    method: str = ...,
    *,
    n_draws: int,
    return_report: Literal[False] = False,
    **options: Unpack[_CommonOptions],
) -> list[T]: ...
@overload
def fill_missing(
    data: AnnData,
    method: str = ...,
    *,
    n_draws: int | None = None,
    return_report: Literal[False] = False,
    **options: Unpack[_CommonOptions],
) -> _Output: ...
@overload
def fill_missing(
    data: _Table | AnnData,
    method: str = ...,
    *,
    n_draws: int | None = None,
    return_report: Literal[True],
    **options: Unpack[_CommonOptions],
) -> tuple[_Output, pd.DataFrame]: ...
def fill_missing(
    data: _Table | AnnData,
    method: str = "midas",
    *,
    n_draws: int | None = None,
    kinds: Mapping[Any, str] | None = None,
    time: Hashable | None = None,
    period: int | None = None,
    return_report: bool = False,
    layer: str | None = None,
    key_added: str = "filled",
    use: LayerAcc | str | None = None,
    out: LayerAcc | str | bool = False,
    n_jobs: int | None = None,
    rng: SeedLike = 0,
    copy: bool = False,
) -> _Output | tuple[_Output, pd.DataFrame]:
    """Impute missing values (NaN). Zeros count as observed; for counts, see :func:`impute`.

    Observed values, dtypes, categories, names and order are preserved, and imputed values stay in
    their column's observed range. Each call holds out some observed values in the pattern of the
    missing ones, and logs its error on them beside that of a baseline. All methods assume that
    values are missing at random, which does not hold for values below a detection limit.

    Parameters
    ----------
    data
        A DataFrame, array or AnnData of shape (n_rows, n_columns), or a Series or array of shape
        (n_rows,).
    method
        For tables, ``"midas"``, or ``"iterative"`` for the most probable levels of rating scales.
        For time series, with a row for each time, ``"bilstm"`` or ``"brits"``. For records, with a
        column for each time, ``"conv_autoencoder"``.
    n_draws
        The number of tables that MIDAS draws for multiple imputation; see
        :func:`scmend.tl.pool_estimates`. ``None`` returns one table of point estimates, which
        understate the variance.
    kinds
        ``"continuous"``, ``"ordinal"``, ``"categorical"`` or ``"ignore"``, by column name. Other
        columns' kinds are inferred from dtype and values; identifiers and free text are ignored.
    time
        The name of a series' time column, which for an AnnData is in ``obs``. ``None`` selects a
        column of dates or one with a name such as "time", or else the index. Any order is accepted.
    period
        The number of time points in a seasonal cycle. ``None`` is one day if the times are
        timestamps that span 3 days, and otherwise no cycle.
    return_report
        Also return a DataFrame with a row for each modeled column: its ``kind``, ``n_filled``, the
        number of held-out values ``n_hidden``, and the ``error`` and ``baseline`` error on those,
        as RMSE or misclassification rate. ``"iterative"`` adds each column's ``order`` of
        imputation and validation ``accuracy`` (R² for a continuous column).
    layer
        The layer of an AnnData that holds the values. ``None`` is ``X``.
    key_added
        The key of the results in an AnnData.
    use
        scanpy's spelling of ``layer``: ``"layers.measured"``, ``"X"``, or such an accessor.
    out
        scanpy's spelling of ``key_added``: an accessor, such as ``"layers.filled"``.
        ``True`` stores nothing, and returns the completed array, or a list of ``n_draws`` arrays.
    n_jobs
        The number of threads. ``None`` uses the available cores. It does not affect the result.
    rng
        A seed or a NumPy generator.
    copy
        Return a copy of an AnnData instead of modifying it.

    Returns
    -------
    A completed table of the type and shape of ``data``, or a list of ``n_draws`` such tables. For
    an AnnData, ``None`` or the copy, with these fields:

    ``layers[key_added]`` : dense array (n_obs, n_vars)
        The completed values. Draws are in ``layers[f"{key_added}_0"]`` and so on.
    ``layers[f"{key_added}_mask"]`` : sparse boolean matrix (n_obs, n_vars)
        True for the imputed entries.
    ``uns[key_added]["report"]`` : DataFrame
        The report.

    Raises
    ------
    TypeError
        If ``data`` or ``kinds`` has an unsupported type.
    KeyError
        If ``kinds``, ``time`` or ``layer`` names a column or layer that does not exist.
    ValueError
        If there are fewer than 5 rows, a column is empty or has an infinite value, the times are
        repeated or irregular, ``method`` does not support an option, or ``key_added`` would
        overwrite other data.
    MemoryError
        If the tables would not fit in memory.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import scmend
    >>> dose = np.arange(40.0)
    >>> table = pd.DataFrame({"dose": dose, "response": 2 * dose})
    >>> table.loc[7, "response"] = np.nan
    >>> filled = scmend.pp.fill_missing(table)
    >>> round(filled.loc[7, "response"])
    14
    """
    layer = _anndata.resolve_keyword(data, "layers", use=use, layer=layer)
    key_added = _anndata.resolve_keyword(
        data, "layers", default="filled", out=out, key_added=key_added
    )
    options: dict[str, Any] = {"n_draws": n_draws, "time": time, "period": period}
    output: _Output
    if isinstance(data, AnnData):
        check_fill_memory(data.shape, n_draws)
        layer_names = [f"{key_added}_{i}" for i in range(int(n_draws))] if n_draws else [key_added]
        if out is not True:
            _anndata.check_key(data, "fill_missing", key_added, layer, extra_layers=layer_names)
            _anndata.check_writable(data, copy=copy)
        frame = _anndata_to_frame(data, layer, time)
        # Variables are never identifiers, though some gene symbols, such as IDS, look like one.
        default_kinds = dict.fromkeys(filter(is_identifier, data.var_names), "continuous")
        kinds = default_kinds | validate_kinds(kinds, frame.columns)
        result = fill_table(frame, method, **options, kinds=kinds, n_jobs=n_jobs, rng=rng)
        params = {"method": method, "layer": _anndata.get_layer_name(layer), **options}
        fields = _create_fields(result, data.n_vars, layer_names, key_added, params)
        if out is True:
            arrays = [fields["layers"][name] for name in layer_names]
            output = arrays if n_draws else arrays[0]
        else:
            output = _anndata.write_fields(data, fields, copy=copy)
    else:
        _anndata.check_layer_is_none(layer)
        result = fill_table(_to_frame(data), method, **options, kinds=kinds, n_jobs=n_jobs, rng=rng)
        tables = [_restore_type(table, data) for table in result.tables]
        output = tables if n_draws else tables[0]
    return (output, result.report) if return_report else output


def _to_frame(data: object) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):
        return data.to_frame()
    if isinstance(data, np.ndarray) and data.ndim in {1, 2}:
        return pd.DataFrame(data)
    actual = f"{data.ndim} dimensions" if isinstance(data, np.ndarray) else type(data).__name__
    msg = Message(
        t"{Parameter('data')} must be a DataFrame, a Series, an AnnData or an array with 1 or 2 "
        t"dimensions; got {actual}."
    )
    raise TypeError(msg)


def _restore_type(table: pd.DataFrame, original: _Table) -> _Table:
    """Invert :func:`_to_frame`."""
    if isinstance(original, np.ndarray):
        return table.to_numpy(original.dtype, copy=True).reshape(original.shape)
    return table.iloc[:, 0].rename(original.name) if isinstance(original, pd.Series) else table


def _anndata_to_frame(adata: AnnData, layer: str | None, time: Any) -> pd.DataFrame:
    """Return the layer as a dense frame, followed by the ``obs`` column ``time`` if that is set."""
    if (matrix := _anndata.get_layer(adata, layer)) is None:
        msg = Message(t"X is empty. Select a layer with {Parameter('layer')}.")
        raise ValueError(msg)
    values = as_dense_array(_anndata.as_lazy_array(matrix))
    frame = pd.DataFrame(values, adata.obs_names, adata.var_names, copy=False)
    if time is None:
        return frame
    times = _anndata.get_obs_column(adata, time, "time").rename(time)
    return pd.concat([frame, times], axis=1)


def _create_fields(
    result: FillResult, n_vars: int, layer_names: list[str], key: str, params: dict[str, Any]
) -> dict[str, Any]:
    """Return the AnnData fields for ``result``, without its time column."""
    layers = {
        name: table.iloc[:, :n_vars].to_numpy(copy=True)
        for name, table in zip(layer_names, result.tables, strict=True)
    }
    layers[f"{key}_mask"] = sparse.csr_matrix(result.mask[:, :n_vars])
    params = _anndata.drop_none_values(params)
    metadata = {"params": params, "layers": layer_names, "report": result.report}
    return {"layers": layers, "uns": {key: metadata}}
