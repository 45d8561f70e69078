"""Evaluate a method and write the HTML report."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from anndata import AnnData
from anndata.acc import LayerAcc

from scmend import _anndata, pp, tl
from scmend._anndata import Columns
from scmend._evaluation import (
    BASELINE_NAME,
    DEFAULT_MAX_CELLS,
    METRICS,
    Verdict,
    cluster_cells,
    compute_verdict,
    get_display_names,
    sample_cells,
)
from scmend._matrix import as_csr_array, as_dense_array
from scmend._report.figures import compute_default_view, render_images
from scmend._report.methods import describe_method
from scmend._utils.atomic import write_atomically
from scmend._utils.context import open_context
from scmend._utils.errors import PYTHON, Argument, Interface, Message, Parameter, Value
from scmend._utils.logging import logger, suppress_info_logs
from scmend._utils.types import BoolArray, FloatArray, SeedLike
from scmend._utils.validation import create_rng

UMAP_KEY = "X_umap"
_CLUSTER_KEY = "report_cluster"
#: Bounds the time and memory of the audit if there are many labels and samples.
_MAX_AUDIT_ROWS = 10**6
_EMBEDDING_KEY = "X_report"


def report(
    adata: AnnData,
    path: str | PathLike[str],
    *,
    method: str = "thinning",
    others: Mapping[str, Any] | None = None,
    genes: str | Sequence[str] | None = None,
    layer: str | None = None,
    batch_key: str | list[str] | None = "auto",
    use: LayerAcc | str | None = None,
    batch: Columns | None = "auto",
    label_key: str | None = None,
    max_cells: int = DEFAULT_MAX_CELLS,
    check_counts: bool = True,
    n_jobs: int | None = None,
    rng: SeedLike = 0,
    **method_options: Any,
) -> pd.DataFrame:
    """Write a self-contained HTML report on whether imputation improves these counts.

    The report has a verdict, the scores of :func:`scmend.tl.evaluate`, the result of
    :func:`scmend.tl.audit`, some genes before and after imputation, diagnostics of the fit, and a
    methods paragraph.

    Parameters
    ----------
    adata
        Raw counts of shape (n_cells, n_genes). It need not be imputed, and is not modified. The
        plots use ``obsm["X_umap"]`` if it exists, and otherwise principal components of the counts.
    path
        The output file, which must end in ``.html``. On failure, an existing file is unchanged.
    method, **method_options
        The method to evaluate and its options, as :func:`scmend.pp.impute` takes them.
    others
        Further methods to score, by name, as :func:`scmend.tl.evaluate` takes them.
    genes
        The genes to plot. ``None`` selects one for each of the first four principal components.
    layer, batch_key, use, batch, label_key, max_cells, check_counts, n_jobs, rng
        Passed to :func:`scmend.tl.evaluate`, which describes them.

    Returns
    -------
    The table of :func:`scmend.tl.evaluate`, with the verdict's headline in ``attrs["verdict"]``,
    and that of each method by row name in ``attrs["verdicts"]``.

    Raises
    ------
    ValueError
        If ``path`` does not end in ``.html``, or the counts cannot be evaluated.
    TypeError
        If ``others`` is not a dict, or has ``method`` as a key.
    KeyError
        If a gene, layer or column is not in ``adata``.

    Examples
    --------
    >>> import scmend
    >>> adata = scmend.simulate(200, 100, depth=500)
    >>> table = scmend.report(adata, "report.html", genes="gene1")
    >>> list(table.index)
    ['counts', 'thinning']
    """
    adata = _anndata.get_rna_modality(adata)
    _anndata.check_anndata(adata)
    table, _ = write_report(
        adata,
        path,
        {"method": method, **method_options},
        others=others,
        genes=genes,
        layer=_anndata.resolve_keyword(adata, "layers", use=use, layer=layer),
        batch_key=_anndata.resolve_keyword(
            adata, "obs", default="auto", batch=batch, batch_key=batch_key
        ),
        label_key=_anndata.resolve_keyword(adata, "obs", label_key=label_key),
        max_cells=max_cells,
        check_counts=check_counts,
        n_jobs=n_jobs,
        rng=rng,
        n_cells=adata.n_obs,
        interface=PYTHON,
    )
    return table


def write_report(
    adata: AnnData,
    path: str | PathLike[str],
    impute_options: Mapping[str, Any],
    *,
    others: Mapping[str, Any] | None,
    genes: str | Sequence[str] | BoolArray | None,
    layer: str | None,
    batch_key: str | list[str] | None,
    label_key: str | None,
    max_cells: int,
    check_counts: bool,
    n_jobs: int | None,
    rng: SeedLike,
    n_cells: int,
    interface: Interface,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Write the page of :func:`report`, and return the scores and the audit.

    ``adata`` may be a sample of the user's ``n_cells``. ``interface`` spells the parameters.
    """
    method = impute_options["method"]
    _check_arguments(Path(path), method, others)
    gene_names = None if genes is None else adata.var_names[_anndata.get_gene_indices(adata, genes)]
    generator = create_rng(rng)
    shared_options: dict[str, Any] = {
        "batch_key": batch_key,
        "check_counts": check_counts,
        "n_jobs": n_jobs,
        "rng": generator,
    }
    with write_atomically(path) as temporary_path, suppress_info_logs():
        table = tl.evaluate(
            adata,
            {method: impute_options, **(others or {})},
            layer=layer,
            label_key=label_key,
            max_cells=max_cells,
            **shared_options,
        )
        with open_context("sampling", n_jobs=n_jobs) as context:
            validated = _anndata.get_validated_counts(
                adata, layer, context, check_counts=check_counts
            )
            cell_indices = sample_cells(validated, max_cells, generator)
            counts = as_csr_array(validated.counts.read_rows(cell_indices, context), adata.n_vars)
        obs = _anndata.load_dataframe(adata.obs).iloc[cell_indices]
        sample = create_sample(counts, obs, _anndata.load_dataframe(adata.var))
        pp.impute(sample, lazy=True, **shared_options, **impute_options)
        findings = sample.uns["imputed"]["fit"]
        # With dropout=True, the fit reports dropout without testing for it.
        has_dropout = findings.get("dropout") and impute_options.get("dropout", "auto") == "auto"
        verdicts = _compute_verdicts(table, has_dropout=has_dropout)

        components, default_genes = compute_default_view(sample)
        has_umap = UMAP_KEY in adata.obsm
        sample.obsm[_EMBEDDING_KEY] = (
            as_dense_array(adata.obsm[UMAP_KEY])[cell_indices] if has_umap else components
        )
        gene_names = default_genes if gene_names is None else gene_names
        audit = _audit_sample(sample, components, label_key, batch_key or "auto", n_jobs)
        parameters = sample.uns["imputed"]["params"] | {
            "layer": _anndata.get_layer_name(layer),
            "rng": rng if isinstance(rng, int) else None,
        }
        html = _load_template().render(
            verdicts=list(verdicts.values()),
            method_names=get_display_names(table.index),
            methods_paragraph=describe_method(_anndata.drop_none_values(parameters), interface),
            n_cells=n_cells,
            table=table,
            metrics=METRICS,
            audit=audit,
            findings=findings,
            n_structured=int(sample.var["imputed_structured"].sum()),
            genes=sample.var_names[sample.var_names.isin(gene_names)],
            has_umap=has_umap,
            label_key=label_key,
            images=render_images(table, audit, sample, gene_names, _EMBEDDING_KEY, label_key),
        )
        temporary_path.write_text(html, encoding="utf-8")
    table.attrs["verdicts"] = {name: verdict.headline for name, verdict in verdicts.items()}
    table.attrs["verdict"] = headline = verdicts[method].headline
    logger.info(Message(t"wrote {path}. {headline}"))
    return table, audit


