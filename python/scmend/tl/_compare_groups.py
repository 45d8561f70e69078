"""Differential expression between groups of cells of an AnnData."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.acc import AdRef, LayerAcc

from scmend import _anndata
from scmend._anndata import Columns, GeneMask
from scmend._compare import run_comparisons
from scmend._differential import RESULT_COLUMNS
from scmend._matrix import NotCountsError
from scmend._utils.errors import Message, Value
from scmend._utils.types import SeedLike


def compare_groups(
    adata: AnnData,
    groupby: AdRef | str,
    *,
    groups: str | Sequence[str] = "all",
    reference: str = "rest",
    sample_key: Columns | None = "auto",
    within: AdRef | str | None = None,
    covariates: Columns | None = None,
    mask: GeneMask | None = None,
    layer: str | None = None,
    key_added: str | None = "compare_groups",
    use: LayerAcc | str | None = None,
    out: bool = False,
    check_counts: bool = True,
    n_jobs: int | None = None,
    rng: SeedLike = 0,
) -> pd.DataFrame:
    """Test each gene for differential expression between groups of cells.

    The p-values come from the counts, never from imputed values. If ``adata`` has samples, they
    are the units of a moderated test on pseudobulk counts. Otherwise cells are the units, and the
    other genes predict each gene's change, which weights its hypothesis and shrinks its fold
    change. For clusters that were computed from the same counts, see
    docs/differential-expression.md.

    Parameters
    ----------
    adata
        Raw counts of shape (n_cells, n_genes), in memory or on disk.
    groupby
        The column of ``obs`` with the groups. Columns are names or :mod:`anndata.acc` accessors.
    groups
        The groups to test, or ``"all"``.
    reference
        The group to compare with, or ``"rest"`` for all other cells.
    sample_key
        The columns of ``obs`` that identify samples, such as donors. ``"auto"`` finds them as
        ``batch_key="auto"`` does in :func:`scmend.pp.impute`. Samples with cells on both sides are
        paired. ``None`` makes cells the units, so the p-values describe these samples only.
    within
        A column of ``obs``, such as the cell type. Each comparison is repeated at each level.
    covariates
        Columns of ``obs`` to adjust for, with samples as the units. A numeric column is continuous,
        and is averaged over each unit's cells.
    mask
        The genes to report: an accessor such as ``"var.highly_variable"``, a boolean array or gene
        names. All genes inform the tests, and ``pvals_adj`` is adjusted over the selected genes,
        without weights.
    layer
        The layer with the counts. ``None`` selects them as :func:`scmend.pp.impute` does.
    key_added
        The key of the result in ``uns``. ``None`` stores nothing.
    use
        scanpy's spelling of ``layer``: ``"layers.counts"``, ``"X"``, or such an accessor.
    out
        ``True`` stores nothing, as in scanpy.
    check_counts
        Whether to reject values that appear to be normalized.
    n_jobs
        The number of threads. ``None`` uses all available cores.
    rng
        The seed or generator for the predictions. It does not affect ``scores`` or ``pvals``.

    Returns
    -------
    A DataFrame with one row for each comparison and gene, by descending score in each comparison:

    ``within``, ``group``, ``names``
        The level of ``within`` if that is set, the group and the gene.
    ``scores``, ``pvals``
        The test statistic and its two-sided p-value.
    ``logfoldchanges``, ``logfoldchanges_se``
        The posterior mean and standard deviation of the log2 fold change. They are NaN for a gene
        with fewer than 10 counts in the compared cells, which is not tested.
    ``pvals_adj``
        The p-value after the Benjamini-Hochberg procedure in each comparison, which is weighted if
        cells are the units.

    ``uns[key_added]`` holds the same for ``sc.pl.rank_genes_groups(adata, key=key_added)``. With
    ``within``, its groups are named ``"<level>: <group>"``.

    Raises
    ------
    KeyError
        If a column or ``layer`` does not exist.
    ValueError
        If the values are not counts, a group is unknown, ``key_added`` would overwrite other data,
        or every comparison is confounded or lacks replicates. If only some are, they are skipped
        with a warning.

    Examples
    --------
    >>> import scmend
    >>> adata = scmend.simulate(200, 100)
    >>> adata.obs["arm"] = ["control", "treated"] * 100
    >>> table = scmend.tl.compare_groups(adata, "arm", reference="control")
    >>> len(table), int((table["pvals_adj"] < 0.05).sum())
    (100, 0)
    """
    _anndata.check_anndata(adata)
    if not isinstance(out, bool):
        msg = t"out must be True or False; got {Value(out)}. Name the entry of uns with key_added."
        raise TypeError(Message(msg))
    groupby = _anndata.resolve_keyword(adata, "obs", groupby=groupby)
    sample_key = _anndata.resolve_keyword(adata, "obs", sample_key=sample_key)
    within = _anndata.resolve_keyword(adata, "obs", within=within)
    covariates = _anndata.resolve_keyword(adata, "obs", covariates=covariates)
    mask = _anndata.resolve_keyword(adata, "var", mask=mask)
    layer = _anndata.resolve_keyword(adata, "layers", use=use, layer=layer)
    layer_name = _anndata.get_layer_name(layer)
    if _anndata.is_imputation(adata, layer_name):
        # On the scale of counts, the values would pass as fractional counts.
        finding = Message("holds imputed values, on which no test is valid")
        subject = _anndata.format_layer_name(layer_name)
        raise NotCountsError(finding, can_be_overridden=False, subject=subject)
    key_added = None if out else key_added
    if key_added is not None:
        inputs = [groupby, within, *np.ravel([sample_key]), *np.ravel([covariates])]
        _anndata.check_obs_key(adata, key_added, inputs, copy=False, function_name="compare_groups")
    table, sample_keys = run_comparisons(
        partial(_anndata.get_validated_counts, adata, layer, check_counts=check_counts),
        partial(_anndata.load_dataframe, adata.obs),
        list(adata.obs.columns),
        groupby=groupby,
        groups=groups,
        reference=reference,
        sample_key=sample_key,
        within=within,
        covariates=covariates,
        mask=_anndata.resolve_mask_var(adata.var, mask, "mask"),
        n_jobs=n_jobs,
        rng=rng,
    )
    if key_added is not None:
        parameters = {
            "groupby": groupby,
            "reference": str(reference),
            "method": "scmend",
            "use_raw": False,
            "layer": layer_name,
            "within": within,
            "sample_key": sample_keys or None,
            "covariates": None if covariates is None else np.ravel(covariates).tolist() or None,
        }
        entry = {"params": _anndata.drop_none_values(parameters), **_to_record_arrays(table)}
        _anndata.write_fields(adata, {"uns": {key_added: entry}}, copy=False)
    return table


def _to_record_arrays(table: pd.DataFrame) -> dict[str, Any]:
    """Convert each column to scanpy's layout: a record array with a field for each comparison."""
    keys = [key for key in ("within", "group") if key in table]
    names = [": ".join(labels) for labels in table[keys].drop_duplicates().to_numpy()]
    return {
        column: np.rec.fromarrays(
            table[column].to_numpy().reshape(len(names), -1),
            dtype=[(name, object if column == "names" else float) for name in names],
        )
        for column in RESULT_COLUMNS
    }
