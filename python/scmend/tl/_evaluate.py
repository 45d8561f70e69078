"""``tl.evaluate``."""

import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pandas as pd
from anndata import AnnData
from anndata.acc import AdRef, LayerAcc

from scmend import _anndata
from scmend._anndata import Columns
from scmend._evaluation import (
    BASELINE_NAME,
    DEFAULT_MAX_CELLS,
    HoldoutBenchmark,
    score_estimate,
    start_evaluation,
)
from scmend._matrix import as_dense_array
from scmend._models import is_auto
from scmend._utils.errors import Message, Value
from scmend._utils.types import SeedLike

type Imputer = Callable[[AnnData], Any]
type Method = str | Mapping[str, Any] | Imputer
type Methods = str | Imputer | Iterable[Method] | Mapping[str, Method]


def evaluate(
    adata: AnnData,
    methods: Methods = ("thinning",),
    *,
    layer: str | None = None,
    batch_key: str | list[str] | None = "auto",
    use: LayerAcc | str | None = None,
    batch: Columns | None = "auto",
    label_key: AdRef | str | None = None,
    max_cells: int = DEFAULT_MAX_CELLS,
    check_counts: bool = True,
    n_jobs: int | None = None,
    rng: SeedLike = 0,
) -> pd.DataFrame:
    """Score imputation methods on held-out counts, with no imputation as the baseline.

    Each method runs once, on a copy of the counts in which 10% of the molecules are held out, some
    positive entries are masked, and simulated control genes are appended: null genes, lineage
    genes, and genes that respond to a random condition in one of two lineages.

    Parameters
    ----------
    adata
        Raw counts of shape (n_cells, n_genes). It is not modified.
    methods
        A list of methods, or a dict of methods by row name. Each is a ``method`` of
        :func:`scmend.pp.impute`, a dict of its options such as ``{"dropout": False}``, or a
        function. A function takes an AnnData of counts with the columns of ``adata.obs``, and the
        random condition in ``obs["condition_0"]``. It returns values of the same shape on the count
        scale, as a matrix, a DataFrame or an AnnData without layers.
    layer
        The layer with the counts. ``None`` selects them as :func:`scmend.pp.impute` does.
    batch_key
        The ``obs`` columns that define batches, for the built-in methods. ``"auto"`` selects
        them by name, and ``None`` uses none. The random condition is added to them, unless ``None``
        withholds columns that ``"auto"`` would select.
    use
        scanpy's spelling of ``layer``: ``"layers.counts"``, ``"X"``, or such an accessor.
    batch
        scanpy's spelling of ``batch_key``: one or more accessors, such as ``"obs.donor"``.
    label_key
        The ``obs`` column of known cell types. Without it, there are no clustering metrics, and
        markers are tested for k-means clusters of the counts.
    max_cells
        The size of the random sample of cells to use.
    check_counts
        Whether to reject values that appear to be normalized.
    n_jobs
        The number of threads. ``None`` uses all available cores.
    rng
        A seed or a random generator.

    Returns
    -------
    A table with the row ``"counts"`` and a row for each method. Its ``attrs`` are ``n_cells``,
    ``n_genes`` and ``n_held_out``, the number of held-out molecules. A score is NaN if there are
    too few cells or molecules for it. The columns are:

    ``held_out_gain``, ``gain_as_is``
        The log-likelihood of the held-out molecules relative to the mean expression profile, in
        nats per molecule. ``held_out_gain`` first rescales the estimate to the observed totals,
        and mixes it with that profile at the best weight.
    ``masked_mse``, ``masked_r``
        The MSE and Pearson's r of log1p values at the masked entries. These entries are all
        positive, so a method that inflates every zero scores well.
    ``false_markers``, ``false_correlations``
        The fractions of null genes that scanpy's Wilcoxon test calls as markers, and of null gene
        pairs with an absolute correlation above 0.3.
    ``lineage_markers``
        The fraction of a lineage's simulated markers that are called between its subtypes.
    ``effect_retained``, ``effect_spillover``
        The fractions of the condition's observed log fold change that remain in the lineage that
        responds, and that appear in the other.
    ``leakage``
        The estimated over the held-out expression of markers, in the labels where they are off.
    ``seconds``
        The method's run time.
    ``ari``, ``ami``, ``fowlkes_mallows``, ``silhouette``
        With ``label_key``: the agreement of the labels with k-means clusters of 30 principal
        components, and the labels' silhouette width in those components.

    Raises
    ------
    ValueError
        If method names are not unique, the counts have fewer than 20 cells or 5 genes, or a
        function returns the wrong shape or non-finite values.
    TypeError
        If an element of ``methods`` has an unsupported type or an unknown option.
    KeyError
        If ``layer``, ``batch_key`` or ``label_key`` is not in ``adata``.

    Examples
    --------
    >>> import scmend
    >>> adata = scmend.simulate(200, 100, depth=500)
    >>> table = scmend.tl.evaluate(adata, {"smooth": {"estimate": "smooth"}})
    >>> list(table.index)
    ['counts', 'smooth']
    """
    adata = _anndata.get_rna_modality(adata)
    _anndata.check_anndata(adata)
    layer = _anndata.resolve_keyword(adata, "layers", use=use, layer=layer)
    batch_key = _anndata.resolve_keyword(
        adata, "obs", default="auto", batch=batch, batch_key=batch_key
    )
    named_methods = _name_methods(methods)
    names = [name for name, _ in named_methods]
    labels = None if label_key is None else _anndata.get_obs_column(adata, label_key, "label_key")
    benchmark, scores = start_evaluation(
        lambda context: _anndata.get_validated_counts(
            adata, layer, context, check_counts=check_counts
        ),
        names,
        {name: method for name, method in named_methods if not callable(method)},
        groups=_anndata.get_batch_labels(adata, batch_key),
        select_groups=is_auto(batch_key),
        ignores_samples=batch_key is None and _anndata.get_batch_labels(adata, "auto") is not None,
        labels=labels,
        max_cells=max_cells,
        n_jobs=n_jobs,
        rng=rng,
    )
    for name, method in named_methods:
        if callable(method):
            scores[name] = _score_function(benchmark, name, method, adata)
    table = pd.DataFrame.from_dict(scores, orient="index").loc[[BASELINE_NAME, *names]]
    table.index.name = "method"
    table.attrs = benchmark.sizes
    return table


