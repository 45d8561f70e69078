"""A holdout benchmark that yields every metric from one run of a method."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from scmend._evaluation import metrics
from scmend._evaluation.control_genes import ControlGenes, find_major_lineage
from scmend._evaluation.preprocessing import (
    compute_log_components,
    select_variable_genes,
    sum_axis,
)
from scmend._evaluation.splitting import CountSplitter, EntryMasker
from scmend._matrix import CountMatrix, GeneSelector, ValidatedCounts, as_count_matrix
from scmend._utils.context import ExecutionContext
from scmend._utils.errors import Message, Parameter, Shape
from scmend._utils.memory import check_memory
from scmend._utils.parallel import limit_blas_threads
from scmend._utils.types import FloatArray, IntArray
from scmend._utils.validation import check_number

DEFAULT_MAX_CELLS = 5000
_TRAIN_FRACTION = 0.9
_MASKED_CELL_FRACTION = 0.1
_MIN_CELLS = 20
_MIN_GENES = 5
#: The name has the form that ``batch_key="auto"`` selects.
_CONDITION_COLUMN = "condition_0"
#: A method may return float64 values, which scoring copies to float32.
_BYTES_PER_ENTRY = 12


def sample_cells(validated: ValidatedCounts, max_cells: int, rng: np.random.Generator) -> IntArray:
    """Return the sorted indices of up to ``max_cells`` random cells, excluding empty droplets."""
    check_number("max_cells", max_cells, _MIN_CELLS, integer=True)
    return np.sort(rng.permutation(validated.cell_indices)[: int(max_cells)])


@dataclass(frozen=True, eq=False)
class HoldoutBenchmark:
    """Training counts with control genes appended, and the counts that were withheld from them."""

    #: A method's input, of shape (n_cells, n_genes + n_control_genes).
    counts: sparse.csr_matrix
    #: The indices of its cells, and of its real genes, in the user's matrix.
    cell_indices: IntArray
    gene_indices: IntArray
    #: The names of the real genes and then the control genes.
    gene_names: pd.Index
    #: The molecules that binomial thinning removed, of shape (n_cells, n_genes).
    held_out: sparse.coo_matrix
    #: The training entries that were set to zero, of shape (n_cells, n_genes).
    masked: sparse.coo_matrix
    #: The codes of the user's labels, with -1 for a missing label.
    labels: IntArray | None
    #: The groups to test for markers: the user's labels, or k-means clusters of the counts.
    marker_groups: IntArray
    controls: ControlGenes
    #: The indices of the highly variable genes, and their principal components in ``counts``.
    variable_genes: IntArray
    components: FloatArray
    #: The number of threads that score an estimate.
    n_jobs: int

    @classmethod
    @limit_blas_threads()
    def from_counts(
        cls,
        validated: ValidatedCounts,
        labels: Collection[object] | None,
        max_cells: int,
        rng: np.random.Generator,
        context: ExecutionContext,
    ) -> Self:
        """Build a benchmark from a sample of cells. ``labels`` has an entry for every cell."""
        cell_indices = sample_cells(validated, max_cells, rng)
        gene_indices = np.flatnonzero(validated.is_gene)
        _check_size((len(cell_indices), len(gene_indices)))
        select_genes = GeneSelector.from_indices(gene_indices, len(validated.is_gene))
        block = select_genes(validated.counts.read_rows(cell_indices, context))
        sample = CountMatrix.from_block(block, len(gene_indices))
        train, held_out, masked = _withhold_counts(sample, rng, context)

        # Third-party methods fail on empty cells and genes.
        rows = np.flatnonzero(train.getnnz(axis=1))
        columns = np.flatnonzero(train.getnnz(axis=0))
        train, held_out, masked = (matrix[rows][:, columns] for matrix in (train, held_out, masked))
        cell_indices = cell_indices[rows]
        gene_indices = gene_indices[columns]
        held_out.eliminate_zeros()
        _check_size(train.shape)
        if not held_out.nnz:
            raise ValueError(Message(t"{Shape(train.shape)} have too few counts to hold out 10%."))
        advice = Message(t"Lower {Parameter('max_cells')}.")
        check_memory(train.shape, _BYTES_PER_ENTRY * len(rows) * len(columns), advice)

        variable_genes = select_variable_genes(train)
        components = compute_log_components(train[:, variable_genes].toarray(), sum_axis(train, 1))
        clusters = metrics.cluster_cells(components)
        # Lineages that came from the user's labels would reveal those labels to the methods.
        in_major_lineage = find_major_lineage(components[:, 0], clusters)
        controls = ControlGenes.from_counts(train, in_major_lineage, rng)
        all_names = validated.counts.gene_names
        names = pd.Index(gene_indices.astype(str)) if all_names is None else all_names[gene_indices]
        codes = None if labels is None else _encode_labels(np.asarray(labels, object)[cell_indices])
        return cls(
            counts=sparse.hstack([train, controls.counts], format="csr", dtype=np.float32),
            cell_indices=cell_indices,
            gene_indices=gene_indices,
            gene_names=names.append(controls.names),
            held_out=held_out.tocoo(),
            masked=masked.tocoo(),
            labels=codes,
            marker_groups=clusters if codes is None else codes,
            controls=controls,
            variable_genes=variable_genes,
            components=components,
            n_jobs=context.pool.n_threads,
        )

    def add_condition(self, annotations: pd.DataFrame) -> pd.DataFrame:
        """Return ``annotations`` of the sampled cells, with the simulated condition as a column."""
        name = _CONDITION_COLUMN
        while name in annotations:
            name += "0"
        condition = pd.Categorical(np.where(self.controls.is_treated, "treated", "control"))
        return annotations.assign(**{name: condition})

    @property
    def sizes(self) -> dict[str, int]:
        """The numbers of cells, real genes and held-out molecules."""
        return {
            "n_cells": len(self.cell_indices),
            "n_genes": len(self.gene_indices),
            "n_held_out": round(self.held_out.data.sum(dtype=np.float64)),
        }


def _withhold_counts(
    counts: CountMatrix, rng: np.random.Generator, context: ExecutionContext
) -> tuple[sparse.csr_matrix, sparse.csr_matrix, sparse.csr_matrix]:
    """Return the training counts, the held-out molecules and the masked entries."""
    n_cells, n_genes = counts.shape
    thinned, held_out = CountSplitter(_TRAIN_FRACTION)(counts, rng, context)
    is_gene = np.ones(n_genes, bool)
    masked = EntryMasker("uniform")(as_count_matrix(thinned), is_gene, rng, context).test
    # Masking is artificial dropout. A method would model it if it affected every cell.
    is_masked_cell = rng.permutation(n_cells) < max(_MASKED_CELL_FRACTION * n_cells, _MIN_CELLS)
    masked = sparse.diags(is_masked_cell.astype(np.float32)) @ masked
    masked.eliminate_zeros()
    # Held-out molecules at a masked entry would penalize a method twice.
    held_out -= held_out.multiply(masked > 0)
    return thinned - masked, held_out, masked


def _check_size(shape: tuple[int, int]) -> None:
    if shape[0] < _MIN_CELLS or shape[1] < _MIN_GENES:
        msg = Message(
            t"An evaluation needs counts in at least {Shape((_MIN_CELLS, _MIN_GENES))}; "
            t"got {Shape(shape)}."
        )
        raise ValueError(msg)


def _encode_labels(labels: np.ndarray) -> IntArray:
    codes, categories = pd.factorize(labels)
    n_labeled = np.sum(codes >= 0)
    if not 2 <= len(categories) <= n_labeled / 2:
        msg = Message(
            t"{Parameter('label_key')} must have two or more labels, with at least two cells each "
            t"on average; got {len(categories):,} for {n_labeled:,} labeled cells."
        )
        raise ValueError(msg)
    return codes