def _compute_verdicts(table: pd.DataFrame, *, has_dropout: bool) -> dict[str, Verdict]:
    """Return the verdict on each row of ``table`` but the baseline."""
    baseline = table.loc[BASELINE_NAME]
    return {
        name: compute_verdict(scores, baseline, table.attrs["n_held_out"], has_dropout=has_dropout)
        for name, scores in table.drop(BASELINE_NAME).iterrows()
    }


def _audit_sample(
    sample: AnnData,
    components: FloatArray,
    label_key: str | None,
    sample_key: str | list[str],
    n_jobs: int | None,
) -> pd.DataFrame:
    """Audit the most expressed genes, by label or else by k-means cluster of ``components``."""
    if label_key is None:
        label_key = _CLUSTER_KEY
        sample.obs[label_key] = [f"cluster {code + 1}" for code in cluster_cells(components)]
    groups = pd.concat(
        [sample.obs[label_key], _anndata.get_batch_labels(sample, sample_key)], axis=1
    )
    totals = pd.Series(sample.X.sum(0)).where(sample.var["imputed_filled"].to_numpy(), 0)
    top_totals = totals[totals > 0].nlargest(_MAX_AUDIT_ROWS // len(groups.drop_duplicates()))
    gene_mask = totals.index.isin(top_totals.index)
    return tl.audit(sample, label_key, sample_key=sample_key, genes=gene_mask, n_jobs=n_jobs)


def _check_arguments(path: Path, method: str, others: object) -> None:
    if path.suffix.lower() not in {".html", ".htm"}:
        raise ValueError(Message(t"{Parameter('path')} must end in .html; got {Value(path.name)}."))
    if not isinstance(others, Mapping | None):
        msg = Message(
            t"{Parameter('others')} must be a dict of methods by name; got {type(others).__name__}."
        )
        raise TypeError(msg)
    if others is not None and method in others:
        msg = Message(
            t"{Parameter('others')} has the key {Value(method)}, which is the row name of "
            t"{Argument('method', method)}. Use another key."
        )
        raise TypeError(msg)


def create_sample(counts: Any, obs: pd.DataFrame, var: pd.DataFrame) -> AnnData:
    """Return an AnnData of ``counts``, with copies of ``obs`` and ``var``."""
    sample = AnnData(counts, obs.copy(), var.copy())
    # The copied annotations may have columns of an earlier imputation.
    for field in _anndata.list_result_fields("impute", "imputed"):
        if field.exists_in(sample):
            del getattr(sample, field.attribute)[field.name]
    return sample


def _load_template() -> jinja2.Template:
    source = files("scmend._report").joinpath("page.html").read_text("utf-8")
    return jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined).from_string(source)