def _name_methods(methods: Methods) -> list[tuple[str, Method]]:
    if isinstance(methods, Mapping):
        return [(str(name), method) for name, method in methods.items()]
    if isinstance(methods, str) or not isinstance(methods, Iterable) or callable(methods):
        methods = [methods]
    return [(_get_default_name(method), method) for method in methods]


def _get_default_name(method: Method) -> str:
    if isinstance(method, Mapping):
        return ", ".join(f"{name}={value}" for name, value in method.items())
    return method if isinstance(method, str) else getattr(method, "__name__", type(method).__name__)


def _score_function(
    benchmark: HoldoutBenchmark, name: str, function: Imputer, adata: AnnData
) -> dict[str, float]:
    obs = benchmark.add_condition(_anndata.load_dataframe(adata.obs).iloc[benchmark.cell_indices])
    train = AnnData(benchmark.counts.copy(), obs, pd.DataFrame(index=benchmark.gene_names))
    start = time.perf_counter()
    estimate = function(train)
    seconds = time.perf_counter() - start
    if isinstance(estimate, AnnData):
        if layers := [key for key in estimate.layers if key is not None]:
            msg = Message(
                t"The method {Value(name)} returned X and the layer {Value(layers[0])}. "
                t"Return one matrix."
            )
            raise ValueError(msg)
        estimate = pd.DataFrame(as_dense_array(estimate.X), estimate.obs_names, estimate.var_names)
    if isinstance(estimate, pd.DataFrame):
        # Some methods sort the cells or the genes.
        estimate = _reorder_rows(_reorder_rows(estimate, obs.index).T, benchmark.gene_names).T
    return score_estimate(benchmark, estimate, seconds, name)


def _reorder_rows(table: pd.DataFrame, names: pd.Index) -> pd.DataFrame:
    """Return ``table`` in the order of ``names``, or unchanged if its index is no permutation."""
    is_permutation = names.is_unique and len(table) == len(names) and names.isin(table.index).all()
    return table.loc[names] if is_permutation else table
