"""Read any count matrix as validated CSR blocks, and compute blocks of the imputed matrix."""

from scmend._matrix.containers import (
    as_count_matrix,
    as_dense_array,
    create_callback_matrix,
    is_dask_array,
    is_text_column,
)
from scmend._matrix.conversion import as_csr_array, as_csr_block, vstack_to_csr_matrix
from scmend._matrix.count_matrix import CountMatrix, LabelSums
from scmend._matrix.device_counts import BlockSource, move_to_device
from scmend._matrix.droplets import find_cell_indices
from scmend._matrix.feature_types import (
    NameClass,
    check_cell_names,
    classify_name,
    find_genes,
    is_expression_type,
    is_other_assay_type,
)
from scmend._matrix.fingerprint import (
    ChangedCountsError,
    ColumnFingerprints,
    Fingerprint,
    RowFingerprints,
)
from scmend._matrix.genes import CELL_NAME_PATTERN, GeneSelector, resolve_gene_mask
from scmend._matrix.groups import CellGroups
from scmend._matrix.imputed import ImputedMatrix, PredictFunction
from scmend._matrix.imputed_sparse import build_sparse_layer, estimate_sparse_bytes
from scmend._matrix.normalized import ImputedExpression, NormalizedExpression, ObservedExpression
from scmend._matrix.outliers import find_non_count_column
from scmend._matrix.scale import (
    SCALES,
    OutputScale,
    Scale,
    check_scale,
    compute_cell_median,
    resolve_scale,
)
from scmend._matrix.size_factors import recover_size_factors
from scmend._matrix.validation import NotCountsError, ValidatedCounts, validate_counts

__all__ = [
    "CELL_NAME_PATTERN",
    "SCALES",
    "BlockSource",
    "CellGroups",
    "ChangedCountsError",
    "ColumnFingerprints",
    "CountMatrix",
    "Fingerprint",
    "GeneSelector",
    "ImputedExpression",
    "ImputedMatrix",
    "LabelSums",
    "NameClass",
    "NormalizedExpression",
    "NotCountsError",
    "ObservedExpression",
    "OutputScale",
    "PredictFunction",
    "RowFingerprints",
    "Scale",
    "ValidatedCounts",
    "as_count_matrix",
    "as_csr_array",
    "as_csr_block",
    "as_dense_array",
    "build_sparse_layer",
    "check_cell_names",
    "check_scale",
    "classify_name",
    "compute_cell_median",
    "create_callback_matrix",
    "estimate_sparse_bytes",
    "find_cell_indices",
    "find_genes",
    "find_non_count_column",
    "is_dask_array",
    "is_expression_type",
    "is_other_assay_type",
    "is_text_column",
    "move_to_device",
    "recover_size_factors",
    "resolve_gene_mask",
    "resolve_scale",
    "validate_counts",
    "vstack_to_csr_matrix",
]
