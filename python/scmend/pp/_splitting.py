"""``pp.split_counts`` and ``pp.mask_counts``."""

from collections.abc import Callable
from typing import Any, Literal, TypedDict, Unpack, overload

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.acc import LayerAcc
from scipy import sparse

from scmend import _anndata
from scmend._evaluation import CountSplit, CountSplitter, EntryMasker
from scmend._matrix import ValidatedCounts
from scmend._utils.context import ExecutionContext, open_context
from scmend._utils.errors import Message, Parameter, Value
from scmend._utils.types import FloatArray, SeedLike
from scmend._utils.validation import create_rng

type _Matrix = FloatArray | sparse.spmatrix | sparse.sparray | pd.DataFrame
type _Layers = tuple[LayerAcc | str, LayerAcc | str]
type _Output = AnnData | tuple[_Matrix, _Matrix] | None


class _CommonOptions(TypedDict, total=False):
    layer: str | None
    keys_added: tuple[str, str]
    use: LayerAcc | str | None
    check_counts: bool
    n_jobs: int | None
    rng: SeedLike


class _SplitOptions(_CommonOptions, total=False):
    keep: float


class _MaskOptions(_CommonOptions, total=False):
    method: Literal["paper", "uniform"]
    n_per_cell: int


@overload
def split_counts(
    data: AnnData, *, out: _Layers = ..., copy: Literal[True], **options: Unpack[_SplitOptions]
) -> AnnData: ...
@overload
def split_counts(
    data: AnnData,
    *,
    out: _Layers = ...,
    copy: Literal[False] = False,
    **options: Unpack[_SplitOptions],
) -> None: ...
@overload
def split_counts(
    data: AnnData | _Matrix,
    *,
    out: Literal[True] = ...,
    copy: bool = False,
    **options: Unpack[_SplitOptions],
) -> tuple[_Matrix, _Matrix]: ...
def split_counts(
    data: AnnData | _Matrix,
    *,
    keep: float = 0.5,
    layer: str | None = None,
    keys_added: tuple[str, str] = ("train", "test"),
    use: LayerAcc | str | None = None,
    out: _Layers | bool = False,
    check_counts: bool = True,
    n_jobs: int | None = None,
    rng: SeedLike = 0,
    copy: bool = False,
) -> _Output:
    """Split counts into training and test counts by binomial thinning.

    Impute and cluster on the training counts, and test for markers on the test counts. The two are
    independent given a cell's true expression, so sampling noise that shaped the clusters cannot
    produce markers. Both contain the biological variation between cells.

    Parameters
    ----------
    data
        An AnnData, or an array, sparse matrix or DataFrame of shape (n_cells, n_genes).
    keep
        The probability that a molecule is assigned to the training counts.
    layer
        The layer with the counts. ``None`` selects them as :func:`impute` does.
    keys_added
        The names of the training and test layers.
    use
        scanpy's spelling of ``layer``: ``"layers.counts"``, ``"X"``, or such an accessor.
    out
        scanpy's spelling of ``keys_added``: two accessors, such as
        ``("layers.train", "layers.test")``. ``True`` stores nothing, and returns both matrices.
    check_counts
        Whether to reject values that appear to be normalized.
    n_jobs
        The number of threads. ``None`` uses all available cores.
    rng
        A seed or a random generator.
    copy
        Whether to return a modified copy of an AnnData instead of modifying it.

    Returns
    -------
    For a matrix, float32 training and test matrices whose sum is ``data``; sparse input gives CSR.
    For an AnnData, ``None`` or the copy, with both as CSR layers and the parameters in ``uns``
    under each name in ``keys_added``.

    Raises
    ------
    ValueError
        If ``keep`` is not between 0 and 1, ``data`` is not counts, or ``keys_added`` would
        overwrite other data.

    Examples
    --------
    >>> import scmend
    >>> adata = scmend.simulate(100, 50, depth=200)
    >>> scmend.pp.split_counts(adata, keep=0.8)
    >>> (adata.layers["train"] + adata.layers["test"] != adata.X).nnz
    0
    """
    layer = _anndata.resolve_keyword(data, "layers", use=use, layer=layer)
    keys_added = _anndata.resolve_keyword(
        data, "layers", default=("train", "test"), out=out, keys_added=keys_added
    )
    splitter = CountSplitter(keep)
    generator = create_rng(rng)
    return _split_and_store(
        data,
        lambda validated, context: splitter(validated.counts, generator, context),
        {"layer": layer, "keep": keep},
        keys_added,
        returns_matrices=out is True or not isinstance(data, AnnData),
        check_counts=check_counts,
        n_jobs=n_jobs,
        copy=copy,
    )


