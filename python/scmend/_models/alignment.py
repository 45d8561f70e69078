"""Match the genes of new counts to those of a model."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from scmend._utils.errors import Message
from scmend._utils.logging import logger
from scmend._utils.types import BoolArray, IntArray
from scmend._utils.validation import format_names

_MIN_COVERAGE = 0.5


class Columns(NamedTuple):
    """The columns of a model or of counts: their names, if any, and which are genes."""

    names: pd.Index | None
    is_gene: BoolArray

    @property
    def genes(self) -> pd.Index:
        """The names of the genes, or their indices if the columns have no names."""
        names = pd.RangeIndex(len(self.is_gene)) if self.names is None else self.names
        return names[self.is_gene]


def list_gene_mappings(model_columns: Columns, query_columns: Columns) -> list[IntArray]:
    """Return the possible results of ``match_genes``, the most likely first.

    The names "0", "1", ... that anndata and pandas generate count as no names. If the other side
    has such names in another order or a subset of them, a match by name precedes that by index.
    """
    if (model_columns.names is None) == (query_columns.names is None):
        return [match_genes(model_columns, query_columns)]
    unnamed, named = sorted((model_columns, query_columns), key=lambda x: x.names is not None)
    default_names = pd.RangeIndex(len(unnamed.is_gene)).astype(str).astype(object)
    if not (named.genes.is_unique and named.genes.isin(default_names).all()):
        return [match_genes(model_columns, query_columns)]
    by_name = match_genes(
        *(
            columns._replace(names=default_names) if columns is unnamed else columns
            for columns in (model_columns, query_columns)
        )
    )
    if len(named.is_gene) != len(unnamed.is_gene):
        return [by_name]
    return [by_name, match_genes(model_columns, query_columns)]


def match_genes(model_columns: Columns, query_columns: Columns) -> IntArray:
    """Return the model's index of each query column, or -1. Only genes match genes."""
    model_size = len(model_columns.is_gene)
    query_size = len(query_columns.is_gene)
    if (
        model_columns.names is None
        or query_columns.names is None
        or model_columns.names.equals(query_columns.names)
    ):
        if model_size == query_size:
            is_matched = query_columns.is_gene | ~model_columns.is_gene
            return np.where(is_matched, np.arange(model_size), -1)
        msg = (
            t"The model has {model_size:,} genes and the counts {query_size:,}. "
            t"{describe_missing_names(model_columns)}"
        )
        raise ValueError(Message(msg))
    model_genes = model_columns.genes
    query_genes = query_columns.genes
    duplicates = model_genes[model_genes.duplicated()].union(query_genes[query_genes.duplicated()])
    if len(ambiguous := duplicates.intersection(model_genes).intersection(query_genes)):
        msg = (
            t"Genes are matched to the model by name, and these names are repeated: "
            t"{format_names(ambiguous)}. Use unique names, such as gene IDs, for the fit and here."
        )
        raise ValueError(Message(msg))
    index_by_name = pd.Series(np.flatnonzero(model_columns.is_gene), model_genes)
    index_by_name = index_by_name[~model_genes.duplicated()]
    mapping = np.full(query_size, -1)
    mapping[query_columns.is_gene] = index_by_name.reindex(query_genes, fill_value=-1)
    return mapping


def describe_missing_names(model_columns: Columns) -> str:
    """Explain that genes cannot be matched because the model or the counts have no names."""
    cause = "model was fitted without" if model_columns.names is None else "counts have no"
    return (
        f"The genes cannot be matched, because the {cause} gene names. Use gene names for the fit "
        "and here."
    )


def check_gene_coverage(
    model_columns: Columns, query_columns: Columns, mapping: IntArray, coverage: float
) -> None:
    """Raise ``ValueError`` if ``coverage`` is below ``_MIN_COVERAGE``."""
    if coverage < _MIN_COVERAGE:
        msg = (
            t"Gene coverage is {coverage:.0%}; the minimum is {_MIN_COVERAGE:.0%}. The counts lack "
            t"{len(_find_missing_genes(model_columns, mapping)):,} of the model's genes. The model "
            t"has {format_names(model_columns.genes)}; the counts have "
            t"{format_names(query_columns.genes)}. Use the same type of gene names, or fit a new "
            t"model."
        )
        raise ValueError(Message(msg))


def log_unmatched_genes(model_columns: Columns, query_columns: Columns, mapping: IntArray) -> None:
    """Warn about the genes that only the model or only the counts have."""
    if len(missing_genes := _find_missing_genes(model_columns, mapping)):
        msg = (
            t"the counts lack {len(missing_genes):,} of the model's genes, so cells are encoded "
            t"without them: {format_names(missing_genes)}."
        )
        logger.warning(Message(msg))
    if len(new_genes := query_columns.genes[mapping[query_columns.is_gene] < 0]):
        msg = (
            t"{len(new_genes):,} genes are not in the model, and keep their observed values: "
            t"{format_names(new_genes)}."
        )
        logger.warning(Message(msg))


def _find_missing_genes(model_columns: Columns, mapping: IntArray) -> pd.Index:
    return model_columns.genes[~np.isin(np.flatnonzero(model_columns.is_gene), mapping)]
