"""Read counts and annotations from an AnnData, and store results in it."""

from scmend._anndata.accessors import (
    as_lazy_array,
    check_anndata,
    check_layer_is_none,
    format_layer_name,
    get_batch_labels,
    get_gene_indices,
    get_gene_mask,
    get_layer,
    get_layer_or_none,
    get_obs_column,
    get_obs_columns,
    load_dataframe,
    resolve_mask_var,
)
from scmend._anndata.compact import apply_to_compact_matrix, get_lazy_matrix
from scmend._anndata.concatenation import check_embedding_is_uniform, check_graph_is_uniform
from scmend._anndata.counts import are_counts_only_in_raw, get_validated_counts
from scmend._anndata.expression import (
    create_block_reader,
    get_expression,
    get_imputation_parameters,
    get_log_size_factors,
    get_observed_expression,
    read_imputation_input,
)
from scmend._anndata.fields import (
    check_obs_key,
    check_writable,
    drop_none_values,
    get_write_features,
    serialize_table,
    write_fields,
)
from scmend._anndata.imputation import fit_layer, impute_layer, store_imputation
from scmend._anndata.keywords import Columns, GeneMask, get_layer_name, resolve_keyword
from scmend._anndata.modalities import get_rna_modality, is_mudata, select_rna_modality
from scmend._anndata.ownership import check_key, check_key_name, is_imputation, list_result_fields

__all__ = [
    "Columns",
    "GeneMask",
    "apply_to_compact_matrix",
    "are_counts_only_in_raw",
    "as_lazy_array",
    "check_anndata",
    "check_embedding_is_uniform",
    "check_graph_is_uniform",
    "check_key",
    "check_key_name",
    "check_layer_is_none",
    "check_obs_key",
    "check_writable",
    "create_block_reader",
    "drop_none_values",
    "fit_layer",
    "format_layer_name",
    "get_batch_labels",
    "get_expression",
    "get_gene_indices",
    "get_gene_mask",
    "get_imputation_parameters",
    "get_layer",
    "get_layer_name",
    "get_layer_or_none",
    "get_lazy_matrix",
    "get_log_size_factors",
    "get_obs_column",
    "get_obs_columns",
    "get_observed_expression",
    "get_rna_modality",
    "get_validated_counts",
    "get_write_features",
    "impute_layer",
    "is_imputation",
    "is_mudata",
    "list_result_fields",
    "load_dataframe",
    "read_imputation_input",
    "resolve_keyword",
    "resolve_mask_var",
    "select_rna_modality",
    "serialize_table",
    "store_imputation",
    "write_fields",
]
