"""The interface that each imputation method implements, and the logic that they share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from scmend._kernels.csr import CSRBlock
from scmend._matrix import (
    CellGroups,
    PredictFunction,
    ValidatedCounts,
    as_count_matrix,
    find_genes,
    resolve_gene_mask,
    validate_counts,
)
from scmend._models.abundance import MIN_AGREEMENT, compute_abundance_agreement
from scmend._models.alignment import (
    Columns,
    check_gene_coverage,
    describe_missing_names,
    list_gene_mappings,
    log_unmatched_genes,
)
from scmend._models.result import Result
from scmend._models.serialization import ArchiveReader, serialize_archive
from scmend._utils.atomic import write_atomically
from scmend._utils.context import ExecutionContext, open_context
from scmend._utils.errors import Argument, Message, Parameter
from scmend._utils.types import BoolArray, FloatArray, IntArray
from scmend._utils.validation import check_choice

#: The number of cells whose counts verify the gene order.
_ABUNDANCE_SAMPLE_SIZE = 500


class ModelCodec[M: Model](ABC):
    """Converts one method's model and per-cell parameters to stored arrays, and back.

    The names of the arrays and fields are the file format; never derive them from identifiers.
    """

    @abstractmethod
    def to_arrays(self, model: M) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the method's entries of the JSON header, and its arrays."""

    @abstractmethod
    def from_arrays(
        self, is_gene: BoolArray, gene_names: pd.Index | None, arrays: ArchiveReader
    ) -> M:
        """Restore the model that ``to_arrays`` stored. The column axis is named "genes"."""

    @abstractmethod
    def get_cell_fields(self, model: M) -> list[tuple[Any, ...]]:
        """Return the NumPy fields of one cell's record."""

    @abstractmethod
    def cells_to_arrays(self, cells: Any) -> dict[str, Any]:
        """Return the per-cell parameters by field name."""

    @abstractmethod
    def cells_from_arrays(self, model: M, arrays: ArchiveReader) -> Any:
        """Restore the per-cell parameters. The row axis is named "cells"."""


