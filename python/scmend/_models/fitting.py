"""Fit a model to counts, or apply a fitted one."""

from typing import Any

from scmend._matrix import CountMatrix, ValidatedCounts, resolve_gene_mask, validate_counts
from scmend._models.options import FitOptions
from scmend._models.result import Result
from scmend._utils.context import open_context
from scmend._utils.errors import Message
from scmend._utils.logging import logger
from scmend._utils.types import BoolArray
from scmend._utils.validation import create_rng, format_names


def validate_input(
    counts: CountMatrix, options: FitOptions, is_gene: BoolArray | None = None
) -> ValidatedCounts:
    """Run the first pass of :func:`fit_or_apply`, the only one that raises ``NotCountsError``."""
    is_gene = resolve_gene_mask(is_gene, counts.n_genes, counts.gene_names)
    if options.model is not None:
        # Genes that the model lacks do not count toward library sizes.
        is_gene = options.model.find_modeled_columns(counts.gene_names, is_gene)
    with open_context("checking the counts", n_jobs=options.n_jobs) as context:
        return validate_counts(counts, is_gene, context, check_counts=options.check_counts)


def fit_or_apply(
    counts: CountMatrix | ValidatedCounts,
    options: FitOptions,
    groups: Any = None,
    is_gene: BoolArray | None = None,
) -> Result:
    """Encode the cells with ``options.model``, or with a model that is fitted to them.

    ``counts`` may be the result of :func:`validate_input` for the same ``options`` and ``is_gene``,
    which saves that pass. ``groups`` has one label, or one row of labels, for each cell.
    """
    n_cells = counts.shape[0] if isinstance(counts, CountMatrix) else counts.counts.shape[0]
    cell_groups = options.model_class.validate_groups(groups, n_cells)
    if isinstance(counts, CountMatrix):
        counts = validate_input(counts, options, is_gene)
    if options.model is None and not counts.is_gene.all() and counts.counts.gene_names is not None:
        names = counts.counts.gene_names[~counts.is_gene]
        msg = t"{len(names):,} features are not fitted and pass through: {format_names(names)}."
        logger.info(Message(msg))
    rng = create_rng(options.rng)
    description = "fitting" if options.model is None else "applying"
    with open_context(description, n_jobs=options.n_jobs, device=options.device) as context:
        if options.model is not None:
            return options.model.reseed(rng).apply_validated(
                counts, cell_groups, is_gene, context, check_counts=options.check_counts
            )
        fit_model = options.model_class.from_counts
        if not counts.is_unfiltered:
            model, cells = fit_model(counts, cell_groups, options.method_config, rng, context)
            return Result.from_counts(model, counts, cells)
        # The ambient counts of empty droplets would bias the model.
        indices = counts.cell_indices
        msg = t"fitting {len(indices):,} of {n_cells:,} barcodes, since the others are empty "
        logger.info(Message(msg + t"droplets."))
        subset = validate_counts(
            counts.counts.select_rows(indices), counts.is_gene, context, check_counts=False
        )
        subset_groups = cell_groups.select_rows(indices)
        model, _ = fit_model(subset, subset_groups, options.method_config, rng, context)
        return Result.from_counts(model, counts, model.encode_cells(counts, cell_groups, context))
