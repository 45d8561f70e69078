"""ClusterFit on an embedding of an AnnData."""

from typing import Any

from anndata import AnnData
from anndata.acc import MultiAcc

from scmend import _anndata
from scmend._clustering import refit_embedding
from scmend._matrix import as_dense_array
from scmend._utils.context import open_context
from scmend._utils.errors import Message
from scmend._utils.types import FloatArray, SeedLike
from scmend._utils.validation import check_choice, create_rng


def cluster_fit(
    adata: AnnData,
    use_rep: str = "X_pca",
    *,
    n_clusters: int | None = None,
    layer: str | None = None,
    values: str = "auto",
    key_added: str = "cluster_fit",
    use: MultiAcc | str | None = None,
    out: MultiAcc | str | bool = False,
    n_jobs: int | None = None,
    rng: SeedLike = 0,
    copy: bool = False,
) -> AnnData | FloatArray | None:
    """Refit an embedding with ClusterFit (Yan et al. 2020).

    A new network learns to predict the embedding's k-means clusters from 2,000 variable genes. Its
    last hidden layer is the new embedding, which inherits any batch effects of the old one.
    docs/labels.md describes when it helps.

    Parameters
    ----------
    adata
        Counts or log-normalized values, of shape (n_cells, n_genes). At most 50,000 cells are
        sampled for training.
    use_rep
        The key of the embedding in ``obsm``.
    n_clusters
        The number of k-means clusters. ``None`` means one per 50 cells, from 10 to 500.
    layer
        The layer with the observed values. ``None`` reads ``layers["counts"]`` if it exists, or
        else ``X``.
    values
        The scale of the observed values: ``"counts"``, ``"log1p"``, ``"log2"`` or ``"log10"``.
        ``"auto"`` treats fractional values up to 25 as logs and detects their base, and treats any
        other values as counts.
    key_added
        The name of the results.
    use
        scanpy's spelling of ``use_rep``: an accessor, such as ``"obsm.X_pca"``.
    out
        scanpy's spelling of ``key_added``: an accessor, such as ``"obsm.X_cluster_fit"``.
        Its key starts with ``X_``. ``True`` stores nothing, and returns the embedding.
    n_jobs
        The number of threads. ``None`` uses all available cores.
    rng
        The seed or generator for sampling, k-means and training.
    copy
        Whether to return a modified copy instead of writing to ``adata``.

    Returns
    -------
    A copy if ``copy=True``, or else ``None``. With the default ``key_added``, it sets:

    ``obsm["X_cluster_fit"]``
        The new embedding, of shape (n_cells, 32).
    ``uns["cluster_fit"]``
        ``"accuracy"``, that of the network on held-out cells, and ``"params"``.

    Raises
    ------
    KeyError
        If ``use_rep`` or ``layer`` does not exist.
    ValueError
        If there are fewer than 20 cells, the embedding is constant or not finite, the values are
        not observed expression, or ``key_added`` would overwrite other data.

    Examples
    --------
    >>> import scmend
    >>> adata = scmend.simulate(60, 50)
    >>> adata.obsm["X_genes"] = adata.X[:, :5].toarray()
    >>> scmend.tl.cluster_fit(adata, "X_genes", n_clusters=3)
    >>> adata.obsm["X_cluster_fit"].shape
    (60, 32)
    """
    _anndata.check_anndata(adata)
    use_rep = _anndata.resolve_keyword(adata, "obsm", default="X_pca", use=use, use_rep=use_rep)
    layer = _anndata.resolve_keyword(adata, "layers", layer=layer)
    key_added = _anndata.resolve_keyword(
        adata, "obsm", default="cluster_fit", out=out, key_added=key_added
    )
    if not isinstance(out, bool):
        if not key_added.startswith("X_"):
            msg = t"The key of out must start with 'X_', as in 'obsm.X_{key_added}'; got {out!r}."
            raise ValueError(Message(msg))
        key_added = key_added.removeprefix("X_")
    check_choice("use_rep", use_rep, list(adata.obsm), KeyError)
    _anndata.check_embedding_is_uniform(adata, use_rep)
    if out is not True:
        _anndata.check_obs_key(
            adata, key_added, [use_rep.removeprefix("X_")], copy=copy, function_name="cluster_fit"
        )
    embedding = as_dense_array(adata.obsm[use_rep])
    rng = create_rng(rng)
    with open_context("refitting", n_jobs=n_jobs) as context:
        layer, observed = _anndata.get_observed_expression(adata, layer, values, context)
        result = refit_embedding(observed, embedding, n_clusters, rng, context)
    if out is True:
        return result.embedding
    parameters = {
        "use_rep": use_rep,
        "layer": layer,
        "values": observed.scale,
        "n_clusters": result.n_clusters,
    }
    entry = {"params": _anndata.drop_none_values(parameters), "accuracy": result.accuracy}
    fields: dict[str, Any] = {
        "obsm": {f"X_{key_added}": result.embedding},
        "uns": {key_added: entry},
    }
    return _anndata.write_fields(adata, fields, copy=copy)
