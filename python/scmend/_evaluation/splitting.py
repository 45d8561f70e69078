"""Split counts into training and test matrices, by binomial thinning or by masking entries."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from scmend._kernels.csr import CSRBlock, select_columns, sum_columns
from scmend._kernels.masking import sample_entries
from scmend._kernels.random import BinomialTable, thin_rows
from scmend._matrix import CountMatrix, vstack_to_csr_matrix
from scmend._utils.context import ExecutionContext
from scmend._utils.errors import Message
from scmend._utils.logging import logger
from scmend._utils.types import BoolArray, FloatArray, IntArray
from scmend._utils.validation import check_choice, check_number

#: DeepImpute masks a cell only if it has this many positive entries for each masked entry.
_POSITIVES_PER_MASKED_ENTRY = 5
#: DeepImpute's value for the mean log count of a gene without counts.
_EMPTY_GENE_MEAN_LOG = -1e5
#: The location and scale of a logistic distribution that weights all entries equally.
_FLAT_LOGISTIC = (0.0, np.inf)


class CountSplit(NamedTuple):
    """Two float32 matrices whose sum is the counts."""

    train: sparse.csr_matrix
    test: sparse.csr_matrix


@dataclass(frozen=True)
class CountSplitter:
    """Assign each molecule to the training matrix with probability ``keep``."""

    keep: float

    def __post_init__(self) -> None:
        check_number("keep", self.keep, 1e-6, 1 - 1e-6)

    def __call__(
        self, counts: CountMatrix, rng: np.random.Generator, context: ExecutionContext
    ) -> CountSplit:
        """Split ``counts``, which must have been validated."""
        table = BinomialTable.from_probability(self.keep)
        seed = int(rng.integers(2**63))
        return _split_blocks(
            counts, lambda block, cell_indices: thin_rows(block, table, seed, cell_indices), context
        )


@dataclass(frozen=True)
class EntryMasker:
    """Move ``n_per_cell`` positive entries of each cell to the test matrix."""

    method: str = "paper"
    n_per_cell: int = 10

    def __post_init__(self) -> None:
        check_choice("method", self.method, ("paper", "uniform"))
        check_number("n_per_cell", self.n_per_cell, 1, 10_000, integer=True)

    def __call__(
        self,
        counts: CountMatrix,
        is_gene: BoolArray,
        rng: np.random.Generator,
        context: ExecutionContext,
    ) -> CountSplit:
        """Split ``counts``, which must have been validated, in the columns where ``is_gene``."""
        location, scale = (
            _fit_logistic(counts, is_gene, context) if self.method == "paper" else _FLAT_LOGISTIC
        )
        n_per_cell = int(self.n_per_cell)
        min_positives = _POSITIVES_PER_MASKED_ENTRY * n_per_cell
        seed = int(rng.integers(2**63))

        def mask_block(block: CSRBlock, cell_indices: IntArray) -> FloatArray:
            log_counts = np.log(np.maximum(block.data, 1e-30), dtype=float)
            distance = np.abs(log_counts - location) / scale
            log_density = -distance - 2 * np.log1p(np.exp(-distance))
            log_weights = np.where((block.data > 0) & is_gene[block.indices], log_density, -np.inf)
            is_masked = sample_entries(
                block, log_weights, n_per_cell, min_positives, seed, cell_indices
            )
            return np.where(is_masked, 0, block.data)

        split = _split_blocks(counts, mask_block, context)
        if not split.test.nnz:
            msg = Message(
                t"no cell has {min_positives:,} positive entries, the minimum for masking "
                t"{n_per_cell:,}, so none was masked."
            )
            logger.warning(msg)
        return split


def _split_blocks(
    counts: CountMatrix,
    sample_train_data: Callable[[CSRBlock, IntArray], FloatArray],
    context: ExecutionContext,
) -> CountSplit:
    """Split ``counts`` by a function from a block and its cell indices to its training values."""
    n_cells, n_genes = counts.shape
    all_columns = np.arange(n_genes, dtype=np.int32)
    no_caps = np.full(n_genes, np.inf, np.float32)

    def split_block(block: CSRBlock, cell_indices: IntArray) -> list[CSRBlock]:
        train_data = sample_train_data(block, cell_indices)
        # Selecting all columns removes the explicit zeros.
        return [
            select_columns(block._replace(data=data), all_columns, no_caps)
            for data in (train_data, block.data - train_data)
        ]

    train, test = zip(*counts.map_blocks(split_block, context, np.arange(n_cells)), strict=True)
    return CountSplit(vstack_to_csr_matrix(train, n_genes), vstack_to_csr_matrix(test, n_genes))


def _fit_logistic(
    counts: CountMatrix, is_gene: BoolArray, context: ExecutionContext
) -> tuple[float, float]:
    """Return the location and scale of DeepImpute's logistic masking distribution.

    It is fitted to one pooled sample of the genes' mean log counts and zero fractions.
    """
    # Imported here because it takes half a second.
    from scipy import stats

    n_genes = len(is_gene)

    def sum_block(block: CSRBlock) -> FloatArray:
        is_positive = block.data > 0
        terms = is_positive.astype(np.float32), np.log(np.where(is_positive, block.data, 1))
        return np.array([sum_columns(block._replace(data=data), n_genes) for data in terms])

    sums = sum(counts.map_blocks(sum_block, context), np.zeros((2, n_genes)))
    n_detected, log_sums = sums[:, is_gene]
    mean_log = np.where(n_detected > 0, log_sums / np.maximum(n_detected, 1), _EMPTY_GENE_MEAN_LOG)
    pooled = np.concatenate([mean_log, 1 - n_detected / counts.shape[0]])
    if len(pooled) == 0 or np.ptp(pooled) == 0:
        return _FLAT_LOGISTIC
    return stats.logistic.fit(pooled)
