"""Reference-based cell type annotation of an AnnData."""

from dataclasses import asdict

import pandas as pd
from anndata import AnnData
from anndata.acc import AdRef, LayerAcc

from scmend import _anndata
from scmend._clustering import (
    CalibrationCells,
    ProjectionOptions,
    compute_reference_profiles,
    project_onto_reference,
)
from scmend._matrix import NotCountsError
from scmend._utils.context import ExecutionContext, open_context
from scmend._utils.errors import Argument, Message, Parameter


def project_reference(
    adata: AnnData,
    reference: pd.DataFrame | AnnData,
    *,
    reference_key: AdRef | str | None = None,
    layer: str | None = None,
    values: str = "auto",
    imputed: str | None = None,
    n_markers: int | None = ProjectionOptions.n_markers,
    min_correlation: float | None = ProjectionOptions.min_correlation,
    key_added: str = "reference",
    use: LayerAcc | str | None = None,
    out: AdRef | str | bool = False,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | pd.DataFrame | None:
    """Label cells by reference component analysis (RCA; Li et al. 2017).

    Each cell gets the reference type with which it correlates best. With a reference of labeled
    cells, cells that match that type worse than its own cells do are ``"unknown"``. A table has no
    cells to calibrate on, so a type that it lacks gets the most similar label.

    Parameters
    ----------
    adata
        Counts or log-normalized values, of shape (n_cells, n_genes).
    reference
        A table of log-transformed expression, of shape (n_genes, n_types), or an AnnData of
        labeled cells, with at least three types. Genes are matched by name, and used if they are
        detected in 1% of the cells of ``adata``.
    reference_key
        The ``obs`` column with the labels, if ``reference`` is an AnnData.
    layer
        The layer with the observed values. ``None`` reads ``layers["counts"]`` if it exists, or
        else ``X``.
    values
        The scale of the observed values: ``"counts"``, ``"log1p"``, ``"log2"`` or ``"log10"``.
        ``"auto"`` treats fractional values up to 25 as logs and detects their base, and treats any
        other values as counts.
    imputed
        The ``key_added`` of an imputation to correlate instead of the observed values.
    n_markers
        The number of marker genes of each type. ``None`` uses all shared genes.
    min_correlation
        Cells whose best correlation is lower are ``"unknown"``. ``None`` means three standard
        errors of a zero correlation, and at least 0.1. A number also disables the calibration.
    key_added
        The name of the results.
    use
        scanpy's spelling of ``layer``: ``"layers.counts"``, ``"X"``, or such an accessor.
    out
        scanpy's spelling of ``key_added``: an accessor, such as ``"obs.reference"``.
        ``True`` stores nothing, and returns the columns of ``obs`` as a DataFrame.
    n_jobs
        The number of threads. ``None`` uses all available cores.
    copy
        Whether to return a modified copy instead of writing to ``adata``.

    Returns
    -------
    A copy if ``copy=True``, or else ``None``. With the default ``key_added``, it sets:

    ``obs["reference"]``, ``obs["reference_correlation"]``
        Each cell's best type, and its correlation with that type.
    ``obs["reference_cluster"]``
        Clusters of the scores, named after their most frequent type.
    ``obsm["X_reference"]``
        The scores, of shape (n_cells, n_types): signed fourth powers of the correlations,
        standardized within each cell.
    ``uns["reference"]``
        ``"types"``, the names of those columns; ``"genes"``, the genes used; and ``"params"``.

    Raises
    ------
    KeyError
        If ``reference_key``, ``layer`` or ``imputed`` does not exist.
    TypeError
        If ``reference`` is neither a numeric DataFrame nor an AnnData with a ``reference_key``.
    ValueError
        If fewer than 10 genes are shared, the values are not observed expression, an option is out
        of range, or ``key_added`` would overwrite other data.

    Examples
    --------
    >>> import scmend
    >>> adata = scmend.simulate(300, 300, de_location=1.0)
    >>> query = adata[200:].copy()
    >>> scmend.tl.project_reference(query, adata[:200], reference_key="group")
    >>> query.obsm["X_reference"].shape
    (100, 5)
    """
    _anndata.check_anndata(adata)
    layer = _anndata.resolve_keyword(adata, "layers", use=use, layer=layer)
    imputed = _anndata.resolve_keyword(adata, "layers", imputed=imputed)
    key_added = _anndata.resolve_keyword(
        adata, "obs", default="reference", out=out, key_added=key_added
    )
    reference_key = _anndata.resolve_keyword(reference, "obs", reference_key=reference_key)
    input_keys = [reference_key] if reference is adata else []
    if out is not True:
        _anndata.check_obs_key(
            adata, key_added, input_keys, copy=copy, function_name="project_reference"
        )
    options = ProjectionOptions(n_markers=n_markers, min_correlation=min_correlation)
    with open_context("projecting", n_jobs=n_jobs) as context:
        profiles, calibration = _get_profiles(reference, reference_key, context)
        layer, observed = _anndata.get_observed_expression(adata, layer, values, context)
        expression = _anndata.get_expression(adata, imputed, observed, n_jobs)
        result = project_onto_reference(
            observed, expression, adata.var_names, profiles, calibration, options, context
        )
    parameters = {"layer": layer, "values": observed.scale, "imputed": imputed}
    entry = {
        "params": _anndata.drop_none_values(parameters | asdict(options)),
        "types": result.scores.columns.to_numpy(object),
        "genes": adata.var_names[result.gene_indices].to_numpy(object),
    }
    fields = {
        "obs": {
            key_added: result.labels.to_categorical().remove_unused_categories(),
            f"{key_added}_correlation": result.correlation,
            f"{key_added}_cluster": result.clusters.to_categorical(),
        },
        "obsm": {f"X_{key_added}": result.scores.to_numpy()},
        "uns": {key_added: entry, f"{key_added}_colors": None},
    }
    if out is True:
        return pd.DataFrame(fields["obs"], adata.obs_names)
    return _anndata.write_fields(adata, fields, copy=copy)


def _get_profiles(
    reference: object, reference_key: str | None, context: ExecutionContext
) -> tuple[pd.DataFrame, CalibrationCells | None]:
    """Return the genes x types profiles of ``reference``, and its cells if it has any."""
    if isinstance(reference, pd.DataFrame) and reference_key is None:
        return reference, None
    if not isinstance(reference, AnnData) or reference_key is None:
        msg = Message(
            t"{Parameter('reference')} must be a genes x types DataFrame, or an AnnData with a "
            t"{Parameter('reference_key')}; got {type(reference).__name__} and "
            t"{Argument('reference_key', reference_key)}."
        )
        raise TypeError(msg)
    labels = _anndata.get_obs_column(reference, reference_key, "reference_key")
    try:
        _, observed = _anndata.get_observed_expression(reference, None, "auto", context)
    except NotCountsError as error:
        error.subject = f"The reference's {error.subject}"
        raise
    return compute_reference_profiles(observed, labels, reference.var_names, context)
