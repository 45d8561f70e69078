"""Consensus clustering of an AnnData."""

from dataclasses import asdict

import pandas as pd
from anndata import AnnData
from anndata.acc import AdRef, LayerAcc

from scmend import _anndata
from scmend._anndata import Columns
from scmend._clustering import ConsensusOptions, find_consensus_clusters
from scmend._utils.context import open_context


def consensus_clusters(
    adata: AnnData,
    keys: Columns,
    *,
    method: str = ConsensusOptions.method,
    layer: str | None = None,
    values: str = "auto",
    imputed: str | None = None,
    min_overlap: float = ConsensusOptions.min_overlap,
    n_top_genes: int = ConsensusOptions.n_top_genes,
    n_components: int = ConsensusOptions.n_components,
    min_size: int = ConsensusOptions.min_size,
    deep_split: int | None = ConsensusOptions.deep_split,
    key_added: str = "consensus",
    use: LayerAcc | str | None = None,
    out: AdRef | str | bool = False,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | pd.DataFrame | None:
    """Combine several labelings into clusters with scConsensus (Ranjan et al. 2021).

    The intersections of the labelings form groups. Wilcoxon tests between all pairs of groups
    select marker genes, and the cells are clustered on the markers' principal components.

    Parameters
    ----------
    adata
        Counts or log-normalized values, of shape (n_cells, n_genes).
    keys
        The ``obs`` columns with the labelings, ideally one from a reference and one from
        clustering. A single column is used as the groups. Labels may be missing.
    method
        ``"refine"`` reassigns cells among the groups by linear discriminant analysis on
        standardized genes. ``"tree"`` is the published method: Ward linkage and a dynamic tree cut.
    layer
        The layer with the observed values. ``None`` reads ``layers["counts"]`` if it exists, or
        else ``X``.
    values
        The scale of the observed values: ``"counts"``, ``"log1p"``, ``"log2"`` or ``"log10"``.
        ``"auto"`` treats fractional values up to 25 as logs and detects their base, and treats any
        other values as counts.
    imputed
        The ``key_added`` of an imputation to cluster on. Genes are always tested on the observed
        values.
    min_overlap
        The minimum fraction of a label that an intersection needs to become a group. It also needs
        more than 10 cells.
    n_top_genes
        The number of markers for each pair of groups.
    n_components
        The number of principal components.
    min_size
        The minimum number of cells in a cluster.
    deep_split
        The resolution of the tree cut, from 0 to 4, for ``method="tree"``. ``None`` means 1.
    key_added
        The name of the results.
    use
        scanpy's spelling of ``layer``: ``"layers.counts"``, ``"X"``, or such an accessor.
    out
        scanpy's spelling of ``key_added``: an accessor, such as ``"obs.consensus"``.
        ``True`` stores nothing, and returns the columns of ``obs`` as a DataFrame.
    n_jobs
        The number of threads. ``None`` uses all available cores.
    copy
        Whether to return a modified copy instead of writing to ``adata``.

    Returns
    -------
    A copy if ``copy=True``, or else ``None``. With the default ``key_added``, it sets:

    ``obs["consensus"]``
        Each cell's cluster, named after a group.
    ``obs["consensus_attached"]``
        Whether the cell was in no cluster, or its group was dissolved, and joined the nearest.
    ``obs["consensus_group"]``
        Each cell's group.
    ``obsm["X_consensus"]``
        The principal components, of shape (n_cells, n_components).
    ``obsm["consensus_cuts"]``
        For ``method="tree"``, the clusters at each ``deep_split`` from 1 to 4.
    ``uns["consensus"]``
        ``"genes"``, all markers; ``"markers"``, those of each pair, whose q-values are a filter and
        not valid for inference; ``"table"``, the contingency table of the first two labelings; and
        ``"params"``.

    Raises
    ------
    KeyError
        If a column in ``keys``, ``layer`` or ``imputed`` does not exist.
    ValueError
        If an option is out of range, the values are not observed expression, there are more than
        200 groups, or ``key_added`` would overwrite other data.

    Examples
    --------
    >>> import scmend
    >>> adata = scmend.simulate(200, 300, group_shares=(0.5, 0.5), de_location=1.0)
    >>> adata.obs["partial"] = adata.obs["group"].iloc[::2]
    >>> scmend.tl.consensus_clusters(adata, "partial")
    >>> adata.obs["consensus"].tolist() == adata.obs["group"].tolist()
    True
    """
    _anndata.check_anndata(adata)
    layer = _anndata.resolve_keyword(adata, "layers", use=use, layer=layer)
    imputed = _anndata.resolve_keyword(adata, "layers", imputed=imputed)
    key_added = _anndata.resolve_keyword(
        adata, "obs", default="consensus", out=out, key_added=key_added
    )
    labelings = dict(_anndata.get_obs_columns(adata, keys, "keys").items())
    keys = list(labelings)
    if out is not True:
        _anndata.check_obs_key(
            adata, key_added, keys, copy=copy, function_name="consensus_clusters"
        )
    options = ConsensusOptions(
        method=method,
        min_overlap=min_overlap,
        n_top_genes=n_top_genes,
        n_components=n_components,
        min_size=min_size,
        deep_split=deep_split,
    )
    with open_context("clustering", n_jobs=n_jobs) as context:
        layer, observed = _anndata.get_observed_expression(adata, layer, values, context)
        expression = _anndata.get_expression(adata, imputed, observed, n_jobs)
        result = find_consensus_clusters(observed, expression, labelings, options, context)
    gene_names = adata.var_names.to_numpy(object)
    cuts = {f"deep_split_{split}": cut.to_categorical() for split, cut in result.cuts.items()}
    parameters = {"keys": keys, "layer": layer, "values": observed.scale, "imputed": imputed}
    entry = {
        "params": _anndata.drop_none_values(parameters | asdict(options)),
        "genes": gene_names[result.gene_indices],
        "markers": result.markers.assign(gene=gene_names[result.markers["gene"]]),
        "table": _anndata.serialize_table(result.table),
    }
    fields = {
        "obs": {
            key_added: result.clusters.to_categorical(),
            f"{key_added}_attached": result.is_attached,
            f"{key_added}_group": result.groups.to_categorical(),
        },
        "obsm": {
            f"{key_added}_cuts": pd.DataFrame(cuts, adata.obs_names) if cuts else None,
            f"X_{key_added}": result.components,
        },
        "uns": {key_added: entry, f"{key_added}_colors": None},
    }
    if out is True:
        return pd.DataFrame(fields["obs"], adata.obs_names)
    return _anndata.write_fields(adata, fields, copy=copy)
