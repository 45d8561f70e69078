"""Identify the columns that are genes, and select genes from a CSR block."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from scmend._kernels.csr import CSRBlock
from scmend._matrix.feature_types import find_genes
from scmend._matrix.primitives import select_columns
from scmend._utils.errors import Message, Parameter, Value
from scmend._utils.indexing import get_evenly_spaced_indices
from scmend._utils.types import BoolArray, FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class GeneSelector:
    """Selects and reorders the columns of a block, and winsorizes their counts."""

    #: The output column of each input column, or -1.
    column_map: IntArray
    #: The maximum count of each input column.
    count_cap: FloatArray
    #: The number of output columns.
    n_genes: int

    @classmethod
    def from_indices_and_caps(cls, gene_indices: IntArray, count_cap: FloatArray) -> GeneSelector:
        """Select ``gene_indices``, in which -1 gives a column of zeros."""
        output_columns = np.flatnonzero(gene_indices >= 0)
        column_map = np.full(len(count_cap), -1, np.int32)
        column_map[gene_indices[output_columns]] = output_columns
        return cls(column_map, np.array(count_cap, np.float32), len(gene_indices))

    @classmethod
    def from_indices(cls, gene_indices: IntArray, n_genes: int) -> GeneSelector:
        """Select ``gene_indices`` of ``n_genes`` input columns, without winsorization."""
        return cls.from_indices_and_caps(gene_indices, np.full(n_genes, np.inf, np.float32))

    def __call__(self, block: CSRBlock) -> CSRBlock:
        """Return a copy of the selected columns of ``block``."""
        return select_columns(block, self.column_map, self.count_cap)


#: A barcode sequence, or a numbered cell or barcode.
CELL_NAME_PATTERN = r"[ACGT]{10,}|(?i:^(?:cell|barcode)[ ._-]?\d)"
_MIN_CELL_NAME_FRACTION = 0.9
_NAME_SAMPLE_SIZE = 200


def check_gene_names(gene_names: pd.Index) -> None:
    """Raise ``ValueError`` if nearly all ``gene_names`` are cell barcodes."""
    sample = gene_names[get_evenly_spaced_indices(len(gene_names), _NAME_SAMPLE_SIZE)]
    cell_names = sample[sample.str.contains(CELL_NAME_PATTERN)]
    if len(cell_names) >= _MIN_CELL_NAME_FRACTION * len(sample):
        msg = Message(
            t"The gene names are cell barcodes, such as {Value(cell_names[0])}, so cells and genes "
            t"are swapped. Transpose the counts, or rename the features if they are not cells."
        )
        raise ValueError(msg)


def resolve_gene_mask(
    is_gene: BoolArray | None, n_columns: int, gene_names: pd.Index | None = None
) -> BoolArray:
    """Return a validated copy of the mask ``is_gene``; ``None`` selects by ``gene_names``."""
    if is_gene is None:
        return np.ones(n_columns, bool) if gene_names is None else find_genes(gene_names)
    is_gene = np.array(is_gene)
    if is_gene.dtype != bool or is_gene.shape != (n_columns,):
        msg = Message(
            t"{Parameter('is_gene')} must be {n_columns:,} booleans, one for each feature; "
            t"got dtype {is_gene.dtype} and shape {is_gene.shape}."
        )
        raise ValueError(msg)
    return is_gene
