# Functions common to SummarizedExperiment and Seurat objects. The Python module scmend.r also
# sources this file.
#
# Reading an object returns an input, which is a list of:
#   counts         the genes x cells matrix
#   assay          the name of its assay
#   source         its description in messages
#   cell_metadata, gene_metadata
#   feature_types  Cell Ranger's feature types, or NULL

# DropletUtils and zellkonverter store Cell Ranger's feature types under these names.
get_feature_types <- function(gene_metadata) {
  columns <- intersect(c("feature_types", "Type"), colnames(gene_metadata))
  if (length(columns)) as.character(gene_metadata[[columns[1L]]])
}

is_seurat <- function(x) {
  inherits(x, "Seurat")
}

is_se <- function(x) {
  isS4(x) && methods::is(x, "SummarizedExperiment")
}

is_container <- function(x) {
  is_seurat(x) || is_se(x)
}

check_container <- function(x) {
  if (!is_container(x)) {
    stop_without_call("expected a SummarizedExperiment or a Seurat object; got ", class(x)[1L], ".")
  }
}

read_container <- function(x, assay) {
  check_container(x)
  if (is_seurat(x)) read_seurat(x, assay) else read_se(x, assay)
}

get_cell_metadata <- function(x) {
  if (is_seurat(x)) x[[]] else SummarizedExperiment::colData(x)
}

# Returns the cell metadata column that identifies the model and scale of the imputation 'name'.
get_identifier_column <- function(name) {
  paste0(name, result_layouts$impute_sce$suffixes$cell_columns)
}

store_in_container <- function(x, result, assay, name) {
  if (is_seurat(x)) store_in_seurat(x, result, assay, name) else store_in_se(x, result, name)
}

create_imputation_entry <- function(result) {
  entry <- list(params = result$parameters, fit = result$fit, version = result$version)
  entry$compact <- result[["compact"]]
  entry
}

# Returns the entries of the imputation 'name': none, one, or after cbind() one for each part.
get_imputation_entries <- function(x, name) {
  entries <- if (!is_seurat(x)) {
    get_metadata(x)[names(get_metadata(x)) %in% name]
  } else if (name %in% SeuratObject::Assays(x)) {
    list(get_marker(x, name))
  }
  is_imputation <- function(entry) {
    is.list(entry) && is.list(entry[["params"]]) && !is.null(entry$params[["estimate"]])
  }
  Filter(is_imputation, entries)
}

get_reductions <- function(x, cell_names = colnames(x)) {
  if (is_seurat(x)) get_seurat_reductions(x, cell_names) else get_se_reductions(x)
}

stop_unknown_assay <- function(assay, assay_names) {
  stop_without_call(
    "the object has no assay ", format_names(assay), ". Valid: ", format_names(assay_names), "."
  )
}

check_new_assay <- function(x, assay, name, argument) {
  check_string(name, argument)
  if (is_seurat(x)) check_new_seurat_assay(x, assay, name) else check_new_se_assay(x, assay, name)
}

check_input_is_kept <- function(output_assays, input_assay) {
  if (any(output_assays %in% input_assay)) {
    stop_without_call(
      "the result would overwrite the input assay ", format_names(input_assay), ". ",
      "Choose another name."
    )
  }
}

set_embedding_names <- function(embedding, cell_names, key = "latent_") {
  dimnames(embedding) <- list(cell_names, paste0(key, seq_len(ncol(embedding))))
  embedding
}
