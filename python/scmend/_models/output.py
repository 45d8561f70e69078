"""The output of a call in each form, and its summary log message."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from scmend._matrix import ImputedMatrix, OutputScale, build_sparse_layer
from scmend._models.identity import create_identifier
from scmend._models.options import FitOptions
from scmend._models.result import Result
from scmend._utils.errors import Function, Message, Parameter, Shape
from scmend._utils.logging import logger
from scmend._utils.types import BoolArray, FloatArray
from scmend._utils.validation import format_names

type OutputForm = Literal["dense", "sparse", "lazy"]


@dataclass(frozen=True, eq=False)
class Imputation:
    """A fitted result, with the options that determine its output."""

    result: Result
    options: FitOptions
    scale: OutputScale
    #: The columns to impute, of shape (n_genes,); the others stay observed. ``None`` is all.
    mask: BoolArray | None = None
    #: The names of the annotation columns that defined the groups.
    group_columns: Sequence[str] = ()

    @cached_property
    def matrix(self) -> ImputedMatrix:
        """The output, for callers that compute it block by block."""
        return self._create_matrix(self.result)

    @cached_property
    def is_filled(self) -> BoolArray:
        """Whether each column of the output is imputed, not observed."""
        is_imputed = self.result.model.is_imputed
        return is_imputed if self.mask is None else is_imputed & self.mask

    @cached_property
    def identifier(self) -> str:
        """The text that each cell stores, so that a concatenation of results can be checked."""
        # The result's model is reindexed to the genes of these cells.
        model = self.options.model or self.result.model
        return create_identifier(model, self.options.estimate, self.scale)

    def summarize_genes(self) -> dict[str, FloatArray | BoolArray]:
        """Return the per-gene annotations that are stored with the output."""
        return {**self.result.model.gene_summary(), "filled": self.is_filled}

    def compute_values(self, form: OutputForm, out: FloatArray | None = None) -> Any:
        """Return the output as a NumPy array, a CSR matrix or a dask array.

        The dense form has only the columns in ``mask``, and is written to ``out`` if that is given.
        The others have all columns.
        """
        n_jobs = self.options.n_jobs
        if form == "dense":
            return self.matrix.compute_block(None, self.mask, out=out, n_jobs=n_jobs)
        if form == "sparse":
            assert self.mask is not None
            genes = np.flatnonzero(self.mask)
            return build_sparse_layer(self.matrix, genes, self.result.nnz, n_jobs)
        # Importing dask takes half a second.
        from scmend._matrix.imputed_dask import to_dask_array

        return to_dask_array(self._create_matrix(self.result.create_snapshot()))

    def log_summary(self, source: str, target: str, *, lazy: bool = False) -> None:
        """Log what was read from ``source``, what was fitted and what was written to ``target``."""
        fit = describe_fit(self.result, self.options, source, self.group_columns)
        estimate = f"lazy {self.options.estimate}" if lazy else self.options.estimate
        msg = (
            t"{fit}; wrote the {estimate} estimate of {self.is_filled.sum():,} genes to {target}, "
            t"as {self.scale.description}. For differential expression, use "
            t"{Function('scmend.tl.compare_groups')}, which tests the counts."
        )
        logger.info(Message(msg))

    def _create_matrix(self, result: Result) -> ImputedMatrix:
        return result.to_imputed_matrix(
            estimate=self.options.estimate,
            scale=self.scale.transform,
            filled=self.mask,
        )


def describe_fit(
    result: Result, options: FitOptions, source: str, group_columns: Sequence[str] = ()
) -> Message:
    """Describe the counts from ``source`` and their model, for a summary log message."""
    text = t"read {Shape(result.counts.shape)} from {source}"
    if group_columns:
        text += t", grouped by {Parameter('batch_key')} {format_names(group_columns)},"
    action = "found" if options.model is None else "used a model with"
    return Message(t"{text} and {action} {result.model.describe()}")