@dataclass(frozen=True, eq=False, repr=False)
class Model(ABC):
    """A fitted model of the genes. It is small, and holds no per-cell data.

    :func:`scmend.fit` and :func:`scmend.load` return one.
    """

    #: The value of the parameter ``method``.
    method: ClassVar[str]
    #: The supported estimates; the first is the default.
    estimates: ClassVar[tuple[str, ...]]
    #: A dataclass that holds and validates the method-specific options.
    options_class: ClassVar[type]
    #: Whether the method preserves differences between groups of cells.
    supports_groups: ClassVar[bool]
    codec: ClassVar[ModelCodec[Any]]

    #: Which columns are genes. The others pass through, and do not count toward library sizes.
    is_gene: BoolArray
    #: The names of the columns, if the counts had any.
    gene_names: pd.Index | None

    @classmethod
    @abstractmethod
    def from_counts(
        cls,
        counts: ValidatedCounts,
        groups: CellGroups,
        options: Any,
        rng: np.random.Generator,
        context: ExecutionContext,
        /,
    ) -> tuple[Self, Any]:
        """Fit a model, and return it with the per-cell parameters of ``counts``."""

    @abstractmethod
    def encode_cells(
        self, counts: ValidatedCounts, groups: CellGroups, context: ExecutionContext, /
    ) -> Any:
        """Return the per-cell parameters of counts that have the model's columns.

        They may be any value that ``_utils.tree_utils`` can index and concatenate.
        """

    @abstractmethod
    def create_predict_function(self, genes: IntArray, estimate: str, /) -> PredictFunction:
        """Return a function that computes ``estimate`` for the distinct columns ``genes``."""

    @abstractmethod
    def get_latent(self, cells: Any, /) -> FloatArray:
        """Return the latent representation, of shape (n_cells, n_latent)."""

    @abstractmethod
    def gene_summary(self) -> dict[str, FloatArray | BoolArray]:
        """Return the per-gene results of the fit, each of shape (n_genes,)."""

    @abstractmethod
    def findings(self) -> dict[str, Any]:
        """Return the results of the fit for the whole data set, as numbers and booleans."""

    @abstractmethod
    def describe(self) -> str:
        """Return the phrase that follows "found" in the summary log message."""

    @abstractmethod
    def compute_coverage(self, is_present: BoolArray, /) -> float:
        """Return the fraction of the model's input that the ``is_present`` columns provide."""

    @abstractmethod
    def compute_abundances(self, rows: CSRBlock, /) -> tuple[FloatArray, FloatArray]:
        """Return the abundances of some genes in the training data and in ``rows``, in any unit."""

    @abstractmethod
    def reindex_genes(self, mapping: IntArray, /) -> Self:
        """Return the model for other columns; ``mapping`` has each one's index here, or -1."""

    def reseed(self, rng: np.random.Generator, /) -> Self:  # noqa: ARG002
        """Return the model with a new seed for its sampled output, if it has any."""
        return self

    @property
    def is_imputed(self) -> BoolArray:
        """Whether each column's values are imputed, not observed."""
        return self.is_gene

    def apply(
        self,
        counts: Any,
        *,
        groups: Any = None,
        is_gene: BoolArray | None = None,
        gene_names: Any = None,
        check_counts: bool = True,
        device: str = "auto",
        n_jobs: int | None = None,
    ) -> Result:
        """Encode cells with the model.

        Parameters
        ----------
        counts
            Raw counts of shape (n_cells, n_genes), in any container that :func:`scmend.fit`
            accepts except an AnnData.
        groups
            One label, or one row of labels, for each cell. A group that was not in the training
            data gets the pooled level.
        is_gene
            Which columns are genes, of shape (n_genes,). The others pass through.
        gene_names
            The names of the columns; a DataFrame has its own. If the model has names too, genes
            are matched by name: missing ones are reported, and new ones pass through. Without
            names, the columns must be those of the fit.
        check_counts
            ``False`` accepts values that look normalized, and unnamed genes whose abundances
            contradict the model's.
        device
            ``"cpu"``, ``"cuda"`` or ``"auto"``, which is the CPU.
        n_jobs
            The number of threads. ``None`` is all the cores that the process may use.

        Returns
        -------
        A :class:`Result` with the columns of ``counts``. It refers to ``counts``, which must not
        change while it is in use.

        Raises
        ------
        NotCountsError
            If the values are not counts.
        ValueError
            If the genes cannot be matched to the model's.

        Examples
        --------
        >>> import numpy as np, scmend
        >>> counts = np.random.default_rng(0).poisson(2, (60, 40))
        >>> scmend.fit(counts[:50]).apply(counts[50:])
        <Result of 10 cells x 40 genes>
        """
        counts = as_count_matrix(counts, gene_names)
        is_gene = resolve_gene_mask(is_gene, counts.n_genes, counts.gene_names)
        is_modeled = self.find_modeled_columns(counts.gene_names, is_gene)
        cell_groups = self.validate_groups(groups, counts.shape[0])
        with open_context("applying", n_jobs=n_jobs, device=device) as context:
            validated = validate_counts(counts, is_modeled, context, check_counts=check_counts)
            return self.apply_validated(
                validated, cell_groups, is_gene, context, check_counts=check_counts
            )

    def find_modeled_columns(self, gene_names: pd.Index | None, is_gene: BoolArray) -> BoolArray:
        """Return which columns of new counts are genes of the model."""
        query_columns = self._create_query_columns(gene_names, is_gene)
        mapping = list_gene_mappings(self._columns, query_columns)[0]
        return self._check_mapping(query_columns, mapping)

    def apply_validated(
        self,
        validated: ValidatedCounts,
        groups: CellGroups,
        is_gene: BoolArray | None,
        context: ExecutionContext,
        *,
        check_counts: bool,
    ) -> Result:
        """Encode counts that were validated with the mask from :meth:`find_modeled_columns`."""
        counts = validated.counts
        is_gene = resolve_gene_mask(is_gene, counts.n_genes, counts.gene_names)
        query_columns = self._create_query_columns(counts.gene_names, is_gene)
        has_names = self.gene_names is not None and counts.gene_names is not None
        for mapping in list_gene_mappings(self._columns, query_columns):
            model = self._align_genes(query_columns, mapping)
            if not np.array_equal(model.is_gene, validated.is_gene):
                validated = validate_counts(
                    counts, model.is_gene, context, check_counts=check_counts
                )
            if has_names or not check_counts or model._matches_abundances(validated, context):
                cells = model.encode_cells(validated, groups, context)
                return Result.from_counts(model, validated, cells)
        msg = (
            t"The gene abundances of the counts contradict the model's, so the genes or their "
            t"order differ. {describe_missing_names(self._columns)} If the genes are those of the "
            t"fit, in the same order, pass {Argument('check_counts', value=False)}."
        )
        raise ValueError(Message(msg))

    @property
    def _columns(self) -> Columns:
        return Columns(self.gene_names, self.is_gene)

    def _create_query_columns(self, names: pd.Index | None, is_gene: BoolArray) -> Columns:
        """Describe new counts. A gene of the model remains one if it is named like a control."""
        if names is None or is_gene.all():
            return Columns(names, is_gene)
        return Columns(names, is_gene | (names.isin(self._columns.genes) & ~find_genes(names)))

    def _check_mapping(self, query_columns: Columns, mapping: IntArray) -> BoolArray:
        """Check the coverage of ``mapping``, and return which query columns it maps to genes."""
        is_present = np.isin(np.arange(len(self.is_gene)), mapping)
        if not is_present.all():
            coverage = self.compute_coverage(is_present)
            check_gene_coverage(self._columns, query_columns, mapping, coverage)
        return self.is_gene[mapping] & (mapping >= 0)

    def _align_genes(self, query_columns: Columns, mapping: IntArray) -> Self:
        if np.array_equal(mapping, np.arange(len(self.is_gene))):
            return self
        is_gene = self._check_mapping(query_columns, mapping)
        log_unmatched_genes(self._columns, query_columns, mapping)
        return replace(self.reindex_genes(mapping), is_gene=is_gene, gene_names=query_columns.names)

    def _matches_abundances(self, counts: ValidatedCounts, context: ExecutionContext) -> bool:
        """Return whether the gene abundances in ``counts`` are consistent with the model's."""
        if not len(counts.cell_indices):
            return True
        rows, _ = counts.sample_cells(_ABUNDANCE_SAMPLE_SIZE, context)
        return compute_abundance_agreement(*self.compute_abundances(rows)) >= MIN_AGREEMENT

    def to_bytes(self) -> bytes:
        """Return the contents of the file that :meth:`save` writes."""
        header, arrays = self.codec.to_arrays(self)
        names = None if self.gene_names is None else self.gene_names.tolist()
        header |= {"method": self.method, "gene_names": names}
        return serialize_archive(header, {"is_gene": self.is_gene, **arrays})

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file, for :func:`scmend.load`. A failure leaves ``path`` unchanged."""
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(self.to_bytes())

    @classmethod
    def validate_groups(cls, groups: Any, n_cells: int) -> CellGroups:
        """Encode the labels ``groups``; raise ``ValueError`` if the method cannot use them."""
        if groups is not None and not cls.supports_groups:
            msg = (
                t"{Argument('method', cls.method)} does not support groups of cells. "
                t"Omit {Parameter('batch_key')}."
            )
            raise ValueError(Message(msg))
        return CellGroups.from_labels(groups, n_cells)

    @classmethod
    def resolve_estimate(cls, estimate: str | None) -> str:
        """Validate ``estimate``, and replace ``None`` with the method's default."""
        estimate = cls.estimates[0] if estimate is None else estimate
        check_choice("estimate", estimate, cls.estimates)
        return estimate

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self.is_gene):,} genes>"