@overload
def mask_counts(
    data: AnnData, *, out: _Layers = ..., copy: Literal[True], **options: Unpack[_MaskOptions]
) -> AnnData: ...
@overload
def mask_counts(
    data: AnnData,
    *,
    out: _Layers = ...,
    copy: Literal[False] = False,
    **options: Unpack[_MaskOptions],
) -> None: ...
@overload
def mask_counts(
    data: AnnData | _Matrix,
    *,
    out: Literal[True] = ...,
    copy: bool = False,
    **options: Unpack[_MaskOptions],
) -> tuple[_Matrix, _Matrix]: ...
def mask_counts(
    data: AnnData | _Matrix,
    *,
    method: Literal["paper", "uniform"] = "paper",
    n_per_cell: int = 10,
    layer: str | None = None,
    keys_added: tuple[str, str] = ("masked", "hidden"),
    use: LayerAcc | str | None = None,
    out: _Layers | bool = False,
    check_counts: bool = True,
    n_jobs: int | None = None,
    rng: SeedLike = 0,
    copy: bool = False,
) -> _Output:
    """Set random positive entries to zero, to measure how well a method recovers them.

    Only positive entries are masked, so this test rewards a method that inflates every zero.
    Interpret it together with the other metrics of :func:`scmend.tl.evaluate`.

    Parameters
    ----------
    data
        An AnnData, or an array, sparse matrix or DataFrame of shape (n_cells, n_genes).
    method
        ``"paper"`` weights entries as the DeepImpute paper does, by a logistic density of their log
        counts, which favors low counts. Genes without counts flatten that density, which then
        approaches ``"uniform"``.
    n_per_cell
        The number of entries to mask in each cell. A cell with fewer than ``5 * n_per_cell``
        positive entries is not masked.
    layer
        The layer with the counts. ``None`` selects them as :func:`impute` does.
    keys_added
        The names of the layers for the masked counts and for the removed entries.
    use
        scanpy's spelling of ``layer``: ``"layers.counts"``, ``"X"``, or such an accessor.
    out
        scanpy's spelling of ``keys_added``: two accessors, such as
        ``("layers.masked", "layers.hidden")``. ``True`` stores nothing, and returns both matrices.
    check_counts
        Whether to reject values that appear to be normalized.
    n_jobs
        The number of threads. ``None`` uses all available cores.
    rng
        A seed or a random generator.
    copy
        Whether to return a modified copy of an AnnData instead of modifying it.

    Returns
    -------
    The masked counts and the removed entries, returned or stored as in :func:`split_counts`.

    Raises
    ------
    ValueError
        If ``method`` or ``n_per_cell`` is invalid, ``data`` is not counts, or ``keys_added`` would
        overwrite other data.

    Examples
    --------
    >>> import scmend
    >>> counts = scmend.simulate(100, 50, depth=2000).X
    >>> masked, removed = scmend.pp.mask_counts(counts, method="uniform", n_per_cell=2)
    >>> removed.nnz
    200
    """
    layer = _anndata.resolve_keyword(data, "layers", use=use, layer=layer)
    keys_added = _anndata.resolve_keyword(
        data, "layers", default=("masked", "hidden"), out=out, keys_added=keys_added
    )
    masker = EntryMasker(method, n_per_cell)
    generator = create_rng(rng)
    return _split_and_store(
        data,
        lambda validated, context: masker(validated.counts, validated.is_gene, generator, context),
        {"layer": layer, "method": method, "n_per_cell": n_per_cell},
        keys_added,
        returns_matrices=out is True or not isinstance(data, AnnData),
        check_counts=check_counts,
        n_jobs=n_jobs,
        copy=copy,
    )


def _split_and_store(
    data: AnnData | _Matrix,
    split_function: Callable[[ValidatedCounts, ExecutionContext], CountSplit],
    parameters: dict[str, Any],
    keys: tuple[str, str],
    *,
    returns_matrices: bool,
    check_counts: bool,
    n_jobs: int | None,
    copy: bool,
) -> _Output:
    layer = parameters["layer"]
    if not returns_matrices:
        if not isinstance(keys, tuple | list) or len(keys) != 2 or keys[0] == keys[1]:
            msg = Message(
                t"{Parameter('keys_added')} must be two different names; got {Value(keys)}."
            )
            raise ValueError(msg)
        for key in keys:
            _anndata.check_key(data, "split_counts", key, layer)
        _anndata.check_writable(data, copy=copy)
    with open_context("splitting counts", n_jobs=n_jobs) as context:
        validated = _anndata.get_validated_counts(data, layer, context, check_counts=check_counts)
        split = split_function(validated, context)
    if returns_matrices:
        return _convert_like(split.train, data), _convert_like(split.test, data)
    parameters["layer"] = _anndata.get_layer_name(layer)
    fields = {
        "layers": dict(zip(keys, split, strict=True)),
        "uns": {
            key: {"params": _anndata.drop_none_values(parameters), "complement_layer": complement}
            for key, complement in (keys, keys[::-1])
        },
    }
    return _anndata.write_fields(data, fields, copy=copy)


def _convert_like(matrix: sparse.csr_matrix, template: AnnData | _Matrix) -> _Matrix:
    """Convert ``matrix`` to the container type of ``template``. For an AnnData, it stays CSR."""
    if isinstance(template, pd.DataFrame):
        return pd.DataFrame(matrix.toarray(), template.index, template.columns)
    if isinstance(template, sparse.sparray):
        return sparse.csr_array(matrix)
    return matrix.toarray() if isinstance(template, np.ndarray) else matrix
