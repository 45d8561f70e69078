# Read and write a SummarizedExperiment. The Python module scmend.r also sources this file.

is_sce <- function(x) {
  isS4(x) && methods::is(x, "SingleCellExperiment")
}

read_se <- function(se, assay) {
  if (is.null(assay)) {
    assay <- "counts"
  }
  assay_name <- resolve_assay_name(se, assay)
  gene_metadata <- SummarizedExperiment::rowData(se)
  list(
    counts = validate_counts(SummarizedExperiment::assay(se, assay)),
    assay = assay_name,
    source = paste("the assay", format_names(assay_name)),
    cell_metadata = SummarizedExperiment::colData(se),
    gene_metadata = gene_metadata,
    feature_types = get_feature_types(gene_metadata)
  )
}

# Returns the name of 'assay', which is a name or an index; or the index if assays have no names.
resolve_assay_name <- function(se, assay) {
  assay_names <- SummarizedExperiment::assayNames(se)
  is_index <- is.numeric(assay) && all(assay %in% seq_along(SummarizedExperiment::assays(se)))
  if (length(assay) != 1L || !(is_index || assay %in% assay_names)) {
    stop_unknown_assay(assay, assay_names)
  }
  if (is_index && !is.null(assay_names)) assay_names[assay] else assay
}

check_new_se_assay <- function(se, assay, name, layout = result_layouts$impute_sce) {
  check_input_is_kept(paste0(name, layout$suffixes$assays), assay)
  check_result_key(se, name, layout)
}

store_in_se <- function(se, result, name) {
  # The values are in the object's order, and setting dimnames would copy them.
  SummarizedExperiment::assay(se, name, withDimnames = FALSE) <- result$values
  gene_metadata <- SummarizedExperiment::rowData(se)
  gene_metadata[paste(name, names(result$gene_summary), sep = "_")] <- result$gene_summary
  SummarizedExperiment::rowData(se) <- gene_metadata
  SummarizedExperiment::colData(se)[[get_identifier_column(name)]] <- result$identifier
  entry <- create_imputation_entry(result)
  latent <- set_embedding_names(result$latent, colnames(se))
  if (is_sce(se)) {
    SingleCellExperiment::reducedDim(se, paste0(name, "_latent")) <- latent
  } else {
    entry$latent <- latent
  }
  set_metadata_entry(se, name, entry)
}

get_se_reductions <- function(se) {
  if (is_sce(se)) lapply(as.list(SingleCellExperiment::reducedDims(se)), as.matrix) else list()
}
