"""Label propagation on the neighbor graph of an AnnData."""

from collections.abc import Collection, Hashable
from typing import Any

import pandas as pd
from anndata import AnnData
from anndata.acc import AdRef, GraphAcc

from scmend import _anndata
from scmend._clustering import PropagationOptions, propagate_labels
from scmend._utils.context import open_context
from scmend._utils.errors import Argument, Message
from scmend._utils.validation import check_choice


def spread_labels(
    adata: AnnData,
    key: AdRef | str,
    *,
    unlabelled: Hashable | Collection[Hashable] = PropagationOptions.unlabelled,
    neighbors_key: str = "neighbors",
    alpha: float = PropagationOptions.alpha,
    decay: float = PropagationOptions.decay,
    key_added: str | None = None,
    use: GraphAcc | str | None = None,
    out: AdRef | str | bool = False,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | pd.DataFrame | None:
    """Propagate labels from a few cells to all cells along scanpy's neighbor graph.

    The class scores minimize the cross-entropy of the provided labels plus a graph Laplacian
    penalty (Haber 2019). Cells with a rare label have a larger weight.

    Parameters
    ----------
    adata
        An object with the graph of ``sc.pp.neighbors``, of shape (n_cells, n_cells).
    key
        The ``obs`` column with the labels, most of which are missing.
    unlabelled
        One or more labels, such as ``"Unknown"``, that are also treated as missing.
    neighbors_key
        The ``key_added`` of ``sc.pp.neighbors``.
    alpha
        The weight of the smoothness penalty.
    decay
        The rate at which a label's influence decreases along the graph. The published method has
        ``decay=0`` and an ``alpha`` near 1e-4.
    key_added
        The name of the results. ``None`` means ``f"{key}_spread"``.
    use
        scanpy's alternative to ``neighbors_key``: an accessor, such as ``"obsp.connectivities"``.
    out
        scanpy's spelling of ``key_added``: an accessor, such as ``"obs.cell_type_spread"``.
        ``True`` stores nothing, and returns the columns of ``obs`` as a DataFrame.
    n_jobs
        The number of threads. ``None`` uses all available cores.
    copy
        Whether to return a modified copy instead of writing to ``adata``.

    Returns
    -------
    A copy if ``copy=True``, or else ``None``. It sets:

    ``obs[key_added]``
        The labels, as strings. Provided labels are kept, and cells with no path to a labeled cell
        are ``"unknown"``.
    ``obs[key_added + "_score"]``
        The label's fraction of the cell's scores, or 0 far from all labels. It ranks cells, and is
        not a calibrated probability.
    ``uns[key_added]``
        ``"n_labelled"``, the number of provided labels, and ``"params"``.

    Raises
    ------
    KeyError
        If the column ``key`` or the graph does not exist.
    ValueError
        If all cells or none have a label, ``unlabelled`` does not occur in the column, an option is
        out of range, or ``key_added`` would overwrite other data.

    Examples
    --------
    >>> import anndata, scipy.sparse, scmend
    >>> chain = scipy.sparse.eye(4, k=1, format="csr")
    >>> adata = anndata.AnnData(shape=(4, 0), obsp={"connectivities": chain})
    >>> adata.obs["cell_type"] = ["B", None, None, "T"]
    >>> scmend.tl.spread_labels(adata, "cell_type")
    >>> adata.obs["cell_type_spread"].tolist()
    ['B', 'B', 'T', 'T']
    """
    _anndata.check_anndata(adata)
    key = _anndata.resolve_keyword(adata, "obs", key=key)
    key_added = _anndata.resolve_keyword(adata, "obs", out=out, key_added=key_added)
    graph_key = _anndata.resolve_keyword(
        adata, "obsp", default="neighbors", use=use, neighbors_key=neighbors_key
    )
    labels = _anndata.get_obs_column(adata, key, "key")
    key_added = f"{key}_spread" if key_added is None else key_added
    if out is not True:
        _anndata.check_obs_key(adata, key_added, [key], copy=copy, function_name="spread_labels")
    if use is None:
        graph_key = _get_connectivities_key(adata, graph_key)
    check_choice(Message("graph in obsp"), graph_key, list(adata.obsp), KeyError)
    _anndata.check_graph_is_uniform(adata, graph_key)
    options = PropagationOptions(unlabelled=unlabelled, alpha=alpha, decay=decay)
    with open_context("spreading", n_jobs=n_jobs) as context:
        result = propagate_labels(adata.obsp[graph_key], labels, options, context)
    parameters = {"key": key, "alpha": alpha, "decay": decay}
    parameters |= {"neighbors_key": neighbors_key} if use is None else {"obsp": graph_key}
    entry = {"params": parameters, "n_labelled": result.n_labeled}
    fields: dict[str, Any] = {
        "obs": {key_added: result.labels.to_categorical(), f"{key_added}_score": result.score},
        "uns": {key_added: entry, f"{key_added}_colors": None},
    }
    if out is True:
        return pd.DataFrame(fields["obs"], adata.obs_names)
    return _anndata.write_fields(adata, fields, copy=copy)


def _get_connectivities_key(adata: AnnData, neighbors_key: str) -> str:
    """Return the ``obsp`` key for ``neighbors_key``; the default needs no entry in ``uns``."""
    graph_key = adata.uns.get(neighbors_key, {}).get("connectivities_key", "connectivities")
    is_known_key = neighbors_key == "neighbors" or neighbors_key in adata.uns
    if not is_known_key or graph_key not in adata.obsp:
        msg = Message(
            t"The object holds no graph for {Argument('neighbors_key', neighbors_key)}. Run "
            t"sc.pp.neighbors first."
        )
        raise KeyError(msg)
    return graph_key
